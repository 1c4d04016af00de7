"""One column of symbols that are numbered from 0."""

from copy import copy
from dataclasses import replace
from typing import Any, Self

import numpy as np

from latentia.engine import Array
from latentia.families import base
from latentia.families.categorical import Categorical, CategoricalParams
from latentia.families.family import Block, uniform
from latentia.families.simplex import LEAST, Chances


class Symbols(Categorical):
    """`chances` has the shape (K, symbols). A probability of zero rules a state out."""

    support = "whole numbers from 0"
    smoothing = 0.0  # the weight of the default prior

    def __init__(self, chances: Chances) -> None:
        known = {} if chances.given is None else {"probabilities": chances.given[:, None]}
        super().__init__(init=known)
        self.chances = chances

    @property
    def name(self) -> str:
        return "categorical"

    @property
    def exchangeable(self) -> bool:
        return self.chances.pseudo_counts is None or uniform(self.chances.pseudo_counts)

    def bind(self, block: Block) -> Self:
        return super().bind(block._replace(levels=[self.chances.shape[-1]]))

    def outside(self, X: Array) -> Array:
        return base.not_counts(X)

    def log_prob(self, params: CategoricalParams, X: Array) -> Array:
        with np.errstate(divide="ignore"):
            logs = np.log(self.chances.probabilities(params.probabilities))
        return self._packing.look_up(logs, X)

    q = Categorical.q

    def m_step(self, stats: Array, params: CategoricalParams | None) -> CategoricalParams:
        previous = np.ones(stats.shape) if params is None else params.probabilities
        counts, previous = stats[..., 0, :], previous[..., 0, :]
        return CategoricalParams(self.rule(counts > 0).m_step(counts, previous)[..., None, :])

    def rule(self, emitted: Array) -> Chances:
        """`chances`, with any default prior on the symbols that some state has `emitted`."""
        if not self.smoothing:
            return self.chances
        known = emitted.any(axis=-2, keepdims=True)
        counts = base.pseudo_counts(known.sum(axis=-1, keepdims=True)) * known
        return replace(self.chances, pseudo_counts=self.smoothing * counts)

    def shrunk(self, k: int, row_weight: float) -> Self:
        if self.chances.fixed or self.chances.pseudo_counts is not None:
            return self
        shrunk = copy(self)
        shrunk.smoothing = row_weight
        return shrunk

    def is_determined(self, params: CategoricalParams, rows: Array) -> bool:
        values = params.probabilities[:, 0]
        estimated = (values > LEAST).any(axis=0) & (values > 0)
        rarest = (rows[:, None] * values)[estimated].min()
        return not self.smoothing or bool(rarest >= 2 * base.PSEUDO_COUNT)

    def log_prior(self, params: CategoricalParams) -> Any:
        values = params.probabilities[..., 0, :]
        return self.rule(values > LEAST).log_prior(values)

    def n_parameters(self, params: CategoricalParams) -> int:
        return self.chances.n_parameters

    def to_vector(self, params: CategoricalParams, shape: tuple[int, ...]) -> Array:
        return self.chances.to_vector(params.probabilities[..., 0, :])

    def from_vector(self, vector: Array, like: CategoricalParams) -> CategoricalParams:
        values = self.chances.from_vector(vector, like.probabilities[..., 0, :])
        return CategoricalParams(values[..., None, :])
