"""A table of mixed types: blocks of columns that are independent within a component."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial, reduce
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from latentia.data.batch import UNKNOWN, Batch
from latentia.engine import Array, trees
from latentia.families.base import Parametric
from latentia.families.family import Family
from latentia.families.gaussian import Gaussian
from latentia.kernels import scores as kernel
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

    def blocks(self, X: Array) -> list[Array]:
        """Each family's columns."""
        edges = np.cumsum([0] + [len(family.block.names) for family in self.families]).tolist()
        return [X[:, start:stop] for start, stop in pairwise(edges)]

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
        bases = np.concatenate([self._log_base(slab) for slab in self._slabs(batch, self.d)])
        return batch._replace(memo=(bases, own))

    def expect(
        self, params: tuple[Any, ...], log_weights: Array, batch: Batch, given: Array | None = None
    ) -> tuple[ProductStats, Any]:
        if given is None and self.owners is None and list(map(type, self.families)) == [Gaussian]:
            core: Any = self.families[0]
            moments, fused = core.core.expect(params[0], log_weights, batch)
            return ProductStats(moments.counts, (moments,)), fused
        stack, parts, done = log_weights.shape[:-1], [], 0
        for slab in map(self.with_memo, self._slabs(batch, log_weights.size)):
            if given is None:
                shares, density = self._posterior(params, log_weights, slab, slab.weights)
                if slab.weights is not None:
                    density = np.where(slab.weights > 0, density, 0) * slab.weights
                log_likelihood = density.sum(axis=-1)
                blurred = shares
            else:
                shares = given[..., done : done + len(slab.X)] * slab.row_weights()
                blurred = shares + _BLUR * (shares.mean(axis=-2, keepdims=True) - shares)
                log_likelihood, done = np.zeros(stack), done + len(slab.X)
            stats = tuple(
                _call(f, partial(_stats, f, X), stack, own, (blurred if f.discrete else shares).mT)
                for f, own, X in zip(self.families, params, self._packed(slab), strict=True)
            )
            parts.append((ProductStats(shares.sum(axis=-1), stats), log_likelihood))
        return reduce(trees.add, parts)

    def m_step(self, stats: ProductStats, params: tuple[Any, ...]) -> tuple[Any, ...]:
        stack = stats.counts.shape[:-1]
        return tuple(
            _call(family, family.m_step, stack, *own)
            for family, *own in zip(self.families, stats.blocks, params, strict=True)
        )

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
        done = 0
        for slab in map(self.with_memo, self._slabs(batch, log_weights.size)):
            shares, density = self._posterior(params, log_weights, slab, None)
            rows, done = slice(done, done + len(slab.X)), done + len(slab.X)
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
        keys = np.hstack(means)
        return np.lexsort((keys / (np.abs(keys).max(axis=0) + 1e-300)).round(4).T[::-1])

    def flaws(self, params: tuple[Any, ...], rows: Array, caution: float = 1) -> Array:
        found = [
            _call(f, partial(f.flaws, caution=caution), rows.shape[:-1], own, rows)
            for f, own in zip(self.families, params, strict=True)
        ]
        return np.max(found, axis=0)

    def narrowness(self, params: tuple[Any, ...]) -> Array:
        pairs = zip(self.families, params, strict=True)
        return np.hstack(
            [f.narrowness(own) + np.zeros((self.k, len(f.block.names))) for f, own in pairs]
        )

    def _slabs(self, batch: Batch, scores_per_row: int) -> Iterator[Batch]:
        step = max(_SLAB // max(scores_per_row, self.d // 4), 1024)
        for start in range(0, len(batch.X), step):
            yield batch.rows(slice(start, start + step)) if step < len(batch.X) else batch

    def _packed(self, batch: Batch) -> list[Array]:
        pairs = zip(self.blocks(batch.X), batch.memo[1], strict=True)
        return [X if packed is None else packed for X, packed in pairs]

    def _log_base(self, batch: Batch) -> Array:
        pairs = zip(self.families, self.blocks(batch.X), strict=True)
        return reduce(np.add, (family.log_base(X) for family, X in pairs), np.zeros(len(batch.X)))

    def _posterior(
        self, params: tuple[Any, ...], log_weights: Array, batch: Batch, weights: Array | None
    ) -> tuple[Array, Array]:
        """Weighted responsibilities (..., K, n), and each row's log-density."""
        terms = (
            _call(family, partial(_log_prob, family, X), log_weights.shape[:-1], own).mT
            for family, own, X in zip(self.families, params, self._packed(batch), strict=True)
        )
        joint = kernel.Scores(log_weights, len(batch.X), terms)
        if batch.labels is not None:
            owners = np.arange(self.k) if self.owners is None else self.owners
            joint.values[
                ..., (batch.labels != UNKNOWN) & (batch.labels != owners[:, None])
            ] = -np.inf
        density = joint.normalise(weights)
        return joint.values, density + batch.memo[0]


def _log_prob(family: Family, X: Array, params: Any) -> Array:
    return family.log_prob(params, X)


def _stats(family: Family, X: Array, params: Any, resp: Array) -> Any:
    return family.stats(params, X, resp)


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
