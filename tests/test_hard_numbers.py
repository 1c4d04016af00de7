"""Inputs on which EM libraries go wrong, under default settings."""

import numpy as np
import oracles
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import adjusted_rand_score

import latentia as lt
from latentia.families.structures import CODES

UNIT_FREE = ["EEI", "VEI", "EVI", "VVI", "EEE", "VEE", "EVV", "VVV"]


def mixture(k=2, kind="full", **arguments):
    return lt.GaussianMixture(k, covariance_type=kind, random_state=0, **arguments)


def any_estimator(kind, k=2):
    return lt.KMeans(k, random_state=0) if kind == "kmeans" else mixture(k, kind)


def best(X, kinds="all"):
    return lt.select(mixture(), X, range(1, 6), kinds)


@pytest.fixture
def Y(rng):
    return (rng.normal(size=300) + 6 * (np.arange(300) // 30 % 2))[:, None]


@pytest.mark.parametrize("factor", [1e-60, 1e-6, 1e6, 1e60])
@pytest.mark.parametrize("kind", [*CODES, "kmeans"])
def test_rescaling_everything(iris, kind, factor):
    plain, scaled = any_estimator(kind, 3).fit(iris), any_estimator(kind, 3).fit(iris * factor)
    assert_array_equal(scaled.labels_, plain.labels_)
    if kind == "kmeans":
        assert_allclose(scaled.inertia_, plain.inertia_ * factor**2)
    else:
        assert_allclose(scaled.covariances_ / factor**2, plain.covariances_, rtol=1e-3, atol=1e-5)


@pytest.mark.parametrize("holes", [0, 0.1])
@pytest.mark.parametrize("kind", UNIT_FREE)
def test_rescaling_single_columns(iris, rng, kind, holes):
    X, factors = oracles.punch(rng, iris, holes), np.array([1e-6, 1, 1e6, 3])
    plain, scaled = mixture(3, kind).fit(X), mixture(3, kind).fit(X * factors)
    assert_array_equal(scaled.labels_, plain.labels_)
    assert_allclose(scaled.means_ / factors, plain.means_, rtol=1e-4)


@pytest.mark.parametrize(("offset", "dtype", "error"), [(1.7e9, "f8", 1e-6), (2e4, "f4", 1e-3)])
@pytest.mark.parametrize("kind", [*oracles.TYPES, "kmeans"])
def test_a_large_offset(Y, kind, offset, dtype, error):
    X = np.column_stack([Y, np.roll(Y, 60)])
    plain, moved = any_estimator(kind).fit(X), any_estimator(kind).fit((X + offset).astype(dtype))
    spread = "inertia_" if kind == "kmeans" else "covariances_"
    assert moved.converged_
    assert_allclose(getattr(moved, spread), getattr(plain, spread), rtol=error, atol=error)


@pytest.mark.filterwarnings("ignore::latentia.DataWarning")
@pytest.mark.parametrize("sd", [1e-4, 1e-7])
@pytest.mark.parametrize("kind", oracles.TYPES)
def test_tight_clusters_keep_their_width(rng, kind, sd):
    X = rng.normal(size=(400, 2)) * sd + (np.arange(400) % 2)[:, None]
    model = mixture(2, kind).fit(X)
    assert_allclose(oracles.matrices(model).diagonal(axis1=1, axis2=2) ** 0.5, sd, rtol=0.15)


@pytest.mark.parametrize("n", [500, 50_000])
def test_the_floor_leaves_a_rare_indicator_alone(rng, n):
    X = np.column_stack([rng.normal(size=n), np.arange(n) == 17])
    assert_allclose(mixture(1).fit(X).covariances_[0], np.cov(X.T, bias=True), rtol=1e-9)


@pytest.mark.parametrize("factor", [1e-6, 1, 1e6])
@pytest.mark.parametrize("holes", [0, 0.1])
@pytest.mark.parametrize("kind", [*oracles.TYPES, "VEV"])
def test_constant_and_copied_columns_decide_nothing(iris, rng, kind, holes, factor):
    plain = pd.DataFrame(oracles.punch(rng, iris, holes) * factor, columns=list("abcd"))
    padded = plain.assign(one=7.3 * factor, twice=2.2 * plain.b + factor)
    with pytest.warns(
        lt.DataWarning, match="'one' is constant.*'twice' is a linear function of 'b'"
    ):
        model = mixture(3, kind).fit(padded)
    expected = mixture(3, kind).fit(plain)
    assert_array_equal(model.labels_, expected.labels_)
    assert model.bic(padded) == pytest.approx(expected.bic(plain))
    assert_allclose(model.means_[:, 5], 2.2 * model.means_[:, 1] + factor)
    assert np.isfinite(model.precisions_).all()
    assert_allclose(model.impute(padded).twice, 2.2 * model.impute(padded).b + factor)


def test_a_total_column_does_not_decide_k(iris):
    with pytest.warns(lt.DataWarning, match="column 4 is a linear function of 0, 1, 3"):
        padded = best(np.column_stack([iris, iris @ [1, 1, 0, 1]]).astype(np.float32))
    assert_array_equal(padded.labels_, best(iris).labels_)


def test_a_copy_fills_the_holes_of_its_original(iris, rng):
    X = np.column_stack([iris, 3 * iris[:, 0]])
    X[:20, 0] = X[20:40, 4] = np.nan
    with pytest.warns(lt.DataWarning):
        model = mixture(3).fit(X)
    assert model.log_likelihood_ == pytest.approx(mixture(3).fit(iris).log_likelihood_)
    assert_allclose(model.impute(X)[:, 0], iris[:, 0])


def test_a_rounded_conversion_is_not_a_collapse(rng):
    kilos = (rng.normal(size=400) * 4 + np.arange(400) % 2 * 30 + 55).round(1)
    assert mixture().fit(np.column_stack([kilos, (kilos * 2.20462).round(1)])).converged_


@pytest.mark.parametrize("factor", [1e-6, 1, 1e6])
def test_more_columns_than_rows(rng, factor):
    X, states = oracles.blobs(rng, 30, 60, 2, gap=20)
    with pytest.warns(ConvergenceWarning, match="needs 61 or more for columns 0, 1"):
        model = mixture().fit(X * factor)
    assert model.status_ == "degenerate"
    assert np.isfinite(model.score(X * factor))
    for fitted in (model, mixture(2, "diag").fit(X * factor), best(X * factor)):
        assert adjusted_rand_score(states, fitted.labels_) == 1


@pytest.mark.parametrize("spoil", [np.round, lambda Y: np.vstack([Y, np.full((25, 1), 0.37)])])
def test_no_spike_wins(Y, spoil):
    X = spoil(Y)
    assert np.sqrt(mixture().fit(X).covariances_).min() > 0.7
    chosen = best(X)
    assert chosen.converged_
    assert np.sqrt(chosen.covariances_).min() > 0.05


def test_a_coarse_grid_does_not_decide_k(rng):
    X = rng.normal(size=(600, 2)) + 5 * rng.integers(2, size=(600, 1))
    assert best(X.round()).n_components == 2


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("kind", [*CODES, "kmeans"])
@pytest.mark.parametrize("columns", [[1], [0, 1]])
def test_a_wild_value_is_named(rng, kind, columns):
    X = oracles.blobs(rng, 300, 2, 2)[0]
    X[41, columns] = 1e8
    with pytest.warns(lt.DataWarning, match=r"1e\+08 in row 41"):
        model = any_estimator(kind).fit(X)
    assert np.isfinite(model.score(X))


@pytest.mark.parametrize("kind", oracles.TYPES)
def test_noise_takes_the_wild_value(Y, kind):
    Y[41] = 1e8
    model = mixture(2, kind, noise=True).fit(Y)
    assert list(np.flatnonzero(model.labels_ == -1)) == [41]
    assert_allclose(model.means_[:, 0], [0, 6], atol=0.3)


@pytest.mark.parametrize("holes", [0, 0.05])
@pytest.mark.parametrize(("d", "k"), [(2, 2), (2, 4), (6, 3)])
def test_long_thin_parallel_clusters(rng, d, k, holes):
    states = rng.integers(k, size=600)
    X = rng.normal(size=(600, d)) * 10
    X[:, 0] = states + rng.normal(size=600) * 0.1
    X = oracles.punch(rng, X @ np.linalg.qr(rng.normal(size=(d, d)))[0], holes)
    whole = ~np.isnan(X).any(axis=1)
    assert adjusted_rand_score(states[whole], mixture(k).fit(X).labels_[whole]) > 0.98


def test_a_slow_fit_reaches_its_optimum(rng):
    X = (rng.normal(size=2000) + 2.5 * (rng.random(2000) < 0.2))[:, None]
    patient = mixture(means_init=[[0], [2.5]], accelerate=False, tol=1e-13).fit(X)
    assert patient.n_iter_ > 300
    assert mixture().fit(X).log_likelihood_ > patient.log_likelihood_ - 1e-5


@pytest.mark.parametrize("kind", ["full", "kmeans"])
@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda X, w: (X.assign(b=X.b.mask(X.index >= 7, np.inf)), w), "'b' has infinity in row 7"),
        (lambda X, w: (X.assign(b=X.b.mask(X.index == 3, -1e200)), w), "'b' has a value beyond"),
        (lambda X, w: (X.assign(b=X.b * 1e-200), w), "'b' varies by less"),
        (lambda X, w: (X.assign(b=np.nan), w), "missing in column 'b'"),
        (lambda X, w: (X.assign(b=None), w), "missing in column 'b'"),
        (lambda X, w: (X.assign(b="x"), w), "not numeric: 'b'"),
        (lambda X, w: (X[:0], None), "no rows"),
        (lambda X, w: (X, np.where(X.index >= 5, -1, w)), "sample_weight.*-1.0 in row 5"),
        (lambda X, w: (X, np.where(X.index == 2, np.nan, w)), "sample_weight.*nan in row 2"),
        (lambda X, w: (X, w[1:]), "sample_weight must have one value per row"),
        (lambda X, w: (X.iloc[[0, 1] * 9000], None), r"n_\w+=3 is more than .* distinct rows.* 2"),
        (lambda X, w: (X, w * (X.index < 2)), r"n_\w+=3 is more than"),
    ],
)
def test_bad_input_is_named(rng, kind, change, message):
    X, weights = change(pd.DataFrame(rng.normal(size=(20, 2)), columns=["a", "b"]), np.ones(20))
    with pytest.raises(ValueError, match=message):
        any_estimator(kind, 3).fit(X, sample_weight=weights)


