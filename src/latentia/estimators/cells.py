"""The columns of any table, as floats or as Python objects."""

from collections.abc import Callable, Mapping
from datetime import timedelta
from decimal import Decimal
from numbers import Real
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np
from sklearn.utils import check_array

from latentia.engine import Array
from latentia.estimators import frames, inputs

_USUAL = (str, bytes, bool, np.bool_, Real, Decimal, type(None))


class Cells(NamedTuple):
    """A table's columns: floats, Python objects, or None for dates, lists and the like."""

    columns: dict[Any, Array | None]
    library: Any  # of the data frame; None for an array, whose columns are numbered
    matrix: Array | None = None  # all of it, if it holds only floats
    # The columns whose type is categorical, each with its categories if they are ordered.
    declared: Mapping[Any, list[Any] | None] = {}
    positions: Any = None  # the rows' numbers, if they are only some of the table's
    others: frozenset[Any] = frozenset()  # the columns that are None and hold no dates
    clocks: frozenset[Any] = frozenset()  # the columns that count the time in sequences

    def first_row(self, marked: Array) -> str:
        """The user's name for the first of the `marked` rows."""
        row = marked.argmax()
        return inputs.row_name.get()(int(row if self.positions is None else self.positions[row]))


def cells(X: Any, wanted: list[Any] | None = None) -> Cells:
    if (frame := frames.as_frame(X)) is not None:
        if not len(frame):
            raise ValueError("X has no rows (0 samples).")
        schema, chosen = frame.schema, None if wanted is None else set(wanted)
        names = [name for name in schema if chosen is None or name in chosen]
        if names and all(schema[name].is_float() for name in names):
            matrix = inputs.from_frame(frame, names)[0].astype(float, copy=False)
            return Cells(dict(zip(names, matrix.T, strict=True)), frame.implementation, matrix)
        columns = {name: _from_series(frame.get_column(name)) for name in names}
        declared = {
            name: frames.declared_order(frame.get_column(name))
            for name in names
            if schema[name] in (nw.Categorical, nw.Enum)
        }
        others = _others(
            columns, lambda name: frame.get_column(name).drop_nulls().head(1).to_list()
        )
        return Cells(columns, frame.implementation, None, declared, others=others)
    X = frames.unmasked(X)
    if isinstance(X, list | tuple):
        X = np.array(X, dtype=object if np.array(X).dtype.kind in "US" else None)
    if getattr(X, "dtype", np.dtype(float)).kind not in "OUSb":
        matrix = inputs.read(X)[0].X
        return Cells(dict(enumerate(matrix.T)), None, matrix)
    array = check_array(np.asarray(X, dtype=object), dtype=None, ensure_all_finite=False)
    columns = {j: _from_objects(j, column) for j, column in enumerate(array.T)}
    return Cells(columns, None, others=_others(columns, lambda j: array[:, j]))


def _others(columns: dict[Any, Array | None], values: Callable[[Any], Any]) -> frozenset[Any]:
    return frozenset(
        name
        for name, own in columns.items()
        if own is None and not any(map(_is_time, values(name)))
    )


def _is_time(value: Any) -> bool:
    """A date, a time, a duration or a period, of Python, NumPy or pandas."""
    is_duration = isinstance(value, timedelta | np.timedelta64 | np.datetime64)
    return is_duration or hasattr(value, "isoformat") or hasattr(value, "to_timestamp")


def _from_series(series: Any) -> Array | None:
    if series.dtype.is_numeric():
        return frames.floats(series)
    if series.dtype.is_temporal() or series.dtype.is_nested():
        return None
    values = np.fromiter(series.to_list(), object, len(series))
    return (
        values if series.dtype in (nw.Categorical, nw.Enum) else _from_objects(series.name, values)
    )


def _from_objects(name: Any, values: Array) -> Array | None:
    kinds = set(map(type, values))
    odd = tuple(
        kind for kind in kinds if issubclass(kind, np.timedelta64) or not issubclass(kind, _USUAL)
    )
    present = [value for value in values if not inputs.is_missing(value)] if odd else []
    if strays := [value for value in present if isinstance(value, odd)]:
        if len(strays) == len(present) or any(map(_is_time, strays)):
            return None
        raise TypeError(
            f"Column {name!r} has a {type(strays[0]).__name__} among its values. Each cell of "
            "the argument must be a string or a number."
        )
    if any(issubclass(kind, str | bytes | bool | np.bool_) for kind in kinds):
        return values
    return np.array([np.nan if inputs.is_missing(value) else float(value) for value in values])
