"""Checks that any model for the engine can be run through."""

import math
from copy import deepcopy
from itertools import islice
from types import SimpleNamespace
from typing import Any

import numpy as np

from latentia import engine
from latentia.engine import differences, trees
from latentia.engine.calls import INVALID, Passes, expect, q_function, quietly, require, total
from latentia.engine.constraints import chart_at
from latentia.engine.information import Information
from latentia.engine.local_objective import Terrain
from latentia.testing.resampling import e_step_is_consistent


def check_model(model: Any, data: Any, start: Any) -> None:
    """Raise an AssertionError, which begins with the name of the faulty method, if EM is wrong.

    Give it a small data set, and a valid `start` that is not the answer. It checks that:

    - the steps return finite values of the right form, and do not change their arguments;
    - EM never lowers the log-likelihood, and stops only where that has no slope;
    - with a `q`: Q and the log-likelihood have one gradient (Fisher's identity), which tests the
      E-step alone, and the M-step does not lower Q;
    - with an `entropy` too: the lower bound touches the log-likelihood.

    Without a `q`, the faulty step is inferred from how the statistics vary over resampled data.
    Where that is not possible, the message names both.
    """
    require(model, ("e_step", "m_step"), "check_model")
    with quietly():
        _check_forms(model, data, start)
        symptom = _symptom(model, data, start)
        if hasattr(model, "q"):
            _check_against_q(model, data, start, symptom)
        if symptom is not None:
            raise AssertionError(_blame(model, data, start, symptom))
        if hasattr(model, "q") and hasattr(model, "entropy"):
            bound = engine.LowerBound(model, data, start)
            if not math.isclose(bound(start), bound.log_likelihood, rel_tol=1e-8, abs_tol=1e-8):
                raise AssertionError(
                    f"entropy is wrong, or q lacks a constant: their sum is {bound(start):.9g}, "
                    f"and the log-likelihood {bound.log_likelihood:.9g}."
                )


def _check_forms(model: Any, data: Any, start: Any) -> None:
    params, values = deepcopy(start), trees.flatten(start)

    def untouched(name: str) -> None:
        if not np.array_equal(trees.flatten(params), values):
            raise AssertionError(f"{name} changes the parameters in place; build new ones.")

    result = total(data, lambda batch: model.e_step(params, batch))
    if not (isinstance(result, tuple | list) and len(result) == 2 and np.ndim(result[1]) == 0):
        raise AssertionError("e_step must return the statistics and one total log-likelihood.")
    untouched("e_step")
    if not (np.isfinite(result[1]) and not np.isinf(trees.flatten(result[0])).any()):
        raise AssertionError("e_step returns values that are not finite at the start.")
    if not math.isclose(expect(model, data, params)[1], expect(model, data, params)[1]):
        raise AssertionError("e_step gives different results for the same parameters.")
    stepped = trees.flatten(model.m_step(result[0], params))
    untouched("m_step")
    if stepped.shape != values.shape:
        raise AssertionError(f"m_step returns {stepped.size} numbers for {values.size} parameters.")
    if not np.isfinite(stepped).all():
        name = "e_step" if np.isnan(trees.flatten(result[0])).any() else "m_step"
        raise AssertionError(f"{name} returns values that are not finite at the start.")


def _symptom(model: Any, data: Any, start: Any) -> str | None:
    """What goes wrong when EM is run, if anything does. It rests on the two steps alone."""
    names = ("e_step", "m_step", "log_prior", "coordinates", "to_vector", "from_vector")
    plain: Any = SimpleNamespace(**{n: getattr(model, n) for n in names if hasattr(model, n)})
    try:
        fit = engine.fit(plain, data, start, method=engine.EM(), tol=1e-10, max_iter=100)
        if fit.status == "max_iter":
            fit = engine.fit(plain, data, fit.params, tol=1e-10, max_iter=2000)
    except INVALID as error:
        return f"EM reaches parameters that the model refuses ({error})"
    if fit.status == "decreased":
        return "an EM step lowers the log-likelihood"
    if fit.status == "degenerate":
        return "EM reaches parameters whose log-likelihood is not finite"
    if fit.status == "max_iter":
        return None  # a slope proves nothing yet
    information = Information(plain, data, fit.params)
    probes = [information.probe(step) for step in information.steps]
    gain = max((probe.gain for probe in probes if abs(probe.slope) > 1e-8), default=0.0)
    return "EM stops where the log-likelihood still has a slope" if gain > 1e-5 else None


def _check_against_q(model: Any, data: Any, start: Any, symptom: str | None) -> None:
    for step in islice(engine.EM()(model, data, start), 3):
        if not (math.isfinite(step.objective) and (symptom is None or step.passes == 1)):
            break
        stats = expect(model, data, step.params)[0]
        if not _gradients_agree(model, data, step.params, stats):
            if symptom is None:
                raise AssertionError("q is wrong: EM works, but Q has not the likelihood's slope.")
            raise AssertionError(
                "e_step is wrong: its statistics do not give Q the slope of its log-likelihood, "
                f"and {symptom}."
            )
        q = q_function(model, stats, step.params)
        if not q(model.m_step(stats, step.params)) >= q(step.params) - 1e-9 * abs(q(step.params)):
            raise AssertionError("m_step is wrong: it lowers Q.")
    if symptom is not None:
        raise AssertionError(f"m_step is wrong: it does not maximise Q, and {symptom}.")


def _gradients_agree(model: Any, data: Any, params: Any, stats: Any) -> bool:
    passes = Passes(model, data)
    chart = chart_at(passes, params, stats)
    terrain = Terrain(passes, chart, *passes.expect(chart.origin))
    q = terrain.q(terrain.zero)
    for axis, guess in zip(np.eye(len(chart.steps)), chart.steps, strict=True):
        of_q = differences.calibrate(q, q(terrain.zero), axis, guess, terrain.size)
        slope = terrain.probe(axis, of_q.step).slope
        if abs(of_q.slope - slope) > 1e-4 * abs(slope) + terrain.size / 50:
            return False
    return True


def _blame(model: Any, data: Any, start: Any, symptom: str) -> str:
    consistent = e_step_is_consistent(model, data, start)
    if consistent is None:
        return f"e_step or m_step is wrong: {symptom}. Give the model a q method to learn which."
    if consistent:
        return f"m_step is most likely wrong: {symptom}, yet the statistics fit the likelihood."
    return f"e_step is most likely wrong: {symptom}, and the statistics do not fit the likelihood."
