"""A test of an E-step that needs neither the M-step nor Q.

The score is the gradient of Q, and Q is linear in the expected statistics. So at fixed parameters,
over any number of data sets, a right E-step's score is one linear function of its statistics.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from latentia.engine import Array, trees
from latentia.engine.calls import INVALID, Passes, expect
from latentia.engine.constraints import chart_at
from latentia.engine.local_objective import Terrain

_MOST_STATISTICS = 200


def e_step_is_consistent(model: Any, data: Any, params: Any) -> bool | None:
    """None if the data cannot be varied, or if any E-step would pass on them."""
    passes, rng = Passes(model, data), np.random.default_rng(0)
    stats = passes.expect(params)[0]
    chart = chart_at(passes, params, stats)
    terrain = Terrain(passes, chart, *passes.expect(chart.origin))
    axes = zip(np.eye(len(chart.steps)), chart.steps, strict=True)
    steps = [axis * terrain.measure(axis, guess)[0] / 30 for axis, guess in axes]
    n_rows = max((len(leaf) for _, leaf in trees.leaves(data) if leaf.ndim), default=0)
    per_row = [_are_shares(leaf, n_rows) for _, leaf in trees.leaves(stats)]

    def summary(stats: Any) -> Array:
        if not any(per_row):
            return trees.flatten(stats)
        pairs = zip(trees.leaves(stats), per_row, strict=True)
        return trees.flatten([leaf.sum(axis=0) for (_, leaf), shares in pairs if shares])

    size = summary(stats).size
    if not 0 < size <= _MOST_STATISTICS or not steps:
        return None
    statistics, scores, numbers = [], [], []
    try:
        for _ in range(2 * (size + len(steps)) + 10):
            other = _resample(data, n_rows, rng)
            numbers.append(trees.flatten(other)[:1000])
            statistics.append(summary(expect(model, other, chart.origin)[0]))
            scores.append([_slope(model, other, chart.move, step) for step in steps])
    except (*INVALID, LookupError, TypeError):  # the model does not take such data
        return None
    if not np.isfinite(scores).all() or not np.isfinite(statistics).all():
        return None
    # Responsibilities are the other way round: their sums are the score of the weights.
    given, wanted = (scores, statistics) if any(per_row) else (statistics, scores)
    span = _span(given)
    if span.shape[1] >= _span(numbers).shape[1] or not span.size:
        return None
    targets = _standardised(wanted)
    return bool(abs(targets - span @ (span.T @ targets)).max(initial=0) < 1e-4)


def _are_shares(leaf: Array, n_rows: int) -> bool:
    return n_rows > 12 and leaf.shape[:1] == (n_rows,) and 0 <= leaf.min() <= leaf.max() <= 1


def _slope(model: Any, data: Any, move: Callable[[Array], Any], step: Array) -> float:
    return expect(model, data, move(step))[1] - expect(model, data, move(-step))[1]


def _resample(data: Any, n_rows: int, rng: np.random.Generator) -> Any:
    """Draw the rows of the longest arrays together. Plain numbers are taken for counts."""
    if not n_rows:
        return trees.apply(lambda count: count + int(rng.integers(10)), data)
    rows = rng.integers(n_rows, size=n_rows)
    return trees.apply(lambda leaf: leaf[rows] if np.shape(leaf)[:1] == (n_rows,) else leaf, data)


def _standardised(table: list[Any]) -> Array:
    """The columns that vary, centred and of unit length."""
    centred = table - np.mean(table, axis=0)
    lengths = np.linalg.norm(centred, axis=0)
    varies = lengths > 1e-7 * np.linalg.norm(table, axis=0)
    return centred[:, varies] / lengths[varies]


def _span(table: list[Any]) -> Array:
    vectors, values, _ = np.linalg.svd(_standardised(table), full_matrices=False)
    return vectors[:, values > 1e-6]
