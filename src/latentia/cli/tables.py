"""Reading a CSV file, and deciding which of its columns are numbers."""

import csv
import io
import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from latentia.engine import Array
from latentia.estimators.inputs import LOOKS_NUMERIC

_MISSING = ("", "na", "n/a", "#n/a", "nan", "null", "?")
_MISSING_NUMBER = ("none", ".", "-")  # among text, these may be categories
_SEPARATORS = ",;\t|"


@dataclass(frozen=True)
class Table:
    """A file's cells as trimmed text, null where missing, and the line on which each row starts."""

    cells: pl.DataFrame
    lines: Array

    def line(self, row: int) -> str:
        return f"line {self.lines[row]}"

    def require(self, names: list[str], option: str) -> None:
        for name in names:
            if name not in self.cells.columns:
                known = ", ".join(map(repr, self.cells.columns[:20]))
                raise ValueError(f"{option}: there is no column {name!r}. The file has {known}.")

    def numbers(self, name: str) -> pl.Series:
        """The column as numbers; any cell that is not one is an error."""
        text = _without(self.cells[name], _MISSING_NUMBER)
        values = text.cast(pl.Float64, strict=False)
        if values.null_count() > text.null_count():
            row = (values.is_null() & text.is_not_null()).arg_true()[0]
            raise ValueError(
                f"Column {name!r} has {text[row][:40]!r} in {self.line(row)}, which is not a plain "
                "number such as 1234.5. Correct it, or leave the column out with --ignore."
            )
        return values

    def labels(self, name: str) -> Array:
        """Whole numbers if they all are, so that 10 sorts after 9; otherwise text."""
        text = self.cells[name]
        values = text.cast(pl.Float64, strict=False)
        if values.null_count() == text.null_count() and (values % 1 == 0).all():
            if values.unique().sort().to_list() == [-1, 1]:
                raise ValueError(
                    f"Column {name!r} holds only -1 and 1, and -1 means an unknown class. "
                    "Rename that class, or leave unknown cells empty."
                )
            return values.fill_null(-1).cast(pl.Int64, strict=False).to_numpy()
        return text.to_numpy()

    def typed(self, name: str) -> pl.Series:
        """Numbers if most cells look like them, and then an odd cell is an error; else text."""
        text = _without(self.cells[name], _MISSING_NUMBER).drop_nulls()
        numeric = text.cast(pl.Float64, strict=False).is_not_null()
        if not numeric.all():
            numeric |= text.str.contains(f"^{LOOKS_NUMERIC.pattern}$")
        if 2 * numeric.sum() >= len(text):
            return self.numbers(name)
        lowered = self.cells[name].str.to_lowercase()
        return lowered if lowered.drop_nulls().is_in(["true", "false"]).all() else self.cells[name]


def _without(cells: pl.Series, spellings: tuple[str, ...]) -> pl.Series:
    return cells.set(cells.str.to_lowercase().is_in(spellings).fill_null(False), None)


def read(path: Path) -> Table:
    try:
        content = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise ValueError(f"{path} is not UTF-8 text. Save it as 'CSV UTF-8'.") from None
    body = re.sub(r"\A\s*\n", "", content)
    if not body.strip():
        raise ValueError(f"{path} is empty.")
    first_line = content[: len(content) - len(body)].count("\n") + 1
    header = body.partition("\n")[0]
    separator = max(_SEPARATORS, key=re.sub(r'"[^"]*"', "", header).count)
    try:
        raw = pl.read_csv(body.encode(), separator=separator, has_header=False, infer_schema=False)
    except pl.exceptions.PolarsError as error:
        raise ValueError(f"{path}: {_malformed(body, separator, first_line, error)}") from None
    heights = 1 + raw.select(pl.sum_horizontal(pl.all().str.count_matches("\n", literal=True)))
    lines = first_line + np.append(0, heights.to_series().to_numpy().cumsum())[1:-1]
    raw = raw.select(pl.all().str.strip_chars())
    names = [name or f"column {index + 1}" for index, name in enumerate(raw.row(0))]
    _check_header(path, names, raw[1:1000])
    raw = raw[1:].rename(dict(zip(raw.columns, names, strict=True)))
    columns = raw.get_columns()
    cells = pl.DataFrame([_without(c, _MISSING) for c in columns])
    filled = np.any([(c.fill_null("") != "").to_numpy() for c in columns], axis=0)
    if not filled.any():
        raise ValueError(f"{path} has a header but no rows.")
    if columns[-1].null_count() and (problem := _ragged(body, separator, first_line)):
        raise ValueError(f"{path}: {problem}")
    return Table(cells.filter(filled), lines[filled])


def _check_header(path: Path, names: list[str], rows: pl.DataFrame) -> None:
    """Numbers may be names, as years are, but not if the line is like those below it."""
    numbers = pl.Series(names).cast(pl.Float64, strict=False).to_list()
    counting = names == [str(index) for index in range(len(names))]  # as pandas writes them
    pairs = zip(names, numbers, rows.get_columns(), strict=True)
    alike = all(number is not None or name in cells for name, number, cells in pairs)
    if alike and not counting:
        raise ValueError(f"{path} starts with data. Add a first line with column names.")
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise ValueError(f"{path} has more than one column named {repeated[0]!r}. Rename one.")


def _ragged(body: str, separator: str, first_line: int) -> str | None:
    """Polars pads a short row, which would shift its cells into the wrong columns unseen."""
    reader = csv.reader(io.StringIO(body), delimiter=separator)
    try:
        width = len(next(reader))
        for row in reader:
            if len(row) != width and any(cell.strip() for cell in row):
                return (
                    f"line {first_line + reader.line_num - 1} has {len(row)} cells, but the header "
                    f"in line {first_line} has {width}. Each line needs one cell per column."
                )
    except csv.Error as error:
        return f"near line {first_line + reader.line_num - 1}: {error}."
    return None


def _malformed(body: str, separator: str, first_line: int, error: Exception) -> str:
    odd = (at for at, line in enumerate(body.split("\n"), first_line) if line.count('"') % 2)
    quotes = (f"line {at} has a stray quotation mark. Quote its cell, and double it." for at in odd)
    return _ragged(body, separator, first_line) or next(quotes, str(error).partition("\n")[0])
