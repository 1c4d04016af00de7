"""A table's columns as a fitted model knows them, whatever they look like in this file."""

import warnings
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from latentia.cli.options import Reading
from latentia.cli.tables import codes, notation
from latentia.cli.tables.table import Table, plain_text
from latentia.estimators.inputs import DataWarning, listing


class Column(NamedTuple):
    name: str  # in the table
    values: pl.Series  # null where the cell is missing, or is a category that the model lacks
    missing: pl.Series
    categorical: bool


class Matched(NamedTuple):
    columns: list[Column]
    X: Any  # what the model's methods take


def checked(table: Table, model: Any, units: dict[str, str] | None) -> Table:
    """The table, unless a cell may not mean to the model what it does in the file.

    Value labels go back to their codes in the columns that the model has as numbers.
    """
    if not hasattr(model, "feature_names_in_"):
        return table
    for name, at in _sources(table, model).items():
        categories = getattr(model, "categories_", {}).get(name)
        if categories is not None and any(isinstance(own, str) for own in categories):
            codes.check_text(table, at, categories)
            continue
        if at in table.codes:
            column = table.cells[at].cast(pl.String).replace_strict(table.codes[at], default=None)
            table = replace(table, cells=table.cells.with_columns(column))
        if units is not None:
            _check_unit(table, at, units.get(name, ""))
        if categories is None:
            codes.check_numbers(table, at, table.numbers(at))
    return table


def _check_unit(table: Table, name: str, fitted: str) -> None:
    """A number may go without its unit, but 0.2 may be 20% or 0.2%."""
    own = table.unit_of(name)
    if own == fitted:
        return
    if own and (fitted or own == "%"):
        raise ValueError(
            f"Column {name!r} is in {own}, but the model was fitted to {fitted or 'plain numbers'}."
            " Convert the column, or fit again."
        )
    if own:
        table.notes.append(f"Column {name!r} is in {own}, and is taken to have been so in the fit.")
    elif fitted == "%":
        sizes = table.numbers(name).abs()
        if ((sizes > 0) & (sizes <= 1)).sum() > (sizes > 1).sum():
            raise ValueError(
                f"Column {name!r} seems to hold fractions, but the model was fitted to "
                "percentages. Write 0.2 as 20%, or as 0.2% if that is meant."
            )


def _sources(table: Table, model: Any) -> dict[Any, str]:
    needed = getattr(model, "families_", None) or model.feature_names_in_
    return {name: table.find(name, "The model needs a column") for name in needed}


def match(table: Table, model: Any, taken: str = "") -> Matched:
    """Columns go by name; by position only if the model was fitted without names."""
    categories = getattr(model, "categories_", {})
    own = getattr(model, "families_", None)
    if hasattr(model, "feature_names_in_"):
        sources = _sources(table, model)
        columns = [_column(table, at, categories.get(name)) for name, at in sources.items()]
        named = zip(sources, columns, strict=True)
        return Matched(columns, pl.DataFrame({name: column.values for name, column in named}))
    names = [name for name in table.cells.columns if name not in (taken, *table.index)]
    if len(names) != model.n_features_in_:
        raise ValueError(
            f"The model was fitted to {model.n_features_in_} columns without names, so the file "
            f"needs just those, in order. It has {len(names)}."
        )
    warnings.warn("The model has no column names, so columns go by position.", stacklevel=1)
    columns = [
        _column(table, name, categories.get(j))
        if own is None or j in own
        else _unused(name, len(table.cells))
        for j, name in enumerate(names)
    ]
    numeric = all(column.values.dtype.is_numeric() for column in columns)
    arrays = [
        c.values.to_numpy() if numeric else np.array(c.values.to_list(), object) for c in columns
    ]
    return Matched(columns, np.column_stack(arrays))


def _unused(name: str, rows: int) -> Column:
    return Column(name, pl.zeros(rows, eager=True), pl.repeat(False, rows, eager=True), False)


def _column(table: Table, name: str, categories: list[Any] | None) -> Column:
    if categories is None:
        values = table.numbers(name)
        return Column(name, values, values.is_null(), False)
    numeric = all(notation.is_number(str(category)) for category in categories)
    text = plain_text(table.cells[name].cast(pl.String))
    distinct = text.drop_nulls().unique(maintain_order=True)
    positions = _positions(distinct, categories, table.notation_of(name).mark, table.options)
    chosen = text.replace_strict(distinct, positions, default=None, return_dtype=pl.Int64)
    missing = chosen.is_null() & table.text(name, among_numbers=numeric).is_null()
    if (unseen := chosen.is_null() & ~missing).any():
        found = listing(
            [repr(cell[:40]) for cell in text.filter(unseen).unique(maintain_order=True)]
        )
        warnings.warn(
            f"Column {name!r} has categories that were not in the fit, first in "
            f"{table.line(unseen.arg_true()[0])}: {found}. The model takes them as missing.",
            DataWarning,
            stacklevel=1,
        )
    mixed = len(set(map(type, categories))) > 1
    values = pl.Series(name, categories, pl.Object if mixed else None).gather(chosen)
    return Column(name, values, missing, True)


def _positions(cells: pl.Series, categories: list[Any], mark: str, options: Reading) -> pl.Series:
    """Each cell's category: by its text, or else as a number, or else in any spelling."""
    texts = plain_text(pl.Series([str(category) for category in categories]))
    numbers = [float(c) if isinstance(c, bool) else None for c in categories]
    ways = [
        (texts, cells),
        (pl.Series(numbers, dtype=pl.Float64).fill_null(_number(texts, ".")), _number(cells, mark)),
    ]
    if not options.keep_case or all(isinstance(category, bool) for category in categories):
        ways.append((notation.folded(texts), notation.folded(cells)))
    found = pl.repeat(None, len(cells), dtype=pl.Int64, eager=True)
    for keys, asked in ways:
        rows = (keys.is_unique() & keys.is_not_null()).arg_true()
        position = dict(zip(keys.gather(rows), rows, strict=True))
        found = found.fill_null(pl.Series(list(map(position.get, asked)), dtype=pl.Int64))
    return found


def _number(text: pl.Series, mark: str) -> pl.Series:
    """Null for a code too long to be told from its neighbours as a float."""
    values = notation.parse(text, mark)
    return values.set((values.abs() >= 2**53).fill_null(False), None)
