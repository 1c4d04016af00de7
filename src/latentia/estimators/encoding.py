"""Tables of any column types: which family models each column, and its cells as numbers."""

import re
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import narwhals as nw
import numpy as np
from sklearn.utils import check_array

from latentia.data.batch import Batch
from latentia.engine import Array
from latentia.estimators import inputs
from latentia.estimators.inputs import listing, row_name
from latentia.families import Categorical, Family, Gaussian
from latentia.families.base import adapt

MOST_CATEGORIES = 10_000
_FEW_VALUES = 12  # a scale from 0 to 10 and a month both count
_MOST_CHOSEN_CATEGORIES = 100
_ID_NAME = re.compile(r"(^|[\W_])(id|ID|Id|key|index)$|[a-z]I[dD]$")
_DATE = re.compile(r"\d{4}[-/]\d\d?[-/]\d\d?([T ].*)?|\d\d?[-/.]\d\d?[-/.]\d{2,4}( .*)?")


class DataWarning(UserWarning):
    """Something in the data affected the fit, and you may want to correct it."""


class Cells(NamedTuple):
    """A table's columns: floats, Python objects, or None for dates and the like."""

    columns: dict[Any, Array | None]
    library: Any  # of the data frame; None for an array, whose columns are numbered
    matrix: Array | None = None  # all of it, if it is an array of floats


def cells(X: Any, wanted: list[Any] | None = None) -> Cells:
    if nw.dependencies.is_into_dataframe(X):
        frame = nw.from_native(X, eager_only=True)
        if not len(frame):
            raise ValueError("X has no rows (0 samples).")
        names = [name for name in frame.columns if wanted is None or name in wanted]
        columns = {name: _from_series(frame.get_column(name)) for name in names}
        return Cells(columns, frame.implementation)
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
    if any(issubclass(kind, str | bool | np.bool_) for kind in kinds):
        return values
    return np.array([np.nan if inputs.is_missing(value) else float(value) for value in values])


@dataclass(frozen=True)
class Encoding:
    """The encoded matrix has the columns of each block in turn, with categories as codes."""

    blocks: list[tuple[Family, list[Any]]]
    categories: dict[Any, list[Any]]
    left_out: dict[Any, str]
    all_names: list[Any]
    library: Any
    chosen: Family | None  # the Gaussian block that was chosen from the column types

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
            text = isinstance(original, list | tuple) and cells(original).matrix is None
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
        if unseen := [repr(v) for v in found if v not in position and not inputs.is_missing(v)]:
            message = f"Column {name!r} has categories that were not in the fit: {listing(unseen)}."
            warnings.warn(f"{message} They count as missing.", DataWarning, stacklevel=2)
        return np.array([position.get(value, np.nan) for value in found], float)[codes]


def _patch(series: Any, rows: Array, values: Array) -> Any:
    if len(rows) == len(series) and not series.dtype.is_float():  # its type says nothing
        return nw.new_series(series.name, values.tolist(), backend=series.implementation)
    if series.dtype.is_integer() or series.dtype == nw.Boolean:
        values = values.astype(float).round().astype(int if series.dtype.is_integer() else bool)
    elif series.dtype.is_float():
        values = values.astype(np.float32 if series.dtype == nw.Float32 else float)
    return series.scatter(rows.tolist(), values.tolist())


def _number(name: Any, value: Any, codes: Array, code: int) -> float:
    try:
        return np.nan if inputs.is_missing(value) else float(value)
    except ValueError:
        where = row_name.get()(int((codes == code).argmax()))
        raise ValueError(
            f"Column {name!r} has {value!r} in {where}, which is not a number. Correct it, or "
            "choose the Categorical family for the column."
        ) from None


