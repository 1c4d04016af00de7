"""Which family models each column."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from latentia.engine import Array
from latentia.estimators import dates, inputs
from latentia.estimators.cells import Cells
from latentia.estimators.encoding import Encoding
from latentia.estimators.inputs import listing
from latentia.families import Categorical, Family, Gaussian
from latentia.families.family import adapt

MOST_CATEGORIES = 10_000
_FEW_VALUES = 12  # a scale from 0 to 10 and a month both count
_MOST_CHOSEN_CATEGORIES = 100
_ID_NAME = re.compile(r"(^|[\W_])(id|ID|Id)$|^(key|index)$|[a-z]I[dD]$")


def plan(
    table: Cells,
    family: Any,
    sample_weight: Any = None,
    picked: bool = False,
    weight_type: str | None = None,
) -> Encoding:
    """Give each column its family: the user's, or else one that suits its values.

    If the user has `picked` the columns by name, numbers are never taken for identifiers.
    """
    names = list(table.columns)
    blocks: list[tuple[Family, list[Any]]] = []
    left_out: dict[Any, str] = {}
    asked = (
        family if isinstance(family, Mapping) else {} if family is None else {tuple(names): family}
    )
    free = list(names)
    for key, own in asked.items():
        group = list(key) if isinstance(key, tuple) and key not in table.columns else [key]
        for name in group:
            if name not in free:
                problem = "more than once" if name in names else "but X has no such column"
                raise ValueError(f"family names column {name!r} {problem}.")
            free.remove(name)
        if own is None:
            left_out |= dict.fromkeys(group, "ignored")
        else:
            blocks.append((adapt(own), group))
    rows = len(next((column for column in table.columns.values() if column is not None), ()))
    weights = inputs.read_weights(sample_weight, rows) if rows else None
    weights = weights if weights is not None and weights.any() else None  # refused later
    used = slice(None) if weights is None else weights > 0
    columns = {name: None if c is None else c[used] for name, c in table.columns.items()}
    # Whole weights stand for repeated rows, which change what looks like a category.
    repeats = 1.0
    if weights is not None and weight_type != "sampling" and not (weights % 1).any():
        repeats = weights[used].mean()
    steps = np.diff((np.arange(rows) if table.positions is None else table.positions)[used])
    kinds = {
        name: _kind(name, columns[name], name in table.declared, repeats, steps) for name in free
    }
    kinds |= dict.fromkeys(table.others & kinds.keys(), "neither numbers nor text")
    for name, values in columns.items() if picked else ():
        if kinds.get(name) == "identifier" and values is not None and values.dtype != object:
            kinds[name] = "continuous"
    modelled = {name for name, kind in kinds.items() if kind in ("continuous", "categorical")}
    if blocks or modelled - table.clocks:
        kinds |= dict.fromkeys(modelled & table.clocks, "time")
    for default, kind in ((Gaussian(), "continuous"), (Categorical(), "categorical")):
        if group := [name for name in free if kinds[name] == kind]:
            blocks.append((default, group))
    left_out |= {n: kind for n, kind in kinds.items() if kind not in ("continuous", "categorical")}
    if not blocks:
        found = listing([f"{name!r} ({why})" for name, why in left_out.items()])
        raise inputs.TooFewRowsError(
            f"There is no column to fit (n_samples={rows}). Left out: {found}."
        )
    categories = {
        name: _categories(name, columns[name], table.declared.get(name))
        for own, group in blocks
        if isinstance(own, Categorical)
        for name in group
    }
    constants = {
        name: _first_value(columns[name]) for name, why in left_out.items() if why == "constant"
    }
    ordered = frozenset(name for name in categories if table.declared.get(name))
    return Encoding(blocks, categories, left_out, names, table.library, constants, ordered)


def most_values(family: Any) -> int:
    """The most categories that `plan` may give a column."""
    asked = family.values() if isinstance(family, Mapping) else [family]
    chosen = any(isinstance(own, Categorical) for own in asked)
    return MOST_CATEGORIES if chosen else _MOST_CHOSEN_CATEGORIES


def _first_value(values: Any) -> Any:
    return next(value for value in inputs.factorise(values)[1] if not inputs.is_missing(value))


def _categories(name: Any, values: Array | None, order: list[Any] | None) -> list[Any]:
    found = [] if values is None else inputs.factorise(values)[1]
    found = [value for value in found if not inputs.is_missing(value)]
    if len(found) > MOST_CATEGORIES:
        raise ValueError(
            f"Column {name!r} has more than the limit of {MOST_CATEGORIES:,} categories."
        )
    if order is not None:
        return sorted(found, key={value: at for at, value in enumerate(order)}.__getitem__)
    if all(isinstance(v, float) and v.is_integer() and abs(v) < 2**63 for v in found):
        found = list(map(int, found))
    return sorted(found, key=lambda value: (isinstance(value, str), value))


def _kind(name: Any, values: Array | None, declared: bool, repeats: float, steps: Any) -> str:
    """ "continuous", "categorical", or why the column is left out."""
    if values is None:
        return "dates"
    if values.dtype == object:
        return _text_kind(name, values, declared, repeats)
    seen = values[~np.isnan(values)]
    if not len(seen):
        return "continuous"  # and refused there, by name
    whole = bool((seen == seen.round()).all())
    if not whole and len(np.unique(seen[:1000])) > 2:
        return "continuous"
    levels = np.unique(seen)
    if len(levels) == 1:
        return "constant"
    if len(levels) <= (_FEW_VALUES if whole else 2) and 2 * len(levels) <= len(seen) * repeats:
        return "categorical"
    named = isinstance(name, str) and _ID_NAME.search(name)
    counting = repeats < 2 and len(values) > 10 and bool((np.diff(values) == steps).all())
    return "identifier" if whole and (named or counting) else "continuous"


def _text_kind(name: Any, values: Array, declared: bool, repeats: float) -> str:
    codes, found = inputs.factorise(values)
    counts = dict(zip(found, np.bincount(codes).tolist(), strict=True))
    counts = {value: count for value, count in counts.items() if not inputs.is_missing(value)}
    total, texts = sum(counts.values()), [value for value in counts if not isinstance(value, bool)]
    if declared and 1 < len(counts) <= _MOST_CHOSEN_CATEGORIES:
        return "categorical"
    if dates.are_spelled({str(value): counts[value] for value in texts[: dates.SAMPLE_CELLS]}):
        return "dates"
    numbers = [value for value in texts if inputs.LOOKS_NUMERIC.fullmatch(str(value).strip())]
    padded = sum(bool(re.fullmatch(r"0\d+", str(value))) for value in numbers)  # codes, like 00137
    named = (
        declared or 10 * padded > len(numbers) or (isinstance(name, str) and _ID_NAME.search(name))
    )
    # Measurements with an odd cell must never pass for categories: they are read, or refused.
    if 2 * sum(map(counts.__getitem__, numbers)) > total and not named:
        whole = all(str(value).strip().lstrip("-").isdecimal() for value in numbers)
        if not whole or len(numbers) > _FEW_VALUES:
            return "continuous"
    if 2 * len(counts) > total * repeats and len(counts) > 2:
        return "identifier"
    if len(counts) > _MOST_CHOSEN_CATEGORIES:
        return "too many categories"
    return "constant" if len(counts) == 1 else "categorical"
