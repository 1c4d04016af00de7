"""A file of any format as a table. Its content says which format, so a pipe does as well."""

import io
import re
import tokenize
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from latentia.cli.options import Reading, names
from latentia.cli.tables import delimited, layout, totals, typed, workbook
from latentia.cli.tables.table import Table, plain_text
from latentia.estimators.sources.parquet import Parquet

STANDARD_INPUT = Path("-")
MOST_COLUMNS = 20_000
GZIP, ARRAY = b"\x1f\x8b", b"\x93NUMPY"
_ZIP = b"PK\x03\x04"
WORKBOOKS = (_ZIP, b"\xd0\xcf\x11\xe0")
_FROM_DAMAGE = (
    ValueError,
    OSError,
    EOFError,
    zlib.error,
    tokenize.TokenError,  # NumPy's, for the header of an array
    pl.exceptions.PolarsError,
    pl.exceptions.PanicException,
)


@contextmanager
def blaming(path: Path) -> Iterator[None]:
    """Errors name the file."""
    try:
        yield
    except _FROM_DAMAGE as error:
        raise ValueError(
            f"{'standard input' if path == STANDARD_INPUT else path}: {error}"
        ) from None


def is_parquet(content: bytes) -> bool:
    return content.startswith(b"PAR1") and (content.endswith(b"PAR1") or b"\0" in content[:100])


def is_read_whole(head: bytes) -> bool:
    """Whether a file that starts so cannot be read in parts."""
    return head.startswith(WORKBOOKS) or typed.format_of(head) is not None


def read(content: bytes, options: Reading, keep_text: bool) -> Table:
    """With `keep_text`, the table can be written again with each cell as the user wrote it."""
    if is_parquet(content):
        file = Parquet(content, name="it")
        return replace(from_frame(file.collect(), options), index=file.index)
    if content.startswith(ARRAY):
        return from_frame(as_frame(np.load(io.BytesIO(content), allow_pickle=False)), options)
    if content.startswith(_ZIP) and (inner := _unzipped(content)) is not None:
        return read(inner, options, keep_text)
    if content.startswith(WORKBOOKS):
        return _from_workbook(content, options)
    if kind := typed.format_of(content):
        frame, codes, notes = typed.read(content, kind, options)
        return replace(from_frame(frame, options), codes=codes, notes=notes)
    grid, dialect = delimited.read(content, options, keep_text)
    return in_dialect(from_grid(grid, options, "line"), dialect)


def _unzipped(content: bytes) -> bytes | None:
    """The one file in an archive; None if the archive is a workbook."""
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            if {"[Content_Types].xml", "mimetype"} & set(archive.namelist()):
                return None
            # macOS adds hidden files of its own.
            files = [
                name for name in archive.namelist() if not re.search(r"/$|(^|/)\.[^/]*$", name)
            ]
            if len(files) != 1:
                listed = ", ".join(map(repr, files[:5])) or "none"
                raise ValueError(f"a zip archive has to hold one file, and this has {listed}.")
            if archive.getinfo(files[0]).flag_bits & 1:
                raise ValueError("the zip archive has a password. Unpack it first.")
            return archive.read(files[0])
    except (zipfile.BadZipFile, NotImplementedError) as error:
        raise ValueError(f"it cannot be read as a workbook or a zip archive: {error}") from None


def in_dialect(table: Table, dialect: delimited.Dialect) -> Table:
    if dialect.encoding == "windows-1252" and not table.options.encoding:
        table.notes.append("Read as Windows-1252. If letters look wrong, name the --encoding.")
    return replace(table, dialect=dialect)


def as_frame(array: Any) -> pl.DataFrame:
    if array.dtype.names and array.ndim == 1:
        return pl.DataFrame({name: array[name].tolist() for name in array.dtype.names})
    if array.ndim not in (1, 2) or array.dtype.kind not in "biufU" or not array.size:
        raise ValueError(
            f"it holds {array.dtype} of shape {array.shape}, not rows of real numbers or text."
        )
    array = array.reshape(len(array), -1).astype(array.dtype.newbyteorder("="), copy=False)
    _check_width(array.shape[1])
    return pl.DataFrame({str(j): column for j, column in enumerate(array.T)})


