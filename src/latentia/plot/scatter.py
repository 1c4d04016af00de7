"""Two columns at a time: the rows, under each component's ellipse."""

from itertools import combinations
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from latentia.engine import Array
from latentia.engine.errors import check_level
from latentia.plot import style
from latentia.plot.histogram import draw_density, limits
from latentia.plot.marginals import Column
from latentia.plot.marks import draw_model, draw_points, frame
from latentia.plot.rows import Rows, look_if_given
from latentia.plot.view import View

MOST_POINTS = 3000
_MOST_PAIRED = 12


def ellipses(
    estimator: Any,
    X: Any = None,
    columns: Any = None,
    *,
    level: float = 0.95,
    max_points: int = MOST_POINTS,
    ax: Axes | None = None,
    **about_rows: Any,
) -> Axes:
    """The rows in two columns, coloured by component, under each component's ellipse.

    A row that lacks one of the two cells is a tick on the other's axis. Gaussian and t columns
    get ellipses, a simple regression gets its lines, and other models get their centres.

    Parameters
    ----------
    estimator : fitted mixture, k-means or HMM
    X : array-like or data frame, optional
        The rows. Without them, only the model is drawn.
    columns : pair of names or positions, optional
        By default, the pair that best separates the components.
    level : float
        The share of each component that its ellipse holds.
    max_points : int
        A larger table is thinned to about this many rows, keeping some of every component.
    ax : Axes, optional
        By default, those of a new figure.
    **about_rows
        `labels`, `sample_weight`, `lengths` and `sequence`, as in the fit.
    """
    view, rows = look_if_given(estimator, X, **about_rows)
    x, y = choose_pair(view, columns)
    check_level(level)
    ax = style.axes_or_new(ax)
    draw_ellipses(ax, view, rows, x, y, level, max_points)
    style.legend(ax, view)
    return ax


def pairs(
    estimator: Any,
    X: Any = None,
    columns: Any = None,
    *,
    level: float = 0.95,
    max_points: int = MOST_POINTS // 2,
    axes: Any = None,
    **about_rows: Any,
) -> Array:
    """A triangle of `ellipses` for each pair of columns, with each `density` on the diagonal.

    `columns` is by default the five that best separate the components, or as many as `axes` has
    rows. `axes` is a square array of Axes, and is returned. The rest is as for `ellipses`.
    """
    view, rows = look_if_given(estimator, X, **about_rows)
    chosen = view.measurements(columns, 5 if axes is None else len(np.atleast_2d(axes)))
    d = len(chosen)
    if not 1 <= d <= _MOST_PAIRED:
        raise ValueError(f"A pair plot takes 1 to {_MOST_PAIRED} numeric columns, not {d}.")
    check_level(level)
    if axes is None:
        axes = style.new_figure(1.8 * d + 1, 1.8 * d + 0.6).subplots(d, d)
    axes = np.atleast_2d(axes)
    if axes.shape != (d, d):
        raise ValueError(f"axes must have shape {(d, d)} for {d} columns, not {axes.shape}.")
    draw_pairs(axes, view, rows, chosen, level, max_points)
    style.legend(axes[0, -1], view, loc="upper right")
    return axes


def choose_pair(view: View, names: Any) -> tuple[Column, Column]:
    columns = view.measurements(names, 8)
    if len(columns) < 2 or (names is not None and len(columns) > 2):
        raise ValueError(
            f"This plot takes 2 numeric columns, not {len(columns)}. See density and profiles."
        )
    x, y = max(combinations(columns, 2), key=lambda pair: _distinctness(view, *pair))
    return (y, x) if names is None and x.line is not None else (x, y)


def _distinctness(view: View, x: Column, y: Column) -> float:
    """Wilks's ratio of total to within-component spread, which prefers columns that differ."""
    weights, means = view.weights / view.weights.sum(), np.array([x.means, y.means])
    within = np.diag([weights @ x.variances, weights @ y.variances])
    if x.bells is not None and x.bells is y.bells:
        shared = np.vecdot(x.bells.weights, x.bells.covariance(x.position, y.position))
        within[0, 1] = within[1, 0] = weights @ shared
    total = within + np.cov(means, aweights=weights, bias=True)
    scale = np.sqrt(np.outer(total.diagonal(), total.diagonal())) + 1e-300
    slack = 1e-3 * np.eye(2)
    return float(np.linalg.det(total / scale + slack) / np.linalg.det(within / scale + slack))


def draw_ellipses(
    ax: Axes, view: View, rows: Rows | None, x: Column, y: Column, level: float, max_points: int
) -> None:
    frame(ax, x, y, limits(view, rows, x), limits(view, rows, y))
    if rows is not None:
        shown = rows.thinned(max_points)
        across, up = rows.values(x)[shown], rows.values(y)[shown]
        draw_points(ax, across, up, style.colours(view.k)[rows.assigned[shown]])
        notes = [f"{len(shown):,} of {len(rows):,} rows"] * (len(shown) < len(rows.counted))
        if far := _count_outside(ax, rows.values(x), rows.values(y)):
            notes.append(f"{far:,} far outside")
        style.footnote(ax, "; ".join(notes))
    draw_model(ax, view, x, y, level)


def draw_pairs(
    axes: Array, view: View, rows: Rows | None, columns: list[Column], level: float, max_points: int
) -> None:
    ranges = [limits(view, rows, column) for column in columns]
    shown = None if rows is None else rows.thinned(max_points)
    for (i, j), ax in np.ndenumerate(axes):
        x, y = columns[j], columns[i]
        if j > i:
            ax.set_axis_off()
            continue
        if i == j:
            draw_density(ax, view, rows, x, ranges[j])
            ax.set_yticks([])
            ax.spines["left"].set_visible(False)
        else:
            frame(ax, x, y, ranges[j], ranges[i])
            if rows is not None:
                tints = style.colours(view.k)[rows.assigned[shown]]
                draw_points(ax, rows.values(x)[shown], rows.values(y)[shown], tints, 0.5)
            draw_model(ax, view, x, y, level, numbered=False)
            ax.locator_params(axis="y", nbins=3)
        ax.locator_params(axis="x", nbins=3)
        bottom, left = i == len(columns) - 1, j == 0 and i > 0
        ax.tick_params(labelbottom=bottom, labelleft=left, labelsize="small")
        ax.set_xlabel(style.literal(x.label, 22) if bottom else "")
        ax.set_ylabel(style.literal(y.label, 22) if left else "")


def _count_outside(ax: Axes, across: Array, up: Array) -> int:
    (left, right), (bottom, top) = ax.get_xlim(), ax.get_ylim()
    return int(np.count_nonzero((across < left) | (across > right) | (up < bottom) | (up > top)))
