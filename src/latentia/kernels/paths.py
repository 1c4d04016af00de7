"""The chain recursions in logarithms: best paths, drawn paths, and what scaling cannot hold.

Each works in place, on one start's log-densities (K, n).
"""

import math
from typing import NamedTuple

import numpy as np

from latentia.engine import Array
from latentia.kernels.chains import Counts
from latentia.kernels.compiler import inline, kernel, plain
from latentia.kernels.elementary import exp, log
from latentia.kernels.simd import LANES, fill, item, load, select, store

_NO_MARKS = np.empty(0)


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
    log_likelihood = 0.0
    for t in range(n):
        if t == 0 or item(firsts, (t,)):
            for i in range(k):
                store(ahead, (i,), item(start, (i,)) if item(firsts, (t,)) == 1 else -math.log(k))
        last, peak = t + 1 == n or item(firsts, (t + 1,)) != 0, -math.inf
        for i in range(k):
            score = item(ahead, (i,)) + item(scores, (i, t))
            store(scores, (i, t), score)
            store(joint, (i,), score)
            peak = score if score > peak else peak
        if last or t % 16 == 0:  # often enough to keep the logarithms small, and so precise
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
    return log_likelihood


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
    state = 0
    for t in range(n - 1, -1, -1):
        last, following, peak = t + 1 == n or item(firsts, (t + 1,)) != 0, state, -math.inf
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
