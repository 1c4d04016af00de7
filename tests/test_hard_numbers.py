"""Inputs on which EM libraries go wrong: each case on every estimator, under default settings."""

import re
from functools import cache

import numpy as np
import oracles
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logsumexp
from scipy.stats import poisson
from sklearn.metrics import adjusted_rand_score
from subjects import (
    ALL,
    COUNTING,
    GAUSSIAN,
    MEASURING,
    STATES,
    SYMBOLIC,
    VARIATIONAL,
    each,
    fit,
    structures,
    table,
)

import latentia as lt
from latentia.families.structures import CODES

UNIT_FREE = ["EEI", "VEI", "EVI", "VVI", "EEE", "VEE", "EVV", "VVV"]
SIMPLER = structures(oracles.TYPES[1:]) + structures(oracles.TYPES[1:], "BayesianGaussianMixture")
DIAGONAL = ["GaussianHMM", "GMMHMM"]  # by default


@cache
def plain(subject):
    fitted = fit(subject, table(subject))
    assert not fitted.said
    assert agreement(fitted) == 1
    return fitted


def agreement(fitted, states=STATES, rows=slice(None)):
    return adjusted_rand_score(states[rows], fitted.labels[: len(states)][rows])


def best(X, sizes=range(1, 6)):
    return lt.select(lt.GaussianMixture(random_state=0), X, sizes, "all")


@pytest.fixture
def Y():
    return table("GaussianMixture", d=1)


# Units and origins


@pytest.mark.parametrize("factors", [1e-6, 1e6, (1e-6, 1e6)], ids=str)
@each(MEASURING + SIMPLER[3:])
def test_units(subject, factors):
    if np.ndim(factors) and subject.endswith(("KMeans", "spherical")):
        factors = 1e-60  # these compare columns, so all must change alike
    scaled, expected = fit(subject, table(subject) * factors), plain(subject)
    assert not scaled.said
    assert_array_equal(scaled.labels, expected.labels)
    assert_allclose(scaled.means / factors, expected.means, atol=1e-4)
    assert_allclose(scaled.deviations / factors, expected.deviations, rtol=1e-4)


@each(structures(CODES))
def test_extreme_units_on_overlapping_clusters(subject, iris):
    expected = fit(subject, iris, 3)
    for factor in (1e-60, 1e60):
        scaled = fit(subject, iris * factor, 3)
        assert not scaled.said
        assert_array_equal(scaled.labels, expected.labels)
        covariances = scaled.model.covariances_ / factor**2
        assert_allclose(covariances, expected.model.covariances_, rtol=1e-3, atol=1e-5)


@each(structures(UNIT_FREE))
def test_units_of_single_columns_with_holes(subject, iris, rng):
    X, factors = oracles.punch(rng, iris, 0.1), np.array([1e-6, 1, 1e6, 3])
    expected, scaled = fit(subject, X, 3), fit(subject, X * factors, 3)
    assert not scaled.said
    assert_array_equal(scaled.labels, expected.labels)
    assert_allclose(scaled.means / factors, expected.means, rtol=1e-4)


@each(structures(["EEV", "VEV", "EVE", "VVE"]))
def test_unit_bound_structures_climb_on_very_different_scales(subject, penguins):
    assert fit(subject, penguins.iloc[:, 2:6] * [1, 1, 1, 1e5], 3).model.converged_


@pytest.mark.parametrize(("offset", "dtype", "error"), [(1.7e9, "f8", 1e-5), (2e4, "f4", 1e-3)])
@each(MEASURING + SIMPLER)
def test_a_large_offset(subject, offset, dtype, error):
    moved = fit(subject, (table(subject) + offset).astype(dtype))
    assert not moved.said
    assert_allclose(moved.deviations, plain(subject).deviations, rtol=error)


@pytest.mark.parametrize("rate", [1e8, 1e13])
@each(["Mixture-Poisson", "PoissonHMM"])
def test_huge_counts(subject, rate, rng):
    rates = rate + 2.5 * np.sqrt(rate) * STATES
    fitted = fit(subject, rng.poisson(np.column_stack([rates, np.full(300, 7 * rate)])))
    assert not fitted.said
    assert np.diff(fitted.model.history_).min(initial=0) > -1e-7
    assert_allclose((fitted.model.params_.rates[:, 0] - rate) / np.sqrt(rate), [0, 2.5], atol=0.4)


