"""What mixtures and hidden Markov models share: a family, and a hidden component for each row."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from latentia.data.batch import Batch
from latentia.data.rows import Rows
from latentia.data.sampling import thin
from latentia.engine import Array, trees
from latentia.families.flaws import Flaw

_SAME_MAXIMUM = 0.05  # nats


class Latent(ABC):
    """Parameters have `weights`, each component's share of the rows, and the `components`."""

    family: Any
    k: int
    most_rows: float  # that the table is worth when sizes are judged

    @abstractmethod
    def n_parameters(self, params: Any) -> int: ...

    @abstractmethod
    def posterior(self, params: Any, batch: Batch) -> Array:
        """Responsibilities (n, n_states)."""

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

    def log_prior(self, params: Any) -> Any:
        return self.family.log_prior(params.components)

    def margin(self, objective: float) -> float:
        return _SAME_MAXIMUM

    def chance(self, params: Any, objective: float) -> float:
        return 10 + 1.25 * self.n_parameters(params) / self.k

    def embed(self, X: Array) -> Array:
        return self.family.embed(X)

    def with_memo(self, batch: Batch) -> Batch:
        return self.family.with_memo(batch)

    def loosen(self, params: Any) -> Any:
        return params

    def order(self, params: Any) -> Array:
        """The canonical order of the components."""
        return self.family.order(params.components)

    def flaws(self, params: Any, batch: Rows, n_rows: float, caution: float = 1) -> Array:
        """A `Flaw` for each component."""
        rows = params.weights[..., : self.k] * min(n_rows, self.most_rows)
        with np.errstate(all="ignore"):  # a failed start has NaN parameters
            flaws = self.family.flaws(params.components, rows, caution)
            # A real cluster that lacks a column collapses on any stray value there, and must not
            # lose to a wrong partition for that.
            for start in np.ndindex(flaws.shape[:-1]) if batch.has_holes else ():
                if (collapsed := flaws[start] == Flaw.COLLAPSED).any():
                    own = trees.take(params, start) if start else params
                    flaws[start][collapsed & self.unobserved(own, batch).any(axis=1)] = Flaw.NONE
        return flaws

    def unobserved(self, params: Any, rows: Rows) -> Array:
        """(K, d): where a component of some size has next to no values in a column."""
        batch = thin(rows, 8192)
        shares = self.posterior(params, batch).T[: self.k]
        sizes, seen = shares.sum(axis=1, keepdims=True), shares @ ~np.isnan(batch.X)
        return (seen < 0.1 * sizes) & (seen < self.rows_needed + 2) & (sizes > 20)
