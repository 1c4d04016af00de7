"""Good centres for many clusters: add some, settle, take as many away (Fritzke, 2020).

Among many clusters, every start has several with two centres and several that share one. The
search mends one such fault in a race; this mends them together, for the price of k-means passes.
"""

from typing import NamedTuple

import numpy as np

from latentia import engine
from latentia.data.batch import Batch
from latentia.data.columns import Columns
from latentia.engine import Array
from latentia.models import policy
from latentia.models.kmeans import KMeans


def improve(
    points: Array, weights: Array, centres: Array, rng: np.random.Generator
) -> tuple[Array, Array]:
    """Centres with no more inertia than these, and each point's. The scale must be near 1."""
    batch, k = Batch(points, bool(np.isnan(points).any()), weights), len(centres)
    best, depth = _survey(batch, _settle(batch, centres)), max(k // 3, 1)
    tried = 0  # of the clusters, worst first, since the last gain
    for _ in range(policy.MOST_BREATHS):
        worst = np.roll(np.argsort(-best.errors), -tried)[:depth]
        nudge = 1e-2 * np.sqrt(best.errors.sum() / weights.sum() / points.shape[1])
        twins = best.centres[worst] + nudge * rng.standard_normal((depth, points.shape[1]))
        # A twin splits a cluster in halves; a centre at its farthest row splits off a few.
        far = points[best.farthest[worst]]
        twins = np.where((rng.random((depth, 1)) < 0.4) & ~np.isnan(far), far, twins)
        more = _survey(batch, _settle(batch, np.vstack([best.centres, twins])))
        trial = _survey(batch, _settle(batch, _without(more.centres, more.needs, depth)))
        gain = best.errors.sum() - trial.errors.sum()
        best = trial if gain > 0 else best
        if gain > policy.LEAST_BREATH_GAIN * best.errors.mean():
            tried = 0
        else:
            tried, depth = tried + depth, depth * 3 // 4
            if not depth:
                break
    return best.centres, best.labels


class _Survey(NamedTuple):
    centres: Array
    labels: Array
    errors: Array  # each cluster's inertia
    needs: Array  # how much more its rows would have without it
    farthest: Array  # its farthest row


def _model(centres: Array) -> KMeans:
    return KMeans(len(centres), Columns.plain(np.zeros(centres.shape[1]), 1.0))


def _settle(batch: Batch, centres: Array) -> Array:
    model = _model(centres)
    rows, start = model.with_memo(batch), model.start(centres)
    return engine.fit(
        model, rows, start, method=engine.EM(), max_iter=policy.LLOYD_ITERATIONS
    ).params.points


def _survey(batch: Batch, centres: Array) -> _Survey:
    model, weights = _model(centres), batch.row_weights()
    labels, leads, farthest = model.leads(centres, batch)
    offsets = batch.X - centres[labels]
    offsets = np.nan_to_num(offsets, copy=False) if batch.has_holes else offsets
    squares = np.vecdot(offsets, offsets)
    losses = leads * (leads + 2 * np.sqrt(squares))
    errors, needs = (np.bincount(labels, weights * own, model.k) for own in (squares, losses))
    return _Survey(centres, labels, errors, needs, farthest)


def _without(centres: Array, needs: Array, count: int) -> Array:
    """Less the `count` least needed. Of two that stand in for each other, one stays."""
    gone: list[int] = []
    for _ in range(count):
        gone.append(least := int(needs.argmin()))
        squares = ((centres - centres[least]) ** 2).sum(axis=1)
        squares[gone] = needs[least] = np.inf
        needs[squares.argmin()] += 1e300 / count
    return np.delete(centres, gone, axis=0)
