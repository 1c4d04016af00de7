"""The fitted attributes that have errors: their values, and each entry's name and range."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from latentia.engine import Array, trees
from latentia.estimators import covariances
from latentia.families import Categorical, Gaussian, Regression
from latentia.families.base import Parametric

FREE, POSITIVE, PROBABILITY = range(3)
_RANGES = dict.fromkeys(
    ("weights", "noise_weight", "startprob", "transmat", "emissionprob", "probabilities"),
    PROBABILITY,
) | dict.fromkeys(("covariances", "covars", "lambdas", "rates", "shapes", "sigmas", "df"), POSITIVE)
_DERIVED = ("whiten", "log_peak")


class Leaf(NamedTuple):
    """An array of estimates. `axes` names the positions along its last axes."""

    name: str
    shape: tuple[int, ...]
    axes: Sequence[Sequence[Any]] = ()
    kind: int = FREE
    symmetric: bool = False
    listed: bool = True
    categories: Sequence[Sequence[Any]] = ()  # of each column, for one more axis

    def kinds(self) -> Array:
        own = np.eye(self.shape[-1], dtype=int) * self.kind if self.symmetric else self.kind
        return np.broadcast_to(own, self.shape).ravel()

    def shown(self) -> Array:
        own = np.tri(self.shape[-1], dtype=bool).T if self.symmetric else self.listed
        return np.broadcast_to(own, self.shape).ravel()

    def label(self, entry: int) -> str:
        index = [int(position) for position in np.unravel_index(entry, self.shape)]
        axes = [*self.axes, self.categories[index[-2]]] if self.categories else self.axes
        numbered = len(index) - len(axes)
        named = [axis[position] for axis, position in zip(axes, index[numbered:], strict=True)]
        inside = ", ".join(map(str, index[:numbered] + named))
        return f"{self.name}[{inside}]" if index else self.name


def values(estimator: Any, model: Any, params: Any) -> dict[str, Any]:
    """What the attributes would be at `params`, by their names less the underscore."""
    redundancy, components = estimator._redundancy, params.components
    if hasattr(params, "transitions"):
        found = {"startprob": params.start, "transmat": params.transitions}
    else:
        found = {"weights": params.weights[: model.k]}
    if model.n_states > model.k:
        found["noise_weight"] = params.weights[model.k]
    if hasattr(estimator, "_emissions"):
        emissions = estimator._emissions(components[0], redundancy)
        return found | {name.removesuffix("_"): own for name, own in emissions.items()}
    if hasattr(estimator, "blocks_"):
        pairs = zip(estimator.blocks_, components, strict=True)
        blocks = {tuple(block.columns): trees.aligned(own, block.params) for block, own in pairs}
        return found | {"params": blocks if len(blocks) > 1 else next(iter(blocks.values()))}
    spreads = covariances.widen(components.covariances, redundancy, model.family.structure)
    return found | {
        "means": redundancy.expand(components.means),
        "covariances": covariances.to_public(spreads, estimator.covariance_type),
    }


def leaves(estimator: Any, estimates: dict[str, Any]) -> Iterator[Leaf]:
    """In the order in which `estimates` flatten."""
    columns = estimator._names or range(estimator.n_features_in_)
    for name, own in estimates.items():
        if name == "params":
            for block in estimator.blocks_:
                yield from _of_block(block, estimator.categories_, len(estimator.blocks_) > 1)
            continue
        leaf = Leaf(name, np.shape(own), kind=_RANGES.get(name, FREE))
        if name in ("covariances", "covars"):
            rank = {"spherical": 0, "diag": 1}.get(estimator.covariance_type, 2)
            rank = 2 if name == "covars" and "weights" not in estimates else rank  # as hmmlearn has
            yield leaf._replace(axes=[columns] * rank, symmetric=rank == 2)
        elif name in ("means", "lambdas") or (name == "emissionprob" and len(columns) > 1):
            yield leaf._replace(axes=[columns])
        else:
            yield leaf


def _of_block(block: Any, categories: dict[Any, list[Any]], several: bool) -> Iterator[Leaf]:
    columns, family, params = block
    if not isinstance(family, Parametric):
        for path, own in trees.leaves(params, family.name if several else "params"):
            yield Leaf(f"{path} of {columns[0]}" if several else path, own.shape)
        return
    for name, own in params._asdict().items():
        leaf = Leaf(name, own.shape, kind=_RANGES.get(name, FREE), listed=name not in _DERIVED)
        if isinstance(family, Regression):
            terms = ["intercept", *(column for column in columns if column != family.response)]
            named = [f"{family.response}: {term}" for term in terms]
            yield leaf._replace(axes=[named if name == "coefficients" else [family.response]])
        elif isinstance(family, Categorical):
            levels = [categories.get(column, range(own.shape[-1])) for column in columns]
            yield leaf._replace(axes=[columns], categories=levels)
        elif (
            isinstance(family, Gaussian) and name == "covariances" and own.ndim > params.means.ndim
        ):
            yield leaf._replace(axes=[columns, columns], symmetric=True)
        elif name == "df":
            yield leaf._replace(axes=[[f"{columns[0]}{' etc.' * (len(columns) > 1)}"]])
        else:
            yield leaf._replace(axes=[columns] if leaf.listed else [])
