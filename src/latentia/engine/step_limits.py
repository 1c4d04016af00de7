"""Limits that parameters may have, for a model that has not said which they have."""

from typing import Any

import numpy as np

from latentia.engine import trees
from latentia.engine.protocols import Array
from latentia.engine.rules import positions

_ROUNDING = 1e-10  # of a sum that is meant to be 1, after a long step


class Walls:
    """The values -1, 0 and 1, as seen from `params`.

    A likelihood formula often stays finite, and even rises, where a weight is negative. So a long
    step may not change the sign of an entry, take it out of (-1, 1), or take a sum of shares past
    1. Only an M-step may, which shows that the entry has no such limit.
    """

    def __init__(self, params: Any) -> None:
        self.values = values = trees.flatten(params)
        self.inside = abs(values) < 1
        is_share, blocks = (values > 0) & (values < 1), list(positions(params))
        groups = [row for b in blocks if b.ndim and b.size for row in b.reshape(-1, b.shape[-1])]
        groups.append(np.array([b for b in blocks if b.ndim == 0], int))
        # The last of some shares may be implied: one minus the others.
        shares = (group[is_share[group]] for group in groups)
        self.shares = [g for g in shares if len(g) > 1 and values[g].sum() <= 1 + _ROUNDING]
        self.limits = [1 + _ROUNDING * (values[g].sum() > 1 - _ROUNDING) for g in self.shares]

    def hold(self, target: Array) -> bool:
        """Is the flattened `target` on this side of them all?"""
        crossed = (np.sign(target) * np.sign(self.values) < 0) | (self.inside & (abs(target) > 1))
        sums = np.array([target[group].sum() for group in self.shares])
        return not crossed.any() and bool((sums <= self.limits).all())
