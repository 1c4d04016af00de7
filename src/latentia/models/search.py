"""The search for the best maximum: race many starts, then race moves away from the winner.

By default it stops when a race gains no more than fitting noise would, since new rows would not
show such a gain. An exhaustive search, for the highest likelihood, pursues every gain.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Any

import numpy as np

from latentia.data.batch import Batch
from latentia.data.memory import InMemory
from latentia.engine import Array, trees
from latentia.models import policy
from latentia.models.protocols import Searchable
from latentia.models.sequence_search import moves_for
from latentia.models.single_run import Entrant, Result, Settings, climb
from latentia.models.split_merge import Moves
from latentia.models.starts import Starts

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

    def __post_init__(self) -> None:
        self.model = self.model.for_rows(self.starts.sample.n_rows, self.batch.total_weight)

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

    @property
    def exhaustive(self) -> bool:
        """Whether every gain is pursued. If not, the best maximum has still to be finished.

        A sample's small maxima are noise, and would lead the fit on all rows astray.
        """
        affordable = self.starts.sample.whole and len(self.batch.X) <= policy.MOST_EXHAUSTIVE_ROWS
        return self.settings.exhaustive and affordable

    def run(self, recipe: str = "auto", hints: Any = None, effort: float = 1) -> None:
        """Search. `hints` is a stack of starts to race beside fresh ones."""
        model = self.model
        if model.fewest_rows > 1 and self.starts.sample.n_rows <= model.k * model.fewest_rows:
            # Every fit is degenerate, so the likelihood says more of the floor than of the data.
            self.endings += self.race(self.estimate(self.starts.refined(model.k, self.rng)))
            return
        budget = effort * policy.BUDGET if self.exhaustive else policy.QUICK_BUDGET
        rows = max(len(self.batch.X), policy.FEWEST_COSTED_ROWS)
        allowed = budget / (model.row_cost * rows)
        most = policy.ENTRANTS if self.exhaustive else policy.QUICK_ENTRANTS
        count = int(np.clip(allowed / policy.PASSES_PER_RACE, policy.FEWEST_ENTRANTS, most))
        self.passes = 0
        stacks = [self.draw(count if model.n_states > 1 else 1, recipe)]
        scarce = model.k >= policy.MANY or (model.k > 2 and count < most // 2)  # good random starts
        if scarce and recipe in ("auto", "k-means++") and not self.starts.n_classes:
            stacks.append(self.estimate(self.starts.refined(model.k, self.rng)))
        self.endings += self.race(*stacks, *([] if hints is None else [hints]))
        idle = 0
        while self.can_move(self.best) and idle < self._patience(effort, self.passes > allowed):
            before = self.best
            self._race_moves(count)
            if self.best.beats(before, self.margin(before.fit.objective)):
                self.endings.append(self.best.fit.objective)
            pursued = self.exhaustive and self.passes <= allowed
            worthwhile = self.margin(before.fit.objective) if pursued else self.chance(before)
            idle = 0 if self.best.beats(before, worthwhile) else idle + 1

    def margin(self, objective: float) -> float:
        """How close two objectives are when this search takes them for one maximum."""
        scale = self.batch.total_weight / self.starts.sample.n_rows
        roughness = 1 if self.exhaustive else policy.ROUGHNESS
        return self.model.margin(objective / scale) * scale * roughness

    def chance(self, result: Result) -> float:
        """What a component may gain on this sample without being real."""
        scale = self.batch.total_weight / self.starts.sample.n_rows
        return self.model.chance(result.fit.params, result.fit.objective / scale) * scale

    def is_conclusive(self) -> bool:
        """Would the best fit lose more than chance explains without any one of its components?"""
        shares = self.moves(self.best).without_weakest(policy.WEAKEST)
        stack = self._maximise(shares)  # padded, the component would grow again
        without = self._advance(stack, policy.SHORT_ROUND)[1][-1].max()
        return bool(without < self.best.fit.objective - self.chance(self.best))

    def is_overparameterised(self) -> bool:
        """With more parameters than rows, a higher maximum seldom suits new rows better."""
        has_shrinkage, n_rows = self.model.plain is not None, self.starts.sample.table_rows
        return has_shrinkage and self.model.n_parameters(self.best.fit.params) > n_rows

    def can_move(self, result: Result) -> bool:
        """Moves start from a maximum, and leave labelled components where they are."""
        arrived = len(result.fit.history) < self.settings.max_iter and not result.rank[0]
        return (
            arrived and self.model.owners is None and self.model.k > max(self.starts.n_classes, 1)
        )

    def posterior(self, result: Result) -> Array:
        return np.nan_to_num(self.model.posterior(result.fit.params, self.batch).T[: self.model.k])

    def moves(self, result: Result) -> Moves:
        densities = self.model.log_density(result.fit.params, self.batch)
        return moves_for(self.starts, self.posterior(result), densities, self.rng)

    def draw(self, count: int, recipe: str = "auto") -> Any:
        """A stack of fresh starts; first those from the labelled rows, if each class has some."""
        k, starts = self.model.k, self.starts
        stacks = [self.estimate(starts.from_labels(k)[:count])] if starts.n_classes == k else []
        if count := count - sum(len(stack[0]) for stack in stacks):
            stacks.append(self.build(lambda size: starts.draw(k, size, self.rng, recipe), count))
        return trees.join(stacks)

    def build(self, draw: Callable[[int], Array], count: int) -> Any:
        """A stack of parameters, from `count` sets of responsibilities drawn a few at a time."""
        group = max(_MOST_SHARES // (self.model.k * len(self.batch.X)), 3)
        sizes = [min(group, count - done) for done in range(0, count, group)]
        return trees.join([self.estimate(draw(size)) for size in sizes])

    def estimate(self, shares: Array) -> Any:
        return self._maximise(self.starts.pad(shares, self.model.fewest_rows))

    def _maximise(self, shares: Array) -> Any:
        data = InMemory(self.batch, row_cost=0)
        with np.errstate(all="ignore"):
            return self.override(self.model.estimate(data, lambda _: shares, shares.shape[:1]))

    def race(self, *stacks: Any, iterations: int = 0, finalists: int = 0) -> list[float]:
        """Advance the starts together, dropping the worst after each round, and finish the last.

        Returns the objective at which each start ended or was dropped.
        """
        stack, finalists = trees.join(list(stacks)), finalists or 1 + self.exhaustive
        history, endings = np.zeros((0, len(stack[0]))), []
        most = self.settings.max_iter * 2 // 3  # leave some to finish
        unmeasured = not self.exhaustive and most > 0  # a rough finish scales its tolerance by one
        while (size := history.shape[1]) > finalists or (unmeasured and not len(history)):
            length = (iterations or policy.SHORT_ROUND) + len(history) // 2
            stack, objectives = self._advance(stack, min(length, most - len(history)))
            kept = self._survivors(stack, objectives, max(int(size * policy.SURVIVING), finalists))
            endings += np.delete(objectives[-1], kept).tolist()
            stack, history = trees.take(stack, kept), np.vstack([history, objectives[1:]])[:, kept]
        entrants = (Entrant(trees.take(stack, i), history[:, i]) for i in range(history.shape[1]))
        return endings + [self.finish(entrant) for entrant in entrants]

    def finish(self, entrant: Entrant) -> float:
        settings, n_rows = replace(self.settings, journal=None), self.starts.sample.n_rows
        if not self.exhaustive and len(entrant.history):
            enough = self.margin(entrant.history[-1]) / 4 / self.batch.total_weight
            settings = replace(settings, tol=max(settings.tol, enough))
        result = climb(self.model, self.batch, n_rows, entrant, settings)
        result = replace(result, memo=None)  # it is of the sample's rows
        self.passes += result.fit.passes
        objective, rounding = result.fit.objective, self.margin(result.fit.objective) / 50
        if not any(
            abs(objective - other.fit.objective) <= rounding and result.rank[1] == other.rank[1]
            for other in self.results
        ):
            self.results = sorted([*self.results, result], key=lambda result: result.rank)
        return objective

    def _advance(self, stack: Any, iterations: int) -> tuple[Any, Array]:
        """The stack after some iterations, and its objectives before and after each."""
        size, objectives = len(stack[0]), []
        data = InMemory(self.batch, self.model.row_cost * size, self.settings.n_threads)
        with np.errstate(all="ignore"):
            for step in islice(self.settings.method(self.model, data, stack), iterations + 1):
                objectives.append(step.objective)
        self.passes += step.passes * size
        return step.params, np.array(objectives)

    def _patience(self, effort: float, spent: bool) -> int:
        """Races without a worthwhile gain that end the search. Each tries only a few components."""
        agreed = self.n_best >= policy.AGREEMENT and self.best.is_sound
        if self.exhaustive and not spent and effort >= policy.EFFORTS[0]:
            return policy.SHORT_PATIENCE if agreed else policy.PATIENCE
        if self.best.is_sound and self.is_overparameterised():
            return 0
        return (not agreed) + min(self.model.k // policy.MANY, policy.SHORT_PATIENCE)

    def _race_moves(self, count: int) -> None:
        moves = self.moves(self.best)
        if self.exhaustive:
            shaken = int(policy.SHAKEN * count)
            stacks = self.build(moves.relocate, count - shaken), self.build(moves.shake, shaken)
            self.race(*stacks, iterations=policy.LONG_ROUND)
        else:
            self.race(self.build(moves.resplit, count))

    def _survivors(self, stack: Any, history: Array, most: int) -> list[int]:
        """The best entrants, less those that have arrived where another already is."""
        objectives, earlier = history[-1], history[-3:][0].tolist()
        degenerate = self.model.degenerate(stack, self.starts.sample.n_rows).sum(axis=-1)
        order = np.lexsort((-objectives, degenerate, ~np.isfinite(objectives))).tolist()
        seen = [result.fit.objective for result in self.results]
        tolerated = self.best.rank[1] if self.results else degenerate[order[0]]
        kept: list[int] = []
        for index in order:
            objective = float(objectives[index])
            if len(kept) == most or degenerate[index] > tolerated:
                break
            near = self.margin(objective)
            if objective - earlier[index] > near or all(
                abs(objective - other) > near for other in seen
            ):
                kept.append(index)
                seen.append(objective)
        return kept
