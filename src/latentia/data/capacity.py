"""Refusing a request that this machine cannot hold, before anything is allocated for it."""

from functools import cache

import psutil

FIT_COPIES = 12  # of its parameters, that one start holds at its peak


def require(numbers: int, request: str, advice: str) -> None:
    """Refuse a `request` that needs so many float64 `numbers` at once."""
    needed = 8 * int(numbers)
    if needed > memory():
        raise ValueError(
            f"{request} would take about {-(-needed >> 30):,} GiB of memory, and this machine has "
            f"{memory() / 2**30:.1f}. {advice}"
        )


def require_table(n: int, k: int) -> None:
    """Refuse a result that has a number for each row and component."""
    require(n * k, f"A table of {n:,} rows by {k:,} components", "Give fewer rows at a time.")


@cache
def memory() -> int:
    """In bytes. All of it and not what is free, so that a request always gets the same answer."""
    return psutil.virtual_memory().total
