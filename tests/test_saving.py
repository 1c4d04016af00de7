"""Saved models: round trips, stored files, and what a file must not hold."""

import json
import sys
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
from matplotlib.figure import Figure
from models import cases
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal
from saved_models import QUICK, assert_same_answers, every_model, fit, stored, stored_rows
from scipy import stats
from sklearn.base import BaseEstimator, clone

import latentia as lt
from latentia import families
from latentia.families.priors import GaussianPrior
from latentia.families.structures import ALIASES, CODES

# Round trips


@every_model
def test_a_loaded_model_answers_exactly_as_before(name, reloaded):
    model, X = fit(name)
    loaded = reloaded(model)
    assert type(loaded) is type(model)
    assert_same_answers(model, loaded, X[X.columns[::-1]])
    if hasattr(model, "summary"):
        assert loaded.summary() == model.summary()
    if hasattr(model, "sample"):
        drawn = (pd.DataFrame(own.sample(30, random_state=1)[0]) for own in (loaded, model))
        assert_frame_equal(*drawn, rtol=1e-11)


@every_model
def test_every_attribute_and_argument_comes_back(name, reloaded):
    model = fit(name)[0]
    loaded = reloaded(model)
    public = {key for key in vars(model) if not key.startswith("_")}
    assert public <= set(vars(loaded))
    for key in public - {"labels_", "transduction_", "blocks_"}:  # params_ has the blocks' values
        with np.printoptions(floatmode="unique"):
            assert repr(getattr(loaded, key)) == repr(getattr(model, key)), key


@every_model
def test_saving_a_loaded_model_changes_nothing(name, reloaded, path):
    def content():
        return json.loads(path.read_bytes(), parse_float=lambda text: f"{float(text):.12g}")

    loaded = reloaded(fit(name)[0])
    first = content()
    lt.save(loaded, path)
    assert content() == first


@pytest.mark.parametrize("kind", [*ALIASES, *CODES])
@pytest.mark.filterwarnings("ignore::latentia.DataWarning")
def test_every_structure_with_redundant_columns_and_holes(kind, iris, reloaded):
    X = np.column_stack([iris * [1e-6, 1, 1e6, 1] + [0, 1e9, 0, 0], 3 * iris[:, 3], np.ones(150)])
    X[::9, 1] = np.nan
    for estimator in (lt.GaussianMixture, lt.Mixture):
        model = estimator(2, covariance_type=kind, max_iter=0, **QUICK).fit(X)
        assert_same_answers(model, reloaded(model), X)


@pytest.mark.parametrize("kind", ALIASES)
@pytest.mark.parametrize("prior", ["dirichlet_process", "dirichlet_distribution"])
def test_every_variational_mixture(kind, prior, iris, species, reloaded):
    arguments = {"covariance_type": kind, "weight_concentration_prior_type": prior}
    model = lt.BayesianGaussianMixture(3, tol=1e-3, warm_start=True, **arguments)
    loaded = reloaded(model.fit(iris, init_labels=species))
    assert_same_answers(model, loaded, iris)
    assert_array_equal(loaded.fit(iris[5:]).history_, model.fit(iris[5:]).history_)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("kind", ["full", "diag"])
@pytest.mark.parametrize("far", [1e8, 1e99])
def test_a_degenerate_fit_on_the_floor(kind, far, iris, reloaded):
    X = np.vstack([iris, np.full(4, far)])
    model = lt.GaussianMixture(2, covariance_type=kind, prior=0, **QUICK).fit(X)
    loaded = reloaded(model)
    assert loaded.status_ is model.status_ is lt.engine.Status.DEGENERATE
    assert loaded.summary() == model.summary()
    assert_same_answers(model, loaded, X)


@pytest.mark.parametrize("rows", [30, 300, 3000])
def test_many_categorical_columns_add_up_in_the_same_order(rows, rng, reloaded):
    X = rng.integers(2, size=(rows, 13))
    for family in (families.Categorical(), families.Bernoulli()):
        model = lt.Mixture(2, family, max_iter=0, **QUICK).fit(X)
        assert_same_answers(model, reloaded(model), X)


