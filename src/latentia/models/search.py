"""The search for the best maximum: race many starts, then try to move components of the winner."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from latentia import engine
from latentia.data.batch import Batch
from latentia.data.memory import InMemory
from latentia.engine import Array, Fit, Method, Status, Step, trees
from latentia.models.moves import Moves
from latentia.models.protocols import Searchable
from latentia.models.starts import Starts

_MOST_SHARES = 1 << 18  # responsibilities held at once while building starts
T = dict(
    S=32, M=32, steps=5, keep=0.5, last=2, patience=2, budget=3e9, rounds=12, fresh=0.0, proj=0.0
)


@dataclass(frozen=True)
class Settings:
    """How each start climbs. `tol` is per row."""

    method: Method = field(default_factory=engine.SQUAREM)
    tol: float = 1e-8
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
        return failed, np.count_nonzero(self.flaws), -self.fit.objective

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
    flaws = model.flaws(fit.params, n_rows)
    status = Status.DEGENERATE if flaws.any() else fit.status
    history = np.concatenate([entrant.history, fit.history])
    return Result(replace(fit, history=history, status=status), flaws, batch)


class Search:
    """One model's search on a sample. `results` holds the distinct maxima found, best first."""

    def __init__(
        self,
        model: Searchable,
        starts: Starts,
        settings: Settings,
        rng: np.random.Generator,
        override: Callable[[Any], Any] = lambda params: params,
    ) -> None:
        self.model, self.starts, self.settings, self.rng = model, starts, settings, rng
        self.override = override
        self.batch, self.n_rows = starts.sample.batch, starts.sample.n_rows
        self.results: list[Result] = []
        self.endings: list[float] = []  # where each start was when it ended or was dropped
        self.work = 0.0

    @property
    def best(self) -> Result:
        return self.results[0]

    def margin(self, objective: float) -> float:
        """The model's margin, where weights make the objective larger than the evidence is."""
        scale = self.batch.total_weight / self.n_rows
        return self.model.margin(objective / scale) * scale

    @property
    def n_best(self) -> int:
        """How many starts were seen to reach the best maximum."""
        gaps = np.abs(np.array(self.endings) - self.best.fit.objective)
        return int((gaps <= self.margin(self.best.fit.objective)).sum())

    def run(self, recipe: str = "auto") -> None:
        k = self.model.k
        self.race(self.draw(T["S"] if self.model.n_states > 1 else 1, recipe))
        idle = 0
        for _ in range(T["rounds"]):
            before = self.best
            if not self.can_move(before):
                break
            moves = self.moves(before)
            stack = self.build(lambda count: moves.relocate(count, self.rng), T["M"])
            if T["fresh"]:
                stack = trees.join(
                    [
                        stack,
                        self.build(lambda count: self.starts.draw(k, count, self.rng), T["fresh"]),
                    ]
                )
            self.race(stack)
            idle = idle + 1 if self.best is before else 0
            if idle >= T["patience"]:
                break

    def can_move(self, result: Result) -> bool:
        """Moves start from a maximum, and leave labelled components where they are."""
        arrived = len(result.fit.history) < self.settings.max_iter and not result.rank[0]
        return arrived and self.model.k > max(self.starts.n_classes, 1)

    def draw(self, count: int, recipe: str = "auto") -> Any:
        k, starts = self.model.k, self.starts
        guided = [self.estimate(starts.from_labels(k)[:count])] if starts.n_classes == k else []
        count -= sum(len(stack[0]) for stack in guided)
        if count:
            guided.append(self.build(lambda size: starts.draw(k, size, self.rng, recipe), count))
        return trees.join(guided)

    def moves(self, result: Result) -> Moves:
        params = result.fit.params
        posterior = self.model.posterior(params, self.batch).T[: self.model.k]
        return Moves(self.starts, posterior, self.model.log_density(params, self.batch))

    def build(self, draw: Callable[[int], Array], count: int) -> Any:
        """A stack of parameters, from `count` sets of responsibilities drawn a few at a time."""
        group = max(_MOST_SHARES // (self.model.k * len(self.batch.X)), 8)
        sizes = [min(group, count - done) for done in range(0, count, group)]
        return trees.join([self.estimate(draw(size)) for size in sizes])

    def estimate(self, shares: Array) -> Any:
        shares = self.starts.pad(shares, self.model.rows_needed)
        data = InMemory(self.batch, row_cost=0)
        with np.errstate(all="ignore"):
            return self.override(self.model.estimate(data, lambda _: shares, shares.shape[:1]))

    def race(self, stack: Any) -> None:
        """Advance the starts together, dropping the worse half by turns; finish the last few."""
        model, settings = self.model, self.settings
        history = np.zeros((0, len(stack[0])))
        while history.shape[1] > T["last"] or not len(history):
            size = history.shape[1]
            data = InMemory(self.batch, model.row_cost * size, settings.n_threads)
            iterations = min(T["steps"], settings.max_iter - len(history))
            with np.errstate(all="ignore"):
                steps = list(islice(settings.method(model, data, stack), iterations + 1))
            stack, objectives = steps[-1].params, steps[-1].objective
            self.work += steps[-1].passes * size
            history = np.vstack([history, *(step.objective for step in steps[1:])])
            gains = objectives - steps[max(len(steps) - 3, 0)].objective
            kept = self._survivors(stack, objectives, gains, max(int(size * T["keep"]), T["last"]))
            self.endings.extend(np.delete(objectives, kept))
            stack, history = trees.take(stack, kept), history[:, kept]
            if not iterations:
                break
        for index in range(history.shape[1]):
            self.finish(Entrant(trees.take(stack, index), history[:, index]))

    def finish(self, entrant: Entrant) -> None:
        result = climb(self.model, self.batch, self.n_rows, entrant, self.settings)
        self.work += result.fit.passes
        self.endings.append(result.fit.objective)
        if not any(self._same(result, other) for other in self.results):
            self.results = sorted([*self.results, result], key=lambda result: result.rank)

    def _same(self, result: Result, other: Result) -> bool:
        gap = abs(result.fit.objective - other.fit.objective)
        return gap <= self.margin(other.fit.objective) / 50 and result.rank[1] == other.rank[1]

    def _survivors(self, stack: Any, objectives: Array, gains: Array, most: int) -> list[int]:
        """The best entrants, less those that have arrived where another already is."""
        flaws = np.count_nonzero(self.model.flaws(stack, self.n_rows), axis=-1)
        promise = objectives + T["proj"] * gains
        order = np.lexsort((-promise, flaws, ~np.isfinite(objectives)))
        seen = [result.fit.objective for result in self.results]
        allowed = self.best.rank[1] if self.results else flaws[order[0]]
        kept: list[int] = []
        for index in order:
            objective = objectives[index]
            if len(kept) == most or flaws[index] > allowed or (seen and not np.isfinite(objective)):
                break
            reach = self.margin(objective)
            if gains[index] > reach or all(abs(objective - other) > reach for other in seen):
                kept.append(index)
                seen.append(objective)
        return kept
