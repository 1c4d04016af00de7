"""The k-means pass: each row's nearest centre, and moments about the centres.

Here the vector lanes are centres. They are cut into groups, and a memo keeps, for each row, its
centre and a lower bound on its distance to the others in each group (Ding et al., 2015). A bound
is stored with the group's total travel added, so it needs no update while it holds. A memo of
zeros is always valid. Distances skip missing cells.
"""

import math
from typing import NamedTuple

import numpy as np

from latentia.engine import Array
from latentia.kernels.compiler import inline, kernel, part
from latentia.kernels.simd import (
    LANES,
    WIDE,
    Vector,
    fill,
    fill_wide,
    item,
    load,
    load_wide,
    lowest,
    select,
    store,
    total,
)
from latentia.kernels.tiles import Table, cell, load_weights, scratch, table

_TILE_ROWS = 256
_SAFE = 1 - 1e-13  # keeps rounding from making a bound too high
_POSITIONS = np.arange(WIDE, dtype=float)
_NO_1D, _NO_2D = np.empty(0), np.empty((0, 0))


class Sums(NamedTuple):
    counts: Array  # (..., K, d): the weight of the observed cells
    first: Array  # (..., K, d)
    far_distances: Array  # (..., K): the squared distance of each cluster's farthest row
    far_rows: Array  # (..., K): its index
    inertia: Array  # (...)


