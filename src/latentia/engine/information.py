"""The observed information at a maximum, and the directions in which there is none to be had."""

import math
from typing import Any

import numpy as np

from latentia.engine import differences, trees
from latentia.engine.calls import Passes, attempt, q_function
from latentia.engine.charts import chart_at
from latentia.engine.differences import Probe
from latentia.engine.protocols import Array

_WEAK = 1e-3  # an eigenvalue of the scaled information that has to be measured again
_FLAT = 1e-2  # and one that is nothing, even then
_SHORT_OF_THE_TOP = 0.05  # nats


class Information:
    """The shape of the objective around `params`.

    Attributes
    ----------
    steps : (p, size) array
        A small offset in the chart along each coordinate that is not on the boundary.
    blocked : (b, size) array
        One along each coordinate that is, pointing into the parameter space.
    root : (p, r) array
        The covariance is ``root @ root.T``, in units of `steps`.
    flat : (p, f) array
        Directions, in those units, along which the objective does not change.
    """

    def __init__(self, model: Any, data: Any, params: Any) -> None:
        self.model, self.passes = model, Passes(model, data)
        self.stats, self.value = self.passes.expect(params)
        if not math.isfinite(self.value):
            raise ValueError("There are no standard errors: the objective is not finite here.")
        self.chart = chart_at(self.passes, params, self.stats)
        self.origin = self.chart.origin
        self.stats, objective = self.passes.expect(self.origin)
        self._check_top(abs(objective - self.value))
        self.value, self.size = objective, differences.resolution(objective)
        self._seen: dict[bytes, tuple[Any, float]] = {}
        self._em_gain = self._gain_of_em()

        steps: list[Array] = []
        blocked: list[Array] = []
        for direction, guess in zip(np.eye(len(self.chart.steps)), self.chart.steps, strict=True):
            step, is_blocked = self._examine(direction, guess)
            (blocked if is_blocked else steps).append(step * direction)
        self.steps = np.reshape(steps, (len(steps), len(self.chart.steps)))
        self.blocked = np.reshape(blocked, (len(blocked), len(self.chart.steps)))
        self.root, self.flat = self._invert()

    def objective(self, offset: Array) -> float:
        return self._expect(offset)[1]

    def rate(self) -> float:
        """The largest eigenvalue of the EM map's Jacobian."""
        if not len(self.steps):
            return 0.0
        if not hasattr(self.model, "m_step"):
            q = self._q(np.zeros(len(self.chart.steps)))
            complete = -self._hessian(q, q(0 * self.steps[0]))
            least = 1 / np.linalg.eigvalsh(self.root.T @ complete @ self.root).max(initial=0)
            return 1.0 if self.flat.size else float(1 - least)

        def em_step(offset: Array) -> Any:
            return self.model.m_step(self._expect(offset)[0], self.chart.move(offset))

        moves, answers = (
            np.transpose([trees.flatten(fn(s)) - trees.flatten(fn(-s)) for s in self.steps])
            for fn in (self.chart.move, em_step)
        )
        units = abs(moves).max(axis=1, keepdims=True)
        real = units[:, 0] > 1e-12 * abs(trees.flatten(self.origin))
        if not np.isfinite(answers[real]).all():
            return math.nan
        jacobian = np.linalg.lstsq((moves / units)[real], (answers / units)[real], rcond=1e-5)[0]
        return float(abs(np.linalg.eigvals(jacobian)).max())

    def _expect(self, offset: Array) -> tuple[Any, float]:
        """Passes along one coordinate are kept, since each is used several times."""
        key = (offset + 0.0).tobytes()
        if key in self._seen:
            return self._seen[key]
        result = self.passes.expect(self.chart.move(offset))
        if np.count_nonzero(offset) == 1:
            self._seen[key] = result
        return result

    def _q(self, offset: Array) -> differences.Surface:
        """Q over the chart, given the statistics at `offset`."""
        stats = self._expect(offset)[0] if offset.any() else self.stats
        q = q_function(self.model, stats, self.chart.move(offset))
        return lambda other: q(self.chart.move(other))

    def _gain_of_em(self) -> float:
        if not hasattr(self.model, "m_step"):
            return 0.0
        return abs(self.passes.objective(self.model.m_step(self.stats, self.origin)) - self.value)

    def _examine(self, direction: Array, guess: float) -> tuple[float, bool]:
        """A step for one coordinate, and whether the estimate is on the boundary in it."""
        fine = None
        if hasattr(self.model, "q"):  # Q sizes the step without a pass over the data
            q = self._q(0 * direction)
            fine = differences.calibrate(q, q(0 * direction), direction, guess, self.size)
            found, guess = self._probe(direction, fine.step), fine.step
        if fine is None or not found.bend > self.size / 100:
            found = differences.calibrate(self.objective, self.value, direction, guess, self.size)
            is_flat = self._is_flat(direction, found)
            self._forget(direction, (found, fine))
            if is_flat:
                return self._flat_step(direction, guess), False
        if self._is_pressed(direction, found) or (fine is not None and math.isnan(fine.bend)):
            return -found.step if math.isnan(found.forward) or found.slope > 0 else found.step, True
        return (fine or found).step, False

    def _is_flat(self, direction: Array, found: Probe) -> bool:
        """Was there no change, or only one that comes from the sheer length of the step?"""
        sides = np.nan_to_num([found.forward, found.back])
        if abs(sides).max() < self.size / 1e3:
            return True
        # Rounding errors do not repeat, and a fall by the fourth power is no curvature.
        again = self._probe(direction, 0.999 * found.step)
        if abs(np.nan_to_num([again.forward, again.back]) - sides).max() > abs(sides).max() / 20:
            return True
        falls = sides.max() < -found.size / 4
        return bool(falls and self._probe(direction, found.step / 2).size < found.size / 8)

    def _probe(self, direction: Array, step: float) -> Probe:
        return differences.probe(self.objective, self.value, direction, step)

    def _forget(self, direction: Array, kept: tuple[Probe | None, ...]) -> None:
        """Drop the statistics of the trial steps: a model's may be as large as its data."""
        steps = [probe.step for probe in kept if probe is not None]
        for key in list(self._seen):
            length = abs(np.frombuffer(key) @ direction)
            if length and length not in steps:
                del self._seen[key]

    def _flat_step(self, direction: Array, step: float) -> float:
        """The objective sets no scale here, so any step that stays in the space will do."""
        for _ in range(20):
            if not math.isnan(self._probe(direction, 2 * step).bend):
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
        # The formula goes on rising past the limit, but EM knows better and stays.
        if found.bend <= 0:
            return abs(found.slope) > found.size
        return self._em_gain < 1e-3 * found.gain

    def _hessian(self, surface: differences.Surface, value: float) -> Array:
        bends = [differences.probe(surface, value, step, 1.0).bend for step in self.steps]
        return differences.hessian(surface, value, self.steps, np.array(bends))

    def _hessian_by_fisher(self) -> Array:
        """The score is the gradient of Q where the statistics were taken: 2p passes in all."""
        matrix = np.zeros((len(self.steps),) * 2)
        for j, step in enumerate(self.steps):
            for sign in (1, -1):
                q = self._q(sign * step)
                for i, other in enumerate(self.steps[:j]):
                    change = attempt(q, sign * step + other) - attempt(q, sign * step - other)
                    matrix[i, j] += sign * change / 4
        return matrix + matrix.T - np.diag([self._probe(step, 1.0).bend for step in self.steps])

    def _invert(self) -> tuple[Array, Array]:
        if hasattr(self.model, "q"):
            information = -self._hessian_by_fisher()
        else:
            information = -self._hessian(self.objective, self.value)
        if not np.isfinite(information).all():
            raise ValueError("There are no standard errors: the objective is not smooth here.")
        values, axes = np.linalg.eigh(information)
        strong = values > _WEAK * 2 * self.size
        root, weak = axes[:, strong] / np.sqrt(values[strong]), axes[:, ~strong]
        slopes = np.array([self._probe(step, 1.0).slope for step in self.steps])
        self._check_top(np.sum((slopes @ root) ** 2) / 2)
        return self._measure_again(root, weak) if weak.size else (root, weak)

    def _measure_again(self, root: Array, weak: Array) -> tuple[Array, Array]:
        """Tell strong correlation from a ridge, with steps long enough to see the difference."""
        size = 100 * self.size
        curved, flat = [], []
        for axis in weak.T:
            direction = axis @ self.steps
            found = differences.calibrate(self.objective, self.value, direction, 30, size)
            # A straight line leaves a curved ridge by the square, and so falls by the fourth power.
            half = self._probe(direction, found.step / 2)
            if not (found.size > size / 4 and 0.8 < 4 * half.bend / found.bend < 1.25):
                flat.append(axis)
            elif found.bend < 0:
                raise ValueError("There are no standard errors: this is a saddle, not a maximum.")
            else:
                self._check_top(found.gain)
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
                self._probe((left[:, i] + sign * right[:, j]) @ self.steps, math.sqrt(self.size))
                for sign in (1, -1)
            )
            matrix[i, j] = (together.bend - apart.bend) / (4 * self.size)
        return np.nan_to_num(matrix)

    def _check_top(self, gain: float) -> None:
        if not gain < _SHORT_OF_THE_TOP:
            raise ValueError(
                f"There are no standard errors: these parameters are about {gain:.2g} nats short "
                "of a maximum for this data. Fit to convergence; if the fit did converge, give the "
                "model a coordinates method that states its constraints."
            )
