"""Why a component makes a fit degenerate."""

from enum import IntEnum


class Flaw(IntEnum):
    NONE = 0
    SPURIOUS = 1  # a handful of rows that chance would explain
    COLLAPSED = 2  # narrower than the data can show
    TOO_FEW_ROWS = 3  # fewer than its parameters need
