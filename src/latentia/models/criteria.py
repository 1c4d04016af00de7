"""Scores by which fitted models are compared. Smaller is better, but for the likelihood."""

import math

import numpy as np

from latentia.data.batch import Batch
from latentia.data.memory import InMemory
from latentia.data.sampling import count_rows
from latentia.engine import Array
from latentia.models.mixture import Mixture, MixtureParams

_MOST_POSTERIORS = 1 << 18  # held at once by each thread


def log_likelihood(model: Mixture, params: MixtureParams, data: InMemory) -> float:
    return data.sum(lambda batch: _weighted_sum(model.log_density(params, batch), batch))


def penalised(
    name: str, log_likelihood: float, n_parameters: int, n_rows: float, total: float
) -> float:
    """Weights that add up to `total` are rescaled to the `n_rows` that they stand for."""
    penalty = n_parameters * (2 if name == "aic" else math.log(n_rows))
    return penalty - 2 * log_likelihood * (n_rows / total)


def information(
    name: str, model: Mixture, params: MixtureParams, data: InMemory, log_likelihood: float
) -> float:
    """AIC, BIC, or ICL (Biernacki, Celeux and Govaert, 2000) with each row in its best class."""

    def certainty(batch: Batch) -> float:
        step = max(_MOST_POSTERIORS // model.k, 1)
        blocks = (batch.rows(slice(at, at + step)) for at in range(0, len(batch.X), step))
        return sum(
            _weighted_sum(np.log(model.posterior(params, block).max(axis=1)), block)
            for block in blocks
        )

    if name == "icl":
        log_likelihood += data.sum(certainty)
    sizes = count_rows(data.batch), data.batch.total_weight
    return penalised(name, log_likelihood, model.n_parameters(params), *sizes)


def _weighted_sum(values: Array, batch: Batch) -> float:
    if batch.weights is None:
        return float(values.sum())
    return float((np.where(batch.weights > 0, values, 0) * batch.weights).sum())
