"""A file as parts: a small one is a single part, and a large one is read again for each pass."""

import gzip
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator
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
from latentia.data import full_disk, memory_limits
from latentia.estimators import column_types
from latentia.estimators.sources.parquet import Parquet

LARGE_BYTES = 200 << 20  # a file of more is read in parts
_COPIES = 16  # of its bytes, that reading and fitting a part may hold at once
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
                    # Polars aborts the process if it runs out of memory.
                    numbers = _COPIES * blocks.PART_BYTES // 8
                    memory_limits.require(numbers, "reading it", "Raise the limit.")
                    asked = "categorical" in choice.family.lower()
                    most = column_types.MOST_CATEGORIES + 1 if asked else _MOST_VALUES
                    file = File(*survey(found(), most), partial(_filled, found, path))
        yield file


def _find(
    source: Any, path: Path, options: Reading, keep_text: bool, stack: ExitStack
) -> Table | Reader:
    """The table, or the way to read its parts."""
    if isinstance(source, Path):
        return _from_parquet(source, options)
    head = source.read(100)
    is_file = path != reading.STANDARD_INPUT and path.is_file()
    if head.startswith(reading.GZIP):
        source = stack.enter_context(gzip.open(path if is_file else _copy(head, source, stack)))  # noqa: SIM115
        head = source.read(100)
    elif is_file:
        return _from_file(head, path, options, keep_text)
    # A stream cannot be read twice, so a large one is copied.
    head += source.read(most := _most_bytes())
    if len(head) <= most:
        return reading.read(head, options, keep_text)
    return _from_file(head[:100], _copy(head, source, stack), options, keep_text)


def _most_bytes() -> int:
    """The largest file that is read whole. Where memory is short, that is a smaller one."""
    return min(LARGE_BYTES, memory_limits.memory() // _COPIES)


def _copy(head: bytes, source: Any, stack: ExitStack) -> Path:
    """The stream from its start, in a closed file: Windows cannot open an open one again."""
    folder = tempfile.TemporaryDirectory(prefix="latentia-", ignore_cleanup_errors=True)
    path = Path(stack.enter_context(folder), "copy")
    with full_disk.writing_temporary(), path.open("wb") as copy:
        copy.write(head)
        shutil.copyfileobj(source, copy)
    return path


def _from_file(head: bytes, path: Path, options: Reading, keep_text: bool) -> Table | Reader:
    if reading.is_parquet(head):
        return _from_parquet(path, options)
    if path.stat().st_size <= _most_bytes() or reading.is_read_whole(head):
        return reading.read(path.read_bytes(), options, keep_text)
    if head.startswith(reading.ARRAY):
        array = np.load(path, mmap_mode="r", allow_pickle=False)
        step = _part_rows(reading.as_frame(array[:1] if array.ndim else array).width)
        firsts = range(0, len(array), step)
        return lambda: _tables((reading.as_frame(array[at : at + step]) for at in firsts), options)
    return partial(blocks.tables, path, options, blocks.dialect(path, options))


def _from_parquet(path: Path, options: Reading) -> Table | Reader:
    file = Parquet(path, name="it")
    n_rows, width = file.shape
    if n_rows * width * _CELL_BYTES <= _most_bytes():
        return next(_tables([file.collect()], options, file.index))
    step = _part_rows(width)
    return lambda: _tables(_together(file.frames(step), step), options, file.index)


def _part_rows(width: int) -> int:
    return max(2 * blocks.PART_BYTES // (_CELL_BYTES * width), 1)


def _together(frames: Iterable[pl.DataFrame], size: int) -> Iterator[pl.DataFrame]:
    """Small files share a part, since each part costs time of its own."""
    waiting: list[pl.DataFrame] = []
    for frame in frames:
        if waiting and sum(map(len, waiting)) + len(frame) > size:
            yield pl.concat(waiting)
            waiting = []
        waiting.append(frame)
    yield pl.concat(waiting)


def _tables(
    frames: Iterable[pl.DataFrame], options: Reading, index: tuple[str, ...] = ()
) -> Iterator[Table]:
    above = 0
    for frame in frames:
        yield replace(reading.from_frame(frame, options, above), index=index)
        above += len(frame)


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