def test_counts_past_the_integers_can_be_drawn():
    drawn = lt.Mixture(1, lt.families.Poisson()).fit([[1e20, 3]] * 2).sample(4000, 0)[0]
    assert_allclose(drawn.var(axis=0), [1e20, 3], rtol=0.1)


def test_categories_past_the_integers_can_be_drawn():
    model = lt.Mixture().fit(pl.DataFrame({"code": [1e40, 2.0] * 5}))
    assert set(model.sample(50, 0)[0]["code"]) == {1e40, 2}


def test_large_and_small_counts_have_scipys_density(rng):
    X = oracles.punch(rng, rng.poisson([[3, 1e5], [4e5, 1e5]] * 50), 0.1)
    model = fit("Mixture-Poisson", X).model
    X = np.vstack([X, [[1e6, 0]]])
    joint = np.nansum(poisson.logpmf(X[:, None], model.params_.rates), axis=-1)
    assert_allclose(model.score_samples(X), logsumexp(joint, 1, model.weights_), atol=1e-8)


# Widths


@pytest.mark.parametrize("sd", [1e-4, 1e-7])
@each(MEASURING + SIMPLER)
def test_tight_clusters_keep_their_width(subject, sd, rng):
    fitted = fit(subject, rng.normal(STATES[:, None], sd, (300, 2)))
    assert fitted.model.converged_
    assert_allclose(fitted.deviations, np.full((2, 2), sd), rtol=0.2)


@pytest.mark.parametrize("n", [500, 50_000])
def test_the_floor_leaves_a_rare_indicator_alone(rng, n):
    X = np.column_stack([rng.normal(size=n), np.arange(n) == 17])
    assert_allclose(lt.GaussianMixture().fit(X).covariances_[0], np.cov(X.T, bias=True), rtol=1e-9)


# Columns that add nothing


@pytest.mark.parametrize("factor", [1e-6, 1e6])
@each(GAUSSIAN)
def test_constant_and_copied_columns_decide_nothing(subject, factor):
    X = pd.DataFrame(table(subject) * factor, columns=["a", "b"])
    padded = fit(subject, X.assign(one=7.3 * factor, twice=2.2 * X.b + factor))
    assert "'twice' is a linear function of 'b'" in padded.said
    left_out = getattr(padded.model, "left_out_", {})
    assert "'one' is constant" in padded.said or left_out == {"one": "constant"}
    assert_array_equal(padded.labels, plain(subject).labels)
    assert padded.objective + 600 * np.log(factor) == pytest.approx(plain(subject).objective)


@each(["KMeans", "Mixture-Poisson", "PoissonHMM", "MultinomialHMM"])
def test_a_column_of_zeros_is_harmless_where_it_has_no_variance_to_fit(subject):
    padded = fit(subject, np.column_stack([table(subject), np.zeros(300)]))
    assert_array_equal(padded.labels, plain(subject).labels)
    assert padded.objective == pytest.approx(plain(subject).objective)


@each(structures([*oracles.TYPES, "VEV"]))
def test_redundant_columns_with_holes_are_still_described(subject, iris, rng):
    X = pd.DataFrame(oracles.punch(rng, iris, 0.1), columns=list("abcd"))
    padded = X.assign(one=7.3, twice=2.2 * X.b + 1)
    model, expected = fit(subject, padded, 3).model, fit(subject, X, 3).model
    assert_array_equal(model.labels_, expected.labels_)
    assert model.bic(padded) == pytest.approx(expected.bic(X))
    assert_allclose(model.means_[:, 5], 2.2 * model.means_[:, 1] + 1)
    assert np.isfinite(model.precisions_).all()
    assert_allclose(model.impute(padded).twice, 2.2 * model.impute(padded).b + 1)


def test_a_total_column_does_not_decide_k(iris):
    with pytest.warns(lt.DataWarning, match="column 4 is a linear function of 0, 1, 3"):
        padded = best(np.column_stack([iris, iris @ [1, 1, 0, 1]]).astype(np.float32))
    assert_array_equal(padded.labels_, best(iris).labels_)


