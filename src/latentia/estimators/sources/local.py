"""Tables on this machine's disks."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice, pairwise
from typing import Any, TypeVar

import numpy as np

from latentia.data import disk
from latentia.data.batch import Batch
from latentia.estimators.sources import source
from latentia.estimators.sources.source import Part, Source

R = TypeVar("R")

PART_CELLS = 1 << 21


class Stored(ABC):
    """A table that can be read whole, or as polars frames of some rows each."""

    shape: tuple[int, int]

    @abstractmethod
    def frames(self, size: int) -> Iterator[Any]:
        """The rows in order, at most `size` at a time."""

    @abstractmethod
    def collect(self) -> Any: ...


@dataclass(frozen=True)
class Local(Source):
    """`X` is a mapped array, or gives `frames` as a `Stored` table does. It has this `shape`."""

    shape: tuple[int, ...] = (0, 0)

    @property
    def n_parts(self) -> int:
        return 1 + self.shape[0] * self.shape[1] // PART_CELLS

    def count(self) -> int:
        return self.shape[0]

    def survey(self, fn: Callable[[Part], R], most: int | None = None) -> list[R]:
        return list(islice(self.each(fn), most))

    def load(self, read: Callable[[Part], Batch]) -> Batch:
        return disk.spill(self.each(read), self.X if isinstance(self.X, np.ndarray) else None)

    def apply(self, fn: Callable[[Part], Any]) -> Any:
        results = self.each(fn)
        if not isinstance(first := next(results), np.ndarray):
            return source.join([first, *results])
        joined, done = np.empty((self.count(), *first.shape[1:]), first.dtype), len(first)
        joined[:done] = first
        for result in results:
            joined[done : done + len(result)], done = result, done + len(result)
        return joined

    def each(self, fn: Callable[[Part], R]) -> Iterator[R]:
        n, step = self.count(), max(PART_CELLS // self.shape[1], 1)
        edges = source.between_sequences(np.r_[0:n:step, n], self.lengths)
        vectors = {
            role: source.check_length(role, source.as_vector(role, values), n)
            for role, values in self.roles.items()
            if np.ndim(values)
        }
        for (first, stop), X in zip(pairwise(edges), self._pieces(edges, step), strict=True):
            roles = self.roles | {role: values[first:stop] for role, values in vectors.items()}
            if self.lengths is not None:
                roles["lengths"] = source.piece_lengths(self.lengths, first, stop)
            yield Part(X, roles, first).run(fn, self.taken)  # type: ignore[misc]

    def _pieces(self, edges: list[int], step: int) -> Iterator[Any]:
        if isinstance(self.X, np.ndarray):
            yield from (np.asarray(self.X[first:stop]) for first, stop in pairwise(edges))
            return
        frames = self.X.frames(step)
        waiting: list[Any] = []
        for size in np.diff(edges).tolist():
            while sum(map(len, waiting)) < size:
                waiting.append(next(frames))
            frame = source.join(waiting)
            waiting = [frame[size:]]
            yield frame[:size]
