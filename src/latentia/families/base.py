"""What the built-in families share: named parameters, and sums that skip missing cells."""

from collections.abc import Callable, Mapping
from copy import copy
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from latentia.data.columns import Columns
from latentia.engine import Array, trees
from latentia.families.family import Block, Family

TINY = 1e-14  # the least probability or rate: no combination of seen values is impossible


class Link(NamedTuple):
    """A map to coordinates in which a parameter may be extrapolated freely, and back."""

    forward: Callable[[Array], Array]
    back: Callable[[Array], Array]
    least: float = 0.0
    most: float = np.inf


LOG = Link(np.log, np.exp)
ROOT = Link(np.sqrt, lambda x: np.maximum(x * x, TINY))
ANGLE = Link(
    lambda p: np.arcsin(np.sqrt(p)), lambda x: np.clip(np.sin(x) ** 2, TINY, 1 - TINY), most=1
)
FREE = Link(np.asarray, np.asarray, least=-np.inf)


class Parametric(Family):
    """A family whose parameters are a named tuple of arrays, each (..., K, *).

    `init` and `fixed` map parameters' names to values: to start from, or to keep.
    """

    stackable = True
    links: ClassVar[dict[str, Link]]

    def __init__(
        self, *, init: Mapping[str, Any] | None = None, fixed: Mapping[str, Any] | None = None
    ) -> None:
        self.init, self.fixed = init, fixed

    @property
    def given(self) -> dict[str, Any]:
        return {**(self.init or {}), **(self.fixed or {})}

    def keep(self, name: str, estimate: Array) -> Array:
        """The estimate, unless the parameter is fixed."""
        if not self.fixed or name not in self.fixed:
            return estimate
        return self._shaped(name, self.fixed[name], estimate)

    def from_given(self, k: int) -> Any:
        """The parameters of `k` components, if all are given."""
        blank = np.full((1, len(self.block.names)), np.nan)
        return self.override(self.m_step(self.stats(None, blank, np.zeros((1, k))), None))

    def override(self, params: Any) -> Any:
        """The parameters with the starting values put in."""
        given = self.init or {}
        return params._replace(
            **{name: self._shaped(name, given[name], getattr(params, name)) for name in given}
        )

    def bind(self, block: Block) -> Self:
        for name in self.given:
            if name not in self.links:
                known = ", ".join(self.links)
                raise ValueError(
                    f"{type(self).__name__} has no parameter {name!r}; it has {known}."
                )
        return super().bind(block)

    def with_prior(self, rows: float, k: int) -> Self:
        believer = copy(self)
        believer.pseudo_stats = trees.apply(
            lambda stats: np.repeat(rows * stats[None], k, axis=0), self._typical_stats()
        )
        return believer

    def log_prior(self, params: Any) -> Any:
        """A conjugate prior is the Q of its statistics."""
        if self.pseudo_stats is None:
            return 0.0
        return self.q(params, self.pseudo_stats, params).sum(axis=-1)  # type: ignore[attr-defined]

    def n_parameters(self, params: Any) -> int:
        return sum(
            self._free(params, name) for name in self.links if name not in (self.fixed or ())
        )

    def to_vector(self, params: Any, shape: tuple[int, ...]) -> Array:
        """Coordinates (*shape, m), where `shape` is (..., K)."""
        parts = [link.forward(getattr(params, name)) for name, link in self.links.items()]
        return np.concatenate([part.reshape(*shape, -1) for part in parts], axis=-1)

    def from_vector(self, vector: Array, like: Any) -> Any:
        values, used = {}, 0
        for name, link in self.links.items():
            old = getattr(like, name)
            size = old.size // vector[..., 0].size
            values[name] = self.keep(
                name, link.back(vector[..., used : used + size]).reshape(old.shape)
            )
            used += size
        return like._replace(**values)

    def _typical_stats(self) -> Any:
        """One component's statistics for one unremarkable row."""
        raise ValueError(f"The {self.name} family has no prior.")

    def _free(self, params: Any, name: str) -> int:
        return getattr(params, name).size

    def _shaped(self, name: str, values: Any, like: Array) -> Array:
        values, link = np.asarray(values, dtype=float), self.links[name]
        if values.ndim == 1 and like.shape[-1] == 1:  # one column: a value for each component
            values = values[:, None]
        owner = f"{name} of {type(self).__name__}"
        if not (np.isfinite(values) & (link.least <= values) & (values <= link.most)).all():
            raise ValueError(f"The {owner} must be finite, from {link.least} to {link.most}.")
        try:
            return np.broadcast_to(values, like.shape).copy()
        except ValueError:
            raise ValueError(
                f"The {owner} must have one entry per component, shaped like the fitted ones, "
                f"not {values.shape}."
            ) from None


def observed(X: Array) -> tuple[Array, Array | None]:
    """The values with zeros in the holes; and 1 where a cell is seen, or None if all are."""
    if not np.isnan(X.min()):
        return X, None
    holes = np.isnan(X)
    return np.where(holes, 0.0, X), 1.0 - holes


def linear(coefficients: Array, X: Array | None) -> Array:
    """(..., n, K) from coefficients (..., K, d). None stands for a matrix of ones."""
    if X is None:
        return coefficients.sum(axis=-1)[..., None, :]
    return (coefficients * X[:, 0] if X.shape[1] == 1 else coefficients @ X.T).mT


def totals(resp: Array, X: Array | None) -> Array:
    """Weighted column sums (..., K, d). None stands for a matrix of ones."""
    return resp.sum(axis=-2)[..., None] if X is None else resp.mT @ X


def ratio(top: Array, bottom: Array, otherwise: Array | float) -> Array:
    """A mean, with a stand-in where a component has seen nothing."""
    return np.where(bottom > 0, top / np.where(bottom > 0, bottom, 1.0), otherwise)


def within(values: Array, most: float = np.inf) -> Array:
    """NaN outside the parameter space, which tells a numerical step to turn back."""
    return np.where((values >= 0) & (values <= most), values, np.nan)


def times_log(counts: Array, values: Array) -> Array:
    """With the same least value as the families' own densities."""
    return counts * np.log(np.maximum(within(values), TINY))


def not_counts(X: Array) -> Array:
    return (X < 0) | (np.floor(X) < X)


def finest_variance(columns: Columns) -> Array:
    """The variance of rounding to the columns' grid, unless the columns are that narrow anyway."""
    return np.maximum(np.minimum(columns.grid**2 / 12, columns.scale**2 / 10), 2 * columns.floor)
