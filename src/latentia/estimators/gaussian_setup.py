"""A Gaussian mixture's arguments, turned into a model and its starts."""

from typing import TYPE_CHECKING

import numpy as np

from latentia.engine import Array, trees
from latentia.estimators import covariances, inputs
from latentia.estimators.prepared_data import Training, bounds
from latentia.estimators.setup import Setup, read_mixing_weights
from latentia.families.fused import FusedGaussian
from latentia.families.structures import Structure
from latentia.models.mixture import Mixture, MixtureParams

if TYPE_CHECKING:
    from latentia.estimators.gaussian_mixture import GaussianMixture

FIXABLE = {"weights": "weights_init", "means": "means_init", "covariances": "precisions_init"}


class GaussianSetup(Setup):
    def __init__(self, estimator: "GaussianMixture", training: Training) -> None:
        super().__init__(estimator, training)
        k, kind = estimator.n_components, estimator.covariance_type
        d = training.redundancy.n_columns
        structure, kept = Structure.named(kind), training.redundancy.kept
        training.require_room(k, "n_components")
        training.require_gaussian_room(k, structure)
        self.require_memory(covariances.size(structure, len(kept)))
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
        family = FusedGaussian(
            structure,
            self.columns(k),
            estimator.reg_covar,
            _bounding_box(training) if estimator.noise else None,
            self.means if "means" in fixed else None,
            self.covariances if "covariances" in fixed else None,
        )
        if self.covariances is not None and "covariances" not in fixed:
            # A start outside the structure would make the first step fall.
            self.covariances = structure.m_step(
                self.covariances, np.ones(k), self.covariances, family.columns.floor
            )
        fixed_weights = self.weights if "weights" in fixed else None
        self.model = self.with_prior(Mixture(family, k, fixed_weights, training.most_rows))
        self.ordered = any(v is not None for v in (self.weights, self.means, self.covariances))
        self.structure = structure.simplest(k, len(kept))

    def only_start(self) -> MixtureParams | None:
        if self.means is None:
            return None
        if self.weights is not None and self.covariances is not None:
            components = self.model.family.params(self.means, self.covariances)
            return trees.take(MixtureParams(self.weights, components), None)
        search = self.search()
        return search.estimate(search.starts.near(self.means))

    def override(self, stack: MixtureParams) -> MixtureParams:
        if not self.ordered:
            return stack
        own = (stack.weights, stack.components.means, stack.components.covariances)
        given = (self.weights, self.means, self.covariances)
        weights, means, spreads = (
            old if new is None else new + np.zeros_like(old)
            for old, new in zip(own, given, strict=True)
        )
        return MixtureParams(weights, self.model.family.params(means, spreads))


def _fixed_names(estimator: "GaussianMixture") -> list[str]:
    names = [estimator.fixed] if isinstance(estimator.fixed, str) else list(estimator.fixed or ())
    for name in names:
        if name not in FIXABLE:
            raise ValueError(f"fixed may name {', '.join(map(repr, FIXABLE))}, but not {name!r}.")
        if getattr(estimator, FIXABLE[name]) is None:
            raise ValueError(f"To fix the {name}, give their values in {FIXABLE[name]}.")
    return names


def _bounding_box(training: Training) -> Array:
    low, high = bounds(training.batch)
    return np.array([low, np.where(high > low, high, low + training.columns.scale)])
