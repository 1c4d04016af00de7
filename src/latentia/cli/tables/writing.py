"""Writing a table, so that no text in it can run as a formula."""

import csv
import io
import sys
import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import replace
from datetime import date
from decimal import Decimal
from itertools import chain, count
from pathlib import Path
from typing import IO, Any

import numpy as np
import polars as pl
import pyarrow.parquet as pq

from latentia.cli.tables import notation
from latentia.cli.tables.table import Table, joined
from latentia.data import full_disk
from latentia.estimators.sources import saved_index
from latentia.estimators.summary import printable

SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx", ".parquet", ".npy", "")
_SHEET_ROWS, _SHEET_COLUMNS, _CELL_LENGTH = 1_048_575, 16_384, 32_767
_FORMULA = r"^[\t\r\n]|^[\s\x00]*[-=+@\uff0d\uff1d\uff0b\uff20]"
_ROWS_AT_ONCE = 50_000
# A sheet has no dates before 1900, and programs disagree on whether that year had a 29 February.
_SHEET_DAYS = date(1900, 3, 1), date(9999, 12, 31)


class _AllDigits(float):
    """XlsxWriter formats a number to 16 digits, and a float may need 17."""

    def __format__(self, _: str) -> str:
        return repr(self).upper().removesuffix(".0")


def extended(table: Table, columns: list[pl.Series]) -> Table:
    """The table with more columns at its end, renamed where it has such a name already."""
    cells, header = table.cells, list(table.header)
    for column in columns:
        taken = {name.casefold() for name in cells.columns}
        names = (column.name + f"_{number}" * (number > 1) for number in count(1))
        header.append(next(name for name in names if name.casefold() not in taken))
        cells = cells.with_columns(column.alias(header[-1]))
    return replace(table, cells=cells, header=header)


def write(parts: Iterable[Table], path: Path) -> None:
    """Write the parts as one table, in the format that the path's suffix names."""
    with full_disk.writing_to(path):
        _write(parts, path)


def show(parts: Iterable[Table]) -> None:
    """Write to standard output, as UTF-8 whatever the locale."""
    terminal = sys.stdout.isatty()
    if isinstance(sys.stdout, io.TextIOWrapper) and not terminal:
        sys.stdout.reconfigure(encoding="utf-8", newline="")
    table, parts = _peek(parts)
    for text in _delimited(table.header, parts, table.dialect.separator):
        if terminal:
            lines = (line.split("\t") for line in text.split("\n"))
            text = "\n".join("\t".join(map(printable, line)) for line in lines)
        sys.stdout.write(text)


def _write(parts: Iterable[Table], path: Path) -> None:
    suffix = path.suffix.lower()
    table, parts = _peek(parts)
    if suffix == ".xlsx":
        _write_workbook(_for_a_sheet(parts), path)
    elif suffix in (".parquet", ".npy"):
        exact = suffix == ".parquet"  # an array has no text, so it takes the nearest float
        with tempfile.TemporaryDirectory(prefix="latentia-") as folder, path.open("wb") as file:
            if table.context is None:
                frames = [_with_types(table, exact).lazy()]
            else:
                frames = _with_common_types(parts, Path(folder), exact)
            if suffix == ".npy":
                _write_array(frames, file)
            else:
                _write_parquet(frames, table.index, file)
    else:
        own = table.dialect.separator
        separator = {".tsv": "\t", ".csv": own if own in ",;" else ","}.get(suffix, own)
        # Excel needs the mark to take a file for UTF-8; it is there if the input may be Excel's.
        encoding = "utf-8" if table.dialect.encoding in ("ascii", "utf-8") else "utf-8-sig"
        with path.open("w", encoding=encoding, newline="") as text:
            text.writelines(_delimited(table.header, parts, separator))


def _peek(parts: Iterable[Table]) -> tuple[Table, Iterator[Table]]:
    first = next(parts := iter(parts))
    return first, chain([first], parts)


def _delimited(names: list[str], parts: Iterable[Table], separator: str) -> Iterator[str]:
    header = io.StringIO()
    csv.writer(header, delimiter=separator).writerow(_defused(pl.Series(names)))
    yield header.getvalue().removesuffix("\r\n") + "\n"
    for table in parts:
        yield from _lines(table, separator)


def _lines(table: Table, separator: str) -> Iterator[str]:
    numbers = notation.Notation(table.mark)
    for rows in table.cells.iter_slices(_ROWS_AT_ONCE):
        columns = [
            numbers.write(column) if column.dtype.is_float() and numbers.mark != "." else column
            for column in map(_flat, rows)
        ]
        safe = pl.DataFrame([_defused(c) if c.dtype == pl.String else c for c in columns])
        yield safe.write_csv(include_header=False, separator=separator)


