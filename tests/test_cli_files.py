"""Files as people save them give the numbers of the clean file, or a message that names a place."""

import csv
import gzip
import io
import sys
from datetime import date

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xlsxwriter
from hypothesis import given
from hypothesis import strategies as st
from shell import DATA, latentia, saved

from latentia.cli.options import Reading
from latentia.cli.tables import reading

FAITHFUL = (DATA / "faithful.csv").read_text()
FRAME = pd.read_csv(DATA / "faithful.csv")
GERMAN = FAITHFUL.replace(",", ";").replace(".", ",")
ACCENTED = FRAME.assign(lieu="Zürich, 20 °C").to_csv(index=False)


def workbook(**sheets):
    content = io.BytesIO()
    with xlsxwriter.Workbook(content, {"default_date_format": "yyyy-mm-dd"}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for at, row in enumerate(rows):
                sheet.write_row(at, 1, row)
    return content.getvalue()


def array(values):
    content = io.BytesIO()
    np.save(content, values)
    return content.getvalue()


def column(folder, content, name="x", **options):
    content = saved(folder, content).read_bytes()
    return reading.read(content, Reading(**options), keep_text=True).typed(name).to_list()


ROWS = [list(FRAME), *FRAME.to_numpy().tolist()]
FORMS = {
    "clean": FAITHFUL,
    "byte-order mark": "\ufeff" + FAITHFUL,
    "Windows line ends": FAITHFUL.replace("\n", "\r\n"),
    "old Mac line ends": FAITHFUL.replace("\n", "\r"),
    "semicolons": FAITHFUL.replace(",", ";"),
    "tabs": FAITHFUL.replace(",", "\t"),
    "bars": FAITHFUL.replace(",", "|"),
    "spaces between": FAITHFUL.replace(",", "   "),
    "declared separator": "sep=;\n" + GERMAN,
    "decimal commas": GERMAN,
    "quoted decimal commas": FRAME.to_csv(index=False, decimal=","),
    "all quoted": FRAME.to_csv(index=False, quoting=csv.QUOTE_ALL).replace(",", ", "),
    "UTF-16": ACCENTED.encode("utf-16"),
    "UTF-16 with no mark": GERMAN.replace(";", "\t").encode("utf-16-le"),
    "Windows-1252": ACCENTED.encode("cp1252"),
    "title": 'Old Faithful, 1990, 12" pipe, west\n\n' + FAITHFUL,
    "padded title": "Old Faithful;\n;\n" + GERMAN,
    "export details": "Exported by:,lab\nRows:,272\n\n" + FAITHFUL,
    "comments": "# geyser, measured\n# twice\n" + FAITHFUL,
    "group names": "minutes,minutes\n" + FAITHFUL,
    "row of units": FAITHFUL.replace("\n", "\nmin,min\n", 1),
    "quoted title": '"Old Faithful" geyser\n' + FAITHFUL,
    "notes below": FAITHFUL + "\nSource: park, rangers, 1990\n* estimated\n",
    "totals": FRAME.rename(lambda i: f"e{i}").to_csv() + "Total,948.677,19284\n",
    "blank rows": "\n" + FAITHFUL.replace("\n", "\n\n").replace("\n\n", "\n,\n", 9) + ",\n",
    "stray spaces": FAITHFUL.replace(",", " , "),
    "last separator": FAITHFUL.replace("\n", ",\n"),
    "last separator, but not in the header": FAITHFUL.replace("\n", ",\n").replace(",\n", "\n", 1),
    "missing": FAITHFUL + "NA,N/A\n?,nan\n-,.\n#DIV/0!,#N/A\nNone,NULL\n",
    "R's write.table": FRAME.to_csv(sep=" ", index_label=False, quoting=csv.QUOTE_NONNUMERIC),
    "R's write.table with tabs": FRAME.to_csv(sep="\t", index_label=False),
    "R's write.table with commas": FRAME.rename(str).to_csv(
        index_label=False, quoting=csv.QUOTE_NONNUMERIC
    ),
    "doubled line ends": FAITHFUL.replace("\n", "\r\r\n"),
    "index": FRAME.to_csv(),
    "shuffled index": FRAME.sort_values("waiting").to_csv(),
    "Parquet with an index": FRAME.sort_values("waiting").to_parquet(),
    "line breaks in cells": FRAME.assign(note='a, "b"\nc').to_csv(index=False),
    "inches": FRAME.assign(size="12in").to_csv(index=False).replace("in\n", '"\n'),
    "units": FRAME.assign(waiting=FRAME.waiting.map("{} min".format)).to_csv(index=False),
    "gzip": gzip.compress(FAITHFUL.encode()),
    "Parquet": FRAME.to_parquet(),
    "xlsx": workbook(data=ROWS),
    "xlsx with a title": workbook(
        empty=[], cover=[["Park"], ["1990"]], data=[["Geyser"], [], *ROWS, ["NA", "-"], [], ["Ok"]]
    ),
    "named .npy": array(FRAME.to_records(index=False)),
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_the_same_fit(form, tmp_path):
    result = latentia("fit", saved(tmp_path, FORMS[form]), "-k", "2", "--json").json()
    assert result["columns"] == {"eruptions": "gaussian", "waiting": "gaussian"}
    assert result["log_likelihood"] == pytest.approx(-1130.26396)
    assert result["n_rows"] == 272 + {"missing": 5, "xlsx with a title": 1}.get(form, 0)


@pytest.mark.parametrize(
    "content",
    [GERMAN.encode(), FORMS["xlsx"], array(FRAME.to_numpy(">f8"))],
    ids=["csv", "xlsx", "npy"],
)
def test_standard_input(content, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(content)))
    result = latentia("fit", "-", "-k", "2", "--json").json()
    assert result["log_likelihood"] == pytest.approx(-1130.26396)


def test_what_is_skipped_is_said(tmp_path):
    result = latentia("fit", saved(tmp_path, f"Geyser\n\n{FAITHFUL}\nSource: park\n"), "-k", "1")
    assert result.err == "Skipped line 1 above the header.\nSkipped line 277 below the table.\n"


@pytest.mark.parametrize(
    ("content", "options", "expected"),
    [
        ('x,y\n"1,234.5",a\n950,b\n', {}, [1234.5, 950]),
        ("x;y\n1.234,5;a\n1.000;b\n", {}, [1234.5, 1000]),
        ("x;y\n1 234,5;a\n1\u202f000;b\n", {}, [1234.5, 1000]),
        ("x;y\n1'234.5;a\n2;b\n", {}, [1234.5, 2]),
        ('x,y\n"1,234",0.5\n"12,000",1\n', {}, [1234, 12000]),
        ("x;y\n1,234;0,5\n12,000;1\n", {}, [1.234, 12]),
        ("x;y\n1.234;0,5\n950;1\n", {}, [1234, 950]),
        ("x,y\n1.234,a\n2.345,b\n", {}, [1.234, 2.345]),
        ('x,y\n"1,234",a\n"1,234,567",b\n', {}, [1234, 1234567]),
        ('x,y\n"1,23,456",a\n2,b\n', {}, [123456, 2]),
        ('x,y\n"1,234",a\n', {"decimal": "point"}, [1234]),
        ('x,y\n"1,234",a\n', {"decimal": "comma"}, [1.234]),
        ("x\n1,5\n2\n\n3,25\n", {}, [1.5, 2, None, 3.25]),
        ('x,y\n"$1,200.50",a\n($3),b\n-$4,c\n5,d\n', {}, [1200.5, -3, -4, 5]),
        ("x;y\n12,5 %;a\n\u22123%;b\n0;c\n", {}, [12.5, -3, 0]),
        ("x;y\n1.234,5-;a\0\n2;b\n", {}, [-1234.5, 2]),
        ("x\nlight rain\nsun\nlight rain\n", {}, ["light rain", "sun", "light rain"]),
        ("x,y\n0.5-,a\n2,b\n", {}, [-0.5, 2]),
        ("x;y\n1,5E-3;a\n+2;b\n", {}, [0.0015, 2]),
        ("x,y\n00137,a\n00250,b\n12345,c\n", {}, ["00137", "00250", "12345"]),
        ("x,y\n07,a\n12,b\n15,c\n", {}, [7, 12, 15]),
        ("x,y\n-999.0,a\n1.5,b\nlost,c\n", {"missing": "-999,Lost"}, [None, 1.5, None]),
        ("x,y\nNA,1\nEU,2\n,3\n", {"not_missing": "NA"}, ["NA", "EU", None]),
        ("x,y\nTRUE,1\nfalse,2\n", {}, [True, False]),
        ("x,y\ne\u0301,1\n \u00e9,2\n", {}, ["\u00e9", "\u00e9"]),
        ("x,y\nжизнь,1\n".encode("cp1251"), {"encoding": "cp1251"}, ["жизнь"]),
        ("x,2019,2020\na,1,2\nb,3,4\n", {}, ["a", "b"]),
        ("x,y\nTotal,1\nPart,2\nTotal,3\n", {}, ["Total", "Part", "Total"]),
        ("x,y\na,1\nb,2\nc,\n", {}, ["a", "b", "c"]),
        ("a,b\nx,y\n1,2\n", {"header": 2}, [1]),
        (workbook(a=[["x"], [1 / 3], [1e-12]]), {}, [1 / 3, 1e-12]),
        (workbook(a=[["x"], [1.234], ["NA"], ["2"]]), {}, [1.234, None, 2]),
        (
            workbook(a=[["x"], [1]], b=[["x"], [date(2024, 2, 1)]]),
            {"sheet": "b"},
            [date(2024, 2, 1)],
        ),
    ],
    ids=range(33),
)
def test_what_cells_mean(content, options, expected, tmp_path):
    assert column(tmp_path, content, **options) == expected


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ('x,y\n"1,234",1\n"2,500",2\n', [], "'x' has '1,234' in line 2, and nothing in the file"),
        ("x;y\n1.234;1\n2.500;2\n", [], "--decimal point or --decimal comma"),
        ("x\ty\n1.234\t1\n950\t2\n", [], "--decimal"),
        (FAITHFUL + '"3,333",70\n', [], "'3,333' in line 274, which may have the wrong decimal"),
        (FAITHFUL + '"3,3",70\n', [], "'3,3' in line 274"),
        (GERMAN + "3.3;70\n", [], "'3.3' in line 274"),
        ("x,y\n5%,1\n7%,2\n0.5,3\n", [], "'0.5' in line 4, which has another unit"),
        ("x,y\n$5,1\n$7,2\n€5,3\n", [], "'€5' in line 4"),
        ('x,y\n1,"a\nb"\n\n2,c\nl,d\n3,e\n', [], "'l' in line 6"),
        ('x,y\n1,"a\nb"\n2,c\nl,d\n3,e\n', [], "'l' in line 5"),
        ('x,y\n1,a\n2,"b\n3,c\n', [], "line 3 has a stray quotation mark"),
        (FAITHFUL + "3.5\n" + "2,70\n", [], "line 274 has 1 cells"),
        (FAITHFUL + "3,5,70\n", [], "line 274 has 3 cells"),
        ("id,price\n1,3,50\n2,4,20\n3,1,99\n", [], "line 2 has 3 cells"),
        ("x,y\n<1,<2\n3,4\n5,6\n", [], "'<1' in line 2"),
        ("x,*\n1,2\n3,5\n", [], "the name '*'"),
        (FAITHFUL + FAITHFUL, ["--keep-rows"], "'eruptions' in line 274"),
        (FAITHFUL.partition("\n")[2], [], "--header 0"),
        (FAITHFUL, ["--header", "999"], "--header 999"),
        (FAITHFUL, ["--encoding", "morse"], "--encoding"),
        (FAITHFUL, ["--separator", "::"], "--separator"),
        (b"\x89PNG\x81\x8d\x00\xff", [], "--encoding"),
        (FORMS["xlsx"][:900], [], "workbook"),
        (FORMS["xlsx"], ["--sheet", "other"], "The file has 'data'"),
        (workbook(a=[["x"], [1], [2], ["two"], [3]]), [], "'two' in row 4"),
        (workbook(a=[["x"], [1.234], ["1,5"], ["2,5"]]), [], "in row 2"),
        (FORMS["Parquet"][:900], [], "table.csv"),
        (FORMS["gzip"][:90], [], "table.csv"),
        (array(np.array([{}])), [], "pickle"),
        (array(np.zeros((2, 2, 2))), [], "shape (2, 2, 2)"),
        (array(np.zeros((1, 20_001))), [], "the limit is 20,000"),
    ],
    ids=range(31),
)
def test_an_unclear_file_is_refused_with_its_place(content, options, message, tmp_path):
    assert message in latentia("fit", saved(tmp_path, content), "-k", "1", *options).refusal()


