"""HMMs by variational Bayes, with the interface of hmmlearn's ``vhmm``."""

from typing import Any, ClassVar, Literal

import numpy as np

from latentia.data.collinearity import Redundancy
from latentia.engine import Array
from latentia.estimators import covariances
from latentia.estimators.base import StrOptions
from latentia.estimators.conjugate import GivenPrior, complete_prior, require_dof
from latentia.estimators.hmm.categorical import CategoricalHMM
from latentia.estimators.hmm.hmmlearn import CLASSIC_CONSTRAINTS, ClassicHMM, split_values
from latentia.estimators.hmm.posteriors import PosteriorMean, PosteriorMethods, derived
from latentia.estimators.hmm.setup import read_spread
from latentia.estimators.prepared_data import Training
from latentia.families.structures import ALIASES, Structure
from latentia.families.variational_states import GaussianStates, SymbolStates

# Each part of the Gaussian posterior: its letter, and its name in the family.
_PARTS = {
    "means": ("m", "means"),
    "beta": ("m", "mean_precision"),
    "dof": ("c", "dof"),
    "scale": ("c", "covariances"),
}


class VariationalGaussianHMM(PosteriorMethods):
    """A Gaussian HMM by variational Bayes, which empties the states that it does not need.

    Scores and decoding use the posterior predictive distribution of each move and each emission.
    The other parameters and attributes are `GaussianHMM`'s.

    Parameters
    ----------
    covariance_type : "full", "tied", "diag" or "spherical"
    startprob_prior, transmat_prior : float or array-like, optional
        The parameters of Dirichlet priors; by default ``1 / n_components``. A zero forbids.
    means_prior, beta_prior : float or array-like, optional
        Where the prior puts the means, (K, d), and how many steps it is worth, (K,).
    scale_prior, dof_prior : float or array-like, optional
        The scatter that the prior adds to a state's, and how many steps it is worth. The first
        is (K, d, d) for "full", (d, d) for "tied", (K, d) for "diag" and (K,) for "spherical".
        The defaults of these four are `BayesianGaussianMixture`'s, and have no units.
    params, init_params : str
        The posteriors that are fitted, and those that start afresh and not from their attributes:
        "s" for the start, "t" for the transitions, "m" for means and beta, "c" for scale and dof.

    Attributes
    ----------
    startprob_prior_, transmat_prior_, means_prior_, beta_prior_, scale_prior_, dof_prior_
        The priors that were used.
    startprob_posterior_, transmat_posterior_, means_posterior_, beta_posterior_
    scale_posterior_, dof_posterior_
        The posterior, in the same shapes. Empty states come last.
    startprob_, transmat_, means_, covars_ : ndarray
        Posterior means; `covars_` (K, d, d) inverts that of the precision.
    lower_bound_ : float
        The evidence lower bound, with every constant. `history_` has it after each iteration.
    n_active_components_ : int
        How many states hold more than half a step.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(200, 1)) + np.tile([0, 8], 4).repeat(25)[:, None]
    >>> VariationalGaussianHMM(4, random_state=0).fit(X).occupancy_.round(2)
    array([0.5, 0.5, 0. , 0. ])
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = (
        CLASSIC_CONSTRAINTS
        | {f"{part}_prior": "no_validation" for part in _PARTS}
        | {"covariance_type": [StrOptions(set(ALIASES))]}
    )
    _letters: ClassVar = ClassicHMM._letters | {
        f"{part}_posterior_": letter for part, (letter, _) in _PARTS.items()
    }
    _sized_by = "means_posterior_"

    def __init__(
        self,
        n_components: int = 1,
        covariance_type: str = "full",
        startprob_prior: Any = None,
        transmat_prior: Any = None,
        means_prior: Any = None,
        beta_prior: Any = None,
        dof_prior: Any = None,
        scale_prior: Any = None,
        algorithm: str = "viterbi",
        random_state: Any = None,
        n_iter: int = 10_000,
        tol: float | None = None,
        verbose: bool = False,
        params: str = "stmc",
        init_params: str = "stmc",
        implementation: str = "scaling",
        *,
        n_init: int | Literal["auto"] = "auto",
        accelerate: bool = True,
        n_threads: int | None = None,
        weight_type: str | None = None,
    ) -> None:
        self.n_components = n_components
        self.covariance_type = covariance_type
        self.startprob_prior = startprob_prior
        self.transmat_prior = transmat_prior
        self.means_prior = means_prior
        self.beta_prior = beta_prior
        self.dof_prior = dof_prior
        self.scale_prior = scale_prior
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
        self.weight_type = weight_type

    @property
    def means_(self) -> Array:
        return self.means_posterior_

    @means_.setter
    def means_(self, values: Any) -> None:
        self.means_posterior_: Array = np.array(values, dtype=float)

    @property
    def covars_(self) -> Array:
        spreads = self._read_emission("scale_posterior_", self.scale_posterior_, self.n_features)
        return derived(covariances.to_public(spreads, "full"))

    @covars_.setter
    def covars_(self, values: Any) -> None:
        k, d, kind = self.n_components, self.n_features, self.covariance_type
        form = Structure.named(kind).code if np.ndim(values) == 3 else kind
        spreads = covariances.from_public(values, form, k, d, "covars_")
        self.scale_posterior_: Array = covariances.to_public((spreads.T * self._dof(d)).T, kind)

    def _dof(self, d: int) -> Array:
        return self._read_emission("dof_posterior_", self.dof_posterior_, d)

    def _read_emission(self, name: str, values: Any, d: int) -> Array:
        """A part of the prior or of the posterior; but the posterior's scale as covariances."""
        k, kind = self.n_components, self.covariance_type
        if name.startswith("means"):
            return read_spread(values, (k, d), name)
        if name.startswith("scale"):
            if np.ndim(values) == 0 and kind in ("full", "tied"):
                values = values * np.eye(d)
            values = read_spread(values, covariances.shape(kind, k, d), name)
            scatter = covariances.from_public(values, kind, k, d, name)
            return (scatter.T / self._dof(d)).T if "posterior" in name else scatter
        worth = read_spread(values, (k,), name)
        if not worth.min() > 0:
            raise ValueError(f"{name} must be positive.")
        if name.startswith("dof") and kind == "tied" and np.ptp(worth):
            raise ValueError(f"{name} must be one number, as the covariance is tied.")
        return worth

    def _family(self, given: dict[str, Array], fixed: set[str], d: int) -> GaussianStates:
        if "dof_posterior_" in given:
            require_dof(given["dof_posterior_"], self.covariance_type, d, "dof_posterior_")
        names = {f"{part}_posterior_": own for part, (_, own) in _PARTS.items()}
        return GaussianStates(self.covariance_type, **split_values(given, fixed, names))

    def _started(self, planned: Any, training: Training) -> GaussianStates:
        given = GivenPrior(*(self._given_prior(p, training.redundancy.n_columns) for p in _PARTS))
        if given.dof is not None:
            require_dof(given.dof, self.covariance_type, training.batch.shape[1], "dof_prior")
        family: Any = super()._started(planned, training)
        structure = Structure.named(self.covariance_type)
        family.conjugate = complete_prior(training, structure, self.n_components, given)
        return family

    def _given_prior(self, part: str, d: int) -> Array | None:
        values = self._prior_of(part, f"{part}_posterior_" in self._kept())
        return None if values is None else self._read_emission(f"{part}_prior", values, d)

    def _beliefs(self, family: Any, params: Any, redundancy: Redundancy) -> dict[str, Any]:
        kind = self.covariance_type
        beliefs: dict[str, Any] = {}
        scatter = (params.covariances.T * params.dof).T
        posterior = (params.means, params.mean_precision, params.dof, scatter)
        stages = {"prior": family.conjugate, "posterior": posterior}
        for stage, (means, beta, dof, scale) in stages.items():
            scale = covariances.widen(scale, redundancy, family.core.structure)
            beliefs |= {
                f"means_{stage}_": redundancy.expand(means),
                f"beta_{stage}_": beta,
                f"scale_{stage}_": covariances.to_public(scale, kind),
                f"dof_{stage}_": dof[0] if kind == "tied" else dof,
            }
        return beliefs


