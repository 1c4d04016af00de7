"""A small stand-in for a table, on which starts are drawn and columns are measured."""

from functools import partial, reduce
from typing import NamedTuple

import numpy as np

from latentia.data.batch import Batch
from latentia.data.row_counts import Census
from latentia.data.rows import Rows, count_rows, passes
from latentia.engine import Array, trees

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


def draw(rows: Rows, size: int, timed: bool = True) -> Sample:
    """All rows or, if they are many more, one from each of `size` slices of equal weight.

    Steps in time are drawn in runs, unless `timed` is false. The result does not depend on where
    the rows live.
    """
    data, timed, n_rows = passes(rows), timed and rows.timed, count_rows(rows)
    if n_rows <= 1.5 * size or (timed and rows.shape[0] <= 1.5 * size):
        parts = data.collect(partial(_distinct, timed))
        return Sample(parts[0] if len(parts) == 1 else _merged(parts), True, n_rows, n_rows)
    groups = count_groups(rows)
    counts = data.collect(partial(Census.of, groups=groups))
    census = reduce(trees.add, counts)
    shares = size * census.weights / census.weights.sum()
    if timed:
        quotas = np.maximum(shares // _STRETCH, 1).astype(int) * (shares > 0)
        steps = _merged(data.collect(_stretches, _marks(counts, quotas)))
        if rows.shape[0] > _STRETCH * data.sum(_count_sequences):
            steps = steps._replace(weights=None)  # a long one's has had its say in the draw
        weights = steps.row_weights() * (census.weights.sum() / steps.total_weight)
        return Sample(steps._replace(weights=weights), False, len(weights), n_rows)
    # Labels may be too few to turn up by chance, so each class is drawn by itself.
    quotas = np.maximum(shares.round(), 64).astype(int)
    quotas[census.worth <= 1.5 * quotas] = 0
    pick = partial(_pick, census.weights / np.where(quotas, quotas, np.nan))
    return Sample(_merged(data.collect(pick, _marks(counts, quotas))), False, size, n_rows)


def count_groups(rows: Rows) -> int:
    """One for the rows without a label, and one for each class."""
    if not rows.labelled:
        return 1
    return 2 + max(passes(rows).collect(lambda chunk: int(chunk.labels.max())))


def thin(rows: Rows, size: int) -> Batch:
    """About `size` rows at even steps, with their own weights."""
    every = slice(None, None, 1 + rows.shape[0] // size)
    if isinstance(rows, Batch):
        return rows.rows(every)
    return concatenate(rows.collect(partial(Batch.rows, index=every)))


def _marks(counts: list[Census], quotas: Array) -> list[list[Array]]:
    """For each chunk and group, places in the chunk's running sum of that group's weights."""
    # A fixed seed: the floor comes from this sample, and no objective should depend on the seed.
    rng, by_group = np.random.default_rng(0), []
    for weights, quota in zip(np.array([c.weights for c in counts]).T, quotas, strict=True):
        marks = (np.arange(quota) + rng.random(quota)) * (weights.sum() / max(quota, 1))
        begins = weights.cumsum() - weights
        pieces = np.split(marks, marks.searchsorted(begins[1:]))
        by_group.append([piece - begin for piece, begin in zip(pieces, begins, strict=True)])
    return [list(marks) for marks in zip(*by_group, strict=True)]


def _marked(chunk: Batch, group: int, marks: Array | None) -> Array:
    """The group's rows at these marks, or all of them."""
    if marks is not None and chunk.labels is None and chunk.weights is None:
        return np.minimum(marks.astype(np.intp), len(chunk.X) - 1)
    members = np.flatnonzero(chunk.row_labels() == group - 1)
    if marks is None or not len(members):
        return members
    places = chunk.row_weights()[members].cumsum().searchsorted(marks, side="right")
    return members[np.minimum(places, len(members) - 1)]


def _pick(weights: Array, chunk: Batch, marks: list[Array]) -> Batch:
    """Each group's marked rows with its weight; or where that is NaN, all with their own."""
    parts = []
    for group, (weight, own) in enumerate(zip(weights, marks, strict=True)):
        rows = chunk._replace(firsts=None).rows(_marked(chunk, group, own if weight > 0 else None))
        parts.append(rows._replace(weights=np.full(len(rows.X), weight)) if weight > 0 else rows)
    return concatenate(parts)


def _stretches(chunk: Batch, marks: list[Array]) -> Batch:
    """The runs of steps in which the marked ones lie."""
    index = np.concatenate([_marked(chunk, group, own) for group, own in enumerate(marks)])
    begins = chunk.beginnings()
    own = begins[begins.searchsorted(index, side="right") - 1]
    lows = own + (index - own) // _STRETCH * _STRETCH
    return chunk.rows(np.unique(np.minimum(lows[:, None] + np.arange(_STRETCH), len(chunk.X) - 1)))


def _count_sequences(chunk: Batch) -> int:
    return len(chunk.beginnings())


def _distinct(timed: bool, chunk: Batch) -> Batch:
    return distinct(chunk if timed else chunk._replace(firsts=None))


def _merged(parts: list[Batch]) -> Batch:
    return distinct(concatenate(parts))


def concatenate(parts: list[Batch]) -> Batch:
    labels = [part.labels for part in parts if part.labels is not None]
    firsts = [part.firsts for part in parts if part.firsts is not None]
    return Batch(
        np.concatenate([part.X for part in parts]),
        any(part.has_holes for part in parts),
        np.concatenate([part.row_weights() for part in parts]),
        np.concatenate(labels) if labels else None,
        firsts=np.concatenate(firsts) if firsts else None,
        coarse=all(part.coarse for part in parts),
    )


def distinct(batch: Batch) -> Batch:
    """Sort the rows, and merge equal ones by adding their weights."""
    if batch.weights is not None:
        batch = batch.rows(batch.weights > 0)
    batch = batch._replace(X=np.ascontiguousarray(batch.X, dtype=float))
    if batch.firsts is not None or not len(batch.X):
        return batch._replace(X=batch.X.copy())
    keys: Array = batch.X if batch.labels is None else np.column_stack([batch.X, batch.labels])
    keys = np.where(np.isnan(keys), 1e300, keys) if batch.has_holes else keys
    order = keys[:, 0].argsort()  # which usually decides, at a fraction of the cost of all columns
    new = np.append(True, np.diff(keys[order, 0]) != 0)
    if len(tied := np.flatnonzero(~(new & np.append(new[1:], True)))):
        order[tied] = order[tied[np.lexsort([order[tied], *keys[order[tied]].T[::-1]])]]
        new[tied[1:]] = (np.diff(keys[order[tied]], axis=0) != 0).any(axis=1)
    firsts = np.flatnonzero(new)
    weights = np.add.reduceat(batch.row_weights()[order], firsts)
    return batch.rows(order[firsts])._replace(weights=weights)
