"""A file that is read in parts gives what it gives when it is read whole."""

import gzip
import io
import json
import sys
import tempfile

import numpy as np
import pandas as pd
import polars as pl
import pytest
from python_calamine import CalamineWorkbook
from shell import latentia, saved

from latentia import report
from latentia.cli import gathering
from latentia.cli.tables import blocks, parts, survey

N = 1500


@pytest.fixture
def in_parts(monkeypatch):
    """The command, with every file taken for a large one."""

    def run(*arguments):
        with monkeypatch.context() as patch:
            patch.setattr(parts, "LARGE_BYTES", 1000)
            patch.setattr(blocks, "PART_BYTES", 9000)
            patch.setattr(survey, "SAMPLE_CELLS", 1)
            patch.setattr(survey, "FIRST_ROWS", 50)
            patch.setattr(survey, "_FEWEST_ROWS", 100)
            patch.setattr(gathering, "SHOWN_CELLS", 1)
            return latentia(*arguments)

    return run


@pytest.fixture
def no_report(monkeypatch):
    monkeypatch.setattr(report, "html", lambda *arguments, **named: "")


def table():
    rng = np.random.default_rng(0)
    group = np.arange(N) // 10 % 2
    frame = pd.DataFrame(
        {
            "row": np.arange(N),
            "x": (rng.normal(size=N) + 6 * group).round(2),
            "y": (rng.normal(size=N) + 3 * group).round(1),
            "kind": np.where(rng.random(N) < 0.2 + 0.6 * group, "a", "=b"),
            "who": [f"p{row // 70}" for row in range(N)],
            "times": 1 + np.arange(N) // 70 % 3,
        }
    )
    frame.loc[rng.random(N) < 0.05, "x"] = np.nan
    frame.loc[rng.random(N) < 0.05, "kind"] = None
    frame.loc[1400, ["y", "kind"]] = 1.23456, "rare"
    return frame


def spreadsheet(frame):
    lines = frame.to_csv(index=False, sep=";", decimal=",", na_rep="n/a").splitlines()
    lines[900:900] = ["", ";;;;;"]
    lines[1300] = lines[1300].replace(";a;", ";Café;").replace(";=b;", ";Café;")
    return "\r\n".join(["Survey", "", *lines, "Total;1;2;;;", "Source: us"])


def with_quotes(frame):
    frame = frame.assign(note=[f'{row} said "so",\nand\n\nleft' for row in range(N)])
    return frame.to_csv(index=False).replace(",p3,", ',p3",')


FORMS = {
    "csv": lambda frame: frame.to_csv(index=False),
    "windows": lambda frame: spreadsheet(frame).encode("cp1252"),
    "utf-16": lambda frame: spreadsheet(frame).encode("utf-16"),
    "quotes": with_quotes,
    "gzip": lambda frame: gzip.compress(frame.to_csv(index=False, sep="\t").encode()),
    "parquet": lambda frame: frame.to_parquet(row_group_size=400),
}


def sheet(path):
    return (
        CalamineWorkbook.from_path(path).get_sheet_by_index(0, load_merged_cells=False).to_python()
    )


def assert_same_fit(large, small):
    for key in ("n_rows", "n_components", "columns", "left_out", "categories", "classes"):
        assert large.get(key) == small.get(key)
    for key in ("log_likelihood", "bic", "weights", "transmat", "cluster_centers"):
        np.testing.assert_allclose(large.get(key) or 0, small.get(key) or 0, rtol=1e-8)


@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_the_same_fit_and_tables(form, in_parts, tmp_path, no_report):
    path = saved(tmp_path, FORMS[form](table()))
    fit = ("fit", path, "-k", 2, "--ignore", "who,times", "--json", "--out")
    small, large = latentia(*fit, tmp_path / "small"), in_parts(*fit, tmp_path / "large")
    assert_same_fit(large.json(), small.json())
    assert sorted(large.err.replace("large", "small").split("\n")) == sorted(small.err.split("\n"))
    written = [(tmp_path / name / "assignments.csv").read_bytes() for name in ("small", "large")]
    assert written[0] == written[1]
    model = tmp_path / "small"
    for command in (("predict", model, path), ("impute", path, "--model", model)):
        whole = latentia(*command)
        assert whole.code == 0
        assert in_parts(*command)[:2] == whole[:2]


