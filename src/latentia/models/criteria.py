"""Scores by which fitted models are compared. Smaller is better, but for the likelihood."""

import math
from functools import partial
from typing import Any

from latentia.data.rows import Passes, count_rows
from latentia.models.latent import Latent


def log_likelihood(model: Latent, params: Any, data: Passes) -> float:
    return data.sum(partial(model.log_likelihood, params))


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
    if name == "icl":
        log_likelihood = data.sum(partial(model.classified_log_likelihood, params))
    sizes = count_rows(data.batch), data.batch.total_weight
    return penalised(name, log_likelihood, model.n_parameters(params), *sizes)
