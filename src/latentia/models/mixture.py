"""A finite mixture: a family of components, and a weight for each."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from latentia.data.batch import Batch
from latentia.engine import Array, Data, trees
from latentia.families.product import ProductStats
from latentia.kernels import draws
from latentia.kernels.gaussian import Outputs
from latentia.models.complete import CompleteMixture
from latentia.models.latent import Latent

_MOST_POSTERIORS = 1 << 18  # held at once by each thread
_BACKGROUND = 0.02  # a background component's least share of each row at the start


class MixtureParams(NamedTuple):
    weights: Array  # (..., K), followed by those of any background components
    components: Any  # the family's parameters

    @property
    def log_weights(self) -> Array:
        return np.log(
            self.weights, out=np.full(self.weights.shape, -np.inf), where=self.weights != 0
        )


@dataclass(frozen=True, eq=False)
class Mixture(CompleteMixture, Latent):
    """A model for the engine. Parameters may have a leading axis of independent starts."""

    family: Any  # a `FusedGaussian` or a `Product`, which have the same methods
    k: int
    fixed_weights: Array | None = None
    most_rows: float = np.inf
    prior_rows: float = 0.0  # that a Dirichlet prior lends each weight
    plain: "Mixture | None" = None
    row_weight: float = 1.0

    def with_prior(self, rows: float | str) -> "Mixture":
        """With conjugate priors worth so many `rows` to each component. "auto" is `shrunk`."""
        if not rows or isinstance(rows, str):
            return self
        return replace(self, family=self.family.with_prior(rows, self.k), prior_rows=rows)

    def log_prior(self, params: MixtureParams) -> Any:
        free = self.prior_rows and self.fixed_weights is None
        weights = self.prior_rows * params.log_weights.sum(axis=-1) if free else 0.0
        return weights + super().log_prior(params)

    def n_parameters(self, params: MixtureParams) -> int:
        weights = self.n_states - 1 if self.fixed_weights is None else 0
        return weights + self.family.n_parameters(params.components)

    def e_step(self, params: MixtureParams, batch: Batch) -> tuple[Any, Any]:
        return self.family.expect(params.components, params.log_weights, batch)

    def m_step(self, stats: Any, params: MixtureParams) -> MixtureParams:
        if self.fixed_weights is None:
            counts = stats.counts + self.prior_rows if self.prior_rows else stats.counts
            weights = counts / np.add.reduce(counts, -1, keepdims=True)
        else:
            weights = self.fixed_weights + np.zeros_like(params.weights)
        return MixtureParams(weights, self.family.m_step(stats, params.components))

    def estimate(
        self, data: Data, posterior: Callable[[Batch], Array], stack: tuple[int, ...] = ()
    ) -> MixtureParams:
        """The M-step for given responsibilities, which `posterior` returns as (*stack, K, n)."""
        params = MixtureParams(
            np.ones((*stack, self.n_states)), self.family.blank((*stack, self.k))
        )

        def statistics(params: MixtureParams, batch: Batch) -> Any:
            given = posterior(batch)
            if self.n_states > self.k:
                background = np.maximum(1 - given.sum(axis=-2, keepdims=True), _BACKGROUND)
                given = np.concatenate([given, background], axis=-2)
            return self.family.expect(params.components, params.log_weights, batch, given)[0]

        for _ in range(2):  # the second time, moments are centred and holes filled by component
            params = self.m_step(data.sum(partial(statistics, params)), params)
        return params

    def recentre(self, stats: Any, old: MixtureParams, new: MixtureParams) -> Any:
        """Statistics that were taken at the `old` parameters, as if at the `new` ones."""
        if isinstance(stats, ProductStats):
            blocks = self.family.recentre(stats.blocks, old.components, new.components)
            return stats._replace(blocks=blocks)
        return self.family.recentre(stats, old.components, new.components)

    def to_vector(self, params: MixtureParams) -> Array:
        weights = np.log(np.maximum(params.weights, 1e-300))
        components = self.family.to_vector(params.components, (*weights.shape[:-1], self.k))
        return np.concatenate([weights, components.reshape(*weights.shape[:-1], -1)], axis=-1)

    def metric(self, params: MixtureParams, size: int) -> Array:
        """A component's coordinates matter in proportion to its weight."""
        each = (size - self.n_states) // self.k
        weights = params.weights
        return np.concatenate([weights, weights[..., : self.k].repeat(each, axis=-1)], axis=-1)

    def from_vector(self, vector: Array, like: MixtureParams) -> MixtureParams:
        logs, rest = vector[..., : self.n_states], vector[..., self.n_states :]
        weights = np.exp(logs - logs.max(axis=-1, keepdims=True)) * (like.weights > 0)
        components = self.family.from_vector(
            rest.reshape(*rest.shape[:-1], self.k, -1), like.components
        )
        return MixtureParams(weights / weights.sum(axis=-1, keepdims=True), components)

    def permute(self, params: MixtureParams, order: Array) -> MixtureParams:
        if (order == np.arange(self.k)).all():
            return params
        weights = np.concatenate([params.weights[order], params.weights[self.k :]])
        return MixtureParams(weights, trees.take(params.components, order))

    def log_density(self, params: MixtureParams, batch: Batch) -> Array:
        return self._predict(params, batch, Outputs(density=np.empty(len(batch.X)))).density

    def log_likelihood(self, params: MixtureParams, batch: Batch) -> float:
        return float(batch.weighted_sum(self.log_density(params, batch)))

    def classified_log_likelihood(self, params: MixtureParams, batch: Batch) -> float:
        step = max(_MOST_POSTERIORS // self.k, 1)
        blocks = (batch.rows(slice(at, at + step)) for at in range(0, len(batch.X), step))
        return self.log_likelihood(params, batch) + sum(
            float(block.weighted_sum(np.log(self.posterior(params, block).max(axis=1))))
            for block in blocks
        )

    def classify(self, params: MixtureParams, batch: Batch) -> Array:
        return self._predict(params, batch, Outputs(best=np.empty(len(batch.X), np.intp))).best

    def posterior(self, params: MixtureParams, batch: Batch) -> Array:
        out = Outputs(posterior=np.empty((len(batch.X), self.n_states)))
        return self._predict(params, batch, out).posterior

    def sample(
        self, params: MixtureParams, n: int, rng: np.random.Generator
    ) -> tuple[Array, Array]:
        states = draws.choose(params.weights, n, rng)
        return self.family.sample(params.components, states, rng), states

    def _predict(self, params: MixtureParams, batch: Batch, out: Outputs) -> Outputs:
        self.family.predict(params.components, params.log_weights, batch, out)
        return out
