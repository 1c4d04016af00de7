"""Slow, plain versions of the mathematics, written without the package."""

import numpy as np
from scipy.special import logsumexp
from scipy.stats import multivariate_normal

TYPES = ["full", "tied", "diag", "spherical"]


def matrices(model):
    k, d = model.means_.shape
    values = model.covariances_
    if model.covariance_type in ("diag", "spherical"):
        return values.reshape(k, -1, 1) * np.eye(d)
    return np.broadcast_to(values, (k, d, d))


def log_joint(X, weights, means, covariances):
    """log(weight x density of the observed cells), row by row."""
    out = np.tile(np.log(weights), (len(X), 1))
    for i, row in enumerate(X):
        seen = ~np.isnan(row)
        for k in range(len(weights) if seen.any() else 0):
            block = covariances[k][np.ix_(seen, seen)]
            out[i, k] += multivariate_normal.logpdf(row[seen], means[k][seen], block)
    return out


def conditional(row, mean, covariance):
    """The mean and covariance of the whole row, given its observed cells."""
    seen = ~np.isnan(row)
    gain = covariance[:, seen] @ np.linalg.inv(covariance[np.ix_(seen, seen)])
    return mean + gain @ (row[seen] - mean[seen]), covariance - gain @ covariance[seen]


def em_step(X, weights, means, covariances, row_weights, labels):
    """The log-likelihood, and the next weights, means and unconstrained covariances."""
    joint = log_joint(X, weights, means, covariances)
    joint[(labels[:, None] >= 0) & (labels[:, None] != np.arange(len(weights)))] = -np.inf
    density = logsumexp(joint, axis=1)
    shares = np.exp(joint - density[:, None]) * row_weights[:, None]
    new_means, new_covariances = [], []
    for k, share in enumerate(shares.T / shares.sum(axis=0)[:, None]):
        filled, spreads = zip(*(conditional(x, means[k], covariances[k]) for x in X), strict=True)
        new_means.append(share @ np.array(filled))
        offsets = np.array(filled) - new_means[-1]
        new_covariances.append(offsets.T * share @ offsets + np.tensordot(share, spreads, 1))
    totals = shares.sum(axis=0)
    return (
        row_weights @ density,
        totals / totals.sum(),
        np.array(new_means),
        np.array(new_covariances),
    )


def blobs(rng, n, d, k, gap=6.0):
    """Tilted clusters in a row, and each row's cluster."""
    states = rng.integers(k, size=n)
    tilts = np.eye(d) + 0.3 * rng.normal(size=(k, d, d)) / np.sqrt(d)
    noise = np.einsum("nab,nb->na", tilts[states], rng.normal(size=(n, d)))
    return noise + gap * states[:, None] / np.sqrt(d), states


def punch(rng, X, share):
    """A copy of X with this share of its cells missing."""
    return np.where(rng.random(X.shape) < share, np.nan, X)
