"""Running the command line inside the test's process."""

import io
import json
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from latentia.cli import main

PENGUINS = Path(__file__).parents[1] / "examples/data/penguins.csv"
DATA = Path(__file__).parent / "data"


class Result(NamedTuple):
    code: int
    out: str
    err: str

    def json(self):
        assert self.code == 0, self.err
        return json.loads(self.out)

    def text(self, separator=","):
        """The table that was printed, with each cell as it was written."""
        assert self.code == 0, self.err
        return pd.read_csv(io.StringIO(self.out), sep=separator, dtype=str, keep_default_na=False)

    def refusal(self):
        assert (self.code, self.out, self.err.count("\n")) == (2, "", 1)
        return self.err


def latentia(*arguments):
    out, err = io.StringIO(), io.StringIO()
    with redirect_stdout(out), redirect_stderr(err):
        code = main(list(map(str, arguments)))
    lines = err.getvalue().splitlines(True)
    return Result(code, out.getvalue(), "".join(x for x in lines if not x.startswith("Compiling")))


def saved(folder, content, name="table.csv"):
    (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder / name
