"""From a file to what an estimator's `fit` takes: a frame or, if it is large, a source."""

import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from typing import IO, Any, NamedTuple

import numpy as np
import polars as pl

from latentia.cli import choosing, console
from latentia.cli.options import Choice
from latentia.cli.tables.parts import File
from latentia.cli.tables.table import Table, joined
from latentia.data import disk
from latentia.estimators import inputs
from latentia.estimators.sources.local import Local

SHOWN_CELLS = 1_000_000  # of a large file, for the report
_LINE = "<latentia line>"
_ROLES = {"sample_weight": "<latentia weights>", "labels": "<latentia labels>"}


class Piece(NamedTuple):
    """Rows in memory, with their weights, labels and sequence as the estimators' arguments."""

    X: pl.DataFrame
    roles: dict[str, Any]
    line: Callable[[int], str]

    def frame(self) -> pl.DataFrame:
        """With a column for each role."""
        columns = []
        for role, name in _ROLES.items():
            if (values := self.roles.get(role)) is not None:
                text = values.dtype == object
                columns.append(
                    pl.Series(name, values.tolist(), pl.String) if text else pl.Series(name, values)
                )
        return self.X.with_columns(columns)


class Spool:
    """Frames in a temporary file. It has no name, so it goes even if the process is killed."""

    def __init__(self, file: IO[bytes], unit: str) -> None:
        self.file, self.unit = file, unit
        self.ends, self.firsts = [0], [0]  # in bytes, and in rows

    def add(self, frame: pl.DataFrame, lines: Any) -> None:
        content = frame.with_columns(pl.Series(_LINE, lines)).write_ipc(None).getbuffer()
        disk.write(self.file, content)
        self.ends.append(self.ends[-1] + len(content))
        self.firsts.append(self.firsts[-1] + len(frame))

    def read(self, number: int) -> pl.DataFrame:
        self.file.seek(self.ends[number])
        return pl.read_ipc(self.file.read(self.ends[number + 1] - self.ends[number]))

    def line(self, row: int) -> str:
        number = int(np.searchsorted(self.firsts, row, "right")) - 1
        return f"{self.unit} {self.read(number)[_LINE][int(row) - self.firsts[number]]}"

    def frames(self, size: int = 0) -> Iterator[pl.DataFrame]:
        """For a source, in the sizes in which they were added."""
        return (self.read(number).drop(_LINE) for number in range(len(self.ends) - 1))


@dataclass
class Rows:
    """`X` and `roles` are the arguments of a fit. `shown` is all rows, or of many a sample."""

    chosen: choosing.Chosen
    in_time: bool
    taken: dict[str, str]  # the file's column for each role
    X: Any = None
    roles: dict[str, Any] = field(default_factory=dict)
    line: Callable[[int], str] = str
    n_rows: int = 0
    n_unlabelled: int = 0
    classes: set[Any] = field(default_factory=set)
    has_holes: bool = False
    shown: Piece = field(default_factory=lambda: Piece(pl.DataFrame(), {}, str))
    shown_table: Any = None  # the same rows, with all their columns

    @property
    def sequence(self) -> str:
        return self.taken.get("sequence", "")

    @property
    def n_classes(self) -> int:
        return len(self.classes)

    @property
    def notes(self) -> list[str]:
        labels = f"Labels: {self.n_classes} classes; {self.n_unlabelled} rows are unlabelled."
        return self.chosen.notes + [labels] * ("labels" in self.taken)

    def used(self, table: Table) -> Table:
        return _used(table, self.in_time, self.sequence)

    def piece(self, table: Table) -> Piece:
        """The chosen columns of a part, or of the whole table that they were chosen from."""
        used, X, weights = self.used(table), self.chosen.X, self.chosen.weights
        if table.context is not None:
            X = pl.DataFrame([used.like(name, kind).alias(name) for name, kind in X.schema.items()])
            if weights is not None:
                weights = used.numbers(self.taken["weights"]).to_numpy()
        roles: dict[str, Any] = {} if weights is None else {"sample_weight": weights}
        if self.sequence:  # as a column, so that the saved model knows its name
            X = X.with_columns(choosing.sequence(used, self.sequence))
            roles["sequence"] = self.sequence
        if "labels" in self.taken:
            roles["labels"] = choosing.labels(used, self.taken["labels"])
        return Piece(X, roles, used.line)

    def count(self, piece: Piece) -> None:
        self.n_rows += len(piece.X)
        self.has_holes |= any(column.has_nulls() for column in piece.X)
        if "labels" in piece.roles:
            codes, classes = inputs.read_labels(piece.roles["labels"], len(piece.X), "labels")
            self.n_unlabelled += int(np.sum(codes < 0))
            self.classes.update(classes.tolist())

    def from_source(self, make: Callable[..., Any], parts: Any) -> "Rows":
        """With `X` a source of this kind, whose parts have a column for each role."""
        names = {role: name for role, name in _ROLES.items() if role in self.shown.roles}
        X = make(parts, {}, tuple(names.values()))
        return replace(self, X=X, roles=self.shown.roles | names)


@contextmanager
def gathered(
    file: File, choice: Choice, in_time: bool = False, labels: str = "", sequence: str = ""
) -> Iterator[Rows]:
    sample = file.sample
    used = _used(sample, in_time, sequence)
    with tempfile.TemporaryFile(buffering=0) as temporary:
        with console.rows_named(used.line), console.progress("Reading") as track:
            chosen = choosing.choose(
                used, choice, in_time=in_time, labels=labels, sequence=sequence
            )
            asked = {"weights": choice.weights, "labels": labels, "sequence": sequence}
            taken = {role: used.find(name, f"--{role}") for role, name in asked.items() if name}
            rows = Rows(chosen, in_time, taken)
            if file.is_large:
                spool = Spool(temporary, sample.unit)
                rows = _spooled(rows, track(file, file.n_rows), file.n_rows, spool)
            else:
                rows.X, rows.roles, rows.line = rows.shown = rows.piece(sample)
                rows.shown_table = used
                rows.count(rows.shown)
        yield rows


def _used(table: Table, in_time: bool, sequence: str) -> Table:
    """A blank row is a gap in a single sequence, and nothing elsewhere."""
    return table if in_time and not sequence else table.without_blank_rows()


def _spooled(rows: Rows, parts: Iterator[Table], n_rows: int, spool: Spool) -> Rows:
    rng, shown = np.random.default_rng(0), []
    for part in parts:
        size = max(SHOWN_CELLS // part.cells.width, 1000)
        used, piece, first = rows.used(part), rows.piece(part), rows.n_rows
        with console.rows_named(piece.line):
            rows.count(piece)
        spool.add(piece.frame(), used.lines)
        keys = (
            first + np.arange(len(piece.X)) if rows.in_time else rng.random(len(piece.X)) * n_rows
        )
        shown.append(used.rows(keys < size).detached())
    rows.shown_table = joined(shown)
    rows.shown, rows.line = rows.piece(rows.shown_table), spool.line
    shape = rows.n_rows, piece.frame().width
    return rows.from_source(partial(Local, shape=shape), spool)
