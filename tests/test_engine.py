import numpy as np
import pytest
from own_models import (
    ABO,
    COUNTS,
    DAYS,
    GROUPS,
    POISSON_START,
    Alleles,
    Linkage,
    NormalMixture,
    Normals,
    Shares,
    TwoPoissons,
)
from scipy.optimize import minimize
from scipy.stats import norm

from latentia import engine
from latentia.engine import EM, SQUAREM, Status, trees


@pytest.mark.parametrize("method", [EM(), SQUAREM()])
def test_reaches_the_closed_form(method):
    fit = engine.fit(Linkage(), COUNTS, 0.5, method=method, tol=1e-14)
    assert fit.params == pytest.approx((15 + np.sqrt(53809)) / 394, abs=1e-8)
    assert fit.status == "converged"
    assert fit.objective == fit.history[-1] == Linkage().e_step(fit.params, COUNTS)[1]


@pytest.mark.parametrize("method", [EM(), SQUAREM()])
@pytest.mark.parametrize("tol", [1e-3, 1e-5, 1e-7])
def test_tol_bounds_the_remaining_gain_of_a_slow_fit(method, tol):
    fit = engine.fit(TwoPoissons(), DAYS, POISSON_START, method=method, tol=tol)
    assert -1989.94585988296 - fit.objective < 2 * tol
    assert (np.diff(fit.history) > -1e-10).all()


def test_published_iterates(reference):
    for name, model, data, start in [
        ("linkage", Linkage(), COUNTS, 0.5),
        ("abo", ABO(), GROUPS, Alleles(0.3, 0.2, 0.5)),
    ]:
        expected = reference(name)[0]["iterates"]
        for step, iterate in zip(EM()(model, data, start), expected, strict=False):
            assert trees.flatten(step.params) == pytest.approx(np.ravel(iterate), rel=1e-12)


def test_death_notices_in_under_100_passes():
    """To the accuracy of the R package SQUAREM's example: an EM step moves less than 1e-8."""
    model = TwoPoissons()

    def passes(method):
        for step in method(model, DAYS, POISSON_START):
            moved = model.m_step(model.e_step(step.params, DAYS)[0], step.params)
            change = trees.apply(np.subtract, moved, step.params)
            if np.linalg.norm(trees.flatten(change)) < 1e-8:
                assert step.objective == pytest.approx(-1989.94585988296, abs=1e-10)
                return step.passes

    assert passes(EM()) == 2696
    assert passes(SQUAREM()) < 100


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("method", [SQUAREM(), engine.Newton()], ids=["SQUAREM", "Newton"])
def test_long_steps_stay_where_the_formula_would_let_them_leave(method, seed):
    class LastIsImplied(Shares):
        def e_step(self, weights, densities):
            return super().e_step(np.array([*weights, 1 - sum(weights)]), densities)

        def m_step(self, counts, weights):
            return list(super().m_step(counts, weights)[:-1])

    rng = np.random.default_rng(seed)
    densities = norm.pdf(rng.normal(0, 0.9, (60, 1)), rng.permutation([-1, 0, 0.7]))
    start = rng.dirichlet(np.ones(3))
    best = engine.fit(Shares(), densities, start, method=EM(), tol=1e-7).objective
    for model, params in [(Shares(), start), (LastIsImplied(), list(start[:2]))]:
        seen = []
        fit = engine.fit(
            model,
            densities,
            params,
            method=method,
            callback=lambda _, s, to=seen: to.append(s.params),
        )
        assert np.min(seen) >= 0
        assert np.sum(seen, axis=1).max() <= 1 + 1e-9
        assert fit.status == "converged"
        assert fit.objective == pytest.approx(best, abs=1e-4)


def test_a_mean_may_cross_zero_and_one():
    class Slow:
        def e_step(self, mean, target):
            return 0.998 * mean + 0.002 * target, -((mean - target) ** 2)

        def m_step(self, filled, mean):
            return filled

    fit = engine.fit(Slow(), 5.0, -5.0)
    assert fit.params == pytest.approx(5)
    assert fit.passes < 200  # plain EM takes 5,000


def test_restarts_rank_the_fits_and_survive_a_failure(rng):
    x = np.concatenate(
        [rng.normal(centre, 1, size) for centre, size in [(0, 60), (8, 40), (30, 9)]]
    )

    def start(*means):
        return Normals(np.full(2, 0.5), np.array(means), np.ones(2) * 3)

    fits = engine.restart(NormalMixture(), x, [start(0, 1e4), start(0, 8), start(4, 30)])
    assert [fit.status for fit in fits] == ["converged", "converged", "degenerate"]
    assert fits[0].objective > fits[1].objective + 1
    drawn = engine.restart(NormalMixture(), x, lambda rng: start(*rng.choice(x, 2)), n_starts=30)
    assert len(drawn) == 30
    assert drawn[0].objective == pytest.approx(fits[0].objective)


def test_zero_tol_runs_every_iteration_and_calls_back():
    seen = []
    fit = engine.fit(
        Linkage(), COUNTS, 0.5, method=EM(), tol=0, max_iter=60, callback=lambda *a: seen.append(a)
    )
    assert (fit.status, fit.passes) == (Status.MAX_ITER, 61)
    assert [number for number, _ in seen] == list(range(1, 61))
    assert [step.objective for _, step in seen] == list(fit.history)
    assert seen[0][1].params == pytest.approx(0.608247423)


@pytest.mark.parametrize("method", [EM(), SQUAREM()])
@pytest.mark.parametrize(("step", "status"), [(-0.1, "decreased"), (np.nan, "degenerate")])
def test_a_broken_m_step_is_never_converged(method, step, status):
    class Broken(Linkage):
        def m_step(self, stats, theta):
            return theta + step

    assert engine.fit(Broken(), COUNTS, 0.5, method=method).status == status


def test_the_objective_includes_the_prior():
    class WithPrior(Linkage):
        def log_prior(self, theta):
            return 30 * np.log(1 - theta)

        def m_step(self, stats, theta):
            return stats[0] / (stats[0] + stats[1] + 30)

    model = WithPrior()
    best = minimize(
        lambda t: -model.e_step(t[0], COUNTS)[1] - model.log_prior(t[0]), 0.5, bounds=[(0.1, 0.9)]
    )
    fit = engine.fit(model, COUNTS, 0.62)
    assert fit.status == "converged"
    assert fit.objective == pytest.approx(-best.fun, abs=1e-7)


def test_a_missing_step_is_named():
    class Half:
        e_step = Linkage.e_step

    with pytest.raises(TypeError, match="no m_step"):
        engine.fit(Half(), COUNTS, 0.5)


def test_errors_in_a_model_are_not_swallowed():
    class Buggy(Linkage):
        def m_step(self, stats, theta):
            raise KeyError("typo")

    with pytest.raises(KeyError, match="typo"):
        engine.fit(Buggy(), COUNTS, 0.5)
    with pytest.raises(KeyError, match="typo"):
        engine.restart(Buggy(), COUNTS, [0.5])
