"""Fits from files, on Dask and from streams, beside the same fits in memory.

Usage: python benchmarks/large.py [SECTION ...]

It needs Linux, 8 GB of memory, and 15 GB in the temporary folder.
"""

import pickle
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import dask.array as da
import numpy as np
import polars as pl
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose
from problems import clusters, synthetic
from timing import Iterate, Rows, main, ms, per_iteration, race

import latentia as lt

D, K, BLOCK = 8, 8, 1_000_000
FIT = """
import sys, time, latentia as lt
lt.GaussianMixture(2).fit([[0, 1], [1, 0], [2, 2], [4, 1], [3, 5], [7, 7]] * 3)  # load the kernels
began = time.perf_counter()
model = lt.GaussianMixture(8, random_state=0).fit(sys.argv[1])
assert model.converged_
print(time.perf_counter() - began, model.n_iter_)
"""


def block(number: int) -> np.ndarray:
    """A million rows from the same separated clusters."""
    means = np.random.default_rng(0).normal(size=(K, D)) * 3
    rng = np.random.default_rng([1, number])
    return rng.normal(size=(BLOCK, D)) + means[rng.integers(K, size=BLOCK)]


def watched(path: Path) -> tuple[float, int, float]:
    """A default fit in a new process: seconds, iterations and peak private bytes."""
    command, peak = [sys.executable, "-W", "ignore", "-c", FIT, str(path)], 0
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        while process.poll() is None:
            status = Path(f"/proc/{process.pid}/status").read_text().partition("RssAnon:")[2]
            peak = max(peak, int((status or "0").split()[0]))
            time.sleep(0.02)
        seconds, iterations = process.communicate()[0].split()
    return float(seconds), int(iterations), peak * 1024


def files() -> Rows:
    yield "Default fit, d = 8, K = 8, two threads", "Size", "Time", "Iterations", "Private memory"
    for kind in ("npy", "parquet"):
        for blocks in (8, 80):
            with tempfile.TemporaryDirectory() as folder:
                path = Path(folder, f"rows.{kind}")
                write(path, blocks)
                seconds, iterations, peak = watched(path)
            name = "Mapped array" if kind == "npy" else "Parquet folder"
            size = f"{blocks * BLOCK * D * 8 / 1e9:.2f} GB"
            figures = size, ms(seconds), str(iterations), f"{peak / 1e6:.0f} MB"
            yield f"{name}, {blocks * BLOCK:,} rows", *figures


def write(path: Path, blocks: int) -> None:
    if path.suffix == ".npy":
        X = np.lib.format.open_memmap(path, "w+", float, (blocks * BLOCK, D))
        for number in range(blocks):
            X[number * BLOCK : (number + 1) * BLOCK] = block(number)
        X.flush()
        return
    path.mkdir()
    for number in range(blocks):
        pl.DataFrame(block(number)).write_parquet(path / f"{number}.parquet", compression="lz4")


def iterations(X: Any, means: np.ndarray, count: int) -> Iterate:
    model = lt.GaussianMixture(K, weights_init=np.full(K, 1 / K), means_init=means, n_threads=2)
    model.set_params(precisions_init=np.tile(np.eye(D), (K, 1, 1)), accelerate=False, tol=0)
    return model.set_params(max_iter=count).fit(X).means_, count


def cluster() -> Rows:
    yield "One pass, d = 8, K = 8", "Two Dask workers", "Two threads", "Cost", "Out", "Back"
    X, means = clusters(20_000_000, D, K, 2.0)
    local = LocalCluster(2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0")
    with local, Client(local) as client:
        for rows, parts in [(len(X), 16), (1600, 16), (16_000, 160)]:
            blocks = client.scatter(np.split(X[:rows], parts), hash=False)
            shape = (rows // parts, D)
            spread = da.concatenate([da.from_delayed(part, shape, float) for part in blocks])
            fits = (partial(iterations, table, means) for table in (spread, X[:rows]))
            (far, near), found = per_iteration(*fits, repeats=2, most=26)
            assert_allclose(*found, atol=1e-9)
            beside = (ms(near), f"{far / near:.2f}x") if rows == len(X) else ("", "")
            figures = ms(far), *beside, *message_sizes(X[:5000])
            yield f"{rows:,} rows in {parts} partitions", *figures


def message_sizes(X: np.ndarray) -> list[str]:
    """Of the job that goes to each worker, and of the sums that come back from each partition."""
    fitted = lt.GaussianMixture(K, n_init=1, max_iter=1).fit(X)
    model, params = fitted._fitted()
    job: Callable[[Any], Any] = partial(model.e_step, params)
    return [f"{len(pickle.dumps(sent)) / 1e3:.1f} kB" for sent in (job, fitted._data(X).sum(job))]


def stream() -> Rows:
    yield "1,000,000 x 8, K = 8", "Batch", "One pass", "`fit`", "Nats per row short of `fit`"
    cases = {
        "separated": clusters(1_000_000, D, K, 6.0)[0],
        "tilted": synthetic(1_000_000, D, K, 3.0, 0),
        "overlapping": clusters(1_000_000, D, K, 3.0)[0],
    }
    for name, X in cases.items():
        (seconds,), (whole,) = race(
            partial(lt.GaussianMixture(K, random_state=0).fit, X), repeats=1
        )
        for size in (200, 10_000):
            model, began = lt.GaussianMixture(K, random_state=0), time.perf_counter()
            for start in range(0, len(X), size):
                model.partial_fit(X[start : start + size])
            times = ms(time.perf_counter() - began), ms(seconds)
            yield name, f"{size:,}", *times, f"{whole.score(X) - model.score(X):.4f}"


if __name__ == "__main__":
    main([files, cluster, stream])
