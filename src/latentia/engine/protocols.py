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
    - ``q(params, stats)``, the expected complete-data log-likelihood of `params`. If statistics
      only make sense beside the parameters that they came from, write ``q(params, stats, at)``;
    - ``coordinates(params)``, which returns ``(size, move)``. ``move(offset)`` takes `size` numbers
      to parameters that obey the model's constraints, smoothly, and zeros to `params`. Any scale
      will do. Without it, the constraints are read off the M-step;
    - ``conditional_steps``, a sequence of functions like `m_step` that each update one block;
    - ``c_step(params, batch)`` and ``s_step(params, batch, rng)``. They return the statistics under
      the likeliest, or a drawn, value of the hidden variables, the log-likelihood of the data so
      completed, and the observed log-likelihood. All three add over batches;
    - ``q_constant(batch)``, any term of Q that `q` leaves out because no parameter changes it;
    - ``entropy(params, batch)``, of the hidden variables' posterior, to check the bound with;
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
    None, the loop estimates that from successive gains. If it is infinite, as for a random step,
    the loop neither stops nor minds a fall.
    """

    params: Any
    objective: Any
    passes: int
    horizon: Any = None


class Method(Protocol):
    """A way to climb: yields the start, then one step per iteration.

    Before its first pass over the data, it checks that the model has what it calls.
    """

    def __call__(self, model: Model[P, Any], data: Any, params: P, /) -> Iterator[Step]: ...
