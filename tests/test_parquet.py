"""The library and the command line read the same table from a Parquet file or folder."""

import inspect
import io
import re
import subprocess
import sys
from contextlib import suppress
from datetime import date
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from shell import latentia, saved
from subjects import MEASURING, each, fit, table

import latentia as lt
from latentia import report
from latentia.cli.tables import blocks, parts
from latentia.estimators.sources import local
from latentia.estimators.sources.parquet import Parquet

N = 300
ROWS = pd.DataFrame(table("Mixture").round(2), columns=["x", "y"])
INDEXES = {
    "repeated": pd.Index(np.arange(N) % 150),
    "named": pd.Index(np.arange(N) * 7 % 50, name="id"),
    "text": pd.Index(["a", "b", "c"] * 100, name="site"),
    "range": pd.RangeIndex(1000, 1000 + 2 * N, 2, name="id"),
    "unnamed range": pd.RangeIndex(5, 5 + N),
    "levels": pd.MultiIndex.from_arrays([np.arange(N) % 9, ["a", "b"] * 150], names=["n", None]),
}


@pytest.fixture(autouse=True)
def no_report(monkeypatch):
    monkeypatch.setattr(report, "html", lambda *arguments, **named: "")


@pytest.fixture(params=["whole", "in parts"])
def size(request, monkeypatch):
    if request.param == "in parts":
        monkeypatch.setattr(parts, "LARGE_BYTES", 1000)
        monkeypatch.setattr(blocks, "PART_BYTES", 3000)
        monkeypatch.setattr(local, "PART_CELLS", 250)


def stored(folder, *names):
    """A file for each name, with the rows shared out among them."""
    for name, rows in zip(names, np.array_split(range(N), len(names)), strict=True):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        ROWS.iloc[rows].to_parquet(folder / name, index=False)
    return folder


def assert_refused(path, cause, error=ValueError):
    with pytest.raises(error, match=cause):
        lt.Mixture(1).fit(path)
    for command in ("fit", "impute"):
        assert re.search(cause, latentia(command, path).refusal())


@each(MEASURING)
def test_no_estimator_fits_the_index(subject, tmp_path):
    ROWS.set_axis(INDEXES["levels"]).to_parquet(path := tmp_path / "rows.parquet")
    roles = {"y": np.arange(N) // 25 % 3 // 2} if subject == "MixtureClassifier" else {}
    estimator = fit(subject, str(path), **roles).estimator
    assert list(estimator.feature_names_in_) == ["x", "y"]
    if hasattr(estimator, "predict"):
        np.testing.assert_array_equal(estimator.predict(path), estimator.predict(ROWS))


@pytest.mark.parametrize("form", ["file", "folder", "pipe"])
@pytest.mark.parametrize("index", INDEXES)
def test_commands_keep_the_index_and_do_not_fit_it(index, form, size, tmp_path, monkeypatch):
    rows = ROWS.set_axis(INDEXES[index]).assign(y=ROWS.y.mask(ROWS.index == 3).to_numpy())
    path, out = tmp_path / "rows", tmp_path / "out.parquet"
    if form == "folder":
        path.mkdir()
        for first in (0, 100, 200):
            rows.iloc[first : first + 100].to_parquet(path / f"{first}.parquet")
    else:
        rows.to_parquet(path)

    def run(*arguments):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(rows.to_parquet())))
        return latentia(*("-" if own is path and form == "pipe" else own for own in arguments))

    found = run("fit", path, "-k", 1, "--json", "--out", tmp_path / "fit").json()
    assert list(found["columns"]) == ["x", "y"]
    assert list(found["left_out"].values()) == ["index"] * rows.index.nlevels
    for command in (("predict", tmp_path / "fit", path), ("impute", path, "-k", 1)):
        assert run(*command, "--out", out).code == 0
        pd.testing.assert_series_equal(pd.read_parquet(out).x, rows.x)
    written = pd.read_csv(tmp_path / "fit/assignments.csv")
    assert written.iloc[:, 2].tolist() == rows.index.get_level_values(0).tolist()


