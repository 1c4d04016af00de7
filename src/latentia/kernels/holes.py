"""Missing cells under full covariances: their distribution given the rest of the row.

With precision P, the missing block M of a row has covariance ``inv(P[M, M])`` and its mean is off
the component's by ``-inv(P[M, M]) @ P[M, O] @ (x[O] - mean[O])``. The marginal density is that of
the row completed with this mean, divided by the conditional density at its peak. So only a small
block is inverted, and the complete-data tile functions do the rest. Rows differ in what they
miss, so here the vector lanes are the components.
"""

import math
from typing import NamedTuple

import numpy as np

from latentia.engine import Array
from latentia.kernels.compiler import inline, part
from latentia.kernels.elementary import log, split
from latentia.kernels.gaussian_tiles import HALF_LOG_TAU
from latentia.kernels.simd import LANES, fill, item, load, store
from latentia.kernels.tiles import Table, cell

_MOST_NUMBERS = 1 << 17  # a tile ends early when its conditional covariances pass this


class Holes(NamedTuple):
    """Parameters, sums and work space. The last axis of each float array is the component."""

    means: Array  # (starts, d, K)
    precisions: Array  # (starts, d, d, K)
    spread: Array  # (starts, d, d, K): summed conditional covariances, lower triangle
    counts: Array  # missing cells in each row of the tile
    columns: Array  # (rows, d): their columns
    order: Array  # rows with missing cells, fewest first, so that branches are predictable
    cell_rows: Array  # row and column of each missing cell, in that order
    cell_columns: Array
    fills: Array  # (cells, K): conditional means
    blocks: Array  # (pairs of cells, K): conditional covariances, packed lower triangles
    per_row: Array  # (rows, K): corrections to the log-density, and later responsibilities
    work: Array  # (2 d, LANES)


