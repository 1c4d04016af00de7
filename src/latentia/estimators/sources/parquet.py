"""A Parquet file, or a folder of them, as one table.

Arrow decodes the files. It raises an error for a damaged one, where polars may abort the process.
"""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from latentia.estimators.sources import folders, saved_index
from latentia.estimators.sources.local import Stored

_BUFFER_BYTES = 1 << 16  # for each column; with no buffer, a whole row group is read at once
_MOST_ROWS = 1 << 20  # Arrow allocates for as many as it is asked for, before it finds them
_FROM_DAMAGE = (
    *(pa.ArrowException, OSError, pl.exceptions.PolarsError),
    *(ValueError, LookupError, TypeError, AttributeError, OverflowError),  # in pandas' note
)


class Parquet(Stored):
    """A folder's files follow each other by name. Their columns may differ in order and type.

    `index` has the columns of pandas' index, less those that `keeps` rejects, which are not read.
    Errors call a single file by `name`, or else by its path.
    """

    def __init__(
        self, source: Path | bytes, keeps: Callable[[str], bool] = lambda _: True, name: str = ""
    ) -> None:
        name = name or str(source)
        if isinstance(source, Path) and source.is_dir():
            paths = folders.files(source)
            keys = folders.keys(source, paths)
            files = [_File(path, str(path), own) for path, own in zip(paths, keys, strict=True)]
        else:
            files = [_File(source, name, {})]
        self.files = [file for file in files if file.n_rows]
        if not self.files:
            raise ValueError(f"{name} has no rows (0 samples).")
        levels = [level for file in self.files for level in file.index.items()]
        index = {own for own, _ in levels}
        kept = {level[0] for level in levels if not saved_index.only_counts_rows(*level)}
        schema = _common_schema(self.files, index)
        self.index = tuple(own for own in schema if own in kept and keeps(own))
        self.schema = {n: kind for n, kind in schema.items() if n not in index or n in self.index}
        if not self.schema:
            raise ValueError(f"{name} has no columns, apart from an index.")
        self.shape = sum(file.n_rows for file in self.files), len(self.schema)

    def frames(self, size: int) -> Iterator[pl.DataFrame]:
        for file in self.files:
            yield from file.frames(min(size, _MOST_ROWS), self.schema)

    def collect(self) -> pl.DataFrame:
        return pl.concat(self.frames(self.shape[0]))


class _File:
    def __init__(self, source: Path | bytes, name: str, keys: dict[str, pl.Series]) -> None:
        self.source, self.name, self.keys = source, name, keys
        with self._opened() as file:
            stored, self.n_rows = file.schema_arrow, file.metadata.num_rows
            groups = map(file.metadata.row_group, range(file.num_row_groups))
            self._require_rows(sum(group.num_rows for group in groups))
            if len(set(stored.names)) < len(stored):
                raise ValueError("two of its columns have the same name.")
            self.index = saved_index.read(stored, self.n_rows)
            self.schema = dict(_as_frame(pa.Table.from_batches([], stored)).schema)
        for own in [*keys, *self.index]:  # a stored column has its true type, unlike a key
            self.schema.setdefault(own, keys[own].dtype if own in keys else pl.Int64())

    def frames(self, size: int, schema: dict[str, pl.DataType]) -> Iterator[pl.DataFrame]:
        done = 0
        with self._opened() as file:
            for batch in file.iter_batches(size):
                batch.validate(full=True)  # polars trusts the text and the category codes
                frame, rows = _as_frame(batch), slice(done, done + len(batch))
                yield self._conformed(frame, rows, schema)
                done = rows.stop
            self._require_rows(done)

    def _conformed(
        self, frame: pl.DataFrame, rows: slice, schema: dict[str, pl.DataType]
    ) -> pl.DataFrame:
        stored = frame.to_dict()
        columns = {
            name: stored[name] if name in stored else self._made(name, rows) for name in schema
        }
        for name, kind in schema.items():
            if columns[name].dtype != kind:
                columns[name] = columns[name].cast(kind)
        return pl.DataFrame(columns)

    def _made(self, name: str, rows: slice) -> pl.Series:
        """A column that the file does not store: a key, a range, or an index that it lacks."""
        if (numbers := self.index.get(name)) is not None:
            return pl.Series(numbers[rows])
        return self.keys.get(name, pl.Series([None])).new_from_index(0, rows.stop - rows.start)

    def _require_rows(self, found: int) -> None:
        if found != self.n_rows or found < 0:
            raise ValueError(f"it should have {self.n_rows:,} rows, and has {found:,}.")

    @contextmanager
    def _opened(self) -> Iterator[pq.ParquetFile]:
        # Given a name, Arrow would also try it as a URL.
        own = self.source
        stream = pa.BufferReader(own) if isinstance(own, bytes) else pa.OSFile(os.fspath(own))
        with stream, _naming(self.name):
            yield pq.ParquetFile(
                stream,
                buffer_size=_BUFFER_BYTES,
                pre_buffer=False,
                page_checksum_verification=True,
                coerce_int96_timestamp_unit="us",  # Spark's; nanoseconds overflow before 1678
            )


def _as_frame(rows: pa.Table | pa.RecordBatch) -> pl.DataFrame:
    frame = pl.from_arrow(rows.replace_schema_metadata())  # polars panics if it is not UTF-8
    assert isinstance(frame, pl.DataFrame)
    return frame


def _common_schema(files: list[_File], index: set[str]) -> dict[str, pl.DataType]:
    first, schema = files[0], files[0].schema
    for file in files[1:]:
        if odd := (set(file.schema) ^ set(schema)) - index:
            raise ValueError(
                f"Only one of {first.name} and {file.name} has the column {min(odd)!r}."
            )
        if file.schema != schema:
            with _naming(file.name):
                both = [pl.DataFrame(schema=schema), pl.DataFrame(schema=file.schema)]
                schema = dict(pl.concat(both, how="diagonal_relaxed").schema)
    return schema


@contextmanager
def _naming(name: str) -> Iterator[None]:
    try:
        yield
    except MemoryError:
        raise
    except (*_FROM_DAMAGE, pl.exceptions.PanicException) as error:
        cause = str(error).partition("\n")[0]
        raise ValueError(f"{name} is not a Parquet file that can be read: {cause}") from None
