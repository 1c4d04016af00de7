"""Whether text spells dates, which are not fitted."""

import re
from collections.abc import Mapping
from datetime import datetime

from dateutil import parser

from latentia.estimators.inputs import LOOKS_NUMERIC

YEARS = range(1700, 2200)
SAMPLE_CELLS = 200
# A part that a cell leaves out is taken from the default, so it differs between these two.
_DEFAULTS = (datetime(2000, 1, 1), datetime(2004, 3, 3))
_NAMES = parser.parserinfo()


def are_spelled(counts: Mapping[str, int]) -> bool:
    """Whether nearly all of these cells, each with its count, are dates."""
    allowed = sum(counts.values()) / 5
    for cell, count in counts.items():
        if not _is_date(cell.strip()) and (allowed := allowed - count) < 0:
            return False
    return bool(counts)


def _is_date(cell: str) -> bool:
    """The parser makes a date of May, 1999 or 3-4. One has to say more than these do."""
    runs = re.findall(r"\d+", cell)
    if not runs or len(cell) > 60 or LOOKS_NUMERIC.fullmatch(cell):
        return False
    try:
        one, other = (parser.parse(cell, default=day, ignoretz=True) for day in _DEFAULTS)
    except (ValueError, ArithmeticError):
        return False
    if one.month != other.month or one.year not in YEARS:
        return False
    if any(map(_NAMES.month, re.findall(r"[A-Za-z]+", cell))):
        return True
    in_full = any(run.startswith(str(one.year)) for run in runs)
    return one.year == other.year and (in_full or (one.day == other.day and f"{one:%y}" in runs))
