"""An estimator's arguments, turned into a model and the way to start it."""

from collections.abc import Callable
from typing import Any

import numpy as np

from latentia import engine
from latentia.data import memory_limits
from latentia.data.columns import Columns
from latentia.data.rows import Rows, passes
from latentia.engine import Array, Step, trees
from latentia.estimators import inputs
from latentia.estimators.prepared_data import Training
from latentia.models import fitting, partitions
from latentia.models.search import Search
from latentia.models.sequence_search import starts_for
from latentia.models.single_run import Settings
from latentia.models.starts import Starts

_FEWEST_RACED = 4  # starts that a search holds at once


class Setup:
    """What all models share. A subclass builds `model`, and applies the user's values."""

    model: Any
    ordered: bool  # has the user said which component is which?
    structure: str | None  # equal for models that are the same at this size; None if it has no part

    def __init__(self, estimator: Any, training: Training) -> None:
        self.estimator, self.training = estimator, training

    def require_memory(self, each: int, besides: int = 0) -> None:
        """Refuse starts that have `each` numbers for a component, if they cannot all be held."""
        k, n_init = int(self.estimator.n_components), self.estimator.n_init
        starts = _FEWEST_RACED if n_init == "auto" else int(n_init)
        memory_limits.require(
            memory_limits.FIT_COPIES * starts * k * (each + 1) + besides,
            f"Fitting {k:,} components of {each:,} numbers each, with n_init={n_init!r},",
            "Use fewer starts, components, columns or categories.",
        )

    @property
    def is_textbook(self) -> bool:
        """A set number of iterations has neither shrinkage nor a floor from the rounding."""
        tol, max_iter = self.limits
        return tol == 0 or max_iter <= 1

    @property
    def is_automatic(self) -> bool:
        """Is the aim the fit that suits new rows, and not the highest likelihood?"""
        return getattr(self.estimator, "prior", 0) == "auto" and not self.is_textbook

    def columns(self, n_components: int) -> Columns:
        """One component cannot be a spike, so it has the data's own variance."""
        columns = self.training.rounded_columns
        return columns if n_components == 1 or self.is_textbook else columns.bounded()

    def with_prior(self, model: Any) -> Any:
        if self.is_automatic:
            return model.shrunk()
        return model.with_prior(getattr(self.estimator, "prior", 0))

    def override(self, stack: Any) -> Any:
        """Put the user's starting values into a stack of starts."""
        raise NotImplementedError

    def only_start(self) -> Any | None:
        """A stack of one start, if the user's values leave no choice."""
        raise NotImplementedError

    @property
    def recipe(self) -> str:
        return getattr(self.estimator, "init_params", "auto")

    @property
    def limits(self) -> tuple[float, int]:
        """The tolerance per row, and the most iterations."""
        return self.estimator.tol, self.estimator.max_iter

    @property
    def settings(self) -> Settings:
        own = self.estimator
        method = engine.SQUAREM() if own.accelerate else engine.EM()
        callback, journal = self._callback(), self.training.journal
        return Settings(
            method, *self.limits, own.n_threads, callback, journal, not self.is_automatic
        )

    def search(self, starts: Starts | None = None, seed: Any = None) -> Search:
        model, rng = self.model, seed or self.training.generator(self.estimator.random_state)
        starts = starts or starts_for(self.training.sample_for(model.k, model.rows_needed), model)
        return Search(model, starts, self.settings, rng, self.override)

    def run(self, init_labels: Any, previous: Any | None) -> fitting.Outcome:
        estimator, training = self.estimator, self.training
        if previous is not None:
            return self._climb(trees.take(previous, None))
        if init_labels is not None:
            return self._climb(self._from_labels(*training.relabelled(init_labels, "init_labels")))
        if (start := self.only_start()) is not None:
            return self._climb(start)
        if self.model.owners is None and training.fully_labelled:
            return self._climb(self._from_labels(training.batch, training.classes))
        search, recipe = self.search(), self.recipe
        # Without a tolerance no start ever arrives, so there is nothing to search among.
        if estimator.n_init != "auto" or search.settings.tol == 0:
            count = 1 if estimator.n_init == "auto" else estimator.n_init
            return self.sorted(self._climb(search.draw(count, recipe)))
        search.run(recipe)
        return self.sorted(fitting.from_search(search, self.training.batch))

    def sorted(self, outcome: fitting.Outcome) -> fitting.Outcome:
        if self.ordered or not np.isfinite(outcome.result.fit.objective):  # NaN has no order
            return outcome
        classes = self.training.classes
        result = outcome.result.sorted(0 if classes is None else len(classes))
        return outcome._replace(result=result)

    def _climb(self, stack: Any) -> fitting.Outcome:
        table, n_rows = self.training.batch, self.training.sample.table_rows
        return fitting.from_starts(self.model, table, n_rows, stack, self.settings)

    def _from_labels(self, rows: Rows, classes: Array | None) -> Any:
        k, groups = self.model.k, 0 if classes is None else len(classes)
        if groups != k:
            raise ValueError(f"init_labels has {groups} groups, but n_components is {k}.")
        data = passes(rows, self.model.row_cost, self.estimator.n_threads)
        with np.errstate(all="ignore"):
            start = self.model.estimate(data, lambda b: partitions.one_hot(b.row_labels(), k))
        return self.override(trees.apply(lambda leaf: np.asarray(leaf)[None], start))

    def _callback(self) -> Callable[[int, Step], None] | None:
        estimator, total = self.estimator, self.training.batch.total_weight

        def report(iteration: int, step: Step) -> None:
            if iteration % estimator.verbose_interval == 0:
                detail = f": log-likelihood per row {step.objective / total:.8g}"
                print(f"Iteration {iteration}{detail * (estimator.verbose > 1)}")

        return report if getattr(estimator, "verbose", 0) else None


def read_mixing_weights(values: Any, k: int, noise: bool, argument: str) -> Array:
    """With a noise component, it gets what the others leave."""
    weights = inputs.read_array(values, (k,), argument)
    if noise:
        weights = np.append(weights, 1 - weights.sum())
    if weights.min() < 0 or abs(weights.sum() - 1) > 1e-6 or (noise and weights[-1] < 1e-9):
        bound = "less than 1, leaving the rest to the noise" if noise else "1"
        raise ValueError(f"{argument} must not be negative, and must sum to {bound}.")
    return weights if abs(weights.sum() - 1) < 1e-12 else weights / weights.sum()
