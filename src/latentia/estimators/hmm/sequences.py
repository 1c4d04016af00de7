"""The ways to say which rows form a sequence, turned into one."""

from dataclasses import replace
from typing import Any, NamedTuple

import narwhals as nw
import numpy as np

from latentia.data.batch import Batch
from latentia.engine import Array
from latentia.estimators import inputs, loading
from latentia.estimators.inputs import row_name
from latentia.estimators.sources import Part, Source


class Sequences(NamedTuple):
    """`table` has the user's rows in their order; `order` brings each sequence's together."""

    table: Any
    lengths: Array
    order: Array | None = None
    column: Any = None  # that told the sequences apart; `table` still has it
    listed: bool = False  # did they come as a list?

    @property
    def cells(self) -> Any:
        """The table without that column."""
        if self.column is None:
            return self.table
        return nw.from_native(self.table, eager_only=True).drop([self.column]).to_native()

    def arrange(self, batch: Batch) -> Batch:
        """A batch of the table's rows, as steps in time."""
        batch = batch if self.order is None else batch.rows(self.order)
        return loading.in_sequences(batch, self.lengths, self.row)

    def steps(self, labels: Any) -> Any:
        """Labels of the table's rows, in the order of the steps."""
        labels = self.labels(labels)
        shaped = self.order is not None and np.shape(labels) == self.order.shape
        return np.asarray(labels)[self.order] if shaped else labels

    def row(self, step: int) -> int:
        return int(step if self.order is None else self.order[step])

    def restore(self, values: Array) -> Array:
        """A value for each step, in the order of the table's rows."""
        if self.order is None:
            return values
        restored = np.empty_like(values)
        restored[self.order] = values
        return restored

    def weights(self, sample_weight: Any) -> Any:
        """One for each row, from one for each row or each sequence."""
        if np.asarray(sample_weight).shape == self.lengths.shape:
            return self.restore(np.repeat(np.asarray(sample_weight), self.lengths))
        return sample_weight

    def labels(self, labels: Any) -> Any:
        """One for each row, also from a list of them for each sequence."""
        if isinstance(labels, list | tuple) and len(labels) and np.ndim(labels[0]) == 1:
            return np.concatenate([np.asarray(part, dtype=object) for part in labels])
        return labels

    def split(self, table: Any) -> Any:
        """A table with the same rows, in the form in which they came."""
        if not self.listed:
            return table
        spans = [slice(e - n, e) for e, n in zip(self.lengths.cumsum(), self.lengths, strict=True)]
        if nw.dependencies.is_into_dataframe(table):
            return [nw.from_native(table, eager_only=True)[span].to_native() for span in spans]
        return [table[span] for span in spans]


def read(X: Any, lengths: Any, sequence: Any, width: int | None = None) -> Sequences:
    """`width` is the model's number of columns, if that is known."""
    if lengths is not None and sequence is not None:
        raise ValueError("Give lengths or sequence, not both.")
    if lengths is None and sequence is None and _is_listed(X, width):
        return _from_list(X)
    if not hasattr(X, "shape") and not nw.dependencies.is_into_dataframe(X):
        X = X if isinstance(X, list | tuple) else np.asarray(X)
    n = X.shape[0] if len(getattr(X, "shape", ())) else len(np.atleast_1d(np.asarray(X, object)))
    if n == 0:
        raise ValueError("X has no rows (0 samples).")
    if sequence is not None:
        return _from_names(X, sequence, n)
    return Sequences(X, _read_lengths(lengths, n))


def divide(source: Source, lengths: Any, sequence: Any, take: bool) -> Source:
    """The source with its parts divided between sequences, whose rows must be adjacent."""
    if lengths is not None and sequence is not None:
        raise ValueError("Give lengths or sequence, not both.")
    bare = replace(source, roles={})
    if sequence is None:
        lengths = _read_lengths(lengths, bare.count())
    else:
        runs = bare.with_roles(sequence=sequence).survey(_runs)
        names, sizes = map(np.concatenate, zip(*runs, strict=True))
        begins = np.flatnonzero(np.append(True, names[1:] != names[:-1]))
        codes, found = inputs.factorise(names[begins])
        if len(found) < len(begins):
            raise ValueError(
                f"The rows of sequence {found[np.bincount(codes).argmax()]!r} are not adjacent. "
                "A table that is read in parts has to be sorted by sequence, and then by time."
            )
        lengths = np.add.reduceat(sizes, begins)
    weights, column = (
        source.roles.get("sample_weight"),
        sequence if isinstance(sequence, str) else None,
    )
    if isinstance(weights, np.ndarray | list):
        source = source.with_roles(sample_weight=Sequences(None, lengths).weights(weights))
    taken = (*source.taken, column) if take and column else source.taken
    return replace(source, lengths=lengths, sequence=column, taken=taken)


