"""Missing cells under full covariances: their distribution given the rest of the row.

With precision P, the missing block M of a row has covariance ``inv(P[M, M])`` and its mean is off
the component's by ``-inv(P[M, M]) @ P[M, O] @ (x[O] - mean[O])``. The marginal density is that of
the row completed with this mean, divided by the conditional density at its peak. So only a small
block is inverted, once for each pattern of holes, and the complete-data tile functions do the
rest. Rows differ in what they miss, so here the vector lanes are the components, of all starts.
"""

import math
from functools import cache
from typing import NamedTuple

import numpy as np

from latentia.engine import Array
from latentia.kernels.compiler import inline, part
from latentia.kernels.elementary import log, split
from latentia.kernels.gaussian_tiles import HALF_LOG_TAU
from latentia.kernels.simd import LANES, fill, item, load, store

_MOST_NUMBERS = 1 << 17  # for a start's patterns, and for its fills; then a tile ends early
_MOST_SLOTS = 1 << 13
_KEY, _COUNT, _ROW, _BLOCK = range(4)
_CORRECTION, _SHARE, _INVERSE = range(3)  # where things are in a pattern's block


class Holes(NamedTuple):
    """Parameters, sums and work space. The last axis of each float array is the component."""

    means: Array  # (d, K)
    precisions: Array  # (d, d, K)
    spread: Array  # (d, d, K): summed conditional covariances, lower triangle
    column_keys: Array  # random; their sum over a row's holes names its pattern
    slots: Array  # (a power of two, 2): a hash table of keys, and where their blocks begin
    # A pattern's block has its correction to the log-density, its rows' summed responsibility,
    # and its conditional covariance as a packed lower triangle.
    blocks: Array
    columns: Array  # beside each block: the number of holes, and their columns
    used: Array  # rows of `blocks`, and slots
    rows: Array  # (4, tile): each row's key and holes; the rows with holes, and their blocks
    tally: Array  # rows, by their number of holes
    cells: Array  # (2, cells): the row and column of each missing cell
    fills: Array  # (cells, K): conditional means
    work: Array  # (2 d + 1, LANES)


