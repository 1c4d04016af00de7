"""Mixed tables: the choice of families, the classifier, the imputer and derived distributions."""

import numpy as np
import oracles
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import integrate, stats
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

import latentia as lt
from latentia import families as F

MEASURES = ["bill_length_mm", "bill_depth_mm", "flipper_length_mm", "body_mass_g"]


def polars(frame):
    return pl.DataFrame({c: [None if pd.isna(v) else v for v in frame[c].tolist()] for c in frame})


@pytest.mark.parametrize("convert", [pd.DataFrame, polars])
def test_families_follow_the_column_types(penguins, rng, convert):
    n = len(penguins)
    table = penguins.assign(
        banded=rng.random(n) < 0.5,
        rating=rng.integers(1, 6, n),
        tag=[f"P-{i}" for i in range(n)],
        nest_id=rng.integers(1e6, size=n),
        serial=np.arange(n) + 500,
        seen=pd.date_range("2020", periods=n),
        day="2020-01-03",
        colony=1,
    )
    model = lt.Mixture(3, random_state=0).fit(convert(table))
    categorical = ["species", "island", "sex", "year", "banded", "rating"]
    assert model.families_ == dict.fromkeys(categorical, "categorical") | dict.fromkeys(
        MEASURES, "gaussian"
    )
    assert model.left_out_ == dict.fromkeys(["tag", "nest_id", "serial"], "identifier") | {
        "seen": "dates",
        "day": "dates",
        "colony": "constant",
    }
    assert "left out: tag (identifier)" in model.summary()
    assert_array_equal(model.predict(convert(table[list(model.families_)[::-1]])), model.labels_)
    drawn = model.sample(50)[0]
    assert type(drawn) is type(convert(table))
    assert set(drawn["sex"]) == {"female", "male"}


def test_the_density_is_the_product_of_the_blocks(penguins):
    table = penguins.dropna()[["flipper_length_mm", "sex", "bill_depth_mm", "year"]]
    model = lt.Mixture(2, {"flipper_length_mm": F.Poisson(), "year": None}, random_state=0).fit(
        table
    )
    counts, depth, sex = (
        model.params_[name,] for name in ("flipper_length_mm", "bill_depth_mm", "sex")
    )
    joint = model.weights_ * stats.poisson.pmf(table[["flipper_length_mm"]], counts.rates[:, 0])
    joint *= stats.norm.pdf(
        table[["bill_depth_mm"]], depth.means[:, 0], depth.covariances.ravel() ** 0.5
    )
    joint *= sex.probabilities[:, 0, (table.sex == "male").to_numpy(int)].T
    assert_allclose(model.score_samples(table), np.log(joint.sum(axis=1)))
    assert model.n_parameters_ == 1 + 2 * (1 + 2 + 1)


def test_measurements_alone_give_the_gaussian_mixture(penguins):
    X = penguins[MEASURES].assign(kilos=penguins.body_mass_g / 1000)
    with pytest.warns(lt.DataWarning, match="'kilos' is a linear function"):
        model = lt.Mixture(3, random_state=0).fit(X)
    assert model.log_likelihood_ == pytest.approx(-5150.688084)


def test_one_odd_cell_never_makes_a_measurement_categorical(penguins):
    table = penguins.astype({"bill_depth_mm": object})
    table.loc[12, "bill_depth_mm"] = "17,6"
    with pytest.raises(ValueError, match="'bill_depth_mm' has '17,6' in row 12"):
        lt.Mixture(2).fit(table)


def test_an_unseen_category_counts_as_missing(penguins):
    model = lt.Mixture(3, random_state=0).fit(penguins)
    with pytest.warns(lt.DataWarning, match="'island'.*'Atlantis'"):
        shares = model.predict_proba(penguins.assign(island="Atlantis"))
    assert_allclose(shares, model.predict_proba(penguins.assign(island=None)))
    with pytest.warns(lt.DataWarning):
        assert (model.impute(penguins.assign(island="Atlantis")).island == "Atlantis").all()


def test_select_on_a_mixed_table(rng):
    z = rng.integers(3, size=900)
    table = pd.DataFrame(
        {f"q{j}": np.where(rng.random(900) < 0.8, z, rng.integers(3, size=900)) for j in range(4)}
    )
    best = lt.select(
        lt.Mixture(random_state=0), table.assign(x=rng.normal(size=900) + z), range(1, 6), "all"
    )
    assert (best.n_components, best.covariance_type) == (3, "EII")


