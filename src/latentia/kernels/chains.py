"""The forward-backward recursions, scaled, in place: log-densities in, posteriors out.

All sequences of a batch form one chain, which restarts wherever `firsts` is set.

Scaling can lose a state that later turns out to matter. So each step lets a little phantom
probability into every state, more than rounding can take out, and the result is an upper bound.
The backward pass shows how much of the posterior rests on the phantom. Unless that is nothing, the
caller must turn to `paths`, which works with logarithms.
"""

import math
from typing import NamedTuple

import numpy as np

from latentia.engine import Array
from latentia.kernels.compiler import inline, kernel, part
from latentia.kernels.gaussian_tiles import add_scatter
from latentia.kernels.simd import (
    LANES,
    WIDE,
    fill,
    fill_wide,
    item,
    load,
    load_wide,
    select,
    store,
    total,
)
from latentia.kernels.tiles import load_weights, padded, scratch, softmax

_PHANTOM, _RESCALE_BELOW, _NOTHING = 1e-200, 1e-30, 1e-14
_TILE_STEPS = 256


class Chain(NamedTuple):
    """The steps of a batch, and each start's probabilities."""

    firsts: Array  # (n,) int8: see `Batch`
    weights: Array  # (n,), or empty if all are 1
    start: Array  # (starts, K)
    transitions: Array  # (starts, K, K)


class Counts(NamedTuple):
    log_likelihood: Array  # (starts,)
    visits: Array  # (starts, K)
    start: Array  # (starts, K)
    transitions: Array  # (starts, K, K)

    @classmethod
    def zeros(cls, starts: int, k: int) -> "Counts":
        visits = np.zeros((starts, k))
        return cls(np.zeros(starts), visits, visits.copy(), np.zeros((starts, k, k)))


def smooth(scores: Array, chain: Chain, cut: float) -> tuple[Counts, Array]:
    """Turn `scores` (starts, K, n) into posteriors, with zeros for those under `cut`.

    Returns the expected counts, and for each start whether scaling lost it.
    """
    counts, doubt = Counts.zeros(*scores.shape[:2]), np.zeros(len(scores))
    _sweep(scores, *chain, cut, True, doubt, *counts)
    return counts, ~(doubt < _NOTHING)


def forward(scores: Array, chain: Chain) -> tuple[Array, Array]:
    """Leave `scores` proportional to the filtered probabilities; return the log-likelihoods.

    Without a backward pass, any start that has a zero among its transitions counts as lost.
    """
    counts, doubt = Counts.zeros(*scores.shape[:2]), np.zeros(len(scores))
    _sweep(scores, *chain, 0.0, False, doubt, *counts)
    return counts.log_likelihood, ~(doubt < _NOTHING)


@kernel
def _sweep(
    scores: Array,
    firsts: Array,
    weights: Array,
    start: Array,
    transitions: Array,
    cut: float,
    smoothing: bool,
    doubt: Array,
    log_likelihood: Array,
    visits: Array,
    starts: Array,
    moves: Array,
) -> None:
    k = scores.shape[1]
    tile, before = scratch(k, _TILE_STEPS), scratch(k, _TILE_STEPS)
    ahead, spare = scratch(k, _TILE_STEPS), scratch(4, max(k, _TILE_STEPS))
    matrix = scratch(k, k)
    for s in range(len(scores)):
        least = _load_matrix(transitions[s], False, matrix)
        found, lowest = _forward(scores[s], firsts, weights, start[s], matrix, tile, spare)
        log_likelihood[s], doubt[s] = found, _PHANTOM / (lowest * least)
        if smoothing:
            _load_matrix(transitions[s], True, matrix)
            sums, tiles = (visits[s], starts[s], moves[s]), (tile, before, ahead, spare)
            doubt[s] = _backward(scores[s], firsts, weights, start[s], matrix, cut, sums, tiles)