def test_warm_start_fixed_values_and_labels(iris, species, reloaded):
    means = iris[[0, 60, 120]]
    model = lt.GaussianMixture(3, means_init=means, fixed={"means"}, warm_start=True)
    labels = np.where(np.arange(150) % 10, None, np.array(["a", "b", "c"])[species])
    loaded = reloaded(model.fit(iris, labels=labels, sample_weight=np.linspace(1, 2, 150)))
    assert loaded.summary() == model.summary()
    assert loaded.bic(iris, labels=labels) == model.bic(iris, labels=labels)
    assert_array_equal(loaded.fit(iris[5:]).history_, model.fit(iris[5:]).history_)
    assert_array_equal(loaded.labels_, model.labels_)
    assert_array_equal(loaded.means_, means)


@pytest.mark.parametrize("kind", [*ALIASES, "EEI", "VEV"])
def test_gaussian_states_on_their_floor(kind, reloaded):
    X = fit("GaussianHMM")[1]
    arguments = {"covariance_type": kind, "min_covar": 0.9, "n_iter": 3, "tol": 0} | QUICK
    for model in (lt.GaussianHMM(2, **arguments), lt.GMMHMM(2, 2, means_weight=0.1, **arguments)):
        with warnings.catch_warnings(action="ignore"):
            model.fit(X)
        assert_same_answers(model, reloaded(model), X)


def test_an_hmm_built_by_hand_and_then_fitted_keeps_its_zeros(reloaded):
    X = np.array([[9, 1], [8, 2], [9, 1], [2, 8], [1, 9], [3, 7]])
    model = lt.MultinomialHMM(2, params="te", init_params="")
    model.startprob_, model.transmat_ = [1, 0], [[0.7, 0.3], [0, 1]]
    model.emissionprob_ = [[0.9, 0.1], [0.3, 0.7]]
    loaded = reloaded(model)
    assert_same_answers(model, loaded, X)
    with pytest.raises(ValueError, match="Set n_trials"):
        loaded.sample()
    assert_array_equal(loaded.fit(X).history_, model.fit(X).history_)
    assert reloaded(model).n_parameters_ == model.n_parameters_ == 3


@pytest.mark.parametrize("kind", ALIASES)
def test_a_variational_hmm_goes_on_from_its_posterior(kind, reloaded):
    X = cases.make_table()[cases.NUMBERS]
    with warnings.catch_warnings(action="ignore"):
        model = lt.VariationalGaussianHMM(3, kind, n_iter=3, tol=0, **QUICK).fit(X)
        assert_same_answers(model, reloaded(model), X)
        model.transmat_ = np.triu(np.ones((3, 3))) / [[3], [2], [1]]
        loaded = reloaded(model.set_params(init_params=""))
        assert_same_answers(model, loaded, X)
        assert_array_equal(loaded.fit(X).history_, model.fit(X).history_)


def test_a_variational_hmm_built_by_hand(reloaded):
    model = lt.VariationalCategoricalHMM(2)
    model.startprob_posterior_, model.transmat_posterior_ = [3, 1], [[7, 2], [0, 5]]
    model.emissionprob_posterior_ = [[9, 1, 3], [1, 6, 2]]
    assert_same_answers(model, reloaded(model), np.array([[0], [2], [1], [1]]))


def test_a_selected_hmm_forecasts_and_remembers_its_sequence_column(reloaded):
    X = cases.make_table()[["x", "unit"]]
    with pytest.warns(lt.DataWarning, match="largest"):
        model = lt.select(lt.HMM(**QUICK), X, [1, 2], sequence="unit")
    loaded = reloaded(model)
    assert loaded.selection_.equals(model.selection_)
    assert loaded.score(X) == model.score(X) != model.score(X[["x"]])
    assert repr(loaded.forecast(X, steps=3)) == repr(model.forecast(X, steps=3))


def test_a_prior_in_a_family_still_acts(iris, reloaded):
    prior = GaussianPrior(np.zeros((2, 4)), np.ones(2), np.ones((2, 4)), np.ones(2))
    model = lt.Mixture(2, families.Gaussian("diag", prior=prior), **QUICK).fit(iris)
    assert reloaded(model).fit(iris).log_likelihood_ == model.log_likelihood_


def test_a_clone_of_a_loaded_model_fits_the_same(reloaded):
    model, X = fit("Mixture")
    with pytest.warns(lt.DataWarning):
        assert clone(reloaded(model)).fit(X).log_likelihood_ == model.log_likelihood_


