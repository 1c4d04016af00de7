import numpy as np
import oracles
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import adjusted_rand_score

import latentia as lt

ESTIMATORS = [lt.GaussianMixture, lt.KMeans]


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_seeds_agree_on_the_optimum_and_its_order(iris, estimator):
    fits = [estimator(3, random_state=seed).fit(iris) for seed in range(6)]
    for fit in fits:
        assert_array_equal(fit.labels_, fits[0].labels_)
        assert 1 < fit.n_best_starts_ <= fit.n_starts_


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_a_grid_of_many_clusters_is_found(rng, estimator):
    states = rng.integers(25, size=2500)
    X = np.column_stack(divmod(states, 5)) * 8 + rng.normal(size=(2500, 2))
    assert adjusted_rand_score(states, estimator(25, random_state=0).fit(X).labels_) > 0.995


@pytest.mark.parametrize("estimator", ESTIMATORS)
@pytest.mark.parametrize(("d", "size"), [(2, 12), (6, 40)])
def test_a_small_distant_cluster_survives_subsampling(rng, estimator, d, size):
    X = oracles.blobs(rng, 300_000, d, 3, gap=10)[0]
    X[-size:] = rng.normal(size=(size, d)) - 300
    labels = estimator(4, random_state=0).fit(X).labels_
    assert list(np.flatnonzero(labels == 0)) == list(range(len(X) - size, len(X)))


def test_large_data_ends_at_the_optimum(rng):
    X, states = oracles.blobs(rng, 60_000, 4, 5, gap=3.5)
    order = states.argsort()
    truth = lt.GaussianMixture(5).fit(X, init_labels=states)
    found = lt.GaussianMixture(5, random_state=0).fit(X[order])
    assert found.log_likelihood_ > truth.log_likelihood_ - 0.01


def test_a_single_row_is_named_as_an_outlier(rng):
    X = np.append(rng.normal(size=50), 1e3)[:, None]
    with pytest.warns(lt.DataWarning, match="Component 1 holds only row 50. One row is an outlier"):
        assert lt.GaussianMixture(2, random_state=0).fit(X).converged_
    with pytest.warns(ConvergenceWarning, match="degenerate"):
        model = lt.GaussianMixture(2, prior=0, random_state=0).fit(X)
    assert (model.status_, model.converged_) == ("degenerate", False)
    assert model.message_ in model.summary()


def test_a_handful_inside_another_component_is_spurious(rng):
    X, start = rng.normal(size=(150, 2)), 1 * (np.arange(150) < 4)
    X[:4, 1] = X[:4, 0] + 1e-4 * X[:4, 1]  # four rows that happen to lie near one line
    with pytest.warns(ConvergenceWarning, match="component 1 holds .* too few to be more than"):
        spurious = lt.GaussianMixture(2, prior=0).fit(X, init_labels=start)
    searched = lt.GaussianMixture(2, prior=0, random_state=0).fit(X)
    assert (spurious.converged_, searched.converged_) == (False, True)
    assert searched.weights_.min() * 150 > 7


def test_a_mean_far_from_all_rows_is_reported(iris):
    with pytest.warns(ConvergenceWarning, match="component 1 holds 0 rows"):
        model = lt.GaussianMixture(2, means_init=[iris[0], iris[0] + 1e3]).fit(iris)
    assert np.isfinite(model.score(iris))


def test_noise_has_the_uniform_density_of_the_observed_columns(rng):
    X = np.vstack([oracles.blobs(rng, 900, 2, 2)[0], rng.uniform(-30, 30, (100, 2))])
    X = oracles.punch(rng, X, 0.05)
    model = lt.GaussianMixture(2, noise=True, random_state=0).fit(X)
    assert model.noise_weight_ == pytest.approx(0.1, abs=0.015)
    assert model.n_parameters_ == 12
    ranges = np.where(np.isnan(X), 1, np.nanmax(X, axis=0) - np.nanmin(X, axis=0))
    joint = np.exp(oracles.log_joint(X, model.weights_, model.means_, model.covariances_))
    joint = np.column_stack([joint, model.noise_weight_ / ranges.prod(axis=1)])
    assert_allclose(model.score_samples(X), np.log(joint.sum(axis=1)), atol=1e-12)
    assert_allclose(model.predict_proba(X), joint / joint.sum(axis=1, keepdims=True), atol=1e-12)
    drawn, states = model.sample(20_000)
    assert drawn[states == -1].std() == pytest.approx(60 / 12**0.5, rel=0.06)


