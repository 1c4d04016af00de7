"""How often `prior=0` reaches the best maximum, beside scikit-learn's and mclust's defaults.

Usage: python benchmarks/quality.py [SECTION ...]

The target for each problem is the best non-degenerate maximum from 600 starts that each run to
their end. A fit is a hit if it ends no more than 0.5 nats below the target. A peer's fit counts
even if it is degenerate; ours does not. The last column is stricter: it also raises the target to
the best of our ten fits.
"""

import warnings

import numpy as np
from peers import mclust
from problems import Problem, labelled, problems
from sklearn import mixture
from threadpoolctl import threadpool_limits
from timing import Rows, main, shares

import latentia as lt

SEEDS = range(10)
STARTS = {"auto": 300, "kmeans": 100, "random": 100, "random_from_data": 100}
LARGE = [
    *[(100_000, 16, 20, 5), (70_000, 12, 28, 5), (30_000, 40, 6, 5), (40_000, 48, 7, 6)],
    *[(100_000, 4, 25, 4), (120_000, 5, 14, 4), (60_000, 24, 10, 4), (150_000, 2, 9, 4)],
]


def ours(problem: Problem, **arguments: object) -> float:
    model = lt.GaussianMixture(problem.k, n_threads=1, **arguments).fit(problem.X)
    return -np.inf if model.status_ == "degenerate" else model.log_likelihood_


def measure(problem: Problem) -> list[float]:
    """The shares of hits."""
    _, X, k = problem
    warnings.simplefilter("ignore")
    with threadpool_limits(1):
        target = max(
            ours(problem, init_params=recipe, n_init=count, prior=0, random_state=999)
            for recipe, count in STARTS.items()
        )
        own = np.array([ours(problem, prior=0, random_state=seed) for seed in SEEDS])
        peer = [mixture.GaussianMixture(k, random_state=s).fit(X).score(X) * len(X) for s in SEEDS]
    structure = "V" if X.shape[1] == 1 else "VVV"
    r = mclust(X, f'G = {k}, modelNames = "{structure}"', len(SEEDS))[:, 1]
    hits = [np.mean(np.array(found) > target - 0.5) for found in (own, peer, r)]
    return [*hits, np.mean(own > max(target, own.max()) - 0.5)]


def hits() -> Rows:
    yield "Problem", "Latentia", "scikit-learn", "mclust", "Latentia, stricter"
    cases = problems()
    yield from shares([f"{case.name}, K = {case.k}" for case in cases], measure, cases)


def measure_large(shape: tuple[int, int, int, float]) -> list[float]:
    """The shares of hits, where the target is the fit that starts from the true partition."""
    (X, states), k, seeds = labelled(*shape, seed=11), shape[2], SEEDS[:4]
    warnings.simplefilter("ignore")
    with threadpool_limits(1):
        target = lt.GaussianMixture(k, n_threads=1).fit(X, init_labels=states).log_likelihood_
        own = [ours(Problem("", X, k), random_state=seed) for seed in seeds]
        peer = [mixture.GaussianMixture(k, random_state=s).fit(X).score(X) * len(X) for s in seeds]
    return [np.mean(np.array(found) > target - 0.5) for found in (own, peer)]


def large() -> Rows:
    yield "Problem", "Latentia", "scikit-learn"
    yield from shares([f"{n:,} x {d}, K = {k}" for n, d, k, _ in LARGE], measure_large, LARGE)


if __name__ == "__main__":
    main([hits, large])
