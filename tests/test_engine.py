import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.stats import poisson

from latentia import engine
from latentia.engine import EM, SQUAREM, Status

COUNTS = np.array([125, 18, 20, 34])  # Rao (1965), as used by Dempster, Laird and Rubin (1977)
DAYS = np.array([162, 267, 271, 185, 111, 61, 27, 8, 3, 1])  # Hasselblad (1969)


class Linkage:
    def e_step(self, theta, counts):
        cells = np.array([2 + theta, 1 - theta, 1 - theta, theta]) / 4
        return counts[0] * theta / (2 + theta), counts @ np.log(cells)

    def m_step(self, hidden, theta):
        return (hidden + COUNTS[3]) / (hidden + COUNTS[1:].sum())


class TwoPoissons:
    def e_step(self, params, days):
        deaths = np.arange(len(days))
        weights = np.array([[params["share"]], [1 - params["share"]]])
        joint = weights * poisson.pmf(deaths, params["rates"][:, None])
        shares = joint / joint.sum(axis=0) * days
        return (shares.sum(axis=1), shares @ deaths), days @ np.log(joint.sum(axis=0))

    def m_step(self, stats, params):
        return {"share": stats[0][0] / stats[0].sum(), "rates": stats[1] / stats[0]}


POISSON_START = {"share": 0.3, "rates": np.array([1.0, 5.0])}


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


def test_squarem_needs_far_fewer_passes():
    plain, fast = (
        engine.fit(TwoPoissons(), DAYS, POISSON_START, method=m) for m in (EM(), SQUAREM())
    )
    assert fast.passes * 10 < plain.passes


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
        def m_step(self, hidden, theta):
            return theta + step

    assert engine.fit(Broken(), COUNTS, 0.5, method=method).status == status


def test_the_objective_includes_the_prior():
    class WithPrior(Linkage):
        def log_prior(self, theta):
            return 30 * np.log(1 - theta)

        def m_step(self, hidden, theta):
            return (hidden + COUNTS[3]) / (hidden + COUNTS[1:].sum() + 30)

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
        def m_step(self, hidden, theta):
            raise KeyError("typo")

    with pytest.raises(KeyError, match="typo"):
        engine.fit(Buggy(), COUNTS, 0.5)
