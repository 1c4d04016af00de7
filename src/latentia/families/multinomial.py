"""Counts that share a total, such as the words of a document."""

from typing import Any, ClassVar, NamedTuple

import numpy as np
from scipy.special import gammaln

from latentia.engine import Array
from latentia.families import base


class MultinomialParams(NamedTuple):
    probabilities: Array  # (K, d), summing to 1


class Multinomial(base.Parametric):
    """Each row's counts, given their total. With holes, the observed counts given theirs.

    `n_trials` is the total of a sampled row; by default, the median total of the data.
    """

    support, discrete = "whole numbers from 0", True
    links: ClassVar = {"probabilities": base.ROOT}

    def __init__(self, n_trials: int | None = None, **values: Any) -> None:
        super().__init__(**values)
        self.n_trials = n_trials

    def outside(self, X: Array) -> Array:
        return base.not_counts(X)

    def log_base(self, X: Array) -> Array:
        counts = base.observed(X)[0]
        return gammaln(counts.sum(axis=1) + 1) - gammaln(counts + 1).sum(axis=1)

    def log_prob(self, params: MultinomialParams, X: Array) -> Array:
        (counts, seen), chances = base.observed(X), np.maximum(params.probabilities, base.TINY)
        covered = np.log(np.maximum(base.linear(chances, seen), base.TINY))
        sizes = counts @ np.ones(X.shape[1])
        return base.linear(np.log(chances), counts) - (covered.mT * sizes).mT

    def stats(self, params: MultinomialParams | None, X: Array, resp: Array) -> Array:
        counts, seen = base.observed(X)
        if seen is None or params is None:
            return base.totals(resp, counts)
        # As for truncated data: the draws that fell into the holes, before the rest were seen.
        chances = np.maximum(params.probabilities, base.TINY)
        draws = base.ratio(counts.sum(axis=1)[:, None], base.linear(chances, seen), 0.0)
        return base.totals(resp, counts) + chances * base.totals(resp * draws, 1 - seen)

    def m_step(self, stats: Array, params: MultinomialParams | None) -> MultinomialParams:
        chances = base.ratio(stats, stats.sum(axis=-1, keepdims=True), 1 / stats.shape[-1])
        chances = self.keep("probabilities", chances)
        return MultinomialParams(chances / chances.sum(axis=-1, keepdims=True))

    def sample(self, params: MultinomialParams, states: Array, rng: np.random.Generator) -> Array:
        return rng.multinomial(self._usual_total(), params.probabilities[states]).astype(float)

    def conditional(self, params: MultinomialParams, X: Array) -> tuple[Array, Array]:
        (counts, seen), chances = base.observed(X), np.maximum(params.probabilities, base.TINY)
        total, usual = counts.sum(axis=1)[:, None, None], self._usual_total()
        odds = base.ratio(chances, base.linear(chances, seen)[..., None], 0.0)
        means = np.where(odds > 0, total * odds, usual * chances)
        return means, means * np.where(odds > 0, 1 + odds, 1 - chances)

    def complete(
        self, params: MultinomialParams, X: Array, states: Array, rng: np.random.Generator
    ) -> Array:
        holes, chances = np.isnan(X), np.maximum(params.probabilities[states], base.TINY)
        draws = base.ratio(rng.gamma(np.nansum(X, axis=1)), (chances * ~holes).sum(axis=1), 0.0)
        filled = np.where(holes, rng.poisson(np.minimum(draws[:, None] * chances, 1e15)), X)
        return np.where(holes.all(axis=1, keepdims=True), self.sample(params, states, rng), filled)

    def embed(self, X: Array) -> Array:
        counts = base.observed(X)[0]
        return 2 * np.sqrt(base.ratio(counts, counts.sum(axis=1, keepdims=True), 0.0))

    def _usual_total(self) -> int:
        return self.n_trials or max(int(np.median(np.nansum(self.block.rows, axis=1))), 1)

    def _free(self, params: Any, name: str) -> int:
        return params.probabilities.size - len(params.probabilities)
