"""Starts and moves that use the order of the steps. States may differ only in how they follow
each other, or in a spread that shows only over many steps.
"""

from functools import cached_property

import numpy as np

from latentia.data import sampling
from latentia.data.batch import BEGINS, FOLLOWS, Batch
from latentia.data.rows import Rows, offsets, passes
from latentia.data.sampling import Sample
from latentia.engine import Array
from latentia.models import partitions, policy
from latentia.models.partitions import Points
from latentia.models.protocols import Searchable
from latentia.models.split_merge import Moves
from latentia.models.starts import Starts

_WIDEST = 24  # columns of the embedding that describe a step's surroundings


class SequenceStarts(Starts):
    @cached_property
    def progress(self) -> Array:
        """How far through its sequence each step is, from 0 to 1."""
        n, begins = len(self.weights), self.sample.batch.beginnings()
        lengths = np.diff(begins, append=n)
        return (np.arange(n) + 0.5 - begins.repeat(lengths)) / lengths.repeat(lengths)

    @cached_property
    def running_sums(self) -> Array:
        """Of the coordinates, and of their distances from the centre."""
        points = np.clip(self.points.coordinates[:, :_WIDEST], -4, 4)
        traits = np.hstack([points, np.abs(points)])
        return np.vstack([np.zeros(traits.shape[1]), traits.cumsum(axis=0)])

    def surroundings(self, rng: np.random.Generator) -> Array:
        """Each step's moving average, over a window of random width."""
        n = len(self.weights)
        reach, steps = int(np.clip(n / 12, 2, policy.WIDEST_WINDOW) ** rng.random()), np.arange(n)
        low, high = np.maximum(steps - reach, 0), np.minimum(steps + reach + 1, n)
        return (self.running_sums[high] - self.running_sums[low]) / (high - low)[:, None]

    def draw(self, k: int, count: int, rng: np.random.Generator, recipe: str = "auto") -> Array:
        plain = count - count // 2
        shares = [super().draw(k, plain, rng, recipe)]
        for turn in rng.permutation(max(count - plain, policy.STAGED_EVERY))[: count - plain]:
            if turn % policy.STAGED_EVERY == 0:  # stages, one after another
                edges = np.sort(rng.random(k - 1)) if turn else np.arange(1, k) / k
                labels = edges.searchsorted(self.progress)[None]
            else:
                points = Points(self.surroundings(rng), self.weights)
                labels = self._seed(points, k, 1, rng)
            shares.append(self._fresh(partitions.one_hot(labels, k)))
        return self._in_time_order(np.concatenate(shares))

    def _in_time_order(self, shares: Array) -> Array:
        """Earlier states first, as a left-to-right chain needs them."""
        if self.n_classes:
            return shares
        times = shares @ self.progress / (shares.sum(axis=-1) + 1e-300)
        return np.take_along_axis(shares, times.argsort()[..., None], axis=1)


class SequenceMoves(Moves):
    def __init__(
        self, starts: Starts, posterior: Array, log_density: Array, rng: np.random.Generator
    ) -> None:
        super().__init__(starts, posterior, log_density, rng)
        self.growths = [*self.growths, self._by_stretch]

    def _by_stretch(self, proposal: Array, donor: int) -> Array:
        """One period, from all states."""
        k, n = self.posterior.shape
        size = int(min(5, n) * max(n / (5 * k), 1) ** self.rng.random())
        begin, taken = self.rng.integers(n - size + 1), np.zeros(n)
        taken[begin : begin + size] = 1
        proposal *= 1 - taken
        return taken


def sketch(rows: Rows, lengths: Array) -> Sample | None:
    """A few whole sequences, played fast; None if that would skip no step, or has no weight.

    Short runs of steps do not show in which order the stages of a one-way chain come.
    """
    chosen = slice(None, None, -(-len(lengths) // policy.SKETCHED_SEQUENCES))
    ends, lengths = lengths.cumsum()[chosen], lengths[chosen]
    if lengths.sum() <= policy.SKETCHED_STEPS:
        return None
    stride = -(-lengths.sum() // policy.SKETCHED_STEPS)
    steps = np.concatenate(
        [np.arange(e - n, e, stride) for e, n in zip(ends, lengths, strict=True)]
    )
    begins = offsets(data := passes(rows))
    pieces = zip(np.split(steps, steps.searchsorted(begins[1:])), begins, strict=True)
    batch = sampling.concatenate(data.collect(Batch.rows, [own - at for own, at in pieces]))
    firsts = np.where(batch.firsts == BEGINS, BEGINS, FOLLOWS).astype(np.int8)
    batch = sampling.distinct(batch._replace(firsts=firsts))
    return Sample(batch, True, n, n) if (n := len(batch.X)) > policy.SKETCHED_SEQUENCES else None


def starts_for(sample: Sample, model: Searchable) -> Starts:
    return (Starts if sample.batch.firsts is None else SequenceStarts)(sample, model)


def moves_for(
    starts: Starts, posterior: Array, log_density: Array, rng: np.random.Generator
) -> Moves:
    kind = SequenceMoves if isinstance(starts, SequenceStarts) else Moves
    return kind(starts, posterior, log_density, rng)
