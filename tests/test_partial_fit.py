"""Streams, against fits to all of their rows."""

import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

import latentia as lt
from latentia import families
from latentia.engine import trees
from latentia.estimators import online


@pytest.fixture(autouse=True)
def few_first_rows(monkeypatch):
    monkeypatch.setattr(online, "_FIRST_ROWS", 1000)


def clusters(rng, n):
    centres = np.array([[0, 0, 0], [4, 1, 0], [1, 5, 3]])
    return (
        1e6 + rng.normal(size=(n, 3)) @ np.tri(3) + 2 * centres[rng.choice(3, n, p=[0.5, 0.4, 0.1])]
    )


@pytest.mark.parametrize(
    "model",
    [
        lt.GaussianMixture(3),
        lt.GaussianMixture(3, covariance_type="VEI", noise=True),
        lt.BayesianGaussianMixture(n_components=3),
        lt.Mixture(3, families.StudentT(5)),
        lt.KMeans(3),
    ],
    ids=["full", "noise", "bayesian", "student", "kmeans"],
)
def test_one_pass_comes_close_to_the_batch_fit(model, rng):
    X, model = clusters(rng, 30_000), clone(model).set_params(random_state=0)
    X[rng.random(X.shape) < 0.03] = np.nan
    whole, buffer = clone(model).fit(X), np.empty((250, 3))
    for buffer[:] in np.split(X, 120):  # readers reuse their buffers
        model.partial_fit(buffer)
    rows = len(X) if isinstance(model, lt.KMeans) else 1
    assert abs(whole.score(X) - model.score(X)) / rows < 0.01
    assert model.n_samples_seen_ == pytest.approx(len(X), abs=5)
    assert not model._first.rows
    assert (model.labels_ == model.predict(buffer)).all()


@pytest.mark.parametrize(
    "family",
    [families.Gaussian(), families.Gaussian("diag"), families.Regression(0), families.StudentT(4)],
    ids=repr,
)
def test_recentred_statistics_equal_those_taken_there(family, rng):
    X = clusters(rng, 200) - 1e6
    fits = [lt.Mixture(1, family).fit(Z) for Z in (X, X[:50] * [1, 2, 3])]
    (model, old), batch = fits[0]._fitted(), fits[0]._data(X).batch
    new = model.m_step(model.e_step(old, batch.rows(slice(20)))[0], old)
    moved = model.recentre(model.e_step(old, batch)[0], old, new)
    again = model.m_step(moved, new)
    assert_allclose(trees.flatten(again), trees.flatten(old), atol=1e-3)


def test_single_rows_after_a_fit_move_it_by_their_share(rng, tmp_path):
    X = clusters(rng, 3000)
    model = lt.GaussianMixture(1).fit(X[:2990])
    lt.save(model, tmp_path / "model.json")
    loaded = lt.load(tmp_path / "model.json")
    for row in X[2990:]:
        model.partial_fit([row])
        loaded.partial_fit([row])
    assert_allclose(model.means_[0], X.mean(axis=0), rtol=1e-14)
    assert_allclose(model.covariances_[0], np.cov(X.T, bias=True), rtol=1e-9)
    assert_allclose(loaded.covariances_, model.covariances_, atol=0.1)


def test_early_batches_may_bring_categories_and_classes(rng):
    x = rng.normal(size=400) + np.resize([0, 8], 400)
    frame = pd.DataFrame({"x": x, "kind": np.resize(["a", "b"], 400), "class": None})
    frame.loc[120, ["kind", "class"]] = "c", "low"
    model = lt.Mixture(2, random_state=0)
    for start in range(0, 400, 50):
        model.partial_fit(frame[start : start + 50], labels="class")
    assert (model.categories_, model.classes_.tolist()) == ({"kind": ["a", "b", "c"]}, ["low"])


@pytest.mark.parametrize("kind", [lt.Mixture, lt.CategoricalHMM])
def test_new_categories_are_found_without_making_warnings_errors(kind, monkeypatch):
    """A filter would hold for every thread."""
    model, plain, X = kind(1), kind._new_rows, np.resize([0, 1], (40, 1))

    def read_and_warn(self, kept):
        warnings.warn("From elsewhere.", lt.DataWarning, stacklevel=1)
        return plain(self, kept)

    monkeypatch.setattr(kind, "_new_rows", read_and_warn)
    with pytest.warns(lt.DataWarning) as caught:
        model.partial_fit(X).partial_fit(2 * X[:4])
    assert [str(warning.message) for warning in caught] == ["From elsewhere."]
    assert model.blocks_[0].params.probabilities.ravel() * 44 == pytest.approx([22, 20, 2])


