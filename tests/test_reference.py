"""Results from independent software; see data/README.md."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from oracles import matrices

import latentia as lt
from latentia.families.structures import ALIASES, CODES


def check(model, case, rtol=1e-4):
    assert model.status_ == "converged"
    assert model.log_likelihood_ == pytest.approx(case["loglik"], abs=1e-6)
    assert model.n_parameters_ == case.get("n_parameters", model.n_parameters_)
    expected = case["parameters"]
    assert_allclose(model.weights_, expected["weights"], rtol=rtol)
    assert_allclose(model.means_, expected["means"], rtol=rtol)
    assert_allclose(matrices(model), expected["covariances"], rtol=rtol, atol=1e-5)


@pytest.mark.parametrize("name", ["faithful_full_k2", "faithful_waiting_k2"])
def test_faithful(reference, name):
    case, table, X = reference(name)
    check(lt.GaussianMixture(2).fit(X, init_labels=table.waiting >= 68), case)
    check(lt.GaussianMixture(2, random_state=0).fit(X), case)


@pytest.mark.parametrize("kind", [*ALIASES, *CODES])
def test_iris(reference, kind):
    case, table, X = reference(f"iris_{ALIASES.get(kind, kind)}")
    check(lt.GaussianMixture(3, covariance_type=kind).fit(X, init_labels=table.species), case)
    default = lt.GaussianMixture(3, covariance_type=kind, random_state=0).fit(X)
    assert default.log_likelihood_ > case["loglik"] - 1e-6


@pytest.mark.parametrize("code", ["VVV", "EEE"])
def test_iris_with_a_tenth_of_the_labels(reference, code):
    case, table, X = reference(f"iris_semi_supervised_{code}")
    model, labels = (
        lt.GaussianMixture(3, covariance_type=code, prior=0, random_state=0),
        table.species_partial,
    )
    check(model.fit(X, labels=labels, init_labels=labels), case)
    best = case.get("best_loglik", case["loglik"])
    assert model.fit(X, labels=labels).log_likelihood_ == pytest.approx(best, abs=1e-6)


def test_airquality_with_missing_cells(reference):
    case, _, X = reference("airquality_mvn")
    check(lt.GaussianMixture().fit(X), case)


def test_davis_with_every_label(reference):
    case, table, X = reference("davis_height_labelled")
    check(lt.GaussianMixture(2).fit(X, labels=table.sex), case, rtol=1e-12)


@pytest.mark.parametrize(("name", "kind"), [("unequal", "full"), ("equal", "tied")])
def test_davis_without_labels(reference, name, kind):
    case, table, X = reference(f"davis_height_k2_{name}_variance")
    model = lt.GaussianMixture(2, covariance_type=kind, random_state=0)
    check(model.fit(X, init_labels=table.sex), case, rtol=1e-3)
    assert model.fit(X).log_likelihood_ > case["loglik"] - 1e-5
    model.set_params(prior=0)
    assert model.fit(X).log_likelihood_ > case.get("best_loglik", case["loglik"]) - 1e-5


def test_iris_kmeans(reference):
    case, _, X = reference("iris_kmeans_k3")
    for model in (lt.KMeans(3, init=X.to_numpy()[::50]), lt.KMeans(3, random_state=0)):
        model.fit(X)
        assert model.inertia_ == pytest.approx(case["inertia"], rel=1e-12)
        assert_allclose(model.cluster_centers_, case["centers"])
        assert list(np.bincount(model.labels_)) == case["sizes"]


def test_selection_on_faithful_is_no_worse_than_mclust(reference):
    case, _, X = reference("faithful_mclust_bic")
    best = lt.select(lt.GaussianMixture(random_state=0), X, range(1, 10), "all")
    assert best.bic(X) <= -case["bic_mclust"]
    assert (best.covariance_type, best.n_components) == ("EEE", 3)
