"""The density of a new row, with a Gaussian component's mean and covariance integrated out."""

from typing import Any

import numpy as np
from scipy.special import gammaln

from latentia.engine import Array
from latentia.families import base
from latentia.families.family import Block
from latentia.families.fused import FusedGaussian
from latentia.families.student import StudentParams, StudentT
from latentia.families.variational import PosteriorParams, VariationalGaussian


class IndependentT(StudentT):
    """For scoring only: each column has a t distribution of its own."""

    def log_prob(self, params: Any, X: Array) -> Array:
        half, whiten = params.df / 2, params.whiten / np.sqrt(params.df)
        peaks = gammaln(half + 0.5) - gammaln(half) + np.log(whiten / np.sqrt(np.pi))
        X, seen = base.observed(X)
        tails = np.empty((len(half), len(X)))
        for k, mean in enumerate(params.means):
            terms = np.log1p(((X - mean) * whiten[k]) ** 2)
            tails[k] = terms.sum(axis=1) if seen is None else np.vecdot(terms, seen)
        return base.linear(peaks, seen) - ((half + 0.5) * tails).T


def predictive(
    family: VariationalGaussian, params: PosteriorParams
) -> tuple[StudentT, StudentParams]:
    """A bound family of t distributions, and its parameters."""
    structure, d = family.structure, family.d
    spread = 1 + 1 / params.mean_precision
    if structure.diagonal:
        df = params.dof * (d if structure.shape == "I" else 1)
        scales = params.covariances * spread[:, None]
    else:
        df = params.dof - family.least_dof
        scales = params.covariances * (spread * params.dof / df)[:, None, None]
    kind = IndependentT if structure.code == "VVI" else StudentT
    block = Block(list(range(d)), family.columns, np.zeros((0, d)), [0] * d)
    student = kind(covariance_type=structure.code).bind(block)
    gaussian = FusedGaussian(structure, family.columns).params(params.means, scales)
    return student, StudentParams(*gaussian, df[:, None])
