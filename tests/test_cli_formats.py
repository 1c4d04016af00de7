"""JSON, Feather, zip archives, the files of statistics packages, and workbooks' odd corners."""

import gzip
import io
import json
import struct
import time
import zipfile

import numpy as np
import pandas as pd
import pyreadstat
import pytest
import xlsxwriter
from msoffcrypto.format.ooxml import OOXMLFile
from python_calamine import CalamineWorkbook
from shell import DATA, latentia, saved

from latentia import report
from latentia.cli.tables import parts

TABLE = pd.read_csv(DATA / "faithful.csv").astype(float).rename(columns={"eruptions": "length"})
TABLE["kind"] = np.where(TABLE.length > 3, "long", "shört")
TABLE.loc[5, "waiting"] = np.nan
CSV = TABLE.to_csv(index=False)


@pytest.fixture(autouse=True)
def _no_report(monkeypatch):
    monkeypatch.setattr(report, "html", lambda *arguments, **named: "")


def zipped(files):
    with zipfile.ZipFile(content := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, own in files.items():
            archive.writestr(name, own)
    return content.getvalue()


def fit(path, *options):
    return latentia("fit", path, "-k", 1, "--json", *options)


WRITERS = {
    "JSON Lines": lambda path: TABLE.to_json(path, orient="records", lines=True),
    "JSON Lines, gzipped": lambda path: path.write_bytes(
        gzip.compress(TABLE.to_json(orient="records", lines=True).encode())
    ),
    "JSON with NA": lambda path: path.write_text(
        TABLE.to_json(orient="records", indent=2).replace("null", '"NA"'), "utf-8-sig"
    ),
    "JSON Lines with NaN": lambda path: path.write_text(
        "\r\n".join(map(json.dumps, TABLE.to_dict("records")))
    ),
    "Feather": TABLE.to_feather,
    "old Stata": lambda path: TABLE.to_stata(path, write_index=False, version=114),
    "Stata": lambda path: TABLE.to_stata(path, write_index=False, version=118),
    "SPSS": lambda path: pyreadstat.write_sav(TABLE, path),
    "compressed SPSS": lambda path: pyreadstat.write_sav(TABLE, path, compress=True),
    "SAS transport": lambda path: pyreadstat.write_xport(TABLE, path),
    "zip": lambda path: path.write_bytes(zipped({"a/": "", "a/t.csv": CSV, "__MACOSX/._t": "x"})),
}


@pytest.mark.parametrize("form", WRITERS)
def test_each_format_gives_the_results_of_csv(form, tmp_path, monkeypatch):
    WRITERS[form](path := tmp_path / "table")
    clean = saved(tmp_path, CSV)
    assert latentia("fit", clean, "-k", 2, "--out", tmp_path).code == 0
    for command in (["predict", tmp_path], ["impute", "-k", 1]):
        found, expected = (latentia(*command, own).text() for own in (path, clean))
        found, expected = (pd.read_csv(io.StringIO(own.to_csv())) for own in (found, expected))
        pd.testing.assert_frame_equal(found, expected, check_dtype=False)
    expected = pytest.approx(fit(clean).json()["log_likelihood"])
    assert fit(path).json()["log_likelihood"] == expected
    monkeypatch.setattr(parts, "LARGE_BYTES", 1000)
    assert fit(path).json()["log_likelihood"] == expected


@pytest.mark.parametrize("form", WRITERS)
def test_a_file_that_is_cut_short_gets_one_line(form, tmp_path):
    WRITERS[form](path := tmp_path / "table")
    assert "table.csv: " in fit(saved(tmp_path, path.read_bytes()[:340])).refusal()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (TABLE.to_json(), "Each row has to be an object"),
        (TABLE.to_json(orient="split", indent=1), "Each row has to be an object"),
        (TABLE.to_json(orient="values"), "Each row has to be an object"),
        ('// export\n{"a":1,"b":2}\n{"a":3,"b":4}\n', "line 1 is not JSON Lines"),
        (zipped({"a.csv": CSV, "b.csv": CSV}), "'a.csv', 'b.csv'"),
        (bytes(12) + b"\xc2\xea\x81\x60" + bytes(300), "as a SAS file"),
    ],
    ids=range(6),
)
def test_what_is_no_table_is_refused(content, message, tmp_path):
    assert message in fit(saved(tmp_path, content)).refusal()


def test_json_values_are_written_back(tmp_path):
    rows = [{"x": 1, "tags": ["é"], "n": 10**20}, {"x": 2.5, "tags": {"a": 1}}, {"x": 4, "n": 7}]
    cells = latentia("impute", saved(tmp_path, json.dumps(rows)), "--columns", "x").text()
    assert cells.to_dict("list") == {
        "x": ["1.0", "2.5", "4.0"],
        "tags": ['["é"]', '{"a": 1}', ""],
        "n": [str(10**20), "", "7"],
    }


SURVEY = pd.DataFrame(
    {"sex": [1.0, 2, 2, 9] * 10, "agree": [1.0, 2, 3, 4, 5] * 8, "age": np.arange(40) * 1.5 + 20}
)
LABELS = {"sex": {1: "male", 2: "female", 9: "refused"}, "agree": {1: "not at all", 5: "fully"}}


