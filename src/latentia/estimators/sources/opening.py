"""Telling a table that is read in parts from one in memory, and giving methods both."""

import os
from collections.abc import Callable
from copy import copy
from functools import partial, wraps
from typing import Any, TypeVar

import numpy as np

from latentia.data import paths
from latentia.estimators.sources import lazy, local
from latentia.estimators.sources.deferred import Deferred
from latentia.estimators.sources.source import Part, Source

F = TypeVar("F", bound=Callable[..., Any])

_SMALL_PARTS = 2  # a file of no more parts than this is simply read


def open_table(
    X: Any, *, take: bool = False, needed: Any = None, **roles: Any
) -> tuple[Any, dict[str, Any]]:
    """`X` in memory with values for its `roles`; or a `Source`, which has swallowed them.

    A role may name a column. To `take` such columns is to keep them from the model, and a file's
    index too, unless that is the column `needed`.
    """
    names = _column_names(roles)
    taken = tuple(dict.fromkeys(names)) if take else ()
    if isinstance(X, str | os.PathLike):
        X = _scan(X, [*names, *[needed] * isinstance(needed, str)], named=not take)
    if not isinstance(X := _opened(X, taken), Source):
        part = Part(X, roles).named(taken) if names else None
        return (X, roles) if part is None else (part.X, part.roles)
    given = {role: value for role, value in roles.items() if value is not None}
    return X.with_roles(**given), dict.fromkeys(roles)


def _column_names(roles: dict[str, Any]) -> list[str]:
    return [value for value in roles.values() if isinstance(value, str)]


def _opened(X: Any, taken: tuple[str, ...]) -> Any:
    if type(X) is np.ndarray or isinstance(X, Source):
        return X
    if hasattr(X, "__dask_graph__"):
        from latentia.estimators.sources.distributed import Distributed

        return Distributed(X, {}, taken)
    if lazy.is_lazy(X):
        X = lazy.Lazy(X)
    elif not isinstance(X, np.memmap | local.Stored):
        return X
    if len(X.shape) == 2 and X.shape[0] * X.shape[1] > _SMALL_PARTS * local.PART_CELLS:
        return local.Local(X, {}, taken, shape=X.shape)
    return X if isinstance(X, np.memmap) else X.collect()


def _scan(
    given: str | os.PathLike[str], wanted: list[str], named: bool, unnamed: bool = False
) -> Any:
    """Of a file's index it has the `wanted` columns, and if asked the `named` or `unnamed` ones."""
    if not (path := paths.local(given)).exists():
        raise FileNotFoundError(f"There is no file or folder {path}.")
    if path.suffix == ".npy":
        return np.load(path, mmap_mode="r")
    from latentia.estimators.sources.parquet import Parquet  # polars and Arrow are slow to import
    from latentia.estimators.sources.saved_index import is_unnamed

    return Parquet(path, lambda name: name in wanted or (unnamed if is_unnamed(name) else named))


def by_parts(method: F) -> F:
    """Let a method that gives a result for each row take any source, a part at a time."""

    @wraps(method)
    def wrapper(estimator: Any, X: Any, *arguments: Any, **roles: Any) -> Any:
        if type(X) is np.ndarray and not roles:
            return method(estimator, X, *arguments)
        if arguments:
            (roles["lengths"],) = arguments
        if isinstance(X, str | os.PathLike):
            # `impute` gives the index back, unless the model would count it among its columns.
            by_name = hasattr(estimator, "feature_names_in_")
            X = _scan(X, _column_names(roles), named=by_name, unnamed=by_name)
        X, roles = getattr(estimator, "_open", open_table)(X, **roles)
        if not isinstance(X, Source):
            return method(estimator, X, **roles)
        return X.apply(on_part(estimator, method.__name__, X))

    return wrapper  # type: ignore[return-value]


def on_part(estimator: Any, method: str, source: Source, **arguments: Any) -> Callable[[Part], Any]:
    """The estimator's method for a part. It is a copy's, as results may be computed later."""
    alone = copy(estimator)
    vars(alone).pop("labels_", None)
    if not isinstance(source, local.Local):
        alone.n_threads = 1  # Dask has its own
    return partial(_on_part, alone, method, arguments)


def deferred_labels(estimator: Any, source: Source, n: int) -> Deferred:
    source = source.with_roles(sample_weight=None, init_labels=None)
    return Deferred(n, partial(source.apply, on_part(estimator, "predict", source)))


def _on_part(estimator: Any, name: str, arguments: dict[str, Any], part: Part) -> Any:
    return getattr(estimator, name)(part.X, **part.roles, **arguments)