def test_a_copy_fills_the_holes_of_its_original(iris):
    X = np.column_stack([iris, 3 * iris[:, 0]])
    X[:20, 0] = X[20:40, 4] = np.nan
    fitted = fit("GaussianMixture", X, 3)
    assert fitted.objective == pytest.approx(fit("GaussianMixture", iris, 3).objective)
    assert_allclose(fitted.model.impute(X)[:, 0], iris[:, 0])


def test_a_rounded_conversion_is_not_a_collapse(rng):
    kilos = (rng.normal(size=400) * 4 + np.arange(400) % 2 * 30 + 55).round(1)
    assert not fit("GaussianMixture", np.column_stack([kilos, (kilos * 2.20462).round(1)])).said


@pytest.mark.parametrize("factor", [1e-6, 1e6])
@each([*MEASURING, "BayesianGaussianMixture-tied", "BayesianGaussianMixture-diag"], but=["select"])
def test_more_columns_than_rows(subject, factor):
    states = np.arange(20) // 10
    X = oracles.blobs(np.random.default_rng(0), 20, 24, 1)[0] + 3 * states[:, None]
    X *= factor
    fitted = fit(subject, X, states=states)
    assert agreement(fitted, states) == 1
    assert np.isfinite(fitted.model.score(X))
    matrices = ["GaussianMixture", "Mixture", "MixtureClassifier", "HMM"]
    if subject in matrices + VARIATIONAL:
        assert "cannot show the correlations of columns 0, 1" in fitted.said
        assert fitted.model.status_ == "converged"
    if subject in matrices:
        unshrunk = fit(subject, X, states=states, arguments={"prior": 0})
        assert "needs 25 or more for columns 0, 1" in unshrunk.said
        assert unshrunk.model.status_ == "degenerate"


def test_more_columns_than_rows_do_not_decide_k():
    states = np.arange(20) // 10
    assert_array_equal(best(table("select", states, d=24), range(1, 4)).labels_, states)


# Repeated values


@each(GAUSSIAN)
def test_a_few_equal_rows_make_no_spike(subject, Y, rng):
    X = np.insert(Y, rng.choice(np.flatnonzero(STATES == 0), 25), 0.37, axis=0)
    fitted = fit(subject, X, states=(X[:, 0] > 3).astype(int))
    assert not fitted.said
    assert fitted.deviations.min() > 0.5


@each(["BayesianGaussianMixture", "VariationalGaussianHMM"])
def test_a_point_mass_in_one_column_does_not_merge_the_clusters(subject, rng):
    X = table(subject)
    X[rng.choice(np.flatnonzero(STATES == 0), 70, replace=False), 0] = 0
    labels = fit(subject, X).labels
    assert not set(labels[STATES == 0]) & set(labels[STATES == 1])


def test_a_narrow_cluster_and_a_distant_heap_are_no_spikes(Y, rng):
    X = np.vstack([Y, rng.normal(0, 0.05, (150, 1)), np.full((40, 1), -99)])
    fitted = fit("BayesianGaussianMixture", X, 4)
    assert not fitted.said
    assert_allclose(fitted.means[:, 0], [-99, 0, 0, 6], atol=0.3)


@each(GAUSSIAN)
def test_a_coarse_grid_makes_no_spike(subject):
    fitted = fit(subject, table(subject).round() / 4)  # whole numbers might be categories
    assert not fitted.said
    assert_allclose(fitted.deviations, np.full((2, 2), 0.26), rtol=0.2)


@pytest.mark.parametrize("spoil", [np.round, lambda Y: np.vstack([Y, np.full((25, 1), 0.37)])])
def test_no_spike_wins_among_all_structures(Y, spoil):
    chosen = best(spoil(Y))
    assert chosen.converged_
    assert np.sqrt(chosen.covariances_).min() > 0.05


@pytest.mark.parametrize("seed", range(3))
def test_a_small_reg_covar_does_not_let_a_spike_win(iris, seed):
    model = lt.GaussianMixture(3, reg_covar=1e-6, random_state=seed).fit(iris)
    assert model.log_likelihood_ == pytest.approx(-180.1855, abs=1e-3)


def test_repeats_do_not_prop_up_a_component_on_three_points(rng):
    X = oracles.blobs(rng, 300, 2, 3)[0]
    fitted = fit("GaussianMixture", X, 5, sample_weight=rng.integers(1, 10, 300))
    assert np.bincount(fitted.labels).min() > 4


