"""Each kind of table gives the clean array's result, and comes back as it went in."""

import re
import uuid
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from subjects import ALL, MEASURING, STATES, each, fit, table

import latentia as lt

FILLERS = [
    "GaussianMixture",
    "BayesianGaussianMixture",
    "Mixture",
    "EMImputer",
    "HMM",
    "GaussianHMM",
]
PLANNERS = ["Mixture", "MixtureClassifier", "EMImputer", "HMM"]  # they choose each column's family
LIBRARIES = {"pandas": lambda frame: frame, "polars": pl.from_pandas, "pyarrow": pa.table}
ODD_COLUMNS = {
    "period": (lambda n: pd.period_range("2020-01", periods=n, freq="M"), "dates"),
    "duration": (lambda n: pd.to_timedelta(np.arange(n) % 7, "D"), "dates"),
    "interval": (lambda n: pd.interval_range(0, n), "neither numbers nor text"),
    "uuid": (lambda n: [uuid.UUID(int=7 * row) for row in range(n)], "neither numbers nor text"),
    "list": (lambda n: [[row % 3] for row in range(n)], "neither numbers nor text"),
}


def filled(subject, X):
    estimator = fit(subject, X).estimator
    return estimator.transform(X) if subject == "EMImputer" else estimator.impute(X)


@pytest.fixture
def frame():
    frame = pd.DataFrame(table("Mixture"), columns=["a", "b"])
    frame.loc[[3, 60], "b"] = np.nan
    return frame


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_set_output_keeps_each_column_under_its_name(frame, library):
    expected = lt.EMImputer(2, random_state=0).fit_transform(frame)
    imputer = lt.EMImputer(2, random_state=0).fit(frame)
    shuffled = frame.assign(extra=1.0)[["extra", "b", "a"]]
    with sklearn.config_context(transform_output=library):
        assert_array_equal(imputer.transform(shuffled), expected)
    assert list(imputer.transform(shuffled)) == ["extra", "b", "a"]
    result = imputer.set_output(transform=library).transform(shuffled)
    assert list(result.columns) == ["a", "b"]
    assert_array_equal(result, expected)


@pytest.mark.parametrize("kind", [float, int, object])
@each(FILLERS)
def test_masked_cells_are_filled(subject, kind):
    X = (100 * table(subject)).round()
    X[3, 1] = np.nan
    masked = np.ma.masked_equal(np.nan_to_num(X, nan=-999).astype(kind), -999)
    assert_allclose(np.asarray(filled(subject, masked), float), filled(subject, X))


@pytest.mark.parametrize("library", LIBRARIES)
@each(FILLERS)
def test_large_observed_integers_are_untouched(subject, library, frame, rng):
    large = pd.array(2**60 + 4097 * rng.integers(10**6, size=300), "Int64")
    large[5] = pd.NA
    result = filled(subject, LIBRARIES[library](frame.assign(n=large)))["n"]
    result = result.to_pylist() if library == "pyarrow" else result.to_list()
    assert np.delete(np.array(result, object), 5).tolist() == large.dropna().tolist()
    assert large.min() < result[5] < large.max()


@pytest.mark.parametrize("library", LIBRARIES)
@each(FILLERS)
def test_float16_columns(subject, library, frame):
    halves = LIBRARIES[library](frame.astype("float16"))
    result, expected = (
        filled(subject, halves),
        filled(subject, frame.astype("float16").astype(float)),
    )
    assert np.asarray(result["b"]).dtype == np.float16
    assert_allclose(np.asarray(result["b"]), expected["b"], atol=0.01)


@each(["Mixture", "EMImputer", "HMM"])
def test_arrow_dictionary_columns(subject, frame):
    kinds = np.array(["dry", "wet"], object)[STATES]
    kinds[[0, 55]] = None
    arrow = pa.table(frame).append_column("kind", pa.array(kinds).dictionary_encode())
    result = filled(subject, arrow)
    assert result.schema == arrow.schema
    assert result["kind"].to_pylist() == np.array(["dry", "wet"])[STATES].tolist()


