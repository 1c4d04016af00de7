"""The speed of hidden Markov models, beside hmmlearn's scaled mode and dynamax.

Usage: python benchmarks/sequences.py [SECTION ...]

dynamax is timed on its E-step alone, compiled, in float64.
"""

import logging
import os
import tracemalloc
from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import numpy as np
from dynamax.hidden_markov_model import DiagonalGaussianHMM
from hmmlearn import hmm
from numpy.testing import assert_allclose
from problems import GAPS
from timing import Iterate, Rows, main, ms, per_iteration, race, versus

import latentia as lt

SHAPES = [(1_000_000, 1, 4, 1), (200_000, 8, 16, 1000), (50_000, 4, 64, 10)]


def built(model: Any, means: np.ndarray, stay: float = 0.8) -> Any:
    k, d = means.shape
    model.startprob_, model.transmat_ = np.full(k, 1 / k), stay * np.eye(k) + (1 - stay) / k
    model.means_, model.covars_ = means.copy(), np.ones((k, d))
    return model


def regimes(n: int, d: int, k: int, gap: float) -> tuple[np.ndarray, np.ndarray]:
    """Steps from a sticky chain of unit Gaussians; and rough means."""
    rng = np.random.default_rng([n, d, k])
    means = rng.normal(size=(k, d)) * gap / np.sqrt(d)
    X = built(lt.GaussianHMM(k), means, 0.9).sample(n, rng)[0]
    return X, means + rng.normal(size=(k, d)) / (2 * np.sqrt(d))


def ours(X: np.ndarray, lengths: list[int], means: np.ndarray, threads: int, count: int) -> Iterate:
    model = lt.GaussianHMM(len(means), n_iter=count, tol=0, init_params="", accelerate=False)
    return built(model.set_params(n_threads=threads), means).fit(X, lengths).means_, count


def hmmlearn(X: np.ndarray, lengths: list[int], means: np.ndarray, count: int) -> Iterate:
    model = hmm.GaussianHMM(len(means), covars_prior=0, n_iter=count, tol=-np.inf, init_params="")
    return built(model.set_params(implementation="scaling"), means).fit(X, lengths).means_, count


def dynamax(X: np.ndarray, lengths: list[int], means: np.ndarray) -> Callable[[], float]:
    start, (k, d) = built(lt.GaussianHMM(len(means)), means), means.shape
    model = DiagonalGaussianHMM(k, d)
    params, _ = model.initialize(
        initial_probs=jax.numpy.asarray(start.startprob_),
        transition_matrix=jax.numpy.asarray(start.transmat_),
        emission_means=jax.numpy.asarray(means),
        emission_scale_diags=jax.numpy.ones((k, d)),
    )
    e_step = jax.jit(jax.vmap(model.e_step, (None, 0)))
    steps = jax.numpy.asarray(X.reshape(len(lengths), -1, d))

    def run() -> float:
        return float(jax.block_until_ready(e_step(params, steps))[1].sum())

    assert_allclose(run(), start.score(X, lengths), rtol=1e-6)
    return run


def on_one_core(task: Callable[[], Any]) -> float:
    """JAX has no setting for its threads, so all of them are confined to one core."""

    def confine(cores: set[int]) -> None:
        for thread in os.listdir("/proc/self/task"):
            os.sched_setaffinity(int(thread), cores)

    allowed = os.sched_getaffinity(0)
    confine({min(allowed)})
    seconds = race(task, repeats=3)[0][0]
    confine(allowed)
    return seconds


def iteration() -> Rows:
    yield (
        *("One iteration: steps x d, K, sequences", "Latentia", "hmmlearn", "dynamax"),
        *("Speed-up", "From a second thread"),
    )
    for n, d, k, count in SHAPES:
        for name, gap in GAPS.items():
            X, means = regimes(n, d, k, gap)
            start = X, [n // count] * count, means
            (one, peer, two), found = per_iteration(
                partial(ours, *start, 1),
                partial(hmmlearn, *start),
                partial(ours, *start, 2),
                repeats=3,
                most=7,
            )
            assert_allclose(found[0], found[1], atol=1e-7)
            other = on_one_core(dynamax(*start))
            ratios = f"{min(peer, other) / one:.2f}x", f"{one / two:.2f}x"
            yield f"{n:,} x {d}, {k}, {count:,}, {name}", ms(one), ms(peer), ms(other), *ratios


def decoding() -> Rows:
    yield "Decoding: steps x d, K, sequences", "Latentia", "hmmlearn", "Speed-up"
    for n, d, k, count in SHAPES:
        X, means = regimes(n, d, k, GAPS["overlapping"])
        models = lt.GaussianHMM(k, n_threads=1), hmm.GaussianHMM(k, implementation="scaling")
        for method in ("predict", "predict_proba"):
            calls = (getattr(built(model, means), method) for model in models)
            times, found = race(*(partial(f, X, [n // count] * count) for f in calls), repeats=4)
            assert_allclose(*found, atol=1e-8)
            yield versus(f"`{method}`, {n:,} x {d}, {k}, {count:,}", *times)


def length() -> Rows:
    yield "One sequence, K = 4", "One iteration", "For each step", "Default fit", "Peak memory"
    for n in (100_000, 1_000_000, 10_000_000):
        X, means = regimes(n, 1, 4, 4.0)
        each = per_iteration(partial(ours, X, [n], means, 1), repeats=2, most=5)[0][0]
        model = lt.GaussianHMM(4, random_state=0, n_threads=1)
        whole = race(partial(model.fit, X), repeats=1)[0][0]
        assert model.converged_
        tracemalloc.start()
        ours(X, [n], means, 1, 1)
        peak = tracemalloc.get_traced_memory()[1] / (8 * 4 * n)
        tracemalloc.stop()
        yield (
            f"{n:,} steps",
            ms(each),
            f"{each / n * 1e9:.1f} ns",
            ms(whole),
            f"{peak:.1f} T K floats",
        )


SECTIONS = [iteration, decoding, length]
jax.config.update("jax_enable_x64", True)
logging.getLogger("hmmlearn").setLevel(logging.ERROR)

if __name__ == "__main__":
    main(SECTIONS)
