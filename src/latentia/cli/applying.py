"""The work of `latentia predict`, and what `impute` shares with it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from latentia import saving
from latentia.cli import assigning, choosing, console, destinations, matching, read_options
from latentia.cli.options import Choice, Reading
from latentia.cli.tables import parts
from latentia.cli.tables.table import Table
from latentia.estimators.imputer import EMImputer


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
    known = read_options.load(source) if source else read_options.Habits()
    options, notes = known.added_to(options)
    with parts.opened(path, options, choice) as file:
        table = matching.checked(known.applied(file.sample), model, known.units)
        file = replace(file, sample=table)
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
