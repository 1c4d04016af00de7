"""What the search asks of a model, beyond its E-step and M-step."""

from collections.abc import Callable
from typing import Any, Protocol, Self

from latentia.data.batch import Batch
from latentia.engine import Array, Data, Model


class Searchable(Model[Any, Any], Protocol):
    """Parameters are tuples of arrays. The steps, `estimate` and `degenerate` also take a stack of
    starts: the same tuples with a leading axis on every array.
    """

    @property
    def k(self) -> int:
        """The components that a search may place."""

    @property
    def n_states(self) -> int:
        """Those, and any background components after them."""

    @property
    def row_cost(self) -> float:
        """Roughly the operations that an E-step spends on a row."""

    @property
    def rows_needed(self) -> int:
        """The fewest rows from which a component can be estimated."""

    @property
    def fewest_rows(self) -> int:
        """The fewest rows of a sound component, given any shrinkage."""

    @property
    def plain(self) -> "Searchable | None":
        """If the model has the default shrinkage, the same model without it."""

    @property
    def owners(self) -> Array | None:
        """The class of each component, if a labelled class may have several."""

    def margin(self, objective: float) -> float:
        """How close two objectives are when they belong to one maximum."""

    def chance(self, params: Any, objective: float) -> float:
        """About the most that one more component gains when it only fits noise."""

    def embed(self, X: Array) -> Array:
        """Finite coordinates in which nearby rows are likely to share a component."""

    def with_memo(self, batch: Batch) -> Batch:
        """The batch, made ready for one run of many E-steps."""

    def loosen(self, params: Any) -> Any:
        """A fit to a sample, as a start for more rows."""

    def estimate(
        self, data: Data, posterior: Callable[[Batch], Array], stack: tuple[int, ...] = ()
    ) -> Any:
        """The M-step for given responsibilities, which `posterior` returns as (*stack, k, n)."""

    def n_parameters(self, params: Any) -> int: ...

    def for_rows(self, n_rows: float, total_weight: float) -> Self:
        """With any shrinkage counted in these rows, whatever their weights."""

    def is_determined(self, params: Any, n_rows: float) -> bool:
        """Has every component so many rows that it needs no shrinkage?"""

    def degenerate(self, params: Any, n_rows: float) -> Array:
        """Which components have too few rows."""

    def posterior(self, params: Any, batch: Batch) -> Array:
        """Responsibilities (n, n_states)."""

    def log_density(self, params: Any, batch: Batch) -> Array:
        """How well each row is explained: where rows are independent, its term of the objective."""

    def order(self, params: Any) -> Array:
        """The canonical order of the components."""

    def permute(self, params: Any, order: Array) -> Any: ...
