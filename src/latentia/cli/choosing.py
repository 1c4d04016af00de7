"""Which columns of a table are fitted, and with which families."""

import re
from collections import defaultdict
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from latentia import families
from latentia.cli.options import Choice, names
from latentia.cli.tables import codes, dates
from latentia.cli.tables.table import MixedColumnError, Table, plain_text
from latentia.engine import Array
from latentia.estimators import column_types, inputs
from latentia.estimators.cells import cells
from latentia.estimators.hmm import sequences, time_columns

_FAMILIES: dict[str, Any] = {
    "gaussian": families.Gaussian,
    "student_t": families.StudentT,
    "categorical": families.Categorical,
    "bernoulli": families.Bernoulli,
    "poisson": families.Poisson,
    "multinomial": families.Multinomial,
    "exponential": families.Exponential,
    "gamma": families.Gamma,
}
_INDEX_NAME = re.compile(r"__index_level_\d+__|Unnamed: 0|rownames")
_EVERY = ""  # in place of a column's name, for a bare family


class Chosen(NamedTuple):
    X: pl.DataFrame
    family: dict[tuple[str, ...], Any]  # other columns go by their values
    all_gaussian: bool
    left_out: dict[str, str]
    weights: Array | None
    weight_type: str | None

    @property
    def notes(self) -> list[str]:
        reasons = [f"{name} ({why})" for name, why in self.left_out.items()]
        return [f"Left out: {inputs.listing(reasons, 30)}"] if reasons else []


def choose(table: Table, choice: Choice, *, in_time: bool = False, **roles: str) -> Chosen:
    """`roles` gives the columns that other options, such as --labels, have taken."""
    wanted = [table.find(name, "--columns") for name in names(choice.columns)]
    ignored = [table.find(name, "--ignore") for name in names(choice.ignore)]
    roles["weights"] = choice.weights
    taken = {table.find(name, f"--{role}"): role for role, name in roles.items() if name}
    if both := [name for name in wanted if name in taken]:
        raise ValueError(f"Column {both[0]!r} is in both --columns and --{taken[both[0]]}.")
    named = _named_families(table, choice.family)
    left_out = {name: "not in --columns" for name in table.cells.columns if wanted}
    left_out = {name: why for name, why in left_out.items() if name not in [*wanted, *taken]}
    left_out |= {name: "index" for name in table.index if name not in [*wanted, *named, *taken]}
    left_out |= dict.fromkeys(ignored, "ignored")
    steps = _sequences(table, roles.get("sequence")) if in_time else None
    columns = []
    for name in wanted or table.cells.columns:
        if name in left_out or name in taken:
            continue
        asked = name in wanted or name in named
        column: pl.Series | str = "dates"
        if name in named or not dates.are_spelled(table.cells[name]):
            column = _column(table, name, named.get(name, named.get(_EVERY)), asked)
        if isinstance(column, str):
            left_out[name] = column
        elif steps is not None and not asked and _is_time(column, steps):
            left_out[name] = "time"
        else:
            columns.append(column)
    if not columns:
        found = inputs.listing([f"{name!r} ({why})" for name, why in left_out.items()])
        raise ValueError(f"There is no column to fit. Left out: {found or 'none'}.")
    weights = None
    if choice.weight_type and not choice.weights:
        raise ValueError("--weight-type needs --weights.")
    if choice.weights:
        weights = table.numbers(table.find(choice.weights, "--weights")).to_numpy()
    X = pl.DataFrame(columns)
    chosen = _plan(
        X, named, weights, choice.weight_type, table.positions, picked=bool(wanted), in_time=in_time
    )
    for column in chosen.X:
        _check(table, column, named.get(column.name, named.get(_EVERY)))
    left_out |= chosen.left_out
    return chosen._replace(left_out={n: left_out[n] for n in table.cells.columns if n in left_out})


def labels(table: Table, name: str) -> Array:
    """Whole numbers if they all are, with -1 for an unknown class; otherwise text."""
    if table.context is not None:
        return labels(table.in_context, name)[len(table.context.cells) :]
    name = table.find(name, "--labels")
    values = table.categories(name)
    if not (values.dtype.is_numeric() and (values % 1 == 0).all()):
        return table.words(name).to_numpy()
    if values.unique().sort().to_list() == [-1, 1]:
        raise ValueError(
            f"Column {name!r} holds only -1 and 1, and -1 means an unknown class. "
            "Rename that class, or leave unknown cells empty."
        )
    return values.fill_null(-1).cast(pl.Int64, strict=False).to_numpy()


def sequence(table: Table, name: str) -> pl.Series:
    """The name of each row's sequence."""
    text = table.text(table.find(name, "--sequence"))
    if text.has_nulls():
        where = table.line(text.is_null().arg_true()[0])
        raise ValueError(f"Column {name!r} is missing in {where}. Each row needs a sequence.")
    return text


