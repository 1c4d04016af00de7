"""Writing a table, so that no text in it can run as a formula."""

import csv
import io
import sys
import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain, count
from pathlib import Path
from typing import IO, Any

import numpy as np
import polars as pl

from latentia.cli.tables import notation
from latentia.cli.tables.table import Table, joined
from latentia.estimators.summary import printable

SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx", ".parquet", ".npy", "")
_SHEET_ROWS, _SHEET_COLUMNS, _CELL_LENGTH = 1_048_575, 16_384, 32_767
_FORMULA = r"^[\t\r\n]|^[\s\x00]*[-=+@\uff0d\uff1d\uff0b\uff20]"
_ROWS_AT_ONCE = 50_000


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
    suffix = path.suffix.lower()
    table, parts = _peek(parts)
    if suffix == ".xlsx":
        _write_workbook(_for_a_sheet(parts), path)
    elif suffix in (".parquet", ".npy"):
        with tempfile.TemporaryDirectory(prefix="latentia-") as folder, path.open("wb") as file:
            if table.context is None:
                frames = [_with_types(table).lazy()]
            else:
                frames = _with_common_types(parts, Path(folder))
            if suffix == ".npy":
                _write_array(frames, file)
            else:
                pl.concat(frames, how="vertical_relaxed", parallel=False).sink_parquet(file)
    else:
        own = table.dialect.separator
        separator = {".tsv": "\t", ".csv": own if own in ",;" else ","}.get(suffix, own)
        # Excel needs the mark to take a file for UTF-8; it is there if the input may be Excel's.
        encoding = "utf-8" if table.dialect.encoding in ("ascii", "utf-8") else "utf-8-sig"
        with path.open("w", encoding=encoding, newline="") as text:
            text.writelines(_delimited(table.header, parts, separator))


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
    """In a column of text that is mostly numbers, those that lose nothing as floats."""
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


def _with_types(table: Table) -> pl.DataFrame:
    columns = []
    for column in table.cells:
        numbers = _plain_numbers(table, column)
        if numbers is not None and (
            numbers.count() == column.count()
            or numbers.count() == table.text(column.name, among_numbers=True).count()
        ):
            column = numbers
        columns.append(column)
    return pl.DataFrame(columns)


def _with_common_types(parts: Iterable[Table], folder: Path) -> list[pl.LazyFrame]:
    """A column of text becomes numbers only if it can in every part, which the last one tells."""
    files, words = [], set()
    for number, part in enumerate(parts):
        typed = _with_types(_with_own_context(part)).tail(len(part.cells))
        words |= {name for name, kind in typed.schema.items() if kind == pl.String}
        files.append((folder / f"{number}.text", folder / f"{number}.typed"))
        for frame, file in zip(
            (part.cells.select(pl.col(pl.String)), typed), files[-1], strict=True
        ):
            frame.write_parquet(file, compression="lz4")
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
    with path.open("wb") as file, Workbook(file, {"remove_timezone": True}) as book:
        sheet = book.add_worksheet()
        sheet.freeze_panes(1, 0)
        moments = {pl.Date: "yyyy-mm-dd", pl.Datetime: "yyyy-mm-dd hh:mm:ss", pl.Time: "hh:mm:ss"}
        for j, (name, kind) in enumerate(zip(table.header, table.cells.dtypes, strict=True)):
            form = moments.get(kind.base_type())
            style = form and book.add_format({"num_format": form})
            sheet.set_column(j, j, min(max(len(name), len(form or ""), 9) + 2, 40))
            for row, cell in enumerate([name or None, *columns[j]]):
                # `write` would make formulas and links of some text.
                if not isinstance(cell, str):
                    sheet.write(row, j, cell, style)
                elif len(cell) <= _CELL_LENGTH:
                    sheet.write_string(row, j, cell)
                else:
                    raise ValueError(
                        f"Column {name[:40]!r} has a cell of more than the {_CELL_LENGTH:,} "
                        "characters that a sheet holds. Write CSV or Parquet instead."
                    )


def _sheet_cells(table: Table, column: pl.Series) -> list[Any]:
    if column.dtype.is_numeric():
        numbers, floats = column, column.cast(pl.Float64).fill_nan(None)
        column = column.cast(pl.String).set(floats.is_null(), None)
        exact = floats.is_finite() if numbers.dtype.is_float() else floats.abs() < 1e15
        numbers = floats.set(~exact.fill_null(False), None)
    elif (plain := _plain_numbers(table, column)) is not None:
        numbers = plain.set(~plain.is_finite().fill_null(False), None)
    else:
        return column.to_list()
    return [
        cell if number is None else number for cell, number in zip(column, numbers, strict=True)
    ]
