"""The iterations of EM as an animation."""

from typing import Any

from matplotlib.animation import FuncAnimation
from matplotlib.artist import Artist
from matplotlib.axes import Axes

from latentia.engine.errors import check_level
from latentia.plot import histogram, marks, scatter, style
from latentia.plot.replay import replay
from latentia.plot.rows import look


def animation(
    estimator: Any,
    X: Any,
    columns: Any = None,
    *,
    iterations: int = 40,
    level: float = 0.95,
    max_points: int = scatter.MOST_POINTS,
    ax: Axes | None = None,
    **about_rows: Any,
) -> FuncAnimation:
    """Textbook EM, replayed from a blurred copy of the fit, with a frame for each iteration.

    Two columns are drawn as by `ellipses`, and one as by `density`; the arguments are theirs. The
    replay uses all of the model's columns and up to `max_points` rows. It stops after `iterations`,
    or once it levels off. The estimator is not changed.

    Returns
    -------
    FuncAnimation
        Keep it while it plays, or call its ``save("em.gif")`` or ``to_jshtml()``.
    """
    view, rows = look(estimator, X, **about_rows)
    check_level(level)
    single = len(view.measurements(columns, 2)) == 1
    chosen = view.measurements(columns, 1) if single else scatter.choose_pair(view, columns)
    ranges = [histogram.limits(view, rows, column) for column in chosen]
    run, panel = replay(view, rows, iterations, max_points), style.axes_or_new(ax)

    def draw(iteration: int) -> list[Artist]:
        panel.clear()
        step, assigned = run.steps[iteration], run.assigned(iteration)
        now = view.at(step.params)
        own = [now.columns[column.name] for column in chosen]
        if single:
            histogram.draw_density(panel, now, rows.subset(run.shown, assigned), own[0], ranges[0])
        else:
            marks.frame(panel, own[0], own[1], ranges[0], ranges[1])
            across, up = (rows.values(column)[run.shown] for column in own)
            marks.draw_points(panel, across, up, style.colours(view.k)[assigned])
            marks.draw_model(panel, now, own[0], own[1], level)
        objective = step.objective * (-view.model.unit if view.kind == "kmeans" else 1)
        panel.set_title(f"Iteration {iteration}: {view.objective} {objective:,.7g}", loc="left")
        return []

    draw(0)
    figure: Any = panel.get_figure()
    return FuncAnimation(figure.figure, draw, len(run.steps), interval=250, repeat_delay=1500)
