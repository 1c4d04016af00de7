from copy import copy

import numpy as np
import oracles
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, stats
from scipy.special import logsumexp
from sklearn.metrics import adjusted_rand_score

import latentia as lt
from latentia import families as F
from latentia.testing import check_family


def two(low, high, z):
    return np.where(z[:, None], high, low)


def line(rng, z):
    x = rng.normal(size=(len(z), 2))
    return np.column_stack(
        [x[:, 0], np.where(z, 9 + x[:, 0], -x[:, 1]) + rng.normal(size=len(z)) / 2, x[:, 1]]
    )


def heavy(rng, z):
    return (
        rng.normal(size=(len(z), 3)) @ np.tri(3) / np.sqrt(rng.chisquare(5, (len(z), 1)) / 5)
        + 12 * z[:, None]
    )


CASES = {
    "bernoulli": (F.Bernoulli(), lambda r, z: r.binomial(1, two([0.1] * 8, 0.9, z))),
    "binomial": (F.Binomial([10, 30]), lambda r, z: r.binomial([10, 30], two([0.2, 0.1], 0.7, z))),
    "categorical": (
        F.Categorical(),
        lambda r, z: r.binomial([1, 2, 3] * 2, two([0.15] * 6, 0.85, z)),
    ),
    "multinomial": (
        F.Multinomial(),
        lambda r, z: r.multinomial(40, two([0.6, 0.2, 0.1, 0.1], [0.1, 0.1, 0.3, 0.5], z)),
    ),
    "poisson": (F.Poisson(), lambda r, z: r.poisson(two([2, 30], [15, 9], z))),
    "exponential": (F.Exponential(), lambda r, z: r.exponential(two([1, 90, 1], [70, 1, 99], z))),
    "gamma": (F.Gamma(), lambda r, z: r.gamma(two([3, 40], [30, 5], z))),
    "gaussian": (
        F.Gaussian(),
        lambda r, z: r.normal(size=(len(z), 3)) @ np.tri(3) + 8 * z[:, None],
    ),
    "student": (F.StudentT(), heavy),
    "diagonal student": (F.StudentT(4, "diag"), heavy),
    "regression": (F.Regression(1), line),
}
each_family = pytest.mark.parametrize("name", CASES)


def make(name, rng, n=500, holes=0):
    z = rng.random(n) < 0.4
    return CASES[name][0], oracles.punch(rng, CASES[name][1](rng, z) * 1.0, holes), z


def mixture(k, family, **arguments):
    return lt.Mixture(k, family, random_state=0, **arguments)


@each_family
@pytest.mark.parametrize("holes", [0, 0.1])
def test_the_battery(rng, name, holes):
    family, X, _ = make(name, rng, holes=holes)
    check_family(family, X)


@each_family
@pytest.mark.parametrize("n", [400, 20_000])
def test_default_fit_with_holes(rng, name, n):
    family, X, z = make(name, rng, n, 0.05)
    model, whole = mixture(2, family).fit(X), ~np.isnan(X).any(axis=1)
    assert model.converged_
    assert adjusted_rand_score(z[whole], model.labels_[whole]) > 0.9
    assert model.log_likelihood_ == pytest.approx(model.score(X) * n)
    assert_array_equal(model.labels_, model.predict(X))
    assert np.isfinite(model.impute(X)).all()
    assert_allclose(model.predict_proba(X[:1] * np.nan)[0], model.weights_)
    assert_allclose(model.score_samples(X[:1] * np.nan), 0, atol=1e-12)
    assert family.name in model.summary()


@each_family
def test_labels_and_weights(rng, name):
    family, X, z = make(name, rng, 300)
    labels, weights = np.where(np.arange(300) % 9 == 0, 1 - z, -1), rng.integers(1, 4, 300)
    one = mixture(2, family).fit(X, sample_weight=weights, labels=labels)
    other = mixture(2, family).fit(X.repeat(weights, axis=0), labels=labels.repeat(weights))
    assert one.log_likelihood_ == pytest.approx(other.log_likelihood_)
    assert (one.labels_ == 1 - z).mean() > 0.96


@each_family
def test_draws_have_the_conditional_moments(rng, name):
    family, X, _ = make(name, rng)
    model = mixture(2, family).fit(X)
    given = model.conditional({j: value for j, value in enumerate(X[0]) if j != 1})
    draws, row = given.sample(40_000)[0][:, 0], np.where(np.arange(X.shape[1]) == 1, np.nan, X[:1])
    imputer = lt.EMImputer(2, family, covariance_type="full", random_state=0).fit(X)
    doubt = imputer.uncertainty(row)[0, 1]
    if name == "categorical":
        assert (draws != given.expected()[1]).mean() == pytest.approx(doubt, abs=0.01)
    else:
        assert draws.mean() == pytest.approx(given.expected()[1], abs=0.03 * draws.std())
        assert draws.std() == pytest.approx(doubt, rel=0.1)


