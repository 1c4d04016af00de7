"""The Gaussian mixture estimator: its arguments, and what a fit leaves behind."""

from collections.abc import Mapping, Sequence
from numbers import Integral, Real
from typing import Any, ClassVar, Literal, Self

import numpy as np

from latentia.data.collinearity import Redundancy
from latentia.data.columns import Columns
from latentia.data.rows import coarsened
from latentia.engine import Array
from latentia.estimators import covariances, diagnosis, inputs, summary
from latentia.estimators.base import Interval, StrOptions
from latentia.estimators.gaussian_methods import GaussianMethods
from latentia.estimators.gaussian_setup import GaussianSetup
from latentia.estimators.latent_methods import SHARED_CONSTRAINTS
from latentia.estimators.prepared_data import Training, measure, record_columns
from latentia.estimators.setup import read_mixing_weights
from latentia.families.fused import FusedGaussian
from latentia.families.structures import Structure
from latentia.models.mixture import Mixture, MixtureParams
from latentia.models.starts import RECIPES


class GaussianMixture(GaussianMethods):
    """A mixture of Gaussians, for data that may have missing cells and partly known labels.

    Parameters
    ----------
    n_components : int
        The number of components.
    covariance_type : str
        "full", "tied", "diag", "spherical", or one of the 14 structures "EII" to "VVV".
    tol : float
        Stop when the estimated remaining gain in log-likelihood per row is below this.
        With 0, one start runs exactly `max_iter` iterations, and ``prior="auto"`` is no prior.
    reg_covar : float
        Added to every variance. Not needed for safety: a unit-free floor is always in place.
    max_iter : int
        The most iterations for one start.
    n_init : "auto" or int
        "auto" searches among many starts. A number runs that many to their end.
    init_params : str
        "auto" for varied starts that do not depend on units. "kmeans", "k-means++", "random" and
        "random_from_data" are scikit-learn's, in the columns' own units.
    weights_init, means_init, precisions_init : array-like, optional
        Starting values, shaped like the fitted attributes. With `means_init` there is one start,
        and what is not given comes from the rows nearest each mean.
    fixed : sequence of str, optional
        Which of "weights", "means" and "covariances" stay at their starting values.
    noise : bool
        Add a component for outliers, uniform on the box that holds the data.
    prior : "auto" or float
        "auto" shrinks the covariances toward each other and their diagonal, unless every
        component has enough rows to do without. 0 maximises the likelihood. Any other number is
        the rows that a conjugate prior is worth to each component.
    accelerate : bool
        Use SQUAREM. With False, the iterations are textbook EM.
    random_state : int, Generator or RandomState, optional
        Seeds the starts and `sample`.
    warm_start : bool
        Start each later `fit` from the current parameters.
    n_threads : int, optional
        By default ``OMP_NUM_THREADS``, or else the CPUs that the process may use.
        The result does not depend on it.
    weight_type : "frequency" or "sampling", optional
        Whether `sample_weight` counts repeats of each row, or only weighs the rows against each
        other. By default, whole numbers that look like counts are repeats, and fractions are not.
        Other whole numbers raise an error wherever the difference matters.
    verbose : int
        1 prints iteration numbers, and 2 adds the log-likelihood.
    verbose_interval : int
        Iterations between printed lines.

    Attributes
    ----------
    weights_, means_ : ndarray
        Shapes (K,) and (K, d).
    covariances_, precisions_, precisions_cholesky_ : ndarray
        (K,) for "spherical", (K, d) for "diag", (d, d) for "tied", otherwise (K, d, d).
    noise_weight_ : float
        The share of the noise component; `weights_` sums to 1 minus this.
    labels_ : ndarray
        Each training row's component; -1 is noise.
    classes_ : ndarray
        After a fit with `labels`: the class of each of the first components.
    log_likelihood_ : float
        The total, with every constant, at the returned parameters.
    prior_ : "auto" or float
        The prior of the returned fit; 0 if it is the plain maximum of the likelihood.
    history_ : ndarray
        The log-likelihood, plus any log-prior, after each iteration of the winning start.
    lower_bound_, lower_bounds_
        The last two, per row.
    status_ : Status
        "converged", "max_iter", "degenerate" or "decreased"; `message_` explains the last three.
    converged_, n_iter_, n_parameters_
        Whether the status is "converged"; the winner's iterations; the free parameters.
    n_starts_, n_best_starts_ : int
        How many starts were tried, and how many were seen to reach the returned maximum.

    Examples
    --------
    >>> import numpy as np
    >>> rng = np.random.default_rng(0)
    >>> X = np.vstack([rng.normal(0, 1, (200, 2)), rng.normal(8, 1, (100, 2))])
    >>> X[0, 1] = np.nan
    >>> GaussianMixture(2, random_state=0).fit(X).weights_.round(2)
    array([0.67, 0.33])
    """

    _coarse = True
    _parameter_constraints: ClassVar[dict[str, Any]] = SHARED_CONSTRAINTS | {
        "reg_covar": [Interval(Real, 0, None, closed="left")],
        "init_params": [StrOptions(set(RECIPES))],
        "means_init": ["array-like", None],
        "precisions_init": ["array-like", None],
        "fixed": [str, list, tuple, set, None],
        "noise": ["boolean"],
        "warm_start": ["boolean"],
        "verbose": ["verbose"],
        "verbose_interval": [Interval(Integral, 1, None, closed="left")],
    }

    def __init__(
        self,
        n_components: int = 1,
        *,
        covariance_type: str = "full",
        tol: float = 1e-9,
        reg_covar: float = 0.0,
        max_iter: int = 10_000,
        n_init: int | Literal["auto"] = "auto",
        init_params: str = "auto",
        weights_init: Any = None,
        means_init: Any = None,
        precisions_init: Any = None,
        fixed: Sequence[str] | None = None,
        noise: bool = False,
        prior: float | Literal["auto"] = "auto",
        accelerate: bool = True,
        random_state: Any = None,
        warm_start: bool = False,
        n_threads: int | None = None,
        weight_type: str | None = None,
        verbose: int = 0,
        verbose_interval: int = 10,
    ) -> None:
        self.n_components = n_components
        self.covariance_type = covariance_type
        self.tol = tol
        self.reg_covar = reg_covar
        self.max_iter = max_iter
        self.n_init = n_init
        self.init_params = init_params
        self.weights_init = weights_init
        self.means_init = means_init
        self.precisions_init = precisions_init
        self.fixed = fixed
        self.noise = noise
        self.prior = prior
        self.accelerate = accelerate
        self.random_state = random_state
        self.warm_start = warm_start
        self.n_threads = n_threads
        self.weight_type = weight_type
        self.verbose = verbose
        self.verbose_interval = verbose_interval

    @classmethod
    def from_parameters(
        cls,
        weights: Any,
        means: Any,
        covariances: Any,
        covariance_type: str = "full",
        *,
        columns: Sequence[str] | None = None,
    ) -> Self:
        """A model with known parameters, shaped like the attributes, ready to predict or sample."""
        model = cls(len(weights), covariance_type=covariance_type)
        model._check_arguments()
        model.weights_, model.means_, model.covariances_ = (
            np.array(values, dtype=float) for values in (weights, means, covariances)
        )
        mixture, params = model._fitted()
        if columns is not None and len(columns) != mixture.family.d:
            raise ValueError(f"columns has {len(columns)} names for {mixture.family.d} columns.")
        record_columns(model, mixture.family.d, None if columns is None else list(columns))
        model._publish(mixture, params, model._redundancy)
        return model

    def _describe(self, notes: bool) -> str:
        rows = self._moment_rows()
        legend = ["Cells are mean (standard deviation)."]
        if self.noise_weight_:
            legend.append(f"The noise component has weight {self.noise_weight_:.3g}.")
        title = f"Gaussian mixture, {self.covariance_type} covariances"
        return summary.describe(self, title, len(rows), rows, legend, notes)

    def marginal(self, columns: Sequence[Any]) -> Self:
        """The mixture of some of the columns, named as in the fit or numbered from 0."""
        return self._given({}, inputs.as_list(columns))

    def conditional(self, given: Mapping[Any, float]) -> Self:
        """The mixture of the other columns, given these values."""
        return self._given(dict(given), None)

    def _given(self, given: dict[Any, float], columns: list[Any] | None) -> Self:
        model, params = self._fitted()
        if self.noise_weight_:
            raise ValueError("With a noise component, the result would not be a Gaussian mixture.")
        names = self._names or list(range(self.n_features_in_))
        columns = inputs.other_columns(names, list(given), columns)
        row = np.full(len(names), np.nan)
        row[[names.index(name) for name in given]] = list(given.values())
        weights = model.posterior(params, self._redundancy.reduce(inputs.checked(row[None], names)))
        wanted = [names.index(name) for name in columns]
        moments = covariances.condition(self.means_, self._spreads(), row, wanted)
        derived = self.from_parameters(weights[0], *moments, columns=self._names and columns)
        return derived.set_params(random_state=self.random_state, n_threads=self.n_threads)

    def _prepare(self, X: Any, sample_weight: Any, labels: Any, sums: bool) -> Training:
        table, names = self._numbers(X)
        return measure(
            table,
            names,
            sample_weight,
            labels,
            self.reg_covar == 0,
            sums,
            coarsened,
            weight_type=self.weight_type,
        )

    def _setup(self, training: Training) -> GaussianSetup:
        return GaussianSetup(self, training)

    def _adopt(self, model: Mixture, params: MixtureParams, training: Training) -> list[str]:
        record_columns(self, training.redundancy.n_columns, training.names)
        self._publish(model, params, training.redundancy)
        advice = "Correct it, or fit with noise=True."
        return [] if self.noise else diagnosis.far_values(training, advice)

    def _publish(self, model: Mixture, params: MixtureParams, redundancy: Redundancy) -> None:
        self.noise_weight_ = float(params.weights[model.k :].sum())
        super()._publish(model, params, redundancy)

    def _attributes(self) -> tuple[Array, Array, Array]:
        return self.weights_, self.means_, self.covariances_

    def _fitted(self) -> tuple[Mixture, MixtureParams]:
        """Users may also assign the attributes of an estimator that was never fitted."""
        if not hasattr(self, "_model"):
            self._require("weights_", "means_", "covariances_")
            if np.ndim(self.means_) != 2:
                raise ValueError("means_ must have one row for each component.")
            k, d = np.shape(self.means_)
            structure = Structure.named(self.covariance_type)
            model = Mixture(FusedGaussian(structure, Columns.unknown(d)), k)
            params = self._read_attributes(model, Redundancy(d))
            record_columns(self, d, None)
            self._publish(model, params, Redundancy(d))
        return super()._fitted()

    def _read_attributes(self, model: Mixture, redundancy: Redundancy) -> MixtureParams:
        components, noise = self._read_gaussians(model, redundancy), model.n_states > model.k
        weights = read_mixing_weights(self.weights_, model.k, noise, self._called("weights_"))
        return MixtureParams(weights, components)
