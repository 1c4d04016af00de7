"""A table's plan, turned into a product of families; and a `Mixture` of them."""

from copy import copy
from typing import Any

import numpy as np

from latentia.engine import Array, trees
from latentia.estimators import covariances
from latentia.estimators.prepared_data import Training
from latentia.estimators.setup import Setup, read_mixing_weights
from latentia.families import Gaussian
from latentia.families.base import Parametric
from latentia.families.family import Block, Family
from latentia.families.product import Product
from latentia.families.structures import Structure
from latentia.models.mixture import Mixture, MixtureParams


class FamilySetup(Setup):
    """Binds each block's family to its columns."""

    def __init__(self, estimator: Any, training: Training) -> None:
        super().__init__(estimator, training)
        encoding, k = training.encoding, estimator.n_components
        assert encoding is not None
        position = {encoding.names[j]: at for at, j in enumerate(training.redundancy.kept)}
        self.families, width = [], 0
        for family, group in encoding.blocks:
            if not (names := [name for name in group if name in position]):
                continue
            if isinstance(family, Gaussian) and family.covariance_type is None:
                family = copy(family)
                family.covariance_type, width = estimator.covariance_type, max(width, len(names))
            if isinstance(family, Gaussian) and not family.given:
                structure = Structure.named(str(family.covariance_type))
                training.require_gaussian_room(k * family.per_component, structure, len(names))
            own = [position[name] for name in names]
            levels = [len(encoding.categories.get(name, ())) for name in names]
            count = k * (family.per_component if isinstance(family, Gaussian) else 1)
            columns, rows = trees.take(self.columns(count), own), training.sample.batch.X[:, own]
            block = Block(names, columns, rows, levels, training.sample.batch.weights)
            self.families.append(family.bind(block))
        each = sum(map(_size, self.families))
        if training.sequences is None:
            self.require_memory(each)
        else:  # a state also has its transitions, and a score at each step of a sequence
            self.require_memory(each + int(k), int(k) * int(training.sequences.lengths.max()))
        self.structure = (
            Structure.named(estimator.covariance_type).simplest(k, width) if width else None
        )
        self.guided = [f for f in self.families if isinstance(f, Parametric) and f.given]

    def override_components(self, components: tuple[Any, ...]) -> tuple[Any, ...]:
        return tuple(
            family.override(own) if isinstance(family, Parametric) else own
            for family, own in zip(self.families, components, strict=True)
        )

    def places(self, family: Parametric) -> bool:
        """Do the user's values for this family leave nothing to search for?"""
        return bool(family.init) and set(family.given) >= set(family.links) - {"df"}

    def only_start(self) -> Any:
        """Once some family has placed the components, the other parameters follow from it."""
        centred = [f for f in self.guided if _has_only_means(f)]
        placing = [f for f in self.guided if self.places(f) or (f in centred and f.init)]
        if not placing:
            return None
        search, k = self.search(), self.model.k
        flat = trees.take(search.estimate(np.full((1, k, len(search.batch.X)), 1 / k)), 0)
        if any(family not in centred for family in placing):
            return search.estimate(self.model.posterior(flat, search.batch).T[None])
        # Under the variance of the whole table, the means would share every row.
        at = self.families.index(placing[0])
        means = flat.components[at].means.reshape(-1, len(placing[0].block.names))
        points = np.tile(self.training.columns.centre, (len(means), 1))
        self.model.family.blocks(points)[at][...] = means
        return search.estimate(
            search.starts.near(points).reshape(1, k, -1, len(search.batch.X)).sum(2)
        )


def _has_only_means(family: Parametric) -> bool:
    given = family.given
    return isinstance(family, Gaussian) and "means" in given and "covariances" not in given


def _size(family: Family) -> int:
    """The numbers that one component takes in memory."""
    d = len(family.block.names)
    if isinstance(family, Gaussian):
        return int(family.per_component) * covariances.size(family.core.structure, d)
    return d * max(family.rows_needed, *family.block.levels)


class ProductSetup(FamilySetup):
    def __init__(self, estimator: Any, training: Training, owners: Array | None = None) -> None:
        k = estimator.n_components
        if owners is None:
            training.require_room(k, "n_components")
        elif k > owners.max() + 1:
            training.require_rows(k, "the total of n_components")
        super().__init__(estimator, training)
        self.weights = None
        if estimator.weights_init is not None:
            self.weights = read_mixing_weights(estimator.weights_init, k, False, "weights_init")
        elif estimator.fix_weights:
            raise ValueError("To fix the weights, give their values in weights_init.")
        self.ordered = bool(self.guided) or self.weights is not None or owners is not None
        fixed = self.weights if estimator.fix_weights else None
        product = Product(tuple(self.families), k, owners)
        self.model = self.with_prior(Mixture(product, k, fixed, training.most_rows))

    def override(self, stack: MixtureParams) -> MixtureParams:
        weights = stack.weights if self.weights is None else self.weights + 0 * stack.weights
        return MixtureParams(weights, self.override_components(stack.components))
