"""Where results go. A path is checked before the work starts, and written whole or not at all."""

import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from latentia.cli.tables import writing
from latentia.cli.tables.reading import STANDARD_INPUT
from latentia.cli.tables.table import Table
from latentia.saving.files import replacing


def check_table(out: Path | None, inputs: Iterable[Path | None]) -> None:
    if out is None or out == STANDARD_INPUT:
        return
    if out.suffix.lower() not in writing.SUFFIXES:
        known = ", ".join(filter(None, writing.SUFFIXES))
        raise ValueError(f"--out writes {known}; not {out.suffix!r}.")
    if not out.parent.is_dir():
        raise ValueError(f"--out: there is no folder {out.parent}.")
    check_file(out, inputs)


def check_folder(folder: Path, names: Iterable[str], source: Path) -> None:
    # The part that is still to be made may lead back, as in new/../data.
    real = Path(os.path.realpath(folder))
    existing = next(path for path in (real, *real.parents) if path.exists())
    if not existing.is_dir() or not os.access(existing, os.W_OK):
        raise ValueError(f"--out: {existing} is not a folder that can be written to.")
    for name in names:
        check_file(real / name, [source])


def check_checkpoint(checkpoint: Path, source: Path) -> None:
    if source.is_dir() and checkpoint.resolve().is_relative_to(source.resolve()):
        raise ValueError(f"--checkpoint: {checkpoint} is inside the input. Choose another path.")


@contextmanager
def making(folder: Path) -> Iterator[None]:
    """Make the folder; take it away again if it is new and stays empty."""
    new = [path for path in (folder, *folder.parents) if not path.exists()]
    folder.mkdir(parents=True, exist_ok=True)
    try:
        yield
    except BaseException:
        with suppress(OSError):
            for path in new:
                path.rmdir()
        raise


def check_file(out: Path, inputs: Iterable[Path | None]) -> None:
    """Refuse a path that is an input under any name, a redirected standard input included."""
    if out.is_dir():
        raise ValueError(f"--out: {out} is a folder, where a file should go.")
    for source in filter(None, inputs):
        if source.is_dir() and Path(os.path.realpath(out)).is_relative_to(source.resolve()):
            raise ValueError(f"{out} is inside the input {source}. Choose another path.")
        with suppress(OSError):  # one of the two is not there
            own = os.fstat(sys.stdin.fileno()) if source == STANDARD_INPUT else source.stat()
            if out.is_file() and os.path.samestat(out.stat(), own):
                raise ValueError(f"--out would overwrite the input {out}. Choose another path.")


def is_terminal(out: Path | None) -> bool:
    return out in (None, STANDARD_INPUT) and sys.stdout.isatty()


def deliver(parts: Iterable[Table], out: Path | None) -> None:
    if out is None or out == STANDARD_INPUT:
        writing.show(parts)
        return
    with replacing(out) as temporary:
        writing.write(parts, temporary)
