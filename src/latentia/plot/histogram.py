"""One column: its histogram under the fitted densities."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from latentia.engine import Array
from latentia.plot import style
from latentia.plot.marginals import Column
from latentia.plot.rows import Rows, look_if_given
from latentia.plot.view import View

_MOST_CATEGORIES = 20
_MOST_BINS = 60
_MOST_CURVES = 60


def density(
    estimator: Any, X: Any = None, column: Any = None, *, ax: Axes | None = None, **about_rows: Any
) -> Axes:
    """One column's histogram, under each component's weighted density and their sum.

    For categories, the bars are each component's part of the fitted shares. Where the model gives
    a column no density (k-means, regression, multinomial), the histogram is split by component.

    Parameters
    ----------
    estimator : fitted mixture, k-means or HMM
    X : array-like or data frame, optional
        The rows.
    column : name or position, optional
        By default, the one that best separates the components.
    ax : Axes, optional
        By default, those of a new figure.
    **about_rows
        `labels`, `sample_weight`, `lengths` and `sequence`, as in the fit.
    """
    view, rows = look_if_given(estimator, X, **about_rows)
    chosen = view.telling(1)[0].column if column is None else view.named([column])[0]
    if rows is None and chosen.density is None:
        raise ValueError(f"The model gives {chosen.name!r} no density, so this plot needs X.")
    ax = style.axes_or_new(ax)
    draw_density(ax, view, rows, chosen)
    style.legend(ax, view)
    return ax


def draw_density(
    ax: Axes, view: View, rows: Rows | None, column: Column, span: tuple[float, float] | None = None
) -> None:
    style.tidy(ax)
    if column.categories is not None:
        _categories(ax, view, rows, column)
        return
    low, high = span or limits(view, rows, column)
    tallest = 0.0 if rows is None else _histogram(ax, view, rows, column, low, high)
    if column.density is not None:
        _curves(ax, view, column, low, high)
    ax.set(xlabel=style.literal(column.label, 48), xlim=(low, high))
    ax.set(ylabel="probability" if column.counts else "density", ylim=(0, None))
    if 0 < 3 * tallest < ax.get_ylim()[1]:  # a spike must not flatten everything else
        ax.set_ylim(0, 3 * tallest)


def limits(view: View, rows: Rows | None, column: Column) -> tuple[float, float]:
    """A range that shows every cluster, and that a few wild values do not stretch."""
    values = np.zeros(0) if rows is None else rows.values(column)[rows.counted].astype(float)
    values = values[~np.isnan(values)]
    means, spreads = column.means[view.in_use], np.sqrt(column.variances[view.in_use])
    if rows is None or not len(values):
        low, high = (means - 3.5 * spreads).min(), (means + 3.5 * spreads).max()
    else:
        usual = np.quantile(values[:: 1 + len(values) // 5000], [0.02, 0.98], method="nearest")
        landmarks = [*usual, *column.means[view.weights * len(rows) >= 3]]
        fence = 2 * np.ptp(landmarks) or np.inf
        near = (min(landmarks) - fence <= values) & (values <= max(landmarks) + fence)
        low, high = values[near].min(), values[near].max()
        if column.bells is not None:  # room for the ellipses, within reason
            slack = 0.15 * (high - low)
            low = np.clip((means - 2.4 * spreads).min(), low - slack, low)
            high = np.clip((means + 2.4 * spreads).max(), high, high + slack)
    margin = max(0.04 * (high - low), 0.6 * column.counts) or max(1e-3 * abs(low), 0.5)
    return float(low - margin), float(high + margin)


def _histogram(ax: Axes, view: View, rows: Rows, column: Column, low: float, high: float) -> float:
    """Returns the height of the tallest bar."""
    values, weights = rows.values(column), rows.batch.row_weights()
    seen = ~np.isnan(values)
    values, weights, groups = values[seen].astype(float), weights[seen], rows.assigned[seen]
    if not weights.any():
        return 0.0
    edges = _edges(values, low, high)
    width, count = edges[1] - edges[0], len(edges) - 1
    inside = (edges[0] <= values) & (values < edges[-1])
    bins = np.minimum(((values[inside] - edges[0]) / width).astype(np.intp), count - 1)
    cells = np.bincount((groups[inside] + 1) * count + bins, weights[inside], (view.k + 1) * count)
    tops = cells.reshape(-1, count).cumsum(axis=0) / (weights.sum() * width)
    if column.density is not None or view.k > len(style.PALETTE):
        ax.stairs(tops[-1], edges, fill=True, color=style.FAINT)
    else:
        for k in range(view.k):
            ax.stairs(tops[k + 1], edges, baseline=tops[k], fill=True, color=style.colour(k))
    if outside := np.count_nonzero(weights[~inside]):
        style.footnote(ax, f"{outside:,} far outside")
    return float(tops.max())


def _edges(values: Array, low: float, high: float) -> Array:
    """Equal bins. Values on a grid get whole steps of it, or the bars would alternate."""
    width = (high - low) / np.clip(2.5 * len(values) ** (1 / 3) + 5, 10, _MOST_BINS)
    some = values[:: 1 + len(values) // 5000]
    levels = np.unique(some[(low <= some) & (some <= high)])
    if 1 < len(levels) < 0.8 * len(some) and (step := np.diff(levels).min()) > width / 20:
        width, first = step * max(round(width / step), 1), levels[0] - step / 2
        low = first - width * np.ceil((first - low) / width)
    return low + width * np.arange(np.ceil((high - low) / width) + 1)


def _curves(ax: Axes, view: View, column: Column, low: float, high: float) -> None:
    assert column.density is not None
    largest = view.largest(_MOST_CURVES)
    # Extra points about each mean, so that a narrow component keeps its peak.
    near = (
        column.means[largest] + np.linspace(-4, 4, 17)[:, None] * column.variances[largest] ** 0.5
    )
    points = np.append(np.linspace(low, high, 200), near)
    points = np.unique(points.round() if column.counts else points)
    points = points[(low <= points) & (points <= high)]
    heights = column.density(points) * view.weights
    marker = "o" if column.counts and len(points) <= _MOST_BINS else ""
    for k in largest:
        ax.plot(points, heights[:, k], color=style.colour(k), marker=marker, markersize=3)
    ax.plot(points, heights.sum(axis=1), color=style.INK, linewidth=0.9, linestyle="--")


def _categories(ax: Axes, view: View, rows: Rows | None, column: Column) -> None:
    assert column.shares is not None
    assert column.categories is not None
    parts = column.shares * view.weights[:, None]
    codes = np.sort(np.argsort(-parts.sum(axis=0), kind="stable")[:_MOST_CATEGORIES])
    places, parts = np.arange(len(codes)), parts[:, codes]
    for k, ends in enumerate(parts.cumsum(axis=0)):
        ax.barh(places, parts[k], left=ends - parts[k], color=style.colour(k))
    if rows is not None:
        values, weights = rows.values(column), rows.batch.row_weights()
        seen = ~np.isnan(values)
        counts = np.bincount(values[seen].astype(int), weights[seen], len(column.categories))
        ax.plot(counts[codes] / (counts.sum() or np.nan), places, "D", color=style.INK)
    ax.set_yticks(places, [style.literal(column.categories[code], 24) for code in codes])
    ax.set(ylabel=style.literal(column.label), ylim=(len(codes) - 0.5, -0.5))
    ax.set_xlim(0, 1.06 * ax.dataLim.x1)
    ax.set_xlabel("fitted share" + " (diamonds: observed)" * (rows is not None))
    if len(codes) < len(column.categories):
        style.footnote(ax, f"the commonest {len(codes)} of {len(column.categories):,}")