def test_assigned_attributes_are_what_is_saved(iris, reloaded):
    model = lt.GaussianMixture(2, **QUICK).fit(iris)
    model.means_[0] += 1
    model.set_params(n_components=5)
    assert_same_answers(model, reloaded(model), iris)
    assigned = lt.KMeans(2)
    assigned.cluster_centers_ = iris[[0, 100]]
    assert_same_answers(assigned, reloaded(assigned), iris)


def test_marginals_and_conditionals(reloaded):
    for name in ("Mixture", "GaussianMixture-selected"):
        model, X = fit(name)
        for derive in (lambda own: own.marginal(["y"]), lambda own: own.conditional({"x": 2.0})):
            assert_array_equal(derive(reloaded(model)).weights_, derive(model).weights_)
        scores = (own.marginal("y").score_samples(X[["y"]]) for own in (model, reloaded(model)))
        assert_array_equal(*scores)


def test_names_categories_and_classes_keep_their_types(rng, reloaded):
    columns = {
        "text": ["1", "true", 'a "quoted"\nline', "名\ud800"],
        7: [1, 2, 3],
        ("a", 1): [True, False],
        1.5: [0.5, 1.0, np.inf],
        "mixed": [1, "one"],
    }
    X = pd.DataFrame({k: pd.Series((v * 30)[:60], dtype=object) for k, v in columns.items()})
    for classes in (["1", "2"], [1, 2], [False, True], [1.0, 2.0]):
        model = lt.MixtureClassifier(1, families.Categorical(), **QUICK)
        loaded = reloaded(model.fit(X, rng.choice(classes, 60)))
        assert repr(loaded.mixture_.categories_) == repr(model.mixture_.categories_)
        assert_array_equal(loaded.predict(X), model.predict(X), strict=True)


@pytest.mark.parametrize("form", [pd.DataFrame, pl.DataFrame, lambda t: pd.DataFrame(t).to_numpy()])
def test_samples_come_in_the_kind_of_table_that_was_fitted(form, reloaded):
    X = form(cases.make_table()[["x", "kind"]].to_dict("list"))
    assert type(reloaded(lt.Mixture(2, **QUICK).fit(X)).sample(3)[0]) is type(X)


def test_a_model_from_pandas_works_without_pandas(monkeypatch):
    monkeypatch.setitem(sys.modules, "pandas", None)
    model = lt.load(cases.FOLDER / "Mixture.json")
    rows, components = model.sample(50, random_state=0)
    assert isinstance(rows, pl.DataFrame)
    assert_array_equal(model.predict(rows[:, ::-1]), components)


# Files from earlier releases, and from other programs


def test_every_estimator_and_family_has_a_stored_model():
    classes = [getattr(lt, name) for name in dir(lt) if name[0].isupper()]
    estimators = {kind.__name__ for kind in classes if issubclass(kind, BaseEstimator)}
    assert {stored(name)["estimator"] for name in cases.CASES} == estimators
    blocks = stored("Mixture")["parameters"]["blocks"]
    assert {block["family"] for block in blocks} == set(families.__all__) - {"Family"}


@pytest.mark.parametrize("name", sorted(file.stem for file in cases.FOLDER.glob("*.json")))
def test_a_stored_model_gives_its_stored_answers(name):
    found = cases.answers(lt.load(cases.FOLDER / f"{name}.json"), stored_rows(name))
    expected = stored(name, "expected")
    for method in expected.keys() - {"columns", "rows"}:
        answers = (pd.DataFrame(own) for own in (cases.plain(found[method]), expected[method]))
        assert_frame_equal(*answers, rtol=1e-9, atol=1e-12)


