"""Rows in Dask's partitions. They stay where they are: a job goes out, and its sums come back."""

import os
import shutil
import tempfile
import weakref
from collections.abc import Callable, Iterable, Sequence
from copy import copy
from functools import partial, reduce
from typing import Any, NamedTuple, Self, TypeVar

import numpy as np

from latentia.data.batch import Batch
from latentia.data.memory import InMemory
from latentia.data.row_counts import Census
from latentia.engine import Array, Data, trees

S = TypeVar("S")

_FAN_IN = 8  # sums that one task of the tree adds up
_GATHERED = 16  # sums that the client adds itself, sooner than wait for another level
_MOST_LOCAL_BYTES = 1 << 29  # without a cluster, more than this is kept on disk


class Job:
    """A function with its parameters, which Dask sends once and does not look inside."""

    def __init__(self, fn: Callable[..., Any]) -> None:
        self.fn, self.errors = fn, np.geterr()

    def run(self, *arguments: Any) -> Any:
        with np.errstate(**self.errors):
            return self.fn(*arguments)


class Kept:
    """One partition's batch, with its values in a file if there is a `folder`."""

    def __init__(self, batch: Batch, folder: str | None) -> None:
        self.rows, self.path = batch, None
        if folder is not None:
            handle, self.path = tempfile.mkstemp(".npy", dir=folder)
            with os.fdopen(handle, "wb") as file:
                np.save(file, batch.X)
            self.rows = batch._replace(X=np.zeros((0, 0)))

    @property
    def batch(self) -> Batch:
        if self.path is None:
            return self.rows
        return self.rows._replace(X=np.asarray(np.load(self.path, "r")))

    def __sizeof__(self) -> int:
        """Workers go by this to balance their memory."""
        return sum(values.nbytes for values in self.rows if isinstance(values, np.ndarray))


class Folder:
    """A temporary folder that lasts as long as something refers to it."""

    def __init__(self) -> None:
        self.path = tempfile.mkdtemp(prefix="latentia-")
        weakref.finalize(self, shutil.rmtree, self.path, ignore_errors=True)


class Facts(NamedTuple):
    shape: tuple[int, ...]
    census: Census
    has_holes: bool
    labelled: bool
    timed: bool


class Partitioned(Data):
    """`read` turns each of Dask's delayed `parts` into a batch, or into None if it is empty.

    The batches are kept on the workers. If one is lost, Dask makes its batches again.
    """

    def __init__(self, parts: Sequence[Any], read: Callable[[Any], Batch | None]) -> None:
        import dask

        self.folder = None if _has_cluster() else Folder()
        keep = partial(_keep, read, getattr(self.folder, "path", None), len(parts))
        kept = dask.persist(*spread(keep, parts))
        facts: list[Facts | None] = gather(spread(_describe, kept))
        self.parts = [part for part, found in zip(kept, facts, strict=True) if found]
        if not (found := [known for known in facts if known]):
            raise ValueError("X has no rows (0 samples).")
        self.sizes = [known.shape[0] for known in found]
        self.shape = (sum(self.sizes), found[0].shape[1])
        self.census: Census = reduce(trees.add, (known.census for known in found))
        self.total_weight = float(self.census.weights[0])
        self.has_holes = any(known.has_holes for known in found)
        self.labelled, self.timed, self.row_cost = found[0].labelled, found[0].timed, 1.0

    @property
    def batch(self) -> Self:
        """The rows that the passes are over."""
        return self

    def costing(self, row_cost: float) -> Self:
        same = copy(self)
        same.row_cost = row_cost
        return same

    def transformed(self, fn: Callable[[Batch], Batch]) -> "Partitioned":
        return Partitioned(self.parts, partial(_on_batch, fn))

    def sum(self, fn: Callable[[Batch], S]) -> S:
        from dask.delayed import delayed

        level = spread(partial(_sum_chunks, fn, self.row_cost), self.parts)
        while len(level) > _GATHERED:
            groups = range(0, len(level), _FAN_IN)
            level = [delayed(_add)(*level[at : at + _FAN_IN]) for at in groups]
        return _add(*gather(level))

    def collect(self, fn: Callable[..., S], *each: Iterable[Any]) -> list[S]:
        return gather(spread(partial(_on_batch, fn), self.parts, *each))

    def map(self, fn: Callable[[Batch], Array]) -> Array:
        return np.concatenate(self.collect(fn))


def spread(fn: Callable[..., Any], parts: Sequence[Any], *each: Iterable[Any]) -> list[Any]:
    """A delayed call of `fn` on each part, and on its entries of `each`."""
    from dask.delayed import delayed

    job = delayed(Job(fn), traverse=False)
    return [delayed(Job.run)(job, *arguments) for arguments in zip(parts, *each, strict=True)]


def gather(calls: Sequence[Any]) -> list[Any]:
    from dask.base import compute

    return list(compute(*calls, optimize_graph=False))


def _has_cluster() -> bool:
    from dask.base import get_scheduler

    return hasattr(getattr(get_scheduler(), "__self__", None), "scheduler_info")


def _keep(
    read: Callable[[Any], Batch | None], folder: str | None, count: int, part: Any
) -> Kept | None:
    if (batch := read(part)) is None:
        return None
    return Kept(batch, folder if batch.X.nbytes * count > _MOST_LOCAL_BYTES else None)


def _describe(kept: Kept | None) -> Facts | None:
    if kept is None:
        return None
    batch = kept.batch
    return Facts(batch.shape, Census.of(batch), batch.has_holes, batch.labelled, batch.timed)


def _on_batch(fn: Callable[..., S], kept: Kept, *arguments: Any) -> S:
    return fn(kept.batch, *arguments)


def _sum_chunks(fn: Callable[[Batch], S], row_cost: float, kept: Kept) -> S:
    return InMemory(kept.batch, row_cost, n_threads=1, shared=False).sum(fn)


def _add(*sums: S) -> S:
    return reduce(trees.add, sums)
