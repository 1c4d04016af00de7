"""Files, mapped arrays and Dask give the answer that memory gives."""

import os
import pickle
import signal
import sqlite3
import subprocess
import sys
import tracemalloc
from contextlib import closing

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

import latentia as lt
from latentia.data import dask, memory
from latentia.engine import trees
from latentia.estimators.sources import local

N = 20_000


@pytest.fixture(autouse=True)
def small_parts(monkeypatch):
    monkeypatch.setattr(local, "PART_CELLS", 7000)


@pytest.fixture(scope="module")
def client():
    cluster = LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False},
    )
    with cluster, Client(cluster, set_as_default=False) as client:
        yield client


@pytest.fixture(scope="module")
def table():
    """Sorted by cluster, with a small distant one last, and with holes."""
    rng = np.random.default_rng(0)
    states = np.repeat([0, 1, 2], [12_000, 7_960, 40])
    X = rng.normal(size=(N, 2)) + np.array([[0, 0], [3, 1], [40, -30]])[states]
    X[rng.random(N) < 0.05, 1] = np.nan
    kind = np.where(rng.random(N) < 0.2 + 0.3 * states, "a", "b").astype(object)
    kind[N - 3] = "rare"
    return pd.DataFrame(
        {
            "x": X[:, 0],
            "y": X[:, 1],
            "kind": kind,
            "row": np.arange(N),
            "label": np.where(rng.random(N) < 0.002, np.array(["p", "q", "r"])[states], None),
            "weight": rng.integers(3, size=N),
        }
    )


@pytest.fixture(params=["parquet", "folder", "lazy", "dask", "cluster"])
def stored(request, tmp_path):
    """A function that puts a data frame somewhere else."""

    def store(frame):
        if request.param in ("dask", "cluster"):
            return dd.from_pandas(frame, npartitions=9 if request.param == "dask" else 4)
        if request.param == "folder":
            dd.from_pandas(frame, npartitions=12).to_parquet(tmp_path)
            (tmp_path / "_SUCCESS").touch()
            return tmp_path
        frame.to_parquet(tmp_path / "table.parquet", row_group_size=3000)
        path = str(tmp_path / "table.parquet")
        return pl.scan_parquet(path) if request.param == "lazy" else path

    if request.param == "cluster":
        with request.getfixturevalue("client").as_current():
            yield store
    else:
        yield store


def same_fit(found, expected):
    assert_allclose(found.history_[-1], expected.history_[-1], rtol=1e-12)
    vectors = (trees.flatten(model._fitted()[1]) for model in (found, expected))
    assert_allclose(*vectors, rtol=1e-9, atol=1e-9)
    assert_array_equal(found.labels_, expected.labels_)


def test_a_mixed_table_with_labels_and_weights(table, stored):
    model, roles = lt.Mixture(3, random_state=0), {"labels": "label", "sample_weight": "weight"}
    model.set_params(accelerate=False, tol=1e-4)
    table = table.assign(weight=np.where(table["kind"] == "rare", 1, table["weight"]))
    X = stored(table)
    found, expected = clone(model).fit(X, **roles), clone(model).fit(table, **roles)
    same_fit(found, expected)
    assert found.categories_ == {"kind": ["a", "b", "rare"]}
    assert found.left_out_ == {"row": "identifier"}
    assert_allclose(found.params_["x", "y"].means[2], [40, -30], atol=0.5)
    assert_allclose(found.bic(X, **roles), expected.bic(table, **roles), rtol=1e-12)
    assert_allclose(found.predict_proba(X), expected.predict_proba(table), atol=1e-9)
    filled = found.impute(X)
    assert [name for name in filled.columns if name != "__null_dask_index__"] == list(table.columns)
    assert_allclose(np.asarray(filled["y"]), expected.impute(table)["y"], atol=1e-8)


