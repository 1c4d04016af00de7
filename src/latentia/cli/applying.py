"""The work of `latentia predict` and `latentia sample`."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from latentia import saving
from latentia.cli import assigning, choosing, console, destinations, estimating, habits, matching
from latentia.cli.options import Choice, Reading
from latentia.cli.tables import parts, writing
from latentia.cli.tables.table import Table
from latentia.estimators.imputer import EMImputer

MOST_SAMPLED_CELLS = 200_000_000


def load(path: Path) -> Any:
    model = saving.load(path)
    return model.mixture_ if isinstance(model, EMImputer) else model


@contextmanager
def opened_for(
    model: Any, source: Path | None, path: Path, options: Reading, sequence: str, choice: Choice
) -> Iterator[tuple[parts.File, str]]:
    """The file and its sequence column, if it has one: by default, the one in the model's fit."""
    if sequence and not assigning.is_hmm(model):
        raise ValueError("--sequence is for a hidden Markov model, and this is none.")
    known = habits.load(source) if source else habits.Habits()
    options, notes = known.added_to(options)
    with parts.opened(path, options, choice) as file:
        file = replace(file, sample=known.applied(file.sample))
        table = file.sample
        table.notes.extend(notes)
        if sequence:
            sequence = table.find(sequence, "--sequence")
        elif (fitted := getattr(model, "_sequence", None)) is not None:
            try:
                sequence = table.find(str(fitted), "")
            except ValueError:
                table.notes.append(f"There is no column {fitted!r}, so the rows are one sequence.")
        yield (file.between_sequences(sequence) if assigning.is_hmm(model) else file), sequence


def deliver_each(
    file: parts.File,
    task: str,
    work: Callable[[Table], Table],
    notes: Callable[[], list[str]],
    out: Path | None,
) -> None:
    """Write what `work` makes of each part. For a file in one part, the notes come first."""
    if not file.is_large:
        with console.library(), console.progress(task):
            result = work(file.sample)
        console.say(*dict.fromkeys(notes()))
        destinations.deliver([result], out)
        return
    shown = not destinations.is_terminal(out)  # a bar would garble the rows
    with console.library(), console.progress(task, shown) as track:
        destinations.deliver(map(work, track(file, file.n_rows)), out)
    console.say(*dict.fromkeys(notes()))


def predict(
    source: Path, path: Path, options: Reading, sequence: str, every: bool, out: Path | None
) -> None:
    destinations.check_table(out, [source, path])
    model = load(source)

    def assigned(table: Table) -> Table:
        used = table if assigning.is_hmm(model) and not sequence else table.without_blank_rows()
        arguments = {"sequence": choosing.sequence(used, sequence).to_numpy()} if sequence else {}
        with console.rows_named(used.line):
            X = matching.match(used, model, sequence).X
            return assigning.assigned(table, used, model, X, every, **arguments)

    with opened_for(model, source, path, options, sequence, Choice()) as (file, sequence):
        deliver_each(file, "Predicting", assigned, lambda: file.sample.notes, out)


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
    destinations.deliver([writing.extended(table, added)], out)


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
