"""One start, run to its end and judged."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from latentia import engine
from latentia.data.batch import Batch
from latentia.data.journal import Journal, Journaled
from latentia.data.rows import Rows, held, passes
from latentia.engine import Array, Data, Fit, Method, Status, Step
from latentia.models import coarse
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


class Entrant(NamedTuple):
    """A start on its way, with the objective after each iteration so far."""

    params: Any
    history: Array = np.zeros(0)


@dataclass(frozen=True)
class Result:
    fit: Fit[Any]
    flaws: Array
    memo: Any = None  # what the last E-step noted of the rows, if they are in memory

    @property
    def rank(self) -> tuple[bool, int, float]:
        """Smaller is better: sound fits first, and among those the likeliest."""
        failed = not math.isfinite(self.fit.objective)
        return failed, int(np.count_nonzero(self.flaws)), -self.fit.objective

    def beats(self, other: "Result", margin: float) -> bool:
        return (*self.rank[:2], self.rank[2] + margin) < other.rank

    def sorted(self, model: Searchable, first: int) -> "Result":
        """With the components from `first` on in their canonical order."""
        order = model.order(self.fit.params)
        order = np.concatenate([np.arange(first), order[order >= first]])
        fit = replace(self.fit, params=model.permute(self.fit.params, order))
        return Result(fit, self.flaws[order])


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
        least_gain = coarse.NOISE * rows.total_weight if settings.tol else -math.inf
        method = coarse.CoarseFirst(method, data, least_gain)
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
    flaws = model.flaws(fit.params, rows, n_rows)
    status = Status.DEGENERATE if flaws.any() else fit.status
    history = np.concatenate([entrant.history, fit.history])
    return Result(
        replace(fit, history=history, status=status), flaws, None if settings.journal else memo
    )