@pytest.mark.parametrize(
    "options",
    [
        "--model kmeans -k 2 --columns x,y --weights times",
        "--model hmm -k 2 --sequence who --weights times --columns x,kind",
        "--model hmm -k 2 --columns x,y",
        "-k 3:4 --covariance diag --columns x,y --labels times",
        "--columns x,y --labels kind",
    ],
)
def test_each_model_and_role(options, in_parts, tmp_path, no_report):
    path = saved(tmp_path, table().to_csv(index=False))
    fit = ("fit", path, *options.split(), "--json", "--out")
    small, large = latentia(*fit, tmp_path / "small"), in_parts(*fit, tmp_path / "large")
    assert_same_fit(large.json(), small.json())
    written = [pd.read_csv(tmp_path / name / "assignments.csv") for name in ("small", "large")]
    pd.testing.assert_frame_equal(*written, atol=1e-5)
    predict = ("predict", tmp_path / "small", path)
    assert in_parts(*predict) == latentia(*predict)


@pytest.mark.parametrize(("model", "rows"), [("mixture", "a random sample"), ("hmm", "the first")])
def test_the_report_says_that_it_shows_a_sample(model, rows, in_parts, tmp_path):
    path = saved(tmp_path, table()[["row", "x"]].to_csv(index=False))
    assert in_parts("fit", path, "--model", model, "-k", 2, "--out", tmp_path).code == 0
    page = (tmp_path / "report.html").read_text()
    assert "fitted to all 1,500 rows" in page
    assert f"are from {rows}" in page


def test_a_folder_an_array_and_a_pipe(in_parts, tmp_path, monkeypatch):
    frame, folder = table()[["x", "y"]], tmp_path / "folder"
    folder.mkdir()
    for number in range(12):
        frame[125 * number :][:125].to_parquet(folder / f"part{number}.parquet", index=False)
    np.save(tmp_path / "rows.npy", frame.to_numpy())
    expected = latentia("impute", saved(tmp_path, frame.to_csv(index=False)), "-k", 2).text()
    content = io.BytesIO(frame.to_csv(index=False).encode())
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(content))
    for source in (folder, tmp_path / "rows.npy", "-"):
        found = in_parts("impute", source, "-k", 2).text()
        np.testing.assert_array_equal(found.astype(float), expected.astype(float))
    assert "inside the input" in latentia("impute", folder, "--out", folder / "a.csv").refusal()


@pytest.mark.parametrize("suffix", [".parquet", ".npy", ".xlsx"])
def test_types_of_written_columns_hold_for_all_parts(suffix, in_parts, tmp_path):
    frame = table()[["row", "x", "y"]].assign(late=np.arange(N).astype(str))
    frame.loc[1234, "late"] = "0.5" if suffix == ".npy" else "word"
    path = saved(tmp_path, frame.to_csv(index=False))
    for run, name in ((latentia, "small"), (in_parts, "large")):
        out = tmp_path / f"{name}{suffix}"
        assert run("impute", path, "-k", 1, "--columns", "x,y", "--out", out).code == 0
    read = {".parquet": pd.read_parquet, ".npy": np.load, ".xlsx": sheet}[suffix]
    found = [pd.DataFrame(read(tmp_path / f"{name}{suffix}")) for name in ("small", "large")]
    pd.testing.assert_frame_equal(*found)


