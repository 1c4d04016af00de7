"""A full disk, a URL and Ctrl-C: each ends the work with one clear line, and loses nothing."""

import gzip
import io
import os
import signal
import sqlite3
import sys
import tempfile
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np
import psutil
import pytest
from llvmlite.binding import ExecutionEngine
from shell import PENGUINS, latentia, saved
from subjects import MEASURING, each, fit, table

import latentia as lt
from latentia.cli.tables import blocks, parts
from latentia.data.checkpoint import Journal
from latentia.kernels import compiler

resource = pytest.importorskip("resource")


@contextmanager
def room(size):
    """No file can grow beyond this size, so writes fail as they do on a full disk."""
    old = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, old[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, old)


@pytest.fixture
def temporary(tmp_path_factory, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(folder := tmp_path_factory.mktemp("temporary")))
    yield folder
    assert os.listdir(folder) == []


@pytest.fixture(scope="module")
def work(tmp_path_factory):
    """A table of numbers, and a fit to it."""
    folder = tmp_path_factory.mktemp("work")
    rows = np.random.default_rng(0).normal(size=(2000, 2))
    path = saved(folder, "x,y\n" + "".join(f"{x},{y}\n" for x, y in rows))
    assert latentia("fit", path, "-k", 1, "--out", folder).code == 0
    return folder, path


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.mark.parametrize("suffix", [".parquet", ".xlsx", ".csv", ".npy"])
@pytest.mark.parametrize("name", ["predict", "impute", "sample"])
def test_a_full_disk_under_a_table(name, suffix, work, tmp_path, temporary):
    given = {
        "predict": work,
        "impute": (work[1], "--model", work[0]),
        "sample": (work[0], "-n", 999),
    }
    out = saved(tmp_path, "old", f"out{suffix}")
    assert latentia(name, *given[name]).code == 0  # so that nothing is left to compile
    with room(3000):
        result = latentia(name, *given[name], "--out", out)
    said = result.err.removeprefix("Filled no cell.\n")
    assert (result.code, said) == (2, f"latentia: error: {out}: File too large.\n")
    assert contents(tmp_path) == {out.name: b"old"}


@pytest.mark.parametrize(("size", "name"), [(100, "model.json"), (9000, "assignments.csv")])
def test_a_full_disk_under_a_fit(size, name, work):
    folder, path = work
    old = contents(folder)
    with room(size):
        result = latentia("fit", path, "-k", 1, "--out", folder)
    assert f"{folder / name}: File too large" in result.refusal()
    assert contents(folder) == old


def test_a_full_disk_under_temporary_files(work, tmp_path, temporary, monkeypatch):
    model, path = work
    monkeypatch.setattr(parts, "LARGE_BYTES", 1000)
    monkeypatch.setattr(blocks, "PART_BYTES", 30_000)
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(path.read_bytes())))
    out = tmp_path / "out.parquet"
    for command in (("fit", path), ("fit", "-"), ("predict", model, path, "--out", out)):
        with room(3000):
            refusal = latentia(*command).refusal()
        assert str(temporary) in refusal
        assert "Set TMPDIR" in refusal
    assert contents(tmp_path) == {}


@each(MEASURING, but=["EMImputer", "MixtureClassifier"])
def test_no_room_to_start_a_checkpoint(subject, tmp_path):
    with room(100), pytest.raises(OSError, match="The checkpoint cannot be written to"):
        fit(subject, table(subject), checkpoint=tmp_path / "progress")
    assert contents(tmp_path) == {}


