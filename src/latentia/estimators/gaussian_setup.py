"""A Gaussian mixture's arguments, turned into a model and its starts."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from latentia import engine
from latentia.data.batch import UNKNOWN
from latentia.data.memory import InMemory
from latentia.engine import Array, Step, trees
from latentia.estimators import covariances, inputs
from latentia.estimators.training import Training
from latentia.families.gaussian import Gaussian
from latentia.families.structures import Structure
from latentia.models import fitting, partitions
from latentia.models.climbing import Settings
from latentia.models.mixture import Mixture, MixtureParams
from latentia.models.search import Search
from latentia.models.starts import Starts

if TYPE_CHECKING:
    from latentia.estimators.gaussian_mixture import GaussianMixture

FIXABLE = {"weights": "weights_init", "means": "means_init", "covariances": "precisions_init"}
_MOST_NUMBERS = 2**28  # in the covariances, which a fit holds a few dozen copies of


class Setup:
    def __init__(self, estimator: "GaussianMixture", training: Training) -> None:
        self.estimator, self.training = estimator, training
        k, d, kind = (
            estimator.n_components,
            training.redundancy.n_columns,
            estimator.covariance_type,
        )
        structure, kept = Structure.named(kind), training.redundancy.kept
        training.require_room(k, "n_components")
        if not structure.diagonal and k * len(kept) ** 2 > _MOST_NUMBERS:
            raise ValueError(
                f"{k} covariance matrices over {d} columns are past the limit of "
                f"{_MOST_NUMBERS:,} numbers. Use covariance_type='diag'."
            )
        fixed = _fixed_names(estimator)
        self.weights = self.means = self.covariances = None
        if estimator.weights_init is not None:
            self.weights = read_mixing_weights(
                estimator.weights_init, k, estimator.noise, "weights_init"
            )
        if estimator.means_init is not None:
            self.means = inputs.read_array(estimator.means_init, (k, d), "means_init")[:, kept]
        if estimator.precisions_init is not None:
            given = covariances.from_public(
                estimator.precisions_init, kind, k, d, "precisions_init"
            )
            self.covariances = covariances.narrow(covariances.invert(given)[0], training.redundancy)
        family = Gaussian(
            structure,
            training.columns,
            estimator.reg_covar,
            _bounding_box(training) if estimator.noise else None,
            self.means if "means" in fixed else None,
            self.covariances if "covariances" in fixed else None,
        )
        if self.covariances is not None and "covariances" not in fixed:
            # A start outside the structure would make the first step fall.
            self.covariances = structure.m_step(
                self.covariances, np.ones(k), self.covariances, training.columns.floor
            )
        self.model = Mixture(family, k, self.weights if "weights" in fixed else None)

    @property
    def ordered(self) -> bool:
        """Has the user said which component is which?"""
        return any(value is not None for value in (self.weights, self.means, self.covariances))

    @property
    def settings(self) -> Settings:
        estimator = self.estimator
        method = engine.SQUAREM() if estimator.accelerate else engine.EM()
        return Settings(
            method, estimator.tol, estimator.max_iter, estimator.n_threads, self._callback()
        )

    def search(self, rng: np.random.Generator, starts: Starts | None = None) -> Search:
        model = self.model
        starts = starts or Starts(self.training.sample_for(model.k, model.rows_needed), model)
        return Search(model, starts, self.settings, rng, self._override)

    def run(self, init_labels: Any, previous: MixtureParams | None) -> fitting.Outcome:
        estimator, labels = self.estimator, self.training.batch.labels
        if previous is not None:
            return self._climb(trees.take(previous, None))
        if init_labels is not None:
            return self._climb(self._from_labels(init_labels))
        if self.weights is not None and self.means is not None and self.covariances is not None:
            components = self.model.family.params(self.means, self.covariances)
            return self._climb(trees.take(MixtureParams(self.weights, components), None))
        search = self.search(inputs.generator(estimator.random_state))
        if self.means is not None:
            return self._climb(search.estimate(search.starts.near(self.means)))
        if labels is not None and (labels != UNKNOWN).all():
            return self._climb(self._from_labels(labels))
        # Without a tolerance no start ever arrives, so there is nothing to search among.
        if estimator.n_init != "auto" or estimator.tol == 0:
            count = 1 if estimator.n_init == "auto" else estimator.n_init
            return self.sorted(self._climb(search.draw(count, estimator.init_params)))
        search.run(estimator.init_params)
        return self.sorted(fitting.from_search(search, self.training.batch))

    def _climb(self, stack: MixtureParams) -> fitting.Outcome:
        table, n_rows = self.training.batch, self.training.sample.table_rows
        return fitting.from_starts(self.model, table, n_rows, stack, self.settings)

    def sorted(self, outcome: fitting.Outcome) -> fitting.Outcome:
        if self.ordered:
            return outcome
        classes = self.training.classes
        result = outcome.result.sorted(self.model, 0 if classes is None else len(classes))
        return outcome._replace(result=result)

    def _from_labels(self, labels: Any) -> MixtureParams:
        table, k = self.training.batch, self.model.k
        codes, classes = inputs.read_labels(labels, len(table.X), "init_labels")
        if len(classes) != k:
            raise ValueError(f"init_labels has {len(classes)} groups, but n_components is {k}.")
        data = InMemory(table._replace(labels=codes), self.model.row_cost, self.estimator.n_threads)
        start = self.model.estimate(data, lambda batch: partitions.one_hot(batch.row_labels(), k))
        return self._override(trees.take(start, None))

    def _override(self, stack: MixtureParams) -> MixtureParams:
        """Put the user's starting values into a stack of starts."""
        if not self.ordered:
            return stack
        own = (stack.weights, stack.components.means, stack.components.covariances)
        given = (self.weights, self.means, self.covariances)
        weights, means, spreads = (
            old if new is None else new + np.zeros_like(old)
            for old, new in zip(own, given, strict=True)
        )
        return MixtureParams(weights, self.model.family.params(means, spreads))

    def _callback(self) -> Callable[[int, Step], None] | None:
        estimator, total = self.estimator, self.training.batch.total_weight

        def report(iteration: int, step: Step) -> None:
            if iteration % estimator.verbose_interval == 0:
                detail = f": log-likelihood per row {step.objective / total:.8g}"
                print(f"Iteration {iteration}{detail * (estimator.verbose > 1)}")

        return report if estimator.verbose else None


