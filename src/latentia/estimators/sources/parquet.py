"""A Parquet file, or a folder of them, as one table."""

import json
import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import polars as pl

_HIDDEN = ("_", ".")  # such as the _SUCCESS that Spark leaves
_UNNAMED_INDEX = ("__index_level_", "__null_dask_index")


class Parquet:
    """A folder's files follow each other by name. Their columns may differ in order and type.

    It stands in for a lazy frame, whose slices would each read all the files before them.
    With `wanted`, the other columns in which pandas keeps its index are left out.
    """

    def __init__(self, path: Path, wanted: Collection[str] | None = None) -> None:
        self.pieces: list[tuple[Path, pl.LazyFrame, int]] = []
        for file in _files(path):
            with _naming(file):
                frame = _scan(file, path, wanted)
                if rows := frame.select(pl.len()).collect().item():
                    self.pieces.append((file, frame, rows))
        if not self.pieces:
            raise ValueError(f"{path} has no rows (0 samples).")
        self.schema = self._common_schema()
        self.n_rows = sum(rows for _, _, rows in self.pieces)

    def __getitem__(self, rows: slice) -> pl.LazyFrame:
        (first, stop, _), frames = rows.indices(self.n_rows), []
        for _, frame, size in self.pieces:
            if first < size and stop > 0:
                frames.append(self._alike(frame[max(first, 0) : min(stop, size)]))
            first, stop = first - size, stop - size
        return pl.concat(frames)

    def select(self, *columns: Any) -> pl.LazyFrame:
        return self[:].select(*columns)

    def collect_schema(self) -> pl.Schema:
        return self.schema

    def collect_batches(self, chunk_size: int) -> Iterator[pl.DataFrame]:
        """One slice at a time: left to itself, polars reads row groups ahead on every thread."""
        for file, frame, size in self.pieces:
            for first in range(0, size, chunk_size):
                with _naming(file):
                    piece = self._alike(frame.slice(first, chunk_size)).collect()
                yield piece

    def collect(self) -> pl.DataFrame:
        return pl.concat(self.collect_batches(self.n_rows))

    def _alike(self, frame: pl.LazyFrame) -> pl.LazyFrame:
        return frame.select(pl.selectors.by_name(self.schema.names())).cast(self.schema)

    def _common_schema(self) -> pl.Schema:
        first, schema = self.pieces[0][0], self.pieces[0][1].collect_schema()
        for file, frame, _ in self.pieces[1:]:
            if odd := set(own := frame.collect_schema()) ^ set(schema):
                raise ValueError(f"Only one of {first} and {file} has the column {min(odd)!r}.")
            if own != schema:
                with _naming(file):
                    both = [schema.to_frame(), own.to_frame()]
                    schema = pl.concat(both, how="diagonal_relaxed").schema
        return schema


def _files(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    found = [
        file
        for file in path.rglob("*")
        if file.is_file() and not any(p.startswith(_HIDDEN) for p in file.relative_to(path).parts)
    ]
    # Hive gives its files no suffix; where they have one, any others are notes.
    named = [file for file in found if file.suffix.lower() in (".parquet", ".parq", ".pq")]
    return sorted(named or found, key=_natural)


def _natural(file: Path) -> list[str | int]:
    """So that part 10 follows part 9."""
    return [int(text) if at % 2 else text for at, text in enumerate(re.split(r"(\d+)", str(file)))]


def _scan(file: Path, root: Path, wanted: Collection[str] | None) -> pl.LazyFrame:
    """With a column for each folder below the `root` that is named like ``year=2020``."""
    names = pl.scan_parquet(file, glob=False, hive_partitioning=False).collect_schema().names()
    keys = [part.partition("=")[0] for part in file.relative_to(root).parts[:-1] if "=" in part]
    index = []
    if wanted is not None:
        with file.open("rb") as opened:
            notes = json.loads(pl.read_parquet_metadata(opened).get("pandas", "{}"))
        index = [name for name in notes.get("index_columns", ()) if name not in list(wanted)]
    kept = [n for n in dict.fromkeys(names + keys) if not n.startswith(_UNNAMED_INDEX)]
    frame = pl.scan_parquet(file, glob=False, hive_partitioning=bool(keys))
    return frame.select(pl.selectors.by_name([name for name in kept if name not in index]))


@contextmanager
def _naming(file: Path) -> Iterator[None]:
    try:
        yield
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        cause = str(error).partition("\n")[0]
        raise ValueError(f"{file} is not a Parquet file that can be read: {cause}") from None
