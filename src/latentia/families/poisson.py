"""Counts."""

from typing import Any, ClassVar, NamedTuple

import numpy as np
from scipy.special import gammaln

from latentia.engine import Array
from latentia.families import base

# From here on, the terms of the log-density are so large that their rounding hides EM's gains.
_LARGE = 1e5
_NORMAL = 1e12  # NumPy's draws lose accuracy at rates far beyond this, and then fail


class PoissonParams(NamedTuple):
    rates: Array  # (K, d)


class Poisson(base.Parametric):
    """Independent Poisson counts."""

    support, discrete = "whole numbers from 0", True
    links: ClassVar = {"rates": base.ROOT}

    def outside(self, X: Array) -> Array:
        return base.not_counts(X)

    def log_base(self, X: Array) -> Array:
        """For a large count, its log-density at a rate equal to itself, by Stirling's series."""
        counts = base.observed(X)[0]
        terms = gammaln(counts + 1)
        if (large := counts >= _LARGE).any():
            terms[large] = np.log(2 * np.pi * counts[large]) / 2 + 1 / (12 * counts[large])
        return -terms.sum(axis=1)

    def log_prob(self, params: PoissonParams, X: Array) -> Array:
        counts, seen = base.observed(X)
        rates = np.maximum(params.rates, base.TINY)
        if counts.max() < _LARGE:
            return base.linear(np.log(rates), counts) - base.linear(params.rates, seen)
        large, small = counts >= _LARGE, X < _LARGE
        scores = base.linear(np.log(rates), counts * small) - base.linear(params.rates, 1.0 * small)
        for j in np.flatnonzero(large.any(axis=0)):
            own = np.maximum(counts[:, j], _LARGE)
            scores -= (_half_deviance(own, rates[..., j, None]) * large[:, j]).mT
        return scores

    def stats(self, params: PoissonParams | None, X: Array, resp: Array) -> tuple[Array, Array]:
        counts, seen = base.observed(X)
        return base.totals(resp, counts), base.totals(resp, seen) + np.zeros(X.shape[1])

    def m_step(self, stats: tuple[Array, Array], params: PoissonParams | None) -> PoissonParams:
        return PoissonParams(self.keep("rates", base.ratio(*stats, self.block.columns.centre)))

    def q(self, params: Any, stats: Any, at: Any) -> Array:
        return (base.times_log(stats[0], params.rates) - stats[1] * params.rates).sum(axis=-1)

    def sample(self, params: PoissonParams, states: Array, rng: np.random.Generator) -> Array:
        rates = params.rates[states]
        counts = rng.poisson(np.minimum(rates, _NORMAL)).astype(float)
        beyond = rates > _NORMAL
        counts[beyond] = rng.normal(rates[beyond], np.sqrt(rates[beyond])).round()
        return counts

    def _typical_stats(self) -> Any:
        centre, scale = self.block.columns[:2]
        return np.where(centre > 0, centre, scale / 2), np.ones(len(centre))

    def _default_stats(self) -> Any:
        """Half an event, over the exposure that it usually takes, up to one row.

        A column of zeros gets no event.
        """
        columns = self.block.columns
        events = base.PSEUDO_COUNT * (columns.centre + columns.grid > 0)
        return events, base.PSEUDO_COUNT / np.maximum(columns.centre, base.PSEUDO_COUNT)

    def _rarest(self, params: PoissonParams) -> Array:
        return params.rates.min(axis=-1, where=self._default_stats()[0] > 0, initial=1)

    def conditional(self, params: PoissonParams, X: Array) -> tuple[Array, Array]:
        return params.rates, params.rates


def _half_deviance(counts: Array, rates: Array) -> Array:
    """How far the log-density at `rates` is below its peak, without cancellation."""
    gaps = (rates - counts) / counts
    logs = np.where(gaps > -0.5, np.log1p(np.maximum(gaps, -0.5)), np.log(rates / counts))
    return counts * (gaps - logs)
