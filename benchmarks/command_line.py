"""`latentia fit` on a large CSV file, beside a script that makes the same fit through the library.

Usage: python benchmarks/command_line.py [ROWS]

Each side is a new process, and the script reads the file with polars. They take turns, each time
is the best of three, and their log-likelihoods are checked equal.
"""

import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl
from problems import synthetic

COLUMNS, COMPONENTS, REPEATS = 10, 4, 3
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


def timed(*arguments: str) -> tuple[float, float]:
    start = time.perf_counter()
    done = subprocess.run([sys.executable, *arguments], capture_output=True, check=True)
    return time.perf_counter() - start, json.loads(done.stdout)["log_likelihood"]


def main(rows: int = 1_000_000) -> None:
    print(f"| CSV of {rows:,} x {COLUMNS}, K = {COMPONENTS} | Script | `latentia fit` | Ratio |")
    print("|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        for name, path, estimator, options in files(rows, Path(folder)):
            script = SCRIPT.format(
                estimator=estimator, k=COMPONENTS, path=str(path), options=options
            )
            command = ("-m", "latentia", "fit", str(path), "-k", str(COMPONENTS), "--json")
            runs = np.array([[timed("-c", script), timed(*command)] for _ in range(REPEATS)])
            np.testing.assert_allclose(runs[..., 1], runs[0, 0, 1], rtol=1e-9)
            theirs, ours = runs[..., 0].min(axis=0)
            print(f"| {name} | {theirs:.2f} s | {ours:.2f} s | {ours / theirs:.2f} |", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
