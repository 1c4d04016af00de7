"""The variational mixture, against closed forms, scikit-learn, and its own hard cases."""

import inspect

import numpy as np
import oracles
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import integrate, stats
from scipy.special import betaln, gammaln, multigammaln
from sklearn import mixture
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.estimator_checks import parametrize_with_checks

import latentia as lt

WEIGHTS = ["dirichlet_process", "dirichlet_distribution"]
unfinished = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def bayes(k=4, kind="full", seed=0, **arguments):
    return lt.BayesianGaussianMixture(k, covariance_type=kind, random_state=seed, **arguments)


def priors(kind, d):
    scatter = {"diag": np.arange(1.0, d + 1), "spherical": 1.7}.get(kind, np.eye(d) + 0.4)
    return {
        "mean_prior": np.linspace(-1, 2, d),
        "mean_precision_prior": 0.3,
        "degrees_of_freedom_prior": d + 1.5,
        "covariance_prior": scatter,
    }


@pytest.fixture
def Y(rng):
    return (rng.normal(size=300) + 6 * (np.arange(300) // 25 % 3 == 0))[:, None]


def evidence(groups, model):
    """The closed-form log marginal likelihood of groups of rows that share one covariance."""
    beta, dof = model.mean_precision_prior_, model.degrees_of_freedom_prior_
    n, d = np.vstack(groups).shape
    total, scatter = -n * d / 2 * np.log(np.pi), 0
    for X in groups:
        centred, offset = X - X.mean(axis=0), X.mean(axis=0) - model.mean_prior_
        scatter += centred.T @ centred + np.outer(offset, offset) * beta * len(X) / (beta + len(X))
        total += d / 2 * np.log(beta / (beta + len(X)))

    def normaliser(dof, scatter):
        kind = model.covariance_type
        if kind == "diag":
            return d * gammaln(dof / 2) - dof / 2 * np.log(scatter.diagonal()).sum()
        if kind == "spherical":
            return gammaln(d * dof / 2) - d * dof / 2 * np.log(scatter.trace())
        return multigammaln(dof / 2, d) - dof / 2 * np.linalg.slogdet(scatter)[1]

    prior = model.covariance_prior_
    prior = prior if np.ndim(prior) == 2 else prior * np.eye(d)
    return total + normaliser(dof + n, prior + scatter) - normaliser(dof, prior)


@pytest.mark.parametrize("given", [True, False])
@pytest.mark.parametrize("weights", WEIGHTS)
@pytest.mark.parametrize("kind", oracles.TYPES)
def test_one_component_gives_the_evidence_and_its_predictive(rng, kind, weights, given):
    X = oracles.blobs(rng, 41, 3, 2)[0]
    chosen = priors(kind, 3) if given else {}
    model = bayes(1, kind, weight_concentration_prior_type=weights, **chosen).fit(X[1:])
    assert model.lower_bound_ == pytest.approx(evidence([X[1:]], model), abs=1e-9)
    assert model.score(X[:1]) == pytest.approx(evidence([X], model) - model.lower_bound_, abs=1e-9)


@pytest.mark.parametrize("weights", WEIGHTS)
@pytest.mark.parametrize("kind", oracles.TYPES)
def test_known_labels_give_the_joint_evidence(rng, kind, weights):
    X, states = oracles.blobs(rng, 50, 2, 3, gap=2)
    model = bayes(3, kind, weight_concentration_prior_type=weights, **priors(kind, 2))
    model.set_params(weight_concentration_prior=0.7).fit(X, labels=states)
    groups, sizes = [X[states == k] for k in range(3)], np.bincount(states)
    if weights == "dirichlet_process":
        expected = (betaln(1 + sizes, 0.7 + 50 - sizes.cumsum()) - betaln(1, 0.7)).sum()
    else:
        expected = (gammaln(0.7 + sizes) - gammaln(0.7)).sum() + gammaln(2.1) - gammaln(52.1)
    sharing = [groups] if kind == "tied" else [[group] for group in groups]
    expected += sum(evidence(shared, model) for shared in sharing)
    assert model.lower_bound_ == pytest.approx(expected, abs=1e-9)


@unfinished
@pytest.mark.parametrize("accelerate", [False, True])
@pytest.mark.parametrize("weights", WEIGHTS)
@pytest.mark.parametrize("kind", oracles.TYPES)
def test_the_bound_never_falls(rng, kind, weights, accelerate):
    X, states = oracles.blobs(rng, 200, 3, 3, gap=3)
    X, labels = oracles.punch(rng, X, 0.2), np.where(rng.random(200) < 0.1, states % 2, -1)
    model = bayes(6, kind, weight_concentration_prior_type=weights, accelerate=accelerate)
    model.set_params(tol=0, max_iter=40).fit(X, sample_weight=rng.random(200), labels=labels)
    assert np.diff(model.history_).min() > -1e-9
    assert model.history_[-1] == model.lower_bound_ > model.history_[0] + 1


@unfinished
@pytest.mark.parametrize(("weights", "reg_covar"), [(WEIGHTS[0], 0), (WEIGHTS[1], 0.1)])
def test_each_iterate_equals_scikit_learns(rng, weights, reg_covar):
    X = oracles.blobs(rng, 300, 3, 3, gap=3)[0]
    start = np.digitize(X[:, 0], [-0.5, 0.5, 3])

    class Started(mixture.BayesianGaussianMixture):
        def _initialize_parameters(self, X, *_, **__):
            self._initialize(X, np.eye(4)[start])

    for iterations, chosen in [(1, priors("full", 3)), (12, {"covariance_prior": np.cov(X.T)})]:
        shared = {"tol": 0, "max_iter": iterations, "reg_covar": reg_covar, "n_components": 4}
        shared |= chosen | {"weight_concentration_prior_type": weights}
        theirs = Started(**shared).fit(X)
        ours = lt.BayesianGaussianMixture(accelerate=False, **shared).fit(X, init_labels=start)
        public = {name for name in vars(theirs) if name.endswith("_") and name[0] != "_"}
        for name in public - {"lower_bound_", "lower_bounds_"}:  # theirs lack the constants
            assert_allclose(getattr(ours, name), getattr(theirs, name), atol=1e-9, err_msg=name)
        assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-9)
    assert set(inspect.signature(Started).parameters) <= set(ours.get_params())


@unfinished
@pytest.mark.filterwarnings("ignore::latentia.DataWarning")
@parametrize_with_checks([lt.BayesianGaussianMixture(2)])
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("kind", oracles.TYPES)
def test_scores_are_a_density_whose_margins_score_holes(rng, kind):
    model = bayes(3, kind).fit(oracles.blobs(rng, 40, 2, 2)[0])
    angles, weights = np.polynomial.legendre.leggauss(200)
    points = 2 + 4 * np.tan(angles * np.pi / 2)
    weights = weights * 2 * np.pi / np.cos(angles * np.pi / 2) ** 2

    def integral(first):
        rows = np.column_stack([np.full(len(points), first), points])
        return weights @ np.exp(model.score_samples(rows))

    assert integral(np.nan) == pytest.approx(1, abs=1e-6)
    assert integral(1.3) == pytest.approx(np.exp(model.score([[1.3, np.nan]])), rel=1e-6)


def test_the_predictive_is_a_mixture_of_t_distributions(Y):
    model = bayes(3).fit(Y)
    scales = np.sqrt(model.covariances_.ravel() * (1 + 1 / model.mean_precision_))
    densities = stats.t.pdf(Y, model.degrees_of_freedom_, model.means_.ravel(), scales)
    assert_allclose(model.score_samples(Y), np.log(densities @ model.weights_))
    assert model.log_likelihood_ == pytest.approx(model.score_samples(Y).sum())
    assert_array_equal(model.labels_, model.predict(Y))


def test_a_missing_cell_keeps_the_bound_just_below_the_evidence(rng):
    X = oracles.blobs(rng, 30, 2, 1)[0]
    X[0, 1] = np.nan
    model = bayes(1, **priors("full", 2)).fit(X)

    def ratio(value):
        return np.exp(evidence([np.nan_to_num(X, nan=value)], model) - model.lower_bound_)

    assert 1 < integrate.quad(ratio, -15, 15)[0] < 1.1
    filled = oracles.conditional(X[0], model.means_[0], model.covariances_[0])[0]
    assert_allclose(model.impute(X)[0], filled)


@pytest.mark.parametrize(
    ("kind", "weights"), [("full", WEIGHTS[0]), ("full", WEIGHTS[1]), ("tied", WEIGHTS[0])]
)
def test_surplus_components_empty_and_seeds_agree(rng, kind, weights):
    states = rng.choice(3, 300, p=[0.5, 0.3, 0.2])
    X = rng.normal(size=(300, 2)) + np.array([[0, 0], [6, 0], [0, 6]])[states]
    first, second = (
        bayes(8, kind, seed, weight_concentration_prior_type=weights).fit(X) for seed in (0, 1)
    )
    assert first.n_active_components_ == 3
    assert (first.labels_ == states).mean() > 0.98
    assert_allclose(first.means_, second.means_, atol=1e-3)
    assert "Components in use: 3 of 8" in first.summary()


def test_a_large_table_keeps_a_small_distant_cluster_and_nothing_else(rng):
    X = rng.normal(size=(40_000, 2)) + 5 * (np.arange(40_000) % 3 == 0)[:, None]
    X[100:112] += 60
    model = bayes(6).fit(X)
    assert model.n_active_components_ == 3
    assert_array_equal(np.flatnonzero(model.labels_ == 2), np.arange(100, 112))


def test_labels_name_the_first_components_and_a_new_class_is_found(rng):
    X, states = oracles.blobs(rng, 240, 2, 3, gap=9)
    labels = np.where(np.arange(240) < 30, np.array(["b", None, "a"])[states], None)
    model = bayes(5).fit(X, labels=labels)
    assert list(model.classes_) == ["a", "b"]
    assert_array_equal(model.labels_, np.array([1, 2, 0])[states])


def test_the_prior_does_not_blur_a_tight_cluster_beside_a_wide_one(rng):
    X = np.vstack([rng.normal(size=(250, 2)) * 1e-4, rng.normal(size=(150, 2)) * 0.05 + 1])
    widths = bayes(3).fit(X).covariances_[:2].diagonal(axis1=1, axis2=2) ** 0.5
    assert_allclose(widths, [[1e-4] * 2, [0.05] * 2], rtol=0.15)


def test_redundant_columns_decide_nothing(rng):
    plain = pd.DataFrame(oracles.blobs(rng, 150, 2, 2)[0], columns=["a", "b"])
    padded = plain.assign(one=7.3, twice=2 * plain.b)
    with pytest.warns(lt.DataWarning, match="'one' is constant.*'twice' is a linear"):
        model = bayes(3).fit(padded)
    assert model.lower_bound_ == pytest.approx(bayes(3).fit(plain).lower_bound_)
    assert model.covariance_prior_.shape == (4, 4)
    assert_array_equal(model.predict(padded.iloc[:, ::-1]), model.labels_)


def test_a_coarse_grid_makes_no_spikes(Y):
    model = bayes(11).fit(Y.round())
    assert model.n_active_components_ == 2
    assert model.converged_


def test_a_rare_indicator_does_not_merge_the_clusters(Y):
    model = bayes().fit(np.column_stack([Y, np.arange(300) == 17]))
    assert_allclose(model.means_[:2, 0], [0, 6], atol=0.3)


def test_a_number_of_starts_runs_that_many(Y):
    assert bayes(4, n_init=5, init_params="kmeans").fit(Y).n_starts_ == 5


def test_fractional_weights_are_relative(Y):
    small = bayes(3).fit(Y, None, np.full(len(Y), 1e-3))
    assert small.lower_bound_ == pytest.approx(bayes(3).fit(Y).lower_bound_)


def test_a_warm_start_continues(Y):
    with pytest.warns(ConvergenceWarning, match="did not converge"):
        model = bayes(2, max_iter=1, n_init=1, warm_start=True).fit(Y)
    assert not model.converged_
    before = model.lower_bound_
    assert model.set_params(max_iter=100).fit(Y).history_[0] >= before
    assert model.lower_bound_ == pytest.approx(bayes(2).fit(Y).lower_bound_)
    with pytest.raises(ValueError, match="warm_start needs the same"):
        model.set_params(n_components=3).fit(Y)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"mean_prior": [0, 1, 2]}, r"mean_prior must have shape \(2,\)"),
        ({"covariance_prior": [[1, 2], [2, 1]]}, "covariance_prior must be symmetric and positive"),
        ({"covariance_prior": [1, -1], "kind": "diag"}, "covariance_prior must be positive"),
        ({"covariance_prior": [1, 1], "kind": "spherical"}, "covariance_prior must have shape"),
        ({"degrees_of_freedom_prior": 1}, "degrees_of_freedom_prior must be above 1"),
    ],
)
def test_bad_arguments_are_named(rng, arguments, message):
    with pytest.raises(ValueError, match=message):
        bayes(**arguments).fit(rng.normal(size=(20, 2)))
