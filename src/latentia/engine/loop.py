"""The one loop: it records the objective, checks that it rises, and stops."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum
from itertools import islice
from typing import Any, Generic

import numpy as np

from latentia.engine.methods import SQUAREM
from latentia.engine.protocols import Array, Method, Model, P, Step

# Relative changes of the objective: one that is rounding alone, and a fall that is real.
_ROUNDING = 4e-16
_REAL_FALL = 1e-8


class Status(StrEnum):
    """Why a fit stopped."""

    CONVERGED = "converged"
    MAX_ITER = "max_iter"
    DEGENERATE = "degenerate"
    DECREASED = "decreased"


@dataclass(frozen=True)
class Fit(Generic[P]):
    """The last iterate. `history` has the objective after each iteration."""

    params: P
    objective: float
    history: Array
    status: Status
    passes: int


def fit(
    model: Model[P, Any],
    data: Any,
    start: P,
    *,
    method: Method = SQUAREM(),  # noqa: B008 (immutable)
    tol: float = 1e-8,
    max_iter: int = 10_000,
    callback: Callable[[int, Step], object] | None = None,
) -> Fit[P]:
    """Climb from `start` to a local maximum of the model's objective.

    Parameters
    ----------
    model : Model
        Anything with an ``e_step`` and an ``m_step``.
    data : Data or object
        Anything that is not a `Data` reaches ``e_step`` whole.
    start : object
        The first parameters.
    method : Method
        `SQUAREM`, `EM`, or another of this package's methods.
    tol : float
        Stop when the estimated remaining gain is below this, twice in a row. With 0, run
        `max_iter` iterations.
    max_iter : int
        The most iterations to run.
    callback : callable, optional
        Called after each iteration with its number and its `Step`.
    """
    monotone = getattr(model, "monotone", True)
    steps = method(model, data, start)
    step = next(steps)
    history = [float(step.objective)]
    status, last_gain, was_close = Status.MAX_ITER, 0.0, False
    for step in islice(steps, max_iter if math.isfinite(history[0]) else 0):
        history.append(float(step.objective))
        if callback is not None:
            callback(len(history) - 1, step)
        gain, size = history[-1] - history[-2], max(abs(history[-1]), 1.0)
        if not math.isfinite(gain):
            break
        if step.horizon == math.inf:
            continue
        if monotone and gain < -max(_REAL_FALL * size, tol):
            status = Status.DECREASED
        close = _remaining(abs(gain), last_gain, step.horizon) < tol
        if tol > 0 and status is Status.DECREASED:
            break
        if tol > 0 and ((close and was_close) or abs(gain) <= _ROUNDING * size):
            status = Status.CONVERGED
            break
        last_gain, was_close = abs(gain), close
    if not math.isfinite(history[-1]):
        status = Status.DEGENERATE
    return Fit(step.params, history[-1], np.array(history[1:]), status, step.passes)


def _remaining(gain: float, last_gain: float, horizon: float | None) -> float:
    """The gain from the previous iterate to the limit, by Aitken's rule if no horizon is given."""
    if horizon is not None:
        return gain * horizon
    return gain / (1 - gain / last_gain) if gain < last_gain else math.inf
