"""The command line. It reads a table, calls an estimator and writes the result."""

import io
import os
import signal
import sys
from collections.abc import Sequence
from pathlib import Path

from cyclopts import App, CycloptsError, Parameter

from latentia.cli import commands
from latentia.data import paths

_HELP = """Fit models with hidden variables by Expectation-Maximization.

```
latentia fit penguins.csv --out results
latentia predict results/model.json new.csv
latentia fit --help
```
"""


def _refuse_url(_: object, value: object) -> None:
    if isinstance(value, Path):
        paths.local(value)


app = App(
    name="latentia",
    help=_HELP,
    default_parameter=Parameter(show_default=False, negative="", validator=_refuse_url),
    suppress_keyboard_interrupt=False,
)
app.command(commands.fit, sort_key=0)
app.command(commands.predict, sort_key=1)
app.command(commands.impute, sort_key=2)
app.command(commands.sample, sort_key=3)


def main(arguments: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a locale may lack a name's letters
    if arguments is None:
        signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that files are cleaned up
        # Arrow's own allocator reserves a gigabyte of addresses, which `ulimit -v` counts.
        os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    try:
        app(arguments, print_error=False, exit_on_error=False, result_action="return_value")
        sys.stdout.flush()
    except BrokenPipeError:
        # The reader, such as `head`, has all it wants. Python would flush again as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (CycloptsError, ValueError, OSError, MemoryError) as error:
        print("latentia: error:", _one_line(error), file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
    return 0


def _one_line(error: Exception) -> str:
    message = str(error)
    if isinstance(error, MemoryError):
        message = f"there is not enough memory. {message}"
    elif isinstance(error, OSError) and error.filename:
        message = f"{error.filename}: {error.strerror}."
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in " ".join(message.split()))
