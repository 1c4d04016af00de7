"""The work of `latentia impute`."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from latentia.cli import applying, choosing, console, destinations, estimating, matching
from latentia.cli.options import Choice, Reading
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
    table, sequence = applying.read_for(model, path, options, sequence)
    left_out: list[str] = []
    if model is None:
        used = table.without_blank_rows()
        with console.library(used):
            chosen = choosing.choose(used, choice)
            left_out = chosen.notes
            if table.blank.any() or any(column.has_nulls() for column in chosen.X):
                model = _fit(chosen, components, estimating.checked_seed(seed))
    counts: dict[str, int] = {}
    if model is not None:
        with console.library(table), console.progress("Filling"):
            table, counts = _filled(table, model, sequence)
    total, each = sum(counts.values()), listing([f"{n} ({count:,})" for n, count in counts.items()])
    done = f"Filled {total:,} cell{'s' * (total > 1)}: {each}" if total else "Filled no cell."
    console.say(*dict.fromkeys(table.notes), *left_out, done)
    destinations.deliver(table, out)


def _fit(chosen: choosing.Chosen, components: int | None, seed: int) -> Any:
    imputer = EMImputer(components or "auto", chosen.family)
    return imputer.set_params(random_state=seed).fit(chosen.X, None, chosen.weights).mixture_


def _filled(table: Table, model: Any, sequence: str) -> tuple[Table, dict[str, int]]:
    """The table with its holes filled, and how many there were in each column."""
    arguments = {"sequence": choosing.sequence(table, sequence).to_numpy()} if sequence else {}
    matched = matching.match(table, model, sequence)
    result, cells, counts = model.impute(matched.X, **arguments), table.cells, {}
    for j, column in enumerate(matched.columns):
        if len(rows := column.missing.arg_true()):
            fills = result[rows.to_numpy(), j]
            fills = pl.Series(fills.tolist()) if isinstance(fills, np.ndarray) else fills
            write = _as_categories if column.categorical else _as_numbers
            cells = cells.with_columns(
                _patched(cells[column.name], rows, write(table, column, fills))
            )
            counts[column.name] = len(rows)
    return replace(table, cells=cells), counts


def _as_numbers(table: Table, column: matching.Column, fills: pl.Series) -> pl.Series:
    """Rounded to as many decimals as the column has, and written as it writes numbers."""
    seen = column.values.drop_nulls()
    # A few cells, as in a file for a saved model, do not show how finely values are recorded.
    if len(seen) >= 10 or table.cells[column.name].dtype.is_integer():
        places = (p for p in range(_MOST_DECIMALS) if (seen.round(p) == seen).all())
        if (decimals := next(places, None)) is not None:
            fills = fills.round(decimals) + 0.0  # which turns -0 into 0
    if table.cells[column.name].dtype != pl.String:
        return fills
    return table.notation_of(column.name).write(fills)


def _as_categories(table: Table, column: matching.Column, fills: pl.Series) -> pl.Series:
    """Each category as the column spells it, if it has it."""
    own = table.cells[column.name]
    firsts = (column.values.is_first_distinct() & column.values.is_not_null()).arg_true()
    spellings = dict(zip(column.values.gather(firsts), own.gather(firsts), strict=True))
    cells = [spellings.get(fill, fill) for fill in fills]
    return pl.Series(list(map(str, cells)) if own.dtype == pl.String else cells, strict=False)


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
