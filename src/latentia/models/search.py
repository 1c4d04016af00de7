"""The search for the best maximum: race many starts, then race moves away from the winner.

The effort follows the evidence. It is least when many starts agree on a maximum that EM reaches
quickly, and most when components overlap and maxima abound.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

import numpy as np

from latentia.data.batch import Batch
from latentia.data.memory import InMemory
from latentia.engine import Array, trees
from latentia.models.climbing import Entrant, Result, Settings, climb
from latentia.models.moves import Moves
from latentia.models.protocols import Searchable
from latentia.models.starts import Starts

_ENTRANTS = 32  # in a race, if the budget allows
_PASSES_PER_ENTRANT = 25
_SURVIVING = 0.35  # of the entrants, after each leg of a race
_SHORT_LEG, _LONG_LEG = 4, 11  # iterations
_PATIENCE = 6  # races without progress before a hard search ends
_AGREEMENT = 3  # starts at the best maximum, for a search to be easy
_QUICK = 25  # iterations of the winner, likewise
_BUDGET = 6e10  # operations: a few seconds
_SAMPLE_BUDGET = 6e9  # a sample's small maxima are noise, and not worth hunting for
_TABLE_PASSES = 20  # the search may also cost this many passes over a large table
_MOST_SHARES = 1 << 17  # responsibilities held at once while building starts


def _unchanged(stack: Any) -> Any:
    return stack


@dataclass(eq=False)
class Search:
    """One model's search on a sample. `override` puts the user's values into each start."""

    model: Searchable
    starts: Starts
    settings: Settings
    rng: np.random.Generator
    override: Callable[[Any], Any] = _unchanged
    results: list[Result] = field(default_factory=list, init=False)  # distinct maxima, best first
    endings: list[float] = field(default_factory=list, init=False)  # of the independent starts
    passes: int = field(default=0, init=False)

    @property
    def batch(self) -> Batch:
        return self.starts.sample.batch

    @property
    def best(self) -> Result:
        return self.results[0]

    @property
    def n_best(self) -> int:
        """How many starts were seen to reach the best maximum."""
        objective = self.best.fit.objective
        return sum(abs(ending - objective) <= self.margin(objective) for ending in self.endings)

    def run(self, recipe: str = "auto", hints: Array | None = None) -> None:
        """Search. `hints` are responsibilities to start from, beside fresh ones."""
        model, sample = self.model, self.starts.sample
        if model.rows_needed > 1 and sample.n_rows <= model.k * model.rows_needed:
            # Every fit is degenerate, so the likelihood says more of the floor than of the data.
            self.endings += self.race(self.draw(1, "kmeans"))
            return
        allowed = self._allowed_passes()
        count = int(np.clip(allowed / (2 * _PASSES_PER_ENTRANT), 4, _ENTRANTS))
        stacks = [self.draw(count if model.n_states > 1 else 1, recipe)]
        self.endings += self.race(*stacks, *([] if hints is None else [self.estimate(hints)]))
        easy = self.n_best >= _AGREEMENT and len(self.best.fit.history) <= _QUICK
        idle = 0
        while self.can_move(self.best):
            before, moves = self.best, self.moves(self.best)
            size = max(count // 2, 4) if easy else count
            stacks = (
                self.build(moves.relocate, size - size // 4),
                self.build(moves.shake, size // 4),
            )
            self.race(*stacks, leg=_SHORT_LEG if easy or not sample.whole else _LONG_LEG)
            if self.best is not before:
                self.endings.append(self.best.fit.objective)
            progress = self.best.beats(before, self.margin(before.fit.objective))
            easy, idle = easy and not progress, 0 if progress else idle + 1
            # With many components, many small faults are left, and each race mends only one.
            if easy or idle == _PATIENCE or self.passes > allowed * (1 + 3 * self._leapt(before)):
                break

    def margin(self, objective: float) -> float:
        """The model's margin, where weights make the objective larger than the evidence is."""
        scale = self.batch.total_weight / self.starts.sample.n_rows
        return self.model.margin(objective / scale) * scale

    def can_move(self, result: Result) -> bool:
        """Moves start from a maximum, and leave labelled components where they are."""
        arrived = len(result.fit.history) < self.settings.max_iter and not result.rank[0]
        return arrived and self.model.k > max(self.starts.n_classes, 1)

    def posterior(self, result: Result) -> Array:
        return np.nan_to_num(self.model.posterior(result.fit.params, self.batch).T[: self.model.k])

    def moves(self, result: Result) -> Moves:
        densities = self.model.log_density(result.fit.params, self.batch)
        return Moves(self.starts, self.posterior(result), densities, self.rng)

    def draw(self, count: int, recipe: str = "auto") -> Any:
        """A stack of fresh starts; first those from the labelled rows, if each class has some."""
        k, starts = self.model.k, self.starts
        stacks = [self.estimate(starts.from_labels(k)[:count])] if starts.n_classes == k else []
        if count := count - sum(len(stack[0]) for stack in stacks):
            stacks.append(self.build(lambda size: starts.draw(k, size, self.rng, recipe), count))
        return trees.join(stacks)

    def build(self, draw: Callable[[int], Array], count: int) -> Any:
        """A stack of parameters, from `count` sets of responsibilities drawn a few at a time."""
        group = max(_MOST_SHARES // (self.model.k * len(self.batch.X)), 2)
        sizes = [min(group, count - done) for done in range(0, count, group)]
        return trees.join([self.estimate(draw(size)) for size in sizes])

    def estimate(self, shares: Array) -> Any:
        shares = self.starts.pad(shares, self.model.rows_needed)
        data = InMemory(self.batch, row_cost=0)
        with np.errstate(all="ignore"):
            return self.override(self.model.estimate(data, lambda _: shares, shares.shape[:1]))

    def race(self, *stacks: Any, leg: int = _SHORT_LEG, finalists: int = 2) -> list[float]:
        """Advance the starts together, dropping the worst after each leg, and finish the last.

        Returns the objective at which each start ended or was dropped.
        """
        model, settings, stack = self.model, self.settings, trees.join(list(stacks))
        history, endings = np.zeros((0, len(stack[0]))), []
        while (size := history.shape[1]) > finalists:
            data = InMemory(self.batch, model.row_cost * size, settings.n_threads)
            iterations = min(leg + len(history) // 2, settings.max_iter - len(history))
            objectives = []
            with np.errstate(all="ignore"):
                for step in islice(settings.method(model, data, stack), iterations + 1):
                    objectives.append(step.objective)
                gains = step.objective - objectives[-3:][0]
            self.passes += step.passes * size
            most = max(int(size * _SURVIVING), finalists)
            kept = self._survivors(step.params, step.objective, gains, most)
            endings += np.delete(step.objective, kept).tolist()
            stack = trees.take(step.params, kept)
            history = np.vstack([history, *objectives[1:]])[:, kept]
        entrants = (Entrant(trees.take(stack, i), history[:, i]) for i in range(history.shape[1]))
        return endings + [self.finish(entrant) for entrant in entrants]

    def finish(self, entrant: Entrant) -> float:
        result = climb(self.model, self.batch, self.starts.sample.n_rows, entrant, self.settings)
        self.passes += result.fit.passes
        objective, rounding = result.fit.objective, self.margin(result.fit.objective) / 50
        if not any(
            abs(objective - other.fit.objective) <= rounding and result.rank[1] == other.rank[1]
            for other in self.results
        ):
            self.results = sorted([*self.results, result], key=lambda result: result.rank)
        return objective

    def _allowed_passes(self) -> float:
        sample, cost = self.starts.sample, self.model.row_cost
        budget = _BUDGET if sample.whole else _SAMPLE_BUDGET
        return budget / (cost * max(len(self.batch.X), 500)) + _TABLE_PASSES * min(
            sample.table_rows / sample.n_rows, 500
        )

    def _leapt(self, before: Result) -> bool:
        """Did the last race gain far more than chance would?"""
        return self.best.beats(before, 500 * self.margin(before.fit.objective))

    def _survivors(self, stack: Any, objectives: Array, gains: Array, most: int) -> list[int]:
        """The best entrants, less those that have arrived where another already is."""
        flaws = np.count_nonzero(self.model.flaws(stack, self.starts.sample.n_rows), axis=-1)
        order = np.lexsort((-objectives, flaws, ~np.isfinite(objectives))).tolist()
        seen = [result.fit.objective for result in self.results]
        tolerated = self.best.rank[1] if self.results else flaws[order[0]]
        kept: list[int] = []
        for index in order:
            objective = float(objectives[index])
            if len(kept) == most or flaws[index] > tolerated:
                break
            near = self.margin(objective)
            if gains[index] > near or all(abs(objective - other) > near for other in seen):
                kept.append(index)
                seen.append(objective)
        return kept
