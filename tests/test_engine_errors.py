from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from own_models import (
    ABO,
    COUNTS,
    DAYS,
    GROUPS,
    POISSON_START,
    ABOWithQ,
    Alleles,
    Linkage,
    LinkageWithQ,
    NormalMixture,
    NormalMixtureWithQ,
    Normals,
    Shares,
    SharesWithQ,
    TwoPoissons,
    TwoPoissonsWithQ,
    only,
)
from scipy.special import xlogy
from scipy.stats import multivariate_normal, norm

import latentia as lt
from latentia import engine
from latentia.data.batch import Batch
from latentia.engine import trees


def uncertainty(model, data, start, **options):
    fit = engine.fit(
        model, data, start, method=engine.EM() if options.pop("plain", 0) else engine.SQUAREM()
    )
    return engine.uncertainty(model, data, fit.params, **options)


@pytest.mark.parametrize("model", [Linkage(), LinkageWithQ()])
def test_linkage(model, reference):
    case, found = reference("linkage")[0], uncertainty(model, COUNTS, 0.5)
    assert found.standard_errors == pytest.approx(case["standard_error"], rel=1e-4)
    assert found.rate == pytest.approx(case["convergence_rate"], rel=1e-4)
    assert found.intervals() == pytest.approx(norm.interval(0.95, 0.6268215, 0.0514673), rel=1e-4)


@pytest.mark.parametrize("model", [ABO(), ABOWithQ()])
def test_abo_stays_on_the_simplex(model, reference):
    found = uncertainty(model, GROUPS, Alleles(0.3, 0.2, 0.5))
    assert isinstance(found.standard_errors, Alleles)
    expected = reference("abo")[0]["standard_errors"]
    assert_allclose(trees.flatten(found.standard_errors), expected, rtol=1e-4)
    assert_allclose(found.covariance.sum(axis=0), 0, atol=1e-12)
    assert found.names == ["params.a", "params.b", "params.o"]


@pytest.mark.parametrize("model", [TwoPoissons(), TwoPoissonsWithQ()])
def test_death_notices(model, reference):
    case, found = reference("death_notices_poisson_k2")[0], uncertainty(model, DAYS, POISSON_START)
    errors = found.standard_errors
    assert_allclose([errors["share"], *errors["rates"]], case["standard_errors"], rtol=2e-3)
    assert found.rate == pytest.approx(0.9956662, abs=2e-5)  # numDeriv


@pytest.mark.parametrize("model", [NormalMixture(), NormalMixtureWithQ()])
@pytest.mark.parametrize(("unit", "origin"), [(1, 0), (1e-9, 0), (1e9, 0), (1, 1e8), (1, -54.6148)])
def test_faithful_in_any_units(model, unit, origin, reference):
    case, _, table = reference("faithful_waiting_k2")
    x = table["waiting"].to_numpy() * unit + origin
    start = Normals(np.full(2, 0.5), np.array([50, 80]) * unit + origin, np.full(2, 5.0 * unit))
    weights, means, sds = uncertainty(model, x, start).standard_errors
    expected = case["standard_errors"]["observed_information"]
    assert_allclose([weights[1], *means / unit, *sds / unit], expected, rtol=1e-3)


def test_the_delta_method():
    found = uncertainty(Linkage(), COUNTS, 0.5, of=lambda theta: {"crossover": 1 - theta**0.5})
    expected = 0.05146735 / 2 / 0.6268215**0.5
    assert found.standard_errors["crossover"] == pytest.approx(expected, rel=1e-4)


class Declared(SharesWithQ):
    def coordinates(self, weights):
        def move(offset):
            moved = weights * np.exp(offset)  # one coordinate too many does no harm
            return moved / moved.sum()

        return len(weights), move


def test_own_coordinates_and_q_take_two_passes_a_parameter(rng):
    densities = norm.pdf(rng.uniform(0, 24, (900, 1)), np.arange(1, 24, 2))
    start = np.full(12, 1 / 12)
    found, plain = (uncertainty(model, densities, start) for model in (Declared(), Shares()))
    assert_allclose(found.standard_errors, plain.standard_errors, rtol=1e-3)
    assert found.rate == pytest.approx(plain.rate, rel=1e-3)
    assert uncertainty(SharesWithQ(), densities, start).passes < 2 * 11 + 15


class Coins:
    """Nothing is hidden, so the E-step does not depend on the parameters."""

    def e_step(self, rates, heads):
        return heads, (xlogy(heads, rates) + xlogy(10 - heads, 1 - rates)).sum()

    def m_step(self, heads, rates):
        return heads / 10


@pytest.mark.parametrize("heads", [[3, 7], [3, 3], [5, 5], [2, 9]])
def test_a_chance_sum_or_tie_is_no_constraint(heads):
    rates = np.array(heads) / 10
    found = engine.uncertainty(Coins(), np.array(heads), rates)
    assert_allclose(found.covariance, np.diag(rates * (1 - rates) / 10), rtol=1e-3, atol=1e-6)
    assert found.rate == 0


