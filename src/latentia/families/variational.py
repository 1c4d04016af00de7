"""Gaussian components under variational Bayes (Attias, 2000; Bishop, 2006, section 10.2).

The expected log-density is a Gaussian one with a lower peak, so the E-step is the usual fused
pass. The M-step is the usual one too, once the prior has been added as so many more rows.
"""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.special import digamma, gammaln

from latentia.data.batch import UNKNOWN, Batch
from latentia.engine import Array
from latentia.families.fused import FusedGaussian, GaussianParams
from latentia.families.priors import GaussianPrior
from latentia.kernels.gaussian import Moments

IN_USE = 0.5  # rows, below which a component counts as empty


class NormalWishart(NamedTuple):
    """A conjugate prior for each component. Tied components repeat their one Wishart.

    Diagonal structures have a gamma distribution for each precision, and keep only diagonals.
    """

    means: Array  # (K, d)
    mean_precision: Array  # (K,): how many rows the mean is worth
    dof: Array  # (K,): and how many the covariance is worth
    scatter: Array  # (K, d[, d]): the inverse of the Wishart's scale matrix


class PosteriorParams(NamedTuple):
    """Build these with `VariationalGaussian.posterior`."""

    means: Array
    covariances: Array  # the inverse of the expected precision: the scatter over `dof`
    whiten: Array
    log_peak: Array  # the expected log-density at the mean
    mean_precision: Array
    dof: Array


@dataclass(frozen=True, eq=False)
class VariationalGaussian(FusedGaussian):
    """For the structures VVV, EEE, VVI and VII. Each row adds `ridge` to the scatter's diagonal."""

    conjugate: NormalWishart = field(kw_only=True)
    ridge: float = field(default=0.0, kw_only=True)

    @property
    def monotone(self) -> bool:
        return self.ridge == 0

    @property
    def rows_needed(self) -> int:
        return 0

    @property
    def least_dof(self) -> int:
        """A proper Wishart distribution has more degrees of freedom than this."""
        return 0 if self.structure.diagonal else self.d - 1

    def posterior(
        self, gaussian: GaussianParams, mean_precision: Array, dof: Array
    ) -> PosteriorParams:
        shapes, rate = self._gammas(dof)
        log_precisions = digamma(shapes).mean(axis=-1) - np.log(rate)
        log_peak = gaussian.log_peak + self.d / 2 * (log_precisions - 1 / mean_precision)
        return PosteriorParams(*gaussian[:3], log_peak, mean_precision, dof)

    def m_step(self, stats: Moments, params: Any, divisors: Array | None = None) -> Any:
        counts, copies = stats.counts, self._copies(stats.counts)
        if self.ridge:
            unit = np.ones(self.d) if self.structure.diagonal else np.eye(self.d)
            ridges = np.multiply.outer(counts, self.ridge * unit)
            stats = stats._replace(second=stats.second + ridges)
        means, mean_precision, dof, scatter = self.conjugate
        share = GaussianPrior(means, mean_precision, scatter / copies, dof / copies)
        padded, dof = share.update(stats, params.means), share.rows + counts
        gaussian = super().m_step(padded, params, divisors=dof)
        if copies > 1:
            dof = dof.sum(axis=-1, keepdims=True) + np.zeros_like(dof)
        return self.posterior(gaussian, padded.counts, dof)

    def log_prior(self, params: Any) -> Array:
        """Minus KL(posterior || prior), summed over the components."""
        prior, d, whiten = self.conjugate, self.d, params.whiten
        offsets = params.means - prior.means
        if self.structure.diagonal:
            offsets = offsets * whiten
            trace = np.vecdot(whiten * prior.scatter, whiten)
            log_whiten = np.log(whiten).sum(axis=-1)
        else:
            offsets = np.vecdot(whiten, offsets[..., None, :])
            trace = (whiten @ prior.scatter * whiten).sum(axis=(-2, -1))
            log_whiten = np.log(whiten.diagonal(axis1=-2, axis2=-1)).sum(axis=-1)
        ratio = prior.mean_precision / params.mean_precision
        means = d * (ratio - 1 - np.log(ratio)) + prior.mean_precision * np.vecdot(offsets, offsets)

        shapes, prior_shapes = self._gammas(params.dof)[0], self._gammas(prior.dof)[0]
        gammas = (shapes - prior_shapes) * digamma(shapes) - gammaln(shapes) + gammaln(prior_shapes)
        log_ratio = d * np.log(params.dof) - 2 * log_whiten - self._prior_log_determinant
        precisions = gammas.sum(axis=-1) + (prior.dof * log_ratio + trace - d * params.dof) / 2
        return -(means / 2 + precisions / self._copies(params.dof)).sum(axis=-1)

    def to_vector(self, params: Any, shape: tuple[int, ...] = ()) -> Array:
        worth = np.log(np.stack([params.mean_precision, params.dof - self.least_dof], axis=-1))
        return np.concatenate([super().to_vector(params), worth], axis=-1)

    def from_vector(self, vector: Array, like: Any) -> Any:
        gaussian = super().from_vector(vector[..., :-2], like)
        mean_precision, spare_dof = np.exp(vector[..., -2]), np.exp(vector[..., -1])
        return self.posterior(gaussian, mean_precision, self.least_dof + spare_dof)

    def raised(self, params: Any) -> Any:
        """A posterior is as wide as its prior makes it."""
        return params

    def degenerate(self, params: Any, rows: Array) -> Array:
        """None: the prior sees to small components."""
        return np.zeros(rows.shape, bool)

    def _gammas(self, dof: Array) -> tuple[Array, Array]:
        """The shapes (..., K, m) and rate of the gamma variables that make up a precision.

        Their geometric mean is the factor by which its volume differs from the expected one.
        """
        if self.structure.shape == "I":
            return dof[..., None] * (self.d / 2), dof * (self.d / 2)
        lost = np.zeros(self.d) if self.structure.diagonal else np.arange(self.d)
        return (dof[..., None] - lost) / 2, dof / 2

    def _copies(self, counts: Array) -> int:
        """How many components share each covariance."""
        return counts.shape[-1] if self.structure.volume == "E" else 1

    @cached_property
    def _prior_log_determinant(self) -> Array:
        if self.structure.diagonal:
            return np.log(self.conjugate.scatter).sum(axis=-1)
        return 2 * np.log(np.linalg.cholesky(self.conjugate.scatter).diagonal(0, 1, 2)).sum(axis=-1)


def blank_rows(batch: Batch) -> Array:
    """The indices of the rows with neither a value nor a label."""
    if not batch.has_holes:
        return np.zeros(0, np.intp)
    rows = np.flatnonzero(np.isnan(batch.X[:, 0]))
    for column in batch.X.T[1:]:
        rows = rows[np.isnan(column[rows])]
    return rows if batch.labels is None else rows[batch.labels[rows] == UNKNOWN]
