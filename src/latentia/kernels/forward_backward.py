"""The forward-backward recursions, scaled, in place: log-densities in, posteriors out.

All sequences of a batch form one chain, which restarts wherever `firsts` is set.

Scaling can lose a state that later turns out to matter. So each step lets a little phantom
probability into every state, more than rounding can take out, and the result is an upper bound.
The backward pass shows how much of the posterior rests on the phantom. Unless that is nothing, the
caller must turn to `viterbi`, which works with logarithms.
"""

import math
from typing import NamedTuple

import numpy as np

from latentia.engine import Array
from latentia.kernels.compiler import inline, kernel, part
from latentia.kernels.elementary import exp
from latentia.kernels.gaussian_tiles import add_scatter
from latentia.kernels.recursion import PHANTOM, RESCALE_BELOW, run
from latentia.kernels.simd import (
    LANES,
    WIDE,
    fill,
    fill_wide,
    item,
    load_wide,
    prefetch,
    select,
    store,
    total,
)
from latentia.kernels.tiles import copy_columns, load_weights, padded, scratch

_NOTHING = 1e-14
_TILE_STEPS, _SHORT_TILE_STEPS = 256, 128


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
    tile, before = scratch(k, _TILE_STEPS, scores), scratch(k, _TILE_STEPS, scores)
    ahead, spare = scratch(k, _TILE_STEPS, scores), scratch(3, max(k, _TILE_STEPS), scores)
    matrix, tiles = scratch(k, k, scores), (tile, before, ahead, spare)
    edges = np.empty(_TILE_STEPS + 1, np.intp)
    for s in range(len(scores)):
        least = _load_matrix(transitions[s], False, matrix)
        found, lowest = _forward(scores[s], firsts, weights, start[s], matrix, tiles, edges)
        log_likelihood[s], doubt[s] = found, PHANTOM / (lowest * least)
        if smoothing:
            _load_matrix(transitions[s], True, matrix)
            sums = visits[s], starts[s], moves[s]
            doubt[s] = _backward(
                scores[s], firsts, weights, start[s], matrix, cut, sums, tiles, edges
            )


@part
def _load_matrix(transitions: Array, transposed: bool, matrix: Array) -> float:
    """Copy, with zeros in the padding; return the least entry."""
    k, least = len(transitions), 1.0
    for i in range(k):
        for j in range(k):
            store(matrix, (i, j), item(transitions, (j, i) if transposed else (i, j)))
            least = min(least, item(matrix, (i, j)))
        for j in range(k, padded(k, WIDE)):
            store(matrix, (i, j), 0.0)
    return least


@inline
def _opening(start: Array, state: int, first: int) -> float:
    """A state's probability at a sequence's first step; all are alike where one was cut."""
    return PHANTOM + (item(start, (state,)) if first == 1 else 1 / len(start))


@part
def _load(scores: Array, begin: int, size: int, tile: Array, at: int) -> None:
    for i in range(len(tile)):
        store(tile, (i, padded(at + size, WIDE) - WIDE), fill_wide(0.0))
    copy_columns(scores, begin, size, tile, at)


@part
def _forward(
    scores: Array,
    firsts: Array,
    weights: Array,
    start: Array,
    matrix: Array,
    tiles: tuple[Array, ...],
    edges: Array,
) -> tuple[float, float]:
    """The log-likelihood, and a lower bound on the sum of a step's scaled probabilities."""
    k, n = scores.shape
    tile, _, _, spare = tiles
    vector, products, row = spare[0], spare[1], spare[2]
    log_likelihood, lowest = 0.0, RESCALE_BELOW
    steps = _tile_steps(k)
    for begin in range(0, n, steps):
        size = min(steps, n - begin)
        _load(scores, begin, size, tile, 0)
        load_weights(weights, begin, size, row)
        log_likelihood += _exponentiate(tile, padded(size, WIDE), row)
        _prefetch(scores, begin + 2 * steps)
        for piece in range(_find_pieces(firsts, begin, size, edges)):
            first, stop = item(edges, (piece,)), item(edges, (piece + 1,))
            if _begins(firsts, begin + first):
                for i in range(k):
                    store(vector, (i,), _opening(start, i, item(firsts, (begin + first,))))
            gain, least = run(vector, tile, (first, stop - 1, 1), matrix, products)
            if _begins(firsts, begin + stop):  # the sequence ends: all that is left is taken out
                mass = 0.0
                for i in range(k):
                    store(tile, (i, stop - 1), item(tile, (i, stop - 1)) * item(vector, (i,)))
                    mass += item(tile, (i, stop - 1))
                more = math.log(mass)
            else:
                more, mass = run(vector, tile, (stop - 1, stop, 1), matrix, products)
            weight, lowest = item(row, (first,)), min(lowest, least, mass)
            log_likelihood += weight * (gain + more) if weight > 0 else 0.0
        copy_columns(tile, 0, size, scores, begin)
    return log_likelihood, lowest


