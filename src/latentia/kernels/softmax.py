"""The softmax of the fused pass, for log-densities that were computed elsewhere."""

from collections.abc import Iterable

import numpy as np

from latentia.engine import Array
from latentia.kernels.compiler import kernel
from latentia.kernels.simd import WIDE
from latentia.kernels.tiles import softmax


class Scores:
    """Joint log-densities (..., K, n) in `values`: the log weights plus the `terms`."""

    def __init__(self, log_weights: Array, n: int, terms: Iterable[Array]) -> None:
        self.padded = np.empty((*log_weights.shape, -(-n // WIDE) * WIDE))
        self.padded[..., n:] = 0
        self.values, so_far = self.padded[..., :n], log_weights[..., None]
        for term in terms:
            so_far = np.add(so_far, term, out=self.values)

    def normalise(self, weights: Array | None) -> Array:
        """Turn `values` into weighted posteriors; return each row's log-density."""
        *stack, k, width = self.padded.shape
        n, density, row_weights = self.values.shape[-1], np.empty((*stack, width)), np.zeros(width)
        row_weights[:n] = 1 if weights is None else weights
        _normalise(self.padded.reshape(-1, k, width), row_weights, density.reshape(-1, width))
        return density[..., :n]


@kernel
def _normalise(scores: Array, weights: Array, density: Array) -> None:
    for s in range(len(scores)):
        softmax(scores[s], len(weights), weights, -300.0, density[s])
