"""Two constraints that show in the parameters' values: sums of one, and symmetric matrices."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from latentia.engine import trees
from latentia.engine.protocols import Array


@dataclass(frozen=True)
class Rules:
    """Positions in the flattened parameters."""

    simplexes: list[Array]  # each sums to one; its largest entry is last
    upper: Array  # entries above a diagonal, and
    lower: Array  # their mirror images

    @classmethod
    def find(cls, params: Any, binds: Callable[[Array], bool]) -> "Rules":
        """`binds` says whether a group that sums to one has to, or does so by chance."""
        values, blocks = trees.flatten(params), list(positions(params))
        simplexes, taken = [], np.zeros(len(values), bool)
        for group in _sums_of_one(values, blocks):
            if not taken[group].any() and binds(group):
                taken[group] = True
                simplexes.append(group[np.argsort(values[group], kind="stable")])
        upper, lower = [], []
        for block in blocks:
            if _is_covariance(values[block]) and not taken[block].any():
                rows, columns = np.triu_indices(block.shape[-1], 1)
                upper += block[..., rows, columns].ravel().tolist()
                lower += block[..., columns, rows].ravel().tolist()
        return cls(simplexes, np.array(upper, int), np.array(lower, int))

    def free(self, size: int) -> Array:
        """The entries that `enforce` leaves alone."""
        return np.setdiff1d(np.arange(size), [*self.upper, *(g[-1] for g in self.simplexes)])

    def enforce(self, values: Array) -> Array:
        values = values.copy()
        values[self.upper] = values[self.lower]
        for group in self.simplexes:
            values[group[-1]] = 1 - values[group[:-1]].sum()
        return values


def positions(tree: Any) -> Iterator[Array]:
    """For each leaf, the positions of its entries in the flattened tree."""
    used = 0
    for _, leaf in trees.leaves(tree):
        yield used + np.arange(leaf.size).reshape(leaf.shape)
        used += leaf.size


def _sums_of_one(values: Array, blocks: list[Array]) -> Iterator[Array]:
    """Along an axis of an array; then any run of entries, such as a dataclass's fields."""
    for block in blocks:
        for axis in reversed(range(block.ndim)):
            sums, least = values[block].sum(axis), values[block].min(initial=0)
            if block.shape[axis] > 1 and least >= 0 and (abs(sums - 1) < 1e-9).all():
                yield from np.moveaxis(block, axis, -1).reshape(-1, block.shape[axis])
    for start in np.flatnonzero((values >= 0) & (values <= 1)):
        run = values[start:]
        ends = (abs(run.cumsum() - 1) < 1e-9) & np.logical_and.accumulate(run >= 0)
        if ends[1:].any():
            yield np.arange(start, start + ends[1:].argmax() + 2)


def _is_covariance(leaf: Array) -> bool:
    if leaf.ndim < 2 or leaf.shape[-1] != leaf.shape[-2]:
        return False
    variances = leaf.diagonal(axis1=-2, axis2=-1)
    scale = np.sqrt(abs(variances[..., None] * variances[..., None, :]))
    return bool((variances > 0).all() and (abs(leaf - leaf.mT) <= 1e-10 * scale).all())
