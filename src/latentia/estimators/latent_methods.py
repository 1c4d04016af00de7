"""What the estimators of mixtures and of HMMs share: the steps of a fit, and its record."""

from abc import ABC, abstractmethod
from dataclasses import replace
from functools import partial
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from latentia.data import collinearity
from latentia.data.batch import Batch
from latentia.data.checkpoint import Journal, keeping
from latentia.data.collinearity import Redundancy
from latentia.data.rows import Passes, count_rows, passes
from latentia.data.threads import serial_blas
from latentia.engine import Array, Data, Status
from latentia.estimators import diagnosis, inputs, loading, weighting
from latentia.estimators.base import Estimator, Interval, StrOptions
from latentia.estimators.online import Kept, Online
from latentia.estimators.prepared_data import Training
from latentia.estimators.setup import Setup
from latentia.estimators.sources import Source, deferred_labels, open_table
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
    "prior": [Interval(Real, 0, None, closed="left"), StrOptions({"auto"})],
    "weights_init": ["array-like", None],
    "accelerate": ["boolean"],
    "random_state": ["random_state", np.random.Generator],
    "n_threads": [Interval(Integral, 1, None, closed="left"), None],
    "weight_type": [StrOptions(set(weighting.WEIGHT_TYPES)), None],
}


class LatentMethods(Uncertainty, Online, Estimator, ABC):
    """A subclass reads tables, builds its model, and publishes the parameters as attributes."""

    weight_type: str | None
    _redundancy: Redundancy
    _lowest_score: float | None = None  # of a training row, if new rows can break a relation
    _limit_name = "max_iter"  # the argument that limits the iterations

    @abstractmethod
    def _prepare(self, X: Any, sample_weight: Any, labels: Any, sums: bool) -> Training: ...

    @abstractmethod
    def _setup(self, training: Training) -> Setup: ...

    @abstractmethod
    def _adopt(self, model: Any, params: Any, training: Training) -> list[str]:
        """Set the attributes for the parameters and columns; return any notes on the data."""

    @abstractmethod
    def _show(self, model: Any, params: Any) -> None:
        """Set the attributes for new parameters over the same columns."""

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

    def _open(self, X: Any, *, take: bool = False, **roles: Any) -> tuple[Any, dict[str, Any]]:
        return open_table(X, take=take, **roles)

    def _train(
        self, X: Any, sums: bool, journal: Journal | None, **roles: Any
    ) -> tuple[Training, Any]:
        """The table made ready, and any `init_labels`."""
        X, given = self._open(X, take=True, **roles)
        init_labels = given.pop("init_labels", None)
        training = replace(self._prepare(X, sums=sums, **given), journal=journal)
        return training, roles.get("init_labels") if isinstance(X, Source) else init_labels

    def _fit(
        self,
        X: Any,
        sample_weight: Any,
        labels: Any,
        init_labels: Any = None,
        checkpoint: Any = None,
        **layout: Any,
    ) -> Self:
        self._check_arguments()
        roles = {"sample_weight": sample_weight, "labels": labels, "init_labels": init_labels}
        with serial_blas(), keeping(checkpoint) as journal:
            sums = not Structure.named(self.covariance_type).diagonal
            training, init_labels = self._train(X, sums, journal, **roles, **layout)
            setup = self._setup(training)
            outcome = setup.run(init_labels, self._previous(setup.model, training))
            self._record(outcome.result.model, outcome, training)
        diagnosis.warn(self._notes, self.message_)
        return self

    def _record(self, model: Any, outcome: Outcome, training: Training) -> None:
        fit, total = outcome.result.fit, training.batch.total_weight
        if not np.isfinite(fit.objective):
            causes = diagnosis.far_values(training, "Correct it.")
            advice = "Check that starting or fixed values give every row some probability."
            raise ValueError(f"No start has a finite likelihood. {''.join(causes) or advice}")
        if self._is_variational() or model.plain is not None:
            training.require_clear_weights("how much the prior counts")
        model = model.without_rows()
        data = passes(training.batch, model.row_cost, self.n_threads)
        assigned = None if training.unread else self._classify(model, fit.params, data)
        with np.errstate(all="ignore"):
            self._keep_memory(fit.params, data.sum(partial(model.e_step, fit.params))[0], total)
        for stale in ("classes_", "selection_"):
            self.__dict__.pop(stale, None)
        self._notes = diagnosis.columns(model, fit.params, training) + self._adopt(
            model, fit.params, training
        )
        self._notes += diagnosis.lone_rows(model, outcome.result, training, assigned)
        has_prior = self._is_variational() or model.plain is not None
        if has_prior and not Structure.named(self.covariance_type).diagonal:
            self._notes += diagnosis.unseen_correlations(training)
        if training.classes is not None:
            self.classes_ = training.classes
        self._sizes, self._lowest_score = (training.sample.table_rows, total), None
        if self._has_relations():
            self._lowest_score = criteria.lowest_log_density(model, fit.params, data)
        self.labels_: Any = assigned
        if training.unread is not None:
            self.labels_ = deferred_labels(self, training.unread.source, training.batch.shape[0])
        self.log_likelihood_ = fit.objective - float(model.log_prior(fit.params))
        self._record_criterion(model, fit.params, data)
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

    def _record_criterion(self, model: Any, params: Any, data: Passes) -> None:
        """Keep the log-likelihood that the summary's criteria rest on."""
        own = self.log_likelihood_
        self._bounded_log_likelihood = criteria.bounded_log_likelihood(model, params, data, own)

    def _training_criterion(self, name: str) -> float:
        figures = self._bounded_log_likelihood, self.n_parameters_, *self._sizes
        return criteria.penalised(name, *figures)

    @property
    def prior_(self) -> float | str:
        """The prior of the returned fit. It is 0 for the plain maximum of the likelihood."""
        if self._is_variational():
            raise AttributeError("A variational model has attributes for each of its priors.")
        model, asked = self._fitted()[0], self.prior
        return "auto" if model.plain else 0.0 if asked == "auto" else float(asked)

    def _criterion(self, name: str, data: Passes) -> float:
        (model, params), data = self._fitted(), self._counted(data, name.upper())
        log_likelihood = criteria.log_likelihood(model, params, data)
        return criteria.information(name, model, params, data, log_likelihood)

    def _counted(self, data: Passes, reason: str = "") -> Passes:
        """The rows, marked with their weights' meaning. With a `reason`, that must be clear."""
        rows, unclear = weighting.read_as(data.batch, self.weight_type)
        if reason and unclear:
            raise weighting.ask(reason)
        return (
            data if rows is data.batch else passes(rows, self._fitted()[0].row_cost, self.n_threads)
        )

    def _classify(self, model: Any, params: Any, data: Data) -> Array:
        return self._with_noise_marked(model, data.map(partial(model.classify, params)))

    @staticmethod
    def _with_noise_marked(model: Any, states: Array) -> Array:
        """In place, the component after the last becomes -1."""
        if model.n_states > model.k:
            states[states == model.k] = -1
        return states

    def _batch(self, X: Any, sample_weight: Any, labels: Any) -> Batch:
        batch = self._read(X)
        if sample_weight is None and labels is None:
            return batch
        return loading.attach(batch, sample_weight, labels, self._classes())[0]  # type: ignore[return-value]

    def _passes(self, source: Source) -> Passes:
        table = loading.Unread(source, self._read_reduced)
        rows = loading.attach(table, None, None, self._classes())[0]
        return passes(rows, self._fitted()[0].row_cost, self.n_threads)

    def _read_reduced(self, X: Any) -> Batch:
        return self._reduced(X, self._read(X))

    def _reduced(self, X: Any, batch: Batch) -> Batch:
        """The batch that was read from `X`, with only the columns that the model has.

        A row that breaks a constant or an exact relation is impossible under the training data.
        Its penalty takes its score below that of every training row, but leaves it finite.
        """
        reduced = self._redundancy.reduce(batch)
        if self._lowest_score is None:
            return reduced
        penalties = self._breaches(X, batch)
        if len(broken := np.flatnonzero(penalties)):
            model, params = self._fitted()
            scores = model.log_density(params, reduced.rows(broken))
            penalties[broken] += np.maximum(scores - self._lowest_score, 0)
        return reduced._replace(
            penalties=penalties + (0 if batch.penalties is None else batch.penalties)
        )

    def _has_relations(self) -> bool:
        return bool(self._redundancy.relations)

    def _breaches(self, X: Any, batch: Batch) -> Array:
        """As `Redundancy.breaches`. Assigned means that break the relations overrule them."""
        means = np.reshape(getattr(self, "means_", ()), (-1, batch.shape[1]))
        return self._redundancy.breaches(batch.X) * (not self._redundancy.breaches(means).any())

    def _classes(self) -> Array:
        return getattr(self, "classes_", np.arange(self._fitted()[0].k))

    def _new_rows(self, kept: Kept) -> Batch:
        batch = self._batch(kept.X, kept.sample_weight, kept.labels)
        for relation, slack in zip(self._redundancy.relations, self._redundancy.slack, strict=True):
            if not collinearity.holds(relation, batch, np.full(batch.shape[1], slack)):
                raise ValueError(
                    f"Column {inputs.column_name(self._names, relation.column)} added nothing to "
                    "the first rows, so the model left it out; but now it does. Shuffle the rows."
                )
        batch = self._redundancy.reduce(batch)
        return batch if kept.lengths is None else loading.in_sequences(batch, kept.lengths)

    def _stepped(self, model: Any, params: Any, data: Passes) -> None:
        self._show(model, params)
        self.labels_, total = self._classify(model, params, data), data.batch.total_weight
        self.log_likelihood_ = criteria.log_likelihood(model, params, data)
        self._record_criterion(model, params, data)
        if self._lowest_score is not None:
            lowest = criteria.lowest_log_density(model, params, data)
            self._lowest_score = min(self._lowest_score, lowest)
        self.history_ = np.array([self.log_likelihood_ + float(model.log_prior(params))])
        self.lower_bounds_ = list(self.history_ / total)
        self.lower_bound_, self._sizes = (
            self.lower_bounds_[0],
            (count_rows(self._counted(data).batch), total),
        )
        self._notes = []

    def _completed(self, batch: Batch, filled: Array) -> Array:
        """All columns from the filled informative ones, and the observed cells as they were."""
        filled = self._redundancy.expand(filled)
        np.copyto(filled, batch.X, where=~np.isnan(batch.X))
        return filled

    def _generator(self, random_state: Any) -> np.random.Generator:
        return inputs.generator(random_state, self.random_state)

    def _require(self, *attributes: str) -> None:
        check_is_fitted(self, attributes)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags
