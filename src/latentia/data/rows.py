"""All the rows of a table, wherever they live: one batch in memory or on disk, or Dask's parts."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from latentia.data import disk
from latentia.data.batch import Batch
from latentia.data.dask import Partitioned
from latentia.data.memory import InMemory
from latentia.data.row_counts import Census

Rows: TypeAlias = Batch | Partitioned
Passes: TypeAlias = InMemory | Partitioned


def passes(rows: Rows, row_cost: float = 1, n_threads: int | None = 1) -> Passes:
    """The executor for these rows. The defaults suit a quick look at each."""
    if isinstance(rows, Partitioned):
        return rows.costing(row_cost)
    return InMemory(rows, row_cost, n_threads)


def held(rows: Rows) -> Batch | None:
    """The batch, if it is in memory: only then is there room for something of each row's."""
    return rows if isinstance(rows, Batch) and not rows.mapped else None


def transform(rows: Rows, fn: Callable[[Batch], Batch]) -> Rows:
    """The rows after `fn`, which keeps their number, stored as they were."""
    if isinstance(rows, Partitioned):
        return rows.transformed(fn)
    if not rows.mapped:
        return fn(rows)
    return disk.spill(map(fn, InMemory(rows, 1).chunks), rows.X)._replace(repeats=rows.repeats)


def coarsened(rows: Rows) -> Rows:
    """As `Batch.coarsened`, for rows in one place."""
    return rows.coarsened() if isinstance(rows, Batch) else rows


def count_rows(rows: Rows) -> float:
    """How many rows they are worth as evidence."""
    if isinstance(rows, Partitioned):
        return float(rows.census.worth[0])
    if rows.weights is None:
        return rows.total_weight
    return float(passes(rows).sum(Census.of).worth[0])


def offsets(data: Passes) -> list[int]:
    """The number of each chunk's first row."""
    return np.cumsum([0, *data.sizes[:-1]]).tolist()
