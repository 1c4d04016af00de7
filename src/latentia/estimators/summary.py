"""A fitted model as a few lines of text."""

import math
from collections.abc import Sequence
from typing import Any

from latentia.engine import Array
from latentia.models.criteria import penalised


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


def describe(estimator: Any, title: str, means: Array, deviations: Array, notes: bool) -> str:
    k, d = means.shape
    lines = [f"{title}: {k} component{'s' * (k > 1)}, {d} column{'s' * (d > 1)}"]
    if hasattr(estimator, "status_"):
        lines += _quality(estimator)
    classes = list(getattr(estimator, "classes_", ()))
    names = estimator._names or [f"column {j}" for j in range(d)]
    rows = [
        ["component", *map(str, range(k))],
        *([["class", *map(printable, classes), *[""] * (k - len(classes))]] if classes else []),
        ["weight", *(f"{weight:.3f}" for weight in estimator.weights_)],
        *(
            [printable(name), *map(_mean_and_deviation, means[:, j], deviations[:, j])]
            for j, name in enumerate(names)
        ),
    ]
    lines += ["", *table(rows), "", "Cells are mean (standard deviation)."]
    if estimator.noise_weight_:
        lines.append(f"The noise component has weight {estimator.noise_weight_:.3g}.")
    if hasattr(estimator, "selection_"):
        lines += ["", *_ranking(estimator.selection_)]
    if notes and hasattr(estimator, "status_"):
        lines += filter(None, [*estimator._notes, estimator.message_])
    return "\n".join(lines)


def _ranking(selection: Any, most: int = 5) -> list[str]:
    criterion, usable = selection.columns[2], selection.filter(status="converged")
    rows = [
        [f"{count} x {kind}", f"{score:.3f}"] for count, kind, score in usable[:most, :3].rows()
    ]
    failed = len(selection) - len(usable)
    title = f"Best of {len(selection)} candidates" + f" ({failed} failed)" * (failed > 0)
    return table([[title, criterion.upper()], *rows])


def _quality(estimator: Any) -> list[str]:
    figures = estimator.log_likelihood_, estimator.n_parameters_, estimator._total_weight
    weighted = estimator._total_weight != len(estimator.labels_)
    lines = [
        f"Rows: {len(estimator.labels_):,}"
        + f" (total weight {estimator._total_weight:,.6g})" * weighted,
        f"Log-likelihood: {figures[0]:.3f}   Parameters: {figures[1]}   "
        f"BIC: {penalised('bic', *figures):.3f}   AIC: {penalised('aic', *figures):.3f}",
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
    places = max(2 - math.floor(math.log10(deviation)), 0)
    return f"{mean:.{places}f} ({deviation:.{places}f})"
