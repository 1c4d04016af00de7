import numpy as np
import oracles
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import latentia as lt


def squares(X, centres):
    return np.nansum((X[:, None] - centres) ** 2, axis=2)


@pytest.mark.filterwarnings("ignore::latentia.DataWarning")
@given(
    seed=st.integers(0, 999),
    d=st.sampled_from([1, 2, 7, 8, 9, 33]),
    k=st.sampled_from([1, 2, 5, 19]),
    holes=st.sampled_from([0, 0.3]),
    gap=st.sampled_from([0, 5, 1e6]),
)
def test_a_fit_is_a_fixed_point_of_lloyds_algorithm(seed, d, k, holes, gap):
    """With a gap of 1e6, float32 cannot tell the centres within one blob apart."""
    rng = np.random.default_rng(seed)
    X, weights = oracles.punch(rng, oracles.blobs(rng, 600, d, 2, gap)[0], holes), rng.random(600)
    model = lt.KMeans(k, n_init=1, random_state=seed).fit(X, sample_weight=weights)
    expected = squares(X, model.cluster_centers_)
    assert model.converged_
    assert_allclose(expected[np.arange(600), model.labels_], expected.min(axis=1))
    assert_array_equal(model.predict(X), expected.argmin(axis=1))
    assert_allclose(model.transform(X), np.sqrt(expected))
    assert_allclose(model.inertia_, weights @ expected.min(axis=1))
    for label, centre in enumerate(model.cluster_centers_):
        own = model.labels_ == label
        assert_allclose(weights[own] @ np.nan_to_num(X[own] - centre), 0, atol=1e-6)


def test_empty_clusters_are_moved(iris):
    model = lt.KMeans(4, init=[iris[0], iris[0], iris[0] + 50, iris[0] - 1e30]).fit(iris)
    assert np.bincount(model.labels_, minlength=4).min() > 0
    assert (np.diff(model.history_) >= 0).all()


def test_as_many_clusters_as_distinct_rows():
    X = np.repeat([[0.1], [0.7], [3.3]], [20_000, 5, 1], axis=0)
    model = lt.KMeans(3, random_state=0).fit(X)
    assert_allclose(model.cluster_centers_, [[0.1], [0.7], [3.3]])
    assert model.inertia_ < 1e-20


@pytest.mark.parametrize(
    "init", ["random", lambda X, k, random_state: random_state.permutation(X)[:k]]
)
def test_other_starts(iris, init):
    assert lt.KMeans(3, init=init, random_state=0).fit(iris).inertia_ == pytest.approx(78.8514414)


@pytest.mark.parametrize("k", [3, 13])
def test_a_search_on_a_sample_ends_at_the_means_of_all_rows(rng, k):
    X = oracles.blobs(rng, 160_000, 2, k, gap=9)[0]
    model = lt.KMeans(k, random_state=0).fit(X)
    means = [X[model.labels_ == label].mean(axis=0) for label in range(k)]
    assert_allclose(model.cluster_centers_, means, atol=1e-9)
