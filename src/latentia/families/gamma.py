"""Positive, skewed measurements."""

from typing import Any, ClassVar, NamedTuple

import numpy as np
from scipy.special import digamma, gammaln, zeta

from latentia.engine import Array
from latentia.families import base

MOST_SHAPE = 1e7  # beyond this the log-density is lost to cancellation


class GammaParams(NamedTuple):
    shapes: Array  # (K, d)
    rates: Array  # (K, d); the mean is shape / rate


def solve_shape(gap: Array) -> Array:
    """The a with ``log(a) - digamma(a) == gap``, by Newton's method on 1 / a (Minka, 2002)."""
    shape = (3 - gap + np.sqrt((gap - 3) ** 2 + 24 * gap)) / (12 * gap)
    for _ in range(4):
        slope = shape * (1 - shape * zeta(2, shape))
        shape = 1 / (1 / shape + (np.log(shape) - digamma(shape) - gap) / slope)
    return shape


def _inverse_digamma(target: Array) -> Array:
    shape = np.where(target > -2.22, np.exp(target) + 0.5, -1 / (target + np.euler_gamma))
    for _ in range(6):
        shape = shape - (digamma(shape) - target) / zeta(2, shape)
    return shape


class Gamma(base.Parametric):
    """Independent gamma columns."""

    support, rows_needed = "numbers above 0", 2
    links: ClassVar = {"shapes": base.LOG, "rates": base.LOG}

    def outside(self, X: Array) -> Array:
        return X <= 0

    def log_prob(self, params: GammaParams, X: Array) -> Array:
        values, seen = base.observed(X)
        constants = params.shapes * np.log(params.rates) - gammaln(params.shapes)
        scores = base.linear(params.shapes - 1, base.observed(np.log(X))[0])
        return scores - base.linear(params.rates, values) + base.linear(constants, seen)

    def stats(self, params: GammaParams | None, X: Array, resp: Array) -> tuple[Array, ...]:
        values, seen = base.observed(X)
        logs = base.totals(resp, base.observed(np.log(X))[0])
        return base.totals(resp, seen) + np.zeros(X.shape[1]), base.totals(resp, values), logs

    def m_step(self, stats: tuple[Array, ...], params: GammaParams | None) -> GammaParams:
        counts, sums, logs = stats
        means = base.ratio(sums, counts, self.block.columns.scale)
        mean_logs = base.ratio(logs, counts, np.log(means) - 1)
        if "rates" in (self.fixed or ()):
            shapes = _inverse_digamma(mean_logs + np.log(self.keep("rates", means)))
        else:
            shapes = solve_shape(np.maximum(np.log(means) - mean_logs, 0.5 / MOST_SHAPE))
        shapes = self.keep("shapes", shapes)
        estimate = GammaParams(shapes, self.keep("rates", shapes / means))
        widened = self._widened(estimate, self.block.columns.floor)
        if widened is estimate or params is None:
            return widened
        # Widening about the mean is close to the best on the floor, but has to beat the last.
        last = self._widened(params, self.block.columns.floor)
        better = _terms(widened, stats) >= _terms(last, stats)
        return GammaParams(*np.where(better, widened, last))

    def bounded(self, params: GammaParams) -> GammaParams:
        return self._widened(params, self.block.columns.bounded().floor)

    def _widened(self, params: GammaParams, floor: Array) -> GammaParams:
        """The same means, and variances of at least `floor`."""
        excess = floor * params.rates**2 / params.shapes
        if self.fixed or not (excess > 1 + 1e-12).any():
            return params
        return GammaParams(*(values / np.maximum(excess, 1) for values in params))

    def q(self, params: Any, stats: Any, at: Any) -> Array:
        return _terms(params, stats).sum(axis=-1)

    def sample(self, params: GammaParams, states: Array, rng: np.random.Generator) -> Array:
        return np.maximum(rng.gamma(params.shapes[states], 1 / params.rates[states]), 1e-300)

    def _typical_stats(self) -> Any:
        """Those of an exponential distribution."""
        means = self.block.columns.centre
        return np.ones(len(means)), means, np.log(means) - np.euler_gamma

    def conditional(self, params: GammaParams, X: Array) -> tuple[Array, Array]:
        return params.shapes / params.rates, params.shapes / params.rates**2

    def embed(self, X: Array) -> Array:
        logs = np.log(self.block.rows)
        return np.nan_to_num(
            (np.log(X) - np.nanmean(logs, axis=0)) / (np.nanstd(logs, axis=0) + 1e-9)
        )


def _terms(params: GammaParams, stats: tuple[Array, ...]) -> Array:
    """Each component's and column's term of Q."""
    (counts, sums, logs), (shapes, rates) = stats, params
    constants = shapes * np.log(rates) - gammaln(base.within(shapes))
    return counts * constants + (shapes - 1) * logs - rates * sums
