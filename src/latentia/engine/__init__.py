"""Expectation-Maximization for any model: one loop, and the methods that step it.

Start with `protocols`, `loop` and `methods`. `generalized`, `newton` and `completion` hold the
other methods, `bounds` the proof, and `errors` the standard errors. The rest serves those.
"""

from latentia.engine.completion import ClassificationEM, StochasticEM
from latentia.engine.elbo import LowerBound, Trace, trace
from latentia.engine.errors import (
    NoStandardErrorWarning,
    Uncertainty,
    convergence_rate,
    standard_errors,
    uncertainty,
)
from latentia.engine.generalized import MM, GeneralizedEM, as_em
from latentia.engine.loop import Fit, Status, fit
from latentia.engine.methods import EM, SQUAREM
from latentia.engine.newton import EMGradient, Newton, NumericalEM
from latentia.engine.protocols import Array, Data, Method, Model, Step
from latentia.engine.restarts import restart

__all__ = [
    "EM",
    "MM",
    "SQUAREM",
    "Array",
    "ClassificationEM",
    "Data",
    "EMGradient",
    "Fit",
    "GeneralizedEM",
    "LowerBound",
    "Method",
    "Model",
    "Newton",
    "NoStandardErrorWarning",
    "NumericalEM",
    "Status",
    "Step",
    "StochasticEM",
    "Trace",
    "Uncertainty",
    "as_em",
    "convergence_rate",
    "fit",
    "restart",
    "standard_errors",
    "trace",
    "uncertainty",
]
