"""The search for the best maximum: race many starts, then race moves away from the winner.

The effort follows the evidence. It is least when many starts agree on a maximum that EM reaches
quickly, and most when components overlap and maxima abound.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Any

import numpy as np

from latentia.data.batch import Batch
from latentia.data.memory import InMemory
from latentia.engine import Array, trees
from latentia.models.climbing import Entrant, Result, Settings, climb
from latentia.models.moves import Moves
from latentia.models.protocols import Searchable
from latentia.models.sequence_search import moves_for
from latentia.models.starts import MANY, Starts

_ENTRANTS = 32  # in a race, if the budget allows
_PASSES_PER_ENTRANT = 25
_SURVIVING = 0.35  # of the entrants, after each leg of a race
_SHORT_LEG, _LONG_LEG = 4, 11  # iterations
_PATIENCE = 6  # races without progress before a hard search ends
_AGREEMENT = 3  # starts at the best maximum, for a search to be easy
_QUICK = 25  # iterations of the winner, likewise
_BUDGET = 6e10  # operations: a few seconds
_OVERDRAFT = 2  # times the budget, for each component
_MOST_THOROUGH_ROWS = 40_000  # distinct ones
_FEW_ROWS = 10_000  # on more, a search is thorough only if it can afford `_FEWEST_PASSES`
_FEWEST_PASSES = 1000
_ROUGH_BUDGET = 3e9
_ROUGHNESS = 40  # times the model's margin
_ROUGH_CAUTION = 4  # times the rows that make a component more than a handful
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

    @property
    def rough(self) -> bool:
        """Is this only a search for the large features, to be finished on all rows?

        A sample's small maxima are noise, and would lead the fit on all rows astray.
        """
        rows, whole = len(self.batch.X), self.starts.sample.whole
        costly = rows > _FEW_ROWS and rows * self.model.row_cost > _BUDGET / _FEWEST_PASSES
        return not whole or rows > _MOST_THOROUGH_ROWS or costly

    def run(self, recipe: str = "auto", hints: Any = None, effort: float = 1) -> None:
        """Search. `hints` is a stack of starts to race beside fresh ones."""
        model = self.model
        if model.rows_needed > 1 and self.starts.sample.n_rows <= model.k * model.rows_needed:
            # Every fit is degenerate, so the likelihood says more of the floor than of the data.
            nearest = self.starts.draw(model.k, 1, self.rng, "kmeans")
            self.endings += self.race(self.estimate(nearest))
            return
        rows = max(len(self.batch.X), 500)  # below this, a pass costs what Python does
        self.passes = 0
        allowed = effort * (_ROUGH_BUDGET if self.rough else _BUDGET) / (model.row_cost * rows)
        count = int(np.clip(allowed / (2 * _PASSES_PER_ENTRANT), 4, _ENTRANTS))
        stacks = [self.draw(count if model.n_states > 1 else 1, recipe)]
        scarce = model.k >= MANY or (model.k > 2 and count < _ENTRANTS // 2)  # good random starts
        if scarce and recipe in ("auto", "k-means++") and not self.starts.n_classes:
            stacks.append(self.estimate(self.starts.refined(model.k, self.rng)))
        stacks += [] if hints is None else [hints]
        self.endings += self.race(*stacks, finalists=2 - self.rough)
        easy = self.n_best >= _AGREEMENT and len(self.best.fit.history) <= _QUICK
        idle = races = 0
        while self.can_move(self.best):
            before = self.best
            self._race_moves(max(count // 2, 4) if easy and not idle else count, brief=easy)
            if self.best is not before:
                self.endings.append(self.best.fit.objective)
            progress = self.best.beats(before, self.margin(before.fit.objective))
            leapt = self.best.beats(before, self.chance(before))
            easy, idle = easy and not progress, 0 if progress else idle + 1
            # Each race mends one fault, so large gains earn more races than the budget has.
            limit = allowed * (_OVERDRAFT * model.k if leapt else 1)
            races += 1
            spent = self.passes > limit and races >= self._fewest_races(effort)
            if idle >= self._patience(easy, effort) or spent:
                break

    def margin(self, objective: float) -> float:
        """How close two objectives are when this search takes them for one maximum."""
        scale = self.batch.total_weight / self.starts.sample.n_rows
        return self.model.margin(objective / scale) * scale * (_ROUGHNESS if self.rough else 1)

    def chance(self, result: Result) -> float:
        """What a component may gain on this sample without being real."""
        scale = self.batch.total_weight / self.starts.sample.n_rows
        return self.model.chance(result.fit.params, result.fit.objective / scale) * scale

    def is_conclusive(self) -> bool:
        """Would the best fit lose more than chance explains without any one of its components?"""
        best = self.best.fit.objective
        stack = self._maximise(self.moves(self.best).without_weakest(3))  # padded, it would regrow
        return bool(self._advance(stack, _SHORT_LEG)[1][-1].max() < best - self.chance(self.best))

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
        group = max(_MOST_SHARES // (self.model.k * len(self.batch.X)), 2)
        sizes = [min(group, count - done) for done in range(0, count, group)]
        return trees.join([self.estimate(draw(size)) for size in sizes])

    def estimate(self, shares: Array) -> Any:
        return self._maximise(self.starts.pad(shares, self.model.rows_needed))

    def _maximise(self, shares: Array) -> Any:
        data = InMemory(self.batch, row_cost=0)
        with np.errstate(all="ignore"):
            return self.override(self.model.estimate(data, lambda _: shares, shares.shape[:1]))

    def race(self, *stacks: Any, leg: int = _SHORT_LEG, finalists: int = 2) -> list[float]:
        """Advance the starts together, dropping the worst after each leg, and finish the last.

        Returns the objective at which each start ended or was dropped.
        """
        stack = trees.join(list(stacks))
        history, endings = np.zeros((0, len(stack[0]))), []
        most = self.settings.max_iter - min(self.settings.max_iter // 3, 5)  # leave some to finish
        unmeasured = self.rough and most > 0  # a rough finish takes its tolerance from a leg
        while (size := history.shape[1]) > finalists or (unmeasured and not len(history)):
            iterations = min(leg + len(history) // 2, most - len(history))
            stack, objectives = self._advance(stack, iterations)
            kept = self._survivors(stack, objectives, max(int(size * _SURVIVING), finalists))
            endings += np.delete(objectives[-1], kept).tolist()
            stack, history = trees.take(stack, kept), np.vstack([history, objectives[1:]])[:, kept]
        entrants = (Entrant(trees.take(stack, i), history[:, i]) for i in range(history.shape[1]))
        return endings + [self.finish(entrant) for entrant in entrants]

    def finish(self, entrant: Entrant) -> float:
        settings, n_rows = replace(self.settings, journal=None), self.starts.sample.n_rows
        if self.rough and len(entrant.history):
            enough = self.margin(entrant.history[-1]) / 4 / self.batch.total_weight
            settings = replace(settings, tol=max(settings.tol, enough))
        result = climb(self.model, self.batch, n_rows, entrant, settings)
        result = replace(result, memo=None)  # it is of the sample's rows
        if self.rough:
            result = replace(result, flaws=self._flaws(result.fit.params))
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

    def _patience(self, easy: bool, effort: float) -> int:
        """Races without progress before the search ends."""
        if self.rough or effort < 0.25:
            return 1 if easy else self._fewest_races(effort)
        return 2 if easy else _PATIENCE

    def _fewest_races(self, effort: float) -> int:
        """That a hard search gets, whatever they cost."""
        return 2 + min(self.model.k // 12, 2) * (effort >= 1)

    def _race_moves(self, count: int, brief: bool) -> None:
        moves = self.moves(self.best)
        if self.rough:
            stacks = [
                self.build(moves.mend, count // 2),
                self.build(moves.resplit, count - count // 2),
            ]
            self.race(*stacks, finalists=1)
        else:
            stacks = [
                self.build(moves.relocate, count - count // 4),
                self.build(moves.shake, count // 4),
            ]
            if self.model.k >= MANY or count < _ENTRANTS // 2:
                stacks.append(self.build(moves.mend, 2))
            self.race(*stacks, leg=_SHORT_LEG if brief else _LONG_LEG)

    def _flaws(self, params: Any) -> Array:
        caution = _ROUGH_CAUTION if self.rough else 1
        return self.model.flaws(params, self.batch, self.starts.sample.n_rows, caution)

    def _survivors(self, stack: Any, history: Array, most: int) -> list[int]:
        """The best entrants, less those that have arrived where another already is."""
        objectives, earlier = history[-1], history[-3:][0].tolist()
        flaws = np.count_nonzero(self._flaws(stack), axis=-1)
        order = np.lexsort((-objectives, flaws, ~np.isfinite(objectives))).tolist()
        seen = [result.fit.objective for result in self.results]
        tolerated = self.best.rank[1] if self.results else flaws[order[0]]
        kept: list[int] = []
        for index in order:
            objective = float(objectives[index])
            if len(kept) == most or flaws[index] > tolerated:
                break
            near = self.margin(objective)
            if objective - earlier[index] > near or all(
                abs(objective - other) > near for other in seen
            ):
                kept.append(index)
                seen.append(objective)
        return kept
