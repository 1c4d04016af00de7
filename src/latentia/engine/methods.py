"""EM and its accelerated form. A method only steps; the loop decides when to stop.

Both also advance a stack of independent starts at once, for a model that accepts parameters with
a leading axis and returns one objective per start.
"""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count
from typing import Any

import numpy as np

from latentia.engine import trees
from latentia.engine.calls import INVALID, expect, quietly, require
from latentia.engine.protocols import Array, Model, P, Step
from latentia.engine.step_limits import Walls


@dataclass(frozen=True)
class EM:
    """Plain EM (Dempster, Laird and Rubin, 1977)."""

    def __call__(self, model: Model[P, Any], data: Any, params: P) -> Iterator[Step]:
        require(model, ("e_step", "m_step"), "EM")
        for passes in count(1):
            stats, objective = expect(model, data, params)
            yield Step(params, objective, passes)
            params = model.m_step(stats, params)


@dataclass(frozen=True)
class SQUAREM:
    """EM with squared extrapolation (Varadhan and Roland, 2008), kept monotone.

    An EM step alternates with a leap along the curve through three EM iterates. One more EM step
    follows the leap and restores the model's constraints. If the objective is then lower than
    before the leap, the leap is discarded. The limit on its length is multiplied by `growth` when
    a leap of that length succeeds, and is half the length of one that fails. Without the model's
    own free coordinates, a leap also stops short of the `Walls`.
    """

    growth: float = 4.0

    def __call__(self, model: Model[P, Any], data: Any, params: P) -> Iterator[Step]:
        require(model, ("e_step", "m_step"), "SQUAREM")
        is_free = hasattr(model, "to_vector")
        to_vector = getattr(model, "to_vector", lambda p: trees.flatten(trees.aligned(p, ahead)))
        from_vector = getattr(model, "from_vector", trees.unflatten)
        metric = getattr(model, "metric", lambda params, size: 1.0)
        stats, objective = expect(model, data, params)
        passes = 1
        limit: Any = self.growth
        horizon: Any = 1.0
        recent: deque[Array] = deque(maxlen=3)
        yield Step(params, objective, passes)
        ahead: P = model.m_step(stats, params)
        while True:
            behind, params = params, ahead
            stats, objective = expect(model, data, params)
            passes += 1
            yield Step(params, objective, passes, horizon if passes > 2 else None)
            ahead = model.m_step(stats, params)

            with quietly():
                origin, middle = to_vector(behind), to_vector(params)
                change = middle - origin
                bend = to_vector(ahead) - middle - change
                # EM at rate r needs a leap of 1 / (1 - r) steps, which also bounds the gain ahead.
                weights = metric(params, bend.shape[-1])
                weighted = bend * weights
                overlap = np.abs(np.vecdot(change, weighted))
                ideal = overlap / np.vecdot(bend, weighted)
                ideal = np.where(np.isfinite(ideal) & (ideal > 1), ideal, 1.0)
                horizon = np.maximum(horizon / 2, ideal)
                recent.append(ideal)
                if passes > _SETTLED:
                    # A bend far from parallel to the change mixes a slow mode with faster ones.
                    # Long leaps would zigzag; a short one damps the fast modes first.
                    mixed = ideal * overlap < np.vecdot(change, change * weights) / 2
                    shortest = np.min(recent, axis=0)
                    ideal = np.where(mixed & (shortest >= _SHORTEST_LEAP), shortest, ideal)
                if (ideal < _SHORTEST_LEAP).all():
                    continue
                length = np.minimum(ideal, limit)
                target = _along(origin, change, bend, length)
                if not is_free:
                    walls = Walls(ahead)
                    while length >= _SHORTEST_LEAP and not walls.hold(target):
                        length = (1 + length) / 2
                        target = _along(origin, change, bend, length)
                    if length < _SHORTEST_LEAP:
                        continue
                passes += 2
                try:
                    leap = from_vector(target, ahead)
                    landed = model.m_step(expect(model, data, leap)[0], leap)
                    landed_stats, landed_objective = expect(model, data, landed)
                except INVALID:  # the leap left the parameter space
                    landed_objective = np.nan
                better = np.isfinite(landed_objective) & (landed_objective >= objective)

            grown = np.where(length == limit, limit * self.growth, limit)
            limit = np.where(better, grown, np.maximum(length / 2, 2))
            if better.any():
                params, stats, objective = trees.where(
                    better, (landed, landed_stats, landed_objective), (params, stats, objective)
                )
                yield Step(params, objective, passes, horizon)
                ahead = model.m_step(stats, params)


def _along(origin: Array, change: Array, bend: Array, length: Array) -> Array:
    """The point that `length` EM steps would reach, on the parabola through three iterates."""
    reach = length[..., None]
    return origin + reach * (2 * change + reach * bend)


_SETTLED = 20  # passes, after which EM is taken to be nearly linear
_SHORTEST_LEAP = 1.2  # anything shorter gains no more than the EM steps that it costs