def test_marginals_and_conditionals(penguins):
    X = penguins[MEASURES]
    for model in (
        lt.GaussianMixture(3, random_state=0).fit(X),
        lt.Mixture(3, random_state=0).fit(X),
    ):
        grid = pd.DataFrame({"bill_depth_mm": np.linspace(5, 30, 2001)})
        assert integrate.trapezoid(
            np.exp(model.marginal(["bill_depth_mm"]).score_samples(grid)), grid.bill_depth_mm
        ) == pytest.approx(1)
        given = X.drop(columns="bill_depth_mm").iloc[200].to_dict()
        joint = np.exp(model.score_samples(grid.assign(**given)))
        conditional = model.conditional(given)
        assert_allclose(
            np.exp(conditional.score_samples(grid)),
            joint / integrate.trapezoid(joint, grid.bill_depth_mm),
        )
        mean = np.average(grid.bill_depth_mm, weights=joint)
        assert np.mean(np.asarray(conditional.sample(20_000)[0])) == pytest.approx(mean, abs=0.02)
        with pytest.raises(ValueError, match="no column 'beak'"):
            model.conditional({"beak": 1})


def test_conditioning_on_a_category(penguins):
    given = lt.Mixture(3, random_state=0).fit(penguins).conditional({"species": "Gentoo"})
    assert given.expected()["island"] == "Biscoe"
    assert given.expected()["body_mass_g"] == pytest.approx(5076, rel=0.01)


def test_penguins_with_a_twentieth_of_the_species_known(penguins):
    X, scores = penguins[[*MEASURES, "island", "sex"]], []
    for seed in range(20):
        known = penguins.groupby("species").sample(frac=0.05, random_state=seed).index
        model = lt.MixtureClassifier(random_state=seed).fit(
            X, penguins.species.where(X.index.isin(known))
        )
        scores.append(model.score(X.drop(known), penguins.species.drop(known)))
    print(f"accuracy {np.mean(scores):.4f}")
    assert np.mean(scores) >= 0.97


def test_several_components_per_class(rng):
    corners = rng.integers(4, size=800)
    X, y = np.column_stack(divmod(corners, 2)) * 7 + rng.normal(size=(800, 2)), corners % 3 == 0
    partial = np.where(np.arange(800) < 60, y, -1)
    model = lt.MixtureClassifier(2, random_state=0).fit(X, partial)
    assert model.score(X, y * 1) > 0.99
    assert_array_equal(model.transduction_[:60], y[:60])
    assert list(lt.MixtureClassifier({1: 2}).fit(X, y * 1).component_classes_) == [0, 1, 1]


def test_the_unlabelled_weight(iris, species):
    y = np.where(np.arange(150) % 3 == 0, species, -1)
    alone = lt.MixtureClassifier().fit(iris[y >= 0], y[y >= 0])
    muted = lt.MixtureClassifier(unlabelled_weight=0).fit(iris, y)
    assert_allclose(muted.predict_proba(iris), alone.predict_proba(iris), atol=1e-6)
    half = lt.MixtureClassifier(unlabelled_weight=0.5, random_state=0).fit(iris, y)
    same = lt.GaussianMixture(3, random_state=0).fit(iris, sample_weight=1 + (y >= 0), labels=y)
    assert_allclose(half.predict_proba(iris), same.predict_proba(iris), atol=1e-3)


def test_pipeline_and_grid_search(penguins):
    X = penguins.drop(columns="species").sample(frac=1, random_state=0)
    pipeline = make_pipeline(lt.EMImputer(2, random_state=0), lt.MixtureClassifier(random_state=0))
    grid = {"mixtureclassifier__covariance_type": ["tied", "full"]}
    assert GridSearchCV(pipeline, grid, cv=2).fit(X, penguins.species[X.index]).best_score_ > 0.97


def test_imputation_beats_iterative_imputer_and_its_intervals_cover(penguins):
    truth, errors, covered = penguins[MEASURES].dropna().to_numpy(), [], []
    for seed in range(5):
        X = oracles.punch(np.random.default_rng(seed), truth, 0.2)
        imputer, holes = lt.EMImputer(random_state=seed).fit(X), np.isnan(X)
        fills = imputer.transform(X), IterativeImputer(max_iter=200).fit_transform(X)
        errors.append(
            [np.mean(((fill - truth) / truth.std(axis=0))[holes] ** 2) ** 0.5 for fill in fills]
        )
        low, high = imputer.intervals(X)
        covered.append(((low <= truth) & (truth <= high))[holes].mean())
    print(f"errors {np.mean(errors, axis=0)}, coverage {np.mean(covered):.4f}")
    assert all(ours < theirs for ours, theirs in errors)
    assert 0.92 < np.mean(covered) < 0.98


