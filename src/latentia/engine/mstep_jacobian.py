"""How the M-step answers small changes of the statistics. This costs no pass over the data."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from latentia.engine import trees
from latentia.engine.calls import INVALID
from latentia.engine.protocols import Array
from latentia.engine.rules import Rules, positions

_NUDGE = 1e-5  # of a statistic's size
_CLEAR = 1e-7  # a relative response that is well above rounding
_ROUNDING = 1e-14


@dataclass(frozen=True)
class Nudges:
    """Each nudge changes one statistic, or a random share of a large array of them."""

    model: Any
    stats: Any
    at: Any
    rules: Rules
    numbers: Array  # the flattened statistics,
    groups: Array  # the nudge that changes each,
    amounts: Array  # and by how much
    responses: Array  # (entries of the parameters, nudges)

    @classmethod
    def measure(cls, model: Any, stats: Any, at: Any, rules: Rules) -> "Nudges":
        numbers, rng = trees.flatten(stats), np.random.default_rng(0)
        size = trees.flatten(at).size
        groups, count = np.zeros(len(numbers), int), 0
        for block in positions(stats):
            most = min(block.size, 4 * size + 32)
            groups[block.ravel()] = count + rng.permutation(block.size) % max(most, 1)
            count += most
        amounts = _NUDGE * np.where(numbers != 0, abs(numbers), 1e-6)
        amounts *= rng.choice([-1, 1], len(numbers))
        blank = cls(model, stats, at, rules, numbers, groups, amounts, np.zeros((size, count)))
        return blank.after(np.zeros(count))

    def after(self, nudges: Array) -> "Nudges":
        """The responses, measured from statistics that have been moved this far."""
        moved = replace(self, numbers=self.numbers + self.amounts * nudges[self.groups])
        values = moved.solve(np.zeros(len(nudges)))
        factors, responses = np.ones(len(nudges)), np.zeros(self.responses.shape)
        for index, unit in enumerate(np.eye(len(nudges))):
            factors[index], responses[:, index] = moved._respond(unit, values)
        return replace(moved, amounts=self.amounts * factors[self.groups], responses=responses)

    def solve(self, nudges: Array) -> Array:
        """The flattened result of the M-step on nudged statistics; NaN if it refuses them."""
        numbers = self.numbers + self.amounts * nudges[self.groups]
        try:
            params = self.model.m_step(trees.unflatten(numbers, self.stats), self.at)
        except (*INVALID, LookupError, TypeError):  # a statistic may be an index or a size
            return np.full(len(self.responses), np.nan)
        return self.rules.enforce(trees.flatten(params))

    def passes_through(self, entry: int) -> bool:
        """Does the M-step hand this entry back as it came, so that the start fixes it?"""
        landed = self.model.m_step(self.stats, self.at)
        values = trees.flatten(landed)
        values[entry] += 1e-3 * values[entry] or 1e-6
        values = self.rules.enforce(values)
        try:
            again = self.model.m_step(self.stats, trees.unflatten(values, landed))
        except (*INVALID, LookupError, TypeError):
            return True
        return bool(trees.flatten(again)[entry] == values[entry])

    def movable(self, entries: Array) -> Array:
        """A mask of those of these entries that a large change of one statistic does move."""
        mask, count = np.zeros(len(self.responses), bool), self.responses.shape[1]
        values = self.solve(np.zeros(count))[entries]
        for unit in np.eye(count) if len(entries) else ():
            for factor in (0.9, -0.9, 100, -100):
                moved = self.solve(unit * factor / _NUDGE)[entries]
                mask[entries] |= abs(moved - values) > _CLEAR * abs(values)
        return mask

    def bend(self, leaders: Array, basis: Array) -> bool:
        """Do the other entries follow the `leaders` along a curve, and not along `basis`?"""
        count = self.responses.shape[1]
        values = self.solve(np.zeros(count))
        working = self.responses.any(axis=0)
        change = (
            self.solve(np.where(working, np.random.default_rng(0).uniform(0, 100, count), 0))
            - values
        )
        stray = abs(change - change[leaders] @ basis)
        allowed = 1e-6 * abs(change[leaders]) @ abs(basis) + _ROUNDING * abs(values)
        return bool((stray > allowed)[self.rules.free(len(values))].any())

    def _respond(self, unit: Array, values: Array) -> tuple[float, Array]:
        """A multiple of one nudge that has a clear response, and that response."""
        factor = 1.0
        for _ in range(9):  # a centred moment may be twenty powers of ten below its scale
            forward, back = self.solve(factor * unit), self.solve(-factor * unit)
            response, bend = (forward - back) / 2, forward + back - 2 * values
            clear = abs(response) > _CLEAR * abs(values)
            straight = abs(bend[clear]) < abs(response[clear]) / 100
            if not np.isfinite(response).all() or (clear.any() and not straight.any()):
                if factor > 1:
                    break
                factor /= 30
            elif clear.any():
                return factor, np.where(abs(response) > _ROUNDING * abs(values), response, 0.0)
            else:
                factor *= 100 if response.any() else 1e4
        return 1.0, np.zeros(len(values))
