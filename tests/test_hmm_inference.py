"""Likelihoods, posteriors and paths, against enumeration and a plain log-space recursion."""

import itertools
import tracemalloc
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from hmmlearn.hmm import GaussianHMM
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.special import logsumexp

import latentia as lt
from latentia.data import memory_limits
from latentia.data.batch import Batch
from latentia.models import hmm


def gaussian(start, transitions, means, sd=1.0):
    model = lt.GaussianHMM(len(start))
    model.startprob_, model.transmat_ = np.array(start, float), np.array(transitions, float)
    model.means_ = np.reshape(means, (-1, 1)).astype(float)
    model.covars_ = np.full((len(start), 1), sd**2)
    return model


def logs(model, X):
    with np.errstate(divide="ignore"):
        emissions = np.nan_to_num(
            stats.norm.logpdf(X, model.means_.T, model.covars_[:, 0, 0] ** 0.5)
        )
        return np.log(model.startprob_), np.log(model.transmat_), emissions


def enumerate_paths(model, X):
    start, moves, emissions = logs(model, X)
    paths = np.array(list(itertools.product(range(len(start)), repeat=len(X))))
    joint = start[paths[:, 0]] + moves[paths[:, :-1], paths[:, 1:]].sum(axis=1)
    return paths, joint + emissions[np.arange(len(X)), paths].sum(axis=1)


def marginals(paths, joint, k):
    return np.einsum("p,ptk->tk", np.exp(joint - logsumexp(joint)), paths[..., None] == range(k))


def recursion(model, X):
    """Log-likelihood, filtered and smoothed probabilities, and expected transitions."""
    start, moves, emissions = logs(model, X)
    alpha, beta = start + emissions, np.zeros(emissions.shape)
    for t in range(1, len(X)):
        alpha[t] = np.logaddexp.reduce(alpha[t - 1][:, None] + moves) + emissions[t]
        beta[-1 - t] = np.logaddexp.reduce(moves + emissions[-t] + beta[-t], axis=1)
    total = logsumexp(alpha[-1])
    pairs = alpha[:-1, :, None] + moves + (emissions + beta)[1:, None] - total
    filtered = np.exp(alpha - logsumexp(alpha, axis=1, keepdims=True))
    return total, filtered, np.exp(alpha + beta - total), np.exp(pairs).sum(axis=0)


def random_chain(rng, k, sparse, reach):
    odds = rng.random((k + 1, k)) * (rng.random((k + 1, k)) > 0.5 * sparse)
    odds[np.arange(k + 1), rng.integers(k, size=k + 1)] += 0.1
    odds /= odds.sum(axis=1, keepdims=True)
    return gaussian(odds[0], odds[1:], rng.normal(0, reach, k))


@given(
    st.integers(0, 2**32),
    st.integers(1, 4),
    st.lists(st.integers(1, 6), min_size=1, max_size=3),
    st.booleans(),
    st.sampled_from([1, 40]),
)
def test_small_chains_equal_enumeration(seed, k, lengths, sparse, reach):
    rng = np.random.default_rng(seed)
    model = random_chain(rng, k, sparse, reach)
    parts = [
        np.where(rng.random((n, 1)) < 0.2, np.nan, rng.normal(0, reach, (n, 1))) for n in lengths
    ]
    X, listed = np.vstack(parts), [enumerate_paths(model, part) for part in parts]
    assert_allclose(model.score(X, lengths), sum(logsumexp(j) for _, j in listed), atol=1e-9)
    expected = np.vstack([marginals(*found, k) for found in listed])
    assert_allclose(model.predict_proba(X, lengths), expected, atol=1e-9)
    prefixes = [part[: t + 1] for part in parts for t in range(len(part))]
    expected = [marginals(*enumerate_paths(model, prefix), k)[-1] for prefix in prefixes]
    assert_allclose(model.filter(parts), expected, atol=1e-9)
    assert_allclose(model.decode(parts)[0], sum(joint.max() for _, joint in listed), atol=1e-9)
    for algorithm in ("viterbi", "map"):
        score, path = model.decode(X, lengths, algorithm)
        own = zip(np.split(path, np.cumsum(lengths)[:-1]), listed, strict=True)
        joint = sum(joint[(paths == part).all(axis=1)][0] for part, (paths, joint) in own)
        assert_allclose(score, joint, atol=1e-9)


