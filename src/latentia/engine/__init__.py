"""Expectation-Maximization for any model: one loop, and the methods that step it."""

from latentia.engine.errors import NoStandardErrorWarning, Uncertainty, standard_errors, uncertainty
from latentia.engine.loop import Fit, Status, fit
from latentia.engine.methods import EM, SQUAREM
from latentia.engine.protocols import Array, Data, Method, Model, Step

__all__ = [
    "EM",
    "SQUAREM",
    "Array",
    "Data",
    "Fit",
    "Method",
    "Model",
    "NoStandardErrorWarning",
    "Status",
    "Step",
    "Uncertainty",
    "fit",
    "standard_errors",
    "uncertainty",
]