@pytest.mark.parametrize(
    ("column", "cell"),
    [("x", "1O"), ("times", "two"), ("x", "5%"), ("x", '"1,5"'), ("x", "1,2"), ("x", "inf")],
)
def test_one_odd_cell_is_named_by_its_line(column, cell, in_parts, tmp_path):
    frame = table().astype({column: object})
    frame.loc[1234, column] = "ODD"
    path = saved(tmp_path, frame.to_csv(index=False).replace("ODD", cell))
    command = ("fit", path, "-k", 2, "--out", tmp_path / "out")
    assert "line 1236" in in_parts(*command).refusal()
    assert in_parts(*command).err == latentia(*command).err
    assert list(tmp_path.iterdir()) == [path]


def test_one_late_cell_settles_the_decimal_mark(in_parts, tmp_path):
    cells = [f"{1 + row % 7}.{100 + row % 800}" for row in range(N)]
    cells[1234] = "1.234,5"
    path = saved(tmp_path, "x\ty\n" + "".join(f"{c}\t{r * r % 97}\n" for r, c in enumerate(cells)))
    means = in_parts("fit", path, "-k", 1, "--json").json()["means"]
    assert means[0][0] == pytest.approx(
        np.mean([float(cell.replace(".", "").replace(",", ".")) for cell in cells])
    )


def test_a_category_called_total_is_no_footer(in_parts, tmp_path):
    frame = table()[["kind", "x", "y"]]
    frame.loc[[500, N - 1], "kind"] = "Total"
    path = saved(tmp_path, frame.to_csv(index=False))
    assert in_parts("fit", path, "-k", 1, "--json").json()["n_rows"] == N


def test_scattered_sequences_are_refused(in_parts, tmp_path, no_report):
    frame = table()[["who", "x"]]
    frame.loc[1400:, "who"] = "p1"
    path = saved(tmp_path, frame.to_csv(index=False))
    fit = ("fit", path, "--model", "hmm", "-k", 2, "--sequence", "who", "--out", tmp_path)
    assert "sorted by sequence" in in_parts(*fit).refusal()
    assert latentia(*fit).code == 0
    refusal = in_parts("predict", tmp_path, path, "--out", tmp_path / "new.csv").refusal()
    assert "'p1' starts again in line 1402" in refusal
    assert not (tmp_path / "new.csv").exists()


def test_ctrl_c_while_writing_leaves_nothing(in_parts, tmp_path, monkeypatch, no_report):
    path, real, calls = saved(tmp_path, table().to_csv(index=False)), pl.DataFrame.write_csv, []

    def interrupted(*arguments, **named):
        calls.append(1)
        if len(calls) == 2:
            raise KeyboardInterrupt
        return real(*arguments, **named)

    monkeypatch.setattr(pl.DataFrame, "write_csv", interrupted)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    assert in_parts("fit", path, "-k", 1, "--out", tmp_path / "a/b").code == 130
    assert list(tmp_path.iterdir()) == [path]


def test_reading_options_go_with_the_model(tmp_path, no_report):
    rows = "".join(f"{1 + row % 7}.{100 + row};{row * row % 97}\n" for row in range(60))
    path = saved(tmp_path, f"x;y\n{rows}-999;5\n")
    options = ("--missing", "-999", "--decimal", "comma")
    assert latentia("fit", path, "-k", 2, *options, "--out", tmp_path).code == 0
    assert json.loads((tmp_path / "model.json").read_text())["reading"]["missing"] == "-999"
    plain = latentia("predict", tmp_path, path)
    assert plain.out == latentia("predict", tmp_path, path, *options).out
    assert plain.out == (tmp_path / "assignments.csv").read_text()
    assert "As in the fit: --missing -999" in plain.err
    assert "-999;5" in latentia("impute", path, "--model", tmp_path, "--not-missing", "-999").out
    unclear = saved(tmp_path, "x,y\n1.234,5\n", "new.csv")
    assert "--decimal" in latentia("predict", tmp_path, unclear).refusal()
    assert latentia("predict", tmp_path, saved(tmp_path, "x,y\n1234.5,5\n", "new.csv")).code == 0
