import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from shell import DATA, PENGUINS, latentia, saved

import latentia as lt
from latentia.cli import main

FAITHFUL = (DATA / "faithful.csv").read_text()


@pytest.fixture
def fit(tmp_path):
    """Run the command on a file or on some content; return its exit code, output and messages."""

    def run(source, *options):
        path = source if isinstance(source, Path) else saved(tmp_path, source)
        code, out, err = latentia("fit", path, *options)
        return code, json.loads(out) if "--json" in options and out else out, err

    return run


def test_summary_and_left_out_columns(fit):
    code, out, err = fit(PENGUINS, "-k", "3", "--ignore", "year", "--family", "gaussian")
    assert code == 0
    assert "3 components, 4 columns" in out
    assert "Log-likelihood: -5150.688" in out
    assert err == "Left out: species (text), island (text), sex (text), year (ignored)\n"


def test_json_agrees_with_the_library(fit):
    columns = ["bill_depth_mm", "bill_length_mm"]
    options = ["--columns", ", ".join(columns), "--weights", "body_mass_g", "--labels", "sex"]
    options += ["--weight-type", "sampling"]
    table = pd.read_csv(PENGUINS).dropna(subset="body_mass_g")
    _, result, _ = fit(table.to_csv(), "-k", "2", *options, "--covariance", "diag", "--json")
    model = lt.GaussianMixture(2, covariance_type="diag", weight_type="sampling", random_state=0)
    model.fit(table[columns], sample_weight=table.body_mass_g, labels=table.sex)
    assert result["log_likelihood"] == model.log_likelihood_
    assert result["bic"] == model.bic(table[columns], table.body_mass_g, labels=table.sex)
    assert result["columns"] == dict.fromkeys(columns, "gaussian")
    assert result["classes"] == ["female", "male"]
    assert (result["n_rows"], result["n_components"], result["status"]) == (342, 2, "converged")


@pytest.mark.parametrize(
    ("options", "expected"),
    [([], (3, "EEE", 126)), (["-k", "1:4", "--covariance", "full"], (2, "full", 4))],
)
def test_a_range_is_chosen_from(fit, options, expected):
    _, result, _ = fit(FAITHFUL, *options, "--json")
    assert (result["n_components"], result["covariance_type"], len(result["selection"])) == expected


def test_families_are_chosen_and_can_be_overridden(fit):
    _, out, err = fit(PENGUINS, "-k", "3", "--ignore", "species")
    assert "categorical: island, sex, year" in out
    assert err == "Left out: species (ignored)\n"
    _, result, _ = fit(PENGUINS, "-k", "2", "--family", "body_mass_g=gamma", "--json")
    assert (
        list(result["columns"].values())
        == ["categorical"] * 2 + ["gaussian"] * 3 + ["gamma"] + ["categorical"] * 2
    )
    assert np.shape(result["blocks"][0]["shapes"]) == (2, 1)


def test_identifiers_and_dates_are_left_out_and_none_is_a_class(fit):
    table = pd.read_csv(DATA / "faithful.csv")
    table = table.assign(id=table.index + 1001, day="01.03.2024")
    table["pain"] = np.where(table.waiting > 68, "None", "Mild")
    _, result, _ = fit(" \n" + table.to_csv(index=False), "--labels", "pain", "--json")
    assert result["left_out"] == {"id": "identifier", "day": "dates"}
    assert result["classes"] == ["Mild", "None"]


def test_a_bare_family_still_leaves_identifiers_out(fit, rng):
    table = pd.DataFrame({"id": range(120), "visits": rng.poisson([3, 23] * 60)})
    _, result, _ = fit(table.to_csv(index=False), "-k", "2", "--family", "poisson", "--json")
    assert (result["columns"], result["left_out"]) == ({"visits": "poisson"}, {"id": "identifier"})


