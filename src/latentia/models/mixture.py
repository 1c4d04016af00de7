"""A finite mixture: a family of components, and a weight for each."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from latentia.data.batch import Batch
from latentia.engine import Array, Data, trees
from latentia.families.gaussian import Gaussian
from latentia.kernels.gaussian import Outputs

_SAME_MAXIMUM = 0.05  # nats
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
class Mixture:
    """A model for the engine. Parameters may have a leading axis of independent starts."""

    family: Gaussian
    k: int
    fixed_weights: Array | None = None

    @property
    def monotone(self) -> bool:
        return self.family.monotone

    @property
    def n_states(self) -> int:
        return self.k + self.family.n_background

    @property
    def n_parameters(self) -> int:
        weights = self.n_states - 1 if self.fixed_weights is None else 0
        return weights + self.family.n_parameters(self.k)

    @property
    def row_cost(self) -> float:
        return self.family.row_cost(self.k)

    @property
    def rows_needed(self) -> int:
        return self.family.rows_needed

    def margin(self, objective: float) -> float:
        return _SAME_MAXIMUM

    def chance(self, objective: float) -> float:
        return 10 + 1.25 * (self.family.n_parameters(self.k + 1) - self.family.n_parameters(self.k))

    def embed(self, X: Array) -> Array:
        return self.family.embed(X)

    def with_memo(self, batch: Batch) -> Batch:
        return batch

    def e_step(self, params: MixtureParams, batch: Batch) -> tuple[Any, Any]:
        return self.family.expect(params.components, params.log_weights, batch)

    def m_step(self, stats: Any, params: MixtureParams) -> MixtureParams:
        if self.fixed_weights is None:
            weights = stats.counts / np.add.reduce(stats.counts, -1, keepdims=True)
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

    def to_vector(self, params: MixtureParams) -> Array:
        weights = np.log(np.maximum(params.weights, 1e-300))
        components = self.family.to_vector(params.components)
        return np.concatenate([weights, components.reshape(*weights.shape[:-1], -1)], axis=-1)

    def metric(self, params: MixtureParams, size: int) -> Array:
        """A component's coordinates matter in proportion to its weight."""
        each = (size - self.n_states) // self.k
        weights = params.weights
        return np.concatenate([weights, weights[..., : self.k].repeat(each, axis=-1)], axis=-1)

    def from_vector(self, vector: Array, like: MixtureParams) -> MixtureParams:
        logs, rest = vector[..., : self.n_states], vector[..., self.n_states :]
        weights = np.exp(logs - logs.max(axis=-1, keepdims=True)) * (like.weights > 0)
        components = self.family.from_vector(rest.reshape(*rest.shape[:-1], self.k, -1))
        return MixtureParams(weights / weights.sum(axis=-1, keepdims=True), components)

    def flaws(self, params: MixtureParams, n_rows: float, caution: float = 1) -> Array:
        """A `Flaw` for each component."""
        with np.errstate(all="ignore"):  # a failed start has NaN parameters
            return self.family.flaws(
                params.components, params.weights[..., : self.k] * n_rows, caution
            )

    def order(self, params: MixtureParams) -> Array:
        """The canonical order of the components."""
        return self.family.order(params.components)

    def permute(self, params: MixtureParams, order: Array) -> MixtureParams:
        weights = np.concatenate([params.weights[order], params.weights[self.k :]])
        return MixtureParams(weights, trees.take(params.components, order))

    def log_density(self, params: MixtureParams, batch: Batch) -> Array:
        return self._predict(params, batch, Outputs(density=np.empty(len(batch.X)))).density

    def classify(self, params: MixtureParams, batch: Batch) -> Array:
        return self._predict(params, batch, Outputs(best=np.empty(len(batch.X), np.intp))).best

    def posterior(self, params: MixtureParams, batch: Batch) -> Array:
        out = Outputs(posterior=np.empty((len(batch.X), self.n_states)))
        return self._predict(params, batch, out).posterior

    def impute(self, params: MixtureParams, batch: Batch) -> Array:
        return self.family.impute(params.components, params.log_weights, batch)

    def sample(
        self, params: MixtureParams, n: int, rng: np.random.Generator
    ) -> tuple[Array, Array]:
        states = rng.choice(self.n_states, n, p=params.weights)
        return self.family.sample(params.components, states, rng), states

    def _predict(self, params: MixtureParams, batch: Batch, out: Outputs) -> Outputs:
        self.family.predict(params.components, params.log_weights, batch, out)
        return out
