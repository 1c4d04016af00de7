"""A file as parts: a small one is a single part, and a large one is read again for each pass."""

import gzip
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Self

import numpy as np
import polars as pl

from latentia.cli import console
from latentia.cli.options import Choice, Reading
from latentia.cli.tables import blocks, reading
from latentia.cli.tables.survey import survey
from latentia.cli.tables.table import Table, joined
from latentia.estimators import planning
from latentia.estimators.sources.parquet import Parquet

LARGE_BYTES = 200 << 20  # a file of more is read in parts
_CELL_BYTES = 16  # what a cell of Parquet or .npy counts for, however tightly it is stored
_MOST_VALUES = 200  # well above the number of categories that a column gets unasked

Reader = Callable[[], Iterator[Table]]


@dataclass(frozen=True)
class File:
    """`sample` is the whole of a small file, and for a large one the rows that stand for it."""

    sample: Table
    n_rows: int
    read: Reader | None = None

    @property
    def is_large(self) -> bool:
        return self.read is not None

    def __iter__(self) -> Iterator[Table]:
        sample = self.sample
        if self.read is None:
            yield sample
            return
        for part in self.read():
            yield replace(part, context=sample, options=sample.options, notes=sample.notes)

    def between_sequences(self, column: str) -> Self:
        """With no part that ends inside a sequence. Without a column, all rows are one."""
        if self.read is None:
            return self
        return replace(self, read=partial(_whole_sequences, self.read, column))


@contextmanager
def opened(path: Path, options: Reading, choice: Choice, keep_text: bool = True) -> Iterator[File]:
    with ExitStack() as stack:
        with console.progress("Reading"):
            source: Any = path
            if path == reading.STANDARD_INPUT:
                source = sys.stdin.buffer
            elif not path.is_dir():
                source = stack.enter_context(path.open("rb"))
            with reading.blaming(path):
                found = _find(source, path, options, keep_text, stack)
                if isinstance(found, Table):
                    file = File(found, len(found.cells))
                else:
                    asked = "categorical" in choice.family.lower()
                    most = planning.MOST_CATEGORIES + 1 if asked else _MOST_VALUES
                    file = File(*survey(found(), most), partial(_filled, found, path))
        yield file


def _find(
    source: Any, path: Path, options: Reading, keep_text: bool, stack: ExitStack
) -> Table | Reader:
    """The table, or the way to read its parts."""
    if isinstance(source, Path):
        return _from_scan(Parquet(source), options)
    head = source.read(100)
    if head.startswith(reading.GZIP):
        source = gzip.GzipFile(fileobj=_stored(head, source, stack), mode="rb")
        head = source.read(100)
    elif path != reading.STANDARD_INPUT and path.is_file():
        return _from_file(head, path, options, keep_text)
    # A stream cannot be read twice, so a large one is copied.
    head += source.read(LARGE_BYTES)
    if len(head) <= LARGE_BYTES:
        return reading.read(head, options, keep_text)
    copy = stack.enter_context(tempfile.NamedTemporaryFile(prefix="latentia-"))  # noqa: SIM115
    copy.write(head)
    shutil.copyfileobj(source, copy)
    copy.flush()
    return _from_file(head[:100], Path(copy.name), options, keep_text)


def _stored(head: bytes, source: Any, stack: ExitStack) -> Any:
    """The stream from its start."""
    copy = stack.enter_context(tempfile.SpooledTemporaryFile(blocks.PART_BYTES))  # noqa: SIM115
    copy.write(head)
    shutil.copyfileobj(source, copy)
    copy.seek(0)
    return copy


def _from_file(head: bytes, path: Path, options: Reading, keep_text: bool) -> Table | Reader:
    if reading.is_parquet(head):
        return _from_scan(pl.scan_parquet(path, glob=False, hive_partitioning=False), options)
    if path.stat().st_size <= LARGE_BYTES or reading.is_read_whole(head):
        return reading.read(path.read_bytes(), options, keep_text)
    if head.startswith(reading.ARRAY):
        array = np.load(path, mmap_mode="r", allow_pickle=False)
        width = reading.as_frame(array[:1] if array.ndim else array).width
        return partial(
            _slices, lambda rows: reading.as_frame(array[rows]), len(array), width, options
        )
    return partial(blocks.tables, path, options, blocks.dialect(path, options))


def _from_scan(frame: pl.LazyFrame | Parquet, options: Reading) -> Table | Reader:
    n_rows, width = frame.select(pl.len()).collect().item(), len(frame.collect_schema())
    if n_rows * width * _CELL_BYTES <= LARGE_BYTES:
        return reading.from_frame(frame.collect(), options)
    return partial(_slices, lambda rows: frame[rows].collect(), n_rows, width, options)


def _slices(
    take: Callable[[slice], pl.DataFrame], n_rows: int, width: int, options: Reading
) -> Iterator[Table]:
    step = max(2 * blocks.PART_BYTES // (_CELL_BYTES * width), 1)
    for first in range(0, n_rows, step):
        yield reading.from_frame(take(slice(first, min(first + step, n_rows))), options, first)


def _filled(read: Reader, path: Path) -> Iterator[Table]:
    """Blank rows join a neighbouring part, so that each has something to model."""
    waiting: list[Table] = []
    with reading.blaming(path):
        for part in read():
            if not part.blank.all() and not all(own.blank.all() for own in waiting):
                yield joined(waiting)
                waiting = []
            waiting.append(part)
    yield joined(waiting)


def _whole_sequences(read: Reader, column: str) -> Iterator[Table]:
    waiting: list[Table] = []
    seen, current = pl.Series(dtype=pl.UInt64), None
    for part in read():
        if column:
            names = part.text(column).forward_fill()
            names = names if current is None else names.fill_null(current)
            begins = (names != names.shift(1, fill_value=current)).fill_null(current is None)
            begins = (begins & names.is_not_null()).arg_true()
            new = names.gather(begins).hash()
            if (again := new.is_in(seen.implode()) | ~new.is_first_distinct()).any():
                row = begins.filter(again)[0]
                raise ValueError(
                    f"Sequence {names[row]!r} starts again in {part.line(row)}. A file this large "
                    "has to be sorted by sequence, and then by time."
                )
            seen, current = pl.concat([seen, new]), names[-1]
            if len(begins) and len(seen) > 1:
                yield joined([*waiting, part.rows(slice(begins[-1]))])
                waiting, part = [], part.rows(slice(begins[-1], None))
        waiting.append(part)
    yield joined(waiting)
