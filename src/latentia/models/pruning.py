"""The search for a variational model, which also decides how many components are in use.

Coordinate ascent empties a surplus component slowly or never, and cannot fill an empty one. So
starts use varied numbers of components, and moves also remove and add them.
"""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from typing import Any

import numpy as np

from latentia.data.batch import Batch
from latentia.data.sampling import Sample
from latentia.engine import Array, trees
from latentia.families.variational import IN_USE
from latentia.models import policy
from latentia.models.search import Search
from latentia.models.sequence_search import moves_for, starts_for
from latentia.models.single_run import Result
from latentia.models.split_merge import Moves


@dataclass(eq=False)
class PruningSearch(Search):
    """`earlier` holds how many components were in use on each smaller sample."""

    earlier: list[int] = field(default_factory=list)
    _pruned: Result | None = field(default=None, init=False)  # the last fit that was pruned

    def __post_init__(self) -> None:
        # Weighted up to stand for the table, a sample's noise would pass for evidence.
        if not self.starts.sample.whole:
            self.starts = starts_for(as_evidence(self.starts.sample), self.model)

    def is_conclusive(self) -> bool:
        """More rows can reveal more components; did the last increase reveal none?"""
        self.earlier.append(len(self._moves_in_use()[0]))
        if self.earlier[-1] == self.model.k:
            return super().is_conclusive()
        return len(self.earlier) > 1 and self.earlier[-1] <= self.earlier[-2]

    def draw(self, count: int, recipe: str = "auto") -> Any:
        k, least = self.model.k, max(self.starts.n_classes, 1)
        if count == 1 or k == least:
            return super().draw(count, recipe)
        sizes = np.geomspace(k + 0.5, least + 0.5, min(count, policy.VARIATIONAL_SIZES)).astype(int)
        stacks = []
        for size, repeats in Counter(np.resize(sizes, count).tolist()).items():
            draw = partial(self._fresh, size, recipe)
            stacks.append(self._build_among(np.arange(size), draw, repeats if size > least else 1))
        return trees.join(stacks)

    def _fresh(self, size: int, recipe: str, count: int) -> Array:
        if size == self.starts.n_classes:
            return self.starts.from_labels(size)[:count]
        return self.starts.draw(size, count, self.rng, recipe)

    def _race_moves(self, count: int) -> None:
        while self._pruned is None or self.best.beats(self._pruned, self.margin(0)):
            self._pruned = self.best
            self._prune(count)
        used, moves = self._moves_in_use()
        spare = np.setdiff1d(np.arange(self.model.k), used)[:1]
        proposals = [(np.append(used, spare), moves.extend)] if len(spare) else []
        if len(used) > max(self.starts.n_classes, 1):
            proposals.append((used, moves.relocate if self.exhaustive else moves.resplit))
            proposals += [(used, moves.shake)] if self.exhaustive else []
        if proposals:
            each = max(count // len(proposals), 2)
            stacks = (self._build_among(places, draw, each) for places, draw in proposals)
            self.race(*stacks, finalists=1)

    def _prune(self, count: int) -> None:
        """Race fits that each lack one of the components in use."""
        used, moves = self._moves_in_use()
        count = min(count, len(used) - self.starts.n_classes)
        if len(used) > 1 and count > 0:
            fewer = iter(moves.without_weakest(count))
            stack = self._build_among(used, lambda size: np.stack([*islice(fewer, size)]), count)
            self.race(stack, finalists=1)

    def _moves_in_use(self) -> tuple[Array, Moves]:
        """The components in use in the best fit, and moves that know of those alone."""
        posterior = self.posterior(self.best)
        labelled = np.arange(len(posterior)) < self.starts.n_classes
        used = np.flatnonzero(labelled | (posterior @ self.starts.weights > IN_USE))
        densities = self.model.log_density(self.best.fit.params, self.batch)
        return used, moves_for(self.starts, posterior[used], densities, self.rng)

    def _build_among(self, places: Array, draw: Callable[[int], Array], count: int) -> Any:
        """Parameters from responsibilities for the components in `places`; the others are empty."""

        def everyone(size: int) -> Array:
            shares = np.zeros((size, self.model.k, len(self.batch.X)))
            shares[:, places] = draw(size)
            return shares

        return self.build(everyone, count)


def as_evidence(sample: Sample) -> Sample:
    """The sample as a table of its own."""
    return sample._replace(batch=weighing(sample.batch, sample.n_rows))


def weighing(batch: Batch, total: float) -> Batch:
    """The rows, with their weights rescaled to add up to `total`."""
    if batch.total_weight == total:
        return batch
    return batch._replace(weights=batch.row_weights() * (total / batch.total_weight))
