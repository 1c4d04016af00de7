"""A table of any column types as one matrix of floats, and back."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from latentia.data.batch import Batch
from latentia.data.collinearity import breach, constant_tolerance
from latentia.engine import Array
from latentia.estimators import frames, inputs, unseen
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
    ordered: frozenset[Any] = frozenset()  # the columns whose categories have a declared order

    @property
    def names(self) -> list[Any]:
        return [name for _, names in self.blocks for name in names]

    def read(
        self,
        X: Any,
        owner: str,
        only: list[Any] | None = None,
        rarest: Callable[[Any], float] | None = None,
    ) -> Batch:
        """Encode rows for a fitted model. With `only`, they have just those columns.

        An unseen category is missing to the model. In a score it is less likely than its
        column's `rarest` probability.
        """
        expected = self.all_names if only is None else only
        by_name = self.library is not None and frames.as_frame(X) is not None
        needed = self.names if only is None else only
        table = cells(X, needed if by_name else None)
        if by_name:
            inputs.require_columns(needed, list(table.columns))
        else:
            found = None if table.library is None else list(table.columns)
            names = None if self.library is None else expected
            inputs.match_by_position(names, len(expected), found, len(table.columns), owner)
            table = table._replace(columns=dict(zip(expected, table.columns.values(), strict=True)))
        batch = self.encode(table)
        if rarest is None or not (batch.has_holes and self.categories):
            return batch
        penalties = np.zeros(len(batch.X))
        for j, name in enumerate(self.names):
            if name in self.categories and len(rows := np.flatnonzero(np.isnan(batch.X[:, j]))):
                codes, found = inputs.factorise(np.asarray(table.columns[name])[rows])
                is_new = ~np.array(list(map(inputs.is_missing, found)))
                penalties[rows] -= np.log(unseen.DISCOUNT * rarest(name)) * is_new[codes]
        return batch._replace(penalties=penalties) if penalties.any() else batch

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
        if self.library is not None and frames.as_frame(X) is not None:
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
            frame = nw.from_dict(lists, backend=self.library).to_native()
            for name in self.ordered & columns.keys() if decode else ():
                frame = frames.with_order(frame, name, self.categories[name])
            return frame
        array = np.column_stack(list(columns.values()))
        text = decode and any(isinstance(v[0], str | bool) for v in self.categories.values())
        return array if text else array.astype(float)

    def fill(self, original: Any, batch: Batch, filled: Array) -> Any:
        """A copy of `original` with its holes taken from `filled`; nothing else changes."""
        frame, patched = frames.as_frame(original), {}
        if not (framed := frame is not None):
            plain = frames.unmasked(original)
            text = np.asarray(plain).dtype.kind in "US"  # of fixed width, which would cut a fill
            array = np.array(plain, dtype=object if text else None)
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
                patched[series.name] = frames.patch(
                    series, rows, self.values(name, filled[rows, j])
                )
            elif len(rows):
                array[rows, position] = self.values(name, filled[rows, j])
        return frames.with_columns(original, patched) if framed else array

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
            unseen.report(f"{message} They count as missing, and in scores as very rare.")
        return np.array([position.get(value, np.nan) for value in found], float)[codes]


def _breaches(values: Array, constant: Any) -> Array:
    if values.dtype != object and isinstance(constant, float):
        return breach(values - constant, constant_tolerance(constant))
    codes, found = inputs.factorise(values)
    return np.array([not inputs.is_missing(v) and v != constant for v in found], float)[codes]


def _number(name: Any, value: Any, codes: Array, code: int) -> float:
    try:
        return np.nan if inputs.is_missing(value) else float(value)
    except ValueError:
        where = row_name.get()(int((codes == code).argmax()))
        raise ValueError(
            f"Column {name!r} has {value!r} in {where}, which is not a number. Correct it, or "
            "choose the Categorical family for the column."
        ) from None
