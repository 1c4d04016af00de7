"""A checkpoint: the result of each pass over the rows, in a file.

A fit depends only on its data and its seed. So one that starts again makes the same requests, has
them answered from the file until it catches up, and ends exactly where it would have.
"""

import hashlib
import os
import secrets
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from latentia.engine import Array, Data, trees

S = TypeVar("S")

_SIGNATURE = int.from_bytes(b"LTck")


class Journal:
    """`seed` stands in for a random state that the user did not set."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self.database = database
        self.seed: int = database.execute("PRAGMA user_version").fetchone()[0]

    def find(self, key: bytes) -> Array | None:
        found = self.database.execute("SELECT sums FROM passes WHERE key = ?", [key]).fetchone()
        return None if found is None else np.frombuffer(found[0]).copy()

    def write(self, key: bytes, sums: Array) -> None:
        self.database.execute("REPLACE INTO passes VALUES (?, ?)", [key, sums.tobytes()])


@contextmanager
def keeping(path: str | os.PathLike[str] | None) -> Iterator[Journal | None]:
    """The journal in this file, which is removed if the block ends without an error."""
    if path is None:
        yield None
        return
    path = Path(path)
    fresh = not path.exists() or (path.is_file() and not path.stat().st_size)
    try:
        database = sqlite3.connect(path.absolute(), isolation_level=None, check_same_thread=False)
    except sqlite3.OperationalError:
        raise OSError(f"The checkpoint cannot be written to {path}.") from None
    with closing(database):
        if fresh:
            database.executescript(
                f"BEGIN; PRAGMA application_id = {_SIGNATURE};"
                f"PRAGMA user_version = {secrets.randbits(31)};"
                "CREATE TABLE passes (key BLOB PRIMARY KEY, sums BLOB); COMMIT"
            )
        elif not _is_ours(database):
            raise ValueError(f"{path} exists, and is not a checkpoint. Name another file.")
        yield Journal(database)
    path.unlink(missing_ok=True)


def _is_ours(database: sqlite3.Connection) -> bool:
    try:
        return database.execute("PRAGMA application_id").fetchone()[0] == _SIGNATURE
    except sqlite3.DatabaseError:
        return False


class Journaled(Data):
    """The passes of one climb, each being ``partial(model.e_step, params)``.

    The first is always made, and its sums are part of every later key. So entries that came from
    other rows, or from another model, are never found.
    """

    def __init__(self, data: Data, journal: Journal) -> None:
        self.data, self.journal = data, journal
        self.first: Any = None

    def sum(self, fn: Callable[[Any], S]) -> S:
        if self.first is None:
            self.first = self.data.sum(fn)
            return self.first
        request = trees.flatten((self.first, fn.args))  # type: ignore[attr-defined]
        key = hashlib.blake2b(request.tobytes(), digest_size=16).digest()
        if (found := self.journal.find(key)) is not None:
            return trees.arrange(found, self.first)
        sums = self.data.sum(fn)
        self.journal.write(key, trees.flatten(sums))
        return sums

    def map(self, fn: Callable[[Any], Array]) -> Array:
        return self.data.map(fn)
