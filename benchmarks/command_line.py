"""`latentia fit` on a large CSV file, beside a script that makes the same fit through the library.

Usage: python benchmarks/command_line.py [--write]

Each side is a new process, and the script reads the file with polars. They take turns, each time
is the best of two, and their log-likelihoods are checked equal.
"""

import json
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
from problems import synthetic
from timing import Rows, main, ms, race

ROWS, COLUMNS, COMPONENTS, REPEATS = 1_000_000, 10, 4, 2
SCRIPT = """
import json, polars as pl, latentia as lt
model = lt.{estimator}({k}, random_state=0).fit(pl.read_csv({path!r}, **{options}))
print(json.dumps({{"log_likelihood": model.log_likelihood_}}))
"""


def files(rows: int, folder: Path) -> Iterator[tuple[str, Path, str, dict[str, object]]]:
    """Each case's name, its file, and the estimator and the reading options for the script."""
    X, path = synthetic(rows, COLUMNS, COMPONENTS, 6.0, 0), folder / "table.csv"
    rng = np.random.default_rng(0)
    pl.DataFrame(X).write_csv(path)
    yield "Clean, 17 digits", path, "GaussianMixture", {}
    table = pl.DataFrame(X.round(4))
    table.write_csv(path)
    yield "Clean, 4 decimals", path, "GaussianMixture", {}
    pl.DataFrame((X * 1000).astype(int)).write_csv(path)
    yield "Whole numbers", path, "GaussianMixture", {}
    holed = np.where(rng.random(X.shape) < 0.02, np.nan, X.round(4))
    pl.DataFrame(holed).fill_nan(None).write_csv(path, null_value="NA")
    yield "2% of cells NA", path, "GaussianMixture", {"null_values": "NA"}
    german = {"separator": ";", "decimal_comma": True}
    table.write_csv(path, **german)
    yield "Semicolons and decimal commas", path, "GaussianMixture", german
    words = pl.Series("site", ["north", "south", "east"]).gather(rng.integers(3, size=rows))
    table[:, 1:].with_columns(words).write_csv(path)
    yield "One column of text", path, "Mixture", {}


def log_likelihood(*arguments: str) -> float:
    done = subprocess.run([sys.executable, *arguments], capture_output=True, check=True)
    return json.loads(done.stdout)["log_likelihood"]


def fits() -> Rows:
    yield f"CSV of {ROWS:,} x {COLUMNS}, K = {COMPONENTS}", "Script", "`latentia fit`", "Ratio"
    with tempfile.TemporaryDirectory() as folder:
        for name, path, estimator, options in files(ROWS, Path(folder)):
            script = SCRIPT.format(
                estimator=estimator, k=COMPONENTS, path=str(path), options=options
            )
            command = ("-m", "latentia", "fit", str(path), "-k", str(COMPONENTS), "--json")
            (theirs, ours), found = race(
                partial(log_likelihood, "-c", script),
                partial(log_likelihood, *command),
                repeats=REPEATS,
            )
            np.testing.assert_allclose(*found, rtol=1e-9)
            yield name, ms(theirs), ms(ours), f"{ours / theirs:.2f}"


if __name__ == "__main__":
    main([fits])