def _check_width(width: int) -> None:
    if width > MOST_COLUMNS:
        raise ValueError(f"it has {width:,} columns, and the limit is {MOST_COLUMNS:,}.")


def _check_names(columns: list[str]) -> None:
    _check_width(len(columns))
    for name in columns:
        if name == "*" or (name.startswith("^") and name.endswith("$")):  # patterns, to polars
            raise ValueError(f"a column cannot have the name {name!r}. Rename it.")


def from_frame(frame: pl.DataFrame, options: Reading, above: int = 0) -> Table:
    _check_names(frame.columns)
    if frame.is_empty():
        raise ValueError("it has no rows.")
    lines, blank = above + np.arange(1, len(frame) + 1), np.zeros(len(frame), bool)
    return Table(frame, frame.columns, lines, blank, options, "row", has_types=True)


def _from_workbook(content: bytes, options: Reading) -> Table:
    grid, values, notes = workbook.read(content, options)
    table = from_grid(grid, options, "row")
    rows = [values[line - 1] for line in table.lines]
    columns = [
        workbook.typed(column, [row[j] for row in rows]) for j, column in enumerate(table.cells)
    ]
    return replace(table, cells=pl.DataFrame(columns), notes=notes + table.notes)


def from_grid(
    grid: layout.Grid,
    options: Reading,
    unit: str,
    earlier: layout.Grid | None = None,
    is_last: bool = True,
    whole: Callable[[], Iterable[layout.Grid]] | None = None,
) -> Table:
    """For a part, `earlier` is what is remembered of the rows above, and `whole` reads them all."""
    columns = layout.column_names(plain_text(pl.Series(grid.header)).to_list())
    _check_names(columns)
    blank = layout.blank_rows(grid.cells)
    if blank.all() and earlier is None and is_last:
        raise ValueError("it has a header but no rows.")
    start, end = 0, len(blank)
    if is_last:
        end = 0 if blank.all() else end - int(blank[::-1].argmin())
    if is_last and not options.keep_rows:
        filled = grid.rows(slice(end))
        footer = layout.count_footer(filled if earlier is None else earlier.followed_by(filled))
        end = max(end - footer, 0)
        if totals.ends_in_sums(grid.rows(slice(end)), whole):
            end -= 1 + int(blank[: end - 1][::-1].argmin())
    if earlier is None and not options.keep_rows:
        start = min(layout.count_subheaders(grid, names(options.missing.lower())), end - 1)
    again = layout.repeated_headers(grid) & (not options.keep_rows)
    skipped: dict[str, Any] = {
        "above the header": grid.title,
        "below the header": grid.lines[:start],
        "below the table": grid.lines[end:][~blank[end:]],
    }
    notes = [
        f"Skipped {unit} {lines[0]} {where}."
        if len(lines) == 1
        else f"Skipped {unit}s {lines[0]} to {lines[-1]} {where}."
        for where, lines in skipped.items()
        if len(lines)
    ]
    notes += [f"Skipped {unit} {line}, which repeats the header." for line in grid.lines[again][:3]]
    notes += ["Skipped further repeats of the header."] * int(again.sum() > 3)
    # An empty line is no row. A line of empty cells is one, and it is a gap in a sequence.
    kept = ~blank | (grid.widths > 1) | (len(grid.header) == 1)
    kept[:start] = kept[end:] = kept[again] = False
    grid, blank = grid.rows(kept), blank[kept]
    layout.check_widths(grid, blank)
    cells = grid.cells[:, : len(grid.header)]
    cells.columns = columns
    return Table(cells, grid.header, grid.lines, blank, options, unit, notes)
