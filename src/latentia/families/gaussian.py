"""Correlated measurements."""

from copy import copy
from typing import Any, ClassVar, Self

import numpy as np

from latentia.data.batch import Batch
from latentia.engine import Array
from latentia.families import base
from latentia.families.family import Block, uniform
from latentia.families.fused import FusedGaussian, GaussianParams
from latentia.families.priors import GaussianPrior
from latentia.families.structures import ALIASES, CODES, Structure
from latentia.kernels.gaussian import Moments


class Gaussian(base.Parametric):
    """A multivariate Gaussian, with any `covariance_type` that `GaussianMixture` takes.

    By default it has the estimator's. Its covariances are (K, d) for the diagonal structures, and
    (K, d, d) for the others. `min_variance` raises the floor under them, in every direction.
    """

    links: ClassVar = {"means": base.FREE, "covariances": base.FREE}
    streams = True
    per_component = 1  # Gaussians
    core: FusedGaussian

    def __init__(
        self,
        covariance_type: str | None = None,
        *,
        prior: GaussianPrior | None = None,
        min_variance: float | None = None,
        **values: Any,
    ) -> None:
        super().__init__(**values)
        if covariance_type not in (None, *ALIASES, *CODES):
            raise ValueError(f"covariance_type must be one of {', '.join((*ALIASES, *CODES))}.")
        self.covariance_type, self.prior, self.min_variance = covariance_type, prior, min_variance

    def bind(self, block: Block) -> Self:
        bound, structure = super().bind(block), Structure.named(self.covariance_type or "full")
        d, columns = len(block.names), block.columns
        shapes = {"means": (d,), "covariances": (d,) if structure.diagonal else (d, d)}
        kept: dict[str, Any] = {
            f"fixed_{name}": self.keep(name, np.zeros((*self._leading(values), *shapes[name])))
            for name, values in (self.fixed or {}).items()
            if name in shapes
        }
        if self.min_variance:
            columns = columns._replace(floor=np.maximum(columns.floor, self.min_variance))
        bound.core = FusedGaussian(structure, columns, prior=self.prior, **kept)
        return bound

    @property
    def rows_needed(self) -> int:  # type: ignore[override]
        return self.core.rows_needed

    @property
    def fewest_rows(self) -> int:
        return self.core.fewest_rows

    @property
    def exchangeable(self) -> bool:
        return self.prior is None or uniform(self.prior)

    def log_prob(self, params: GaussianParams, X: Array) -> Array:
        return self.core.log_prob(params, _batch(X)).mT

    def stats(self, params: GaussianParams | None, X: Array, resp: Array) -> Moments:
        params = self.core.blank(resp.mT.shape[:-1]) if params is None else params
        return self.core.expect(params, params.log_peak, _batch(X), given=resp.mT)[0]

    def m_step(self, stats: Moments, params: GaussianParams | None) -> GaussianParams:
        return self.core.m_step(
            stats, self.core.blank(stats.counts.shape) if params is None else params
        )

    def q(self, params: Any, stats: Any, at: Any) -> Array:
        return self.core.q(params, stats, at)

    def with_prior(self, rows: float, k: int) -> Self:
        return self if self.prior is not None else self._with_core(self.core.with_prior(rows, k))

    def shrunk(self, k: int, row_weight: float) -> Self:
        return self._with_core(self.core.shrunk(k, row_weight))

    def is_determined(self, params: GaussianParams, rows: Array) -> bool:
        return self.core.is_determined(params, rows)

    def sample(self, params: GaussianParams, states: Array, rng: np.random.Generator) -> Array:
        return self.core.sample(params, states, rng)

    def conditional(self, params: GaussianParams, X: Array) -> tuple[Array, Array]:
        k = len(params.means)
        means = np.stack([self._fill(params, X, np.full(len(X), state)) for state in range(k)], 1)
        if self.core.structure.diagonal:
            return means, params.covariances
        precisions, holes = params.whiten.mT @ params.whiten, np.isnan(X)
        variances, counts = np.zeros(means.shape), holes.sum(axis=1)
        for count in np.unique(counts[counts > 0]):
            rows = np.flatnonzero(counts == count)
            gone = holes[rows].nonzero()[1].reshape(-1, count)
            for state in range(k):
                blocks = np.linalg.inv(precisions[state][gone[..., None], gone[:, None]])
                variances[rows[:, None], state, gone] = blocks.diagonal(axis1=1, axis2=2)
        return means, variances

    def complete(
        self, params: GaussianParams, X: Array, states: Array, rng: np.random.Generator
    ) -> Array:
        return np.where(np.isnan(X), self._draw(params, X, states, rng, 1.0), X)

    def override(self, params: GaussianParams) -> GaussianParams:
        if not self.init:
            return params
        return self.core.raised(super().override(params))

    def recentre(self, stats: Any, old: Any, new: Any) -> Any:
        return self.core.recentre(stats, old, new)

    def log_prior(self, params: GaussianParams) -> Any:
        return self.core.log_prior(params)

    def n_parameters(self, params: GaussianParams) -> int:
        return self.core.n_parameters(params)

    def to_vector(self, params: GaussianParams, shape: tuple[int, ...]) -> Array:
        return self.core.to_vector(params)

    def from_vector(self, vector: Array, like: GaussianParams) -> GaussianParams:
        return self.core.from_vector(vector, like)

    def embed(self, X: Array) -> Array:
        return self.core.embed(X)

    def bounded(self, params: GaussianParams) -> GaussianParams:
        return self.core.bounded(params)

    def degenerate(self, params: GaussianParams, rows: Array) -> Array:
        return self.core.degenerate(params, rows)

    def _with_core(self, core: FusedGaussian) -> Self:
        if core is self.core:
            return self
        changed = copy(self)
        changed.core = core
        return changed

    def _leading(self, values: Any) -> tuple[int, ...]:
        """The axes of a parameter that come before the columns."""
        return (len(values),)

    def _fill(self, params: GaussianParams, X: Array, states: Array) -> Array:
        """Holes at their conditional means in these components."""
        batch = _batch(X)._replace(labels=states.astype(np.intp))
        return self.core.impute(params, np.zeros(len(params.means)), batch)

    def _draw(
        self, params: GaussianParams, X: Array, states: Array, rng: np.random.Generator, spread: Any
    ) -> Array:
        """Matheron's rule: take a free draw from the row, fill the holes, and add it back."""
        noise = (self.core.sample(params, states, rng) - params.means[states]) * spread
        return self._fill(params, X - noise, states) + noise


def _batch(X: Array) -> Batch:
    return Batch(X, bool(np.isnan(X.min(initial=0))))
