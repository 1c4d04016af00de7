"""Stepwise EM (Cappé and Moulines, 2009): an M-step after each batch, on running statistics."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from latentia.data.pile import Pile
from latentia.engine import Data, trees

_DECAY = 0.6  # of the step size, with the number of batches
_SHORTEST_MEMORY = 10_000  # rows


class Memory(NamedTuple):
    """Statistics that stand for all the weight `seen`, as an E-step at `params` would give them."""

    params: Any
    stats: Any
    seen: float

    def is_about(self, params: Any) -> bool:
        return np.array_equal(trees.flatten(self.params), trees.flatten(params))


def step(model: Any, data: Data, weight: float, memory: Memory) -> Memory:
    """Take in a batch of this total weight."""
    params = memory.params
    if hasattr(model, "receptive"):
        params = model.receptive(params, memory.stats)
    stats, log_likelihood = data.sum(partial(model.e_step, params))
    if not np.isfinite(log_likelihood):
        raise ValueError("The model gives this batch no probability, so it cannot learn from it.")
    seen = memory.seen + weight
    rate = step_size(weight, seen)
    old, new = scaled(memory.stats, (1 - rate) / memory.seen), scaled(stats, rate / weight)
    stats = scaled(trees.add(old, new), seen)
    params = model.m_step(stats, memory.params)
    return Memory(params, model.recentre(stats, memory.params, params), seen)


def step_size(weight: float, seen: float) -> float:
    """More than the batch's share, so that early E-steps fade; but small batches stay quiet."""
    remembered = min(seen, _SHORTEST_MEMORY * (seen / _SHORTEST_MEMORY) ** _DECAY)
    return min((weight / seen) ** _DECAY, weight / remembered)


def scaled(stats: Any, factor: float) -> Any:
    return trees.apply(lambda leaf: leaf if isinstance(leaf, Pile) else leaf * factor, stats)
