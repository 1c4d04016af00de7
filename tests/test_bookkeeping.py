"""Attributes, weights, starts and columns mean what they say."""

import tracemalloc

import numpy as np
import oracles
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import minimize
from scipy.special import logsumexp
from scipy.stats import norm
from sklearn.exceptions import ConvergenceWarning, NotFittedError

import latentia as lt
from latentia.families.structures import CODES

ESTIMATORS = [lt.GaussianMixture, lt.KMeans]


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("n", [300, 9000])
@pytest.mark.parametrize("arguments", [{}, {"n_init": 3}, {"max_iter": 3}, {"accelerate": False}])
def test_attributes_describe_the_returned_parameters(rng, n, arguments):
    X = oracles.punch(rng, oracles.blobs(rng, n, 3, 3, gap=4)[0], 0.05)
    before = X.copy()
    model = lt.GaussianMixture(3, random_state=0, **arguments).fit(X)
    assert_array_equal(X, before)
    assert_array_equal(model.labels_, model.predict(X))
    assert model.log_likelihood_ == pytest.approx(model.score(X) * n, rel=1e-12)
    assert model.history_[-1] == model.log_likelihood_
    assert model.lower_bound_ == model.lower_bounds_[-1] == model.log_likelihood_ / n
    assert len(model.history_) == model.n_iter_ <= model.max_iter
    assert (np.diff(model.history_) > -1e-8).all()
    assert (np.diff(model.means_[:, 0]) > 0).all()
    assert_allclose(model.precisions_ @ model.covariances_, [np.eye(3)] * 3, atol=1e-10)


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_the_iteration_limit_is_not_convergence(rng, estimator):
    with pytest.warns(ConvergenceWarning, match="did not converge in 2 iterations"):
        model = estimator(4, max_iter=2, random_state=0).fit(rng.normal(size=(3000, 2)))
    assert (model.status_, model.converged_, model.n_iter_) == ("max_iter", False, 2)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("n", [120, 4000])
@pytest.mark.parametrize("arguments", [{}, {"n_init": 1, "max_iter": 2}])
@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_weights_equal_repeated_rows(rng, estimator, arguments, n):
    X, weights = oracles.blobs(rng, n, 2, 3, gap=3)[0], rng.integers(4, size=n)
    repeated = np.repeat(X, weights, axis=0)
    one = estimator(3, random_state=0, **arguments).fit(X, sample_weight=weights)
    other = estimator(3, random_state=0, **arguments).fit(repeated)
    assert_allclose(one.history_[-1], other.history_[-1], rtol=1e-9)
    assert_array_equal(np.repeat(one.labels_, weights), other.labels_)
    for name in ("aic", "bic", "icl") * (estimator is lt.GaussianMixture):
        assert getattr(one, name)(X, weights) == pytest.approx(getattr(other, name)(repeated))


@pytest.mark.parametrize("size", [1e-9, 1 / 150, 1e6])
def test_the_size_of_equal_weights_does_not_matter(iris, size):
    model = lt.GaussianMixture(3, random_state=0).fit(iris, sample_weight=np.full(150, size))
    assert model.log_likelihood_ / size == pytest.approx(-180.185477)


def test_icl(iris):
    model = lt.GaussianMixture(3, random_state=0).fit(iris)
    joint = oracles.log_joint(iris, model.weights_, model.means_, model.covariances_)
    assert model.icl(iris) == pytest.approx(44 * np.log(150) - 2 * joint.max(axis=1).sum())


def test_means_init_alone_starts_from_the_nearest_rows(rng):
    X, states = oracles.blobs(rng, 300, 2, 3, gap=30)
    means = [X[states == k].mean(axis=0) + 0.1 for k in (2, 0, 1)]
    start = lt.GaussianMixture(3, means_init=means, max_iter=0).fit(X)
    assert_array_equal(start.means_, means)
    assert_allclose(start.weights_, np.bincount(states)[[2, 0, 1]] / 300)
    assert_allclose(start.covariances_[0], np.cov(X[states == 2].T, bias=True))
    fitted = lt.GaussianMixture(3, means_init=means).fit(X)
    assert fitted.n_starts_ == 1
    assert_array_equal(fitted.labels_, (states + 1) % 3)


