"""Saved models with a family that the user wrote."""

import json
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest
from saved_models import QUICK, assert_same_answers
from scipy import stats
from sklearn.exceptions import NotFittedError

import latentia as lt
from latentia import families
from latentia.families import base


class Geometric:
    def __init__(self, first=0):
        self.first = first

    def log_prob(self, params, X):
        chances = params["chances"][0]
        return np.log(chances).sum(axis=1) + (X - self.first) @ np.log1p(-chances).T

    def stats(self, params, X, resp):
        return resp.sum(axis=0)[:, None], resp.T @ (X - self.first)

    def m_step(self, stats, params):
        return {"chances": (stats[0] / (stats[0] + stats[1] + 1e-9),)}

    def sample(self, params, states, rng):
        return rng.geometric(params["chances"][0][states]) - 1.0 + self.first


class Secretive(Geometric):
    def __init__(self, find_first):
        self.first = find_first()


class NeedsRows(Geometric, families.Family):
    def bind(self, block):
        bound = super().bind(block)
        bound.first = block.rows.min()
        return bound


class Scales(NamedTuple):
    scales: np.ndarray


class Rayleigh(base.Parametric):
    links = {"scales": base.LOG}  # noqa: RUF012

    def log_prob(self, params, X):
        return stats.rayleigh.logpdf(X[:, None], scale=params.scales[..., None, :, :]).sum(axis=-1)

    def stats(self, params, X, resp):
        return base.totals(resp, X**2), base.totals(resp, None)

    def m_step(self, stats, params):
        return Scales(np.sqrt(stats[0] / stats[1] / 2))

    def sample(self, params, states, rng):
        return rng.rayleigh(params.scales[states])

    def conditional(self, params, X):
        return stats.rayleigh.stats(scale=params.scales)


@pytest.fixture
def waits(rng):
    return rng.geometric([[0.5, 0.4], [0.03, 0.05]] * 50).astype(float)


def test_own_families_are_passed_to_load(waits, reloaded, path):
    model = lt.Mixture(2, {0: Geometric(), 1: Geometric(first=1)}, **QUICK).fit(waits)
    for own in ([Geometric], [Geometric(first=1), Geometric()]):
        assert_same_answers(model, reloaded(model, families=own), waits)
    with pytest.raises(ValueError, match=r"load\(path, families=\[Geometric\]\)"):
        lt.load(path)
    changed = type("Geometric", (Geometric,), {"log_prob": lambda *_: np.zeros((1, 2))})
    with pytest.raises(ValueError, match="does not give the densities"):
        lt.load(path, families=[changed])


def test_a_new_parametric_family_needs_no_code_to_be_saved(waits, reloaded, path):
    model = lt.Mixture(2, Rayleigh(), **QUICK).fit(waits)
    assert_same_answers(model, reloaded(model, families=[Rayleigh]), waits)
    assert list(json.loads(path.read_bytes())["parameters"]["blocks"][0]["parameters"]) == [
        "scales"
    ]


def test_a_family_whose_arguments_are_unknown_is_passed_whole(waits, reloaded):
    model = lt.Mixture(2, Secretive(lambda: 1), **QUICK).fit(waits)
    assert_same_answers(model, reloaded(model, families=[Secretive(lambda: 1)]), waits)
    with pytest.raises(ValueError, match=r"families=\[Secretive\(...\)\]"):
        reloaded(model, families=[Secretive])
    with pytest.raises(ValueError, match="does not give the densities"):
        reloaded(model, families=[Secretive(lambda: 0)])


# What cannot be saved


def test_a_refused_save_loses_nothing(waits, path):
    path.write_text("before")
    bands = pd.DataFrame({"band": pd.cut(waits[:, 0], 2)})
    changed = lt.GaussianMixture(1).fit(waits).set_params(covariance_type="diag")
    for model, error, message in [
        (lt.GaussianMixture(), NotFittedError, "not fitted"),
        (lt.EMImputer(), NotFittedError, "not fitted"),
        ("model.json", TypeError, r"save\(estimator, path\)"),
        (type("KMeans", (lt.KMeans,), {})(2).fit(waits), TypeError, "own estimators"),
        (lt.Mixture(1).fit(bands), ValueError, "Column 'band' holds .* Interval"),
        (lt.Mixture(1, NeedsRows()).fit(waits), ValueError, "needs block.rows"),
        (changed, ValueError, "covariance_type has changed"),
    ]:
        with pytest.raises(error, match=message):
            lt.save(model, path)
    assert list(path.parent.iterdir()) == [path]
    assert path.read_text() == "before"
