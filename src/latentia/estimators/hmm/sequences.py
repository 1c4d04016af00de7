"""The ways to say which rows form a sequence, turned into one."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np

from latentia.data.batch import Batch
from latentia.engine import Array
from latentia.estimators import inputs, loading
from latentia.estimators.inputs import row_name
from latentia.estimators.sources import Part, Source
from latentia.estimators.sources.source import join


class Sequences(NamedTuple):
    """`table` has the user's rows in their order; `order` brings each sequence's together."""

    table: Any
    lengths: Array
    order: Array | None = None
    column: Any = None  # that told the sequences apart; `table` still has it
    listed: bool = False  # did they come as a list?
    names: list[Any] | None = None  # of the sequences, if they have any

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
        """One for each row, from one for each row or each sequence, in order or by name."""
        if self.names is not None and _is_keyed(sample_weight, self.names):
            by_name = dict(sample_weight)
            if lacking := [repr(name) for name in self.names if name not in by_name]:
                raise ValueError(f"sample_weight lacks the sequences {inputs.listing(lacking)}.")
            sample_weight = [by_name[name] for name in self.names]
        sample_weight = self.labels(sample_weight)
        if np.asarray(sample_weight).shape == self.lengths.shape:
            return self.restore(np.repeat(np.asarray(sample_weight), self.lengths))
        return sample_weight

    def labels(self, labels: Any) -> Any:
        """One for each row, also from a vector of them, or None, for each sequence."""
        nested = isinstance(labels, list | tuple) or (self.listed and np.ndim(labels) == 2)
        if not (nested and len(labels) == len(self.lengths) and any(map(np.ndim, labels))):
            return labels
        parts = []
        for at, (part, n) in enumerate(zip(labels, self.lengths.tolist(), strict=True)):
            parts.append(np.full(n, None) if part is None else np.asarray(part, dtype=object))
            if parts[-1].shape != (n,):
                raise ValueError(f"Sequence {at} has {n} steps, but {parts[-1].shape} values.")
        return self.restore(np.concatenate(parts))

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
        if isinstance(X, Mapping | Iterator):
            raise ValueError(f"X must be a table or a list of them, not a {type(X).__name__}.")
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
    bare, found = replace(source, roles={}), None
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
        lengths, found = np.add.reduceat(sizes, begins), [found[code] for code in codes]
    weights = source.roles.get("sample_weight")
    if not hasattr(weights, "__dask_graph__"):
        weights = Sequences(None, lengths, names=found).weights(weights)
        source = source.with_roles(sample_weight=weights)
    column = sequence if isinstance(sequence, str) else None
    taken = (*source.taken, column) if take and column else source.taken
    return replace(source, lengths=lengths, sequence=column, taken=taken)


def _runs(part: Part) -> tuple[Array, Array]:
    """The name and length of each run of rows."""
    names = np.asarray(part.roles["sequence"])
    begins = np.flatnonzero(np.diff(_codes(names)[0], prepend=-1))
    return names[begins], np.diff(begins, append=len(names))


def _codes(names: Array) -> tuple[Array, list[Any]]:
    codes, found = inputs.factorise(names)
    if absent := [code for code, name in enumerate(found) if inputs.is_missing(name)]:
        where = row_name.get()(int(np.isin(codes, absent).argmax()))
        raise ValueError(f"The sequence is missing in {where}. Every row needs one.")
    return codes, found


def _is_keyed(values: Any, names: list[Any]) -> bool:
    """A dict, or a pandas series whose index has the sequences' names."""
    if nw.dependencies.is_pandas_like_series(values):
        return len(values) == len(names) and set(values.index) == set(names)
    return isinstance(values, Mapping)


def _read_lengths(lengths: Any, n: int) -> Array:
    if isinstance(lengths, str):
        raise ValueError(f"lengths must be numbers. To name a column, pass sequence={lengths!r}.")
    values = np.atleast_1d(np.asarray([n] if lengths is None else lengths))
    numeric = values.dtype.kind in "iuf" and values.ndim == 1
    if numeric and (values > 0).all() and (values % 1 == 0).all() and values.sum() == n:
        return values.astype(np.intp)
    if values.shape[0] == n > 1:  # a target, as pipelines pass it
        return np.array([n])
    if numeric and not values.all():
        raise ValueError(f"Sequence {np.abs(values).argmin()} has no rows (0 samples).")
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


def take_columns(X: Any, roles: dict[str, Any], take: bool) -> tuple[Any, dict[str, Any]]:
    """For a list of frames, the values of the roles that name a column."""
    names = {role: name for role, name in roles.items() if isinstance(name, str)}
    if not (names and isinstance(X, list | tuple) and X):
        return X, roles
    parts = [Part(frame, names).named(set(names.values()) if take else ()) for frame in X]
    values = {role: [part.roles[role] for part in parts] for role in names}
    return [part.X for part in parts], roles | values


def _from_list(parts: Any) -> Sequences:
    if 0 in (lengths := list(map(len, parts))):
        raise ValueError(f"Sequence {lengths.index(0)} has no rows (0 samples).")
    if all(map(nw.dependencies.is_into_dataframe, parts)):
        frames = [nw.from_native(part, eager_only=True) for part in parts]
        _require_alike([sorted(map(str, frame.columns)) for frame in frames], "columns")
    else:
        parts = [array[:, None] if array.ndim == 1 else array for array in map(np.asarray, parts)]
        _require_alike([array.shape[1:] for array in parts], "row shape")
    return Sequences(join(list(parts)), np.array(lengths, np.intp), listed=True)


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
    codes, found = _codes(names)
    appearing = np.unique(codes, return_index=True)[1].argsort()
    codes = appearing.argsort()[codes]
    order = codes.argsort(kind="stable") if (np.diff(codes) < 0).any() else None
    return Sequences(X, np.bincount(codes), order, column, names=[found[at] for at in appearing])
