"""The ways in which the engine calls a model."""

import inspect
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

import numpy as np

from latentia.engine.protocols import Data, Model, P, S

T = TypeVar("T")

# What a model raises when it is handed parameters outside its space.
INVALID = (ArithmeticError, ValueError, AssertionError)


def require(model: Any, names: tuple[str, ...], user: str) -> None:
    for name in names:
        if not hasattr(model, name):
            raise TypeError(f"{type(model).__name__} has no {name} method, which {user} needs.")


def total(data: Any, fn: Callable[[Any], T]) -> T:
    """Make one pass over the data, adding up `fn` of each batch."""
    return data.sum(fn) if isinstance(data, Data) else fn(data)


def with_prior(model: Any, params: Any, value: Any) -> Any:
    return value + model.log_prior(params) if hasattr(model, "log_prior") else value


def expect(model: Model[P, S], data: Any, params: P) -> tuple[S, Any]:
    """The E-step: the expected statistics, and the objective at `params`."""
    stats, log_likelihood = total(data, partial(model.e_step, params))
    return stats, with_prior(model, params, log_likelihood)


def q_function(model: Any, stats: Any, at: Any) -> Callable[[Any], float]:
    """What an M-step climbs, given the statistics from `at`: Q, plus any log-prior."""
    arguments = list(inspect.signature(model.q).parameters)
    given = (stats, at) if arguments[2:3] == ["at"] else (stats,)
    return lambda params: float(with_prior(model, params, model.q(params, *given)))


def quietly() -> np.errstate:
    """For trial parameters, which the user never chose and should not be warned about."""
    return np.errstate(all="ignore")


def attempt(fn: Callable[..., Any], *arguments: Any) -> float:
    """`fn` of trial parameters: NaN if they are outside the model's space."""
    try:
        value = float(fn(*arguments))
    except INVALID:
        return np.nan
    return value if np.isfinite(value) else np.nan


class Passes:
    """E-steps of one model on one data set, counted."""

    def __init__(self, model: Any, data: Any) -> None:
        self.model, self.data, self.count = model, data, 0

    def expect(self, params: Any) -> tuple[Any, float]:
        self.count += 1
        stats, objective = expect(self.model, self.data, params)
        return stats, float(objective)

    def objective(self, params: Any) -> float:
        return self.expect(params)[1]
