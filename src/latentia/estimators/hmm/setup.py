"""An HMM's arguments, turned into a model and its starts."""

from copy import copy
from typing import Any

import numpy as np

from latentia.engine import Array, trees
from latentia.estimators import inputs
from latentia.estimators.prepared_data import Training
from latentia.estimators.product_setup import FamilySetup
from latentia.families.base import Parametric
from latentia.families.product import Product
from latentia.families.simplex import Chances
from latentia.models.fitting import Outcome
from latentia.models.hmm import HMM, HMMParams
from latentia.models.sequence_search import sketch, starts_for
from latentia.models.single_run import Result

MOST_STATES = 4096
_DIRICHLET = ("startprob_prior", "transmat_prior", "emissionprob_prior", "weights_prior")


class HMMSetup(FamilySetup):
    model: HMM

    def __init__(self, estimator: Any, training: Training) -> None:
        k = estimator.n_components
        if k > MOST_STATES:
            raise ValueError(f"n_components={k} is past the limit of {MOST_STATES:,} states.")
        super().__init__(estimator, training)
        # States may emit the same few symbols, and differ only in where they lead.
        training.require_room(k, "n_components", not all(f.discrete for f in self.families))
        start, transitions = estimator._chain(estimator._given())
        product = Product(tuple(self.families), k)
        model = estimator._assemble(product, start, transitions, training.most_rows)
        self.model = self.with_prior(model)
        alike = all(part.exchangeable for part in (start, transitions, *self.families))
        self.ordered = bool(self.guided) or not alike

    @property
    def recipe(self) -> str:
        return "auto"  # here init_params has letters

    @property
    def limits(self) -> tuple[float, int]:
        return self.estimator._limits(self.training.batch.total_weight)

    def run(self, init_labels: Any, previous: Any) -> Outcome:
        if init_labels is None and (bounded := self._bounded()) and self.only_start() is None:
            found = bounded.run(None, None)
            outcome = self._climb(trees.take(found.result.fit.params, None))
            return found._replace(result=outcome.result)
        outcome = super().run(self.training.sequences.steps(init_labels), previous)
        searched = self.estimator.n_init == "auto" and outcome.n_starts > 1
        if searched and (rival := self._from_sketch()) and rival.beats(outcome.result, 0.05):
            return Outcome(rival, outcome.n_starts + 1)
        return outcome

    def _from_sketch(self) -> Result | None:
        """A second fit, for a chain in which the order of the states matters."""
        allowed, training = self.model.transitions.given, self.training
        if (
            allowed is None
            or allowed.all()
            or not (sample := sketch(training.batch, training.sequences.lengths))
        ):
            return None
        search = self.search(starts_for(sample, self.model))
        search.run(effort=0.1)
        return self._climb(trees.take(self.model.loosen(search.best.fit.params), None)).result

    def _bounded(self) -> "HMMSetup | None":
        """The setup without any Dirichlet parameters below 1, if it has some.

        They make the posterior infinite at every zero, so a search would collect zeros.
        """
        own = self.estimator
        sparse = [name for name in _DIRICHLET if np.min(getattr(own, name, 1)) < 1]
        if not sparse:
            return None
        twin = copy(own).set_params(**{name: np.maximum(getattr(own, name), 1) for name in sparse})
        return twin._setup(self.training)

    def override(self, stack: HMMParams) -> HMMParams:
        return stack._replace(
            components=self.override_components(stack.components),
            start=self.model.start.override(stack.start),
            transitions=self.model.transitions.override(stack.transitions),
        )

    def places(self, family: Parametric) -> bool:
        """Its first parameter says where each state is; the rest can follow."""
        return next(iter(family.links)) in family.given

    def only_start(self) -> HMMParams | None:
        start, transitions = self.model.start.given, self.model.transitions.given
        whole = [f for f in self.guided if set(f.given) >= set(f.links)]
        if start is None or transitions is None or len(whole) < len(self.families):
            return super().only_start()
        components = tuple(family.from_given(self.model.k) for family in whole)
        shares = np.full(self.model.k, 1 / self.model.k)
        return trees.take(HMMParams(shares, components, start, transitions), None)


def read_probabilities(values: Any, shape: tuple[int, ...], argument: str) -> Array:
    array = inputs.read_array(values, shape, argument)
    sums = array.sum(axis=-1, keepdims=True)
    if array.min() < 0 or np.abs(sums - 1).max() > 1e-5:
        each = " in each row" * (len(shape) > 1)
        raise ValueError(f"{argument} must not be negative, and must sum to 1{each}.")
    return array if np.abs(sums - 1).max() < 1e-12 else array / sums


def read_spread(values: Any, shape: tuple[int, ...], argument: str) -> Array:
    """A prior's argument: one number for all entries, or one for each."""
    try:
        spread = np.broadcast_to(np.asarray(values, dtype=float), shape)
    except ValueError:
        raise ValueError(f"{argument} must be a number, or have the shape {shape}.") from None
    return inputs.read_array(spread, shape, argument)


def read_weight(values: Any, shape: tuple[int, ...], argument: str) -> Array:
    if (spread := read_spread(values, shape, argument)).min() < 0:
        raise ValueError(f"{argument} must not be negative.")
    return spread


def read_chances(
    shape: tuple[int, ...], name: str, given: Array | None, fixed: bool, prior: Any
) -> Chances:
    """What is fixed but not given is uniform."""
    if fixed and given is None:
        given = np.full(shape, 1 / shape[-1])
    pseudo_counts = read_weight(prior, shape, f"{name}_prior") - 1
    return Chances(shape, given, fixed, pseudo_counts if pseudo_counts.any() else None)
