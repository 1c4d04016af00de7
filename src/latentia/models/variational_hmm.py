"""An HMM under variational Bayes (MacKay, 1997; Beal, 2003).

The recursions are the usual ones, on probabilities that add up to less than 1. Its chances are
`DirichletChances`, its one family is a variational one, and its objective is the evidence bound.
"""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from latentia.data.batch import Batch
from latentia.engine import Array, trees
from latentia.families import dirichlet
from latentia.families.product import Product
from latentia.families.simplex import Chances
from latentia.families.variational import IN_USE
from latentia.models.hmm import HMM, HMMParams, HMMStats
from latentia.models.variational import CHANCE

_BLUR = 0.05  # of a start's responsibilities, for symbols


@dataclass(frozen=True, eq=False)
class PredictiveHMM(HMM):
    """The fitted model, as new steps meet it. Nothing in it is left to estimate."""

    size: int = field(kw_only=True)

    def n_parameters(self, params: HMMParams) -> int:
        return self.size


@dataclass(frozen=True, eq=False)
class VariationalHMM(HMM):
    n_rows: float = field(default=np.inf, kw_only=True)  # in the training data

    def chance(self, params: Any, objective: float) -> float:
        return CHANCE

    def tally(self, components: Any, batch: Batch, shares: Array, blur: bool = False) -> HMMStats:
        if blur and self.family.families[0].discrete:  # only among the states that are in use
            usual = dirichlet.mean(shares.sum(axis=-1))[..., None]
            shares = shares + _BLUR * (usual * shares.sum(axis=-2, keepdims=True) - shares)
        return super().tally(components, batch, shares)

    def loosen(self, params: HMMParams) -> HMMParams:
        """Under a sparse prior, a move that the sample lacks would never be learned."""
        used = self.in_use(params) * 1.0
        seen = params.transitions - self.transitions.pseudo_counts
        return params._replace(
            start=self.start.guess(params.start, 0),
            transitions=self.transitions.m_step(seen + np.outer(used, used), params.transitions),
        )

    def in_use(self, params: HMMParams) -> Array:
        return params.weights >= min(IN_USE / self.n_rows, params.weights.max())

    def order(self, params: HMMParams) -> Array:
        """As for any HMM, but with the empty states last."""
        model, own = self.predictive(params)
        order = model.order(own)
        return order[np.argsort(~self.in_use(params)[order], kind="stable")]

    def predictive(self, params: HMMParams) -> tuple[HMM, HMMParams]:
        """Each start, move and emission has its own posterior predictive distribution."""
        states: Any = self.family.families[0]
        family, own = states.predictive(params.components[0])
        start, transitions = dirichlet.mean(params.start), dirichlet.mean(params.transitions)
        first, moves = (Chances(known.shape, known, fixed=True) for known in (start, transitions))
        product = Product((family,), self.k)
        model = PredictiveHMM(product, self.k, first, moves, size=self._size(params))
        return model, HMMParams(params.weights, (own,), start, transitions)

    def _size(self, params: HMMParams) -> int:
        """The parameters of the states in use."""
        used, family = self.in_use(params), self.family.families[0]
        k, own = int(used.sum()), trees.take(params.components[0], used)
        emissions = family.n_parameters(own)
        return k * k - 1 + (emissions * k // self.k if family.discrete else emissions)
