"""The report's content, read back from its HTML."""

import base64
import re
from html.parser import HTMLParser

import matplotlib
import numpy as np
import pandas as pd
import polars as pl
import pytest
from conftest import DATA
from hypothesis import given
from hypothesis import strategies as st
from sklearn.exceptions import ConvergenceWarning

import latentia as lt
from latentia.families import Bernoulli, Gamma, Regression
from latentia.plot.rows import look
from latentia.report import errors, figures, words

QUICK = {"random_state": 0, "n_init": 2}


class Page(HTMLParser):
    """All the text, and each table's rows of cells by the table's id."""

    def __init__(self, html):
        super().__init__()
        self.tables, self.pieces, self.cells = {}, [], None
        self.feed(html)
        self.text = " ".join(" ".join(self.pieces).split())

    def handle_starttag(self, tag, attributes):
        if tag == "table":
            self.rows = self.tables[dict(attributes)["id"]] = []
        elif tag == "tr":
            self.rows.append([])
        elif tag in ("td", "th"):
            self.cells = self.rows[-1]
            self.cells.append("")

    def handle_endtag(self, tag):
        self.cells = None if tag in ("td", "th") else self.cells

    def handle_data(self, data):
        self.pieces.append(data)
        if self.cells is not None:
            self.cells[-1] = f"{self.cells[-1]} {data.strip()}".strip()

    def numbers(self, table):
        """The numbers in each cell of each row of the body, by the row's name."""
        pattern = r"-?\d[\d,]*\.?\d*(?:e[-+]\d+)?"
        return {
            name: [[float(n.replace(",", "")) for n in re.findall(pattern, cell)] for cell in cells]
            for name, *cells in self.tables[table][1:]
        }


@pytest.fixture
def report(monkeypatch):
    """Without the plots, which take most of the time and have their own tests."""
    monkeypatch.setattr(figures, "draw", lambda *arguments: [])
    return lambda *arguments, **options: Page(lt.report.html(*arguments, **options))


def test_the_penguins(penguins, report):
    X = penguins.iloc[:, 2:6]
    model = lt.select(lt.GaussianMixture(random_state=0), X, [2, 3, 4], "full")
    page = report(model, X, left_out={"sex": "ignored"}, row_name=lambda row: f"line {row + 2}")
    assert f"BIC {model.bic(X):,.1f}" in page.text
    assert "best of 3 candidates with 2 to 4 components, by BIC" in page.text
    assert "Left out sex (ignored)" in page.text
    assert "Missing: 8 cells (0.6%), in 2 rows." in page.text
    assert "Read this first" not in page.text

    sizes, values = page.numbers("sizes"), page.numbers("values")
    assert [row[0][0] for row in sizes.values()] == pytest.approx(100 * model.weights_, abs=0.06)
    assert [row[2][0] for row in sizes.values()] == np.bincount(model.labels_).tolist()
    for j, name in enumerate(X):
        assert [cell[0] for cell in values[name]] == pytest.approx(model.means_[:, j], rel=1e-3)
        spreads = model.covariances_[:, j, j] ** 0.5
        assert [cell[-1] for cell in values[name]] == pytest.approx(spreads, rel=0.01)

    certainty = model.predict_proba(X).max(axis=1)
    least = np.argsort(np.where(X.isna().all(axis=1), 1, certainty))[:12]
    listed = page.numbers("uncertain")
    assert list(listed) == [f"line {row + 2}" for row in least]
    for row, cells in zip(least, listed.values(), strict=True):
        assert cells[:2] == [[model.labels_[row]], [round(100 * certainty[row], 1)]]
        assert [cell[0] for cell in cells[4:]] == X.iloc[row].tolist()


def shown_errors(page, table, row):
    return [cell[1] for cell in page.numbers(table)[row] if len(cell) > 1]


