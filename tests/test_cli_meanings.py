"""Units, spellings, dates, codes and stray rows mean to each command what they mean to a reader."""

import io
import json

import numpy as np
import pandas as pd
import pytest
import xlsxwriter
from shell import latentia, saved

from latentia import report
from latentia.cli.tables import blocks, parts, survey

N = 600
_RNG, _GROUP = np.random.default_rng(0), np.arange(N) % 2
PEOPLE = pd.DataFrame(
    {
        "height": _RNG.normal(160 + 15 * _GROUP, 4).round(1),
        "weight": _RNG.normal(55 + 25 * _GROUP, 5).round(1),
        "smoker": np.where(_RNG.random(N) < 0.2 + 0.6 * _GROUP, "Yes", "No"),
    }
)
NUMBERS = PEOPLE[["height", "weight"]]
DAYS = pd.Timestamp("2023-01-05") + pd.to_timedelta(np.arange(N) * 7 % 20 * 17, "D")


@pytest.fixture(autouse=True, params=["whole", "in parts"])
def _reading(request, monkeypatch):
    monkeypatch.setattr(report, "html", lambda *arguments, **named: "")
    if request.param == "in parts":
        monkeypatch.setattr(parts, "LARGE_BYTES", 1000)
        monkeypatch.setattr(blocks, "PART_BYTES", 1000)
        monkeypatch.setattr(survey, "SAMPLE_CELLS", 1)
        monkeypatch.setattr(survey, "FIRST_ROWS", 50)
        monkeypatch.setattr(survey, "_FEWEST_ROWS", 50)
        monkeypatch.setattr(parts, "_MOST_VALUES", 25)


@pytest.fixture
def file(tmp_path):
    def write(table, name="table.csv"):
        content = table.to_csv(index=False) if isinstance(table, pd.DataFrame) else table
        return saved(tmp_path, content, name)

    return write


@pytest.fixture
def fit(file):
    return lambda table, *options: latentia("fit", file(table), "-k", 1, "--json", *options)


@pytest.fixture
def model(file, tmp_path):
    def fitted(table, *options):
        result = latentia("fit", file(table, "fit.csv"), "-k", 2, *options, "--out", tmp_path / "m")
        assert result.code == 0, result.err
        return tmp_path / "m"

    return fitted


def applied(model, path, *options):
    yield latentia("predict", model, path, *options)
    yield latentia("impute", path, "--model", model, *options)


def written(form, values=PEOPLE.weight):
    return NUMBERS.assign(weight=values.map(form.format))


@pytest.mark.parametrize(
    ("fitted", "given", "message"),
    [
        ("{} kg", "{} lb", "is in lb, but the model was fitted to kg"),
        ("${}", "{} €", "is in €, but the model was fitted to $"),
        ("{}°C", "{} °F", "is in °F, but the model was fitted to °C"),
        ("{}", "{}%", "is in %, but the model was fitted to plain numbers"),
        ("{}%", "0.{:.0f}", "seems to hold fractions"),
    ],
)
def test_another_unit_is_refused(fitted, given, message, model, file):
    folder = model(written(fitted))
    for table in (written(given), written(given)[:1]):
        for result in applied(folder, file(table)):
            assert f"'weight' {message}" in result.refusal()


@pytest.mark.parametrize(("fitted", "given"), [("{} kg", "{}"), ("${}", "{} $"), ("{}%", "{}")])
def test_the_same_unit_or_none_is_taken(fitted, given, model, file):
    folder = model(written(fitted))
    result = latentia("predict", folder, file(written(given)))
    expected = pd.read_csv(folder / "assignments.csv", dtype=str).probability
    assert (result.text().probability.tolist(), result.err) == (expected.tolist(), "")


def test_a_model_file_without_units_loads(model, file):
    path = model(written("{}%")) / "model.json"
    document = json.loads(path.read_text())
    assert document["reading"]["units"] == {"weight": "%"}
    for reading in ({"reading": {"missing": "x", "mark": "."}}, {}):
        rest = {key: value for key, value in document.items() if key != "reading"}
        path.write_text(json.dumps(rest | reading))
        assert len(latentia("predict", path, file(written("{}%"))).text()) == N
    path.write_text(json.dumps(document | {"reading": {"units": ["%"]}}))
    assert "'units'" in latentia("predict", path, file(PEOPLE)).refusal()


def test_a_percent_cell_is_the_number_that_it_shows(fit, model, file):
    with xlsxwriter.Workbook(content := io.BytesIO()) as book:
        sheet = book.add_worksheet()
        sheet.write_row(1, 1, list(NUMBERS))
        sheet.write_column(2, 1, PEOPLE.height, book.add_format({"num_format": '0.0"%"'}))
        sheet.write_column(2, 2, PEOPLE.weight / 100, book.add_format({"num_format": "0.0%"}))
    cells, text = content.getvalue(), written("{:g}%")
    assert fit(cells).json()["means"][0] == pytest.approx(NUMBERS.mean().tolist())
    folder = model(text)
    for own, other in zip(
        applied(folder, file(cells, "a")), applied(folder, file(text)), strict=True
    ):
        assert own.text().iloc[:, 2:].equals(other.text().iloc[:, 1:])