@pytest.mark.parametrize("seed", range(3))
def test_a_tiny_table_does_not_get_a_component_per_row(seed):
    assert best(np.random.default_rng(seed).normal(size=(10, 2)), range(1, 10)).n_components < 4


# A wild value


@each(MEASURING + structures(CODES) + ["BayesianGaussianMixture-tied", "PoissonHMM"])
def test_a_wild_value_is_named(subject):
    for columns in [[1], [0, 1]][: 1 + ("-" in subject)]:
        X = table(subject)
        X[41, columns] = 1e8
        fitted = fit(subject, X)
        assert "1e+08 in row 41" in fitted.said
        assert np.isfinite(fitted.model.score(X))
        if subject.startswith(tuple(VARIATIONAL)):  # which have a component to spare
            assert agreement(fitted, rows=np.arange(300) != 41) == 1


@each([*structures(oracles.TYPES), "select"])
def test_noise_takes_the_wild_value(subject, Y):
    Y[41] = 1e8
    fitted = fit(subject, Y, arguments={"noise": True})
    assert not fitted.said
    assert list(np.flatnonzero(fitted.labels == -1)) == [41]
    assert_allclose(fitted.means[:, 0], [0, 6], atol=0.3)


@each(f"{name}-StudentT" for name in ("Mixture", "MixtureClassifier", "HMM"))
def test_the_t_family_shrugs_off_the_wild_value(subject, Y):
    Y[41] = 1e8
    fitted = fit(subject, Y)
    assert not fitted.said
    assert_allclose(fitted.means[:, 0], [0, 6], atol=0.3)


# Maxima that are hard to reach


def needles(rng, states, d):
    X = rng.normal(size=(len(states), d)) * 10
    X[:, 0] = rng.normal(states, 0.1)
    return X @ np.linalg.qr(rng.normal(size=(d, d)))[0]


@each(f"{name}-full" if name in DIAGONAL else name for name in GAUSSIAN)
def test_long_thin_parallel_clusters(subject, rng):
    assert agreement(fit(subject, needles(rng, STATES, 2))) == 1


@pytest.mark.parametrize("holes", [0, 0.05])
@pytest.mark.parametrize(("d", "k"), [(2, 4), (6, 3)])
def test_many_parallel_clusters(rng, d, k, holes):
    states = rng.integers(k, size=600)
    X = oracles.punch(rng, needles(rng, states, d), holes)
    assert agreement(fit("GaussianMixture", X, k), states, ~np.isnan(X).any(axis=1)) > 0.98


@each(GAUSSIAN)
def test_a_slow_fit_reaches_its_optimum(subject, rng):
    states = (rng.random(2000) < 0.2).astype(int)
    X = rng.normal(2.5 * states)[:, None]
    found = fit(subject, X, 2 - (subject in VARIATIONAL), states).model
    patient = type(found)(**found.get_params()).set_params(accelerate=False, tol=1e-10)
    if subject == "MixtureClassifier":
        patient.fit(X, labels=np.where(np.arange(2000) % 5 == 0, states, -1))
    else:
        patient.fit(X, init_labels=X[:, 0] > 1.5)
    assert found.converged_
    assert found.history_[-1] > patient.history_[-1] - 1e-4


def test_equal_means_start_a_scale_mixture(rng):
    X = rng.normal(size=(2000, 1)) * np.repeat([1, 5], 1000)[:, None]
    model = lt.GaussianMixture(2, means_init=[[0], [0]], fixed=["means"], random_state=0).fit(X)
    assert_allclose(model.covariances_.ravel() ** 0.5, [1, 5], rtol=0.1)


@pytest.mark.parametrize("seed", [1, 2])
@each(structures(["full", "diag"]))
def test_a_cluster_that_lacks_a_column_is_kept(subject, seed):
    X, states = oracles.blobs(np.random.default_rng(seed), 300, 2, 3, gap=9)
    X[states == 0, 0] = np.nan
    fitted = fit(subject, X, 3)
    assert re.search("no values are observed for component . in column 0", fitted.said)
    assert agreement(fitted, states) > 0.93


# Bad input, and rows with nothing in them


def spoilt(X, row, value):
    return X.assign(b=X.b.mask(X.index >= row, value))