@part
def _load_matrix(transitions: Array, transposed: bool, matrix: Array) -> float:
    """Copy, with zeros in the padding; return the least entry."""
    k, least = len(transitions), 1.0
    for i in range(k):
        for j in range(k):
            store(matrix, (i, j), item(transitions, (j, i) if transposed else (i, j)))
            least = min(least, item(matrix, (i, j)))
        for j in range(k, padded(k)):
            store(matrix, (i, j), 0.0)
    return least


@inline
def _step(vector: Array, tile: Array, t: int, matrix: Array, base: float, spare: Array) -> float:
    """Multiply column `t` by `vector`, which then becomes ``base + column @ matrix``.

    Returns the column's sum. Both recursions are this step.
    """
    k, mass = len(matrix), 0.0
    if k <= LANES:  # each step waits for the last, so the chain of operations is kept short
        even, odd = fill(base), fill(0.0)
        for i in range(k):
            product = item(vector, (i,)) * item(tile, (i, t))
            store(tile, (i, t), product)
            mass += product
            even, odd = odd, even + product * load(matrix, (i, 0))
        store(vector, (0,), even + odd)
        return mass
    for i in range(k):
        product = item(vector, (i,)) * item(tile, (i, t))
        store(tile, (i, t), product)
        store(spare, (i,), product)
        mass += product
    for j in range(0, k, WIDE):
        first, second = fill_wide(base), fill_wide(0.0)
        for i in range(k):
            first, second = second, first + item(spare, (i,)) * load_wide(matrix, (i, j))
        store(vector, (j,), first + second)
    return mass


@inline
def _opening(start: Array, state: int, first: int) -> float:
    """A state's probability at a sequence's first step; all are alike where one was cut."""
    return item(start, (state,)) if first == 1 else 1 / len(start)


@part
def _copy(source: Array, begin: int, size: int, target: Array, at: int) -> None:
    whole = size // WIDE * WIDE
    for i in range(len(source)):
        for t in range(0, whole, WIDE):
            store(target, (i, at + t), load_wide(source, (i, begin + t)))
        for t in range(whole, size):
            store(target, (i, at + t), item(source, (i, begin + t)))


@part
def _load(scores: Array, begin: int, size: int, tile: Array, at: int) -> None:
    for i in range(len(tile)):
        store(tile, (i, padded(at + size) - WIDE), fill_wide(0.0))
    _copy(scores, begin, size, tile, at)


@part
def _forward(
    scores: Array,
    firsts: Array,
    weights: Array,
    start: Array,
    matrix: Array,
    tile: Array,
    spare: Array,
) -> tuple[float, float]:
    """The log-likelihood, and a lower bound on the sum of a step's scaled probabilities."""
    k, n = scores.shape
    vector, products, row, densities = spare[0], spare[1], spare[2], spare[3]
    log_likelihood, lowest = 0.0, _RESCALE_BELOW
    for begin in range(0, n, _TILE_STEPS):
        size = min(_TILE_STEPS, n - begin)
        _load(scores, begin, size, tile, 0)
        for t in range(0, padded(size), WIDE):
            store(row, (t,), fill_wide(1.0))
        softmax(tile, padded(size), row, -700.0, densities)
        for t in range(size):
            at = begin + t
            if at == 0 or item(firsts, (at,)):
                for i in range(k):
                    store(vector, (i,), _opening(start, i, item(firsts, (at,))) + _PHANTOM)
            mass, gain = _step(vector, tile, t, matrix, _PHANTOM, products), item(densities, (t,))
            if not mass > _RESCALE_BELOW or at + 1 == n or item(firsts, (at + 1,)):
                gain += math.log(mass)
                lowest = min(lowest, mass)
                for i in range(0, k, LANES):
                    store(vector, (i,), load(vector, (i,)) * (1 / mass))
            weight = item(weights, (at,)) if weights.size else 1.0
            store(densities, (t,), weight * gain if weight > 0 else 0.0)
        log_likelihood += _sum(densities, size)
        _copy(tile, 0, size, scores, begin)
    return log_likelihood, lowest


