"""A block of rows with everything that travels with them."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from latentia.engine import Array, trees

UNKNOWN = -1
# A step follows the row before it, begins a sequence, or begins a piece that was cut out of one.
FOLLOWS, BEGINS, CUT = 0, 1, 2
_COARSE_CELLS = 1 << 17  # fewer would not repay the compiling


class Batch(NamedTuple):
    X: Array  # (n, d), float32 or float64 in any layout; NaN is a missing cell
    has_holes: bool = False  # may `X` hold NaN?
    weights: Array | None = None  # (n,) float64; equal throughout a sequence
    labels: Array | None = None  # (n,) intp: a component, or UNKNOWN
    memo: Any = None  # arrays of n rows: a model's own notes on each row, which only save it work
    firsts: Array | None = None  # (n,) int8: FOLLOWS, BEGINS or CUT, if the rows are steps in time
    mapped: bool = False  # are the arrays in files, and perhaps larger than memory?
    coarse: bool = False  # may a model work in float32, where its parameters allow?
    penalties: Array | None = None  # (n,): off the score, for a broken relation or a new category
    repeats: bool | None = None  # are the weights counts of rows? If None, when all are whole

    @property
    def shape(self) -> tuple[int, ...]:
        return self.X.shape

    @property
    def labelled(self) -> bool:
        return self.labels is not None

    @property
    def timed(self) -> bool:
        return self.firsts is not None

    @property
    def total_weight(self) -> float:
        return float(len(self.X) if self.weights is None else self.weights.sum())

    def row_weights(self) -> Array:
        return np.ones(len(self.X)) if self.weights is None else self.weights

    def row_labels(self) -> Array:
        return np.full(len(self.X), UNKNOWN) if self.labels is None else self.labels

    def weighted_sum(self, values: Array) -> Any:
        """Over the last axis. A row without weight adds nothing, whatever its value."""
        if self.weights is not None:
            values = np.where(self.weights > 0, values, 0) * self.weights
        return values.sum(axis=-1)

    def rows(self, index: Any) -> "Batch":
        """Where this parts a step from the one before it, the sequence is cut."""
        weights, labels, memo, penalties = trees.take(
            (self.weights, self.labels, self.memo, self.penalties), index
        )
        firsts = None if self.firsts is None else _cut(self.firsts, index)
        return Batch(
            self.X[index],
            self.has_holes,
            weights,
            labels,
            memo,
            firsts,
            False,
            self.coarse,
            penalties,
            self.repeats,
        )

    def has_repeats(self) -> bool:
        """Does a weight say how many times its row was seen?"""
        if self.weights is None:
            return True
        if self.repeats is not None:
            return self.repeats
        return bool((self.weights == self.weights.round()).all())

    def total_penalty(self) -> float:
        return 0.0 if self.penalties is None else float(self.weighted_sum(self.penalties))

    def coarsened(self) -> "Batch":
        """Marked as `coarse` if it is float32, large and wide, and far from overflow."""
        X = self.X
        if X.dtype != np.float32 or self.has_holes or X.shape[1] < 16 or X.size < _COARSE_CELLS:
            return self
        tame = max(X.max(), -X.min()) < 1e9 and 1e-6 < self.total_weight / len(X) < 1e6
        return self._replace(coarse=bool(tame))

    def holed(self, size: int) -> Iterator[tuple[Array, "Batch"]]:
        """The rows that have holes, with their numbers, at most `size` at a time."""
        found, size = np.flatnonzero(np.isnan(self.X).any(axis=1)), max(size, 1)
        for start in range(0, len(found), size):
            yield found[start : start + size], self.rows(found[start : start + size])

    def beginnings(self) -> Array:
        """The first row of each sequence or piece."""
        assert self.firsts is not None
        return np.flatnonzero(self.firsts)


def _cut(firsts: Array, index: Any) -> Array:
    kept = firsts[index]
    if isinstance(index, slice) and index.step is None and kept[:1].all():
        return kept
    if isinstance(index, slice):
        positions = np.arange(*index.indices(len(firsts)))
    else:
        positions = np.flatnonzero(index) if index.dtype == bool else index
    parted = (np.diff(positions, prepend=-2) != 1) & (kept == FOLLOWS)
    return np.where(parted, np.int8(CUT), kept)
