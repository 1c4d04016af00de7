"""The default estimate: shrunk where rows are few, and otherwise the plain maximum."""

import numpy as np
import oracles
import pandas as pd
import pytest
from hessians import agree, errors_of, mixed, normal
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize
from shell import PENGUINS, latentia
from sklearn import datasets, mixture
from sklearn.metrics import adjusted_rand_score
from subjects import ALL, STATES, VARIATIONAL, each, fit, table

import latentia as lt
from latentia import families
from latentia.families.structures import CODES

SHRUNK = [name for name in ALL if name not in [*VARIATIONAL, "KMeans"]]


def penalty(covariances):
    """The manual's, from the formula for the divergence between two Gaussians."""
    d, precisions = covariances.shape[-1], np.linalg.inv(covariances)
    mean = precisions.mean(axis=0)
    ratios = [precisions @ target for target in (np.linalg.inv(mean), np.diag(1 / np.diag(mean)))]
    divergences = (np.trace(ratios, axis1=2, axis2=3) - d - np.linalg.slogdet(ratios)[1]) / 2
    return (d + 1) * divergences.sum()


@pytest.fixture
def few(rng):
    return oracles.blobs(rng, 36, 2, 2, gap=5)[0]


def test_the_fit_is_at_the_mode_of_the_stated_objective(few):
    model = lt.GaussianMixture(2, tol=1e-13, random_state=0).fit(few)
    lower = np.tril_indices(2)

    def objective(vector):
        own, roots = vector[1:].reshape(2, 5), np.zeros((2, 2, 2))
        roots[:, *lower] = own[:, 2:]
        scores = normal(few, own[:, :2], roots @ roots.mT)
        return mixed(scores, [vector[0], 1 - vector[0]]) - penalty(roots @ roots.mT)

    roots = np.linalg.cholesky(model.covariances_)[:, *lower]
    found = np.append(model.weights_[0], np.hstack([model.means_, roots]))
    assert model.history_[-1] == pytest.approx(objective(found))
    assert_allclose(optimize.approx_fprime(found, objective, 1e-8), 0, atol=1e-3)


def test_standard_errors_have_the_curvature_of_that_objective(few):
    model = lt.GaussianMixture(2, tol=1e-13, random_state=0).fit(few)
    expected = errors_of(
        lambda weights, *own: mixed(normal(few, *own), weights) - penalty(own[1]),
        (model.weights_, model.means_, model.covariances_),
        "sfm",
    )
    errors = model.standard_errors(few)
    agree([errors.weights_, errors.means_, errors.covariances_], expected)


@pytest.mark.parametrize("kind", CODES)
def test_every_structure_climbs_and_stays_sound(kind, rng):
    X = oracles.punch(rng, oracles.blobs(rng, 24, 6, 3, gap=9)[0], 0.05)
    model = lt.GaussianMixture(3, covariance_type=kind, accelerate=False, tol=1e-7, random_state=0)
    assert model.fit(X).converged_
    assert np.diff(model.history_).min(initial=0) > -1e-9


@each(SHRUNK)
def test_the_summary_says_which_estimate_it_is(subject, reloaded):
    rows = np.r_[0:9, 50:56]
    small = fit(subject, table(subject)[rows], 2, STATES[rows])
    for model in (small.model, fit(subject, table(subject)).model):
        estimate = "maximum likelihood" if model.prior_ == 0 else "posterior mode"
        assert f"Estimate: {estimate}" in model.summary()
        assert (model.history_[-1] == model.log_likelihood_) == (model.prior_ == 0)
        assert reloaded(model).prior_ == model.prior_
        assert reloaded(model).summary() == model.summary()


@pytest.mark.parametrize("estimator", [lt.GaussianMixture, lt.Mixture, lt.HMM, lt.GaussianHMM])
def test_enough_rows_give_the_plain_maximum(estimator, rng):
    X = oracles.blobs(rng, 400, 2, 2)[0]
    default, plain = (estimator(2, prior=p, random_state=0).fit(X) for p in ("auto", 0))
    assert default.prior_ == 0
    assert default.log_likelihood_ == pytest.approx(plain.log_likelihood_, abs=1e-5)
    assert estimator(2, random_state=0).fit(X[:30]).prior_ == "auto"


def test_the_command_line_can_turn_it_off():
    options = "fit", PENGUINS, "-k", "3", "--ignore", "year", "--json"
    default, plain = latentia(*options).json(), latentia(*options, "--prior", "0").json()
    assert (default["prior"], plain["prior"]) == ("auto", 0)
    assert plain["log_likelihood"] > default["log_likelihood"]
    assert "--prior takes" in latentia(*options, "--prior", "none").refusal()