def test_labels_set_the_default_size(fit):
    _, result, _ = fit(
        DATA / "iris.csv", "--labels", "species_partial", "--ignore", "species", "--json"
    )
    assert result["log_likelihood"] == pytest.approx(-182.180014)


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        (Path("absent.csv"), [], "absent.csv"),
        (DATA, [], "data"),
        ("", [], "is empty"),
        ("a,b\n", [], "no rows"),
        ("1,2\n3,4\n", [], "column names"),
        ("1.5,x\n3,y\n2,x\n", [], "column names"),
        ('a,b\n1,x\n2,"12 pipe\n3,"y"\n', [], "line 3"),
        ("a,b\n1,1\n2,-1\n", ["--labels", "b"], "only -1 and 1"),
        ("a,b\n1,1\n2,-1\n", ["--family", "b=poisson"], "'b' has -1 in line 3"),
        (FAITHFUL, ["--family", "cauchy"], "--family takes"),
        (PENGUINS, ["--noise"], "--noise needs"),
        ("a,a\n3,4\n", [], "more than one column named 'a'"),
        ("a,b\nx,y\n", [], "no column to fit"),
        ("a,b\n1,2\n3,4,5\n", [], "line 3 has 3 cells"),
        ("a,b\n1,2\n3\n4,5\n", [], "line 3 has 1 cells"),
        ("a,b\n1,2\n\n3,4\n5,x6\n", [], "'b' has 'x6' in line 5"),
        (FAITHFUL, ["--model", "kmeans"], "needs one number"),
        ("a,b\n1,2\n3,inf\n", [], "'b' has infinity in line 3"),
        ("a,b\n1,2\n3,-1\n", ["--weights", "b"], "--weights must be finite and not negative"),
        ("a,b\n1,2\n3,4\n", ["-k", "3"], "-k 3 is more than the number of distinct rows"),
        (FAITHFUL, ["--sequence", "waiting"], "--sequence needs --model hmm"),
        (FAITHFUL, ["-k", "0"], "-k takes a number"),
        (FAITHFUL, ["-k", "5:2"], "-k takes a number"),
        (FAITHFUL, ["--columns", "wait"], "no column 'wait'"),
        (FAITHFUL, ["--covariance", "round"], "--covariance takes"),
        (FAITHFUL, ["--seed", "x"], "--seed"),
        (FAITHFUL, ["--colour"], "--colour"),
    ],
    ids=range(27),
)
def test_bad_input_gets_one_line(fit, content, options, message):
    code, out, err = fit(content, *options)
    assert (code, out, err.count("\n")) == (2, "", 1)
    assert message in err


def test_warnings_name_lines_and_leave_the_output_clean(fit, rng):
    table = pd.DataFrame({"x": rng.normal(size=50), "flat": 1})
    table.loc[9, "x"] = 1e8
    code, result, err = fit(table.to_csv(index=False), "-k", "2", "--json")
    assert (code, result["status"]) == (0, "converged")
    assert "flat (constant)" in err
    assert "holds only line 11" in err
    assert "--noise" in err
    assert np.isfinite(result["bic"])


def test_names_cannot_steer_the_terminal(fit):
    _, out, err = fit(FAITHFUL.replace("waiting", "\x1b[2Jwaiting"), "-k", "2")
    assert "\x1b" not in out + err
    assert "\\x1b[2Jwaiting" in out


def test_kmeans_agrees_with_the_library(fit):
    options = ["--model", "kmeans", "-k", "3", "--ignore", "year"]
    _, result, err = fit(PENGUINS, *options, "--json")
    model = lt.KMeans(3, random_state=0).fit(pd.read_csv(PENGUINS).iloc[:, 2:6])
    assert result["cluster_centers"] == model.cluster_centers_.tolist()
    assert (result["inertia"], result["bic"], result["n_components"]) == (model.inertia_, None, 3)
    assert "'body_mass_g' has over 95% of the variance" in err
    assert f"{model.cluster_centers_[0, 3]:.6g}" in fit(PENGUINS, *options)[1]


def test_progress_is_shown_in_a_terminal(capsys, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    monkeypatch.setenv("TERM", "xterm")
    assert main(["fit", str(DATA / "faithful.csv"), "-k", "2", "--json"]) == 0
    out, err = capsys.readouterr()
    assert "Fitting" in err
    assert json.loads(out)["n_rows"] == 272


def test_help_imports_nothing_heavy():
    script = (
        "import sys; from latentia.cli import main; main(['fit', '--help']);"
        "assert not {'numpy', 'polars', 'sklearn'} & set(sys.modules)"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, check=True)
    assert b"latentia fit penguins.csv" in done.stdout


def test_the_summary_accounts_for_every_category(tmp_path):
    path = saved(tmp_path, "maker\n" + "".join(f"m{row % 16}\n" for row in range(160)))
    lines = [line.split() for line in latentia("fit", path, "-k", 1).out.splitlines()]
    assert ["maker:", "4", "more", "0.250"] in lines
