"""Reading a CSV file, and deciding which of its columns are numbers."""

import csv
import io
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from latentia.engine import Array

MISSING = ("", "na", "n/a", "#n/a", "nan", "null", "none", "?", ".", "-")
_SEPARATORS = ",;\t|"
_LOOKS_NUMERIC = r"^[-+−(]?[$€£]?\s?\d[\d.,'\s]*[%$€£]?\)?$"  # noqa: RUF001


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
        text = self.cells[name]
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
            return values.fill_null(-1).cast(pl.Int64, strict=False).to_numpy()
        return text.to_numpy()

    def reason_to_skip(self, name: str) -> str | None:
        """Why the column is not a measurement. A few odd cells are no reason: they are errors."""
        text = self.cells[name].drop_nulls()
        if text.is_empty():
            return "empty"
        values = text.cast(pl.Float64, strict=False)
        if values.null_count():
            numeric = values.is_not_null() | text.str.contains(_LOOKS_NUMERIC)
            return "text" if 2 * numeric.sum() < len(text) else None
        counting = len(text) > 10 and values[0] in (0, 1) and (values.diff() == 1).all()
        return "row numbers" if counting else None


def read(path: Path) -> Table:
    try:
        content = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise ValueError(f"{path} is not UTF-8 text. Save it as 'CSV UTF-8'.") from None
    body = content.lstrip("\n")
    if not body.strip():
        raise ValueError(f"{path} is empty.")
    first_line = len(content) - len(body) + 1
    header = body.partition("\n")[0]
    separator = max(_SEPARATORS, key=lambda mark: len(next(csv.reader([header], delimiter=mark))))
    try:
        raw = pl.read_csv(body.encode(), separator=separator, has_header=False, infer_schema=False)
    except pl.exceptions.PolarsError as error:
        raise ValueError(f"{path}: {_malformed(body, separator, first_line, error)}") from None
    heights = 1 + raw.select(pl.sum_horizontal(pl.all().str.count_matches("\n", literal=True)))
    lines = first_line + np.append(0, heights.to_series().to_numpy().cumsum())[1:-1]
    raw = raw.select(pl.all().str.strip_chars())
    names = [name or f"column {index + 1}" for index, name in enumerate(raw.row(0))]
    _check_header(path, names)
    raw = raw[1:].rename(dict(zip(raw.columns, names, strict=True)))
    columns = raw.get_columns()
    cells = pl.DataFrame([c.set(c.str.to_lowercase().is_in(MISSING), None) for c in columns])
    filled = np.any([(c.fill_null("") != "").to_numpy() for c in columns], axis=0)
    if not filled.any():
        raise ValueError(f"{path} has a header but no rows.")
    if columns[-1].null_count() and (problem := _ragged(body, separator, first_line)):
        raise ValueError(f"{path}: {problem}")
    return Table(cells.filter(filled), lines[filled])


def _check_header(path: Path, names: list[str]) -> None:
    if pl.Series(names).cast(pl.Float64, strict=False).null_count() == 0:
        counting = names == [str(index) for index in range(len(names))]  # as pandas writes them
        if not counting:
            raise ValueError(f"{path} starts with numbers. Add a first line with column names.")
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise ValueError(f"{path} has more than one column named {repeated[0]!r}. Rename one.")


def _ragged(body: str, separator: str, first_line: int) -> str | None:
    """Polars pads a short row, which would shift its cells into the wrong columns unseen."""
    reader = csv.reader(io.StringIO(body), delimiter=separator)
    width = len(next(reader))
    try:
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
    return _ragged(body, separator, first_line) or str(error).partition("\n")[0]
