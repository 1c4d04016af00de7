"""Odd sizes and forms of input, each beside scikit-learn or hmmlearn doing the same work.

Usage: python benchmarks/sweep.py [SECTION ...]

A fit is 10 iterations from a given start, with all of its checks and set-up. Each table shows the
cases in which Latentia's lead is smallest.
"""

import logging
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import polars as pl
from hmmlearn import hmm
from problems import clusters
from sklearn import cluster, mixture
from timing import Rows, main, mean_row, race, versus

import latentia as lt

SHAPES = [
    *[(100, 1, 1), (101, 2, 3), (997, 7, 5), (10_007, 1, 2), (10_007, 13, 17)],
    *[(300_007, 1, 1), (100_003, 3, 2), (20_011, 2, 1024), (3001, 67, 3), (2003, 512, 2)],
]
FORMS: dict[str, Callable[[np.ndarray], Any]] = {
    "C order": np.asarray,
    "Fortran order": np.asfortranarray,
    "float32": np.float32,
    "pandas": pd.DataFrame,
    "polars": pl.DataFrame,
}
ITERATIONS, SHOWN = 10, 8

Cases = Iterator[tuple[str, Callable[[], Any], Callable[[], Any]]]


def tables() -> Iterator[tuple[str, Any, np.ndarray]]:
    """Each shape, in the forms in turn; one shape in all of them."""
    forms = [(shape, list(FORMS)[at % len(FORMS)]) for at, shape in enumerate(SHAPES)]
    for (n, d, k), form in forms + [((50_021, 5, 3), form) for form in FORMS]:
        X, means = clusters(n, d, k, 4.0 * k ** (1 / d))
        yield f"{n:,} x {d}, K = {k:,}, {form}", FORMS[form](X), means


def calls(name: str, models: list[Any], X: Any, methods: str, *rest: Any) -> Cases:
    for method in methods.split():
        own, peer = (partial(getattr(model, method), X, *rest) for model in models)
        yield f"`{method}`, {name}", own, peer


def gaussian_cases() -> Cases:
    for name, X, means in tables():
        k, d = means.shape
        starts = {"full": np.tile(np.eye(d), (k, 1, 1)), "tied": np.eye(d), "diag": np.ones((k, d))}
        for kind, precisions in (starts | {"spherical": np.ones(k)}).items():
            shared = {"covariance_type": kind, "tol": 0, "max_iter": ITERATIONS}
            shared |= {"weights_init": np.full(k, 1 / k), "means_init": means}
            shared |= {"precisions_init": precisions}
            models = [
                lt.GaussianMixture(k, accelerate=False, n_threads=1, **shared),
                mixture.GaussianMixture(k, **shared),
            ]
            yield from calls(f"{kind}, {name}", models, X, "fit predict_proba score")
            yield from calls(f"{kind}, {name}", models, len(X), "sample")


def kmeans_cases() -> Cases:
    for name, X, means in tables():
        shared = {"init": means, "n_init": 1, "tol": 0, "max_iter": ITERATIONS}
        models = [
            lt.KMeans(len(means), n_threads=1, **shared),
            cluster.KMeans(len(means), **shared),
        ]
        yield from calls(name, models, X, "fit predict transform score")


def hmm_cases() -> Cases:
    for name, X, means in tables():
        (k, d), n = means.shape, len(X)
        if k > 100:
            continue
        for kind, lengths in (("diag", [n]), ("full", [20] * (n // 20) + [n % 20] * (n % 20 > 0))):
            shared = {"covariance_type": kind, "tol": -np.inf, "n_iter": 3, "init_params": ""}
            models = [
                lt.GaussianHMM(k, accelerate=False, n_threads=1, **shared),
                hmm.GaussianHMM(k, implementation="scaling", **shared),
            ]
            for model in models:
                model.startprob_, model.transmat_ = np.full(k, 1 / k), np.full((k, k), 1 / k)
                model.means_ = means.copy()
                model.covars_ = np.ones((k, d)) if kind == "diag" else np.tile(np.eye(d), (k, 1, 1))
            title = f"{kind}, {name}, {len(lengths):,} sequences"
            yield from calls(title, models, X, "fit predict predict_proba score", lengths)


def worst(title: str, cases: Cases) -> Rows:
    yield title, "Latentia", "Peer", "Speed-up"
    timed = []
    for name, own, peer in cases:
        own()  # any compiling is over, and both models are fitted before they predict
        times = race(own, peer, repeats=1)[0]
        if max(times) < 0.2:
            times = np.minimum(times, race(own, peer, repeats=3)[0]).tolist()
        timed.append((times[1] / times[0], name, times))
    for _, name, times in sorted(timed)[:SHOWN]:
        yield versus(name, *times)
    yield f"Geometric mean of all {len(timed)}", *mean_row([case[0] for case in timed], 0)[1:]


def gaussian() -> Rows:
    return worst("Gaussian mixtures", gaussian_cases())


def kmeans() -> Rows:
    return worst("k-means", kmeans_cases())


def chains() -> Rows:
    return worst("Gaussian HMMs", hmm_cases())


if __name__ == "__main__":
    logging.getLogger("hmmlearn").setLevel(logging.ERROR)
    main([gaussian, kmeans, chains])