def prepare(means: Array, whiten: Array, tile_rows: int, n: int) -> Holes:
    starts, k, d = means.shape
    lanes = -(-starts * k // LANES) * LANES
    lane_means, precisions = _aligned(d, lanes), _aligned(d, d, lanes)
    lane_means[:] = 0
    lane_means[:, : starts * k] = means.reshape(-1, d).T
    precisions[..., : starts * k] = (whiten.mT @ whiten).reshape(-1, d, d).transpose(1, 2, 0)
    precisions[..., starts * k :] = np.eye(d)[..., None]
    spread = _aligned(d, d, lanes)
    spread[:] = 0
    largest, room = _INVERSE + d * (d + 1) // 2, _MOST_NUMBERS * min(starts, 8) // lanes
    length, cells = min(room, n * largest) + 2 * largest, min(max(room, d), tile_rows * d)
    return Holes(
        lane_means,
        precisions,
        spread,
        _column_keys(d),
        np.zeros((min(4 << max(min(n.bit_length(), d), 8), _MOST_SLOTS), 2), np.int64),
        _aligned(length, lanes),
        np.empty(length, np.intp),
        np.zeros(2, np.intp),
        np.empty((4, tile_rows), np.int64),
        np.empty(d + 1, np.intp),
        np.empty((2, cells), np.intp),
        _aligned(cells, lanes),
        _aligned(2 * d + 1, LANES),
    )


def _aligned(*shape: int) -> Array:
    """An empty array in which no vector lies across two cache lines."""
    size = math.prod(shape)
    flat = np.empty(size + 8)
    skip = -(flat.__array_interface__["data"][0] // 8) % 8
    return flat[skip : skip + size].reshape(shape)


@cache
def _column_keys(d: int) -> Array:
    return np.random.default_rng(0).integers(-(2**63), 2**63, d)


@inline
def _packed(a: int, b: int) -> int:
    """An entry's place in its block. That of (m, 0) is the length of a block for m holes."""
    high = max(a, b)
    return _INVERSE + (high * (high + 1) >> 1) + min(a, b)


@part
def find(tile: Array, size: int, holes: Holes) -> tuple[int, int]:
    """Look up the rows' patterns. Return how many rows there is room for, and have holes."""
    slots, rows, used, tally = holes.slots, holes.rows, holes.used, holes.tally
    if 2 * used[0] > len(holes.blocks) or 2 * (used[1] + size) > len(slots):
        flush(holes)
    _name_patterns(tile, size, holes.column_keys, rows[_KEY], rows[_COUNT])
    for count in range(len(tally)):
        store(tally, (count,), 0)
    cells, length, mask = 0, used[0], len(slots) - 1
    for i in range(size):
        key, count = item(rows, (_KEY, i)), item(rows, (_COUNT, i))
        cells += count
        length += _packed(count, 0) * (item(slots, (key & mask, 0)) != key)
        if cells > len(holes.fills) or length > len(holes.blocks):
            size = i
            break
        store(tally, (count,), item(tally, (count,)) + 1)
    holed = 0  # fewest holes first, so that branches are predictable; complete rows go last
    for count in range(1, len(tally)):
        tally[count], holed = holed, holed + tally[count]
    store(tally, (0,), holed)
    for i in range(size):
        count = item(rows, (_COUNT, i))
        store(rows, (_ROW, item(tally, (count,))), i)
        store(tally, (count,), item(tally, (count,)) + 1)
    for at in range(holed):
        i = item(rows, (_ROW, at))
        key = item(rows, (_KEY, i))
        slot = key & mask
        while item(slots, (slot, 0)) != key:
            if item(slots, (slot, 0)):
                slot = (slot + 1) & mask
            else:
                slots[slot, 0], slots[slot, 1] = key, used[0]
                _add_pattern(tile, i, holes)
        store(rows, (_BLOCK, at), item(slots, (slot, 1)))
    return size, holed


@part
def _name_patterns(tile: Array, size: int, column_keys: Array, keys: Array, counts: Array) -> None:
    for i in range(size):
        keys[i] = counts[i] = 0
    for j in range(len(tile)):
        key, values = column_keys[j], tile[j]
        for i in range(size):
            gone = math.isnan(values[i])
            keys[i] += key if gone else 0
            counts[i] += gone


@inline
def _add_pattern(tile: Array, i: int, holes: Holes) -> None:
    blocks, work, columns, base, m = holes.blocks, holes.work, holes.columns, holes.used[0], 0
    for j in range(len(tile)):
        store(columns, (base + 1 + m,), j)
        m += math.isnan(item(tile, (j, i)))
    store(columns, (base,), m)
    holes.used[0] += _packed(m, 0)
    holes.used[1] += 1
    for k in range(0, blocks.shape[1], LANES):
        # Sweep minus the block on each pivot in turn, which leaves the inverse (Goodnight, 1979).
        determinant, twos = fill(1.0), fill(0.0)
        for a in range(m):
            row, column = base + _packed(a, 0), item(columns, (base + 1 + a,))
            for b in range(a + 1):
                entry = load(holes.precisions, (column, item(columns, (base + 1 + b,)), k))
                store(blocks, (row + b, k), 0.0 - entry)
        for a in range(m):
            for b in range(m):
                store(work, (b, 0), load(blocks, (base + _packed(a, b), k)))
            pivot = 0.0 - load(work, (a, 0))
            inverse = 1.0 / pivot
            for b in range(m):
                row, scaled = base + _packed(b, 0), load(work, (b, 0)) * inverse
                for c in range(b + 1):
                    pair = (row + c, k)
                    store(blocks, pair, load(blocks, pair) + scaled * load(work, (c, 0)))
            for b in range(m):
                store(blocks, (base + _packed(a, b), k), load(work, (b, 0)) * inverse)
            store(blocks, (base + _packed(a, a), k), inverse)
            determinant, more = split(determinant * pivot)
            twos += more
        store(blocks, (base + _CORRECTION, k), m * HALF_LOG_TAU - 0.5 * log(determinant, twos))
        store(blocks, (base + _SHARE, k), fill(0.0))


@part
def condition(tile: Array, rows: int, holes: Holes) -> int:
    """List the missing cells and their conditional means; return their number."""
    d, blocks, work, columns, cells = len(tile), holes.blocks, holes.work, holes.columns, 0
    for k in range(0, blocks.shape[1], LANES):
        cells = 0
        for at in range(rows):
            i, base = item(holes.rows, (_ROW, at)), item(holes.rows, (_BLOCK, at))
            m = item(columns, (base,))
            for j in range(d):
                store(work, (j, 0), item(tile, (j, i)) - load(holes.means, (j, k)))
            for a in range(m):
                store(work, (item(columns, (base + 1 + a,)), 0), fill(0.0))
            for a in range(0, m, 2):  # two at a time share the loads of the row
                one = item(columns, (base + 1 + a,))
                other = item(columns, (base + 1 + min(a + 1, m - 1),))
                first = second = fill(0.0)
                for j in range(d):
                    x = load(work, (j, 0))
                    first += load(holes.precisions, (one, j, k)) * x
                    second += load(holes.precisions, (other, j, k)) * x
                store(work, (d + a, 0), first)
                store(work, (d + a + 1, 0), second)
            for a in range(m):
                column = item(columns, (base + 1 + a,))
                value = load(holes.means, (column, k))
                for b in range(m):
                    value -= load(blocks, (base + _packed(a, b), k)) * load(work, (d + b, 0))
                store(holes.fills, (cells + a, k), value)
                store(holes.cells, (0, cells + a), i)
                store(holes.cells, (1, cells + a), column)
            cells += m
    return cells


@part
def complete(tile: Array, cells: int, k: int, holes: Holes) -> None:
    """Write component `k`'s conditional means into the tile."""
    for at in range(cells):
        place = (item(holes.cells, (1, at)), item(holes.cells, (0, at)))
        store(tile, place, item(holes.fills, (at, k)))


@part
def marginalise(scores: Array, components: int, rows: int, first: int, holes: Holes) -> None:
    """Turn the completed rows' log-densities into those of their observed cells."""
    for k in range(components):
        for at in range(rows):
            place = (k, item(holes.rows, (_ROW, at)))
            correction = item(
                holes.blocks, (item(holes.rows, (_BLOCK, at)) + _CORRECTION, first + k)
            )
            store(scores, place, item(scores, place) + correction)


@part
def add_shares(scores: Array, components: int, rows: int, first: int, holes: Holes) -> None:
    """Add the responsibilities to their patterns."""
    for k in range(components):
        for at in range(rows):
            place = (item(holes.rows, (_BLOCK, at)) + _SHARE, first + k)
            share = item(scores, (k, item(holes.rows, (_ROW, at))))
            store(holes.blocks, place, item(holes.blocks, place) + share)


@part
def flush(holes: Holes) -> None:
    """Add the patterns' conditional covariances to the spread, and forget them."""
    blocks, columns, base = holes.blocks, holes.columns, 0
    while base < holes.used[0]:
        m = item(columns, (base,))
        for k in range(0, blocks.shape[1], LANES):
            share = load(blocks, (base + _SHARE, k))
            for a in range(m):
                for b in range(a + 1):
                    place = (item(columns, (base + 1 + a,)), item(columns, (base + 1 + b,)), k)
                    part = share * load(blocks, (base + _packed(a, b), k))
                    store(holes.spread, place, load(holes.spread, place) + part)
        base += _packed(m, 0)
    holes.used[0] = holes.used[1] = 0
    for slot in range(len(holes.slots)):
        store(holes.slots, (slot, 0), 0)


@part
def write_shifts(scores: Array, components: int, cells: int, holes: Holes, out: Array) -> None:
    """For each missing cell, the posterior mean of how far its row moves it from the mean."""
    for at in range(cells):
        i, j = holes.cells[0, at], holes.cells[1, at]
        for k in range(components):
            out[i, j] += scores[k, i] * (holes.fills[at, k] - holes.means[j, k])
