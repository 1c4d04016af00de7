"""The complete-data view: Q, the entropy, and statistics under one assignment of the rows.

These are the optional methods that the engine may ask of a mixture or a hidden Markov model, as
base classes for them. They take a single set of parameters, not a stack of starts.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import entr, xlogy

from latentia.data.batch import FOLLOWS, Batch
from latentia.engine import Array
from latentia.families.expected import family_q, has_q
from latentia.families.fused import FusedGaussian
from latentia.families.gaussian import Gaussian
from latentia.families.gmm_emission import Nested
from latentia.families.multinomial import Multinomial
from latentia.families.product import Product
from latentia.families.student import StudentT


class CompleteData(ABC):
    """`q` and `entropy` are properties, so that a model lacks them when its families do."""

    family: Any

    @property
    def q(self) -> Callable[[Any, Any, Any], float]:
        if not _components_have_q(self.family):
            raise AttributeError("A family of this model has no q method.")
        return self._q

    @property
    def entropy(self) -> Callable[[Any, Batch], float]:
        # These hide a further variable in each row, whose entropy is not written out.
        families = getattr(self.family, "families", ())
        if any(isinstance(family, StudentT | Multinomial | Nested) for family in families):
            raise AttributeError("This model has no entropy method.")
        return self._entropy

    def q_constant(self, batch: Batch) -> float:
        if not isinstance(self.family, Product):
            return 0.0
        return float(batch.row_weights() @ self.family.with_memo(batch).memo[0])

    @abstractmethod
    def _q(self, params: Any, stats: Any, at: Any) -> float: ...

    @abstractmethod
    def _entropy(self, params: Any, batch: Batch) -> float: ...


class CompleteMixture(CompleteData):
    def c_step(self: Any, params: Any, batch: Batch) -> tuple[Any, Any, Any]:
        return self._assigned(params, batch, self.posterior(params, batch).argmax(axis=1))

    def s_step(
        self: Any, params: Any, batch: Batch, rng: np.random.Generator
    ) -> tuple[Any, Any, Any]:
        """A row of whole weight w stands for w rows, which are drawn separately."""
        posterior, weights = self.posterior(params, batch), batch.row_weights()
        if not np.isfinite(posterior).all():
            raise FloatingPointError("The posterior is not finite.")
        draws = np.ceil(weights).astype(np.int64)
        counts = rng.multinomial(draws, posterior / posterior.sum(axis=1, keepdims=True))
        rows, states = counts.nonzero()
        shares = counts[rows, states] * weights[rows] / draws[rows]
        return self._assigned(params, batch.rows(rows)._replace(weights=shares), states)

    def _assigned(self: Any, params: Any, batch: Batch, states: Array) -> tuple[Any, Any, Any]:
        """An assignment is a label on every row, and one that names a component, not a class."""
        family = self.family if self.family.owners is None else replace(self.family, owners=None)
        labelled = batch._replace(labels=np.ascontiguousarray(states, np.intp))
        stats, completed = family.expect(params.components, params.log_weights, labelled)
        return stats, completed, self.e_step(params, batch)[1]

    def _q(self, params: Any, stats: Any, at: Any) -> float:
        own = stats.blocks if isinstance(self.family, Product) else stats
        components = _components_q(self.family, params.components, own, at.components)
        return components + _counted(stats.counts, params.weights)

    def _entropy(self: Any, params: Any, batch: Batch) -> float:
        posterior = self.posterior(params, batch)
        hidden = entr(posterior)
        if batch.has_holes:
            hidden += posterior * _entropy_of_holes(self.family, params.components, batch.X)
        return float(batch.row_weights() @ hidden.sum(axis=1))


class CompleteChain(CompleteData):
    def c_step(self: Any, params: Any, batch: Batch) -> tuple[Any, Any, Any]:
        path, completed = self.decode(params, batch)
        return self._along(params, batch, path), completed, self.log_likelihood(params, batch)

    def s_step(
        self: Any, params: Any, batch: Batch, rng: np.random.Generator
    ) -> tuple[Any, Any, Any]:
        """A sequence draws one path, whatever its weight."""
        paths, observed = self.draw_paths(params, batch, 1, rng)
        labelled = batch._replace(labels=np.ascontiguousarray(paths[:, 0], np.intp))
        completed = self.log_likelihood(params, labelled)
        return self._along(params, batch, paths[:, 0]), completed, observed

    def _along(self: Any, params: Any, batch: Batch, path: Array) -> Any:
        return self.tally(params.components, batch, 1.0 * (np.arange(self.k)[:, None] == path))

    def _q(self, params: Any, stats: Any, at: Any) -> float:
        components = _components_q(self.family, params.components, stats.components, at.components)
        moves = _counted(stats.transitions, params.transitions)
        return components + _counted(stats.start, params.start) + moves

    def _entropy(self: Any, params: Any, batch: Batch) -> float:
        """The posterior is a chain too: the last step's entropy, and each given the next."""
        smoothed, filtered = self.posterior(params, batch), self.filtered(params, batch)[0]
        hidden = entr(smoothed)
        inner = np.flatnonzero(np.asarray(batch.firsts)[1:] == FOLLOWS)
        for state in range(self.k):
            before = filtered[inner] * params.transitions[:, state]
            before /= np.maximum(before.sum(axis=1, keepdims=True), 1e-300)
            hidden[inner, state] = smoothed[inner + 1, state] * entr(before).sum(axis=1)
        if batch.has_holes:
            hidden += smoothed * _entropy_of_holes(self.family, params.components, batch.X)
        return float(batch.row_weights() @ hidden.sum(axis=1))


def _counted(counts: Array, chances: Array) -> float:
    return xlogy(counts, np.where(chances >= 0, chances, np.nan)).sum()


def _components_have_q(family: Any) -> bool:
    """Subclasses, such as the variational ones, give their parameters another meaning."""
    if isinstance(family, Product):
        return all(map(has_q, family.families))
    return type(family) is FusedGaussian


def _components_q(family: Any, params: Any, stats: Any, at: Any) -> float:
    """The components' term of Q, for a `Product` or a `FusedGaussian`."""
    if isinstance(family, Product):
        blocks = zip(family.families, params, stats, at, strict=True)
        return sum(family_q(*block) for block in blocks)
    if family.noise is None:
        return family_q(family, params, stats, at)
    return family_q(family, params, stats, at) - stats.counts[-1] * _log_widths(family).sum()


def _entropy_of_holes(family: Any, params: Any, X: Array) -> Array | float:
    """(n, K). Gaussians count missing cells as hidden variables; other families leave them out."""
    if isinstance(family, Product):
        blocks = zip(family.families, params, family.blocks(X), strict=True)
        return sum(_entropy_of_holes(f.core, *rest) for f, *rest in blocks if type(f) is Gaussian)
    holes, centred = np.isnan(X), params._replace(means=np.zeros_like(params.means))
    # The peak of the holes' conditional density is the whole row's over the observed cells'.
    seen_peak = replace(family, noise=None).log_prob(centred, Batch(X * 0, True)).T
    entropy = holes.sum(axis=1, keepdims=True) / 2 + seen_peak - params.log_peak
    if family.noise is None:
        return entropy
    return np.column_stack([entropy, holes @ _log_widths(family)])


def _log_widths(family: Any) -> Array:
    return np.log(family.noise[1] - family.noise[0])