@pytest.mark.parametrize("kind", oracles.TYPES)
def test_an_empty_row_says_nothing(iris, kind):
    empty = np.full((1, 4), np.nan)
    model = mixture(3, kind).fit(np.vstack([iris, empty]))
    assert model.log_likelihood_ == pytest.approx(mixture(3, kind).fit(iris).log_likelihood_)
    assert_allclose(model.score_samples(empty), 0, atol=1e-12)
    assert_allclose(model.predict_proba(empty)[0], model.weights_)


@pytest.mark.parametrize("seed", range(3))
def test_a_small_reg_covar_does_not_let_a_spike_win(iris, seed):
    model = lt.GaussianMixture(3, reg_covar=1e-6, random_state=seed).fit(iris)
    assert model.log_likelihood_ == pytest.approx(-180.1855, abs=1e-3)


def test_repeats_do_not_prop_up_a_component_on_three_points(rng):
    X = oracles.blobs(rng, 300, 2, 3)[0]
    model = mixture(5).fit(X, sample_weight=rng.integers(1, 10, 300))
    assert np.bincount(model.labels_).min() > 4


@pytest.mark.parametrize("kind", ["full", "diag"])
@pytest.mark.parametrize("seed", range(3))
def test_a_cluster_that_lacks_a_column_is_kept(kind, seed):
    X, states = oracles.blobs(np.random.default_rng(seed), 300, 2, 3, gap=9)
    X[states == 0, 0] = np.nan
    with pytest.warns(lt.DataWarning, match="no values are observed for component . in column 0"):
        model = mixture(3, kind).fit(X)
    assert adjusted_rand_score(states, model.labels_) > 0.93


def test_equal_means_start_a_scale_mixture(rng):
    X = rng.normal(size=(2000, 1)) * np.repeat([1, 5], 1000)[:, None]
    model = mixture(means_init=[[0], [0]], fixed=["means"]).fit(X)
    assert_allclose(model.covariances_.ravel() ** 0.5, [1, 5], rtol=0.1)


def test_relative_weights_do_not_change_bic(iris):
    model = mixture(3).fit(iris)
    for size in (1 / 150, 1234.5):
        assert model.bic(iris, np.full(150, size)) == pytest.approx(model.bic(iris))


@pytest.mark.parametrize("seed", range(3))
def test_a_tiny_table_does_not_get_a_component_per_row(seed):
    X = np.random.default_rng(seed).normal(size=(10, 2))
    assert lt.select(mixture(), X, range(1, 10), "all").n_components < 4


@pytest.mark.parametrize("kind", ["EEV", "VEV", "EVE", "VVE"])
def test_unit_bound_structures_climb_on_very_different_scales(penguins, kind):
    assert mixture(3, kind).fit(penguins.iloc[:, 2:6] * [1, 1, 1, 1e5]).converged_
