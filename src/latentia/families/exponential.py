"""Waiting times."""

from typing import Any, ClassVar, NamedTuple

import numpy as np

from latentia.data.columns import Columns
from latentia.engine import Array
from latentia.families import base


class ExponentialParams(NamedTuple):
    rates: Array  # (K, d): one over the mean


class Exponential(base.Parametric):
    """Independent exponential columns."""

    support = "numbers from 0"
    links: ClassVar = {"rates": base.LOG}

    def outside(self, X: Array) -> Array:
        return X < 0

    def log_prob(self, params: ExponentialParams, X: Array) -> Array:
        times, seen = base.observed(X)
        return base.linear(np.log(params.rates), seen) - base.linear(params.rates, times)

    def stats(self, params: ExponentialParams | None, X: Array, resp: Array) -> tuple[Array, Array]:
        times, seen = base.observed(X)
        return base.totals(resp, times), base.totals(resp, seen) + np.zeros(X.shape[1])

    def m_step(
        self, stats: tuple[Array, Array], params: ExponentialParams | None
    ) -> ExponentialParams:
        columns = self.block.columns
        means = np.maximum(base.ratio(*stats, columns.scale), least_mean(columns))
        return ExponentialParams(self.keep("rates", 1 / means))

    def q(self, params: Any, stats: Any, at: Any) -> Array:
        return (stats[1] * np.log(params.rates) - stats[0] * params.rates).sum(axis=-1)

    def sample(self, params: ExponentialParams, states: Array, rng: np.random.Generator) -> Array:
        return rng.exponential(1 / params.rates[states])

    def _typical_stats(self) -> Any:
        return self.block.columns.scale, np.ones(len(self.block.names))

    def conditional(self, params: ExponentialParams, X: Array) -> tuple[Array, Array]:
        return 1 / params.rates, params.rates**-2

    def bounded(self, params: ExponentialParams) -> ExponentialParams:
        most = 1 / least_mean(self.block.columns.bounded())
        if self.fixed or (params.rates <= most).all():
            return params
        return ExponentialParams(np.minimum(params.rates, most))

    def embed(self, X: Array) -> Array:
        """Components differ by factors, so starts are drawn on a log scale."""
        return np.nan_to_num(np.log(X / self.block.columns.scale + 1e-3))


def least_mean(columns: Columns) -> Array:
    """Twice the floor's deviation. If that is one step, a zero has a probability of at most 1."""
    return 2 * np.sqrt(columns.floor)
