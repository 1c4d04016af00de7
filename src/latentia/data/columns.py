"""Each column's own yardsticks, which make starts, floors and tolerances free of its unit."""

from functools import partial
from typing import NamedTuple

import numpy as np

from latentia.data.batch import Batch
from latentia.data.rows import Rows, passes
from latentia.engine import Array

_FLOOR = 1e-5  # of the fine scale, as a standard deviation
_SLICES = np.linspace(0, 1, 17)
# The odd fractions keep a quantile from falling between two rows, where rounding would decide.
_QUANTILES = np.array([[0.0501], [0.5001], [0.9499]])
_CACHED_CELLS = 1 << 15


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

    @classmethod
    def unknown(cls, d: int) -> "Columns":
        """For a model that was built by hand, and so has seen no rows."""
        return cls(np.zeros(d), np.ones(d), np.zeros(d), np.zeros(d))

    def bounded(self) -> "Columns":
        """With a floor of half a step, as a standard deviation.

        A Gaussian that narrow sums to at most 1.014 over the grid, so a spike on a repeated value
        earns next to nothing. It is a point mass.
        """
        return self._replace(floor=np.maximum(self.floor, self.grid**2 / 4))


def measure(sample: Batch, table: Rows) -> Columns:
    """Measure on the sample; on the whole table only where the sample shows no spread."""
    (n, d), weights = sample.shape, sample.row_weights()
    step = max(_CACHED_CELLS // n, 1)
    blocks = (np.ascontiguousarray(sample.X[:, j : j + step]) for j in range(0, d, step))
    figures = np.hstack([_measure(block.T, weights) for block in blocks])
    if len(flat := np.flatnonzero(figures[-1] == 0)):
        found = passes(table).collect(partial(_unusual, flat, figures[0, flat]))
        for j, pieces in zip(flat, zip(*found, strict=True), strict=True):
            values, weights = np.hstack(pieces)
            if (kept := weights > 0).any():
                figures[:, j] = _measure(values[None, kept], weights[kept])[:, 0]
    return Columns(*figures)


def _unusual(columns: Array, usual: Array, chunk: Batch) -> list[Array]:
    """For each column, values above their weights. The usual value comes only once."""
    found, weights = [], chunk.row_weights()
    for j, centre in zip(columns, usual, strict=True):
        values = chunk.X[:, j].astype(float)
        odd, same = np.abs(values - centre) > 0, weights @ (values == centre)
        found.append(np.array([np.append(values[odd], centre), np.append(weights[odd], same)]))
    return found


def _measure(columns: Array, weights: Array) -> Array:
    """The fields of `Columns`, for values (d, n) with positive weights (n,)."""
    values, (low, centre, high) = _sort(columns, weights)
    gaps = values[:, 1:] - values[:, :-1]
    new = np.ones(values.shape, bool)
    new[:, 1:] = ~same_value(values[:, :-1], values[:, 1:])
    levels, counts = values[new], np.count_nonzero(new, axis=1)[:, None]
    # The narrowest sixteenth of the distinct values is as tight as the tightest large cluster,
    # however far away the other clusters or an outlier are.
    marks = levels[counts.cumsum(axis=0) - counts + (_SLICES * (counts - 1)).astype(int)]
    slices, varies = marks[:, 1:] - marks[:, :-1], counts[:, 0] > 1
    centre = np.where(centre == centre, centre, 0.0)
    fine = np.where(slices > 0, slices, np.inf).min(axis=1) * np.clip(counts[:, 0] - 1, 1, 16) / 4
    fine = np.where(varies, fine, np.abs(centre) + (centre == 0))
    scale = np.where(high - low > 1e-3 * fine, (high - low) / 3.3, fine)
    floor = np.maximum(_FLOOR * fine, np.spacing(np.abs(centre))) ** 2
    grid = np.where(new[:, 1:], gaps, np.inf).min(axis=1, initial=np.inf)
    return np.array([centre, scale, floor, np.where(varies, grid, 0.0)])


def same_value(lower: Array, upper: Array) -> Array:
    """0.1 + 0.2 is the same value as 0.3. A hole is no new value either."""
    return ~(upper - lower > 1.4e-15 * np.abs(upper))


def _sort(columns: Array, weights: Array) -> tuple[Array, Array]:
    """Each column's values in order with holes last, and its `_QUANTILES`."""
    values, each = np.array(columns, float, order="C"), np.arange(len(columns))
    seen = np.count_nonzero(values == values, axis=1)
    if weights.min() == weights.max():  # sorting values is several times faster than indices
        values.sort()
        return values, values[each, (_QUANTILES * seen).astype(int)]
    order = values.argsort()
    values, mass = values[each[:, None], order], weights[order].cumsum(axis=1)
    below = mass < (_QUANTILES * mass[each, seen - 1])[..., None]
    return values, values[each, np.count_nonzero(below, axis=-1)]


def standardise(X: Array, columns: Columns) -> Array:
    """Rows in units of each column's scale, with holes at the centre and far values drawn in."""
    return np.nan_to_num(np.clip((X - columns.centre) / columns.scale, -30, 30), copy=False)
