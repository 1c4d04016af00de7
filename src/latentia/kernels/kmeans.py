"""The k-means pass: each row's nearest centre, and moments about the centres.

Rows are screened against all centres in float32, with a bound on the error, and only close calls
are measured again in float64, so the result is exact. A memo keeps each row's centre and its lead
over the runner-up. The row is skipped until the centres have travelled far enough to use the lead
up (Hamerly, 2010). A memo of zeros is always valid. Distances skip missing cells.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from latentia.engine import Array
from latentia.kernels.compiler import inline, kernel, part, plain
from latentia.kernels.simd import (
    LANES,
    WIDE,
    Vector,
    fill,
    fill_wide32,
    item,
    load,
    load_wide,
    read_first,
    read_float32,
    read_float64,
    select,
    sqrt,
    store,
    total,
)
from latentia.kernels.tiles import Table, cell, table

_TILE_ROWS = 256
_BLOCK = 2 * WIDE  # rows in a wide vector of float32
_SAFE = 1 - 1e-13  # keeps rounding from making a lead too long
_NO_1D, _NO_2D, _NO_INDEX = np.empty(0), np.empty((0, 0)), np.empty(0, np.intp)


class Sums(NamedTuple):
    counts: Array  # (..., K, d): the weight of the observed cells
    first: Array  # (..., K, d)
    far_distances: Array  # (..., K): the squared distance of each cluster's farthest row
    far_rows: Array  # (..., K): its index
    inertia: Array  # (...)


def assign(
    X: Array,
    has_holes: bool,
    centres: Array,
    origin: Array,
    scale: float,
    travel: Array,
    weights: Array | None = None,
    memo: Array | None = None,
    labels: Array = _NO_INDEX,
) -> Sums:
    """One pass, which updates `memo` (n, 2). `origin` and `scale` say roughly where rows are.

    `travel` (..., K) bounds how much of its lead a row of each cluster has lost since the start.
    If there are `labels` to fill, nothing is summed.
    """
    *stack, k, d = centres.shape
    exact = _pad(centres.reshape(-1, k, d))
    starts = len(exact)
    counts, unseen, first = np.zeros((starts, k)), np.zeros(exact.shape), np.zeros(exact.shape)
    far_distances, far_rows = np.zeros((starts, k)), np.zeros((starts, k), np.intp)
    inertia = np.zeros(starts)
    _sweep(
        table(X),
        _NO_1D if weights is None else weights,
        _NO_2D if memo is None else memo,
        exact,
        plain(origin),
        float(scale),
        plain(travel).reshape(starts, k),
        has_holes,
        (counts, unseen, first, far_distances, far_rows, inertia),
        labels,
    )
    seen = counts[..., None] - unseen[..., :d]
    if has_holes:
        seen[seen < 1e-12 * counts[..., None]] = 0
    found = (seen, first[..., :d], far_distances, far_rows, inertia)
    return Sums(*(values.reshape((*stack, *values.shape[1:])) for values in found))


def squared_distances(X: Array, centres: Array) -> Array:
    (k, d), size = centres.shape, len(X) * len(centres)
    out = np.empty(size + LANES)  # a vector's spare lanes spill into the next row
    if k > d:
        _across_centres(table(X), _pad(centres.T), k, out)
    else:
        _across_columns(table(X), _pad(centres), np.empty((16, d)), out)
    return out[:size].reshape(-1, k)


def _pad(centres: Array) -> Array:
    d = centres.shape[-1]
    padded = np.zeros((*centres.shape[:-1], -(-d // LANES) * LANES))
    padded[..., :d] = centres
    return padded


@kernel
def _sweep(
    X: Table,
    weights: Array,
    memo: Array,
    centres: Array,
    origin: Array,
    scale: float,
    travel: Array,
    has_holes: bool,
    sums: tuple[Array, ...],
    labels: Array,
) -> None:
    counts, unseen, first, far_distances, far_rows, inertia = sums
    (starts, k, _), d = centres.shape, len(origin)
    terms = d * (1 + has_holes)
    rough = np.empty((starts, (k + 3) // 4 * 4, terms + 1), np.float32)
    tile = np.empty((_TILE_ROWS // _BLOCK, terms, _BLOCK), np.float32)
    verdicts = np.zeros((2, _TILE_ROWS), np.float32)
    copy, blank = np.empty((_TILE_ROWS, d | 1)), np.empty((_TILE_ROWS, 2))
    queue = np.empty(_TILE_ROWS + 1, np.intp)
    _roughen_centres(centres, origin, 1 / scale, rough)
    # With few centres, measuring a row exactly costs less than making its rough copy.
    screened = starts * k * (d // LANES + 8) > 2 * d + 8
    for start in range(0, X.rows, _TILE_ROWS):
        size = min(_TILE_ROWS, X.rows - start)
        rows = _contiguous(X, start, size, d, copy)
        notes = memo[start:] if memo.size else blank
        for s in range(starts):
            if s == 0:  # without a memo every row waits, for every start
                waiting = _queue(notes, size, travel[0], memo.size > 0, queue)
                _roughen_rows(rows, queue, waiting * screened, origin, 1 / scale, tile)
            _screen(tile, waiting * screened, d, rough[s], verdicts)
            _settle(rows, d, queue, waiting, verdicts, centres[s], scale, travel[s], notes)
            if labels.size:
                for i in range(size):
                    store(labels, (start + i,), item(notes, (i, 0)))
                continue
            found = (counts[s], unseen[s], first[s], far_distances[s], far_rows[s])
            inertia[s] += _add_moments(rows, d, start, weights, notes, centres[s], has_holes, found)


@kernel
def _across_columns(X: Table, centres: Array, copy: Array, out: Array) -> None:
    most, d = copy.shape
    for start in range(0, X.rows, most):  # these rows stay in the cache while the centres go by
        rows = _contiguous(X, start, min(most, X.rows - start), d, copy)
        for k in range(len(centres)):
            for i in range(rows.rows):
                store(out, ((start + i) * len(centres) + k,), _distance(rows, i, d, centres, k))


@kernel
def _across_centres(X: Table, columns: Array, count: int, out: Array) -> None:
    for i in range(X.rows):
        for k in range(0, count, LANES):
            square = fill(0.0)
            for j in range(len(columns)):
                x = cell(X, i, j) - load(columns, (j, k))
                square += select(x == x, x * x, 0.0)
            store(out, (i * count + k,), square)


@part
def _contiguous(X: Table, start: int, size: int, d: int, copy: Array) -> Table:
    """These rows as contiguous float64, copied only if they are not."""
    if X.itemsize == 8 and X.column_stride == 8:
        return Table(X.address + start * X.row_stride, size, X.row_stride, 8, 8)
    if X.column_stride == 4 and d > 8:
        for i in range(size):
            for j in range(d):
                store(copy, (i, j), read_float32(X.address + (start + i) * X.row_stride + 4 * j))
    else:
        for j in range(d):
            for i in range(size):
                store(copy, (i, j), cell(X, start + i, j))
    address: Any = np.intp(copy.ctypes.data)
    return Table(address, size, 8 * copy.shape[1], 8, 8)


@inline
def _offset(rows: Table, i: int, j: int, d: int, centres: Array, k: int) -> Vector:
    return read_first(rows.address + i * rows.row_stride + 8 * j, d - j) - load(centres, (k, j))


@inline
def _distance(rows: Table, i: int, d: int, centres: Array, k: int) -> float:
    square = fill(0.0)
    for j in range(0, d, LANES):
        x = _offset(rows, i, j, d, centres, k)
        square += select(x == x, x * x, 0.0)
    return total(square)


@part
def _queue(notes: Array, size: int, travel: Array, trusted: bool, queue: Array) -> int:
    """List the rows whose lead is used up; return how many."""
    waiting = 0
    for i in range(size):
        store(queue, (waiting,), i)
        waiting += not (trusted and item(notes, (i, 1)) > item(travel, (int(item(notes, (i, 0))),)))
    return waiting


@part
def _roughen_centres(centres: Array, origin: Array, shrink: float, rough: Array) -> None:
    """Coefficients that turn a rough row x into ``|c|**2 - 2 x.c``, with the constant last."""
    d, terms = len(origin), rough.shape[2] - 1
    for s in range(len(centres)):
        for k in range(rough.shape[1]):
            real, square = k < centres.shape[1], 0.0
            for j in range(d):
                c = (item(centres, (s, k, j)) - item(origin, (j,))) * shrink if real else 0.0
                store(rough, (s, k, j), -2 * c)
                if terms > d:
                    store(rough, (s, k, d + j), c * c)
                else:
                    square += c * c
            store(rough, (s, k, terms), square if real else math.inf)


@part
def _roughen_rows(
    rows: Table, queue: Array, waiting: int, origin: Array, shrink: float, tile: Array
) -> None:
    """Transpose the queued rows. With holes, each column gets a twin that is 1 where it is seen."""
    d = len(origin)
    for at in range((waiting + _BLOCK - 1) // _BLOCK * _BLOCK):
        address = rows.address + item(queue, (min(at, waiting - 1),)) * rows.row_stride
        block, lane = at // _BLOCK, at % _BLOCK
        for j in range(d):
            x = (read_float64(address + 8 * j) - item(origin, (j,))) * shrink
            if tile.shape[1] > d:
                store(tile, (block, d + j, lane), x == x)
                x = x if x == x else 0.0
            store(tile, (block, j, lane), x)


@inline
def _rank(
    square: Vector, k: int, best: Vector, second: Vector, where: Vector
) -> tuple[Vector, Vector, Vector]:
    beaten = select(square < best, best, square)
    return (
        select(square < best, square, best),
        select(beaten < second, beaten, second),
        select(square < best, k, where),
    )


@part
def _screen(tile: Array, waiting: int, d: int, rough: Array, verdicts: Array) -> None:
    """Each queued row's likely centre, and a lead that is sure if it is positive."""
    terms = tile.shape[1]
    error = (terms + 8) * 2.0**-24
    for block in range((waiting + _BLOCK - 1) // _BLOCK):
        norm, where = fill_wide32(0.0), fill_wide32(0.0)
        best = second = fill_wide32(math.inf)
        for j in range(d):
            norm += load_wide(tile, (block, j, 0)) * load_wide(tile, (block, j, 0))
        for k in range(0, len(rough), 4):
            s0, s1 = fill_wide32(item(rough, (k, terms))), fill_wide32(item(rough, (k + 1, terms)))
            s2 = fill_wide32(item(rough, (k + 2, terms)))
            s3 = fill_wide32(item(rough, (k + 3, terms)))
            for j in range(terms):
                x = load_wide(tile, (block, j, 0))
                s0, s1 = s0 + x * item(rough, (k, j)), s1 + x * item(rough, (k + 1, j))
                s2, s3 = s2 + x * item(rough, (k + 2, j)), s3 + x * item(rough, (k + 3, j))
            best, second, where = _rank(s0, k, best, second, where)
            best, second, where = _rank(s1, k + 1, best, second, where)
            best, second, where = _rank(s2, k + 2, best, second, where)
            best, second, where = _rank(s3, k + 3, best, second, where)
        # A square errs by under error * (|x| + |c|)**2, and |c| is at most |x| plus the distance.
        slack = norm * (8 * error) + 1e-30
        upper = (best + norm + slack) * (1 + 4 * error)
        lower = (second + norm - slack) * (1 - 4 * error)
        lead = sqrt(select(lower > 1e30, 1e30, lower)) - sqrt(upper)
        store(verdicts, (0, block * _BLOCK), where)
        store(verdicts, (1, block * _BLOCK), select(norm < 1e28, lead, 0.0))


@part
def _settle(
    rows: Table,
    d: int,
    queue: Array,
    waiting: int,
    verdicts: Array,
    centres: Array,
    scale: float,
    travel: Array,
    notes: Array,
) -> None:
    """Write the verdicts to the memo, and decide the close calls exactly."""
    for at in range(waiting):
        i, label = item(queue, (at,)), int(item(verdicts, (0, at)))
        lead = item(verdicts, (1, at)) * scale
        if not lead > 0:
            best = second = math.inf
            for k in range(len(centres)):
                square = _distance(rows, i, d, centres, k)
                label = k if square < best else label
                best, second = min(best, square), min(second, max(best, square))
            lead = math.sqrt(second) * _SAFE - math.sqrt(best)
        store(notes, (i, 0), label)
        store(notes, (i, 1), (lead + item(travel, (label,))) * _SAFE)


@part
def _add_moments(
    rows: Table,
    d: int,
    start: int,
    weights: Array,
    notes: Array,
    centres: Array,
    has_holes: bool,
    sums: tuple[Array, ...],
) -> float:
    counts, unseen, first, far_distances, far_rows = sums
    inertia = 0.0
    for i in range(rows.rows):
        k, square = int(item(notes, (i, 0))), fill(0.0)
        weight = item(weights, (start + i,)) if weights.size else 1.0
        for j in range(0, d, LANES):
            x = _offset(rows, i, j, d, centres, k)
            if has_holes:
                store(unseen, (k, j), load(unseen, (k, j)) + select(x == x, 0.0, weight))
                x = select(x == x, x, 0.0)
            store(first, (k, j), load(first, (k, j)) + weight * x)
            square += x * x
        distance = total(square)
        store(counts, (k,), item(counts, (k,)) + weight)
        inertia += weight * distance
        if distance > item(far_distances, (k,)) and weight > 0:
            store(far_distances, (k,), distance)
            store(far_rows, (k,), start + i)
    return inertia
