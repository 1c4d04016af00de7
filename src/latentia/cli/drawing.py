"""The work of `latentia sample`."""

import math
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from latentia.cli import applying, assigning, console, destinations, estimating, read_options
from latentia.cli.options import Reading
from latentia.cli.tables import writing
from latentia.cli.tables.delimited import Dialect
from latentia.cli.tables.table import Table

MOST_SAMPLED_CELLS = 200_000_000
_MOST_DECIMALS = 12


def run(source: Path, count: int, seed: int, out: Path | None) -> None:
    destinations.check_table(out, [source])
    model = applying.load(source)
    if not hasattr(model, "sample"):
        raise ValueError(f"A {type(model).__name__} has no distribution to draw rows from.")
    most = MOST_SAMPLED_CELLS // model.n_features_in_
    if not 0 < count <= most:
        raise ValueError(f"-n must be from 1 to {most:,} for this model, not {count}.")
    with console.library(), console.progress("Drawing"):
        rows, groups = model.sample(count, random_state=estimating.checked_seed(seed))
    cells, known = _frame(rows, model, _decimals(source, model)), read_options.load(source)
    lines, blank = np.arange(count), np.zeros(count, bool)
    dialect = Dialect(";", mark=",") if known.mark == "," else Dialect()
    table = Table(cells, cells.columns, lines, blank, Reading(), dialect=dialect, has_types=True)
    added = [pl.Series(assigning.group_name(model), groups), *assigning.class_column(model, groups)]
    destinations.deliver([writing.extended(table, added)], out)


def _frame(rows: Any, model: Any, decimals: dict[str, int]) -> pl.DataFrame:
    """Drawn rows, which are an array or any kind of data frame, with counts as whole numbers."""
    if isinstance(rows, np.ndarray):
        names = getattr(model, "feature_names_in_", range(rows.shape[1]))
        drawn = dict(zip(getattr(model, "families_", names), rows.T, strict=True))
    else:
        drawn = {name: np.asarray(rows[name]) for name in rows.columns}
    columns = []
    for name, values in drawn.items():
        column = pl.Series(
            str(name), values.tolist() if values.dtype == object else values, strict=False
        )
        if column.name in decimals:
            column = column.round(decimals[column.name]) + 0.0  # which turns -0 into 0
        whole = column.dtype.is_float() and ((column % 1 == 0) & (column.abs() < 2**53)).all()
        columns.append(column.cast(pl.Int64) if whole else column)
    return pl.DataFrame(columns)


def _decimals(source: Path, model: Any) -> dict[str, int]:
    """As the fit's rows were recorded; but rounding must not break an exact sum, or give a 0."""
    columns = read_options.document(source).get("columns", [])
    summed = [name for column in columns for name in column.get("equals", {}).get("columns", [])]
    found = {}
    for column in columns:
        name, step = column["name"], column.get("resolution")
        if step and isinstance(name, str | int) and name not in summed:
            places = max(math.ceil(-math.log10(step) - 1e-6), 0)
            family = getattr(model, "families_", {}).get(name, "gaussian")
            if places < _MOST_DECIMALS and family in ("gaussian", "student_t"):
                found[str(name)] = places
    return found
