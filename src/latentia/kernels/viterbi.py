"""The chain recursions in logarithms: best paths, drawn paths, and what scaling cannot hold.

Each works in place, on one start's log-densities (K, n).
"""

import math
from typing import NamedTuple

import numpy as np

from latentia.engine import Array
from latentia.kernels.compiler import inline, kernel, plain
from latentia.kernels.elementary import exp, log
from latentia.kernels.forward_backward import Counts
from latentia.kernels.simd import LANES, WIDE, fill, fill_wide, item, load, load_wide, select, store

_NO_MARKS = np.empty(0)
_LARGEST = 512.0  # logarithms are shifted back from here, so that they stay precise


class LogChain(NamedTuple):
    """As a `Chain`, for one start, with the logarithms of its probabilities."""

    firsts: Array
    weights: Array
    start: Array
    transitions: Array


def forward(scores: Array, chain: LogChain, best: bool = False) -> float:
    """Leave `scores` as logs of the filtered probabilities, up to a constant for each step.

    Returns the log-likelihood or, if `best`, the joint log-probability of the best paths.
    """
    k = len(scores)
    matrix = np.full((k, -(-k // LANES) * LANES), -np.inf)
    matrix[:, :k] = chain.transitions
    vectors = np.empty((2, matrix.shape[1]))
    return _forward(scores, chain.firsts, chain.weights, chain.start, matrix, best, *vectors)


def trace(scores: Array, chain: LogChain, marks: Array = _NO_MARKS) -> Array:
    """After `forward`, the best path; or one drawn by these uniform `marks`, one for each step."""
    path, into = np.empty(scores.shape[1], np.intp), plain(chain.transitions.T)
    _trace(scores, chain.firsts, into, marks, np.empty(len(scores)), path)
    return path


def smooth(scores: Array, chain: LogChain) -> Counts:
    """Turn `scores` into posteriors, and return the expected counts, without a leading axis."""
    k = len(scores)
    counts = np.zeros(k), np.zeros(k), np.zeros((k, k))
    log_likelihood, into = forward(scores, chain), plain(chain.transitions.T)
    _backward(scores, chain.firsts, chain.weights, into, np.empty(k), np.empty(k), *counts)
    return Counts(np.float64(log_likelihood), *counts)  # type: ignore[arg-type]


@kernel
def walk(edges: Array, first: int, marks: Array, path: Array) -> None:
    """Simulate states, from cumulative transition probabilities that end in 1."""
    state = first
    for t in range(len(path)):
        path[t], following = state, 0
        while following < len(edges) - 1 and marks[t] >= edges[state, following]:
            following += 1
        state = following


@kernel
def _forward(
    scores: Array,
    firsts: Array,
    weights: Array,
    start: Array,
    matrix: Array,
    best: bool,
    ahead: Array,
    joint: Array,
) -> float:
    k, n = scores.shape
    log_likelihood, t = 0.0, 0
    while t < n:
        if t == 0 or item(firsts, (t,)):
            for i in range(k):
                store(ahead, (i,), item(start, (i,)) if item(firsts, (t,)) == 1 else -math.log(k))
        last, peak = t + 1 == n or item(firsts, (t + 1,)) != 0, -math.inf
        for i in range(k):
            score = item(ahead, (i,)) + item(scores, (i, t))
            store(scores, (i, t), score)
            store(joint, (i,), score)
            peak = score if score > peak else peak
        if last or abs(peak) > _LARGEST:
            mass = 1.0 if best or not last else _share_out(joint, k)
            for i in range(k):
                store(joint, (i,), item(scores, (i, t)) - max(peak, -1e300))
            weight = item(weights, (t,)) if weights.size else 1.0
            log_likelihood += weight * (peak + math.log(mass)) if weight > 0 else 0.0
        for j in range(0, k, LANES):
            top = fill(-math.inf)
            for i in range(k):
                term = item(joint, (i,)) + load(matrix, (i, j))
                top = select(term > top, term, top)
            if not best:
                top, sums = select(top > -1e300, top, -1e300), fill(0.0)
                for i in range(k):
                    sums += exp(item(joint, (i,)) + load(matrix, (i, j)) - top, -45.0)
                top += log(sums, 0.0)
            store(ahead, (j,), top)
        t += 1
        if best and k <= 4 and not last:
            t = _best_of_few(scores, firsts, matrix, ahead, t)
    return log_likelihood


@inline
def _best_of_few(scores: Array, firsts: Array, matrix: Array, ahead: Array, t: int) -> int:
    """The same in registers for up to four states, until a step with more to do; return it."""
    k, n = scores.shape
    b, c, d = min(1, k - 1), min(2, k - 1), min(3, k - 1)  # spare states repeat the last
    at_a, at_b, at_c, at_d = (
        item(ahead, (0,)),
        item(ahead, (b,)),
        item(ahead, (c,)),
        item(ahead, (d,)),
    )
    while t + 1 < n and not item(firsts, (t + 1,)):
        now = (
            (0, at_a + item(scores, (0, t))),
            (b, at_b + item(scores, (b, t))),
            (c, at_c + item(scores, (c, t))),
            (d, at_d + item(scores, (d, t))),
        )
        if not abs(_greatest(now[0][1], now[1][1], now[2][1], now[3][1])) <= _LARGEST:
            break
        for state, score in now:
            store(scores, (state, t), score)
        at_a, at_b = _best_into(0, now, matrix), _best_into(b, now, matrix)
        at_c, at_d = _best_into(c, now, matrix), _best_into(d, now, matrix)
        t += 1
    for state, score in ((0, at_a), (b, at_b), (c, at_c), (d, at_d)):
        store(ahead, (state,), score)
    return t


@inline
def _best_into(j: int, now: tuple[tuple[int, float], ...], matrix: Array) -> float:
    a, b = now[0][1] + item(matrix, (now[0][0], j)), now[1][1] + item(matrix, (now[1][0], j))
    c, d = now[2][1] + item(matrix, (now[2][0], j)), now[3][1] + item(matrix, (now[3][0], j))
    return _greatest(a, b, c, d)


@inline
def _greatest(a: float, b: float, c: float, d: float) -> float:
    a, c = a if a > b else b, c if c > d else d
    return a if a > c else c


@inline
def _share_out(logs: Array, k: int) -> float:
    """Exponentiate in place, with the largest as 1; return the sum."""
    peak, mass = -1e300, 0.0
    for i in range(k):
        peak = max(peak, item(logs, (i,)))
    for i in range(k):
        gap = item(logs, (i,)) - peak
        store(logs, (i,), math.exp(gap) if gap > -700 else 0.0)
        mass += item(logs, (i,))
    return mass


@kernel
def _trace(
    scores: Array, firsts: Array, into: Array, marks: Array, odds: Array, path: Array
) -> None:
    k, n = scores.shape
    state, pointers = 0, path.view(np.float64)
    packed = n // WIDE * WIDE if k <= 8 and not marks.size else 0
    for t in range(0, packed, WIDE):  # four bits for each state say which would come before it
        digits = fill_wide(0.0)
        for j in range(k - 1, -1, -1):
            top, before = load_wide(scores, (0, t)) + item(into, (j, 0)), fill_wide(0.0)
            for i in range(1, k):
                term = load_wide(scores, (i, t)) + item(into, (j, i))
                top, before = select(term > top, term, top), select(term > top, i, before)
            digits = digits * 16 + before
        store(pointers, (t,), digits)
    for t in range(n - 1, -1, -1):
        last, following, peak = t + 1 == n or item(firsts, (t + 1,)) != 0, state, -math.inf
        if t < packed and not last:
            state = int(item(pointers, (t,))) >> 4 * state & 15
            store(path, (t,), state)
            continue
        for i in range(k):
            score = item(scores, (i, t)) + (0.0 if last else item(into, (following, i)))
            store(odds, (i,), score)
            if score > peak:
                state, peak = i, score
        if marks.size:
            left = item(marks, (t,)) * _share_out(odds, k)
            for i in range(k):
                left -= item(odds, (i,))
                if left < 0:
                    state = i
                    break
        store(path, (t,), state)


@kernel
def _backward(
    scores: Array,
    firsts: Array,
    weights: Array,
    into: Array,
    odds: Array,
    posterior: Array,
    visits: Array,
    starts: Array,
    moves: Array,
) -> None:
    """Each state hands its posterior back to the states that may have led to it."""
    k, n = scores.shape
    for t in range(n - 1, -1, -1):
        last = t + 1 == n or item(firsts, (t + 1,)) != 0
        weight = item(weights, (t,)) if weights.size else 1.0
        for i in range(k):
            store(posterior, (i,), 0.0)
        for j in range(1 if last else k):
            share = 1.0 if last else item(scores, (j, t + 1))
            if share == 0:
                continue
            for i in range(k):
                store(odds, (i,), item(scores, (i, t)) + (0.0 if last else item(into, (j, i))))
            share /= max(_share_out(odds, k), 1.0)
            for i in range(k):
                posterior[i] += share * item(odds, (i,))
                moves[i, j] += 0.0 if last else weight * share * item(odds, (i,))
        for i in range(k):
            store(scores, (i, t), item(posterior, (i,)))
            visits[i] += weight * item(posterior, (i,))
            starts[i] += weight * item(posterior, (i,)) * (item(firsts, (t,)) == 1)
