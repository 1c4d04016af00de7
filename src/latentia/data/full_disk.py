"""Saying which disk is full: the system's error for a failed write names no file."""

import errno
import os
import tempfile
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager

_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


@contextmanager
def writing_to(path: str | os.PathLike[str], advice: str = "") -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno not in _FULL or error.filename is not None:
            raise
        raise OSError(error.errno, os.strerror(error.errno) + advice, os.fspath(path)) from None


def writing_temporary() -> AbstractContextManager[None]:
    advice = " for a temporary copy of the rows. Set TMPDIR to a larger disk"
    return writing_to(tempfile.gettempdir(), advice)