@pytest.mark.parametrize("write", [pyreadstat.write_sav, pyreadstat.write_dta])
def test_value_labels(write, tmp_path):
    write(SURVEY, path := tmp_path / "survey", variable_value_labels=LABELS)
    result = fit(path, "--out", tmp_path)
    assert set(result.json()["categories"]["sex"]) == {"male", "female", "refused"}
    assert result.json()["categories"]["agree"] == [1, 2, 3, 4, 5]
    assert "only some have labels: 1 'not at all', 5 'fully'" in result.err
    for missing in ("9", "Refused"):
        filled = latentia("impute", path, "-k", 1, "--missing", missing).text()
        assert filled.sex.tolist() == ["male", "female", "female", "female"] * 10
    write(SURVEY.iloc[[0, 9]], path, variable_value_labels=LABELS)
    result = latentia("predict", tmp_path, path)
    assert (result.text().agree.astype(float).tolist(), result.err) == ([1, 5], "")


def test_declared_missing_codes(tmp_path):
    table = SURVEY.assign(age=SURVEY.age.where(SURVEY.index > 0, -1))
    declared = {"sex": [9], "age": [{"lo": -5, "hi": 0}]}
    path = tmp_path / "survey"
    pyreadstat.write_sav(table, path, variable_value_labels=LABELS, missing_ranges=declared)
    assert set(fit(path).json()["categories"]["sex"]) == {"male", "female"}
    filled = latentia("impute", path, "-k", 1).text()
    assert (filled.sex[3], float(filled.age[0])) == ("female", 50)


def workbook(change=lambda book, sheet: None):
    with xlsxwriter.Workbook(content := io.BytesIO()) as book:
        sheet = book.add_worksheet("data")
        sheet.write_column(0, 0, ["x", 1.5, 2.5, 4.5, 3.5])
        sheet.write_column(0, 1, ["y", 2.5, 0.5, 1.5, 7.5])
        change(book, sheet)
    return content.getvalue()


def test_error_cells_are_written_back(tmp_path):
    content = workbook(lambda book, sheet: sheet.write_formula("B3", "=1/0", None, "#DIV/0!"))
    path, expected = saved(tmp_path, content), ["2.5", "#DIV/0!", "1.5", "7.5"]
    assert fit(path, "--out", tmp_path).code == 0
    assert pd.read_csv(tmp_path / "assignments.csv").y.tolist() == expected
    assert latentia("predict", tmp_path, path).text().y.tolist() == expected
    assert latentia("impute", path, "--ignore", "y").text().y.tolist() == expected
    assert "Filled 1 cell: y" in latentia("impute", path, "-k", 1).err
    latentia("predict", tmp_path, path, "--out", tmp_path / "out.xlsx")
    with CalamineWorkbook.from_path(tmp_path / "out.xlsx") as book:
        rows = book.get_sheet_by_index(0, load_merged_cells=False).to_python()
    assert [row[1] for row in rows[1:3]] == [2.5, "#DIV/0!"]


@pytest.mark.parametrize("cell", ["Z1048576", "XFD1048576"])
def test_a_far_cell_is_refused_at_once(cell, tmp_path):
    path = saved(tmp_path, workbook(lambda book, sheet: sheet.write(cell, 1)))
    start = time.process_time()
    assert "'data' reaches row 1,048,576" in fit(path).refusal()
    assert time.process_time() - start < 3


def test_a_far_format_is_no_cell(tmp_path):
    content = workbook(lambda book, sheet: sheet.write_blank("Z1048576", None, book.add_format()))
    assert fit(saved(tmp_path, content)).json()["n_rows"] == 4


def test_a_password_is_named(tmp_path):
    content = workbook(lambda book, sheet: sheet.write_column("C1", range(1000)))
    OOXMLFile(io.BytesIO(content)).encrypt("secret", locked := io.BytesIO())
    assert "has a password" in fit(saved(tmp_path, locked.getvalue())).refusal()


def record(kind, body=b""):
    """One record of an xlsb part: its kind in groups of seven bits, its size and its body."""
    return (
        bytes([kind] if kind < 128 else [kind & 127 | 128, kind >> 7]) + bytes([len(body)]) + body
    )


def wide(text):
    return struct.pack("<I", len(text)) + text.encode("utf-16-le")


def test_a_chart_sheet_in_xlsb_is_passed_over(tmp_path):
    sheets = {"chart": "chartsheets/sheet1.bin", "data": "worksheets/sheet1.bin"}
    listed = b"".join(record(156, bytes(8) + wide(name) + wide(name)) for name in sheets)
    links = "".join(f'<Relationship Id="{name}" Target="{at}"/>' for name, at in sheets.items())
    cells = [record(6, bytes(8) + wide("x"))]
    cells += [record(5, bytes(8) + struct.pack("<d", value)) for value in (1.5, 2.5, 5.0)]
    rows = b"".join(record(0, struct.pack("<I13x", at)) + cell for at, cell in enumerate(cells))
    extent = record(148, struct.pack("<4I", 0, 3, 0, 0))
    files = {
        "[Content_Types].xml": "<Types/>",
        "xl/workbook.bin": record(131) + record(143) + listed + record(144) + record(132),
        "xl/_rels/workbook.bin.rels": f"<Relationships>{links}</Relationships>",
        "xl/chartsheets/sheet1.bin": record(129) + record(130),
        "xl/worksheets/sheet1.bin": record(129) + extent + record(145) + rows + record(146),
    }
    assert fit(saved(tmp_path, zipped(files))).json()["means"] == [[3]]
