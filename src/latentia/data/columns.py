"""Each column's own yardsticks, which make starts, floors and tolerances free of its unit."""

from functools import partial
from typing import NamedTuple

import numpy as np

from latentia.data.batch import Batch
from latentia.data.rows import Rows, passes
from latentia.engine import Array

_FLOOR = 1e-5  # of the fine scale, as a standard deviation
_SLICES = np.linspace(0, 1, 17)


class Columns(NamedTuple):
    centre: Array  # the median
    scale: Array  # like a standard deviation, but blind to the outer 5% on each side
    floor: Array  # the least variance that a component may have
    grid: Array  # the step in which values were recorded; 0 for a constant column

    @classmethod
    def plain(cls, centre: Array, scale: float) -> "Columns":
        """Yardsticks for continuous columns that were not measured."""
        scales = np.full(len(centre), scale)
        return cls(centre, scales, (_FLOOR * scales) ** 2, np.zeros(len(centre)))


def measure(sample: Batch, table: Rows) -> Columns:
    """Measure on the sample; on the whole table only where the sample shows no spread."""
    weights = sample.row_weights()
    figures = np.array([_measure(values, weights) for values in sample.X.T])
    if len(flat := np.flatnonzero(figures[:, -1] == 0)):
        found = passes(table).collect(partial(_unusual, flat, figures[flat, 0]))
        for j, pieces in zip(flat, zip(*found, strict=True), strict=True):
            figures[j] = _measure(*np.hstack(pieces))
    return Columns(*figures.T.copy())


def _unusual(columns: Array, usual: Array, chunk: Batch) -> list[Array]:
    """For each column, values above their weights. The usual value comes only once."""
    found, weights = [], chunk.row_weights()
    for j, centre in zip(columns, usual, strict=True):
        values = chunk.X[:, j].astype(float)
        odd, same = np.abs(values - centre) > 0, weights @ (values == centre)
        found.append(np.array([np.append(values[odd], centre), np.append(weights[odd], same)]))
    return found


def _measure(values: Array, weights: Array) -> tuple[float, float, float, float]:
    order = values.argsort()[: len(values) - np.count_nonzero(np.isnan(values))]
    order = order[weights[order] > 0]
    if not len(order):
        return 0.0, 1.0, _FLOOR**2, 0.0
    values, mass = values[order], weights[order].cumsum()
    # The odd fractions keep a quantile from falling between two rows, where rounding would decide.
    low, centre, high = values[mass.searchsorted(mass[-1] * np.array([0.0501, 0.5001, 0.9499]))]
    gaps = values[1:] - values[:-1]
    real = gaps > 8 * np.spacing(np.abs(values[1:]))  # 0.1 + 0.2 is not another value than 0.3
    if not real.any():
        scale = abs(centre) or 1.0
        return centre, scale, (_FLOOR * scale) ** 2, 0.0
    levels = np.append(values[0], values[1:][real])
    # The narrowest sixteenth of the distinct values is as tight as the tightest large cluster,
    # however far away the other clusters or an outlier are.
    marks = levels[(_SLICES * (len(levels) - 1)).astype(int)]
    slices = marks[1:] - marks[:-1]
    slices = slices[slices > 0]
    fine = slices.min() * len(slices) / 4
    scale = (high - low) / 3.3 if high - low > 1e-3 * fine else fine
    return centre, scale, max(_FLOOR * fine, np.spacing(abs(centre))) ** 2, gaps[real].min()


def standardise(X: Array, columns: Columns) -> Array:
    """Rows in units of each column's scale, with holes at the centre and far values drawn in."""
    return np.nan_to_num(np.clip((X - columns.centre) / columns.scale, -30, 30), copy=False)
