"""A large text file as tables of whole rows, which are read by the rules for a small one."""

import re
from collections.abc import Iterator
from functools import partial
from itertools import islice
from pathlib import Path
from typing import TextIO

from latentia.cli.options import Reading
from latentia.cli.tables import delimited, layout, reading
from latentia.cli.tables.table import Table

PART_BYTES = 1 << 24
_MOST_CELL_BYTES = 1 << 24  # beyond this, an open quotation mark is a stray one
_PART_LINES = 200_000  # short cells take far more room in a table than in the file


def dialect(path: Path, options: Reading) -> delimited.Dialect:
    encoding = options.encoding or _encoding(path)
    with delimited.decoding(encoding), path.open(encoding=encoding, newline="") as file:
        head = "".join(islice(file, layout.HEAD_ROWS)).removeprefix("\ufeff")
    return delimited.Dialect(delimited.find_separator(head.encode(), options.separator), encoding)


def tables(path: Path, options: Reading, dialect: delimited.Dialect) -> Iterator[Table]:
    whole = partial(_grids, path, options, dialect)
    grids, earlier = whole(), None
    grid, following = next(grids), next(grids, None)
    while True:
        after = next(grids, None)
        if after is None and following is not None:  # it may be only a few notes and totals
            grid, following = grid.followed_by(following), None
        table = reading.from_grid(grid, options, "line", earlier, following is None, whole)
        yield reading.in_dialect(table, dialect)
        if following is None:
            return
        earlier, grid, following = layout.remembered(earlier, grid), following, after


def _encoding(path: Path) -> str:
    """As the first bytes that are not ASCII show it."""
    with path.open("rb") as file:
        for block in iter(partial(file.read, 2 * max(PART_BYTES // 2, 1)), b""):
            if b"\0" in block:
                return delimited.find_encoding(block)
            if not block.isascii():
                return delimited.find_encoding(block + file.readline(_MOST_CELL_BYTES))
    return "ascii"


def _grids(path: Path, options: Reading, dialect: delimited.Dialect) -> Iterator[layout.Grid]:
    separator, header, line = dialect.separator, [], 1
    for block in _blocks(path, options, dialect):
        if line == 1:
            grid = delimited.read_top(block, separator, options, keep_text=True)
            header = grid.header
        else:
            grid = delimited.read_below(block, separator, header, line)
        yield grid
        line += block.count(b"\n")
        if b"\r" in block:
            line += block.count(b"\r") - block.count(b"\r\n")


def _blocks(path: Path, options: Reading, dialect: delimited.Dialect) -> Iterator[bytes]:
    """UTF-8 text. The first block has all the rows in which the layout is sought."""
    encoding = dialect.encoding
    with delimited.decoding(encoding), path.open(encoding=encoding, newline="") as file:
        lines = list(islice(file, (options.header or 0) + 2 * layout.HEAD_ROWS))
        text = "".join(lines).removeprefix("\ufeff")
        size = min(PART_BYTES, _PART_LINES * len(text) // len(lines))
        closed = _closed(dialect.separator, delimited.is_padded(text.encode(), dialect.separator))
        while text:
            yield _to_end_of_row(text, file, closed).encode()
            text = file.read(size) + file.readline()


def _closed(separator: str, padded: bool) -> re.Pattern[str]:
    """Text up to any quotation mark that opens a cell and is not closed."""
    inside = rf"[^\r\n{re.escape(separator)}{' ' * padded}]"
    return re.compile(rf'(?:[^"]++|(?<={inside})"|"[^"]*+(?:""[^"]*+)*+")*+')


def _to_end_of_row(text: str, file: TextIO, closed: re.Pattern[str]) -> str:
    """The text, with more lines if it ends inside a cell."""
    at, size = 0 if '"' in text else len(text), 1
    while (match := closed.match(text, at)) and (at := match.end()) < len(text):
        more = "".join(islice(file, size))
        if not more or len(text) - at > _MOST_CELL_BYTES:
            return text + more
        text, size = text + more, 1 if len(text) - at < 1000 else 2 * size
    return text
