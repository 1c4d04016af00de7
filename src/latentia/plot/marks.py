"""The marks on a plane of two columns: dots, ellipses, lines and centres."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba
from matplotlib.patches import Polygon
from scipy import stats

from latentia.engine import Array
from latentia.plot import style
from latentia.plot.marginals import Column
from latentia.plot.view import View

_MOST_DRAWN = 60
_TURNS = np.linspace(0, 2 * np.pi, 72, endpoint=False)


def frame(
    ax: Axes, x: Column, y: Column, across: tuple[float, float], up: tuple[float, float]
) -> None:
    style.tidy(ax)
    ax.set(xlabel=style.literal(x.label, 48), ylabel=style.literal(y.label, 40))
    ax.set(xlim=across, ylim=up)


def draw_points(ax: Axes, across: Array, up: Array, tints: Array, scale: float = 1) -> None:
    size = scale * np.clip(400 / np.sqrt(len(across)), 5, 22)
    both = ~np.isnan(across) & ~np.isnan(up)
    look: dict[str, Any] = {"alpha": 0.65, "rasterized": True}
    ax.scatter(across[both], up[both], size, tints[both], linewidths=0, **look)
    if (lone := ~np.isnan(across) & ~both).any():
        edge = np.full(lone.sum(), ax.get_ylim()[0])
        ax.scatter(across[lone], edge, 160 * scale, tints[lone], marker="|", **look)
    if (lone := ~np.isnan(up) & ~both).any():
        edge = np.full(lone.sum(), ax.get_xlim()[0])
        ax.scatter(edge, up[lone], 160 * scale, tints[lone], marker="_", **look)


def draw_model(
    ax: Axes, view: View, x: Column, y: Column, level: float, numbered: bool = True
) -> None:
    shown, rims = view.largest(_MOST_DRAWN), outlines(x, y, level)
    if _draw_lines(ax, shown, x, y):
        return
    width = 1.4 if len(shown) <= len(style.PALETTE) else 0.7
    for k in shown.tolist():
        edge = style.colour(k)
        for rim in () if rims is None else rims[k]:
            ax.add_artist(Polygon(rim, fc=to_rgba(edge, 0.07 * width), ec=edge, linewidth=width))
        if numbered:
            badge = {"boxstyle": "circle,pad=0.2", "fc": "white", "ec": edge, "lw": width}
            text = ax.text(x.means[k], y.means[k], str(k), ha="center", va="center", bbox=badge)
            text.set(fontsize="small", color=style.INK, clip_on=True, in_layout=False)
    if rims is None and not numbered:
        tints = style.colours(view.k)[shown]
        ax.scatter(x.means[shown], y.means[shown], 50, tints, marker="X", edgecolors="white")


def outlines(x: Column, y: Column, level: float) -> Array | None:
    """The ellipses' vertices, (K, M, turns, 2). A Cholesky factor is exact at any scales."""
    if x.bells is None or y.bells is None:
        return None
    together = x.bells is y.bells
    if not together and (x.bells.df is not None or y.bells.df is not None):
        return None  # independent t columns have no elliptical contours
    width = np.sqrt(x.bells.covariance(x.position, x.position))
    lean = x.bells.covariance(x.position, y.position) / width if together else 0 * width
    height = np.sqrt(np.maximum(y.bells.covariance(y.position, y.position) - lean**2, 0))
    df = x.bells.df
    radius = np.sqrt(-2 * np.log1p(-level) if df is None else 2 * stats.f.ppf(level, 2, df))
    cosines, sines = np.cos(_TURNS)[:, None, None], np.sin(_TURNS)[:, None, None]
    across = x.bells.means[..., x.position] + radius * width * cosines
    up = y.bells.means[..., y.position] + radius * (lean * cosines + height * sines)
    return np.moveaxis(np.stack([across, up], axis=-1), 0, 2)


def _draw_lines(ax: Axes, shown: Array, x: Column, y: Column) -> bool:
    """The lines of a regression of one of these columns on the other, if there is one."""
    for response, predictor, ends in ((y, x, ax.get_xlim()), (x, y, ax.get_ylim())):
        if response.line is not None and response.line[0] == predictor.name:
            for k in shown:
                intercept, slope = response.line[1][k]
                points = np.array(ends), intercept + slope * np.array(ends)
                ax.plot(*(points if response is y else points[::-1]), color=style.colour(k))
            return True
    return False
