"""The report's plots, as images that travel inside the page."""

import base64
import io
import threading
import warnings
from collections.abc import Iterator
from typing import Any, NamedTuple

import matplotlib.style
import numpy as np
from markupsafe import Markup
from matplotlib.figure import Figure

from latentia.plot import contrasts, curves, histogram, marks, scatter, style, timeline
from latentia.plot.rows import Rows
from latentia.plot.view import View

_WIDTH, _HEIGHT = 5.0, 3.8  # inches: two to a laptop's row, and still legible on a phone
_MOST_PAIRED = 4
_MOST_DENSITIES = 2
_MOST_SERIES = 3
_CLOSE_UP = 400
# Text stays text, so the reader's fonts show any script. The salt makes the page reproducible.
_STYLE = {"svg.fonttype": "none", "svg.hashsalt": "latentia", "font.size": 10}
_STYLE_LOCK = threading.Lock()  # matplotlib has one style for the whole process


class Picture(NamedTuple):
    section: str
    title: str
    caption: str
    source: Markup
    wide: bool


def draw(view: View, rows: Rows, time: Any) -> list[Picture]:
    with _STYLE_LOCK, matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        return [*_of_time(view, rows, time), *_of_data(view, rows), *_of_fit(view)]


def _of_time(view: View, rows: Rows, time: Any) -> Iterator[Picture]:
    if view.kind != "hmm":
        return
    views = [("States over time", "The background shows the state at each step.", slice(None))]
    if len(rows) > timeline.MOST_STEPS:
        pooled = "Runs of steps, pooled: the lowest and highest values, over the states' shares."
        views = [
            ("States over time", pooled, slice(None)),
            (f"The first {_CLOSE_UP} steps", views[0][1], slice(_CLOSE_UP)),
        ]
    columns = timeline.followed(view, _MOST_SERIES)
    for title, caption, steps in views:
        times = None if time is None else timeline.read_times(rows, time, steps)
        figure = _figure(9, 2 + 1.4 * len(columns))
        panels = figure.subplots(len(columns), squeeze=False)[:, 0]
        for ax, column in zip(panels, columns, strict=True):
            timeline.draw_regimes(ax, view, rows, column, steps, times)
            ax.label_outer()
        figure.align_ylabels()
        yield _picture(figure, "data", title, caption)


def _of_data(view: View, rows: Rows) -> Iterator[Picture]:
    noun, numeric = view.noun, view.measurements(None, _MOST_PAIRED)
    if len(numeric) >= 2:
        figure, (x, y) = _figure(), scatter.choose_pair(view, None)
        scatter.draw_ellipses(figure.add_subplot(), view, rows, x, y, 0.95, scatter.MOST_POINTS)
        caption = f"Each dot is a row, coloured by its {noun}."
        if marks.outlines(x, y, 0.95) is not None:
            owner = "Gaussian" if x.family == "gaussian_mixture" else noun
            caption += f" An ellipse holds 95% of its {owner}."
        if (np.isnan(rows.values(x)) != np.isnan(rows.values(y))).any():
            caption += " A tick on an axis is a row that lacks the other value."
        yield _picture(figure, "data", "The clearest view", caption)
    features = view.telling(contrasts.MOST_FEATURES)
    if len(features) >= 2 and view.k > 1:
        figure = _figure(height=contrasts.height(features))
        contrasts.draw_profiles(figure.add_subplot(), view, features)
        yield _picture(figure, "data", "Profiles", f"How the {noun}s differ, column by column.")
    if len(numeric) >= 3 and len(view.in_use) <= len(style.PALETTE):
        figure, d = Figure((8, 6.8)), len(numeric)
        figure.subplots_adjust(0.12, 0.1, 0.98, 0.97, 0.1, 0.14)  # solving for it takes a second
        scatter.draw_pairs(figure.subplots(d, d), view, rows, numeric, 0.95, 1500)
        caption = "Each column by itself, and against each other one."
        if d < len(view.numeric):
            caption += f" These are the {d} of {len(view.numeric):,} that best tell {noun}s apart."
        yield _picture(figure, "data", "Pairs of columns", caption)
        return
    telling = view.telling(_MOST_DENSITIES, numeric or None)
    for column in dict.fromkeys(feature.column for feature in telling):
        figure = _figure()
        histogram.draw_density(figure.add_subplot(), view, rows, column)
        caption = "How the column's values are distributed."
        if column.categories is None and column.density is not None:
            caption = f"The data in grey, each {noun} in colour, and their sum dashed."
        yield _picture(figure, "data", column.label, caption)


def _of_fit(view: View) -> Iterator[Picture]:
    if hasattr(view.estimator, "selection_"):
        figure = _figure()
        curves.selection(view.estimator, ax=figure.add_subplot())
        caption = "Each point is a fit, and a line joins fits of one kind. The winner is ringed."
        yield _picture(figure, "fit", "The candidates", caption)
    if len(getattr(view.estimator, "history_", ())) > 1:
        figure = _figure()
        curves.convergence(view.estimator, ax=figure.add_subplot())
        caption = "The last iterations of the winning start. A finished fit levels off."
        yield _picture(figure, "fit", "Convergence", caption)


def _figure(width: float = _WIDTH, height: float = _HEIGHT) -> Figure:
    return Figure((width, height), layout="constrained")


def _picture(figure: Figure, section: str, title: str, caption: str) -> Picture:
    """SVG, in which only the dots are pixels."""
    image = io.BytesIO()
    blank = dict.fromkeys(("Date", "Creator", "Format", "Type"))
    figure.savefig(image, format="svg", dpi=120, metadata=blank)
    source = Markup("data:image/svg+xml;base64," + base64.b64encode(image.getvalue()).decode())
    return Picture(section, title, caption, source, figure.get_figwidth() > _WIDTH)
