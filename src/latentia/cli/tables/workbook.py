"""The cells of a spreadsheet: xlsx, xlsb, xls or ods."""

import io
import tempfile
from contextlib import suppress
from datetime import date, datetime
from decimal import Decimal
from pathlib import Path
from typing import Any

import polars as pl
from python_calamine import (
    CalamineError,
    CalamineWorkbook,
    CellError,
    PasswordError,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from latentia.cli.options import Reading
from latentia.cli.tables import layout, notation, xlsx

# A sheet takes memory for every cell up to its last. A filled cell takes room in the file too.
_FREE_CELLS, _CELLS_PER_BYTE = 1_000_000, 10


class _Percentage(float):
    """A number that the sheet shows times 100, and that means what the text shown does."""

    def __str__(self) -> str:
        return f"{Decimal(f'{self:.15g}').scaleb(2):f}%"


def read(content: bytes, options: Reading) -> tuple[layout.Grid, list[list[Any]], list[str]]:
    """A sheet's cells as text, the same cells with their own types, and any notes."""
    try:
        values, notes = _sheet(content, options.sheet)
    except CalamineError as error:
        if isinstance(error, PasswordError) or _has_password(content):
            raise ValueError("the workbook has a password. Save a copy without one.") from None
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
    if kinds & {float, _Percentage}:  # a true 1.234 must not pass for text with thousands
        true = pl.Series([isinstance(value, float) for value in values])
        unclear = true & column.str.contains(".", literal=True) & notation.fits(column, ",")
        return column.str.replace("(%?)$", "0${1}").zip_with(unclear.fill_null(False), column)
    return column


def _sheet(content: bytes, asked: str) -> tuple[list[list[Any]], list[str]]:
    book = CalamineWorkbook.from_filelike(io.BytesIO(content))
    listed = [sheet for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    if asked and asked not in [sheet.name for sheet in listed]:
        known = ", ".join(repr(sheet.name) for sheet in listed)
        raise ValueError(f"--sheet: there is no sheet {asked!r} with cells. The file has {known}.")
    names = [asked] if asked else [s.name for s in listed if s.visible == SheetVisibleEnum.Visible]
    details = xlsx.Book(content) if b"xl/workbook.xml" in content else None
    most, sheets = _FREE_CELLS + _CELLS_PER_BYTE * len(content), []
    for name in names:
        if details:  # before the sheet is loaded
            _check_extent(name, *details.extent(name, most), most)
        sheets.append(book.get_sheet_by_name(name, load_merged_cells=False))
        row, column = sheets[-1].end or (0, 0)
        _check_extent(name, row + 1, column + 1, most)
    sizes = [sheet.height * sheet.width for sheet in sheets]
    if not any(sizes):
        raise ValueError("it is empty.")
    # A cover or a sheet of notes may come before the data.
    sheet = next(s for s, size in zip(sheets, sizes, strict=True) if 10 * size >= max(sizes))
    others = ", ".join(repr(name) for name in names if name != sheet.name)
    notes = [f"Read the sheet {sheet.name!r}. --sheet chooses another: {others}."] if others else []
    values: list[list[Any]] = sheet.to_python(skip_empty_area=False, preserve_errors=True)
    for row, column in details.percentages(sheet.name) if details else ():
        values[row][column] = _Percentage(values[row][column])
    return values, notes


def _check_extent(name: str, height: int, width: int, most: int) -> None:
    if height * width > most:
        raise ValueError(
            f"the sheet {name!r} reaches row {height:,} and column {width:,}, but is nearly all "
            "empty. Delete the cells that are far from the table, or choose another --sheet."
        )


def _has_password(content: bytes) -> bool:
    """Calamine tells this only of a file whose name gives its format."""
    with tempfile.TemporaryDirectory(prefix="latentia-") as folder:
        for suffix in ("xlsx", "xls", "ods"):
            (path := Path(folder, f"book.{suffix}")).write_bytes(content)
            with suppress(CalamineError, OSError):
                try:
                    CalamineWorkbook.from_path(path).close()
                except PasswordError:
                    return True
    return False


def _text(value: Any) -> str:
    if isinstance(value, CellError):
        return value.value
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value)
