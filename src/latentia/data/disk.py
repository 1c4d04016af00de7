"""Rows in temporary files. They are mapped, so the system decides how much of them is in memory."""

import errno
import tempfile
from collections.abc import Iterable
from contextlib import ExitStack
from typing import IO, Any

import numpy as np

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

        def write(name: str, values: Array) -> None:
            if name not in files:
                files[name] = stack.enter_context(tempfile.TemporaryFile(buffering=0))
            _write(files[name], np.ascontiguousarray(values, types[name]))

        for batch in batches:
            fields = {name: getattr(batch, name) for name in types}
            if mapped is not None and "X" not in files:
                types["X"] = batch.X.dtype
                if np.may_share_memory(batch.X, mapped):
                    del fields["X"]
                else:  # the earlier ones have to be written after all
                    for first in range(0, n, step := max(_CELLS // mapped.shape[1], 1)):
                        write("X", mapped[first : min(first + step, n)])
            for name, values in fields.items():
                if values is not None:
                    write(name, values)
            n, has_holes = n + len(batch.X), has_holes or batch.has_holes
        fields = {name: np.asarray(np.memmap(f, types[name], "r+")) for name, f in files.items()}
    fields["X"] = fields["X"].reshape(n, -1) if "X" in fields else np.asarray(mapped)
    return Batch(has_holes=has_holes, mapped=True, **fields)


def _write(file: IO[bytes], values: Array) -> None:
    left = values.data.cast("B")
    try:
        while left:
            left = left[file.write(left) :]
    except OSError as error:
        if error.errno != errno.ENOSPC:
            raise
        raise OSError(
            errno.ENOSPC,
            f"{tempfile.gettempdir()} has no room for a copy of the rows, at 8 bytes for each "
            "cell. Set TMPDIR to a larger disk.",
        ) from None
