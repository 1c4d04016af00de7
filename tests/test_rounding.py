"""A recorded value earns no more than its interval's probability."""

import numpy as np
import oracles
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import adjusted_rand_score
from subjects import GAUSSIAN, STATES, each, fit

import latentia as lt
from latentia import families
from latentia.families.structures import CODES

LEVELS = np.arange(600) // 20 % 3


def meter(rng):
    """Exactly 0 when it is off, and about 120 or 900 when it is on."""
    return rng.normal(np.take([0, 120, 900], LEVELS), np.take([0, 8, 40], LEVELS)).round()[:, None]


@each(GAUSSIAN)
def test_a_group_at_one_exact_value_is_a_sound_component(subject, rng):
    fitted = fit(subject, meter(rng), 3, LEVELS)
    assert not fitted.said
    assert adjusted_rand_score(LEVELS, fitted.labels) == 1


@pytest.mark.parametrize("step", [1e-3, 0.1, 1, 250])
@pytest.mark.parametrize("prior", ["auto", 0])
def test_a_point_mass_is_half_a_step_wide(step, prior, rng):
    model = lt.GaussianMixture(3, prior=prior, random_state=0).fit(7 + step * meter(rng))
    assert model.covariances_[0, 0, 0] ** 0.5 == pytest.approx(step / 2)
    grid = 7 + step * np.arange(-10, 1300)[:, None]
    assert step * np.exp(model.score_samples(grid)).sum() == pytest.approx(1, abs=0.006)


@pytest.mark.parametrize("kind", CODES)
def test_every_structure_stays_above_the_floor_and_climbs(kind, rng):
    X = np.column_stack([rng.normal(4 * STATES, 2 * STATES), rng.normal(size=300) * 0.7]).round()
    model = lt.GaussianMixture(3, covariance_type=kind, prior=0, n_init=2, random_state=0)
    model.set_params(accelerate=False, tol=1e-6).fit(X)
    assert np.linalg.eigvalsh(model.covariances_).min() > 0.25 - 1e-9
    assert np.diff(model.history_).min(initial=0) > -1e-8


@pytest.mark.parametrize("deviation", [0.7, 1.8, 6])
@pytest.mark.parametrize("estimator", [lt.GaussianMixture, lt.GaussianHMM])
def test_rounding_invents_no_clusters(estimator, deviation, rng):
    X = rng.normal(68, deviation, (900, 1)).round()
    assert lt.select(estimator(random_state=0), X, range(1, 6)).n_components == 1


def test_rare_finer_values_do_not_shrink_the_step(rng):
    X = rng.normal(68, 1.8, (900, 1)).round()
    X[:12, 0] += rng.random(12).round(2)
    assert lt.select(lt.GaussianMixture(random_state=0), X, range(1, 6)).n_components == 1


@pytest.mark.parametrize("family", [families.Gamma(), families.StudentT()], ids=repr)
def test_other_families_have_the_same_bound(family, rng):
    X = 5 + meter(rng)
    model = lt.Mixture(3, family, random_state=0).fit(X)
    assert model.converged_
    assert np.exp(model.score_samples(np.array([[5.0]]))) < 1 / 3


def test_one_gaussian_has_the_sample_covariance(rng):
    X = (rng.normal(size=(200, 2)) * [0.3, 3]).round()
    model = lt.GaussianMixture().fit(X)
    assert_allclose(model.covariances_[0], np.cov(X.T, bias=True))


def test_criteria_never_rest_on_a_spike(rng):
    X = meter(rng)
    spike = lt.GaussianMixture(3, tol=0, max_iter=20, means_init=[[0], [120], [900]])
    with pytest.warns(UserWarning, match="did not converge"):
        spike.fit(X)
    bounded = lt.GaussianMixture(3, random_state=0).fit(X)
    assert spike.log_likelihood_ > bounded.log_likelihood_ + 1000
    for name in ("bic", "aic", "icl"):
        assert getattr(spike, name)(X) == pytest.approx(getattr(bounded, name)(X))


def test_a_loop_over_bic_finds_two_groups_in_iris(iris):
    sizes = np.arange(1, 9)
    scores = [lt.GaussianMixture(k, random_state=0).fit(iris).bic(iris) for k in sizes]
    assert sizes[np.argmin(scores)] == 2


@pytest.mark.filterwarnings("ignore:The best number")
def test_a_large_group_on_a_coarse_column_is_not_rejected(rng):
    X, states = oracles.blobs(rng, 30_000, 2, 2, gap=9)
    X = np.column_stack([X, np.where(states, 1, rng.integers(1, 6, len(X)))])
    best = lt.select(lt.GaussianMixture(random_state=0), X, [1, 2, 3], "full")
    assert set(best.selection_["status"]) == {"converged"}
    assert not set(best.labels_[states == 0]) & {np.bincount(best.labels_[states == 1]).argmax()}
