"""The groups of options that commands share. Nothing heavy is imported, so that help is quick."""

import csv
from dataclasses import dataclass
from typing import Annotated, Literal

from cyclopts import Group, Parameter

_COLUMNS, _FILE = Group("Choosing columns", sort_key=2), Group("Reading the file", sort_key=3)


@Parameter(name="*", group=_COLUMNS)
@dataclass(frozen=True, kw_only=True)
class Choice:
    columns: str = ""
    """Use only these columns, separated by commas."""
    ignore: str = ""
    """Leave out these columns, separated by commas."""
    family: str = ""
    """Overrides the family that a column's values suggest, as in visits=poisson,year=gaussian.
    A bare name applies to all numeric columns, and leaves text out. The families are
    gaussian, student_t, categorical, bernoulli, poisson, multinomial, exponential and gamma."""
    weights: str = ""
    """A column that says how many times each row counts."""
    weight_type: Literal["frequency", "sampling"] | None = None
    """Whether those weights count repeats of each row, or are a survey's. By default, whole
    numbers that look like counts are repeats, and fractions are not."""


@Parameter(name="*", group=_FILE)
@dataclass(frozen=True, kw_only=True)
class Reading:
    sheet: str = ""
    """The sheet of a workbook. By default, the first that is not just a few notes."""
    header: int | None = None
    """The line that has the column names, or 0 if there is none. By default it is found."""
    decimal: Literal["point", "comma"] | None = None
    """The decimal mark, where the file does not settle it."""
    missing: Annotated[str, Parameter(allow_leading_hyphen=True)] = ""
    """More spellings of a missing cell, separated by commas, as in -999,unknown."""
    not_missing: Annotated[str, Parameter(allow_leading_hyphen=True)] = ""
    """Usual spellings of a missing cell that are values here, such as NA for Namibia, or 999."""
    keep_case: bool = False
    """Categories that differ only in letter case, such as Aa and aa, are different."""
    keep_rows: bool = False
    """Every row below the header is data, even one that looks like a header, a total or a note."""
    separator: str = ""
    """The character between cells, or tab. By default it is found."""
    encoding: str = ""
    """For text that is not UTF-8, UTF-16 or Windows-1252, as in cp1251 or shift_jis."""


def names(text: str) -> list[str]:
    """The items of an option that lists several. One with a comma goes in double quotes."""
    cells = next(csv.reader([" ".join(text.splitlines())], skipinitialspace=True))
    return list(dict.fromkeys(filter(None, map(str.strip, cells))))
