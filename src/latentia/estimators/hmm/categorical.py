"""The HMM for one column of symbols, with hmmlearn's interface."""

from numbers import Integral, Real
from typing import Any, ClassVar, Literal

import numpy as np

from latentia.data.batch import Batch
from latentia.data.collinearity import Redundancy
from latentia.engine import Array
from latentia.estimators import inputs, loading, unseen
from latentia.estimators.base import Interval
from latentia.estimators.cells import Cells
from latentia.estimators.encoding import Encoding
from latentia.estimators.hmm.counts import CountingHMM
from latentia.estimators.hmm.hmmlearn import CLASSIC_CONSTRAINTS, ClassicHMM
from latentia.estimators.hmm.setup import read_chances, read_probabilities
from latentia.estimators.prepared_data import Training
from latentia.estimators.sources import Source
from latentia.families.base import TINY, Parametric
from latentia.families.simplex import LEAST
from latentia.families.symbols import Symbols

MOST_SYMBOLS = 65_535


class CategoricalHMM(CountingHMM):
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
        prior: float | Literal["auto"] = "auto",
        n_init: int | Literal["auto"] = "auto",
        accelerate: bool = True,
        n_threads: int | None = None,
        weight_type: str | None = None,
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
        self.prior = prior
        self.n_init = n_init
        self.accelerate = accelerate
        self.n_threads = n_threads
        self.weight_type = weight_type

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
            where = table.first_row(column >= limit)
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
        new = ~emitted[codes] & ~np.isnan(batch.X)
        if not new.any():
            return batch
        found = inputs.listing([f"{symbol:g}" for symbol in np.unique(batch.X[new])])
        unseen.report(
            f"No state emits the symbols {found}. They count as gaps, and in scores as very rare."
        )
        rarest = max(self._params.components[0].probabilities[..., emitted[:-1]].min(), TINY)
        return Batch(
            np.where(new, np.nan, batch.X),
            True,
            penalties=-np.log(unseen.DISCOUNT * rarest) * new[:, 0],
        )
