"""The one level of parallelism: a pool of threads running kernels that release the GIL."""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeVar

from joblib import cpu_count
from threadpoolctl import ThreadpoolController

T = TypeVar("T")
R = TypeVar("R")


def count(n_threads: int | None) -> int:
    """The threads to use: as asked, or else OMP_NUM_THREADS, or else the CPUs we may use."""
    if n_threads is not None:
        return n_threads
    limit = os.environ.get("OMP_NUM_THREADS", "").split(",")[0]
    return int(limit) if limit.isdecimal() and int(limit) > 0 else _cpus()


def ordered_map(fn: Callable[[T], R], items: Sequence[T], n_threads: int | None) -> Iterator[R]:
    """`map` on the pool, with the results in order."""
    threads = count(n_threads) if len(items) > 1 else 1
    return map(fn, items) if threads == 1 else _pool(threads).map(fn, items)


class _SerialBlas:
    """Keeps BLAS on one thread while any fit runs: its idle workers spin on our cores."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.users = 0
        self.limiter: Any = None

    @contextmanager
    def __call__(self) -> Iterator[None]:
        with self.lock:
            if not self.users:
                self.limiter = _controller().limit(limits=1, user_api="blas")
            self.users += 1
        try:
            yield
        finally:
            with self.lock:
                self.users -= 1
                if not self.users:
                    self.limiter.restore_original_limits()


serial_blas = _SerialBlas()
_cpus = cache(cpu_count)
_controller = cache(ThreadpoolController)


@cache
def _pool(threads: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(threads, thread_name_prefix="latentia")


def _after_fork() -> None:
    _pool.cache_clear()  # the child has none of the workers
    serial_blas.lock = threading.Lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