def test_it_depends_neither_on_units_nor_on_the_scale_of_weights(few, rng):
    weights = rng.uniform(0.5, 2, len(few))
    one = lt.GaussianMixture(2, random_state=0).fit(few, sample_weight=weights)
    other = lt.GaussianMixture(2, random_state=0)
    other.fit(few * [1e-5, 1e4] + 3, sample_weight=weights / 700)
    assert one.prior_ == "auto"
    assert_allclose(one.predict_proba(few), other.predict_proba(few * [1e-5, 1e4] + 3), atol=1e-4)


def test_a_wide_component_does_not_swamp_a_narrow_one(rng):
    X = np.vstack([rng.normal(0, 0.01, (20, 3)), rng.normal(1000, 50, (20, 3))])
    model = lt.GaussianMixture(2, random_state=0).fit(X)
    assert (model.covariances_[0].diagonal() ** 0.5 < 0.02).all()


def test_closed_forms_for_categories_and_counts():
    groups = np.repeat([0, 1], 4)
    columns = {"yes": groups, "kind": list("aaabcccc"), "n": [0, 0, 0, 0, 0, 3, 4, 9]}
    family = {"yes": families.Bernoulli(), "kind": families.Categorical(), "n": families.Poisson()}
    found = lt.Mixture(2, family).fit(pd.DataFrame(columns), labels=groups).params_
    assert_allclose(found["yes",].probabilities, [[0.5 / 5], [4.5 / 5]])
    counts = np.array([[3, 1, 0], [0, 0, 4]]) + np.sqrt(1 / 6)
    assert_allclose(found["kind",].probabilities[:, 0], counts / counts[0].sum())
    assert_allclose(found["n",].rates[:, 0], np.array([0.5, 16.5]) / 5)


def test_small_latent_classes_predict_new_rows_better(rng):
    chances = rng.beta(0.6, 0.6, (4, 12))
    train, test = (1 * (rng.random((n, 12)) < chances[np.arange(n) % 4]) for n in (80, 2000))
    default, plain = (lt.Mixture(4, prior=p, random_state=0).fit(train) for p in ("auto", 0))
    assert default.score(test) > plain.score(test) + 1


def test_few_rows_for_the_columns_predict_as_well_as_scikit_learn():
    X, y = datasets.load_breast_cancer(return_X_y=True)
    train, test = np.split(np.random.default_rng(1).permutation(X[y == 1]), [249])
    own, peer = (module.GaussianMixture(3, random_state=0).fit(train) for module in (lt, mixture))
    assert own.converged_
    assert own.n_iter_ < 200
    assert own.score(test) > peer.score(test)


def test_wines_are_found_in_their_own_units():
    X, y = datasets.load_wine(return_X_y=True)
    assert adjusted_rand_score(y, lt.GaussianMixture(3, random_state=0).fit_predict(X)) > 0.9


@pytest.mark.parametrize("rare", [14, 6])
def test_a_class_with_few_rows_for_the_columns_is_recognised(rare, rng):
    X = np.vstack([rng.normal(size=(400, 12)), rng.normal(2, 1, (rare, 12))])
    classifier = lt.MixtureClassifier(random_state=0).fit(X, np.repeat([0, 1], [400, rare]))
    assert classifier.predict(rng.normal(2, 1, (500, 12))).mean() > 0.9


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("limits", [{"tol": 0, "max_iter": 7}, {"max_iter": 1}])
def test_textbook_iterations_have_no_shrinkage(few, limits):
    start = {"weights_init": [0.5, 0.5], "means_init": few[:2], "precisions_init": [np.eye(2)] * 2}
    own = lt.GaussianMixture(2, accelerate=False, **start, **limits).fit(few)
    peer = mixture.GaussianMixture(2, reg_covar=0, **start, **limits).fit(few)
    assert own.prior_ == 0
    assert_allclose(own.covariances_, peer.covariances_)


@each(ALL, but=["MixtureClassifier"])
def test_numpy_integers_are_counts(subject):
    X = table(subject)
    name = "n_clusters" if subject == "KMeans" else "n_components"
    fits = [fit(subject, X, arguments={name: kind(2)}) for kind in (int, np.int64, np.uint8)]
    for other in fits[1:]:
        assert_array_equal(other.labels, fits[0].labels)


def test_numpy_integers_in_a_degenerate_fit(iris):
    with pytest.warns(UserWarning, match="degenerate"):
        lt.GaussianMixture(np.int64(40), prior=0, n_init=np.int32(2), random_state=0).fit(iris)
