"""Speed and memory, each as a ratio beside its peer in one run.

Usage: python benchmarks/speed.py [SECTION ...]

Both sides get the same float64 data, the same start and one thread, and take turns. Each time is
the best of several. Results are checked equal wherever both sides compute the same thing.
"""

import os
import subprocess
import sys
import tempfile
import tracemalloc
from functools import partial
from typing import Any

import daal4py
import numpy as np
from numpy.testing import assert_allclose
from peers import mclust
from problems import GAPS, IRIS, clusters, synthetic
from sklearn import cluster, mixture
from stepmix import StepMix
from timing import Iterate, Rows, main, mean_row, ms, per_iteration, race, versus

import latentia as lt

GAUSSIAN_ROWS = [
    (1_000_000, 2, 4, "full"),
    (200_000, 8, 8, "full"),
    (50_000, 32, 16, "full"),
    (20_000, 128, 8, "full"),
    (100_000, 39, 64, "diag"),
]


def ours(X: np.ndarray, means: np.ndarray, kind: str, threads: int, iterations: int) -> Iterate:
    k, d = means.shape
    model = lt.GaussianMixture(k, covariance_type=kind, accelerate=False, n_threads=threads)
    precisions = np.ones((k, d)) if kind == "diag" else np.tile(np.eye(d), (k, 1, 1))
    model.set_params(weights_init=np.full(k, 1 / k), means_init=means, precisions_init=precisions)
    model.set_params(tol=0, max_iter=iterations).fit(X)
    return model.means_, model.n_iter_


def onedal(X: np.ndarray, means: np.ndarray, kind: str, iterations: int) -> Iterate:
    k, d = means.shape
    algorithm = daal4py.em_gmm(
        k,
        maxIterations=iterations,
        accuracyThreshold=0.0,
        regularizationFactor=0.0,
        covarianceStorage="diagonal" if kind == "diag" else "full",
    )
    covariances = [np.ones((1, d)) if kind == "diag" else np.eye(d) for _ in range(k)]
    result = algorithm.compute(X, np.full((1, k), 1 / k), means.copy(), covariances)
    return result.means, result.nIterations.item()


def iteration() -> Rows:
    yield "One iteration: n x d, K", "Latentia", "oneDAL", "Speed-up", "From a second thread"
    ratios = []
    for n, d, k, kind in GAUSSIAN_ROWS:
        for name, gap in GAPS.items():
            start = (*clusters(n, d, k, gap), kind)
            (one, peer, two), means = per_iteration(
                partial(ours, *start, 1), partial(onedal, *start), partial(ours, *start, 2)
            )
            assert_allclose(means[0], means[1], atol=1e-8)
            assert (means[0] == means[2]).all()
            ratios.append(peer / one)
            yield versus(f"{n:,} x {d}, {k}, {kind}, {name}", one, peer, f"{one / two:.2f}x")
    yield mean_row(ratios, 1)


def missing() -> Rows:
    yield "One iteration, 100,000 rows, full", "With holes", "Complete", "Cost"
    for d, share in [(10, 0.2), (32, 0.1)]:
        for k in (3, 8):
            X, means = clusters(100_000, d, k, GAPS["overlapping"])
            holed = np.where(np.random.default_rng(0).random(X.shape) < share, np.nan, X)
            (slow, fast), _ = per_iteration(
                *(partial(ours, Z, means, "full", 1) for Z in (holed, X))
            )
            yield (
                f"d = {d}, K = {k}, {share:.0%} missing",
                ms(slow),
                ms(fast),
                f"{slow / fast:.2f}x",
            )


def default() -> Rows:
    yield "Default fit", "Latentia", "scikit-learn", "Speed-up", "Latentia's lead in nats"
    cases = [("iris, K = 3, against n_init=10", IRIS, 3, 10, 20)]
    for name, gap in [("overlapping", 3.0), ("separated", 6.0)]:
        cases.append((f"200,000 x 8, K = 8, {name}", clusters(200_000, 8, 8, gap)[0], 8, 1, 1))
    cases.append(("200,000 x 8, K = 8, tilted", synthetic(200_000, 8, 8, 4.0, 0), 8, 1, 1))
    for name, X, k, n_init, repeats in cases:
        times, lead = np.zeros(2), 0.0
        for seed in range(5):
            own = lt.GaussianMixture(k, random_state=seed, n_threads=1)
            peer = mixture.GaussianMixture(k, random_state=seed, n_init=n_init)
            times += race(partial(own.fit, X), partial(peer.fit, X), repeats=repeats)[0]
            lead += (own.score(X) - peer.score(X)) * len(X)
        yield versus(name, *times / 5, f"{lead / 5:,.2f}")


