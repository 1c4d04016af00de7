"""What all the plots share: colours, safe text and axes."""

from typing import Any

from matplotlib.axes import Axes
from matplotlib.colors import to_rgba_array
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from latentia.engine import Array
from latentia.estimators.summary import printable
from latentia.plot.view import View

# Okabe and Ito's palette, then Paul Tol's: both stay distinct under colour blindness.
PALETTE = (
    *("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00"),
    *("#332288", "#999933", "#882255", "#44aa99", "#ddcc77", "#117733"),
)
MARKERS = "osD^vP<>X"
INK, GREY, FAINT = "#222222", "#8a8a8a", "#dddddd"


def colour(component: int) -> str:
    """The colour of a component, the same in every plot. Noise, which is -1, is grey."""
    return GREY if component < 0 else PALETTE[component % len(PALETTE)]


def colours(k: int) -> Array:
    """RGBA rows, to be indexed by component; -1 finds the last, which is for noise."""
    return to_rgba_array([colour(component) for component in (*range(k), -1)])


def short(text: object, most: int = 32) -> str:
    """Users' text on one line. The middle is cut, as long names often differ only at the end."""
    text = " ".join(str(text).split())
    if len(text) > most:
        text = text[: most - most // 3 - 1] + "…" + text[-(most // 3) :]
    return printable(text)


def literal(text: object, most: int = 32) -> str:
    """Users' text, which matplotlib must not read as mathematics."""
    return short(text, most).replace("$", r"\$")


def new_figure(width: float, height: float) -> Figure:
    from matplotlib import pyplot  # not at the top: the report must not choose a backend

    return pyplot.figure(figsize=(width, height), layout="constrained")


def axes_or_new(ax: Axes | None, width: float = 6.4, height: float = 4.4) -> Axes:
    return new_figure(width, height).add_subplot() if ax is None else ax


def tidy(ax: Axes) -> None:
    ax.spines[["top", "right"]].set_visible(False)


def footnote(ax: Axes, text: str) -> None:
    ax.set_title(text, loc="right", fontsize="x-small", color=GREY)


def legend(ax: Axes, view: View, **placement: Any) -> None:
    """A key to the components, unless there are too many to tell apart by colour."""
    names = view.names
    entries = [(k, names[k]) for k in view.in_use] + [(-1, "noise")] * (view.noise > 0)
    if not 1 < len(entries) <= len(PALETTE):
        return
    handles = [
        Line2D([], [], marker="o", linestyle="", color=colour(component), label=literal(name))
        for component, name in entries
    ]
    placement = placement or {"loc": "upper left", "bbox_to_anchor": (1, 1)}
    ax.legend(handles=handles, frameon=False, fontsize="small", handletextpad=0.1, **placement)
