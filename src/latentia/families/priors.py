"""Priors for Gaussian components: a fixed conjugate one, and shrinkage toward each other."""

from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np

from latentia.data.columns import Columns
from latentia.engine import Array
from latentia.families.structures import Structure
from latentia.kernels.gaussian import Moments
from latentia.kernels.gaussian_tiles import HALF_LOG_TAU

if TYPE_CHECKING:
    from latentia.families.fused import GaussianParams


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


class Shrinkage(NamedTuple):
    """A penalty on covariances that differ from each other, or have strong correlations.

    The log-prior is minus the sum, over the components' covariances S, of

        pooled_rows KL(N(0, A) || N(0, S)) + diagonal_rows KL(N(0, D) || N(0, S))

    at the matrix A and the diagonal matrix D that make it least. These are the inverse of the mean
    precision, and the inverse of its diagonal. Given them, it is an inverse Wishart prior.

    It does not depend on units. And since precisions are averaged, neither the distance between
    clusters nor a wide component can swamp a narrow one.
    """

    pooled_rows: float
    diagonal_rows: float

    @classmethod
    def sized(cls, structure: Structure, k: int, d: int, row_weight: float) -> Self:
        """Each term is worth the fewest rows that determine what it acts on."""
        own = structure.rows_needed(d)
        pooled = own if k > 1 and own > 1 else 0
        if structure.diagonal or d == 1:  # then the two terms are the same
            return cls(2 * pooled * row_weight, 0.0)
        sharing = 1 if structure.orientation == "V" else k
        return cls(pooled * row_weight, (d + 1) / sharing * row_weight)

    @property
    def rows(self) -> float:
        return self.pooled_rows + self.diagonal_rows

    def scatter(self, params: "GaussianParams") -> Array:
        """What an M-step from `params` adds to each component's scatter: (..., 1, d[, d])."""
        scatter = 1 / _mean_precisions(params)
        if params.whiten.ndim == params.means.ndim:
            return self.pooled_rows * scatter
        scatter = np.eye(scatter.shape[-1]) * (self.diagonal_rows * scatter)[..., None]
        if self.pooled_rows:
            root = np.linalg.inv(_precision_root(params))
            scatter += self.pooled_rows * (root @ root.mT)
        return scatter

    def first_scatter(self, pooled: Array, diagonal: bool) -> Array:
        """The same for a start, from the covariance within its groups. That may be singular."""
        return self.rows * pooled * (1 if diagonal else 1 + 0.01 * np.eye(pooled.shape[-1]))

    def log_density(self, params: "GaussianParams") -> Array:
        """At most 0, which it is for equal, diagonal covariances."""
        k, d = params.means.shape[-2:]
        # Each of these is half the logarithm of a determinant of precisions.
        own = np.add.reduce(params.log_peak, -1) / k + d * HALF_LOG_TAU
        pooled = diagonal = np.log(_mean_precisions(params)).sum(axis=(-2, -1)) / 2
        if self.pooled_rows and params.whiten.ndim > params.means.ndim:
            pooled = np.log(np.abs(_precision_root(params).diagonal(0, -2, -1))).sum(axis=(-2, -1))
        return k * (self.pooled_rows * (own - pooled) + self.diagonal_rows * (own - diagonal))


def _mean_precisions(params: "GaussianParams") -> Array:
    """(..., 1, d): the diagonal of the components' mean precision."""
    *stack, k, d = params.means.shape
    rows = params.whiten.reshape(*stack, -1, d)
    return np.einsum("...ij,...ij->...j", rows, rows)[..., None, :] / k


def _precision_root(params: "GaussianParams") -> Array:
    """(..., 1, d, d): a triangular R for which ``R.T @ R`` is the mean precision.

    Forming that matrix would lose half of the digits, which nearly collinear columns need.
    """
    *stack, k, d = params.means.shape
    rows = params.whiten.reshape(*stack, 1, k * d, d)
    failed = np.isnan(params.log_peak.sum(axis=-1))  # such a start must not raise for the others
    if failed.any():
        rows = np.where(failed[..., None, None, None], np.eye(k * d, d), rows)
    return np.linalg.qr(rows, mode="r") / np.sqrt(k)
