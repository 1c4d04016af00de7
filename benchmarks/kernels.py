"""How near the kernels come to the machine's matrix products, and what float32 gains.

Usage: python benchmarks/kernels.py [SECTION ...]
"""

from functools import partial

import numpy as np
import sequences
from numpy.testing import assert_allclose
from problems import GAPS, clusters, synthetic
from speed import GAUSSIAN_ROWS, ours
from timing import Rows, main, per_iteration, race, versus

import latentia as lt


def product_rate(dtype: type) -> float:
    """Floating-point operations per second in a large matrix product."""
    matrix = np.random.default_rng(0).normal(size=(2048, 2048)).astype(dtype)
    return 2 * len(matrix) ** 3 / race(partial(np.matmul, matrix, matrix))[0][0]


def rates() -> Rows:
    yield "Kernel", "GFLOP/s", "Share of a matrix product's rate"
    double, single = product_rate(np.float64), product_rate(np.float32)

    def row(name: str, rate: float, peak: float) -> tuple[str, ...]:
        return name, f"{rate / 1e9:.0f}", f"{rate / peak:.0%}"

    yield row("Matrix product, float64", double, double)
    for n, d, k, kind in GAUSSIAN_ROWS:
        fit = partial(ours, *clusters(n, d, k, GAPS["overlapping"]), kind, 1)
        work = n * k * d * (8 if kind == "diag" else 2 * d + 8)
        yield row(f"Gaussian, {n:,} x {d}, {k}, {kind}", work / per_iteration(fit)[0][0], double)
    for n, d, k, count in sequences.SHAPES:
        X, means = sequences.regimes(n, d, k, GAPS["overlapping"])
        seconds = per_iteration(partial(sequences.ours, X, [n // count] * count, means, 1))[0][0]
        yield row(f"HMM, {n:,} x {d}, {k}", n * k * (6 * k + 8 * d) / seconds, double)
    yield row("Matrix product, float32", single, single)
    for n, d, k in [(1_000_000, 3, 16), (200_000, 32, 64), (50_000, 128, 256)]:
        X, means = clusters(n, d, k, GAPS["separated"])
        model = lt.KMeans(k, init=means, max_iter=1, n_threads=1).fit(X)
        seconds = race(partial(model.predict, X))[0][0]
        yield row(f"Nearest centre, {n:,} x {d}, {k}", 2 * n * d * k / seconds, single)


def float32() -> Rows:
    yield "n x d, K", "float32", "float64", "Speed-up"
    for n, d, k, kind in GAUSSIAN_ROWS[2:]:
        for name, gap in GAPS.items():
            X, means = clusters(n, d, k, gap)
            tables = X.astype(np.float32), X.astype(np.float32).astype(float)
            times, found = per_iteration(*(partial(ours, Z, means, kind, 1) for Z in tables))
            assert_allclose(*found, atol=1e-4)
            yield versus(f"One iteration, {n:,} x {d}, {k}, {kind}, {name}", *times)
    X = synthetic(200_000, 32, 8, 4.0, 0).astype(np.float32)
    models, tables = (
        [lt.GaussianMixture(8, random_state=0, n_threads=1) for _ in "ab"],
        (X, X.astype(float)),
    )
    for method in ("fit", "predict_proba"):
        calls = (
            partial(getattr(model, method), Z) for model, Z in zip(models, tables, strict=True)
        )
        yield versus(f"Default `{method}`, 200,000 x 32, 8", *race(*calls, repeats=2)[0])
    assert_allclose(*(model.log_likelihood_ for model in models), atol=0.01, rtol=0)


if __name__ == "__main__":
    main([rates, float32])
