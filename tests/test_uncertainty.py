"""Standard errors, against published values and numerical Hessians of SciPy's likelihoods."""

import pickle

import numpy as np
import pandas as pd
import pytest
from hessians import (
    agree,
    blobs,
    errors_of,
    mixed,
    normal,
    numerical,
)
from numpy.testing import assert_allclose
from scipy import stats
from scipy.linalg import expm

import latentia as lt
from latentia import families
from latentia.engine import trees
from latentia.families.structures import CODES

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


@pytest.fixture
def faithful(reference):
    X = reference("faithful_waiting_k2")[2]
    return lt.GaussianMixture(2, random_state=0).fit(X), X


def test_faithful(reference, faithful):
    expected = reference("faithful_waiting_k2")[0]["standard_errors"]
    errors = faithful[0].standard_errors(faithful[1])
    agree([errors.weights_[0], errors.means], expected["observed_information"][:3], 1e-3)
    agree(errors["covariances"], expected["observed_information_of_variances"], 1e-3)
    published = np.array(expected["covariance_matrix"])[:3, :3]
    assert_allclose(errors.covariance[np.ix_([0, 2, 3], [0, 2, 3])], published, rtol=2e-3)
    assert errors["means_"] is errors.means_
    assert list(errors) == ["weights", "means", "covariances"]
    assert errors.passes <= 2 * 5 + 4


def test_death_notices_by_weight_and_by_row(reference):
    case, table, X = reference("death_notices_poisson_k2")
    days = table.iloc[:, 1].to_numpy()
    model = lt.Mixture(2, families.Poisson(), random_state=0).fit(X, sample_weight=days)
    errors = model.standard_errors(X, days)
    agree([errors.weights_[0], errors.params_.rates], case["standard_errors"])
    repeated = model.standard_errors(X.loc[X.index.repeat(days)])
    agree(dict(repeated), trees.flatten(dict(errors)), 1e-4)


@pytest.mark.parametrize("code", CODES)
def test_structures(rng, code):
    X = blobs(rng, 150, d=3)[0]
    model = lt.GaussianMixture(2, covariance_type=code, n_init=2, random_state=0).fit(X)
    values, axes = np.linalg.eigh(model.covariances_)
    if code[2] != "V":
        axes = np.array([axes[0] if code[2] == "E" else np.eye(3)] * 2)
        values = (axes.mT @ model.covariances_ @ axes).diagonal(axis1=1, axis2=2)

    def build(offset):
        numbers = iter(offset)

        def take(letter, size):
            copies = [[next(numbers) for _ in range(size)] for _ in range("IEV".index(letter))]
            return np.zeros((2, size)) + (copies or 0)

        volume, shape, angles = map(take, code, (1, 2, 3))
        variances = values * np.exp(volume + np.column_stack([shape, -shape.sum(axis=1)]))
        turned = axes @ [expm(np.cross(np.eye(3), angle)) for angle in angles]
        weights = model.weights_ + np.array([0.2, -0.2]) * next(numbers)
        return weights, model.means_ + take("V", 3), turned * variances[:, None] @ turned.mT

    expected = numerical(lambda w, *own: mixed(normal(X, *own), w), build, model.n_parameters_)
    agree(dict(model.standard_errors(X)), expected, 5e-3)


@pytest.mark.parametrize("kind", ["spherical", "diag", "tied"])
def test_shapes_are_those_of_the_attributes(iris, kind):
    model = lt.GaussianMixture(3, covariance_type=kind, n_init=2, random_state=0).fit(iris)
    errors = model.standard_errors(iris)
    assert errors.covariances_.shape == model.covariances_.shape
    assert len(errors.table()) == model.n_parameters_ + 1


def test_holes_labels_and_noise_together(rng):
    X, states = blobs(rng, holes=0.1)
    X[:25], labels = rng.uniform(-12, 15, (25, 2)), np.where(np.arange(240) > 200, states, -1)
    model = lt.GaussianMixture(2, noise=True, random_state=0).fit(X, labels=labels)
    flat = ~np.isnan(X) @ -np.log(np.nanmax(X, axis=0) - np.nanmin(X, axis=0))
    forbidden = (labels[:, None] >= 0) & (labels[:, None] != np.arange(3))

    def log_likelihood(weights, *own):
        return mixed(np.where(forbidden, -np.inf, np.c_[normal(X, *own), flat]), weights)

    fitted = np.append(model.weights_, model.noise_weight_), model.means_, model.covariances_
    agree(dict(model.standard_errors(X, labels=labels)), errors_of(log_likelihood, fitted, "sfm"))


