"""Any fitted estimator in one form: its components, and what they say about each column."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np
from sklearn.utils.validation import check_is_fitted

from latentia.engine import Array
from latentia.estimators import inputs
from latentia.estimators.hmm.base import SequenceEstimator
from latentia.estimators.kmeans import KMeans
from latentia.estimators.mixture_methods import MixtureMethods
from latentia.families.product import Product
from latentia.families.variational import IN_USE
from latentia.plot import marginals
from latentia.plot.marginals import Bells, Column

Kind = Literal["mixture", "kmeans", "hmm"]


class Feature(NamedTuple):
    """A numeric column, or one category of a column, as the components see it."""

    column: Column
    code: int | None  # of the category
    means: Array  # (K,): for a category, its share
    contrasts: Array  # (K,): distances from the overall mean, in overall standard deviations
    separation: float  # the part of its variance that lies between the components

    @property
    def label(self) -> str:
        if self.code is None or self.column.categories is None:
            return self.column.label
        return f"{self.column.label} = {self.column.categories[self.code]}"


@dataclass(frozen=True, eq=False)
class View:
    estimator: Any
    kind: Kind
    model: Any  # the engine's
    weights: Array  # (K,)
    columns: dict[Any, Column]  # in the table's order
    noise: float = 0.0
    unused: frozenset[int] = frozenset()  # components that a variational fit has emptied

    @property
    def k(self) -> int:
        return len(self.weights)

    @property
    def in_use(self) -> list[int]:
        return [k for k in range(self.k) if k not in self.unused]

    @property
    def noun(self) -> str:
        return {"mixture": "component", "kmeans": "cluster", "hmm": "state"}[self.kind]

    @property
    def variational(self) -> bool:
        return self.kind != "kmeans" and self.estimator._is_variational()

    @property
    def objective(self) -> str:
        if self.kind == "kmeans":
            return "inertia"
        return "evidence lower bound" if self.variational else "log-likelihood"

    @property
    def names(self) -> list[str]:
        """Each component's number, with its class if the fit had labels."""
        classes = list(getattr(self.estimator, "classes_", ()))
        return [f"{k}: {classes[k]}" if k < len(classes) else str(k) for k in range(self.k)]

    @property
    def numeric(self) -> list[Column]:
        return [column for column in self.columns.values() if column.categories is None]

    @cached_property
    def features(self) -> list[Feature]:
        found = []
        for column in self.columns.values():
            if column.shares is None:
                found.append(self._feature(column, None, column.means, column.variances))
                continue
            codes = range(column.shares.shape[1])
            for code in codes[1:] if len(codes) == 2 else codes:  # one of two says it all
                shares = column.shares[:, code]
                found.append(self._feature(column, code, shares, shares * (1 - shares)))
        return found

    def largest(self, most: int) -> Array:
        """The numbers of the largest components in use, in order."""
        in_use = np.array(self.in_use)
        return np.sort(in_use[np.argsort(-self.weights[in_use], kind="stable")[:most]])

    def at(self, params: Any) -> "View":
        """The same model with other parameters."""
        if self.kind == "kmeans":
            unknown = np.zeros(params.points.shape)
            return of_kmeans(self.estimator, self.model, params.points, self.weights, unknown)
        weights, noise = params.weights[: self.k], float(params.weights[self.k :].sum())
        columns = _columns(self.estimator, self.model, params.components)
        # A variational mixture counts its rows in its parameters; a variational HMM keeps a list.
        counts = np.asarray(getattr(params, "counts", ()))
        empty = np.flatnonzero(counts < min(IN_USE, counts.max(initial=0))).tolist()
        unused = frozenset(getattr(self.estimator, "_empty", empty))
        return replace(self, weights=weights, columns=columns, noise=noise, unused=unused)

    def telling(self, most: int, among: list[Column] | None = None) -> list[Feature]:
        """The features that best separate the components, in the table's order."""
        allowed = set(self.columns.values() if among is None else among)
        features = [feature for feature in self.features if feature.column in allowed]
        ranks = np.argsort([-feature.separation for feature in features], kind="stable")
        return [features[at] for at in sorted(ranks[:most])]

    def named(self, names: Any) -> list[Column]:
        chosen = inputs.other_columns(list(self.columns), [], inputs.as_list(names))
        return [self.columns[name] for name in chosen]

    def measurements(self, names: Any, most: int) -> list[Column]:
        """The numeric columns with these names, or by default the `most` telling."""
        if names is None:
            return [feature.column for feature in self.telling(most, self.numeric)]
        columns = self.named(names)
        if wrong := [repr(column.name) for column in columns if column.categories is not None]:
            raise ValueError(f"This plot needs numbers, but {wrong[0]} holds categories.")
        return columns

    def _feature(self, column: Column, code: int | None, means: Array, variances: Array) -> Feature:
        weights = self.weights / self.weights.sum()
        gaps = means - weights @ means
        total = weights @ (gaps**2 + variances)
        contrasts = gaps / np.sqrt(total) if total > 0 else np.zeros(self.k)
        return Feature(column, code, means, contrasts, float(weights @ contrasts**2))


def kind_of(estimator: Any) -> Kind:
    if isinstance(estimator, KMeans):
        return "kmeans"
    if isinstance(estimator, SequenceEstimator):
        return "hmm"
    if isinstance(estimator, MixtureMethods):
        return "mixture"
    raise TypeError(
        f"Plots and reports take a mixture, k-means or an HMM, not {type(estimator).__name__}."
    )


def column_names(estimator: Any) -> list[Any]:
    """The columns of the matrix that the estimator reads from a table."""
    if hasattr(estimator, "_encoding"):
        return estimator._encoding.names
    return getattr(estimator, "_names", None) or list(range(estimator.n_features_in_))


def of(estimator: Any) -> View:
    """The view without any rows. k-means then knows nothing of the spread within its clusters."""
    kind = kind_of(estimator)
    if kind == "kmeans":
        check_is_fitted(estimator, "cluster_centers_")
        centres = np.asarray(estimator.cluster_centers_, dtype=float)
        k = len(centres)
        sizes = getattr(estimator, "counts_", np.ones(k))
        return of_kmeans(estimator, None, centres, sizes / sizes.sum(), np.zeros(centres.shape))
    model, params = estimator._fitted()
    view = View(estimator, kind, model, params.weights[: model.k], {}).at(params)
    if kind == "hmm" and not hasattr(estimator, "occupancy_"):
        return replace(view, weights=estimator.get_stationary_distribution())
    return view


def of_kmeans(estimator: Any, model: Any, centres: Array, weights: Array, variances: Array) -> View:
    columns = {
        name: Column(name, "k-means", centres[:, j], variances[:, j], j)
        for j, name in enumerate(column_names(estimator))
    }
    return View(estimator, "kmeans", model, weights, columns)


def _columns(estimator: Any, model: Any, components: Any) -> dict[Any, Column]:
    """Those that the fit left out as redundant are left out here too."""
    if not isinstance(model.family, Product):
        names = [column_names(estimator)[j] for j in estimator._redundancy.kept]
        bells = Bells.single(components.means, components.covariances)
        return {column.name: column for column in marginals.of_bells(names, "gaussian", bells)}
    columns = {
        column.name: column
        for family, params in zip(model.family.families, components, strict=True)
        for column in marginals.of_block(family, params, model.k, estimator.categories_)
    }
    return {name: columns[name] for name in estimator.families_ if name in columns}
