"""What a transition matrix implies by itself."""

import numpy as np
from scipy.sparse.csgraph import connected_components

from latentia.engine import Array
from latentia.kernels import viterbi


def stationary(start: Array, transitions: Array) -> Array:
    """The long-run share of time in each state. `start` matters only if states are cut off."""
    _, groups = connected_components(transitions > 0, connection="strong")
    leaky = ((transitions > 0) & (groups[:, None] != groups)).any(axis=1)
    passing = np.isin(groups, groups[leaky])
    arrivals, moves = start.copy(), transitions.copy()
    for state in np.flatnonzero(passing):  # send whatever enters it straight on
        moves[state, state] = 0
        onward = moves[state] / moves[state].sum()
        arrivals += arrivals[state] * onward
        moves += moves[:, state, None] * onward
        arrivals[state] = moves[:, state] = 0
    shares = np.zeros(len(start))
    for group in np.unique(groups[~passing]):
        own = groups == group
        shares[own] = arrivals[own].sum() * _balance(transitions[np.ix_(own, own)])
    return shares / shares.sum()


def _balance(transitions: Array) -> Array:
    """For states that all reach each other, by elimination without any subtraction."""
    moves, shares = transitions.copy(), np.ones(len(transitions))
    for last in range(len(moves) - 1, 0, -1):
        moves[:last, last] /= moves[last, :last].sum()
        moves[:last, :last] += moves[:last, last, None] * moves[last, :last]
    for state in range(1, len(moves)):
        shares[state] = shares[:state] @ moves[:state, state]
        shares[: state + 1] /= shares[: state + 1].sum()
    return shares


def dwell_times(transitions: Array) -> Array:
    """The mean length of a stay in each state."""
    leaving = transitions.sum(axis=1, where=~np.eye(len(transitions), dtype=bool))
    return np.divide(1, leaving, out=np.full(len(leaving), np.inf), where=leaving > 1e-60)


def ahead(now: Array, transitions: Array, steps: int) -> Array:
    """From the probabilities (sequences, K) at one step, those (sequences, steps, K) from it on."""
    future = np.empty((len(now), steps, len(transitions)))
    for step in range(steps):
        future[:, step], now = now, now @ transitions
    return future


def walks(
    transitions: Array, firsts: list[int], begins: list[int], n: int, rng: np.random.Generator
) -> Array:
    """`n` simulated states. At each of `begins`, a walk sets out from its state in `firsts`."""
    edges, marks, states = transitions.cumsum(axis=1), rng.random(n), np.empty(n, np.intp)
    edges = edges / edges[:, -1:]
    for first, span in zip(firsts, map(slice, begins, [*begins[1:], n]), strict=True):
        viterbi.walk(edges, first, marks[span], states[span])
    return states
