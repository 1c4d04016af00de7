"""A table of any column types as one matrix of floats, and back."""

from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any

import narwhals as nw
import numpy as np

from latentia.data.batch import Batch
from latentia.data.redundancy import breach, constant_tolerance
from latentia.engine import Array
from latentia.estimators import inputs, unseen
from latentia.estimators.cells import Cells, cells
from latentia.estimators.inputs import listing, row_name
from latentia.families import Family


@dataclass(frozen=True)
class Encoding:
    """The encoded matrix has the columns of each block in turn, with categories as codes."""

    blocks: list[tuple[Family, list[Any]]]
    categories: dict[Any, list[Any]]
    left_out: dict[Any, str]
    all_names: list[Any]
    library: Any
    constants: dict[Any, Any] = field(default_factory=dict)  # the values of those left out as such

    @property
    def names(self) -> list[Any]:
        return [name for _, names in self.blocks for name in names]

    def read(self, X: Any, owner: str, only: list[Any] | None = None) -> Batch:
        """Encode rows for a fitted model. With `only`, they have just those columns."""
        expected = self.all_names if only is None else only
        by_name = self.library is not None and nw.dependencies.is_into_dataframe(X)
        needed = self.names if only is None else only
        table = cells(X, needed if by_name else None)
        if by_name:
            inputs.require_columns(needed, list(table.columns))
        else:
            found = None if table.library is None else list(table.columns)
            names = None if self.library is None else expected
            inputs.match_by_position(names, len(expected), found, len(table.columns), owner)
            table = table._replace(columns=dict(zip(expected, table.columns.values(), strict=True)))
        return self.encode(table)

    def encode(self, table: Cells) -> Batch:
        """Columns that the table lacks are missing."""
        names = self.names
        if table.matrix is not None and list(table.columns) == names and not self.categories:
            X = table.matrix.astype(float, copy=False)
        else:
            present = [name for name in names if name in table.columns]
            encoded = {name: self._column(name, table.columns[name]) for name in present}
            blank = np.full(len(encoded[present[0]]), np.nan)
            X = np.ascontiguousarray(np.array([encoded.get(name, blank) for name in names]).T)
        batch, start = inputs.checked(X, names), 0
        for family, own in self.blocks:
            block, start = X[:, start : start + len(own)], start + len(own)
            if (wrong := family.outside(block)).any():
                row, j = np.argwhere(wrong)[0].tolist()
                raise ValueError(
                    f"Column {own[j]!r} has {block[row, j]:g} in {row_name.get()(row)}, "
                    f"but the {family.name} family takes {family.support}."
                )
        return batch

    def breaches(self, X: Any) -> Array | float:
        """As `Redundancy.breaches`, for those of the `constants` that `X` has."""
        if not self.constants:
            return 0.0
        if self.library is not None and nw.dependencies.is_into_dataframe(X):
            columns = cells(X, list(self.constants)).columns
        else:
            columns = dict(zip(self.all_names, cells(X).columns.values(), strict=True))
        present = [name for name in self.constants if columns.get(name) is not None]
        return sum(_breaches(np.asarray(columns[name]), self.constants[name]) for name in present)

    def values(self, name: Any, encoded: Array) -> Array:
        if name not in self.categories:
            return encoded
        return np.array(self.categories[name], dtype=object)[encoded.astype(int)]

    def table(self, X: Array, only: list[Any] | None = None, decode: bool = True) -> Any:
        """Encoded rows as the kind of table that was fitted, with the columns in its order."""
        position = {name: j for j, name in enumerate(self.names)}
        columns = {
            name: X[:, position[name]] for name in only or self.all_names if name in position
        }
        if decode:
            columns = {name: self.values(name, column) for name, column in columns.items()}
        if self.library is not None:
            lists = {k: v.tolist() if v.dtype == object else v for k, v in columns.items()}
            return nw.from_dict(lists, backend=self.library).to_native()
        array = np.column_stack(list(columns.values()))
        text = decode and any(isinstance(v[0], str | bool) for v in self.categories.values())
        return array if text else array.astype(float)

    def fill(self, original: Any, batch: Batch, filled: Array) -> Any:
        """A copy of `original` with its holes taken from `filled`; nothing else changes."""
        framed = nw.dependencies.is_into_dataframe(original)
        if framed:
            frame = nw.from_native(original, eager_only=True).clone()
        else:
            text = np.asarray(original).dtype.kind in "US"  # of fixed width, which would cut a fill
            array = np.array(original, dtype=object if text else None)
        for j, name in enumerate(self.names if batch.has_holes else ()):
            rows, position = np.flatnonzero(np.isnan(batch.X[:, j])), self.all_names.index(name)
            if framed:
                series = frame.get_column(frame.columns[position] if self.library is None else name)
                absent = series.is_null().to_numpy()[rows]
                own = series[rows[~absent]].to_list()
            else:
                absent, own = np.zeros(len(rows), bool), array[rows, position].tolist()
            # An unseen category is missing to the model, but it is the user's value.
            absent = absent.copy()
            absent[~absent] = [inputs.is_missing(value) for value in own]
            rows = rows[absent]
            if len(rows) and framed:
                frame = frame.with_columns(_patch(series, rows, self.values(name, filled[rows, j])))
            elif len(rows):
                array[rows, position] = self.values(name, filled[rows, j])
        return frame.to_native() if framed else array

    def _column(self, name: Any, values: Array | None) -> Array:
        if values is None:
            raise ValueError(f"Column {name!r} holds dates or other values that no family takes.")
        if name not in self.categories and values.dtype != object:
            return values
        codes, found = inputs.factorise(values)
        if name not in self.categories:
            return np.array([_number(name, value, codes, at) for at, value in enumerate(found)])[
                codes
            ]
        position = {value: code for code, value in enumerate(self.categories[name])}
        if new := [repr(v) for v in found if v not in position and not inputs.is_missing(v)]:
            message = f"Column {name!r} has categories that were not in the fit: {listing(new)}."
            unseen.report(f"{message} They count as missing.")
        return np.array([position.get(value, np.nan) for value in found], float)[codes]


