"""The step to which each column's values were recorded.

A value that was rounded to a step stands for an interval, and no density should give it more than
that interval's probability. `Columns.bounded` turns the steps into the variance floor that does so.
"""

import numpy as np

from latentia.data.batch import Batch
from latentia.data.columns import Columns, same_value
from latentia.engine import Array

_RUN = 8  # neighbouring gaps, of which the median is taken
_USUAL_SHARE = 0.9  # of the rows
_FEWEST_USUAL_VALUES = 4  # fewer would be groups at exact values, and not a grid


def with_steps(columns: Columns, sample: Batch) -> Columns:
    """The columns, whose `grid` was the least gap between two values, with their steps."""
    weights, is_tiny = sample.row_weights(), len(sample.X) <= _RUN
    steps = [
        _step(np.ascontiguousarray(values), weights, is_tiny) or least_gap
        for values, least_gap in zip(sample.X.T, columns.grid, strict=True)
    ]
    return columns._replace(grid=np.array(steps))


def _step(values: Array, weights: Array, is_tiny: bool) -> float:
    """The usual gap between distinct values, where they lie closest; 0 if all are equal.

    On a grid this is the grid's step. In a continuous column it is the finest detail that the rows
    can show, so a few values that are close by chance do not set it.
    """
    gaps = np.diff(_usual_values(values, weights))
    if len(gaps) >= _RUN:
        runs = np.sort(gaps[: len(gaps) // _RUN * _RUN].reshape(-1, _RUN))
        return min(runs[:, _RUN // 2 - 1].min(), np.sort(gaps[-_RUN:])[_RUN // 2 - 1])
    if not len(gaps):
        return 0.0
    # A table of a few exact levels, such as 0, 120 and 900, shows no grid: each is a group.
    shows_grid = not is_tiny or np.count_nonzero(gaps < 1.001 * gaps.min()) > 1
    return gaps.min() if shows_grid else gaps.min() / 4


def _usual_values(values: Array, weights: Array) -> Array:
    """The distinct values in order, without the rare ones that lie between the common ones.

    Those are imputed means, or the few readings that were given one more digit than the rest.
    """
    order = values.argsort()[: np.count_nonzero(values == values)]
    values = values[order]
    is_new = np.append(True, ~same_value(values[:-1], values[1:]))[: len(values)]
    if is_new.all() and weights.min() == weights.max():
        return values
    firsts = np.flatnonzero(is_new)
    counts = np.add.reduceat(weights[order], firsts)
    descending = np.sort(counts)[::-1]
    least = descending[descending.cumsum().searchsorted(_USUAL_SHARE * counts.sum())]
    usual = counts >= 0.999 * least
    return values[firsts[usual] if np.count_nonzero(usual) >= _FEWEST_USUAL_VALUES else firsts]
