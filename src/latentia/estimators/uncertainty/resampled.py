"""The result of a bootstrap."""

from typing import Any

import numpy as np

from latentia.engine import Array, trees
from latentia.estimators.uncertainty.attributes import Leaf
from latentia.estimators.uncertainty.results import ByAttribute, StandardErrors
from latentia.models.observed_information import Spread


class Bootstrap(StandardErrors):
    """The errors are standard deviations over the resamples, and the intervals percentiles.

    Attributes
    ----------
    samples
        The aligned estimates, by attribute, with a first axis for the resamples.
    n_resamples, n_failed : int
        The fits that count, and those left out as degenerate or unconverged.
    """

    def __init__(
        self,
        estimates: dict[str, Any],
        leaves: list[Leaf],
        draws: Array,
        boundary: Array,
        n_failed: int,
    ) -> None:
        varying = np.flatnonzero(np.ptp(draws, axis=0))
        root = (draws - draws.mean(axis=0)).T[varying] / np.sqrt(len(draws) - 1)
        errors = np.zeros(len(boundary))
        errors[varying] = np.linalg.norm(root, axis=1)
        errors[boundary] = np.nan
        super().__init__(estimates, leaves, Spread(errors, varying, root, 0))
        self._draws, self.n_resamples, self.n_failed = draws, len(draws), n_failed
        self.source = f"{len(draws):,} bootstrap fits"
        del self.passes

    @property
    def samples(self) -> ByAttribute:
        each = [trees.arrange(draw, self._like) for draw in self._draws]
        return ByAttribute(trees.apply(lambda *leaves: np.stack(leaves), *each))

    @property
    def notes(self) -> list[str]:
        failures = f"{self.n_failed:,} more fits were degenerate or did not converge."
        return super().notes + [failures] * (self.n_failed > 0)

    def _limits(self, level: float) -> Array:
        limits = np.quantile(self._draws, [(1 - level) / 2, (1 + level) / 2], axis=0)
        return np.where(np.isnan(self._spread.errors), np.nan, limits)
