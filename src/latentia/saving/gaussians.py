"""Means and covariances, read back without changing a bit."""

from dataclasses import replace

import numpy as np

from latentia.engine import Array
from latentia.estimators import covariances
from latentia.estimators.inputs import LARGEST
from latentia.families.fused import FusedGaussian, GaussianParams
from latentia.saving.fields import Field

_FURTHEST = 1e150  # standard deviations; the square must not overflow


def read_means(field: Field, k: int | None, d: int) -> Array:
    return field.array((k, d), -1e10 * LARGEST, 1e10 * LARGEST)


def read_covariances(field: Field, kind: str, k: int, d: int) -> Array:
    """From the public shape for this `covariance_type` to the family's."""
    given = field.array(covariances.shape(kind, k, d))
    with np.errstate(all="ignore"):
        checked = covariances.from_public(given, kind, k, d, field.path)
    # `checked` has been made exactly symmetric, which can move the last digit.
    return checked if checked.ndim == 2 else given + np.zeros_like(checked)


def factored(family: FusedGaussian, means: Array, spreads: Array, field: Field) -> GaussianParams:
    """The floor is not applied again: that would move a covariance which rests on it."""
    unfloored = replace(family, columns=family.columns._replace(floor=np.zeros(family.d)))
    with np.errstate(all="ignore"):
        params = unfloored.params(np.ascontiguousarray(means), np.ascontiguousarray(spreads))
        reach = (np.abs(means - family.columns.centre) + family.columns.scale)[:, None]
        distances = np.abs(params.whiten).reshape(len(means), -1, family.d) * reach
    if not (distances < _FURTHEST).all():
        field.refuse("have means and covariances on the scale of the columns")
    return params
