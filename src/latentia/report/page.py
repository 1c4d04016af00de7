"""The page: its sections gathered, and poured into the template."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from latentia.estimators import inputs
from latentia.plot import style
from latentia.plot.rows import look
from latentia.report import components, errors, figures, rows, words

_LONGEST_TEXT = 2000


def html(
    estimator: Any,
    X: Any,
    *,
    title: str = "Latentia report",
    left_out: Mapping[Any, str] | None = None,
    notes: Iterable[str] = (),
    labels: Any = None,
    sample_weight: Any = None,
    lengths: Any = None,
    sequence: Any = None,
    time: Any = None,
    row_name: Callable[[int], str] | None = None,
) -> str:
    """A web page on a fitted model, with no scripts and nothing to fetch.

    Parameters
    ----------
    estimator : fitted mixture, k-means or HMM
    X : array-like or data frame
        The rows that it was fitted to. The page shows some of them.
    title : str
        The heading.
    left_out : dict, optional
        Columns that were dropped before the fit, each with the reason.
    notes : iterable of str
        Warnings to show, beside the estimator's own.
    labels, sample_weight, lengths, sequence : optional
        As in the fit.
    time : column name or array-like of shape (n,), optional
        For an HMM of one sequence, the numbers or dates of its steps.
    row_name : callable, optional
        From a row's position to its name. By default "row 0", "row 1" and so on.

    Returns
    -------
    str
        Write it as UTF-8.
    """
    about_rows = {"labels": labels, "sample_weight": sample_weight}
    about_rows |= {"lengths": lengths, "sequence": sequence}
    view, table = look(estimator, X, **about_rows)
    environment = Environment(
        loader=PackageLoader("latentia.report"),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=_visible,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"short": style.short, "percent": words.percent, "counted": words.count}
    return environment.get_template("report.html").render(
        title=title,
        view=view,
        colour=style.colour,
        headline=words.headline(view, table),
        facts=words.facts(view, table),
        warnings=words.warnings(view, [notes] if isinstance(notes, str) else notes),
        method=words.method(view, table),
        candidates=words.candidates(view),
        families=words.families(view),
        left_out=words.left_out(view, table, left_out or {}),
        components=components.describe(view, table, errors.measure(view, table)),
        figures=figures.draw(view, table, time),
        certainty=rows.certainty(view, table, row_name or inputs.row_name.get()),
        missing=rows.missing(table),
    )


def _visible(value: Any) -> Any:
    """Escaping leaves control characters, which could hide or reverse the text around them."""
    if isinstance(value, str) and not isinstance(value, Markup):
        return style.short(value, _LONGEST_TEXT)
    return value
