"""Counts."""

from typing import Any, ClassVar, NamedTuple

import numpy as np
from scipy.special import gammaln

from latentia.engine import Array
from latentia.families import base


class PoissonParams(NamedTuple):
    rates: Array  # (K, d)


class Poisson(base.Parametric):
    """Independent Poisson counts."""

    support, discrete = "whole numbers from 0", True
    links: ClassVar = {"rates": base.ROOT}

    def outside(self, X: Array) -> Array:
        return base.not_counts(X)

    def log_base(self, X: Array) -> Array:
        return -gammaln(base.observed(X)[0] + 1).sum(axis=1)

    def log_prob(self, params: PoissonParams, X: Array) -> Array:
        counts, seen = base.observed(X)
        logs = np.log(np.maximum(params.rates, base.TINY))
        return base.linear(logs, counts) - base.linear(params.rates, seen)

    def stats(self, params: PoissonParams | None, X: Array, resp: Array) -> tuple[Array, Array]:
        counts, seen = base.observed(X)
        return base.totals(resp, counts), base.totals(resp, seen) + np.zeros(X.shape[1])

    def m_step(self, stats: tuple[Array, Array], params: PoissonParams | None) -> PoissonParams:
        return PoissonParams(self.keep("rates", base.ratio(*stats, self.block.columns.centre)))

    def q(self, params: Any, stats: Any, at: Any) -> Array:
        return (base.times_log(stats[0], params.rates) - stats[1] * params.rates).sum(axis=-1)

    def sample(self, params: PoissonParams, states: Array, rng: np.random.Generator) -> Array:
        return rng.poisson(params.rates[states]).astype(float)

    def _typical_stats(self) -> Any:
        centre, scale = self.block.columns[:2]
        return np.where(centre > 0, centre, scale / 2), np.ones(len(centre))

    def conditional(self, params: PoissonParams, X: Array) -> tuple[Array, Array]:
        return params.rates, params.rates
