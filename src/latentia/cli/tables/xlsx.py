"""What the reader of workbooks does not tell of an xlsx sheet: its extent, and its percentages."""

import io
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

_SMALL_BYTES = 50_000  # such a file takes no time to go through
_LITERAL = re.compile(r'"[^"]*"|[\\_*].')  # a sign that is only shown does not scale the number


class Book:
    def __init__(self, content: bytes) -> None:
        from openpyxl import load_workbook  # slow to import, and other formats do without it

        self.is_small = len(content) < _SMALL_BYTES
        with _reading():
            self.book: Any = load_workbook(
                io.BytesIO(content), read_only=True, data_only=True, keep_links=False
            )

    def extent(self, name: str, most_cells: int) -> tuple[int, int]:
        """The rows and columns that a sheet spans; no more than it declares, if that is few."""
        with _reading():
            sheet = self.book[name]
            height, width = sheet.max_row or 0, sheet.max_column or 0
            if height * width <= most_cells and not self.is_small:
                return height, width
            height = width = 0
            for cell in self._cells(name):  # what is declared includes formatted empty cells
                height, width = max(height, cell.row), max(width, cell.column)
        return height, width

    def percentages(self, name: str) -> list[tuple[int, int]]:
        """The row and column, from 0, of each number that is shown as a percentage."""
        from openpyxl.styles.numbers import BUILTIN_FORMATS

        # Going through the cells is slow, and openpyxl has no public list of the formats in use.
        forms = [BUILTIN_FORMATS.get(style.numFmtId, "") for style in self.book._cell_styles]
        scaled = {f for f in [*forms, *self.book._number_formats] if "%" in _LITERAL.sub("", f)}
        with _reading():
            return [
                (cell.row - 1, cell.column - 1)
                for cell in (self._cells(name) if scaled else ())
                if cell.data_type == "n" and cell.number_format in scaled
            ]

    def _cells(self, name: str) -> Iterator[Any]:
        sheet = self.book[name]
        sheet.reset_dimensions()
        return (cell for row in sheet.iter_rows() for cell in row if cell.value is not None)


@contextmanager
def _reading() -> Iterator[None]:
    try:
        with warnings.catch_warnings(action="ignore"):  # of features that it would not save
            yield
    except MemoryError:
        raise
    except Exception as error:  # openpyxl has no error of its own for a damaged file
        raise ValueError(f"it cannot be read as a workbook: {error}") from None
