"""Hidden Markov models from the command line."""

import numpy as np
import pandas as pd
import pytest
from shell import DATA, latentia, saved

import latentia as lt


@pytest.fixture(scope="module")
def visits():
    """Three patients, whose rows are interleaved."""
    rng = np.random.default_rng(3)
    states = (np.arange(40)[:, None] + [0, 3, 7]) // 8 % 2
    table = pd.DataFrame({"patient": ["07", "b", "c"] * 40, "day": np.arange(40).repeat(3) * 7})
    return table.assign(pulse=(60 + 8 * states + 4 * rng.normal(size=(40, 3))).ravel().round(1))


@pytest.fixture(scope="module")
def results(visits, tmp_path_factory):
    folder = tmp_path_factory.mktemp("hmm")
    path, options = saved(folder, visits.to_csv(index=False)), ["--model", "hmm", "-k", "2"]
    result = latentia("fit", path, *options, "--sequence", "patient", "--out", folder, "--json")
    return folder, result.json()


def test_fit_agrees_with_the_library(visits, results):
    (folder, result), X = results, visits[["patient", "pulse"]]
    model = lt.HMM(2, random_state=0).fit(X, sequence="patient")
    assert (result["columns"], result["left_out"]) == ({"pulse": "gaussian"}, {"day": "time"})
    assert (result["log_likelihood"], result["bic"]) == (model.log_likelihood_, model.bic(X))
    assert result["transmat"] == model.transmat_.tolist()
    assert pd.read_csv(folder / "assignments.csv").state.tolist() == model.labels_.tolist()


def test_predict_knows_the_sequence_column(visits, results, tmp_path):
    folder, written = results[0], pd.read_csv(results[0] / "assignments.csv", dtype=str)
    same = saved(tmp_path, visits.iloc[:, ::-1].to_csv(index=False))
    assert latentia("predict", folder, same).text()[list(written)].equals(written)
    renamed = saved(tmp_path, visits.rename(columns={"patient": "who"}).to_csv(index=False))
    assert "the rows are one sequence" in latentia("predict", folder, renamed).err
    result = latentia("predict", folder, renamed, "--sequence", "who").text()
    assert result.probability.equals(written.probability)


def test_impute_and_sample(visits, results, tmp_path):
    model, holed = lt.load(results[0] / "model.json"), visits.copy()
    holed.loc[[10, 40], "pulse"] = np.nan
    path = saved(tmp_path, holed.to_csv(index=False))
    filled = latentia("impute", path, "--model", results[0]).text()
    assert filled.pulse.map(float).tolist() == model.impute(holed).pulse.round(1).tolist()
    drawn = latentia("sample", results[0], "-n", "30").text()
    assert drawn.state.map(int).tolist() == model.sample(30, random_state=0)[1].tolist()


def test_the_earthquakes(tmp_path):
    options = ["--model", "hmm", "--family", "poisson", "-k", "1:3", "--json"]
    result = latentia("fit", DATA / "earthquakes.csv", *options).json()
    assert (result["n_components"], result["left_out"]) == (2, {"year": "time"})
    assert result["log_likelihood"] == pytest.approx(-341.8787, abs=1e-3)


def test_a_clock_and_a_calendar_are_not_measurements(tmp_path, rng):
    minutes = 570 + 10 * np.arange(100)
    table = pd.DataFrame({"Day": 307 + minutes // 1440, "on": np.arange(100) // 40 > 0})
    table["at"] = minutes // 60 % 24 * 100 + minutes % 60
    table["level"] = (1 + rng.normal(size=100)).cumsum().round(2)
    path = saved(tmp_path, table.astype({"on": int}).to_csv(index=False))
    result = latentia("fit", path, "--model", "hmm", "-k", 1, "--json").json()
    assert result["left_out"] == {"Day": "time", "at": "time"}


@pytest.mark.parametrize(
    ("form", "first"),
    [("%Y-%m-%d", np.datetime64("1969-01-01")), ("%Y%m", None), ("%m/%d/%Y", None)],
)
def test_the_report_gets_the_times_that_are_clear(form, first, tmp_path, rng, monkeypatch):
    given = {}
    monkeypatch.setattr(lt.report, "html", lambda *arguments, **named: given.update(named) or "")
    months = pd.date_range("1969", periods=30, freq="MS").strftime(form)
    path = saved(tmp_path, pd.DataFrame({"at": months, "x": rng.random(30)}).to_csv(index=False))
    assert latentia("fit", path, "--model", "hmm", "-k", 1, "--out", tmp_path).code == 0
    assert (None if given["time"] is None else given["time"][0]) == first


def test_an_empty_row_is_a_gap(visits, tmp_path):
    pulse = visits.pulse[::3].mask(visits.day[::3] == 70)
    path = saved(tmp_path, "pulse\n" + "".join(f"{value}\n" for value in pulse).replace("nan", ""))
    result = latentia("fit", path, "--model", "hmm", "-k", "2", "--json").json()
    assert result["n_rows"] == 40
    assert (
        result["log_likelihood"] == lt.HMM(2, random_state=0).fit(pulse.to_frame()).log_likelihood_
    )


def test_each_row_needs_a_sequence(tmp_path):
    path = saved(tmp_path, "who,x\na,1.5\n,2.5\n")
    assert "line 3" in latentia("fit", path, "--model", "hmm", "--sequence", "who").refusal()


@pytest.mark.parametrize("options", ["--sequence patient", "--family gaussian", ""])
def test_a_named_column_is_modelled_though_it_rises(options, visits, tmp_path):
    path = saved(tmp_path, visits.assign(count=np.arange(120)).to_csv(index=False))
    command = ("fit", path, "--model", "hmm", "-k", 1, "--columns", "day,pulse,count", "--json")
    result = latentia(*command, *options.split()).json()
    assert [block["columns"] for block in result["blocks"]] == [["day", "pulse", "count"]]


def test_a_named_column_of_few_days_is_modelled(tmp_path, rng):
    table = pd.DataFrame({"who": np.arange(60) // 5, "day": np.arange(60) % 5, "x": rng.random(60)})
    path, options = saved(tmp_path, table.to_csv(index=False)), "--sequence who --columns day,x"
    result = latentia("fit", path, "--model", "hmm", "-k", 1, *options.split(), "--json").json()
    assert result["columns"] == {"day": "categorical", "x": "gaussian"}


def test_the_summary_has_no_infinity_and_one_line_for_each_family(tmp_path, rng):
    late = np.arange(60) >= 30
    table = pd.DataFrame({"x": rng.normal(9 * late), "a": late, "b": rng.choice(["u", "v"], 60)})
    path = saved(tmp_path, table.to_csv(index=False))
    text = latentia("fit", path, "--model", "hmm", "-k", 2, "--family", "a=categorical").out
    lines = [" ".join(line.split()) for line in text.splitlines()]
    assert {"mean stay 30 never left", "mean stay never left 30"} & set(lines)
    assert [line for line in lines if "categorical" in line] == ["categorical: a, b"]