@pytest.mark.parametrize(
    "fixed", [["weights"], ["means"], ["covariances"], ["weights", "covariances"]]
)
def test_the_rest_is_maximised_given_fixed_parameters(rng, fixed):
    x = rng.normal(size=400) + 4 * (rng.random(400) < 0.3)
    start = {"weights": [0.6, 0.4], "means": [0.3, 3.5], "covariances": [2.0, 0.5]}
    model = lt.GaussianMixture(2, covariance_type="spherical", fixed=fixed)
    model.set_params(weights_init=start["weights"], means_init=np.c_[start["means"]])
    model.set_params(precisions_init=1 / np.array(start["covariances"])).fit(x[:, None])

    def loss(v):
        free = {"weights": [v[0], 1 - v[0]], "means": v[1:3], "covariances": v[3:]}
        p = free | {name: start[name] for name in fixed}
        joint = norm.logpdf(x[:, None], p["means"], np.sqrt(p["covariances"]))
        return -logsumexp(joint, b=p["weights"], axis=1).sum()

    bounds = [(0.01, 0.99), (-9, 9), (-9, 9), (0.1, 9), (0.1, 9)]
    assert model.log_likelihood_ == pytest.approx(
        -minimize(loss, [0.6, 0, 4, 1, 1], bounds=bounds).fun
    )
    for name in fixed:
        assert_allclose(getattr(model, f"{name}_").ravel(), start[name], rtol=1e-14)
    assert model.n_parameters_ == 5 - sum(1 if name == "weights" else 2 for name in fixed)


def test_warm_start_continues(iris):
    arguments = {"means_init": iris[::50], "accelerate": False, "tol": 0}
    with pytest.warns(ConvergenceWarning):
        twice = lt.GaussianMixture(3, max_iter=3, warm_start=True, **arguments).fit(iris).fit(iris)
    with pytest.warns(ConvergenceWarning):
        once = lt.GaussianMixture(3, max_iter=6, **arguments).fit(iris)
    assert_allclose(twice.covariances_, once.covariances_)


@pytest.mark.parametrize(
    ("change", "d"), [({"n_components": 2}, 4), ({}, 3), ({"covariance_type": "diag"}, 4)]
)
def test_warm_start_refuses_another_shape_and_keeps_the_fit(iris, change, d):
    model = lt.GaussianMixture(3, warm_start=True, random_state=0).fit(iris)
    score = model.score(iris)
    with pytest.raises(ValueError, match="warm_start"):
        model.set_params(**change).fit(iris[:, :d])
    assert model.score(iris) == score


@pytest.mark.parametrize("library", [pd, pl])
@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_columns_are_matched_by_name(iris, estimator, library):
    frame = library.DataFrame(dict(zip("abcd", iris.T, strict=True)) | {"note": ["x"] * 150})
    model = estimator(3, random_state=0).fit(frame[list("abcd")])
    assert list(model.feature_names_in_) == list("abcd")
    assert_array_equal(model.predict(frame[["d", "note", "b", "a", "c"]]), model.labels_)
    with pytest.raises(ValueError, match=r"lacks columns.*'c'"):
        model.predict(frame[list("abd")])
    with pytest.warns(UserWarning, match="matched by position"):
        model.predict(iris)


def test_numbered_columns_are_matched_too(iris):
    frame = pd.DataFrame(iris)
    model = lt.GaussianMixture(3, random_state=0).fit(frame)
    assert_array_equal(model.predict(frame[[3, 1, 0, 2]]), model.predict(iris))


def test_every_kind_of_missing_cell(iris, rng):
    X = oracles.punch(rng, (iris * 10).round(), 0.1)
    forms = [
        pd.DataFrame(X).astype("Int64"),
        pd.DataFrame(X).astype("Float32"),
        pl.DataFrame(X).fill_nan(None).cast(pl.Int32),
        np.ma.masked_equal(np.nan_to_num(X), 0),
        np.where(np.isnan(X), None, X).tolist(),
    ]
    found = [lt.GaussianMixture(2, random_state=0).fit(form).log_likelihood_ for form in forms]
    assert_allclose(found, lt.GaussianMixture(2, random_state=0).fit(X).log_likelihood_)


