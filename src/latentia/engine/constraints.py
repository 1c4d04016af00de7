"""Local coordinates: the ways in which parameters can move and still obey their constraints.

A model need not declare its constraints, because its M-step obeys them whatever the statistics.
So nudging the statistics shows which entries are free, which are fixed, and which follow others.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.linalg import qr

from latentia.engine import differences, trees
from latentia.engine.calls import Passes, attempt, q_function
from latentia.engine.mstep_jacobian import Nudges
from latentia.engine.protocols import Array
from latentia.engine.rules import Rules

_DEPENDENT = 1e-6  # the sine of the angle between an entry's responses and those of the others


@dataclass(frozen=True)
class Chart:
    """`move(offset)` is a nearby point of the model's space, and `after(offset)` a chart there."""

    move: Callable[[Array], Any]
    after: Callable[[Array], "Chart"]
    steps: Array  # for each coordinate, a first guess at a small offset
    clipped: Array | bool = False  # the flattened entries that the M-step holds at a limit
    curved: bool = False  # if so, the origin is one M-step on from the parameters given

    @property
    def origin(self) -> Any:
        return self.move(np.zeros(len(self.steps)))


def chart_at(passes: Passes, params: Any, stats: Any) -> Chart:
    """The model's own coordinates if it has them, or else those that its M-step or Q implies."""
    model = passes.model
    if hasattr(model, "coordinates"):
        return _declared(model, params)
    if hasattr(model, "m_step"):
        return _discovered(passes, params, stats)
    values, q = trees.flatten(params), q_function(model, stats, params)

    def binds(group: Array) -> bool:
        """Probabilities enter Q through their logarithms, so every doubling adds the same."""
        doubled = np.where(np.isin(np.arange(len(values)), group), 2.0, 1.0)
        one, two, four = (
            attempt(lambda v: q(trees.unflatten(v, params)), values * doubled**power)
            for power in range(3)
        )
        return abs(four - 2 * two + one) < 1e-6 * (two - one)

    rules = Rules.find(params, binds)
    return _linear(values, params, np.eye(len(values))[rules.free(len(values))], rules)


def _declared(model: Any, params: Any) -> Chart:
    size, move = model.coordinates(params)
    return Chart(move, lambda offset: _declared(model, move(offset)), np.full(size, 1e-3))


def _linear(values: Array, like: Any, basis: Array, rules: Rules) -> Chart:
    """Each row of `basis` has a 1 in the entry that it moves."""

    def moved(offset: Array) -> Array:
        return rules.enforce(values + offset @ basis)

    return Chart(
        lambda offset: trees.unflatten(moved(offset), like),
        lambda offset: _linear(moved(offset), like, basis, rules),
        _first_steps(values[(basis == 1).argmax(axis=1)]),
    )


def _discovered(passes: Passes, params: Any, stats: Any) -> Chart:
    landed = passes.model.m_step(stats, params)
    values = trees.flatten(landed)
    later_stats, objective = passes.expect(landed)

    def is_peak(entry: int, tidy: Callable[[Array], Array]) -> bool:
        """Is the objective at its top in this entry alone?"""
        found = differences.calibrate(
            lambda offset: passes.objective(trees.unflatten(tidy(values + offset), landed)),
            objective,
            np.arange(len(values)) == entry,
            _first_steps(values)[entry],
            differences.resolution(objective),
        )
        return found.bend > differences.resolution(objective) / 4 and found.gain < 1e-5

    # An M-step that divides by a known total keeps a sum of one only for real statistics.
    rules = Rules.find(landed, lambda group: not all(is_peak(i, np.asarray) for i in group))
    nudges = Nudges.measure(passes.model, stats, params, rules)
    # Statistics that are not numbers cannot be nudged, so other signs of freedom count too.
    moving = trees.flatten(passes.model.m_step(later_stats, landed)) != values
    still = [entry for entry in rules.free(len(values)) if not nudges.responses[entry].any()]
    loose = [
        entry
        for entry in still
        if not nudges.passes_through(entry) and (moving[entry] or is_peak(entry, rules.enforce))
    ]
    clipped = nudges.movable(np.setdiff1d(still, loose).astype(int))
    leaders, basis = _tangent(nudges.responses, rules.free(len(values)))
    extra = np.eye(len(values))[loose]
    if nudges.bend(leaders, basis):
        return replace(_curved(nudges, landed, extra), clipped=clipped)
    given = trees.flatten(trees.aligned(params, landed))
    return replace(_linear(given, landed, np.vstack([basis, extra]), rules), clipped=clipped)


def _curved(nudges: Nudges, like: Any, extra: Array) -> Chart:
    """Move the statistics, and let the M-step keep the parameters on their curved set."""
    leaders, _ = _tangent(nudges.responses, nudges.rules.free(len(nudges.responses)))
    rows, columns = _balance(nudges.responses[leaders])
    inverse = np.linalg.pinv(nudges.responses[leaders] / rows / columns)
    to_nudges = np.where(abs(inverse) > 1e-10, inverse, 0.0) / rows.T / columns.T
    values, n = trees.flatten(like), len(leaders)

    def move(offset: Array) -> Any:
        moved = nudges.solve(to_nudges @ offset[:n])
        loose = extra.any(axis=0)
        moved[loose] = (values + offset[n:] @ extra)[loose]
        return trees.unflatten(nudges.rules.enforce(moved), like)

    def after(offset: Array) -> Chart:
        return _curved(nudges.after(to_nudges @ offset[:n]), move(offset), extra)

    steps = _first_steps(np.concatenate([values[leaders], extra @ values]))
    return Chart(move, after, steps, curved=True)


def _tangent(responses: Array, candidates: Array) -> tuple[Array, Array]:
    """A largest set of independent entries, and how all entries follow each of them."""
    candidates = candidates[responses[candidates].any(axis=1)]
    if not len(candidates):
        return candidates, np.zeros((0, len(responses)))
    rows, columns = _balance(responses[candidates])
    balanced = responses[candidates] / rows / columns
    triangle, order = qr(balanced.T, mode="r", pivoting=True)
    chosen = np.sort(order[: np.count_nonzero(abs(triangle.diagonal()) > _DEPENDENT)])
    shares = np.linalg.lstsq(balanced[chosen].T, balanced.T)[0]
    shares[abs(shares) < _DEPENDENT] = 0
    shares[:, chosen] = np.eye(len(chosen))
    basis = np.zeros((len(chosen), len(responses)))
    basis[:, candidates] = shares * rows.T / rows[chosen]
    return candidates[chosen], basis


def _balance(matrix: Array) -> tuple[Array, Array]:
    """Divisors for the rows and the columns, which take the units out of a matrix."""
    rows = abs(matrix).max(axis=1, keepdims=True)
    columns = abs(matrix / rows).max(axis=0, keepdims=True)
    return rows, np.where(columns > 0, columns, 1.0)


def _first_steps(values: Array) -> Array:
    return np.where(abs(values) > 1e-30, 1e-4 * abs(values), 1e-6)
