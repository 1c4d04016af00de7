"""The prior of variational Gaussians: the user's values, and unit-free defaults for the rest."""

from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from latentia.data.batch import Batch
from latentia.data.rows import passes, transform
from latentia.engine import Array
from latentia.estimators import covariances
from latentia.estimators.prepared_data import Training
from latentia.families.structures import Structure
from latentia.families.variational import NormalWishart
from latentia.models import empirical_prior
from latentia.models.pruning import weighing


class GivenPrior(NamedTuple):
    """Checked values over all columns: None, one for all components, or one for each."""

    means: Array | None
    mean_precision: Any
    dof: Any
    scatter: Array | None  # (1 or K, d[, d])


def complete_prior(
    training: Training, structure: Structure, k: int, given: GivenPrior
) -> NormalWishart:
    """Once the user has chosen a scatter, the defaults are scikit-learn's and hmmlearn's."""
    kept = training.redundancy.kept
    training.require_room(k, "n_components")
    training.require_gaussian_room(k, structure)
    d, ones = len(kept), np.ones(k)
    if given.scatter is None:
        typical = empirical_prior.measure(
            training.sample_for(k, 1, timed=False), training.rounded_columns.bounded(), structure, k
        )
        dof = ones * _either(given.dof, _usual_dof(structure, typical.within))
        scatter = np.multiply.outer(dof, typical.within)
        centre, mean_precision = typical.centre, 1 / max(typical.between, 1)
    else:
        dof = ones * _either(given.dof, d)
        scatter = covariances.narrow(given.scatter, training.redundancy)
        scatter = np.broadcast_to(scatter, (k, *scatter.shape[1:])).copy()
        centre, mean_precision = _column_means(training), 1.0
    means = np.zeros((k, d)) + (centre if given.means is None else given.means[..., kept])
    return NormalWishart(means, ones * _either(given.mean_precision, mean_precision), dof, scatter)


def require_dof(dof: Any, covariance_type: str, d: int, argument: str) -> None:
    least = 0 if Structure.named(covariance_type).diagonal else d - 1
    if not np.min(dof) > least:
        raise ValueError(f"{argument} must be above {least}, not {np.min(dof):g}.")


def weighed(training: Training) -> Training:
    """Weights meet the prior as numbers of rows, so those that are only relative are rescaled."""
    sample = training.sample
    if training.batch.total_weight == sample.table_rows:
        return training
    scaled = partial(_scaled, sample.table_rows / training.batch.total_weight)
    sample = sample._replace(batch=weighing(sample.batch, sample.table_rows))
    return replace(training, batch=transform(training.batch, scaled), sample=sample)


def _usual_dof(structure: Structure, within: Array) -> int:
    if structure.diagonal:
        return 1
    # The first fit has no correlations if the rows are too few to show them. The weakest prior
    # would then make a second covariance so dear that one component swallowed every cluster.
    d = len(within)
    return 2 * d if np.count_nonzero(within) == d > 1 else d


def _scaled(factor: float, batch: Batch) -> Batch:
    return batch._replace(weights=batch.row_weights() * factor)


def _either(given: Any, default: float) -> Any:
    return default if given is None else given


def _column_means(training: Training) -> Array:
    centre = training.columns.centre

    def sums(batch: Batch) -> tuple[Array, Array]:
        weights = batch.row_weights()
        return weights @ np.nan_to_num(batch.X - centre), weights @ ~np.isnan(batch.X)

    totals, counts = passes(training.batch, 20 * len(centre)).sum(sums)
    return centre + totals / counts
