"""Fits to resampled data, with each component kept in its place (Efron, 1979)."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.optimize import linear_sum_assignment

from latentia.data.batch import Batch
from latentia.data.memory import InMemory
from latentia.data.rows import count_rows
from latentia.engine import Array, Status, trees
from latentia.families.base import Parametric
from latentia.families.gmm_emission import Nested
from latentia.families.product import Product
from latentia.models import criteria, resampling
from latentia.models.hmm import HMM
from latentia.models.observed_information import NotAMaximumError
from latentia.models.single_run import Entrant, Result, Settings, climb

_WITNESSES = 10_000  # rows, whose posteriors tell which component is which
_SHORT_OF_THE_TOP = 0.5  # nats


@dataclass(frozen=True)
class Refitter:
    """`params` is the fit to `batch`, and every other fit starts there."""

    model: Any
    params: Any
    batch: Batch
    n_threads: int | None = None

    def fits(self, count: int, parametric: bool, rng: np.random.Generator) -> Iterator[Any]:
        """Aligned parameters for each of `count` data sets, but for those whose fit fails."""
        tolerated = self._check()
        for _ in range(count):
            if parametric:
                rows = resampling.simulate(self.model, self.params, self.batch, rng)
            else:
                rows = resampling.resample(self.batch, rng)
            fit = self._climb(rows, self._start(rows)).fit
            if fit.status in tolerated and np.isfinite(fit.objective):
                yield self.aligned(fit.params)

    def aligned(self, other: Any) -> Any:
        """`other`, in the order in which its components share most rows with those of the fit."""
        if _is_exchangeable(self.model, other):
            overlap = self._weighted_posterior.T @ self._posterior(other)
            order = linear_sum_assignment(np.nan_to_num(overlap), maximize=True)[1]
            other = self.model.permute(other, order)
        if any(isinstance(family, Nested) and _is_free(family) for family in _families(self.model)):
            blocks = zip(self.params.components, other.components, strict=True)
            other = other._replace(components=tuple(_aligned_within(*pair) for pair in blocks))
        return other

    def _check(self) -> set[Status]:
        """The endings that count: a resample may be degenerate only if the fit itself is."""
        data = InMemory(self.batch, self.model.row_cost, self.n_threads)
        before = criteria.log_likelihood(self.model, self.params, data)
        before += self.model.log_prior(self.params)
        fit = self._climb(self.batch, self.params).fit
        gain = (fit.objective - before) * count_rows(self.batch) / self.batch.total_weight
        if not abs(gain) < _SHORT_OF_THE_TOP:
            raise NotAMaximumError(
                f"These parameters are not a maximum for this data: EM gains {gain:.2g} nats"
            )
        return {Status.CONVERGED, fit.status}

    def _climb(self, rows: Batch, start: Any) -> Result:
        settings = Settings(n_threads=self.n_threads)
        return climb(self.model, rows, count_rows(rows), Entrant(start), settings)

    def _start(self, rows: Batch) -> Any:
        """The fit, with its zeros eased, since EM would never leave them."""
        start, families = self.model.loosen(self.params), _families(self.model)
        if not any(getattr(family, "discrete", False) for family in families):
            return start
        data = InMemory(rows, self.model.row_cost, self.n_threads)
        with np.errstate(all="ignore"):
            eased = self.model.estimate(data, lambda b: self.model.posterior(start, b).T)
        choices = zip(families, start.components, eased.components, strict=True)
        return start._replace(components=tuple(b if f.discrete else a for f, a, b in choices))

    @cached_property
    def _witnesses(self) -> Batch:
        """Stretches from all over the table."""
        stride = 1 + len(self.batch.X) // _WITNESSES
        return self.batch.rows(np.arange(len(self.batch.X)) // 100 % stride == 0)

    @cached_property
    def _weighted_posterior(self) -> Array:
        return self._posterior(self.params) * self._witnesses.row_weights()[:, None]

    def _posterior(self, params: Any) -> Array:
        return self.model.posterior(params, self._witnesses)[:, : self.model.k]


def _families(model: Any) -> tuple[Any, ...]:
    return model.family.families if isinstance(model.family, Product) else (model.family,)


def _is_exchangeable(model: Any, params: Any) -> bool:
    """Fixed values, structural zeros and uneven priors already say which component is which."""
    if isinstance(model, HMM):
        free = all(map(_is_even, (model.start, model.transitions)))
    else:
        free = model.fixed_weights is None
    by_component = all(leaf.shape[:1] == (model.k,) for _, leaf in trees.leaves(params.components))
    return free and by_component and all(map(_is_free, _families(model)))


def _is_even(chances: Any) -> bool:
    """Starting values alone do not tell the states apart."""
    if chances.given is not None and (chances.fixed or not chances.given.all()):
        return False
    return type(chances)(chances.shape, pseudo_counts=chances.pseudo_counts).exchangeable


def _is_free(family: Any) -> bool:
    if hasattr(family, "fixed_means"):
        return family.fixed_means is None and family.fixed_covariances is None
    rule = getattr(family, "chances", getattr(family, "mixing", None))
    pinned = rule is not None and rule.given is not None and (rule.fixed or not rule.given.all())
    return family.exchangeable and not (pinned or (isinstance(family, Parametric) and family.fixed))


def _aligned_within(fitted: Any, other: Any) -> Any:
    """Each state's Gaussians, matched by the distances between their means."""
    gaps = other.means[:, None] - fitted.means[:, :, None]
    diagonal = fitted.whiten.ndim == fitted.means.ndim
    white = gaps * fitted.whiten[:, :, None] if diagonal else gaps @ fitted.whiten.mT
    orders = np.array([linear_sum_assignment(cost)[1] for cost in np.vecdot(white, white)])
    return trees.take(other, (np.arange(len(orders))[:, None], orders))
