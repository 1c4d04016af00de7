"""How often an HMM with `prior=0` ends at the best known maximum, beside hmmlearn's default.

Usage: python benchmarks/sequence_quality.py

The target for each problem is the best non-degenerate maximum among 200 starts that each run to
their end, and all our other fits. A fit is a hit if it ends no more than 0.5 nats below it.
hmmlearn's counts even if it is degenerate. Even positions are for tuning; odd ones are held out.
"""

import logging
import warnings
from typing import Any, NamedTuple

import numpy as np
from hmmlearn import hmm
from problems import from_file, from_r
from threadpoolctl import threadpool_limits
from timing import Rows, main, shares

import latentia as lt

SEEDS = range(10)


class Problem(NamedTuple):
    name: str
    kind: str
    X: np.ndarray
    k: int
    lengths: list[int] | None = None
    arguments: dict[str, Any] = {}  # noqa: RUF012


def simulated(kind: str, n: int, d: int, k: int, stay: float, count: int = 1) -> Problem:
    rng, model = np.random.default_rng([n, d, k]), getattr(lt, kind)(k)
    model.startprob_ = np.full(k, 1 / k)
    model.transmat_ = stay * np.eye(k) + (1 - stay) * rng.dirichlet(np.full(k, 0.7), k)
    if kind == "GaussianHMM":
        model.means_ = rng.normal(size=(k, d)) * 1.3 * k ** (1 / d) / np.sqrt(d)
        model.covars_ = np.exp(rng.normal(size=(k, d)) * 0.6)
    elif kind == "PoissonHMM":
        model.lambdas_ = np.exp(rng.uniform(0, 3.5, (k, d)))
    else:
        model.emissionprob_ = rng.dirichlet(np.full(d, 0.4), k)
    X = np.vstack([model.sample(n // count, rng)[0] for _ in range(count)])
    return Problem(f"simulated {n} x {d}, stay {stay}", kind, X, k, [n // count] * count)


def problems() -> list[Problem]:
    quakes = from_file("tests/data/earthquakes.csv", slice(1, 2)).astype(int)
    returns = np.diff(np.log(from_r("EuStockMarkets")), axis=0) * 100
    full = {"covariance_type": "full"}
    return [
        Problem("earthquakes", "PoissonHMM", quakes, 3),
        Problem("earthquakes", "PoissonHMM", quakes, 4),
        Problem("Old Faithful", "GaussianHMM", from_file("tests/data/faithful.csv", slice(2)), 3),
        Problem("geyser waits", "GaussianHMM", from_r("geyser[1]"), 3),
        Problem("S&P 500 returns", "GaussianHMM", from_r("data.frame(SP500)"), 3),
        Problem("European stock returns", "GaussianHMM", returns, 3, None, full),
        Problem("Nile flow", "GaussianHMM", from_r("data.frame(c(Nile))"), 2),
        Problem("discoveries", "PoissonHMM", from_r("data.frame(c(discoveries))").astype(int), 3),
        Problem("lynx", "GaussianHMM", np.log(from_r("data.frame(c(lynx))")), 4),
        Problem("tree rings", "GaussianHMM", from_r("data.frame(treering[1:2000])"), 3),
        simulated("GaussianHMM", 1000, 1, 4, 0.9),
        simulated("GaussianHMM", 1500, 1, 5, 0.8),
        simulated("GaussianHMM", 2000, 2, 6, 0.5),
        simulated("GaussianHMM", 2000, 3, 8, 0.9, 20),
        simulated("GaussianHMM", 3000, 6, 6, 0.95),
        simulated("GaussianHMM", 1000, 2, 4, 0.0, 50),
        simulated("CategoricalHMM", 2000, 8, 4, 0.9),
        simulated("CategoricalHMM", 2000, 6, 3, 0.0, 10),
        simulated("PoissonHMM", 1500, 2, 6, 0.8),
        simulated("CategoricalHMM", 3000, 20, 5, 0.7, 30),
    ]


def ours(problem: Problem, **arguments: Any) -> float:
    model = getattr(lt, problem.kind)(problem.k, prior=0, n_threads=1, **problem.arguments)
    model.set_params(**arguments).fit(problem.X, problem.lengths)
    return -np.inf if model.status_ == "degenerate" else model.log_likelihood_


def theirs(problem: Problem, seed: int) -> float:
    model = getattr(hmm, problem.kind)(problem.k, random_state=seed, **problem.arguments)
    try:
        return model.fit(problem.X, problem.lengths).score(problem.X, problem.lengths)
    except ValueError:  # its parameters became NaN
        return -np.inf


def measure(problem: Problem) -> list[float]:
    """The shares of hits."""
    warnings.simplefilter("ignore")
    logging.getLogger("hmmlearn").setLevel(logging.ERROR)
    with threadpool_limits(1):
        target = ours(problem, n_init=200, random_state=999)
        own = np.array([ours(problem, random_state=seed) for seed in SEEDS])
        peer = np.array([theirs(problem, seed) for seed in SEEDS])
    return [np.mean(found > max(target, own.max()) - 0.5) for found in (own, peer)]


def hits() -> Rows:
    yield "Problem", "Latentia", "hmmlearn"
    cases = problems()
    yield from shares([f"{case.name}, {case.kind}({case.k})" for case in cases], measure, cases)


if __name__ == "__main__":
    main([hits])
