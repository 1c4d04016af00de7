"""HMMs for symbols and counts, with hmmlearn's interface."""

import warnings
from numbers import Integral, Real
from typing import Any, ClassVar, Literal

import numpy as np
from sklearn.utils._param_validation import Interval

from latentia.data.batch import Batch
from latentia.data.redundancy import Redundancy
from latentia.engine import Array
from latentia.estimators import inputs, loading
from latentia.estimators.cells import Cells
from latentia.estimators.encoding import Encoding
from latentia.estimators.hmm.classic import CLASSIC_CONSTRAINTS, ClassicHMM, split_values
from latentia.estimators.hmm.setup import read_chances, read_probabilities, read_weight
from latentia.estimators.inputs import DataWarning, row_name
from latentia.estimators.sources import Source
from latentia.estimators.training import Training
from latentia.families import Multinomial, Poisson
from latentia.families.base import Parametric
from latentia.families.chances import LEAST
from latentia.families.symbols import Symbols

MOST_SYMBOLS = 65_535


class _Counting(ClassicHMM):
    def _table(self, X: Array, decode: bool = True) -> Array:
        return X.astype(int) if decode and (X % 1 == 0).all() else X


class CategoricalHMM(_Counting):
    """A hidden Markov model for one column of symbols, which are numbered from 0.

    A symbol that no state emits, such as one that was not in the training data, counts as a gap
    and gets a warning. A negative one is an error. For text, or several columns, use `HMM`.
    The other parameters are `GaussianHMM`'s; the letter of `emissionprob_` is "e".

    Parameters
    ----------
    emissionprob_prior : float or array-like
        The parameters of a Dirichlet prior; 1 is no prior.
    n_features : int, optional
        The number of symbols. By default, enough for the data.

    Attributes
    ----------
    emissionprob_ : ndarray
        Shape (K, symbols).

    Examples
    --------
    >>> model = CategoricalHMM(2)
    >>> model.startprob_, model.transmat_ = [0.5, 0.5], [[0.9, 0.1], [0.1, 0.9]]
    >>> model.emissionprob_ = [[0.8, 0.2], [0.2, 0.8]]
    >>> model.predict([[0], [1], [0], [0], [0], [1], [1], [1]])
    array([0, 0, 0, 0, 0, 1, 1, 1])
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = CLASSIC_CONSTRAINTS | {
        "emissionprob_prior": "no_validation",
        "n_features": [Interval(Integral, 1, MOST_SYMBOLS, closed="both"), None],
    }
    _letters: ClassVar = ClassicHMM._letters | {"emissionprob_": "e"}

    def __init__(
        self,
        n_components: int = 1,
        startprob_prior: Any = 1.0,
        transmat_prior: Any = 1.0,
        *,
        emissionprob_prior: Any = 1.0,
        n_features: int | None = None,
        algorithm: str = "viterbi",
        random_state: Any = None,
        n_iter: int = 10_000,
        tol: float | None = None,
        verbose: bool = False,
        params: str = "ste",
        init_params: str = "ste",
        implementation: str = "scaling",
        n_init: int | Literal["auto"] = "auto",
        accelerate: bool = True,
        n_threads: int | None = None,
    ) -> None:
        self.n_components = n_components
        self.startprob_prior = startprob_prior
        self.transmat_prior = transmat_prior
        self.emissionprob_prior = emissionprob_prior
        self.n_features = n_features
        self.algorithm = algorithm
        self.random_state = random_state
        self.n_iter = n_iter
        self.tol = tol
        self.verbose = verbose
        self.params = params
        self.init_params = init_params
        self.implementation = implementation
        self.n_init = n_init
        self.accelerate = accelerate
        self.n_threads = n_threads

    @property
    def n_features(self) -> Any:
        """As given, or else as fitted."""
        if self._n_features is None and hasattr(self, "emissionprob_"):
            return np.shape(self.emissionprob_)[-1]
        return self._n_features

    @n_features.setter
    def n_features(self, count: int | None) -> None:
        self._n_features = count

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return super().get_params(deep) | {"n_features": self._n_features}

    def _width(self) -> int:
        return 1

    _assigned_width = _width

    def _pilot(self, source: Source) -> Cells:
        """A symbol needs its place even if its sequence has no weight."""
        return loading.pilot(source.with_roles(sample_weight=None), MOST_SYMBOLS)

    def _plan(self, table: Cells, sample_weight: Any) -> Encoding:
        if len(table.columns) != 1:
            raise ValueError(
                f"CategoricalHMM takes one column of symbols, not {len(table.columns)}. "
                "Use HMM for several, or MultinomialHMM for counts."
            )
        name, column = next(iter(table.columns.items()))
        if column is not None and column.dtype == object:  # booleans, or declared categories
            codes, found = inputs.factorise(column)
            found = [np.nan if inputs.is_missing(value) else value for value in found]
            numeric = all(isinstance(value, Real | np.bool_) for value in found)
            column = np.array(found, float)[codes] if numeric else None
        if column is None:
            raise ValueError(f"Column {name!r} does not hold numbers. Use HMM for text.")
        assigned = "emissionprob_" in self._kept()
        most = self.n_features if assigned else self._n_features
        highest = np.fmax.reduce(column, initial=0)
        if highest >= (limit := most or MOST_SYMBOLS):
            where = _first_row(table, column >= limit)
            raise ValueError(f"Symbols go from 0 to {limit - 1}, but {where} is past that.")
        self._n_symbols = most or int(highest) + 1
        return super()._plan(table, sample_weight)

    def _started(self, planned: Any, training: Training) -> Parametric:
        self._n_symbols = planned.chances.shape[-1]  # another candidate may have made the plan
        return super()._started(planned, training)

    def _read_emission(self, name: str, values: Any, d: int) -> Array:
        if self.n_features > MOST_SYMBOLS:
            raise ValueError(f"{name} is past the limit of {MOST_SYMBOLS:,} symbols.")
        return read_probabilities(values, (self.n_components, self.n_features), name)

    def _family(self, given: dict[str, Array], fixed: set[str], d: int) -> Symbols:
        values, name = given.get("emissionprob_"), "emissionprob"
        shape = (self.n_components, self._n_symbols) if values is None else values.shape
        prior = self.emissionprob_prior
        return Symbols(read_chances(shape, name, values, "emissionprob_" in fixed, prior))

    def _emissions(self, params: Any, redundancy: Redundancy) -> dict[str, Array]:
        return {"emissionprob_": params.probabilities[:, 0]}

    def _screen(self, batch: Batch) -> Batch:
        emitted = np.append(
            self._params.components[0].probabilities.max(axis=(0, 1)) > LEAST, False
        )
        if emitted[:-1].all() and not np.fmax.reduce(batch.X, axis=None) >= len(emitted) - 1:
            return batch
        codes = np.fmin(batch.X, len(emitted) - 1).astype(np.intp)
        unseen = ~emitted[codes] & ~np.isnan(batch.X)
        if not unseen.any():
            return batch
        found = inputs.listing([f"{symbol:g}" for symbol in np.unique(batch.X[unseen])])
        message = f"No state emits the symbols {found}. They count as gaps."
        warnings.warn(message, DataWarning, stacklevel=2)
        return Batch(np.where(unseen, np.nan, batch.X), has_holes=True)


class PoissonHMM(_Counting):
    """A hidden Markov model for columns of counts, which are independent within a state.

    The other parameters are `GaussianHMM`'s; the letter of `lambdas_` is "l".

    Parameters
    ----------
    lambdas_prior, lambdas_weight : float or array-like
        A gamma prior, as the events and the steps that each state has already seen.

    Attributes
    ----------
    lambdas_ : ndarray
        The rates, shape (K, d).

    Examples
    --------
    >>> PoissonHMM(2, random_state=0).fit([[0], [2], [1], [39], [41], [40]]).lambdas_.round()
    array([[ 1.],
           [40.]])
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = CLASSIC_CONSTRAINTS | {
        "lambdas_prior": "no_validation",
        "lambdas_weight": "no_validation",
    }
    _letters: ClassVar = ClassicHMM._letters | {"lambdas_": "l"}
    _sized_by = "lambdas_"

    def __init__(
        self,
        n_components: int = 1,
        startprob_prior: Any = 1.0,
        transmat_prior: Any = 1.0,
        lambdas_prior: Any = 0.0,
        lambdas_weight: Any = 0.0,
        algorithm: str = "viterbi",
        random_state: Any = None,
        n_iter: int = 10_000,
        tol: float | None = None,
        verbose: bool = False,
        params: str = "stl",
        init_params: str = "stl",
        implementation: str = "scaling",
        *,
        n_init: int | Literal["auto"] = "auto",
        accelerate: bool = True,
        n_threads: int | None = None,
    ) -> None:
        self.n_components = n_components
        self.startprob_prior = startprob_prior
        self.transmat_prior = transmat_prior
        self.lambdas_prior = lambdas_prior
        self.lambdas_weight = lambdas_weight
        self.algorithm = algorithm
        self.random_state = random_state
        self.n_iter = n_iter
        self.tol = tol
        self.verbose = verbose
        self.params = params
        self.init_params = init_params
        self.implementation = implementation
        self.n_init = n_init
        self.accelerate = accelerate
        self.n_threads = n_threads

    def _read_emission(self, name: str, values: Any, d: int) -> Array:
        shape = (self.n_components, d)
        return read_weight(inputs.read_array(values, shape, name), shape, name)

    def _family(self, given: dict[str, Array], fixed: set[str], d: int) -> Poisson:
        family = Poisson(**split_values(given, fixed, {"lambdas_": "rates"}))
        seen = tuple(
            read_weight(
                values[:, None] if values.ndim == 1 else values, (self.n_components, d), name
            )
            for name in ("lambdas_prior", "lambdas_weight")
            for values in [np.asarray(getattr(self, name))]
        )
        family.pseudo_stats = seen if np.any(seen) else None
        return family

    def _emissions(self, params: Any, redundancy: Redundancy) -> dict[str, Array]:
        return {"lambdas_": params.rates}


