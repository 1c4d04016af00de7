"""One start, run to its end and judged."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from latentia import engine
from latentia.data.batch import Batch
from latentia.data.memory import InMemory
from latentia.engine import Array, Fit, Method, Status, Step
from latentia.models.protocols import Searchable


@dataclass(frozen=True)
class Settings:
    """How each start climbs. `tol` is per row."""

    method: Method = field(default_factory=engine.SQUAREM)
    tol: float = 1e-9
    max_iter: int = 10_000
    n_threads: int | None = None
    callback: Callable[[int, Step], object] | None = None


class Entrant(NamedTuple):
    """A start on its way, with the objective after each iteration so far."""

    params: Any
    history: Array = np.zeros(0)


@dataclass(frozen=True)
class Result:
    fit: Fit[Any]
    flaws: Array
    batch: Batch  # the rows, with the memo that the last E-step left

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
        return Result(fit, self.flaws[order], self.batch._replace(memo=None))


def climb(
    model: Searchable, batch: Batch, n_rows: float, entrant: Entrant, settings: Settings
) -> Result:
    """Run one start to its end, and judge it."""
    batch = model.with_memo(batch)
    with np.errstate(all="ignore"):  # a numerical failure shows in the objective
        fit = engine.fit(
            model,
            InMemory(batch, model.row_cost, settings.n_threads),
            entrant.params,
            method=settings.method,
            tol=settings.tol * batch.total_weight,
            max_iter=settings.max_iter - len(entrant.history),
            callback=settings.callback,
        )
    flaws = model.flaws(fit.params, batch, n_rows)
    status = Status.DEGENERATE if flaws.any() else fit.status
    history = np.concatenate([entrant.history, fit.history])
    return Result(replace(fit, history=history, status=status), flaws, batch)
