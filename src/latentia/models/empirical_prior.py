"""A default prior for Gaussian components, sized by a quick fit to the data.

The covariance of the whole table would make a poor prior: it grows with the distance between the
clusters, and with any outlier, until it swamps the clusters' own widths.
"""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from latentia.data.columns import Columns
from latentia.data.sampling import Sample
from latentia.engine import Array, trees
from latentia.families.fused import FusedGaussian
from latentia.families.structures import Structure
from latentia.kernels.matrices import factor
from latentia.models.criteria import penalised
from latentia.models.mixture import Mixture
from latentia.models.search import Search
from latentia.models.single_run import Entrant, Settings
from latentia.models.starts import Starts

_STARTS, _WORK = 8, 4e8  # at most; and operations in a pass of all of them
_SETTINGS = Settings(tol=1e-4, max_iter=12, n_threads=1)
_ROWS_PER_COMPONENT = 5
_PLENTY = 4  # times the rows that a component needs, for its covariance to be trusted
_FEWEST_TRUSTED = 20  # rows, likewise


class Yardstick(NamedTuple):
    centre: Array  # (d,): the mean of the rows
    within: Array  # (d[, d]): a typical component's covariance
    between: float  # how many times that the components' means vary, in the average direction


def measure(sample: Sample, columns: Columns, structure: Structure, k: int) -> Yardstick:
    """From a mixture of at most `k` components that share one covariance."""
    n, d = sample.batch.X.shape
    k = min(k, n // _ROWS_PER_COMPONENT)
    diagonal = structure.diagonal or n < k + 2 * d
    code = "EII" if structure.shape == "I" else "EEI" if diagonal else "EEE"
    family = FusedGaussian(Structure.named(code), columns)
    search = _smallest_fit(sample, family, k)
    weights, components = search.best.fit.params
    spreads, shares = components.covariances, weights
    if structure.volume == "V" and diagonal == structure.diagonal:
        own = _own_covariances(search, replace(family, structure=structure))
        spreads, shares = own or (spreads, shares)
    centre = weights @ components.means
    offsets, finest = components.means - centre, columns.floor
    # Precisions are averaged: a prior that is too narrow costs little, but a wide one blurs.
    if diagonal:
        least = finest.min() if structure.shape == "I" else finest
        within = 1 / np.average(1 / (spreads + least), axis=0, weights=shares)
        distances = np.vecdot(offsets / within, offsets)
        within = within if structure.diagonal else np.diag(within)
    else:
        precision = np.average(_inverse(spreads + np.diag(finest)), axis=0, weights=shares)
        within, distances = _inverse(precision), np.vecdot(offsets @ precision, offsets)
    return Yardstick(centre, within, float(distances.mean()) / d)


def _inverse(matrices: Array) -> Array:
    """By Cholesky factors, whose accuracy does not depend on the columns' units."""
    whiten = factor(matrices, np.zeros(matrices.shape[-1]))[0]
    return whiten.mT @ whiten


def _smallest_fit(sample: Sample, family: FusedGaussian, k: int) -> Search:
    """Halve the number of components for as long as BIC improves."""
    starts = Starts(sample, Mixture(family, 1))
    least = max(starts.n_classes, 1)

    def fit(size: int) -> tuple[Any, Search]:
        model = Mixture(family, size)
        # A fixed seed: no objective should depend on the user's.
        search = Search(model, starts, _SETTINGS, np.random.default_rng(0))
        count = int(np.clip(_WORK / (model.row_cost * len(sample.batch.X)), 2, _STARTS))
        search.race(search.draw(count if size > 1 else 1), finalists=1)
        best, sizes = search.best, (sample.n_rows, sample.batch.total_weight)
        bic = penalised("bic", best.fit.objective, model.n_parameters(best.fit.params), *sizes)
        return (*best.rank[:2], bic), search

    rank, search = fit(max(k, least))
    while search.model.k > least:
        next_rank, smaller = fit(max((search.model.k + 1) // 2, least))
        if rank < next_rank:
            break
        rank, search = next_rank, smaller
    return search


def _own_covariances(pooled: Search, family: FusedGaussian) -> tuple[Array, Array] | None:
    """Let the covariances differ; return those that can be trusted, and their rows."""
    search = replace(pooled, model=Mixture(family, pooled.model.k))
    start = search.estimate(pooled.posterior(pooled.best)[None])
    search.finish(Entrant(trees.take(start, 0)))
    weights, components = search.best.fit.params
    rows = weights * search.starts.sample.n_rows
    trusted = ~search.best.degenerate & (rows > max(_PLENTY * family.rows_needed, _FEWEST_TRUSTED))
    return (components.covariances[trusted], rows[trusted]) if trusted.any() else None
