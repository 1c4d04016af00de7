"""What a family is: four methods to write, and defaults for the rest."""

from abc import ABC, abstractmethod
from copy import copy
from typing import Any, NamedTuple, Self

import numpy as np

from latentia.data.columns import Columns, standardise
from latentia.engine import Array, trees

HANDFUL = 2.5  # times the rows that a component needs: so few can fit well by chance
MOST_COUNTED_ROWS = 1024  # beyond this many, categories are always packed in the same way


class Block(NamedTuple):
    """What is known of the columns that one family models."""

    names: list[Any]
    columns: Columns
    rows: Array  # a sample of them
    levels: list[int]  # how many categories each has; 0 for numbers
    weights: Array | None = None  # of the rows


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
    streams = False  # does it take any number of rows without temporaries, and have no `log_base`?
    pseudo_stats: Any = None  # a conjugate prior, as statistics to add; it needs `log_prior` too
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

    @property
    def exchangeable(self) -> bool:
        """Does its prior treat all components alike?"""
        return self.pseudo_stats is None or uniform(self.pseudo_stats)

    @property
    def fewest_rows(self) -> int:
        """The fewest rows of a sound component, given any prior."""
        return self.rows_needed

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

    def recentre(self, stats: Any, old: Any, new: Any) -> Any:
        """If statistics are taken about the parameters: those about `old`, as about `new`."""
        return stats

    def with_prior(self, rows: float, k: int) -> Self:
        """A copy with a conjugate prior, worth so many `rows` to each of `k` components."""
        raise ValueError(f"The {self.name} family has no prior.")

    def without_rows(self) -> Self:
        """A copy whose block has `stand_in_rows`, in place of the sample of training rows."""
        fitted = copy(self)
        fitted.block = self.block._replace(rows=self.stand_in_rows(), weights=None)
        return fitted

    def stand_in_rows(self) -> Array:
        """Made-up rows that agree with the sample in all that the fitted family needs of it."""
        return np.broadcast_to(np.nan, self.block.rows[:MOST_COUNTED_ROWS].shape)

    def shrunk(self, k: int, row_weight: float) -> Self:
        """A copy with the family's part of ``prior="auto"``. One row has this weight."""
        return self

    def is_determined(self, params: Any, rows: Array) -> bool:
        """Do components with so many rows (K,) need none of the shrinkage?"""
        return True

    def log_prior(self, params: Any) -> Any:
        """The log-density of the prior that `m_step` takes into account, less any constant."""
        return 0.0

    def n_parameters(self, params: Any) -> int:
        return trees.flatten(params).size

    def conditional(self, params: Any, X: Array) -> tuple[Array, Array]:
        """Each missing cell's mean and variance given its row, broadcastable to (n, K, d)."""
        raise NotImplementedError(f"To impute, the {self.name} family needs a conditional method.")

    def complete(self, params: Any, X: Array, states: Array, rng: np.random.Generator) -> Array:
        """The rows, with holes drawn from these components. Right for independent columns."""
        return np.where(np.isnan(X), self.sample(params, states, rng), X)

    def embed(self, X: Array) -> Array:
        return standardise(X, self.block.columns)

    def bounded(self, params: Any) -> Any:
        """`params` itself, unless a component is narrower than the columns' rounding allows."""
        return params

    def degenerate(self, params: Any, rows: Array) -> Array:
        """Which components have too few rows, given how many (K,) each holds."""
        return rows < self.fewest_rows - 0.5

    def __repr__(self) -> str:
        hidden = ("block", "core", "_packing", "pseudo_stats", "prior_peak")
        shown = {k: v for k, v in vars(self).items() if v is not None and k not in hidden}
        return f"{type(self).__name__}({', '.join(f'{k}={v!r}' for k, v in shown.items())})"


def uniform(prior: Any) -> bool:
    """Are its arrays the same all along their first axis?"""
    return not trees.flatten(trees.apply(lambda values: values != values[:1], prior)).any()


def adapt(family: Any) -> Family:
    """Lend the defaults of `Family` to any object that has its four required methods."""
    if isinstance(family, Family):
        return family
    if isinstance(family, type):
        raise TypeError(f"A family is an instance: write {family.__name__}().")
    for name in sorted(Family.__abstractmethods__):
        if not callable(getattr(family, name, None)):
            raise TypeError(f"{family!r} is not a family: it needs a {name} method.")
    return Adapted(family)


class Adapted(Family):
    def __init__(self, inner: Any) -> None:
        self.inner = inner
        for name in set(dir(inner)) & set(dir(Family)) - set(dir(ABC)) - {
            "name",
            "bind",
            "exchangeable",
            "fewest_rows",
        }:
            if not name.startswith("_"):
                setattr(self, name, getattr(inner, name))

    @property
    def name(self) -> str:
        return type(self.inner).__name__.lower()

    log_prob = stats = m_step = sample = None  # type: ignore[assignment]