@pytest.mark.parametrize("kind", ODD_COLUMNS)
@each(MEASURING)
def test_columns_that_no_family_takes(subject, kind, frame):
    make, reason = ODD_COLUMNS[kind]
    odd = frame.assign(odd=make(300))
    if subject in PLANNERS:
        fitted = fit(subject, odd)
        assert fitted.model.left_out_ == {"odd": reason}
        assert fitted.objective == fit(subject, frame).objective
    else:
        with pytest.raises(ValueError, match="'odd'"):
            fit(subject, odd)


@each(MEASURING)
def test_dates_in_arrays_are_never_numbers(subject, frame):
    days = np.datetime64("2020-01-01") + np.arange(300) % 50
    records = np.rec.fromarrays([frame.a, frame.b, days], names="a,b,day")
    with pytest.raises(ValueError, match="dates"):
        fit(subject, days[:, None])
    if subject in PLANNERS:
        assert fit(subject, records).model.left_out_ == {"day": "dates"}
    else:
        with pytest.raises(ValueError, match="'day'"):
            fit(subject, records)


@each(FILLERS)
def test_a_record_array_comes_back_as_one(subject, frame):
    result = filled(subject, frame.to_records(index=False))
    assert_allclose(result.b, filled(subject, frame).b)


@pytest.mark.parametrize("library", LIBRARIES)
@each(["Mixture", "HMM"])
def test_ordered_categories_keep_their_order(subject, library, frame, rng, reloaded):
    order = ["low", "medium", "high"]
    grades = pd.Categorical.from_codes(STATES + rng.integers(2, size=300), order, ordered=True)
    X = LIBRARIES[library](frame.assign(grade=grades))
    if library == "polars":
        X = X.with_columns(pl.col("grade").cast(pl.String).cast(pl.Enum(order)))
    model = fit(subject, X).model
    for own in (model, reloaded(model)):
        assert own.categories_["grade"] == order
        drawn = own.sample(50, random_state=0)[0]["grade"]
        if library != "pyarrow":
            assert list(drawn.dtype.categories) == order
            assert library == "polars" or drawn.dtype.ordered


@pytest.mark.parametrize("kind", [pd.Series, pl.Series])
@each(ALL, but=["MultinomialHMM"])
def test_a_series_is_one_column(subject, kind):
    X = table(subject)[:, :1]
    fitted, expected = fit(subject, kind(X[:, 0])), fit(subject, X)
    assert fitted.objective == pytest.approx(expected.objective)
    assert_array_equal(fitted.model.predict(kind(X[:, 0])), expected.model.predict(X))


@each(FILLERS)
def test_a_filled_series_is_a_series(subject, frame):
    series = frame.b.set_axis(frame.index + 7)
    pd.testing.assert_series_equal(filled(subject, series), filled(subject, series.to_frame()).b)


def test_assigned_weights_take_effect(frame, reloaded):
    model = lt.Mixture(2, random_state=0).fit(frame)
    model.weights_ = [0.1, 0.9]
    blank = pd.DataFrame({"a": [np.nan], "b": [np.nan]})
    for own in (model, reloaded(model)):
        assert_allclose(own.predict_proba(blank), [[0.1, 0.9]])
    model.weights_ = [0.5, 0.6]
    with pytest.raises(ValueError, match=r"weights_ must not be negative, and must sum to 1"):
        model.predict(frame)
    with pytest.raises(AttributeError):
        model.params_ = None


def test_kmeans_takes_weights_by_position(iris, rng):
    weights, model = rng.random(150) ** 8, lt.KMeans(3, random_state=0)
    expected = model.fit(iris, None, weights).labels_, model.transform(iris)
    assert_array_equal(model.fit_predict(iris, None, weights), expected[0])
    assert_array_equal(model.fit_transform(iris, None, weights), expected[1])


def test_the_doubts_about_a_series_keep_its_index(frame):
    series = frame.b.set_axis(frame.index + 7)
    doubts = lt.EMImputer(1).fit(series).uncertainty(series)
    assert list(doubts.index[doubts.b > 0]) == [10, 67]


def test_other_libraries_are_reached_through_stable_names():
    for path in Path(lt.__file__).parent.rglob("*.py"):
        text = path.read_text(encoding="utf-8")
        assert not re.search(r"(import|from) narwhals(?!\.stable)", text), path
        is_private = re.search(r"sklearn[\w.]*\._|_validate_params|_sklearn_output", text)
        assert not is_private or path.match("estimators/base.py"), path
