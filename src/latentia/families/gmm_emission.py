"""Components that are themselves Gaussian mixtures."""

from collections.abc import Iterator
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from latentia.engine import Array, trees
from latentia.families import base
from latentia.families.family import uniform
from latentia.families.fused import GaussianParams
from latentia.families.gaussian import Gaussian
from latentia.families.simplex import Chances
from latentia.kernels.softmax import Scores


class NestedParams(NamedTuple):
    means: Array  # (K, M, d)
    covariances: Array  # (K, M, d[, d])
    whiten: Array
    log_peak: Array
    weights: Array  # (K, M)


class Nested(Gaussian):
    """M Gaussians in each component, weighted by `mixing`, which has the shape (K, M).

    To the Gaussian underneath, the K components are a stack of independent mixtures. So a
    covariance structure ties the Gaussians within a component, and not across components.
    """

    links: ClassVar = Gaussian.links | {"weights": base.ANGLE}
    streams = False

    def __init__(self, mixing: Chances, covariance_type: str | None = None, **values: Any) -> None:
        super().__init__(covariance_type, **values)
        self.mixing, self.per_component = mixing, mixing.shape[1]

    @property
    def name(self) -> str:
        return "gaussian_mixture"

    @property
    def exchangeable(self) -> bool:
        counts = self.mixing.pseudo_counts
        return super().exchangeable and (counts is None or uniform(counts))

    def log_prob(self, params: Any, X: Array) -> Array:
        return self._within(params, X)[1].mT

    def stats(self, params: Any, X: Array, resp: Array) -> Any:
        within = (
            np.full((*self.mixing.shape, 1), 1 / self.mixing.shape[1])
            if params is None
            else self._within(params, X)[0]
        )
        return super().stats(params, X, (within * resp.mT[..., None, :]).mT)

    def m_step(self, stats: Any, params: Any) -> Any:
        gaussians = super().m_step(stats, params)
        if params is None:
            return NestedParams(*self._scattered(gaussians), self.mixing.guess(stats.counts, 1))
        return NestedParams(*gaussians, self.mixing.m_step(stats.counts, params.weights))

    def q(self, params: Any, stats: Any, at: Any) -> Array:
        return self.core.q(params, stats, at) + base.times_log(stats.counts, params.weights)

    def sample(self, params: Any, states: Array, rng: np.random.Generator) -> Array:
        return self.complete(params, np.full((len(states), self.core.d), np.nan), states, rng)

    def complete(self, params: Any, X: Array, states: Array, rng: np.random.Generator) -> Array:
        X = X.copy()
        for state, own in enumerate(self._each(params)):
            if (rows := states == state).any():
                edges = self._within(own, X[rows])[0].cumsum(axis=0)[:-1]
                chosen = (rng.random(rows.sum()) > edges).sum(axis=0)
                X[rows] = super().complete(own, X[rows], chosen, rng)
        return X

    def conditional(self, params: Any, X: Array) -> tuple[Array, Array]:
        means, variances = [], []
        for own in self._each(params):
            shares = self._within(own, X)[0].T[..., None]
            centres, spreads = super().conditional(own, X)
            means.append((shares * centres).sum(axis=1))
            variances.append((shares * (spreads + (centres - means[-1][:, None]) ** 2)).sum(axis=1))
        return np.stack(means, axis=1), np.stack(variances, axis=1)

    def override(self, params: Any) -> Any:
        return NestedParams(*super().override(params)[:4], self.mixing.override(params.weights))

    def log_prior(self, params: Any) -> Any:
        gaussians = self.core.log_prior(params) + np.zeros(params.weights.shape[:-1])
        return gaussians.sum(axis=-1) + self.mixing.log_prior(params.weights)

    def n_parameters(self, params: Any) -> int:
        return sum(map(self.core.n_parameters, self._each(params))) + self.mixing.n_parameters

    def to_vector(self, params: Any, shape: tuple[int, ...]) -> Array:
        weights = self.mixing.to_vector(params.weights)[..., None]
        return np.concatenate([self.core.to_vector(params), weights], axis=-1).reshape(*shape, -1)

    def from_vector(self, vector: Array, like: Any) -> Any:
        vector = vector.reshape(*like.weights.shape, -1)
        weights = self.mixing.from_vector(vector[..., -1], like.weights)
        return NestedParams(*self.core.from_vector(vector[..., :-1], like), weights)

    def shrunk(self, k: int, row_weight: float) -> Self:
        return super().shrunk(self.per_component, row_weight)

    def is_determined(self, params: Any, rows: Array) -> bool:
        return self.core.is_determined(params, rows[..., None] * params.weights)

    def degenerate(self, params: Any, rows: Array) -> Array:
        return self.core.degenerate(params, rows[..., None] * params.weights).sum(axis=-1) > 0

    def _leading(self, values: Any) -> tuple[int, ...]:
        return self.mixing.shape

    def _within(self, params: Any, X: Array) -> tuple[Array, Array]:
        """Each Gaussian's share of its component (..., M, n), and the component's log-density."""
        with np.errstate(divide="ignore"):
            scores = Scores(np.log(params.weights), len(X), [super().log_prob(params, X).mT])
        return scores.values, scores.normalise(None)

    def _scattered(self, alike: GaussianParams) -> GaussianParams:
        """Move a component's Gaussians apart, differently in each start of a stack."""
        if self.core.fixed_means is not None:
            return alike
        steps = np.random.default_rng(0).standard_normal(alike.means.shape)
        steps -= steps.mean(axis=-2, keepdims=True)
        steps /= np.maximum(np.abs(steps).max(axis=(-2, -1), keepdims=True), 1e-300)
        spreads = self.core.matrices(alike).diagonal(axis1=-2, axis2=-1)
        shrunk = alike.covariances / (2 if self.core.fixed_covariances is None else 1)
        return self.core.params(alike.means + steps * np.sqrt(spreads), shrunk)

    @staticmethod
    def _each(params: Any) -> Iterator[Any]:
        return (trees.take(params, state) for state in range(len(params.weights)))
