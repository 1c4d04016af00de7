"""Whether a column holds dates, which are not fitted."""

from collections import Counter
from typing import Any

import polars as pl

from latentia.cli.tables import notation
from latentia.estimators import dates


def are_spelled(column: pl.Series) -> bool:
    """Whether nearly all of the first cells are dates in words or with separators."""
    if column.dtype not in (pl.String, pl.Categorical, pl.Enum):
        return False
    cells = map(str.strip, column.drop_nulls()[: dates.SAMPLE_CELLS].to_list())
    return dates.are_spelled(Counter(cell for cell in cells if not notation.is_missing(cell)))


def are_digits(column: pl.Series) -> bool:
    """Whether every number is a date such as 20230105, as few numbers of eight digits are."""
    if not column.dtype.is_numeric():
        return False
    ends: Any = (column.min(), column.max())
    if not all(end // 10_000 in dates.YEARS for end in ends):
        return False
    days = column.drop_nulls().unique().cast(pl.String).str.strip_suffix(".0")
    return not days.str.to_date("%Y%m%d", strict=False).has_nulls()
