"""How a fit came about: its climb, and the candidates that it beat."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from latentia.plot import style
from latentia.plot.view import kind_of


def convergence(estimator: Any, *, ax: Axes | None = None) -> Axes:
    """The objective after each iteration of the winning start."""
    kind = kind_of(estimator)
    if not hasattr(estimator, "history_"):
        raise ValueError("This model was not fitted here, so it has no history to plot.")
    history = np.asarray(estimator.history_) * (-1 if kind == "kmeans" else 1)
    ax = style.axes_or_new(ax)
    steps = np.arange(1, len(history) + 1)
    ax.plot(steps, history, color=style.colour(0), marker="o" * (len(history) <= 60), markersize=4)
    ax.set(xlabel="iteration", ylabel="inertia" if kind == "kmeans" else "log-likelihood")
    _finish(ax)
    return ax


def selection(estimator: Any, *, ax: Axes | None = None) -> Axes:
    """BIC, or the criterion that `select` used, by number of components and structure.

    The winner is ringed. Candidates that failed or were degenerate leave gaps.

    Parameters
    ----------
    estimator : estimator
        The result of `select`.
    ax : Axes, optional
        By default, those of a new figure.
    """
    if not hasattr(estimator, "selection_"):
        raise ValueError("This plot needs the result of latentia.select, which has selection_.")
    table = estimator.selection_
    criterion, sizes = table.columns[2], sorted(set(table["n_components"]))
    curves: dict[str, dict[int, float]] = {}  # the best structure comes first
    for size, structure, score in table.filter(status="converged")[:, :3].rows():
        curves.setdefault(structure, {})[size] = score
    ax = style.axes_or_new(ax)
    for rank, (structure, scores) in enumerate(curves.items()):
        ax.plot(
            sizes,
            [scores.get(size, np.nan) for size in sizes],
            color=style.colour(rank),
            marker=style.MARKERS[rank % len(style.MARKERS)],
            markersize=4,
            linewidth=2 if rank == 0 else 0.9,
            label=structure,
            zorder=3 if rank == 0 else 2,
        )
    size, _, score = table.row(0)[:3]
    if score is not None:
        ax.scatter(size, score, 220, facecolors="none", edgecolors=style.INK, zorder=4)
    _focus(ax, list(curves.values()))
    if len(curves) > 1:
        ax.legend(frameon=False, fontsize="small", loc="upper left", bbox_to_anchor=(1, 1))
    noun = "states" if kind_of(estimator) == "hmm" else "components"
    ax.set(xlabel=f"number of {noun}", ylabel=f"{criterion.upper()} (smaller is better)")
    _finish(ax)
    return ax


def _focus(ax: Axes, curves: list[dict[int, float]]) -> None:
    """Hopeless structures would flatten the contest among the others."""
    scores = [score for curve in curves for score in curve.values()]
    if len(curves) < 3 or len(curves[0]) < 2:
        return
    best, top = min(scores), max(*curves[0].values(), float(np.median(scores)))
    if 0 < 2 * (top - best) < max(scores) - best:
        ax.set_ylim(best - 0.08 * (top - best), top + 0.08 * (top - best))
        above = sum(score > ax.get_ylim()[1] for score in scores)
        style.footnote(ax, f"{above} worse candidates are off the scale")


def _finish(ax: Axes) -> None:
    ax.locator_params(axis="x", integer=True, min_n_ticks=1)
    ax.ticklabel_format(axis="y", useOffset=False, scilimits=(-4, 10))
    style.tidy(ax)
