"""What a fitted mixture can do, whatever its family."""

from abc import ABC, abstractmethod
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, DensityMixin
from sklearn.utils.validation import check_is_fitted

from latentia.data.batch import Batch
from latentia.data.memory import InMemory
from latentia.data.redundancy import Redundancy
from latentia.engine import Array, Data
from latentia.estimators import inputs
from latentia.models import criteria
from latentia.models.mixture import Mixture, MixtureParams


class MixtureMethods(DensityMixin, BaseEstimator, ABC):
    """Each method takes rows with missing cells, and matches a data frame's columns by name.

    Where a method takes `labels`, a labelled row is certain to be in its class's component.
    """

    _redundancy: Redundancy

    @abstractmethod
    def _fitted(self) -> tuple[Mixture, MixtureParams]: ...

    def fit_predict(
        self, X: Any, y: Any = None, sample_weight: Any = None, **fit_arguments: Any
    ) -> Array:
        """Fit, and return each row's component."""
        return self.fit(X, y, sample_weight, **fit_arguments).labels_

    def predict(self, X: Any, *, labels: Any = None) -> Array:
        """Each row's most probable component; -1 is noise."""
        model, params = self._fitted()
        return self._classify(model, params, self._data(model, X, labels=labels))

    def predict_proba(self, X: Any, *, labels: Any = None) -> Array:
        """Each row's probability for each component; a noise component comes last."""
        model, params = self._fitted()
        return self._data(model, X, labels=labels).map(partial(model.posterior, params))

    def score_samples(self, X: Any, *, labels: Any = None) -> Array:
        """The log-density of each row's observed cells."""
        model, params = self._fitted()
        return self._data(model, X, labels=labels).map(partial(model.log_density, params))

    def score(
        self, X: Any, y: Any = None, sample_weight: Any = None, *, labels: Any = None
    ) -> float:
        """The mean log-likelihood per row. `y` is ignored."""
        model, params = self._fitted()
        data = self._data(model, X, sample_weight, labels)
        return criteria.log_likelihood(model, params, data) / data.batch.total_weight

    def aic(self, X: Any, sample_weight: Any = None, *, labels: Any = None) -> float:
        """Akaike's information criterion; smaller is better."""
        return self._criterion("aic", X, sample_weight, labels)

    def bic(self, X: Any, sample_weight: Any = None, *, labels: Any = None) -> float:
        """The Bayesian information criterion; smaller is better."""
        return self._criterion("bic", X, sample_weight, labels)

    def icl(self, X: Any, sample_weight: Any = None, *, labels: Any = None) -> float:
        """BIC, less twice the log-probability of each row's best component; smaller is better."""
        return self._criterion("icl", X, sample_weight, labels)

    def impute(self, X: Any, *, labels: Any = None) -> Any:
        """A copy of `X` with each missing cell at its mean given the rest of its row.

        A data frame comes back as one of the same kind, with its other columns as they were.
        """
        model, params = self._fitted()
        batch = self._batch(X, None, labels)
        data = InMemory(self._redundancy.reduce(batch), model.row_cost, self.n_threads)
        filled = self._redundancy.expand(data.map(partial(model.impute, params)))
        np.copyto(filled, batch.X, where=~np.isnan(batch.X))
        return inputs.like(X, filled.astype(batch.X.dtype, copy=False), batch, self._names)

    def sample(self, n_samples: int = 1, random_state: Any = None) -> tuple[Array, Array]:
        """Draw rows, in random order, and the component of each."""
        model, params = self._fitted()
        if not isinstance(n_samples, Integral) or n_samples < 1:
            raise ValueError(f"n_samples must be a whole number from 1, not {n_samples!r}.")
        rng = inputs.generator(self.random_state if random_state is None else random_state)
        X, states = model.sample(params, n_samples, rng)
        return self._redundancy.expand(X), np.where(states < model.k, states, -1)

    def _criterion(self, name: str, X: Any, sample_weight: Any, labels: Any) -> float:
        model, params = self._fitted()
        data = self._data(model, X, sample_weight, labels)
        log_likelihood = criteria.log_likelihood(model, params, data)
        return criteria.information(name, model, params, data, log_likelihood)

    @staticmethod
    def _classify(model: Mixture, params: MixtureParams, data: Data) -> Array:
        states = data.map(partial(model.classify, params))
        if model.n_states > model.k:
            states[states == model.k] = -1
        return states

    def _batch(self, X: Any, sample_weight: Any, labels: Any) -> Batch:
        batch = inputs.read_like(X, self._names, self.n_features_in_, type(self).__name__)
        n = len(batch.X)
        if labels is not None:
            classes = getattr(self, "classes_", np.arange(len(self.weights_)))
            labels = inputs.read_labels(labels, n, "labels", classes)[0]
        return Batch(batch.X, batch.has_holes, inputs.read_weights(sample_weight, n), labels)

    def _data(
        self, model: Mixture, X: Any, sample_weight: Any = None, labels: Any = None
    ) -> InMemory:
        batch = self._redundancy.reduce(self._batch(X, sample_weight, labels))
        return InMemory(batch, model.row_cost, self.n_threads)

    def _require(self, *attributes: str) -> None:
        check_is_fitted(self, attributes)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags
