"""Where the table is among a sheet's cells: below any title, and above any notes or totals."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from statistics import mode
from typing import NamedTuple

import numpy as np
import polars as pl

from latentia.cli.tables.notation import is_missing, is_number
from latentia.engine import Array

HEAD_ROWS = 200  # the header is sought among these
_SAMPLE_CELLS = 10_000
_MOST_SUBHEADERS, _MOST_FOOTER_ROWS = 3, 20
_TOTAL = re.compile(r"(grand )?(totals?|totale|sum|summe|gesamt|mean|average)\W*", re.IGNORECASE)
_NOTE = re.compile(r"[*#©†`]|(sources?|notes?)\b|.*: ", re.IGNORECASE)

Row = Sequence[str]


class Grid(NamedTuple):
    """The cells below a header; for each row, its line and how many cells it had."""

    header: list[str]
    cells: pl.DataFrame
    lines: Array
    widths: Array
    title: list[int]  # the lines above the header that are not blank

    def rows(self, chosen: slice | Array) -> "Grid":
        cells = self.cells[chosen] if isinstance(chosen, slice) else self.cells.filter(chosen)
        return self._replace(cells=cells, lines=self.lines[chosen], widths=self.widths[chosen])

    def followed_by(self, other: "Grid") -> "Grid":
        return self._replace(
            cells=pl.concat([self.cells, other.cells], how="diagonal"),
            lines=np.append(self.lines, other.lines),
            widths=np.append(self.widths, other.widths),
        )


def split(rows: Sequence[Row], lines: Sequence[int], asked: int | None) -> tuple[list[str], int]:
    """The header among a file's first rows, and the position of the row after it."""
    if not any(map(_filled, rows)):
        raise ValueError("it is empty.")
    if asked == 0:
        at = _find_header(rows)
        return [f"column {j + 1}" for j in range(len(rows[at]))], at
    if asked is not None:
        if asked not in lines or not _filled(rows[lines.index(asked)]):
            raise ValueError(f"--header {asked}: no column names start in that line.")
        return list(rows[lines.index(asked)]), lines.index(asked) + 1
    at = _find_header(rows)
    if _starts_with_data(rows[at:]):
        raise ValueError(
            f"line {lines[at]} looks like data, not column names. Add --header 0 if the columns "
            f"have no names, or --header {lines[at]} if these are their names."
        )
    return list(rows[at]), at + 1


def _find_header(rows: Sequence[Row]) -> int:
    """The position of the row that names the columns, or else of the first row of data."""
    rows = [[cell.strip() for cell in row] for row in rows]
    numeric, length = _numeric_columns(rows), mode(len(row) for row in rows[::-1] if any(row))
    width = min(max(map(_filled, rows)), length)
    # A column of row names often has no name of its own.
    wide = [
        at for at, row in enumerate(rows) if any(row) and 2 * _filled(row) + (not row[0]) > width
    ]
    data = next((at for at in wide if _is_data(rows[at], numeric)), 0)

    def merit(at: int) -> tuple[bool, int, bool]:
        row = rows[at]
        words = {c for c in row if not (is_missing(c) or is_number(c) or c.endswith(":"))}
        after_a_gap = at > 0 and not any(rows[at - 1]) and any(rows[at + 1])
        prose = _filled(row) > length or (row[0].startswith("#") and row[0] != "#")
        return not prose, len(words) + (not row[0]), after_a_gap

    return max((at for at in wide if at < data), key=merit, default=wide[0])


def _starts_with_data(rows: Sequence[Row]) -> bool:
    """Numbers may be names, as years are, but not if the row is like those below it."""
    first, *others = ([cell.strip() for cell in row] for row in rows)
    if [cell for cell in first if cell] == [str(index) for index in range(_filled(first))]:
        return False  # as pandas names the columns of an array
    numeric, words = _numeric_columns(others), []
    for j, cell in enumerate(first):
        if not (is_missing(cell) or is_number(cell)):
            words.append(any(row[j : j + 1] == [cell] for row in others))
    years = all(re.fullmatch(r"(19|20)\d\d", cell) for cell in first if is_number(cell))
    fractions = any(is_number(cell) and not cell.isdecimal() for cell in first)
    if not numeric or (years and sum(map(is_number, first)) > 1):
        return False
    return _is_data(first, numeric) and (all(words) or fractions)


