"""Beliefs about probabilities: the Dirichlet distribution along the last axis, and sticks."""

from dataclasses import dataclass, field

import numpy as np
from scipy.special import digamma, gammaln

from latentia.engine import Array
from latentia.families.simplex import LEAST, Chances


def mean(concentration: Array) -> Array:
    return concentration / concentration.sum(axis=-1, keepdims=True)


def expected_log(concentration: Array) -> Array:
    """A concentration of zero is an outcome that cannot happen, and gives minus infinity."""
    logs = np.where(concentration == 0, -np.inf, digamma(concentration))
    return logs - digamma(concentration.sum(axis=-1, keepdims=True))


def divergence(posterior: Array, prior: Array) -> Array:
    """KL(posterior || prior), over the outcomes that the prior allows."""
    possible = prior > 0
    totals = gammaln(posterior.sum(axis=-1)) - gammaln(prior.sum(axis=-1))
    logs = np.where(possible, expected_log(posterior), 0.0)
    posterior, prior = np.where(possible, posterior, 1.0), np.where(possible, prior, 1.0)
    terms = gammaln(prior) - gammaln(posterior) + (posterior - prior) * logs
    return totals + terms.sum(axis=-1)


@dataclass(frozen=True, eq=False)
class DirichletChances(Chances):
    """Its values, and `given`, are the posterior's concentrations.

    `pseudo_counts` are the prior's, in full. Its zeros are structural.
    """

    pseudo_counts: Array = field(kw_only=True)

    def probabilities(self, values: Array) -> Array:
        """They add up to less than 1, by the more the less is known of them."""
        return np.maximum(np.exp(expected_log(values)), LEAST * (values > 0))

    def m_step(self, counts: Array, previous: Array) -> Array:
        if self.fixed:
            return self.override(counts)
        return self.pseudo_counts + counts * (self.pseudo_counts > 0)

    def guess(self, counts: Array, doubt: float) -> Array:
        """Any state may come first, but a state that was never entered stays out of use."""
        totals = counts.sum(axis=-1, keepdims=True)
        if len(self.shape) == 1:
            return self.m_step(totals / self.shape[0] + np.zeros(counts.shape), counts)
        entries = mean(counts.sum(axis=-2, keepdims=True) + LEAST)
        return self.m_step(counts + doubt * totals * entries, counts)

    def log_prior(self, values: Array) -> Array:
        rows = divergence(values, self.pseudo_counts)
        return -(rows if len(self.shape) == 1 else rows.sum(axis=-1))

    def to_vector(self, values: Array) -> Array:
        return np.sqrt(mean(values))

    def from_vector(self, vector: Array, like: Array) -> Array:
        values = mean(vector.reshape(like.shape) ** 2) * like.sum(axis=-1, keepdims=True)
        return self.m_step(np.maximum(values - self.pseudo_counts, 0), like)


@dataclass(frozen=True)
class FiniteWeights:
    """A symmetric Dirichlet prior on a mixture's weights. `counts` (..., K) are rows."""

    concentration: float

    def posterior(self, counts: Array) -> Array:
        return self.concentration + counts

    def moments(self, counts: Array) -> tuple[Array, Array]:
        """The posterior means of the weights, and of their logarithms."""
        posterior = self.posterior(counts)
        return mean(posterior), expected_log(posterior)

    def divergence(self, counts: Array) -> Array:
        return divergence(self.posterior(counts), np.full(counts.shape[-1], self.concentration))


@dataclass(frozen=True)
class StickWeights:
    """The first K sticks of a Dirichlet process (Blei and Jordan, 2006).

    The first `pinned` components take their sticks in turn. The others go largest first, which is
    the order with the highest bound (Kurihara, Welling and Vlassis, 2007).
    """

    concentration: float
    pinned: int = 0

    def posterior(self, counts: Array) -> Array:
        """(..., K, 2): the beta distribution of each stick, taken in the order of `counts`."""
        later = np.zeros(counts.shape)
        later[..., :-1] = counts[..., :0:-1].cumsum(axis=-1)[..., ::-1]
        return np.stack([1 + counts, self.concentration + later], axis=-1)

    def moments(self, counts: Array) -> tuple[Array, Array]:
        if counts.shape[-1] == 1:  # a single component has no weight to learn
            return np.ones(counts.shape), np.zeros(counts.shape)
        turns = self._turns(counts)
        sticks = self.posterior(np.take_along_axis(counts, turns, -1))
        logs = np.stack([np.log(mean(sticks)), expected_log(sticks)])
        taken, left = logs[..., 0], logs[..., 1]
        taken[..., 1:] += left[..., :-1].cumsum(axis=-1)
        log_means, mean_logs = np.take_along_axis(taken, turns.argsort()[None], -1)
        return mean(np.exp(log_means)), mean_logs

    def divergence(self, counts: Array) -> Array:
        if counts.shape[-1] == 1:
            return np.zeros(counts.shape[:-1])
        sticks = self.posterior(np.take_along_axis(counts, self._turns(counts), -1))
        return divergence(sticks, np.array([1, self.concentration])).sum(axis=-1)

    def _turns(self, counts: Array) -> Array:
        keys = largest_first(counts)
        keys[..., : self.pinned] = -np.inf
        return keys.argsort(kind="stable")


def largest_first(counts: Array) -> Array:
    """Sort keys, on which counts that differ by rounding alone are tied."""
    return -counts.round(7)
