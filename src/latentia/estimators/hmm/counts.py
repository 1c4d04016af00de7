"""HMMs for columns of counts, with hmmlearn's interface."""

from numbers import Integral
from typing import Any, ClassVar, Literal

import numpy as np

from latentia.data.collinearity import Redundancy
from latentia.engine import Array
from latentia.estimators import inputs
from latentia.estimators.base import Interval
from latentia.estimators.cells import Cells
from latentia.estimators.encoding import Encoding
from latentia.estimators.hmm.hmmlearn import CLASSIC_CONSTRAINTS, ClassicHMM, split_values
from latentia.estimators.hmm.setup import read_probabilities, read_weight
from latentia.families import Multinomial, Poisson


class CountingHMM(ClassicHMM):
    """It draws whole numbers."""

    def _table(self, X: Array, decode: bool = True) -> Array:
        return X.astype(int) if decode and (X % 1 == 0).all() else X


class PoissonHMM(CountingHMM):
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
        prior: float | Literal["auto"] = "auto",
        n_init: int | Literal["auto"] = "auto",
        accelerate: bool = True,
        n_threads: int | None = None,
        weight_type: str | None = None,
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
        self.prior = prior
        self.n_init = n_init
        self.accelerate = accelerate
        self.n_threads = n_threads
        self.weight_type = weight_type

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


class MultinomialHMM(CountingHMM):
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
        prior: float | Literal["auto"] = "auto",
        n_init: int | Literal["auto"] = "auto",
        accelerate: bool = True,
        n_threads: int | None = None,
        weight_type: str | None = None,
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
        self.prior = prior
        self.n_init = n_init
        self.accelerate = accelerate
        self.n_threads = n_threads
        self.weight_type = weight_type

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
                where, total = table.first_row(wrong), totals[wrong][0]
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