def count_subheaders(grid: Grid, missing: list[str]) -> int:
    """How many of the first rows go on with the header, as units or questions do."""
    head = [[cell.lower() for cell in row] for row in _as_text(grid.cells[:HEAD_ROWS])]
    numeric = _numeric_columns(head)
    telling = numeric | _columns_of_answers(head[_MOST_SUBHEADERS:])
    for at, row in enumerate(head[:_MOST_SUBHEADERS]):
        words = [j for j in telling if not (is_missing(row[j]) or row[j] in missing)]
        if len(words) < 2 or _has_numbers(row, numeric):
            return at
        # Cells such as <0.5, or ones that come again, are values.
        again = (
            cell and cell == other[j] for other in head[at + 1 :] for j, cell in enumerate(row)
        )
        if any(again) or any(row[j][0] in "<>" for j in words):
            return at
    return min(_MOST_SUBHEADERS, len(head) - 1)


def _columns_of_answers(rows: Sequence[Row]) -> set[int]:
    """The columns whose cells nearly all come again, so that a new one stands out."""
    found = set()
    for j, cells in enumerate(zip(*rows, strict=True)):
        counts = Counter(filter(None, cells))
        if counts.total() >= 10 and 50 * list(counts.values()).count(1) <= counts.total():
            found.add(j)
    return found


def repeated_headers(grid: Grid) -> Array:
    """The rows that are the header again, as where files were joined."""
    names = {j: name.strip() for j, name in enumerate(grid.header) if name.strip()}
    again = np.zeros(len(grid.lines), bool)
    if len(names) < 2 or all(map(is_number, names.values())):
        return again
    matches = []
    for j, name in names.items():
        cells = grid.cells[:, j]
        if cells.dtype != pl.String:
            return again
        # A file that was appended brings its byte-order mark, which hides the quotes after it.
        found = cells.str.strip_chars(' \t"\ufeff') == name.strip('"')
        matches.append(found.fill_null(False).to_numpy())
        if not matches[-1].any():
            return again
    # Columns A and B of grades have their names as values in other rows too.
    every = np.all(matches, axis=0)
    return every if any((own == every).all() for own in matches) else again


def count_footer(grid: Grid) -> int:
    """How many of the last rows are blank, notes or totals."""
    head = _as_text(grid.cells[:HEAD_ROWS])
    tail, numeric = _as_text(grid.cells.tail(_MOST_FOOTER_ROWS + 1)), _numeric_columns(head)
    width, widths = _filled(grid.header), grid.widths[-len(tail) :]
    first = next(j for j, name in enumerate(grid.header) if name.strip())

    def is_footer(at: int) -> bool:
        row = tail[at]
        if not any(row):
            return True
        j, label = next((j, cell) for j, cell in enumerate(row) if cell)
        if j > first or is_number(label) or is_missing(label):
            return False
        if _TOTAL.fullmatch(label):  # unless it is one of the column's categories
            return bool(numeric) and (grid.cells[:, j].cast(pl.String) == label).sum() <= 1
        apart = not all(map(any, tail[1:at][-3:])) and all(map(any, head[:3]))
        if _filled(row) == 1 and width > 1:
            return bool(widths[at] < width or apart or j in numeric or _NOTE.match(label))
        marked = _NOTE.match(label + " ") and not _has_numbers(row, numeric)
        return bool(marked and (apart or widths[at] != len(grid.header)))

    at = len(tail)
    while at > 1 and is_footer(at - 1):
        at -= 1
    return len(tail) - at


