"""Fits against hmmlearn and published results, and scripts written for hmmlearn."""

import inspect
import pickle
from copy import deepcopy
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from hmmlearn import hmm
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.estimator_checks import parametrize_with_checks

import latentia as lt

pytestmark = pytest.mark.filterwarnings("ignore:The fit did not converge")
KINDS = ["spherical", "diag", "tied", "full"]
LENGTHS = [150, 1, 90, 59]
CHAIN = {
    "startprob_": np.array([0.5, 0.3, 0.2]),
    "transmat_": np.array([[0.8, 0.2, 0], [0.1, 0.7, 0.2], [0.15, 0.15, 0.7]]),
}
MEANS = np.array([[0.0, 0], [3, 1], [1, 4]])
SHARES = np.array([[0.6, 0.2, 0.1, 0.1], [0.1, 0.6, 0.2, 0.1], [0.1, 0.1, 0.2, 0.6]])


def covars(kind, *outer):
    matrix = np.array([[1.5, 0.4], [0.4, 1]])
    one = {"spherical": np.full(3, 1.5), "diag": np.full((3, 2), [1.5, 1]), "tied": matrix}
    values = one.get(kind, np.tile(matrix, (3, 1, 1)))
    return np.tile(values, (*outer, *[1] * values.ndim))


class OneGuess:
    def __init__(self, n_clusters, **_):
        self.k = n_clusters

    def fit(self, X):
        self.cluster_centers_ = X[: self.k]

    def fit_predict(self, X):
        self.fit(X)
        return np.arange(len(X)) % self.k


def pair(name, attributes, iterations, theirs=(), **arguments):
    """Both libraries' models, after the same iterations on the same rows."""
    arguments |= {"n_iter": iterations, "tol": -np.inf, "init_params": ""}
    peer = getattr(hmm, name)(3, **{**dict(theirs), **arguments})
    own = getattr(lt, name)(3, accelerate=False, **arguments)
    for model in (own, peer):
        for attribute, values in (CHAIN | attributes).items():
            setattr(model, attribute, deepcopy(values))
    X = own.sample(300, random_state=1)[0]
    assert_allclose(own.score(X, LENGTHS), peer.score(X, LENGTHS), rtol=1e-12)
    # hmmlearn's GMMHMM runs forty k-means whatever init_params says, and then ignores them.
    with mock.patch.object(hmm.cluster, "KMeans", OneGuess):
        return own.fit(X, LENGTHS), peer.fit(X, LENGTHS), X


def agree(own, peer, X, *attributes):
    for name in (*CHAIN, *attributes):
        assert_allclose(getattr(own, name), getattr(peer, name), rtol=1e-8, atol=1e-10)
    assert_allclose(own.log_likelihood_, peer.score(X, LENGTHS), rtol=1e-10)
    assert_allclose(own.predict_proba(X, LENGTHS), peer.predict_proba(X, LENGTHS), atol=1e-8)
    assert_allclose(own.decode(X, LENGTHS)[0], peer.decode(X, LENGTHS)[0], rtol=1e-10)
    assert_array_equal(own.labels_, peer.predict(X, LENGTHS))
    assert np.diff(own.history_).min(initial=0) > -1e-9


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("iterations", "arguments"),
    [
        (1, {}),
        (15, {}),
        (5, {"params": "tmc"}),
        (5, {"params": "sm"}),
        (5, {"startprob_prior": 2.0, "transmat_prior": 1 + 4 * np.eye(3)}),
        (5, {"means_prior": 1.0, "means_weight": 3.0, "covars_prior": 2.0, "covars_weight": 6}),
    ],
)
def test_gaussian_iterates(kind, iterations, arguments):
    attributes = {"means_": MEANS, "covars_": covars(kind)}
    own, peer, X = pair(
        "GaussianHMM",
        attributes,
        iterations,
        {"covars_prior": 0},
        covariance_type=kind,
        **arguments,
    )
    if kind == "spherical":  # hmmlearn's getter repeats these once they are fitted
        assert_allclose(own.covars_[:, 0, 0], np.reshape(peer._covars_, (3, -1))[:, 0])
    agree(own, peer, X, "means_", *["covars_"] * (kind != "spherical"))
    assert (own.monitor_.iter, own.monitor_.converged) == (iterations, False)
    before = own.score(X)
    own.covars_ = own.covars_
    own.means_ = own.means_ + 0.0
    own.transmat_ = own.transmat_.tolist()
    assert own.score(X) == before
    own.means_[0] += 1
    assert own.score(X) != before