def _runs(part: Part) -> tuple[Array, Array]:
    """The name and length of each run of rows."""
    names = np.asarray(part.roles["sequence"])
    begins = np.flatnonzero(np.diff(_codes(names), prepend=-1))
    return names[begins], np.diff(begins, append=len(names))


def _codes(names: Array) -> Array:
    codes, found = inputs.factorise(names)
    if absent := [code for code, name in enumerate(found) if inputs.is_missing(name)]:
        where = row_name.get()(int(np.isin(codes, absent).argmax()))
        raise ValueError(f"The sequence is missing in {where}. Every row needs one.")
    return codes


def _read_lengths(lengths: Any, n: int) -> Array:
    values = np.atleast_1d(np.asarray([n] if lengths is None else lengths))
    numeric = values.dtype.kind in "iuf" and values.ndim == 1
    if numeric and (values >= 0).all() and (values % 1 == 0).all() and values.sum() == n:
        return values[values > 0].astype(np.intp)
    if values.shape[0] == n > 1:  # a target, as pipelines pass it
        return np.array([n])
    total = f" They add up to {values.sum():g}." if numeric else ""
    raise ValueError(f"lengths must be whole numbers that add up to the {n} rows of X.{total}")


def _is_listed(X: Any, width: int | None) -> bool:
    if isinstance(X, np.ndarray) and X.ndim == 3:
        return True
    if not isinstance(X, list | tuple) or not len(X) or not hasattr(X[0], "__len__"):
        return False
    if isinstance(X[0], str):
        return False
    if nw.dependencies.is_into_dataframe(X[0]) or np.ndim(X[0]) == 2:
        return True
    sizes = set(map(len, X))
    if len(sizes) > 1:
        return width in (None, 1)
    if width is None and sizes != {1} and not isinstance(X[0], list | tuple):
        raise ValueError(
            f"X is a list of {len(X)} vectors of one length, which may be rows or sequences. "
            "Stack rows into one array, or give each sequence the shape (steps, 1)."
        )
    return width == 1 and sizes != {1}


def _from_list(parts: Any) -> Sequences:
    if all(map(nw.dependencies.is_into_dataframe, parts)):
        frames = [nw.from_native(part, eager_only=True) for part in parts]
        widths = [sorted(map(str, frame.columns)) for frame in frames]
        _require_alike(widths, "columns")
        table = nw.concat([frame[:, frames[0].columns] for frame in frames]).to_native()
    else:
        arrays = [np.asarray(part) for part in parts]
        arrays = [array[:, None] if array.ndim == 1 else array for array in arrays]
        _require_alike([array.shape[1:] for array in arrays], "row shape")
        table = np.concatenate(arrays)
    return read(table, list(map(len, parts)), None)._replace(listed=True)


def _require_alike(forms: list[Any], what: str) -> None:
    for at, form in enumerate(forms):
        if form != forms[0]:
            raise ValueError(f"Sequence {at} has the {what} {form}, but the first has {forms[0]}.")


def _from_names(X: Any, sequence: Any, n: int) -> Sequences:
    """`sequence` is a column of `X`, or a name for each row."""
    column = None
    if np.ndim(sequence) == 0:
        frame = nw.from_native(X, eager_only=True, pass_through=True)
        if sequence not in getattr(frame, "columns", ()):
            raise ValueError(f"sequence must be a column of a data frame; X has no {sequence!r}.")
        column, sequence = sequence, frame.get_column(sequence).to_numpy()
    names = np.asarray(sequence)
    if names.shape != (n,):
        raise ValueError(f"sequence must have one value per row, ({n},), not {names.shape}.")
    codes = _codes(names)
    # Sequences are numbered as they first appear.
    codes = np.unique(codes, return_index=True)[1].argsort().argsort()[codes]
    order = codes.argsort(kind="stable") if (np.diff(codes) < 0).any() else None
    return Sequences(X, np.bincount(codes), order, column)
