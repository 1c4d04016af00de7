"""What a family is: four methods to write, and defaults for the rest."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from copy import copy
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from latentia.data.columns import Columns, standardise
from latentia.engine import Array, trees
from latentia.families.flaws import Flaw

TINY = 1e-14  # the least probability or rate: no combination of seen values is impossible


class Block(NamedTuple):
    """What is known of the columns that one family models."""

    names: list[Any]
    columns: Columns
    rows: Array  # a sample of them
    levels: list[int]  # how many categories each has; 0 for numbers


class Family(ABC):
    """The distribution of some columns in each of K components.

    `X` is a float array (n, d) with NaN in missing cells. Parameters and statistics are arrays, or
    tuples or dicts of them. Statistics must add over batches of rows. At the first M-step of a
    start, `params` is None.
    """

    support = "finite numbers"
    rows_needed = 1
    stackable = False  # do the methods broadcast over parameters with a leading axis of starts?
    discrete = False  # can a probability of zero trap EM?
    block: Block

    @abstractmethod
    def log_prob(self, params: Any, X: Array) -> Array:
        """Log-densities (n, K) of the observed cells, less `log_base`."""

    @abstractmethod
    def stats(self, params: Any, X: Array, resp: Array) -> Any:
        """Sufficient statistics, given weighted responsibilities (n, K)."""

    @abstractmethod
    def m_step(self, stats: Any, params: Any) -> Any: ...

    @abstractmethod
    def sample(self, params: Any, states: Array, rng: np.random.Generator) -> Array:
        """One row from each of these components."""

    @property
    def name(self) -> str:
        return type(self).__name__.lower()

    def bind(self, block: Block) -> Self:
        """A copy that knows its columns."""
        bound = copy(self)
        bound.block = block
        return bound

    def outside(self, X: Array) -> Array:
        """Which cells are not in the `support`."""
        return np.zeros(X.shape, bool)

    def pack(self, X: Array) -> Array:
        """The rows in a form that `log_prob` and `stats` also take, and read faster."""
        return X

    def log_base(self, X: Array) -> Array | float:
        """The part of each row's log-density that no parameter changes; it is computed once."""
        return 0.0

    def n_parameters(self, params: Any) -> int:
        return trees.flatten(params).size

    def conditional(self, params: Any, X: Array) -> tuple[Array, Array]:
        """Each missing cell's mean and variance given its row, broadcastable to (n, K, d)."""
        raise NotImplementedError(f"{type(self).__name__} has no conditional method.")

    def complete(self, params: Any, X: Array, states: Array, rng: np.random.Generator) -> Array:
        """The rows, with holes drawn from these components. Right for independent columns."""
        return np.where(np.isnan(X), self.sample(params, states, rng), X)

    def embed(self, X: Array) -> Array:
        return standardise(X, self.block.columns)

    def narrowness(self, params: Any) -> Array | float:
        """(K, d): above 1 where a component is narrower than the data can show."""
        return 0.0

    def flaws(self, params: Any, rows: Array, caution: float) -> Array:
        collapsed = (np.zeros((*rows.shape, 1)) + self.narrowness(params)).max(axis=-1) > 1
        return np.where(
            rows < self.rows_needed - 0.5, Flaw.TOO_FEW_ROWS, collapsed * Flaw.COLLAPSED
        )

    def __repr__(self) -> str:
        hidden = ("block", "core", "_packing")
        shown = {k: v for k, v in vars(self).items() if v is not None and k not in hidden}
        return f"{type(self).__name__}({', '.join(f'{k}={v!r}' for k, v in shown.items())})"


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


def not_counts(X: Array) -> Array:
    return (X < 0) | (np.floor(X) < X)


def finest_variance(columns: Columns) -> Array:
    """The variance of rounding to the columns' grid, unless the columns are that narrow anyway."""
    return np.maximum(np.minimum(columns.grid**2 / 12, columns.scale**2 / 10), 2 * columns.floor)


def adapt(family: Any) -> Family:
    """Lend the defaults of `Family` to any object that has its four required methods."""
    if isinstance(family, Family):
        return family
    for name in sorted(Family.__abstractmethods__):
        if isinstance(family, type) or not callable(getattr(family, name, None)):
            raise TypeError(f"{family!r} is not a family instance: it needs a {name} method.")
    return _Adapted(family)


class _Adapted(Family):
    def __init__(self, inner: Any) -> None:
        self.inner = inner
        for name in set(dir(inner)) & set(dir(Family)) - set(dir(ABC)) - {"name", "bind"}:
            if not name.startswith("_"):
                setattr(self, name, getattr(inner, name))

    @property
    def name(self) -> str:
        return type(self.inner).__name__.lower()

    log_prob = stats = m_step = sample = None  # type: ignore[assignment]