def test_sequences_that_straddle_partitions(table, stored):
    lengths = [1, 2999, 9000, 5, 7995]
    rows = table[["x", "y"]].iloc[np.roll(np.arange(N), 8000)].reset_index(drop=True)
    rows["who"] = np.repeat(list("edcba"), lengths)
    model, X = lt.GaussianHMM(3, random_state=0, accelerate=False, tol=1e-3), stored(rows)
    means = [[0, 0], [3, 1], [40, -30]]
    model.set_params(init_params="stc").means_ = means
    found = pickle.loads(pickle.dumps(model)).fit(X, sequence="who", sample_weight=[1, 2, 1, 3, 1])
    expected = model.fit(rows, sequence="who", sample_weight=[1, 2, 1, 3, 1])
    assert_allclose(found.log_likelihood_, expected.log_likelihood_, rtol=1e-9)
    assert_allclose(found.means_, expected.means_, atol=1e-6)
    assert_array_equal(found.labels_, expected.labels_)
    assert_allclose(expected.filter(X), expected.filter(rows), atol=1e-12)
    assert_allclose(expected.score(X, lengths), expected.score(rows), rtol=1e-12)
    with pytest.raises(ValueError, match="sequence 0 are not adjacent"):
        model.fit(stored(rows.assign(who=np.arange(N) // 9000 % 2)), sequence="who")


@pytest.mark.parametrize(
    "model",
    [
        lt.GaussianMixture(2, means_init=[[0, 0], [2, 2]], noise=True, accelerate=False, tol=1e-3),
        lt.GaussianMixture(3, random_state=0, accelerate=False, tol=1e-4),
        lt.BayesianGaussianMixture(n_components=3, random_state=0, accelerate=False, tol=1e-4),
        lt.KMeans(3, random_state=0),
    ],
    ids=["started", "searched", "bayesian", "kmeans"],
)
def test_arrays_agree_everywhere(model, table, client, tmp_path, monkeypatch):
    X, weights = table[["x", "y"]].to_numpy(), table["weight"].to_numpy() / 3
    expected = clone(model).fit(X, sample_weight=weights)
    np.save(tmp_path / "X.npy", X)
    mapped = np.load(tmp_path / "X.npy", mmap_mode="r")
    same_fit(clone(model).fit(mapped, sample_weight=weights), expected)
    chunks, lazy_weights = (
        da.from_array(X, ((7000, 0, 13, 12_987), 1)),
        da.from_array(weights, 4500),
    )
    monkeypatch.setattr(dask, "_MOST_LOCAL_BYTES", 0)
    same_fit(clone(model).fit(chunks, sample_weight=lazy_weights), expected)
    with client.as_current():
        found = clone(model).fit(chunks, sample_weight=lazy_weights)
        same_fit(found, expected)
        lazy = found.predict(chunks)
        assert isinstance(lazy, da.Array)
        assert_array_equal(lazy[6990:7020].compute(), expected.labels_[6990:7020])
        assert_allclose(found.score(chunks), expected.score(X))


def test_every_method_of_a_chain_reads_in_parts(table, tmp_path):
    rows = table[["x"]].assign(who=np.arange(N) // 1500, day=np.arange(N) % 1500)
    model = lt.HMM(2, n_init=1, tol=1e-2, random_state=0)
    rows.set_index("who").to_parquet(path := tmp_path / "rows.parquet")
    assert model.fit(path, sequence="who").left_out_ == {"day": "time"}
    X = dd.from_pandas(rows, npartitions=5).query("who < 2 or who > 7")  # one partition is empty
    kept = X.compute()
    for source, frame in ((path, rows), (X, kept)):
        for method in (model.decode, model.score_samples):
            for found, expected in zip(method(source), method(frame), strict=True):
                assert_allclose(found, expected)
        assert_allclose(
            model.forecast(source, steps=2).states, model.forecast(frame, steps=2).states
        )
    assert_array_equal(X.assign(state=model.predict(X)).compute()["state"], model.predict(kept))
    assert_array_equal(pl.Series(model.labels_), model.predict(rows))


def test_a_late_symbol_in_a_mapped_array(rng, tmp_path):
    X, lengths = rng.integers(3, size=(N, 1)) * 1.0, [1000] * 20
    model = lt.CategoricalHMM().fit(X)
    X[15_000] = 9
    np.save(path := tmp_path / "X.npy", X)
    with pytest.warns(lt.DataWarning, match="count as gaps"):
        assert_allclose(model.score(path, lengths), model.score(X, lengths))
    assert model.fit(path, lengths, sample_weight=np.arange(20) < 9).n_features == 10
    with pytest.raises(ValueError, match="row 15000 is past that"):
        lt.CategoricalHMM(n_features=3).fit(path, lengths)


@pytest.mark.parametrize("cells", [500, 1 << 21], ids=["in parts", "whole"])
def test_a_folder_whose_files_differ(cells, table, tmp_path, monkeypatch):
    monkeypatch.setattr(local, "PART_CELLS", cells)
    rows = table[["x", "y", "kind"]][::20].round().set_axis(pd.Index(range(0, 3000, 3), name="at"))
    parts = [
        pd.DataFrame(),
        rows[:300].astype({"x": int}).assign(kind=None),
        rows[300:600].astype({"x": "float32", "kind": "category"})[["kind", "y", "x"]],
        rows[:0],
        rows[600:],
    ]
    (folder := tmp_path / "run=1").mkdir()
    for number, part in enumerate(parts):
        part.to_parquet(folder / f"{number}.parquet", index=True)
    (folder / "README.txt").write_text("Five parts.")
    found, expected = lt.Mixture().fit(folder), lt.Mixture().fit(pd.concat(parts[1:]))
    assert found.families_ == expected.families_
    assert_allclose(found.log_likelihood_, expected.log_likelihood_)
    rows.dropna().to_parquet(folder / "by kind", partition_cols=["kind"], index=False)
    assert list(lt.Mixture().fit(folder / "by kind").families_) == ["x", "y", "kind"]
    rows[["x", "kind"]].to_parquet(folder / "5.parquet")
    with pytest.raises(ValueError, match="has the column 'y'"):
        found.predict(folder)
    (folder / "2.parquet").write_bytes((folder / "2.parquet").read_bytes()[:-9])
    with pytest.raises(ValueError, match=r"2\.parquet is not a Parquet file"):
        found.fit(folder)


def test_other_ways_to_fit(table):
    rows = table[["x", "y"]].assign(twice=2 * table["x"], start=table["x"] > 1.5)[:19_000]
    X = dd.from_pandas(rows, npartitions=3)
    with pytest.warns(lt.DataWarning, match="'twice' is a linear"):
        fits = [
            lt.GaussianMixture(2, accelerate=False, tol=1e-3).fit(Z, init_labels="start")
            for Z in (X, rows)
        ]
    same_fit(*fits)
    X, rows = X[["x", "y"]], rows[["x", "y"]]
    assert lt.select(lt.GaussianMixture(random_state=0), X, [1, 2, 3]).n_components == 2
    labels = table["label"][:19_000]
    classifiers = [lt.MixtureClassifier(random_state=0).fit(Z, labels) for Z in (X, rows)]
    assert_array_equal(classifiers[0].predict(X), classifiers[1].predict(rows))
    imputer = lt.EMImputer(2, covariance_type="full", random_state=0).fit(X)
    assert not imputer.transform(X).isna().any().any().compute()
    with pytest.raises(ValueError, match="no access to its rows"):
        pickle.loads(pickle.dumps(fits[0])).labels_[0]


def test_labels_with_nulls_keep_their_type(table, tmp_path):
    known = (table["x"] > 1.5).astype("Int64").where(table["row"] % 7 == 0)
    rows = table[["x"]].assign(known=known)
    X, model = dd.from_pandas(rows, npartitions=2), lt.GaussianMixture(2, max_iter=0, n_init=1)
    rows[["x"]].to_parquet(path := tmp_path / "rows.parquet")
    for source, labels in ((rows, "known"), (X, "known"), (X[["x"]], X["known"]), (path, known)):
        assert repr(model.fit(source, labels=labels).classes_) == "array([0, 1])"


def test_bad_cells_are_named_where_they_are(table, tmp_path):
    rows = table[["x", "y"]].copy()
    rows.loc[15_000, "x"] = np.inf
    rows.to_parquet(tmp_path / "bad.parquet")
    (tmp_path / "text.parquet").write_text("x,y")
    for X, message in [
        (tmp_path / "bad.parquet", "'x' has infinity in row 15000"),
        (dd.from_pandas(rows, npartitions=2), "in row 5000 of partition 1"),
        (dd.from_pandas(rows[:0], npartitions=1), "no rows"),
        (dd.from_pandas(rows[:9000].assign(y=np.nan), npartitions=2), "Every value is missing"),
        (tmp_path / "text.parquet", "not a Parquet file"),
    ]:
        with pytest.raises(ValueError, match=message):
            lt.GaussianMixture(2).fit(X)
    with pytest.raises(ValueError, match="sample_weight must have one value per row"):
        lt.GaussianMixture(2).fit(tmp_path / "bad.parquet", sample_weight=np.ones(7))


def test_memory_does_not_grow_with_the_rows(tmp_path, rng, monkeypatch):
    monkeypatch.setattr(memory, "_MOST_ROWS", 4096)
    peaks = []
    for n in (9000, 50_000, 500_000):
        X = np.lib.format.open_memmap(tmp_path / f"{n}.npy", "w+", float, (n, 2))
        X[:] = rng.normal(size=(n, 2)) + 9 * rng.integers(2, size=(n, 1))
        tracemalloc.start()
        lt.Mixture(2, random_state=0, n_threads=1).fit(X).summary()
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < peaks[1] + 1e6  # a number for each row would be 3.6e6


def test_a_killed_worker_changes_nothing(table, client, monkeypatch):
    X = table[["x", "y"]].to_numpy()
    model = lt.GaussianMixture(2, means_init=[[0, 0], [1, 0]], accelerate=False, tol=2e-3)
    expected, passes, plain_sum = clone(model).fit(X), [], dask.Partitioned.sum
    victim = min(client.run(os.getpid).values())

    def sum_and_kill(data, fn):
        passes.append(fn)
        if len(passes) == 3:
            os.kill(victim, signal.SIGKILL)
        return plain_sum(data, fn)

    monkeypatch.setattr(dask.Partitioned, "sum", sum_and_kill)
    with client.as_current():
        same_fit(model.fit(da.from_array(X, (2500, 2))), expected)
    assert len(passes) > 4
    assert victim not in client.run(os.getpid).values()


SCRIPT = """
import os, signal, sys
import numpy as np
import latentia as lt
from latentia.data.checkpoint import Journal

write, written = Journal.write, []
def write_and_die(*arguments):
    write(*arguments)
    written.append(1)
    if len(written) == 6:
        os.kill(os.getpid(), signal.SIGKILL)
Journal.write = write_and_die
lt.GaussianMixture(3, random_state=0).fit(np.load("X.npy"), checkpoint="fit.checkpoint")
"""


def test_a_killed_fit_resumes_to_the_same_answer(rng, tmp_path, monkeypatch):
    X, path = rng.normal(size=(60_000, 2)), tmp_path / "fit.checkpoint"
    X += np.array([[0, 0], [3, 0], [0, 3]])[rng.integers(3, size=len(X))]
    np.save(tmp_path / "X.npy", X)
    assert subprocess.run([sys.executable, "-c", SCRIPT], cwd=tmp_path).returncode == -9
    saved, passes, plain_sum = path.read_bytes(), [], memory.InMemory.sum

    def counted_sum(data, fn):
        passes[-1] += len(data.batch.X) == len(X)
        return plain_sum(data, fn)

    def fit(rows, **arguments):
        passes.append(0)
        return lt.GaussianMixture(3, random_state=0).fit(rows, **arguments).history_

    monkeypatch.setattr(memory.InMemory, "sum", counted_sum)
    assert_array_equal(fit(X, checkpoint=path), fit(X))
    assert passes[0] == passes[1] - 6
    assert not path.exists()
    path.write_bytes(saved)
    X[12_345] += 0.5  # other rows must not be answered from the file
    assert_array_equal(fit(X, checkpoint=path), fit(X))


@pytest.mark.parametrize("kind", [lt.KMeans, lt.GaussianHMM, lt.Mixture])
def test_an_interrupted_fit_without_a_seed_resumes(kind, table, tmp_path, monkeypatch):
    from latentia.data.checkpoint import Journal

    X, path, write = table[["x"]][:19_000], tmp_path / "fit", Journal.write
    arguments, found = {"n_init": 1}, []

    def write_and_stop(*entry):
        write(*entry)
        found.append(entry[0].seed)
        if len(found) == 3:
            raise KeyboardInterrupt

    monkeypatch.setattr(Journal, "write", write_and_stop)
    with pytest.raises(KeyboardInterrupt):
        kind(2, **arguments).fit(X, checkpoint=path)
    resumed = kind(2, **arguments).fit(X, checkpoint=path)
    assert_array_equal(
        resumed.history_, kind(2, random_state=found[0], **arguments).fit(X).history_
    )
    path.write_text("my notes")
    with pytest.raises(ValueError, match="is not a checkpoint"):
        kind(2).fit(X, checkpoint=path)
    assert path.read_text() == "my notes"


@pytest.mark.parametrize("damage", ["cut", "changed"])
def test_a_damaged_checkpoint_changes_nothing(damage, table, tmp_path, monkeypatch):
    X, path = table[["x"]][:2000], tmp_path / "fit"
    model = lt.GaussianMixture(2, means_init=[[-1], [1]], tol=1e-5)
    with pytest.raises(ValueError, match="no rows"):
        model.fit(X[:0], checkpoint=path)
    assert not path.exists()
    with monkeypatch.context() as patch:
        patch.setattr(lt.GaussianMixture, "_record", lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            model.fit(X, checkpoint=path)
    with closing(sqlite3.connect(path)) as database, database:
        (sums,) = database.execute("SELECT sums FROM passes").fetchone()
        database.execute("UPDATE passes SET sums = ?", [(np.frombuffer(sums) * 2).tobytes()])
    if damage == "cut":
        path.write_bytes(path.read_bytes()[:5000])
    assert_array_equal(clone(model).fit(X, checkpoint=path).history_, model.fit(X).history_)
