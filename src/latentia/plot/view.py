"""Any fitted estimator in one form: its components, and what they say about each column."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np
from sklearn.utils.validation import check_is_fitted

from latentia.engine import Array
from latentia.estimators import inputs
from latentia.estimators.kmeans import KMeans
from latentia.estimators.mixture_methods import MixtureMethods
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
    weights: Array  # (K,)
    columns: dict[Any, Column]  # in the table's order
    noise: float = 0.0

    @property
    def k(self) -> int:
        return len(self.weights)

    @property
    def noun(self) -> str:
        return {"mixture": "component", "kmeans": "cluster", "hmm": "state"}[self.kind]

    @property
    def variational(self) -> bool:
        return type(self.estimator).__name__.startswith(("Bayesian", "Variational"))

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
        check_is_fitted(estimator, "cluster_centers_")
        return "kmeans"
    if isinstance(estimator, MixtureMethods):
        check_is_fitted(estimator, "weights_")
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
    if kind_of(estimator) == "kmeans":
        k, d = np.shape(estimator.cluster_centers_)
        sizes = np.bincount(getattr(estimator, "labels_", np.arange(k)), minlength=k)
        return of_kmeans(estimator, sizes / sizes.sum(), np.zeros((k, d)))
    estimator._fitted()  # checks any attributes that were assigned
    noise = getattr(estimator, "noise_weight_", 0.0)
    return View(estimator, "mixture", np.asarray(estimator.weights_), _columns(estimator), noise)


def of_kmeans(estimator: Any, weights: Array, variances: Array) -> View:
    centres = np.asarray(estimator.cluster_centers_, dtype=float)
    columns = {
        name: Column(name, "k-means", centres[:, j], variances[:, j], j)
        for j, name in enumerate(column_names(estimator))
    }
    return View(estimator, "kmeans", weights, columns)


def _columns(estimator: Any) -> dict[Any, Column]:
    if not hasattr(estimator, "blocks_"):
        found = marginals.of_bells(column_names(estimator), _bells(estimator))
        return {column.name: column for column in found}
    k, categories = estimator.n_components, estimator.categories_
    columns = {
        column.name: column
        for names, family, params in estimator.blocks_
        for column in marginals.of_block(names, family, params, k, categories)
    }
    return {name: columns[name] for name in estimator.families_ if name in columns}


def _bells(estimator: Any) -> Bells:
    means, covariances = np.asarray(estimator.means_), np.asarray(estimator.covariances_)
    if estimator.covariance_type == "spherical":
        covariances = np.broadcast_to(covariances[:, None], means.shape)
    elif estimator.covariance_type == "tied":
        covariances = np.broadcast_to(covariances, (len(means), *covariances.shape))
    return Bells.single(means, covariances)