@given(
    st.integers(0, 2**32),
    st.sampled_from([2, 3, 5, 8, 9, 17, 33]),
    st.lists(st.sampled_from([1, 15, 16, 255, 256, 257, 600]), min_size=1, max_size=2),
    st.booleans(),
    st.sampled_from([1, 30]),
)
def test_long_chains_equal_a_log_space_recursion(seed, k, lengths, sparse, reach):
    rng = np.random.default_rng(seed)
    model = random_chain(rng, k, sparse, reach)
    parts, weights = [rng.normal(0, reach, (n, 1)) for n in lengths], rng.random(len(lengths))
    totals, filtered, smoothed, moves = zip(*(recursion(model, x) for x in parts), strict=True)
    assert_allclose(model.score(parts, sample_weight=weights), weights @ totals, rtol=1e-11)
    assert_allclose(model.filter(parts), np.vstack(filtered), atol=1e-7)
    assert_allclose(model.predict_proba(parts), np.vstack(smoothed), atol=1e-7)
    inner, params = model._fitted()
    found = inner.e_step(params, model._data(parts, None, weights).batch)[0]
    assert_allclose(found.transitions, np.tensordot(weights, moves, 1), atol=1e-5)
    assert_allclose(found.start, weights @ [own[0] for own in smoothed], atol=1e-7)
    assert_allclose(found.counts, weights @ [own.sum(axis=0) for own in smoothed], atol=1e-5)


@given(
    st.integers(0, 2**32),
    st.lists(st.sampled_from([1, 7, 16, 50]), min_size=1, max_size=4),
    st.booleans(),
    st.sampled_from([1, 30]),
)
def test_scoring_in_slabs_equals_a_log_space_recursion(seed, lengths, sparse, reach):
    rng = np.random.default_rng(seed)
    model = random_chain(rng, 3, sparse, reach)
    parts = [rng.normal(0, reach, (n, 1)) for n in lengths]
    weights = np.append(rng.integers(3, size=len(lengths) - 1), 1)
    with mock.patch.multiple(hmm, _LONG=0, _SLAB=8):
        found = model.score(parts, sample_weight=weights)
    assert_allclose(found, weights @ [recursion(model, x)[0] for x in parts], rtol=1e-11)


