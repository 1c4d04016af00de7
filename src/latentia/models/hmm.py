"""A hidden Markov model: a family of states, and a chain that moves among them (Rabiner, 1989)."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from scipy.special import logsumexp

from latentia.data.batch import BEGINS, FOLLOWS, Batch
from latentia.engine import Array, Data, trees
from latentia.families.categorical import MOST_INDICATORS
from latentia.families.product import Product
from latentia.families.simplex import Chances
from latentia.kernels import forward_backward, viterbi
from latentia.kernels.compiler import plain
from latentia.kernels.gaussian import Outputs
from latentia.models import markov, symbol_embedding
from latentia.models.complete import CompleteChain
from latentia.models.latent import Latent

_FITTING_CUT, _PREDICTING_CUT = 1e-20, 1e-150  # smaller posteriors are zero
_NO_WEIGHTS = np.empty(0)
_LONG, _SLAB = 1 << 19, 1 << 16  # steps: more than the first are scored so many at a time


class HMMParams(NamedTuple):
    weights: Array  # (..., K): each state's share of the steps, as of the last M-step
    components: Any  # the family's parameters
    start: Array  # (..., K)
    transitions: Array  # (..., K, K): from the row's state to the column's


class HMMStats(NamedTuple):
    counts: Array
    components: Any
    start: Array
    transitions: Array


@dataclass(frozen=True, eq=False)
class HMM(CompleteChain, Latent):
    """A model for the engine. Parameters may have a leading axis of independent starts."""

    family: Product
    k: int
    start: Chances
    transitions: Chances
    most_rows: float = np.inf
    plain: "HMM | None" = None
    row_weight: float = 1.0

    @property
    def row_cost(self) -> float:
        return self.family.row_cost(self.k) + 200 + 3 * self.k**2

    def n_parameters(self, params: HMMParams) -> int:
        chain = self.start.n_parameters + self.transitions.n_parameters
        return chain + self.family.n_parameters(params.components)

    def with_prior(self, rows: float | str) -> "HMM":
        """As for a mixture, on the emissions alone."""
        if not rows or isinstance(rows, str):
            return self
        return replace(self, family=self.family.with_prior(rows, self.k))

    def embed(self, X: Array) -> Array:
        """`X` has steps in time order, which say which symbols of a large alphabet go together."""
        levels = np.concatenate([family.block.levels for family in self.family.families])
        large = X.T[levels > MOST_INDICATORS]
        return np.hstack(
            [*(symbol_embedding.coordinates(own, self.k - 1) for own in large), super().embed(X)]
        )

    def log_prior(self, params: HMMParams) -> Any:
        chain = self.start.log_prior(params.start) + self.transitions.log_prior(params.transitions)
        return chain + super().log_prior(params)

    def e_step(self, params: HMMParams, batch: Batch) -> tuple[HMMStats, Any]:
        batch = self.with_memo(batch)
        shares, counts = self._smooth(params, batch, _FITTING_CUT)
        if batch.weights is not None:
            shares *= batch.weights
        blocks = self.family.stats(params.components, batch, shares)
        stats = HMMStats(counts.visits, blocks, counts.start, counts.transitions)
        return stats, counts.log_likelihood + self.family.log_base(batch)

    def m_step(self, stats: HMMStats, params: HMMParams) -> HMMParams:
        return HMMParams(
            stats.counts / np.add.reduce(stats.counts, -1, keepdims=True),
            self.family.update(stats.components, params.components, stats.counts.shape[:-1]),
            self.start.m_step(stats.start, params.start),
            self.transitions.m_step(stats.transitions, params.transitions),
        )

    def tally(self, components: Any, batch: Batch, shares: Array, blur: bool = False) -> HMMStats:
        """Statistics for given responsibilities (..., K, n), as if steps were independent."""
        weighted = shares * batch.row_weights()
        follows = np.asarray(batch.firsts)[1:] == FOLLOWS
        return HMMStats(
            weighted.sum(axis=-1),
            self.family.stats(components, self.with_memo(batch), weighted, blur),
            weighted[..., batch.firsts == BEGINS].sum(axis=-1),
            (shares[..., :-1] * follows) @ weighted[..., 1:].mT,
        )

    def estimate(
        self, data: Data, posterior: Callable[[Batch], Array], stack: tuple[int, ...] = ()
    ) -> HMMParams:
        """The M-step for given responsibilities, softened so that no move is ruled out."""

        def statistics(components: Any, batch: Batch) -> HMMStats:
            return self.tally(components, batch, posterior(batch), blur=True)

        components: Any = self.family.blank((*stack, self.k))
        for _ in range(2):  # as for a mixture
            stats = data.sum(partial(statistics, components))
            components = self.family.update(stats.components, components, stack)
        return HMMParams(
            stats.counts / stats.counts.sum(axis=-1, keepdims=True),
            components,
            self.start.guess(stats.start, 0.1),
            self.transitions.guess(stats.transitions, 0.02),
        )

    def recentre(self, stats: HMMStats, old: HMMParams, new: HMMParams) -> HMMStats:
        blocks = self.family.recentre(stats.components, old.components, new.components)
        return stats._replace(components=blocks)

    def loosen(self, params: HMMParams) -> HMMParams:
        """A sample may lack a rare move, and has few of the sequences' beginnings."""
        start, transitions = (
            chances.guess(1e6 * chances.probabilities(values), doubt)
            for chances, values, doubt in (
                (self.start, params.start, 0.1),
                (self.transitions, params.transitions, 1e-4),
            )
        )
        return params._replace(start=start, transitions=transitions)

    def receptive(self, params: HMMParams, stats: HMMStats) -> HMMParams:
        """With one more start, and one more move from each state, spread over all outcomes.

        A stream would otherwise need hundreds of batches to learn a move that its first rows lack.
        """
        start, transitions = (
            chances.guess(values * counts.sum(axis=-1, keepdims=True), 0)
            for chances, values, counts in (
                (self.start, params.start, stats.start),
                (self.transitions, params.transitions, stats.transitions),
            )
        )
        return params._replace(start=start, transitions=transitions)

    def to_vector(self, params: HMMParams) -> Array:
        """For each state in turn: its start, its transitions, and its component."""
        parts = (
            self.start.to_vector(params.start)[..., None],
            self.transitions.to_vector(params.transitions),
            self.family.to_vector(params.components, params.weights.shape),
        )
        return np.concatenate(parts, axis=-1).reshape(*params.weights.shape[:-1], -1)

    def metric(self, params: HMMParams, size: int) -> Array:
        """A state's coordinates matter in proportion to its share; its start hardly at all."""
        each = np.r_[1e-3, np.full(self.k, 4.0), np.ones(size // self.k - self.k - 1)]
        return (params.weights[..., None] * each).reshape(*params.weights.shape[:-1], -1)

    def from_vector(self, vector: Array, like: HMMParams) -> HMMParams:
        rows = vector.reshape(*like.weights.shape, -1)
        return HMMParams(
            like.weights,
            self.family.from_vector(rows[..., 1 + self.k :], like.components),
            self.start.from_vector(rows[..., 0], like.start),
            self.transitions.from_vector(rows[..., 1 : 1 + self.k], like.transitions),
        )

    def permute(self, params: HMMParams, order: Array) -> HMMParams:
        if (order == np.arange(self.k)).all():
            return params
        moved = trees.take(params, order)
        return moved._replace(transitions=plain(moved.transitions[:, order]))

    def log_density(self, params: HMMParams, batch: Batch) -> Array:
        """Of each row by itself, which tells a search where the states fit badly."""
        out = Outputs(density=np.empty(len(batch.X)))
        self.family.predict(params.components, np.log(params.weights + 1e-300), batch, out)
        return out.density

    def posterior(self, params: HMMParams, batch: Batch) -> Array:
        """Given the whole sequence. Where that is impossible, all are zero."""
        return self.smoothed(params, batch)[0]

    def smoothed(self, params: HMMParams, batch: Batch) -> tuple[Array, float]:
        """The posteriors and the log-likelihood."""
        batch = self.with_memo(batch)
        shares, counts = self._smooth(params, batch, _PREDICTING_CUT)
        return shares.T, float(counts.log_likelihood + self.family.log_base(batch))

    def filtered(self, params: HMMParams, batch: Batch) -> tuple[Array, float]:
        """Each step's probabilities given the steps up to it, and the log-likelihood."""
        batch = self.with_memo(batch)
        scores = self.family.log_prob(params.components, batch)
        found, lost = forward_backward.forward(scores[None], self._chain(params, batch))
        if lost.any():
            logs, log_likelihood = self.log_filtered(params, batch)
            return np.exp(logs), log_likelihood
        return (scores / scores.sum(axis=0)).T, float(found[0] + self.family.log_base(batch))

    def log_filtered(
        self, params: HMMParams, batch: Batch, log_start: Array | None = None
    ) -> tuple[Array, float]:
        """The same as logarithms, NaN from an impossible step on. `log_start` overrides."""
        scores, _, log_likelihood = self._in_logs(params, batch, False, log_start)
        with np.errstate(invalid="ignore"):
            scores -= scores.max(axis=0)
        return (scores - np.log(np.exp(scores).sum(axis=0))).T, log_likelihood

    def log_likelihood(self, params: HMMParams, batch: Batch) -> float:
        if len(batch.X) > _LONG:
            return self._slab_by_slab(params, batch)
        batch, chain = self.with_memo(batch), self._chain(params, batch)
        if chain.transitions.min() > 0:
            found, lost = forward_backward.forward(
                self.family.log_prob(params.components, batch)[None], chain
            )
            if not lost.any():
                return float(found[0] + self.family.log_base(batch))
        return self.smoothed(params, batch)[1]

    def decode(self, params: HMMParams, batch: Batch) -> tuple[Array, float]:
        """The likeliest path (Viterbi, 1967), and its joint log-probability with the rows."""
        scores, chain, joint = self._in_logs(params, batch, True)
        return viterbi.trace(scores, chain), joint

    def classify(self, params: HMMParams, batch: Batch) -> Array:
        return self.decode(params, batch)[0]

    def classified_log_likelihood(self, params: HMMParams, batch: Batch) -> float:
        return self._in_logs(params, batch, True)[2]

    def draw_paths(
        self, params: HMMParams, batch: Batch, count: int, rng: np.random.Generator
    ) -> tuple[Array, float]:
        """Paths (n, count) from the posterior, and the log-likelihood."""
        scores, chain, log_likelihood = self._in_logs(params, batch, False)
        drawn = [viterbi.trace(scores, chain, rng.random(len(batch.X))) for _ in range(count)]
        return np.stack(drawn).T, log_likelihood

    def sample(
        self, params: HMMParams, n: int, rng: np.random.Generator, first: int | None = None
    ) -> tuple[Array, Array]:
        """One sequence, which begins in the state `first` if that is given."""
        first = int(rng.choice(self.k, p=params.start)) if first is None else first
        states = markov.walks(params.transitions, [first], [0], n, rng)
        return self.family.sample(params.components, states, rng), states

    def _chain(self, params: HMMParams, batch: Batch) -> forward_backward.Chain:
        start = self.start.probabilities(params.start)
        transitions = self.transitions.probabilities(params.transitions)
        return forward_backward.Chain(
            plain(np.asarray(batch.firsts)),
            _NO_WEIGHTS if batch.weights is None else plain(batch.weights),
            plain(start).reshape(-1, self.k),
            plain(transitions).reshape(-1, self.k, self.k),
        )

    def _smooth(
        self, params: HMMParams, batch: Batch, cut: float
    ) -> tuple[Array, forward_backward.Counts]:
        """Posteriors (..., K, n) and counts; the log-likelihood lacks the family's base."""
        shares = self.family.log_prob(params.components, batch, params.weights.shape[:-1])
        chain = self._chain(params, batch)
        stacked = shares.reshape(-1, *shares.shape[-2:])
        counts, lost = forward_backward.smooth(stacked, chain, cut)
        for start in np.flatnonzero(lost).tolist():
            own = trees.take(params.components, start) if shares.ndim > 2 else params.components
            stacked[start] = self.family.log_prob(own, batch)
            for sums, exact in zip(
                counts, viterbi.smooth(stacked[start], _logs(chain, start)), strict=True
            ):
                sums[start] = exact
        return shares, counts if shares.ndim > 2 else trees.take(counts, 0)

    def _slab_by_slab(self, params: HMMParams, batch: Batch) -> float:
        """The log-likelihood, in a memory that does not grow with the sequences."""
        n, begins = len(batch.X), np.append(batch.beginnings(), len(batch.X))
        cuts = np.arange(0, n, _SLAB)
        total, log_next = 0.0, np.zeros(self.k)
        for first, stop in pairwise(np.unique([*cuts, *begins[begins.searchsorted(cuts)], n])):
            slab = self.with_memo(batch.rows(slice(first, stop)))
            if not slab.total_weight:
                continue
            chain = self._chain(params, slab)
            logs = _logs(chain, 0)
            if np.asarray(batch.firsts)[first] == FOLLOWS:  # then all of it is one sequence's
                firsts = np.zeros_like(chain.firsts)
                firsts[0] = BEGINS
                chain = chain._replace(firsts=firsts, start=np.exp(log_next)[None])
                logs = logs._replace(firsts=firsts, start=log_next)
            scores = self.family.log_prob(params.components, slab)
            found, lost = forward_backward.forward(scores[None], chain)
            if lost.any():
                scores = self.family.log_prob(params.components, slab)
                total, last = total + viterbi.forward(scores, logs, False), scores[:, -1]
            else:
                total, last = total + found[0], np.log(scores[:, -1] + 1e-300)
            if not np.isfinite(total := total + self.family.log_base(slab)):
                return -np.inf
            if np.isfinite(last.max()):
                log_next = logsumexp((last - logsumexp(last))[:, None] + logs.transitions, axis=0)
        return float(total)

    def _in_logs(
        self, params: HMMParams, batch: Batch, best: bool, log_start: Array | None = None
    ) -> tuple[Array, viterbi.LogChain, float]:
        batch, chain = self.with_memo(batch), _logs(self._chain(params, batch), 0)
        chain = chain if log_start is None else chain._replace(start=log_start)
        scores = self.family.log_prob(params.components, batch)
        return (
            scores,
            chain,
            float(viterbi.forward(scores, chain, best) + self.family.log_base(batch)),
        )


def _logs(chain: forward_backward.Chain, start: int) -> viterbi.LogChain:
    with np.errstate(divide="ignore"):
        logs = np.log(chain.start[start]), np.log(chain.transitions[start])
    return viterbi.LogChain(chain.firsts, chain.weights, *logs)
