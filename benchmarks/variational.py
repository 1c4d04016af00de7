"""The variational mixture beside scikit-learn's, on one thread.

Usage: python benchmarks/variational.py [SECTION ...]

Iterations run from equal priors and equal starts, and are checked equal. Default fits get equal
priors too, and show how far the seeds disagree.
"""

from functools import partial
from typing import Any

import numpy as np
from numpy.testing import assert_allclose
from problems import GAPS, IRIS, clusters, from_file, synthetic
from sklearn import mixture
from timing import Iterate, Rows, main, mean_row, per_iteration, race, versus

import latentia as lt

SIZES = [(1_000_000, 2, 4), (200_000, 8, 8), (50_000, 32, 16), (20_000, 128, 8)]
PRIORS = ("mean", "mean_precision", "degrees_of_freedom", "covariance")


def own_iterations(X: np.ndarray, start: np.ndarray, iterations: int, **shared: Any) -> Iterate:
    model = lt.BayesianGaussianMixture(accelerate=False, n_threads=1, max_iter=iterations, **shared)
    return model.fit(X, init_labels=start).means_, model.n_iter_


def peer_iterations(X: np.ndarray, start: np.ndarray, iterations: int, **shared: Any) -> Iterate:
    class Started(mixture.BayesianGaussianMixture):
        def _initialize_parameters(self, *arguments: Any, **named: Any) -> None:
            self._initialize(X, np.eye(self.n_components)[start])

    model = Started(max_iter=iterations, **shared).fit(X)
    return model.means_, model.n_iter_


def iteration() -> Rows:
    yield "One variational iteration: n x d, K", "Latentia", "scikit-learn", "Speed-up"
    ratios = []
    for n, d, k in SIZES:
        shared = {"n_components": k, "tol": 0, "reg_covar": 0, "covariance_prior": np.eye(d)}
        for name, gap in GAPS.items():
            X, means = clusters(n, d, k, gap)
            start = (X @ means.T - np.vecdot(means, means) / 2).argmax(axis=1)
            fits = (partial(fit, X, start, **shared) for fit in (own_iterations, peer_iterations))
            (own, peer), results = per_iteration(*fits, repeats=3, most=5)
            assert_allclose(*results, atol=1e-8)
            ratios.append(peer / own)
            yield versus(f"{n:,} x {d}, {k}, full, {name}", own, peer)
    yield mean_row(ratios, 0)


def default() -> Rows:
    yield (
        *("Default fit, 3 seeds", "Latentia", "scikit-learn", "Speed-up"),
        *("Bound", "Components in use", "scikit-learn's"),
    )
    cases = [
        ("iris, K = 10", IRIS, 10),
        ("faithful, K = 10", from_file("tests/data/faithful.csv", slice(2)), 10),
        ("penguins, K = 10", from_file("examples/data/penguins.csv", slice(2, 6)), 10),
        ("800 x 4, 5 clusters, K = 10", synthetic(800, 4, 5, 4.0, 0), 10),
        ("2,000 x 10, 6 clusters, K = 12", synthetic(2000, 10, 6, 4.0, 0), 12),
        ("50,000 x 8, 8 clusters, K = 16", synthetic(50_000, 8, 8, 4.0, 0), 16),
    ]
    for name, X, k in cases:
        times, bounds, own_sizes, peer_sizes = np.zeros(2), [], [], []
        for seed in range(3):
            own = lt.BayesianGaussianMixture(k, random_state=seed, n_threads=1)
            times[0] += race(partial(own.fit, X), repeats=1)[0][0]
            priors = {f"{prior}_prior": getattr(own, f"{prior}_prior_") for prior in PRIORS}
            peer = mixture.BayesianGaussianMixture(n_components=k, random_state=seed, **priors)
            times[1] += race(partial(peer.fit, X), repeats=1)[0][0]
            bounds.append(own.lower_bound_)
            own_sizes.append(own.n_active_components_)
            peer_sizes.append(np.count_nonzero(peer.predict_proba(X).sum(axis=0) > 0.5))
        spans = span(np.round(bounds, 2), ",.2f"), span(own_sizes, "d"), span(peer_sizes, "d")
        yield versus(name, *times / 3, *spans)


def span(values: Any, form: str) -> str:
    return " to ".join(format(value, form) for value in sorted({min(values), max(values)}))


if __name__ == "__main__":
    main([iteration, default])