def _breaches(values: Array, constant: Any) -> Array:
    if values.dtype != object and isinstance(constant, float):
        return breach(values - constant, constant_tolerance(constant))
    codes, found = inputs.factorise(values)
    return np.array([not inputs.is_missing(v) and v != constant for v in found], float)[codes]


def _patch(series: Any, rows: Array, values: Array) -> Any:
    """The column with `values` in these rows, and its own type wherever that can hold them."""
    dtype, fills = series.dtype, values.tolist()
    numbers = all(isinstance(value, int | float) and not isinstance(value, bool) for value in fills)
    if dtype.is_integer() and numbers:
        limits = np.iinfo(type(dtype).__name__.lower().replace("128", "64"))
        fills = [min(max(round(value), limits.min), limits.max) for value in fills]
    elif dtype.is_float() and numbers:
        fills = values.astype(np.float32 if dtype == nw.Float32 else float).tolist()
    elif dtype == nw.Boolean:
        fills = [bool(round(value)) for value in fills]
    elif dtype == nw.String and not isinstance(fills[0], bool) and not _holds_objects(series):
        fills = list(map(str, fills))
    elif series.implementation.is_pandas() and dtype in (nw.Categorical, nw.Enum):
        native = series.to_native()
        new = [value for value in dict.fromkeys(fills) if value not in native.cat.categories]
        series = nw.from_native(native.cat.add_categories(new), series_only=True)
    elif not (dtype in (nw.Categorical, nw.Enum) or _holds_objects(series)):
        merged = np.array(series.to_list(), dtype=object)
        merged[rows] = [Decimal(str(value)) for value in fills] if dtype == nw.Decimal else fills
        kept = dtype if dtype == nw.Decimal else None
        return nw.new_series(series.name, merged.tolist(), kept, backend=series.implementation)
    return series.scatter(rows.tolist(), fills)


def _holds_objects(series: Any) -> bool:
    return series.implementation.is_pandas() and series.to_native().dtype == object


def _number(name: Any, value: Any, codes: Array, code: int) -> float:
    try:
        return np.nan if inputs.is_missing(value) else float(value)
    except ValueError:
        where = row_name.get()(int((codes == code).argmax()))
        raise ValueError(
            f"Column {name!r} has {value!r} in {where}, which is not a number. Correct it, or "
            "choose the Categorical family for the column."
        ) from None
