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
from subjects import (
    ALL,
    CHAINS,
    COUNTING,
    GAUSSIAN,
    MIXTURES,
    STATES,
    VARIATIONAL,
    each,
    fit,
    make,
    table,
)

import latentia as lt
from latentia.families.structures import CODES
from latentia.models import search

ESTIMATORS = [lt.GaussianMixture, lt.KMeans]
SEQUENTIAL = [name for name in ALL if "HMM" in name]


def blurred(subject):
    """Rows whose states overlap, so that a fit takes many iterations."""
    rng = np.random.default_rng(0)
    if subject in COUNTING:
        return table(subject, np.where(rng.random(300) < 0.25, 1 - STATES, STATES)) // 2
    return rng.normal(2.5 * STATES[:, None], size=(300, 2))


def answer(estimator, X):
    method = "transform" if hasattr(estimator, "transform") else "predict_proba"
    return getattr(estimator, method)(X)


# On every estimator


@each(ALL)
def test_attributes_describe_the_winner(subject, rng):
    X = oracles.punch(rng, blurred(subject), 0.03)
    fitted = fit(subject, X)
    model, known = fitted.model, {}
    if subject == "MixtureClassifier":
        known = {"labels": np.where(np.arange(300) % 5 == 0, STATES, -1)}
        assert_array_equal(fitted.estimator.transduction_, model.labels_)
    assert model.converged_
    assert_array_equal(model.labels_, model.predict(X, **known))
    assert len(model.history_) == model.n_iter_
    assert (np.diff(model.history_) > -1e-8).all()
    total = model.score(X, **known) * (1 if subject in [*SEQUENTIAL, "KMeans"] else 300)
    own = -model.inertia_ if subject == "KMeans" else model.log_likelihood_
    assert own == pytest.approx(total, rel=1e-12)
    if getattr(model, "prior_", 0) == "auto":
        assert fitted.objective < own
    else:
        last = model.lower_bound_ if subject in VARIATIONAL else own
        assert fitted.objective == pytest.approx(last, rel=1e-12)


@each(ALL, but=["EMImputer"])
def test_the_iteration_limit_is_not_convergence(subject):
    limit = "n_iter" if hasattr(make(subject), "n_iter") else "max_iter"
    X = np.random.default_rng(0).normal(size=(3000, 2)) if subject == "KMeans" else blurred(subject)
    fitted = fit(subject, X, 4 if subject == "KMeans" else 2, arguments={limit: 1})
    assert f"did not converge in 1 iterations. Raise {limit}." in fitted.said
    model = fitted.model
    assert (model.status_, model.converged_, model.n_iter_) == ("max_iter", False, 1)


@each(ALL, but=["KMeans"])  # which stops when its centres do
def test_a_falling_objective_is_not_convergence(subject, monkeypatch):
    honest = lt.engine.fit

    def sinking(*arguments, method, **rest):
        def steps(*own):
            for count, step in enumerate(method(*own)):
                yield step._replace(objective=step.objective - 1e3 * count)

        return honest(*arguments, method=steps, **rest)

    monkeypatch.setattr(lt.engine, "fit", sinking)
    fitted = fit(subject, table(subject))
    assert (fitted.model.status_, fitted.model.converged_) == ("decreased", False)
    assert "objective fell" in fitted.said


@each([*ALL, "GaussianMixture-EVE"], but=["KMeans"])  # whose centres cannot fail
def test_a_failed_start_does_not_stop_the_others(subject, monkeypatch):
    X, honest = table(subject), search.Search.estimate
    expected = fit(subject, X).objective

    def every_other_fails(self, shares):
        stack = honest(self, shares)
        failing = np.where(np.arange(len(stack[0])) % 2, np.nan, 1)
        return lt.engine.trees.apply(lambda leaf: (leaf.T * failing).T, stack)

    monkeypatch.setattr(search.Search, "estimate", every_other_fails)
    fitted = fit(subject, X)
    assert fitted.model.converged_
    assert fitted.objective == pytest.approx(expected)
    if subject in MIXTURES:
        assert fit(subject, X, arguments={"n_init": 6}).model.converged_


@each(["Mixture", "MixtureClassifier", "EMImputer", "HMM"])
def test_an_error_in_a_family_is_not_swallowed(subject):
    class Faulty(lt.families.Poisson):
        def m_step(self, stats, params):
            raise ValueError("a mistake")

    with pytest.raises(ValueError, match="a mistake"):
        fit(subject, table("PoissonHMM"), arguments={"family": Faulty()})


@each(["HMM", "GaussianHMM", "GMMHMM", "PoissonHMM", "MultinomialHMM", "CategoricalHMM"])
def test_the_objective_includes_the_prior_on_a_chain(subject):
    X = blurred(subject)
    model = fit(subject, X, arguments={"transmat_prior": 9.0, "prior": 0}).model
    assert model.log_likelihood_ == pytest.approx(model.score(X))
    assert model.history_[-1] - model.score(X) == pytest.approx(8 * np.log(model.transmat_).sum())
    assert (np.diff(model.history_) > -1e-8).all()


