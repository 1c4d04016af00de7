"""A new row that breaks a constant or an exact relation of the training data scores lowest."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from subjects import GAUSSIAN, STATES, each, fit, table

import latentia as lt

pytestmark = pytest.mark.filterwarnings("ignore::latentia.DataWarning")
BREAKS = [[0, 0, 0.5, 0], [0, 0, 1e6, 0], [0, 0, 0, 0.01], [0, 0, 0, -999]]


def related(X):
    """With a multiple of the first column, and a constant."""
    return np.column_stack([X, 3 * X[:, 0], np.full(len(X), 2.5)])


def row_scores(model, X):
    return np.array([model.score(row[None]) for row in X])


@each(GAUSSIAN)
def test_a_broken_row_scores_below_every_training_row(subject, reloaded):
    X = related(table(subject))
    model = fit(subject, X).model
    typical = related(np.zeros((4, 2)))
    # A chain is sure to begin in the first state, so a row of the other would not compare.
    lowest = row_scores(model, X[STATES == 0]).min()
    for own in (model, reloaded(model)):
        scores = row_scores(own, typical + BREAKS)
        assert np.isfinite(scores).all()
        assert scores.max() < lowest < row_scores(own, typical).min()
        assert scores[1] < scores[0]
        assert scores[3] < scores[2]
        assert_array_equal(own.predict(typical + BREAKS), own.predict(typical))


@pytest.mark.parametrize("estimator", [lt.GaussianMixture, lt.Mixture])
def test_a_total_is_a_relation(estimator, rng):
    frame = pd.DataFrame(rng.normal(50, 5, (500, 2)), columns=["a", "b"]).eval("total = a + b")
    model = estimator(2, random_state=0).fit(frame)
    new = pd.DataFrame({"total": [100, 100.1, np.nan], "a": 50.0, "b": 50.0})
    kept, broken, unknown = model.score_samples(new)
    assert broken < model.score_samples(frame).min()
    assert kept == unknown


def test_rounding_to_float32_breaks_nothing():
    X = related(table("GaussianMixture") * 0.37)
    model = lt.GaussianMixture(2, random_state=0).fit(X)
    assert_allclose(model.score_samples(X.astype("f4")), model.score_samples(X), atol=1e-4)


def test_a_constant_that_a_mixture_leaves_out_is_a_relation_too():
    frame = pd.DataFrame(table("Mixture"), columns=["a", "b"]).assign(errors=0)
    model = lt.Mixture(2, random_state=0).fit(frame)
    assert model.score_samples(frame.assign(errors=3)).max() < model.score_samples(frame).min()