def prepare(means: Array, whiten: Array, tile_rows: int) -> Holes:
    starts, k, d = means.shape
    lanes = -(-k // LANES) * LANES
    lane_means, precisions = np.zeros((starts, d, lanes)), np.zeros((starts, d, d, lanes))
    lane_means[..., :k] = means.transpose(0, 2, 1)
    precisions[..., :k] = (whiten.mT @ whiten).transpose(0, 2, 3, 1)
    precisions[..., k:] = np.eye(d)[..., None]
    triangle = d * (d + 1) // 2
    pairs = min(max(_MOST_NUMBERS // lanes, triangle), tile_rows * triangle)
    cells = min(pairs, tile_rows * d)
    return Holes(
        lane_means,
        precisions,
        np.zeros_like(precisions),
        np.empty(tile_rows, np.intp),
        np.empty((tile_rows, d), np.intp),
        np.empty(tile_rows + 1, np.intp),
        np.empty(cells, np.intp),
        np.empty(cells, np.intp),
        np.empty((cells, lanes)),
        np.empty((pairs, lanes)),
        np.zeros((tile_rows, lanes)),
        np.empty((2 * d, LANES)),
    )


@inline
def _packed(a: int, b: int) -> int:
    high = max(a, b)
    return (high * (high + 1) >> 1) + min(a, b)


@part
def find(X: Table, start: int, size: int, holes: Holes) -> tuple[int, int, int]:
    """List a tile's missing cells. Return how many rows fit, have holes, and the holes' number."""
    pairs = most = 0
    for i in range(size):
        count = 0
        for j in range(holes.columns.shape[1]):
            store(holes.columns, (i, count), j)
            count += math.isnan(cell(X, start + i, j))
        store(holes.counts, (i,), count)
        most = max(most, count)
        pairs += _packed(count, 0)
        if pairs > holes.blocks.shape[0]:
            size = i
            break
    rows = cells = 0
    for count in range(1, most + 1):
        first = rows
        for i in range(size):
            store(holes.order, (rows,), i)
            rows += item(holes.counts, (i,)) == count
        for at in range(first, rows):
            i = item(holes.order, (at,))
            for a in range(count):
                store(holes.cell_rows, (cells,), i)
                store(holes.cell_columns, (cells,), item(holes.columns, (i, a)))
                cells += 1
    return size, rows, cells


@part
def condition(tile: Array, rows: int, s: int, holes: Holes) -> None:
    """Fill `fills`, `blocks` and `per_row` for start `s`."""
    d = tile.shape[0]
    blocks, work, columns = holes.blocks, holes.work, holes.columns
    for k in range(0, holes.fills.shape[1], LANES):
        cells = base = 0
        for at in range(rows):
            i = item(holes.order, (at,))
            m = item(holes.counts, (i,))
            for j in range(d):
                store(work, (j, 0), item(tile, (j, i)) - load(holes.means, (s, j, k)))
            for a in range(m):
                store(work, (item(columns, (i, a)), 0), fill(0.0))
            for a in range(m):
                column, pull = item(columns, (i, a)), fill(0.0)
                for j in range(d):
                    pull += load(holes.precisions, (s, column, j, k)) * load(work, (j, 0))
                store(work, (d + a, 0), pull)
                for b in range(a + 1):
                    entry = load(holes.precisions, (s, column, item(columns, (i, b)), k))
                    store(blocks, (base + _packed(a, b), k), entry)

            # Invert by bordering: rows before `a` hold the inverse of the leading block.
            determinant, twos = fill(1.0), fill(0.0)
            for a in range(m):
                row = base + _packed(a, 0)
                pivot = load(blocks, (row + a, k))
                for b in range(a):
                    solved = fill(0.0)
                    for c in range(a):
                        solved += load(blocks, (base + _packed(b, c), k)) * load(
                            blocks, (row + c, k)
                        )
                    store(work, (b, 0), solved)
                    pivot -= solved * load(blocks, (row + b, k))
                inverse = 1.0 / pivot
                store(blocks, (row + a, k), inverse)
                for b in range(a):
                    scaled = load(work, (b, 0)) * inverse
                    store(blocks, (row + b, k), 0.0 - scaled)
                    for c in range(b + 1):
                        pair = (base + _packed(b, c), k)
                        store(blocks, pair, load(blocks, pair) + scaled * load(work, (c, 0)))
                determinant, more = split(determinant * pivot)
                twos += more
            store(holes.per_row, (i, k), m * HALF_LOG_TAU - 0.5 * log(determinant, twos))

            for a in range(m):
                value = fill(0.0)
                for b in range(m):
                    value += load(blocks, (base + _packed(a, b), k)) * load(work, (d + b, 0))
                mean = load(holes.means, (s, item(columns, (i, a)), k))
                store(holes.fills, (cells + a, k), mean - value)
            cells += m
            base += _packed(m, 0)


@part
def complete(tile: Array, cells: int, k: int, holes: Holes) -> None:
    """Write component `k`'s conditional means into the tile."""
    for at in range(cells):
        place = (item(holes.cell_columns, (at,)), item(holes.cell_rows, (at,)))
        store(tile, place, item(holes.fills, (at, k)))


@part
def marginalise(scores: Array, rows: int, k: int, holes: Holes) -> None:
    """Turn the completed rows' log-densities into those of their observed cells."""
    for at in range(rows):
        i = item(holes.order, (at,))
        store(scores, (k, i), item(scores, (k, i)) + item(holes.per_row, (i, k)))


@part
def add_spread(scores: Array, components: int, rows: int, s: int, holes: Holes) -> None:
    """Add the conditional covariances, weighted by responsibility."""
    for at in range(rows):
        i = item(holes.order, (at,))
        for k in range(components):
            store(holes.per_row, (i, k), item(scores, (k, i)))
    for k in range(0, components, LANES):
        pair = 0
        for at in range(rows):
            i = item(holes.order, (at,))
            share = load(holes.per_row, (i, k))
            for a in range(item(holes.counts, (i,))):
                for b in range(a + 1):
                    place = (s, item(holes.columns, (i, a)), item(holes.columns, (i, b)), k)
                    block = load(holes.blocks, (pair, k))
                    store(holes.spread, place, load(holes.spread, place) + share * block)
                    pair += 1


@part
def write_shifts(scores: Array, components: int, cells: int, holes: Holes, out: Array) -> None:
    """For each missing cell, the posterior mean of how far its row moves it from the mean."""
    for at in range(cells):
        i, j = holes.cell_rows[at], holes.cell_columns[at]
        for k in range(components):
            out[i, j] += scores[k, i] * (holes.fills[at, k] - holes.means[0, j, k])