@pytest.mark.parametrize(
    ("name", "kinds"), [("weights", "hfm"), ("means", "shm"), ("covariances", "sfh")]
)
def test_fixed_parameters(rng, name, kinds):
    X, given = blobs(rng)[0], {"weights_init": [0.5, 0.5], "means_init": [[0, 0], [3, 3]]}
    model = lt.GaussianMixture(2, fixed=name, precisions_init=[np.eye(2)] * 2, **given).fit(X)
    fitted = model.weights_, model.means_, model.covariances_
    errors = model.standard_errors(X)
    agree(dict(errors), errors_of(lambda w, *own: mixed(normal(X, *own), w), fitted, kinds))
    assert not errors[name].any()
    assert not errors.boundary
    assert_allclose(errors.intervals()[0][name], errors.estimates[name])


def test_redundant_columns_follow_the_others(rng):
    X = blobs(rng)[0]
    wide = np.column_stack([X, 3 * X[:, 0] + 1, np.ones(len(X))])
    with pytest.warns(UserWarning, match="Left out"):
        errors = lt.GaussianMixture(2, random_state=0).fit(wide).standard_errors(wide)
    plain = lt.GaussianMixture(2, random_state=0).fit(X).standard_errors(X)
    agree(errors.means_, np.column_stack([plain.means_, 3 * plain.means_[:, 0], [0, 0]]).ravel())
    agree(errors.covariances_[:, 2, 2], 9 * plain.covariances_[:, 0, 0])


@pytest.mark.parametrize("kind", ["full", "diag", "VEE"])
def test_units_and_origin_do_not_matter(rng, kind):
    X, units = blobs(rng)[0], np.array([1e-7, 1e6])
    plain, scaled = (
        lt.GaussianMixture(2, covariance_type=kind, random_state=0).fit(Y).standard_errors(Y)
        for Y in (X, (X + 1e7) * units)
    )
    agree([scaled.weights_, scaled.means_ / units], trees.flatten([plain.weights_, plain.means_]))


def test_fractional_weights_only_say_how_rows_compare(rng):
    X, weights = blobs(rng)[0], rng.uniform(0.5, 2, 240)
    model = lt.GaussianMixture(2, random_state=0).fit(X, sample_weight=weights)
    errors = [model.standard_errors(X, weights * factor) for factor in (1e-6, 1e6 + 0.1)]
    agree(dict(errors[0]), trees.flatten(dict(errors[1])))
    even = lt.GaussianMixture(2, random_state=0).fit(X)
    agree(
        dict(even.standard_errors(X, np.full(240, 0.01))),
        trees.flatten(dict(even.standard_errors(X))),
    )


def test_probabilities_of_zero_are_named_and_held(reference):
    X = reference("carcinoma_lca_k2")[2]
    model = lt.Mixture(2, prior=0, random_state=0).fit(X)
    errors, chances = model.standard_errors(X), model.params_.probabilities[..., 1]
    inside = (chances > 1e-6) & (chances < 1 - 1e-6)
    assert np.array_equal(np.isfinite(errors.params_.probabilities[..., 1]), inside)
    assert len(errors.boundary) == 10
    assert "probabilities[0, C, 1]" in errors.boundary

    def log_likelihood(weights, free):
        own = chances.round()
        own[inside] = free
        return mixed(stats.bernoulli.logpmf(X.to_numpy()[:, None], own).sum(axis=-1), weights)

    expected = errors_of(log_likelihood, (model.weights_, chances[inside]), "sc")
    agree([errors.weights_, errors.params_.probabilities[..., 1][inside]], expected)
    lower, upper = (own.params_.probabilities[..., 1][inside] for own in errors.intervals(0.999))
    assert ((lower > 0) & (lower < chances[inside]) & (chances[inside] < upper) & (upper < 1)).all()


