"""Dask's arrays and data frames."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import pairwise
from typing import Any, TypeVar

import dask.array
import numpy as np
from dask.base import is_dask_collection
from dask.delayed import delayed

from latentia.data.batch import Batch
from latentia.data.dask import Partitioned, gather, spread
from latentia.estimators.sources import source
from latentia.estimators.sources.source import Part, Source

R = TypeVar("R")


@dataclass(frozen=True)
class Distributed(Source):
    @property
    def n_parts(self) -> int:
        return len(self._blocks)

    def count(self) -> int:
        return int(self._edges[-1])

    def survey(self, fn: Callable[[Part], R], most: int | None = None) -> list[R]:
        calls, found = spread(self._job(fn), self._parts), []
        for group in [calls] if most is None else ([call] for call in calls):
            found += [result for result in gather(group) if result is not None]
            if len(found) == most:
                break
        return found

    def load(self, read: Callable[[Part], Batch]) -> Partitioned:
        return Partitioned(self._parts, self._job(read))

    def apply(self, fn: Callable[[Part], Any]) -> Any:
        """Lazy, but for the first part, which shows the form of the result."""
        empty = self.first(partial(_empty_like, fn))
        results = spread(partial(_or_else, empty, self._job(fn)), self._parts)
        sizes = self.X.chunks[0] if hasattr(self.X, "chunks") else [np.nan] * self.n_parts
        if self._aligned:  # as `X` is divided, so that the result can be assigned to it
            results = _recut(results, np.array(self._cuts), self._edges.tolist())
        if not isinstance(empty, np.ndarray):
            from dask.dataframe import from_delayed

            return from_delayed(results, empty, verify_meta=False)
        return dask.array.concatenate(
            [
                dask.array.from_delayed(result, (size, *empty.shape[1:]), empty.dtype)
                for result, size in zip(results, sizes, strict=True)
            ]
        )

    def _job(self, fn: Callable[[Part], R]) -> Callable[[Part], R | None]:
        return partial(Part.run, fn=fn, taken=self.taken)

    @cached_property
    def _blocks(self) -> list[Any]:
        return _blocks(self.X)

    @cached_property
    def _edges(self) -> Any:
        return _edges(self.X, self._blocks)

    @property
    def _aligned(self) -> bool:
        """Must the rows be counted, to be matched with something else?"""
        return self.lengths is not None or any(map(_is_vector, self.roles.values()))

    @property
    def _cuts(self) -> list[int]:
        return source.between_sequences(self._edges, self.lengths)

    @cached_property
    def _parts(self) -> list[Any]:
        if not self._aligned:
            return [
                delayed(Part)(block, self.roles, 0, f" of partition {number}")
                for number, block in enumerate(self._blocks)
            ]
        edges = self._cuts
        each = {role: _pieces(role, values, edges) for role, values in self.roles.items()}
        if self.lengths is not None:
            each["lengths"] = [
                source.piece_lengths(self.lengths, *span) for span in pairwise(edges)
            ]
        return [
            delayed(Part)(block, {role: pieces[at] for role, pieces in each.items()}, edges[at])
            for at, block in enumerate(_recut(self._blocks, self._edges, edges))
        ]


def _is_vector(values: Any) -> bool:
    return is_dask_collection(values) or np.ndim(values) > 0


def _blocks(collection: Any) -> list[Any]:
    if hasattr(collection, "chunks") and collection.ndim == 2:
        collection = collection.rechunk({1: -1})
    blocks = collection.to_delayed()
    return list(blocks.ravel() if isinstance(blocks, np.ndarray) else blocks)


def _edges(collection: Any, blocks: list[Any]) -> Any:
    sizes = getattr(collection, "chunks", [[np.nan]])[0]
    return np.cumsum([0, *(gather(spread(len, blocks)) if np.isnan(sizes).any() else sizes)])


def _pieces(role: str, values: Any, edges: list[int]) -> list[Any]:
    """A role's value for each part."""
    if not _is_vector(values):
        return [values] * (len(edges) - 1)
    if not is_dask_collection(values):
        values = source.check_length(role, source.as_vector(role, values), edges[-1])
        return [delayed(values[first:stop], traverse=False) for first, stop in pairwise(edges)]
    own = _edges(values, blocks := _blocks(values))
    source.check_length(role, range(own[-1]), edges[-1])
    return _recut([delayed(source.as_vector)(role, block) for block in blocks], own, edges)


def _recut(blocks: list[Any], old: Any, new: list[int]) -> list[Any]:
    """The same rows, divided at the `new` edges."""
    pieces = []
    for first, stop in pairwise(new):
        begin = min(old.searchsorted(first, "right"), len(blocks)) - 1
        within = range(begin, max(old.searchsorted(stop), begin + 1))
        spans = [(int(max(first - old[at], 0)), int(stop - old[at])) for at in within]
        pieces.append(delayed(_join_spans)(spans, *(blocks[at] for at in within)))
    return pieces


def _join_spans(spans: list[tuple[int, int]], *blocks: Any) -> Any:
    rows = (getattr(block, "iloc", block) for block in blocks)
    return source.join([block[slice(*span)] for block, span in zip(rows, spans, strict=True)])


def _empty_like(fn: Callable[[Part], Any], part: Part) -> Any:
    result = fn(part)
    return getattr(result, "iloc", result)[:0].copy()


def _or_else(empty: Any, job: Callable[[Part], Any], part: Part) -> Any:
    return empty if (result := job(part)) is None else result
