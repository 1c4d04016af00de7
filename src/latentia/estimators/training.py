"""A table made ready for fitting: checked, sampled and measured once, for any number of models."""

import math
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import numpy as np

from latentia.data import columns, redundancy, sampling
from latentia.data.batch import FOLLOWS, Batch
from latentia.engine import Array, trees
from latentia.estimators import inputs
from latentia.estimators.encoding import Encoding
from latentia.estimators.inputs import Names

_SAMPLE_ROWS = 4096
_ROWS_PER_MEAN = 20  # in the sample, for each component and column
_MOST_SHARES = 1 << 22  # responsibilities, for one start on the sample
_MOST_CELLS_TO_MERGE = 1 << 22  # sorting more takes longer than it saves
_SMALLEST_SCALE = 1 / inputs.LARGEST


@dataclass(frozen=True)
class Training:
    """`batch`, `sample` and `columns` have only the columns that `redundancy` keeps."""

    batch: Batch
    sample: sampling.Sample
    columns: columns.Columns
    redundancy: redundancy.Redundancy
    names: Names
    classes: Array | None
    encoding: Encoding | None = None
    sequences: Any = None  # how the steps in `batch` came, if it has steps; `sample` has rows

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

    def sample_for(self, k: int, rows_needed: int) -> sampling.Sample:
        """A sample that is large enough to search for `k` components."""
        plenty = min(_ROWS_PER_MEAN * min(self.batch.X.shape[1], 50), _MOST_SHARES // k**2)
        size = k * max(plenty, 5 * rows_needed, 16)
        if self.batch.firsts is not None:
            return sampling.draw(self.batch, max(size, _SAMPLE_ROWS))
        repetitive = 4 * len(self.sample.batch.X) < _SAMPLE_ROWS
        if repetitive and not self.sample.whole and self.batch.X.size <= _MOST_CELLS_TO_MERGE:
            return sampling.draw(self.batch, math.ceil(self.sample.table_rows))
        if self.sample.whole or (size <= _SAMPLE_ROWS and k <= len(self.sample.batch.X)):
            return self.sample
        sample = sampling.draw(self.batch, size)
        if k > len(sample.batch.X):  # a few values make up nearly all of the table
            return sampling.draw(self.batch, math.ceil(sample.table_rows))
        return sample

    def folds(self, count: Any, rng: np.random.Generator) -> list[tuple["Training", Batch]]:
        """For each fold, the other rows made ready for fitting, and its own."""
        n = len(self.batch.X)
        if not isinstance(count, Integral) or not 2 <= int(count) <= n:
            raise ValueError(f"cv must be a whole number from 2 to the {n} rows, not {count!r}.")
        order = rng.permutation(n)
        if self.batch.labels is not None:  # every fold gets its share of each class
            order = order[self.batch.labels[order].argsort(kind="stable")]
        fold = order.argsort() % int(count)
        if self.batch.firsts is not None:  # whole sequences if there are enough, else periods
            number = np.cumsum(self.batch.firsts != FOLLOWS) - 1
            enough = number[-1] + 1 >= int(count)
            fold = (
                rng.permutation(number[-1] + 1)[number]
                if enough
                else np.arange(n) * int(count) // n
            )
            fold %= int(count)
        splits = [
            (self.batch.rows(fold != i), self.batch.rows(fold == i)) for i in range(int(count))
        ]
        return [
            (
                replace(
                    self, batch=rest, sample=sampling.draw(rest._replace(firsts=None), _SAMPLE_ROWS)
                ),
                own,
            )
            for rest, own in splits
        ]

    def require_room(self, k: int, argument: str, distinct: bool = True) -> None:
        """Refuse more components than the table has rows, or `distinct` ones, or classes for."""
        if self.classes is not None and len(self.classes) > k:
            raise ValueError(
                f"labels has {len(self.classes)} classes, but {argument} is {k}: "
                "each class needs a component."
            )
        rows = self.sample.batch
        labelled = self.batch.labels is not None and self.batch.labels.min() >= 0
        if labelled and self.classes is not None and len(self.classes) < k:
            raise ValueError(
                f"Every row is labelled with one of {len(self.classes)} classes, "
                f"so {argument}={k} leaves a component without rows."
            )
        if not distinct and len(self.batch.X) < k:
            raise ValueError(
                f"{argument}={k} is more than the rows (n_samples={len(self.batch.X)})."
            )
        if distinct and len(rows.X) < k:
            found = len(
                (
                    rows
                    if self.sample.whole
                    else sampling.distinct(self.batch._replace(firsts=None))
                ).X
            )
            if found < k:
                raise ValueError(
                    f"{argument}={k} is more than the number of distinct rows, which is {found} "
                    f"(n_samples={len(self.batch.X)})."
                )


def measure(
    batch: Batch, names: Names, sample_weight: Any, labels: Any, droppable: Any, sums: bool
) -> Training:
    """`droppable` says which columns go if redundant; `sums`, whether combinations count."""
    n, d = batch.X.shape
    codes, classes = (None, None) if labels is None else inputs.read_labels(labels, n, "labels")
    if classes is not None and not len(classes):
        codes = classes = None
    batch = batch._replace(weights=inputs.read_weights(sample_weight, n), labels=codes)
    inputs.require_values(batch, names)

    sample = sampling.draw(batch, _SAMPLE_ROWS)
    measured = columns.measure(sample.batch, batch)
    if (tiny := measured.scale < _SMALLEST_SCALE).any():
        name = inputs.column_name(names, int(tiny.argmax()))
        raise ValueError(f"Column {name} varies by less than {_SMALLEST_SCALE:g}. Rescale it.")
    found = redundancy.find(sample.batch, batch, measured, np.ones(d, bool) & droppable, sums)
    if found.relations:
        batch, measured = found.reduce(batch), trees.take(measured, found.kept)
        sample = sample._replace(batch=found.reduce(sample.batch))
    return Training(batch, sample, measured, found, names, classes)


def record_columns(estimator: Any, width: int, names: Names) -> None:
    """Set scikit-learn's attributes for the columns seen in `fit`."""
    estimator.n_features_in_, estimator._names = width, names
    vars(estimator).pop("feature_names_in_", None)
    if names is not None and all(isinstance(name, str) for name in names):
        estimator.feature_names_in_ = np.array(names, dtype=object)