def many() -> Rows:
    yield "Default fit, n x d, K", "Latentia", "scikit-learn", "Speed-up", "Latentia's lead"
    for n, d, k in [(60_000, 6, 40), (100_000, 12, 150), (40_000, 20, 600)]:
        X = clusters(n, d, k, 5 * k ** (1 / d))[0]
        own = lt.GaussianMixture(k, covariance_type="diag", random_state=0, n_threads=1)
        peer = mixture.GaussianMixture(k, covariance_type="diag", random_state=0)
        times = race(partial(own.fit, X), partial(peer.fit, X), repeats=1)[0]
        lead = f"{(own.score(X) - peer.score(X)) * n:,.0f} nats"
        yield versus(f"Diagonal Gaussians, {n:,} x {d}, {k}", *times, lead)
        own, peer = lt.KMeans(k, random_state=0, n_threads=1), cluster.KMeans(k, random_state=0)
        times = race(partial(own.fit, X), partial(peer.fit, X), repeats=2)[0]
        lead = f"{1 - own.inertia_ / peer.inertia_:.1%} of the inertia"
        yield versus(f"k-means, {n:,} x {d}, {k}", *times, lead)


def selection() -> Rows:
    yield "14 structures x K = 1..9", "Latentia", "mclust", "Speed-up", "BIC", "mclust's BIC"
    cases = [("iris", IRIS)]
    cases += [(f"5,000 x 6, gap {gap}", clusters(5000, 6, 4, gap)[0] @ np.tri(6)) for gap in (2, 5)]
    for name, X in cases:
        model = lt.GaussianMixture(random_state=0, n_threads=1)
        (own,), (best,) = race(partial(lt.select, model, X, range(1, 10), "all"), repeats=3)
        peer, _, bic = mclust(X, "G = 1:9", repeats=3).min(axis=0)
        yield versus(name, own, peer, f"{best.bic(X):,.2f}", f"{bic:,.2f}")


def kmeans() -> Rows:
    yield "k-means, whole fit: n x d, K", "Latentia", "scikit-learn", "Speed-up", "Its algorithm"
    ratios = []
    for n, d, k in [(1_000_000, 3, 16), (200_000, 32, 64), (50_000, 128, 256)]:
        for name, gap in GAPS.items():
            X = clusters(n, d, k, gap)[0]
            shared = {"n_clusters": k, "init": X[:k], "n_init": 1, "tol": 1e-4, "max_iter": 300}
            models = [lt.KMeans(n_threads=1, **shared)]
            models += [cluster.KMeans(algorithm=kind, **shared) for kind in ("lloyd", "elkan")]
            (own, *peers), fits = race(*(partial(model.fit, X) for model in models), repeats=2)
            assert_allclose(fits[0].cluster_centers_, fits[1].cluster_centers_, atol=1e-8)
            ratios.append(min(peers) / own)
            faster = "Lloyd" if peers[0] < peers[1] else "Elkan"
            yield versus(f"{n:,} x {d}, {k}, {name}", own, min(peers), faster)
    yield mean_row(ratios, 1)


def latent() -> Rows:
    yield "Latent classes, 200,000 x 20, one iteration", "Latentia", "StepMix", "Speed-up"
    rng, k = np.random.default_rng(0), 4
    for name, levels in [("binary", 2), ("categorical", 4)]:
        tables = rng.dirichlet(np.ones(levels), (k, 20))
        edges = tables.cumsum(axis=-1)[rng.integers(k, size=200_000)]
        X = (rng.random((200_000, 20, 1)) > edges).sum(axis=-1).astype(float)
        start = (tables + 1 / levels) / 2

        def own(iterations: int, X: np.ndarray = X, start: np.ndarray = start) -> Iterate:
            family = lt.families.Categorical(init={"probabilities": start})
            model = lt.Mixture(k, family, weights_init=np.full(k, 1 / k), accelerate=False)
            model.set_params(tol=0, max_iter=iterations, n_threads=1).fit(X)
            return model.weights_, model.n_iter_

        def peer(
            iterations: int, name: str = name, X: np.ndarray = X, start: np.ndarray = start
        ) -> Iterate:
            class Started(StepMix):
                def _initialize_parameters(self, *arguments: Any, **named: Any) -> None:
                    super()._initialize_parameters(*arguments, **named)
                    self.weights_ = np.full(k, 1 / k)
                    pis = start[..., 1] if name == "binary" else start.reshape(k, -1)
                    self._mm.parameters["pis"] = pis.copy()

            model = Started(k, measurement=name, abs_tol=0.0, max_iter=iterations, progress_bar=0)
            return model.fit(X).weights_, model.n_iter_

        times, weights = per_iteration(own, peer)
        assert_allclose(*weights, atol=1e-8)
        yield versus(f"{name} items, K = {k}", *times)


