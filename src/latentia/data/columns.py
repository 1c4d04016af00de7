"""Each column's own yardsticks, which make starts, floors and tolerances free of its unit."""

from typing import NamedTuple

import numpy as np

from latentia.data.batch import Batch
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


def measure(sample: Batch, table: Batch) -> Columns:
    """Measure on the sample; on the whole table only where the sample shows no spread."""
    figures, weights = [], sample.row_weights()
    for j, values in enumerate(sample.X.T):
        found = _measure(values, weights)
        if not found[-1]:
            found = _measure(table.X[:, j].astype(float), table.row_weights())
        figures.append(found)
    return Columns(*np.array(figures).T.copy())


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