def test_scoring_holds_no_number_for_each_step_and_state(rng, monkeypatch):
    model, X = random_chain(rng, 16, False, 3), rng.normal(size=(600_000, 1))
    model.score(X[:9])
    tracemalloc.start()
    model.score(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 16 * X.nbytes / 3
    monkeypatch.setattr(memory_limits, "memory", lambda: 10 * X.nbytes)
    assert np.isfinite(model.score(X))
    for method in (model.predict, model.predict_proba, model.filter):
        with pytest.raises(ValueError, match="A table of 600,000 rows by 16 components"):
            method(X)
    with pytest.raises(ValueError, match="n_paths=100000 would take"):
        model.sample_paths(X[:300], n_paths=100_000)


@pytest.mark.parametrize(
    ("transitions", "values"),
    [
        ([[0.9, 0.1], [0.1, 0.9]], [0, 6, 66, -60, 0]),
        ([[1, 0], [0.5, 0.5]], [0, 0, 300, 0]),  # the best-fitting state cannot be reached
        ([[0.9, 0.1], [0, 1]], [0] * 5 + [6] * 60 + [0] * 200),  # a lost state has to come back
    ],
)
def test_far_steps_and_unreachable_states(transitions, values):
    model, X = gaussian([1, 0], transitions, [0, 6]), np.array(values, float)[:, None]
    total, filtered, smoothed, _ = recursion(model, X)
    assert_allclose(model.score(X), total, rtol=1e-12)
    assert_allclose(model.predict_proba(X), smoothed, atol=1e-9)
    assert_allclose(model.filter(X), filtered, atol=1e-9)
    tracker = model.tracker()
    assert_allclose([tracker.update(value) for value in values], filtered, atol=1e-9)
    assert_allclose(tracker.log_likelihood, total, rtol=1e-12)


def test_a_stack_of_starts_equals_each_alone(rng):
    X = np.array([0] * 5 + [6] * 60 + [0] * 200, float)[:, None] + rng.normal(size=(265, 1))
    models = [gaussian([1, 0], [[0.9, 0.1], [back, 1 - back]], [0, 6]) for back in (0.2, 0, 0.1)]
    inner, batch = models[0]._fitted()[0], models[0]._data(X).batch
    each = [model._fitted()[1] for model in models]
    stack = lt.engine.trees.apply(lambda *leaves: np.stack(leaves), *each)
    together = inner.e_step(stack, batch)
    for index, params in enumerate(each):
        alone = lt.engine.trees.flatten(inner.e_step(params, batch))
        assert_allclose(lt.engine.trees.flatten(lt.engine.trees.take(together, index)), alone)


def test_known_states_and_drawn_paths(rng):
    model, X = random_chain(rng, 3, False, 1), rng.normal(size=(4, 1))
    paths, joint = enumerate_paths(model, X)
    joint, labels = np.where(paths[:, 2] == 1, joint, -np.inf), [None, -1, 1, np.nan]
    assert_allclose(model.score(X, labels=labels), logsumexp(joint))
    assert_allclose(model.predict_proba(X, labels=labels), marginals(paths, joint, 3), atol=1e-12)
    drawn = model.sample_paths(X, n_paths=8000, labels=labels, random_state=0)
    shares = np.bincount(drawn @ 3 ** np.arange(4)[::-1], minlength=81) / 8000
    assert_allclose(shares, np.exp(joint - logsumexp(joint)), atol=0.02)
    assert not shares[np.isinf(joint)].any()


def test_an_impossible_sequence_is_named():
    model = lt.CategoricalHMM(2)
    model.startprob_, model.transmat_, model.emissionprob_ = [1, 0], [[0.5, 0.5], [0, 1]], np.eye(2)
    X = [[0], [1], [0], [1]]
    assert model.score(X) == -np.inf
    assert_allclose(model.score(X, [2, 2]), np.log(0.25))
    for method in (model.predict, model.predict_proba, model.filter, model.sample_paths):
        with pytest.raises(ValueError, match="row 2 no probability"):
            method(X)
    tracker = model.tracker()
    tracker.update([[0], [1]])
    with pytest.raises(ValueError, match="no probability"):
        tracker.update(0)
    assert (tracker.n_steps, tracker.update(None).tolist()) == (2, [0, 1])


def test_forecasts_and_imputation(rng):
    model, X = random_chain(rng, 3, False, 3), rng.normal(0, 3, (5, 1))
    padded = np.vstack([X, np.full((2, 1), np.nan)])
    states = marginals(*enumerate_paths(model, padded), 3)[5:]
    ahead, tracker = model.forecast(X, steps=2), model.tracker()
    assert_allclose(ahead.states, states)
    assert_allclose(ahead.expected, states @ model.means_)
    assert_allclose(ahead.uncertainty**2, states @ (1 + model.means_**2) - ahead.expected**2)
    assert_allclose(model.impute(padded), np.vstack([X, ahead.expected]))
    assert_allclose(model.forecast([X[:2], X], steps=2).states[2:], states)
    tracker.update(X)
    assert_allclose(tracker.forecast(2).states, states)


def test_simulation_and_long_run():
    transitions = np.array([[0.9, 0.1, 0], [0.05, 0.8, 0.15], [0.5, 0, 0.5]])
    model = gaussian([0, 1, 0], transitions, [0, 5, 10], 2)
    X, states = model.sample(200_000, random_state=0)
    seen = pd.crosstab(states[:-1], states[1:], normalize="index").to_numpy()
    assert_allclose(seen, transitions, atol=0.01)
    assert_array_equal(seen == 0, transitions == 0)
    assert_allclose((X[:, 0] - 5 * states).std(), 2, rtol=0.01)
    assert (states[0], model.sample(1, currstate=2)[1][0]) == (1, 2)
    assert_allclose(
        model.get_stationary_distribution(), np.linalg.matrix_power(transitions, 999)[0]
    )
    assert_allclose(model.dwell_times(), [10, 5, 2])


@given(st.integers(0, 2**32), st.integers(1, 6))
def test_the_long_run_of_any_chain(seed, k):
    rng = np.random.default_rng(seed)
    odds = rng.random((k, k)) * (rng.random((k, k)) < 0.25)
    odds[np.arange(k), rng.integers(k, size=k)] += 0.3
    model = gaussian(rng.dirichlet(np.ones(k)), odds / odds.sum(axis=1, keepdims=True), np.zeros(k))
    lazy = np.linalg.matrix_power((model.transmat_ + np.eye(k)) / 2, 2**20)
    assert_allclose(model.get_stationary_distribution(), model.startprob_ @ lazy, atol=1e-7)


def test_taking_rows_cuts_sequences():
    batch = Batch(np.zeros((6, 1)), firsts=np.array([1, 0, 0, 1, 0, 0], np.int8))
    assert batch.rows(np.array([1, 2, 3, 5])).firsts.tolist() == [2, 0, 1, 2]
    assert batch.rows(slice(1, 5)).firsts.tolist() == [2, 0, 1, 0]


@pytest.mark.parametrize("k", [2, 4, 7, 9])
def test_long_paths_equal_hmmlearns_and_a_wild_step_blurs_no_other(rng, k):
    models, lengths = (lt.GaussianHMM(k), GaussianHMM(k)), [1, 700, 33, 266]
    start, transitions = rng.dirichlet(np.ones(k)), rng.dirichlet(np.ones(k), k)
    for model in models:
        model.startprob_, model.transmat_ = start, transitions
        model.means_, model.covars_ = np.arange(k)[:, None] * 1.0, np.ones((k, 1))
    X = rng.uniform(0, k, (1000, 1))
    X[300] = 1e3
    (joint, path), expected = (model.decode(X, lengths) for model in models)
    assert joint == pytest.approx(expected[0], rel=1e-12)
    assert_array_equal(path, expected[1])
    X[300] = 1e9
    assert_array_equal(models[0].predict(X, lengths), path)
