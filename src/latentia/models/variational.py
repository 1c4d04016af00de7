"""A mixture under variational Bayes. With `log_prior`, its objective is the evidence bound."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from latentia.data.batch import Batch
from latentia.engine import Array, trees
from latentia.families.dirichlet import FiniteWeights, StickWeights, largest_first
from latentia.families.predictive import PredictiveGaussian
from latentia.families.product import Product
from latentia.families.variational import IN_USE, PosteriorParams, blank_rows
from latentia.models.mixture import Mixture, MixtureParams

CHANCE = 3.0  # nats. The bound already charges for each component, so noise gains next to nothing.


class VariationalParams(NamedTuple):
    """Build these with `VariationalMixture.params`."""

    weights: Array  # (..., K): the posterior means
    components: PosteriorParams
    log_weights: Array  # the posterior means of the logarithms
    counts: Array  # the rows that each component holds


@dataclass(frozen=True, eq=False)
class VariationalMixture(Mixture):
    """Its family is a `VariationalGaussian`."""

    mixing: FiniteWeights | StickWeights = field(kw_only=True)

    def params(self, counts: Array, components: PosteriorParams) -> Any:
        weights, log_weights = self.mixing.moments(counts)
        return VariationalParams(weights, components, log_weights, counts)

    def m_step(self, stats: Any, params: Any) -> Any:
        return self.params(stats.counts, self.family.m_step(stats, params.components))

    def log_prior(self, params: Any) -> Any:
        return super().log_prior(params) - self.mixing.divergence(params.counts)

    def n_parameters(self, params: Any) -> int:
        """Of the components in use."""
        used = trees.take(params.components, params.counts >= min(IN_USE, params.counts.max()))
        return len(used.means) - 1 + self.family.n_parameters(used)

    def chance(self, params: Any, objective: float) -> float:
        return CHANCE

    def to_vector(self, params: Any) -> Array:
        components = self.family.to_vector(params.components)
        flat = components.reshape(*params.counts.shape[:-1], -1)
        return np.concatenate([np.log1p(params.counts), flat], axis=-1)

    def from_vector(self, vector: Array, like: Any) -> Any:
        counts = np.expm1(np.maximum(vector[..., : self.k], 0))
        rest = vector[..., self.k :].reshape(*counts.shape, -1)
        return self.params(counts, self.family.from_vector(rest, like.components))

    def order(self, params: Any) -> Array:
        """Largest first, as the sticks are; equal ones by their means."""
        return np.lexsort([*params.components.means.T[::-1], largest_first(params.counts)])

    def permute(self, params: Any, order: Array) -> Any:
        return self.params(params.counts[order], trees.take(params.components, order))


class PosteriorMixture(VariationalMixture):
    """The fitted model, as new rows meet it."""

    def log_density(self, params: Any, batch: Batch) -> Array:
        """The posterior predictive density."""
        mixture = Mixture(Product((PredictiveGaussian.like(self.family),), self.k), self.k)
        return mixture.log_density(MixtureParams(params.weights, (params.components,)), batch)

    def posterior(self, params: Any, batch: Batch) -> Array:
        shares = super().posterior(params, batch)
        shares[blank_rows(batch)] = params.weights
        return shares

    def classify(self, params: Any, batch: Batch) -> Array:
        states = super().classify(params, batch)
        states[blank_rows(batch)] = params.weights.argmax()
        return states