def group_size(k: int, d: int) -> int:
    """Centres in a group: few enough to prune well, with a memo much smaller than the data."""
    blocks = -(-k // WIDE)
    return WIDE * -(-blocks // max(d // 6, 1))


def assign(
    X: Array,
    has_holes: bool,
    centres: Array,
    travel: Array,
    weights: Array | None = None,
    memo: Array | None = None,
    squares: Array = _NO_2D,
) -> Sums:
    """One pass. `memo` (n, 1 + groups) is updated; `squares` (n, K) gets every squared distance."""
    *stack, k, d = centres.shape
    centres = centres.reshape(-1, k, d)
    starts, size = len(centres), group_size(k, d)
    rows = np.zeros((starts, k, -(-d // LANES) * LANES))
    rows[..., :d] = centres
    lanes = np.full((starts, -(-k // size) * size, d), 1e150)  # padding that is never nearest
    lanes[:, :k] = centres
    lanes = lanes.reshape(starts, -1, WIDE, d).mT.copy()
    counts, first, inertia = np.zeros(rows.shape), np.zeros(rows.shape), np.zeros(starts)
    far_distances, far_rows = np.zeros((starts, k)), np.zeros((starts, k), np.intp)
    _sweep(
        table(X),
        has_holes,
        _NO_1D if weights is None else weights,
        rows,
        lanes,
        travel.reshape(starts, -1),
        _NO_2D if memo is None else memo,
        squares,
        (counts, first, far_distances, far_rows, inertia),
    )
    found = (counts[..., :d], first[..., :d], far_distances, far_rows, inertia)
    return Sums(*(values.reshape((*stack, *values.shape[1:])) for values in found))


@kernel
def _sweep(
    X: Table,
    has_holes: bool,
    weights: Array,
    centres: Array,
    lanes: Array,
    travel: Array,
    memo: Array,
    squares: Array,
    sums: tuple[Array, ...],
) -> None:
    counts, first, far_distances, far_rows, inertia = sums
    d, groups = lanes.shape[2], travel.shape[1]
    blocks = lanes.shape[1] // groups
    tile, found, spare = (
        np.zeros((_TILE_ROWS, centres.shape[2])),
        scratch(4, blocks * WIDE),
        scratch(2, _TILE_ROWS),
    )
    row_weights, own = spare[0], spare[1]
    blank, queue = np.empty((_TILE_ROWS, 1 + groups)), np.empty(_TILE_ROWS + 4, np.intp)
    for start in range(0, X.rows, _TILE_ROWS):
        size = min(_TILE_ROWS, X.rows - start)
        _load_rows(X, start, size, d, tile)
        load_weights(weights, start, size, row_weights)
        for s in range(len(centres)):
            notes = memo[start:] if memo.size else blank
            for i in range(0 if memo.size else size):
                for j in range(1 + groups):
                    store(notes, (i, j), 0.0)
            _own_distances(tile, size, centres[s], notes, has_holes, own)
            for group in range(groups):
                waiting = _unsettled(size, notes, group, travel[s, group], own, queue)
                for at in range(0, waiting, 4):
                    for block in range(blocks):
                        centre_lanes = lanes[s, group * blocks + block]
                        _measure(tile, queue, at, centre_lanes, has_holes, found, block * WIDE)
                    for r in range(min(4, waiting - at)):
                        i = queue[at + r]
                        _settle(found, r, blocks * WIDE, group, travel[s], i, notes, own)
                        offset = group * blocks * WIDE
                        for k in range(offset, min(offset + blocks * WIDE, squares.shape[1])):
                            store(squares, (start + i, k), item(found, (r, k - offset)))
            inertia[s] += _add_moments(
                tile, size, centres[s], notes, row_weights, own, counts[s], first[s]
            )
            _note_farthest(start, size, notes, row_weights, own, far_distances[s], far_rows[s])


@part
def _load_rows(X: Table, start: int, size: int, d: int, tile: Array) -> None:
    for i in range(size):
        for j in range(d):
            store(tile, (i, j), cell(X, start + i, j))


@inline
def _observed(difference: Vector) -> Vector:
    return select(difference == difference, difference, 0.0)


@part
def _own_distances(
    tile: Array, size: int, centres: Array, notes: Array, has_holes: bool, own: Array
) -> None:
    for i in range(size):
        k, square = int(item(notes, (i, 0))), fill(0.0)
        for j in range(0, tile.shape[1], LANES):
            x = _observed(load(tile, (i, j)) - load(centres, (k, j)))
            square += x * x
        store(own, (i,), total(square))


@part
def _unsettled(size: int, notes: Array, group: int, travel: float, own: Array, queue: Array) -> int:
    """Queue the rows whose bound does not rule out this group; return how many."""
    waiting = 0
    for i in range(size):
        bound = item(notes, (i, 1 + group)) - travel
        store(queue, (waiting,), i)
        waiting += bound * abs(bound) <= item(own, (i,))
    for at in range(waiting, waiting + 4):
        store(queue, (at,), 0)
    return waiting


@inline
def _measure(
    tile: Array, queue: Array, at: int, lanes: Array, has_holes: bool, out: Array, column: int
) -> None:
    """Squared distances from four queued rows to one block of centres."""
    i0, i1 = item(queue, (at,)), item(queue, (at + 1,))
    i2, i3 = item(queue, (at + 2,)), item(queue, (at + 3,))
    s0 = s1 = s2 = s3 = fill_wide(0.0)
    for j in range(lanes.shape[0]):
        centre = load_wide(lanes, (j, 0))
        x0, x1 = centre - item(tile, (i0, j)), centre - item(tile, (i1, j))
        x2, x3 = centre - item(tile, (i2, j)), centre - item(tile, (i3, j))
        if has_holes:
            x0, x1, x2, x3 = _observed(x0), _observed(x1), _observed(x2), _observed(x3)
        s0, s1, s2, s3 = s0 + x0 * x0, s1 + x1 * x1, s2 + x2 * x2, s3 + x3 * x3
    store(out, (0, column), s0)
    store(out, (1, column), s1)
    store(out, (2, column), s2)
    store(out, (3, column), s3)


@inline
def _settle(
    found: Array, r: int, size: int, group: int, travel: Array, i: int, notes: Array, own: Array
) -> None:
    """Update row `i`'s centre and bounds from its distances to a whole group."""
    best, where = load_wide(found, (r, 0)), load_wide(_POSITIONS, (0,))
    second = fill_wide(math.inf)
    for at in range(WIDE, size, WIDE):
        square = load_wide(found, (r, at))
        beaten = select(square < best, best, square)
        second = select(beaten < second, beaten, second)
        where = select(square < best, load_wide(_POSITIONS, (0,)) + at, where)
        best = select(square < best, square, best)
    least = lowest(best)
    position = lowest(select(best == least, where, size - 1))
    runner_up = lowest(select(where == position, second, best))
    label, distance, k = item(notes, (i, 0)), item(own, (i,)), group * size + position
    if k == label or least < distance or (least == distance and k < label):
        if k != label:
            home = int(label) // size
            demoted = (math.sqrt(distance) + item(travel, (home,))) * _SAFE
            store(notes, (i, 1 + home), min(item(notes, (i, 1 + home)), demoted))
            store(notes, (i, 0), k)
        store(own, (i,), least)
        least = runner_up
    store(notes, (i, 1 + group), (math.sqrt(least) + item(travel, (group,))) * _SAFE)


@part
def _add_moments(
    tile: Array,
    size: int,
    centres: Array,
    notes: Array,
    weights: Array,
    own: Array,
    counts: Array,
    first: Array,
) -> float:
    inertia = 0.0
    for i in range(size):
        k, weight = int(item(notes, (i, 0))), item(weights, (i,))
        inertia += weight * item(own, (i,))
        for j in range(0, tile.shape[1], LANES):
            x = load(tile, (i, j)) - load(centres, (k, j))
            store(counts, (k, j), load(counts, (k, j)) + select(x == x, weight, 0.0))
            store(first, (k, j), load(first, (k, j)) + weight * _observed(x))
    return inertia


@part
def _note_farthest(
    start: int, size: int, notes: Array, weights: Array, own: Array, distances: Array, rows: Array
) -> None:
    for i in range(size):
        k = int(item(notes, (i, 0)))
        if item(own, (i,)) > item(distances, (k,)) and item(weights, (i,)) > 0:
            store(distances, (k,), item(own, (i,)))
            store(rows, (k,), start + i)