def families() -> Rows:
    yield "Family, 5 columns, K = 3", "Default fit, 1,000 rows", "1,000,000 rows", "One iteration"
    rng, F = np.random.default_rng(0), lt.families
    chances = rng.uniform(0.05, 0.95, (3, 5))[rng.integers(3, size=1_000_000)]
    normal = rng.normal(size=chances.shape)
    cases = [
        (F.Bernoulli(), rng.binomial(1, chances)),
        (F.Binomial(20), rng.binomial(20, chances)),
        (F.Categorical(), rng.binomial(4, chances)),
        (F.Multinomial(), rng.poisson(20 * chances)),
        (F.Poisson(), rng.poisson(20 * chances)),
        (F.Exponential(), rng.exponential(np.exp(6 * chances))),
        (F.Gamma(), rng.gamma(20 * chances)),
        (F.Gaussian(), 8 * chances + normal),
        (F.StudentT(), 8 * chances + normal / np.sqrt(rng.gamma(3, 1 / 3, (len(normal), 1)))),
        (
            F.Regression(0),
            np.c_[np.vecdot(8 * chances, normal) / 4 + normal[::-1, 0], normal[:, 1:]],
        ),
    ]
    for family, values in cases:
        X, model = values * 1.0, lt.Mixture(3, family, random_state=0, n_threads=1)
        small = race(partial(model.fit, X[:1000]), repeats=2)[0][0]
        large = race(partial(model.fit, X), repeats=1)[0][0]

        def fit(iterations: int, model: Any = model, X: np.ndarray = X) -> Iterate:
            model.set_params(accelerate=False, tol=0, max_iter=iterations).fit(X)
            return model.weights_, model.n_iter_

        yield family.name, ms(small), ms(large), ms(per_iteration(fit, repeats=2)[0][0])


def prediction() -> Rows:
    yield "Prediction, d = 8, K = 8", "Latentia", "scikit-learn", "Speed-up"
    X = clusters(1_000_000, 8, 8, 3.0)[0]
    peer = mixture.GaussianMixture(8, random_state=0).fit(X[:20_000])
    own = lt.GaussianMixture.from_parameters(peer.weights_, peer.means_, peer.covariances_)
    own.set_params(n_threads=1)
    for name, rows, repeats in [("1,000,000 rows", X, 3), ("one row", X[:1], 2000)]:
        for method in ("predict", "predict_proba", "score_samples"):
            calls = (partial(getattr(model, method), rows) for model in (own, peer))
            times, results = race(*calls, repeats=repeats)
            assert_allclose(*results, atol=1e-9)
            yield versus(f"`{method}`, {name}", *times)


def memory() -> Rows:
    yield "Peak extra memory over the data's size", "Latentia", "scikit-learn"
    X, peaks = clusters(2_000_000, 8, 8, 6.0)[0], []
    for model in (lt.GaussianMixture(8, n_threads=1), mixture.GaussianMixture(8, max_iter=2)):
        model.set_params(random_state=0).fit(X[:500])
        tracemalloc.start()
        model.fit(X)
        peaks.append(f"{tracemalloc.get_traced_memory()[1] / X.nbytes:.2f}x")
        tracemalloc.stop()
    yield "Default fit, 2,000,000 x 8, K = 8", *peaks


def startup() -> Rows:
    yield "New process: import, and fit iris", "Latentia", "scikit-learn", "Cost"
    with tempfile.TemporaryDirectory() as folder:
        np.save(f"{folder}/iris.npy", IRIS)

        def run(module: str) -> None:
            script = f"import numpy; from {module} import GaussianMixture as M\n"
            script += "M(3).fit(numpy.load('iris.npy'))"
            environment = os.environ | {"NUMBA_CACHE_DIR": folder, "OMP_NUM_THREADS": "1"}
            subprocess.run([sys.executable, "-c", script], cwd=folder, env=environment, check=True)

        (cold,), _ = race(partial(run, "latentia"), repeats=1)
        (own, peer), _ = race(partial(run, "latentia"), partial(run, "sklearn.mixture"))
    yield "Kernels cached", ms(own), ms(peer), f"{own / peer:.2f}x"
    yield "The very first fit", ms(cold), "", ""


SECTIONS = [
    iteration,
    missing,
    default,
    many,
    selection,
    kmeans,
    latent,
    families,
    prediction,
    memory,
    startup,
]

if __name__ == "__main__":
    daal4py.daalinit(1)
    main(SECTIONS)
