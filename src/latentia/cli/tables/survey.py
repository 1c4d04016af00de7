"""The rows that stand for a large file when its columns are given their meaning.

They are its first rows, a random sample, and the rare rows that would change a decision: the first
with each of a column's first values, the first that shows a column's decimal mark, and those with
its extremes or with what may be a code for a missing number.
"""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import polars as pl

from latentia.cli.tables import codes, notation
from latentia.cli.tables.table import Table, joined
from latentia.engine import Array

SAMPLE_CELLS = 100_000
FIRST_ROWS = 1000
_FEWEST_ROWS = 500


def survey(parts: Iterable[Table], most_values: int) -> tuple[Table, int]:
    """Those rows in their order, with the notes of all parts; and how many rows there are."""
    rng, witnesses = np.random.default_rng(0), _Witnesses(most_values)
    kept: list[Table] = []
    notes: list[str] = []
    keys, threshold, n_rows, n_filled = np.zeros(0), 1.0, 0, 0
    for part in parts:
        part = replace(part, positions=n_filled + np.cumsum(~part.blank))
        # The rows with the smallest random keys are a sample, and a key of -1 always stays.
        own = rng.random(len(part.cells))
        size = max(SAMPLE_CELLS // part.cells.width, _FEWEST_ROWS)
        own[: max(min(FIRST_ROWS, size) - n_rows, 0)] = own[witnesses.among(part)] = -1
        keys = np.append(keys, own[own <= threshold])
        sample = joined([*kept, part.rows(own <= threshold)])
        if len(drawn := keys[keys >= 0]) > size:
            threshold = np.partition(drawn, size)[size]
        kept, keys = [sample.rows(keys <= threshold).detached()], keys[keys <= threshold]
        n_rows, n_filled = n_rows + len(own), n_filled + int(np.sum(~part.blank))
        notes += part.notes
    if not n_filled:
        raise ValueError("it has a header but no rows.")
    return replace(kept[0], notes=list(dict.fromkeys(notes))), n_rows


class _Witnesses:
    def __init__(self, most_values: int) -> None:
        self.most_values = most_values
        self.values: dict[str, Array] = {}  # as hashes
        self.proven: set[str] = set()
        self.codes: dict[str, set[float]] = defaultdict(set)
        self.extremes: dict[tuple[str, int], float] = {}
        self.has_blank = False

    def among(self, part: Table) -> list[int]:
        rows = []
        if part.blank.any() and not self.has_blank:
            rows, self.has_blank = [int(part.blank.argmax())], True
        for column in part.cells:
            if not column.dtype.is_nested():
                rows += self._new_values(column)
            if column.dtype == pl.String and column.name not in self.proven:
                rows += self._proof(column)
            if column.dtype == pl.String or column.dtype.is_numeric():
                rows += self._far_numbers(column)
        return rows

    def _far_numbers(self, column: pl.Series) -> list[int]:
        name, values = column.name, column.cast(pl.Float64, strict=False)
        unread = values.is_null() & column.is_not_null()
        if unread.any() and (unread := unread & column.str.contains(r"^\W*[0-9]")).any():
            rest = column.filter(unread).str.strip_chars()
            rest = rest.str.strip_suffix(notation.measure(rest))
            parsed = notation.parse(rest, notation.proven_mark(rest[:1000]) or ".")
            values = values.scatter(unread.arg_true(), parsed)
        usual, rows = values.is_in(codes.NUMBERS).fill_null(False), []
        for code in set(values.filter(usual).unique()) - self.codes[name]:
            self.codes[name].add(code)
            rows.append((values == code).arg_true()[0])
        others = values.set(usual, None)
        for sign, row in ((-1, others.arg_min()), (1, others.arg_max())):
            if row is not None and sign * others[row] > self.extremes.get((name, sign), -np.inf):
                self.extremes[name, sign] = sign * others[row]
                rows.append(row)
        return rows

    def _new_values(self, column: pl.Series) -> list[int]:
        seen = self.values.get(column.name, np.zeros(0, np.uint64))
        if len(seen) >= self.most_values:
            return []
        firsts = column.arg_unique().to_numpy()
        hashes = column.gather(firsts).cast(pl.String, strict=False).hash().to_numpy()
        new = np.flatnonzero(~np.isin(hashes, seen))[: self.most_values - len(seen)]
        self.values[column.name] = np.append(seen, hashes[new])
        return firsts[new].tolist()

    def _proof(self, column: pl.Series) -> list[int]:
        rows = column.str.contains("[.,]").arg_true()
        for some in (rows[:100], rows[100:]):
            if len(some):
                text = column.gather(some).str.strip_chars()
                text = text.str.strip_suffix(notation.measure(text))
                if len(sure := some.filter(notation.fits(text, ".") != notation.fits(text, ","))):
                    self.proven.add(column.name)
                    return [sure[0]]
        return []
