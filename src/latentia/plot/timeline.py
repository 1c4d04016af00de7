"""A hidden Markov model's states over time."""

from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from matplotlib import dates
from matplotlib.axes import Axes

from latentia.engine import Array
from latentia.plot import style
from latentia.plot.histogram import limits
from latentia.plot.marginals import Column
from latentia.plot.rows import Rows, look
from latentia.plot.view import View, kind_of

MOST_STEPS = 1500  # that are drawn one by one
_BUCKETS = 300
_MOST_BREAKS = 60
_MOST_TICKS = 20


def regimes(
    estimator: Any,
    X: Any,
    column: Any = None,
    *,
    time: Any = None,
    steps: slice = slice(None),
    ax: Axes | None = None,
    **about_rows: Any,
) -> Axes:
    """One column over time, on bands that show the decoded states.

    Sequences follow each other, with a line between them. Beyond 1,500 steps, runs of steps are
    pooled: two curves give their range, and each band is split by the states' shares.

    Parameters
    ----------
    estimator : fitted HMM
    X : array-like, data frame, or a list of them
        The steps.
    column : name or position, optional
        By default, the numeric one that best separates the states.
    time : column name or array-like of shape (n,), optional
        Numbers or dates for the horizontal axis. By default, steps are counted from 0.
    steps : slice
        Which steps to draw. All of `X` is decoded.
    ax : Axes, optional
        By default, those of a new figure.
    **about_rows
        `lengths`, `sequence`, `labels` and `sample_weight`, as in the fit.
    """
    if kind_of(estimator) != "hmm":
        raise TypeError(f"regimes takes an HMM, not {type(estimator).__name__}.")
    view, rows = look(estimator, X, **about_rows)
    chosen = followed(view, 1)[0] if column is None else view.named([column])[0]
    if not isinstance(steps, slice) or steps.step not in (None, 1) or not range(len(rows))[steps]:
        raise ValueError(f"steps must be a slice that holds some of the {len(rows):,} steps.")
    times = None if time is None else read_times(rows, time, steps)
    ax = style.axes_or_new(ax, 9, 3.4)
    draw_regimes(ax, view, rows, chosen, steps, times)
    style.legend(ax, view)
    return ax


def followed(view: View, most: int) -> list[Column]:
    """The columns to draw over time. Categories only repeat the bands, so numbers come first."""
    return view.measurements(None, most) or [view.telling(1)[0].column]


def draw_regimes(
    ax: Axes, view: View, rows: Rows, column: Column, steps: slice, times: Array | None = None
) -> None:
    numbers, shown = np.arange(len(rows))[steps], rows.in_time[steps]
    values, states = rows.values(column)[shown].astype(float), rows.assigned[shown]
    ax.set_xlabel("step" if times is None else "time")
    axis: Any = ax.xaxis
    if times is not None:
        axis.update_units(times)
    if isinstance(locator := axis.get_major_locator(), dates.AutoDateLocator):
        # Whole dates would overlap.
        axis.set_major_formatter(dates.ConciseDateFormatter(locator))  # type: ignore[no-untyped-call]
    places = np.asarray(numbers if times is None else axis.convert_units(times), float)
    half = np.median(np.diff(places)) / 2 if len(places) > 1 else 0.5
    edges = np.concatenate(
        [[places[0] - half], (places[1:] + places[:-1]) / 2, [places[-1] + half]]
    )
    breaks = np.flatnonzero(np.isin(numbers[1:], rows.sequences.lengths.cumsum())) + 1

    pooled = len(shown) > MOST_STEPS
    cuts = np.linspace(0, len(shown), (_BUCKETS if pooled else len(shown)) + 1).round().astype(int)
    _bands(ax, view, states, cuts, edges[cuts])
    if pooled:
        middles = (edges[cuts[:-1]] + edges[cuts[1:]]) / 2
        for extreme in (np.fmin, np.fmax):
            ax.plot(middles, extreme.reduceat(values, cuts[:-1]), color=style.INK, linewidth=0.6)
    else:
        if column.categories is None:
            parted = (np.insert(series, breaks, np.nan) for series in (places, values))
            ax.plot(*parted, color=style.INK, linewidth=0.6)
        size = np.clip(2000 / len(shown), 3, 18)
        tints = style.colours(view.k)[states]
        ax.scatter(places, values, size, tints, linewidths=0, zorder=3, rasterized=True)
    if 0 < len(breaks) <= _MOST_BREAKS:
        ax.vlines(edges[breaks], 0, 1, style.INK, "dotted", transform=ax.get_xaxis_transform())

    style.tidy(ax)
    ax.set(xlim=(edges[0], edges[-1]), ylabel=style.literal(column.label))
    if column.categories is None:
        ax.set_ylim(limits(view, rows, column))
        if far := np.count_nonzero((values < ax.get_ylim()[0]) | (values > ax.get_ylim()[1])):
            style.footnote(ax, f"{far:,} far outside")
    elif len(column.categories) <= _MOST_TICKS:
        ax.set_yticks(range(len(column.categories)), map(style.literal, column.categories))


def _bands(ax: Axes, view: View, states: Array, cuts: Array, edges: Array) -> None:
    sizes = np.diff(cuts)
    buckets = np.arange(len(sizes)).repeat(sizes)
    counts = np.bincount(states * len(sizes) + buckets, minlength=view.k * len(sizes))
    shares = counts.reshape(view.k, -1) / sizes
    shares = np.column_stack([shares, shares[:, -1]])  # a value at the last edge too
    for state, tops in enumerate(shares.cumsum(axis=0)):
        band = ax.fill_between(edges, tops - shares[state], tops, step="post", linewidth=0)
        band.set(facecolor=style.colour(state), alpha=0.25, rasterized=True, zorder=0)
        band.set_transform(ax.get_xaxis_transform())


def read_times(rows: Rows, time: Any, steps: slice) -> Array:
    if np.ndim(time) == 0:
        frame = nw.from_native(rows.sequences.table, eager_only=True, pass_through=True)
        if time not in getattr(frame, "columns", ()):
            raise ValueError(f"time must be a column of a data frame; X has no {time!r}.")
        time = frame.get_column(time).to_numpy()
    times = np.asarray(time)
    if times.shape != (len(rows),):
        raise ValueError(f"time must have one value per row, ({len(rows)},), not {times.shape}.")
    times = times[rows.in_time[steps]]
    if isinstance(times[0], str):
        raise ValueError("time must hold numbers or dates, not text.")
    if not (times[1:] >= times[:-1]).all():
        raise ValueError("time must rise from step to step. Pass the rows of one sequence.")
    return times