def test_one_component_is_the_plain_estimate(rng):
    def fit(name, column=slice(None)):
        family, X, _ = make(name, rng)
        model = mixture(1, family).fit(X[:, column])
        return X[:, column], model.params_, model.score_samples(X[:, column])

    X, params, scores = fit("poisson")
    assert_allclose(scores, stats.poisson.logpmf(X, X.mean(axis=0)).sum(axis=1))
    X, params, scores = fit("bernoulli")
    assert_allclose(scores, stats.bernoulli.logpmf(X, X.mean(axis=0)).sum(axis=1))
    X, params, scores = fit("binomial")
    assert_allclose(scores, stats.binom.logpmf(X, [10, 30], X.mean(axis=0) / [10, 30]).sum(axis=1))
    X, params, scores = fit("multinomial")
    assert_allclose(scores, stats.multinomial.logpmf(X, 40, X.mean(axis=0) / 40))
    X, params, scores = fit("exponential")
    assert_allclose(scores, stats.expon.logpdf(X, scale=X.mean(axis=0)).sum(axis=1))
    X, params, scores = fit("categorical", [2])
    assert_allclose(params.probabilities[0, 0], np.bincount(X[:, 0].astype(int)) / 500)
    X, params, scores = fit("gamma", [0])
    assert_allclose(scores, stats.gamma.logpdf(X[:, 0], *stats.gamma.fit(X[:, 0], floc=0)))
    X, params, scores = fit("regression")
    design = np.column_stack([np.ones(500), X[:, [0, 2]]])
    solution, (squares,), *_ = np.linalg.lstsq(design, X[:, 1])
    assert_allclose(params.coefficients[0], solution)
    assert_allclose(scores, stats.norm.logpdf(X[:, 1], design @ solution, np.sqrt(squares / 500)))


def test_student_with_holes_is_at_the_maximum_of_scipys_density(rng):
    X = oracles.punch(rng, heavy(rng, np.zeros(300))[:, :2], 0.2)
    model = mixture(1, F.StudentT(), tol=1e-12).fit(X)

    def loss(v):
        scale, seen = np.array([[v[2], v[3]], [v[3], v[4]]]), ~np.isnan(X)
        return -sum(
            stats.multivariate_t.logpdf(
                X[(seen == p).all(axis=1)][:, p], v[:2][p], scale[p][:, p], v[5]
            ).sum()
            for p in np.array([[1, 1], [1, 0], [0, 1]], bool)
        )

    found = np.r_[
        model.params_.means[0], model.params_.covariances[0].ravel()[[0, 1, 3]], model.params_.df[0]
    ]
    assert model.log_likelihood_ == pytest.approx(-loss(found))
    assert loss(found) - optimize.minimize(loss, found).fun < 1e-6


def test_student_shrugs_off_a_wild_value(rng):
    X = (rng.normal(size=300) + 6 * (np.arange(300) % 2))[:, None]
    X[41] = 1e8
    assert_allclose(mixture(2, F.StudentT()).fit(X).params_.means[:, 0], [0, 6], atol=0.3)


@pytest.mark.parametrize("name", ["exponential", "gamma", "student", "regression"])
def test_units_do_not_matter(rng, name):
    family, X, _ = make(name, rng)
    factors = np.array([1e-6, 1e6, 3])[: X.shape[1]]
    assert_array_equal(
        mixture(2, family).fit(X * factors).labels_, mixture(2, family).fit(X).labels_
    )


@each_family
def test_fixed_parameters_stay_and_the_rest_is_maximised(rng, name):
    family, X, _ = make(name, rng)
    free = mixture(2, family).fit(X)
    for parameter in family.links:
        values = getattr(free.params_, parameter)[::-1]
        held = copy(family)
        held.fixed = {parameter: values}
        model = mixture(2, held).fit(X)
        assert_allclose(getattr(model.params_, parameter), values, rtol=1e-12)
        assert model.log_likelihood_ == pytest.approx(free.log_likelihood_, abs=1e-3)
        assert model.n_parameters_ < free.n_parameters_ or (parameter, name) == (
            "df",
            "diagonal student",
        )


def test_death_notices(reference):
    case, table, X = reference("death_notices_poisson_k2")
    model = mixture(2, F.Poisson()).fit(X, sample_weight=table.days)
    assert model.log_likelihood_ == pytest.approx(case["loglik"], abs=1e-6)
    assert_allclose(model.params_.rates[:, 0], case["parameters"]["rates"], rtol=1e-3)


@pytest.mark.parametrize("family", [None, F.Bernoulli()])
@pytest.mark.parametrize("k", [2, 3])
def test_carcinoma(reference, k, family):
    case, _, X = reference(f"carcinoma_lca_k{k}")
    model = mixture(k, family, prior=0).fit(X.replace({0: "no", 1: "yes"}) if family is None else X)
    assert model.log_likelihood_ == pytest.approx(case["loglik"], abs=1e-6)
    assert model.n_parameters_ == case["n_parameters"]
    assert_allclose(np.sort(model.weights_), np.sort(case["parameters"]["weights"]), rtol=1e-4)