@pytest.mark.parametrize("scale", [1 / 7, 1000])
def test_standard_errors_are_the_estimators(penguins, report, scale):
    X, weights = penguins[["island", "bill_depth_mm", "body_mass_g"]], np.arange(344) % 3 * scale
    family = {"body_mass_g": Gamma()}
    model = lt.Mixture(2, family, weight_type="sampling", **QUICK).fit(X, sample_weight=weights)
    page, expected = report(model, X, sample_weight=weights), model.standard_errors(X, weights)
    assert shown_errors(page, "sizes", "0") == pytest.approx(
        [100 * expected.weights_[0]], abs=0.051
    )
    means = expected.params_["bill_depth_mm",].means[:, 0]
    assert shown_errors(page, "values", "bill_depth_mm") == pytest.approx(means, rel=0.1)
    shares = 100 * expected.params_["island",].probabilities[:, 0, 0]
    found = shown_errors(page, "values", "island = Biscoe")
    assert found == pytest.approx(shares[np.isfinite(shares)], abs=0.051)
    # A gamma's mean is not a parameter. In well-separated components its error is the textbook one.
    masses = np.array(page.numbers("values")["body_mass_g"])
    rows = model.weights_ * np.count_nonzero(weights)
    assert masses[:, 1] == pytest.approx(masses[:, 2] / np.sqrt(rows), rel=0.25)


@pytest.mark.parametrize("kind", [lt.GaussianMixture, lt.GaussianHMM])
def test_errors_from_a_sample_are_scaled_to_the_table(kind, rng, report, monkeypatch):
    rare = 0.002 if kind is lt.GaussianMixture else 0.2
    states = rng.choice(3, 4000, p=[0.6, 0.4 - rare, rare]).repeat(10)
    X = rng.normal(np.array([0, 3, 12])[states])[:, None]
    model = kind(3).fit(X, init_labels=states)
    monkeypatch.setattr(errors, "_affordable_rows", lambda *_: 6000)
    found = errors.measure(*look(model, X))
    assert "scaled to all 40,000" in found.note
    assert found.columns[0] == pytest.approx(model.standard_errors(X).means_[:, 0], rel=0.15)

    monkeypatch.setattr(errors, "_affordable_rows", lambda *_: 100)
    assert "would take too long" in report(model, X).text


def test_a_page_says_why_it_has_no_errors(iris, report):
    model = lt.GaussianMixture(2, **QUICK).fit(iris)
    page = report(model, iris[::3] + 0.3)
    assert "no clear maximum" in page.text
    assert "come from another table, of 150 rows" in page.text
    assert "±" not in page.text


def test_labels_and_weights_count(iris, species, report):
    labels = np.where(np.arange(150) % 2, None, np.array(["se", "ve", "vi"])[species])
    weights = np.where(np.arange(150) % 3, 2, 0)
    model = lt.GaussianMixture(3, **QUICK).fit(iris, labels=labels, sample_weight=weights)
    page = report(model, iris, labels=labels, sample_weight=weights)
    assert list(page.numbers("sizes")) == ["0: se", "1: ve", "2: vi"]
    assert "The class of 75 rows was known" in page.text
    rows = [int(name.split()[1]) for name in page.numbers("uncertain")]
    assert rows
    assert all(row % 2 and row % 3 for row in rows)


def test_warnings_appear_once(iris, report):
    with pytest.warns(ConvergenceWarning):
        model = lt.GaussianMixture(3, max_iter=2, **QUICK).fit(iris)
    assert model.message_ in report(model, iris, notes=["Line 3 was blank."]).text
    page = report(model, iris, notes=[model.message_.replace("max_iter", "--iterations")])
    assert page.text.count("did not converge") == 1
    assert "Fit stopped early" in page.text


def test_kmeans(iris, report):
    model = lt.KMeans(3, **QUICK).fit(iris)
    page, distances = report(model, iris), np.sort(model.transform(iris), axis=1)
    closest = (distances[:, 0] / distances[:, 1]).argmax()
    name, cells = next(iter(page.numbers("uncertain").items()))
    assert name == f"row {closest}"
    assert cells[1] + cells[3] == pytest.approx(distances[closest, :2], rel=1e-3)
    spreads = [iris[model.labels_ == k, 2].std() for k in range(3)]
    assert [cell[-1] for cell in page.numbers("values")["column 2"]] == pytest.approx(spreads, 0.01)


