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
from sklearn import cluster, discriminant_analysis, mixture
from sklearn.metrics import pairwise_distances_argmin
from timing import Rows, main, mean_row, ms, race, versus

import latentia as lt

SHAPES = [
    *[(100, 1, 1), (101, 2, 3), (997, 7, 5), (10_007, 1, 2), (10_007, 13, 17)],
    *[(300_007, 1, 1), (100_003, 3, 2), (20_011, 2, 1024), (3001, 67, 3), (2003, 512, 2)],
    (10_000_019, 1, 2),
]
FORMS: dict[str, Callable[[np.ndarray], Any]] = {
    "C order": np.asarray,
    "Fortran order": np.asfortranarray,
    "float32": np.float32,
    "pandas": pd.DataFrame,
    "polars": pl.DataFrame,
}
ITERATIONS, SHOWN, MANY = 10, 6, 1_000_000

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
            if len(X) > MANY and kind != "diag":
                continue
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
        if k > 100 or n > MANY:
            continue
        for kind, lengths in (("diag", [n]), ("full", [20] * (n // 20) + [n % 20] * (n % 20 > 0))):
            shared = {"covariance_type": kind, "tol": -np.inf, "n_iter": 3, "init_params": ""}
            models = [
                lt.GaussianHMM(k, accelerate=False, n_threads=1, **shared),
                # hmmlearn's faster mode underflows on wide rows.
                hmm.GaussianHMM(k, implementation="scaling" if d < 100 else "log", **shared),
            ]
            for model in models:
                model.startprob_, model.transmat_ = np.full(k, 1 / k), np.full((k, k), 1 / k)
                model.means_ = means.copy()
                model.covars_ = np.ones((k, d)) if kind == "diag" else np.tile(np.eye(d), (k, 1, 1))
            title = f"{kind}, {name}, {'one sequence' if len(lengths) == 1 else 'short sequences'}"
            yield from calls(title, models, X, "fit predict predict_proba score", lengths)


def other_cases() -> Cases:
    for name, X, means in tables():
        k = len(means)
        if k > 100 or len(X) > MANY or k == 1:
            continue
        shared = {"n_components": k, "tol": 0, "max_iter": ITERATIONS, "random_state": 0}
        models = [
            lt.BayesianGaussianMixture(accelerate=False, n_threads=1, **shared),
            mixture.BayesianGaussianMixture(**shared),
        ]
        yield from calls(f"variational, {name}", models, X, "fit predict score")
        classes = pairwise_distances_argmin(np.asarray(X), means)
        models = [
            lt.MixtureClassifier(n_threads=1),
            discriminant_analysis.QuadraticDiscriminantAnalysis(),
        ]
        yield from calls(f"classifier, {name}", models, X, "fit", classes)
        yield from calls(f"classifier, {name}", models, X, "predict_proba")
    rng, shared = np.random.default_rng(0), {"n_iter": 3, "tol": -np.inf, "random_state": 0}
    for n, k in [(100, 2), (20_011, 3), (5003, 33)]:
        counts = rng.poisson(rng.uniform(2, 30, (k, 3))[np.arange(n) // 20 % k])
        votes = rng.multinomial(30, counts / counts.sum(axis=1, keepdims=True))
        for kind, X, own in [
            ("CategoricalHMM", counts[:, :1], {}),
            ("PoissonHMM", counts, {}),
            ("MultinomialHMM", votes, {"n_trials": 30}),
            ("GMMHMM", counts + rng.random(counts.shape), {"n_mix": 2}),
        ]:
            models = [
                getattr(lt, kind)(k, accelerate=False, n_threads=1, **shared, **own),
                getattr(hmm, kind)(k, implementation="scaling", **shared, **own),
            ]
            yield from calls(f"{kind}, {n:,} steps, K = {k}", models, X, "fit predict score")
            yield from calls(f"{kind}, {n:,} steps, K = {k}", models, min(n, 1000), "sample")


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


def others() -> Rows:
    return worst("Other estimators", other_cases())


def extras() -> Rows:
    """What no peer does, as multiples of the plain fit's time."""
    names = "Weights", "20% labelled", "10% missing", "`impute`", "`standard_errors`"
    yield "Default fit", "Plain", *names, "`select` from 3 K"
    for n, d, k in [(101, 2, 3), (10_007, 1, 2), (10_007, 13, 3), (1_000_003, 3, 4)]:
        rng, (X, means) = np.random.default_rng(0), clusters(n, d, k, 8.0)
        holed = np.where(rng.random(X.shape) < 0.1, np.nan, X)
        labels = np.where(rng.random(n) < 0.2, pairwise_distances_argmin(X, means), -1)
        model = lt.GaussianMixture(k, random_state=0, n_threads=1)
        (*fits, plain, filling, errors, choice), _ = race(
            partial(model.fit, X, sample_weight=rng.random(n)),
            partial(model.fit, X, labels=labels),
            partial(model.fit, holed),
            partial(model.fit, X),
            partial(model.impute, holed),
            partial(model.standard_errors, X),
            partial(lt.select, model, X, range(k - 1, k + 2)),
            repeats=2,
        )
        costs = (f"{time / plain:.2f}x" for time in (*fits, filling, errors, choice))
        yield f"{n:,} x {d}, K = {k}", ms(plain), *costs


if __name__ == "__main__":
    logging.getLogger("hmmlearn").setLevel(logging.ERROR)
    main([gaussian, kmeans, chains, others, extras])
