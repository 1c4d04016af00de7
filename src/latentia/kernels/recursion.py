"""One step of a scaled chain recursion, on a tile. `forward_backward` explains the phantom."""

import math

from latentia.engine import Array
from latentia.kernels.compiler import inline, part
from latentia.kernels.simd import LANES, WIDE, fill, fill_wide, fma, item, load, load_wide, store

PHANTOM, RESCALE_BELOW = 1e-200, 1e-30


@part
def run(
    vector: Array, tile: Array, columns: tuple[int, int, int], matrix: Array, spare: Array
) -> tuple[float, float]:
    """Multiply each column in turn by `vector`, which then becomes ``column @ matrix``.

    Both recursions are this. `columns` is a range. Going forward, the phantom is added, and the
    vector is rescaled when it gets small. Returns the log of what was taken out, and a lower
    bound on the sum of a column.
    """
    k, (first, stop, step) = len(matrix), columns
    base, least = (PHANTOM, RESCALE_BELOW) if step > 0 else (0.0, -1.0)
    taken, lowest = 0.0, RESCALE_BELOW
    t = first
    while t != stop:
        if k <= 4:
            t, mass = _few(vector, tile, (t, stop, step), matrix, base, least)
        else:
            t, mass = t + step, _many(vector, tile, t, matrix, base, spare)
        if not mass > least:
            taken, lowest = taken + math.log(mass), min(lowest, mass)
            for i in range(0, k, LANES):
                store(vector, (i,), load(vector, (i,)) * (1 / mass))
    return taken, lowest


@inline
def _few(
    vector: Array,
    tile: Array,
    columns: tuple[int, int, int],
    matrix: Array,
    base: float,
    least: float,
) -> tuple[int, float]:
    """Steps for up to four states, until one's peak is under `least`. Each step waits for the last,
    so all is kept in registers. Returns the next column, and the last peak.
    """
    k, (t, stop, step) = len(matrix), columns
    b, c, d = min(1, k - 1), min(2, k - 1), min(3, k - 1)  # spare states repeat the last
    into = _column(matrix, 0), _column(matrix, b), _column(matrix, c), _column(matrix, d)
    at_a, at_b = item(vector, (0,)), item(vector, (b,))
    at_c, at_d = item(vector, (c,)), item(vector, (d,))
    mass = 1.0
    while t != stop and mass > least:
        now = (
            at_a * item(tile, (0, t)),
            at_b * item(tile, (b, t)),
            at_c * item(tile, (c, t)),
            at_d * item(tile, (d, t)),
        )
        for state, product in ((0, now[0]), (b, now[1]), (c, now[2]), (d, now[3])):
            store(tile, (state, t), product)
        at_a, at_b = _dot(now, into[0], base), _dot(now, into[1], base)
        at_c, at_d = _dot(now, into[2], base), _dot(now, into[3], base)
        mass, t = max(max(now[0], now[1]), max(now[2], now[3])), t + step
    for state, value in ((0, at_a), (b, at_b), (c, at_c), (d, at_d)):
        store(vector, (state,), value)
    return t, mass


@inline
def _column(matrix: Array, j: int) -> tuple[float, ...]:
    k = len(matrix)
    return (
        item(matrix, (0, j)),
        item(matrix, (1, j)) if k > 1 else 0.0,
        item(matrix, (2, j)) if k > 2 else 0.0,
        item(matrix, (3, j)) if k > 3 else 0.0,
    )


@inline
def _dot(x: tuple[float, ...], y: tuple[float, ...], base: float) -> float:
    return fma(x[1], y[1], fma(x[0], y[0], base)) + fma(x[3], y[3], x[2] * y[2])


@inline
def _many(vector: Array, tile: Array, t: int, matrix: Array, base: float, spare: Array) -> float:
    """One step, with the states as lanes. Returns the column's sum."""
    k, mass = len(matrix), 0.0
    for i in range(k):
        product = item(vector, (i,)) * item(tile, (i, t))
        store(tile, (i, t), product)
        store(spare, (i,), product)
        mass += product
    if k <= LANES:
        even, odd = fill(base), fill(0.0)
        for i in range(k):
            even, odd = odd, even + item(spare, (i,)) * load(matrix, (i, 0))
        store(vector, (0,), even + odd)
        return mass
    for j in range(0, k, WIDE):
        first, second = fill_wide(base), fill_wide(0.0)
        for i in range(k):
            first, second = second, first + item(spare, (i,)) * load_wide(matrix, (i, j))
        store(vector, (j,), first + second)
    return mass
