"""How the benchmarks time their tasks and print their tables."""

import re
import sys
import time
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from joblib import Parallel, delayed
from threadpoolctl import threadpool_limits

PAGE = Path(__file__).parents[1] / "docs/benchmarks.md"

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


def shares(names: list[str], measure: Callable[[Any], list[float]], cases: list[Any]) -> Rows:
    """Each case's shares of hits, on all cores, and their means. Odd positions are held out."""
    found = np.array(Parallel(n_jobs=-1, batch_size=1)(map(delayed(measure), cases)))
    rows = [(name + " (held out)" * (at % 2), found[at]) for at, name in enumerate(names)]
    halves = {"Tuning half": found[::2], "Held-out half": found[1::2], "All": found}
    for name, figures in rows + [(f"**{n}**", part.mean(axis=0)) for n, part in halves.items()]:
        yield name, *(f"{figure:.0%}" for figure in figures)


def main(sections: list[Callable[[], Rows]]) -> None:
    """Print each section named on the command line, or else all, as a Markdown table.

    With --write, each also replaces the table that follows its mark in docs/benchmarks.md.
    """
    warnings.simplefilter("ignore")
    named = set(sys.argv[1:]) - {"--write"}
    with threadpool_limits(1):
        for section in (s for s in sections if s.__name__ in named or not named):
            lines = []
            for number, row in enumerate(section()):
                lines.append(
                    f"| {' | '.join(row)} |\n" + ("|---" * len(row) + "|\n") * (not number)
                )
                print(lines[-1], end="", flush=True)
            print()
            if "--write" in sys.argv:
                record(f"{Path(sys.argv[0]).stem}.{section.__name__}", "".join(lines))


def record(name: str, table: str) -> None:
    mark = f"<!-- {name} -->\n\n"
    before, found, after = PAGE.read_text(encoding="utf-8").partition(mark)
    if not found:
        raise ValueError(f"{PAGE.name} has no mark {mark.strip()}.")
    rest = re.sub(r"\A(\|.*\n)*\n*", "\n", after)
    PAGE.write_text(before + mark + table + rest, encoding="utf-8")
