"""Tables indexed by category codes, with the components as vector lanes. NaN is a missing code."""

import numpy as np

from latentia.engine import Array
from latentia.kernels.compiler import inline, kernel
from latentia.kernels.simd import LANES, fill, load, store
from latentia.kernels.tiles import Table, cell, table


def look_up(logs: Array, X: Array) -> Array:
    """Each row's sum (..., n, K) of the entries of `logs` (..., K, d, categories)."""
    *shape, d, levels = logs.shape
    size = logs.size // (d * levels)
    entries = np.zeros((d, levels + 1, _lanes(size)))  # the last category is "missing"
    entries[:, :levels, :size] = np.moveaxis(logs.reshape(size, d, levels), 0, -1)
    out = np.empty((len(X), entries.shape[-1]))
    _look_up(table(X), entries, out)
    return np.moveaxis(out[:, :size].reshape(len(X), *shape), 0, -2)


def count(resp: Array, X: Array, levels: int) -> Array:
    """The weight (..., K, d, categories) of each category, given responsibilities (..., n, K)."""
    shape, d = resp.mT.shape[:-1], X.shape[1]
    size = int(np.prod(shape))
    shares, counts = np.zeros((len(X), _lanes(size))), np.zeros((d, levels + 1, _lanes(size)))
    shares[:, :size] = resp.mT.reshape(size, -1).T
    _count(table(X), shares, counts)
    return np.moveaxis(counts[:, :levels, :size], -1, 0).reshape(*shape, d, levels)


def _lanes(size: int) -> int:
    return -(-size // LANES) * LANES


@inline
def _code(X: Table, i: int, j: int, missing: float) -> int:
    value = cell(X, i, j)
    return int(value if value < missing else missing)


@kernel
def _look_up(X: Table, entries: Array, out: Array) -> None:
    d, levels, lanes = entries.shape
    for k in range(0, lanes, LANES):
        for i in range(X.rows):
            score = fill(0.0)
            for j in range(d):
                score += load(entries, (j, _code(X, i, j, levels - 1.0), k))
            store(out, (i, k), score)


@kernel
def _count(X: Table, shares: Array, counts: Array) -> None:
    d, levels, lanes = counts.shape
    for k in range(0, lanes, LANES):
        for i in range(X.rows):
            share = load(shares, (i, k))
            for j in range(d):
                at = (j, _code(X, i, j, levels - 1.0), k)
                store(counts, at, load(counts, at) + share)
