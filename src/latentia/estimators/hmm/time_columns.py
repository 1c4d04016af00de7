"""Columns that count the time. States that were fitted to one would be mere periods."""

from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np

from latentia.engine import Array
from latentia.estimators.cells import Cells, cells
from latentia.estimators.hmm.sequences import Sequences
from latentia.estimators.sources import Part, Source

_FEWEST_STEPS, _CLOCK_STEPS = 20, 400
_CALENDAR = ("year", "quarter", "month", "week", "day", "date", "hour", "time")


class Ticks(NamedTuple):
    """The differences between a column's successive values within sequences."""

    n: int = 0
    least: float = np.inf
    most: float = -np.inf
    whole: bool = True

    @classmethod
    def of(cls, steps: Array) -> "Ticks":
        if not len(steps):
            return cls()
        return cls(len(steps), steps.min(), steps.max(), not (steps % 1).any())

    def join(self, other: "Ticks") -> "Ticks":
        ends = min(self.least, other.least), max(self.most, other.most)
        return Ticks(self.n + other.n, *ends, self.whole and other.whole)

    @property
    def count_time(self) -> bool:
        """It rises at each step, and is not a measurement of something that grows."""
        even = self.most - self.least < 1e-3 * self.least
        return self.n >= _FEWEST_STEPS and self.least > 0 and (self.whole or even)


def find(X: Any, table: Cells, given: Sequences) -> frozenset[Any]:
    """`table` has the cells of `X`, or some of them if that is a source."""
    names = [name for name, c in table.columns.items() if c is not None and c.dtype != object]
    if isinstance(X, Source):
        names = [
            name for name, ticks in X.first(partial(_in_part, names)).items() if ticks.least > 0
        ]
        parts = X.survey(partial(_in_part, names)) if names else []
    else:
        parts = [_in_cells(names, table, given.lengths, given.order)]
    return frozenset(n for n in names if reduce(Ticks.join, (p[n] for p in parts)).count_time)


def may_count_time(name: str, values: Array, given: Sequences) -> bool:
    """A wider rule than `find`'s, for a file from which nobody has picked the columns.

    The column rises at each step; or by one amount until it starts again, as a clock does; or it
    has a calendar's name and never falls.
    """
    steps = _steps(values, given.lengths, given.order, len(values))
    if (ticks := Ticks.of(steps)).n < _FEWEST_STEPS:
        return False
    first = steps[:_CLOCK_STEPS]
    clock = np.mean(first > 0) >= 0.9 and np.mean(np.isclose(first, np.median(first))) >= 0.75
    calendar = name.lower() in _CALENDAR and ticks.least >= 0 and ticks.most > 0
    return bool(ticks.least > 0 or clock or calendar)


def _in_part(names: list[Any], part: Part) -> dict[Any, Ticks]:
    return _in_cells(names, cells(part.X, names), part.roles["lengths"], None)


def _in_cells(
    names: list[Any], table: Cells, lengths: Array, order: Array | None
) -> dict[Any, Ticks]:
    return {name: _ticks(table.columns[name], lengths, order) for name in names}


def _ticks(values: Any, lengths: Array, order: Array | None) -> Ticks:
    if values is None or values.dtype == object:
        return Ticks(least=0)
    early = Ticks.of(_steps(values, lengths, order, 64))  # most columns fall at once
    return early if early.least <= 0 else Ticks.of(_steps(values, lengths, order, len(values)))


def _steps(values: Array, lengths: Array, order: Array | None, most: int) -> Array:
    """The known differences within sequences, among the first so many values."""
    own = values[:most] if order is None else values[order[:most]]
    steps, ends = np.diff(np.where(np.isinf(own), np.nan, own)), lengths[:most].cumsum() - 1
    steps[ends[ends < len(steps)]] = np.nan
    return steps[~np.isnan(steps)]
