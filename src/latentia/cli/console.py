"""What goes to standard error: notes, warnings and progress, in the command line's words."""

import re
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

from latentia.cli.tables.table import Table
from latentia.estimators import inputs
from latentia.estimators.summary import printable
from latentia.kernels.compiler import on_first_compile

_COMPILING = "Compiling the kernels for this machine. It takes some seconds, and only once."
# The library's messages name its arguments; here they are options.
_OPTIONS = {
    "n_components=": "-k ",
    "n_components": "-k",
    "n_clusters=": "-k ",
    "sample_weight": "--weights",
    "noise=True": "--noise",
}


def say(*messages: str) -> None:
    for message in messages:
        print(printable(message), file=sys.stderr)


@contextmanager
def library(table: Table | None = None) -> Iterator[list[str]]:
    """Around calls to the library: its rows become the table's lines, its arguments options.

    Warnings are shown at the end, and are then in the list that this yields.
    """
    messages: list[str] = []
    token = inputs.row_name.set(table.line if table else inputs.row_name.get())
    try:
        with (
            warnings.catch_warnings(record=True) as caught,
            on_first_compile(lambda: say(_COMPILING)),
        ):
            warnings.simplefilter("always")
            yield messages
    except ValueError as error:
        raise ValueError(_as_options(str(error))) from None
    finally:
        inputs.row_name.reset(token)
    messages += dict.fromkeys(_as_options(str(warning.message)) for warning in caught)
    say(*(f"Warning: {message}" for message in messages))


@contextmanager
def progress(task: str) -> Iterator[None]:
    """In a terminal, a moving bar and the time so far; it is gone when the work is done."""
    if not sys.stderr.isatty():
        yield
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TimeElapsedColumn

    columns = (task, BarColumn(), TimeElapsedColumn())
    with Progress(
        *columns, console=Console(stderr=True), transient=True, redirect_stdout=False
    ) as bar:
        bar.add_task(task, total=None)
        yield


def _as_options(message: str) -> str:
    for argument, option in _OPTIONS.items():
        message = re.sub(rf"(?<!')\b{argument}", option, message)
    return message
