"""Climbing in float32 for as long as the gains stand clear of its rounding."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from latentia.engine import Data, Method, Step

NOISE = 1e-7  # per row, in a log-likelihood from float32 products


@dataclass(frozen=True)
class CoarseFirst:
    """`method` on the `coarse` rows until a step gains `least_gain` or less, then on the exact."""

    method: Method
    coarse: Data
    least_gain: float

    def __call__(self, model: Any, data: Any, params: Any) -> Iterator[Step]:
        last = -math.inf
        for step in self.method(model, self.coarse, params):
            gain, last = step.objective - last, step.objective
            if not gain > self.least_gain:
                break
            yield step if gain > 0 else step._replace(horizon=math.inf)
        for number, exact in enumerate(self.method(model, data, step.params)):
            # Objectives from the two precisions say nothing about each other.
            horizon = exact.horizon if number else math.inf
            yield exact._replace(passes=step.passes + exact.passes, horizon=horizon)
