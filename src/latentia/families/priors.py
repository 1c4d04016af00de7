"""The conjugate prior of a Gaussian, as rows that every component has already seen."""

from typing import NamedTuple

import numpy as np

from latentia.engine import Array
from latentia.kernels.gaussian import Moments


class GaussianPrior(NamedTuple):
    """A normal-inverse-Wishart prior. Each field broadcasts over the components."""

    means: Array  # (K, d)
    means_weight: Array  # (K,): how many rows the means are worth
    scatter: Array  # (K, d[, d]), shaped like the covariances; it is added to the rows' scatter
    rows: Array  # (K,): and this to the count that divides it

    def update(self, stats: Moments, means: Array) -> Moments:
        """Moments about `means`, with the prior's added."""
        offsets = self.means - means
        first = self.means_weight[..., None] * offsets
        if stats.second.ndim > first.ndim:
            squares = offsets[..., None] * offsets[..., None, :]
            squares *= self.means_weight[..., None, None]
        else:
            squares = first * offsets
        return Moments(
            stats.counts + self.means_weight,
            stats.first + first,
            stats.second + squares + self.scatter,
        )

    def log_density(self, means: Array, whiten: Array, log_volume: Array) -> Array:
        """(..., K), less a constant. `log_volume` is half the covariance's log-determinant."""
        offsets = self.means - means
        if whiten.ndim > means.ndim:
            white = (whiten @ offsets[..., None])[..., 0]
            traces = (whiten @ self.scatter * whiten).sum(axis=(-2, -1))
        else:
            white, traces = whiten * offsets, (whiten**2 * self.scatter).sum(axis=-1)
        return (
            -0.5 * (self.means_weight * np.vecdot(white, white) + traces) - self.rows * log_volume
        )
