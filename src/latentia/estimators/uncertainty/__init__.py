"""How sure a fit is of its parameters."""

from latentia.estimators.uncertainty.methods import Uncertainty

__all__ = ["Uncertainty"]