@inline
def _tile_steps(k: int) -> int:
    return _SHORT_TILE_STEPS if k <= 8 else _TILE_STEPS


@inline
def _prefetch(scores: Array, begin: int) -> None:
    """With few states a recursion mostly waits for itself, so a short tile arrives meanwhile."""
    for i in range(len(scores) if len(scores) <= 8 else 0):
        for t in range(begin, begin + _SHORT_TILE_STEPS, 8):
            prefetch(scores, (i, t))


@inline
def _begins(firsts: Array, at: int) -> bool:
    return at == 0 or at == len(firsts) or item(firsts, (at,)) != 0


@part
def _find_pieces(firsts: Array, begin: int, size: int, edges: Array) -> int:
    """Divide a tile where sequences begin; return the number of pieces."""
    count, breaks = 1, np.int8(0)
    for t in range(1, size):
        breaks |= item(firsts, (begin + t,))
    store(edges, (0,), 0)
    for t in range(1, size if breaks else 0):
        store(edges, (count,), t)
        count += item(firsts, (begin + t,)) != 0
    store(edges, (count,), size)
    return count


@part
def _exponentiate(tile: Array, width: int, weights: Array) -> float:
    """Make each step's best state 1; return the weighted sum of the logs taken out."""
    taken = fill_wide(0.0)
    for t in range(0, width, WIDE):
        peak, weight = fill_wide(-1e308), load_wide(weights, (t,))
        for i in range(len(tile)):
            score = load_wide(tile, (i, t))
            peak = select(score > peak, score, peak)
        for i in range(len(tile)):
            store(tile, (i, t), exp(load_wide(tile, (i, t)) - peak, -700.0))
        taken += select(weight > 0.0, weight * peak, 0.0)
    return total(taken)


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
    edges: Array,
) -> float:
    """Returns the phantom's share of the posterior.

    It needs no emissions: a step's filtered probabilities over its predicted ones stand for them.
    """
    k, n = scores.shape
    visits, starts, moves = sums
    tile, before, ahead, spare = tiles
    vector, products, row = spare[0], spare[1], spare[2]
    phantom = fill_wide(0.0)
    steps = _tile_steps(k)
    for begin in range((n - 1) // steps * steps, -1, -steps):
        size = min(steps, n - begin)
        width, skipped = padded(size, WIDE), int(begin == 0)
        _load(scores, begin, size, tile, 0)
        _load(scores, begin - 1 + skipped, size - skipped, before, skipped)
        load_weights(weights, begin, size, row)
        _predict(before, width, transposed, ahead)
        pieces = _find_pieces(firsts, begin, size, edges)
        for piece in range(pieces):
            t = item(edges, (piece,))
            if _begins(firsts, begin + t):
                for i in range(k):
                    store(before, (i, t), 0.0)
                    store(ahead, (i, t), _opening(start, i, item(firsts, (begin + t,))))
        for i in range(k):
            for t in range(0, width, WIDE):
                store(tile, (i, t), load_wide(tile, (i, t)) / load_wide(ahead, (i, t)))

        _prefetch(scores, begin - 2 * steps)
        for piece in range(pieces - 1, -1, -1):
            t, stop = item(edges, (piece,)), item(edges, (piece + 1,))
            if _begins(firsts, begin + stop):
                mass = 0.0
                for i in range(k):
                    mass += item(scores, (i, begin + stop - 1))
                for i in range(0, k, LANES):
                    store(vector, (i,), fill(1 / mass))
            run(vector, tile, (stop - 1, t - 1, -1), transposed, products)
            if item(firsts, (begin + t,)) == 1:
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
        add_scatter(tile, before, width, moves, False)
        copy_columns(ahead, 0, size, scores, begin)
    for i in range(k):
        for j in range(k):
            moves[i, j] *= item(transposed, (j, i))
    return total(phantom) * PHANTOM


@part
def _predict(before: Array, width: int, transposed: Array, ahead: Array) -> None:
    """Each step's probabilities given the step before, for four states at a time."""
    k = len(transposed)
    for a in range(0, k, 4):
        b, c, d = min(a + 1, k - 1), min(a + 2, k - 1), min(a + 3, k - 1)
        for t in range(0, width, WIDE):
            to_a = to_b = to_c = to_d = fill_wide(PHANTOM)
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
