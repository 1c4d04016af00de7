"""Tiles: a few rows of a table, transposed so that rows are the vector lanes.

A tile holds `size` rows, padded to a `width` that is a whole number of wide vectors.
"""

import math
from typing import NamedTuple

import numpy as np

from latentia.engine import Array
from latentia.kernels.compiler import inline, kernel, part
from latentia.kernels.elementary import exp, log
from latentia.kernels.simd import (
    BLOCK,
    LANES,
    WIDE,
    fill_wide,
    item,
    load_wide,
    read_first,
    read_float32,
    read_float64,
    select,
    step,
    store,
    total,
)


class Table(NamedTuple):
    """A float32 or float64 matrix by address, so that one compiled kernel reads every layout."""

    address: int
    rows: int
    row_stride: int
    column_stride: int
    itemsize: int


def table(X: Array) -> Table:
    """Describe `X`, which the caller must keep alive."""
    return Table(X.ctypes.data, len(X), X.strides[0], X.strides[1], X.itemsize)


@kernel
def scratch(rows: int, columns: int, like: Array) -> Array:
    """An empty matrix whose rows start on cache lines, and in different cache sets."""
    line = step(like, 8)
    stride = (columns + 2 * line - 1) // (2 * line) * (2 * line) + line
    flat = np.empty(rows * stride + line, like.dtype)
    skip = -(np.intp(flat.ctypes.data) // like.itemsize) % line
    return flat[skip : skip + rows * stride].reshape(rows, stride)


@inline
def padded(size: int, multiple: int) -> int:
    return (size + multiple - 1) // multiple * multiple


@inline
def cell(X: Table, row: int, column: int) -> float:
    address = X.address + row * X.row_stride + column * X.column_stride
    return read_float64(address) if X.itemsize == 8 else read_float32(address)


@part
def load_tile(X: Table, start: int, size: int, tile: Array) -> None:
    adjacent = size // LANES * LANES if X.row_stride == X.itemsize == 8 else 0
    for j in range(tile.shape[0]):
        for i in range(0, adjacent, LANES):
            store(
                tile, (j, i), read_first(X.address + 8 * (start + i) + j * X.column_stride, LANES)
            )
        for i in range(adjacent, size):
            store(tile, (j, i), cell(X, start + i, j))
        for i in range(size, padded(size, step(tile, BLOCK))):
            store(tile, (j, i), 0.0)


@part
def load_weights(weights: Array, start: int, size: int, out: Array) -> None:
    """Row weights, all 1 if there are none; the padding weighs nothing."""
    for i in range(0, size, WIDE):
        store(out, (i,), fill_wide(1.0))
    for i in range(size if weights.size else 0):
        store(out, (i,), item(weights, (start + i,)))
    for i in range(size, padded(size, 2 * WIDE)):
        store(out, (i,), 0.0)


@part
def copy_columns(source: Array, begin: int, size: int, target: Array, at: int) -> None:
    whole = size // WIDE * WIDE
    for i in range(len(source)):
        for t in range(0, whole, WIDE):
            store(target, (i, at + t), load_wide(source, (i, begin + t)))
        for t in range(whole, size):
            store(target, (i, at + t), item(source, (i, begin + t)))


@part
def forbid_others(labels: Array, start: int, size: int, scores: Array) -> None:
    """Leave each labelled row only its own component."""
    for i in range(size):
        label = item(labels, (start + i,))
        if label >= 0:
            own = item(scores, (label, i))
            for k in range(scores.shape[0]):
                store(scores, (k, i), -math.inf)
            store(scores, (label, i), own)


@part
def softmax(scores: Array, width: int, weights: Array, cut: float, density: Array) -> float:
    """Turn joint log-densities into weighted posteriors, in place; return the log-likelihood.

    A posterior whose logarithm is `cut` below the row's best becomes zero. Each row's own
    log-density goes to `density`.
    """
    log_likelihood = fill_wide(0.0)
    for i in range(0, width, WIDE):
        peak, mass = fill_wide(-1e308), fill_wide(0.0)
        for k in range(scores.shape[0]):
            score = load_wide(scores, (k, i))
            peak = select(score > peak, score, peak)
        for k in range(scores.shape[0]):
            share = exp(load_wide(scores, (k, i)) - peak, cut)
            store(scores, (k, i), share)
            mass += share
        weight, row_density = load_wide(weights, (i,)), peak + log(mass, 0.0)
        store(density, (i,), row_density)
        log_likelihood += select(weight > 0.0, weight * row_density, 0.0)
        scale = select(mass > 0.0, weight / mass, 0.0)
        for k in range(scores.shape[0]):
            store(scores, (k, i), load_wide(scores, (k, i)) * scale)
    return total(log_likelihood)


@part
def write_best(scores: Array, size: int, spare: Array, out: Array) -> None:
    """The first component with the highest score, for each row."""
    for i in range(0, size, WIDE):
        peak, best = load_wide(scores, (0, i)), fill_wide(0.0)
        for k in range(1, scores.shape[0]):
            score = load_wide(scores, (k, i))
            best = select(score > peak, k, best)
            peak = select(score > peak, score, peak)
        store(spare, (i,), best)
    for i in range(size):
        store(out, (i,), np.intp(item(spare, (i,))))
