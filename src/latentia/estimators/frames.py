"""Users' tables of every library as narwhals' frames, and their filled columns put back."""

from decimal import Decimal
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from latentia.engine import Array

LARGEST_EXACT = 2**53  # float64 holds every whole number up to this


def as_frame(X: Any) -> Any:
    """A data frame, a series or a record array as a frame; None for anything else."""
    if isinstance(X, np.ndarray):
        return _from_records(X) if X.dtype.names else None
    if nw.dependencies.is_into_series(X):
        X = nw.from_native(X, series_only=True).to_frame().to_native()
    if not nw.dependencies.is_into_dataframe(X):
        return None
    return nw.from_native(_with_usual_types(X), eager_only=True)


def unmasked(X: Any) -> Any:
    """A masked array as a plain one, with NaN or None in its masked cells."""
    if not isinstance(X, np.ma.MaskedArray):
        return X
    if X.dtype.kind in "iuf":
        return np.ma.filled(X if X.dtype.kind == "f" else X.astype(float), np.nan)
    return np.where(np.ma.getmaskarray(X), None, X.data.astype(object))  # type: ignore[call-overload]


def floats(series: Any) -> Array:
    """A numeric column as float64. Arrow has to be told that large integers may be rounded."""
    if series.implementation.is_pyarrow() and series.dtype.is_integer():
        return series.to_native().cast("float64", safe=False).to_numpy()
    return series.cast(nw.Float64).to_numpy()


def declared_order(series: Any) -> list[Any] | None:
    """The categories of an ordered categorical."""
    native = series.to_native()
    if nw.dependencies.is_pandas_like_series(native):
        return list(native.dtype.categories) if getattr(native.dtype, "ordered", False) else None
    if series.dtype == nw.Enum:
        return list(series.dtype.categories)
    is_ordered = series.implementation.is_pyarrow() and getattr(native.type, "ordered", False)
    return native.combine_chunks().dictionary.to_pylist() if is_ordered else None


def with_order(table: Any, name: Any, categories: list[Any]) -> Any:
    """A new table's column as an ordered categorical, where its library can hold one."""
    frame = nw.from_native(table, eager_only=True)
    library, texts = frame.implementation, all(isinstance(value, str) for value in categories)
    if not (library.is_pandas() or (library.is_polars() and texts)):
        return table
    return frame.with_columns(frame.get_column(name).cast(nw.Enum(categories))).to_native()


def with_columns(original: Any, columns: dict[Any, Any]) -> Any:
    """A copy of `original`, of its own kind, with these columns replaced."""
    if isinstance(original, np.ndarray):
        records = np.array(original)
        for name, series in columns.items():
            records[name] = series.to_numpy()
        return records.view(np.recarray) if isinstance(original, np.recarray) else records
    if nw.dependencies.is_into_series(original):
        table = with_columns(
            nw.from_native(original, series_only=True).to_frame().to_native(), columns
        )
        frame = nw.from_native(table, eager_only=True)
        series = frame.get_column(frame.columns[0]).to_native()
        is_pandas = nw.dependencies.is_pandas_like_series(original)
        return series.rename(original.name) if is_pandas else series
    frame = nw.from_native(original, eager_only=True).clone()
    table = (frame.with_columns(*columns.values()) if columns else frame).to_native()
    if frame.implementation.is_pyarrow():  # floats and dictionaries get their own types back
        pa = nw.dependencies.get_pyarrow()

        for name in columns:
            field, at = original.schema.field(name), table.column_names.index(name)
            if pa.types.is_dictionary(field.type):
                table = table.set_column(at, name, table[name].dictionary_encode())
            elif pa.types.is_float16(field.type):
                table = table.set_column(at, field, table[name].cast(field.type))
    elif frame.implementation.is_pandas_like():
        table = table.astype(
            {name: "float16" for name in columns if original[name].dtype == "float16"}
        )
    return table


def patch(series: Any, rows: Array, values: Array) -> Any:
    """The column with `values` in these rows, and its own type wherever that can hold them."""
    if series.implementation.is_pyarrow() and series.dtype == nw.Categorical:
        series = nw.new_series(series.name, series.to_list(), backend=series.implementation)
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


def _from_records(records: Array) -> Any:
    import polars as pl  # it is slow to import

    columns = {name: unmasked(records[name].ravel()) for name in records.dtype.names or ()}
    # Polars takes arrays of numbers, and its own units of time, as they are.
    lists = {k: v if v.dtype.kind in "iufb" else v.tolist() for k, v in columns.items()}
    times = {
        k: v.astype(f"{v.dtype.kind}8[us]") for k, v in columns.items() if v.dtype.kind in "mM"
    }
    return nw.from_native(pl.DataFrame(lists | times, strict=False), eager_only=True)


def _with_usual_types(table: Any) -> Any:
    """With float16, which narwhals does not know in every library, as float32."""
    if nw.dependencies.is_pandas_like_dataframe(table):
        halves = [name for name, kind in table.dtypes.items() if kind == "float16"]
        return table.astype(dict.fromkeys(halves, "float32")) if halves else table
    if nw.dependencies.is_pyarrow_table(table):
        pa = nw.dependencies.get_pyarrow()

        for at, field in enumerate(table.schema):
            if pa.types.is_float16(field.type):
                table = table.set_column(at, field.name, table.column(at).cast(pa.float32()))
    return table
