"""One Gaussian component on one tile: its log-densities, and its moments about its own mean.

`whiten` is the inverse of the covariance's Cholesky factor. For a diagonal covariance it is a
single row, and so is the second moment. A tile and its parameters are all float64 or all
float32; log-densities and sums are always float64.
"""

import math

from latentia.engine import Array
from latentia.kernels.compiler import inline, part
from latentia.kernels.simd import (
    BLOCK,
    LANES,
    WIDE,
    Vector,
    add_totals,
    fill_wide,
    item,
    load,
    load_block,
    load_doubles,
    load_wide,
    select,
    step,
    store,
    total,
    widen,
    zero,
    zero_block,
    zero_wide,
)
from latentia.kernels.tiles import padded

HALF_LOG_TAU = 0.5 * math.log(math.tau)


@part
def full_density(
    tile: Array, width: int, mean: Array, whiten: Array, constant: float, out: Array, white: Array
) -> None:
    """The whitened rows go to `white`, unless it is empty."""
    d = mean.size
    head = d % 4  # the triangle's short rows; the rest go four at a time
    for i in range(0, width, step(tile, BLOCK)):
        distance = zero_block(tile)
        for a in range(head):
            z0 = zero_block(tile)
            for b in range(a + 1):
                z0 += item(whiten, (a, b)) * (load_block(tile, (b, i)) - item(mean, (b,)))
            distance += z0 * z0
            if white.size:
                store(white, (a, i), z0)
        for a in range(head, d, 4):
            z0 = z1 = z2 = z3 = zero_block(tile)
            for b in range(a + 2):
                x = load_block(tile, (b, i)) - item(mean, (b,))
                z0 += item(whiten, (a, b)) * x
                z1 += item(whiten, (a + 1, b)) * x
                z2 += item(whiten, (a + 2, b)) * x
                z3 += item(whiten, (a + 3, b)) * x
            x = load_block(tile, (a + 2, i)) - item(mean, (a + 2,))
            z2 += item(whiten, (a + 2, a + 2)) * x
            z3 += item(whiten, (a + 3, a + 2)) * x
            x = load_block(tile, (a + 3, i)) - item(mean, (a + 3,))
            z3 += item(whiten, (a + 3, a + 3)) * x
            distance = distance + z0 * z0 + z1 * z1 + z2 * z2 + z3 * z3
            if white.size:
                store(white, (a, i), z0)
                store(white, (a + 1, i), z1)
                store(white, (a + 2, i), z2)
                store(white, (a + 3, i), z3)
        store(out, (i,), constant - 0.5 * widen(distance))


@inline
def _square(tile: Array, j: int, i: int, mean: Array, whiten: Array, holes: bool) -> Vector:
    z = (load_block(tile, (j, i)) - item(mean, (j,))) * item(whiten, (0, j))
    if holes:
        z = select(z == z, z, 0.0)
    return z * z


@part
def diagonal_density(
    tile: Array, width: int, mean: Array, whiten: Array, constant: float, holes: bool, out: Array
) -> None:
    d = mean.size
    for i in range(0, width, step(tile, BLOCK)):
        even = odd = zero_block(tile)
        for j in range(0, d - 1, 2):
            even += _square(tile, j, i, mean, whiten, holes)
            odd += _square(tile, j + 1, i, mean, whiten, holes)
        if d % 2:
            even += _square(tile, d - 1, i, mean, whiten, holes)
        store(out, (i,), constant - 0.5 * widen(even + odd))
    for j in range(d if holes else 0):
        # A missing cell takes back its column's share of the constant.
        refund = math.log(item(whiten, (0, j))) - HALF_LOG_TAU
        for i in range(0, width, WIDE):
            x = load_doubles(tile, (j, i))
            store(out, (i,), load_wide(out, (i,)) - select(x == x, 0.0, refund))


