"""The observed information at a maximum, and the directions in which there is none to be had."""

import math
from typing import Any

import numpy as np

from latentia.engine import differences, trees
from latentia.engine.calls import Passes, attempt
from latentia.engine.constraints import chart_at
from latentia.engine.differences import Probe
from latentia.engine.local_objective import Terrain
from latentia.engine.protocols import Array
from latentia.engine.step_limits import Walls

_WEAK = 1e-3  # an eigenvalue of the scaled information that has to be measured again
_FLAT = 1e-2  # and one that is nothing, even then
_SHORT_OF_THE_TOP = 0.05  # nats


class Information(Terrain):
    """The shape of the objective around `params`, a maximum.

    Attributes
    ----------
    steps : (p, size) array
        A small offset in the chart along each coordinate that is not on the boundary.
    blocked : (b, size) array
        One along each coordinate that is, pointing inwards.
    """

    def __init__(self, model: Any, data: Any, params: Any) -> None:
        passes = Passes(model, data)
        stats, value = passes.expect(params)
        if not math.isfinite(value):
            raise ValueError("The objective is not finite at these parameters.")
        chart = chart_at(passes, params, stats)
        self.origin = chart.origin
        super().__init__(passes, chart, *passes.expect(self.origin))
        self._em_gain = 0.0
        if hasattr(model, "m_step"):
            self._em_gain = passes.objective(model.m_step(self.stats, self.origin)) - self.value
        _check_top(max(abs(self.value - value), self._em_gain))

        offsets = np.eye(len(chart.steps))
        is_blocked = np.zeros(len(offsets), bool)
        for index, guess in enumerate(chart.steps):
            step, is_blocked[index] = self._examine(offsets[index], guess)
            offsets[index] *= step
        self.steps, self.blocked = offsets[~is_blocked], offsets[is_blocked]

    def invert(self) -> tuple[Array, Array]:
        """A square root (p, r) of the covariance, and the directions (p, p - r) of any ridges.

        Both are in units of `steps`.
        """
        information = self.information(self.steps)
        if not np.isfinite(information).all():
            raise ValueError("The objective is not smooth at these parameters.")
        values, axes = np.linalg.eigh(information.reshape(len(self.steps), len(self.steps)))
        strong = values > _WEAK * 2 * self.size
        root, weak = axes[:, strong] / np.sqrt(values[strong]), axes[:, ~strong]
        slopes = np.array([self.probe(step).slope for step in self.steps])
        _check_top(np.sum((slopes @ root) ** 2) / 2)
        return self._measure_again(root, weak) if weak.size else (root, weak)

    def rate(self) -> float:
        """The largest eigenvalue of the EM map's Jacobian."""
        if not len(self.steps):
            return 0.0
        if hasattr(self.model, "m_step"):
            jacobian = self._jacobian_of_em()
        elif hasattr(self.model, "q"):
            q = self.q(self.zero)
            complete = differences.curvature(q, q(self.zero), self.steps)
            missing = complete - self.information(self.steps)
            jacobian = np.linalg.lstsq(complete, missing, rcond=1e-5)[0]
        else:
            return math.nan
        return abs(np.linalg.eigvals(jacobian)).max() if np.isfinite(jacobian).all() else math.nan

    def _jacobian_of_em(self) -> Array:
        def em_step(offset: Array) -> Any:
            stepped = self.model.m_step(self.expect(offset)[0], self.chart.move(offset))
            return trees.aligned(stepped, self.origin)

        moves, answers = (
            np.transpose([trees.flatten(fn(s)) - trees.flatten(fn(-s)) for s in self.steps])
            for fn in (self.chart.move, em_step)
        )
        units = abs(moves).max(axis=1, keepdims=True)
        real = units[:, 0] > 1e-13 * abs(trees.flatten(self.origin))
        return np.linalg.pinv((moves / units)[real], rcond=1e-5) @ (answers / units)[real]

    def _examine(self, direction: Array, guess: float) -> tuple[float, bool]:
        """A step for one coordinate, and whether the estimate is on the boundary in it."""
        step, found = self.measure(direction, guess)
        searched = not hasattr(self.model, "q") or found.step != step or not found.bend > 0
        offset = direction * found.step
        if searched and (self._is_flat(direction, found) or self._is_idle_share(offset)):
            return self._flat_step(direction, step if hasattr(self.model, "q") else guess), False
        if self._is_pressed(direction, found) or self._is_absorbed(direction, found):
            is_outwards = math.isnan(found.forward) or found.slope > 0
            return -found.step if is_outwards else found.step, True
        return step, False

    def _is_flat(self, direction: Array, found: Probe) -> bool:
        """Was there no change, or only one that comes from the sheer length of the step?"""
        sides = np.nan_to_num([found.forward, found.back])
        if abs(sides).max() < self.size / 1e3:
            return True
        # Rounding errors do not repeat, and a fall by the fourth power is no curvature.
        again = self.probe(direction, 0.99999 * found.step)
        if abs(np.nan_to_num([again.forward, again.back]) - sides).max() > abs(sides).max() / 20:
            return True
        falls = sides.max() < -found.size / 4
        return bool(falls and self.probe(direction, found.step / 2).size < found.size / 8)

    def _flat_step(self, direction: Array, step: float) -> float:
        """The objective sets no scale here, so any step that stays in the space will do."""
        for _ in range(20):
            if not math.isnan(self.probe(direction, 2 * step).bend):
                break
            step /= 10
        return step

    def _is_pressed(self, direction: Array, found: Probe) -> bool:
        """Does the objective keep rising up to a limit of the space?"""
        if math.isnan(found.bend):
            return True
        if max(found.forward, found.back) < -found.size / 4:
            return False
        uphill = math.copysign(found.step, found.slope) * direction
        far, farther = (attempt(self.objective, uphill * times) for times in (30, 60))
        if (
            math.isnan(far) or abs(farther - far) < found.size / 10
        ):  # a wall, or a limit at infinity
            return True
        # The formula may go on rising past the limit, where EM knows better and stays.
        walls = Walls(self.chart.move(-uphill))
        is_near = not walls.hold(trees.flatten(self.chart.move(30 * uphill)))
        if not (is_near or hasattr(self.model, "coordinates")):
            return False
        if found.bend <= 0:
            return abs(found.slope) > found.size
        return abs(self._em_gain) < 1e-3 * found.gain

    def _is_idle_share(self, offset: Array) -> bool:
        """Did the objective change only far outside (0, 1), for a share that EM leaves alone?"""
        if not hasattr(self.model, "m_step") or hasattr(self.model, "coordinates"):
            return False
        values = trees.flatten(self.origin)
        reach = attempt(lambda: abs(trees.flatten(self.chart.move(offset)) - values).max())
        if not reach > 1:
            return False
        moved = trees.flatten(self.chart.move(offset)) != values
        change = trees.flatten(self.model.m_step(self.stats, self.origin)) - values
        return bool((abs(change) < 1e-6 * np.minimum(values, 1 - values))[moved].all())

    def _is_absorbed(self, direction: Array, found: Probe) -> bool:
        """Is an entry next to a zero from which EM never escapes, as a standard deviation can be?

        The objective is then symmetric about the limit, so it shows no slope.
        """
        if not hasattr(self.model, "m_step"):
            return False
        offset = found.step * direction
        values, moved = trees.flatten(self.origin), trees.flatten(self.chart.move(offset))
        near = abs(values) < 10 * abs(moved - values)
        if not near.any():
            return False
        stepped = self.model.m_step(self.expect(offset)[0], self.chart.move(offset))
        change = trees.flatten(trees.aligned(stepped, self.origin)) - moved
        return bool((abs(change) < 1e-3 * abs(moved))[near].any() and self._stays(near))

    def _stays(self, entries: Array) -> bool:
        """Set to zero, does one of these entries remain exactly there after an EM step?"""

        def least(values: Array) -> float:
            params = trees.unflatten(values, self.origin)
            stepped = self.model.m_step(self.passes.expect(params)[0], params)
            return abs(trees.flatten(trees.aligned(stepped, self.origin))[entries]).min()

        return attempt(least, np.where(entries, 0.0, trees.flatten(self.origin))) == 0

    def _measure_again(self, root: Array, weak: Array) -> tuple[Array, Array]:
        """Tell strong correlation from a ridge, with steps long enough to see the difference."""
        size = 100 * self.size
        curved, flat = [], []
        for axis in weak.T:
            direction = axis @ self.steps
            found = differences.calibrate(self.objective, self.value, direction, 30, size)
            # A straight line leaves a curved ridge by the square, and so falls by the fourth power.
            half = self.probe(direction, found.step / 2)
            if not (found.size > size / 4 and 0.8 < 4 * half.bend / found.bend < 1.25):
                flat.append(axis)
            elif found.bend < 0:
                raise ValueError("These parameters are a saddle, not a maximum.")
            else:
                _check_top(found.gain)
                curved.append(axis * found.step / math.sqrt(found.bend))
        suspects = np.reshape(curved, (len(curved), len(root))).T
        # An axis that is a little off a straight ridge owes all its curvature to the strong ones.
        shared = self._between(root, suspects)
        values, axes = np.linalg.eigh(self._between(suspects, suspects) - shared.T @ shared)
        own, real = (suspects - root @ shared) @ axes, values > _FLAT
        ridges = np.column_stack([own[:, ~real], *flat])
        root = np.hstack([root, own[:, real] / np.sqrt(values[real])])
        return root, ridges / np.linalg.norm(ridges, axis=0)

    def _between(self, left: Array, right: Array) -> Array:
        """The information between two sets of directions, each a standard error long."""
        matrix = np.zeros((left.shape[1], right.shape[1]))
        for i, j in np.ndindex(matrix.shape):
            together, apart = (
                self.probe((left[:, i] + sign * right[:, j]) @ self.steps, math.sqrt(self.size))
                for sign in (1, -1)
            )
            matrix[i, j] = (together.bend - apart.bend) / (4 * self.size)
        return np.nan_to_num(matrix)


def on_a_ridge(slopes: Array, ridges: Array) -> Array:
    """Which quantities change along a ridge? Each has a row of `slopes`, in units of the steps."""
    return np.linalg.norm(slopes @ ridges, axis=1) > 1e-3 * np.linalg.norm(slopes, axis=1)


def _check_top(gain: float) -> None:
    if not gain < _SHORT_OF_THE_TOP:
        raise ValueError(
            f"These parameters are not a maximum for this data: a step gains {gain:.2g} nats. Fit "
            "to convergence. If the fit did converge, state the model's constraints in a "
            "coordinates method."
        )
