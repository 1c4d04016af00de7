"""Linear algebra on many small matrices, where a LAPACK call each would cost more than the work."""

import math

import numpy as np

from latentia.engine import Array
from latentia.kernels.compiler import inline, kernel, plain
from latentia.kernels.gaussian_tiles import HALF_LOG_TAU
from latentia.kernels.simd import WIDE, fill_wide, item, load_wide, store, total


def factor(covariances: Array, floor: Array) -> tuple[Array, Array, Array]:
    """For (..., d, d) covariances: inverse Cholesky factors, log peak densities and pressures.

    The pressure is ``trace(precision @ diag(floor))``. Below 1, a covariance is clear of the
    floor. It is infinite for a matrix that is not positive definite.
    """
    d, stack = len(floor), covariances.shape[:-2]
    whiten, log_peak, pressure = np.zeros(covariances.shape), np.empty(stack), np.empty(stack)
    matrices = plain(covariances).reshape(-1, d, d)
    _factor(matrices, plain(floor), whiten.reshape(-1, d, d), log_peak.ravel(), pressure.ravel())
    return whiten, log_peak, pressure


@inline
def dot(left: Array, a: int, right: Array, b: int, start: int, stop: int) -> float:
    result, end = 0.0, stop - (stop - start) % WIDE
    if end > start:
        sums = fill_wide(0.0)
        for j in range(start, end, WIDE):
            sums += load_wide(left, (a, j)) * load_wide(right, (b, j))
        result = total(sums)
    for j in range(end, stop):
        result += item(left, (a, j)) * item(right, (b, j))
    return result


@kernel
def _factor(matrices: Array, floor: Array, whiten: Array, log_peak: Array, pressure: Array) -> None:
    d = len(floor)
    lower, upper = np.empty((d, d)), np.empty((d, d))  # the factor, and its inverse transposed
    for m in range(len(matrices)):
        peak = trace = 0.0
        for a in range(d):
            for b in range(a):
                rest = item(matrices, (m, a, b)) - dot(lower, a, lower, b, 0, b)
                store(lower, (a, b), rest * item(upper, (b, b)))
            variance = item(matrices, (m, a, a))
            pivot = variance - dot(lower, a, lower, a, 0, a)
            if not pivot > 1e-15 * variance:
                peak, trace = math.nan, math.inf
                break
            inverse = 1 / math.sqrt(pivot)
            peak += math.log(inverse) - HALF_LOG_TAU
            for b in range(a + 1):
                entry = inverse if a == b else -inverse * dot(lower, a, upper, b, b, a)
                store(upper, (b, a), entry)
                store(whiten, (m, a, b), entry)
                trace += entry * entry * item(floor, (b,))
        log_peak[m], pressure[m] = peak, trace


@kernel
def rotate(scatters: Array, precisions: Array, axes: Array) -> None:
    """One sweep of plane rotations towards the best common axes (Flury and Gautschi, 1986).

    `scatters` (starts, K, d, d) are expressed in `axes` (starts, d, d), and both turn in place.
    Each rotation exactly minimises the sum of ``diagonal(scatters) * precisions``.
    """
    starts, components, d = precisions.shape
    for s in range(starts):
        for p in range(d):
            for q in range(p):
                along = across = 0.0
                for k in range(components):
                    contrast = precisions[s, k, q] - precisions[s, k, p]
                    along += contrast * (scatters[s, k, p, p] - scatters[s, k, q, q])
                    across += contrast * 2 * scatters[s, k, p, q]
                angle = math.atan2(across, along) / 2
                cos, sin = math.cos(angle), math.sin(angle)
                _turn(axes[s].T, p, q, cos, sin)
                for k in range(components):
                    _turn(scatters[s, k].T, p, q, cos, sin)
                    _turn(scatters[s, k], p, q, cos, sin)


@inline
def _turn(rows: Array, p: int, q: int, cos: float, sin: float) -> None:
    for j in range(rows.shape[1]):
        x, y = item(rows, (p, j)), item(rows, (q, j))
        store(rows, (p, j), cos * x + sin * y)
        store(rows, (q, j), cos * y - sin * x)
