"""From uniform and standard normal numbers to components, and to rows drawn from them."""

import numpy as np

from latentia.engine import Array
from latentia.kernels.compiler import kernel, plain
from latentia.kernels.matrices import dot
from latentia.kernels.simd import item, store


def choose(chances: Array, n: int, rng: np.random.Generator) -> Array:
    """`n` positions, drawn with these chances."""
    edges, states = chances.cumsum(), np.empty(n, np.intp)
    _bisect(edges / edges[-1], rng.random(n), states)
    return states


def gaussians(means: Array, covariances: Array, states: Array, rng: np.random.Generator) -> Array:
    """A row from each of `states`. One past the last component stays standard normal."""
    diagonal = covariances.ndim == 2
    roots = np.sqrt(covariances)[:, None] if diagonal else np.linalg.cholesky(covariances)
    X = rng.standard_normal((len(states), means.shape[1]))
    _colour(X, plain(states.astype(np.intp, copy=False)), plain(means), plain(roots))
    return X


@kernel
def _bisect(edges: Array, uniforms: Array, out: Array) -> None:
    for i in range(len(out)):
        low, size = 0, len(edges)
        while size > 1:  # without branches, which random numbers would defeat
            half = size >> 1
            low += half * (item(edges, (low + half - 1,)) <= item(uniforms, (i,)))
            size -= half
        store(out, (i,), low)


@kernel
def _colour(X: Array, states: Array, means: Array, roots: Array) -> None:
    (k, height, d), rows = roots.shape, roots.reshape(-1, roots.shape[2])
    for i in range(len(X)):
        state = item(states, (i,))
        for a in range(d - 1 if state < k else -1, -1, -1):
            if height == 1:
                offset = item(rows, (state, a)) * item(X, (i, a))
            else:
                offset = dot(rows, state * d + a, X, i, 0, a + 1)
            store(X, (i, a), item(means, (state, a)) + offset)
