"""Covariances that are no narrower, in any direction, than a variance for each column allows."""

import numpy as np

from latentia.engine import Array
from latentia.kernels.matrices import factor

_THINNEST = 1e-13  # times a covariance's own diagonal: float64 cannot hold a thinner direction


def spherical(floor: Array) -> float:
    """The floor for a sphere, which then has the same volume."""
    return float(np.prod(floor ** (1 / len(floor))))


def clip(covariances: Array, floor: Array) -> Array:
    """The likeliest matrices (..., d, d) that are at least ``diag(floor)``.

    In units of the floor, their eigenvalues are raised to 1. If all are clear of it, the same
    array is returned.
    """
    least = np.maximum(floor, _THINNEST * covariances.diagonal(axis1=-2, axis2=-1))
    floors = least[..., None] * np.eye(len(floor))
    low = np.isnan(factor(covariances - floors, floor)[1])
    if not low.any():
        return covariances
    # An eigenvalue v becomes 1 / (1 + v) here, so the small ones, which matter, are accurate.
    whiten, log_peak, _ = factor(covariances[low] + floors[low], floor)
    deviations = np.sqrt(least[low])
    whiten = np.where(np.isnan(log_peak)[:, None, None], 0.0, whiten * deviations[:, None])
    inverses, axes = np.linalg.eigh(whiten.mT @ whiten)
    lifts = 2 - 1 / np.maximum(inverses, 0.5)
    axes *= deviations[..., None] * np.sqrt(lifts)[:, None]
    clipped = covariances.copy()
    clipped[low] += axes @ axes.mT
    # Rounding can leave a scatter that is negative by more than the floor. It then says nothing.
    lost = np.zeros(low.shape, bool)
    lost[low] = np.isnan(log_peak) & np.isfinite(covariances[low]).all(axis=(-2, -1))
    clipped[lost] = floors[lost]
    return clipped


def shortfall(covariances: Array, floor: Array) -> Array:
    """(...): the least factor, from 1, by which each matrix must grow to reach the floor."""
    whiten = np.nan_to_num(factor(covariances, floor)[0] * np.sqrt(floor))
    return np.maximum(np.linalg.eigvalsh(whiten.mT @ whiten)[..., -1], 1)
