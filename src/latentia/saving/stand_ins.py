"""A file holds no training rows. These take their place wherever a fitted model looks at them."""

from typing import Any

import numpy as np

from latentia.engine import Array
from latentia.families import Family, Multinomial, Regression
from latentia.families.family import MOST_COUNTED_ROWS
from latentia.families.regression import rows_with_moments
from latentia.saving.fields import Field


def summarise(family: Family) -> dict[str, Any]:
    """What a fitted family needs to know of its sample of rows."""
    if isinstance(family, Multinomial):
        return {"usual_total": family._usual_total()}
    if isinstance(family, Regression):
        means, covariance = family.predictor_moments()
        return {"predictor_means": means, "predictor_covariance": covariance}
    # The count sets the order in which categories' terms are added, and so the last bit.
    return {"rows": min(len(family.block.rows), MOST_COUNTED_ROWS)}


def rows(family: Family, names: list[Any], data: Field) -> Array:
    """Made-up rows that have the summary in `data`."""
    d = len(names)
    if isinstance(family, Multinomial):
        return np.eye(1, d) * data["usual_total"].count(least=1)
    if isinstance(family, Regression) and family.response in names:
        return np.insert(_predictors(data, d - 1), names.index(family.response), 0.0, axis=1)
    if isinstance(family, Regression):
        raise ValueError(f"the response {family.response!r} is not among {names}.")
    return np.broadcast_to(np.nan, (data["rows"].count(0, MOST_COUNTED_ROWS), d))


def _predictors(data: Field, d: int) -> Array:
    if not d:
        return np.zeros((1, 0))
    means = data["predictor_means"].array((d,), -1e100, 1e100)
    covariance = data["predictor_covariance"].array((d, d), -1e201, 1e201)
    try:
        return rows_with_moments(means, covariance)
    except ValueError:
        data["predictor_covariance"].refuse("be positive semi-definite")
