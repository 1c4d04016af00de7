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

    With `n_trials`, a row's holes share what is left of it. A sampled row has that total or, by
    default, the median total of the data.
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

    def q(self, params: Any, stats: Any, at: Any) -> Array:
        return base.times_log(stats, params.probabilities).sum(axis=-1)

    def sample(self, params: MultinomialParams, states: Array, rng: np.random.Generator) -> Array:
        if not (self.n_trials or len(self.block.rows)):
            raise ValueError("Set n_trials: without a fit, nothing else says how many to draw.")
        return rng.multinomial(self._usual_total(), params.probabilities[states]).astype(float)

    def _typical_stats(self) -> Any:
        return np.full(len(self.block.names), self._usual_total() / len(self.block.names))

    def _default_stats(self) -> Any:
        d = len(self.block.names)
        return base.pseudo_counts(d) * (self.block.columns.centre + self.block.columns.grid > 0)

    def _rarest(self, params: MultinomialParams) -> Array:
        occurs = self._default_stats() > 0
        return params.probabilities.min(axis=-1, where=occurs, initial=1) * self._usual_total()

    def conditional(self, params: MultinomialParams, X: Array) -> tuple[Array, Array]:
        holes, chances = np.isnan(X)[:, None], np.maximum(params.probabilities, base.TINY)
        left, known = (values[:, None, None] for values in self._remainder(X))
        shares = chances / np.maximum((chances * holes).sum(axis=-1, keepdims=True), base.TINY)
        odds = chances / np.maximum((chances * ~holes).sum(axis=-1, keepdims=True), base.TINY)
        means = np.where(known, left * shares, np.nansum(X, axis=1)[:, None, None] * odds)
        return means, means * np.where(known, np.maximum(1 - shares, 0), 1 + odds)

    def complete(
        self, params: MultinomialParams, X: Array, states: Array, rng: np.random.Generator
    ) -> Array:
        holes, chances = np.isnan(X), np.maximum(params.probabilities[states], base.TINY)
        (left, known), shares = self._remainder(X), chances * holes + 1e-300
        shared = rng.multinomial(left.astype(int), shares / shares.sum(axis=1, keepdims=True))
        draws = base.ratio(rng.gamma(np.nansum(X, axis=1)), (chances * ~holes).sum(axis=1), 0.0)
        open_ended = rng.poisson(np.minimum(draws[:, None] * chances, 1e15))
        return np.where(holes, np.where(known[:, None], shared, open_ended), X)

    def _remainder(self, X: Array) -> tuple[Array, Array]:
        """How many trials each row's holes share, and whether that is known."""
        known = np.isnan(X).sum(axis=1) >= (X.shape[1] if self.n_trials is None else 0)
        return np.maximum(self._usual_total() - np.nansum(X, axis=1), 0), known

    def embed(self, X: Array) -> Array:
        counts = base.observed(X)[0]
        return 2 * np.sqrt(base.ratio(counts, counts.sum(axis=1, keepdims=True), 0.0))

    def stand_in_rows(self) -> Array:
        return np.eye(1, len(self.block.names)) * self._usual_total()

    def _usual_total(self) -> int:
        totals = np.nansum(self.block.rows, axis=1)
        return self.n_trials or max(int(np.median(totals)) if len(totals) else 1, 1)

    def _free(self, params: Any, name: str) -> int:
        return params.probabilities.size - len(params.probabilities)
