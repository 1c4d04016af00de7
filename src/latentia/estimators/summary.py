"""A fitted model as a few lines of text."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from latentia.engine import Array
from latentia.families import Categorical, Family, Regression, StudentT
from latentia.families.base import Parametric

_MOST_CATEGORIES = 12


def table(rows: Sequence[Sequence[str]]) -> list[str]:
    """Aligned lines: the first column to the left, the others to the right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [
        "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]).rstrip()
        for row in rows
    ]


def printable(text: object) -> str:
    """Users' text, with anything that could steer a terminal spelled out."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(text))


def moment_rows(names: list[Any], means: Array, variances: Array) -> list[list[str]]:
    return [
        [_label(name), *map(_mean_and_deviation, means[:, j], np.sqrt(variances[:, j]))]
        for j, name in enumerate(names)
    ]


def rows(
    names: list[Any], family: Family, params: Any, categories: dict[Any, list[Any]]
) -> list[list[str]]:
    """A row for each column, category or coefficient, with a cell for each component."""
    if isinstance(family, Categorical):
        categories = categories or {names[0]: list(range(family.block.levels[0]))}
        blocks = zip(names, params.probabilities.swapaxes(0, 1), strict=True)
        return [row for name, own in blocks for row in _category_rows(name, categories[name], own)]
    if isinstance(family, Regression):
        terms = ["intercept", *(_label(name) for name in names if name != family.response), "sigma"]
        values = np.column_stack(params).T
        pairs = zip(terms, values, strict=True)
        return [[f"{_label(family.response)}: {term}", *cells(v, ".4g")] for term, v in pairs]
    if not isinstance(family, Parametric):
        return []
    moments = family.conditional(params, np.full((1, len(names)), np.nan))
    found = moment_rows(names, *(moment.reshape(-1, len(names)) for moment in moments))
    return found + [
        ["df", *cells(df[:, 0], ".3g")] for df in params[4:] if isinstance(family, StudentT)
    ]


def _category_rows(name: Any, categories: list[Any], shares: Array) -> list[list[str]]:
    """The commonest, and one row for any others, so that the shares add up."""
    order = np.argsort(-shares[:, : len(categories)].sum(axis=0))
    found = [
        [f"{_label(name)} = {printable(categories[code])}", *cells(shares[:, code], ".3f")]
        for code in sorted(order[:_MOST_CATEGORIES])
    ]
    if len(others := order[_MOST_CATEGORIES:]):
        rest = shares[:, others].sum(axis=1)
        found.append([f"{_label(name)}: {len(others):,} more", *cells(rest, ".3f")])
    return found


def cells(values: Array, form: str) -> list[str]:
    return [format(value, form) for value in values]


def stay(steps: float, form: str) -> str:
    """The mean length of a stay in a state."""
    return format(steps, form) if steps < 1e9 else "never left"


def family_lines(blocks: Sequence[tuple[list[Any], Family, Any]]) -> list[str]:
    """A line for each family. Semicolons part its blocks, which are independent of each other."""
    found: dict[str, list[str]] = {}
    for names, family, _ in blocks:
        found.setdefault(family.name, []).append(", ".join(map(printable, names)))
    if "categorical" in found:  # whose columns are independent within a block too
        found["categorical"] = [", ".join(found["categorical"])]
    return [f"{name}: {'; '.join(own)}" for name, own in found.items()]


def _label(name: Any) -> str:
    return printable(name) if isinstance(name, str) else f"column {name}"


def describe(
    estimator: Any,
    title: str,
    d: int,
    body: list[list[str]],
    legend: list[str],
    notes: bool,
    unit: str = "component",
) -> str:
    weights = estimator.weights_ if unit == "component" else estimator._params.weights
    k = len(weights)
    lines = [f"{title}: {k} {unit}{'s' * (k > 1)}, {d} column{'s' * (d > 1)}"]
    if hasattr(estimator, "status_"):
        lines += _quality(estimator)
    classes = list(getattr(estimator, "classes_", ()))
    head = [
        [unit, *map(str, range(k))],
        *([["class", *map(printable, classes), *[""] * (k - len(classes))]] if classes else []),
        ["weight" if unit == "component" else "share of steps", *cells(weights, ".3f")],
    ]
    lines += ["", *table(head + body), "", *legend]
    if hasattr(estimator, "selection_"):
        lines += ["", *_ranking(estimator.selection_, unit)]
    if notes and hasattr(estimator, "status_"):
        lines += filter(None, [*estimator._notes, estimator.message_])
    return "\n".join(lines)


def distinct_candidates(selection: Any) -> Any:
    """Structures that are the same model at some size, as many are for one component, once."""
    return selection.unique(
        ["n_components", selection.columns[2]], keep="first", maintain_order=True
    )


def _ranking(selection: Any, unit: str, most: int = 5) -> list[str]:
    selection = distinct_candidates(selection)
    criterion, usable = selection.columns[2], selection.filter(status="converged")
    rows = [
        [f"{count} x {kind}" if kind else f"{count} {unit}{'s' * (count > 1)}", f"{score:.3f}"]
        for count, kind, score in usable[:most, :3].rows()
    ]
    failed = len(selection) - len(usable)
    title = f"Best of {len(selection)} candidates" + f" ({failed} failed)" * (failed > 0)
    return table([[title, criterion.upper()], *rows])


def estimate(estimator: Any) -> str:
    """What kind of estimate the parameters are."""
    model, params = estimator._fitted()
    if model.plain:
        return "posterior mode, with shrinkage where the rows are few for the parameters"
    return (
        "posterior mode, under the given prior" if model.log_prior(params) else "maximum likelihood"
    )


def _quality(estimator: Any) -> list[str]:
    figures = estimator.log_likelihood_, estimator.n_parameters_, *estimator._sizes
    bic, aic = map(estimator._training_criterion, ("bic", "aic"))
    weighted = figures[-1] != len(estimator.labels_)
    meaning = "repeats" if figures[-2] == figures[-1] else "sampling weights"
    weights = f" (total weight {figures[-1]:,.6g}, as {meaning})" * weighted
    lines = [
        f"Rows: {len(estimator.labels_):,}{weights}",
        f"Log-likelihood: {figures[0]:.3f}   Parameters: {figures[1]}   "
        f"BIC: {bic:.3f}   AIC: {aic:.3f}",
        *([] if estimator._is_variational() else [f"Estimate: {estimate(estimator)}"]),
        f"Status: {estimator.status_} after {estimator.n_iter_} iteration"
        + "s" * (estimator.n_iter_ != 1),
    ]
    if estimator.n_starts_ > 1:
        lines[-1] += (
            f"; {estimator.n_best_starts_} of {estimator.n_starts_} starts reached this fit"
        )
    return lines


def _mean_and_deviation(mean: float, deviation: float) -> str:
    """Three digits of the deviation, and the mean to the same place."""
    if not 1e-5 < deviation < 1e9:
        return f"{mean:.6g} ({deviation:.3g})"
    return f"{mean:.{places(deviation)}f} ({deviation:.{places(deviation)}f})"


def places(value: float) -> int:
    """The decimal places that show three digits of it."""
    return max(2 - math.floor(math.log10(value)), 0)
