"""A table as a fitted model sees it: each row's cells, its component, and how sure that is."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from latentia.data.batch import Batch
from latentia.data.collinearity import Redundancy
from latentia.engine import Array
from latentia.families import base
from latentia.plot import view as views
from latentia.plot.marginals import Column
from latentia.plot.view import View

_SCORES_AT_ONCE = 1 << 19
_LEAST_POINTS = 12  # of each component, however small its share of a thinned table
_ROWS_FOR_SPREADS = 20_000


@dataclass(frozen=True, eq=False)
class Rows:
    batch: Batch
    names: list[Any]
    assigned: Array  # (n,): each row's component; -1 is noise
    certainty: Array  # (n,): its probability; for k-means, 1 - nearest / second nearest distance
    scores: Callable[[Any], Array]  # for some rows: probabilities, or for k-means distances
    redundancy: Redundancy
    sequences: Any = None  # for an HMM

    def __len__(self) -> int:
        return len(self.assigned)

    @cached_property
    def counted(self) -> Array:
        """The rows that have any weight."""
        return np.flatnonzero(self.batch.row_weights())

    @cached_property
    def in_time(self) -> Array:
        """The row at each step, with one sequence after another."""
        return np.arange(len(self)) if self.sequences.order is None else self.sequences.order

    def subset(self, rows: Array, assigned: Array) -> "Rows":
        """Some rows, with other components, for a plot."""
        return replace(self, batch=self.batch.rows(rows), assigned=assigned)

    def for_model(self, most: int) -> tuple[Array, Batch]:
        """About `most` rows that stand for the table, and their batch as the model takes it."""
        if self.sequences is not None:
            rows, batch = self.in_time[:most], self.sequences.arrange(self.batch).rows(slice(most))
        else:
            batch = self.batch.rows(rows := self.thinned(most))
            if len(rows) < len(self.counted):  # they were drawn by weight
                batch = batch._replace(weights=None)
        return rows, self.redundancy.reduce(batch)

    def values(self, column: Column) -> Array:
        return self.batch.X[:, self.names.index(column.name)]

    def thinned(self, most: int) -> Array:
        """About `most` rows in random order, drawn by weight, with some from every component."""
        if most < 1:
            raise ValueError(f"max_points must be 1 or more, not {most!r}.")
        rows, rng = self.counted, np.random.default_rng(0)
        if len(rows) <= most:
            return rng.permutation(rows)
        waits = rng.exponential(size=len(rows)) / self.batch.row_weights()[rows]
        chosen, groups = rows[waits.argpartition(most)[:most]], self.assigned[rows]
        drawn = np.bincount(self.assigned[chosen] + 1, minlength=groups.max() + 2)
        extras = [
            rng.permutation(rows[groups == component])[:_LEAST_POINTS]
            for component in np.flatnonzero(drawn < _LEAST_POINTS) - 1
        ]
        return rng.permutation(np.unique(np.concatenate([chosen, *extras])))


def look(
    estimator: Any,
    X: Any,
    *,
    labels: Any = None,
    sample_weight: Any = None,
    lengths: Any = None,
    sequence: Any = None,
) -> tuple[View, Rows]:
    """Read a table once, for any number of plots."""
    kind = views.kind_of(estimator)
    if kind != "hmm" and (lengths is not None or sequence is not None):
        raise ValueError(f"lengths and sequence are for HMMs, not {type(estimator).__name__}.")
    if kind == "kmeans":
        if labels is not None:
            raise ValueError("k-means takes no labels.")
        return _kmeans(estimator, X, sample_weight)
    if kind == "hmm":
        return _hmm(estimator, X, sample_weight, labels, lengths, sequence)
    return _mixture(estimator, X, sample_weight, labels)


def look_if_given(estimator: Any, X: Any, **about_rows: Any) -> tuple[View, Rows | None]:
    if X is not None:
        return look(estimator, X, **about_rows)
    if about_rows:
        raise TypeError(f"{min(about_rows)} describes the rows of X, but there is no X.")
    return views.of(estimator), None


def _mixture(estimator: Any, X: Any, sample_weight: Any, labels: Any) -> tuple[View, Rows]:
    view, (model, params) = views.of(estimator), estimator._fitted()
    batch = estimator._batch(X, sample_weight, labels)

    def probabilities(rows: Any) -> Array:
        return model.posterior(params, estimator._redundancy.reduce(batch.rows(rows)))

    assigned, certainty = np.empty(len(batch.X), np.intp), np.empty(len(batch.X))
    for block in _blocks(batch, view.k):
        found = probabilities(block)
        assigned[block] = found.argmax(axis=1)
        certainty[block] = found[np.arange(len(found)), assigned[block]]
    assigned[assigned == view.k] = -1
    names = views.column_names(estimator)
    return view, Rows(batch, names, assigned, certainty, probabilities, estimator._redundancy)


def _hmm(
    estimator: Any, X: Any, sample_weight: Any, labels: Any, lengths: Any, sequence: Any
) -> tuple[View, Rows]:
    view, given = views.of(estimator), estimator._sequences(X, lengths, sequence)
    batch = estimator._batch(given.cells, given.weights(sample_weight), given.labels(labels))
    steps = estimator._arranged(given, batch)
    probabilities = steps.each(steps.model.smoothed)[0]
    assigned = given.restore(estimator._classify(steps.model, steps.params, steps.data))
    names, certainty = views.column_names(estimator), probabilities.max(axis=1)
    rows = Rows(
        batch, names, assigned, certainty, probabilities.__getitem__, estimator._redundancy, given
    )
    return replace(view, weights=batch.row_weights() @ probabilities / batch.total_weight), rows


def _kmeans(estimator: Any, X: Any, sample_weight: Any) -> tuple[View, Rows]:
    model, centres, data = estimator._ready(X, sample_weight)
    batch = data.batch

    def distances(rows: Any) -> Array:
        return np.sqrt(model.squared_distances(centres, batch.rows(rows)))

    assigned, certainty = np.empty(len(batch.X), np.intp), np.empty(len(batch.X))
    for block in _blocks(batch, model.k):
        found = distances(block)
        assigned[block] = found.argmin(axis=1)
        own = np.arange(len(found)), assigned[block]
        nearest, found[own] = found[own], np.inf
        certainty[block] = 1 - base.ratio(nearest, found.min(axis=1), 1.0)
    names = views.column_names(estimator)
    rows = Rows(batch, names, assigned, certainty, distances, Redundancy(len(names)))
    weights = np.bincount(assigned, batch.weights, model.k) / batch.total_weight
    spreads = _spreads(rows, centres.points)
    return views.of_kmeans(estimator, model, centres.points, weights, spreads), rows


def _spreads(rows: Rows, centres: Array) -> Array:
    """(K, d): the mean squared distance from each centre, by column."""
    some, batch = rows.for_model(_ROWS_FOR_SPREADS)
    groups, weights = rows.assigned[some], batch.row_weights()
    squares = (batch.X - centres[groups]) ** 2
    sums, counts = np.zeros(centres.shape), np.zeros(centres.shape)
    np.add.at(sums, groups, np.nan_to_num(squares) * weights[:, None])
    np.add.at(counts, groups, ~np.isnan(squares) * weights[:, None])
    return base.ratio(sums, counts, 0.0)


def _blocks(batch: Batch, k: int) -> list[slice]:
    step = max(_SCORES_AT_ONCE // max(k, batch.X.shape[1]), 256)
    return [slice(start, start + step) for start in range(0, len(batch.X), step)]
