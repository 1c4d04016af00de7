"""A block of rows with everything that travels with them."""

from typing import Any, NamedTuple

import numpy as np

from latentia.engine import Array, trees

UNKNOWN = -1


class Batch(NamedTuple):
    X: Array  # (n, d), float32 or float64 in any layout; NaN is a missing cell
    has_holes: bool = False  # may `X` hold NaN?
    weights: Array | None = None  # (n,) float64
    labels: Array | None = None  # (n,) intp: a component, or UNKNOWN
    memo: Any = None  # arrays of n rows: a model's own notes on each row, which only save it work

    @property
    def total_weight(self) -> float:
        return float(len(self.X) if self.weights is None else self.weights.sum())

    def row_weights(self) -> Array:
        return np.ones(len(self.X)) if self.weights is None else self.weights

    def row_labels(self) -> Array:
        return np.full(len(self.X), UNKNOWN) if self.labels is None else self.labels

    def rows(self, index: Any) -> "Batch":
        extras = trees.take((self.weights, self.labels, self.memo), index)
        return Batch(self.X[index], self.has_holes, *extras)
