"""The objective and Q as functions of local coordinates."""

from collections.abc import Collection
from typing import Any

import numpy as np

from latentia.engine import differences
from latentia.engine.calls import Passes, attempt, q_function
from latentia.engine.constraints import Chart
from latentia.engine.differences import Probe, Surface
from latentia.engine.protocols import Array


class Terrain:
    """Around the origin of `chart`, where the E-step gave `stats` and the objective `value`."""

    def __init__(self, passes: Passes, chart: Chart, stats: Any, value: float) -> None:
        self.passes, self.model, self.chart = passes, passes.model, chart
        self.stats, self.value, self.size = stats, value, differences.resolution(value)
        self.zero = np.zeros(len(chart.steps))
        self._seen = {self.zero.tobytes(): (stats, value)}

    def expect(self, offset: Array) -> tuple[Any, float]:
        """Passes along one coordinate are kept, since each is used several times."""
        key = (offset + 0.0).tobytes()
        if key in self._seen:
            return self._seen[key]
        result = self.passes.expect(self.chart.move(offset))
        if np.count_nonzero(offset) == 1:
            self._seen[key] = result
        return result

    def objective(self, offset: Array) -> float:
        return self.expect(offset)[1]

    def q(self, offset: Array) -> Surface:
        """Q, given the statistics at `offset`."""
        q = q_function(self.model, self.expect(offset)[0], self.chart.move(offset))
        return lambda other: q(self.chart.move(other))

    def slopes(self, offset: Array, steps: Array) -> Array:
        """Those of Q at `offset`, given the statistics there, along the rows of `steps`."""
        q = self.q(offset)
        return np.array([attempt(q, offset + s) - attempt(q, offset - s) for s in steps]) / 2

    def probe(self, direction: Array, step: float = 1.0) -> Probe:
        return differences.probe(self.objective, self.value, direction, step)

    def measure(self, direction: Array, guess: float) -> tuple[float, Probe]:
        """A step for derivatives along one coordinate, and a probe that shows the objective bend.

        Q sizes the step without a pass, if there is one. The probe is longer than that step only
        where nearly all the information is missing.
        """
        if hasattr(self.model, "q"):
            q = self.q(self.zero)
            fine = differences.calibrate(q, q(self.zero), direction, guess, self.size)
            found, guess = self.probe(direction, fine.step), fine.step
            if found.bend > self.size / 100:
                return guess, found
        found = differences.calibrate(self.objective, self.value, direction, guess, self.size)
        step = guess if hasattr(self.model, "q") else found.step
        self._forget(direction, (step, found.step))
        return step, found

    def information(self, steps: Array) -> Array:
        """Minus the second derivatives of the objective along the rows of `steps`."""
        if not hasattr(self.model, "q"):
            return differences.curvature(self.objective, self.value, steps)
        # Fisher's identity: the score is the gradient of Q where the statistics were taken.
        matrix = np.zeros((len(steps), len(steps)))
        for j, step in enumerate(steps):
            for sign in (1, -1) if np.isfinite(self.probe(step).bend) else ():
                matrix[:j, j] -= sign * self.slopes(sign * step, steps[:j]) / 2
        return matrix + matrix.T + np.diag([self.probe(step).bend for step in steps])

    def _forget(self, direction: Array, kept: Collection[float]) -> None:
        """Drop the statistics of trial steps: a model's may be as large as its data."""
        for key in list(self._seen):
            length = abs(np.frombuffer(key) @ direction)
            if length and length not in kept:
                del self._seen[key]
