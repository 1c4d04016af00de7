"""The one level of parallelism: a pool of threads running kernels that release the GIL."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import copy_context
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


def run(
    fn: Callable[[T], R],
    items: Sequence[T],
    n_threads: int | None,
    collect: Callable[[R], object] = lambda _: None,
) -> None:
    """Call `fn` on each item, and `collect` on the results: one at a time, and in order.

    The calling thread takes its share of the items, so that no thread sleeps between them.
    """
    threads = min(count(n_threads), len(items)) if len(items) > 1 else 1
    waiting, lock = deque(enumerate(items)), threading.Lock()
    finished: dict[int, R] = {}
    collected = 0

    def work() -> None:
        nonlocal collected
        try:
            while True:
                with lock:
                    while collected in finished:
                        collect(finished.pop(collected))
                        collected += 1
                    if not waiting:
                        return
                    index, item = waiting.popleft()
                finished[index] = fn(item)
        finally:
            with lock:
                waiting.clear()  # after an error or Ctrl-C, the others stop too

    # Each helper gets a copy of the caller's context, which holds NumPy's error state.
    helpers = [_pool(count(n_threads)).submit(copy_context().run, work) for _ in range(threads - 1)]
    work()
    for helper in helpers:
        if not helper.cancel():
            helper.result()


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
    return ThreadPoolExecutor(threads - 1, thread_name_prefix="latentia")


def _after_fork() -> None:
    _pool.cache_clear()  # the child has none of the workers
    serial_blas.lock = threading.Lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
