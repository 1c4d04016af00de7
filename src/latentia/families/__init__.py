"""Distributions for the components of a model."""

from latentia.families.binomial import Bernoulli, Binomial
from latentia.families.categorical import Categorical
from latentia.families.exponential import Exponential
from latentia.families.family import Family
from latentia.families.gamma import Gamma
from latentia.families.gaussian import Gaussian
from latentia.families.multinomial import Multinomial
from latentia.families.poisson import Poisson
from latentia.families.regression import Regression
from latentia.families.student import StudentT

__all__ = [
    "Bernoulli",
    "Binomial",
    "Categorical",
    "Exponential",
    "Family",
    "Gamma",
    "Gaussian",
    "Multinomial",
    "Poisson",
    "Regression",
    "StudentT",
]
