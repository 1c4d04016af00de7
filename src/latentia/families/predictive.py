"""The density of a new row, with a Gaussian component's mean and covariance integrated out."""

from typing import Any, Self

import numpy as np
from scipy.special import gammaln

from latentia.engine import Array
from latentia.families import base
from latentia.families.family import Block
from latentia.families.fused import FusedGaussian
from latentia.families.gaussian import Gaussian
from latentia.families.student import StudentParams, StudentT
from latentia.families.variational import PosteriorParams

_GROUP = 4  # columns that share a logarithm, which takes most of the time


class PredictiveGaussian(Gaussian):
    """Its parameters are `PosteriorParams`, and its densities are t distributions.

    Draws and conditional moments are the Gaussian's, as the t of a small component has no moments.
    """

    streams = False

    @classmethod
    def like(cls, core: FusedGaussian) -> Self:
        block = Block(list(range(core.d)), core.columns, np.zeros((0, core.d)), [0] * core.d)
        return cls(core.structure.code).bind(block)

    @property
    def name(self) -> str:
        return "gaussian"

    def log_prob(self, params: Any, X: Array) -> Array:
        student = self._student(params)
        if self.core.structure.code == "VVI":
            return _independent_t(student, X)
        return StudentT(None, self.covariance_type).bind(self.block).log_prob(student, X)

    def _student(self, params: PosteriorParams) -> StudentParams:
        structure, d = self.core.structure, self.core.d
        if structure.diagonal:
            df, widening = params.dof * (d if structure.shape == "I" else 1), 1.0
        else:
            df = params.dof - (d - 1)
            widening = params.dof / df
        scales = (params.covariances.T * widening * (1 + 1 / params.mean_precision)).T
        return StudentParams(*self.core.params(params.means, scales), df[:, None])


def _independent_t(params: StudentParams, X: Array) -> Array:
    """Each column has a precision of its own, and so a t distribution of its own."""
    half, whiten = params.df / 2, params.whiten / np.sqrt(params.df)
    peaks = gammaln(half + 0.5) - gammaln(half) + np.log(whiten / np.sqrt(np.pi))
    X, seen = base.observed(X)
    columns, tails = np.ascontiguousarray(X.T), np.zeros((len(half), len(X)))
    for first in range(0, len(columns), _GROUP):
        group = slice(first, first + _GROUP)
        terms = columns[group] - params.means[:, group, None]
        terms *= whiten[:, group, None] if seen is None else whiten[:, group, None] * seen.T[group]
        with np.errstate(over="ignore"):
            terms *= terms
            terms += 1
            tails += np.log(terms.prod(axis=1))
    return base.linear(peaks, seen) - ((half + 0.5) * tails).T