@inline
def _sum(values: Array, size: int) -> float:
    store(values, (size,), fill(0.0))
    sums = fill(0.0)
    for t in range(0, size, LANES):
        sums += load(values, (t,))
    return total(sums)


@part
def _backward(
    scores: Array,
    firsts: Array,
    weights: Array,
    start: Array,
    transposed: Array,
    cut: float,
    sums: tuple[Array, ...],
    tiles: tuple[Array, ...],
) -> float:
    """Returns the phantom's share of the posterior.

    It needs no emissions: a step's filtered probabilities over its predicted ones stand for them.
    """
    k, n = scores.shape
    visits, starts, moves = sums
    tile, before, ahead, spare = tiles
    vector, products, row = spare[0], spare[1], spare[2]
    phantom = fill_wide(0.0)
    for begin in range((n - 1) // _TILE_STEPS * _TILE_STEPS, -1, -_TILE_STEPS):
        size = min(_TILE_STEPS, n - begin)
        width, skipped = padded(size), int(begin == 0)
        _load(scores, begin, size, tile, 0)
        _load(scores, begin - 1 + skipped, size - skipped, before, skipped)
        load_weights(weights, begin, size, row)
        _predict(before, width, transposed, ahead)
        for t in range(size):
            if begin + t == 0 or item(firsts, (begin + t,)):
                for i in range(k):
                    store(before, (i, t), 0.0)
                    store(ahead, (i, t), _opening(start, i, item(firsts, (begin + t,))) + _PHANTOM)
        for i in range(k):
            for t in range(0, width, WIDE):
                store(tile, (i, t), load_wide(tile, (i, t)) / load_wide(ahead, (i, t)))

        for t in range(size - 1, -1, -1):
            at = begin + t
            if at + 1 == n or item(firsts, (at + 1,)):
                mass = 0.0
                for i in range(k):
                    mass += item(scores, (i, at))
                for i in range(0, k, LANES):
                    store(vector, (i,), fill(1 / mass))
            _step(vector, tile, t, transposed, 0.0, products)
            if item(firsts, (at,)) == 1:
                for i in range(k):
                    starts[i] += item(tile, (i, t)) * item(ahead, (i, t)) * item(row, (t,))

        for i in range(k):
            count = fill_wide(0.0)
            for t in range(0, width, WIDE):
                ratio, weight = load_wide(tile, (i, t)), load_wide(row, (t,))
                posterior = ratio * load_wide(ahead, (i, t))
                posterior = select(posterior < cut, 0.0, posterior)
                store(ahead, (i, t), posterior)
                store(before, (i, t), load_wide(before, (i, t)) * weight)
                phantom += ratio
                count += posterior * weight
            visits[i] += total(count)
        add_scatter(before, tile, width, moves, False)
        _copy(ahead, 0, size, scores, begin)
    for i in range(k):
        for j in range(k):
            moves[i, j] *= item(transposed, (j, i))
    return total(phantom) * _PHANTOM


@part
def _predict(before: Array, width: int, transposed: Array, ahead: Array) -> None:
    """Each step's probabilities given the step before, for four states at a time."""
    k = len(transposed)
    for a in range(0, k, 4):
        b, c, d = min(a + 1, k - 1), min(a + 2, k - 1), min(a + 3, k - 1)
        for t in range(0, width, WIDE):
            to_a = to_b = to_c = to_d = fill_wide(_PHANTOM)
            for i in range(k):
                share = load_wide(before, (i, t))
                to_a += share * item(transposed, (a, i))
                to_b += share * item(transposed, (b, i))
                to_c += share * item(transposed, (c, i))
                to_d += share * item(transposed, (d, i))
            store(ahead, (a, t), to_a)
            store(ahead, (b, t), to_b)
            store(ahead, (c, t), to_c)
            store(ahead, (d, t), to_d)
