"""The files of a Parquet data set, and the columns that the names of its folders hold."""

import re
from collections import deque
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote

import polars as pl

_HIDDEN = ("_", ".")  # such as the _SUCCESS that Spark leaves
_NO_VALUE = ("__HIVE_DEFAULT_PARTITION__", "")
# These formats keep the files of deleted and replaced rows. Only a log says which files count.
_LOGS = {
    "Delta": "_delta_log",
    "Hudi": ".hoodie",
    "Iceberg": "metadata/[v0-9][0-9]*.metadata.json*",
}


def files(root: Path) -> list[Path]:
    """In the order of their names."""
    found = list(_walk(root))
    # Hive gives its files no suffix; where they have one, any others are notes.
    named = [file for file in found if file.suffix.lower() in (".parquet", ".parq", ".pq")]
    return sorted(named or found, key=_natural)


def keys(root: Path, paths: list[Path]) -> list[dict[str, pl.Series]]:
    """Each file's value for each folder below the `root` that is named like ``year=2020``."""
    texts = []
    for path in paths:
        pairs = (name.split("=", 1) for name in path.relative_to(root).parts[:-1] if "=" in name)
        texts.append(
            {unquote(k): None if text in _NO_VALUE else unquote(text) for k, text in pairs}
        )
    columns = {
        key: _typed(pl.Series(key, [own.get(key) for own in texts], pl.String))
        for key in set().union(*texts)
    }
    return [{key: columns[key][at : at + 1] for key in own} for at, own in enumerate(texts)]


def _typed(text: pl.Series) -> pl.Series:
    """The first type that gives back every value as it is written, so that 007 is never 7."""
    for values in (
        text.cast(pl.Int64, strict=False),
        text.cast(pl.Float64, strict=False),
        text.str.to_date("%Y-%m-%d", strict=False),
        text == "true",
    ):
        written = values.cast(pl.String)
        same = written.eq_missing(text) | written.str.strip_suffix(".0").eq_missing(text)
        if same.all() and values.n_unique() == text.n_unique():
            return values
    return text.cast(pl.Categorical)


def _walk(root: Path) -> Iterator[Path]:
    """Links are followed, but not to a folder that holds them. Each folder is read once."""
    waiting: deque[tuple[Path, set[Path]]] = deque([(root, set())])
    seen: set[Path] = set()
    while waiting:
        folder, above = waiting.popleft()
        if (real := folder.resolve()) in seen or real in above:
            continue
        seen.add(real)
        holders = {real, *real.parents}
        for own in sorted(holders - above):
            _refuse_log(own)
        for path in sorted(folder.iterdir()):
            if path.name.startswith(_HIDDEN):
                continue
            if path.is_file():
                yield path
            elif path.is_dir():
                # Links wait, so that a folder with two names gets the keys of its own.
                add = waiting.append if path.is_symlink() else waiting.appendleft
                add((path, above | holders))
            elif not path.exists():
                raise FileNotFoundError(f"{path} is a link that leads nowhere.")


def _refuse_log(folder: Path) -> None:
    for name, pattern in _LOGS.items():
        if any(folder.glob(pattern)):
            raise ValueError(
                f"{folder} is a table in the {name} format, whose files include deleted and "
                "replaced rows. Export its current rows to plain Parquet."
            )


def _natural(file: Path) -> list[str | int]:
    """So that part 10 follows part 9."""
    return [int(text) if at % 2 else text for at, text in enumerate(re.split(r"(\d+)", str(file)))]
