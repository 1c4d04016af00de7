"""A `Mixture`'s arguments, turned into a product of families."""

from copy import copy
from typing import Any

import numpy as np

from latentia.engine import Array, trees
from latentia.estimators.setup import Setup, read_mixing_weights
from latentia.estimators.training import Training
from latentia.families import Gaussian
from latentia.families.base import Parametric
from latentia.families.family import Block
from latentia.families.product import Product
from latentia.families.structures import Structure
from latentia.models.mixture import Mixture, MixtureParams


class ProductSetup(Setup):
    def __init__(self, estimator: Any, training: Training, owners: Array | None = None) -> None:
        if owners is None:
            training.require_room(estimator.n_components, "n_components")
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
            own = [position[name] for name in names]
            levels = [len(encoding.categories.get(name, ())) for name in names]
            columns, rows = trees.take(training.columns, own), training.sample.batch.X[:, own]
            self.families.append(family.bind(Block(names, columns, rows, levels)))
        self.structure = (
            Structure.named(estimator.covariance_type).simplest(k, width) if width else "VVV"
        )
        self.weights = None
        if estimator.weights_init is not None:
            self.weights = read_mixing_weights(estimator.weights_init, k, False, "weights_init")
        elif estimator.fix_weights:
            raise ValueError("To fix the weights, give their values in weights_init.")
        self.guided = [f for f in self.families if isinstance(f, Parametric) and f.given]
        self.ordered = bool(self.guided) or self.weights is not None or owners is not None
        fixed = self.weights if estimator.fix_weights else None
        self.model = Mixture(Product(tuple(self.families), k, owners), k, fixed, training.most_rows)

    def override(self, stack: MixtureParams) -> MixtureParams:
        components = tuple(
            family.override(own) if isinstance(family, Parametric) else own
            for family, own in zip(self.families, stack.components, strict=True)
        )
        weights = stack.weights if self.weights is None else self.weights + 0 * stack.weights
        return MixtureParams(weights, components)

    def only_start(self) -> MixtureParams | None:
        """With starting values for every parameter of some family, the rest follow from them."""
        if not any(f.init and set(f.given) >= set(f.links) - {"df"} for f in self.guided):
            return None
        search, k = self.search(), self.model.k
        flat = search.estimate(np.full((1, k, len(search.batch.X)), 1 / k))
        return search.estimate(self.model.posterior(trees.take(flat, 0), search.batch).T[None])
