"""A script written for scikit-learn runs after its import line changes."""

import inspect
import pickle

import numpy as np
import oracles
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import cluster, mixture
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import latentia as lt

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


@pytest.mark.filterwarnings("ignore::latentia.DataWarning")
@parametrize_with_checks(
    [
        lt.GaussianMixture(),
        lt.GaussianMixture(2),
        lt.KMeans(2),
        lt.Mixture(2),
        lt.MixtureClassifier(),
        lt.EMImputer(2, covariance_type="full"),
    ]
)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("reg_covar", [0, 0.1])
@pytest.mark.parametrize("kind", oracles.TYPES)
def test_each_iterate_is_equal(rng, kind, reg_covar):
    X = oracles.blobs(rng, 700, 5, 3, gap=2.5)[0]
    start = mixture.GaussianMixture(3, covariance_type=kind, max_iter=1, random_state=0).fit(X)
    for iterations in (1, 2, 3, 10, 40):
        arguments = {
            "covariance_type": kind,
            "reg_covar": reg_covar,
            "tol": 0,
            "max_iter": iterations,
            "weights_init": start.weights_,
            "means_init": start.means_,
            "precisions_init": start.precisions_,
        }
        theirs = mixture.GaussianMixture(3, **arguments).fit(X)
        ours = lt.GaussianMixture(3, accelerate=False, **arguments).fit(X)
        for name in (
            "weights",
            "means",
            "covariances",
            "precisions",
            "precisions_cholesky",
            "n_iter",
        ):
            assert_allclose(
                getattr(ours, f"{name}_"), getattr(theirs, f"{name}_"), rtol=0, atol=1e-9
            )
    for method in ("predict", "predict_proba", "score_samples", "score", "aic", "bic"):
        assert_allclose(getattr(ours, method)(X), getattr(theirs, method)(X), atol=1e-9)


@pytest.mark.parametrize("tol", [0, 1e-3])
@pytest.mark.parametrize(("d", "k"), [(1, 3), (3, 17), (9, 5), (40, 33)])
def test_kmeans_is_equal(rng, d, k, tol):
    X, weights = oracles.blobs(rng, 3000, d, 4, gap=3)[0], rng.random(3000) if tol == 0 else None
    ours, theirs = (
        kind(k, init=X[:k], n_init=1, tol=tol, max_iter=999).fit(X, sample_weight=weights)
        for kind in (lt.KMeans, cluster.KMeans)
    )
    assert_array_equal(ours.labels_, theirs.labels_)
    assert_allclose(ours.cluster_centers_, theirs.cluster_centers_, atol=1e-10)
    assert_allclose(ours.inertia_, theirs.inertia_)
    assert_allclose(ours.transform(X), theirs.transform(X), atol=1e-6)
    assert_allclose(ours.score(X), theirs.score(X))
    assert_array_equal(ours.get_feature_names_out(), theirs.get_feature_names_out())


@pytest.mark.parametrize(
    ("ours", "theirs"), [(lt.GaussianMixture, mixture.GaussianMixture), (lt.KMeans, cluster.KMeans)]
)
def test_every_argument_and_attribute_exists(iris, ours, theirs):
    assert set(inspect.signature(theirs).parameters) <= set(inspect.signature(ours).parameters)
    public = {name for name in vars(theirs(2).fit(iris)) if name.endswith("_") and name[0] != "_"}
    assert public <= set(dir(ours(2).fit(iris)))


@pytest.mark.parametrize("recipe", ["kmeans", "k-means++", "random", "random_from_data"])
@pytest.mark.parametrize("n_init", [4, "auto"])
def test_every_start_recipe(reference, recipe, n_init):
    case, _, X = reference("faithful_full_k2")
    model = lt.GaussianMixture(2, init_params=recipe, n_init=n_init, random_state=0).fit(X)
    assert model.log_likelihood_ == pytest.approx(case["loglik"])
    assert n_init in ("auto", model.n_starts_)


def test_pipelines_grid_search_and_pickle(rng):
    X, states = oracles.blobs(rng, 400, 2, 3)
    pipeline = make_pipeline(StandardScaler(), lt.GaussianMixture(random_state=0))
    grid = GridSearchCV(pipeline, {"gaussianmixture__n_components": [1, 2, 3]}, cv=3).fit(X, states)
    assert grid.best_params_ == {"gaussianmixture__n_components": 3}
    assert not hasattr(grid.best_estimator_[-1], "classes_")
    assert_array_equal(pickle.loads(pickle.dumps(grid)).predict_proba(X), grid.predict_proba(X))


def test_attributes_may_be_assigned(iris):
    theirs = mixture.GaussianMixture(3, random_state=0).fit(iris)
    for ours in (lt.GaussianMixture(3), lt.GaussianMixture(3, n_init=1).fit(iris[::2])):
        ours.weights_, ours.means_ = theirs.weights_, theirs.means_
        ours.covariances_ = theirs.covariances_
        assert_allclose(ours.score_samples(iris), theirs.score_samples(iris))
    expected = theirs.score_samples(iris)
    ours.means_ += 1
    assert_allclose(ours.score_samples(iris + 1), expected)


def test_verbose_prints_iterations(iris, capsys):
    lt.GaussianMixture(3, means_init=iris[::50], verbose=2, verbose_interval=2).fit(iris)
    lines = capsys.readouterr().out.splitlines()
    assert lines[0].startswith("Iteration 2: log-likelihood per row -")
    assert lines[-1].endswith("converged")


def test_random_state_objects(iris):
    for make in (np.random.RandomState, np.random.default_rng):
        first, second = (lt.GaussianMixture(5, n_init=1, random_state=make(3)) for _ in range(2))
        assert_array_equal(first.fit(iris).means_, second.fit(iris).means_)
