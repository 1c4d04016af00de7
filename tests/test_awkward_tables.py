"""Whatever the table, an estimator gives a valid result or says what is wrong."""

import traceback
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import Phase, given, note, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from subjects import ALL, COUNTING, GAUSSIAN, SYMBOLIC, each, fit, make

import latentia as lt
from latentia.families.structures import ALIASES, CODES

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
few = settings(max_examples=10, phases=[Phase.generate])  # shrinking would take minutes of fits

COUNTS = {
    "few": lambda rng, n: rng.integers(3, size=n),
    "zeros": lambda rng, n: np.zeros(n),
    "rare": lambda rng, n: np.arange(n) == n // 2,
    "counts": lambda rng, n: rng.poisson(rng.choice([1, 30], n)),
    "row numbers": lambda rng, n: np.arange(n),
    "huge": lambda rng, n: rng.poisson(rng.choice([1e3, 1e15], n)),
}
NUMBERS = {
    "clusters": lambda rng, n: rng.normal(rng.choice([0, 8], n)),
    "shares": lambda rng, n: rng.random(n),
    "constant": lambda rng, n: np.full(n, 0.1),
    "last digit": lambda rng, n: 1 + rng.integers(3, size=n) * 2.0**-52,
    "wild": lambda rng, n: np.append(rng.normal(size=n - 1), 1e30),
    "heavy": lambda rng, n: np.exp(12 * rng.normal(size=n)),
    "half zeros": lambda rng, n: rng.exponential(size=n) * (rng.random(n) < 0.5),
    "tiny": lambda rng, n: rng.normal(size=n) * 1e-90,
    "vast": lambda rng, n: rng.normal(size=n) * 1e90,
    "offset": lambda rng, n: rng.normal(1e15, size=n),
} | COUNTS
WORDS = {
    "words": lambda rng, n: rng.choice(np.array(["a", "b", "", "ü", None]), n),
    "flags": lambda rng, n: rng.choice(np.array([True, False, None]), n),
    "names": lambda rng, n: np.array([f"n{row}" for row in range(n)], object),
}
WEIGHTS = {
    "none": lambda rng, n: None,
    "whole": lambda rng, n: rng.integers(4, size=n),
    "uneven": lambda rng, n: np.exp(15 * rng.normal(size=n)),
    "large": lambda rng, n: np.full(n, 1e12),
}
POSITIVE = {name: NUMBERS[name] for name in ("shares", "last digit", "heavy", "offset", "constant")}
FAMILIES = {
    "StudentT": NUMBERS,
    "Gamma": POSITIVE,
    "Exponential": POSITIVE | {"half zeros": NUMBERS["half zeros"]} | COUNTS,
    "Poisson": COUNTS,
    "Bernoulli": {"coins": lambda rng, n: rng.integers(2, size=n), "rare": COUNTS["rare"]},
    "Categorical": COUNTS,
    "Multinomial": COUNTS,
}


@st.composite
def tables(draw, kinds, widest=4, narrowest=1):
    """Rows to fit and other rows to ask about, with their columns of one kind."""
    rng = np.random.default_rng(draw(st.integers(0, 99)))
    names = draw(st.lists(st.sampled_from(list(kinds)), min_size=narrowest, max_size=widest))
    n = draw(st.sampled_from([30, 12, 60, 20, 40, 5, 3, 2, 1]))
    holes, copied = draw(st.sampled_from([0, 0.2, 0.7])), draw(st.booleans())
    columns = {}
    for at, name in enumerate(names):
        values = kinds[name](rng, n + 4)[::-1]
        if name not in WORDS:
            values = np.where(rng.random(n + 4) < holes, np.nan, values)
        columns[f"{name} {at}"] = values
    if copied and len(columns) < widest:
        columns["copy"] = values
    form = draw(st.sampled_from(["pandas", "polars", "array", "float32"]))
    note(f"{form}: {columns}")
    if form == "polars":
        whole = pl.DataFrame({name: values.tolist() for name, values in columns.items()})
    elif form == "pandas" or set(names) & set(WORDS):
        whole = pd.DataFrame(columns)
    else:
        with np.errstate(over="ignore"):
            whole = np.column_stack([*columns.values()]).astype("f4" if form == "float32" else "f8")
    return whole[:n], whole[n:], WEIGHTS[draw(st.sampled_from(list(WEIGHTS)))](rng, n)


@contextmanager
def or_a_clear_error():
    """Lets pass a ValueError that the package raised on purpose, and none from underneath."""
    try:
        yield
    except ValueError as error:
        last = traceback.extract_tb(error.__traceback__)[-1]
        ours = Path(last.filename).is_relative_to(Path(lt.__file__).parent)
        if not (ours and last.line.startswith("raise ")):
            raise


