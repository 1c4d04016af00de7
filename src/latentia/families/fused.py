"""Gaussian components on measured columns: any structure, missing cells, one fused pass."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.special import chdtri

from latentia.data.batch import Batch
from latentia.data.columns import Columns, standardise
from latentia.engine import Array
from latentia.families import floors
from latentia.families.family import HANDFUL
from latentia.families.priors import GaussianPrior, Shrinkage
from latentia.families.structures import Structure
from latentia.kernels import draws
from latentia.kernels import gaussian as kernel
from latentia.kernels.gaussian import Components, Moments, Outputs
from latentia.kernels.gaussian_tiles import HALF_LOG_TAU
from latentia.kernels.matrices import factor

# The rows that determine a covariance well enough to do without shrinkage.
_ROWS_PER_PARAMETER, _FEWEST_ROWS = 3, 30  # of a component that has its own
_ROWS_PER_COLUMN = 10  # of the table, for a matrix that all components share


class GaussianParams(NamedTuple):
    """Build these with `FusedGaussian.params`. Diagonal structures keep only the diagonals."""

    means: Array  # (..., K, d)
    covariances: Array  # (..., K, d[, d])
    whiten: Array  # inverse Cholesky factors
    log_peak: Array  # (..., K): the log-density at the mean


class Blank(GaussianParams):
    """Components that all cover the data: a reference for the first M-step, and no estimate."""


@dataclass(frozen=True, eq=False)
class FusedGaussian:
    """All K components at once. Parameters may have a leading axis of independent starts.

    `noise` adds a last component, uniform between these (2, d) lower and upper bounds.
    """

    structure: Structure
    columns: Columns
    reg_covar: float = 0.0
    noise: Array | None = None
    fixed_means: Array | None = None
    fixed_covariances: Array | None = None
    prior: GaussianPrior | None = None
    shrinkage: Shrinkage | None = None
    owners = None

    @property
    def d(self) -> int:
        return len(self.columns.centre)

    @property
    def monotone(self) -> bool:
        return self.reg_covar == 0

    @property
    def n_background(self) -> int:
        """Components that have a weight but no parameters."""
        return int(self.noise is not None)

    @property
    def rows_needed(self) -> int:
        held = (
            self.fixed_covariances is not None
            or self.reg_covar > 1e-3 * self.columns.scale.min() ** 2
            or (self.prior is not None and bool(self.prior.rows.all() and self.prior.scatter.any()))
        )
        return 1 if held else self.structure.rows_needed(self.d)

    @property
    def fewest_rows(self) -> int:
        """The fewest rows of a sound component. With shrinkage, it borrows a covariance.

        So an outlier can have a component to itself, unless there is a noise component for it.
        """
        if self.shrinkage is None:
            return self.rows_needed
        return 1 if self.shrinkage.pooled_rows and self.noise is None else min(self.rows_needed, 2)

    def row_cost(self, k: int) -> float:
        return k * (50 + self.d * (6 if self.structure.diagonal else 4 + self.d))

    def n_parameters(self, params: GaussianParams) -> int:
        k = len(params.means)
        means = k * self.d if self.fixed_means is None else 0
        return means + (self.fixed_covariances is None) * self.structure.n_parameters(k, self.d)

    def params(self, means: Array, covariances: Array) -> GaussianParams:
        """Factor the covariances, after raising any estimate that is below the floor."""
        floor = self.columns.floor * (self.fixed_covariances is None)
        if self.structure.diagonal:
            least = floors.spherical(floor) if self.structure.shape == "I" else floor
            covariances = np.maximum(covariances, least)
            whiten = covariances**-0.5
            log_peak = np.log(whiten).sum(axis=-1) - self.d * HALF_LOG_TAU
            return GaussianParams(means, covariances, whiten, log_peak)
        whiten, log_peak, pressure = factor(covariances, floor)
        if not pressure.max() <= 1:
            low = pressure > 1
            covariances = covariances.copy()
            covariances[low] = floors.clip(covariances[low], floor)
            whiten[low], log_peak[low], _ = factor(covariances[low], floor)
        return GaussianParams(means, covariances, whiten, log_peak)

    def as_given(self, means: Array, covariances: Array) -> GaussianParams:
        """Factor covariances that are no estimates, and so have no floor."""
        return replace(self, fixed_covariances=covariances).params(means, covariances)

    def raised(self, params: GaussianParams) -> GaussianParams:
        """With the covariances on or above the floor, as a start needs them."""
        return params._replace(**self.params(params.means, params.covariances)._asdict())

    def bounded(self, params: GaussianParams) -> GaussianParams:
        """`params` itself, unless the rounding of the columns calls for wider covariances."""
        columns = self.columns.bounded()
        if np.array_equal(columns.floor, self.columns.floor):
            return params
        raised = replace(self, columns=columns).raised(params)
        same = np.array_equal(raised.covariances, params.covariances)
        return params if same else raised

    def blank(self, shape: tuple[int, ...]) -> GaussianParams:
        variances = self.columns.scale**2
        covariance = variances if self.structure.diagonal else np.diag(variances)
        means = self.columns.centre if self.fixed_means is None else self.fixed_means
        means = means + np.zeros((*shape, self.d))
        return Blank(*self.params(means, covariance + np.zeros((*shape, *covariance.shape))))

    def without_rows(self) -> Self:
        return self

    def with_memo(self, batch: Batch) -> Batch:
        return batch

    def log_prob(self, params: GaussianParams, batch: Batch) -> Array:
        """Each component's log-densities: (..., K, n)."""
        joint = np.empty((*params.log_peak.shape, len(batch.X)))
        out = Outputs(joint=joint.reshape(-1, *joint.shape[-2:]))
        self.predict(params, np.zeros(params.log_peak.shape), batch, out)
        return joint

    def expect(
        self, params: GaussianParams, log_weights: Array, batch: Batch, given: Array | None = None
    ) -> tuple[Moments, Any]:
        """A mixture's statistics and log-likelihood, or the statistics under `given` posteriors."""
        components = self._components(params, log_weights, batch)
        return kernel.moments(
            batch.X, batch.has_holes, components, batch.weights, batch.labels, given
        )

    def m_step(
        self, stats: Moments, params: GaussianParams, divisors: Array | None = None
    ) -> GaussianParams:
        """`divisors` are the counts for the covariances, where those of the means are not."""
        counts, first, scatter = stats
        diagonal, means, previous = self.structure.diagonal, params.means, params.covariances
        counts = counts[..., : means.shape[-2]]
        if self.prior is not None:
            divisors = (counts if divisors is None else divisors) + self.prior.rows
            counts, first, scatter = self.prior.update(Moments(counts, first, scatter), means)
        if not counts.min() > 0:  # an empty component keeps its parameters
            empty = ~(counts > 0)
            counts, scatter = np.where(empty, 1e-30, counts), scatter.copy()
            empty = empty if divisors is None else empty & ~(divisors > 0)
            scatter[empty] = 1e-30 * previous[empty]
        if self.fixed_means is None:
            shift = first / counts[..., None]
            means = means + shift
            if diagonal:
                scatter = scatter - first * shift
            else:
                scatter = scatter - shift[..., None] * shift[..., None, :] * counts[..., None, None]
        else:
            means = self.fixed_means + np.zeros_like(means)
        if self.fixed_covariances is not None:
            return self.params(means, self.fixed_covariances + np.zeros_like(previous))
        counts = counts if divisors is None else np.where(divisors > 0, divisors, counts)
        if self.shrinkage is not None:
            scatter = scatter + self._borrowed(self.shrinkage, scatter, counts, params)
            counts = counts + self.shrinkage.rows
        covariances = self.structure.m_step(scatter, counts, previous, self.columns.floor)
        if self.reg_covar:
            covariances = covariances + self.reg_covar * (1 if diagonal else np.eye(self.d))
        return self.params(means, covariances)

    def recentre(self, stats: Moments, old: GaussianParams, new: GaussianParams) -> Moments:
        shift = new.means - old.means
        first = stats.first - stats.counts[..., : shift.shape[-2], None] * shift
        middle = (first + stats.first) / 2
        if self.structure.diagonal:
            return Moments(stats.counts, first, stats.second - 2 * shift * middle)
        cross = shift[..., None] * middle[..., None, :]
        return Moments(stats.counts, first, stats.second - (cross + cross.mT))

    def q(self, params: GaussianParams, stats: Moments, at: GaussianParams) -> Array:
        """(..., K): each Gaussian's term of Q, from the moments that were taken `at` others."""
        counts, _, second = self.recentre(stats, at, params)
        if self.structure.diagonal:
            squares = (params.whiten**2 * second).sum(axis=-1)
        else:
            squares = (params.whiten @ second * params.whiten).sum(axis=(-2, -1))
        return counts[..., : squares.shape[-1]] * params.log_peak - squares / 2

    def with_prior(self, rows: float, k: int) -> Self:
        return replace(self, prior=GaussianPrior.typical(self.columns, self.structure, rows, k))

    def shrunk(self, k: int, row_weight: float) -> Self:
        """With the default shrinkage, unless the covariances are fixed or have a prior."""
        shrinkage = Shrinkage.sized(self.structure, k, self.d, row_weight)
        is_free = self.prior is None and self.fixed_covariances is None
        return replace(self, shrinkage=shrinkage) if is_free and shrinkage.rows else self

    def is_determined(self, params: GaussianParams, rows: Array) -> bool:
        """Do components with so many rows (..., K) need no shrinkage?"""
        if self.shrinkage is None:
            return True
        if not self.shrinkage.pooled_rows:
            return bool(rows.sum(axis=-1).min() >= _ROWS_PER_COLUMN * self.d)
        own = (
            self.d + self.structure.n_parameters(2, self.d) - self.structure.n_parameters(1, self.d)
        )
        return bool(rows.min() >= max(_ROWS_PER_PARAMETER * own, _FEWEST_ROWS))

    def log_prior(self, params: GaussianParams) -> Any:
        if self.shrinkage is not None:
            return self.shrinkage.log_density(params)
        if self.prior is None:
            return 0.0
        # Volumes are in the columns' own units, so that the objective is too.
        volumes = -params.log_peak - self.d * HALF_LOG_TAU - np.log(self.columns.scale).sum()
        return self.prior.log_density(params.means, params.whiten, volumes).sum(axis=-1)

    def to_vector(self, params: GaussianParams, shape: tuple[int, ...] = ()) -> Array:
        """Standardised means and log-Cholesky factors: (..., K, m)."""
        scale = self.columns.scale
        means = (params.means - self.columns.centre) / scale
        if self.structure.diagonal:
            return np.concatenate([means, -np.log(params.whiten)], axis=-1)
        lower = (params.covariances @ params.whiten.mT / scale[:, None]).reshape(
            *means.shape[:-1], -1
        )
        lower[..., :: self.d + 1] = -np.log(params.whiten.diagonal(axis1=-2, axis2=-1) * scale)
        return np.concatenate([means, lower], axis=-1)

    def from_vector(self, vector: Array, like: GaussianParams) -> GaussianParams:
        scale, d = self.columns.scale, self.d
        means, spread = vector[..., :d] * scale + self.columns.centre, vector[..., d:].copy()
        if self.fixed_means is not None:
            means[...] = self.fixed_means
        if self.structure.diagonal:
            return self.params(means, np.exp(2 * spread))
        spread[..., :: d + 1] = np.exp(spread[..., :: d + 1])
        lower = spread.reshape(*means.shape, d) * scale[:, None]
        covariances = lower @ lower.mT  # the M-step after a leap restores the floor
        return GaussianParams(means, covariances, *factor(covariances, self.columns.floor)[:2])

    def predict(
        self, params: GaussianParams, log_weights: Array, batch: Batch, out: Outputs
    ) -> None:
        components = self._components(params, log_weights, batch)
        kernel.predict(batch.X, batch.has_holes, components, out, batch.labels)

    def impute(self, params: GaussianParams, log_weights: Array, batch: Batch) -> Array:
        """The rows, with each missing cell at its posterior mean."""
        X = batch.X.astype(float)
        means = np.vstack([params.means, *[self.columns.centre] * self.n_background])
        for block, part in batch.holed(2**18 // len(means)):
            out = Outputs(
                posterior=np.empty((len(block), len(means))), shifts=np.zeros(part.X.shape)
            )
            self.predict(params, log_weights, part, out)
            X[block] = np.where(np.isnan(part.X), out.posterior @ means + out.shifts, part.X)
        return X

    def sample(self, params: GaussianParams, states: Array, rng: np.random.Generator) -> Array:
        X = draws.gaussians(params.means, params.covariances, states, rng)
        if self.noise is not None:
            outliers = states == len(params.means)
            X[outliers] = rng.uniform(self.noise[0], self.noise[1], X[outliers].shape)
        return X

    def matrices(self, params: GaussianParams) -> Array:
        """The covariances as (..., K, d, d), whatever the structure."""
        if self.structure.diagonal:
            return params.covariances[..., None] * np.eye(self.d)
        return params.covariances

    def embed(self, X: Array) -> Array:
        """Coordinates in which nearby rows are likely to share a component."""
        points = standardise(X, self.columns)
        if self.structure.shape == "I":
            return points * (self.columns.scale / self.columns.scale.max())
        return points

    def order(self, params: GaussianParams) -> Array:
        """The canonical order of the components: by their means, first column first."""
        return np.lexsort(params.means.T[::-1])

    def degenerate(self, params: GaussianParams, rows: Array) -> Array:
        """Which components have too few rows, given how many each holds."""
        needed = self.fewest_rows
        degenerate = rows < needed - 0.5
        if self.shrinkage is None and needed > 1 and (few := rows < HANDFUL * needed).any():
            degenerate |= few & self._inside_another(params, rows)  # chance puts some near a plane
        if rows.shape[-1] > 1 and self.fixed_covariances is None:
            # What components share shrinks to the floor as rows get their own components.
            degenerate |= (rows < HANDFUL) & (rows.mean(axis=-1, keepdims=True) < 2 * HANDFUL)
        return degenerate

    def _borrowed(
        self, shrinkage: Shrinkage, scatter: Array, counts: Array, params: GaussianParams
    ) -> Array:
        """The scatter that the shrinkage adds to each component's."""
        if not isinstance(params, Blank):
            return shrinkage.scatter(params)
        axis, diagonal = counts.ndim - 1, self.structure.diagonal
        pooled = scatter.sum(axis, keepdims=True)
        rows = counts.sum(axis).reshape(pooled.shape[:axis] + (1,) * (3 - diagonal))
        return shrinkage.first_scatter(pooled / rows, diagonal)

    def _inside_another(self, params: GaussianParams, rows: Array) -> Array:
        offsets = params.means[..., None, :, :] - params.means[..., None, :]  # (host, guest, d)
        if self.structure.diagonal:
            offsets *= params.whiten[..., None, :]
        else:
            offsets = offsets @ params.whiten.mT
        within = np.vecdot(offsets, offsets) < chdtri(self.d, 0.001)
        return (within & (rows[..., None] > rows[..., None, :])).any(axis=-2)

    def _components(self, params: GaussianParams, log_weights: Array, batch: Batch) -> Components:
        constants = log_weights.copy()
        constants[..., : params.log_peak.shape[-1]] += params.log_peak
        noise = None if self.noise is None else -np.log(self.noise[1] - self.noise[0])
        coarse = batch.coarse and self._suits_float32(params)
        return Components(params.means, params.whiten, constants, noise, coarse)

    def _suits_float32(self, params: GaussianParams) -> bool:
        """Is no component very thin, beside its own width or its distance from zero?"""
        variances, precisions = params.covariances, self._precisions(params)
        if not self.structure.diagonal:
            variances = variances.diagonal(axis1=-2, axis2=-1)
        strain = np.vecdot(variances + (params.means / 30) ** 2, precisions)
        return bool(strain.max() < 1e3 * self.d and precisions.max() < 1e12)

    def _precisions(self, params: GaussianParams) -> Array:
        """(..., K, d): the diagonals of the inverse covariances."""
        if self.structure.diagonal:
            return params.whiten**2
        return np.einsum("...ij,...ij->...j", params.whiten, params.whiten)
