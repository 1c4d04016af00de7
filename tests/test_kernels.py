"""The compiled pass, through the public interface, against row-by-row SciPy."""

import os
import subprocess
import sys

import numpy as np
import oracles
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numba import njit
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logsumexp

import latentia as lt
from latentia.kernels import elementary, simd

STEP_BY_STEP = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def random_model(rng, k, d, kind, gap):
    roots = np.eye(d) + rng.normal(size=(k, d, d)) / (2 * np.sqrt(d))
    covariances = roots @ roots.mT + 0.1 * np.eye(d)
    if kind == "diag":
        covariances = covariances.diagonal(axis1=1, axis2=2)
    covariances = covariances[0] if kind == "tied" else covariances
    means = rng.normal(size=(k, d)) * gap
    return lt.GaussianMixture.from_parameters(rng.dirichlet([9] * k), means, covariances, kind)


def parameters(model):
    return model.weights_, model.means_, oracles.matrices(model)


shapes = {
    "seed": st.integers(0, 999),
    "k": st.sampled_from([1, 2, 3, 9]),
    "d": st.sampled_from([1, 2, 3, 4, 5, 7, 10, 17, 33]),
    "kind": st.sampled_from(["full", "diag"]),
    "holes": st.sampled_from([0, 0.1, 0.6]),
    "gap": st.sampled_from([0.3, 10]),
}


@given(
    n=st.sampled_from([1, 15, 16, 17, 257]),
    **shapes | {"kind": st.sampled_from(["full", "diag", "tied"])},
)
def test_predictions(seed, n, k, d, kind, holes, gap):
    rng = np.random.default_rng(seed)
    model = random_model(rng, k, d, kind, gap)
    X = oracles.punch(rng, model.sample(n, rng)[0], holes)
    joint = oracles.log_joint(X, *parameters(model))
    density = logsumexp(joint, axis=1)
    shares = np.exp(joint - density[:, None])
    assert_allclose(model.score_samples(X), density, rtol=1e-11, atol=1e-11)
    assert_allclose(model.predict_proba(X), shares, rtol=1e-8, atol=1e-300)
    assert_array_equal(model.predict(X), joint.argmax(axis=1))
    components = list(zip(*parameters(model)[1:], strict=True))
    fills = [[oracles.conditional(x, *component)[0] for component in components] for x in X]
    assert_allclose(model.impute(X), np.einsum("nk,nkd->nd", shares, fills), atol=1e-9)


@STEP_BY_STEP
@given(**shapes | {"k": st.sampled_from([1, 2, 3]), "holes": st.sampled_from([0, 0.1, 0.4])})
def test_one_iteration_with_weights_labels_and_holes(seed, k, d, kind, holes, gap):
    rng = np.random.default_rng(seed)
    start = random_model(rng, k, d, kind, gap)
    X, states = start.sample(290, rng)
    X, weights = oracles.punch(rng, X, holes), rng.random(len(X)) * 3
    labels = np.where(rng.random(len(X)) < 0.2, states, -1)
    model = lt.GaussianMixture(
        k, covariance_type=kind, max_iter=1, weights_init=start.weights_, means_init=start.means_
    )
    model.set_params(precisions_init=start.precisions_).fit(X, sample_weight=weights, labels=labels)
    before, *expected = oracles.em_step(X, *parameters(start), weights, labels)
    if kind == "diag":
        expected[2] = expected[2] * np.eye(d)
    for found, wanted in zip(parameters(model), expected, strict=True):
        assert_allclose(found, wanted, atol=1e-9)
    assert start.score(X, None, weights, labels=labels) * weights.sum() == pytest.approx(before)


def test_wide_rows_with_most_cells_missing(rng):
    """Their conditional covariances do not all fit in one tile's work space."""
    model = random_model(rng, 2, 70, "full", 0.3)
    X = oracles.punch(rng, model.sample(40, rng)[0], 0.8)
    expected = logsumexp(oracles.log_joint(X, *parameters(model)), axis=1)
    assert_allclose(model.score_samples(X), expected, rtol=1e-11)


def test_holes_beside_a_column_that_is_nearly_a_sum(rng):
    X = rng.normal(size=(600, 6))
    X[:, 2] = X[:, 0] + X[:, 1] + 1e-4 * X[:, 2]
    model = lt.GaussianMixture().fit(X := oracles.punch(rng, X, 0.25))
    assert model.converged_
    expected = oracles.log_joint(X, *parameters(model))[:, 0]
    assert_allclose(model.score_samples(X), expected, atol=1e-4)  # the condition number is 1e9


@STEP_BY_STEP
def test_more_patterns_of_holes_than_are_kept_at_once(rng):
    start = random_model(rng, 2, 24, "full", 0.3)
    X = oracles.punch(rng, start.sample(700, rng)[0], 0.5)
    model = lt.GaussianMixture(2, max_iter=1, weights_init=start.weights_, means_init=start.means_)
    model.set_params(precisions_init=start.precisions_).fit(np.vstack([X, X]))
    expected = oracles.em_step(X, *parameters(start), np.ones(700), np.full(700, -1))[1:]
    for found, wanted in zip(parameters(model), expected, strict=True):
        assert_allclose(found, wanted, atol=1e-9)