@each(ALL)
def test_whole_weights_are_repeats(subject, rng):
    X = blurred(subject)
    if subject in SEQUENTIAL:
        counts, parts = [2, 0, 3], np.split(np.arange(300), 3)
        rows, weights = np.concatenate(np.repeat(parts, counts, axis=0)), np.repeat(counts, 100)
        once, often = {"lengths": [100] * 3}, {"lengths": [100] * 5}
    else:
        weights = rng.integers(4, size=300)
        rows, once, often = np.repeat(np.arange(300), weights), {}, {}
    known = np.where(np.arange(300) % 5 == 0, STATES, -1)
    given = [{"y": y} if subject == "MixtureClassifier" else {} for y in (known, known[rows])]
    k = 2 - subject.startswith("Variational")  # a spare state has many maxima on repeated steps
    one = fit(subject, X, k, sample_weight=weights, **once, **given[0])
    other = fit(subject, X[rows], k, **often, **given[1])
    assert one.objective == pytest.approx(other.objective, rel=1e-8)
    assert_array_equal(one.labels[rows], other.labels)
    for name in ("aic", "bic", "icl") * (subject != "KMeans"):
        found = getattr(one.model, name)(X, sample_weight=weights, **once)
        assert found == pytest.approx(getattr(other.model, name)(X[rows], **often), rel=1e-5)


@pytest.mark.parametrize("library", [pd, pl])
@each(ALL)
def test_columns_are_matched_by_name(subject, library):
    X = table(subject)
    names = ["a", "b"][: X.shape[1]]
    frame = library.DataFrame(dict(zip(names, X.T, strict=True)) | {"note": ["x"] * 300})
    fitted = fit(subject, frame[names])
    estimator, shuffled = fitted.estimator, frame[["note", *names[::-1]]]
    assert list(estimator.feature_names_in_) == names
    if subject == "EMImputer":
        assert estimator.transform(shuffled).equals(shuffled)
    else:
        assert_array_equal(estimator.predict(shuffled), fitted.labels)
    renamed = library.DataFrame(dict(zip(["c", "b"], X.T, strict=False)))
    for wrong in (renamed, frame[[*names[1:], "note"]]):
        with pytest.raises(ValueError, match=r"lacks columns.*'a'"):
            answer(estimator, wrong)
    with pytest.warns(UserWarning, match="matched by position"):
        answer(estimator, X)
    with pytest.raises(ValueError, match="X has 3 features"):
        answer(estimator, np.ones((5, 3)))


@each(["GaussianMixture", "KMeans", "Mixture", "GaussianHMM"])
def test_numbered_columns_are_matched_too(subject):
    frame = pd.DataFrame(table(subject) + np.array([0, 20]))
    fitted = fit(subject, frame)
    assert_array_equal(fitted.model.predict(frame[[1, 0]]), fitted.labels)


@each([*MIXTURES, *CHAINS, *COUNTING])
def test_samples_have_the_moments_of_each_component(subject):
    X = table(subject)
    fitted = fit(subject, X)
    drawn, states = fitted.model.sample(20_000, random_state=1)
    assert_array_equal(drawn, fitted.model.sample(20_000, random_state=1)[0])
    assert not np.array_equal(drawn, fitted.model.sample(20_000, random_state=2)[0])
    for state in np.unique(fitted.labels):
        own, real = drawn[states == state], X[fitted.labels == state]
        for half in (states[:10_000], states[10_000:]):
            assert np.mean(half == state) == pytest.approx(len(real) / 300, abs=0.1)
        assert_allclose(own.mean(axis=0), real.mean(axis=0), rtol=0.03, atol=0.15)
        if subject in GAUSSIAN:
            assert_allclose(own.std(axis=0), real.std(axis=0), rtol=0.1)


@each([*MIXTURES, "MixtureClassifier", "KMeans", "EMImputer"])
def test_scoring_holds_no_matrix_of_rows_by_components(subject, rng):
    n, k = 200_000, 100
    states = np.arange(10 * k) % k
    X = rng.normal(20.0 * states)[:, None]
    if subject == "KMeans":
        estimator = lt.KMeans(k, init=X[:k]).fit(X)
    elif subject == "MixtureClassifier":
        estimator = lt.MixtureClassifier().fit(X, states)
    elif subject == "EMImputer":
        estimator = lt.EMImputer(1).fit(X)
        estimator.mixture_ = lt.Mixture(k).fit(X, labels=states)
    else:
        estimator = make(subject, n_components=k).fit(X, labels=states)
    getattr(estimator, "mixture_", estimator).set_params(n_threads=1)
    X, y = oracles.punch(rng, np.resize(X, (n, 1)), 0.01 * (subject == "EMImputer")), np.zeros(n)
    methods = ["score", "score_samples", "predict", "icl"]
    for name in ["transform"] if subject == "EMImputer" else methods:
        if method := getattr(estimator, name, None):
            extra = [y] * (subject == "MixtureClassifier" and name == "score")
            method(X[:9], *(own[:9] for own in extra))  # compiling takes memory too
            tracemalloc.start()
            method(X, *extra)
            peak = tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
            assert peak < n * k * 8 / 5, name