@pytest.mark.parametrize(
    ("name", "attributes", "arguments"),
    [
        ("CategoricalHMM", {"emissionprob_": SHARES}, {}),
        ("CategoricalHMM", {"emissionprob_": SHARES}, {"emissionprob_prior": 3.0}),
        ("CategoricalHMM", {"emissionprob_": SHARES}, {"params": "st"}),
        ("MultinomialHMM", {"emissionprob_": SHARES}, {"n_trials": 6}),
        ("PoissonHMM", {"lambdas_": MEANS + 1}, {}),
    ],
)
def test_discrete_iterates(name, attributes, arguments):
    own, peer, X = pair(name, attributes, 10, **arguments)
    assert X.dtype == int
    agree(own, peer, X, *attributes)
    assert own.n_features == peer.n_features


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("prior", [False, True])
def test_nested_iterates(kind, prior):
    """hmmlearn takes these covariances about the old means, so the two are updated apart."""
    attributes = {
        "means_": 2 * MEANS[:, None] + MEANS[::-1],
        "covars_": covars(kind, 3),
        "weights_": np.full((3, 3), [0.5, 0.3, 0.2]),
    }
    priors = {"weights_prior": 2.0, "means_weight": 0.5, "means_prior": 1.0, "covars_weight": 3.0}
    priors["covars_prior"] = np.eye(2) if kind in ("tied", "full") else 2.0
    for letters in ("stmw", "stcw"):
        arguments = {
            "n_mix": 3,
            "covariance_type": kind,
            "params": letters,
            **(priors if prior else {}),
        }
        flat = {"covars_prior": -2.0} if kind == "spherical" else {}  # its default is not flat
        agree(*pair("GMMHMM", attributes, 3, flat, **arguments), *attributes)


def test_a_gamma_prior_counts_as_steps_already_seen():
    model = lt.PoissonHMM(1, lambdas_prior=6, lambdas_weight=2).fit([[1], [2], [3]])
    assert_allclose(model.lambdas_, [[12 / 5]])


@pytest.mark.parametrize("k", [2, 3])
def test_earthquakes(reference, k):
    case, _, X = reference(f"earthquakes_poisson_hmm_k{k}")
    expected = case["parameters"]
    started = lt.PoissonHMM(k, init_params="")
    started.startprob_, started.transmat_ = case["start"]["initial"], case["start"]["transition"]
    started.lambdas_ = np.reshape(case["start"]["rates"], (k, 1))
    for iterate in case["first_iterates"][1:]:
        steps = deepcopy(started).set_params(n_iter=iterate["iteration"], tol=0, accelerate=False)
        assert_allclose(steps.fit(X).log_likelihood_, iterate["loglik"], atol=1e-9)
    general = lt.HMM(k, lt.families.Poisson(), random_state=0)
    for model in (started, lt.PoissonHMM(k, random_state=0), general):
        model.fit(X)
        assert_allclose(model.log_likelihood_, case["loglik"], atol=1e-6)
        assert_allclose(model.params_.rates[:, 0], expected["rates"], rtol=1e-4)
        assert_allclose(model.transmat_, expected["transition"], atol=1e-4)
        assert "".join(map(str, model.predict(X))) == case["viterbi_path"]
        assert model.n_parameters_ == case["n_parameters"]
        assert_allclose(model.bic(X), np.log(107) * case["n_parameters"] - 2 * case["loglik"])


@pytest.mark.parametrize(
    "name", ["GaussianHMM", "GMMHMM", "CategoricalHMM", "MultinomialHMM", "PoissonHMM"]
)
def test_the_interface_is_hmmlearns(name, rng):
    own, peer = getattr(lt, name), getattr(hmm, name)
    theirs = list(inspect.signature(peer).parameters)
    assert list(inspect.signature(own).parameters)[: len(theirs)] == theirs
    assert {n for n in dir(peer) if n[0] != "_" and "request" not in n} <= set(dir(own))
    X = rng.poisson(np.repeat([2, 20, 2], 40)[:, None] * [1, 2] + [0, 9])
    X = X[:, :1] // 8 if name == "CategoricalHMM" else X
    model = own(2, n_iter=100, tol=0.01, random_state=np.random.RandomState(0), prior=0)
    model.fit(X, [60, 60])
    assert model.monitor_.converged
    assert model.monitor_.history[-1] == pytest.approx(model.score(X, [60, 60]))
    assert "2 states" in model.summary()
    assert pickle.loads(pickle.dumps(model)).score(X) == model.score(X)
    assert clone(model).get_params().get("n_features") is None