def _defused(text: pl.Series) -> pl.Series:
    """A quote before a cell makes a spreadsheet take it for text. Numbers need none."""
    rows = text.str.contains(_FORMULA).arg_true()
    suspects = text.gather(rows)
    harmless = suspects.cast(pl.Float64, strict=False).is_not_null()
    if not harmless.all():
        bare = suspects.str.strip_chars(" ")
        harmless |= bare.str.contains(rf"{notation.ANY_NUMBER}|^(-{{1,3}}|\+)$")
    if harmless.all():
        return text
    return text.clone().scatter(rows.filter(~harmless), "'" + suspects.filter(~harmless))


def _flat(column: pl.Series) -> pl.Series:
    """Text in place of the types that neither CSV nor a sheet has."""
    kind = column.dtype
    if kind.is_numeric() or kind in (pl.String, pl.Boolean, pl.Date, pl.Datetime, pl.Time):
        return column
    if kind in (pl.Categorical, pl.Enum):
        return column.cast(pl.String)
    cells = [None if cell is None else str(cell) for cell in column.to_list()]
    return pl.Series(column.name, cells, pl.String)


def _plain_numbers(table: Table, column: pl.Series) -> pl.Series | None:
    """In a column of text that is mostly numbers, those that are nothing but a number."""
    if table.has_types or column.dtype != pl.String:
        return None
    if notation.plain_mark(column[:1000].to_list()):
        fractions = notation.parse_plain(column, table.options.decimal)
        if fractions is not None and fractions.count() == column.count():
            return fractions
    text = table.text(column.name, among_numbers=True)
    mark = table.notation_of(column.name).mark
    plain = text.str.contains(rf"^-?(0|[1-9][0-9]{{0,14}})([{mark}][0-9]+)?([eE][-+]?[0-9]+)?$")
    if 2 * plain.sum() <= text.count() or notation.are_codes(text):
        return None
    text = text.set(~plain.fill_null(False), None).str.replace(",", ".", literal=True)
    whole = text.cast(pl.Int64, strict=False)
    return whole if whole.null_count() == text.null_count() else text.cast(pl.Float64)


def _exact(text: pl.Series, numbers: pl.Series) -> pl.Series:
    """The numbers that were read from the text, with null for any that lost a digit of it."""
    text = text.str.strip_chars().str.replace(",", ".", literal=True)
    # Any 15 digits survive. A longer whole number is an identifier, and a sheet shows it rounded.
    lost = text.str.contains("^[-+]?[0-9]{16,}$").fill_null(False)
    long = (text.str.len_bytes() > 15) | text.str.contains("[eE]")
    rows = (long & numbers.is_finite() & (text != numbers.cast(pl.String))).arg_true()
    pairs = zip(rows, text.gather(rows), numbers.gather(rows), strict=True)
    if changed := [row for row, cell, number in pairs if not _has_digits(number, cell)]:
        lost = lost.scatter(changed, True)
    return numbers.set(lost | (numbers.is_infinite() & text.str.contains("[0-9]")), None)


def _has_digits(number: float, cell: str) -> bool:
    try:
        written = Decimal(cell)
    except ArithmeticError:  # an absurd exponent, or a sign that is not part of the number
        return False
    places = len(written.as_tuple().digits) - 1
    return written in (Decimal(repr(number)), Decimal(f"{number:.{places}e}"))


def _with_types(table: Table, exact: bool) -> pl.DataFrame:
    columns = []
    for column in table.cells:
        numbers = _plain_numbers(table, column)
        if numbers is not None and exact:
            numbers = _exact(column, numbers)
        if numbers is not None and (
            numbers.count() == column.count()
            or numbers.count() == table.text(column.name, among_numbers=True).count()
        ):
            column = numbers
        columns.append(column)
    return pl.DataFrame(columns)


def _with_common_types(parts: Iterable[Table], folder: Path, exact: bool) -> list[pl.LazyFrame]:
    """A column of text becomes numbers only if it can in every part, which the last one tells."""
    files, words = [], set()
    for number, part in enumerate(parts):
        typed = _with_types(_with_own_context(part), exact).tail(len(part.cells))
        words |= {name for name, kind in typed.schema.items() if kind == pl.String}
        files.append((folder / f"{number}.text", folder / f"{number}.typed"))
        for frame, file in zip(
            (part.cells.select(pl.col(pl.String)), typed), files[-1], strict=True
        ):
            # Through Python, whose error for a full disk is an OSError.
            frame.write_parquet(content := io.BytesIO(), compression="lz4")
            with full_disk.writing_temporary():
                file.write_bytes(content.getbuffer())
    frames = []
    for text_file, typed_file in files:
        text, both = (pl.scan_parquet(file, glob=False) for file in (text_file, typed_file))
        names = both.collect_schema().names()
        if undone := [name for name in words if both.collect_schema()[name] != pl.String]:
            both = pl.concat([both.drop(undone), text.select(undone)], how="horizontal")
        frames.append(both.select(names))
    return frames


