"""A checkpoint: the result of each pass over the rows, in a file.

A fit depends only on its data and its seed. So one that starts again makes the same requests, has
them answered from the file until it catches up, and ends exactly where it would have.
"""

import hashlib
import os
import secrets
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from latentia.data import paths
from latentia.engine import Array, Data, trees

S = TypeVar("S")

_SIGNATURE = int.from_bytes(b"LTck")
_SIGNATURE_AT = slice(68, 72)  # SQLite's application id
# These say nothing against what is in the file.
_FROM_THE_SYSTEM = (
    "SQLITE_FULL",
    "SQLITE_IOERR",
    "SQLITE_CANTOPEN",
    "SQLITE_READONLY",
    "SQLITE_BUSY",
)


class Journal:
    """`seed` stands in for a random state that the user did not set."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self.database = database
        self.seed: int = database.execute("PRAGMA user_version").fetchone()[0]

    def find(self, key: bytes) -> Array | None:
        """None also for an entry that is damaged."""
        query = "SELECT sums, seal FROM passes WHERE key = ?"
        sums, seal = self.database.execute(query, [key]).fetchone() or (None, None)
        if isinstance(sums, bytes) and seal == _digest(key + sums):
            return np.frombuffer(sums).copy()
        return None

    def write(self, key: bytes, sums: Array) -> None:
        entry = [key, data := sums.tobytes(), _digest(key + data)]
        self.database.execute("REPLACE INTO passes VALUES (?, ?, ?)", entry)


@contextmanager
def keeping(path: str | os.PathLike[str] | None) -> Iterator[Journal | None]:
    """The journal in this file, which is kept only if the block fails after some passes."""
    if path is None:
        yield None
        return
    if not isinstance(path, str | os.PathLike):
        raise ValueError(f"checkpoint must be the path of a file, not {path!r}.")
    path = paths.local(path).absolute()
    if path.is_file() and path.stat().st_size:
        with path.open("rb") as file:
            if int.from_bytes(file.read(100)[_SIGNATURE_AT]) != _SIGNATURE:
                raise ValueError(f"{path} exists, and is not a checkpoint. Name another file.")
        _remove_if_useless(path)
    try:
        with _connected(path) as database:
            if not path.stat().st_size:
                database.executescript(
                    f"BEGIN; PRAGMA application_id = {_SIGNATURE};"
                    f"PRAGMA user_version = {secrets.randbits(31)};"
                    "CREATE TABLE passes (key BLOB PRIMARY KEY, sums BLOB, seal BLOB); COMMIT"
                )
            yield Journal(database)
    except Exception:
        if path.is_file():
            _remove_if_useless(path)
        raise
    path.unlink(missing_ok=True)


@contextmanager
def _connected(path: Path) -> Iterator[sqlite3.Connection]:
    try:
        with closing(sqlite3.connect(path, isolation_level=None, check_same_thread=False)) as own:
            yield own
    except sqlite3.OperationalError as error:
        if not getattr(error, "sqlite_errorname", "").startswith(_FROM_THE_SYSTEM):
            raise
        raise OSError(f"The checkpoint cannot be written to {path}: {error}.") from None


def _remove_if_useless(path: Path) -> None:
    """Remove a file that has no passes, or whose structure is damaged."""
    with suppress(sqlite3.DatabaseError, UnicodeDecodeError), _connected(path) as database:
        sound = database.execute("PRAGMA integrity_check").fetchone() == ("ok",)
        if sound and database.execute("SELECT count(seal) FROM passes").fetchone()[0]:
            return
    path.unlink(missing_ok=True)


def _digest(data: bytes) -> bytes:
    return hashlib.blake2b(data, digest_size=16).digest()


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
        key = _digest(request.tobytes())
        if (found := self.journal.find(key)) is not None:
            return trees.arrange(found, self.first)
        sums = self.data.sum(fn)
        self.journal.write(key, trees.flatten(sums))
        return sums

    def map(self, fn: Callable[[Any], Array]) -> Array:
        return self.data.map(fn)
