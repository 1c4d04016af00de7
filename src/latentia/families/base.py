"""What the built-in families share: named parameters, and sums that skip missing cells."""

from collections.abc import Callable, Mapping
from copy import copy
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from latentia.engine import Array, trees
from latentia.families.expected import has_q
from latentia.families.family import Block, Family

TINY = 1e-14  # the least probability or rate: no combination of seen values is impossible
# The default prior adds half of a count (Jeffreys), and is kept until each outcome has a whole one.
PSEUDO_COUNT = 0.5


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
    prior_peak: float | None = None  # the greatest Q of `pseudo_stats`, if they are the default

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
        return self._with_pseudo_stats(self._typical_stats(), rows, k)

    def shrunk(self, k: int, row_weight: float) -> Self:
        is_free = self.pseudo_stats is None and not self.fixed and has_q(self)
        if not is_free or (stats := self._default_stats()) is None:
            return self
        shrunk: Any = self._with_pseudo_stats(stats, row_weight, k)
        shrunk.prior_peak = shrunk.log_prior(shrunk.m_step(shrunk.pseudo_stats, None))
        return shrunk

    def is_determined(self, params: Any, rows: Array) -> bool:
        if self.prior_peak is None:
            return True
        return bool((rows * self._rarest(params)).min() >= 2 * PSEUDO_COUNT)

    def log_prior(self, params: Any) -> Any:
        """A conjugate prior is the Q of its statistics."""
        if self.pseudo_stats is None:
            return 0.0
        terms = self.q(params, self.pseudo_stats, params)  # type: ignore[attr-defined]
        return terms.sum(axis=-1) - (self.prior_peak or 0.0)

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

    def _default_stats(self) -> Any:
        """One component's statistics under ``prior="auto"``, if the family has that."""
        return None

    def _rarest(self, params: Any) -> Array:
        """(K,): each component's expected count, in one row, of its rarest outcome."""
        raise NotImplementedError

    def _with_pseudo_stats(self, stats: Any, weight: float, k: int) -> Self:
        changed = copy(self)
        changed.pseudo_stats = trees.apply(lambda own: np.repeat(weight * own[None], k, 0), stats)
        return changed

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


def pseudo_counts(outcomes: Any) -> Any:
    """What the default prior adds to each of so many outcomes.

    Half a count for two, and less for more, or many rare outcomes would outweigh the rows.
    """
    return PSEUDO_COUNT * np.sqrt(2 / np.maximum(outcomes, 2))