def test_the_file_alone_gives_the_densities():
    saved, row = stored("Mixture"), stored_rows("Mixture").iloc[2]
    categories = {column["name"]: column.get("categories") for column in saved["columns"]}

    def categorical(p, x):
        codes = [categories[name].index(value) for name, value in x.items()]
        return np.prod(
            [shares[code] for shares, code in zip(p["probabilities"], codes, strict=True)]
        )

    densities = {
        "Gaussian": lambda p, x: stats.multivariate_normal.pdf(
            x[["x", "y"]], p["means"], p["covariances"]
        ),
        "StudentT": lambda p, x: stats.multivariate_t.pdf(
            x, p["means"], p["covariances"], p["df"][0]
        ),
        "Poisson": lambda p, x: stats.poisson.pmf(list(x), p["rates"]),
        "Binomial": lambda p, x: stats.binom.pmf(list(x), 10, p["probabilities"]),
        "Bernoulli": lambda p, x: stats.bernoulli.pmf(list(x), p["probabilities"]),
        "Categorical": categorical,
        "Exponential": lambda p, x: stats.expon.pdf(list(x), scale=1 / p["rates"][0]),
        "Gamma": lambda p, x: stats.gamma.pdf(list(x), p["shapes"], scale=1 / p["rates"][0]),
        "Multinomial": lambda p, x: stats.multinomial.pmf(list(x), 20, p["probabilities"]),
        "Regression": lambda p, x: stats.norm.pdf(
            x["effect"], np.dot(p["coefficients"], [1, x["dose"]]), p["sigmas"]
        ),
    }
    joint = np.array(saved["parameters"]["weights"])
    for k in range(2):
        for block in saved["parameters"]["blocks"]:
            own = {key: values[k] for key, values in block["parameters"].items()}
            joint[k] *= np.prod(densities[block["family"]](own, row[block["columns"]]))
    assert_allclose(np.log(joint.sum()), stored("Mixture", "expected")["score_samples"][2])


# What is left out


def test_no_training_row_is_in_the_file(rng, path):
    sizes = []
    for n in (201, 5001):
        X = pd.DataFrame(rng.normal(size=(n, 3)), columns=["a", "b", "c"])
        X["name"] = [f"person {i}" for i in range(n)]
        lt.save(lt.EMImputer(1, {("a", "b"): families.Regression("b")}).fit(X), path)
        numbers = []
        json.loads(path.read_bytes(), parse_float=lambda text: numbers.append(float(text)))  # noqa: B023
        assert X.isin(numbers).sum().tolist() == [1, 1, 1, 0]  # each column's median
        assert "person" not in path.read_text()
        sizes.append(path.stat().st_size)
    assert sizes[1] < sizes[0] + 100


def test_per_row_attributes_say_that_they_are_gone(reloaded):
    loaded = reloaded(fit("MixtureClassifier")[0])
    for gone in (loaded.transduction_, loaded.mixture_.labels_):
        for use in (np.asarray, list, lambda own: own == 0, lambda own: own.max()):
            with pytest.raises((ValueError, AttributeError), match="no access to its rows"):
                use(gone)


def test_cluster_sizes_are_kept(reloaded):
    model = fit("KMeans")[0]
    assert_array_equal(reloaded(model).counts_, np.bincount(model.labels_))


@pytest.mark.parametrize("name", ["KMeans", "Mixture", "GaussianHMM"])
def test_a_loaded_model_can_be_plotted(name):
    axes = lt.plot.convergence(lt.load(cases.FOLDER / f"{name}.json"), ax=Figure().subplots())
    assert len(axes.lines[0].get_xdata()) == len(stored(name)["fit"]["history"])


def test_a_loaded_imputer_is_as_unsure_of_its_parameters(rng, reloaded):
    X = rng.normal(size=(60, 2))
    X[30:, 1] = np.nan
    model = lt.EMImputer(1, covariance_type="diag").fit(X)
    loaded, blank = reloaded(model), np.tile([0, np.nan], (3000, 1))
    # Over many holes, the mean of an imputation varies as the parameter does: 1 / sqrt(30).
    means = [table[:, 1].mean() for table in loaded.draw(blank, 120, random_state=0)]
    assert np.std(means) == pytest.approx(X[:30, 1].std() / 30**0.5, rel=0.2)
    assert np.mean(means) == pytest.approx(X[:30, 1].mean(), abs=0.06)
    assert_array_equal(loaded.draw(X, 2, random_state=3), loaded.draw(X, 2, random_state=3))
    assert_allclose(*(own.intervals(X[-2:], random_state=0) for own in (model, loaded)), atol=0.4)
    assert_array_equal(loaded.uncertainty(X), model.uncertainty(X))


def test_generators_and_functions_are_not_saved(iris, reloaded):
    model = lt.KMeans(
        2, init=lambda X, k, random_state: X[:k], random_state=np.random.default_rng()
    )
    with pytest.warns(UserWarning, match="init is a function"):
        loaded = reloaded(model.fit(iris))
    assert (loaded.init, loaded.random_state) == ("k-means++", None)
    assert_same_answers(model, loaded, iris)
