"""A last row that adds up the rows above it, whatever it is called."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import polars as pl

from latentia.cli.tables import layout, notation

_MOST_COLUMNS = 40
_FEWEST_TERMS = 8  # fewer numbers may add up by chance


def ends_in_sums(grid: layout.Grid, whole: Callable[[], Iterable[layout.Grid]] | None) -> bool:
    """Whether at least half of the last row's numbers are the sums of their columns.

    For the end of a large file, `whole` reads it again, which only a row that stands out needs.
    """
    if len(grid.lines) < 2:
        return False
    tail, candidates, n_numbers = grid.cells.tail(layout.HEAD_ROWS), {}, 0
    for column in tail[:, :_MOST_COLUMNS]:
        text = _text(column)
        mark = notation.proven_mark(text) or "."
        values = notation.parse(text, mark)
        if values[-1] is not None:
            n_numbers += 1
            largest: Any = values[:-1].abs().max()
            if largest and abs(values[-1]) > 1.1 * largest:
                decimals = sum(map(str.isdigit, text[-1].partition(mark)[2]))
                candidates[column.name] = mark, values[-1], decimals
    if not candidates or 2 * len(candidates) < n_numbers:
        return False
    sums, terms = np.zeros(len(candidates)), np.zeros(len(candidates), int)
    marks, stated, places = map(np.array, zip(*candidates.values(), strict=True))
    for part in whole() if whole else [grid]:
        above = part.cells.filter(part.lines < grid.lines[-1])
        for j, name in enumerate(candidates):
            if name in above.columns:
                values = notation.parse(_text(above[name]), marks[j]).fill_nan(None)
                sums[j] += values.sum()
                terms[j] += (values != 0).sum()
    # A sheet adds up the exact values, and then saves each of them rounded.
    rounding = 0.5 * 0.1**places * np.where(places > 0, 1 + np.sqrt(terms), 1)
    with np.errstate(invalid="ignore"):
        agree = np.abs(sums - stated) <= np.minimum(rounding, 0.001 * abs(sums)) + 1e-12 * abs(sums)
    agree &= np.isfinite(sums) & (terms > 1)
    return bool(2 * agree.sum() >= n_numbers and terms[agree].sum() >= _FEWEST_TERMS)


def _text(column: pl.Series) -> pl.Series:
    text = column.cast(pl.String).str.strip_chars()
    return text.str.strip_suffix(notation.measure(text))
