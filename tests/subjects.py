"""Every estimator behind one face, so that a hard case is written once and run on them all.

A subject is an estimator's name, or "select"; a dash may add a covariance type or a family.
"""

import warnings
from typing import Any, NamedTuple

import numpy as np
import oracles
import pytest

import latentia as lt

MIXTURES = ["GaussianMixture", "BayesianGaussianMixture", "Mixture"]
WRAPPERS = ["MixtureClassifier", "EMImputer", "select"]
CHAINS = ["HMM", "GaussianHMM", "GMMHMM", "VariationalGaussianHMM"]
GAUSSIAN = MIXTURES + WRAPPERS + CHAINS
MEASURING = [*GAUSSIAN, "KMeans"]
SYMBOLIC = ["CategoricalHMM", "VariationalCategoricalHMM"]
COUNTING = ["Mixture-Poisson", "HMM-Poisson", "PoissonHMM", "MultinomialHMM", *SYMBOLIC]
ALL = MEASURING + COUNTING
VARIATIONAL = [name for name in ALL if name.startswith(("Bayesian", "Variational"))]

STATES = np.arange(300) // 25 % 3 // 2  # sticky runs; a third of the rows are in state 1


def each(subjects, but=()):
    return pytest.mark.parametrize("subject", [name for name in subjects if name not in but])


def structures(kinds, name="GaussianMixture"):
    return [f"{name}-{kind}" for kind in kinds]


def table(subject, states=STATES, d=2):
    """Rows of the kind that the subject takes, from well separated states."""
    rng, states = np.random.default_rng(7), states[:, None]
    if subject in SYMBOLIC:
        return 3.0 * states + rng.integers(3, size=states.shape)
    if subject in COUNTING:
        return 1.0 * rng.poisson(np.where((states + np.arange(d)) % 2, 20, 3))
    return rng.normal(6.0 * states, size=(len(states), d))


def make(subject, k=2, **arguments):
    """An estimator for `k` true components. One that chooses their number is offered more."""
    name, _, variant = subject.partition("-")
    if hasattr(lt.families, variant):
        arguments["family"] = getattr(lt.families, variant)()
    elif variant:
        arguments["covariance_type"] = variant
    if name in VARIATIONAL:
        k += 1
    sizes = {"MixtureClassifier": 1, "EMImputer": "auto"}
    kind = lt.GaussianMixture if name == "select" else getattr(lt, name)
    return kind(sizes.get(name, k), random_state=0).set_params(**arguments)


def train(subject, estimator, X, states=STATES, **roles):
    """A classifier is told the state of every fifth row."""
    if subject.startswith("select"):
        return lt.select(estimator, X, range(1, estimator.n_components + 3), **roles)
    if isinstance(estimator, lt.MixtureClassifier):
        labels = np.where(np.arange(len(X)) % 5 == 0, np.resize(states, len(X)), -1)
        return estimator.fit(X, roles.pop("y", labels), **roles)
    return estimator.fit(X, **roles)


class Fitted(NamedTuple):
    estimator: Any
    said: str  # its warnings

    @property
    def model(self):
        return getattr(self.estimator, "mixture_", self.estimator)

    @property
    def labels(self):
        return self.model.labels_

    @property
    def k(self):
        return len(np.unique(self.labels))

    @property
    def objective(self):
        return self.model.history_[-1]

    @property
    def means(self):
        """Of the components in use, by their first column."""
        return self._moments()[0]

    @property
    def deviations(self):
        """Likewise. For k-means, the one that all clusters and columns share."""
        return self._moments()[1] ** 0.5

    def _moments(self):
        model, used = self.model, np.unique(self.labels[self.labels >= 0])
        if isinstance(model, lt.KMeans):
            means = model.cluster_centers_
            spreads = np.full(means.shape, model.inertia_ / len(self.labels) / means.shape[1])
        elif hasattr(model, "covariances_"):
            means, spreads = model.means_, oracles.matrices(model)
        else:
            means, spreads = model.params_.means, model.params_.covariances
        if means.ndim == 3:  # one Gaussian in each state
            means, spreads = means[:, 0], spreads[:, 0]
        variances = spreads if spreads.ndim == 2 else spreads.diagonal(axis1=1, axis2=2)
        used = used[means[used, 0].argsort()]
        return means[used], variances[used]


def fit(subject, X, k=2, states=STATES, arguments=None, **roles):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)  # any other kind stays an error
        estimator = train(subject, make(subject, k, **arguments or {}), X, states, **roles)
    return Fitted(estimator, " ".join(str(warning.message) for warning in caught))
