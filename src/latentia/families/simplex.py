"""Probabilities that sum to 1 along their last axis: where a chain starts, moves, or emits."""

from dataclasses import dataclass

import numpy as np

from latentia.engine import Array

# The least probability of anything that is allowed: what was never seen is not impossible.
LEAST = 1e-90


@dataclass(frozen=True, eq=False)
class Chances:
    """How such probabilities are estimated. Values may have a leading axis of starts.

    `given` is where they start, or stay if `fixed`. Its zeros are structural, and stay in any case.
    `pseudo_counts` are the parameters of a Dirichlet prior, less 1.
    """

    shape: tuple[int, ...]
    given: Array | None = None
    fixed: bool = False
    pseudo_counts: Array | None = None

    @property
    def exchangeable(self) -> bool:
        """May the states be put in any order?"""
        if self.given is not None:
            return False
        if self.pseudo_counts is None:
            return True
        k = self.shape[0]
        orders = np.roll(np.arange(k), 1), np.r_[1 % k, 0, 2:k][:k]  # these two generate all
        counts = self.pseudo_counts
        return all((counts[np.ix_(*[o] * counts.ndim)] == counts).all() for o in orders)

    @property
    def n_parameters(self) -> int:
        allowed = np.ones(self.shape) if self.given is None else self.given
        return 0 if self.fixed else int(np.count_nonzero(allowed) - allowed[..., 0].size)

    def probabilities(self, values: Array) -> Array:
        """What the E-step multiplies by."""
        return values

    def m_step(self, counts: Array, previous: Array) -> Array:
        """A row without any counts keeps its values."""
        if self.pseudo_counts is not None:
            counts = np.maximum(counts + self.pseudo_counts, 0)
        return self._normalised(counts, previous)

    def guess(self, counts: Array, doubt: float) -> Array:
        """A start from rough counts, with a share `doubt` spread evenly to rule nothing out."""
        even = np.full(counts.shape, 1 / counts.shape[-1])
        spread = (doubt * counts.sum(axis=-1, keepdims=True) + 1) * even
        return self._normalised(counts + spread, even)

    def override(self, values: Array) -> Array:
        return values if self.given is None else self.given + np.zeros_like(values)

    def log_prior(self, values: Array) -> Array | float:
        if self.pseudo_counts is None or self.fixed:
            return 0.0
        logs = np.log(values, out=np.zeros(values.shape), where=values > 0)
        return (self.pseudo_counts * logs).sum(axis=tuple(range(-len(self.shape), 0)))

    def to_vector(self, values: Array) -> Array:
        """Square roots: in these coordinates, each probability matters equally."""
        return np.sqrt(values)

    def from_vector(self, vector: Array, like: Array) -> Array:
        return self._normalised(vector.reshape(like.shape) ** 2, like)

    def _normalised(self, odds: Array, otherwise: Array) -> Array:
        if self.fixed:
            return self.override(odds)
        allowed = True if self.given is None else self.given > 0
        sums = np.add.reduce(odds, -1, keepdims=True, where=allowed)
        if not sums.min() > 1e-200:
            odds = np.where(sums > 1e-200, odds, otherwise)
            sums = np.add.reduce(odds, -1, keepdims=True, where=allowed)
        return np.maximum(odds / sums, LEAST) * allowed