@pytest.mark.parametrize("classes", [[2**60, 2**60 + 1], [False, True]], ids=["int", "bool"])
@each([*MIXTURES, "MixtureClassifier", "select", *CHAINS])
def test_labels_with_nulls_keep_their_type(subject, classes):
    known = [classes[state] if row % 5 == 0 else None for row, state in enumerate(STATES)]
    for labels in (pd.array(known), pd.Series(pd.array(known)), pl.Series(known)):
        role = "y" if subject == "MixtureClassifier" else "labels"
        found = fit(subject, table(subject), **{role: labels}).estimator.classes_
        assert repr(found) == repr(np.array(classes))


@each(ALL, but=["select"])
def test_unfitted(subject):
    with pytest.raises(NotFittedError):
        answer(make(subject), table(subject))


# Starting values and fixed ones


@each(["Mixture", "HMM", "GaussianHMM", "GMMHMM"])
def test_given_means_alone_start_from_the_nearest_rows(subject):
    X, means = table(subject, d=1), np.array([[5.5], [0.5]])
    if subject in ("Mixture", "HMM"):
        model = make(subject, family=lt.families.Gaussian(init={"means": means}), max_iter=0)
    else:
        model = make(subject, init_params="stcw", n_iter=0)
        model.means_ = means[:, None] if subject == "GMMHMM" else means
    model.fit(X)
    assert model.n_starts_ == 1
    assert_array_equal(model.params_.means.ravel(), [5.5, 0.5])
    assert_allclose(model.params_.covariances.ravel(), 1, atol=0.5)
    shares = model.weights_ if subject == "Mixture" else model.occupancy_
    assert_allclose(shares, [1 / 3, 2 / 3], atol=0.03)


@each(["Mixture", "HMM", "GaussianHMM", "GMMHMM"])
def test_variances_are_maximised_about_fixed_means(subject):
    X, means = table(subject, d=1) + 20 * STATES[:, None], np.array([[25.0], [2.0]])
    if subject in ("Mixture", "HMM"):
        model = make(subject, family=lt.families.Gaussian(fixed={"means": means}))
    else:
        model = make(subject, init_params="stcw", params="stcw")
        model.means_ = means[:, None] if subject == "GMMHMM" else means
    model.fit(X)
    expected = [np.mean((X[1 - state == STATES] - means[state]) ** 2) for state in (0, 1)]
    assert_allclose(model.params_.covariances.ravel(), expected)
    assert model.n_parameters_ == fit(subject, X).model.n_parameters_ - 2


@pytest.mark.parametrize(("k", "d"), [(3, 2), (2, 3)])
@each(["BayesianGaussianMixture", "GaussianHMM", "GMMHMM", "VariationalGaussianHMM", "PoissonHMM"])
def test_going_on_from_another_shape_is_an_error(subject, k, d):
    model = fit(subject, table(subject)).model
    going_on = {"init_params": ""} if subject in SEQUENTIAL else {"warm_start": True}
    model.set_params(n_components=model.n_components + k - 2, **going_on)
    with pytest.raises(ValueError, match="shape"):
        model.fit(table(subject, d=d))


# The Gaussian mixture and k-means, in more detail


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
    assert model.history_[-1] <= model.log_likelihood_
    assert (model.history_[-1] == model.log_likelihood_) == (model.prior_ == 0)
    assert model.lower_bound_ == model.lower_bounds_[-1] == model.history_[-1] / n
    assert len(model.history_) == model.n_iter_ <= model.max_iter
    assert (np.diff(model.history_) > -1e-8).all()
    assert (np.diff(model.means_[:, 0]) > 0).all()
    assert_allclose(model.precisions_ @ model.covariances_, [np.eye(3)] * 3, atol=1e-10)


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


def test_summary(reference):
    _, table, X = reference("davis_height_labelled")
    lines = lt.GaussianMixture(2).fit(X, labels=table.sex).summary().splitlines()
    assert "Log-likelihood: -778.007   Parameters: 5   BIC: 1582.505" in lines[2]
    assert lines[3] == "Estimate: maximum likelihood"
    assert [line.split() for line in lines[7:10]] == [
        ["class", "F", "M"],
        ["weight", "0.560", "0.440"],
        ["height", "164.71", "(5.63)", "178.01", "(6.40)"],
    ]
