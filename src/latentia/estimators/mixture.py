"""The mixture estimator for any table."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar, Literal, NamedTuple

import numpy as np

from latentia.data.batch import Batch
from latentia.engine import Array
from latentia.estimators import diagnosis, inputs, planning, summary
from latentia.estimators.cells import cells
from latentia.estimators.distribution import Distribution
from latentia.estimators.mixture_methods import SHARED_CONSTRAINTS, MixtureMethods
from latentia.estimators.product_setup import ProductSetup
from latentia.estimators.training import Training, measure, record_columns
from latentia.families import Family, Gaussian, StudentT
from latentia.models import mixture


class FittedBlock(NamedTuple):
    columns: list[Any]
    family: Family
    params: Any


class Mixture(MixtureMethods):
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
    tol, max_iter, n_init, accelerate, random_state, n_threads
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
        tol: float = 1e-9,
        max_iter: int = 10_000,
        n_init: int | Literal["auto"] = "auto",
        accelerate: bool = True,
        random_state: Any = None,
        n_threads: int | None = None,
    ) -> None:
        self.n_components = n_components
        self.family = family
        self.covariance_type = covariance_type
        self.weights_init = weights_init
        self.fix_weights = fix_weights
        self.tol = tol
        self.max_iter = max_iter
        self.n_init = n_init
        self.accelerate = accelerate
        self.random_state = random_state
        self.n_threads = n_threads

    def marginal(self, columns: Sequence[Any]) -> Distribution:
        """The distribution of some of the columns."""
        self._require("weights_")
        return Distribution(self, {}, inputs.as_list(columns))

    def conditional(self, given: Mapping[Any, Any]) -> Distribution:
        """The distribution of the other columns, given these values."""
        self._require("weights_")
        return Distribution(self, dict(given))

    def summary(self, *, notes: bool = True) -> str:
        """The fit as text: its quality, the families, each component and any warnings."""
        self._require("weights_")
        rows = [row for block in self.blocks_ for row in summary.rows(*block, self.categories_)]
        legend = [
            f"{block.family.name}: {', '.join(map(summary.printable, block.columns))}"
            for block in self.blocks_
        ]
        if self.left_out_:
            reasons = (f"{summary.printable(name)} ({why})" for name, why in self.left_out_.items())
            legend.append(f"left out: {', '.join(reasons)}")
        legend.append("Cells are mean (standard deviation), a category's share, or a coefficient.")
        kinds = {f.covariance_type for _, f, _ in self.blocks_ if isinstance(f, Gaussian)}
        title = "Mixture" + f", {' and '.join(sorted(map(str, kinds)))} covariances" * bool(kinds)
        return summary.describe(self, title, len(self.families_), rows, legend, notes)

    def _prepare(self, X: Any, sample_weight: Any, labels: Any, sums: bool) -> Training:
        table = cells(X)
        plan = planning.plan(table, self.family, sample_weight)
        joint = [isinstance(f, Gaussian) and not f.given for f, names in plan.blocks for _ in names]
        batch = plan.encode(table)
        training = measure(batch, plan.names, sample_weight, labels, np.array(joint), sums)
        return replace(training, encoding=plan)

    def _setup(self, training: Training) -> ProductSetup:
        return ProductSetup(self, training)

    def _adopt(self, model: mixture.Mixture, params: Any, training: Training) -> list[str]:
        assert training.encoding is not None
        self._encoding = plan = training.encoding
        self._model, self._params, self._redundancy = model, params, training.redundancy
        record_columns(self, len(plan.all_names), None if plan.library is None else plan.all_names)
        self.weights_, self.n_parameters_ = params.weights.copy(), model.n_parameters(params)
        self.blocks_ = [
            FittedBlock(family.block.names, family, own)
            for family, own in zip(model.family.families, params.components, strict=True)
        ]
        by_columns = {tuple(block.columns): block.params for block in self.blocks_}
        self.params_ = by_columns if len(self.blocks_) > 1 else self.blocks_[0].params
        names = {name: family.name for family, group in plan.blocks for name in group}
        self.families_ = {name: names[name] for name in plan.all_names if name in names}
        self.left_out_, self.categories_ = plan.left_out, plan.categories
        if any(isinstance(block.family, StudentT) for block in self.blocks_):
            return []
        return diagnosis.far_values(training, "Correct it, or choose the student_t family.")

    def _fitted(self) -> tuple[mixture.Mixture, mixture.MixtureParams]:
        self._require("weights_")
        return self._model, self._params

    def _read(self, X: Any) -> Batch:
        return self._encoding.read(X, type(self).__name__)

    def _filled(self, X: Any, batch: Batch, filled: Array) -> Any:
        return self._encoding.fill(X, batch, filled)

    def _table(self, X: Array) -> Any:
        return self._encoding.table(X)