def test_a_checkpoint_keeps_its_passes_when_the_disk_fills(tmp_path, rng, monkeypatch):
    X = rng.normal(size=(100_000, 2)) + 2 * rng.integers(2, size=(100_000, 1))
    np.save(tmp_path / "rows.npy", X)
    checkpoint, real, written = tmp_path / "progress", Journal.write, []
    command = ("fit", tmp_path / "rows.npy", "-k", 2, "--json", "--checkpoint", checkpoint)

    def write(journal, key, sums):
        with room(100 if written else 10**6):
            real(journal, key, sums)
        written.append(key)

    expected = latentia(*command).json()
    with monkeypatch.context() as patch:
        patch.setattr(Journal, "write", write)
        assert f"cannot be written to {checkpoint}" in latentia(*command).refusal()
    with room(100):
        assert f"cannot be written to {checkpoint}" in latentia(*command).refusal()
    with closing(sqlite3.connect(checkpoint)) as database:
        assert database.execute("SELECT key FROM passes").fetchall() == [(written[0],)]
    assert latentia(*command).json() == expected
    assert os.listdir(tmp_path) == ["rows.npy"]


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_the_copy_of_a_pipe_is_closed_before_it_is_opened_again(pack, work, temporary, monkeypatch):
    """Windows refuses to open a temporary file that is still open."""
    real, copies = parts._from_file, []

    def from_file(head, path, *arguments):
        assert str(path) not in [file.path for file in psutil.Process().open_files()]
        copies.append(path)
        return real(head, path, *arguments)

    monkeypatch.setattr(parts, "_from_file", from_file)
    monkeypatch.setattr(parts, "LARGE_BYTES", 1000)
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(pack(work[1].read_bytes()))))
    assert latentia("fit", "-", "-k", 1, "--json").json()["n_rows"] == 2000
    assert [path.is_relative_to(temporary) for path in copies] == [True]


@pytest.fixture(params=["s3://bucket/rows.parquet", "https://me:secret@rows.invalid/a.csv"])
def url(request, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yield request.param
    assert contents(tmp_path) == {}


def test_every_command_refuses_a_url(url, work):
    model, path = work
    for command in [
        *(("fit", url), ("fit", path, "--out", url), ("fit", path, "--checkpoint", url)),
        *(("predict", url, path), ("predict", model, url), ("predict", *work, "--out", url)),
        *(("impute", url), ("impute", path, "--model", url), ("impute", path, "--out", url)),
        *(("sample", url), ("sample", model, "--out", url)),
    ]:
        assert "only local files" in latentia(*command).refusal()


@each(MEASURING)
def test_every_estimator_refuses_a_url(subject, url):
    with pytest.raises(ValueError, match="only local files"):
        fit(subject, url)


def test_the_other_paths_of_the_library_refuse_a_url(url, work):
    model = lt.load(work[0] / "model.json")
    for call in (
        *(model.predict, model.score, model.impute, lt.load),
        lambda path: lt.save(model, path),
        lambda path: model.fit(PENGUINS, checkpoint=path),
    ):
        for given in (url, Path(url)):
            with pytest.raises(ValueError, match=r"^\w+:// starts a URL"):
                call(given)


@pytest.fixture
def interruptible():
    """A process that was started in the background ignores Ctrl-C."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


@pytest.mark.usefixtures("interruptible")
def test_ctrl_c_inside_a_callback_of_the_compiler_is_not_lost(monkeypatch):
    def find_module(engine, pointer):
        signal.raise_signal(signal.SIGINT)
        return real(engine, pointer)

    # With no file there is no cache, so it is compiled on every run.
    double = compiler.kernel(eval("lambda x: 2 * x"))
    real, handler = ExecutionEngine._find_module_ptr, signal.getsignal(signal.SIGINT)
    with monkeypatch.context() as patch:
        patch.setattr(ExecutionEngine, "_find_module_ptr", find_module)
        with pytest.raises(KeyboardInterrupt):
            double(1)
    assert signal.getsignal(signal.SIGINT) is handler
    assert double(2) == 4


@pytest.mark.usefixtures("interruptible")
def test_ctrl_c_does_not_wait_for_the_compilation_to_end():
    double = compiler.kernel(eval("lambda x: 2 * x"))
    with (
        compiler.on_first_compile(lambda: signal.raise_signal(signal.SIGINT)),
        pytest.raises(KeyboardInterrupt),
    ):
        double(1)
    assert double.signatures == []
