"""Cells that may be values or may stand for none: -999 among weights, NA among regions."""

from collections.abc import Iterable
from typing import Any

import polars as pl

from latentia.cli.options import names
from latentia.cli.tables import notation
from latentia.cli.tables.table import Table

_POSITIVE = [
    *(10.0**digits - less for digits in range(2, 11) for less in (1, 2, 3)),  # 99, 998, 9997
    *(float(digit * count) for digit in "78" for count in range(3, 7)),
    *(float(f"{'9' * count}.{tail}") for count in range(2, 7) for tail in (9, 99)),
]
NUMBERS = [*_POSITIVE, *(-code for code in _POSITIVE), -9.0, -77.0, -88.0]
_ENOUGH_VALUES = 10  # to show a column's range


def check_numbers(table: Table, name: str, values: pl.Series) -> None:
    """Refuse a usual code for a missing number that lies apart from the column's other values."""
    values = values.cast(pl.Float64)
    usual = values.is_in(NUMBERS).fill_null(False)
    if not usual.any():
        return
    others = values.filter(~usual).drop_nulls()
    low: Any = others.min() or 0.0
    high: Any = others.max() or 0.0
    gap = max(high - low, abs(high) / 4)  # the year 99 is not apart from 92 and 95
    apart = (values > high + gap) | (values < low - gap) | ((values < 0) & (low >= 0))
    if len(others) < _ENOUGH_VALUES or low == high:
        apart &= values <= -999
    apart &= usual & ~values.is_in(notation.numbers_among(names(table.options.not_missing)))
    if apart.any():
        found = ",".join(notation.Notation().write(values.filter(apart).unique().sort()))
        row = apart.arg_true()[0]
        raise ValueError(
            f"Column {name!r} has {values[row]:.12g} in {table.line(row)}, which lies apart from "
            f"its other values and may be a code for a missing one. Add --missing {found} if it "
            f"is, or --not-missing {found} if it is a value."
        )


def check_text(table: Table, name: str, categories: Iterable[Any]) -> None:
    """Refuse NA if it is spelled as the categories are, as North America is beside EU."""
    known = {str(category) for category in categories} - {"YES", "NO"}
    if (
        not all(own.isalpha() and own.isupper() and len(own) <= 5 for own in known)
        or 2 not in map(len, known)
        or "NA" in known
        or "na" in names(table.options.missing.lower()) + names(table.options.not_missing.lower())
        or not (found := _is_na(table.cells[name])).any()
    ):
        return
    texts = table.cells.select(pl.col(pl.String))
    if any(_is_na(own).any() and own.str.contains(notation.ANY_NUMBER).any() for own in texts):
        table.notes.append(
            f"Read NA in column {name!r} as missing, as it is among the file's numbers. If it is "
            "a category, add --not-missing NA."
        )
        return
    raise ValueError(
        f"Column {name!r} has NA in {table.line(found.arg_true()[0])}, among codes such as "
        f"{min(known, key=lambda own: (len(own) != 2, own))}. Add --not-missing NA if it is one "
        "of them, or --missing NA if it is a missing cell."
    )


def _is_na(column: pl.Series) -> pl.Series:
    return column.cast(pl.String).str.strip_chars() == "NA"
