"""What every source of parts offers."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection
from contextvars import copy_context
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self, TypeVar

import narwhals.stable.v2 as nw
import numpy as np

from latentia.data.batch import Batch
from latentia.data.rows import Rows
from latentia.engine import Array
from latentia.estimators import inputs

R = TypeVar("R")


@dataclass(frozen=True)
class Part:
    """Rows in memory, with the arguments that go with them: `labels`, `lengths` and so on."""

    X: Any
    roles: dict[str, Any]
    first: int = 0  # the number of its first row
    place: str = ""  # what that number is counted in, if not the whole table

    def named(self, taken: Collection[str] = ()) -> "Part":
        """With values for the roles that name a column. The `taken` columns leave the table."""
        names = {role: name for role, name in self.roles.items() if isinstance(name, str)}
        if not names and not taken:
            return self
        frame = nw.from_native(self.X, eager_only=True, pass_through=True)
        for role, name in names.items():
            if name not in getattr(frame, "columns", ()):
                raise ValueError(f"{role} names a column, {name!r}, that X does not have.")
        values = {
            role: as_vector(role, frame.get_column(n).to_native()) for role, n in names.items()
        }
        X = frame.drop(list(taken)).to_native() if taken else self.X
        return replace(self, X=X, roles=self.roles | values)

    def run(self, fn: Callable[["Part"], R], taken: Collection[str] = ()) -> R | None:
        """Call `fn`, with messages naming rows as the whole table does. None if it is empty."""

        def call() -> R:
            outer = inputs.row_name.get()
            inputs.row_name.set(lambda row: outer(self.first + row) + self.place)
            return fn(self.named(taken))

        return copy_context().run(call) if len(self.X) else None


@dataclass(frozen=True)
class Source(ABC):
    """A role is a value for each row, or the name of a column. The parts lack `taken` columns."""

    X: Any
    roles: dict[str, Any]
    taken: tuple[str, ...] = ()
    lengths: Array | None = None  # of the sequences; no part then ends inside one
    sequence: Any = None  # the column that told them apart

    @property
    @abstractmethod
    def n_parts(self) -> int:
        """Roughly."""

    @abstractmethod
    def survey(self, fn: Callable[[Part], R], most: int | None = None) -> list[R]:
        """What `fn` says of each part that has rows, or of the first few; it should be small."""

    @abstractmethod
    def load(self, read: Callable[[Part], Batch]) -> Rows:
        """The rows, read once and kept for many passes."""

    @abstractmethod
    def apply(self, fn: Callable[[Part], Any]) -> Any:
        """Join the array or table that `fn` makes of each part."""

    @abstractmethod
    def count(self) -> int: ...

    def first(self, fn: Callable[[Part], R]) -> R:
        """What `fn` says of the first part that has rows; it must not be None."""
        if not (found := self.survey(fn, most=1)):
            raise ValueError("X has no rows (0 samples).")
        return found[0]

    def with_roles(self, **roles: Any) -> Self:
        given = {role: value for role, value in (self.roles | roles).items() if value is not None}
        return replace(self, roles=given)

    def classes(self, role: str, argument: str) -> Array:
        found = [label for part in self.survey(partial(_distinct, role)) for label in part]
        labels = np.array(found, dtype=object)
        return inputs.read_labels(labels, len(labels), argument)[1]


def piece_lengths(lengths: Array, first: int, stop: int) -> Array:
    """Those of the sequences between two rows at which sequences begin."""
    ends = lengths.cumsum()
    return lengths[ends.searchsorted(first, "right") : ends.searchsorted(stop, "right")]


def between_sequences(edges: Array, lengths: Array | None) -> list[int]:
    """Move each edge between parts back to where its sequence begins."""
    if lengths is not None:
        begins = np.append(0, lengths.cumsum())
        edges = begins[begins.searchsorted(edges, "right") - 1]
    return np.unique(edges).tolist()


def join(pieces: list[Any]) -> Any:
    """Arrays or data frames, one below the other. A column takes a type that holds all of it."""
    if len(pieces) == 1:
        return pieces[0]
    if not nw.dependencies.is_into_dataframe(pieces[0]):
        return np.concatenate(pieces)
    frames = [nw.from_native(piece, eager_only=True) for piece in pieces]
    names = frames[0].columns
    tables = [
        (frame if frame.columns == names else frame[:, names]).to_native() for frame in frames
    ]
    library = nw.get_native_namespace(frames[0])
    if frames[0].implementation.is_pyarrow():
        return library.concat_tables(tables, promote_options="permissive")
    relaxed = {"how": "vertical_relaxed"} if frames[0].implementation.is_polars() else {}
    return library.concat(tables, **relaxed)


def as_vector(role: str, values: Any) -> Array:
    return inputs.as_labels(values) if role.endswith("labels") else np.asarray(values)


def check_length(role: str, values: Any, n: int) -> Any:
    if np.shape(values) != (n,):
        raise ValueError(f"{role} must have one value per row, ({n},), not {np.shape(values)}.")
    return values


def _distinct(role: str, part: Part) -> list[Any]:
    return inputs.factorise(np.asarray(part.roles[role]))[1]
