"""Every method on every model that it suits."""

import warnings
from functools import cache

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from own_models import (
    COUNTS,
    DAYS,
    GROUPS,
    POISSON_START,
    ABOWithQ,
    Alleles,
    Linkage,
    LinkageWithQ,
    NormalMixtureWithQ,
    Normals,
    SharesWithQ,
    TwoPoissonsWithQ,
    only,
)
from scipy.optimize import minimize
from scipy.stats import norm

import latentia as lt
from latentia import engine, families
from latentia.data.memory import InMemory
from latentia.engine import EM, MM, SQUAREM, trees


def library(estimator, X, **given):
    """The library's model and rows, and a start that is two EM steps from a crude one."""
    limit = "max_iter" if "max_iter" in estimator.get_params() else "n_iter"
    estimator.set_params(n_init=1, random_state=0, **{limit: 0})
    with warnings.catch_warnings(action="ignore"):  # that it has not converged
        model, start = estimator.fit(X, **given)._fitted()
    batch = estimator._data(X, **given).batch
    return model, batch, engine.fit(model, batch, start, method=EM(), max_iter=2).params


@cache
def problem(name):
    rng = np.random.default_rng(1)
    side = rng.random(160) < 0.4
    X = rng.normal(size=(160, 2)) @ [[1, 0.5], [0, 1]] + 3.5 * side[:, None]
    holed = np.where(rng.random(X.shape) < 0.1, np.nan, X)
    counts = rng.poisson(np.where(side, 9, 3))[:, None]
    mixed = pd.DataFrame(
        {"x": holed[:, 0], "kind": np.where(rng.random(160) < 0.2 + 0.5 * side, "a", "b")}
    )
    halves = np.full(2, 0.5)
    runs, lengths = np.cumsum(rng.random(160) < 0.15) % 2, [16] * 10
    series = X - 3.5 * side[:, None] + 2.5 * runs[:, None]

    def mixture(family, table):
        return library(lt.Mixture(2, family), table)

    return {
        "chain": lambda: library(lt.GaussianHMM(2), series[:, :1], lengths=lengths),
        "chain of counts": lambda: library(lt.PoissonHMM(2), rng.poisson(2 + 5 * runs)[:, None]),
        "chain with holes": lambda: library(
            lt.GaussianHMM(2, covariance_type="full"), series + 0 * holed, lengths=lengths
        ),
        "chain of symbols": lambda: library(
            lt.CategoricalHMM(2), rng.binomial(2, 0.2 + 0.6 * runs)[:, None], lengths=lengths
        ),
        "chain of mixtures": lambda: library(
            lt.GMMHMM(2, n_mix=2), X[:, :1] + 9 * runs[:, None], lengths=lengths
        ),
        "linkage": lambda: (LinkageWithQ(), COUNTS, 0.5),
        "abo": lambda: (ABOWithQ(), GROUPS, Alleles(0.3, 0.2, 0.5)),
        "shares": lambda: (SharesWithQ(), norm.pdf(X[:, :1], [-1, 1, 4]), np.full(3, 1 / 3)),
        "poissons": lambda: (TwoPoissonsWithQ(), np.bincount(counts[:, 0]), POISSON_START),
        "normals": lambda: (
            NormalMixtureWithQ(),
            X[:, 0],
            Normals(halves, np.array([-1, 2.0]), 2 * halves),
        ),
        "tied": lambda: library(lt.GaussianMixture(2, covariance_type="tied"), X),
        "full with holes": lambda: library(lt.GaussianMixture(2), holed),
        "counts": lambda: library(
            lt.Mixture(2, families.Poisson()), counts, sample_weight=1 + side
        ),
        "table": lambda: mixture({"x": families.Gaussian(init={"means": [[0], [3]]})}, mixed),
        "labels": lambda: library(
            lt.GaussianMixture(2, covariance_type="diag"),
            holed,
            labels=np.where(X[:, 0] > 4, 1, np.where(X[:, 0] < -1, 0, -1)),
        ),
        "noise": lambda: library(
            lt.GaussianMixture(2, noise=True), np.vstack([holed, [[20, np.nan], [-9, 15]]])
        ),
        "t": lambda: mixture(families.StudentT(), holed / rng.uniform(0.5, 1, (160, 1))),
        "gamma": lambda: mixture(families.Gamma(), np.exp(X[:, :1] / 2)),
        "exponential": lambda: mixture(
            families.Exponential(), rng.exponential(1 + 20 * side)[:, None]
        ),
        "binomial": lambda: mixture(families.Binomial(20), np.minimum(counts, 20)),
        "bernoulli": lambda: mixture(
            families.Bernoulli(), 1.0 * (rng.random((160, 4)) < 0.2 + 0.6 * side[:, None])
        ),
        "multinomial": lambda: mixture(
            families.Multinomial(), np.column_stack([counts, rng.poisson(4, (160, 2))])
        ),
        "regression": lambda: mixture(
            families.Regression("y"), pd.DataFrame({"x": X[:, 0], "y": X[:, 1] * (1 - 2 * side)})
        ),
    }[name]()


