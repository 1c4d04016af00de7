"""What the states of a variational HMM emit. Their parameters are posteriors."""

from typing import Any, ClassVar, Self

import numpy as np

from latentia.data.batch import Batch
from latentia.engine import Array
from latentia.families import base, dirichlet
from latentia.families.categorical import CategoricalParams
from latentia.families.family import Block, Family, uniform
from latentia.families.gaussian import Gaussian
from latentia.families.predictive import PredictiveGaussian
from latentia.families.simplex import Chances
from latentia.families.symbols import Symbols
from latentia.families.variational import NormalWishart, VariationalGaussian, blank_rows
from latentia.kernels.gaussian import Moments


class GaussianStates(Gaussian):
    """A fit needs the prior `conjugate`; a model whose posterior is all given does not."""

    links: ClassVar = Gaussian.links | {"mean_precision": base.LOG, "dof": base.LOG}
    core: VariationalGaussian
    conjugate: NormalWishart | None = None

    @property
    def name(self) -> str:
        return "gaussian"

    @property
    def exchangeable(self) -> bool:
        return uniform(self.conjugate)

    def bind(self, block: Block) -> Self:
        bound = super().bind(block)
        conjugate: Any = self.conjugate
        bound.core = VariationalGaussian(**vars(bound.core), conjugate=conjugate)
        return bound

    def log_prob(self, params: Any, X: Array) -> Array:
        scores = super().log_prob(params, X)
        scores[..., _gaps(X), :] = 0
        return scores

    def stats(self, params: Any, X: Array, resp: Array) -> Moments:
        if len(gaps := _gaps(X)):
            resp = resp.copy(order="K")
            resp[..., gaps, :] = 0
        return super().stats(params, X, resp)

    def m_step(self, stats: Moments, params: Any) -> Any:
        return self._with(super().m_step(stats, params), self.fixed)

    def from_vector(self, vector: Array, like: Any) -> Any:
        return self._with(super().from_vector(vector, like), self.fixed)

    def override(self, params: Any) -> Any:
        return self._with(params, self.init)

    def from_given(self, k: int) -> Any:
        return self._posterior(**self.given)

    def predictive(self, params: Any) -> tuple[Family, Any]:
        return PredictiveGaussian(self.covariance_type).bind(self.block), params

    def _with(self, params: Any, given: Any) -> Any:
        if not given:
            return params
        values = {name: getattr(params, name) for name in self.links}
        values |= {name: given[name] + np.zeros_like(values[name]) for name in given}
        return self._posterior(**values)

    def _posterior(self, means: Array, covariances: Array, **worth: Array) -> Any:
        return self.core.posterior(self.core.params(means, covariances), **worth)


class SymbolStates(Symbols):
    """Its `chances` are `DirichletChances`, so the `probabilities` are concentrations."""

    q = None  # type: ignore[assignment]

    rows_needed = 0

    def predictive(self, params: CategoricalParams) -> tuple[Family, Any]:
        family = Symbols(Chances(self.chances.shape)).bind(self.block)
        return family, CategoricalParams(dirichlet.mean(params.probabilities))


def _gaps(X: Array) -> Array:
    """Steps with no values. The bound is exact for them if they are not filled in."""
    return blank_rows(Batch(X, has_holes=bool(np.isnan(X[:, 0].min(initial=0)))))