BAD = {
    "infinity": (lambda X, w: (spoilt(X, 7, np.inf), w), "'b' has infinity in row 7"),
    "huge": (lambda X, w: (spoilt(X, 3, -1e200), w), "'b' has a value beyond .* in row 3"),
    "all NaN": (lambda X, w: (X.assign(b=np.nan), w), "missing in column 'b'"),
    "all None": (lambda X, w: (X.assign(b=None), w), "missing in column 'b'"),
    "no rows": (lambda X, w: (X[:0], None), "no rows"),
    "negative weight": (lambda X, w: (X, w - 2 * (X.index >= 5)), "sample_weight.*-1.0 in row 5"),
    "NaN weight": (lambda X, w: (X, np.where(X.index == 2, np.nan, w)), "sample_weight.*row 2"),
    "too few weights": (lambda X, w: (X, w[1:]), "sample_weight must have (one|a) value"),
    "no weight": (lambda X, w: (X, 0 * w), "sample_weight is zero for all rows"),
}


def frame(subject):
    X = table(subject)
    return pd.DataFrame(X, columns=["b", "a"][: X.shape[1]])


@pytest.mark.parametrize("case", BAD)
@each(ALL)
def test_bad_input_is_named(subject, case):
    (X, weights), message = BAD[case][0](frame(subject), np.ones(300)), BAD[case][1]
    if subject in SYMBOLIC and case == "infinity":
        message = "Symbols go from 0 to .*row 7"  # of the only column
    with pytest.raises(ValueError, match=message):
        fit(subject, X, sample_weight=weights)


@each(MEASURING)
def test_a_column_too_small_to_square_is_named(subject):
    with pytest.raises(ValueError, match="'b' varies by less"):
        fit(subject, frame(subject) * [1e-200, 1])


@each(MEASURING)
def test_a_stray_word_among_numbers_is_named(subject):
    with pytest.raises(ValueError, match=r"not numeric: 'b'|'b' has 'x' in row 298"):
        fit(subject, spoilt(frame(subject).astype(object), 298, "x"))


@pytest.mark.parametrize("count", [-1, 2.5])
@each([*COUNTING, "MixtureClassifier-Poisson", "EMImputer-Poisson"])
def test_a_count_that_is_none_is_named(subject, count):
    with pytest.raises(ValueError, match=f"'b' has {count} in row 4, but .* whole numbers"):
        fit(subject, spoilt(frame("PoissonHMM" if "-" in subject else subject), 4, count))


@each([*MEASURING, "Mixture-Poisson"], but=["select"])
def test_more_components_than_distinct_rows(subject):
    X = table(subject)[[0, 1, 50] * 2000]
    size = "n_clusters" if subject == "KMeans" else "n_components"
    with pytest.raises(ValueError, match=rf"{size}=\d is more than the number of distinct rows"):
        fit(subject, X, states=np.array([0, 0, 1]), arguments={size: 4})


@each(["GaussianMixture", "KMeans"])
def test_rows_without_weight_are_not_distinct_rows(subject):
    with pytest.raises(ValueError, match=r"n_\w+=3 is more than"):
        fit(subject, table(subject), 3, sample_weight=np.arange(300) < 2)


@each(ALL + SIMPLER[:3], but=["KMeans"])
def test_an_empty_row_says_nothing(subject):
    X = table(subject)
    empty = np.full((1, X.shape[1]), np.nan)
    fitted = fit(subject, np.vstack([X, empty]), states=np.append(STATES, -1))
    model = fitted.model
    # A variational chain's bound also pays for the move into the gap.
    slack = 0.1 if subject.startswith("Variational") else 1e-5
    assert fitted.objective == pytest.approx(plain(subject).objective, abs=slack)
    assert model.score(empty) == pytest.approx(0, abs=1e-12)
    prior = model.startprob_ if hasattr(model, "startprob_") else model.weights_
    assert_allclose(model.predict_proba(empty)[0], prior, atol=1e-12)


def test_an_empty_row_moves_no_centre():
    fitted = fit("KMeans", np.vstack([table("KMeans"), [np.nan, np.nan]]))
    assert_allclose(fitted.means, plain("KMeans").means)
    assert fitted.objective == pytest.approx(plain("KMeans").objective)