@pytest.mark.parametrize("library", [pd, pl])
def test_impute_returns_the_frame(reference, library):
    X = reference("airquality_mvn")[2]
    frame = X.assign(site="north").set_axis(X.index[::-1] + 9)
    frame = frame if library is pd else pl.DataFrame({c: frame[c].to_list() for c in frame})
    filled = lt.GaussianMixture(2, random_state=0).fit(X).impute(frame[list(frame.columns)[::-1]])
    assert list(filled.columns) == list(frame.columns)[::-1]
    assert all(filled[name].equals(frame[name]) for name in ("site", "temp", "wind"))
    expected = lt.GaussianMixture(2, random_state=0).fit(X.to_numpy()).impute(X.to_numpy())
    assert_allclose(filled["ozone"].to_numpy(), expected[:, 0])
    assert_array_equal(expected[X.notna()], X.to_numpy()[X.notna()])


@pytest.mark.parametrize("kind", [*oracles.TYPES, "VEV"])
def test_samples_have_the_model_moments_in_random_order(iris, kind):
    model = lt.GaussianMixture(3, covariance_type=kind, random_state=0).fit(iris)
    X, states = model.sample(60_000, random_state=1)
    assert_array_equal(X, model.sample(60_000, random_state=1)[0])
    assert_allclose(np.bincount(states[:20_000]) / 20_000, model.weights_, atol=0.015)
    for k in range(3):
        assert_allclose(X[states == k].mean(axis=0), model.means_[k], atol=0.02)
        assert_allclose(np.cov(X[states == k].T), oracles.matrices(model)[k], atol=0.02)


@pytest.mark.parametrize("method", ["score", "score_samples", "predict", "icl"])
def test_scoring_holds_no_matrix_of_rows_by_components(rng, method):
    n, k = 200_000, 100
    model = lt.GaussianMixture.from_parameters(
        [1 / k] * k, rng.normal(size=(k, 2)), [1] * k, "spherical"
    )
    X = rng.normal(size=(n, 2))
    model.set_params(n_threads=2).score(X[:1])
    tracemalloc.start()
    getattr(model, method)(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < n * k * 8 / 20


@pytest.mark.parametrize("code", CODES)
def test_every_structure_climbs_with_holes_labels_and_weights(iris, species, rng, code):
    X, weights = oracles.punch(rng, iris, 0.15), rng.uniform(0.5, 2, 150)
    labels = np.where(np.arange(150) % 7 == 0, species, -1)
    model = lt.GaussianMixture(3, covariance_type=code, accelerate=False, n_init=1)
    model.fit(X, sample_weight=weights, labels=labels)
    assert model.converged_
    assert (np.diff(model.history_) > -1e-9).all()
    expected = oracles.em_step(X, model.weights_, model.means_, model.covariances_, weights, labels)
    assert model.log_likelihood_ == pytest.approx(expected[0])
    assert_allclose(model.means_, expected[2], atol=1e-3)
    values = np.linalg.eigvalsh(model.covariances_)
    volumes = values.prod(axis=1, keepdims=True) ** 0.25
    first, last = model.covariances_[[0, 2]]
    assert np.allclose(volumes, volumes[0]) == (code[0] == "E")
    assert np.allclose(values / volumes, values[0] / volumes[0]) == (code[1] != "V")
    assert np.allclose(first @ last, last @ first) == (code[2] != "V")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"n_components": 0}, "n_components"),
        ({"covariance_type": "VVX"}, "covariance_type"),
        ({"weights_init": [0.5, 0.6]}, "weights_init must not be negative, and must sum to 1"),
        ({"means_init": [[0, 0]]}, r"means_init must have shape \(2, 4\)"),
        ({"precisions_init": -np.ones((2, 4, 4))}, "precisions_init must be symmetric"),
        ({"fixed": ["means"]}, "give their values in means_init"),
        ({"fixed": ["mean"]}, "not 'mean'"),
    ],
)
def test_bad_arguments_are_named(iris, arguments, message):
    with pytest.raises(ValueError, match=message):
        lt.GaussianMixture(2).set_params(**arguments).fit(iris)


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_unfitted(iris, estimator):
    with pytest.raises(NotFittedError):
        estimator().predict(iris)


def test_summary(reference):
    _, table, X = reference("davis_height_labelled")
    lines = lt.GaussianMixture(2).fit(X, labels=table.sex).summary().splitlines()
    assert "Log-likelihood: -778.007   Parameters: 5   BIC: 1582.505" in lines[2]
    assert [line.split() for line in lines[6:9]] == [
        ["class", "F", "M"],
        ["weight", "0.560", "0.440"],
        ["height", "164.71", "(5.63)", "178.01", "(6.40)"],
    ]
