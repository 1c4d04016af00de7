"""The work of `latentia fit`."""

import warnings
from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from latentia import saving
from latentia.cli import (
    assigning,
    choosing,
    console,
    dask,
    destinations,
    estimating,
    gathering,
    read_options,
    results,
)
from latentia.cli.options import Choice, Reading
from latentia.cli.tables import parts, reading, writing
from latentia.cli.tables.table import Table
from latentia.estimators import inputs
from latentia.saving.files import replacing

_FILES = ("model.json", "assignments.csv", "report.html")


def run(
    path: Path,
    options: Reading,
    choice: Choice,
    model: estimating.Model,
    *,
    labels: str,
    sequence: str,
    out: Path | None,
    as_json: bool,
    errors: bool,
    checkpoint: Path | None,
    scheduler: str,
) -> None:
    if out is not None:
        destinations.check_folder(out, _FILES, path)
    if checkpoint is not None:
        destinations.check_checkpoint(checkpoint, path)
    if model.kind == "kmeans":
        choice = replace(choice, family="gaussian")
    with ExitStack() as stack:
        client = stack.enter_context(dask.connected(scheduler)) if scheduler else None
        file = stack.enter_context(parts.opened(path, options, choice, keep_text=out is not None))
        with console.library() as messages:
            in_time = model.kind == "hmm"
            rows = stack.enter_context(gathering.gathered(file, choice, in_time, labels, sequence))
            work = partial(_fit, model, checkpoint, errors)
            fitted, measured = work(rows) if client is None else dask.run(work, rows, client)
            if model.kind == "kmeans":
                _warn_of_units(rows)
            console.say(*dict.fromkeys(file.sample.notes), *rows.notes)
        if as_json:
            text = results.as_json(fitted, model.kind, rows, messages, measured)
        else:  # before the report, which has standard errors of its own
            text = results.as_text(fitted, model.kind, rows)
        if out is not None:
            with console.library(), console.progress("Writing") as track:
                title = "Standard input" if path == reading.STANDARD_INPUT else path.name
                page = _report(fitted, rows, title, [*dict.fromkeys(file.sample.notes), *messages])
                whole = file.between_sequences(rows.sequence) if in_time else file
                assigned = (_assigned(fitted, rows, part) for part in track(whole, file.n_rows))
                _write(out, fitted, read_options.of(file.sample, rows.chosen.X), assigned, page)
    print(text, flush=True)
    if out is not None:
        console.say(f"Wrote {', '.join(str(out / name) for name in _FILES)}")


def _fit(
    model: estimating.Model, checkpoint: Path | None, errors: bool, rows: gathering.Rows
) -> tuple[Any, dict[str, Any]]:
    with console.rows_named(rows.line):
        fitted = estimating.fit(model, rows, checkpoint)
        return fitted, {"standard_errors": _errors(fitted, rows)} if errors else {}


def _errors(fitted: Any, rows: gathering.Rows) -> list[dict[str, Any]] | None:
    """The summary then has them too. A fit that has none is still worth showing and saving."""
    try:
        with console.progress("Standard errors"):
            return fitted.standard_errors(rows.X, **rows.roles).table().to_dicts()
    except ValueError as error:
        warnings.warn(f"There are no standard errors. {error}", stacklevel=1)
        return None


def _report(fitted: Any, rows: gathering.Rows, title: str, notes: list[str]) -> str:
    from latentia import report  # matplotlib is slow to import

    shown = rows.shown
    if (size := len(shown.X)) < rows.n_rows:
        which = f"the first {size:,}" if rows.in_time else f"a random sample of {size:,}"
        notes = [
            f"The model was fitted to all {rows.n_rows:,} rows. The counts, plots and listed rows "
            f"on this page are from {which} of them.",
            *notes,
        ]
    single = rows.in_time and not rows.sequence
    return report.html(
        fitted,
        shown.X,
        title=title,
        left_out=rows.chosen.left_out,
        notes=notes,
        time=choosing.times(rows.shown_table, rows.chosen.left_out) if single else None,
        row_name=shown.line,
        **shown.roles,
    )


def _assigned(fitted: Any, rows: gathering.Rows, part: Table) -> Table:
    own = rows.piece(part)
    arguments = {role: values for role, values in own.roles.items() if role != "sample_weight"}
    with console.rows_named(own.line):
        return assigning.assigned(part, rows.used(part), fitted, own.X, **arguments)


def _write(
    folder: Path, fitted: Any, known: read_options.Habits, assigned: Iterable[Table], page: str
) -> None:
    """No file is replaced until all three are ready, so that they describe one fit."""
    with destinations.making(folder), ExitStack() as stack:
        model, table, html = (stack.enter_context(replacing(folder / name)) for name in _FILES)
        saving.save(fitted, model)
        known.save(model)
        writing.write(assigned, table)
        html.write_text(page, encoding="utf-8", errors="backslashreplace")


def _warn_of_units(rows: gathering.Rows) -> None:
    variances = np.nan_to_num(rows.shown.X.var().to_numpy()[0])
    if len(variances) > 1 and variances.max() > 0.95 * variances.sum():
        warnings.warn(
            f"Column {rows.shown.X.columns[variances.argmax()]!r} has over 95% of the variance, so "
            "it all but decides the clusters. Unlike k-means, a mixture does not depend on units.",
            inputs.DataWarning,
            stacklevel=1,
        )
