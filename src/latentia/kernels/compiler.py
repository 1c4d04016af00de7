"""The compile policy: lazy, cached on disk, free of the GIL, and true to NaN and infinity."""

import signal
import threading
import zlib
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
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

    def notify_once() -> None:
        while pending:
            pending.pop()()

    with _before_each("numba:compile", notify_once):
        yield


@contextmanager
def _signals_delayed() -> Iterator[None]:
    """Handle Ctrl-C between the compiler's passes. Python ignores an error in LLVM's callbacks."""
    main = threading.main_thread()  # no other thread may handle a signal
    if threading.current_thread() is not main:
        yield
        return
    received: list[tuple[int, Any]] = []
    handlers: dict[int, Any] = {
        number: signal.signal(number, lambda *arguments: received.append(arguments))
        for number in (signal.SIGINT, signal.SIGTERM)
        if callable(signal.getsignal(number))
    }

    def handle() -> None:
        while received and threading.current_thread() is main:
            number, frame = received.pop()
            handlers[number](number, frame)

    try:
        with _before_each("numba:run_pass", handle):
            yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
        handle()


def _before_each(kind: str, call: Callable[[], object]) -> AbstractContextManager[object]:
    class Listener(event.Listener):
        def on_start(self, _: object) -> None:
            call()

        def on_end(self, _: object) -> None:
            pass

    return event.install_listener(kind, Listener())