def _with_own_context(part: Table) -> Table:
    """The part below its context, which lacks any columns that were added."""
    assert part.context is not None
    cells = pl.concat([part.context.cells, part.cells], how="diagonal_relaxed")
    return replace(part, cells=cells, context=None)


def _write_parquet(frames: list[pl.LazyFrame], index: tuple[str, ...], file: IO[bytes]) -> None:
    empty = pl.concat([frame.clear().collect() for frame in frames], how="vertical_relaxed")
    schema = saved_index.noted(empty.to_arrow().schema, index)
    with pq.ParquetWriter(file, schema, compression="zstd") as writer:
        for frame in frames:
            writer.write_table(frame.collect().cast(empty.schema).to_arrow())


def _write_array(frames: list[pl.LazyFrame], file: IO[bytes]) -> None:
    for frame in frames:
        for name, kind in (schema := frame.collect_schema()).items():
            if not (kind.is_numeric() or kind == pl.Boolean):
                raise ValueError(f"Column {name!r} is not numbers, so it cannot go in .npy.")
    rows = sum(frame.select(pl.len()).collect().item() for frame in frames)
    header = {"descr": np.dtype(float).str, "fortran_order": False, "shape": (rows, len(schema))}
    np.lib.format.write_array_header_1_0(file, header)
    for frame in frames:
        file.write(frame.cast(pl.Float64).collect().to_numpy(order="c").tobytes())


def _for_a_sheet(parts: Iterable[Table]) -> Table:
    kept = []
    for part in parts:
        kept.append(part)
        if sum(len(own.cells) for own in kept) > _SHEET_ROWS or part.cells.width > _SHEET_COLUMNS:
            raise ValueError(
                f"A sheet holds {_SHEET_ROWS:,} rows and {_SHEET_COLUMNS:,} columns. Write CSV or "
                "Parquet instead."
            )
    return replace(joined(kept), context=None)


def _write_workbook(table: Table, path: Path) -> None:
    from xlsxwriter import Workbook  # type: ignore[import-untyped]

    columns = [_sheet_cells(table, _flat(column)) for column in table.cells]
    # In memory: after a failed write, XlsxWriter would leave its temporary files behind.
    with Workbook(content := io.BytesIO(), {"in_memory": True, "use_zip64": True}) as book:
        sheet = book.add_worksheet()
        sheet.freeze_panes(1, 0)
        moments = {pl.Date: "yyyy-mm-dd", pl.Datetime: "yyyy-mm-dd hh:mm:ss", pl.Time: "hh:mm:ss"}
        for j, (name, kind) in enumerate(zip(table.header, table.cells.dtypes, strict=True)):
            form = moments.get(kind.base_type())
            style = form and book.add_format({"num_format": form})
            sheet.set_column(j, j, min(max(len(name), len(form or ""), 9) + 2, 40))
            for row, cell in enumerate([name or None, *columns[j]]):
                if isinstance(cell, float):
                    sheet.write_number(row, j, _AllDigits(cell))
                elif not isinstance(cell, str):  # `write` makes formulas and links of some text
                    sheet.write(row, j, cell, style)
                elif len(cell) <= _CELL_LENGTH:
                    sheet.write_string(row, j, cell)
                else:
                    raise ValueError(
                        f"Column {name[:40]!r} has a cell of more than the {_CELL_LENGTH:,} "
                        "characters that a sheet holds. Write CSV or Parquet instead."
                    )
    path.write_bytes(content.getbuffer())


def _sheet_cells(table: Table, column: pl.Series) -> list[Any]:
    """A cell is a number or a date only if a sheet gives it back unchanged. Any other is text."""
    if column.dtype.is_temporal():
        text, values = column.dt.to_string(), column.set(~_fits_a_sheet(column), None)
    else:
        if column.dtype.is_numeric():
            text = (column.fill_nan(None) if column.dtype.is_float() else column).cast(pl.String)
            values = text.cast(pl.Float64)
        elif (plain := _plain_numbers(table, column)) is not None:
            text, values = column, plain
        else:
            return column.to_list()
        values = values if column.dtype.is_float() else _exact(text, values)
        values = values.set(~values.is_finite().fill_null(False), None)
    return [cell if value is None else value for cell, value in zip(text, values, strict=True)]


def _fits_a_sheet(moments: pl.Series) -> pl.Series:
    """A sheet's dates and times have no zone, and nothing finer than a millisecond."""
    fits = moments.is_not_null() & (getattr(moments.dtype, "time_zone", None) is None)
    if moments.dtype != pl.Time:
        fits &= moments.dt.date().is_between(*_SHEET_DAYS)
    if moments.dtype != pl.Date:
        fits &= moments.dt.nanosecond() % 1_000_000 == 0
    return fits.fill_null(False)
