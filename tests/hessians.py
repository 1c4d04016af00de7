"""Standard errors by numerical Hessians of SciPy's likelihoods, and data to try them on."""

import numpy as np
from numpy.testing import assert_allclose
from scipy import stats

from latentia.engine import trees


def numerical(log_likelihood, build, size, step=1e-3):
    """Errors of `build(offset)`, a tuple of arrays, by second differences and the delta method."""
    steps, hessian = step * np.eye(size), np.zeros((size, size))

    def bend(offset):
        return 2 * top - log_likelihood(*build(offset)) - log_likelihood(*build(-offset))

    top = log_likelihood(*build(np.zeros(size)))
    own = [bend(offset) for offset in steps]
    for i, j in zip(*np.triu_indices(size, 1), strict=True):
        hessian[i, j] = (bend(steps[i] + steps[j]) - own[i] - own[j]) / 2
    covariance = np.linalg.inv(hessian + hessian.T + np.diag(own))
    slopes = np.array([trees.flatten(build(s)) - trees.flatten(build(-s)) for s in steps]) / 2
    return np.sqrt(np.abs(np.einsum("ia,ij,ja->a", slopes, covariance, slopes)))


def errors_of(log_likelihood, estimates, kinds):
    """`kinds` has a letter for each array: free, positive, chance, simplex, matrix or held."""

    def moved(values, kind, take):
        if kind == "s":
            odds = values.copy()
            odds[..., 1:] *= np.exp(take(values[..., 1:].shape))
            return odds / odds.sum(axis=-1, keepdims=True)
        if kind == "m":
            lower, where = np.linalg.cholesky(values), np.tril_indices(values.shape[-1])
            lower[..., *where] += take(lower[..., *where].shape) * 0.3
            return lower @ lower.mT
        if kind == "h":
            return values
        return values + take(values.shape) * {"f": 1, "p": values, "c": values * (1 - values)}[kind]

    def build(offset):
        numbers = iter(offset)

        def take(shape):
            return np.reshape([next(numbers) for _ in range(np.prod(shape))], shape)

        built = tuple(moved(v, kind, take) for v, kind in zip(estimates, kinds, strict=True))
        build.size = len(offset) - len(list(numbers))
        return built

    build(np.zeros(999))
    return numerical(log_likelihood, build, build.size)


def agree(found, expected, rtol=3e-3):
    assert_allclose(trees.flatten(found), expected, rtol=rtol, atol=1e-7)


def densities(X, law, *parameters):
    """(n, K) for the observed cells. The first two parameters are locations and matrices."""
    scores, seen = np.zeros((len(X), len(parameters[0]))), ~np.isnan(X)
    for code in np.unique(codes := seen @ 2 ** np.arange(X.shape[1])):
        rows = codes == code
        if (kept := seen[rows][0]).any():
            for k, (mean, matrix, *rest) in enumerate(zip(*parameters, strict=True)):
                own = mean[kept], matrix[np.ix_(kept, kept)], *map(float, np.ravel(rest))
                scores[rows, k] = law.logpdf(X[rows][:, kept], *own)
    return scores


def normal(X, means, covariances):
    return densities(X, stats.multivariate_normal, means, covariances)


def mixed(scores, weights):
    return np.logaddexp.reduce(scores + np.log(weights), axis=1).sum()


def chained(scores, start, transitions, length):
    """The forward algorithm, on sequences of one length."""
    steps, total = np.exp(scores).reshape(-1, length, len(start)).swapaxes(0, 1), 0.0
    for step in steps:
        joint = start * step
        total += np.log(joint.sum(axis=1)).sum()
        start = joint / joint.sum(axis=1, keepdims=True) @ transitions
    return total


def blobs(rng, n=240, d=2, holes=0.0):
    states = rng.random(n) < 0.4
    maps = rng.normal(0, 0.4, (2, d, d)) + np.diag(np.linspace(0.7, 1.5, d))
    X = (rng.normal(size=(n, 1, d)) @ maps[1 * states])[:, 0] + 3.5 * states[:, None]
    return np.where(rng.random(X.shape) < holes, np.nan, X), 1 * states


def sticky(rng, sequences=30, length=12):
    switches = rng.random((sequences, length)) < np.r_[0.5, np.full(length - 1, 0.2)]
    return (switches.cumsum(axis=1) % 2).ravel(), [length] * sequences


def independent(X, law):
    return np.nansum(
        np.where(np.isnan(X)[:, None], np.nan, law(np.nan_to_num(X, nan=1)[:, None])), -1
    )
