"""Rows held in memory, passed over in fixed chunks by a pool of threads."""

import math
from collections.abc import Callable, Iterable
from itertools import pairwise
from typing import Any, TypeVar

import numpy as np

from latentia.data import threads
from latentia.data.batch import Batch
from latentia.engine import Array, Data, trees

S = TypeVar("S")

_CHUNK_WORK = 1e7  # operations; about a millisecond, which dwarfs the cost of handing it out
_MOST_CHUNKS = 64
_MOST_ROWS, _MOST_WORK = 1 << 18, 4e9  # in a chunk


class InMemory(Data):
    """The chunks depend on the size of the problem alone, so threads never change a result.

    `row_cost` is roughly the number of operations that a pass spends on one row; with 0, there
    is one chunk. Rows that threads never share are cut only to bound memory. The arrays may be
    mapped from files.
    """

    def __init__(
        self, batch: Batch, row_cost: float, n_threads: int | None = None, shared: bool = True
    ) -> None:
        n, d = batch.X.shape
        # Wide rows have large statistics, which each chunk has to clear and add.
        most = min(
            n * row_cost / _CHUNK_WORK,
            n / max(16 * d, min(96 * d, 3000)),
            _MOST_CHUNKS if shared else 1,
        )
        pieces = 1 << max(int(most).bit_length() - 1, 0)
        if row_cost:  # and any number, so that memory stays bounded and Ctrl-C is soon heard
            pieces = max(pieces, math.ceil(n * max(1 / _MOST_ROWS, row_cost / _MOST_WORK)))
        self.batch, self.n_threads = batch, n_threads
        size = -(-n // (16 * pieces)) * 16  # whole vectors
        edges = list(range(0, n, size))
        if batch.firsts is not None:  # a chunk holds whole sequences
            edges = [0] + [
                edge + int(ahead.argmax())
                for edge in edges[1:]
                if (ahead := batch.firsts[edge : edge + size] != 0).any()
            ]
        self.spans = [slice(*span) for span in pairwise([*edges, n])]
        self.chunks = [batch.rows(span) for span in self.spans] if len(edges) > 1 else [batch]

    @property
    def sizes(self) -> list[int]:
        return [len(chunk.X) for chunk in self.chunks]

    def sum(self, fn: Callable[[Batch], S]) -> S:
        if len(self.chunks) == 1:
            return fn(self.batch)
        total: list[S] = []

        def add(part: S) -> None:
            total.append(trees.add(total.pop(), part) if total else part)

        threads.run(fn, self.chunks, self.n_threads, add)
        return total[0]

    def collect(self, fn: Callable[..., S], *each: Iterable[Any]) -> list[S]:
        """What `fn` returns for each chunk and its entries of `each`, in order."""
        found: list[S] = []
        calls = list(zip(self.chunks, *each, strict=True))
        threads.run(lambda arguments: fn(*arguments), calls, self.n_threads, found.append)
        return found

    def map(self, fn: Callable[[Batch], Array]) -> Array:
        if len(self.chunks) == 1:
            return fn(self.batch)
        first = fn(self.batch.rows(slice(1)))
        out = np.empty((len(self.batch.X), *first.shape[1:]), first.dtype)

        def fill(span: slice) -> None:
            out[span] = fn(self.batch.rows(span))

        threads.run(fill, self.spans, self.n_threads)
        return out
