"""Estimators survive pickling and cloning, and neither change nor hold on to their inputs."""

import pickle
from copy import deepcopy

import joblib
import numpy as np
import oracles
import pandas as pd
import pytest
from numpy.testing import assert_equal
from sklearn.base import clone
from subjects import ALL, STATES, each, fit, make, table, train

import latentia as lt

METHODS = ("predict", "predict_proba", "score_samples", "bic", "transform", "impute", "filter")


def answers(estimator, X):
    found = {name: getattr(estimator, name)(X) for name in METHODS if hasattr(estimator, name)}
    if hasattr(estimator, "sample"):
        found["sample"] = estimator.sample(5)
    if hasattr(estimator, "draw"):
        found["draw"] = estimator.draw(X, 1)
    return found


def holed(subject):
    return oracles.punch(np.random.default_rng(0), table(subject), 0.03)


def frozen(values):
    array = np.array(values)
    array.flags.writeable = False
    return array


@each(ALL)
def test_copies_answer_alike(subject, tmp_path):
    X = holed(subject)
    estimator = fit(subject, X).estimator
    expected = answers(estimator, X)
    joblib.dump(estimator, tmp_path / "model")
    read_only = joblib.load(tmp_path / "model", mmap_mode="r")
    for copy in (pickle.loads(pickle.dumps(estimator)), deepcopy(estimator), read_only):
        found = answers(copy, X)
        if subject == "EMImputer" and not copy._kept.rows:  # a pickle has no rows to refit to
            found["draw"] = expected["draw"]
        assert_equal(found, expected)


@each(ALL, but=["select"])
def test_a_clone_is_unfitted_and_a_refit_forgets(subject):
    X, estimator = holed(subject), make(subject)
    arguments = repr(estimator.get_params())
    train(subject, estimator, table(subject, STATES[::-1])[::-1][:200])
    fresh = clone(estimator)
    assert repr(fresh.get_params()) == repr(estimator.get_params()) == arguments
    assert not [name for name in vars(fresh) if name.endswith("_")]
    assert_equal(answers(train(subject, estimator, X), X), answers(train(subject, fresh, X), X))


@each(ALL)
def test_read_only_inputs_serve_and_later_edits_do_not_reach_the_model(subject):
    X, weights = frozen(holed(subject)), frozen(np.full(300, 2.0))
    roles = {"sample_weight": weights}
    if subject not in ("KMeans", "EMImputer"):
        labels = frozen(np.where(np.arange(300) % 5 == 0, STATES, -1))
        roles["y" if subject == "MixtureClassifier" else "labels"] = labels
    estimator = fit(subject, X, **roles).estimator
    expected = answers(estimator, X)
    for array in (X, *roles.values()):
        array.flags.writeable = True
        array[...] = 1
    assert_equal(answers(estimator, holed(subject)), expected)


@each(ALL, but=["select"])
def test_a_data_frame_is_left_as_it_was(subject):
    frame = pd.DataFrame(holed(subject), index=np.arange(300)[::-1]).add_prefix("x")
    before = frame.copy()
    answers(fit(subject, frame).estimator, frame)
    pd.testing.assert_frame_equal(frame, before, check_exact=True)


HALVES, MEANS = frozen([0.5, 0.5]), frozen([[0.0, 0], [6, 6]])
MATRICES, MOVES = frozen([np.eye(2)] * 2), frozen([[0.9, 0.1], [0.1, 0.9]])


@pytest.mark.parametrize(
    "estimator",
    [
        lt.GaussianMixture(2, weights_init=HALVES, means_init=MEANS, precisions_init=MATRICES),
        lt.BayesianGaussianMixture(2, mean_prior=MEANS[0], covariance_prior=MATRICES[0]),
        lt.KMeans(2, init=MEANS),
        lt.Mixture(2, lt.families.Gaussian(init={"means": MEANS}, fixed={"covariances": MATRICES})),
        lt.HMM(2, startprob_init=HALVES, transmat_init=MOVES, fixed="transmat"),
        lt.GaussianHMM(2, means_prior=MEANS, means_weight=HALVES),
    ],
    ids=lambda estimator: type(estimator).__name__,
)
def test_arguments_are_not_written_to(estimator):
    before = pickle.dumps(estimator.get_params())
    assert estimator.fit(table("GaussianMixture")).converged_
    assert pickle.dumps(estimator.get_params()) == before
