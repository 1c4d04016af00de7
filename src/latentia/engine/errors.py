"""Standard errors and intervals, from the observed information and the delta method."""

import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
from scipy.special import ndtri

from latentia.engine import trees
from latentia.engine.calls import quietly, require
from latentia.engine.information import Information, on_a_ridge
from latentia.engine.protocols import Array


class NoStandardErrorWarning(UserWarning):
    """An estimate is on the boundary, or the data do not determine it."""


@dataclass(frozen=True)
class Uncertainty:
    """What the curvature at a maximum says about some estimates.

    Attributes
    ----------
    estimate, standard_errors
        Of one shape. An error is 0 where the model fixes the value, NaN on the boundary, and
        infinite where the data do not determine the value.
    boundary, unidentified
        Of that shape too: True for those last two kinds.
    covariance : array
        Of the flattened estimates, whose `names` are in the same order.
    rate : float
        The share of its distance to the maximum that a late EM step leaves. For an exact M-step,
        this is the largest fraction of missing information.
    passes : int
        The passes over the data that all this took.
    """

    estimate: Any
    standard_errors: Any
    boundary: Any
    unidentified: Any
    covariance: Array
    names: list[str]
    rate: float
    passes: int

    def intervals(self, level: float = 0.95) -> tuple[Any, Any]:
        """Lower and upper Wald limits, each shaped like the estimate."""
        check_level(level)
        centre = trees.flatten(self.estimate)
        reach = ndtri((1 + level) / 2) * trees.flatten(self.standard_errors)
        lower, upper = centre - reach, centre + reach
        return trees.arrange(lower, self.estimate), trees.arrange(upper, self.estimate)

    @property
    def notes(self) -> list[str]:
        """A sentence for each kind of estimate that has no standard error."""
        marks = (trees.flatten(own) > 0 for own in (self.boundary, self.unidentified))
        return lacking_errors(*(", ".join(np.array(self.names)[marked]) for marked in marks))


def check_level(level: Any) -> None:
    if not (isinstance(level, Real) and 0 < float(level) < 1):
        raise ValueError(f"level must be between 0 and 1, not {level!r}.")


def lacking_errors(boundary: str, unidentified: str) -> list[str]:
    """A sentence for each of these lists of names that is not empty."""
    kinds = {"On the boundary": boundary, "Not determined by the data": unidentified}
    return [
        f"{kind}, so without a standard error: {names}." for kind, names in kinds.items() if names
    ]


def uncertainty(
    model: Any, data: Any, params: Any, of: Callable[[Any], Any] | None = None
) -> Uncertainty:
    """The errors, covariance and intervals of `params`, a maximum, or of ``of(params)``.

    With p free parameters this takes about 2p passes if the model has a `q`, and p squared if not.
    Estimates on the boundary are held there, and the errors of the others assume that. With a
    `log_prior`, the curvature is that of the posterior.

    Raises ValueError if `params` is not a maximum.
    """
    _require(model)
    with quietly():
        information = Information(model, data, params)
        (root, ridges), rate = information.invert(), float(information.rate())
    chart, report = information.chart, of or (lambda params: params)
    estimate = report(params)

    def flattened(other: Any) -> Array:
        return trees.flatten(trees.aligned(report(other), estimate))

    def reported(offset: Array) -> Array:
        return flattened(chart.move(offset))

    with quietly():
        centre = reported(np.zeros(len(chart.steps)))
        slopes = _columns([(reported(s) - reported(-s)) / 2 for s in information.steps], centre)
        inside = [*map(chart.move, information.blocked), *_unclipped(information)]
        released = _columns([flattened(other) - centre for other in inside], centre)
    size = np.linalg.norm(slopes, axis=1)
    # On the boundary is whatever only leaving it would move, or all but so next to 0 or 1.
    pull = abs(np.nan_to_num(released)).max(axis=1, initial=0)
    is_near = np.minimum(abs(centre), abs(abs(centre) - 1)) < 3 * pull
    boundary = ~np.isfinite(size) | ((size < pull / 50) & (is_near | (size == 0)))
    unidentified = ~boundary & on_a_ridge(slopes, ridges)

    spread = slopes @ root
    spread[boundary | unidentified] = np.nan
    covariance = spread @ spread.T
    covariance[boundary | unidentified] = covariance[:, boundary | unidentified] = np.nan
    covariance[unidentified, unidentified] = np.inf
    return Uncertainty(
        estimate,
        trees.arrange(np.sqrt(covariance.diagonal()), estimate),
        trees.arrange(boundary, estimate),
        trees.arrange(unidentified, estimate),
        covariance,
        trees.names(estimate, "params" if of is None else "value"),
        rate,
        information.passes.count,
    )


def standard_errors(
    model: Any, data: Any, params: Any, of: Callable[[Any], Any] | None = None
) -> Any:
    """Observed-information standard errors, shaped like `params` or like ``of(params)``.

    A warning names any estimate that has none. See `uncertainty`.
    """
    result = uncertainty(model, data, params, of)
    for note in result.notes:
        warnings.warn(note, NoStandardErrorWarning, stacklevel=2)
    return result.standard_errors


def convergence_rate(model: Any, data: Any, params: Any) -> float:
    """The rate of plain EM near the maximum `params`: the largest fraction of missing information.

    Each late step leaves this share of the distance to the maximum, and its square of the gain.
    """
    _require(model)
    with quietly():
        return float(Information(model, data, params).rate())


def _require(model: Any) -> None:
    has_coordinates = hasattr(model, "q") or hasattr(model, "coordinates")
    require(model, ("e_step",) if has_coordinates else ("e_step", "m_step"), "the information")


def _unclipped(information: Information) -> Iterator[Any]:
    """The parameters, with the entries that the M-step holds at a limit moved off it."""
    clipped, values = information.chart.clipped, trees.flatten(information.origin)
    if np.any(clipped):
        yield trees.arrange(values + clipped * 1e-6 * (abs(values) + 1e-6), information.origin)


def _columns(changes: list[Array], centre: Array) -> Array:
    """Side by side, without the changes that are rounding alone."""
    matrix = np.reshape(changes, (len(changes), len(centre))).T
    return np.where(abs(matrix) <= 1e-15 * abs(centre[:, None]), 0.0, matrix)
