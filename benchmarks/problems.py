"""The benchmarks' data. Of `problems`, even positions are for tuning; odd ones are held out."""

import io
import subprocess
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl
from sklearn import datasets
from sklearn.decomposition import PCA

ROOT = Path(__file__).parent.parent
GAPS = {"overlapping": 2.0, "separated": 12.0}
IRIS = datasets.load_iris().data


class Problem(NamedTuple):
    name: str
    X: np.ndarray
    k: int


def from_file(path: str, columns: slice) -> np.ndarray:
    return pl.read_csv(ROOT / path, null_values="NA")[:, columns].drop_nulls().to_numpy() * 1.0


def from_r(expression: str) -> np.ndarray:
    """A data set that ships with R, MASS or mclust."""
    script = f"library(MASS); library(mclust); data(GvHD); write.csv({expression}, row.names=FALSE)"
    text = subprocess.run(["Rscript", "-e", script], capture_output=True, check=True).stdout
    return pl.read_csv(io.BytesIO(text), infer_schema_length=None).to_numpy() * 1.0


def synthetic(n: int, d: int, k: int, separation: float, seed: int) -> np.ndarray:
    return labelled(n, d, k, separation, seed)[0]


def labelled(n: int, d: int, k: int, separation: float, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Unequal, tilted clusters whose centres are about `separation` typical widths apart."""
    rng = np.random.default_rng([n, d, k, seed])
    means = rng.normal(size=(k, d)) * separation * k ** (1 / d) / np.sqrt(2 * d) / 1.2
    states = rng.choice(k, n, p=rng.dirichlet(np.full(k, 4.0)))
    X = rng.normal(size=(n, d))
    for state in range(k):
        axes = np.linalg.qr(rng.normal(size=(d, d)))[0]
        widths = np.exp(rng.normal(size=d) * 0.35)
        X[states == state] = X[states == state] * widths @ axes + means[state]
    return X * np.exp(rng.normal(size=d)), states


def clusters(n: int, d: int, k: int, gap: float) -> tuple[np.ndarray, np.ndarray]:
    """Rows from unit Gaussians whose means are about `gap` from the origin; and rough means."""
    rng = np.random.default_rng([n, d, k])
    means = rng.normal(size=(k, d)) * gap / np.sqrt(d)
    X = rng.normal(size=(n, d)) + means[rng.integers(k, size=n)]
    return X, means + rng.normal(size=(k, d)) / np.sqrt(d)


def problems() -> list[Problem]:
    iris = from_file("tests/data/iris.csv", slice(4))
    faithful = from_file("tests/data/faithful.csv", slice(2))
    penguins = from_file("examples/data/penguins.csv", slice(2, 6))
    digits = PCA(8, svd_solver="full").fit_transform(datasets.load_digits().data)
    real = [
        ("iris", iris, 3),
        ("faithful", faithful, 3),
        ("penguins", penguins, 3),
        ("airquality", from_file("tests/data/airquality.csv", slice(4)), 2),
        ("davis", from_file("tests/data/davis.csv", slice(1, 3)), 2),
        ("galaxies", from_r("data.frame(galaxies)"), 4),
        ("crabs", from_r("crabs[4:8]"), 4),
        ("banknote", from_r("banknote[-1]"), 3),
        ("thyroid", from_r("thyroid[-1]"), 3),
        ("diabetes", from_r("diabetes[-1]"), 3),
        ("wine", datasets.load_wine().data, 3),
        ("breast cancer", datasets.load_breast_cancer().data[:, :10], 3),
        ("GvHD", from_r("GvHD.control[1:2000, ]"), 5),
        ("quakes", from_r("quakes[1:4]"), 5),
        ("digits, 8 components", digits, 10),
        ("acidity", from_r("data.frame(acidity)"), 3),
    ]
    shapes = [
        (1000, 1, 4, 2.0),
        (500, 1, 3, 2.0),
        (1000, 2, 6, 2.0),
        (600, 2, 5, 2.0),
        (2000, 2, 12, 2.5),
        (1500, 3, 8, 2.5),
        (800, 4, 5, 2.5),
        (1000, 5, 6, 2.5),
        (2000, 6, 8, 2.5),
        (1500, 8, 5, 2.5),
        (2000, 10, 6, 3.0),
        (2000, 12, 5, 2.5),
        (2500, 15, 5, 2.5),
        (3000, 16, 6, 3.0),
        (3000, 20, 5, 2.5),
        (2000, 20, 4, 3.0),
    ]
    made = [(f"synthetic {n} x {d}", synthetic(n, d, k, gap, 0), k) for n, d, k, gap in shapes]
    return [Problem(*entry) for entry in real + made]
