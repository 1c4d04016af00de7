"""Spikes on a repeated value, which a prior keeps from collapsing and so from being noticed."""

import numpy as np
from scipy.special import chdtri, erf, softmax

from latentia.data.batch import Batch
from latentia.engine import Array, trees
from latentia.families.fused import FusedGaussian, GaussianParams

_NARROW = 0.5  # times the variance of the component around it
_FEWEST = 3  # rows
_HEAP = 0.25  # of a component's rows, beyond those that rounding to the grid makes equal


def spikes(family: FusedGaussian, params: GaussianParams, rows: Array, sample: Batch) -> Array:
    """(..., K): which components lie inside a wider one, and are built on one value of a column.

    A heap far from the other rows is no spike: merging it would ruin a real cluster.
    """
    spreads, found = params.covariances, np.zeros(rows.shape, bool)
    variances = spreads if family.structure.diagonal else spreads.diagonal(axis1=-2, axis2=-1)
    ratios = variances[..., None, :, :] / variances[..., None, :]  # (host, guest, d)
    held = rows >= _FEWEST
    pairs = held[..., None] & held[..., None, :] & (ratios.min(axis=-1) < _NARROW)
    if not pairs.any():
        return found
    offsets = (params.means[..., None, :, :] - params.means[..., None, :]) ** 2
    pairs &= (offsets / variances[..., None, :]).sum(axis=-1) < chdtri(family.d, 0.001)
    for start in map(tuple, np.argwhere(pairs.any(axis=(-2, -1)))):
        own = trees.take(params, start) if start else params
        joint = family.log_prob(own, sample) + np.log(rows[start])[:, None]
        shares = softmax(joint, axis=0) * sample.row_weights()
        for host, guest in np.argwhere(pairs[start]):
            column = ratios[start][host, guest].argmin()
            width = np.sqrt(variances[start][guest, column])
            rounded = erf(family.columns.grid[column] / width / 8**0.5)
            least = max(rounded + _HEAP * (1 - rounded), _FEWEST / rows[start][guest])
            found[(*start, guest)] |= _commonest(sample.X[:, column], shares[guest]) > least
    return found


def _commonest(values: Array, weights: Array) -> float:
    """The share of the weight that the commonest value has."""
    seen = ~np.isnan(values)
    totals = np.bincount(np.unique(values[seen], return_inverse=True)[1], weights[seen], 1)
    return totals.max() / totals.sum()
