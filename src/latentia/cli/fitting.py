"""The work of `latentia fit`."""

import warnings
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from latentia import saving
from latentia.cli import assigning, choosing, console, destinations, estimating, results
from latentia.cli.options import Choice, Reading
from latentia.cli.tables import reading, writing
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
) -> None:
    if out is not None:
        destinations.check_folder(out, _FILES, path)
    if model.kind == "kmeans":
        choice = replace(choice, family="gaussian")
    with console.progress("Reading"):
        table = reading.read(path, options, keep_text=out is not None)
    in_time = model.kind == "hmm"
    used = table if in_time and not sequence else table.without_blank_rows()
    arguments: dict[str, Any] = {}
    with console.library(used) as messages:
        with console.progress("Reading"):
            chosen = choosing.choose(
                used, choice, in_time=in_time, labels=labels, sequence=sequence
            )
        notes = table.notes + chosen.notes
        if sequence:  # as a column, so that the saved model knows its name
            names = choosing.sequence(used, sequence)
            chosen, arguments["sequence"] = (
                chosen._replace(X=chosen.X.with_columns(names)),
                names.name,
            )
        if labels:
            arguments["labels"] = choosing.labels(used, labels)
            codes, classes = inputs.read_labels(arguments["labels"], len(chosen.X), "labels")
            notes.append(
                f"Labels: {len(classes)} classes; {np.sum(codes < 0)} rows are unlabelled."
            )
        fitted = estimating.fit(model, chosen, **arguments)
        if model.kind == "kmeans":
            _warn_of_units(chosen)
        console.say(*notes)
    if out is not None:
        from latentia import report  # matplotlib is slow to import

        with console.library(used), console.progress("Writing"):
            assigned = assigning.assigned(table, used, fitted, chosen.X, **arguments)
            page = report.html(
                fitted,
                chosen.X,
                title="Standard input" if path == reading.STANDARD_INPUT else path.name,
                left_out=chosen.left_out,
                notes=table.notes + messages,
                sample_weight=chosen.weights,
                row_name=used.line,
                **arguments,
            )
            _write(out, fitted, assigned, page)
    if not as_json:
        print(results.as_text(fitted, model.kind, chosen), flush=True)
    else:
        bic = None
        if model.kind != "kmeans":
            bic = fitted.bic(chosen.X, sample_weight=chosen.weights, **arguments)
        print(results.as_json(fitted, model.kind, chosen, bic, messages), flush=True)
    if out is not None:
        console.say(f"Wrote {', '.join(str(out / name) for name in _FILES)}")


def _write(folder: Path, fitted: Any, assigned: Table, page: str) -> None:
    """No file is replaced until all three are ready, so that they describe one fit."""
    folder.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        model, table, html = (stack.enter_context(replacing(folder / name)) for name in _FILES)
        saving.save(fitted, model)
        writing.write(assigned, table)
        html.write_text(page, encoding="utf-8", errors="backslashreplace")


def _warn_of_units(chosen: choosing.Chosen) -> None:
    variances = np.nan_to_num(chosen.X.var().to_numpy()[0])
    if len(variances) > 1 and variances.max() > 0.95 * variances.sum():
        warnings.warn(
            f"Column {chosen.X.columns[variances.argmax()]!r} has over 95% of the variance, so it "
            "all but decides the clusters. Unlike k-means, a mixture does not depend on units.",
            inputs.DataWarning,
            stacklevel=1,
        )
