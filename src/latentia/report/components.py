"""The tables of components: their sizes, what sets each apart, and their parameters."""

from collections import Counter
from typing import Any, NamedTuple

import numpy as np

from latentia.engine import Array
from latentia.estimators.summary import stay
from latentia.families import Regression
from latentia.plot.marginals import column_label
from latentia.plot.rows import Rows
from latentia.plot.style import short
from latentia.plot.view import Feature, View
from latentia.report.errors import Errors
from latentia.report.words import number, percent

_MOST_COMPONENTS = 50
_MOST_CELLS = 1200
_MOST_LINES = 200
_MOST_CATEGORIES = 8
_NOTABLE = 0.4  # standard deviations from the overall mean
_MOST_TRAITS = 3
_SHADED_CHANCES = (0.02, 0.2, 0.6)


class Cell(NamedTuple):
    value: str
    error: str = ""
    spread: str = ""
    shade: int = 0  # from -3, far below the overall mean, to 3


class Line(NamedTuple):
    label: str
    cells: list[Cell]


def describe(view: View, rows: Rows, errors: Errors) -> dict[str, Any]:
    shown = view.largest(_MOST_COMPONENTS)
    most_lines = min(_MOST_CELLS // len(shown), _MOST_LINES)
    features = _listed(view, most_lines)
    sizes = np.bincount(rows.assigned + 1, minlength=view.k + 1)
    contrasts, names = np.array([feature.contrasts for feature in view.features]), view.names
    lines = [_line(feature, shown, errors) for feature in features]
    return {
        "each": [
            {
                "number": k,
                "name": names[k],
                "weight": view.weights[k],
                "share": _share(view.weights[k], _entry(errors.weights, k)),
                "rows": sizes[k + 1],
                "traits": _traits(view.features, contrasts[:, k], k),
            }
            for k in shown.tolist()
        ],
        "noise_rows": sizes[0],
        "lines": lines + _coefficients(view, shown, errors)[:most_lines],
        "hidden_lines": len(view.features) - len(features),
        "chain": _chain(view, shown, errors) if view.kind == "hmm" else None,
        "note": errors.note,
    }


def _listed(view: View, most: int) -> list[Feature]:
    """The most telling, in the table's order. One column's categories must not bury the rest."""
    features, counts, chosen = view.features, Counter[Any](), []
    for at in np.argsort([-feature.separation for feature in features], kind="stable"):
        counts[name := features[at].column.name] += 1
        if counts[name] <= _MOST_CATEGORIES:
            chosen.append(at)
    return [features[at] for at in sorted(chosen[:most])]


def _traits(features: list[Feature], contrasts: Array, k: int) -> list[str]:
    """The few ways in which a component differs most from the whole, one to a column."""
    traits: dict[Any, str] = {}
    for at in np.argsort(-np.abs(contrasts), kind="stable"):
        feature, contrast = features[at], contrasts[at]
        column = feature.column
        if abs(contrast) < _NOTABLE or len(traits) == _MOST_TRAITS:
            break
        if column.shares is None or column.categories is None:
            trait = f"{'high' if contrast > 0 else 'low'} {short(column.label)}"
        elif contrast > 0 or len(column.categories) == 2:
            code = feature.code if contrast > 0 else 0
            category = short(column.categories[code or 0])
            trait = f"{short(column.label)} = {category} ({column.shares[k, code]:.0%})"
        else:
            continue
        traits.setdefault(column.name, trait)
    return list(traits.values())


def _line(feature: Feature, shown: Array, errors: Errors) -> Line:
    column = feature.column
    shades = np.clip(np.trunc(feature.contrasts / _NOTABLE), -3, 3).astype(int)
    own, cells = errors.columns.get(column.name), []
    if own is not None and feature.code is not None:
        own = own[:, feature.code]
    spreads = np.sqrt(column.variances)
    spread_name = "scale" if column.family == "student_t" else "sd"
    usual = np.median(spreads) / 10
    for k in shown:
        if feature.code is not None or column.family == "bernoulli":
            cell = _share(feature.means[k], _entry(own, k))
        else:
            unit = min(usual, spreads[k]) or usual  # the same places throughout, unless too few
            cell = _estimate(feature.means[k], _entry(own, k), unit)
            cell = cell._replace(spread=f"{spread_name} {number(spreads[k], unit)}")
        cells.append(cell._replace(shade=shades[k]))
    return Line(feature.label, cells)


def _coefficients(view: View, shown: Array, errors: Errors) -> list[Line]:
    lines = []
    for names, family, params in getattr(view.estimator, "blocks_", ()):
        if not isinstance(family, Regression):
            continue
        slopes = [f"slope on {column_label(name)}" for name in names if name != family.response]
        values, own = np.column_stack(params), errors.coefficients.get(family.response)
        for j, term in enumerate(["intercept", *slopes, "residual sd"]):
            unit = np.abs(values[:, j]).max() / 100
            cells = [_estimate(values[k, j], _entry(own, (k, j)), unit) for k in shown]
            lines.append(Line(f"{column_label(family.response)}: {term}", cells))
    return lines


def _chain(view: View, shown: Array, errors: Errors) -> list[dict[str, Any]]:
    """For each state: where it leads, its mean stay, and how often a sequence begins in it."""
    params, stays = view.estimator._fitted()[1], view.estimator.dwell_times()

    def move(origin: int, target: int) -> Cell:
        chance = params.transitions[origin, target]
        cell = _share(chance, _entry(errors.transitions, (origin, target)))
        return cell._replace(shade=int(np.searchsorted(_SHADED_CHANCES, chance)))

    return [
        {
            "moves": [move(k, target) for target in shown],
            "stay": stay(stays[k], ",.1f"),
            "start": _share(params.start[k], np.nan).value,
        }
        for k in shown
    ]


def _entry(errors: Array | None, index: Any) -> float:
    return np.nan if errors is None else float(errors[index])


def _estimate(value: float, error: float, unit: float) -> Cell:
    """To the second digit of `unit`, or further if the error would otherwise read as 0."""
    if not 0 < error < np.inf:
        return Cell(number(value, unit), "?" if error == np.inf else "")
    unit = min(unit or error, 10 * error)
    return Cell(number(value, unit), number(error, unit))


def _share(value: float, error: float) -> Cell:
    if not 0 < error < np.inf:
        return Cell(percent(round(value, 6)), "?" if error == np.inf else "")
    cell = _estimate(100 * value, 100 * error, 1)
    return cell._replace(value=f"{cell.value}%")
