"""The conjugate prior of a Gaussian, as rows that every component has already seen."""

from typing import NamedTuple, Self

import numpy as np

from latentia.data.columns import Columns
from latentia.engine import Array
from latentia.families.structures import Structure
from latentia.kernels.gaussian import Moments


class GaussianPrior(NamedTuple):
    """A normal-inverse-Wishart prior. Each field broadcasts over the components."""

    means: Array  # (K, d)
    means_weight: Array  # (K,): how many rows the means are worth
    scatter: Array  # (K, d[, d]), shaped like the covariances; it is added to the rows' scatter
    rows: Array  # (K,): and this to the count that divides it

    @classmethod
    def typical(cls, columns: Columns, structure: Structure, rows: float, k: int) -> Self:
        """As if `k` components shared the columns' own volume (Fraley and Raftery, 2007).

        The means are all but free.
        """
        d, ones = len(columns.centre), np.ones(k)
        variances = columns.scale**2 / k ** (2 / d)
        scatter = np.multiply.outer(
            rows * ones, variances if structure.diagonal else np.diag(variances)
        )
        return cls(columns.centre * ones[:, None], ones * rows / 100, scatter, ones * rows)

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
