"""Measurements with heavy tails (Peel and McLachlan, 2000)."""

from typing import Any, ClassVar, NamedTuple

import numpy as np
from scipy.special import digamma, gammaln

from latentia.engine import Array
from latentia.families import base
from latentia.families.gamma import solve_shape
from latentia.families.gaussian import Gaussian

_FIRST_DF, MOST_DF = 6.0, 200.0


class StudentParams(NamedTuple):
    means: Array  # (K, d): the locations
    covariances: Array  # the scale matrices; a component's covariance is df / (df - 2) times this
    whiten: Array
    log_peak: Array
    df: Array  # (K, 1)


class StudentT(Gaussian):
    """A Gaussian whose precision is multiplied, in each row, by a hidden gamma variable.

    With `df` None, each component's degrees of freedom are estimated, up to 200.
    """

    links: ClassVar = Gaussian.links | {"df": base.LOG}
    streams = False

    def __init__(
        self, df: float | None = None, covariance_type: str | None = None, **values: Any
    ) -> None:
        super().__init__(covariance_type, **values)
        if df is not None and not 0 < df < np.inf:
            raise ValueError(f"df must be a positive number or None, not {df!r}.")
        self.df = df

    @property
    def name(self) -> str:
        return "student_t"

    def log_prob(self, params: Any, X: Array) -> Array:
        (distances, peaks, seen), half = self._distances(params, X), params.df / 2
        counts = np.arange(X.shape[1] + 1) / 2
        table = gammaln(half + counts) - gammaln(half) - counts * np.log(half)
        tails = (half + seen / 2) * np.log1p(distances / params.df)
        return (peaks + table[..., seen] - tails).mT

    def stats(self, params: Any, X: Array, resp: Array) -> Any:
        shares = resp.mT
        params = self._blank(shares.shape[:-1]) if params is None else params
        distances, _, seen = self._distances(params, X)
        trust = (params.df + seen) / (params.df + distances)  # the hidden variable's mean
        moments = super().stats(params, X, (shares * trust).mT)
        if seen.min(initial=X.shape[1]) < X.shape[1]:
            # The holes' conditional covariance is not weighted by trust. Doubling it isolates it.
            wide, plain = self._doubled(params), super().stats
            spread = plain(wide, X, resp).second - plain(params, X, resp).second
            trusted = plain(wide, X, (shares * trust).mT).second - moments.second
            moments = moments._replace(second=moments.second + spread - trusted)
        shapes = params.df / 2 + np.arange(X.shape[1] + 1) / 2
        logs = np.log(trust) + (digamma(shapes) - np.log(shapes))[..., seen]
        return moments, shares.sum(axis=-1), np.vecdot(shares, trust - logs - 1)

    def m_step(self, stats: Any, params: Any) -> Any:
        moments, counts, gaps = stats
        first = params is None
        previous = self.core.blank(counts.shape) if first else params
        gaussian = self.core.m_step(moments, previous, divisors=counts)
        params = self._blank(counts.shape) if first else params
        gaps = np.maximum(base.ratio(gaps, counts, 1.0), np.log(MOST_DF / 2) - digamma(MOST_DF / 2))
        df = params.df if first or self.df else 2 * solve_shape(gaps)[..., None]
        return StudentParams(*gaussian, self.keep("df", df))

    def q(self, params: Any, stats: Any, at: Any) -> Array:
        moments, counts, gaps = stats
        half, logs = params.df[:, 0] / 2, moments.counts - gaps - counts
        normal = self.core.q(params, moments, at) + (counts - moments.counts) * params.log_peak
        gamma = counts * (half * np.log(half) - gammaln(half)) - half * (gaps + counts)
        return normal + gamma + (self.core.d / 2 - 1) * logs

    def sample(self, params: Any, states: Array, rng: np.random.Generator) -> Array:
        return self.complete(params, np.full((len(states), self.core.d), np.nan), states, rng)

    def conditional(self, params: Any, X: Array) -> tuple[Array, Array]:
        (means, variances), (distances, _, seen) = (
            super().conditional(params, X),
            self._distances(params, X),
        )
        factors = base.ratio(params.df + distances, params.df + seen - 2 + 0 * distances, np.inf)
        return means, np.maximum(variances, 1e-300) * factors.T[..., None]

    def complete(self, params: Any, X: Array, states: Array, rng: np.random.Generator) -> Array:
        (distances, _, seen), df = self._distances(params, X), params.df[states, 0]
        divisors = np.maximum(rng.chisquare(df + seen), 1e-100)  # a tiny df draws zeros
        squares = (df + distances[states, np.arange(len(X))]) / divisors
        return np.where(
            np.isnan(X), self._draw(params, X, states, rng, np.sqrt(squares)[:, None]), X
        )

    def recentre(self, stats: Any, old: Any, new: Any) -> Any:
        return self.core.recentre(stats[0], old, new), *stats[1:]

    def n_parameters(self, params: Any) -> int:
        free = self.df is None and "df" not in (self.fixed or ())
        return super().n_parameters(params) + free * len(params.df)

    def to_vector(self, params: Any, shape: tuple[int, ...]) -> Array:
        return np.concatenate([self.core.to_vector(params), np.log(params.df)], axis=-1)

    def from_vector(self, vector: Array, like: Any) -> Any:
        df = like.df if self.df else np.clip(np.exp(vector[..., -1:]), 1e-3, MOST_DF)
        return StudentParams(*self.core.from_vector(vector[..., :-1], like), df)

    def _blank(self, shape: tuple[int, ...]) -> StudentParams:
        return StudentParams(*self.core.blank(shape), np.full((*shape, 1), self.df or _FIRST_DF))

    def _doubled(self, params: Any) -> Any:
        return self.core.params(params.means, 2 * params.covariances)

    def _distances(self, params: Any, X: Array) -> tuple[Array, Array, Array]:
        """Of the observed cells: squared distances and log peaks (..., K, n), and counts."""
        holes = np.isnan(X)
        if not holes.any():
            flat = params._replace(log_peak=np.zeros_like(params.log_peak))
            seen = np.array([X.shape[1]])
            return -2 * super().log_prob(flat, X).mT, params.log_peak[..., None], seen
        seen = X.shape[1] - holes.sum(axis=1)
        # Doubling the covariance halves the distance, and lowers the peak by a known amount.
        near, wide = super().log_prob(params, X).mT, super().log_prob(self._doubled(params), X).mT
        distances = np.maximum(4 * (wide - near) + 2 * np.log(2) * seen, 0)
        # The peak is the density of the row that has the mean in its observed cells.
        centred = params._replace(means=np.zeros_like(params.means))
        return distances, super().log_prob(centred, X * 0).mT, seen
