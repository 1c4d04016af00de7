"""`fit --out`, `predict`, `impute` and `sample`, and the tables that they write."""

import io
import os
import subprocess
import sys
from datetime import date
from xml.etree import ElementTree
from zipfile import ZipFile

import numpy as np
import pandas as pd
import polars as pl
import pytest
from python_calamine import CalamineWorkbook
from shell import DATA, PENGUINS, latentia, saved

import latentia as lt

TEXT = pd.read_csv(PENGUINS, dtype=str, keep_default_na=False)
MEASURES = ["bill_length_mm", "bill_depth_mm", "flipper_length_mm", "body_mass_g"]
FORMULAS = ["=1+1", "+SUM(A1)", "-2+3", "@cmd", " =1", "\t=1", "{=1}", "http://a.example"]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    path = tmp_path_factory.mktemp("saved") / "model.json"
    X = pd.read_csv(PENGUINS).drop(columns="species")
    lt.save(lt.Mixture(3, random_state=0).fit(X), path)
    return path


def stored(folder, estimator):
    lt.save(estimator, folder / "model.json")
    return folder / "model.json"


def sheet(path):
    with CalamineWorkbook.from_path(path) as book:
        return book.get_sheet_by_index(0, load_merged_cells=False).to_python()


def test_fit_then_predict_with_the_columns_reordered(tmp_path):
    out = tmp_path / "new" / "results"
    fitted = latentia("fit", PENGUINS, "-k", "3", "--labels", "species", "--out", out)
    assert fitted.err.endswith("report.html\n")
    assert sorted(os.listdir(out)) == ["assignments.csv", "model.json", "report.html"]
    assert "penguins.csv" in (out / "report.html").read_text(encoding="utf-8")
    written = pd.read_csv(out / "assignments.csv", dtype=str, keep_default_na=False)
    assert written.iloc[:, :8].equals(TEXT)
    assert written["class"].equals(TEXT.species)

    reordered = TEXT.iloc[::-1, ::-1].rename(columns={"body_mass_g": "Body Mass g"})
    result = latentia("predict", out, saved(tmp_path, reordered.to_csv(index=False))).text()
    assert list(result) == [*reordered, "component", "class", "probability"]
    assert (result.iloc[:, :8].to_numpy() == reordered.to_numpy()).all()
    loaded, X = lt.load(out / "model.json"), pd.read_csv(PENGUINS)[::-1]
    assert result.component.astype(int).tolist() == loaded.predict(X).tolist()
    assert result.probability.astype(float).to_numpy() == pytest.approx(
        loaded.predict_proba(X).max(axis=1), abs=1e-6
    )


def test_new_columns_overwrite_nothing(model, tmp_path):
    table = TEXT.assign(Component="mine", probability="007", probability_2="x")
    path = saved(tmp_path, table.to_csv())
    result = latentia("predict", model, path, "--probabilities")
    assert result.out.startswith(",species,")
    cells = result.text()
    assert cells[list(table)].equals(table)
    assert list(cells)[-5:] == [
        *("component_2", "probability_3", "probability_0", "probability_1", "probability_2_2")
    ]


