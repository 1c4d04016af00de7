"""A table made ready for fitting: checked, sampled and measured once, for any number of models."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np

from latentia.data import collinearity, columns, memory_limits, rounding, sampling
from latentia.data.batch import FOLLOWS, UNKNOWN, Batch
from latentia.data.checkpoint import Journal
from latentia.data.columns import Columns
from latentia.data.rows import Rows, held, passes, transform
from latentia.engine import Array, trees
from latentia.estimators import inputs, loading, weighting
from latentia.estimators.encoding import Encoding
from latentia.estimators.inputs import Names
from latentia.estimators.loading import Unread
from latentia.families.structures import Structure

SAMPLE_ROWS = 4096
_ROWS_PER_MEAN = 20  # in the sample, for each component and column
_MOST_SHARES = 1 << 22  # responsibilities, for one start on the sample
_MOST_CELLS_TO_MERGE = 1 << 22  # sorting more takes longer than it saves
_SMALLEST_SCALE = 1 / inputs.LARGEST


@dataclass(frozen=True)
class Training:
    """`batch`, `sample` and `columns` have only the columns that `redundancy` keeps."""

    batch: Rows
    sample: sampling.Sample
    columns: Columns
    redundancy: collinearity.Redundancy
    names: Names
    classes: Array | None
    encoding: Encoding | None = None
    sequences: Any = None  # how the steps in `batch` came, if it has steps; `sample` has rows
    unread: Unread | None = None  # where they came from, if not from memory
    journal: Journal | None = None
    has_unclear_weights: bool = False  # they are then taken for sampling weights

    def require_clear_weights(self, reason: str) -> None:
        if self.has_unclear_weights:
            raise weighting.ask(reason)

    def row_name(self, row: int) -> str:
        return inputs.row_name.get()(row if self.sequences is None else self.sequences.row(row))

    def column_name(self, kept_index: int) -> str:
        return inputs.column_name(self.names, self.redundancy.kept[kept_index])

    @property
    def most_rows(self) -> float:
        """Repeats that a coarse grid does not explain lend a component no further support."""
        distinct, columns = len(self.sample.batch.X), self.columns
        cells = np.log1p(4 * columns.scale / np.where(columns.grid, columns.grid, np.inf)).sum()
        repeated = distinct < 0.8 * self.sample.n_rows and cells > np.log(30 * distinct)
        return distinct if repeated else np.inf

    @cached_property
    def rounded_columns(self) -> Columns:
        """`columns`, with the step to which each was recorded."""
        return rounding.with_steps(self.columns, self.sample.batch)

    @cached_property
    def fully_labelled(self) -> bool:
        rows = self.batch
        return rows.labelled and not passes(rows).sum(lambda b: (b.row_labels() == UNKNOWN).sum())

    def generator(self, random_state: Any) -> np.random.Generator:
        """A fit that may be resumed has to draw the same numbers again."""
        resumable = random_state is None and self.journal is not None
        return inputs.generator(self.journal.seed if resumable else random_state)  # type: ignore[union-attr]

    def relabelled(self, labels: Any, argument: str) -> tuple[Rows, Array | None]:
        """The rows with other labels, and their classes. A source has them as a role."""
        if isinstance(self.batch, Batch) and self.unread is None:
            return loading.attach(self.batch, self.batch.weights, labels, argument=argument)
        assert self.unread is not None
        source = self.unread.source.with_roles(labels=self.unread.source.roles[argument])
        rows, classes = loading.attach(Unread(source, self.unread.read), None, None, None, argument)
        return transform(rows, self.redundancy.reduce), classes

    def sample_for(self, k: int, rows_needed: int, timed: bool = True) -> sampling.Sample:
        """A sample that is large enough to search for `k` components."""
        n, d = self.batch.shape
        plenty = min(_ROWS_PER_MEAN * min(d, 50), _MOST_SHARES // k**2)
        size = k * max(plenty, 5 * rows_needed, 16)
        request = f"The starts for {k:,} components"
        memory_limits.require(4 * int(k) * min(size, n), request, "Use fewer.")
        if timed and self.batch.timed:
            return sampling.draw(self.batch, max(size, SAMPLE_ROWS))
        repetitive = 4 * len(self.sample.batch.X) < SAMPLE_ROWS
        if repetitive and not self.sample.whole and n * d <= _MOST_CELLS_TO_MERGE:
            return self._whole()
        if self.sample.whole or (size <= SAMPLE_ROWS and k <= len(self.sample.batch.X)):
            return self.sample
        sample = sampling.draw(self.batch, size, timed=False)
        # Too few distinct rows mean that a few values make up nearly all of the table.
        return self._whole() if k > len(sample.batch.X) else sample

    def _whole(self) -> sampling.Sample:
        size = math.ceil(self.sample.table_rows)
        return self.sample if self.sample.whole else sampling.draw(self.batch, size, timed=False)

    def folds(self, count: Any, rng: np.random.Generator) -> list[tuple["Training", Batch]]:
        """For each fold, the other rows made ready for fitting, and its own."""
        if (batch := held(self.batch)) is None:
            raise ValueError("Cross-validation needs the rows in memory. Use another criterion.")
        n = len(batch.X)
        if not isinstance(count, Integral) or not 2 <= int(count) <= n:
            raise ValueError(f"cv must be a whole number from 2 to the {n} rows, not {count!r}.")
        fold = _assign_folds(batch, int(count), rng)
        splits = [(batch.rows(fold != i), batch.rows(fold == i)) for i in range(int(count))]
        return [
            (replace(self, batch=rest, sample=sampling.draw(rest, SAMPLE_ROWS, False)), own)
            for rest, own in splits
        ]

    def require_room(self, k: int, argument: str, distinct: bool = True) -> None:
        """Refuse more components than the table has rows, or `distinct` ones, or classes for."""
        if self.classes is not None and len(self.classes) > k:
            raise ValueError(
                f"labels has {len(self.classes)} classes, but {argument} is {k}: "
                "each class needs a component."
            )
        if self.classes is not None and len(self.classes) < k and self.fully_labelled:
            raise inputs.TooFewRowsError(
                f"Every row is labelled with one of {len(self.classes)} classes, "
                f"so {argument}={k} leaves a component without rows."
            )
        self.require_rows(k, argument, distinct)

    def require_rows(self, k: int, argument: str, distinct: bool = True) -> None:
        n = self.batch.shape[0]
        if not distinct and n < k:
            raise inputs.TooFewRowsError(f"{argument}={k} is more than the rows (n_samples={n}).")
        if distinct and len(self.sample.batch.X) < k and (found := len(self._whole().batch.X)) < k:
            raise inputs.TooFewRowsError(
                f"{argument}={k} is more than the number of distinct rows, which is {found} "
                f"(n_samples={n})."
            )

    def require_gaussian_room(self, k: int, structure: Structure, d: int | None = None) -> None:
        """Refuse Gaussians over `d` of the columns, or all, that cannot be fitted or held."""
        if self.batch.shape[0] == 1:
            raise inputs.TooFewRowsError(
                "A Gaussian cannot be fitted to 1 sample: X needs 2 rows or more."
            )
        d = d or self.batch.shape[1]
        if not structure.diagonal:
            memory_limits.require(
                memory_limits.FIT_COPIES * int(k) * d**2,
                f"Fitting {k:,} covariance matrices over {d:,} columns",
                "Use covariance_type='diag'.",
            )


def _assign_folds(batch: Batch, count: int, rng: np.random.Generator) -> Array:
    n = len(batch.X)
    if batch.firsts is not None:  # whole sequences if there are enough, or else periods
        number = np.cumsum(batch.firsts != FOLLOWS) - 1
        if number[-1] + 1 < count:
            return np.arange(n) * count // n
        return rng.permutation(number[-1] + 1)[number] % count
    order = rng.permutation(n)
    if batch.labels is not None:  # every fold gets its share of each class
        order = order[batch.labels[order].argsort(kind="stable")]
    return order.argsort() % count


def measure(
    table: Batch | Unread,
    names: Names,
    sample_weight: Any,
    labels: Any,
    droppable: Any,
    sums: bool,
    adjust: Callable[[Rows], Rows] | None = None,
    size: int | None = None,
    weight_type: str | None = None,
) -> Training:
    """`droppable` says which columns go if redundant; `sums`, whether combinations count.

    A sample of less than the usual `size` is enough for rough scales, but not for a search.
    """
    rows, classes = loading.attach(table, sample_weight, labels)
    rows, d = adjust(rows) if adjust else rows, rows.shape[1]
    rows, unclear = weighting.read_as(rows, weight_type)
    among = np.ones(d, bool) & droppable
    compared = int(among.sum())  # each with each, for redundancy
    memory_limits.require(6 * compared**2, f"Comparing {compared:,} columns", "Use fewer.")
    sample = sampling.draw(rows, size or SAMPLE_ROWS, timed=False)
    _require_values(sample.batch, rows, names)
    measured = columns.measure(sample.batch, rows)
    if (tiny := measured.scale < _SMALLEST_SCALE).any():
        name = inputs.column_name(names, int(tiny.argmax()))
        raise ValueError(f"Column {name} varies by less than {_SMALLEST_SCALE:g}. Rescale it.")
    found = collinearity.find(sample.batch, rows, measured, among, sums)
    if found.relations:
        rows, measured = transform(rows, found.reduce), trees.take(measured, found.kept)
        sample = sample._replace(batch=found.reduce(sample.batch))
    unread = table if isinstance(table, Unread) else None
    return Training(
        rows, sample, measured, found, names, classes, unread=unread, has_unclear_weights=unclear
    )


def bounds(rows: Rows) -> Array:
    """(2, d): each column's least and greatest value, or NaN if it has none."""
    lows, highs = np.stack(passes(rows).collect(_bounds), axis=1)
    return np.array([np.fmin.reduce(lows), np.fmax.reduce(highs)])


def _bounds(chunk: Batch) -> Array:
    X = chunk.X if chunk.weights is None else chunk.X[chunk.weights > 0]
    return np.array([end.reduce(X, initial=np.nan, dtype=float) for end in (np.fmin, np.fmax)])


def _require_values(sample: Batch, rows: Rows, names: Names) -> None:
    """Refuse a table in which some column has nothing to learn from."""
    if rows.has_holes and np.isnan(sample.X).all(axis=0).any():
        empty = np.flatnonzero(np.isnan(bounds(rows)[0])).tolist()
        if named := inputs.listing([inputs.column_name(names, j) for j in empty]):
            raise inputs.TooFewRowsError(f"Every value is missing in column {named}. Drop it.")


def record_columns(estimator: Any, width: int, names: Names) -> None:
    """Set scikit-learn's attributes for the columns seen in `fit`."""
    estimator.n_features_in_, estimator._names = width, names
    vars(estimator).pop("feature_names_in_", None)
    if names is not None and all(isinstance(name, str) for name in names):
        estimator.feature_names_in_ = np.array(names, dtype=object)