def test_exact_boundaries_are_named():
    heads = np.array([0, 4, 10])
    with pytest.warns(engine.NoStandardErrorWarning, match=r"boundary.*params\[0\], params\[2\]"):
        errors = engine.standard_errors(Coins(), heads, heads / 10)
    assert_allclose(errors, [np.nan, 0.024**0.5, np.nan], rtol=1e-3)


@pytest.mark.parametrize(
    "model",
    [Shares(), SharesWithQ(), Declared(), only(Declared(), "e_step", "m_step", "coordinates")],
)
@pytest.mark.parametrize("plain", [False, True])
def test_a_vanishing_weight_is_on_the_boundary(model, plain, rng):
    x = np.concatenate([rng.normal(0, 0.8, 150), rng.normal(4, 0.8, 100)])
    densities = norm.pdf(x[:, None], [0, 4, 2])
    found = uncertainty(model, densities, np.full(3, 1 / 3), plain=plain)
    without = uncertainty(model, densities[:, :2], np.full(2, 0.5))
    assert found.boundary.tolist() == [False, False, True]
    assert_allclose(found.standard_errors, [*without.standard_errors, np.nan], rtol=1e-3)


class Normal:
    """Complete data, as raw moments."""

    def e_step(self, params, x):
        return (len(x), x.sum(), x @ x), norm.logpdf(x, params[0], params[1] ** 0.5).sum()

    def m_step(self, stats, params):
        mean = stats[1] / stats[0]
        return mean, stats[2] / stats[0] - mean**2


@pytest.mark.parametrize("origin", [0, 1000])
def test_a_mean_of_zero_is_not_a_boundary(origin):
    x = np.array([-2.0, -1, 0, 1, 2] * 10) + origin
    errors = engine.standard_errors(Normal(), x, (origin, 2))
    assert_allclose(errors, [(2 / 50) ** 0.5, 2 * (2 / 50) ** 0.5], rtol=1e-3)


@pytest.mark.parametrize(
    ("variance", "error"),
    [
        (lambda fitted, old: old, 0),
        (lambda fitted, old: 3.0, 0),
        (lambda fitted, old: max(fitted, 3.0), np.nan),
    ],
    ids=["kept", "constant", "clipped"],
)
def test_what_the_m_step_holds(variance, error, rng):
    class Held(Normal):
        def m_step(self, stats, params):
            mean, fitted = super().m_step(stats, params)
            return mean, variance(fitted, params[1])

    errors = uncertainty(Held(), rng.normal(size=50), (0, 3.0)).standard_errors
    assert_allclose(errors, [(3 / 50) ** 0.5, error], rtol=1e-3)


def test_statistics_that_are_not_numbers(reference):
    class Opaque(ABO):
        def e_step(self, p, n):
            stats, log_likelihood = super().e_step(p, n)
            return SimpleNamespace(counts=stats), log_likelihood

        def m_step(self, stats, p):
            return super().m_step(stats.counts, p)

    errors = uncertainty(Opaque(), GROUPS, Alleles(0.3, 0.2, 0.5)).standard_errors
    assert_allclose(trees.flatten(errors), reference("abo")[0]["standard_errors"], rtol=1e-4)


def test_a_dataclass_that_checks_itself(reference):
    @dataclass(frozen=True)
    class Checked(Alleles):
        locus: str = "ABO"

        def __post_init__(self):
            assert abs(self.a + self.b + self.o - 1) < 1e-9

    class Strict(ABO):
        def m_step(self, stats, p):
            return Checked(*np.divide(stats[:3], sum(stats[:3])))

    errors = uncertainty(Strict(), GROUPS, Checked(0.3, 0.2, 0.5)).standard_errors
    assert errors.locus == "ABO"
    assert_allclose(trees.flatten(errors), reference("abo")[0]["standard_errors"], rtol=1e-4)


def test_a_symmetric_matrix(rng):
    class Bivariate:
        def e_step(self, covariance, X):
            return X.T @ X / len(X), multivariate_normal.logpdf(X, cov=covariance).sum()

        def m_step(self, scatter, covariance):
            return scatter

    found = uncertainty(Bivariate(), rng.normal(size=(80, 2)) @ [[1, 5], [0, 10]], np.eye(2))
    s = found.estimate
    expected = np.sqrt((s**2 + np.outer(s.diagonal(), s.diagonal())) / 80)
    assert_allclose(found.standard_errors, expected, rtol=1e-3)


def test_a_curved_constraint(rng):
    class Direction:
        """Von Mises with concentration 4. All of the curvature comes from the circle."""

        def e_step(self, mean, points):
            return points.sum(axis=0), 4 * points.sum(axis=0) @ mean

        def m_step(self, resultant, mean):
            return resultant / np.linalg.norm(resultant)

    angles = rng.vonmises(0.7, 4, 60)
    points = np.column_stack([np.cos(angles), np.sin(angles)])
    found = uncertainty(Direction(), points, np.array([1.0, 0]))
    of_angle = (4 * np.linalg.norm(points.sum(axis=0))) ** -0.5
    assert_allclose(found.standard_errors, of_angle * abs(found.estimate[::-1]), rtol=1e-3)


