"""The command line. It reads a table, calls an estimator and prints the result."""

import sys
from collections.abc import Sequence

from cyclopts import App, CycloptsError, Parameter

from latentia.cli.fit import fit

app = App(
    name="latentia",
    help="Fit models with hidden variables by Expectation-Maximization.",
    default_parameter=Parameter(show_default=False, negative=""),
)
app.command(fit)


def main(arguments: Sequence[str] | None = None) -> int:
    try:
        app(arguments, print_error=False, exit_on_error=False, result_action="return_value")
    except (CycloptsError, ValueError, OSError) as error:
        print("latentia: error:", *str(error).split(), file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
    return 0
