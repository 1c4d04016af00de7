"""What each component says about one column, whatever its family."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import stats

from latentia.engine import Array
from latentia.families import Categorical, Family, Gaussian, Multinomial, Regression, StudentT
from latentia.families.gmm_emission import Nested

_DRAWS = 2000  # for each component, where a family cannot give its moments


class Bells(NamedTuple):
    """Gaussian or t distributions over some columns: M for each of K components."""

    weights: Array  # (K, M), summing to 1 in each component
    means: Array  # (K, M, d)
    covariances: Array  # (K, M, d, d), or (K, M, d) if diagonal
    df: Array | None = None  # (K, M)

    @classmethod
    def single(cls, means: Array, covariances: Array, df: Array | None = None) -> "Bells":
        return cls(np.ones((len(means), 1)), means[:, None], covariances[:, None], df)

    def covariance(self, i: int, j: int) -> Array:
        if self.covariances.ndim == 4:
            return self.covariances[..., i, j]
        return self.covariances[..., i] * (i == j)

    def density(self, j: int, points: Array) -> Array:
        shape = stats.norm if self.df is None else stats.t(self.df)
        scale = np.sqrt(self.covariance(j, j))
        heights = shape.pdf((points[:, None, None] - self.means[..., j]) / scale) / scale
        return (heights * self.weights).sum(axis=-1)


@dataclass(frozen=True, eq=False)
class Column:
    name: Any
    family: str
    means: Array  # (K,)
    variances: Array  # (K,); for a t, its squared scale
    position: int = 0  # among the columns of its block
    density: Callable[[Array], Array] | None = None  # from n points to (n, K)
    counts: bool = False  # does it take whole numbers only?
    categories: list[Any] | None = None
    shares: Array | None = None  # (K, categories)
    bells: Bells | None = None
    line: tuple[Any, Array] | None = None  # a response's only predictor, and (K, 2) coefficients

    @property
    def label(self) -> str:
        return column_label(self.name)


def column_label(name: Any) -> str:
    return name if isinstance(name, str) else f"column {name}"


def of_bells(names: list[Any], family: str, bells: Bells) -> list[Column]:
    columns = []
    for j, name in enumerate(names):
        means = np.vecdot(bells.weights, bells.means[..., j])
        squares = bells.covariance(j, j) + (bells.means[..., j] - means[:, None]) ** 2
        variances, density = np.vecdot(bells.weights, squares), partial(bells.density, j)
        columns.append(Column(name, family, means, variances, j, density, bells=bells))
    return columns


def of_block(family: Family, params: Any, k: int, categories: dict[Any, list[Any]]) -> list[Column]:
    names = family.block.names
    if isinstance(family, Nested):
        return of_bells(names, family.name, Bells(params.weights, params.means, params.covariances))
    if isinstance(family, Gaussian):
        df = params.df if isinstance(family, StudentT) else None
        return of_bells(names, family.name, Bells.single(params.means, params.covariances, df))
    means, variances = _moments(family, params, k, len(names))
    columns = []
    for j, name in enumerate(names):
        details: dict[str, Any] = {"counts": family.discrete}
        # These two model a column given the others, so it has no density of its own.
        if not isinstance(family, Regression | Multinomial):
            details["density"] = partial(_density, family, params, len(names), j)
        if isinstance(family, Categorical):
            levels = categories.get(name) or list(range(family.block.levels[j]))
            details |= {"categories": levels, "shares": params.probabilities[:, j, : len(levels)]}
        if isinstance(family, Regression) and name == family.response and len(names) == 2:
            details["line"] = names[1 - j], params.coefficients
        columns.append(Column(name, family.name, means[:, j], variances[:, j], j, **details))
    return columns


def _moments(family: Family, params: Any, k: int, d: int) -> tuple[Array, Array]:
    try:
        moments = family.conditional(params, np.full((1, d), np.nan))
    except NotImplementedError:
        states = np.arange(k).repeat(_DRAWS)
        draws = family.sample(params, states, np.random.default_rng(0)).reshape(k, _DRAWS, d)
        return draws.mean(axis=1), draws.var(axis=1)
    means, variances = (np.broadcast_to(moment, (1, k, d))[0] for moment in moments)
    return means, variances


def _density(family: Family, params: Any, d: int, j: int, points: Array) -> Array:
    """A marginal is the density of rows whose other cells are missing."""
    rows = np.full((len(points), d), np.nan)
    rows[:, j] = points
    possible = ~family.outside(rows)[:, j]
    rows[~possible] = np.nan
    logs = family.log_prob(params, rows) + np.reshape(family.log_base(rows), (-1, 1))
    return np.exp(logs) * possible[:, None]
