"""How a fit came about: its climb, and the candidates that it beat."""

from itertools import pairwise
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from latentia import engine
from latentia.plot import style
from latentia.plot.replay import replay
from latentia.plot.rows import Rows, look_if_given
from latentia.plot.view import View, kind_of

_MOST_MARKED = 60
_REPLAYED_ROWS = 20_000
_LEAST_SPAN = 0.1  # nats: magnified further, the last digits of a finished fit look like a climb


def convergence(
    estimator: Any,
    X: Any = None,
    *,
    iterations: int = 40,
    ax: Axes | None = None,
    **about_rows: Any,
) -> Axes:
    """The objective, iteration by iteration.

    Without `X`, this is the `history_` of the winning start. With `X`, textbook EM is replayed
    from a blurred copy of the fit, and drawn with its lower bound: each M-step raises the bound,
    and each E-step lifts it to touch the log-likelihood. k-means and variational models have no
    separate bound, and nor has a model without a `q`.

    Parameters
    ----------
    estimator : fitted mixture, k-means or HMM
    X : array-like or data frame, optional
        The rows. A replay uses up to 20,000 of them.
    iterations : int
        The most to replay.
    ax : Axes, optional
        By default, those of a new figure.
    **about_rows
        `labels`, `sample_weight`, `lengths` and `sequence`, as in the fit.
    """
    view, rows = look_if_given(estimator, X, **about_rows)
    if rows is None and not hasattr(estimator, "history_"):
        raise ValueError("This model was not fitted, so it has no history. Pass X for a replay.")
    ax = style.axes_or_new(ax)
    if rows is None:
        _climb(ax, view, np.asarray(estimator.history_), first=1)
    else:
        _replayed(ax, view, rows, iterations)
    _finish(ax)
    return ax


def _climb(ax: Axes, view: View, objectives: Any, first: int) -> None:
    values = -objectives if view.kind == "kmeans" else objectives
    marker = "o" * (len(values) <= _MOST_MARKED)
    steps = first + np.arange(len(values))
    ax.plot(steps, values, color=style.colour(0), marker=marker, ms=4, label=view.objective)
    ax.set(xlabel="iteration", ylabel=view.objective)
    if view.kind != "kmeans" and np.ptp(values) < _LEAST_SPAN / 2:
        ax.set_ylim(values[-1] - 0.75 * _LEAST_SPAN, values[-1] + 0.25 * _LEAST_SPAN)


def _replayed(ax: Axes, view: View, rows: Rows, iterations: int) -> None:
    run = replay(view, rows, iterations, _REPLAYED_ROWS)
    objectives = np.array([step.objective for step in run.steps])
    _climb(ax, view, objectives * (view.model.unit if view.kind == "kmeans" else 1), first=0)
    thinned = len(run.shown) < len(rows.counted)
    style.footnote(ax, "textbook EM, replayed" + f" on {len(run.shown):,} rows" * thinned)
    if view.variational or not hasattr(view.model, "q"):
        return
    corners = [(0, objectives[0])]
    for number, (old, new) in enumerate(pairwise(run.steps), start=1):
        raised = engine.LowerBound(view.model, run.batch, old.params)(new.params)
        corners += [(number, raised), (number, new.objective)]
    ax.plot(*np.array(corners).T, color=style.colour(1), zorder=1, label="lower bound")
    ax.legend(frameon=False, loc="lower right")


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
