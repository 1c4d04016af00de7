"""A file holds no training rows. These take their place wherever a fitted model looks at them."""

from typing import Any

import numpy as np

from latentia.engine import Array
from latentia.families import Family, Multinomial, Regression
from latentia.saving.fields import Field

_MOST_COUNTED = 1024  # beyond this many rows, categories are always packed in the same way


def summarise(family: Family) -> dict[str, Any]:
    """What a fitted family needs to know of its sample of rows."""
    sample = family.block.rows
    if isinstance(family, Multinomial):
        return {"usual_total": family._usual_total()}
    if isinstance(family, Regression):
        predictors = np.delete(sample[~np.isnan(sample).any(axis=1)], family.target, axis=1)
        offsets = predictors - predictors.mean(axis=0)
        return {
            "predictor_means": predictors.mean(axis=0),
            "predictor_covariance": offsets.T @ offsets / len(offsets),
        }
    # The count sets the order in which categories' terms are added, and so the last bit.
    return {"rows": min(len(sample), _MOST_COUNTED)}


def rows(family: Family, names: list[Any], data: Field) -> Array:
    """Made-up rows that have the summary in `data`."""
    d = len(names)
    if isinstance(family, Multinomial):
        return np.eye(1, d) * data["usual_total"].count(least=1)
    if isinstance(family, Regression) and family.response in names:
        return np.insert(_predictors(data, d - 1), names.index(family.response), 0.0, axis=1)
    if isinstance(family, Regression):
        raise ValueError(f"the response {family.response!r} is not among {names}.")
    return np.broadcast_to(np.nan, (data["rows"].count(0, _MOST_COUNTED), d))


def _predictors(data: Field, d: int) -> Array:
    """A pair of points on each principal axis has any given mean and covariance."""
    if not d:
        return np.zeros((1, 0))
    means = data["predictor_means"].array((d,), -1e100, 1e100)
    covariance = data["predictor_covariance"].array((d, d), -1e201, 1e201)
    scales = np.sqrt(np.abs(covariance.diagonal()))
    scales[scales == 0] = 1
    variances, axes = np.linalg.eigh(covariance / scales / scales[:, None])
    if not variances.min() > -1e-8:
        data["predictor_covariance"].refuse("be positive semi-definite")
    steps = (axes * np.sqrt(d * np.maximum(variances, 0))).T * scales
    return means + np.vstack([steps, -steps])
