"""Filling missing cells from a mixture."""

from collections.abc import Iterator
from numbers import Integral
from typing import Any, ClassVar, Literal, Self

import numpy as np
from sklearn.base import OneToOneFeatureMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from latentia.data import sampling
from latentia.data.batch import Batch
from latentia.data.rows import held
from latentia.data.threads import serial_blas
from latentia.engine.errors import check_level
from latentia.estimators import diagnosis, frames, inputs
from latentia.estimators.base import Estimator, Interval, StrOptions, TrainingRows
from latentia.estimators.latent_methods import SHARED_CONSTRAINTS
from latentia.estimators.mixture import Mixture
from latentia.estimators.prepared_data import record_columns
from latentia.estimators.selection import choose
from latentia.models import imputation

_SIZES, _STRUCTURES = range(1, 9), ("diag", "tied", "full")
_REFITS, _DRAWS = 25, 40  # behind an interval; draws for each refit
_KEPT_ROWS = 100_000
_MOST_DRAWN = 1 << 22  # cells held at once for intervals


class EMImputer(OneToOneFeatureMixin, TransformerMixin, Estimator):
    """Fills missing cells with conditional means, or most probable categories, under a `Mixture`.

    Observed cells, column order, index and dtypes come back as they were; a mean is rounded in an
    integer column. Columns that the mixture leaves out, such as dates, are not filled.

    Parameters
    ----------
    n_components : "auto" or int
        "auto" chooses from 1 to 8 by BIC.
    family : family or dict, optional
        As for `Mixture`.
    covariance_type : str
        "auto" chooses among "diag", "tied" and "full" by BIC.
    prior, random_state, n_threads, weight_type
        As for `Mixture`.

    Attributes
    ----------
    mixture_ : Mixture
        The fitted model.

    Examples
    --------
    >>> X = [[0.0, 0.1], [1.0, 1.9], [2.0, 4.1], [3.0, 5.9], [4.0, 8.1], [2.5, np.nan]]
    >>> EMImputer(1, covariance_type="full").fit_transform(X)[-1].round(1)
    array([2.5, 5. ])
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        "n_components": [Interval(Integral, 1, None, closed="left"), StrOptions({"auto"})],
        "family": "no_validation",
        "covariance_type": [*SHARED_CONSTRAINTS["covariance_type"], StrOptions({"auto"})],
    } | {
        name: SHARED_CONSTRAINTS[name]
        for name in ("prior", "random_state", "n_threads", "weight_type")
    }

    def __init__(
        self,
        n_components: int | Literal["auto"] = "auto",
        family: Any = None,
        *,
        covariance_type: str = "auto",
        prior: float | Literal["auto"] = "auto",
        random_state: Any = None,
        n_threads: int | None = None,
        weight_type: str | None = None,
    ) -> None:
        self.n_components = n_components
        self.family = family
        self.covariance_type = covariance_type
        self.prior = prior
        self.random_state = random_state
        self.n_threads = n_threads
        self.weight_type = weight_type

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fit the mixture, and keep the rows for `draw` and `intervals`. `y` is ignored."""
        self._check_arguments()
        sizes = _SIZES if self.n_components == "auto" else self.n_components
        kinds = _STRUCTURES if self.covariance_type == "auto" else self.covariance_type
        template = Mixture(
            1,
            self.family,
            prior=self.prior,
            random_state=self.random_state,
            n_threads=self.n_threads,
            weight_type=self.weight_type,
        )
        roles = {"sample_weight": sample_weight, "labels": None}
        self.mixture_ = choose(template, X, sizes, kinds, roles)
        rows = self.mixture_._counted(self.mixture_._data(X, sample_weight)).batch
        # Of a table that is not in memory, a weighted sample stands in.
        kept = held(rows) or sampling.draw(rows, _KEPT_ROWS).batch
        tables = imputation.Reweighted(kept._replace(X=kept.X.copy()))
        self._kept, self._missing_shares = TrainingRows(tables), tables.missing
        record_columns(self, self.mixture_.n_features_in_, self.mixture_._names)
        diagnosis.warn(self.mixture_._notes, self.mixture_.message_)
        return self

    def transform(self, X: Any) -> Any:
        """A copy of `X` with its holes filled."""
        check_is_fitted(self)
        filled, names = self.mixture_.impute(X), self.mixture_._names
        if (
            names is None
            or not self._has_set_output()
            or (frame := frames.as_frame(filled)) is None
        ):
            return filled
        inputs.require_columns(names, frame.columns)  # scikit-learn will name them by position
        return frame[:, [frame.columns.index(name) for name in names]].to_native()

    def uncertainty(self, X: Any) -> Any:
        """A table of the modelled columns: 0 where a cell is observed; otherwise the standard
        deviation of its value, or the probability that its category is wrong.

        It takes the fitted parameters as exact; `intervals` and `draw` do not.
        """
        batch, reduced = self._batches(X)
        mixture = self.mixture_
        doubts = imputation.expected(*mixture._fitted(), reduced)[1]
        doubts = np.where(np.isnan(batch.X), mixture._redundancy.expand_spread(doubts), 0)
        return inputs.with_index(mixture._encoding.table(doubts, decode=False), X)

    def draw(self, X: Any, n_imputations: int = 5, random_state: Any = None) -> list[Any]:
        """Multiple imputations: copies of `X`, each filled at random under its own parameters."""
        batch, reduced = self._batches(X)
        rng, mixture = inputs.generator(random_state, self.random_state), self.mixture_
        count, tables = inputs.read_count(n_imputations, "n_imputations", batch.X.size), []
        for params in self._refits(count, rng):
            filled = imputation.drawn(mixture._model, params, reduced, rng)[0]
            tables.append(mixture._filled(X, batch, mixture._redundancy.expand(filled)))
        return tables

    def intervals(self, X: Any, level: float = 0.95, random_state: Any = None) -> tuple[Any, Any]:
        """Two tables of the modelled columns: each cell's lower and upper bound.

        They are quantiles of 1,000 imputations. An observed cell is its own bounds; a category has
        none, and gets NaN.
        """
        check_level(level)
        batch, reduced = self._batches(X)
        rng, mixture = inputs.generator(random_state, self.random_state), self.mixture_
        plan = mixture._encoding
        refits, bounds = list(self._refits(_REFITS, rng)), np.stack([batch.X, batch.X])
        holed, d = np.flatnonzero(np.isnan(batch.X).any(axis=1)), batch.X.shape[1]
        step = max(_MOST_DRAWN // (_REFITS * _DRAWS * d), 1)
        for start in range(0, len(holed), step):
            rows = holed[start : start + step]
            copies = reduced.rows(np.tile(rows, _DRAWS))
            draws = np.vstack([imputation.drawn(mixture._model, p, copies, rng)[0] for p in refits])
            draws = mixture._redundancy.expand(draws).reshape(-1, len(rows), d)
            found = np.quantile(draws, [(1 - level) / 2, (1 + level) / 2], axis=0)
            bounds[:, rows] = np.where(np.isnan(batch.X[rows]), found, batch.X[rows])
        bounds[..., [name in plan.categories for name in plan.names]] = np.nan
        low, high = (inputs.with_index(plan.table(bound, decode=False), X) for bound in bounds)
        return low, high

    def _batches(self, X: Any) -> tuple[Batch, Batch]:
        check_is_fitted(self)
        batch = self.mixture_._read(X)
        return batch, self.mixture_._redundancy.reduce(batch)

    def _refits(self, count: int, rng: np.random.Generator) -> Iterator[Any]:
        model, params = self.mixture_._fitted()
        n_rows = self.mixture_._sizes[0]
        tables = self._kept.rows or imputation.Simulated(
            model, params, n_rows, self._missing_shares
        )
        for _ in range(count):
            with serial_blas():
                yield imputation.resampled(model, params, tables, self.n_threads, rng)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