@pytest.mark.parametrize(
    ("estimator", "k"), [(lt.GaussianMixture, 40), (lt.KMeans, 40), (lt.KMeans, 130)]
)
def test_each_of_many_clusters_gets_one_component(rng, estimator, k):
    states = np.arange(60 * k) % k
    X = rng.normal(size=(len(states), 2)) + 11 * np.column_stack(np.divmod(states, 10))
    assert adjusted_rand_score(states, estimator(k, random_state=0).fit(X).labels_) == 1


def test_a_low_iteration_limit_leaves_room_to_converge(rng):
    X = oracles.blobs(rng, 600, 2, 3, gap=20)[0]
    assert lt.GaussianMixture(3, max_iter=10, random_state=0).fit(X).converged_


def test_many_clusters_with_holes_and_a_tiny_distant_one(rng):
    means = np.vstack([rng.normal(size=(13, 4)) * 6, np.full(4, 60)])
    states = np.where(np.arange(160_000) % 13_001 == 0, 13, rng.integers(13, size=160_000))
    X = oracles.punch(rng, means[states] + rng.normal(size=(len(states), 4)), 0.1)
    best = lt.KMeans(14, init=means).fit(X).inertia_
    assert lt.KMeans(14, random_state=0).fit(X).inertia_ < 1.001 * best


def test_a_class_with_no_rows_near_its_mean(rng):
    states = rng.integers(16, size=3000)
    X = rng.normal(size=(16, 5))[states] * 6 + rng.normal(size=(3000, 5))
    y = np.where(np.arange(3000) < 200, states % 2, -1)
    assert lt.MixtureClassifier(8, random_state=0).fit(X, y).score(X, states % 2) > 0.99


@pytest.mark.parametrize(("n", "seed"), [(20_000, 0), (20_000, 1), (400_000, 2)])
@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_two_tiny_far_clusters_among_many_rows(estimator, n, seed):
    rng = np.random.default_rng(seed)
    states = rng.permutation(np.repeat([0, 1, 2], [n, 6, 6]))
    X = rng.normal(size=(len(states), 3)) + n / 200 * np.eye(3, k=-1)[states]
    assert adjusted_rand_score(states, estimator(3, random_state=seed).fit(X).labels_) == 1


def test_each_of_many_levels_gets_one_state(rng):
    states = rng.permutation(np.arange(400) % 26).repeat(10)
    model = lt.GaussianHMM(26, random_state=0).fit(rng.normal(3.0 * states)[:, None])
    assert_allclose(model.means_[:, 0], 3 * np.arange(26), atol=0.4)


@pytest.mark.parametrize("estimator", [lt.CategoricalHMM, lt.VariationalCategoricalHMM])
def test_states_with_large_alphabets_are_found(estimator, rng):
    states = np.arange(3000) // 25 % 2
    X = (rng.integers(300, size=3000) + 300 * states)[:, None]
    assert adjusted_rand_score(states, estimator(2, random_state=0).fit(X).labels_) > 0.95


def test_nearly_constant_columns_do_not_decide_the_starts(rng):
    X, states = oracles.blobs(rng, 600, 4, 3, gap=12)
    borders = 5.0 * (rng.random((600, 40)) < 0.01)
    model = lt.GaussianMixture(3, covariance_type="tied", random_state=0)
    assert adjusted_rand_score(states, model.fit_predict(np.hstack([X, borders]))) > 0.95


@pytest.mark.parametrize("recipe", ["kmeans", "k-means++"])
def test_a_named_recipe_measures_in_the_columns_own_units(recipe, rng):
    X = np.column_stack([rng.uniform(0, 1000, 400), rng.normal(np.arange(400) % 2, 0.05)])
    start = lt.GaussianMixture(2, init_params=recipe, n_init=1, max_iter=0, random_state=0).fit(X)
    assert np.ptp(start.means_[:, 0]) > 400
    assert np.ptp(start.means_[:, 1]) < 0.2
