"""A fitted model keeps summaries of its training rows, and a pickle never has the rows."""

import copy
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from subjects import ALL, COUNTING, MEASURING, SYMBOLIC, each, fit, make, table

import latentia as lt
from latentia import families


def leaked(thing, X):
    """How many values are in its pickle, besides those that a saved model lists for each column."""
    content, values = pickle.dumps(thing), np.unique(X[np.isfinite(X)])
    found = [value for value in values if value.tobytes() in content]
    return len(np.setdiff1d(found, np.sort(X, axis=0)[len(X) // 2 - 1 : len(X) // 2 + 1]))


def distinctive(subject):
    """Counts are made large, so that their bytes do not turn up by chance."""
    X = table(subject)
    if subject in COUNTING:
        return 1.0 * np.random.default_rng(3).poisson(1e7 * (1 + (X > 10)))
    return X


@each(ALL, but=SYMBOLIC)
def test_a_pickle_has_no_training_values(subject):
    X = distinctive(subject)
    fitted = fit(subject, X)
    assert leaked(X, X) > 500
    assert leaked(fitted.estimator, X) == 0
    assert_array_equal(pickle.loads(pickle.dumps(fitted.model)).predict(X), fitted.model.predict(X))


@each(SYMBOLIC)
def test_a_pickle_of_symbols_has_no_sequence_of_them(subject):
    X = table(subject)
    assert X[:12].tobytes() not in pickle.dumps(fit(subject, X).estimator)


@pytest.mark.parametrize(
    "family",
    [families.StudentT(), families.Gamma(), families.Exponential(), families.Regression(0)],
    ids=repr,
)
@pytest.mark.parametrize("estimator", [lt.Mixture, lt.HMM])
def test_no_family_keeps_rows(estimator, family):
    X = 10 + table("Mixture", d=3)
    model = estimator(2, family, n_init=1, tol=1e-4, random_state=0).fit(X)
    assert leaked(model, X) == leaked(family, X) == leaked(model.blocks_[0].family, X) == 0
    assert not np.isin(model.blocks_[0].family.block.rows, X).any()


def test_what_is_derived_from_a_model_has_no_rows():
    X = table("Mixture")
    frame = pd.DataFrame(X, columns=["a", "b"])
    mixture, chain = (kind(2, random_state=0).fit(frame) for kind in (lt.Mixture, lt.HMM))
    derived = mixture.standard_errors(frame), mixture.marginal(["a"]), chain.tracker()
    assert leaked((mixture, derived), X) == 0


@each(MEASURING, but=[*("MixtureClassifier", "EMImputer", "select", "VariationalGaussianHMM")])
def test_the_start_of_a_stream_stays_out_of_a_pickle(subject):
    X, model = table(subject), make(subject)
    if not hasattr(model, "partial_fit"):
        pytest.skip("It has no stream.")
    model.partial_fit(X[:200]).partial_fit(X[200:250])
    assert leaked(model, X[:250]) <= 2  # the medians of the first batch
    restored, copied = pickle.loads(pickle.dumps(model)), copy.deepcopy(model)
    for own in (model, restored, copied):
        own.partial_fit(X[250:])
    assert copied.score(X) == model.score(X)
    assert restored.score(X) == pytest.approx(model.score(X), rel=0.02)


def test_an_unpickled_imputer_draws_as_a_loaded_one(reloaded):
    X = table("EMImputer")
    X[::7, 0] = np.nan
    imputer = lt.EMImputer(2, random_state=0).fit(X)
    assert_array_equal(copy.deepcopy(imputer).draw(X), imputer.draw(X))
    assert_allclose(pickle.loads(pickle.dumps(imputer)).draw(X), reloaded(imputer).draw(X))
