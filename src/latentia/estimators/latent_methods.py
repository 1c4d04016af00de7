"""What the estimators of mixtures and of HMMs share: the steps of a fit, and its record."""

from abc import ABC, abstractmethod
from functools import partial
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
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
from latentia.estimators.uncertainty import Uncertainty
from latentia.families.structures import ALIASES, CODES, Structure
from latentia.models import criteria
from latentia.models.fitting import Outcome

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


class LatentMethods(Uncertainty, BaseEstimator, ABC):
    """A subclass reads tables, builds its model, and publishes the parameters as attributes."""

    _redundancy: Redundancy
    _limit_name = "max_iter"  # the argument that limits the iterations

    @abstractmethod
    def _fitted(self) -> tuple[Any, Any]: ...

    @abstractmethod
    def _prepare(self, X: Any, sample_weight: Any, labels: Any, sums: bool) -> Training: ...

    @abstractmethod
    def _setup(self, training: Training) -> Setup: ...

    @abstractmethod
    def _adopt(self, model: Any, params: Any, training: Training) -> list[str]:
        """Set the attributes for the parameters and columns; return any notes on the data."""

    @abstractmethod
    def _read(self, X: Any) -> Batch: ...

    @abstractmethod
    def _filled(self, X: Any, batch: Batch, filled: Array) -> Any:
        """`X`, from which `batch` was read, with the holes as in `filled`."""

    @abstractmethod
    def _table(self, X: Array) -> Any:
        """Drawn rows, as the user gets them."""

    def _previous(self, model: Any, training: Training) -> Any | None:
        return None

    def _fit(
        self, X: Any, sample_weight: Any, labels: Any, init_labels: Any, **layout: Any
    ) -> Self:
        self._validate_params()
        with serial_blas():
            sums = not Structure.named(self.covariance_type).diagonal
            training = self._prepare(X, sample_weight, labels, sums, **layout)
            setup = self._setup(training)
            outcome = setup.run(init_labels, self._previous(setup.model, training))
            self._record(setup.model, outcome, training)
        diagnosis.warn(self._notes, self.message_)
        return self

    def _record(self, model: Any, outcome: Outcome, training: Training) -> None:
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
        self.log_likelihood_ = fit.objective - float(model.log_prior(fit.params))
        self.history_ = fit.history
        self.lower_bound_, self.lower_bounds_ = fit.objective / total, list(fit.history / total)
        self.status_, self.converged_ = fit.status, fit.status is Status.CONVERGED
        self.n_iter_ = len(fit.history)
        self.n_starts_, self.n_best_starts_ = outcome.n_starts, outcome.n_best
        if fit.status is Status.DEGENERATE:
            self.message_ = diagnosis.degeneracy(model, outcome.result, training, assigned)
        else:
            self.message_ = diagnosis.stopping(fit.status, self.n_iter_, self._limit_name)
        if getattr(self, "verbose", 0):
            print(f"Stopped after {self.n_iter_} iterations: {self.status_}")

    def _criterion(self, name: str, data: InMemory) -> float:
        model, params = self._fitted()
        log_likelihood = criteria.log_likelihood(model, params, data)
        return criteria.information(name, model, params, data, log_likelihood)

    def _classify(self, model: Any, params: Any, data: Data) -> Array:
        states = data.map(partial(model.classify, params))
        if model.n_states > model.k:
            states[states == model.k] = -1
        return states

    def _batch(self, X: Any, sample_weight: Any, labels: Any) -> Batch:
        batch = self._read(X)
        n = len(batch.X)
        if labels is not None:
            classes = getattr(self, "classes_", np.arange(self._fitted()[0].k))
            labels = inputs.read_labels(labels, n, "labels", classes)[0]
        return Batch(batch.X, batch.has_holes, inputs.read_weights(sample_weight, n), labels)

    def _completed(self, batch: Batch, filled: Array) -> Array:
        """All columns from the filled informative ones, and the observed cells as they were."""
        filled = self._redundancy.expand(filled)
        np.copyto(filled, batch.X, where=~np.isnan(batch.X))
        return filled

    def _generator(self, random_state: Any) -> np.random.Generator:
        return inputs.generator(self.random_state if random_state is None else random_state)

    def _require(self, *attributes: str) -> None:
        check_is_fitted(self, attributes)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags
