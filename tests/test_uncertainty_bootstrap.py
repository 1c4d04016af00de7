"""The bootstrap, the data that it draws, and the test for the number of components."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import latentia as lt
from latentia import families
from latentia.engine import trees
from latentia.estimators.uncertainty import likelihood_ratio_test
from latentia.models import resampling
from latentia.models.bootstrap import Refitter


def test_faithful_agrees_with_mclust(reference):
    case, _, X = reference("faithful_waiting_k2")
    model = lt.GaussianMixture(2, random_state=0).fit(X)
    errors = model.bootstrap(X, n_resamples=300)
    deviations = np.sqrt(errors.samples.covariances_).std(axis=0)
    found = trees.flatten([errors.weights_[0], errors.means_, deviations])
    assert_allclose(found, case["standard_errors"]["nonparametric_bootstrap"], rtol=0.15)
    assert_allclose(errors.intervals(0.8)[0].means, np.quantile(errors.samples.means, 0.1, axis=0))
    assert_allclose(np.sqrt(errors.covariance.diagonal()), errors.table()["standard_error"])
    assert "300 bootstrap fits" in str(errors)


@pytest.mark.parametrize("parametric", [False, True])
@pytest.mark.parametrize("scale", [1, 0.01])
def test_whole_weights_are_repeats_and_others_are_not(rng, parametric, scale):
    X, weights = np.arange(10.0)[:, None], np.bincount(rng.poisson(3, 400), minlength=10)[:10]
    model = lt.Mixture(1, families.Poisson()).fit(X, sample_weight=weights * scale)
    errors = model.bootstrap(
        X, weights * scale, n_resamples=100, parametric=parametric, random_state=0
    )
    if scale == 1:
        assert errors.params_.rates.item() == pytest.approx(np.sqrt(3 / 400), rel=0.25)
    else:  # ten rows of uneven weight
        shares, centre = weights / weights.sum(), model.params_.rates.item()
        squares = centre if parametric else (X[:, 0] - centre) ** 2
        assert 0.7 < errors.params_.rates.item() / np.sqrt(np.sum(shares**2 * squares)) < 2


@pytest.mark.parametrize("parametric", [False, True])
def test_sequences(rng, parametric):
    states = ((rng.random((40, 15)) < np.r_[0.5, [0.15] * 14]).cumsum(axis=1) % 2)[..., None]
    X = rng.poisson(2 + 6 * states)
    model = lt.PoissonHMM(2, random_state=0).fit(X)
    errors = model.bootstrap(X, n_resamples=80, parametric=parametric)
    expected = trees.flatten(dict(model.standard_errors(X)))
    assert_allclose(trees.flatten(dict(errors)), expected, rtol=0.35)


def test_one_sequence_is_simulated(reference):
    X = reference("earthquakes_poisson_hmm_k2")[2]
    model = lt.PoissonHMM(2, random_state=0).fit(X)
    errors, again = (model.bootstrap(X, n_resamples=15) for _ in range(2))
    assert errors.boundary == ["startprob[0]", "startprob[1]"]
    assert (errors.lambdas_ > 0.3).all()
    assert_array_equal(errors.samples.lambdas_, again.samples.lambdas_)
    with pytest.raises(ValueError, match="One sequence"):
        model.bootstrap(X, parametric=False)
    with pytest.raises(ValueError, match="not a maximum"):
        model.bootstrap(X + 5)


@pytest.mark.parametrize("estimator", [lt.GaussianMixture(3), lt.Mixture(3), lt.GMMHMM(3, 2)])
def test_switched_components_are_put_back(iris, estimator):
    model, params = estimator.set_params(n_init=2, random_state=0).fit(iris)._fitted()
    switched = model.permute(params, np.array([2, 0, 1]))
    if isinstance(estimator, lt.GMMHMM):
        switched = switched._replace(components=trees.take(switched.components, np.s_[:, ::-1]))
    aligned = Refitter(model, params, estimator._data(iris).batch).aligned(switched)
    assert_array_equal(trees.flatten(aligned), trees.flatten(params))


def test_simulated_data_keep_the_design(rng):
    X = np.column_stack([rng.normal(size=(90, 2)), rng.poisson(5, (90, 3))])
    X[rng.random(X.shape) < 0.05], labels = np.nan, np.repeat([0, 1, -1], 30)
    family = {(0, 1): families.Regression(1), (2, 3, 4): families.Multinomial()}
    model = lt.Mixture(2, family, random_state=0).fit(X, labels=labels)
    drawn = resampling.simulate(*model._fitted(), model._data(X, labels=labels).batch, rng)
    assert_array_equal(np.isnan(drawn.X), np.isnan(X))
    assert_array_equal(drawn.X[:, 0], X[:, 0])
    assert_array_equal(np.nansum(drawn.X[:, 2:], axis=1), np.nansum(X[:, 2:], axis=1))
    assert_array_equal(drawn.labels < 0, labels < 0)
    assert not (drawn.X[:, 1] == X[:, 1]).any()


def test_the_ratio_test_finds_two_components_in_faithful(reference):
    case, _, X = reference("faithful_waiting_k2")
    one = likelihood_ratio_test(lt.GaussianMixture(1, n_init=2), X, n_resamples=19, random_state=0)
    alone = -len(X) / 2 * (np.log(2 * np.pi * X.to_numpy().var()) + 1)
    assert one.statistic == pytest.approx(2 * (case["loglik"] - alone))
    assert one.p_value == 0.05
    assert 0.5 < one.statistics.mean() < 8
    two = likelihood_ratio_test(lt.GaussianMixture(2, n_init=1), X, n_resamples=9, random_state=0)
    assert two.p_value > 0.1
    assert (two.null, two.alternative) == (2, 3)


def test_the_ratio_test_for_states_and_for_weighted_rows(reference):
    X = reference("earthquakes_poisson_hmm_k2")[2]
    assert (
        likelihood_ratio_test(lt.PoissonHMM(1, n_init=2, random_state=0), X, n_resamples=9).p_value
        == 0.1
    )
    _, table, X = reference("death_notices_poisson_k2")
    model = lt.Mixture(1, families.Poisson(), n_init=1, random_state=0)
    found = likelihood_ratio_test(model, X, sample_weight=table.iloc[:, 1], n_resamples=9)
    assert found.p_value == 0.1
    assert not hasattr(model, "weights_")


def test_the_ratio_test_refuses(iris):
    with pytest.raises(ValueError, match="more than the estimator's 3"):
        likelihood_ratio_test(lt.GaussianMixture(3), iris, alternative=2)
    for other in (lt.KMeans(2), lt.BayesianGaussianMixture(2)):
        with pytest.raises(TypeError, match="maximum likelihoods"):
            likelihood_ratio_test(other, iris)