def test_an_index_is_used_where_it_is_named(tmp_path):
    ROWS.set_axis(INDEXES["text"]).to_parquet(path := tmp_path / "rows.parquet")
    command = ("fit", path, "-k", 3, "--json")
    assert list(latentia(*command, "--columns", "x,site").json()["columns"]) == ["x", "site"]
    found = latentia(*command, "--labels", "site").json()
    assert (found["classes"], found["left_out"]) == (["a", "b", "c"], {})


@pytest.mark.parametrize("index", ["repeated", "range"])
def test_the_library_gives_the_index_back(index, size, tmp_path):
    ROWS.set_axis(INDEXES[index]).to_parquet(path := tmp_path / "rows.parquet")
    for filled in (lt.EMImputer(1).fit(path).transform(path), lt.HMM(1).fit(path).impute(path)):
        assert filled[:, 2].to_list() == INDEXES[index].tolist()


def test_a_model_without_names_passes_over_the_index(tmp_path):
    ROWS.set_axis(INDEXES["named"]).to_parquet(path := tmp_path / "rows.parquet")
    model = lt.KMeans(2, random_state=0).fit(ROWS.to_numpy())
    lt.save(model, tmp_path / "model.json")
    assert latentia("predict", tmp_path, path).text().cluster.tolist() == list(
        map(str, model.labels_)
    )
    with pytest.warns(UserWarning, match="by position"):
        np.testing.assert_array_equal(model.predict(path), model.labels_)


@pytest.mark.parametrize(
    ("written", "values"),
    [
        (["007", "7", "8"], ["007", "7", "8"]),
        (["250.1", "250.10"], ["250.1", "250.10"]),
        (["1", "1.0"], ["1", "1.0"]),
        (["1", "V70"], ["1", "V70"]),
        (["9" * 20, "9" * 21], ["9" * 20, "9" * 21]),
        (["NA", "a%2Fb=c"], ["NA", "a/b=c"]),
        (["9", "10", "__HIVE_DEFAULT_PARTITION__"], [9, 10, None]),
        (["1", "2.5"], [1.0, 2.5]),
        (["false", "true"], [False, True]),
        (["2020-01-31", "2020-02-01"], [date(2020, 1, 31), date(2020, 2, 1)]),
    ],
)
def test_a_key_has_one_type_that_keeps_all_its_values(written, values, tmp_path):
    stored(tmp_path, *(f"key={text}/part.parquet" for text in written))
    found = Parquet(tmp_path).collect()["key"].unique(maintain_order=True).to_list()
    assert sorted(map(repr, found)) == sorted(map(repr, values))


def test_codes_in_folder_names_stay_apart(size, tmp_path):
    codes = ["007", "250.1", "250.10", "7", "8"]
    root = stored(tmp_path / "x=9/visits", *(f"code={code}/0.parquet" for code in codes))
    model = lt.Mixture(1).fit(root)
    found = latentia("fit", root, "-k", 1, "--json", "--out", tmp_path / "fit").json()
    assert found["categories"] == model.categories_ == {"code": codes}
    assert found["log_likelihood"] == pytest.approx(model.log_likelihood_)
    for command in (("predict", tmp_path / "fit", root), ("impute", root, "-k", 1)):
        text = latentia(*command).text()
        assert text.code.value_counts().to_dict() == dict.fromkeys(codes, 60)
        assert sorted(text.x.astype(float)) == sorted(ROWS.x)
    assert list(Parquet(root / "code=7").schema) == ["x", "y"]