@part
def count_rows(scores: Array, width: int, shares: Array) -> tuple[float, int]:
    """Copy a component's responsibilities; return their sum, and how many are not zero."""
    count = used = fill_wide(0.0)
    for i in range(0, width, WIDE):
        share = load_wide(scores, (i,))
        store(shares, (i,), share)
        count += share
        used += select(share > 0.0, 1.0, 0.0)
    return total(count), int(total(used))


@part
def compact(tile: Array, size: int, shares: Array, index: Array, kept: Array) -> int:
    """Move the rows with any share to the front of `kept` and `shares`; return their width."""
    used = 0
    for i in range(size):
        share = item(shares, (i,))
        store(index, (used,), i)
        store(shares, (used,), share)
        used += share > 0
    store(shares, (used,), zero_wide(shares))
    for j in range(tile.shape[0]):
        for i in range(used):
            store(kept, (j, i), item(tile, (j, item(index, (i,)))))
        store(kept, (j, used), zero_wide(kept))
    return padded(used, step(tile, WIDE))


@part
def centre_rows(
    tile: Array,
    width: int,
    shares: Array,
    mean: Array,
    centred: Array,
    weighted: Array,
    first: Array,
) -> None:
    """Fill `centred` and `weighted` for `add_scatter`, and add the first moment."""
    for j in range(mean.size):
        centre, moment = item(mean, (j,)), zero_wide(tile)
        for i in range(0, width, step(tile, WIDE)):
            x = load_wide(tile, (j, i)) - centre
            share = x * load_wide(shares, (i,))
            store(centred, (j, i), x)
            store(weighted, (j, i), share)
            moment += share
        first[j] += total(moment)


@part
def add_scatter(weighted: Array, centred: Array, width: int, second: Array, upper: bool) -> None:
    """Add ``centred @ weighted.T``. If `upper`, what lands below the diagonal is meaningless."""
    d = second.shape[0]
    head = d % 4
    for a in range(head):
        for b in range(a + 1 if upper else d):
            product = zero_wide(centred)
            for i in range(0, width, step(centred, WIDE)):
                product += load_wide(weighted, (a, i)) * load_wide(centred, (b, i))
            second[b, a] += total(product)
    for a in range(head, d, 4):
        for b in range(0, a + 4 if upper else d, 2):
            c = min(b + 1, d - 1)
            b0 = b1 = b2 = b3 = c0 = c1 = c2 = c3 = zero(centred)
            for i in range(0, width, step(centred, LANES)):
                x, y = load(centred, (b, i)), load(centred, (c, i))
                w = load(weighted, (a, i))
                b0, c0 = b0 + w * x, c0 + w * y
                w = load(weighted, (a + 1, i))
                b1, c1 = b1 + w * x, c1 + w * y
                w = load(weighted, (a + 2, i))
                b2, c2 = b2 + w * x, c2 + w * y
                w = load(weighted, (a + 3, i))
                b3, c3 = b3 + w * x, c3 + w * y
            add_totals(second, (b, a), (b0, b1, b2, b3))
            if c > b:
                add_totals(second, (c, a), (c0, c1, c2, c3))


@part
def add_diagonal_moments(
    tile: Array,
    width: int,
    shares: Array,
    mean: Array,
    whiten: Array,
    holes: bool,
    first: Array,
    second: Array,
) -> None:
    for j in range(mean.size):
        centre = item(mean, (j,))
        variance = 1 / item(whiten, (0, j)) ** 2 if holes else 0.0
        moment = square = zero_wide(tile)
        for i in range(0, width, step(tile, WIDE)):
            x, share = load_wide(tile, (j, i)) - centre, load_wide(shares, (i,))
            if holes:
                square += share * select(x == x, 0.0, variance)
                x = select(x == x, x, 0.0)
            share *= x
            moment += share
            square += share * x
        store(first, (j,), item(first, (j,)) + total(moment))
        store(second, (0, j), item(second, (0, j)) + total(square))
