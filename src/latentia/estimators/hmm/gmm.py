"""The HMM whose states are Gaussian mixtures, with hmmlearn's interface."""

from typing import Any, ClassVar, Literal

import numpy as np

from latentia.data.collinearity import Redundancy
from latentia.engine import Array
from latentia.estimators import covariances, inputs
from latentia.estimators.hmm.gaussian import GAUSSIAN_CONSTRAINTS, GAUSSIAN_NAMES, checked
from latentia.estimators.hmm.hmmlearn import ClassicHMM, split_values
from latentia.estimators.hmm.setup import read_chances, read_probabilities, read_spread, read_weight
from latentia.families.gmm_emission import Nested
from latentia.families.priors import GaussianPrior
from latentia.families.structures import Structure


class GMMHMM(ClassicHMM):
    """A hidden Markov model in which each state is a mixture of `n_mix` Gaussians.

    The other parameters are `GaussianHMM`'s, with these differences.

    Parameters
    ----------
    n_mix : int
        The Gaussians in each state. "tied" gives those of one state the same covariance.
    weights_prior : float or array-like
        The parameters of a Dirichlet prior on each state's `weights_`, whose letter is "w".
    covars_prior, covars_weight : float or array-like, optional
        For "diag" and "spherical", the shape and the scale of an inverse gamma prior. For the
        others, the scale matrix and the degrees of freedom of an inverse Wishart one.

    Attributes
    ----------
    weights_, means_ : ndarray
        Shapes (K, M) and (K, M, d).
    covars_ : ndarray
        (K, M) for "spherical", (K, M, d) for "diag", (K, d, d) for "tied", otherwise (K, M, d, d).

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(np.repeat([0, 20, 0], 100) + rng.choice([0, 8], 300))[:, None]
    >>> np.sort(GMMHMM(2, 2, random_state=0).fit(X).means_.round()[..., 0]) + 0
    array([[ 0.,  8.],
           [20., 28.]])
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = GAUSSIAN_CONSTRAINTS | {
        "n_mix": GAUSSIAN_CONSTRAINTS["n_components"],
        "weights_prior": "no_validation",
    }
    _letters: ClassVar = ClassicHMM._letters | {"means_": "m", "covars_": "c", "weights_": "w"}
    _sized_by = "means_"

    def __init__(
        self,
        n_components: int = 1,
        n_mix: int = 1,
        min_covar: float = 0.0,
        startprob_prior: Any = 1.0,
        transmat_prior: Any = 1.0,
        weights_prior: Any = 1.0,
        means_prior: Any = 0.0,
        means_weight: Any = 0.0,
        covars_prior: Any = None,
        covars_weight: Any = None,
        algorithm: str = "viterbi",
        covariance_type: str = "diag",
        random_state: Any = None,
        n_iter: int = 10_000,
        tol: float | None = None,
        verbose: bool = False,
        params: str = "stmcw",
        init_params: str = "stmcw",
        implementation: str = "scaling",
        *,
        prior: float | Literal["auto"] = "auto",
        n_init: int | Literal["auto"] = "auto",
        accelerate: bool = True,
        n_threads: int | None = None,
        weight_type: str | None = None,
    ) -> None:
        self.n_components = n_components
        self.n_mix = n_mix
        self.min_covar = min_covar
        self.startprob_prior = startprob_prior
        self.transmat_prior = transmat_prior
        self.weights_prior = weights_prior
        self.means_prior = means_prior
        self.means_weight = means_weight
        self.covars_prior = covars_prior
        self.covars_weight = covars_weight
        self.algorithm = algorithm
        self.covariance_type = covariance_type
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
        k, m, kind = self.n_components, self.n_mix, self.covariance_type
        if name == "weights_":
            return read_probabilities(values, (k, m), name)
        if name == "means_":
            return inputs.read_array(values, (k, m, d), name)
        states = inputs.read_array(values, (k, *covariances.shape(kind, m, d)), name)
        return np.stack([covariances.from_public(own, kind, m, d, name) for own in states])

    def _family(self, given: dict[str, Array], fixed: set[str], d: int) -> Nested:
        shape, weights = (self.n_components, self.n_mix), given.get("weights_")
        return Nested(
            read_chances(shape, "weights", weights, "weights_" in fixed, self.weights_prior),
            self.covariance_type,
            prior=self._prior(d),
            min_variance=self.min_covar,
            **split_values(given, fixed, GAUSSIAN_NAMES | {"weights_": "weights"}),
        )

    def _prior(self, d: int) -> GaussianPrior | None:
        k, m, kind = self.n_components, self.n_mix, self.covariance_type
        scatter: Array
        if Structure.named(kind).diagonal:
            columns = d if Structure.named(kind).shape == "I" else 1  # that share a variance
            scatter, rows = np.zeros((k, m, d)), np.zeros((k, m))
            if self.covars_weight is not None:
                scales = _by_gaussian(self.covars_weight, columns > 1)
                scatter = 2 * read_spread(scales, (k, m, d), "covars_weight") / columns
            if self.covars_prior is not None:
                shapes = _by_gaussian(self.covars_prior, columns > 1)
                shapes = read_spread(shapes, (k, m, d), "covars_prior")
                if np.ptp(shapes, axis=-1).any():
                    raise ValueError("covars_prior must be the same for all columns.")
                rows = 1 + 2 * (shapes[..., 0] + 1) / columns
        else:
            shape, copies = ((k, 1), m) if kind == "tied" else ((k, m), 1)
            own = shape[: 2 - (kind == "tied")]
            scales = 0 if self.covars_prior is None else self.covars_prior
            scatter = read_spread(scales, (*own, d, d), "covars_prior").reshape(*shape, d, d)
            scatter, rows = scatter / copies, np.zeros(shape)
            if self.covars_weight is not None:
                freedom = read_spread(self.covars_weight, own, "covars_weight").reshape(shape)
                rows = 1 + (freedom + d + 1) / copies
        means = read_spread(self.means_prior, (k, m, d), "means_prior")
        weights = read_weight(self.means_weight, (k, m), "means_weight")
        return checked(GaussianPrior(means, weights, scatter, rows))

    def _emissions(self, params: Any, redundancy: Redundancy) -> dict[str, Array]:
        kind = self.covariance_type
        spreads = (
            covariances.widen(own, redundancy, Structure.named(kind)) for own in params.covariances
        )
        return {
            "weights_": params.weights,
            "means_": redundancy.expand(params.means),
            "covars_": np.stack([covariances.to_public(own, kind) for own in spreads]),
        }


def _by_gaussian(values: Any, spherical: bool) -> Any:
    return np.expand_dims(values, -1) if spherical else values
