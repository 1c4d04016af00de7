"""Means and covariances, written as users see them and read back without changing a bit."""

from typing import Any

import numpy as np

from latentia.data.collinearity import Redundancy
from latentia.engine import Array
from latentia.estimators import covariances
from latentia.estimators.inputs import LARGEST
from latentia.families.fused import FusedGaussian, GaussianParams
from latentia.families.structures import Structure
from latentia.saving.fields import Field

_FURTHEST = 1e150  # standard deviations; the square must not overflow


def write(family: FusedGaussian, params: Any, redundancy: Redundancy, kind: str) -> dict[str, Any]:
    """Over every column, and in the shape that this `covariance_type` has."""
    if family.structure != Structure.named(kind):
        raise ValueError("covariance_type has changed since the fit. Set it back, or fit again.")
    spreads = covariances.widen(params.covariances, redundancy, family.structure)
    means = redundancy.expand(params.means)
    return {"means": means, "covariances": covariances.to_public(spreads, kind)}


def read(
    family: FusedGaussian, field: Field, k: int, redundancy: Redundancy, kind: str
) -> GaussianParams:
    means = read_means(field["means"], k, redundancy.n_columns)[:, redundancy.kept]
    spreads = read_kept(family, field["covariances"], k, redundancy, kind)
    return factored(family, means, spreads, field)


def read_kept(
    family: FusedGaussian, field: Field, k: int, redundancy: Redundancy, kind: str
) -> Array:
    """Covariances over every column, narrowed to those that are modelled."""
    spreads = covariances.narrow(read_covariances(field, kind, k, redundancy.n_columns), redundancy)
    if not np.isfinite(covariances.widen(spreads, redundancy, family.structure)).all():
        field.refuse("give the redundant columns a finite variance")
    return spreads


def factored(family: FusedGaussian, means: Array, spreads: Array, field: Field) -> GaussianParams:
    """The floor is not applied again: that would move a covariance which rests on it."""
    params = family.as_given(np.ascontiguousarray(means), np.ascontiguousarray(spreads))
    reach = (np.abs(means - family.columns.centre) + family.columns.scale)[..., None, :]
    distances = np.abs(params.whiten).reshape(*means.shape[:-1], -1, family.d) * reach
    if not (distances < _FURTHEST).all():
        field.refuse("have means and covariances on the scale of the columns")
    return params


def read_means(field: Field, k: int | None, d: int) -> Array:
    return field.array((k, d), -1e10 * LARGEST, 1e10 * LARGEST)


def read_covariances(field: Field, kind: str, k: int, d: int) -> Array:
    """From the public shape for this `covariance_type` to the family's."""
    given = field.array(covariances.shape(kind, k, d))
    checked = covariances.from_public(given, kind, k, d, field.path)
    # `checked` has been made exactly symmetric, which can move the last digit.
    return checked if checked.ndim == 2 else given + np.zeros_like(checked)


def own_kind(family: FusedGaussian) -> str:
    """The `covariance_type` whose shape is that of the family's own arrays."""
    return "diag" if family.structure.diagonal else "full"
