"""The mixture estimator for any table."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Literal

import numpy as np

from latentia.estimators import inputs
from latentia.estimators.distribution import Distribution
from latentia.estimators.latent_methods import SHARED_CONSTRAINTS
from latentia.estimators.mixture_methods import MixtureMethods
from latentia.estimators.prepared_data import Training
from latentia.estimators.product_setup import ProductSetup
from latentia.estimators.setup import read_mixing_weights
from latentia.estimators.table_methods import TableMethods
from latentia.models import mixture


class Mixture(TableMethods, MixtureMethods):
    """A mixture for a table of measurements, counts and categories, with missing cells.

    Parameters
    ----------
    n_components : int
        The number of components.
    family : family or dict, optional
        One family for all columns; or a dict from a column, or a tuple of columns, to a family,
        or to None to leave it out. Other columns get a family by their type: continuous ones share
        a Gaussian; text, booleans and few-valued integers are categorical; identifiers, dates and
        constants are left out.
    covariance_type : str
        The structure of each Gaussian or t family that does not set its own.
    weights_init : array-like, optional
        Starting weights. With `fix_weights`, they are kept.
    prior, tol, max_iter, n_init, accelerate, random_state, n_threads, weight_type
        As for `GaussianMixture`.

    Attributes
    ----------
    weights_ : ndarray
        Shape (K,).
    blocks_ : list
        For each family, its ``columns``, the ``family`` and its fitted ``params``.
    params_ : object
        The family's parameters; with several families, a dict by tuple of columns.
    families_, left_out_, categories_ : dict
        By column: its family's name; why it is not modelled; its categories, in order.
    labels_, classes_, log_likelihood_, history_, status_, message_, converged_, n_iter_
        As for `GaussianMixture`, and so are `n_parameters_`, `n_starts_` and `n_best_starts_`.

    Examples
    --------
    >>> from latentia.families import Poisson
    >>> counts = [[0], [1], [2], [19], [20], [21]]
    >>> Mixture(2, Poisson(), random_state=0).fit(counts).params_.rates.round(2)
    array([[ 1.],
           [20.]])
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = SHARED_CONSTRAINTS | {
        "family": "no_validation",
        "fix_weights": ["boolean"],
    }

    def __init__(
        self,
        n_components: int = 1,
        family: Any = None,
        *,
        covariance_type: str = "full",
        weights_init: Any = None,
        fix_weights: bool = False,
        prior: float | Literal["auto"] = "auto",
        tol: float = 1e-9,
        max_iter: int = 10_000,
        n_init: int | Literal["auto"] = "auto",
        accelerate: bool = True,
        random_state: Any = None,
        n_threads: int | None = None,
        weight_type: str | None = None,
    ) -> None:
        self.n_components = n_components
        self.family = family
        self.covariance_type = covariance_type
        self.weights_init = weights_init
        self.fix_weights = fix_weights
        self.prior = prior
        self.tol = tol
        self.max_iter = max_iter
        self.n_init = n_init
        self.accelerate = accelerate
        self.random_state = random_state
        self.n_threads = n_threads
        self.weight_type = weight_type

    def marginal(self, columns: Sequence[Any]) -> Distribution:
        """The distribution of some of the columns."""
        self._require("weights_")
        return Distribution(self, {}, inputs.as_list(columns))

    def conditional(self, given: Mapping[Any, Any]) -> Distribution:
        """The distribution of the other columns, given these values."""
        self._require("weights_")
        return Distribution(self, dict(given))

    def _describe(self, notes: bool) -> str:
        return self._summary("Mixture", "component", [], notes)

    def _setup(self, training: Training) -> ProductSetup:
        return ProductSetup(self, training)

    def _show(self, model: mixture.Mixture, params: Any) -> None:
        self.weights_ = params.weights.copy()
        super()._show(model, params)

    def _fitted(self) -> tuple[mixture.Mixture, mixture.MixtureParams]:
        """Users may have edited the weights."""
        self._require("weights_")
        if np.array_equal(self.weights_, self._params.weights):
            return self._model, self._params
        weights = read_mixing_weights(self.weights_, self._model.k, False, "weights_")
        return self._model, self._params._replace(weights=weights)
