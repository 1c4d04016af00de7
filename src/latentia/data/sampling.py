"""A small stand-in for a table, on which starts are drawn and columns are measured."""

from typing import NamedTuple

import numpy as np

from latentia.data.batch import UNKNOWN, Batch
from latentia.engine import Array

_STRETCH = 128  # steps


class Sample(NamedTuple):
    """Distinct rows in sorted order, weighted to stand for the whole table.

    Repeating a row and raising its weight give the same sample, and so the same starts.
    Steps in time are neither sorted nor merged.
    """

    batch: Batch
    whole: bool  # is every row of the table in it?
    n_rows: float  # how many rows it is worth as evidence
    table_rows: float  # and how many the table is worth


def draw(batch: Batch, size: int) -> Sample:
    """All rows or, if they are many more, one from each of `size` slices of equal weight."""
    total, n_rows = batch.total_weight, count_rows(batch)
    if n_rows <= 1.5 * size:
        return Sample(distinct(batch), True, n_rows, n_rows)
    if batch.firsts is not None:
        return _stretches(batch, size)
    # A fixed seed: the floor comes from this sample, and no objective should depend on the seed.
    marks = (np.arange(size) + np.random.default_rng(0).random(size)) * (total / size)
    if batch.weights is None:
        index = marks.astype(np.intp)
    else:
        index = np.searchsorted(batch.weights.cumsum(), marks, side="right")
    rows = batch.rows(np.minimum(index, len(batch.X) - 1))
    rows = rows._replace(weights=np.full(size, total / size))
    if batch.labels is None:
        return Sample(distinct(rows), False, size, n_rows)
    # Labels may be too few to turn up by chance, so each class is drawn by itself.
    parts = [rows.rows(rows.labels == UNKNOWN)]
    for label in np.setdiff1d(batch.labels[batch.row_weights() > 0], UNKNOWN):
        members = batch.rows(batch.labels == label)._replace(labels=None)
        part = draw(members, max(int(size * members.total_weight / total), 64)).batch
        parts.append(part._replace(labels=np.full(len(part.X), label)))
    return Sample(distinct(concatenate(parts)), False, size, n_rows)


def _stretches(batch: Batch, size: int) -> Sample:
    """Runs of steps from all over the sequences. A short sequence is taken whole."""
    n, total, n_rows = len(batch.X), batch.total_weight, count_rows(batch)
    if n <= 1.5 * size:
        return Sample(distinct(batch), True, n_rows, n_rows)
    begins, count = batch.beginnings(), max(size // _STRETCH, 1)
    marks = (np.arange(count) + np.random.default_rng(0).random(count)) * (total / count)
    index = np.minimum(batch.row_weights().cumsum().searchsorted(marks, side="right"), n - 1)
    if batch.labels is not None:  # as for rows, each class has to turn up
        known = np.flatnonzero((batch.labels != UNKNOWN) & (batch.row_weights() > 0))
        index = np.append(index, known[np.unique(batch.labels[known], return_index=True)[1]])
    own = begins[begins.searchsorted(index, side="right") - 1]
    lows = own + (index - own) // _STRETCH * _STRETCH
    steps = np.unique(np.minimum(lows[:, None] + np.arange(_STRETCH), n - 1))
    rows = distinct(batch.rows(steps))
    if batch.weights is not None and np.diff(begins, append=n).mean() > _STRETCH:
        rows = rows._replace(weights=None)  # they have had their say in the draw
    weights = rows.row_weights() * (total / rows.total_weight)
    return Sample(rows._replace(weights=weights), False, len(rows.X), n_rows)


def count_rows(batch: Batch) -> float:
    """Whole weights are repeats. Others only say how the rows count against each other."""
    if batch.weights is None or (batch.weights == batch.weights.round()).all():
        return batch.total_weight
    return float(np.count_nonzero(batch.weights))


def concatenate(parts: list[Batch]) -> Batch:
    labels = [part.labels for part in parts if part.labels is not None]
    firsts = [part.firsts for part in parts if part.firsts is not None]
    return Batch(
        np.concatenate([part.X for part in parts]),
        any(part.has_holes for part in parts),
        np.concatenate([part.row_weights() for part in parts]),
        np.concatenate(labels) if labels else None,
        firsts=np.concatenate(firsts) if firsts else None,
    )


def distinct(batch: Batch) -> Batch:
    """Sort the rows, and merge equal ones by adding their weights."""
    batch = batch.rows(batch.row_weights() > 0)
    if batch.firsts is not None:
        return batch._replace(X=np.ascontiguousarray(batch.X, dtype=float))
    keys: Array = batch.X if batch.labels is None else np.column_stack([batch.X, batch.labels])
    keys = np.where(np.isnan(keys), 1e300, keys.astype(float))
    order = np.lexsort(keys.T[:2][::-1])
    if (np.diff(keys[order, :2], axis=0) == 0).all(axis=1).any():
        order = np.lexsort(keys.T[::-1])  # two columns usually decide, at a fraction of the cost
    keys = keys[order]
    firsts = np.flatnonzero(np.concatenate([[True], (keys[1:] != keys[:-1]).any(axis=1)]))
    weights = np.add.reduceat(batch.row_weights()[order], firsts)
    merged = batch.rows(order[firsts])
    return merged._replace(X=np.ascontiguousarray(merged.X, dtype=float), weights=weights)
