"""What the engine asks of a model, of data and of a method."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, Protocol, TypeVar

from numpy.typing import NDArray

Array = NDArray[Any]
P = TypeVar("P")
S = TypeVar("S")


class Model(Protocol[P, S]):
    """A model with hidden variables. It holds configuration; parameters are immutable values.

    A model may also have:

    - ``log_prior(params)``, which is added to the objective;
    - ``to_vector(params)`` and ``from_vector(vector, like)``, free coordinates for SQUAREM;
    - ``metric(params, size)``, how much each of those `size` coordinates matters;
    - ``monotone = False``, if its M-step may lower the objective by design.
    """

    def e_step(self, params: P, batch: Any, /) -> tuple[S, Any]:
        """Return the batch's expected statistics and log-likelihood; both add over batches."""

    def m_step(self, stats: S, params: P, /) -> P:
        """Return parameters that maximise Q, or at least raise it."""


class Data(ABC):
    """Where the rows live. The engine treats any other object as a single batch."""

    @abstractmethod
    def sum(self, fn: Callable[[Any], S]) -> S:
        """Add up `fn` over fixed batches, in a fixed order."""

    @abstractmethod
    def map(self, fn: Callable[[Any], Array]) -> Array:
        """Join the rows that `fn` returns for each batch."""


class Step(NamedTuple):
    """One iterate, with its objective and the passes over the data made so far.

    `horizon` is how many times this step's gain the method expects to be still ahead. If it is
    None, the loop estimates that from successive gains.
    """

    params: Any
    objective: Any
    passes: int
    horizon: Any = None


class Method(Protocol):
    """A way to climb: yields the start, then one step per iteration, without end."""

    def __call__(self, model: Model[P, Any], data: Any, params: P, /) -> Iterator[Step]: ...
