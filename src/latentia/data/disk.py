"""Rows in temporary files. They are mapped, so the system decides how much of them is in memory."""

import tempfile
from collections.abc import Iterable
from contextlib import ExitStack
from typing import IO, Any

import numpy as np

from latentia.data import full_disk
from latentia.data.batch import Batch
from latentia.engine import Array

_TYPES: dict[str, Any] = {
    "X": float,
    "weights": float,
    "labels": np.intp,
    "firsts": np.int8,
    "penalties": float,
}
_CELLS = 1 << 21


def spill(batches: Iterable[Batch], mapped: Array | None = None) -> Batch:
    """One batch from many that have the same fields.

    If their values are the rows of `mapped` themselves, those are not written again. The files
    have no name, so they go when the batch does, or the process.
    """
    files: dict[str, IO[bytes]] = {}
    types = dict(_TYPES)
    n, has_holes = 0, False
    with ExitStack() as stack:

        def add(name: str, values: Array) -> None:
            if name not in files:
                files[name] = stack.enter_context(tempfile.TemporaryFile(buffering=0))
            write(files[name], np.ascontiguousarray(values, types[name]).data)

        for batch in batches:
            fields = {name: getattr(batch, name) for name in types}
            if mapped is not None and "X" not in files:
                types["X"] = batch.X.dtype
                if np.may_share_memory(batch.X, mapped):
                    del fields["X"]
                else:  # the earlier ones have to be written after all
                    for first in range(0, n, step := max(_CELLS // mapped.shape[1], 1)):
                        add("X", mapped[first : min(first + step, n)])
            for name, values in fields.items():
                if values is not None:
                    add(name, values)
            n, has_holes = n + len(batch.X), has_holes or batch.has_holes
        fields = {name: np.asarray(np.memmap(f, types[name], "r+")) for name, f in files.items()}
    fields["X"] = fields["X"].reshape(n, -1) if "X" in fields else np.asarray(mapped)
    return Batch(has_holes=has_holes, mapped=True, **fields)


def write(file: IO[bytes], content: memoryview) -> None:
    """To a temporary file with no buffer, so that a full disk shows here and not when it closes."""
    left = content.cast("B")
    with full_disk.writing_temporary():
        while left:
            left = left[file.write(left) :]
