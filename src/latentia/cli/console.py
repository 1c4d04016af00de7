"""What goes to standard error: notes, warnings and progress, in the command line's words."""

import re
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from latentia.cli.tables.table import Table
from latentia.estimators import inputs
from latentia.estimators.summary import printable
from latentia.kernels.compiler import on_first_compile

Track = Callable[[Iterable[Table], int], Iterator[Table]]

_COMPILING = "Compiling the kernels for this machine. It takes some seconds, and only once."
# The library's messages name its arguments; here they are options.
_OPTIONS = {
    "n_components=": "-k ",
    "n_components": "-k",
    "n_clusters=": "-k ",
    "weight_type='frequency'": "--weight-type frequency",
    "weight_type='sampling'": "--weight-type sampling",
    "sample_weight": "--weights",
    "noise=True": "--noise",
}


def say(*messages: str) -> None:
    for message in messages:
        print(printable(message), file=sys.stderr)


@contextmanager
def rows_named(name: Callable[[int], str]) -> Iterator[None]:
    token = inputs.row_name.set(name)
    try:
        yield
    finally:
        inputs.row_name.reset(token)


@contextmanager
def library(table: Table | None = None) -> Iterator[list[str]]:
    """Around calls to the library: its rows become the table's lines, its arguments options.

    Warnings are shown at the end, and are then in the list that this yields.
    """
    messages: list[str] = []
    try:
        with (
            rows_named(table.line if table else inputs.row_name.get()),
            warnings.catch_warnings(record=True) as caught,
            on_first_compile(lambda: say(_COMPILING)),
        ):
            warnings.simplefilter("always")
            yield messages
    except ValueError as error:
        raise ValueError(_as_options(str(error))) from None
    found: dict[str, str] = {}
    for message in (_as_options(str(warning.message)) for warning in caught):
        found.setdefault(message.partition(", first in ")[0], message)  # once, not for each part
    messages += found.values()
    say(*(f"Warning: {message}" for message in messages))


@contextmanager
def progress(task: str, shown: bool = True) -> Iterator[Track]:
    """In a terminal, a moving bar and the time so far; it is gone when the work is done.

    It yields a function that makes the bar follow some parts, given their number of rows.
    """
    if not (shown and sys.stderr.isatty()):
        yield lambda parts, rows: iter(parts)
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TimeElapsedColumn

    columns = (task, BarColumn(), TimeElapsedColumn())
    with Progress(
        *columns, console=Console(stderr=True), transient=True, redirect_stdout=False
    ) as bar:
        own = bar.add_task(task, total=None)

        def track(parts: Iterable[Table], rows: int) -> Iterator[Table]:
            bar.update(own, total=rows, completed=0)
            for part in parts:
                yield part
                bar.advance(own, len(part.cells))

        yield track


def _as_options(message: str) -> str:
    for argument, option in _OPTIONS.items():
        message = re.sub(rf"(?<!')\b{argument}", option, message)
    return message
