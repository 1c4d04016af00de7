"""The cells of a spreadsheet: xlsx, xls or ods."""

import io
from datetime import date, datetime
from typing import Any

import polars as pl
from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

from latentia.cli.options import Reading
from latentia.cli.tables import layout, notation


def read(content: bytes, options: Reading) -> tuple[layout.Grid, list[list[Any]], list[str]]:
    """A sheet's cells as text, the same cells with their own types, and any notes."""
    try:
        values, notes = _sheet(CalamineWorkbook.from_filelike(io.BytesIO(content)), options.sheet)
    except CalamineError as error:
        raise ValueError(f"it cannot be read as a workbook: {error}") from None
    rows = [list(map(_text, row)) for row in values]
    return layout.from_rows(rows, options.header), values, notes


def typed(column: pl.Series, values: list[Any]) -> pl.Series:
    """The column with the sheet's own type, if its cells agree on one."""
    values = [None if value == "" else value for value in values]
    kinds = set(map(type, values)) - {type(None)}
    if kinds and kinds <= {int, float}:
        numbers = pl.Series(column.name, values, pl.Float64, strict=False)
        whole = ((numbers % 1 == 0) & (numbers.abs() < 2**53)).all()
        return numbers.cast(pl.Int64) if whole else numbers
    if kinds in ({bool}, {date}, {datetime}):
        return pl.Series(column.name, values)
    if kinds == {date, datetime}:
        return pl.Series(column.name, [v and datetime.fromisoformat(str(v)) for v in values])
    if float in kinds:  # a true number 1.234 must not pass for text with a thousands separator
        true = pl.Series([isinstance(value, float) for value in values])
        unclear = true & column.str.contains(".", literal=True) & notation.fits(column, ",")
        return (column + "0").zip_with(unclear.fill_null(False), column)
    return column


def _sheet(book: CalamineWorkbook, asked: str) -> tuple[list[list[Any]], list[str]]:
    if asked and asked not in book.sheet_names:
        known = ", ".join(map(repr, book.sheet_names))
        raise ValueError(f"--sheet: there is no sheet {asked!r}. The file has {known}.")
    shown = [s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
    names = [asked] if asked else shown
    sheets = [book.get_sheet_by_name(name, load_merged_cells=False) for name in names]
    sizes = [sheet.height * sheet.width for sheet in sheets]
    if not any(sizes):
        raise ValueError("it is empty.")
    # A cover or a sheet of notes may come before the data.
    sheet = next(s for s, size in zip(sheets, sizes, strict=True) if 10 * size >= max(sizes))
    others = ", ".join(repr(name) for name in names if name != sheet.name)
    notes = [f"Read the sheet {sheet.name!r}. --sheet chooses another: {others}."] if others else []
    return sheet.to_python(skip_empty_area=False), notes


def _text(value: Any) -> str:
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value)