def test_spellings_of_a_category_are_one(fit, model, file):
    ways = [str] * 20 + [str.lower, str.upper, "{}.".format, str] * N
    typed = PEOPLE.assign(smoker=[way(own) for way, own in zip(ways, PEOPLE.smoker, strict=False)])
    result, clean = fit(typed), fit(PEOPLE).json()
    assert result.json()["categories"] == {"smoker": ["No", "Yes"]}
    assert result.json()["log_likelihood"] == pytest.approx(clean["log_likelihood"])
    assert "--keep-case" in result.err
    assert result.json()["warnings"] == []
    declared = typed.astype({"smoker": "category"}).to_parquet()
    assert fit(declared).json()["categories"] == {"smoker": ["No", "Yes"]}
    classes = latentia("fit", file(typed), "--labels", "smoker", "--json").json()["classes"]
    assert classes == ["No", "Yes"]

    folder = model(PEOPLE)
    predicted = latentia("predict", folder, file(typed))
    expected = pd.read_csv(folder / "assignments.csv", dtype=str).probability
    assert (predicted.text().probability.tolist(), predicted.err) == (expected.tolist(), "")
    holes = typed.assign(smoker=typed.smoker.where(typed.index < N - 2))
    for options in (["-k", 2], ["--model", folder]):
        filled = latentia("impute", file(holes), *options).text().smoker.tolist()
        assert filled == [*typed.smoker[:-2], "No", "Yes"]


