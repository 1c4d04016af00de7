"""What mixtures and hidden Markov models share: a family, and a hidden component for each row."""

from abc import ABC, abstractmethod
from dataclasses import replace
from typing import Any, Self

import numpy as np

from latentia.data.batch import Batch
from latentia.data.rows import Rows
from latentia.data.sampling import thin
from latentia.engine import Array
from latentia.models import policy


class Latent(ABC):
    """Parameters have `weights`, each component's share of the rows, and the `components`."""

    family: Any
    k: int
    most_rows: float  # that the table is worth when sizes are judged
    plain: Any  # with the default shrinkage, the same model without it; otherwise None
    row_weight: float  # of each of the shrinkage's rows

    @abstractmethod
    def n_parameters(self, params: Any) -> int: ...

    @abstractmethod
    def posterior(self, params: Any, batch: Batch) -> Array:
        """Responsibilities (n, n_states)."""

    @abstractmethod
    def log_density(self, params: Any, batch: Batch) -> Array:
        """The log-density of each row, taken without its neighbours."""

    @abstractmethod
    def classify(self, params: Any, batch: Batch) -> Array:
        """The likeliest assignment of rows to components."""

    @abstractmethod
    def log_likelihood(self, params: Any, batch: Batch) -> float: ...

    @abstractmethod
    def classified_log_likelihood(self, params: Any, batch: Batch) -> float:
        """The joint log-probability of the rows and their likeliest assignment."""

    @property
    def monotone(self) -> bool:
        return self.family.monotone

    @property
    def n_states(self) -> int:
        return self.k + self.family.n_background

    @property
    def owners(self) -> Array | None:
        return self.family.owners

    @property
    def row_cost(self) -> float:
        return self.family.row_cost(self.k)

    @property
    def rows_needed(self) -> int:
        return self.family.rows_needed

    @property
    def fewest_rows(self) -> int:
        return self.family.fewest_rows

    def shrunk(self, row_weight: float = 1.0) -> Self:
        """With the shrinkage of ``prior="auto"``, if some family has any."""
        plain: Any = self.plain or self
        family = plain.family.shrunk(self.k, row_weight)
        if family is plain.family:
            return plain
        return replace(plain, family=family, plain=plain, row_weight=row_weight)

    def for_rows(self, n_rows: float, total_weight: float) -> Self:
        """With any shrinkage counted in these rows, whatever their weights."""
        row_weight = total_weight / min(n_rows, self.most_rows)
        return self.shrunk(row_weight) if self.plain and row_weight != self.row_weight else self

    def without_rows(self) -> Self:
        """For a fitted estimator, which keeps no training rows."""
        model: Any = self
        plain = self.plain and self.plain.without_rows()
        return replace(model, family=self.family.without_rows(), plain=plain)

    def is_determined(self, params: Any, n_rows: float) -> bool:
        """Has every component so many rows that it needs no shrinkage?"""
        return self.family.is_determined(params.components, self._rows(params, n_rows))

    def bounded(self, params: Any) -> Any:
        """`params` itself, unless a component is narrower than the columns' rounding allows."""
        components = self.family.bounded(params.components)
        return params if components is params.components else params._replace(components=components)

    def log_prior(self, params: Any) -> Any:
        return self.family.log_prior(params.components)

    def margin(self, objective: float) -> float:
        return policy.SAME_MAXIMUM

    def chance(self, params: Any, objective: float) -> float:
        return policy.CHANCE + policy.CHANCE_PER_PARAMETER * self.n_parameters(params) / self.k

    def embed(self, X: Array) -> Array:
        return self.family.embed(X)

    def with_memo(self, batch: Batch) -> Batch:
        return self.family.with_memo(batch)

    def loosen(self, params: Any) -> Any:
        return params

    def order(self, params: Any) -> Array:
        """The canonical order of the components."""
        return self.family.order(params.components)

    def degenerate(self, params: Any, n_rows: float) -> Array:
        """Which components have too few rows."""
        with np.errstate(all="ignore"):  # a failed start has NaN parameters
            return self.family.degenerate(params.components, self._rows(params, n_rows))

    def _rows(self, params: Any, n_rows: float) -> Array:
        return params.weights[..., : self.k] * min(n_rows, self.most_rows)

    def unobserved(self, params: Any, rows: Rows) -> Array:
        """(K, d): where a component of some size has next to no values in a column."""
        batch = thin(rows, 8192)
        shares = self.posterior(params, batch).T[: self.k]
        sizes, seen = shares.sum(axis=1, keepdims=True), shares @ ~np.isnan(batch.X)
        return (seen < 0.1 * sizes) & (seen < self.rows_needed + 2) & (sizes > 20)
