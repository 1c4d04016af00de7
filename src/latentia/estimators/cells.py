"""The columns of any table, as floats or as Python objects."""

from typing import Any, NamedTuple

import narwhals as nw
import numpy as np
from sklearn.utils import check_array

from latentia.engine import Array
from latentia.estimators import inputs


class Cells(NamedTuple):
    """A table's columns: floats, Python objects, or None for dates and the like."""

    columns: dict[Any, Array | None]
    library: Any  # of the data frame; None for an array, whose columns are numbered
    matrix: Array | None = None  # all of it, if it holds only floats
    declared: frozenset[Any] = frozenset()  # the columns whose type is categorical
    positions: Any = None  # the rows' numbers, if they are only some of the table's
    clocks: frozenset[Any] = frozenset()  # the columns that count the time in sequences

    def first_row(self, marked: Array) -> str:
        """The user's name for the first of the `marked` rows."""
        row = marked.argmax()
        return inputs.row_name.get()(int(row if self.positions is None else self.positions[row]))


def cells(X: Any, wanted: list[Any] | None = None) -> Cells:
    if nw.dependencies.is_into_dataframe(X):
        frame = nw.from_native(X, eager_only=True)
        if not len(frame):
            raise ValueError("X has no rows (0 samples).")
        schema, chosen = frame.schema, None if wanted is None else set(wanted)
        names = [name for name in schema if chosen is None or name in chosen]
        if names and all(schema[name].is_float() for name in names):
            matrix = inputs.from_frame(X, names)[0].astype(float, copy=False)
            return Cells(dict(zip(names, matrix.T, strict=True)), frame.implementation, matrix)
        columns = {name: _from_series(frame.get_column(name)) for name in names}
        declared = frozenset(name for name in names if schema[name] in (nw.Categorical, nw.Enum))
        return Cells(columns, frame.implementation, None, declared)
    if isinstance(X, list | tuple):
        X = np.array(X, dtype=object if np.array(X).dtype.kind in "US" else None)
    if getattr(X, "dtype", np.dtype(float)).kind not in "OUSb":
        matrix = inputs.read(X)[0].X
        return Cells(dict(enumerate(matrix.T)), None, matrix)
    array = check_array(np.asarray(X, dtype=object), dtype=None, ensure_all_finite=False)
    return Cells({j: _from_objects(column) for j, column in enumerate(array.T)}, None)


def _from_series(series: Any) -> Array | None:
    if series.dtype.is_numeric():
        return series.cast(nw.Float64).to_numpy()
    if series.dtype.is_temporal() or series.dtype.is_nested():
        return None
    values = np.fromiter(series.to_list(), object, len(series))
    return values if series.dtype in (nw.Categorical, nw.Enum) else _from_objects(values)


def _from_objects(values: Array) -> Array | None:
    kinds = set(map(type, values))
    if any(hasattr(kind, "isoformat") and kind.__name__ != "NaTType" for kind in kinds):
        return None
    if any(issubclass(kind, str | bytes | bool | np.bool_) for kind in kinds):
        return values
    return np.array([np.nan if inputs.is_missing(value) else float(value) for value in values])
