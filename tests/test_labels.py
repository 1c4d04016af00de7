import numpy as np
import oracles
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import latentia as lt


def every(step, values, unknown):
    return [value if i % step == 0 else unknown for i, value in enumerate(values)]


@pytest.mark.parametrize(
    "make",
    [
        lambda s: every(10, s, None),
        lambda s: np.array(every(10, s * 1.0, np.nan)),
        lambda s: np.array(every(10, s * 5 + 2, -1)),
        lambda s: every(10, ["abc"[k] for k in s], np.nan),
        lambda s: every(10, ["abc"[k] for k in s], -1),
        lambda s: pd.Series(every(10, ["abc"[k] for k in s], None), dtype="string"),
        lambda s: pd.Series(every(10, ["abc"[k] for k in s], None), dtype="category"),
        lambda s: pd.Series(every(10, s, None), dtype="Int64"),
        lambda s: pl.Series(every(10, ["abc"[k] for k in s], None)),
    ],
)
def test_every_spelling_of_unknown(iris, species, make):
    model = lt.GaussianMixture(3, random_state=0).fit(iris, labels=make(species))
    assert len(model.classes_) == 3
    assert model.log_likelihood_ == pytest.approx(-182.180014)


def test_known_rows_stay_in_their_class(iris, species):
    labels = np.array(every(5, 2 - species, -1))
    labels[0] = 0  # a setosa with the wrong label
    model, known = lt.GaussianMixture(3, random_state=0).fit(iris, labels=labels), labels >= 0
    assert_array_equal(model.labels_[known], labels[known])
    assert_array_equal(model.predict_proba(iris, labels=labels)[known], np.eye(3)[labels[known]])
    assert model.score(iris, labels=labels) * 150 == pytest.approx(model.log_likelihood_)


def test_the_start_is_the_estimate_from_the_labelled_rows(iris, species):
    labels = np.array(every(3, species, -1))
    start = lt.GaussianMixture(3, n_init=1, max_iter=0).fit(iris, labels=labels)
    assert_allclose(start.means_, [iris[labels == k].mean(axis=0) for k in range(3)])
    assert_allclose(start.covariances_, [np.cov(iris[labels == k].T, bias=True) for k in range(3)])


def test_all_labels_give_the_closed_form(iris, species, rng):
    weights = rng.uniform(1, 2, 150)
    model = lt.GaussianMixture(3).fit(iris, labels=species, sample_weight=weights)
    for k in range(3):
        rows, w = iris[species == k], weights[species == k]
        assert_allclose(model.weights_[k], w.sum() / weights.sum())
        assert_allclose(model.covariances_[k], np.cov(rows.T, aweights=w, bias=True))


def test_a_class_without_labels_is_discovered(iris, species):
    labels = np.array(every(10, np.choose(species, [1, -1, 0]), -1))
    model = lt.GaussianMixture(3, random_state=0).fit(iris, labels=labels)
    assert (model.labels_ == np.choose(species, [1, 2, 0])).mean() > 0.95


@pytest.mark.parametrize("n", [300, 100_000])
def test_one_label_per_class_names_the_clusters(rng, n):
    X, states = oracles.blobs(rng, n, 3, 3, gap=8)
    labels = np.full(n, -1)
    labels[[np.argmax(states == k) for k in range(3)]] = [2, 0, 1]
    model = lt.GaussianMixture(3, random_state=0).fit(X, labels=labels)
    assert (model.labels_ == np.choose(states, [2, 0, 1])).mean() > 0.99


def test_penguins_with_few_labels(penguins):
    table = penguins
    for seed in range(5):
        known = table.groupby("species").sample(3, random_state=seed).index
        labels = table.species.where(table.index.isin(known))
        model = lt.GaussianMixture(3, random_state=seed).fit(table.iloc[:, 2:6], labels=labels)
        assert (model.classes_[model.labels_] == table.species).mean() > 0.97


@pytest.mark.parametrize(
    ("k", "arguments", "message"),
    [
        (2, {"labels": [0, 1, 2] * 50}, "labels has 3 classes, but n_components is 2"),
        (4, {"labels": [0, 1, 2] * 50}, "leaves a component without rows"),
        (3, {"labels": [0, 1]}, "labels must have one value per row"),
        (3, {"labels": [0, "a", None] * 50}, "mixes types"),
        (3, {"init_labels": [0, 1] * 75}, "init_labels has 2 groups"),
    ],
)
def test_bad_labels(iris, k, arguments, message):
    with pytest.raises(ValueError, match=message):
        lt.GaussianMixture(k).fit(iris, **arguments)