def test_linked_folders_are_read_once(tmp_path):
    stored(tmp_path, "set/year=1/a.parquet", "far/b.parquet", "far/inner/c.parquet")
    ROWS.to_parquet(tmp_path / "beside.parquet")
    root = tmp_path / "set"
    for link, target in {
        "set/year=2": "far",
        "set/latest": "set/year=1",
        "set/year=1/again": "set",
        "set/year=1/up": ".",
        "far/inner/back": "far",
    }.items():
        (tmp_path / link).symlink_to(tmp_path / target)
    expected = pl.from_pandas(ROWS).with_columns(year=np.repeat([1, 2], [100, 200]))
    assert Parquet(root).collect().equals(expected)
    assert latentia("fit", root, "-k", 1, "--json").json()["n_rows"] == N
    (root / "year=3").symlink_to(tmp_path / "gone")
    assert_refused(root, "year=3 is a link that leads nowhere", FileNotFoundError)


@pytest.mark.parametrize("given", [".", "table", "table/data"])
@pytest.mark.parametrize(
    ("name", "log"),
    [
        ("Delta", "_delta_log/00000000000000000000.json"),
        ("Hudi", ".hoodie/hoodie.properties"),
        ("Iceberg", "metadata/v2.metadata.json"),
        ("Iceberg", "metadata/00001-5a3f.gz.metadata.json"),
    ],
)
def test_a_table_with_a_log_is_refused(name, log, given, tmp_path):
    folder = stored(tmp_path / "table", "data/old.parquet", "data/new.parquet")
    (folder / log).parent.mkdir()
    (folder / log).write_text("{}")
    assert_refused(tmp_path / given, f"table is a table in the {name} format")


def with_a_negative_count():
    """A page that claims -1 values, for which polars aborts the process."""
    rows = ROWS[:20].assign(x=ROWS.x.mask(ROWS.index == 3))
    content = rows.to_parquet(use_dictionary=False, data_page_version="1.0")
    page = b"\x2c\x15\x28"  # a data page's header, and its first field: 20 values
    assert page in content
    return content.replace(page, b"\x2c\x15\x01", 1)


def test_a_damaged_page_gets_one_line(tmp_path):
    path = saved(tmp_path, content := with_a_negative_count(), "rows.parquet")
    for source in (path, tmp_path, "-"):
        command = [sys.executable, "-m", "latentia", "fit", source]
        done = subprocess.run(command, input=content, capture_output=True)
        assert (done.returncode, done.stderr.count(b"\n")) == (2, 1)
        assert b"is not a Parquet file that can be read" in done.stderr
    assert_refused(path, "is not a Parquet file that can be read")


def test_any_damaged_byte_gives_an_error_or_all_the_rows(capfd):
    rows = pl.DataFrame({"x": [1.5, None], "kind": pl.Series(["a", "é"], dtype=pl.Categorical)})
    rows.write_parquet(own := io.BytesIO())
    for content in (own.getvalue(), rows.to_pandas().to_parquet()):
        for at in range(len(content)):
            for byte in (b"\x01", b"\xff"):
                with suppress(ValueError):
                    damaged = Parquet(content[:at] + byte + content[at + 1 :], name="it")
                    assert len(damaged.collect()) == 2
    assert capfd.readouterr().err == ""


def test_one_module_makes_the_unstable_calls_of_polars():
    unstable = {
        name
        for owner in (pl, pl.LazyFrame, pl.DataFrame, pl.Series, pl.Schema, type(pl.col("").str))
        for name, member in inspect.getmembers(owner, inspect.isfunction)
        # A warning about one parameter is indented below it.
        if re.search(
            r"^\.\. warning::\n.*(unstable|experimental)", inspect.getdoc(member) or "", re.M
        )
    } - {"gather", "update"}  # a series' gather is stable, and update is a common name
    calls = re.compile(rf"\.({'|'.join(unstable)})\(|\bengine=")
    sources = Path(lt.__file__).parent.rglob("*.py")
    assert [path.name for path in sources if calls.search(path.read_text("utf-8"))] == ["lazy.py"]