@pytest.mark.parametrize("name", ["tonedata_regression_k2", "tonedata_regression_k2_narrow_start"])
def test_tone_data(reference, name):
    case, table, _ = reference(name)
    start = {key: case["start"][key] for key in ("coefficients", "sigmas")}
    model = mixture(2, F.Regression("tuned", init=start), weights_init=[0.5, 0.5]).fit(table)
    assert (model.log_likelihood_, model.n_parameters_) == (
        pytest.approx(case["loglik"], abs=1e-6),
        7,
    )
    assert_allclose(model.params_.coefficients, case["parameters"]["coefficients"], atol=1e-4)
    searched = mixture(2, F.Regression("tuned"), prior=0).fit(table)
    assert searched.log_likelihood_ == pytest.approx(145.416848)


def test_airquality_student(reference):
    case, _, X = reference("airquality_t4_complete_rows")
    model = mixture(1, F.StudentT(df=4)).fit(X.dropna())
    assert model.log_likelihood_ == pytest.approx(case["loglik"], abs=1e-6)
    assert_allclose(model.params_.covariances[0], case["parameters"]["scale"], rtol=1e-4)


@pytest.mark.parametrize(
    ("family", "value"),
    [
        (F.Poisson(), -1),
        (F.Poisson(), 1.5),
        (F.Bernoulli(), 2),
        (F.Binomial(3), 4),
        (F.Multinomial(), 0.5),
        (F.Exponential(), -2),
        (F.Gamma(), 0),
    ],
)
def test_a_value_outside_the_support_is_named(family, value):
    with pytest.raises(ValueError, match=f"Column 'b' has {value} in row 1, but the {family.name}"):
        mixture(1, family).fit(pd.DataFrame({"a": [1, 1, 1], "b": [1, value, value]}))


class Geometric:
    """Failures before the first success: a family that the package does not have."""

    def log_prob(self, chances, X):
        seen = ~np.isnan(X)
        return seen @ np.log(chances).T + np.nan_to_num(X) @ np.log1p(-chances).T

    def stats(self, chances, X, resp):
        return resp.T @ ~np.isnan(X), resp.T @ np.nan_to_num(X)

    def m_step(self, stats, chances):
        rows, failures = stats
        return rows / (rows + failures + 1e-9)

    def sample(self, chances, states, rng):
        return rng.geometric(chances[states]) - 1.0


def waits(rng):
    z = rng.random(800) < 0.3
    return rng.geometric(two([0.5, 0.4, 0.3], 0.03, z)) - 1.0, z


def test_a_family_of_your_own(rng):
    X, z = waits(rng)
    check_family(Geometric(), oracles.punch(rng, X, 0.1))
    model = lt.select(mixture(1, Geometric()), X, range(1, 5))
    assert (model.n_components, model.n_parameters_) == (2, 7)
    joint = stats.geom.logpmf(X[:, None] + 1, model.params_).sum(axis=2)
    assert_allclose(model.score_samples(X), logsumexp(joint, b=model.weights_, axis=1))
    mixed = mixture(2, {(0, 1, 2): Geometric()}).fit(np.column_stack([X, rng.normal(size=800) + z]))
    assert list(mixed.families_.values()) == ["geometric"] * 3 + ["gaussian"]
    assert adjusted_rand_score(z, mixed.labels_) > 0.9


@pytest.mark.parametrize(
    ("method", "broken", "word"),
    [
        ("stats", lambda p, X, r: (r.T @ (X >= 0) / len(X), r.T @ X / len(X)), "chunks"),
        ("stats", lambda p, X, r: ((r * r).T @ (X >= 0), (r * r).T @ X), "weights"),
        ("m_step", lambda s, p: s[0] / (s[0] + s[1]) if p is None else p * 0.9, "monotone"),
        ("sample", lambda p, states, rng: rng.geometric(p[states]) * 1.0, "normalised|recovery"),
    ],
)
def test_the_battery_finds_faults(rng, method, broken, word):
    family = Geometric()
    setattr(family, method, broken)
    with pytest.raises(AssertionError, match=word):
        check_family(family, waits(rng)[0])


def test_holes_share_the_rest_of_a_known_total(rng):
    model = mixture(1, F.Multinomial(10)).fit(rng.multinomial(10, [0.2, 0.2, 0.6], 2000))
    assert_allclose(
        model.impute([[6, np.nan, np.nan], [5, 5, np.nan]]), [[6, 1, 3], [5, 5, 0]], atol=0.1
    )
    assert (model.conditional({0: 6}).sample(50)[0].sum(axis=1) == 4).all()


def test_a_missing_predictor_follows_the_response(rng):
    x = rng.normal(size=300)
    model = mixture(1, F.Regression(1)).fit(np.c_[x, 3 * x + rng.normal(size=300) / 10])
    assert model.impute([[np.nan, 6]])[0, 0] == pytest.approx(2, abs=0.05)
    with pytest.raises(ValueError, match="does not model its predictors"):
        model.marginal([1])