def test_strong_correlation_is_not_a_ridge(rng):
    class Line:
        def e_step(self, line, data):
            return (data[0].T @ data[0], data[0].T @ data[1]), -(
                (data[1] - data[0] @ line) ** 2
            ).sum() / 2

        def m_step(self, stats, line):
            return np.linalg.solve(*stats)

    design = np.column_stack([np.ones(40), 2000 + rng.normal(size=40)])
    found = uncertainty(Line(), (design, rng.normal(size=40)), np.zeros(2))
    assert_allclose(found.covariance, np.linalg.inv(design.T @ design), rtol=2e-3)


@pytest.mark.parametrize("model", [Shares(), SharesWithQ()])
def test_a_straight_ridge(model, rng):
    densities = norm.pdf(rng.normal(1, 1.5, (200, 1)), [0, 2, 2])
    start = np.array([0.5, 0.2, 0.3])
    found = uncertainty(model, densities, start)
    merged = uncertainty(model, densities[:, :2], np.full(2, 0.5)).standard_errors[0]
    assert_allclose(found.standard_errors, [merged, np.inf, np.inf], rtol=1e-3)
    assert "Not determined by the data" in found.notes[0]
    together = uncertainty(model, densities, start, of=lambda w: w[1] + w[2])
    assert together.standard_errors == pytest.approx(merged, rel=1e-3)


def test_a_curved_ridge():
    class Detected:
        """An event happens and is then seen, so only the product of the two rates shows."""

        def e_step(self, p, counts):
            seen, unseen = counts
            missed = unseen * p[0] * (1 - p[1]) / (1 - p[0] * p[1])
            log_likelihood = seen * np.log(p[0] * p[1]) + unseen * np.log(1 - p[0] * p[1])
            return (seen, seen + missed, seen + unseen), log_likelihood

        def m_step(self, stats, p):
            return stats[1] / stats[2], stats[0] / stats[1]

    found = uncertainty(Detected(), (30, 70), (0.5, 0.4), of=lambda p: [*p, p[0] * p[1]])
    assert_allclose(found.standard_errors, [np.inf, np.inf, 0.0021**0.5], rtol=1e-3)


@pytest.mark.parametrize("model", [TwoPoissons(), TwoPoissonsWithQ()])
def test_what_is_not_a_maximum_is_refused(model):
    with pytest.raises(ValueError, match="not a maximum"):
        engine.standard_errors(model, DAYS, POISSON_START)
    saddle = engine.fit(model, DAYS, {"share": 0.5, "rates": np.full(2, 2.0)}).params
    with pytest.raises(ValueError, match="saddle"):
        engine.standard_errors(model, DAYS, saddle)


def test_the_library_s_mixture_needs_no_coordinates(reference):
    case, _, table = reference("faithful_waiting_k2")
    model, params = lt.GaussianMixture(2, random_state=0).fit(table)._fitted()
    errors = engine.standard_errors(
        model,
        Batch(table.to_numpy(float)),
        params,
        of=lambda p: (p.weights[0], p.components.means, p.components.covariances**0.5),
    )
    expected = case["standard_errors"]["observed_information"]
    assert_allclose(trees.flatten(errors), expected, rtol=1e-3)


@pytest.mark.parametrize("power", [1, 2], ids=["variance", "sd"])
def test_a_variance_component_of_zero(power, rng):
    class RandomEffects:
        """Each value is the mean, an effect of unknown spread, and noise of variance 1."""

        def e_step(self, params, y):
            mean, variance = params[0], params[1] ** power
            share = variance / (1 + variance)
            effects = share * (y - mean)
            stats = np.mean(y - effects), np.mean(effects**2) + share
            return stats, norm.logpdf(y, mean, np.sqrt(1 + variance)).sum()

        def m_step(self, stats, params):
            return stats[0], stats[1] ** (1 / power)

    found = uncertainty(RandomEffects(), rng.normal(3, 0.7, 50), (0.0, 1.0))
    assert_allclose(found.standard_errors, [50**-0.5, np.nan], rtol=1e-2)


@pytest.mark.parametrize("model", [TwoPoissons(), TwoPoissonsWithQ()])
def test_the_share_of_two_equal_components_is_not_determined(model):
    days = np.array([10, 50, 80, 50, 10])  # narrower than one Poisson
    found = uncertainty(
        model,
        days,
        POISSON_START,
        of=lambda p: (p["share"], [p["share"], 1 - p["share"]] @ p["rates"]),
    )
    assert_allclose(found.standard_errors, [np.inf, (2 / 200) ** 0.5], rtol=1e-2)


def test_a_mean_that_looks_like_a_share_keeps_its_large_error():
    class Wide(Normal):
        def m_step(self, stats, params):
            return stats[1] / stats[0], 1e10

    x = np.array([-1e5, 1e5] * 8) + 0.5
    assert_allclose(engine.standard_errors(Wide(), x, (0.5, 1e10))[0], 1e5 / 4, rtol=1e-3)
