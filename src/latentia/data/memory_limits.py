"""Refusing a request that memory cannot hold, before anything is allocated for it."""

import sys
from contextlib import suppress
from functools import cache
from pathlib import Path

import psutil

FIT_COPIES = 12  # of its parameters, that one start holds at its peak
_MEMBERSHIP, _GROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


def require(numbers: int, request: str, advice: str) -> None:
    """Refuse a `request` that needs so many float64 `numbers` at once."""
    needed = 8 * int(numbers)
    if needed > (limit := memory()):
        raise ValueError(
            f"{request} would take about {needed / 2**30:,.2f} GiB of memory, and this process is "
            f"limited to {limit / 2**30:,.2f}. {advice}"
        )


def require_table(n: int, k: int) -> None:
    """Refuse a result that has a number for each row and component."""
    require(n * k, f"A table of {n:,} rows by {k:,} components", "Give fewer rows at a time.")


def memory() -> int:
    """The bytes that a request may take."""
    if sys.platform == "linux":
        import resource

        if (addresses := resource.getrlimit(resource.RLIMIT_AS)[0]) != resource.RLIM_INFINITY:
            # Libraries and threads take gigabytes of this limit before any fit starts.
            return min(_physical(), max(addresses - psutil.Process().memory_info().vms, 0))
    return _physical()


@cache
def _physical() -> int:
    """All that the machine or container has, not what is free, so that the answer is stable."""
    limits = [psutil.virtual_memory().total]
    for file in _limit_files():
        with suppress(OSError, ValueError):  # there is none, or it says "max"
            limits.append(int(file.read_text()))
    return min(limits)


def _limit_files() -> list[Path]:
    """Those of the process's control group and of all above it, in versions 2 and 1 of cgroups."""
    files = []
    with suppress(OSError):
        for line in _MEMBERSHIP.read_text().splitlines():
            _, controller, name = line.split(":", 2)
            if controller in ("", "memory"):
                group = Path(name.lstrip("/"))
                limit = "memory.limit_in_bytes" if controller else "memory.max"
                files += [_GROUPS / controller / own / limit for own in (group, *group.parents)]
    return files