def test_a_bad_batch_loses_nothing(rng):
    X = np.column_stack([rng.normal(size=1200), np.ones(1200)])
    with pytest.warns(lt.DataWarning, match="constant"):
        model = lt.GaussianMixture().partial_fit(X)
    for batch, message in [([[0, 2]], "Column 1 added nothing"), ([[np.inf, 1]], "infinity")]:
        with pytest.raises(ValueError, match=message):
            model.partial_fit(batch)
    assert model.n_samples_seen_ == 1200


@pytest.mark.parametrize("kind", [lt.GaussianHMM, lt.HMM, lt.GMMHMM])
def test_batches_of_sequences(kind, rng):
    truth = lt.GaussianHMM(2)
    truth.startprob_, truth.transmat_ = [0.8, 0.2], [[0.9, 0.1], [0.2, 0.8]]
    truth.means_, truth.covars_ = [[0], [3]], [[1], [2]]
    parts = [truth.sample(n, rng)[0] for n in rng.integers(1, 100, 300)]
    model = kind(2, random_state=0)
    for start in range(0, 300, 5):
        model.partial_fit(parts[start : start + 5])
        truth.partial_fit(parts[start : start + 5])
    best = lt.GaussianHMM(2, random_state=0).fit(parts).log_likelihood_
    for streamed in (model, truth):
        assert (best - streamed.score(parts)) / sum(map(len, parts)) < 0.005


@pytest.mark.parametrize("kind", [lt.GaussianMixture, lt.KMeans])
def test_a_cluster_that_comes_late_in_the_first_rows_is_found(kind, rng):
    X, model = rng.normal(np.repeat([0, 9, 18], 250))[:, None], kind(3, random_state=0)
    for batch in np.split(X, 10):
        model.partial_fit(batch)
    assert_array_equal(model.predict(X), np.repeat([0, 1, 2], 250))


def test_first_batches_may_differ_in_form(rng):
    X, model = np.round(clusters(rng, 900)), lt.GaussianMixture(3, random_state=0)
    first, second, third = np.split(X, [50, 300])
    model.partial_fit(pl.DataFrame(first.astype(int), ["a", "b", "c"]))
    model.partial_fit(pl.DataFrame(second[:, ::-1], ["c", "b", "a"]))
    with pytest.raises(ValueError, match="infinity in row 0"):
        model.partial_fit(pl.DataFrame({"a": [np.inf], "b": [0], "c": [0]}))
    model.partial_fit(pd.DataFrame(third[:100], columns=["a", "b", "c"]))
    with pytest.warns(UserWarning, match="matched by position"):
        model.partial_fit(np.vstack([third[100:], X]))
    whole = lt.GaussianMixture(3, random_state=0).fit(np.vstack([X, X]))
    assert_allclose(model.log_likelihood_, whole.log_likelihood_)


def test_a_stream_keeps_its_sequence_column_and_learns_new_starts(rng):
    def batch(states):
        y = rng.normal(2.5 * np.tile(np.repeat(states, 10), 20))
        return pd.DataFrame({"who": np.arange(len(y)) // (10 * len(states)), "y": y})

    model = lt.GaussianHMM(2, random_state=0)
    model.partial_fit(batch([0, 1, 0, 1, 0, 1]), sequence="who")
    model.partial_fit(later := batch([1, 0]))
    assert model.score(later) == model.score(later, sequence="who")
    assert_allclose(model.startprob_, 0.5, atol=0.25)


@pytest.mark.filterwarnings("ignore:The fit is degenerate", "ignore:Left out", "ignore:No step")
@pytest.mark.parametrize("kind", [lt.GaussianMixture, lt.KMeans, lt.Mixture, lt.GaussianHMM])
def test_a_stream_may_begin_with_single_rows(kind, rng):
    X, model = rng.normal(np.resize([0, 9], (2, 100)).T), kind(2, random_state=0)
    X[:3, 1] = np.nan
    with pytest.warns(lt.DataWarning, match="nothing is fitted until more come"):
        model.partial_fit(X[:1])
    with pytest.raises(NotFittedError):
        model.predict(X)
    for row, message in [([np.inf, 0], "infinity"), ([1, 2, 3], "other columns")]:
        with pytest.raises(ValueError, match=message):
            model.partial_fit([row])
    for row in X[1:]:
        model.partial_fit(row[None])
    assert model.n_samples_seen_ == 100
    assert_array_equal([model.predict([row])[0] for row in X], np.resize([0, 1], 100))
