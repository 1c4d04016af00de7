"""The variational Gaussian mixture estimator: its arguments, and what a fit leaves behind."""

from numbers import Integral, Real
from typing import Any, ClassVar, Literal

import numpy as np

from latentia.data.batch import Batch
from latentia.data.collinearity import Redundancy
from latentia.data.rows import Rows, passes, transform
from latentia.estimators import covariances, diagnosis, summary
from latentia.estimators.base import Interval, StrOptions
from latentia.estimators.bayesian_setup import BayesianSetup
from latentia.estimators.conjugate import weighed
from latentia.estimators.gaussian_methods import GaussianMethods
from latentia.estimators.latent_methods import SHARED_CONSTRAINTS
from latentia.estimators.prepared_data import Training, measure, record_columns
from latentia.families.dirichlet import StickWeights
from latentia.families.structures import ALIASES
from latentia.families.variational import IN_USE, blank_rows
from latentia.models import criteria
from latentia.models.fitting import Outcome
from latentia.models.starts import RECIPES
from latentia.models.variational import PosteriorMixture

_POSITIVE = [Interval(Real, 0, None, closed="neither"), None]


class BayesianGaussianMixture(GaussianMethods):
    """A mixture of Gaussians by variational Bayes, which empties the components it does not need.

    The data may have missing cells, weights and partly known labels. Scores are posterior
    predictive densities. Arguments and attributes not listed here are `GaussianMixture`'s.

    Parameters
    ----------
    n_components : int
        The most components to use.
    covariance_type : "full", "tied", "diag" or "spherical"
    tol : float
        Stop when the estimated remaining gain in the bound per row is below this.
    n_init : "auto" or int
        "auto" searches for the highest bound, also by removing and adding components.
    weight_concentration_prior_type : "dirichlet_process" or "dirichlet_distribution"
    weight_concentration_prior : float, optional
        Larger values favour more components. By default ``1 / n_components``.
    covariance_prior : float or array-like, optional
        The scatter that the prior adds to a component's: (d, d) for "full" and "tied", (d,) for
        "diag", a number for "spherical". By default, a typical component's covariance in a
        quick first fit, times the prior's degrees of freedom.
    degrees_of_freedom_prior : float, optional
        How many rows that scatter is worth. By default d. With the default `covariance_prior`,
        it is 1 for "diag" and "spherical", and 2d where the rows are too few to show correlations.
    mean_prior : array-like of shape (d,), optional
        By default the mean of the rows.
    mean_precision_prior : float, optional
        How many rows that mean is worth. By default 1; but with the default `covariance_prior`,
        as much less as lets the means spread as they do in the first fit.

    Attributes
    ----------
    weights_, means_, precisions_ : ndarray
        Posterior means, largest component first. `covariances_` inverts `precisions_`.
    weight_concentration_ : ndarray, or a pair of them
        The Dirichlet posterior, or the two parameters of each stick's beta posterior.
    mean_precision_, degrees_of_freedom_ : ndarray
        The rest of the posterior. "tied" has a single number of degrees of freedom.
    weight_concentration_prior_, mean_prior_, mean_precision_prior_
    degrees_of_freedom_prior_, covariance_prior_
        The priors that were used.
    n_active_components_ : int
        How many components hold more than half a row.
    lower_bound_ : float
        The evidence lower bound: the total, with every constant, at the returned posterior.
    history_, lower_bounds_
        The bound after each iteration of the winning start.
    log_likelihood_ : float
        The total of the training rows' scores.

    Examples
    --------
    >>> import numpy as np
    >>> rng = np.random.default_rng(0)
    >>> X = np.vstack([rng.normal(0, 1, (200, 2)), rng.normal(8, 1, (100, 2))])
    >>> BayesianGaussianMixture(5, random_state=0).fit(X).weights_.round(2)
    array([0.67, 0.33, 0.  , 0.  , 0.  ])
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = SHARED_CONSTRAINTS | {
        "covariance_type": [StrOptions(set(ALIASES))],
        "reg_covar": [Interval(Real, 0, None, closed="left")],
        "init_params": [StrOptions(set(RECIPES))],
        "weight_concentration_prior_type": [
            StrOptions({"dirichlet_process", "dirichlet_distribution"})
        ],
        "weight_concentration_prior": _POSITIVE,
        "mean_precision_prior": _POSITIVE,
        "mean_prior": ["array-like", None],
        "degrees_of_freedom_prior": _POSITIVE,
        "covariance_prior": ["array-like", *_POSITIVE],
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
        weight_concentration_prior_type: str = "dirichlet_process",
        weight_concentration_prior: float | None = None,
        mean_precision_prior: float | None = None,
        mean_prior: Any = None,
        degrees_of_freedom_prior: float | None = None,
        covariance_prior: Any = None,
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
        self.weight_concentration_prior_type = weight_concentration_prior_type
        self.weight_concentration_prior = weight_concentration_prior
        self.mean_precision_prior = mean_precision_prior
        self.mean_prior = mean_prior
        self.degrees_of_freedom_prior = degrees_of_freedom_prior
        self.covariance_prior = covariance_prior
        self.accelerate = accelerate
        self.random_state = random_state
        self.warm_start = warm_start
        self.n_threads = n_threads
        self.weight_type = weight_type
        self.verbose = verbose
        self.verbose_interval = verbose_interval

    def _describe(self, notes: bool) -> str:
        model, params = self._fitted()
        rows = self._moment_rows()
        for row in rows:
            row[1:] = np.where(params.counts > IN_USE, row[1:], "-").tolist()
        legend = [
            "Cells are mean (standard deviation).",
            f"Components in use: {self.n_active_components_} of {model.k}   "
            f"Evidence lower bound: {self.lower_bound_:.3f}",
        ]
        title = f"Bayesian Gaussian mixture, {self.covariance_type} covariances"
        return summary.describe(self, title, len(rows), rows, legend, notes)

    def _prepare(self, X: Any, sample_weight: Any, labels: Any, sums: bool) -> Training:
        table, names = self._numbers(X)
        droppable = self.reg_covar == 0 and self.covariance_prior is None
        return weighed(
            measure(
                table,
                names,
                sample_weight,
                labels,
                droppable,
                sums,
                _without_blanks,
                weight_type=self.weight_type,
            )
        )

    def _setup(self, training: Training) -> BayesianSetup:
        return BayesianSetup(self, training)

    def _record(self, model: Any, outcome: Outcome, training: Training) -> None:
        model = PosteriorMixture(model.family, model.k, mixing=model.mixing)
        super()._record(model, outcome, training)
        fit, data = outcome.result.fit, passes(training.batch, model.row_cost, self.n_threads)
        self.lower_bound_, self.lower_bounds_ = fit.objective, list(fit.history)
        self.log_likelihood_ = criteria.log_likelihood(model, fit.params, data)
        self._record_criterion(model, fit.params, data)

    def _adopt(self, model: Any, params: Any, training: Training) -> list[str]:
        record_columns(self, training.redundancy.n_columns, training.names)
        self._publish(model, params, training.redundancy)
        return diagnosis.far_values(training, "Correct it.")

    def _publish(self, model: Any, params: Any, redundancy: Redundancy) -> None:
        components, prior, kind = params.components, model.family.conjugate, self.covariance_type
        posterior = model.mixing.posterior(params.counts)
        sticks = isinstance(model.mixing, StickWeights)
        self.weight_concentration_ = tuple(posterior.T) if sticks else posterior
        self.mean_precision_ = components.mean_precision.copy()
        self.degrees_of_freedom_ = components.dof[0] if kind == "tied" else components.dof.copy()

        self.weight_concentration_prior_ = model.mixing.concentration
        self.mean_prior_ = redundancy.expand(prior.means)[0].copy()
        self.mean_precision_prior_ = float(prior.mean_precision[0])
        self.degrees_of_freedom_prior_ = float(prior.dof[0])
        scatter = covariances.widen(prior.scatter[:1], redundancy, model.family.structure)[0]
        self.covariance_prior_ = scatter[0] if kind == "spherical" else scatter.copy()
        self.n_active_components_ = int(np.count_nonzero(params.counts > IN_USE))
        super()._publish(model, params, redundancy)

    def _attributes(self) -> tuple[Any, ...]:
        return self.means_, self.covariances_, self.mean_precision_, self.degrees_of_freedom_

    def _read_attributes(self, model: Any, redundancy: Redundancy) -> Any:
        gaussian = self._read_gaussians(model, redundancy)
        worth = (np.zeros(model.k) + value for value in self._attributes()[2:])
        return model.params(self._params.counts, model.family.posterior(gaussian, *worth))


def _without_blanks(rows: Rows) -> Rows:
    """The bound would count a blank row's guessed cells as evidence."""

    def weightless(batch: Batch) -> Batch:
        weights = batch.row_weights().copy()
        weights[blank_rows(batch)] = 0
        return batch._replace(weights=weights)

    blank = rows.has_holes and 0 < passes(rows).sum(lambda b: len(blank_rows(b))) < rows.shape[0]
    return transform(rows, weightless) if blank else rows
