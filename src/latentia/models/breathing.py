"""Good centres for many clusters: add some, settle, take as many away (Fritzke, 2020).

Among many clusters, every start has several with two centres and several that share one. The
search mends one such fault in a race; this mends them together, for the price of k-means passes.
"""

import numpy as np

from latentia import engine
from latentia.data.batch import Batch
from latentia.data.columns import Columns
from latentia.engine import Array
from latentia.models.kmeans import KMeans

_ITERATIONS = 8  # of Lloyd's algorithm after each change
_LEAST_GAIN = 0.02  # of a cluster's mean inertia, for each centre that was moved
_MOST_BREATHS = 30


def improve(points: Array, weights: Array, centres: Array, rng: np.random.Generator) -> Array:
    """Centres with no more inertia than these. The points are complete, and near unit scale."""
    batch, k = Batch(points, weights=weights), len(centres)
    best, depth = _settle(batch, centres), max(k // 8, 2)
    errors = _errors_and_needs(batch, best)[0]
    for _ in range(_MOST_BREATHS):
        twins = best[np.argsort(-errors)[:depth]]
        nudge = 1e-2 * np.sqrt(errors.sum() / weights.sum() / points.shape[1])
        more = _settle(batch, np.vstack([best, twins + nudge * rng.standard_normal(twins.shape)]))
        trial = _settle(batch, _without(more, _errors_and_needs(batch, more)[1], len(twins)))
        trial_errors = _errors_and_needs(batch, trial)[0]
        gain = errors.sum() - trial_errors.sum()
        if gain > 0:
            best, errors = trial, trial_errors
        if gain <= _LEAST_GAIN * depth * errors.mean() and not (depth := depth // 2):
            break
    return best


def _model(centres: Array) -> KMeans:
    return KMeans(len(centres), Columns.plain(np.zeros(centres.shape[1]), 1.0))


def _settle(batch: Batch, centres: Array) -> Array:
    model = _model(centres)
    rows, start = model.with_memo(batch), model.start(centres)
    return engine.fit(model, rows, start, method=engine.EM(), max_iter=_ITERATIONS).params.points


def _errors_and_needs(batch: Batch, centres: Array) -> tuple[Array, Array]:
    """Each cluster's inertia, and how much more its rows would have without it."""
    model = _model(centres)
    labels, leads = model.leads(centres, batch)
    offsets = batch.X - centres[labels]
    squares, weights = np.vecdot(offsets, offsets), batch.row_weights()
    losses = leads * (leads + 2 * np.sqrt(squares))
    errors, needs = (np.bincount(labels, weights * own, model.k) for own in (squares, losses))
    return errors, needs


def _without(centres: Array, needs: Array, count: int) -> Array:
    """Less the `count` least needed. Of two that stand in for each other, one stays."""
    gone: list[int] = []
    for _ in range(count):
        gone.append(least := int(needs.argmin()))
        squares = ((centres - centres[least]) ** 2).sum(axis=1)
        squares[gone] = needs[least] = np.inf
        needs[squares.argmin()] += 1e300 / count
    return np.delete(centres, gone, axis=0)
