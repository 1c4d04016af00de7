"""A table of mixed types: blocks of columns that are independent within a component."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial, reduce
from itertools import accumulate, pairwise
from operator import is_
from typing import Any, NamedTuple

import numpy as np

from latentia.data.batch import UNKNOWN, Batch
from latentia.engine import Array, trees
from latentia.families.base import Parametric
from latentia.families.family import Family
from latentia.families.gaussian import Gaussian
from latentia.kernels import softmax as kernel
from latentia.kernels.gaussian import Outputs

_SLAB = 1 << 17  # scores or cells handled at once, which keeps them in the cache
_BLUR = 0.05  # of the responsibilities, for a discrete family's first M-step


class ProductStats(NamedTuple):
    counts: Array
    blocks: tuple[Any, ...]


@dataclass(frozen=True, eq=False)
class Product:
    """Bound families, side by side over the columns. Its parameters are a tuple of theirs.

    `owners` gives the class of each component, where a class may have several.
    """

    families: tuple[Family, ...]
    k: int
    owners: Array | None = None
    monotone = True
    n_background = 0

    @property
    def d(self) -> int:
        return sum(len(family.block.names) for family in self.families)

    @property
    def rows_needed(self) -> int:
        return max(family.rows_needed for family in self.families)

    @property
    def fewest_rows(self) -> int:
        return max(family.fewest_rows for family in self.families)

    def blocks(self, X: Array) -> list[Array]:
        """Each family's columns."""
        return [X[:, start:stop] for start, stop in self._spans]

    @cached_property
    def _spans(self) -> list[tuple[int, int]]:
        return list(pairwise(accumulate((len(f.block.names) for f in self.families), initial=0)))

    def row_cost(self, k: int) -> float:
        joint = sum(f.rows_needed**2 for f in self.families)
        return 5 * self.d + k * (60 * len(self.families) + 3 * self.d + joint)

    def n_parameters(self, params: tuple[Any, ...]) -> int:
        return sum(f.n_parameters(own) for f, own in zip(self.families, params, strict=True))

    def blank(self, shape: tuple[int, ...]) -> tuple[None, ...]:
        return (None,) * len(self.families)

    def with_memo(self, batch: Batch) -> Batch:
        """Add each row's constant term, and its packed cells where a family packs them."""
        if batch.memo is not None:
            return batch
        blocks = self.blocks(batch.X)
        packed = (family.pack(X) for family, X in zip(self.families, blocks, strict=True))
        own = tuple(None if rows is X else rows for rows, X in zip(packed, blocks, strict=True))
        return batch._replace(memo=(self._log_base(batch), own))

    def expect(
        self, params: tuple[Any, ...], log_weights: Array, batch: Batch, given: Array | None = None
    ) -> tuple[ProductStats, Any]:
        """A mixture's statistics and log-likelihood, or a start's under `given` posteriors."""
        if given is not None:
            shares = given * batch.row_weights()
            blocks = self.stats(params, self.with_memo(batch), shares, blur=True)
            return ProductStats(shares.sum(axis=-1), blocks), np.zeros(log_weights.shape[:-1])
        if self.owners is None and list(map(type, self.families)) == [Gaussian]:
            core: Any = self.families[0]
            moments, fused = core.core.expect(params[0], log_weights, batch)
            return ProductStats(moments.counts, (moments,)), fused
        parts = []
        for _, slab in self._slabs(batch, log_weights.size):
            slab = self.with_memo(slab)
            shares, density = self._posterior(params, log_weights, slab, slab.weights)
            stats = ProductStats(shares.sum(axis=-1), self._stats(params, slab, shares, False))
            parts.append((stats, slab.weighted_sum(density)))
        return reduce(trees.add, parts)

    def log_prob(self, params: tuple[Any, ...], batch: Batch, stack: tuple[int, ...] = ()) -> Array:
        """Log-densities (*stack, K, n), less `log_base`; minus infinity where a label forbids."""
        if len(self.families) == 1 and self.families[0].streams:
            scores = next(self._terms(params, stack, batch))
        else:
            scores = np.empty((*stack, self.k, len(batch.X)))
            for rows, slab in self._slabs(batch, scores[..., 0].size):
                scores[..., rows] = reduce(np.add, self._terms(params, stack, slab))
        self._forbid(scores, batch)
        return scores

    def log_base(self, batch: Batch) -> float:
        if all(family.streams for family in self.families):
            return 0.0
        return batch.weighted_sum(batch.memo[0])

    def stats(
        self, params: tuple[Any, ...], batch: Batch, shares: Array, blur: bool = False
    ) -> tuple[Any, ...]:
        """Each family's, for weighted responsibilities (..., K, n). A start's are blurred."""
        if all(family.streams for family in self.families):
            return self._stats(params, batch, shares, blur)
        slabs = self._slabs(batch, shares[..., 0].size)
        parts = (self._stats(params, slab, shares[..., rows], blur) for rows, slab in slabs)
        return reduce(trees.add, parts)

    def m_step(self, stats: ProductStats, params: tuple[Any, ...]) -> tuple[Any, ...]:
        return self.update(stats.blocks, params, stats.counts.shape[:-1])

    def update(
        self, stats: tuple[Any, ...], params: tuple[Any, ...], stack: tuple[int, ...]
    ) -> tuple[Any, ...]:
        """Each family's M-step."""
        return tuple(
            _call(family, partial(_m_step, family), stack, *own)
            for family, *own in zip(self.families, stats, params, strict=True)
        )

    def recentre(
        self, stats: tuple[Any, ...], old: tuple[Any, ...], new: tuple[Any, ...]
    ) -> tuple[Any, ...]:
        return tuple(
            f.recentre(*own) for f, *own in zip(self.families, stats, old, new, strict=True)
        )

    def with_prior(self, rows: float, k: int) -> "Product":
        return replace(self, families=tuple(f.with_prior(rows, k) for f in self.families))

    def without_rows(self) -> "Product":
        return replace(self, families=tuple(family.without_rows() for family in self.families))

    def shrunk(self, k: int, row_weight: float) -> "Product":
        families = tuple(family.shrunk(k, row_weight) for family in self.families)
        return self if all(map(is_, families, self.families)) else replace(self, families=families)

    def is_determined(self, params: tuple[Any, ...], rows: Array) -> bool:
        return all(f.is_determined(own, rows) for f, own in zip(self.families, params, strict=True))

    def log_prior(self, params: tuple[Any, ...]) -> Any:
        return sum(f.log_prior(own) for f, own in zip(self.families, params, strict=True))

    def to_vector(self, params: tuple[Any, ...], shape: tuple[int, ...]) -> Array:
        parts = [_to_vector(f, own, shape) for f, own in zip(self.families, params, strict=True)]
        return np.concatenate(parts, axis=-1)

    def from_vector(self, vector: Array, like: tuple[Any, ...]) -> tuple[Any, ...]:
        params, shape = [], vector.shape[:-1]
        for family, old in zip(self.families, like, strict=True):
            size = _to_vector(family, old, shape).shape[-1]
            own, vector = vector[..., :size], vector[..., size:]
            if isinstance(family, Parametric):
                params.append(family.from_vector(own, old))
            else:
                params.append(
                    _call(family, trees.unflatten, shape[:-1], own.reshape(*shape[:-1], -1), old)
                )
        return tuple(params)

    def predict(
        self, params: tuple[Any, ...], log_weights: Array, batch: Batch, out: Outputs
    ) -> None:
        for rows, slab in self._slabs(batch, log_weights.size):
            shares, density = self._posterior(params, log_weights, self.with_memo(slab), None)
            if out.density.size:
                out.density[rows] = density
            if out.best.size:
                out.best[rows] = shares.argmax(axis=0)
            if out.posterior.size:
                out.posterior[rows] = shares.T

    def sample(self, params: tuple[Any, ...], states: Array, rng: np.random.Generator) -> Array:
        pairs = zip(self.families, params, strict=True)
        return np.column_stack([family.sample(own, states, rng) for family, own in pairs])

    def embed(self, X: Array) -> Array:
        pairs = zip(self.families, self.blocks(X), strict=True)
        return np.hstack([family.embed(block) for family, block in pairs])

    def order(self, params: tuple[Any, ...]) -> Array:
        """By the columns' means. Only parametric families say which axis is the component."""
        if not all(isinstance(family, Parametric) for family in self.families):
            return np.arange(self.k)
        blank = self.blocks(np.full((1, self.d), np.nan))
        means = [
            family.conditional(own, X)[0].reshape(self.k, -1)
            for family, own, X in zip(self.families, params, blank, strict=True)
        ]
        # Rounded, so that a probability of 1e-9 against one of 1e-12 does not decide.
        keys, scales = np.hstack(means), np.hstack([f.block.columns.scale for f in self.families])
        return np.lexsort(((keys - keys.min(axis=0)) / scales).round(4).T[::-1])

    def bounded(self, params: tuple[Any, ...]) -> tuple[Any, ...]:
        bounded = tuple(f.bounded(own) for f, own in zip(self.families, params, strict=True))
        return params if all(map(is_, bounded, params)) else bounded

    def degenerate(self, params: tuple[Any, ...], rows: Array) -> Array:
        pairs = zip(self.families, params, strict=True)
        return np.any([_call(f, f.degenerate, rows.shape[:-1], own, rows) for f, own in pairs], 0)

    def _slabs(self, batch: Batch, scores_per_row: int) -> Iterator[tuple[slice, Batch]]:
        step = max(_SLAB // max(scores_per_row, self.d // 4), 1024)
        batch = batch._replace(firsts=None)  # a family does not care about time
        for start in range(0, len(batch.X), step):
            rows = slice(start, start + step)
            yield rows, batch.rows(rows) if step < len(batch.X) else batch

    def _packed(self, batch: Batch) -> list[Array]:
        pairs = zip(self.blocks(batch.X), batch.memo[1], strict=True)
        return [X if packed is None else packed for X, packed in pairs]

    def _log_base(self, batch: Batch) -> Array:
        bases = np.zeros(len(batch.X))
        for family, X in zip(self.families, self.blocks(batch.X), strict=True):
            if not family.streams:
                for rows, _ in self._slabs(batch, self.d):
                    bases[rows] += family.log_base(X[rows])
        return bases

    def _terms(
        self, params: tuple[Any, ...], stack: tuple[int, ...], batch: Batch
    ) -> Iterator[Array]:
        for family, own, X in zip(self.families, params, self._packed(batch), strict=True):
            yield _call(family, partial(_log_prob, family, X), stack, own).mT

    def _stats(
        self, params: tuple[Any, ...], batch: Batch, shares: Array, blur: bool
    ) -> tuple[Any, ...]:
        blurred, stack = shares, shares.shape[:-2]
        if blur and any(family.discrete for family in self.families):
            blurred = shares + _BLUR * (shares.mean(axis=-2, keepdims=True) - shares)
        return tuple(
            _call(f, partial(_stats, f, X), stack, own, (blurred if f.discrete else shares).mT)
            for f, own, X in zip(self.families, params, self._packed(batch), strict=True)
        )

    def _forbid(self, scores: Array, batch: Batch) -> None:
        if batch.labels is not None:
            owners = np.arange(self.k) if self.owners is None else self.owners
            scores[..., (batch.labels != UNKNOWN) & (batch.labels != owners[:, None])] = -np.inf

    def _posterior(
        self, params: tuple[Any, ...], log_weights: Array, batch: Batch, weights: Array | None
    ) -> tuple[Array, Array]:
        """Weighted responsibilities (..., K, n), and each row's log-density."""
        terms = self._terms(params, log_weights.shape[:-1], batch)
        joint = kernel.Scores(log_weights, len(batch.X), terms)
        self._forbid(joint.values, batch)
        density = joint.normalise(weights)
        return joint.values, density + batch.memo[0]


def _log_prob(family: Family, X: Array, params: Any) -> Array:
    return family.log_prob(params, X)


def _stats(family: Family, X: Array, params: Any, resp: Array) -> Any:
    return family.stats(params, X, resp)


def _m_step(family: Family, stats: Any, params: Any) -> Any:
    prior = family.pseudo_stats
    return family.m_step(stats if prior is None else trees.add(stats, prior), params)


def _call(family: Family, method: Callable[..., Any], stack: tuple[int, ...], *stacked: Any) -> Any:
    """Call `method` on a stack of starts: all at once if the family can, else one at a time."""
    if family.stackable or not stack:
        return method(*stacked)
    results = [method(*trees.take(stacked, index)) for index in range(stack[0])]
    return trees.apply(lambda *leaves: np.stack(leaves), *results)


def _to_vector(family: Family, params: Any, shape: tuple[int, ...]) -> Array:
    if isinstance(family, Parametric):
        return family.to_vector(params, shape)
    flat = _call(family, trees.flatten, shape[:-1], params)
    padding = np.zeros((*shape[:-1], -flat.shape[-1] % shape[-1]))
    return np.concatenate([flat, padding], axis=-1).reshape(*shape, -1)