def test_the_dialect_and_empty_rows_are_kept(tmp_path):
    path = saved(tmp_path, "größe;b\n1,50;x\n;\n9,25;y\n".encode("cp1252"))
    fitted = lt.GaussianMixture.from_parameters(
        [0.5, 0.5], [[0], [10]], [[[25]]] * 2, columns=["größe"]
    )
    latentia("predict", stored(tmp_path, fitted), path, "--out", tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_text(encoding="utf-8").splitlines() == [
        "\ufeffgröße;b;component;probability",
        f"1,50;x;0;{1 / (1 + np.exp(-1.4)):.6f}".replace(".", ","),
        ";;;",
        f"9,25;y;1;{1 / (1 + np.exp(-1.7)):.6f}".replace(".", ","),
    ]


@pytest.mark.parametrize(
    ("categories", "cells"),
    [
        (["1", "2", "none"], ["2", "1.0", "none"]),
        (["007", "010", "A"], ["010", "7", "a"]),
        ([1, 2, 3], ["2.0", "01", " 3"]),
        ([False, True], ["TRUE", "0"]),
        (["EU", "NA"], ["NA", "EU"]),
    ],
)
def test_categories_are_read_as_the_model_has_them(categories, cells, tmp_path):
    X = pl.DataFrame({"c": categories * 9})
    fitted = lt.Mixture(len(categories), lt.families.Categorical())
    fitted.fit(X, labels=np.tile(range(len(categories)), 9))
    path = saved(tmp_path, "c,n\n" + "".join(f"{cell},1\n" for cell in cells))
    result = latentia("predict", stored(tmp_path, fitted), path)
    assert (result.text().component.tolist(), result.err) == (["1", "0", "2"][: len(cells)], "")


def test_an_unseen_category_is_named_and_kept(model, tmp_path):
    table = TEXT[:5].assign(island=["Dream", "Atlantis", "", "Dream", "Dream"])
    result = latentia("impute", saved(tmp_path, table.to_csv(index=False)), "--model", model)
    assert "first in line 3: 'Atlantis'" in result.err
    assert result.text().island[1] == "Atlantis"
    assert result.text().island[2] in ("Biscoe", "Dream", "Torgersen")


@pytest.mark.parametrize("estimator", [lt.KMeans(2), lt.GaussianMixture(2), lt.Mixture(2)])
def test_a_model_without_names_goes_by_position(estimator, tmp_path):
    X = pd.read_csv(DATA / "faithful.csv").to_numpy()
    path = stored(tmp_path, estimator.fit(X))
    result = latentia("predict", path, DATA / "faithful.csv")
    assert result.text().iloc[:, 2].astype(int).tolist() == estimator.labels_.tolist()
    assert "by position" in result.err
    assert "It has 8" in latentia("predict", path, PENGUINS).refusal()


def test_a_classifier_predicts_classes(tmp_path, penguins):
    fitted = lt.MixtureClassifier().fit(penguins[MEASURES], penguins.species)
    result = latentia("predict", stored(tmp_path, fitted), PENGUINS, "--probabilities").text()
    assert result["class"].tolist() == fitted.predict(penguins[MEASURES]).tolist()
    assert list(result)[-1] == "probability_Gentoo"


def test_impute_changes_only_the_holes(penguins):
    result = latentia("impute", PENGUINS, "-k", "2")
    filled, holes = result.text(), (TEXT == "NA") | (TEXT == "")
    assert filled[~holes].equals(TEXT[~holes])
    expected = lt.EMImputer(2, random_state=0).fit_transform(penguins)
    assert filled.sex.tolist() == expected.sex.tolist()
    assert filled.bill_length_mm.astype(float).tolist() == expected.bill_length_mm.round(1).tolist()
    assert filled.body_mass_g.astype(int).tolist() == expected.body_mass_g.round().tolist()
    assert "Filled 19 cells" in result.err


def test_fills_are_written_as_their_column_is(tmp_path):
    rows = [f"{x};{2 * x + x % 2},25 €;{'TRUE' if x % 4 else 'FALSE'}" for x in range(40, 0, -1)]
    path = saved(tmp_path, "\n".join(["x;price;ok", *rows, "20;-;"]))
    _, price, ok = latentia("impute", path, "-k", "1").text(";").iloc[-1]
    assert (price[:3], len(price), price[-2:], ok) == ("40,", 7, " €", "TRUE")


def test_parquet_keeps_its_types(tmp_path):
    table = pl.read_csv(PENGUINS, null_values="NA").with_columns(
        pl.col("sex").cast(pl.Enum(["male", "female"])),
        pl.col("bill_depth_mm").cast(pl.Float32).fill_null(np.nan),
        code=pl.lit("12"),
        day=date(2024, 2, 1),
        tags=["=a"],
    )
    table.write_parquet(tmp_path / "in.parquet")
    latentia("impute", tmp_path / "in.parquet", "-k", "1", "--out", tmp_path / "out.parquet")
    filled = pl.read_parquet(tmp_path / "out.parquet")
    assert filled.schema == table.schema
    assert filled.drop_nulls().drop_nans("bill_depth_mm").height == 344
    assert filled[:3].equals(table[:3])
    assert latentia("impute", tmp_path / "in.parquet", "-k", "1").text().tags[0] == "['=a']"


def test_an_array_is_filled(tmp_path, penguins):
    X = penguins[MEASURES].to_numpy()
    np.save(tmp_path / "in.npy", X)
    latentia("impute", tmp_path / "in.npy", "-k", "1", "--out", tmp_path / "out.npy")
    expected = np.where(np.isnan(X), np.nanmean(X, axis=0), X)
    assert np.load(tmp_path / "out.npy") == pytest.approx(expected, rel=0.01)


def test_sample(model, tmp_path):
    drawn = latentia("sample", model, "-n", "50", "--seed", "3").text()
    rows, components = lt.load(model).sample(50, random_state=3)
    assert list(drawn) == [*rows.columns, "component"]
    assert drawn.body_mass_g.tolist() == [f"{mass:.0f}" for mass in rows["body_mass_g"]]
    assert drawn.bill_depth_mm.map(float).tolist() == list(rows["bill_depth_mm"].round(1))
    assert drawn.year.tolist() == list(map(str, rows["year"]))
    assert drawn.component.astype(int).tolist() == components.tolist()
    assert "-n must be" in latentia("sample", model, "-n", 10**12).refusal()
    kmeans = stored(tmp_path, lt.KMeans(1).fit([[0], [1]]))
    assert "no distribution" in latentia("sample", kmeans).refusal()


def test_drawn_rows_keep_decimal_commas_and_exact_sums(tmp_path, rng, monkeypatch):
    monkeypatch.setattr(lt.report, "html", lambda *arguments, **named: "")
    table = pd.DataFrame(rng.normal(size=(60, 3)).round(1), columns=["a", "b", "c"])
    content = table.assign(both=(table.a + table.b).round(1)).to_csv(sep=";", decimal=",")
    assert latentia("fit", saved(tmp_path, content), "-k", 1, "--out", tmp_path).code == 0
    text = latentia("sample", tmp_path).text(";")
    assert text.c.str.fullmatch(r"-?\d(,\d)?").all()
    drawn = text.map(lambda cell: float(cell.replace(",", ".")))
    np.testing.assert_allclose(drawn.a + drawn.b, drawn.both, atol=1e-3)


@pytest.fixture
def risky(tmp_path):
    table = TEXT[:8].assign(**{"=name": FORMULAS, "n": "-1.5", "zip": "00137", "long": "1" * 18})
    return saved(tmp_path, table.to_csv(index=False))


def test_text_cannot_become_a_formula_in_csv(model, risky):
    result = latentia("predict", model, risky).text()
    assert result["'=name"].tolist() == ["'" + cell for cell in FORMULAS[:6]] + FORMULAS[6:]
    assert set(result.n) == {"-1.5"}


def test_a_guarded_category_is_known_again(tmp_path):
    fitted = lt.Mixture(1).fit(pl.DataFrame({"=c": ["=a", "-b"] * 5}))
    drawn = latentia("sample", stored(tmp_path, fitted))
    assert set(drawn.text()["'=c"]) == {"'=a", "'-b"}
    again = latentia("predict", tmp_path, saved(tmp_path, drawn.out))
    assert (len(again.text()), again.err) == (100, "")


def test_text_cannot_become_a_formula_in_xlsx(model, risky, tmp_path):
    first, second = tmp_path / "first.xlsx", tmp_path / "second.xlsx"
    assert latentia("predict", model, risky, "--out", first) == (0, "", "")
    with ZipFile(first) as book:
        tags = ElementTree.parse(io.BytesIO(book.read("xl/worksheets/sheet1.xml"))).iter()
        assert not {"f", "hyperlink"} & {tag.tag.partition("}")[2] for tag in tags}
    rows = sheet(first)
    assert [row[8] for row in rows] == ["=name", *FORMULAS]
    assert rows[1][2:4] + rows[1][9:12] == [39.1, 18.7, -1.5, "00137", "1" * 18]
    latentia("predict", model, first, "--out", second)
    assert [row[:14] for row in sheet(second)] == rows


def test_an_input_is_never_overwritten(model, tmp_path, monkeypatch):
    data = saved(tmp_path, PENGUINS.read_bytes(), "assignments.csv")
    (tmp_path / "soft.csv").symlink_to(data)
    (tmp_path / "hard.csv").hardlink_to(data)
    (tmp_path / "model.csv").symlink_to(model)
    for name in ("assignments.csv", "soft.csv", "hard.csv", "model.csv"):
        assert "overwrite" in latentia("predict", model, data, "--out", tmp_path / name).refusal()
    assert "overwrite" in latentia("impute", data, "--out", data).refusal()
    assert "overwrite" in latentia("sample", model, "--out", tmp_path / "model.csv").refusal()
    for folder in (tmp_path, tmp_path / "new" / ".."):
        assert "overwrite" in latentia("fit", data, "--out", folder).refusal()
    with data.open() as redirected:
        monkeypatch.setattr(sys, "stdin", redirected)
        assert "overwrite" in latentia("impute", "-", "--out", data).refusal()
    assert data.read_bytes() == PENGUINS.read_bytes()


def test_a_failure_leaves_the_old_file(model, tmp_path):
    old = saved(tmp_path, "old", "out.npy")
    assert (
        "'species' is not numbers" in latentia("predict", model, PENGUINS, "--out", old).refusal()
    )
    assert (os.listdir(tmp_path), old.read_text()) == (["out.npy"], "old")


def test_bad_input_gets_one_line(model, tmp_path):
    odd = saved(tmp_path, TEXT.assign(body_mass_g="heavy").to_csv(index=False))
    for arguments, message in [
        (["predict", model, DATA / "faithful.csv"], "no column 'island'"),
        (["predict", model, odd], "'heavy' in line 2"),
        (["predict", PENGUINS, model], "Cannot load"),
        (["predict", model, PENGUINS, "--out", tmp_path / "a.pdf"], "--out writes"),
        (["predict", model, PENGUINS, "--out", tmp_path / "no" / "a.csv"], "no folder"),
        (["predict", model, PENGUINS, "--sequence", "year"], "hidden Markov"),
        (["impute", PENGUINS, "--model", model, "-k", "2"], "its own columns"),
        (["impute", PENGUINS, "-k", "0"], "-k"),
        (["fit", PENGUINS, "--out", odd], "not a folder"),
    ]:
        assert message in latentia(*arguments).refusal()


def test_a_closed_pipe_is_quiet(model):
    command = [sys.executable, "-m", "latentia", "sample", model, "-n", "20000"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.stdout.readline().startswith(b"island,")
        process.stdout.close()
        assert [line for line in process.stderr if not line.startswith(b"Compiling")] == []
    assert process.returncode == 0