def plan(table: Cells, family: Any) -> Encoding:
    """Give each column its family: the user's, or else one that suits its values."""
    names = list(table.columns)
    blocks: list[tuple[Family, list[Any]]] = []
    left_out: dict[Any, str] = {}
    asked = (
        family if isinstance(family, Mapping) else {} if family is None else {tuple(names): family}
    )
    free = list(names)
    for key, own in asked.items():
        group = list(key) if isinstance(key, tuple) and key not in table.columns else [key]
        for name in group:
            if name not in free:
                problem = "more than once" if name in names else "but X has no such column"
                raise ValueError(f"family names column {name!r} {problem}.")
            free.remove(name)
        if own is None:
            left_out |= dict.fromkeys(group, "ignored")
        else:
            blocks.append((adapt(own), group))
    kinds = {name: _kind(name, table.columns[name]) for name in free}
    chosen = Gaussian()
    for default, kind in ((chosen, "continuous"), (Categorical(), "categorical")):
        if group := [name for name in free if kinds[name] == kind]:
            blocks.append((default, group))
    left_out |= {n: kind for n, kind in kinds.items() if kind not in ("continuous", "categorical")}
    if not blocks:
        found = listing([f"{name!r} ({why})" for name, why in left_out.items()])
        rows = len(next((c for c in table.columns.values() if c is not None), ()))
        raise ValueError(f"There is no column to fit (n_samples={rows}). Left out: {found}.")
    categories = {
        name: _categories(name, table.columns[name])
        for own, group in blocks
        if isinstance(own, Categorical)
        for name in group
    }
    used = chosen if "continuous" in kinds.values() else None
    return Encoding(blocks, categories, left_out, names, table.library, used)


def _categories(name: Any, values: Array | None) -> list[Any]:
    found = [] if values is None else inputs.factorise(values)[1]
    found = [value for value in found if not inputs.is_missing(value)]
    if len(found) > MOST_CATEGORIES:
        raise ValueError(
            f"Column {name!r} has more than the limit of {MOST_CATEGORIES:,} categories."
        )
    if all(isinstance(value, float) and value.is_integer() for value in found):
        found = list(map(int, found))
    return sorted(found, key=lambda value: (isinstance(value, str), value))


def _kind(name: Any, values: Array | None) -> str:
    """ "continuous", "categorical", or why the column is left out."""
    if values is None:
        return "dates"
    if values.dtype == object:
        return _text_kind(name, values)
    seen = values[~np.isnan(values)]
    if not len(seen):
        return "continuous"  # and refused there, by name
    whole = bool((seen == seen.round()).all())
    if not whole and len(np.unique(seen[:1000])) > 2:
        return "continuous"
    levels = np.unique(seen)
    if len(levels) == 1:
        return "constant"
    if len(levels) <= (_FEW_VALUES if whole else 2) and 2 * len(levels) <= len(seen):
        return "categorical"
    named = isinstance(name, str) and _ID_NAME.search(name)
    counting = len(values) > 10 and bool((np.diff(values) == 1).all())
    return "identifier" if whole and (named or counting) else "continuous"


def _text_kind(name: Any, values: Array) -> str:
    codes, found = inputs.factorise(values)
    counts = dict(zip(found, np.bincount(codes).tolist(), strict=True))
    counts = {value: count for value, count in counts.items() if not inputs.is_missing(value)}
    total, texts = sum(counts.values()), [value for value in counts if not isinstance(value, bool)]
    if 2 * sum(counts[value] for value in texts if _DATE.fullmatch(str(value))) > total:
        return "dates"
    numbers = [value for value in texts if inputs.LOOKS_NUMERIC.fullmatch(str(value).strip())]
    named = isinstance(name, str) and _ID_NAME.search(name)
    # Measurements with an odd cell must never pass for categories: they are read, or refused.
    if 2 * sum(map(counts.__getitem__, numbers)) > total and not named:
        whole = all(str(value).strip().lstrip("-").isdecimal() for value in numbers)
        if not whole or len(numbers) > _FEW_VALUES:
            return "continuous"
    if len(counts) > _MOST_CHOSEN_CATEGORIES or (2 * len(counts) > total and len(counts) > 2):
        return "identifier" if 2 * len(counts) > total else "too many categories"
    return "constant" if len(counts) == 1 else "categorical"
