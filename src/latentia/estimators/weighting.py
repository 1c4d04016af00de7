"""What `sample_weight` means: repeats of each row, or how the rows count against each other.

The estimates are the same either way, but the sample size is not. It decides the criteria, the
standard errors and the default shrinkage.
"""

from functools import partial

import numpy as np

from latentia.data.batch import Batch
from latentia.data.rows import Rows, count_rows, held, passes

WEIGHT_TYPES = ("frequency", "sampling")
_FEW = 5  # a table of counts has some this small, unless its cells are few
_CELLS_PER_ROW = 20  # in the grid of a histogram or a contingency table, with its empty cells


def read_as(rows: Rows, weight_type: str | None) -> tuple[Rows, bool]:
    """The rows, marked with the meaning of their weights, and whether that is unclear.

    Unclear weights are marked as sampling weights, which claim the smaller sample.
    """
    if weight_type is None and not _is_unclear(rows):
        return rows, False
    mark = partial(_marked, weight_type == "frequency")
    return mark(rows) if isinstance(rows, Batch) else rows.transformed(mark), weight_type is None


def _is_unclear(rows: Rows) -> bool:
    """Are the weights whole numbers that do not look like counts, as a survey's often are?"""
    if rows.total_weight == rows.shape[0] or count_rows(rows) != rows.total_weight:
        return False
    if min(passes(rows).collect(_least_weight)) <= _FEW:
        return False
    batch = held(rows)
    return batch is None or batch.timed or not _is_tabulated(batch)


def ask(reason: str) -> ValueError:
    return ValueError(
        f"The weights are whole numbers that do not look like counts, and their meaning decides "
        f"{reason}. Set weight_type='frequency' if each row was seen that many times, or "
        "weight_type='sampling' if they are survey weights."
    )


def _marked(repeats: bool, batch: Batch) -> Batch:
    return batch._replace(repeats=repeats)


def _least_weight(chunk: Batch) -> float:
    weights = chunk.row_weights()
    return float(weights.min(where=weights > 0, initial=np.inf))


def _is_tabulated(batch: Batch) -> bool:
    """Does each row stand for one cell of a grid that the rows fill well?"""
    X = np.column_stack([np.nan_to_num(batch.X), batch.row_labels()])
    log_cells = 0.0
    for levels in map(np.unique, X.T):
        log_cells += np.log1p(np.ptp(levels) / np.diff(levels).min(initial=np.inf))
    return log_cells <= np.log(_CELLS_PER_ROW * len(X)) and len(np.unique(X, axis=0)) == len(X)