def test_refits_continue_and_bad_attributes_are_named(rng):
    X = rng.normal(np.repeat([0, 2, 0, 2], 50))[:, None]
    with pytest.warns(ConvergenceWarning, match="Raise n_iter"):
        model = lt.GaussianHMM(2, n_iter=2, random_state=0).fit(X)
    before = model.log_likelihood_
    assert model.set_params(init_params="", n_iter=1000).fit(X).history_[0] > before
    for name, values in [
        ("transmat_", np.ones((2, 2))),
        ("means_", [0, 1]),
        ("covars_", [[1], [-1]]),
    ]:
        broken = deepcopy(model)
        setattr(broken, name, values)
        with pytest.raises(ValueError, match=name):
            broken.predict(X)
    with pytest.raises(ValueError, match="assign startprob_, transmat_, means_, covars_"):
        lt.GaussianHMM(2).predict(X)
    with pytest.raises(ValueError, match="params lacks 'm'"):
        lt.GaussianHMM(2, params="stc").fit(X)


def test_a_refit_matches_columns_by_name(rng):
    frame = pd.DataFrame({"a": rng.normal(np.repeat([0, 6, 0], 40)), "b": rng.normal(size=120)})
    model = lt.GaussianHMM(2, random_state=0).fit(frame)
    before = model.log_likelihood_
    model.set_params(init_params="", params="st")
    assert_allclose(model.fit(frame[["b", "a"]]).log_likelihood_, before)
    with pytest.raises(ValueError, match="lacks columns"):
        model.fit(frame[["b", "a"]].rename(columns={"b": "c"}))


def test_assigned_values_that_a_fit_overwrites_are_named(rng):
    model = lt.GMMHMM(1, 2, params="stmc", n_init=1, random_state=0)
    assert (model.monitor_.iter, model.monitor_.verbose) == (0, False)
    model.transmat_ = [[1]]
    with pytest.warns(UserWarning, match="overwrites transmat_, as init_params has 't'"):
        model.fit(X := rng.normal(np.repeat([0, 9], [30, 60]))[:, None])
    assert_array_equal(model.fit(X).weights_, [[0.5, 0.5]])


def test_a_sparse_prior_does_not_send_the_search_after_zeros(rng):
    states = np.tile([0, 1], 3).repeat(50)
    X = rng.normal(2 * states)[:, None]
    model = lt.GaussianHMM(2, transmat_prior=0.5, random_state=0).fit(X)
    assert np.mean(model.labels_ == states) > 0.95
    peer = hmm.GaussianHMM(2, transmat_prior=0.5, covars_prior=0, init_params="", n_iter=1)
    peer.startprob_, peer.transmat_ = model.startprob_, model.transmat_
    peer.means_, peer.covars_ = model.means_, model.covars_[:, 0]
    assert_allclose(peer.fit(X).transmat_, model.transmat_, atol=1e-5)


NOT_FOR_SEQUENCES = {
    "check_methods_sample_order_invariance": "rows are steps in time",
    "check_methods_subset_invariance": "rows are steps in time",
    "check_sample_weight_equivalence_on_dense_data": "a weight is a whole sequence's",
    "check_sample_weights_not_overwritten": "a weight is a whole sequence's",
    "check_fit_score_takes_y": "the second argument is named lengths, as in hmmlearn",
    "check_n_features_in_after_fitting": "the second argument is named lengths, as in hmmlearn",
}


@pytest.mark.filterwarnings("ignore")
@parametrize_with_checks(
    [lt.GaussianHMM(), lt.HMM()], expected_failed_checks=lambda _: NOT_FOR_SEQUENCES
)
def test_estimator_checks(estimator, check):
    check(estimator)