class VariationalCategoricalHMM(PosteriorMethods, CategoricalHMM):
    """An HMM for one column of symbols by variational Bayes, which empties surplus states.

    A symbol from `n_features` on counts as a gap and gets a warning. The other parameters and
    attributes are `CategoricalHMM`'s and `VariationalGaussianHMM`'s.

    Parameters
    ----------
    emissionprob_prior : float or array-like, optional
        The parameters of a Dirichlet prior; by default ``1 / n_features``.

    Attributes
    ----------
    emissionprob_prior_, emissionprob_posterior_, emissionprob_ : ndarray
        Shape (K, symbols): the prior, the posterior, and its mean.

    Examples
    --------
    >>> X = np.tile([0, 1, 2], 30)[:, None]
    >>> VariationalCategoricalHMM(5, random_state=0).fit(X).n_active_components_
    3
    """

    emissionprob_: Any = PosteriorMean()

    def __init__(
        self,
        n_components: int = 1,
        startprob_prior: Any = None,
        transmat_prior: Any = None,
        emissionprob_prior: Any = None,
        n_features: int | None = None,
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
        weight_type: str | None = None,
    ) -> None:
        super().__init__(
            n_components,
            startprob_prior,
            transmat_prior,
            emissionprob_prior=emissionprob_prior,
            n_features=n_features,
            algorithm=algorithm,
            random_state=random_state,
            n_iter=n_iter,
            tol=tol,
            verbose=verbose,
            params=params,
            init_params=init_params,
            implementation=implementation,
            n_init=n_init,
            accelerate=accelerate,
            n_threads=n_threads,
            weight_type=weight_type,
        )

    def _family(self, given: dict[str, Array], fixed: set[str], d: int) -> SymbolStates:
        kept = "emissionprob_" in given
        shape = given["emissionprob_"].shape if kept else (self.n_components, self._n_symbols)
        return SymbolStates(self._dirichlet("emissionprob", shape, kept))

    def _beliefs(self, family: Any, params: Any, redundancy: Redundancy) -> dict[str, Any]:
        return {
            "emissionprob_prior_": family.chances.pseudo_counts,
            "emissionprob_posterior_": params.probabilities[:, 0],
        }
