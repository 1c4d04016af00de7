"""How sure a fit is of its parameters."""

from latentia.estimators.uncertainty.methods import Uncertainty
from latentia.estimators.uncertainty.ratio import likelihood_ratio_test

__all__ = ["Uncertainty", "likelihood_ratio_test"]
