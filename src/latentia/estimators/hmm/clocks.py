"""Columns that count the time. States that were fitted to one would be mere periods."""

from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np

from latentia.engine import Array
from latentia.estimators.cells import Cells, cells
from latentia.estimators.hmm.sequences import Sequences
from latentia.estimators.sources import Part, Source

_FEWEST_STEPS = 20


class Ticks(NamedTuple):
    """The differences between a column's successive values within sequences."""

    n: int = 0
    least: float = np.inf
    most: float = -np.inf
    whole: bool = True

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


def _in_part(names: list[Any], part: Part) -> dict[Any, Ticks]:
    return _in_cells(names, cells(part.X, names), part.roles["lengths"], None)


def _in_cells(
    names: list[Any], table: Cells, lengths: Array, order: Array | None
) -> dict[Any, Ticks]:
    ends = lengths.cumsum()[:-1] - 1
    return {name: _ticks(table.columns[name], ends, order) for name in names}


def _ticks(values: Any, ends: Array, order: Array | None) -> Ticks:
    if values is None or values.dtype == object:
        return Ticks(least=0)
    found = Ticks()
    for size in (64, len(values)):  # most columns fall at once
        own = values[:size] if order is None else values[order[:size]]
        steps = np.diff(np.where(np.isinf(own), np.nan, own))
        steps[ends[ends < len(steps)]] = np.nan
        if len(steps := steps[~np.isnan(steps)]):
            found = Ticks(len(steps), steps.min(), steps.max(), not (steps % 1).any())
        if found.least <= 0:
            break
    return found