@pytest.mark.parametrize("kind", ["diag", "full"])
def test_a_variance_on_its_floor(rng, kind):
    X, labels = blobs(rng)
    X[labels == 1, 1] = 2.0
    model = lt.GaussianMixture(2, covariance_type=kind).fit(X, labels=labels)
    errors, n = model.standard_errors(X, labels=labels), np.bincount(labels)
    variances = errors.covariances_ if kind == "diag" else errors.covariances_.diagonal(0, 1, 2)
    assert np.isnan(variances[1, 1])
    assert np.isfinite(variances[1, 0]) == (kind == "diag")
    agree(variances[0], X[labels == 0].var(axis=0) * np.sqrt(2 / n[0]))
    agree(errors.means_[1, 0], X[labels == 1, 0].std() / np.sqrt(n[1]))


def test_a_rate_of_zero_and_a_capped_df(rng):
    z = np.arange(300) % 2
    X = pd.DataFrame({"n": z * rng.poisson(4, 300), "x": rng.uniform(size=300) + 3 * z})
    family = {"n": families.Poisson(), "x": families.StudentT()}
    errors = lt.Mixture(2, family, prior=0, n_init=1, random_state=0).fit(X).standard_errors(X)
    assert errors.boundary == ["rates[0, n]", "df[0, x]", "df[1, x]"]
    agree(errors.params[("n",)].rates[1], np.sqrt(X.n[z == 1].mean() / 150))


def test_what_the_data_do_not_determine(rng):
    X = rng.binomial(1, [0.25, 0.3] + 0.4 * (rng.random((500, 1)) < 0.5))
    errors = lt.Mixture(2, families.Bernoulli(), n_init=1, random_state=0).fit(X).standard_errors(X)
    assert np.isinf(errors.weights_).all()
    assert "weights[0]" in errors.undetermined


def test_an_empty_component(rng):
    X = rng.normal(size=(200, 1))
    model = lt.GaussianMixture.from_parameters([1, 0], [X.mean(0), [50]], [[[X.var()]], [[1]]])
    errors = model.standard_errors(X)
    assert errors.boundary == ["weights[0]", "weights[1]"]
    assert np.isinf(errors.means_[1, 0])
    agree(errors.means_[0], X.std() / np.sqrt(200))


def test_refusals(faithful, rng):
    model, X = faithful
    for rows in (X + 3, X[:100]):
        with pytest.raises(ValueError, match=r"not a maximum.*rows, weights and labels of the fit"):
            model.standard_errors(rows)
    with pytest.raises(ValueError, match="level must be"):
        model.standard_errors(X).intervals(95)
    for variational in (lt.BayesianGaussianMixture(2), lt.VariationalGaussianHMM(2)):
        with pytest.raises(TypeError, match="fits a posterior"):
            variational.set_params(n_init=1).fit(X).standard_errors(X)
    wide = rng.normal(size=(200, 70))
    with pytest.raises(ValueError, match="2,555 parameters"):
        lt.GaussianMixture().fit(wide).standard_errors(wide)


def test_summary_shows_errors_but_never_stale_ones(faithful):
    model, X = faithful
    assert "Standard errors" not in model.summary()
    assert "0.700" in model.summary(X)
    assert pickle.loads(pickle.dumps(model)).summary() == model.summary(X)
    assert "Standard errors" not in model.fit(X).summary()
    model.standard_errors(X)
    model.means_[0] += 1
    assert "Standard errors" not in model.summary()


def test_no_rows_are_kept(faithful):
    model, X = faithful
    before = len(pickle.dumps(model))
    model.standard_errors(pd.concat([X] * 50))
    assert len(pickle.dumps(model)) < before + 3000


def test_a_loaded_model_has_the_same_errors(penguins, tmp_path):
    model = lt.Mixture(2, n_init=1, random_state=0).fit(penguins)
    expected = model.standard_errors(penguins).table()
    lt.save(model, tmp_path / "model.json")
    found = lt.load(tmp_path / "model.json").standard_errors(penguins).table()
    assert_allclose(found["standard_error"], expected["standard_error"], rtol=1e-4)
