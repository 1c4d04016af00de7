"""Default Gaussian mixtures on real tables, judged on rows that the fit has not seen.

Usage: python benchmarks/real_tables.py [SECTION ...]

K is the number of true classes, and each table is split 70/30 three times. On the 30%, agreement is
the adjusted Rand index with the classes. The log-density is taken after spreading each value evenly
over its rounding interval, so that a spike on a repeated value earns nothing.
"""

import time
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from labelled_tables import CLASSIC, HELD_OUT, TUNING, Table
from sklearn import mixture
from sklearn.metrics import adjusted_rand_score
from timing import Rows, main

import latentia as lt

SEEDS = range(3)


class Split(NamedTuple):
    train: np.ndarray
    test: np.ndarray
    spread: np.ndarray  # the test rows, each value moved within its rounding interval
    classes: np.ndarray  # of the test rows
    k: int
    seed: int


def split(table: Table, seed: int) -> Split:
    (X, y), rng = table, np.random.default_rng(seed)
    train, test = np.split(rng.permutation(len(X)), [int(0.7 * len(X))])
    X = X[:, X[train].std(axis=0) > 0]
    steps = np.array([np.diff(np.unique(column)).min() for column in X.T])
    spread = X[test] + steps * rng.uniform(-0.5, 0.5, X[test].shape)
    return Split(X[train], X[test], spread, y[test], int(y.max()) + 1, seed)


def judge(make: Callable[..., Any], rows: Split, repeats: int = 1) -> list[float]:
    """Agreement, log-density per cell, the best time in seconds, and whether the fit converged."""
    seconds = np.inf
    for _ in range(repeats):
        began = time.process_time()
        model = make(rows.k, random_state=rows.seed).fit(rows.train)
        seconds = min(seconds, time.process_time() - began)
    agreement = adjusted_rand_score(rows.classes, model.predict(rows.test))
    return [agreement, model.score(rows.spread) / rows.test.shape[1], seconds, model.converged_]


def ours(k: int, **arguments: Any) -> lt.GaussianMixture:
    return lt.GaussianMixture(k, n_threads=1, **arguments)


def compare(tables: dict[str, Callable[[], Table]]) -> Rows:
    yield (
        *("Table: n x d, K", "Agreement", "scikit-learn's", "Lead in nats per cell"),
        *("Time, over scikit-learn's", "Converged"),
    )
    found = []
    for name, load in tables.items():
        X, y = table = load()
        both = [
            [judge(make, split(table, seed), 3) for make in (ours, mixture.GaussianMixture)]
            for seed in SEEDS
        ]
        own, peer = np.mean(both, axis=0)
        found.append([own[0], peer[0], own[1] - peer[1], own[2] / peer[2], own[3]])
        yield f"{name}: {len(X):,} x {X.shape[1]}, {y.max() + 1}", *_cells(*found[-1])
    columns = np.transpose(found)
    means = *columns[:2].mean(axis=1), np.median(columns[2]), np.exp(np.log(columns[3]).mean())
    yield "**All**", *_cells(*means, columns[4].mean())


def _cells(own: float, peer: float, lead: float, cost: float, sound: float) -> tuple[str, ...]:
    shown = f"{lead:z.2f}" if lead < 100 else "over 100"
    return f"{own:z.2f}", f"{peer:z.2f}", shown, f"{cost:.1f}x", f"{sound:.0%}"


def classic() -> Rows:
    return compare(CLASSIC)


def tuning() -> Rows:
    return compare(TUNING)


def held_out() -> Rows:
    return compare(HELD_OUT)


if __name__ == "__main__":
    main([classic, tuning, held_out])
