"""Missing cells under a model: best guesses, and random draws."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from latentia.data.batch import Batch
from latentia.data.rows import count_rows
from latentia.engine import Array
from latentia.families import Categorical
from latentia.families.fused import FusedGaussian
from latentia.models import partitions
from latentia.models.latent import Latent
from latentia.models.mixture import Mixture, MixtureParams
from latentia.models.single_run import Entrant, Settings, climb

_MOST_NUMBERS = 1 << 19  # rows x components x columns at once
_TRIES = 5
_MOST_SIMULATED = 100_000  # rows


def filled(model: Latent, params: Any, batch: Batch) -> Array:
    if isinstance(model.family, FusedGaussian):
        return model.family.impute(params.components, params.log_weights, batch)
    return expected(model, params, batch)[0]


def expected(
    model: Latent, params: Any, batch: Batch, posterior: Array | None = None
) -> tuple[Array, Array]:
    """The rows with means or likeliest categories in their holes, and each cell's uncertainty.

    That is a standard deviation, or the probability that the category is wrong. Steps in time
    need their `posterior`.
    """
    values, doubts = batch.X.astype(float), np.zeros(batch.X.shape)
    for rows, part in batch.holed(_MOST_NUMBERS // (model.k * values.shape[1])):
        guesses, spreads = [], []
        known = model.posterior(params, part) if posterior is None else posterior[rows]
        shares = known[..., None]
        blocks = zip(
            model.family.families, params.components, model.family.blocks(part.X), strict=True
        )
        for family, own, X in blocks:
            if isinstance(family, Categorical):
                chances = [shares[..., 0] @ table for table in own.probabilities.swapaxes(0, 1)]
                guesses += [column.argmax(axis=1) for column in chances]
                spreads += [1 - column.max(axis=1) for column in chances]
            else:
                means, variances = family.conditional(own, X)
                guesses.append((shares * means).sum(axis=1))
                squares = np.where(shares > 0, variances + (means - guesses[-1][:, None]) ** 2, 0)
                spreads.append(np.sqrt((shares * squares).sum(axis=1)))
        values[rows] = np.where(np.isnan(part.X), np.column_stack(guesses), part.X)
        doubts[rows] = np.where(np.isnan(part.X), np.column_stack(spreads), 0)
    return values, doubts


def drawn(
    model: Mixture, params: MixtureParams, batch: Batch, rng: np.random.Generator
) -> tuple[Array, Array]:
    """The rows with their holes drawn from the posterior, and the components drawn on the way."""
    states = partitions.pick(model.posterior(params, batch), rng)[:, 0]
    blocks = zip(
        model.family.families, params.components, model.family.blocks(batch.X), strict=True
    )
    return np.hstack([family.complete(own, X, states, rng) for family, own, X in blocks]), states


@dataclass(frozen=True, eq=False)
class Reweighted:
    """The training rows under random weights (Newton and Raftery, 1994)."""

    table: Batch

    @cached_property
    def n_rows(self) -> float:
        return count_rows(self.table)

    @property
    def missing(self) -> Array:
        """Each column's share of missing cells."""
        return np.average(np.isnan(self.table.X), 0, self.table.weights)

    def draw(self, rng: np.random.Generator) -> Batch:
        repeats = self.table.row_weights() * (self.n_rows / self.table.total_weight)
        return self.table._replace(weights=rng.gamma(repeats))


@dataclass(frozen=True, eq=False)
class Simulated:
    """Tables from a model that no longer has its rows, with as many rows and holes."""

    model: Mixture
    params: MixtureParams
    training_rows: float
    missing: Array

    @property
    def n_rows(self) -> int:
        return min(round(self.training_rows), _MOST_SIMULATED)

    def draw(self, rng: np.random.Generator) -> Batch:
        X = self.model.sample(self.params, self.n_rows, rng)[0]
        X[rng.random(X.shape) < self.missing] = np.nan
        return Batch(X, bool(self.missing.any()))


def resampled(
    model: Mixture,
    params: MixtureParams,
    tables: Reweighted | Simulated,
    n_threads: int | None,
    rng: np.random.Generator,
) -> MixtureParams:
    """A draw of the parameters: a refit to one of the `tables`."""
    # The draws differ by far more than a twentieth of a nat.
    settings = Settings(tol=0.05 / tables.n_rows, n_threads=n_threads)
    for _ in range(_TRIES):
        result = climb(model, tables.draw(rng), tables.n_rows, Entrant(params), settings)
        if result.is_sound:
            break
    return params if result.rank[0] else result.fit.params
