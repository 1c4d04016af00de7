"""Standard errors of a mixture or a hidden Markov model, from the engine's observed information."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from latentia.engine import Array, Data, differences
from latentia.engine.calls import quietly
from latentia.engine.information import Information, on_a_ridge
from latentia.families.local_coordinates.patch import Patch
from latentia.models.coordinates import FIRST_STEP, whole_patch

MOST_PARAMETERS = 2000
MOST_PARAMETERS_WITHOUT_Q = 200  # they take p squared passes
_LONGEST_STEP = 0.2

Report = Callable[[Any], Array]  # from parameters to the numbers that users see


class Spread(NamedTuple):
    """For each reported number. An error is 0 if fixed, NaN on the boundary, or else infinite
    if undetermined. `root @ root.T` is the covariance of the entries `varying`.
    """

    errors: Array
    varying: Array
    root: Array
    passes: int


class NotAMaximumError(ValueError):
    """The curvature says nothing here."""


def measure(model: Any, params: Any, data: Data, worth: float, report: Report) -> Spread:
    """By the delta method. A unit of weight is `worth` that many rows."""
    charted = _Charted(model, worth)
    _check_size(model.n_parameters(params), hasattr(charted, "q"))
    with quietly():
        try:
            charted.patch = patch = whole_patch(model, params, data, worth)
            information = _Information(charted, data, params)
            root, ridges = information.invert()
        except ValueError as error:
            raise NotAMaximumError(str(error).split(". ")[0].rstrip(".")) from None
        boundary = report(patch.released) != report(params)
        varying, slopes = _slopes(lambda offset: report(patch.move(offset)), information.steps)
    root, errors = slopes @ root, np.zeros(len(boundary))
    errors[varying] = np.where(on_a_ridge(slopes, ridges), np.inf, np.linalg.norm(root, axis=1))
    errors[boundary] = np.nan
    return Spread(errors, varying, root, information.passes.count + 1)


def on_the_boundary(model: Any, params: Any, data: Data, worth: float, report: Report) -> Array:
    """Which of the reported numbers are there."""
    with quietly():
        return report(whole_patch(model, params, data, worth).released) != report(params)


def _check_size(size: int, has_q: bool) -> None:
    if size > (limit := MOST_PARAMETERS if has_q else MOST_PARAMETERS_WITHOUT_Q):
        reason = "" if has_q else " when a family has no q method"
        raise ValueError(
            f"This model has {size:,} parameters, and standard errors are limited to "
            f"{limit:,}{reason}. Use bootstrap."
        )


def _slopes(reported: Callable[[Array], Array], steps: Array) -> tuple[Array, Array]:
    """The entries that any step changes, and their changes (entries, steps).

    Most entries may be structural zeros, so the whole matrix is never held.
    """
    changes, varying = [], np.zeros(0, np.intp)
    for step in steps:
        forward, back = reported(step), reported(-step)
        moved = np.flatnonzero(forward != back)
        changes.append((moved, (forward - back)[moved] / 2))
        varying = np.union1d(varying, moved)
    slopes = np.zeros((len(varying), len(steps)))
    for column, (moved, change) in enumerate(changes):
        slopes[varying.searchsorted(moved), column] = change
    return varying, slopes


class _Charted:
    """The model as the engine asks for it, with its objective in nats of real rows."""

    patch: Patch

    def __init__(self, model: Any, worth: float) -> None:
        self.model, self.worth, self.m_step = model, worth, model.m_step
        if hasattr(model, "q"):
            self.q = lambda params, stats, at: worth * model.q(params, stats, at)

    def e_step(self, params: Any, batch: Any) -> tuple[Any, float]:
        stats, log_likelihood = self.model.e_step(params, batch)
        return stats, self.worth * log_likelihood

    def log_prior(self, params: Any) -> float:
        return self.worth * self.model.log_prior(params)

    def coordinates(self, params: Any) -> tuple[int, Callable[[Array], Any]]:
        return self.patch.size, self.patch.move


class _Information(Information):
    """Here the boundary is known beforehand, and the gradient of Q has a closed form."""

    def slopes(self, offset: Array, steps: Array) -> Array:
        """No coordinate is blocked, so `steps` is the top of a diagonal matrix."""
        score = self.model.worth * self.model.patch.score(offset, self.expect(offset)[0])
        return steps.diagonal() * score[: len(steps)]

    def _examine(self, direction: Array, guess: float) -> tuple[float, bool]:
        surface = self.q(self.zero) if hasattr(self.model, "q") else self.objective
        found = differences.calibrate(surface, surface(self.zero), direction, FIRST_STEP, self.size)
        return min(found.step, _LONGEST_STEP) if found.size else _LONGEST_STEP, False
