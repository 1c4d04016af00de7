"""The Gaussian HMM with hmmlearn's interface."""

from numbers import Real
from typing import Any, ClassVar, Literal

import numpy as np

from latentia.data.collinearity import Redundancy
from latentia.engine import Array
from latentia.estimators import covariances, inputs
from latentia.estimators.base import Interval
from latentia.estimators.hmm.hmmlearn import CLASSIC_CONSTRAINTS, ClassicHMM, split_values
from latentia.estimators.hmm.setup import read_spread, read_weight
from latentia.estimators.latent_methods import SHARED_CONSTRAINTS
from latentia.families import Gaussian
from latentia.families.priors import GaussianPrior
from latentia.families.structures import Structure

GAUSSIAN_CONSTRAINTS: dict[str, Any] = (
    CLASSIC_CONSTRAINTS
    | dict.fromkeys(
        ("means_prior", "means_weight", "covars_prior", "covars_weight"), "no_validation"
    )
    | {
        "covariance_type": SHARED_CONSTRAINTS["covariance_type"],
        "min_covar": [Interval(Real, 0, None, closed="left")],
    }
)
GAUSSIAN_NAMES = {"means_": "means", "covars_": "covariances"}


class GaussianHMM(ClassicHMM):
    """A hidden Markov model whose states are Gaussian.

    Parameters
    ----------
    n_components : int
        The number of states.
    covariance_type : str
        "diag", "full", "tied", "spherical", or one of the 14 structures "EII" to "VVV".
    min_covar : float
        A floor under the variances. Not needed for safety: a unit-free one is always in place.
    startprob_prior, transmat_prior : float or array-like
        The parameters of Dirichlet priors; 1 is no prior.
    means_prior, means_weight : float or array-like
        Where a normal prior puts the means, and how many rows it is worth.
    covars_prior, covars_weight : float or array-like
        An inverse gamma or inverse Wishart prior. The first is added to a state's scatter. The
        second, less 1 if the covariances are diagonal and less d if not, is added to its count.
    algorithm : "viterbi" or "map"
        How `predict` decodes.
    random_state : int, Generator or RandomState, optional
        Seeds the starts and the draws.
    n_iter : int
        The most iterations for one start.
    tol : float, optional
        Stop when the estimated remaining gain in total log-likelihood is below this; by default,
        1e-9 for each row. With 0 or less, one start runs exactly `n_iter` iterations.
    verbose : bool
        Print each iteration.
    params, init_params : str
        The parameters that are fitted, and those that start afresh and not from their attributes:
        "s" for `startprob_`, "t" for `transmat_`, "m" for `means_` and "c" for `covars_`. With
        assigned means there is one start. Zeros in assigned probabilities stay zero.
    implementation : str
        Has no effect: the recursions are scaled, and turn to logarithms where they must.
    prior : "auto" or 0
        "auto" is `GaussianMixture`'s shrinkage, on emissions that the arguments above give no
        prior. With 0 they have none.
    n_init, accelerate, n_threads, weight_type
        As for `GaussianMixture`.

    Attributes
    ----------
    startprob_, transmat_, means_ : ndarray
        Shapes (K,), (K, K) and (K, d). Assign these and `covars_` to build a model by hand.
    covars_ : ndarray
        (K, d, d). It also takes (K,) for "spherical", (K, d) for "diag" and (d, d) for "tied".
    monitor_ : Monitor
        The winning start's ``history``, ``iter`` and ``converged``.
    occupancy_, labels_, log_likelihood_, history_, status_, n_parameters_
        As for `HMM`.

    Examples
    --------
    >>> X = [[0.1], [-0.4], [0.3], [5.2], [4.7], [5.4], [4.9], [0.2], [-0.1]]
    >>> GaussianHMM(2, random_state=0).fit(X).means_.round(2)
    array([[0.02],
           [5.05]])
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = GAUSSIAN_CONSTRAINTS
    _letters: ClassVar = ClassicHMM._letters | {"means_": "m", "covars_": "c"}
    _sized_by = "means_"
    _covars: Array

    def __init__(
        self,
        n_components: int = 1,
        covariance_type: str = "diag",
        min_covar: float = 0.0,
        startprob_prior: Any = 1.0,
        transmat_prior: Any = 1.0,
        means_prior: Any = 0.0,
        means_weight: Any = 0.0,
        covars_prior: Any = 0.0,
        covars_weight: Any = 1.0,
        algorithm: str = "viterbi",
        random_state: Any = None,
        n_iter: int = 10_000,
        tol: float | None = None,
        verbose: bool = False,
        params: str = "stmc",
        init_params: str = "stmc",
        implementation: str = "scaling",
        *,
        prior: float | Literal["auto"] = "auto",
        n_init: int | Literal["auto"] = "auto",
        accelerate: bool = True,
        n_threads: int | None = None,
        weight_type: str | None = None,
    ) -> None:
        self.n_components = n_components
        self.covariance_type = covariance_type
        self.min_covar = min_covar
        self.startprob_prior = startprob_prior
        self.transmat_prior = transmat_prior
        self.means_prior = means_prior
        self.means_weight = means_weight
        self.covars_prior = covars_prior
        self.covars_weight = covars_weight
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
    def covars_(self) -> Array:
        values, kind, k = self._covars, self.covariance_type, self.n_components
        if values.ndim < 3 and (kind != "spherical" or hasattr(self, "means_")):
            d = self._assigned_width() if kind == "spherical" else values.shape[-1]
            spreads = self._read_emission("covars_", values, d)
            self._covars = covariances.to_public(spreads, "full").reshape(k, d, d)
        return self._covars

    @covars_.setter
    def covars_(self, values: Any) -> None:
        self._covars = np.array(values, dtype=float, ndmin=1)

    def _read_emission(self, name: str, values: Any, d: int) -> Array:
        k, kind = self.n_components, self.covariance_type
        if name == "means_":
            return inputs.read_array(values, (k, d), name)
        if np.ndim(values) == 3:
            return covariances.from_public(values, Structure.named(kind).code, k, d, name)
        kind = "diag" if Structure.named(kind).diagonal and np.shape(values) == (k, d) else kind
        values = np.ravel(values) if kind == "spherical" else values
        return covariances.from_public(values, kind, k, d, name)

    def _family(self, given: dict[str, Array], fixed: set[str], d: int) -> Gaussian:
        return Gaussian(
            self.covariance_type,
            prior=self._prior(d),
            min_variance=self.min_covar,
            **split_values(given, fixed, GAUSSIAN_NAMES),
        )

    def _prior(self, d: int) -> GaussianPrior | None:
        k, structure = self.n_components, Structure.named(self.covariance_type)
        shape = (k, d) if structure.diagonal else (k, d, d)
        weights = read_spread(np.squeeze(self.covars_weight), (k,), "covars_weight")
        copies = k if self.covariance_type == "tied" else 1  # one prior, shared among the states
        prior = GaussianPrior(
            read_spread(_by_state(self.means_prior, (k, d)), (k, d), "means_prior"),
            read_weight(np.squeeze(self.means_weight), (k,), "means_weight"),
            read_spread(_by_state(self.covars_prior, shape), shape, "covars_prior") / copies,
            np.maximum(weights - (1 if structure.diagonal else d), 0) / copies,
        )
        return checked(prior)

    def _emissions(self, params: Any, redundancy: Redundancy) -> dict[str, Array]:
        structure = Structure.named(self.covariance_type)
        spreads = covariances.widen(params.covariances, redundancy, structure)
        return {
            "means_": redundancy.expand(params.means),
            "covars_": covariances.to_public(spreads, "full"),
        }


def checked(prior: GaussianPrior) -> GaussianPrior | None:
    """None for a prior that says nothing."""
    scatter = prior.scatter
    values = scatter if scatter.ndim == prior.means.ndim else np.linalg.eigvalsh(scatter)
    if values.min() < -1e-9 * np.abs(values).max() or prior.rows.min() < 0:
        raise ValueError("covars_prior and covars_weight must make a positive semi-definite prior.")
    return prior if any(field.any() for field in prior[1:]) else None


def _by_state(values: Any, shape: tuple[int, ...]) -> Any:
    """A vector runs over the columns or, if it cannot, over the states."""
    if np.shape(values) == shape[:1] != shape[-1:]:
        return np.reshape(values, (-1, *[1] * (len(shape) - 1)))
    return values
