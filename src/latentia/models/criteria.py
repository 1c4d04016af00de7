"""Scores by which fitted models are compared. Smaller is better, but for the likelihood."""

import math
from functools import partial
from typing import Any

from latentia.data.batch import Batch
from latentia.data.rows import Passes, count_rows
from latentia.engine import Array
from latentia.models.latent import Latent


def log_likelihood(model: Latent, params: Any, data: Passes) -> float:
    """The total, less the penalties for broken relations and for unseen categories."""
    return data.sum(partial(_log_likelihood, model, params))


def log_densities(model: Latent, params: Any, batch: Batch) -> Array:
    """Each row's log-density, less its penalty."""
    densities = model.log_density(params, batch)
    return densities if batch.penalties is None else densities - batch.penalties


def lowest_log_density(model: Latent, params: Any, data: Passes) -> float:
    return min(data.collect(partial(_lowest, model, params)))


def _log_likelihood(model: Latent, params: Any, batch: Batch) -> float:
    return model.log_likelihood(params, batch) - batch.total_penalty()


def _lowest(model: Latent, params: Any, batch: Batch) -> float:
    return float(model.log_density(params, batch)[batch.row_weights() > 0].min(initial=math.inf))


def bounded_log_likelihood(model: Latent, params: Any, data: Passes, own: float) -> float:
    """The log-likelihood, which is `own`, with no component narrower than the rounding allows.

    One component, or a run of textbook iterations, has no such floor. Without it, they would beat
    other fits by what they earn from repeated values.
    """
    bounded = model.bounded(params)
    return own if bounded is params else log_likelihood(model, bounded, data)


def penalised(
    name: str, log_likelihood: float, n_parameters: int, n_rows: float, total: float
) -> float:
    """Weights that add up to `total` are rescaled to the `n_rows` that they stand for."""
    penalty = n_parameters * (2 if name == "aic" else math.log(n_rows))
    return penalty - 2 * log_likelihood * (n_rows / total)


def information(
    name: str, model: Latent, params: Any, data: Passes, log_likelihood: float
) -> float:
    """AIC, BIC, or ICL (Biernacki, Celeux and Govaert, 2000) with each row in its best class."""
    log_likelihood = bounded_log_likelihood(model, params, data, log_likelihood)
    if name == "icl":
        log_likelihood = data.sum(partial(model.classified_log_likelihood, model.bounded(params)))
    sizes = count_rows(data.batch), data.batch.total_weight
    return penalised(name, log_likelihood, model.n_parameters(params), *sizes)