def remembered(earlier: Grid | None, grid: Grid) -> Grid:
    """What `count_footer` needs of the rows so far: the first, and any that look like totals."""
    if earlier is not None:
        grid = earlier.followed_by(grid)
    labels = grid.cells[:, next(j for j, name in enumerate(grid.header) if name.strip())]
    totals = labels.str.contains(f"(?i)^{_TOTAL.pattern}$").fill_null(False)
    kept = (totals & labels.is_first_distinct()) if totals.any() else totals
    return grid.rows(kept.to_numpy() | (np.arange(len(kept)) < HEAD_ROWS))


def check_widths(grid: Grid, blank: Array) -> None:
    """A row with a cell too few or too many may have its cells in the wrong columns."""
    named = max(j + 1 for j, name in enumerate(grid.header) if name.strip())
    widths, expected = grid.widths[~blank], len(grid.header)
    if not len(widths) or widths.min() == widths.max() == expected:
        return
    beyond = ~blank_rows(grid.cells[:, expected:])[~blank] if grid.cells.width > expected else False
    usual = int(np.bincount(widths).argmax())
    if usual >= named and (widths != expected).all():  # each row ends in a separator, or none does
        expected = usual
    if (wrong := (widths != expected) | beyond).any():
        row = wrong.argmax()
        raise ValueError(
            f"line {grid.lines[~blank][row]} has {widths[row]} cells, but the header has "
            f"{len(grid.header)}. Each line needs one cell per column."
        )


def blank_rows(cells: pl.DataFrame) -> Array:
    blank = np.ones(len(cells), bool)
    for column in cells:
        if blank.any():
            column = column.filter(blank)
            if column.dtype == pl.String:
                column = column.str.strip_chars().replace("", None)
            blank[blank] = column.is_null().to_numpy()
    return blank


def column_names(header: list[str]) -> list[str]:
    names = [" ".join(name.split()) or f"column {j + 1}" for j, name in enumerate(header)]
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise ValueError(f"there is more than one column named {repeated[0]!r}. Rename one.")
    return names


def _as_text(cells: pl.DataFrame) -> list[Row]:
    return [["" if cell is None else str(cell).strip() for cell in row] for row in cells.rows()]


def _filled(row: Row) -> int:
    return sum(map(bool, map(str.strip, row)))


def _numeric_columns(rows: Sequence[Row]) -> set[int]:
    lead: Counter[int] = Counter()
    for row in rows[-max(_SAMPLE_CELLS // max(map(len, rows), default=1), 20) :]:
        for j, cell in enumerate(row):
            if not is_missing(cell):
                lead[j] += 1 if is_number(cell) else -1
    return {j for j in lead if lead[j] >= 0}


def _has_numbers(row: Row, numeric: set[int]) -> bool:
    return any(is_number(row[j]) for j in numeric if j < len(row))


def _is_data(row: Row, numeric: set[int]) -> bool:
    cells = [row[j] for j in numeric if j < len(row) and not is_missing(row[j])]
    return bool(cells) and all(map(is_number, cells))


def from_rows(rows: Sequence[Row], asked: int | None) -> Grid:
    lines = range(1, len(rows) + 1)
    header, start = split(rows[: (asked or 0) + HEAD_ROWS], lines, asked)
    grid = below(header, zip(rows[start:], lines[start:], strict=True))
    return grid._replace(title=title(rows, lines, start, asked))


def below(header: list[str], body: Iterable[tuple[Row, int]]) -> Grid:
    """Rows and their lines. The cells go in one list, as a list for each would be slow to keep."""
    flat: list[str] = []
    sizes, lines = [], []
    for row, line in body:
        flat += row
        sizes.append(len(row))
        lines.append(line)
    widths = np.array(sizes, int)
    cells, starts = pl.Series([*flat, ""], dtype=pl.String), widths.cumsum() - widths
    columns = {
        str(j): cells.gather(np.where(j < widths, starts + j, len(flat))).replace("", None)
        for j in range(widths.max(initial=len(header)))
    }
    return Grid(header, pl.DataFrame(columns), np.array(lines, int), widths, [])


def title(rows: Sequence[Row], lines: Sequence[int], start: int, asked: int | None) -> list[int]:
    return [lines[at] for at in range(start - (asked != 0)) if _filled(rows[at])]
