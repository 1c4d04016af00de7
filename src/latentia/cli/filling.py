"""The work of `latentia impute`."""

import warnings
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from latentia.cli import applying, choosing, console, destinations, estimating, gathering, matching
from latentia.cli.options import Choice, Reading
from latentia.cli.tables.parts import File
from latentia.cli.tables.table import Table
from latentia.estimators.imputer import EMImputer
from latentia.estimators.inputs import listing

_MOST_DECIMALS = 12


def run(
    path: Path,
    options: Reading,
    choice: Choice,
    *,
    source: Path | None,
    components: int | None,
    seed: int,
    sequence: str,
    out: Path | None,
) -> None:
    destinations.check_table(out, [path, source])
    if components is not None and components < 1:
        raise ValueError(f"-k takes a number from 1, not {components}.")
    if source and (choice != Choice() or components):
        raise ValueError("A saved --model has its own columns and size; leave those options out.")
    model = source and applying.load(source)
    if source and not hasattr(model, "impute"):
        raise ValueError(f"A {type(model).__name__} cannot fill cells. Leave --model out.")
    with applying.opened_for(model, source, path, options, sequence, choice) as (file, sequence):
        left_out: list[str] = []
        if model is None:
            with console.library(), gathering.gathered(file, choice) as rows:
                left_out = rows.chosen.notes
                if file.sample.blank.any() or rows.has_holes:
                    model = _fit(rows, components, estimating.checked_seed(seed))
        filler = _Filler(model, sequence, file)
        applying.deliver_each(
            file, "Filling", filler.fill, lambda: [*file.sample.notes, *left_out, filler.done], out
        )


def _fit(rows: gathering.Rows, components: int | None, seed: int) -> Any:
    imputer = EMImputer(
        components or "auto",
        rows.chosen.family,
        random_state=seed,
        weight_type=rows.chosen.weight_type,
    )
    with console.rows_named(rows.line):
        return imputer.fit(rows.X, None, **rows.roles).mixture_


class _Filler:
    """Fills the parts of a file, all in one style, and counts the cells."""

    def __init__(self, model: Any, sequence: str, file: File) -> None:
        self.model, self.sequence = model, sequence
        self.counts: Counter[str] = Counter()
        self.seen: Counter[str] = Counter()  # the numbers in each column
        self.decimals: dict[str, int] = {}
        self.spellings: dict[str, dict[Any, Any]] = {}
        self.is_large = file.is_large
        if model is not None and file.is_large:
            with console.progress("Reading") as track, warnings.catch_warnings(action="ignore"):
                for part in track(file, file.n_rows):
                    self._learn(part, matching.match(part, model, sequence))

    @property
    def done(self) -> str:
        each = listing([f"{name} ({n:,})" for name, n in self.counts.items() if n], 30)
        total = self.counts.total()
        return f"Filled {total:,} cell{'s' * (total > 1)}: {each}" if total else "Filled no cell."

    def fill(self, table: Table) -> Table:
        if self.model is None:
            return table
        arguments = {}
        if self.sequence:
            arguments["sequence"] = choosing.sequence(table, self.sequence).to_numpy()
        matched = matching.match(table, self.model, self.sequence)
        if not self.is_large:
            self._learn(table, matched)
        with console.rows_named(table.line):
            result, cells = self.model.impute(matched.X, **arguments), table.cells
        for j, column in enumerate(matched.columns):
            self.counts[column.name] += len(rows := column.missing.arg_true())
            if len(rows):
                fills = result[rows.to_numpy(), j]
                fills = pl.Series(fills.tolist()) if isinstance(fills, np.ndarray) else fills
                write = self._as_categories if column.categorical else self._as_numbers
                cells = cells.with_columns(
                    _patched(cells[column.name], rows, write(table, column.name, fills))
                )
        return replace(table, cells=cells)

    def _learn(self, table: Table, matched: matching.Matched) -> None:
        """Note how many decimals each column has, or how it spells its categories."""
        for name, values, _, categorical in matched.columns:
            if categorical:
                firsts = (values.is_first_distinct() & values.is_not_null()).arg_true()
                pairs = zip(values.gather(firsts), table.cells[name].gather(firsts), strict=True)
                self.spellings[name] = dict(pairs) | self.spellings.get(name, {})
                continue
            seen, places = values.drop_nulls(), self.decimals.get(name, 0)
            while places < _MOST_DECIMALS and not (seen.round(places) == seen).all():
                places += 1
            self.decimals[name] = places
            self.seen[name] += len(seen)

    def _as_numbers(self, table: Table, name: str, fills: pl.Series) -> pl.Series:
        """Rounded to as many decimals as the column has, and written as it writes numbers."""
        kind = table.cells[name].dtype
        # A few cells, as in a file for a saved model, do not show how finely values are recorded.
        if (self.seen[name] >= 10 or kind.is_integer()) and self.decimals[name] < _MOST_DECIMALS:
            fills = fills.round(self.decimals[name]) + 0.0  # which turns -0 into 0
        return table.notation_of(name).write(fills) if kind == pl.String else fills

    def _as_categories(self, table: Table, name: str, fills: pl.Series) -> pl.Series:
        """Each category as the column spells it, if it has it."""
        cells = [self.spellings[name].get(fill, fill) for fill in fills]
        text = table.cells[name].dtype == pl.String
        return pl.Series(list(map(str, cells)) if text else cells, strict=False)


def _patched(column: pl.Series, rows: pl.Series, fills: pl.Series) -> pl.Series:
    """The column with these fills, and its own type wherever that can hold them."""
    narrowed = fills.cast(column.dtype, strict=False)
    if narrowed.has_nulls():
        column = column.cast(fills.dtype)
    else:
        fills = narrowed
    positions = np.arange(len(column))
    positions[rows.to_numpy()] = len(column) + np.arange(len(rows))
    return pl.concat([column, fills.alias(column.name)]).gather(positions)