OWN = ["linkage", "abo", "shares", "poissons", "normals"]
LIBRARY = ["tied", "counts", "table", "chain", "chain of counts"]
OTHER_FAMILIES = [
    "full with holes",
    "chain with holes",
    "chain of symbols",
    "chain of mixtures",
    "labels",
    "noise",
    "t",
    "gamma",
    "exponential",
    "binomial",
    "bernoulli",
    "multinomial",
    "regression",
]
CLIMBERS = {
    "EM": EM(),
    "SQUAREM": SQUAREM(),
    "generalized": engine.GeneralizedEM(),
    "multicycle": engine.GeneralizedEM(multicycle=True),
    "numerical": engine.NumericalEM(),
    "gradient": engine.EMGradient(),
    "MM": MM(),
    "Newton": engine.Newton(),
    "finisher": engine.Newton(after=SQUAREM()),
}


@cache
def optimum(name):
    return engine.fit(*problem(name), tol=1e-11)


def assert_climbs_to(best, model, data, start, method):
    fit = engine.fit(model, data, start, method=method, tol=1e-7)
    assert fit.status == "converged"
    assert fit.objective == pytest.approx(best.objective, abs=1e-6)
    assert np.diff([model.e_step(start, data)[1], *fit.history]).min() > -1e-10
    return fit


@pytest.mark.parametrize("method", CLIMBERS)
@pytest.mark.parametrize("name", OWN + LIBRARY)
def test_monotone_and_to_the_same_optimum(name, method):
    fit = assert_climbs_to(optimum(name), *problem(name), CLIMBERS[method])
    found, best = fit.params, optimum(name).params
    if name.startswith("chain"):  # its weights only describe the last E-step
        found, best = found[1:], best[1:]
    assert_allclose(trees.flatten(found), trees.flatten(best), atol=2e-3)


@pytest.mark.parametrize("name", OWN)
@pytest.mark.parametrize(
    ("method", "has"),
    [("numerical", "q"), ("gradient", "q"), ("Newton", "q"), ("Newton", "m_step")],
)
def test_with_only_what_the_method_needs(name, method, has):
    model, data, start = problem(name)
    assert_climbs_to(optimum(name), only(model, "e_step", has), data, start, CLIMBERS[method])


@pytest.mark.parametrize("name", OWN + LIBRARY + OTHER_FAMILIES)
def test_the_bound_touches_and_then_rises(name):
    model, data, start = problem(name)
    trace = engine.trace(model, data, start, tol=0, max_iter=4)
    assert_allclose(trace.bound, trace.log_likelihood, rtol=1e-11)
    assert (trace.raised_q > trace.q).all()
    assert (trace.gap > 0).all()
    assert_allclose(trace.raised_bound + trace.gap, trace.fit.history, rtol=1e-12)
    assert len(str(trace).splitlines()) == 5


def test_the_gap_is_the_divergence_between_posteriors():
    model, x, start = problem("normals")
    trace = engine.trace(model, x, start, max_iter=1)
    old, new = (model.e_step(params, x)[0][0] for params in trace.params)
    assert trace.gap[0] == pytest.approx(np.sum(old * np.log(old / new)))


@pytest.mark.parametrize("name", OWN + LIBRARY + OTHER_FAMILIES)
def test_fisher_s_identity_agrees_with_differences_of_the_likelihood(name):
    (model, data, _), params = problem(name), optimum(name).params
    found, plain = (
        engine.uncertainty(m, data, params) for m in (model, only(model, "e_step", "m_step"))
    )
    assert_allclose(found.covariance.diagonal(), plain.covariance.diagonal(), rtol=5e-3, atol=1e-12)
    assert found.passes <= plain.passes


@pytest.mark.parametrize("name", ["linkage", "poissons", "tied"])
def test_the_rate_is_that_of_the_iterates(name):
    (model, data, start), best = problem(name), optimum(name)
    short = best.objective - engine.fit(model, data, start, method=EM(), tol=1e-8).history
    rate = engine.convergence_rate(model, data, best.params)
    assert rate == pytest.approx(np.sqrt(short[-3] / short[-4]), rel=0.02)
    if name in OWN:
        from_q = engine.convergence_rate(only(model, "e_step", "q"), data, best.params)
        assert from_q == pytest.approx(rate, rel=1e-3)


@pytest.mark.parametrize("name", ["normals", *LIBRARY, "labels", "noise"])
def test_classification_em_climbs_its_own_objective(name):
    model, data, start = problem(name)
    fit = engine.fit(model, data, start, method=engine.ClassificationEM())
    assert fit.status == "converged"
    assert np.diff(fit.history).min(initial=0) > -1e-10
    _, completed, observed = model.c_step(fit.params, data)
    assert fit.objective == completed < observed < optimum(name).objective


def test_classification_em_ends_at_the_means_of_its_classes():
    model, batch, start = problem("tied")
    params = engine.fit(model, batch, start, method=engine.ClassificationEM()).params
    states = model.classify(params, batch)
    assert_allclose(params.components.means, [batch.X[states == k].mean(axis=0) for k in (0, 1)])


