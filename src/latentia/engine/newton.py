"""Methods that take Newton steps: on Q, or on the objective itself."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from typing import Any

import numpy as np

from latentia.engine import differences, trees
from latentia.engine.calls import Passes, attempt, q_function, quietly, require
from latentia.engine.constraints import Chart, chart_at
from latentia.engine.differences import Probe, Surface
from latentia.engine.local_objective import Terrain
from latentia.engine.methods import SQUAREM
from latentia.engine.protocols import Array, Method, Step
from latentia.engine.step_limits import Walls


@dataclass(frozen=True)
class NumericalEM:
    """EM for a model with `q` and no M-step: Q is climbed by up to `newton_steps` Newton steps.

    Each is halved until Q rises, so this is a generalized EM. None of them passes over the data.
    """

    newton_steps: int = 30
    climbs_q = True

    def __call__(self, model: Any, data: Any, params: Any) -> Iterator[Step]:
        require(model, ("e_step", "q"), type(self).__name__)
        passes = Passes(model, data)
        stats, objective = passes.expect(params)
        yield Step(params, objective, passes.count)
        with quietly():
            chart = chart_at(passes, params, stats)
        while True:
            q = q_function(model, stats, params)
            with quietly():
                for _ in range(self.newton_steps):
                    chart, gain = _climb(q, chart)
                    # What Newton's method leaves is about the square of what it just gained.
                    if not gain > 1e-4:
                        break
            params = chart.origin
            stats, objective = passes.expect(params)
            yield Step(params, objective, passes.count)


@dataclass(frozen=True)
class EMGradient(NumericalEM):
    """The EM gradient algorithm (Lange, 1995): one safeguarded Newton step on Q."""

    newton_steps: int = 1


@dataclass(frozen=True)
class Newton:
    """Newton-Raphson on the objective, which converges fast but costs many passes an iteration.

    With p free parameters that is about 2p if the model has a `q`, and p squared if not. Steps
    turn uphill where the objective is not concave, are halved until it rises, and give way to EM
    for a while when that gains more.

    Parameters
    ----------
    after : Method, optional
        Runs first, until one of its steps gains less than `switch` nats. Newton's method finishes.
    """

    after: Method | None = None
    switch: float = 1e-2

    def __call__(self, model: Any, data: Any, params: Any) -> Iterator[Step]:
        has_coordinates = hasattr(model, "q") or hasattr(model, "coordinates")
        require(model, ("e_step",) if has_coordinates else ("e_step", "m_step"), "Newton")
        passes, last = Passes(model, data), -math.inf
        for early in self.after(model, data, params) if self.after else ():
            yield early
            params, passes.count = early.params, early.passes
            if abs(early.objective - last) < self.switch:
                break
            last = early.objective
        stats, objective = passes.expect(params)
        if self.after is None:
            yield Step(params, objective, passes.count)
        chart = None
        while True:
            began = passes.count
            with quietly():
                chart = _newton_raphson(passes, chart or chart_at(passes, params, stats))
            leap_stats, leap_objective = passes.expect(chart.origin)
            cost, steps = passes.count - began, _safe_steps(passes, params)
            step = next(steps, None)
            if step is None or not step.objective > leap_objective + 1e-13 * abs(leap_objective):
                params, stats = chart.origin, leap_stats
                yield Step(params, leap_objective, passes.count, 1.0)
                continue
            # EM did better, so it gets as many passes as Newton's method has just had.
            for _ in range(cost // 2):
                yield step
                step = next(steps)
            yield step
            params, chart = step.params, None
            stats = passes.expect(params)[0]


def _safe_steps(passes: Passes, params: Any) -> Iterator[Step]:
    """The steps of the quickest EM that suits the model, if any does, with their passes counted."""
    model, used = passes.model, 0
    if hasattr(model, "m_step") or hasattr(model, "q"):
        method = SQUAREM() if hasattr(model, "m_step") else EMGradient()
        for step in islice(method(model, passes.data, params), 1, None):
            passes.count, used = passes.count + step.passes - used, step.passes
            yield step._replace(passes=passes.count)


def _climb(q: Callable[[Any], float], chart: Chart) -> tuple[Chart, float]:
    """The chart after one Newton step on `q`, and the gain."""

    def surface(offset: Array) -> float:
        return q(chart.move(offset))

    value, axes = q(chart.origin), np.eye(len(chart.steps))
    probes = [
        differences.calibrate(surface, value, axis, guess, differences.resolution(value))
        for axis, guess in zip(axes, chart.steps, strict=True)
    ]
    direction = _direction(surface, value, probes, partial(differences.curvature, surface, value))
    offset, gain = _backtrack(surface, value, direction)
    return _advance(chart, offset, probes), gain


def _newton_raphson(passes: Passes, chart: Chart) -> Chart:
    terrain = Terrain(passes, chart, *passes.expect(chart.origin))
    probes = [
        terrain.probe(axis, terrain.measure(axis, guess)[0])
        for axis, guess in zip(np.eye(len(chart.steps)), chart.steps, strict=True)
    ]
    walls = Walls(chart.origin)
    is_walled = not (hasattr(passes.model, "coordinates") or hasattr(passes.model, "to_vector"))

    def surface(offset: Array) -> float:
        if is_walled and not walls.hold(trees.flatten(chart.move(offset))):
            return math.nan
        if hasattr(passes.model, "q") and math.isnan(attempt(terrain.q(terrain.zero), offset)):
            return math.nan
        return terrain.objective(offset)

    direction = _direction(surface, terrain.value, probes, terrain.information)
    return _advance(chart, _backtrack(surface, terrain.value, direction)[0], probes)


def _direction(
    surface: Surface, value: float, probes: list[Probe], curvature: Callable[[Array], Array]
) -> Array:
    """Newton's step. A coordinate next to a limit would cut it short, so that moves by itself."""
    steps = np.diag([probe.step for probe in probes])
    free = np.array([math.isfinite(probe.bend) for probe in probes], bool)
    direction = np.zeros(len(probes))
    for step in steps[~free]:
        offset, gain = _backtrack(surface, value, -step)
        direction += offset if gain > 0 else _backtrack(surface, value, step)[0]
    if free.any():
        values, axes = np.linalg.eigh(np.nan_to_num(curvature(steps[free])))
        pulls = np.array([probe.slope for probe in probes])[free] @ axes
        # Absolute values turn the step uphill; the floor keeps it finite along a ridge.
        bends = np.maximum(abs(values), 1e-6 * abs(values).max() + 1e-300)
        direction += axes @ (pulls / bends) @ steps[free]
    return direction


def _backtrack(surface: Surface, value: float, direction: Array) -> tuple[Array, float]:
    """The longest of the step and its halves that raises the surface, and by how much."""
    for halvings in range(30):
        offset = direction / 2**halvings
        gain = attempt(surface, offset) - value
        if gain > 0:
            return offset, gain
        if abs(gain) < 1e-14 * abs(value):
            break
    return np.zeros(len(direction)), 0.0


def _advance(chart: Chart, offset: Array, probes: list[Probe]) -> Chart:
    """The steps that suited this point are the first guesses at the next."""
    moved = chart.after(offset)
    if moved.curved:  # it may have chosen other entries to lead
        return moved
    return replace(moved, steps=np.array([probe.step for probe in probes]))