def test_an_hmm(report):
    X = pl.read_csv(DATA / "earthquakes.csv")[:, 1:]
    model = lt.PoissonHMM(2, **QUICK).fit(X, [50, 57])
    page = report(model, X, lengths=[50, 57])
    chain = np.array([[cell[0] for cell in row] for row in page.numbers("transitions").values()])
    expected = np.column_stack([100 * model.transmat_, model.dwell_times(), 100 * model.startprob_])
    np.testing.assert_allclose(chain, expected, atol=0.051)
    least = model.predict_proba(X, [50, 57]).max(axis=1).argmin()
    assert next(iter(page.numbers("uncertain"))) == f"row {least}"
    assert "2 sequences" in page.text
    expected = 100 * model.standard_errors(X, [50, 57]).transmat_[0]
    assert shown_errors(page, "transitions", "0") == pytest.approx(expected, abs=0.051)


def test_measurements_are_drawn_over_their_dates(rng):
    late = np.arange(60) >= 40
    X = pd.DataFrame({"law": late, "deaths": rng.normal(size=60) + late})
    months = pd.date_range("1969", periods=60, freq="MS").to_numpy()
    page = lt.report.html(lt.HMM(2, **QUICK).fit(X), X, time=months)
    first = base64.b64decode(re.findall(r"base64,([^\"]+)", page)[0]).decode()
    assert {"deaths", "1971"} <= set(re.findall(r">([^<]+)</text>", first))


def test_many_categories_do_not_bury_the_other_columns(iris, report):
    X = pd.DataFrame({"maker": [f"m{row % 15}" for row in range(150)], "length": iris[:, 2]})
    page = report(lt.Mixture(2, **QUICK).fit(X), X)
    assert [name[:5] for name in page.numbers("values")] == ["maker"] * 8 + ["lengt"]
    assert "Not shown: 7 more" in page.text


def test_coefficients_and_shares(report):
    X = pd.read_csv(DATA / "tonedata.csv")
    model = lt.Mixture(2, Regression("tuned"), **QUICK).fit(X)
    slopes = report(model, X).numbers("values")["tuned: slope on stretchratio"]
    assert [cell[0] for cell in slopes] == pytest.approx(model.params_.coefficients[:, 1], abs=1e-3)
    expected = model.standard_errors(X).params_.coefficients[:, 1]
    assert [cell[1] for cell in slopes] == pytest.approx(expected, abs=1e-3)

    X = pd.read_csv(DATA / "carcinoma.csv")
    model = lt.Mixture(2, Bernoulli(), **QUICK).fit(X)
    shares = [cell[0] for cell in report(model, X).numbers("values")["B"]]
    assert shares == pytest.approx(100 * model.params_.probabilities[:, 1], abs=0.051)


@pytest.mark.parametrize("kind", [lt.BayesianGaussianMixture, lt.VariationalGaussianHMM])
def test_emptied_components_are_not_listed(kind, rng, report):
    X = rng.normal(size=(300, 2)) + np.repeat([[0], [9]], 150, axis=0)
    page = report(kind(n_components=4, random_state=0).fit(X), X)
    assert list(page.numbers("sizes")) == ["0", "1"]
    assert "BIC" not in page.text


@pytest.mark.parametrize(("n", "d", "k"), [(200_000, 2, 2), (3000, 200, 60)])
def test_the_page_stays_small(n, d, k, rng):
    means = rng.normal(0, 2, (k, d))
    model = lt.GaussianMixture.from_parameters(np.full(k, 1 / k), means, np.ones(k), "spherical")
    X = model.sample(n, random_state=0)[0]
    X[rng.random(X.shape) < 0.02] = np.nan
    html = lt.report.html(model, X)
    assert len(html) < 1_200_000
    assert f"Missing: {np.isnan(X).sum():,} cells" in html


def test_the_users_matplotlib_style_does_not_matter(iris):
    model = lt.KMeans(2, **QUICK).fit(iris[:, :1])
    plain = lt.report.html(model, iris[:, :1])
    with matplotlib.rc_context({"text.usetex": True, "axes.facecolor": "black"}):
        assert lt.report.html(model, iris[:, :1]) == plain
    assert b">column 0<" in base64.b64decode(re.search(r"base64,([^\"]*)", plain)[1])


@given(st.floats(-1e14, 1e14), st.floats(1e-12, 1e12))
def test_a_number_is_written_to_its_unit(value, unit):
    written = float(words.number(value, unit).replace(",", ""))
    assert abs(written - value) <= max(0.06 * unit, 1e-15 * abs(value))
