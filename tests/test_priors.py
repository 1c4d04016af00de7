"""Fits with a prior maximise the posterior that the manual describes."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, stats

import latentia as lt
from latentia import families
from latentia.families.structures import CODES


def test_a_gaussian_mixture_is_at_the_mode_of_scipys_posterior(iris):
    X, rows = iris[::5, :2], 8.0
    model = lt.GaussianMixture(2, prior=rows, tol=1e-13, random_state=0).fit(X)
    centre, scale = model._model.family.columns[:2]
    lower = np.tril_indices(2)

    def posterior(vector):
        weights, total, density = np.array([vector[0], 1 - vector[0]]), 0, 0
        for weight, own in zip(weights, vector[1:].reshape(2, 5), strict=True):
            root = np.zeros((2, 2))
            root[lower] = own[2:]
            covariance = root @ root.T
            density = density + weight * stats.multivariate_normal.pdf(X, own[:2], covariance)
            total += stats.invwishart.logpdf(covariance, rows - 4, np.diag(rows * scale**2 / 2))
            total += stats.multivariate_normal.logpdf(own[:2], centre, covariance * 100 / rows)
        return total + np.log(density).sum() + stats.dirichlet.logpdf(weights, [1 + rows] * 2)

    roots = np.linalg.cholesky(model.covariances_)[:, *lower]
    found = np.append(model.weights_[0], np.hstack([model.means_, roots]))
    assert_allclose(optimize.approx_fprime(found, posterior, 1e-8), 0, atol=1e-3)
    assert_allclose(model.log_likelihood_, model.score(X) * len(X))
    assert model.history_[-1] != pytest.approx(model.log_likelihood_)


@pytest.mark.parametrize("kind", CODES)
def test_the_posterior_rises_and_nothing_collapses(kind, rng):
    X = np.vstack([rng.normal(size=(12, 5)), np.ones((3, 5))])
    model = lt.GaussianMixture(3, covariance_type=kind, prior=1, n_init=2, accelerate=False)
    model.set_params(random_state=0, tol=1e-6).fit(X)
    assert model.converged_
    assert np.diff(model.history_).min(initial=0) > -1e-9


@pytest.mark.parametrize("kind", [lt.GaussianMixture, lt.Mixture, lt.HMM])
def test_the_prior_is_free_of_units(kind, iris, tmp_path):
    plain, moved = (
        kind(3, prior=2, random_state=0).fit(X) for X in (iris, iris * [1e-6, 1, 1e6, 3] + 5)
    )
    assert_array_equal(plain.labels_, moved.labels_)
    lt.save(plain, tmp_path / "model.json")
    model, params = lt.load(tmp_path / "model.json")._fitted()
    assert_allclose(model.log_prior(params), plain.history_[-1] - plain.log_likelihood_)


def test_closed_forms_for_one_component():
    table = pd.DataFrame({"yes": [1, 1, 1, 1], "kind": list("aaab"), "n": [1, 3, 3, 9]})
    family = {"yes": families.Bernoulli(), "kind": families.Categorical(), "n": families.Poisson()}
    found = lt.Mixture(1, family, prior=2).fit(table).params_
    assert_allclose(found["yes",].probabilities, [[5 / 6]])
    assert_allclose(found["kind",].probabilities, [[[4 / 6, 2 / 6]]])
    assert_allclose(found["n",].rates, [[(16 + 2 * 3) / 6]])


@pytest.mark.parametrize(
    "family",
    [
        families.Binomial(99),
        families.Multinomial(),
        families.Exponential(),
        families.Gamma(),
        families.StudentT(),
    ],
    ids=repr,
)
def test_other_families_climb_their_posterior(family, rng):
    X = np.ceil(rng.gamma(np.resize([[2, 9], [9, 2]], (40, 2))))
    model = lt.Mixture(2, family, prior=3, n_init=1, accelerate=False, tol=1e-7, random_state=0)
    assert np.diff(model.fit(X).history_).min() > -1e-9
    assert model.log_likelihood_ < lt.Mixture(2, family, random_state=0).fit(X).log_likelihood_


def test_a_family_without_a_prior_is_named(iris):
    with pytest.raises(ValueError, match="regression family has no prior"):
        lt.Mixture(2, families.Regression(0), prior=1).fit(iris)