def times(table: Table, left_out: dict[str, str]) -> Array | None:
    """The first column of times that can be an axis. Of dates as text, 01/02/2024 is unclear."""
    for name in (name for name, why in left_out.items() if why in ("time", "dates", "index")):
        column = table.numbers(name) if left_out[name] == "time" else table.cells[name]
        if column.dtype == pl.String and table.text(name).str.contains(r"^\d{4}[-/]").all():
            with suppress(pl.exceptions.ComputeError):  # no format fits
                column = table.text(name).str.to_datetime(strict=False, time_zone="UTC")
        usable = column.dtype in (pl.Date, pl.Datetime)
        if column.dtype.is_numeric():  # but not a code such as 202412, which leaps to 202501
            steps = np.diff(column.to_numpy())
            usable = bool(steps.max() <= 10 * np.median(steps))
        if usable and not column.has_nulls() and (column > column.shift()).all():
            return column.to_numpy()
    return None


def _sequences(table: Table, name: str | None) -> sequences.Sequences:
    ranks = sequence(table, name).rank("dense").to_numpy() if name else None
    return sequences.read(np.empty((len(table.cells), 1)), None, ranks, None)


def _is_time(column: pl.Series, steps: sequences.Sequences) -> bool:
    if not column.dtype.is_numeric():
        return False
    return time_columns.may_count_time(column.name, column.cast(pl.Float64).to_numpy(), steps)


def _named_families(table: Table, option: str) -> dict[str, str]:
    named = {}
    for name, _, kind in (entry.rpartition("=") for entry in names(option)):
        if kind.strip().lower() not in _FAMILIES:
            raise ValueError(f"--family takes {', '.join(_FAMILIES)}; not {kind!r}.")
        named[table.find(name, "--family") if name else _EVERY] = kind.strip().lower()
    return named


def _column(table: Table, name: str, kind: str | None, asked: bool) -> pl.Series | str:
    """The column with its type, or why it is left out."""
    try:
        column = table.categories(name) if kind == "categorical" else table.typed(name)
    except MixedColumnError:
        if asked:
            raise
        return "numbers mixed with much text"
    if not column.count():
        return "empty"
    if column.dtype.is_nested() or column.dtype == pl.Binary:
        return "neither numbers nor text"
    if not asked and dates.are_digits(column):
        return "dates"
    return "identifier" if not asked and _names_rows(table, column) else column


def _names_rows(table: Table, column: pl.Series) -> bool:
    """Whether a column is codes, or the row numbers that pandas and R write, with none repeated."""
    unnamed = column.name == table.cells.columns[0] and not table.header[0].strip()
    index = unnamed or _INDEX_NAME.fullmatch(column.name)
    numbers = index and column.dtype.is_numeric() and (column % 1 == 0).all()
    return bool(numbers or column.dtype == pl.Categorical) and column.n_unique() == len(column) > 2


def _plan(
    X: pl.DataFrame,
    named: dict[str, str],
    weights: Array | None,
    weight_type: str | None,
    positions: Array | None,
    *,
    picked: bool,
    in_time: bool,
) -> Chosen:
    table = cells(X)._replace(positions=positions)
    kinds = {name: kind for name, kind in named.items() if name in X.columns}
    if general := named.get(_EVERY):
        useless = column_types.plan(table, None, weights, picked, weight_type).left_out
        for name in X.columns:
            if name not in useless:
                takes = X[name].dtype.is_numeric() or general == "categorical"
                kinds.setdefault(name, general if takes else "")
    groups = defaultdict(list)
    for name in X.columns:
        if name in kinds:
            groups[kinds[name]].append(name)
    family = {tuple(group): _FAMILIES[kind]() if kind else None for kind, group in groups.items()}
    plan = column_types.plan(table, family, weights, picked, weight_type)
    # A fit may drop a column of numbers that has no family, as the time or an identifier.
    for own, group in plan.blocks if picked else ():
        if own.name == "gaussian" or (in_time and any(X[n].dtype.is_numeric() for n in group)):
            family[tuple(group)] = own
    return Chosen(
        X[[name for name in X.columns if name not in plan.left_out]],
        {group: own for group, own in family.items() if own is not None},
        all(own.name == "gaussian" for own, _ in plan.blocks),
        {name: "text" if why == "ignored" else why for name, why in plan.left_out.items()},
        weights,
        weight_type,
    )


def _check(table: Table, column: pl.Series, kind: str | None) -> None:
    """Stop at a cell that may or may not be missing, and tell which spellings were joined."""
    name = column.name
    if column.dtype.is_numeric() and kind != "categorical":
        codes.check_numbers(table, name, column)
    elif column.dtype in (pl.String, pl.Categorical, pl.Enum):
        codes.check_text(table, name, column.drop_nulls().unique())
        written, read = table.text(name), plain_text(column.cast(pl.String))
        if len(rows := (written != read).arg_true()):
            table.notes.append(
                f"Read {written[rows[0]]!r} in column {name!r} as {read[rows[0]]!r}, and so for "
                "any like it. --keep-case keeps them apart."
            )
