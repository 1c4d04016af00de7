"""Successes in a known number of trials."""

from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from scipy.special import gammaln

from latentia.engine import Array
from latentia.families import base
from latentia.families.family import Block
from latentia.kernels.categories import Packing


class BinomialParams(NamedTuple):
    probabilities: Array  # (K, d): of a success


class Binomial(base.Parametric):
    """Independent counts of successes in `n_trials`: one number, or one for each column."""

    discrete = True
    links: ClassVar = {"probabilities": base.ANGLE}

    def __init__(self, n_trials: Any, **values: Any) -> None:
        super().__init__(**values)
        trials = np.asarray(n_trials, dtype=float)
        if trials.ndim > 1 or not (trials >= 1).all() or base.not_counts(trials).any():
            raise ValueError(f"n_trials must be whole numbers from 1, not {n_trials!r}.")
        self.n_trials = n_trials

    @property
    def support(self) -> str:  # type: ignore[override]
        return f"whole numbers from 0 to {self.n_trials}"

    def outside(self, X: Array) -> Array:
        if np.size(self.n_trials) not in (1, X.shape[1]):
            raise ValueError(
                f"n_trials must be one number, or one for each of {X.shape[1]} columns."
            )
        return base.not_counts(X) | (np.asarray(self.n_trials) < X)

    def log_base(self, X: Array) -> Array | float:
        if np.max(self.n_trials) == 1:
            return 0.0
        successes, trials = base.observed(X)[0], np.asarray(self.n_trials)
        ways = gammaln(trials + 1) - gammaln(successes + 1) - gammaln(trials - successes + 1)
        return ways.sum(axis=1)

    def log_prob(self, params: BinomialParams, X: Array) -> Array:
        successes, seen = base.observed(X)
        chances = np.clip(params.probabilities, base.TINY, 1 - base.TINY)
        failure = np.log1p(-chances)
        odds = base.linear(np.log(chances) - failure, successes)
        return odds + base.linear(failure * self.n_trials, seen)

    def stats(self, params: BinomialParams | None, X: Array, resp: Array) -> tuple[Array, Array]:
        successes, seen = base.observed(X)
        trials = np.full(X.shape[1], 1.0) * self.n_trials
        return base.totals(resp, successes), base.totals(resp, seen) * trials

    def m_step(self, stats: tuple[Array, Array], params: BinomialParams | None) -> BinomialParams:
        return BinomialParams(self.keep("probabilities", np.minimum(base.ratio(*stats, 0.5), 1)))

    def q(self, params: Any, stats: Any, at: Any) -> Array:
        (successes, trials), chances = stats, params.probabilities
        terms = base.times_log(successes, chances) + base.times_log(trials - successes, 1 - chances)
        return terms.sum(axis=-1)

    def sample(self, params: BinomialParams, states: Array, rng: np.random.Generator) -> Array:
        trials = np.asarray(self.n_trials, dtype=int)
        return rng.binomial(trials, params.probabilities[states]).astype(float)

    def _typical_stats(self) -> Any:
        trials = np.ones(len(self.block.names)) * self.n_trials
        return trials / 2, trials

    def _default_stats(self) -> Any:
        counts = np.full(len(self.block.names), base.PSEUDO_COUNT)
        return counts, 2 * counts

    def _rarest(self, params: BinomialParams) -> Array:
        rarer = np.minimum(params.probabilities, 1 - params.probabilities)
        return (rarer * self.n_trials).min(axis=-1)

    def conditional(self, params: BinomialParams, X: Array) -> tuple[Array, Array]:
        means = params.probabilities * self.n_trials
        return means, means * (1 - params.probabilities)


class Bernoulli(Binomial):
    """Independent yes-or-no columns: 0 and 1, or booleans."""

    n_trials = 1
    _packing: Packing

    def __init__(self, **values: Any) -> None:
        base.Parametric.__init__(self, **values)

    def bind(self, block: Block) -> Self:
        bound = super().bind(block)
        bound._packing = Packing.choose(len(block.names), 2, len(block.rows))
        return bound

    def pack(self, X: Array) -> Array:
        return self._packing.pack(X)

    def log_prob(self, params: BinomialParams, X: Array) -> Array:
        chances = np.stack([1 - params.probabilities, params.probabilities], axis=-1)
        return self._packing.look_up(np.log(np.maximum(chances, base.TINY)), X)

    def stats(self, params: BinomialParams | None, X: Array, resp: Array) -> tuple[Array, Array]:
        counts = self._packing.tally(resp, X)
        return counts[..., 1], counts.sum(axis=-1)

    q = Binomial.q
