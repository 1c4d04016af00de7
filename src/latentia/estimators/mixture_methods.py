"""What a mixture estimator does, whatever its family."""

from abc import ABC, abstractmethod
from functools import partial
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, DensityMixin
from sklearn.utils._param_validation import Interval, StrOptions
from sklearn.utils.validation import check_is_fitted

from latentia.data.batch import Batch
from latentia.data.memory import InMemory
from latentia.data.redundancy import Redundancy
from latentia.data.threads import serial_blas
from latentia.engine import Array, Data, Status
from latentia.estimators import diagnosis, inputs
from latentia.estimators.setup import Setup
from latentia.estimators.training import Training
from latentia.families.structures import ALIASES, CODES, Structure
from latentia.models import criteria, imputation
from latentia.models.fitting import Outcome
from latentia.models.mixture import Mixture, MixtureParams

SHARED_CONSTRAINTS: dict[str, Any] = {
    "n_components": [Interval(Integral, 1, None, closed="left")],
    "covariance_type": [StrOptions({*ALIASES, *CODES})],
    "tol": [Interval(Real, 0, None, closed="left")],
    "max_iter": [Interval(Integral, 0, None, closed="left")],
    "n_init": [Interval(Integral, 1, None, closed="left"), StrOptions({"auto"})],
    "weights_init": ["array-like", None],
    "accelerate": ["boolean"],
    "random_state": ["random_state", np.random.Generator],
    "n_threads": [Interval(Integral, 1, None, closed="left"), None],
}


class MixtureMethods(DensityMixin, BaseEstimator, ABC):
    """Each method takes rows with missing cells, and matches a data frame's columns by name.

    Where a method takes `labels`, a labelled row is certain to be in its class's component.
    """

    _redundancy: Redundancy

    @abstractmethod
    def _fitted(self) -> tuple[Mixture, MixtureParams]: ...

    @abstractmethod
    def _prepare(self, X: Any, sample_weight: Any, labels: Any, sums: bool) -> Training: ...

    @abstractmethod
    def _setup(self, training: Training) -> Setup: ...

    @abstractmethod
    def _adopt(self, model: Mixture, params: MixtureParams, training: Training) -> list[str]:
        """Set the attributes for the parameters and columns; return any notes on the data."""

    @abstractmethod
    def _read(self, X: Any) -> Batch: ...

    @abstractmethod
    def _filled(self, X: Any, batch: Batch, filled: Array) -> Any:
        """`X`, from which `batch` was read, with the holes as in `filled`."""

    @abstractmethod
    def _table(self, X: Array) -> Any:
        """Drawn rows, as the user gets them."""

    def _previous(self, model: Mixture, training: Training) -> MixtureParams | None:
        return None

    def fit(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        *,
        labels: Any = None,
        init_labels: Any = None,
    ) -> Self:
        """Fit by maximum likelihood.

        Parameters
        ----------
        X : array-like or data frame
            NaN and null are missing cells.
        y : ignored
            Pipelines pass it. Known classes go in `labels`.
        sample_weight : array-like of shape (n,), optional
            How many times each row counts.
        labels : array-like of shape (n,), optional
            Known classes; None, NaN or -1 where unknown. Component k is the k-th class in
            sorted order, and any further components take unlabelled rows only.
        init_labels : array-like of shape (n,), optional
            A partition to start from, with an M-step. An unknown row is shared evenly.
        """
        self._validate_params()
        with serial_blas():
            sums = not Structure.named(self.covariance_type).diagonal
            training = self._prepare(X, sample_weight, labels, sums)
            setup = self._setup(training)
            outcome = setup.run(init_labels, self._previous(setup.model, training))
            self._record(setup.model, outcome, training)
        diagnosis.warn(self._notes, self.message_)
        return self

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
        filled = self._redundancy.expand(data.map(partial(imputation.filled, model, params)))
        np.copyto(filled, batch.X, where=~np.isnan(batch.X))
        return self._filled(X, batch, filled)

    def sample(self, n_samples: int = 1, random_state: Any = None) -> tuple[Any, Array]:
        """Draw rows, in random order, and the component of each."""
        model, params = self._fitted()
        rng = inputs.generator(self.random_state if random_state is None else random_state)
        X, states = model.sample(params, inputs.read_count(n_samples, "n_samples"), rng)
        return self._table(self._redundancy.expand(X)), np.where(states < model.k, states, -1)

    def _record(self, model: Mixture, outcome: Outcome, training: Training) -> None:
        fit, total = outcome.result.fit, training.batch.total_weight
        if not np.isfinite(fit.objective):
            causes = diagnosis.far_values(training, "Correct it.")
            advice = "Check that starting or fixed values give every row some probability."
            raise ValueError(f"No start has a finite likelihood. {''.join(causes) or advice}")
        data = InMemory(training.batch, model.row_cost, self.n_threads)
        assigned = self._classify(model, fit.params, data)
        for stale in ("classes_", "selection_"):
            self.__dict__.pop(stale, None)
        self._notes = diagnosis.columns(model, fit.params, training) + self._adopt(
            model, fit.params, training
        )
        if training.classes is not None:
            self.classes_ = training.classes
        self.labels_, self._sizes = assigned, (training.sample.table_rows, total)
        self.log_likelihood_, self.history_ = fit.objective, fit.history
        self.lower_bound_, self.lower_bounds_ = fit.objective / total, list(fit.history / total)
        self.status_, self.converged_ = fit.status, fit.status is Status.CONVERGED
        self.n_iter_ = len(fit.history)
        self.n_starts_, self.n_best_starts_ = outcome.n_starts, outcome.n_best
        if fit.status is Status.DEGENERATE:
            self.message_ = diagnosis.degeneracy(model, outcome.result, training, assigned)
        else:
            self.message_ = diagnosis.stopping(fit.status, self.max_iter)
        if getattr(self, "verbose", 0):
            print(f"Stopped after {self.n_iter_} iterations: {self.status_}")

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
        batch = self._read(X)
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