def test_the_imputer_touches_only_holes(penguins):
    table = penguins.astype(
        {"island": "category", "body_mass_g": "Int64", "bill_depth_mm": "float32"}
    )
    table = table.assign(big=(table.body_mass_g > 4000), note=[f"n{i}" for i in range(344)])
    table.loc[::9, ["island", "species", "note"]] = None
    table.index = table.index[::-1] * 2
    imputer, before = (
        lt.EMImputer(3, covariance_type="tied", random_state=0).fit(table),
        table.copy(),
    )
    for filled in (imputer.transform(table), *imputer.draw(table, 2)):
        assert filled.drop(columns="note").notna().all().all()
        pd.testing.assert_frame_equal(filled.where(table.notna()), table)
    pd.testing.assert_frame_equal(table, before)
    assert (imputer.transform(table).species.to_numpy() == penguins.species).mean() > 0.99
    doubts = imputer.uncertainty(table)
    assert ((doubts > 0) <= table[doubts.columns].isna()).all().all()


def test_the_imputer_keeps_polars_types(penguins):
    table = polars(penguins).cast(
        {"body_mass_g": pl.Int32, "sex": pl.Categorical, "bill_depth_mm": pl.Float32}
    )
    filled = lt.EMImputer(2, random_state=0).fit_transform(table)
    assert filled.schema == table.schema
    assert filled.null_count().sum_horizontal().item() == 0


def test_draws_include_parameter_uncertainty(rng):
    """With 20 values seen, the mean of very many draws varies as the mean of 20 does."""
    X = np.r_[rng.normal(size=20), np.full(600, np.nan)][:, None]
    draws = lt.EMImputer(1, random_state=0).fit(X).draw(X, 60)
    assert np.std([draw[20:].mean() for draw in draws]) == pytest.approx(
        X[:20].std() / 20**0.5, rel=0.3
    )


@pytest.mark.parametrize("unknown", [np.nan, None])
def test_minus_one_and_one_are_two_classes(iris, unknown):
    y = ([-1] * 9 + [unknown] * 41) + ([1] * 9 + [unknown] * 41)
    model = lt.MixtureClassifier(random_state=0).fit(iris[:100], y)
    assert_array_equal(model.predict(iris[:100]), np.repeat([-1, 1], 50))


def test_weights_choose_families_as_repeats_do():
    table = pd.DataFrame({"deaths": range(12), "site": list("abcdefghabcd"), "x": [1, 2, 3] * 4})
    weights = np.arange(12) * 3
    with pytest.warns(lt.DataWarning):  # of the value in the row that weighs nothing
        one = lt.Mixture().fit(table, sample_weight=weights)
    other = lt.Mixture().fit(table.loc[table.index.repeat(weights)])
    assert (one.families_, one.n_parameters_) == (other.families_, other.n_parameters_)
    assert one.log_likelihood_ == pytest.approx(other.log_likelihood_)


def test_codes_are_categories_and_an_index_is_a_measurement(rng):
    codes = rng.integers(20, size=200)
    table = pd.DataFrame({"zip": pd.Categorical(codes + 9000), "pad": [f"{c:05}" for c in codes]})
    model = lt.Mixture().fit(table.assign(heat_index=rng.integers(60, 110, 200)))
    assert list(model.families_.values()) == ["categorical", "categorical", "gaussian"]


def test_imputing_one_row_at_a_time(penguins):
    imputer = lt.EMImputer(2, covariance_type="tied", random_state=0).fit(penguins)
    row, expected = penguins[3:4], imputer.transform(penguins).iloc[3]
    for types in ({"sex": float}, {"sex": object}, {"sex": "category"}, {"body_mass_g": "UInt8"}):
        filled = imputer.transform(row.astype(types))
        assert (filled.sex.item(), filled.notna().all().all()) == (expected.sex, True)
    assert filled.body_mass_g.dtype == "UInt8"
    types = {"sex": pl.String, "body_mass_g": pl.Int32, "bill_depth_mm": pl.Decimal(9, 2)}
    filled = imputer.transform(polars(row).cast(types))
    assert {name: filled.schema[name] for name in types} == types
    assert filled["body_mass_g"].item() == round(expected.body_mass_g)
    assert filled["bill_length_mm"].item() == pytest.approx(expected.bill_length_mm)
