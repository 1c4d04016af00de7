"""Derivatives by differences, with steps that are sized by the function and not by its units."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from latentia.engine.calls import attempt
from latentia.engine.protocols import Array

Surface = Callable[[Array], float]


class Probe(NamedTuple):
    """How a function changes one step either way along a line: NaN outside its domain."""

    step: float
    forward: float
    back: float

    @property
    def slope(self) -> float:
        """Per step."""
        return (self.forward - self.back) / 2

    @property
    def bend(self) -> float:
        """Minus the second derivative, per step squared."""
        return -(self.forward + self.back)

    @property
    def size(self) -> float:
        """The second-order change, or the change on the only side there is."""
        sides = [abs(side) for side in (self.forward, self.back) if not math.isnan(side)]
        return abs(self.bend) / 2 if len(sides) == 2 else max(sides, default=math.inf)

    @property
    def gain(self) -> float:
        """What a move to the top of the parabola would gain."""
        return self.slope**2 / (2 * self.bend) if self.bend > 0 else math.inf


def resolution(value: float) -> float:
    """A change of a log-likelihood far above its rounding error, and far below one nat."""
    return 5e-7 * math.sqrt(max(abs(value), 1e3))


def probe(surface: Surface, value: float, direction: Array, step: float) -> Probe:
    """`value` is the surface at zero."""
    forward, back = attempt(surface, step * direction), attempt(surface, -step * direction)
    return Probe(step, forward - value, back - value)


def calibrate(surface: Surface, value: float, direction: Array, step: float, size: float) -> Probe:
    """Search from `step` for a probe of about this `size`.

    If the surface ends first, the result is the longest probe that fell short. If it never changes,
    the result has the first step.
    """
    short, too_long, is_wall, first = None, math.inf, False, step
    for _ in range(_MOST_TRIALS):
        found = probe(surface, value, direction, step)
        if size / 4 < found.size < size * 4:
            return found
        if found.size == 0 and step > 1e33 * first:
            return Probe(first, 0.0, 0.0)
        newly_one_sided = short and math.isnan(found.bend) and not math.isnan(short.bend)
        if short and newly_one_sided and found.size < size and step > 8 * short.step:
            step = math.sqrt(step * short.step)  # the side that ended may have changed before that
            continue
        if found.size < size:
            short = found
        else:
            too_long, is_wall = step, math.isnan(found.bend)
        least = short.step if short else 0.0
        # An exponential, as from a logarithm near its limit, needs a narrower search than a wall.
        if too_long < (1.5 if is_wall else 1.003) * least:
            break
        step *= min(max(math.sqrt(size / (found.size + 1e-300)), 1e-3), 1e3)
        if least and too_long < math.inf and not 1.2 * least < step < too_long / 1.2:
            step = math.sqrt(least * too_long)
    return short or found


_MOST_TRIALS = 40


def curvature(surface: Surface, value: float, steps: Array) -> Array:
    """Minus the second derivatives along the rows of `steps`."""
    matrix = np.diag([probe(surface, value, step, 1.0).bend for step in steps])
    for i, j in zip(*np.triu_indices(len(steps), 1), strict=True):
        both = probe(surface, value, steps[i] + steps[j], 1.0)
        matrix[i, j] = matrix[j, i] = (both.bend - matrix[i, i] - matrix[j, j]) / 2
    return matrix