class MultinomialHMM(_Counting):
    """A hidden Markov model for rows of counts that share a total.

    The other parameters are `GaussianHMM`'s; the letter of `emissionprob_` is "e".

    Parameters
    ----------
    n_trials : int or array-like, optional
        Each row's total, which is checked. `sample` needs one number, here or from a fit.

    Attributes
    ----------
    emissionprob_ : ndarray
        Shape (K, d).

    Examples
    --------
    >>> X = [[9, 1], [10, 0], [8, 2], [1, 9], [0, 10], [2, 8]]
    >>> MultinomialHMM(2, random_state=0).fit(X).emissionprob_.round(1)
    array([[0.1, 0.9],
           [0.9, 0.1]])
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = CLASSIC_CONSTRAINTS | {
        "n_trials": [Interval(Integral, 1, None, closed="left"), "array-like", None],
    }
    _letters: ClassVar = ClassicHMM._letters | {"emissionprob_": "e"}
    _sized_by = "emissionprob_"

    def __init__(
        self,
        n_components: int = 1,
        n_trials: Any = None,
        startprob_prior: Any = 1.0,
        transmat_prior: Any = 1.0,
        algorithm: str = "viterbi",
        random_state: Any = None,
        n_iter: int = 10_000,
        tol: float | None = None,
        verbose: bool = False,
        params: str = "ste",
        init_params: str = "ste",
        implementation: str = "scaling",
        *,
        n_init: int | Literal["auto"] = "auto",
        accelerate: bool = True,
        n_threads: int | None = None,
    ) -> None:
        self.n_components = n_components
        self.n_trials = n_trials
        self.startprob_prior = startprob_prior
        self.transmat_prior = transmat_prior
        self.algorithm = algorithm
        self.random_state = random_state
        self.n_iter = n_iter
        self.tol = tol
        self.verbose = verbose
        self.params = params
        self.init_params = init_params
        self.implementation = implementation
        self.n_init = n_init
        self.accelerate = accelerate
        self.n_threads = n_threads

    def _plan(self, table: Cells, sample_weight: Any) -> Encoding:
        if len(table.columns) == 1:
            raise ValueError(
                "MultinomialHMM takes a column of counts for each outcome, but X has 1 feature(s). "
                "For a column of symbols, use CategoricalHMM."
            )
        plan = super()._plan(table, sample_weight)
        if self.n_trials is not None:
            totals = plan.encode(table).X.sum(axis=1)
            trials = np.asarray(self.n_trials)
            if table.positions is not None and trials.size > table.positions[-1]:
                trials = trials[table.positions]
            wrong = np.abs(totals - read_weight(trials, totals.shape, "n_trials")) > 0
            if wrong.any():
                where, total = _first_row(table, wrong), totals[wrong][0]
                raise ValueError(f"The counts in {where} add up to {total:g}, not n_trials.")
        return plan

    def _read_emission(self, name: str, values: Any, d: int) -> Array:
        return read_probabilities(values, (self.n_components, d), name)

    def _family(self, given: dict[str, Array], fixed: set[str], d: int) -> Multinomial:
        totals = [] if self.n_trials is None else np.unique(self.n_trials).tolist()
        values = split_values(given, fixed, {"emissionprob_": "probabilities"})
        return Multinomial(int(totals[0]) if len(totals) == 1 else None, **values)

    def _emissions(self, params: Any, redundancy: Redundancy) -> dict[str, Array]:
        return {"emissionprob_": params.probabilities}


def _first_row(table: Cells, marked: Array) -> str:
    row = marked.argmax()
    return row_name.get()(int(row if table.positions is None else table.positions[row]))
