"""Categories: the latent class model (Lazarsfeld and Henry, 1968)."""

from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from latentia.engine import Array
from latentia.families import base
from latentia.families.family import Block
from latentia.kernels.categories import Packing

MOST_INDICATORS = 12  # for one column, among the coordinates in which starts are drawn


class CategoricalParams(NamedTuple):
    probabilities: Array  # (K, d, most categories), in sorted order; 0 beyond a column's own


class Categorical(base.Parametric):
    """Independent columns of text, booleans or numbers, each value being a category."""

    discrete = True
    links: ClassVar = {"probabilities": base.ROOT}
    _packing: Packing

    def bind(self, block: Block) -> Self:
        bound = super().bind(block)
        bound._packing = Packing.choose(len(block.names), max(block.levels), len(block.rows))
        return bound

    def pack(self, X: Array) -> Array:
        return self._packing.pack(X)

    def log_prob(self, params: CategoricalParams, X: Array) -> Array:
        return self._packing.look_up(np.log(np.maximum(params.probabilities, base.TINY)), X)

    def stats(self, params: CategoricalParams | None, X: Array, resp: Array) -> Array:
        return self._packing.tally(resp, X)

    def m_step(self, stats: Array, params: CategoricalParams | None) -> CategoricalParams:
        real = np.arange(stats.shape[-1]) < np.array(self.block.levels)[:, None]
        shares = self.keep("probabilities", base.ratio(stats, stats.sum(axis=-1, keepdims=True), 1))
        shares = shares * real
        return CategoricalParams(shares / shares.sum(axis=-1, keepdims=True))

    def q(self, params: Any, stats: Any, at: Any) -> Array:
        return base.times_log(stats, params.probabilities).sum(axis=(-2, -1))

    def sample(self, params: CategoricalParams, states: Array, rng: np.random.Generator) -> Array:
        marks, codes = rng.random((len(states), len(self.block.levels))), 0.0
        for edges in np.moveaxis(params.probabilities.cumsum(axis=-1), -1, 0):
            codes = codes + (marks > edges[states])
        return np.minimum(codes, np.array(self.block.levels) - 1)

    def _typical_stats(self) -> Any:
        levels = np.array(self.block.levels)[:, None]
        return (np.arange(levels.max()) < levels) / levels

    def _default_stats(self) -> Any:
        levels = np.array(self.block.levels)[:, None]
        return (np.arange(levels.max()) < levels) * base.pseudo_counts(levels)

    def _rarest(self, params: CategoricalParams) -> Array:
        real = self._typical_stats() > 0
        return params.probabilities.min(axis=(-2, -1), where=real, initial=1)

    def conditional(self, params: CategoricalParams, X: Array) -> tuple[Array, Array]:
        """Of the codes, which only serve to order the components."""
        codes = np.arange(params.probabilities.shape[-1])
        means = params.probabilities @ codes
        return means, params.probabilities @ codes**2 - means**2

    def embed(self, X: Array) -> Array:
        """An indicator for each of a column's commonest categories."""
        indicators = []
        for codes, usual in zip(X.T, self.block.rows.T, strict=True):
            counts = np.bincount(usual[~np.isnan(usual)].astype(int), minlength=1)
            common = np.argsort(-counts, kind="stable")[:MOST_INDICATORS]
            shares = counts[common] / max(counts.sum(), 1)
            indicators.append(np.where(np.isnan(codes)[:, None], shares, codes[:, None] == common))
        return np.hstack(indicators)

    def _free(self, params: Any, name: str) -> int:
        return len(params.probabilities) * (sum(self.block.levels) - len(self.block.levels))