@pytest.mark.parametrize("name", ["normals", *LIBRARY])
def test_stochastic_em_wanders_around_the_optimum(name):
    best = optimum(name).objective
    fit = engine.fit(*problem(name), method=engine.StochasticEM(80))
    assert (fit.status, len(fit.history)) == ("max_iter", 81)
    assert (np.diff(fit.history) < 0).sum() > 10
    assert best - 0.1 < fit.objective == fit.history.max() <= best
    finished = engine.fit(*problem(name), method=engine.StochasticEM(20, then=SQUAREM()))
    assert finished.status == "converged"
    assert finished.objective == pytest.approx(best, abs=1e-6)


def test_stochastic_em_leaves_a_saddle_that_holds_em():
    model, x, _ = problem("normals")
    saddle = Normals(np.full(2, 0.5), np.ones(2), np.ones(2))
    best = optimum("normals").objective
    assert engine.fit(model, x, saddle).objective < best - 5
    escaped = engine.fit(model, x, saddle, method=engine.StochasticEM(400, then=SQUAREM()))
    assert escaped.objective == pytest.approx(best)


def test_threads_do_not_change_the_draws():
    model, batch, start = problem("tied")
    method = engine.StochasticEM(5)
    one, four = (engine.fit(model, InMemory(batch, 1e6, n), start, method=method) for n in (1, 4))
    assert (one.history == four.history).all()


def test_newton_finishes_a_slow_fit_in_few_iterations():
    fit = engine.fit(TwoPoissonsWithQ(), DAYS, POISSON_START, method=engine.Newton(after=EM()))
    assert fit.objective == pytest.approx(-1989.94585988296, abs=1e-9)
    assert len(fit.history) < 25


class BradleyTerry:
    """Strengths from a table of wins. Nothing is hidden: a tangent to the logarithm minorizes."""

    def minorize(self, strengths, wins):
        pairs = strengths[:, None] + strengths
        coefficients = wins.sum(axis=1), ((wins + wins.T) / pairs).sum(axis=1)
        return coefficients, np.sum(wins * np.log(strengths[:, None] / pairs))

    def maximize(self, coefficients, strengths):
        strengths = coefficients[0] / coefficients[1]
        return strengths / strengths.sum()

    def surrogate(self, strengths, coefficients):
        return coefficients[0] @ np.log(strengths) - coefficients[1] @ strengths


@pytest.mark.parametrize("method", [EM(), SQUAREM(), engine.EMGradient(), engine.Newton()])
def test_mm_without_hidden_variables(method, rng):
    model, wins = BradleyTerry(), rng.integers(1, 9, (4, 4)) * (1 - np.eye(4))
    best = minimize(lambda logs: -model.minorize(np.exp(logs), wins)[1], np.zeros(4))
    fit = engine.fit(model, wins, np.full(4, 0.25), method=MM(method))
    assert fit.status == "converged"
    assert fit.objective == pytest.approx(-best.fun, abs=1e-7)
    assert np.isfinite(engine.standard_errors(engine.as_em(model), wins, fit.params)).all()


@pytest.mark.parametrize(
    ("method", "has", "missing"),
    [
        (engine.NumericalEM(), ["e_step", "m_step"], "q"),
        (engine.EMGradient(), ["e_step", "m_step"], "q"),
        (engine.GeneralizedEM(), ["e_step"], "m_step"),
        (engine.Newton(), ["e_step"], "m_step"),
        (engine.ClassificationEM(), ["e_step", "m_step"], "c_step"),
        (engine.StochasticEM(), ["e_step", "m_step"], "s_step"),
        (engine.StochasticEM(then=engine.EMGradient()), ["e_step", "m_step", "s_step"], "q"),
        (MM(), ["m_step"], "minorize"),
        (MM(), ["minorize"], "maximize"),
        (MM(engine.NumericalEM()), ["minorize", "maximize"], "surrogate"),
    ],
)
def test_a_missing_ability_is_named_before_any_work(method, has, missing):
    model = type("Partial", (), dict.fromkeys(has, lambda *_: pytest.fail("work began")))()
    with pytest.raises(TypeError, match=f"Partial has no {missing} method"):
        engine.fit(model, None, 0.5, method=method)


def test_a_trace_needs_q():
    with pytest.raises(TypeError, match="Linkage has no q method"):
        engine.trace(Linkage(), COUNTS, 0.5)


def test_the_library_s_poissons_take_under_100_passes_too():
    family = families.Poisson(init={"rates": [1, 5]})
    estimator = lt.Mixture(2, family, weights_init=[0.3, 0.7], max_iter=0)
    with warnings.catch_warnings(action="ignore"):
        model, start = estimator.fit(np.arange(10)[:, None], sample_weight=DAYS)._fitted()
    fit = engine.fit(model, estimator._data(np.arange(10)[:, None], DAYS), start, tol=1e-11)
    assert fit.objective == pytest.approx(-1989.94585988296, abs=1e-10)
    assert fit.passes < 100