@pytest.mark.parametrize("odd", ["x", "<5", "1O", "5.5.", "5 kg", "2024-01-03", "5-6"])
@pytest.mark.parametrize(("row", "step", "levels"), [(0, 1, 4), (7, 0.5, 3), (299, 0.125, 300)])
def test_one_odd_cell_never_makes_categories(odd, row, step, levels, tmp_path):
    values = np.arange(300) % levels * step
    table = pd.DataFrame({"z": np.arange(300) % 7 / 4, "x": values.astype(str)})
    table.loc[row, "x"] = odd
    message = latentia("fit", saved(tmp_path, table.to_csv(index=False))).refusal()
    assert f"'x' has {odd!r} in line {row + 2}" in message


def test_errors_of_formulas_are_missing_cells(tmp_path):
    content = io.BytesIO()
    with xlsxwriter.Workbook(content) as book:
        sheet = book.add_worksheet()
        sheet.write_column(0, 0, ["x", 1.5, None, None, None, "#DIV/0!", 2])
        for row, error in enumerate(["#DIV/0!", "#N/A", "#VALUE!"], 2):
            sheet.write_formula(row, 0, "=1/0", None, error)
    assert column(tmp_path, content.getvalue()) == [1.5, None, None, None, None, 2]


def test_odd_cells_have_ways_out(tmp_path):
    path = saved(tmp_path, "x\n" + "1\n2\n3\n4+\n" * 9)
    asked = latentia("fit", path, "-k", "1", "--family", "x=categorical", "--json").json()
    assert asked["categories"] == {"x": ["1", "2", "3", "4+"]}
    assert latentia("fit", path, "-k1", "--missing", "4+", "--json").json()["categories"] == {
        "x": [1, 2, 3]
    }


