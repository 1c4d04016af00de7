"""Whether a column holds dates, which are not fitted."""

import re
from collections import Counter
from datetime import datetime
from typing import Any

import polars as pl
from dateutil import parser

from latentia.cli.tables import notation

_YEARS = range(1700, 2200)
_SAMPLE_CELLS = 200
# A part that a cell leaves out is taken from the default, so it differs between these two.
_DEFAULTS = (datetime(2000, 1, 1), datetime(2004, 3, 3))
_NAMES = parser.parserinfo()


def are_spelled(column: pl.Series) -> bool:
    """Whether nearly all of the first cells are dates in words or with separators."""
    if column.dtype not in (pl.String, pl.Categorical, pl.Enum):
        return False
    cells = map(str.strip, column.drop_nulls()[:_SAMPLE_CELLS].to_list())
    counts = Counter(cell for cell in cells if not notation.is_missing(cell))
    allowed = counts.total() / 5
    for cell, count in counts.items():
        if not _is_date(cell) and (allowed := allowed - count) < 0:
            return False
    return bool(counts)


def are_digits(column: pl.Series) -> bool:
    """Whether every number is a date such as 20230105, as few numbers of eight digits are."""
    if not column.dtype.is_numeric():
        return False
    ends: Any = (column.min(), column.max())
    if not all(end // 10_000 in _YEARS for end in ends):
        return False
    days = column.drop_nulls().unique().cast(pl.String).str.strip_suffix(".0")
    return not days.str.to_date("%Y%m%d", strict=False).has_nulls()


def _is_date(cell: str) -> bool:
    """The parser makes a date of May, 1999 or 3-4. One has to say more than these do."""
    runs = re.findall(r"\d+", cell)
    if not runs or len(cell) > 60 or notation.is_number(cell):
        return False
    try:
        one, other = (parser.parse(cell, default=day, ignoretz=True) for day in _DEFAULTS)
    except (ValueError, ArithmeticError):
        return False
    if one.month != other.month or one.year not in _YEARS:
        return False
    if any(map(_NAMES.month, re.findall(r"[A-Za-z]+", cell))):
        return True
    in_full = any(run.startswith(str(one.year)) for run in runs)
    return one.year == other.year and (in_full or (one.day == other.day and f"{one:%y}" in runs))
