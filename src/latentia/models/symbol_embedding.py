"""Coordinates for the symbols of a large alphabet, in which those that occur together are close.

No single symbol is common enough to suggest a state. These are the leading eigenvectors of the
normalised counts of neighbouring pairs, as in spectral clustering (Shi and Malik, 2000).
"""

import numpy as np
from scipy import sparse

from latentia.engine import Array

_ITERATIONS = 30


def coordinates(symbols: Array, count: int) -> Array:
    """(n, count or fewer) at unit variance, for steps in time order. A hole is at 0."""
    seen = ~np.isnan(symbols)
    alphabet, codes = np.unique(symbols[seen], return_inverse=True)
    size, found = len(alphabet), np.zeros((len(symbols), max(min(count, len(alphabet) - 1), 0)))
    if not found.size:
        return found
    pairs = sparse.csr_array((np.ones(len(codes) - 1), (codes[:-1], codes[1:])), (size, size))
    pairs += pairs.T
    roots = np.sqrt(pairs.sum(axis=1))[:, None]
    # A fixed seed: these describe the rows. The first eigenvector is known, and says nothing.
    vectors = np.hstack([roots, np.random.default_rng(0).normal(size=(size, found.shape[1]))])
    for _ in range(_ITERATIONS):
        vectors = np.linalg.qr(pairs @ (vectors / roots) / roots)[0]
    found[seen] = (vectors[:, 1:] / roots)[codes] * np.sqrt(2 * len(codes))
    return found
