"""One start, run to its end and judged."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from latentia import engine
from latentia.data.batch import Batch
from latentia.data.checkpoint import Journal, Journaled
from latentia.data.rows import Rows, held, passes
from latentia.engine import Array, Data, Fit, Method, Status, Step
from latentia.models import mixed_precision
from latentia.models.protocols import Searchable


@dataclass(frozen=True)
class Settings:
    """How each start climbs. `tol` is per row."""

    method: Method = field(default_factory=engine.SQUAREM)
    tol: float = 1e-9
    max_iter: int = 10_000
    n_threads: int | None = None
    callback: Callable[[int, Step], object] | None = None
    journal: Journal | None = None
    exhaustive: bool = True  # does a search pursue gains that new rows would not show?


class Entrant(NamedTuple):
    """A start on its way, with the objective after each iteration so far."""

    params: Any
    history: Array = np.zeros(0)


@dataclass(frozen=True)
class Result:
    model: Any
    fit: Fit[Any]
    degenerate: Array  # for each component
    memo: Any = None  # what the last E-step noted of the rows, if they are in memory

    @property
    def rank(self) -> tuple[bool, int, float]:
        """Smaller is better: sound fits first, and among those the likeliest."""
        failed = not math.isfinite(self.fit.objective)
        return failed, int(np.count_nonzero(self.degenerate)), -self.fit.objective

    @property
    def is_sound(self) -> bool:
        return self.rank[:2] == (False, 0)

    def beats(self, other: "Result", margin: float) -> bool:
        return (*self.rank[:2], self.rank[2] + margin) < other.rank

    def sorted(self, first: int) -> "Result":
        """With the components from `first` on in their canonical order."""
        order = self.model.order(self.fit.params)
        order = np.concatenate([np.arange(first), order[order >= first]])
        fit = replace(self.fit, params=self.model.permute(self.fit.params, order))
        return Result(self.model, fit, self.degenerate[order])


def climb(
    model: Searchable, rows: Rows, n_rows: float, entrant: Entrant, settings: Settings
) -> Result:
    """Run one start to its end, and judge it."""
    memo = None
    if (batch := held(rows)) is not None:
        rows = model.with_memo(batch)
        memo = rows.memo

    def executor(rows: Rows) -> Data:
        data = passes(rows, model.row_cost, settings.n_threads)
        return data if settings.journal is None else Journaled(data, settings.journal)

    data, method = executor(rows), settings.method
    if isinstance(rows, Batch) and rows.coarse:
        least_gain = mixed_precision.NOISE * rows.total_weight if settings.tol else -math.inf
        method = mixed_precision.CoarseFirst(method, data, least_gain)
        data = executor(rows._replace(coarse=False))
    with np.errstate(all="ignore"):  # a numerical failure shows in the objective
        fit = engine.fit(
            model,
            data,
            entrant.params,
            method=method,
            tol=settings.tol * rows.total_weight,
            max_iter=settings.max_iter - len(entrant.history),
            callback=settings.callback,
        )
    degenerate = model.degenerate(fit.params, n_rows)
    status = Status.DEGENERATE if degenerate.any() else fit.status
    fit = replace(fit, history=np.concatenate([entrant.history, fit.history]), status=status)
    return Result(model, fit, degenerate, None if settings.journal else memo)


def conclude(
    model: Searchable, rows: Rows, n_rows: float, entrant: Entrant, settings: Settings
) -> Result:
    """`climb`, but without the default shrinkage wherever the rows determine the fit.

    The shrinkage is a penalty, so dropping it never lowers the objective in the history.
    """
    model = model.for_rows(n_rows, rows.total_weight)
    if model.plain is None:
        return climb(model, rows, n_rows, entrant, settings)
    result = None
    if len(entrant.history) >= settings.max_iter or not model.is_determined(entrant.params, n_rows):
        result = climb(model, rows, n_rows, entrant, settings)
        if not (result.fit.status is Status.CONVERGED and _is_determined(model, result, n_rows)):
            return result
        entrant = Entrant(result.fit.params, result.fit.history)
    plain = climb(model.plain, rows, n_rows, entrant, settings)
    if _is_determined(model, plain, n_rows) and (
        not result or plain.fit.status is Status.CONVERGED
    ):
        return plain
    return result or climb(model, rows, n_rows, entrant, settings)


def _is_determined(model: Searchable, result: Result, n_rows: float) -> bool:
    return result.is_sound and model.is_determined(result.fit.params, n_rows)