def test_case_can_be_kept(model, file):
    folder = model(NUMBERS.assign(gene=["AA", "Aa"] * (N // 2)), "--keep-case")
    result = latentia("predict", folder, file(NUMBERS[:3].assign(gene=["AA", "Aa", "aa"])))
    assert "first in line 4: 'aa'" in result.err


def test_dates_in_any_spelling_are_left_out(fit, file):
    forms = [
        *("%d-%b-%Y", "%B %d, %Y", "%d%b%Y", "%d%b%y", "%Y.%m.%d", "%Y-%m", "%b-%y", "%Y%m%d"),
        *("%d %b", "%m/%Y", "%d.%m.%y", "%a, %d %b %Y %H:%M", "%Y%m%dT%H%M%S", "%B %Y"),
    ]
    dates = {f"visit{j}": DAYS.strftime(form) for j, form in enumerate(forms)}
    table = PEOPLE.assign(**dates, whole=DAYS.strftime("%Y%m%d").astype(int))
    for content in (table, table.to_parquet()):
        assert fit(content).json()["left_out"] == dict.fromkeys([*dates, "whole"], "dates")
    asked = fit(table, "--family", "visit5=categorical,whole=gaussian").json()["columns"]
    assert (asked["visit5"], asked["whole"]) == ("categorical", "gaussian")
    table.loc[3, list(dates)] = ""
    assert set(latentia("impute", file(table), "-k", 1).text().loc[3, list(dates)]) == {""}


def test_numbers_codes_and_words_are_no_dates(fit):
    kinds = [
        *(["May", "June", "April"], ["1999", "2000", "2001"], ["1.5", "2.5", "3.1"]),
        *(["3-4", "1-2", "5-6"], ["1-10", "11-50", "10-99"], ["1/2", "3/4", "1/4"]),
        *(["Mon", "Tue", "Sat"], ["1st", "2nd", "3rd"], ["1.2.3", "1.2.4", "2.1.1"]),
        *(["10:30", "11:00", "9 am"], ["T1", "T2", "T3"], ["2023.10", "2023.11", "2023.5"]),
        *(["20230105", "20231305", "19000000"], ["1990-1999", "2000-2009", "2010-2019"]),
    ]
    table = PEOPLE.assign(**{f"c{j}": _RNG.choice(own, N) for j, own in enumerate(kinds)})
    assert fit(table).json()["left_out"] == {}


def test_na_among_codes_has_to_be_named(fit, model, file):
    table = NUMBERS.assign(region=["EU", "APAC"] * (N // 2))
    folder = model(table)
    table.loc[500:540, "region"] = "NA"
    path = file(table)
    for result in (fit(table), latentia("impute", path), *applied(folder, path)):
        assert "NA in line 502, among codes such as EU. Add --not-missing NA" in result.refusal()
    assert fit(table, "--ignore", "region").code == 0
    assert "NA" not in set(latentia("impute", path, "-k", 1, "--missing", "NA").text().region)

    table = table.assign(height=table.height.astype(object).where(table.index != 7, "NA"))
    assert "Read NA in column 'region' as missing" in fit(table).err
    filled = latentia("impute", file(table), "-k", 1, "--not-missing", "NA").text()
    assert filled.region.tolist() == table.region.tolist()
    assert 150 < float(filled.height[7]) < 185


@pytest.mark.parametrize("kinds", [["M", "F"], ["YES", "NO"], ["north", "south"]])
def test_na_among_words_is_missing(kinds, fit):
    table = NUMBERS.assign(kind=[*kinds, "NA"] * (N // 3))
    assert fit(table).json()["categories"] == {"kind": sorted(kinds)}


@pytest.mark.parametrize(
    ("form", "code"), [("{}", -999), ("{}", 9999), ("{}", -9), ("{}", 999.9), ("{} kg", -99)]
)
def test_a_code_for_a_missing_number_has_to_be_named(form, code, fit, model, file):
    folder, coded = model(written(form)), PEOPLE.weight.where(PEOPLE.index != 555, code)
    table = written(form, coded)
    path = file(table)
    for result in (fit(table), latentia("impute", path), *applied(folder, path)):
        assert f"'weight' has {code} in line 557" in result.refusal()
        assert f"--missing {code} " in result.err
    assert fit(table, "--not-missing", code).json()["means"][0][1] == pytest.approx(coded.mean())
    mean = fit(table, "--missing", code).json()["means"][0][1]
    assert mean == pytest.approx(PEOPLE.weight.mean(), abs=0.05)


def test_a_code_is_found_in_a_single_row(model, file):
    result = latentia("predict", model(NUMBERS), file("height,weight\n170,-999\n"))
    assert "--missing -999" in result.refusal()


def test_nines_among_their_like_are_values(fit):
    table = NUMBERS.assign(price=np.arange(N) * 37 % 90 + 10.0, change=np.arange(N) * 7 % 41 - 20)
    table.loc[[400, 555], "price"] = 800, 999
    assert fit(table).json()["means"][0] == pytest.approx(table.mean().tolist())
    years = fit(NUMBERS.assign(year=[92, 95, 99] * (N // 3))).json()["categories"]
    assert years == {"year": [92, 95, 99]}


ANSWERS = pd.DataFrame({f"Q{j}": np.roll(PEOPLE.smoker, j) for j in range(3)})


def below_header(table, row):
    return table.to_csv(index=False).replace("\n", f"\n{row}\n", 1)


def joined(table, between=""):
    return between.join(part.to_csv(index=False) for part in (table[:450], table[450:]))


def with_sums(table, label="", **style):
    sums = table.sum(numeric_only=True).round(1).to_frame().T
    return pd.concat([table, sums.assign(smoker=label)])[list(table)].to_csv(index=False, **style)


STRAY = {
    "questions": (ANSWERS, below_header(ANSWERS, "Tea?,Milk?,Sugar?"), 2),
    "one question": (PEOPLE.iloc[:, 1:], below_header(PEOPLE.iloc[:, 1:], "Kg?,Smoke?"), 2),
    "header among text": (ANSWERS, joined(ANSWERS), 452),
    "header among numbers": (PEOPLE, joined(PEOPLE, "\ufeff"), 452),
    "bare totals": (NUMBERS, with_sums(NUMBERS), N + 2),
    "one total": (PEOPLE.iloc[:, 1:], with_sums(PEOPLE.iloc[:, 1:]), N + 2),
    "named totals": (PEOPLE, with_sums(PEOPLE, "Alle", sep=";", decimal=","), N + 2),
}


@pytest.mark.parametrize("form", STRAY)
def test_a_row_that_is_not_data_is_skipped(form, fit, model, file):
    table, content, line = STRAY[form]
    result, clean = fit(content), fit(table).json()
    assert result.json()["log_likelihood"] == pytest.approx(clean["log_likelihood"])
    assert f"Skipped line {line}" in result.err
    for own in (latentia("impute", file(content), "-k", 1), *applied(model(table), file(content))):
        assert (own.code, own.out.count("\n")) == (0, N + 1)


@pytest.mark.parametrize("form", ["questions", "header among text", "bare totals"])
def test_such_rows_can_be_kept(form, fit):
    assert fit(STRAY[form][1], "--keep-rows").json()["n_rows"] == N + 1


def test_rows_that_only_look_stray_are_data(fit):
    grades = pd.DataFrame({"A": np.tile(["B", "A", "A"], N // 3), "B": np.tile(["A", "B"], N // 2)})
    outlier = NUMBERS.copy()
    outlier.loc[N - 1] = 1e5, 4e4
    for table in (grades, outlier):
        assert fit(table).json()["n_rows"] == N
