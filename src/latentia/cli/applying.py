"""The work of `latentia predict` and `latentia sample`."""

from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from latentia import saving
from latentia.cli import assigning, choosing, console, destinations, estimating, matching
from latentia.cli.options import Reading
from latentia.cli.tables import reading, writing
from latentia.cli.tables.table import Table
from latentia.estimators.imputer import EMImputer

MOST_SAMPLED_CELLS = 200_000_000


def load(path: Path) -> Any:
    model = saving.load(path)
    return model.mixture_ if isinstance(model, EMImputer) else model


def read_for(model: Any, path: Path, options: Reading, sequence: str) -> tuple[Table, str]:
    """The table and its sequence column, if it has one: by default, the one in the model's fit."""
    if sequence and not assigning.is_hmm(model):
        raise ValueError("--sequence is for a hidden Markov model, and this is none.")
    with console.progress("Reading"):
        table = reading.read(path, options)
    if sequence:
        return table, table.find(sequence, "--sequence")
    if (fitted := getattr(model, "_sequence", None)) is not None:
        try:
            return table, table.find(str(fitted), "")
        except ValueError:
            table.notes.append(f"There is no column {fitted!r}, so the rows are one sequence.")
    return table, ""


def predict(
    source: Path, path: Path, options: Reading, sequence: str, every: bool, out: Path | None
) -> None:
    destinations.check_table(out, [source, path])
    model = load(source)
    table, sequence = read_for(model, path, options, sequence)
    used = table if assigning.is_hmm(model) and not sequence else table.without_blank_rows()
    with console.library(used), console.progress("Predicting"):
        arguments = {"sequence": choosing.sequence(used, sequence).to_numpy()} if sequence else {}
        X = matching.match(used, model, sequence).X
        result = assigning.assigned(table, used, model, X, every, **arguments)
    console.say(*table.notes)
    destinations.deliver(result, out)


def sample(source: Path, count: int, seed: int, out: Path | None) -> None:
    destinations.check_table(out, [source])
    model = load(source)
    if not hasattr(model, "sample"):
        raise ValueError(f"A {type(model).__name__} has no distribution to draw rows from.")
    most = MOST_SAMPLED_CELLS // model.n_features_in_
    if not 0 < count <= most:
        raise ValueError(f"-n must be from 1 to {most:,} for this model, not {count}.")
    with console.library(), console.progress("Drawing"):
        rows, groups = model.sample(count, random_state=estimating.checked_seed(seed))
    cells = _frame(rows, model)
    lines, blank = np.arange(count), np.zeros(count, bool)
    table = Table(cells, cells.columns, lines, blank, Reading(), has_types=True)
    added = [pl.Series(assigning.group_name(model), groups), *assigning.class_column(model, groups)]
    destinations.deliver(writing.extended(table, added), out)


def _frame(rows: Any, model: Any) -> pl.DataFrame:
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
        whole = column.dtype.is_float() and ((column % 1 == 0) & (column.abs() < 2**53)).all()
        columns.append(column.cast(pl.Int64) if whole else column)
    return pl.DataFrame(columns)
