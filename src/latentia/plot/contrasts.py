"""Class profiles: how each component differs from the rest, column by column."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from latentia.plot import style
from latentia.plot.rows import look_if_given
from latentia.plot.view import Feature, View

MOST_FEATURES = 24
_MOST_NAMED = 100
_MOST_LINES = 9


def profiles(
    estimator: Any, X: Any = None, columns: Any = None, *, ax: Axes | None = None, **about_rows: Any
) -> Axes:
    """Each component's mean in each column, and its share of each category.

    If all columns are categories or yes-or-no, the scale is probability. Otherwise it is standard
    deviations from the overall mean. More than nine components are drawn as a heat map.

    Parameters
    ----------
    estimator : fitted mixture, k-means or HMM
    X : array-like or data frame, optional
        Only k-means uses it, to learn the spread within its clusters.
    columns : sequence of names or positions, optional
        By default, the 24 columns and categories that best separate the components.
    ax : Axes, optional
        By default, those of a new figure.
    **about_rows
        `labels`, `sample_weight`, `lengths` and `sequence`, as in the fit.
    """
    view, _ = look_if_given(estimator, X, **about_rows)
    if columns is None:
        features = view.telling(MOST_FEATURES)
    else:
        features = view.telling(_MOST_NAMED, view.named(columns))
    ax = style.axes_or_new(ax, height=height(features))
    draw_profiles(ax, view, features)
    if len(view.in_use) <= _MOST_LINES:
        ax.legend(frameon=False, fontsize="small", loc="upper left", bbox_to_anchor=(1, 1))
    return ax


def height(features: list[Feature]) -> float:
    return max(1.2 + 0.24 * len(features), 3.8)


def draw_profiles(ax: Axes, view: View, features: list[Feature]) -> None:
    chances = all(f.code is not None or f.column.family == "bernoulli" for f in features)
    values = np.array([feature.means if chances else feature.contrasts for feature in features])
    scale = "probability" if chances else "standard deviations from the mean"
    places = np.arange(len(features))
    if len(view.in_use) > _MOST_LINES:
        reach = min(np.abs(values).max(), 3) or 1
        low, high, shades = (0, 1, "Blues") if chances else (-reach, reach, "RdBu_r")
        image = ax.imshow(values, shades, vmin=low, vmax=high, aspect="auto", interpolation="none")
        ax.figure.colorbar(image, ax=ax, label=scale)
        ax.set_xlabel(view.noun)
        ax.locator_params(axis="x", integer=True)
    else:
        for k, marker in zip(view.in_use, style.MARKERS, strict=False):
            name = style.literal(view.names[k])
            ax.plot(values[:, k], places, lw=1, color=style.colour(k), marker=marker, label=name)
        if chances:
            ax.set_xlim(-0.04, 1.04)
        else:
            ax.axvline(0, color=style.GREY, linewidth=0.8, zorder=0)
        ax.grid(axis="y", color=style.FAINT, linewidth=0.5)
        ax.set(xlabel=scale, ylim=(len(features) - 0.5, -0.5))
        style.tidy(ax)
    ax.set_yticks(places, [style.literal(feature.label, 28) for feature in features])
    if len(features) < len(view.features):
        style.footnote(ax, f"{len(features)} of {len(view.features):,}")
