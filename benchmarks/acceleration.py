"""Passes over the data on slowly converging fits: plain EM against SQUAREM, from one start.

Both are counted until they are within 1e-6 nats of the maximum that they reach. A fit is slow if
plain EM needs 100 passes; every such fit among the candidates is reported.

Usage: python benchmarks/acceleration.py
"""

import warnings
from collections.abc import Iterator
from statistics import median
from typing import Any

import numpy as np
import polars as pl
from problems import ROOT, from_file, synthetic
from timing import Rows, main

import latentia as lt
from latentia import engine

ACCURACY, SLOW = 1e-6, 100


def candidates() -> Iterator[tuple[str, Any, Any, dict[str, Any]]]:
    deaths = pl.read_csv(ROOT / "tests/data/death_notices.csv")
    poissons = lt.Mixture(2, lt.families.Poisson(init={"rates": [1, 5]}), weights_init=[0.3, 0.7])
    yield "Death notices, 2 Poissons", poissons, deaths[:, :1], {"sample_weight": deaths["days"]}
    yield (
        "Heights, K = 2",
        lt.GaussianMixture(2),
        from_file("tests/data/davis.csv", slice(1, 2)),
        {},
    )
    faithful = from_file("tests/data/faithful.csv", slice(2))
    for k in (3, 4):
        yield f"Old Faithful, K = {k}", lt.GaussianMixture(k), faithful, {}
    ratings = pl.read_csv(ROOT / "tests/data/carcinoma.csv")
    yield "Carcinoma, 4 latent classes", lt.Mixture(4, lt.families.Bernoulli()), ratings, {}
    rng = np.random.default_rng(0)
    shoulder = rng.normal(2.5 * (rng.random((2000, 1)) < 0.2))
    yield "80% N(0, 1) and 20% N(2.5, 1)", lt.GaussianMixture(2), shoulder, {}
    for n, d, k in [(2000, 1, 3), (2000, 2, 3), (5000, 2, 5), (3000, 4, 4), (5000, 8, 4)]:
        X = synthetic(n, d, k, 1.2, 0)
        for kind in ("full", "tied"):
            yield (
                f"Overlapping {n} x {d}, K = {k}, {kind}",
                lt.GaussianMixture(k, covariance_type=kind),
                X,
                {},
            )
    X = synthetic(2000, 4, 3, 2.0, 0)
    X[rng.random(X.shape) < 0.4] = np.nan
    yield "2000 x 4, K = 3, 40% missing", lt.GaussianMixture(3), X, {}
    times = rng.exponential(np.where(rng.random((3000, 1)) < 0.5, 1, 3))
    yield "2 exponentials", lt.Mixture(2, lt.families.Exponential()), times, {}
    tails = rng.standard_t(8, (2000, 2)) + 3 * (rng.random((2000, 1)) < 0.4)
    yield "2 Student t", lt.Mixture(2, lt.families.StudentT()), tails, {}


def climb(model: Any, data: Any, start: Any, method: engine.Method) -> tuple[int, float]:
    """The passes needed, and the maximum."""
    steps: list[engine.Step] = []
    fit = engine.fit(
        model,
        data,
        start,
        method=method,
        tol=1e-9,
        max_iter=100_000,
        callback=lambda _, step: steps.append(step),
    )
    return next(s.passes for s in steps if s.objective > fit.objective - ACCURACY), fit.objective


def passes() -> Rows:
    yield "Passes to the maximum", "Plain EM", "SQUAREM", "Ratio", "SQUAREM's maximum, less EM's"
    ratios = []
    for name, estimator, X, given in candidates():
        with warnings.catch_warnings(action="ignore"):  # that the start is not converged
            estimator.set_params(n_init=1, max_iter=0, random_state=0).fit(X, **given)
        model, start = estimator._fitted()
        data = estimator._data(X, given.get("sample_weight"))
        (plain, top), (fast, other) = (
            climb(model, data, start, m) for m in (engine.EM(), engine.SQUAREM())
        )
        if plain >= SLOW:
            ratios.append(plain / fast)
            yield name, f"{plain:,}", f"{fast:,}", f"{plain / fast:.1f}", f"{other - top:z.2f}"
    yield "**Median**", "", "", f"**{median(ratios):.1f}**", ""


if __name__ == "__main__":
    main([passes])
