"""Writing a file so that a failure leaves what was there."""

import errno
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from latentia.data import full_disk, paths


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a temporary path beside `path`, with its suffix; on success it becomes `path`.

    A new file gets ordinary permissions, and a replaced one keeps its own. A link is followed.
    """
    given = paths.local(path)
    if given.exists() and not given.is_file():  # a pipe or a device cannot be swapped
        with full_disk.writing_to(given):
            yield given
        return
    target = Path(os.path.realpath(given))
    temporary = target.with_name(f".{secrets.token_hex(8)}.partial{given.suffix}")
    if target.exists() and not os.access(target, os.W_OK):
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), str(given))
    try:
        temporary.touch(exist_ok=False)
        if target.exists():
            shutil.copymode(target, temporary)
        with full_disk.writing_to(given):
            yield temporary
            with temporary.open("rb+") as written:
                os.fsync(written.fileno())
        temporary.replace(target)
    except OSError as error:
        if error.filename != str(temporary):
            raise
        raise OSError(error.errno, error.strerror, str(given)) from None
    finally:
        with suppress(OSError):  # it was moved, or could not be made
            temporary.unlink()