def assert_finite(result, name):
    if isinstance(result, tuple):
        for part in result:
            assert_finite(part, name)
        return
    cells = np.asarray(result, object)
    assert not np.any(pd.isna(cells)), name
    assert not np.isin(cells, [np.inf, -np.inf]).any(), name


def exercise(subject, X, new, weights, k, arguments):
    """Returns whether the table was fitted, and not refused."""
    if weights is not None and "HMM" in subject:
        weights = np.full(len(weights), weights[0])
    # Some of these tables take thousands of iterations, which show nothing that 60 do not.
    arguments |= dict.fromkeys({"n_iter", "max_iter"} & set(make(subject).get_params()), 60)
    if weights is not None and subject != "KMeans":
        arguments["weight_type"] = "sampling" if (weights % 1).any() else "frequency"
    estimator = None
    with or_a_clear_error():
        estimator = fit(subject, X, k, np.arange(2), arguments, sample_weight=weights).estimator
    if estimator is None:
        return False
    model = getattr(estimator, "mixture_", estimator)
    for name, value in vars(model).items():
        if name.endswith("_") and isinstance(value, float | np.ndarray):
            assert_finite(value, name)
    if hasattr(model, "summary"):
        assert model.summary()
        assert_finite(model.sample(9), "sample")
    with TemporaryDirectory() as folder:
        lt.save(model, path := Path(folder, "model.json"))
        scores = [own.score(X, sample_weight=weights) for own in (model, lt.load(path))]
    assert_finite(scores, "score")
    assert scores[1] == pytest.approx(scores[0], rel=1e-6)
    ask(estimator, model, X)
    with or_a_clear_error():
        ask(estimator, model, new)
        if isinstance(new, np.ndarray):
            ask(estimator, model, np.full(new.shape, 1e35, new.dtype))
    return True


def ask(estimator, model, rows):
    if hasattr(estimator, "predict"):
        assert len(estimator.predict(rows)) == len(rows)
    if isinstance(estimator, lt.KMeans):
        assert_finite(estimator.transform(rows), "transform")
        return
    chances = model.predict_proba(rows)
    assert chances.min() >= 0
    assert_allclose(chances.sum(axis=1), 1, rtol=1e-6)
    assert not np.isnan(model.score(rows))
    if isinstance(estimator, lt.EMImputer):
        assert_finite(estimator.uncertainty(rows), "uncertainty")
        assert estimator.draw(rows, 1)[0].shape == rows.shape
    if hasattr(model, "forecast"):
        assert_finite(model.forecast(rows, steps=2)[:3], "forecast")
    filled = model.impute(rows)
    assert filled.shape == rows.shape
    if not getattr(model, "left_out_", None) and not getattr(model, "categories_", None):
        assert_finite(filled, "impute")


def assert_most_are_fitted(attempt):
    """Refusing every table would pass all other checks."""
    outcomes = []

    @few
    @given(data=st.data(), k=st.integers(1, 3))
    def run(data, k):
        outcomes.append(attempt(data, k))

    run()
    assert 2 * sum(outcomes) >= len(outcomes), outcomes


@each(ALL)
def test_every_estimator(subject):
    assert_most_are_fitted(partial(attempt_estimator, subject))


def attempt_estimator(subject, data, k):
    kinds, arguments = COUNTS if subject in COUNTING else NUMBERS, {}
    if subject in ("Mixture", "MixtureClassifier", "EMImputer", "HMM"):
        kinds = kinds | WORDS
    if subject in GAUSSIAN:
        plain = subject.startswith(("Bayesian", "Variational"))
        arguments["covariance_type"] = data.draw(st.sampled_from([*ALIASES, *CODES * (not plain)]))
    drawn = data.draw(tables(kinds, 1 if subject in SYMBOLIC else 4, 1 + ("Multi" in subject)))
    return exercise(subject, *drawn, k, arguments)


def test_kmeans_on_columns_of_any_two_sizes(rng):
    X = rng.normal(size=(30, 2)) * [1e-90, 1e90]
    assert lt.KMeans(1).fit(X).inertia_ == pytest.approx(30 * X[:, 1].var())


def test_a_t_with_a_tiny_df_draws_finite_values(rng):
    model = lt.Mixture(1, lt.families.StudentT(df=1e-3)).fit(rng.normal(size=(30, 1)))
    assert_finite(model.sample(99, random_state=0), "sample")


@each(f"Mixture-{family}" for family in FAMILIES)
def test_every_family(subject):
    kinds = FAMILIES[subject.removeprefix("Mixture-")]
    assert_most_are_fitted(lambda data, k: exercise(subject, *data.draw(tables(kinds, 2)), k, {}))