def test_measurements_that_are_mostly_words_are_still_refused(tmp_path):
    content = "x\n" + "".join(f"{value}.5\n<LOD\n<LOD\n" for value in range(20))
    assert "'<LOD' in line 3" in latentia("fit", saved(tmp_path, content)).refusal()


def test_ticket_numbers_are_left_out(tmp_path):
    tickets = [f"PC {at}" if at % 3 == 0 else str(7 * at) for at in range(272)]
    path = saved(tmp_path, FRAME.assign(ticket=tickets).to_csv(index=False))
    assert (
        latentia("fit", path, "-k", "1").err == "Left out: ticket (numbers mixed with much text)\n"
    )


def test_no_header(tmp_path):
    path = saved(tmp_path, FAITHFUL.partition("\n")[2])
    result = latentia("fit", path, "-k", "1", "--header", "0", "--json").json()
    assert (result["n_rows"], list(result["columns"])) == (272, ["column 1", "column 2"])


@given(
    cents=st.lists(st.integers(-(10**10), 10**10), min_size=2, max_size=8),
    marks=st.sampled_from([".", ",", ".,", ",.", ", ", ".'"]),
    separator=st.sampled_from(",;\t"),
    note=st.text('ab ,;"\n', max_size=5),
    keep_text=st.booleans(),
)
def test_numbers_survive_any_notation(cents, marks, separator, note, keep_text):
    spelling = str.maketrans({".": marks[0], ",": marks[1:]})
    content = io.StringIO()
    rows = [[at, f"{value / 100:,.2f}".translate(spelling), note] for at, value in enumerate(cents)]
    csv.writer(content, delimiter=separator).writerows([["at", "x", "note"], *rows])
    table = reading.read(content.getvalue().encode(), Reading(), keep_text)
    assert table.typed("x").to_list() == [value / 100 for value in cents]
    assert table.cells["note"].fill_null("").to_list() == [note] * len(cents)


def test_a_clean_file_is_parsed_as_it_is_read():
    table = reading.read(f"Title\n{FAITHFUL}\n\n".encode(), Reading(), keep_text=False)
    assert table.cells["eruptions"].dtype == pl.Float64
    assert table.line(271) == "line 274"
