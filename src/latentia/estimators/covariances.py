"""Covariances as users see them: in scikit-learn's shapes, and over every column."""

from typing import Any

import numpy as np

from latentia.data import memory_limits
from latentia.data.collinearity import Redundancy
from latentia.engine import Array
from latentia.estimators.inputs import read_array
from latentia.families.structures import Structure
from latentia.kernels.matrices import factor


def shape(covariance_type: str, k: int, d: int) -> tuple[int, ...]:
    return {"spherical": (k,), "diag": (k, d), "tied": (d, d)}.get(covariance_type, (k, d, d))


def size(structure: Structure, d: int) -> int:
    """The numbers that one Gaussian's mean and covariance take in memory."""
    return d + (d if structure.diagonal else d * d)


def to_public(values: Array, covariance_type: str) -> Array:
    """From the family's (K, d) or (K, d, d) to the shape that the type has."""
    if covariance_type in ("spherical", "tied"):
        return (values[:, 0] if covariance_type == "spherical" else values[0]).copy()
    if values.ndim == 2 and covariance_type != "diag":
        k, d = values.shape
        request = f"Writing out {k:,} covariance matrices over {d:,} columns"
        memory_limits.require((k + 1) * d * d, request, "Use fewer columns.")
        return values[..., None] * np.eye(d)
    return values.copy()


def from_public(values: Any, covariance_type: str, k: int, d: int, argument: str) -> Array:
    """Check users' covariances or precisions, and give them the family's shape."""
    values = read_array(values, shape(covariance_type, k, d), argument)
    if covariance_type in ("spherical", "diag"):
        if not (values > 0).all():
            raise ValueError(f"{argument} must be positive.")
        return values.reshape(k, -1) + np.zeros(d)
    values = values + np.zeros((k, d, d))
    diagonals = values.diagonal(axis1=1, axis2=2)
    if not np.isfinite(factor(values, np.zeros(d))[1]).all():
        raise ValueError(f"{argument} must be symmetric and positive definite.")
    slack = 1e-6 * np.sqrt(diagonals[..., None] * diagonals[:, None])
    if (np.abs(values - values.mT) > slack).any():
        raise ValueError(f"{argument} must be symmetric and positive definite.")
    if not Structure.named(covariance_type).diagonal:
        return (values + values.mT) / 2
    if (np.abs(values * (1 - np.eye(d))) > slack).any():
        raise ValueError(f"{argument} must be diagonal for covariance_type={covariance_type!r}.")
    return diagonals.copy()


def invert(covariances: Array) -> tuple[Array, Array]:
    """The inverses, and upper triangular factors U with ``U @ U.T`` equal to them."""
    if covariances.ndim == 2:
        return 1 / covariances, covariances**-0.5
    whiten = factor(covariances, np.zeros(covariances.shape[1]))[0]
    return whiten.mT @ whiten, whiten.mT


def narrow(covariances: Array, redundancy: Redundancy) -> Array:
    """Keep the columns that are fitted."""
    kept = redundancy.kept
    return covariances[:, kept] if covariances.ndim == 2 else covariances[:, kept[:, None], kept]


def widen(covariances: Array, redundancy: Redundancy, structure: Structure) -> Array:
    """Add the redundant columns, each with just enough variance of its own to be invertible."""
    if not redundancy.relations:
        return covariances
    if structure.shape == "I":
        return covariances[:, :1] + np.zeros(redundancy.n_columns)
    matrix = redundancy.affine()[0]
    left_out = [relation.column for relation in redundancy.relations]
    if structure.diagonal:
        wide = covariances @ matrix**2
        wide[:, left_out] += redundancy.slack
    else:
        wide = matrix.T @ covariances @ matrix
        wide[:, left_out, left_out] += redundancy.slack + 1e-10 * wide[:, left_out, left_out]
    return wide


def condition(
    means: Array, covariances: Array, row: Array, wanted: list[int]
) -> tuple[Array, Array]:
    """The means and covariance matrices of the `wanted` columns, given the values in `row`."""
    matrices, seen = to_public(covariances, "full"), ~np.isnan(row)
    cross = matrices[:, seen][..., wanted]
    gain = np.linalg.solve(matrices[:, seen][..., seen], cross).mT
    shifts = (gain @ (row - means)[:, seen, None])[..., 0]
    return means[:, wanted] + shifts, matrices[:, wanted][..., wanted] - gain @ cross
