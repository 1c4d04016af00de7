"""The compile policy: lazy, cached on disk, free of the GIL, and true to NaN and infinity."""

import signal
import threading
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

from numba import njit
from numba.core import event

from latentia.engine import Array

F = TypeVar("F", bound=Callable[..., Any])

_OPTIONS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
_SOURCES = sorted(Path(__file__).parent.glob("*.py"))
_VERSION = zlib.crc32(b"".join(path.read_bytes() for path in _SOURCES))


def kernel(function: F) -> F:
    """Compile a function that Python calls."""
    # Numba's cache sees edits to the defining file only, so the name covers all the others.
    function.__qualname__ += f"_{_VERSION:08x}"
    try:
        compiled = njit(cache=True, **_OPTIONS)(function)
    except RuntimeError:  # no directory is writable
        compiled = njit(**_OPTIONS)(function)
    compiled.compile = _signals_delayed()(compiled.compile)
    return compiled


def part(function: F) -> F:
    """Compile a function that only kernels call. It may not allocate."""
    return njit(no_cpython_wrapper=True, _nrt=False, **_OPTIONS)(function)


def inline(function: F) -> F:
    """Compile a part that is small enough to be copied into its callers."""
    return njit(no_cpython_wrapper=True, _nrt=False, forceinline=True, **_OPTIONS)(function)


def plain(array: Array) -> Array:
    """Contiguous and writable: any other layout, or a read-only flag, would compile again."""
    return array if array.flags.c_contiguous and array.flags.writeable else array.copy()


@contextmanager
def on_first_compile(notify: Callable[[], object]) -> Iterator[None]:
    """Call `notify` once, if anything inside the block has to be compiled."""
    pending = [notify]

    class Listener(event.Listener):
        def on_start(self, _: object) -> None:
            while pending:
                pending.pop()()

        def on_end(self, _: object) -> None:
            pass

    with event.install_listener("numba:compile", Listener()):
        yield


@contextmanager
def _signals_delayed() -> Iterator[None]:
    """Handle Ctrl-C after the block. Python ignores what is raised in LLVM's callbacks."""
    in_main = threading.current_thread() is threading.main_thread()  # no other gets signals
    numbers = (signal.SIGINT, signal.SIGTERM) if in_main else ()
    received: list[int] = []
    handlers = {
        number: signal.signal(number, lambda own, _: received.append(own))
        for number in numbers
        if callable(signal.getsignal(number))
    }
    try:
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
        for own in received:
            signal.raise_signal(own)
