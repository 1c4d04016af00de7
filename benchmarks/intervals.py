"""How often 95% intervals from the observed information hold the true parameter.

Usage: python benchmarks/intervals.py [DATA_SETS]

Each of the data sets (500 by default) is drawn here, and gets a default fit. With 500, an exact
interval's coverage has a standard deviation of 1 point, so one parameter in 25 falls outside 93 to
97% by chance alone.
"""

from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from timing import Rows, main

import latentia as lt
from latentia.engine import trees

WEIGHTS = np.array([0.35, 0.65])
MEANS = np.array([[0.0, 0.0], [3.0, 2.0]])
COVARIANCES = np.array([[[1.0, 0.5], [0.5, 1.0]], [[0.6, -0.2], [-0.2, 1.5]]])
RATES = np.array([[2.0], [7.0]])
CHANCES = np.array([[0.15, 0.2, 0.3, 0.2, 0.25], [0.8, 0.7, 0.85, 0.75, 0.8]])
TRANSITIONS = np.array([[0.9, 0.1], [0.2, 0.8]])
DATA_SETS = 500
ROWS = 1000


class Problem(NamedTuple):
    """`read` picks from a result the arrays that match `truth`, which has no entry twice."""

    estimator: Any
    draw: Callable[[np.random.Generator], np.ndarray]
    read: Callable[[Any], list[Any]]
    truth: list[Any]


def components(rng: np.random.Generator) -> np.ndarray:
    return rng.choice(2, ROWS, p=WEIGHTS)


def path(rng: np.random.Generator) -> np.ndarray:
    states = [0]
    for mark in rng.random(ROWS - 1):
        states.append(int(mark < TRANSITIONS[states[-1], 1]))
    return np.array(states)


def gaussians(rng: np.random.Generator, states: np.ndarray, holes: float = 0) -> np.ndarray:
    noise = np.linalg.cholesky(COVARIANCES)[states] @ rng.normal(size=(ROWS, 2, 1))
    return np.where(rng.random((ROWS, 2)) < holes, np.nan, MEANS[states] + noise[..., 0])


def upper(matrices: np.ndarray) -> np.ndarray:
    return matrices[:, *np.triu_indices(2)]


def gaussian_mixture(holes: float) -> Problem:
    return Problem(
        lt.GaussianMixture(2),
        lambda rng: gaussians(rng, components(rng), holes),
        lambda found: [found.weights_[0], found.means_, upper(found.covariances_)],
        [WEIGHTS[0], MEANS, upper(COVARIANCES)],
    )


# Fitted components are in the order of their means, and so are the true ones.
PROBLEMS = {
    "Gaussian mixture, 2 columns": gaussian_mixture(0),
    "The same, 15% of cells missing": gaussian_mixture(0.15),
    "Poisson mixture": Problem(
        lt.Mixture(2, lt.families.Poisson()),
        lambda rng: rng.poisson(RATES[components(rng)]),
        lambda found: [found.weights_[0], found.params_.rates],
        [WEIGHTS[0], RATES],
    ),
    "Latent classes, 5 yes-or-no columns": Problem(
        lt.Mixture(2, lt.families.Bernoulli()),
        lambda rng: rng.binomial(1, CHANCES[components(rng)]),
        lambda found: [found.weights_[0], found.params_.probabilities],
        [WEIGHTS[0], CHANCES],
    ),
    "Gaussian HMM, one sequence": Problem(
        lt.GaussianHMM(2, "full"),
        lambda rng: gaussians(rng, path(rng)),
        lambda found: [found.transmat_[:, 0], found.means_, upper(found.covars_)],
        [TRANSITIONS[:, 0], MEANS, upper(COVARIANCES)],
    ),
}


def holds(name: str, seed: int) -> np.ndarray:
    """For one data set, whether each interval holds its parameter. A missing one does not."""
    problem = PROBLEMS[name]
    X, truth = problem.draw(np.random.default_rng(seed)), trees.flatten(problem.truth)
    model = problem.estimator.set_params(random_state=seed, n_threads=1).fit(X)
    limits = model.standard_errors(X).intervals(0.95)
    low, high = (trees.flatten(problem.read(limit)) for limit in limits)
    return (low <= truth) & (truth <= high)


def coverage() -> Rows:
    yield f"{DATA_SETS} data sets of {ROWS:,} rows", "Parameters", "Coverage", "Lowest", "Highest"
    with ProcessPoolExecutor() as pool:
        for name in PROBLEMS:
            shares = np.mean(list(pool.map(partial(holds, name), range(DATA_SETS))), axis=0)
            figures = shares.mean(), shares.min(), shares.max()
            yield name, str(len(shares)), *(f"{figure:.1%}" for figure in figures)


if __name__ == "__main__":
    main([coverage])
