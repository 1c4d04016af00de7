"""The variational HMMs, against hmmlearn, brute force and closed forms, and on hard cases."""

import inspect
import pickle
from copy import deepcopy
from itertools import product

import numpy as np
import oracles
import pytest
from hmmlearn import vhmm
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.special import gammaln, logsumexp
from sklearn.base import clone

import latentia as lt

pytestmark = pytest.mark.filterwarnings("ignore:The fit did not converge")
LENGTHS = [120, 1, 79]
CHAIN = {
    "startprob_prior_": np.array([1.0, 0.5, 2]),
    "startprob_posterior_": np.array([2.0, 2, 3]),
    "transmat_prior_": np.eye(3) + 0.4,
    "transmat_posterior_": 30 * np.eye(3) + 4,
}


def gaussian(k=3, kind="full", seed=0, **arguments):
    return lt.VariationalGaussianHMM(k, kind, random_state=seed, **arguments)


def categorical(k=3, seed=0, **arguments):
    return lt.VariationalCategoricalHMM(k, random_state=seed, **arguments)


@pytest.fixture
def states():
    return (np.arange(200) // 20 % 3 == 0).astype(int)


@pytest.fixture
def Y(rng, states):
    return (rng.normal(size=200) + 6 * states)[:, None]


@pytest.fixture
def symbols(rng, states):
    return (2 * (states ^ (rng.random(200) < 0.05)) + rng.integers(2, size=200))[:, None]


def agree(name, attributes, X, constant, **arguments):
    """Both libraries take the same steps from these attributes. hmmlearn drops a `constant`."""
    arguments |= {"tol": -np.inf, "init_params": ""}
    own = getattr(lt, name)(3, accelerate=False, n_iter=8, **arguments)
    peer, ahead = (getattr(vhmm, name)(3, n_iter=count, **arguments) for count in (8, 9))
    for model in (own, peer, ahead):
        for attribute, values in (CHAIN | attributes).items():
            setattr(model, attribute, deepcopy(values))
        model.fit(X, LENGTHS)
    for attribute in CHAIN | attributes:
        assert_allclose(getattr(own, attribute), getattr(peer, attribute), rtol=1e-8)
    assert_allclose(own.history_ + constant, list(ahead.monitor_.history)[1:], rtol=1e-9)
    assert set(inspect.signature(type(peer)).parameters) <= set(clone(own).get_params())
    return own, peer


@pytest.mark.parametrize("kind", ["full", "tied"])
def test_gaussian_iterates_equal_hmmlearns(rng, kind):
    X, tied = oracles.blobs(rng, 200, 2, 3, gap=3)[0], kind == "tied"
    scale = np.eye(2) + 0.3 if tied else (np.eye(2) + 0.3) * np.arange(1, 4)[:, None, None]
    attributes = {
        "means_prior_": rng.normal(size=(3, 2)),
        "means_posterior_": np.array([[0.0, 0], [2, 2], [4, 4]]),
        "beta_prior_": np.array([0.5, 1, 2]),
        "beta_posterior_": np.full(3, 20.0),
        "dof_prior_": 3.0 if tied else np.array([2.0, 3, 4]),
        "dof_posterior_": 20.0 if tied else np.full(3, 20.0),
        "scale_prior_": scale,
        "scale_posterior_": 20 * scale,
    }
    constant = 200 * np.log(2 * np.pi)
    own, peer = agree("VariationalGaussianHMM", attributes, X, constant, covariance_type=kind)
    for name in ("startprob_", "transmat_", "means_", "covars_"):
        assert_allclose(getattr(own, name), getattr(peer, name), rtol=1e-8)


@pytest.mark.parametrize("params", ["ste", "te"])
def test_categorical_iterates_equal_hmmlearns(rng, symbols, params):
    attributes = {
        "emissionprob_prior_": rng.random((3, 4)) + 0.1,
        "emissionprob_posterior_": 20 * rng.random((3, 4)) + 1,
    }
    own, peer = agree("VariationalCategoricalHMM", attributes, symbols, 0, params=params)
    peer.startprob_ = own.startprob_.copy()
    assert own.log_likelihood_ == pytest.approx(peer.score(symbols, LENGTHS))
    assert_array_equal(own.labels_, peer.predict(symbols, LENGTHS))


@pytest.mark.parametrize("kind", oracles.TYPES)
def test_one_state_has_the_bound_and_scores_of_one_component(rng, kind):
    X = oracles.punch(rng, oracles.blobs(rng, 60, 2, 1)[0], 0.2)
    X[7] = np.nan
    chain = gaussian(1, kind).fit(X)
    mixture = lt.BayesianGaussianMixture(1, covariance_type=kind).fit(X)
    assert chain.lower_bound_ == pytest.approx(mixture.lower_bound_, abs=1e-5)
    assert chain.score(X) == pytest.approx(mixture.score_samples(X).sum(), abs=1e-2)


def log_evidence(counts, prior):
    totals = gammaln(prior * counts.shape[-1]) - gammaln((prior + counts).sum(axis=-1))
    return (gammaln(prior + counts) - gammaln(prior)).sum() + totals.sum()


def test_the_bound_against_the_evidence_of_every_path():
    X, joint = np.array([0, 0, 0, 1, 2, 2, 1, 2]), {}
    for path in product(range(2), repeat=8):
        moves, emitted = np.zeros((2, 2)), np.zeros((2, 3))
        np.add.at(moves, (path[:-1], path[1:]), 1)
        np.add.at(emitted, (path, X), 1)
        joint[path] = np.log(0.5) + log_evidence(moves, 0.5) + log_evidence(emitted, 1 / 3)
    bound = categorical(2).fit(X[:, None]).lower_bound_
    assert max(joint.values()) - 1e-6 < bound < logsumexp(list(joint.values()))
    path = (0, 0, 1, 1, 1, 0, 1, 1)
    assert categorical(2).fit(X[:, None], labels=path).lower_bound_ == pytest.approx(joint[path])
    one = log_evidence(np.bincount(X), 1 / 3)
    assert categorical(1).fit(X[:, None]).lower_bound_ == pytest.approx(one)


@pytest.mark.parametrize("accelerate", [False, True])
@pytest.mark.parametrize("kind", [*oracles.TYPES, "symbols"])
def test_the_bound_never_falls(rng, symbols, kind, accelerate):
    X = symbols if kind == "symbols" else oracles.blobs(rng, 200, 2, 3, gap=3)[0]
    model = categorical(4) if kind == "symbols" else gaussian(4, kind)
    model.set_params(accelerate=accelerate, tol=0, n_iter=30)
    model.fit(oracles.punch(rng, X, 0.2), LENGTHS, sample_weight=[1, 3, 2])
    assert np.diff(model.history_).min() > -1e-9
    assert model.history_[-1] == model.lower_bound_ > model.history_[0]


@pytest.mark.parametrize("params", ["stm", "stc"])
def test_fixed_parts_stay_and_the_rest_climbs(Y, params):
    model = gaussian(2).fit(Y)
    before = deepcopy(model)
    model.set_params(params=params, init_params="st", tol=0, n_iter=10).fit(Y * 1.2)
    assert np.diff(model.history_).min() > -1e-9
    for letter, names in {"m": ("means", "beta"), "c": ("scale", "dof")}.items():
        for name in (f"{name}_posterior_" for name in names):
            same = np.allclose(getattr(model, name), getattr(before, name), rtol=1e-12, atol=0)
            assert same == (letter not in params)


@pytest.mark.parametrize("make", [gaussian, categorical])
def test_surplus_states_empty_and_seeds_agree(Y, symbols, states, make):
    X = Y if make is gaussian else symbols
    first, second = (make(5, seed=seed).fit(X) for seed in (0, 1))
    assert first.n_active_components_ == 2
    assert (first.labels_ == states).mean() > 0.97
    assert_allclose(first.transmat_, second.transmat_, atol=1e-4)
    assert_allclose(first.transmat_.sum(axis=1), 1)
    assert "Empty states: 2, 3, 4" in first.summary()
    assert_array_equal(first.labels_, pickle.loads(pickle.dumps(first)).predict(X))
    assert first.log_likelihood_ == pytest.approx(first.score(X))


def test_scores_and_paths_are_those_of_t_emissions(Y):
    model, X = gaussian().fit(Y), np.array([[0.3], [np.nan], [60.0], [5.0]])
    scales = np.sqrt(model.covars_.ravel() * (1 + 1 / model.beta_posterior_))
    logs = np.nan_to_num(stats.t.logpdf(X, model.dof_posterior_, model.means_.ravel(), scales))
    paths = np.array(list(product(range(3), repeat=4)))
    joint = np.log(model.startprob_[paths[:, 0]]) + logs[np.arange(4), paths].sum(axis=1)
    joint += np.log(model.transmat_[paths[:, :-1], paths[:, 1:]]).sum(axis=1)
    assert model.score(X) == pytest.approx(logsumexp(joint))
    assert model.decode(X)[0] == pytest.approx(joint.max())
    assert_array_equal(model.predict(X), paths[joint.argmax()])
    assert np.isfinite(model.impute(X)).all()
    assert np.isfinite(model.forecast(X, steps=2).uncertainty).all()
    assert_allclose(model.tracker().update(X), model.filter(X))
    assert model.sample(5)[0].shape == (5, 1)


@pytest.mark.parametrize(("factor", "offset"), [(1e-6, 0), (100, 1.7e9)])
def test_units_and_origins_decide_nothing(Y, factor, offset):
    plain, scaled = gaussian().fit(Y), gaussian().fit(Y * factor + offset)
    assert_array_equal(scaled.labels_, plain.labels_)
    assert_allclose(scaled.covars_ / factor**2, plain.covars_, rtol=1e-3)


@pytest.mark.parametrize("kind", oracles.TYPES)
def test_attributes_may_be_assigned(rng, Y, kind):
    X = np.column_stack([Y, rng.normal(size=200), np.ones(200)])
    with pytest.warns(lt.DataWarning, match="column 2 is constant"):
        model = gaussian(2, kind, n_init=1).fit(X)
    model.covars_, model.transmat_ = model.covars_, model.transmat_
    model.means_ = model.means_ + 1
    assert model.score(X + 1) == pytest.approx(model.log_likelihood_)
    model.transmat_ = [[0.5, 0.5], [0.25, 0.75]]
    assert_allclose(model.dwell_times(), [2, 4])
    with pytest.raises(ValueError, match="read-only"):
        model.transmat_[0, 0] = 1


def test_a_zero_in_the_prior_forbids_a_move(Y):
    model = gaussian(2, startprob_prior=[1, 0], transmat_prior=[[1, 1], [0, 1]]).fit(Y[:60])
    assert model.transmat_[1, 0] == 0
    assert_array_equal(model.labels_, np.arange(60) >= 20)


def test_sequences_of_one_step_and_whole_weights(Y):
    assert gaussian().fit(Y, [1] * 200).n_active_components_ == 2
    weighted = gaussian(2).fit(Y, [150, 50], sample_weight=[1, 2])
    repeated = gaussian(2).fit(np.vstack([Y, Y[150:]]), [150, 50, 50])
    assert weighted.lower_bound_ == pytest.approx(repeated.lower_bound_)


def test_a_long_sequence_is_searched_on_a_sample(rng):
    states = np.cumsum(rng.random(8000) < 0.02) % 3
    model = gaussian(4, "diag").fit((rng.normal(size=8000) + 3 * states)[:, None])
    assert model.n_active_components_ == 3
    assert (model.labels_ == states).mean() > 0.99


def test_unseen_symbols(symbols):
    model = categorical(2, n_features=5).fit(symbols)
    assert -20 < model.score([[0], [4]]) < -5
    with pytest.warns(lt.DataWarning, match="symbols 5. They count as gaps"):
        assert model.score([[0], [5]]) <= model.score([[0], [4]])
    with pytest.raises(ValueError, match="row 1"):
        model.score([[0], [-1]])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"beta_prior": [1, 0, 1]}, "beta_prior must be positive"),
        ({"dof_prior": 0}, "dof_prior must be positive"),
        ({"scale_prior": -1}, "scale_prior must be symmetric and positive definite"),
        ({"means_prior": [1, 2]}, r"means_prior must be a number, or have the shape \(3, 1\)"),
        ({"transmat_prior": 0}, "must allow some outcome"),
    ],
)
def test_bad_priors_are_named(Y, arguments, message):
    with pytest.raises(ValueError, match=message):
        gaussian(**arguments).fit(Y)
