"""The cells of a text file, such as CSV or TSV."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import islice, tee
from typing import Any, NamedTuple

import chardet
import numpy as np
import polars as pl

from latentia.cli.options import Reading
from latentia.cli.tables import layout, notation
from latentia.engine import Array

# With only a few letters to go by, other code pages are guessed wrong more often than right.
_ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252")
_SEPARATORS = ",;\t|"
_SAMPLE_LINES, _SAMPLE_BYTES = 60, 30_000
_PLAIN_FLOAT = re.compile(r"(-?[0-9]+(\.[0-9]+)?([eE][-+]?[0-9]+)?)?")


class Dialect(NamedTuple):
    separator: str = ","
    encoding: str = "utf-8"
    mark: str = ""  # the decimal mark, if reading the cells has shown it


def read(content: bytes, options: Reading, keep_text: bool) -> tuple[layout.Grid, Dialect]:
    """Unless `keep_text`, columns of plain floats are parsed as they are read."""
    encoding = options.encoding or find_encoding(content)
    with decoding(encoding):
        if encoding != "ascii" or not content.isascii():
            content = content.decode(encoding).removeprefix("\ufeff").encode()
    separator = find_separator(content, options.separator)
    grid = read_top(content, separator, options, keep_text)
    return grid, Dialect(separator, encoding, "." * (pl.Float64 in grid.cells.dtypes))


def read_top(content: bytes, separator: str, options: Reading, keep_text: bool) -> layout.Grid:
    """The cells of UTF-8 text that starts where the file does."""
    most = (options.header or 0) + layout.HEAD_ROWS
    rows, lines = zip(*islice(_rows(content, separator), max(most, 1)), strict=True)
    header, start = layout.split(rows, lines, options.header)
    if _lacks_row_names(header, rows[start:], content, separator):
        header = ["", *header]
    body, line = b"", lines[-1] + 1
    if start < len(rows):
        line = lines[start]
        body = content[sum(len(own.encode()) for own in islice(_text_lines(content), line - 1)) :]
    floats = [] if keep_text or options.decimal == "comma" else _float_columns(rows[start:])
    grid = read_below(body, separator, header, line, floats)
    return grid._replace(title=layout.title(rows, lines, start, options.header))


def read_below(
    body: bytes, separator: str, header: list[str], line: int, floats: Sequence[str] = ()
) -> layout.Grid:
    """The cells of whole rows, which start in this line."""
    grid = _read_regular(body, separator, header, line, floats)
    return grid or layout.below(header, _rows(body, separator, line))


def _lacks_row_names(
    header: list[str], rows: Sequence[list[str]], content: bytes, separator: str
) -> bool:
    """R's `write.table` gives each row a name of its own, and none to that column.

    Between commas, the extra cell may be half of 1,5 instead, unless the rows' names are quoted.
    """
    rows = [row for row in rows if row]
    return (
        {len(row) for row in rows} == {len(header) + 1}
        and any(row[-1].strip() for row in rows)
        and len({row[0] for row in rows}) == len(rows) > 1
        and (separator != "," or f'\n"{rows[0][0]}",'.encode() in content[:_SAMPLE_BYTES])
    )


def find_encoding(content: bytes) -> str:
    found = chardet.detect(content, max_bytes=len(content) + 1, include_encodings=_ENCODINGS)
    return (found["encoding"] or "utf-8").lower()


@contextmanager
def decoding(encoding: str) -> Iterator[None]:
    try:
        yield
    except LookupError:
        raise ValueError(f"--encoding: there is none called {encoding!r}.") from None
    except UnicodeError:
        raise ValueError(
            f"it is not {encoding} text, or another format that can be read. If it is text, name "
            "its --encoding, or save it as 'CSV UTF-8'."
        ) from None


def _text_lines(content: bytes) -> Iterator[str]:
    return io.TextIOWrapper(io.BytesIO(content), "utf-8", newline="")


def find_separator(content: bytes, asked: str) -> str:
    if not content or content.isspace():
        raise ValueError("it is empty.")
    if asked:
        asked = "\t" if asked in ("tab", "\\t") else asked
        if len(asked.encode()) != 1 or asked in '"\r\n':
            raise ValueError(f"--separator takes one character, or tab; not {asked!r}.")
        return asked
    sample = [
        line.strip("\r\n").replace("\0", "") for line in islice(_text_lines(content), _SAMPLE_LINES)
    ]
    sample = [line for line in sample if line.strip()]
    if not sample:
        return ","
    if declared := re.fullmatch(r'"?sep=([,;\t|])"?', sample[0]):
        return declared[1]
    # One column of numbers has no separator, whatever commas or spaces its numbers have.
    words = [line for line in sample if not notation.is_number(line.strip(' "'))]
    if 2 * len(words) <= len(sample) and not re.search(r"[,;\t|]", "".join([sample[0], *words])):
        return ";" if "," in "".join(sample) else ","

    from clevercsv import Detector  # slow to import, and other formats do without it

    fewer = max(_SAMPLE_BYTES // max(map(len, sample)), 5)
    spaces = " " if all(" " in line for line in sample) else ""
    whole = [line for line in sample if line.count('"') % 2 == 0] or sample
    dialect = Detector().detect("\n".join(whole[:fewer]), delimiters=[*_SEPARATORS, *spaces])
    return (dialect and dialect.delimiter) or ","


def is_padded(content: bytes, separator: str) -> bool:
    """Whether spaces come before cells where polars would take them for cells, or for text."""
    return separator == " " or f'{separator} "'.encode() in content[:_SAMPLE_BYTES]


def _rows(content: bytes, separator: str, top: int = 1) -> Iterator[tuple[list[str], int]]:
    """Each row, and the line on which it starts."""
    dialect: Any = {"delimiter": separator, "skipinitialspace": is_padded(content, separator)}
    first, again = tee(_text_lines(content))
    reader, line = csv.reader(first, **dialect), top
    try:
        for row in reader:
            if (height := reader.line_num + top - line) == 1:
                next(again)
            else:  # a stray quotation mark must not swallow the rows below it
                next(csv.reader(list(islice(again, height)), strict=True, **dialect))
            yield row, line
            line = reader.line_num + top
    except csv.Error as error:
        raise ValueError(
            f"line {line} has a stray quotation mark, or too long a cell ({error}). To keep a "
            "quotation mark, double it and put its cell in quotes."
        ) from None


def _read_regular(
    body: bytes, separator: str, header: list[str], line: int, floats: Sequence[str]
) -> layout.Grid | None:
    """The fast path: polars, unless a row is too long, or quotes or line ends are unusual."""
    if is_padded(body, separator) or (b"\r" in body and body.count(b"\r") != body.count(b"\r\n")):
        return None
    text: dict[str, type[pl.DataType]] = {str(j): pl.String for j in range(len(header))}
    schemas = [text | dict.fromkeys(floats, pl.Float64), text] if floats else [text]
    for schema in schemas:
        try:
            cells = pl.read_csv(body, separator=separator, has_header=False, schema=schema)
        except pl.exceptions.PolarsError:
            continue
        heights = 1 + _count(cells, "\n", body)
        if heights.sum() != body.count(b"\n") + (not body.endswith(b"\n")):
            return None
        starts = heights.cumsum() - heights
        widths = _widths(cells, body, separator, starts)
        return layout.Grid(header, cells, line + starts, widths, [])
    return None


def _widths(cells: pl.DataFrame, body: bytes, separator: str, starts: Array) -> Array:
    """Polars pads a short row, which would put its cells in the wrong columns unseen."""
    widths = np.full(len(cells), cells.width)
    if not cells[:, -1].has_nulls():
        return widths
    inside = _count(cells, separator, body)
    if body.count(separator.encode()) == (widths - 1 + inside).sum():
        return widths
    per_line = [line.count(separator.encode()) for line in io.BytesIO(body)]
    return np.add.reduceat(per_line, starts) - inside + 1


def _float_columns(rows: tuple[list[str], ...]) -> list[str]:
    return [
        str(j)
        for j, cells in enumerate(zip(*rows, strict=False))
        if all(map(_PLAIN_FLOAT.fullmatch, cells)) and notation.plain_mark(cells)
    ]


def _count(cells: pl.DataFrame, character: str, body: bytes) -> Array:
    """How often each row has a character inside its cells, which takes quotes."""
    counts = np.zeros(len(cells), int)
    if b'"' in body:
        for column in cells.select(pl.col(pl.String)):
            counts += column.str.count_matches(character, literal=True).fill_null(0).to_numpy()
    return counts