def read_mixing_weights(values: Any, k: int, noise: bool, argument: str) -> Array:
    """With a noise component, it gets what the others leave."""
    weights = inputs.read_array(values, (k,), argument)
    if noise:
        weights = np.append(weights, 1 - weights.sum())
    if weights.min() < 0 or abs(weights.sum() - 1) > 1e-6 or (noise and weights[-1] < 1e-9):
        bound = "less than 1, leaving the rest to the noise" if noise else "1"
        raise ValueError(f"{argument} must not be negative, and must sum to {bound}.")
    return weights if abs(weights.sum() - 1) < 1e-12 else weights / weights.sum()


def _fixed_names(estimator: "GaussianMixture") -> list[str]:
    names = [estimator.fixed] if isinstance(estimator.fixed, str) else list(estimator.fixed or ())
    for name in names:
        if name not in FIXABLE:
            raise ValueError(f"fixed may name {', '.join(map(repr, FIXABLE))}, but not {name!r}.")
        if getattr(estimator, FIXABLE[name]) is None:
            raise ValueError(f"To fix the {name}, give their values in {FIXABLE[name]}.")
    return names


def _bounding_box(training: Training) -> Array:
    batch = training.batch
    used = True if batch.weights is None else batch.weights[:, None] > 0
    low = np.fmin.reduce(batch.X, axis=0, where=used, initial=np.inf, dtype=float)
    high = np.fmax.reduce(batch.X, axis=0, where=used, initial=-np.inf, dtype=float)
    return np.array([low, np.where(high > low, high, low + training.columns.scale)])
