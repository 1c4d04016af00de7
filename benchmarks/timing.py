"""How the benchmarks time their tasks and print their tables."""

import sys
import time
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

Iterate = tuple[np.ndarray, int]  # means, and the iterations that led to them
Rows = Iterator[tuple[str, ...]]


def race(*tasks: Callable[[], Any], repeats: int = 5) -> tuple[list[float], list[Any]]:
    """Each task's best time in seconds, and its result."""
    times, results = [np.inf] * len(tasks), [None] * len(tasks)
    for _ in range(repeats):
        for index, task in enumerate(tasks):
            began = time.perf_counter()
            results[index] = task()
            times[index] = min(times[index], time.perf_counter() - began)
    return times, results


def per_iteration(
    *fits: Callable[[int], Iterate], repeats: int = 7, most: int = 13
) -> tuple[np.ndarray, list[np.ndarray]]:
    """Seconds per iteration that was really run: oneDAL stops once it gains nothing."""
    times, results = race(
        *(partial(fit, count) for fit in fits for count in (1, most)), repeats=repeats
    )
    means, counts = zip(*results, strict=True)
    return np.diff(times)[::2] / np.diff(counts)[::2], list(means[1::2])


def ms(seconds: float) -> str:
    return f"{seconds * 1e3:.3g} ms" if seconds < 0.9995 else f"{seconds:.3g} s"


def versus(name: str, own: float, peer: float, *notes: str) -> tuple[str, ...]:
    return name, ms(own), ms(peer), f"{peer / own:.2f}x", *notes


def mean_row(ratios: list[float], blanks: int) -> tuple[str, ...]:
    return "Geometric mean", "", "", f"{np.exp(np.mean(np.log(ratios))):.2f}x", *[""] * blanks


def main(sections: list[Callable[[], Rows]]) -> None:
    """Print each section named on the command line, or else all, as a Markdown table."""
    warnings.simplefilter("ignore")
    with threadpool_limits(1):
        for section in sections:
            if section.__name__ in sys.argv[1:] or not sys.argv[1:]:
                for number, row in enumerate(section()):
                    print("|", " | ".join(row), "|", flush=True)
                    if number == 0:
                        print("|---" * len(row) + "|")
                print()
