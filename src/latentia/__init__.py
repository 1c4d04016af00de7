"""Latentia fits models with hidden variables by Expectation-Maximization."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from latentia import engine, families, plot, report, testing
    from latentia.estimators.bayesian_mixture import BayesianGaussianMixture
    from latentia.estimators.classifier import MixtureClassifier
    from latentia.estimators.gaussian_mixture import GaussianMixture
    from latentia.estimators.hmm.categorical import CategoricalHMM
    from latentia.estimators.hmm.counts import MultinomialHMM, PoissonHMM
    from latentia.estimators.hmm.gaussian import GaussianHMM
    from latentia.estimators.hmm.general import HMM
    from latentia.estimators.hmm.gmm import GMMHMM
    from latentia.estimators.hmm.variational import (
        VariationalCategoricalHMM,
        VariationalGaussianHMM,
    )
    from latentia.estimators.imputer import EMImputer
    from latentia.estimators.inputs import DataWarning
    from latentia.estimators.kmeans import KMeans
    from latentia.estimators.mixture import Mixture
    from latentia.estimators.selection import select
    from latentia.estimators.uncertainty import likelihood_ratio_test
    from latentia.saving import load, save

# Loaded on first use: scikit-learn and Numba take a second to import, and `--help` needs neither.
_HOMES = {
    "BayesianGaussianMixture": "estimators.bayesian_mixture",
    "CategoricalHMM": "estimators.hmm.categorical",
    "DataWarning": "estimators.inputs",
    "EMImputer": "estimators.imputer",
    "GMMHMM": "estimators.hmm.gmm",
    "GaussianHMM": "estimators.hmm.gaussian",
    "GaussianMixture": "estimators.gaussian_mixture",
    "HMM": "estimators.hmm.general",
    "KMeans": "estimators.kmeans",
    "Mixture": "estimators.mixture",
    "MixtureClassifier": "estimators.classifier",
    "MultinomialHMM": "estimators.hmm.counts",
    "PoissonHMM": "estimators.hmm.counts",
    "VariationalCategoricalHMM": "estimators.hmm.variational",
    "VariationalGaussianHMM": "estimators.hmm.variational",
    "likelihood_ratio_test": "estimators.uncertainty",
    "load": "saving",
    "save": "saving",
    "select": "estimators.selection",
}
__all__ = [*_HOMES, "engine", "families", "plot", "report", "testing"]


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(f"latentia.{_HOMES[name]}"), name)
    if name in __all__:
        return import_module(f"latentia.{name}")
    raise AttributeError(f"module 'latentia' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
