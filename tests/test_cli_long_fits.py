"""Clusters, checkpoints and standard errors."""

import socket
import sys

import numpy as np
import pandas as pd
import pytest
from distributed import LocalCluster
from shell import DATA, PENGUINS, latentia, saved

import latentia as lt
from latentia.cli import dask
from latentia.cli.tables import parts
from latentia.data.checkpoint import Journal
from latentia.data.dask import Partitioned

FAITHFUL = DATA / "faithful.csv"


def two_workers():
    settings = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": "127.0.0.1:0"}
    settings["scheduler_kwargs"] = {"dashboard": False}
    return LocalCluster(n_workers=2, threads_per_worker=1, processes=False, **settings)


@pytest.fixture(scope="module")
def address():
    with two_workers() as own:
        yield own.scheduler_address


@pytest.mark.parametrize(
    ("options", "large"),
    [
        (
            "-k 2 --columns bill_length_mm,island --labels sex --weights year "
            "--weight-type frequency",
            False,
        ),
        ("-k 2 --model hmm --sequence species --columns bill_depth_mm", True),
    ],
)
def test_a_cluster_gives_the_same_fit(options, large, address, monkeypatch):
    command = ("fit", PENGUINS, *options.split(), "--json")
    expected = latentia(*command).json()
    if large:
        monkeypatch.setattr(parts, "LARGE_BYTES", 1000)
    found = latentia(*command, "--scheduler", address).json()
    assert found["bic"] == pytest.approx(expected["bic"], rel=1e-9)


@pytest.mark.parametrize("lost", [1, 2])
def test_a_fit_outlives_all_but_the_last_worker(lost, monkeypatch):
    command = ("fit", FAITHFUL, "-k", 2, "--json")
    expected, plain_sum = latentia(*command).json(), Partitioned.sum
    with two_workers() as own:
        victims = list(own.workers.values())[:lost]

        def sum_after_a_loss(data, fn):
            while victims:
                own.sync(victims.pop().close)
                monkeypatch.setattr(dask, "WAIT_SECONDS", 0.5)
            return plain_sum(data, fn)

        monkeypatch.setattr(Partitioned, "sum", sum_after_a_loss)
        result = latentia(*command, "--scheduler", own.scheduler_address)
    if lost == 2:
        assert "too many workers were lost" in result.refusal()
    else:
        assert "A worker was lost" in result.err
        assert result.json()["bic"] == pytest.approx(expected["bic"], rel=1e-9)


def test_no_scheduler_and_no_dask(monkeypatch):
    monkeypatch.setattr(dask, "WAIT_SECONDS", 0.2)
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        command = ("fit", FAITHFUL, "--scheduler", f"127.0.0.1:{reserved.getsockname()[1]}")
        assert "no Dask scheduler answers at 127.0.0.1" in latentia(*command).refusal()
        monkeypatch.setitem(sys.modules, "distributed", None)
        assert "extra 'dask'" in latentia(*command).refusal()


def test_an_interrupted_fit_resumes(tmp_path, monkeypatch):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(100_000, 2)) + 2 * rng.integers(2, size=(100_000, 1))
    np.save(tmp_path / "rows.npy", X)
    checkpoint, real, written = tmp_path / "progress", Journal.write, []
    command = ("fit", tmp_path / "rows.npy", "-k", 2, "--json", "--checkpoint", checkpoint)

    def write(journal, key, sums):
        real(journal, key, sums)
        written.append(key)
        if len(written) == 2:
            raise KeyboardInterrupt

    expected = latentia(*command).json()
    monkeypatch.setattr(Journal, "write", write)
    assert latentia(*command).code == 130
    assert checkpoint.exists()
    assert latentia(*command).json() == expected
    assert not set(written[:2]) & set(written[2:])
    assert not checkpoint.exists()


def test_another_file_is_not_taken_for_a_checkpoint(tmp_path):
    path = saved(tmp_path, FAITHFUL.read_text())
    assert "not a checkpoint" in latentia("fit", path, "-k", 2, "--checkpoint", path).refusal()
    assert path.read_text() == FAITHFUL.read_text()


@pytest.mark.parametrize("large", [False, True])
def test_standard_errors_only_if_asked(large, monkeypatch):
    if large:
        monkeypatch.setattr(parts, "LARGE_BYTES", 1000)
    X, command = pd.read_csv(FAITHFUL), ("fit", FAITHFUL, "-k", 2)
    model = lt.GaussianMixture(2, random_state=0).fit(X)
    assert latentia(*command).out == model.summary(notes=False) + "\n"
    assert latentia(*command, "--errors").out == model.summary(X, notes=False) + "\n"
    assert "standard_errors" not in latentia(*command, "--json").json()
    found = pd.DataFrame(latentia(*command, "--json", "--errors").json()["standard_errors"])
    expected = model.standard_errors(X).table().to_pandas()
    pd.testing.assert_frame_equal(found, expected, check_dtype=False, rtol=1e-4)
