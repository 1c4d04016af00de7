"""The tables of components: their sizes, what sets each apart, and their parameters."""

from typing import Any, NamedTuple

import numpy as np

from latentia.engine import Array
from latentia.families import Regression
from latentia.plot.marginals import column_label
from latentia.plot.rows import Rows
from latentia.plot.style import short
from latentia.plot.view import Feature, View
from latentia.report.words import number, percent

_MOST_COMPONENTS = 50
_MOST_CELLS = 1200
_MOST_LINES = 200
_NOTABLE = 0.4  # standard deviations from the overall mean
_MOST_TRAITS = 3


class Cell(NamedTuple):
    value: str
    error: str = ""
    spread: str = ""
    shade: int = 0  # from -3, far below the overall mean, to 3


class Line(NamedTuple):
    label: str
    cells: list[Cell]


def describe(view: View, rows: Rows) -> dict[str, Any]:
    shown = view.largest(_MOST_COMPONENTS)
    features = view.telling(min(_MOST_CELLS // len(shown), _MOST_LINES))
    sizes = np.bincount(rows.assigned + 1, minlength=view.k + 1)
    contrasts, names = np.array([feature.contrasts for feature in view.features]), view.names
    lines = [_line(feature, shown) for feature in features] + _coefficients(view, shown)
    return {
        "each": [
            {
                "number": k,
                "name": names[k],
                "share": view.weights[k],
                "rows": sizes[k + 1],
                "traits": _traits(view.features, contrasts[:, k], k),
            }
            for k in shown.tolist()
        ],
        "noise_rows": sizes[0],
        "lines": lines,
        "chain": _chain(view, shown) if view.kind == "hmm" else None,
        "hidden_lines": len(view.features) - len(features),
    }


def _chain(view: View, shown: Array) -> list[dict[str, Any]]:
    """For each state: how often a sequence begins in it, its mean stay, and where it leads."""
    params, stays = view.estimator._fitted()[1], view.estimator.dwell_times()
    return [
        {
            "start": percent(round(params.start[k], 6)),
            "stay": f"{stays[k]:,.1f}" if stays[k] < 1e9 else "never left",
            "moves": [
                Cell(
                    percent(round(chance, 6)), shade=int(np.searchsorted([0.02, 0.2, 0.6], chance))
                )
                for chance in params.transitions[k, shown]
            ],
        }
        for k in shown
    ]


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


def _line(feature: Feature, shown: Array) -> Line:
    column = feature.column
    shades = np.clip(np.trunc(feature.contrasts / _NOTABLE), -3, 3).astype(int)
    if feature.code is not None or column.family == "bernoulli":
        cells = [Cell(percent(round(feature.means[k], 6)), shade=shades[k]) for k in shown]
        return Line(feature.label, cells)
    spreads, cells = np.sqrt(column.variances), []
    usual = np.median(spreads) / 10
    for k in shown:
        unit = min(usual, spreads[k]) or usual  # the same places throughout, unless too few
        cells.append(Cell(number(feature.means[k], unit), "", number(spreads[k], unit), shades[k]))
    return Line(feature.label, cells)


def _coefficients(view: View, shown: Array) -> list[Line]:
    lines = []
    for names, family, params in getattr(view.estimator, "blocks_", ()):
        if not isinstance(family, Regression):
            continue
        slopes = [f"slope on {column_label(name)}" for name in names if name != family.response]
        terms = zip(["intercept", *slopes, "residual sd"], np.column_stack(params).T, strict=True)
        for term, values in terms:
            cells = [Cell(f"{value:.4g}") for value in values[shown]]
            lines.append(Line(f"{column_label(family.response)}: {term}", cells))
    return lines[: _MOST_CELLS // len(shown)]