@pytest.mark.parametrize("kind", ["full", "diag", "tied"])
def test_wide_float32_tables_end_at_the_float64_fit(rng, kind):
    X = random_model(rng, 3, 17, kind, 0.7).sample(8003, rng)[0].astype(np.float32)
    weights = rng.random(len(X))
    single, double = (
        lt.GaussianMixture(3, covariance_type=kind, n_init=1, random_state=0).fit(Z, None, weights)
        for Z in (X, X.astype(float))
    )
    assert single.converged_
    assert single.log_likelihood_ == pytest.approx(double.log_likelihood_, abs=1e-4)
    assert_allclose(single.covariances_, double.covariances_, atol=1e-4)
    assert_array_equal(single.labels_, single.predict(X))
    errors = np.abs(single.score_samples(X) - single.score_samples(X.astype(float)))
    assert 0 < errors.max() < 1e-4


@pytest.mark.parametrize("trouble", ["offset", "correlation", "tiny", "fill value"])
def test_float32_products_are_not_used_where_they_would_be_poor(rng, trouble):
    X = rng.normal(size=(8003, 17))
    X[:, 0] = {"offset": X[:, 0] + 2e4, "correlation": X[:, 1] + X[:, 0] / 1000}.get(
        trouble, X[:, 0]
    )
    X = (X * (1e-25 if trouble == "tiny" else 1)).astype(np.float32)
    model = lt.GaussianMixture().fit(X)
    assert_allclose(model.covariances_[0], np.cov(X.astype(float).T, bias=True), rtol=1e-6)
    X[5, 3] = 1e20 if trouble == "fill value" else X[5, 3]
    assert_array_equal(model.score_samples(X), model.score_samples(X.astype(float)))


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("estimator", [lt.GaussianMixture, lt.KMeans])
def test_every_memory_layout_gives_the_same_fit(rng, estimator, dtype):
    X = oracles.blobs(rng, 6000, 5, 2)[0].astype(dtype)
    frozen = X.copy()
    frozen.flags.writeable = False
    views = [np.asfortranarray(X), np.repeat(X, 2, axis=1)[:, ::2], X[::-1].copy()[::-1], frozen]
    views += [X.astype(">f8"), X.astype(float)]
    scores = [estimator(2, random_state=0).fit(view).score(view) for view in [X, *views]]
    assert scores == [scores[0]] * len(scores)


@STEP_BY_STEP
@pytest.mark.parametrize("estimator", [lt.GaussianMixture, lt.KMeans])
@pytest.mark.parametrize("holes", [0, 0.05])
def test_threads_do_not_change_the_result(rng, estimator, holes):
    X = oracles.punch(rng, oracles.blobs(rng, 150_000, 8, 3, gap=3)[0], holes)
    fits = [estimator(3, n_threads=t, max_iter=8, random_state=0).fit(X) for t in (1, 2, 5)]
    for other in fits[1:]:
        assert_array_equal(other.history_, fits[0].history_)
        assert_array_equal(other.labels_, fits[0].labels_)


def test_vector_exp_and_log(rng):
    @njit
    def both(x, exps, logs):
        for i in range(0, len(x), simd.LANES):
            simd.store(exps, (i,), elementary.exp(simd.load(x, (i,)), -707.0))
            simd.store(logs, (i,), elementary.log(simd.load(exps, (i,)), 0.0))

    x = np.concatenate([rng.uniform(-700, 700, 4000), rng.normal(size=3998), [0, -np.inf]])
    exps, logs = np.empty_like(x), np.empty_like(x)
    both(x, exps, logs)
    assert_allclose(exps, np.exp(x), rtol=1e-15)
    assert_allclose(logs[:-1], np.log(exps[:-1]), rtol=1e-15)
    assert logs[-1] == -np.inf


def test_a_generic_cpu_gives_the_same_answers(iris, rng, tmp_path):
    X = oracles.punch(rng, iris, 0.1)
    np.save(tmp_path / "X.npy", X)
    script = (
        "import numpy as np, latentia as lt; X = np.load('X.npy')\n"
        "for kind in (lt.GaussianMixture, lt.KMeans):\n"
        "    print(kind(2, random_state=0).fit(X).score(X))"
    )
    environment = os.environ | {"NUMBA_CPU_NAME": "generic", "NUMBA_CACHE_DIR": str(tmp_path)}
    output = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, env=environment)
    here = [kind(2, random_state=0).fit(X).score(X) for kind in (lt.GaussianMixture, lt.KMeans)]
    assert_allclose([float(line) for line in output.split()], here, rtol=1e-8)
