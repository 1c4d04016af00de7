"""Telling a table that is read in parts from one in memory, and giving methods both."""

import os
import re
import sys
from collections.abc import Callable
from copy import copy
from functools import partial, wraps
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from latentia.estimators.sources import local
from latentia.estimators.sources.deferred import Deferred
from latentia.estimators.sources.source import Part, Source

F = TypeVar("F", bound=Callable[..., Any])

_SMALL_PARTS = 2  # a file of no more parts than this is simply read


def open_table(X: Any, *, take: bool = False, **roles: Any) -> tuple[Any, dict[str, Any]]:
    """`X` in memory with values for its `roles`; or a `Source`, which has swallowed them.

    A role may name a column. To `take` such columns is to keep them from the model.
    """
    names = [value for value in roles.values() if isinstance(value, str)]
    taken = tuple(dict.fromkeys(names)) if take else ()
    if not isinstance(X := _opened(X, taken), Source):
        part = Part(X, roles).named(taken) if names else None
        return (X, roles) if part is None else (part.X, part.roles)
    given = {role: value for role, value in roles.items() if value is not None}
    return X.with_roles(**given), dict.fromkeys(roles)


def _opened(X: Any, taken: tuple[str, ...]) -> Any:
    if type(X) is np.ndarray or isinstance(X, Source):
        return X
    if hasattr(X, "__dask_graph__"):
        from latentia.estimators.sources.distributed import Distributed

        return Distributed(X, {}, taken)
    if isinstance(X, str | os.PathLike):
        X = _scan(Path(X))
    polars = sys.modules.get("polars")
    if lazy := polars is not None and isinstance(X, polars.LazyFrame):
        assert polars is not None
        shape = X.select(polars.len()).collect(engine="streaming").item(), len(X.collect_schema())
    else:
        shape = X.shape if isinstance(X, np.memmap) and X.ndim == 2 else (0, 0)
    if shape[0] * shape[1] > _SMALL_PARTS * local.PART_CELLS:
        return local.Local(X, {}, taken, shape=shape)
    return X.collect() if lazy else X


def _scan(path: Path) -> Any:
    """A Parquet file, or a folder of them in the order of their names."""
    import polars as pl

    if not path.exists():
        raise FileNotFoundError(f"There is no file or folder {path}.")
    if path.suffix == ".npy":
        return np.load(path, mmap_mode="r")
    files = [path]
    if path.is_dir():
        hidden = ("_", ".")  # such as the _SUCCESS that Spark leaves
        found = (file for file in path.rglob("*") if file.is_file())
        files = [
            f for f in found if not any(p.startswith(hidden) for p in f.relative_to(path).parts)
        ]
        files.sort(key=_natural)
    try:
        frame = pl.scan_parquet(files, glob=False, hive_partitioning=path.is_dir())
        # Pandas and Dask write their index as a column.
        names = frame.collect_schema().names()
        return frame.drop(n for n in names if n.startswith(("__index_level_", "__null_dask_index")))
    except (pl.exceptions.PolarsError, IndexError) as error:
        cause = str(error).partition("\n")[0]
        raise ValueError(f"{path} is not a Parquet file or a folder of them: {cause}") from None


def _natural(file: Path) -> list[Any]:
    """So that part 10 follows part 9."""
    return [int(text) if at % 2 else text for at, text in enumerate(re.split(r"(\d+)", str(file)))]


def by_parts(method: F) -> F:
    """Let a method that gives a result for each row take any source, a part at a time."""

    @wraps(method)
    def wrapper(estimator: Any, X: Any, *arguments: Any, **roles: Any) -> Any:
        if type(X) is np.ndarray and not roles:
            return method(estimator, X, *arguments)
        if arguments:
            (roles["lengths"],) = arguments
        X, roles = getattr(estimator, "_open", open_table)(X, **roles)
        if not isinstance(X, Source):
            return method(estimator, X, **roles)
        return X.apply(on_part(estimator, method.__name__, X))

    return wrapper  # type: ignore[return-value]


def on_part(estimator: Any, method: str, source: Source) -> Callable[[Part], Any]:
    """The estimator's method for a part. It is a copy's, as results may be computed later."""
    alone = copy(estimator)
    vars(alone).pop("labels_", None)
    if not isinstance(source, local.Local):
        alone.n_threads = 1  # Dask has its own
    return partial(_on_part, alone, method)


def deferred_labels(estimator: Any, source: Source, n: int) -> Deferred:
    source = source.with_roles(sample_weight=None, init_labels=None)
    return Deferred(n, partial(source.apply, on_part(estimator, "predict", source)))


def _on_part(estimator: Any, name: str, part: Part) -> Any:
    return getattr(estimator, name)(part.X, **part.roles)
