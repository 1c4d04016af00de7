"""Two columns at a time: the rows, under each component's ellipse."""

from itertools import combinations
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba, to_rgba_array
from matplotlib.patches import Polygon
from scipy import stats

from latentia.engine import Array
from latentia.plot import style
from latentia.plot.histogram import draw_density, limits
from latentia.plot.marginals import Column
from latentia.plot.rows import Rows, look_if_given
from latentia.plot.view import View

MOST_POINTS = 3000
_MOST_PAIRED = 12
_MOST_NUMBERED = 60
_TURNS = np.linspace(0, 2 * np.pi, 72, endpoint=False)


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
    style.legend(ax, view.names, view.noise > 0)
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
    style.legend(axes[0, -1], view.names, view.noise > 0, loc="upper right")
    return axes


def check_level(level: float) -> None:
    if not 0 < level < 1:
        raise ValueError(f"level must be between 0 and 1, not {level!r}.")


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
        draw_points(ax, across, up, colours(view, rows.assigned[shown]))
        notes = [f"{len(shown):,} of {len(rows):,} rows"] * (len(shown) < len(rows.counted))
        if far := _count_outside(ax, rows.values(x), rows.values(y)):
            notes.append(f"{far:,} far outside")
        style.footnote(ax, "; ".join(notes))
    draw_model(ax, x, y, level)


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
            draw_density(ax, view, rows, x)
            ax.set_yticks([])
            ax.spines["left"].set_visible(False)
        else:
            frame(ax, x, y, ranges[j], ranges[i])
            if rows is not None:
                tints = colours(view, rows.assigned[shown])
                draw_points(ax, rows.values(x)[shown], rows.values(y)[shown], tints, 0.5)
            draw_model(ax, x, y, level, numbered=False)
            ax.locator_params(axis="y", nbins=3)
        ax.locator_params(axis="x", nbins=3)
        bottom, left = i == len(columns) - 1, j == 0 and i > 0
        ax.tick_params(labelbottom=bottom, labelleft=left, labelsize="small")
        ax.set_xlabel(style.literal(x.label, 22) if bottom else "")
        ax.set_ylabel(style.literal(y.label, 22) if left else "")


def frame(
    ax: Axes, x: Column, y: Column, across: tuple[float, float], up: tuple[float, float]
) -> None:
    style.tidy(ax)
    ax.set(xlabel=style.literal(x.label, 48), ylabel=style.literal(y.label, 40))
    ax.set(xlim=across, ylim=up)


def colours(view: View, assigned: Array) -> Array:
    return to_rgba_array([style.colour(k) for k in (*range(view.k), -1)])[assigned]


def draw_points(ax: Axes, across: Array, up: Array, tints: Array, scale: float = 1) -> list[Artist]:
    size = scale * np.clip(400 / np.sqrt(len(across)), 5, 22)
    both = ~np.isnan(across) & ~np.isnan(up)
    look: dict[str, Any] = {"alpha": 0.65, "rasterized": True}
    drawn: list[Artist] = [
        ax.scatter(across[both], up[both], size, tints[both], linewidths=0, **look)
    ]
    if (lone := ~np.isnan(across) & ~both).any():
        edge = np.full(lone.sum(), ax.get_ylim()[0])
        drawn.append(ax.scatter(across[lone], edge, 160 * scale, tints[lone], marker="|", **look))
    if (lone := ~np.isnan(up) & ~both).any():
        edge = np.full(lone.sum(), ax.get_xlim()[0])
        drawn.append(ax.scatter(edge, up[lone], 160 * scale, tints[lone], marker="_", **look))
    return drawn


def draw_model(ax: Axes, x: Column, y: Column, level: float, numbered: bool = True) -> list[Artist]:
    drawn: list[Artist] = []
    for k, outline in outlines(x, y, level):
        fill, edge = to_rgba(style.colour(k), 0.1), style.colour(k)
        drawn.append(ax.add_artist(Polygon(outline, facecolor=fill, edgecolor=edge, linewidth=1.4)))
    if lines := _lines(ax, x, y):
        return lines
    if numbered and len(x.means) <= _MOST_NUMBERED:
        for k, centre in enumerate(zip(x.means, y.means, strict=True)):
            badge = {"boxstyle": "circle,pad=0.2", "fc": "white", "ec": style.colour(k), "lw": 1.4}
            text = ax.text(*centre, str(k), ha="center", va="center", bbox=badge, clip_on=True)
            text.set(fontsize="small", color=style.INK, in_layout=False)
            drawn.append(text)
    elif not drawn:
        tints = [style.colour(k) for k in range(len(x.means))]
        drawn.append(ax.scatter(x.means, y.means, 36, tints, marker="X", edgecolors="white"))
    return drawn


def outlines(x: Column, y: Column, level: float) -> list[tuple[int, Array]]:
    """Each ellipse's component and vertices. A Cholesky factor keeps them exact at any scales."""
    if x.bells is None or y.bells is None:
        return []
    together = x.bells is y.bells
    if not together and (x.bells.df is not None or y.bells.df is not None):
        return []  # independent t columns have no elliptical contours
    width = np.sqrt(x.bells.covariance(x.position, x.position))
    lean = x.bells.covariance(x.position, y.position) / width if together else 0 * width
    height = np.sqrt(np.maximum(y.bells.covariance(y.position, y.position) - lean**2, 0))
    df = x.bells.df
    radius = np.sqrt(-2 * np.log1p(-level) if df is None else 2 * stats.f.ppf(level, 2, df))
    cosines, sines = np.cos(_TURNS)[:, None, None], np.sin(_TURNS)[:, None, None]
    across = x.bells.means[..., x.position] + radius * width * cosines
    up = y.bells.means[..., y.position] + radius * (lean * cosines + height * sines)
    vertices = np.stack([across, up], axis=-1)
    return [(k, vertices[:, k, m]) for k, m in np.ndindex(width.shape)]


def _lines(ax: Axes, x: Column, y: Column) -> list[Artist]:
    """The lines of a regression of one of these columns on the other."""
    drawn: list[Artist] = []
    for response, predictor, ends in ((y, x, ax.get_xlim()), (x, y, ax.get_ylim())):
        if response.line is not None and response.line[0] == predictor.name:
            for k, (intercept, slope) in enumerate(response.line[1]):
                points = np.array(ends), intercept + slope * np.array(ends)
                drawn += ax.plot(*(points if response is y else points[::-1]), c=style.colour(k))
    return drawn


def _count_outside(ax: Axes, across: Array, up: Array) -> int:
    (left, right), (bottom, top) = ax.get_xlim(), ax.get_ylim()
    return int(np.count_nonzero((across < left) | (across > right) | (up < bottom) | (up > top)))
