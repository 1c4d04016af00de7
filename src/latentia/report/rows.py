"""The tables of rows: the least certain, and the missing cells."""

from collections.abc import Callable
from typing import Any

import numpy as np

from latentia.plot.marginals import Column, column_label
from latentia.plot.rows import Rows
from latentia.plot.view import View
from latentia.report.words import percent

_MOST_ROWS = 12
_MOST_COLUMNS = 8
_MOST_INCOMPLETE = 30
_SURE = {"mixture": 0.9, "hmm": 0.9, "kmeans": 1 / 3}
_CELLS_AT_ONCE = 1 << 20


def certainty(view: View, rows: Rows, row_name: Callable[[int], str]) -> dict[str, Any] | None:
    if view.k == 1 and not view.noise:
        return None
    counted = rows.counted
    sureness = rows.certainty[counted]
    share = np.average(sureness >= _SURE[view.kind], weights=rows.batch.row_weights()[counted])
    # A row with no values is uncertain for no interesting reason, and there may be many.
    counted = counted[_holes_by_row(rows)[counted] < len(rows.names)]
    sureness = rows.certainty[counted]
    if len(counted) > _MOST_ROWS:
        near = np.flatnonzero(sureness <= np.partition(sureness, _MOST_ROWS)[_MOST_ROWS])
        counted, sureness = counted[near], sureness[near]
    order = np.argsort(sureness, kind="stable")[:_MOST_ROWS]
    least = counted[order[sureness[order] < 0.9995]]
    ranked = sorted(view.features, key=lambda feature: -feature.separation)
    telling = list(dict.fromkeys(feature.column for feature in ranked))[:_MOST_COLUMNS]
    columns = [column for column in view.columns.values() if column in telling]
    names, listed = [*view.names, "noise"], []
    for row, scores in zip(least.tolist(), rows.scores(least) if len(least) else (), strict=True):
        distances = view.kind == "kmeans"
        rivals = [
            {
                "number": k if k < view.k else -1,
                "name": names[k],
                "score": f"{scores[k]:.4g}" if distances else percent(scores[k]),
            }
            for k in np.argsort(scores if distances else -scores, kind="stable")[:2].tolist()
        ]
        cells = [_cell(column, rows.values(column)[row]) for column in columns]
        listed.append({"name": str(row_name(row)), "rivals": rivals, "cells": cells})
    return {"sure": share, "columns": columns, "rows": listed}


def missing(rows: Rows) -> dict[str, Any]:
    by_row, by_column = _holes_by_row(rows), np.zeros(len(rows.names), int)
    for block in _holes(rows):
        by_column += np.count_nonzero(block, axis=0)
    worst = np.argsort(-by_column, kind="stable")[: np.count_nonzero(by_column)]
    return {
        "cells": by_column.sum(),
        "share": by_column.sum() / rows.batch.X.size,
        "incomplete_rows": np.count_nonzero(by_row),
        "empty_rows": np.count_nonzero(by_row == len(rows.names)),
        "columns": [
            (column_label(rows.names[j]), by_column[j], by_column[j] / len(rows))
            for j in worst[:_MOST_INCOMPLETE]
        ],
        "hidden_columns": max(len(worst) - _MOST_INCOMPLETE, 0),
    }


def _holes(rows: Rows) -> Any:
    X, step = rows.batch.X, max(_CELLS_AT_ONCE // len(rows.names), 1)
    return (np.isnan(X[at : at + step]) for at in range(0, len(X) * rows.batch.has_holes, step))


def _holes_by_row(rows: Rows) -> Any:
    counts = [np.count_nonzero(block, axis=1) for block in _holes(rows)]
    return np.concatenate(counts) if counts else np.zeros(len(rows), int)


def _cell(column: Column, value: float) -> str | None:
    if np.isnan(value):
        return None
    if column.categories is not None and value < len(column.categories):
        return str(column.categories[int(value)])
    whole_digits = len(str(int(min(abs(value), 1e14))))
    return f"{value:.{max(whole_digits, 6)}g}"
