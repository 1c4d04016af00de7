"""The fused pass of a Gaussian mixture: densities, posteriors and moments, a tile at a time.

Fitting and prediction are the same pass with different outputs. Parameters may have a leading
axis of independent starts, which then share each loaded tile.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from latentia.engine import Array
from latentia.kernels import missing as missing
from latentia.kernels.compiler import kernel, part, plain
from latentia.kernels.gaussian_tiles import (
    add_diagonal_moments,
    add_scatter,
    centre_rows,
    compact,
    count_rows,
    diagonal_density,
    full_density,
)
from latentia.kernels.simd import (
    WIDE,
    fill_wide,
    item,
    load_doubles,
    load_wide,
    select,
    step,
    store,
)
from latentia.kernels.tiles import (
    Table,
    copy_columns,
    forbid_others,
    load_tile,
    load_weights,
    padded,
    scratch,
    softmax,
    table,
    write_best,
)

# Posteriors under e**-45 of a row's best vanish in float64 sums, so fitting skips those rows.
_FITTING_CUT, _PREDICTING_CUT = -45.0, -707.0
_COARSE_CUT = -25.0  # the same for float32
_FARTHEST_TIED = 1e3  # deviations between means, past which a difference of whitened rows is poor
_NO_1D, _NO_2D, _NO_3D = np.empty(0), np.empty((0, 0)), np.empty((0, 0, 0))
_NO_4D, _NO_INDEX = np.empty((0, 0, 0, 0)), np.empty(0, np.intp)


class Components(NamedTuple):
    """What the densities depend on. With noise, `constants` has one more entry than `means`."""

    means: Array  # (..., K, d)
    whiten: Array  # (..., K, d, d), or (..., K, d) if diagonal
    constants: Array  # (..., K): log weight plus the log-density at the mean
    noise: Array | None = None  # (d,): each column's log-density under the uniform component
    coarse: bool = False  # are products in float32 good enough? Not with holes


class Moments(NamedTuple):
    """Sums over rows of responsibility times 1, (x - mean) and its square."""

    counts: Array
    first: Array
    second: Array


class Outputs(NamedTuple):
    """Arrays to fill with a result per row; an empty one is not wanted."""

    density: Array = _NO_1D  # (n,)
    best: Array = _NO_INDEX  # (n,)
    posterior: Array = _NO_2D  # (n, K)
    shifts: Array = _NO_2D  # (n, d), zeroed: see `missing.write_shifts`
    joint: Array = _NO_3D  # (starts, K, n): the log-densities, if nothing above is wanted


def moments(
    X: Array,
    has_holes: bool,
    components: Components,
    weights: Array | None = None,
    labels: Array | None = None,
    given: Array | None = None,
) -> tuple[Moments, Array]:
    """The E-step: moments and log-likelihood. `given` (..., K, n) replaces the posteriors."""
    stack = components.means.shape[:-2]
    parameters, holes = _arrange(components, has_holes, len(X))
    means, whiten, constants = parameters[:3]
    counts, first, second = np.zeros(constants.shape), np.zeros(means.shape), np.zeros(whiten.shape)
    log_likelihood = np.zeros(len(means))
    _sweep(
        table(X),
        _NO_1D if weights is None else plain(weights),
        _NO_INDEX if labels is None else plain(labels),
        _NO_3D if given is None else plain(given).reshape(*counts.shape, -1),
        parameters,
        has_holes,
        holes,
        (log_likelihood, counts, first, second),
        _NO_OUTPUTS,
    )
    if holes is not None:
        spread = holes.spread.transpose(2, 0, 1)[: means[..., 0].size].reshape(second.shape)
        second += spread + np.tril(spread, -1).mT
    sums = Moments(
        counts.reshape(components.constants.shape),
        first.reshape(components.means.shape),
        second.reshape(components.whiten.shape),
    )
    return sums, log_likelihood.reshape(stack)[()]


def predict(
    X: Array, has_holes: bool, components: Components, out: Outputs, labels: Array | None = None
) -> None:
    """Fill `out` for the rows of `X`."""
    parameters, holes = _arrange(components, has_holes, len(X))
    labels = _NO_INDEX if labels is None else plain(labels)
    sums = (np.zeros(len(parameters[0])), _NO_2D, _NO_3D, _NO_4D)
    _sweep(table(X), _NO_1D, labels, out.joint, parameters, has_holes, holes, sums, out[:4])


_NO_OUTPUTS = Outputs()[:4]


def _arrange(
    components: Components, has_holes: bool, n: int
) -> tuple[tuple[Array, ...], missing.Holes | None]:
    """The parameters as `_sweep` takes them, each with an axis of starts."""
    k, d = components.means.shape[-2:]
    means = plain(components.means).reshape(-1, k, d)
    whiten = plain(components.whiten).reshape(len(means), k, -1, d)
    constants = plain(components.constants).reshape(len(means), -1)
    noise = _NO_1D if components.noise is None else plain(components.noise)
    correlated, offsets = whiten.shape[2] > 1, _NO_3D
    if has_holes and correlated:
        holes = missing.prepare(means, whiten, min(n, _TILE_ROWS), n)
        return (means, whiten, constants, noise, offsets), holes
    if correlated and d >= 8 and k > 2 and (whiten == whiten[:, :1]).all():
        offsets = (means - means[:, :1]) @ whiten[:, 0].mT  # so a tile is whitened only once
        offsets = offsets if np.abs(offsets).max() < _FARTHEST_TIED else _NO_3D
    if components.coarse:
        exact = whiten.diagonal(axis1=2, axis2=3) if correlated else whiten[:, :, 0]
        constants = constants.copy()  # each density must still integrate to one
        constants[:, :k] += (exact.astype(np.float32) / exact - 1).sum(axis=-1)
        single = partial(np.asarray, dtype=np.float32)
        return (single(means), single(whiten), constants, noise, single(offsets)), None
    return (means, whiten, constants, noise, offsets), None


_TILE_ROWS = 256


@kernel
def _sweep(
    X: Table,
    weights: Array,
    labels: Array,
    given: Array,
    parameters: tuple[Array, ...],
    has_holes: bool,
    holes: missing.Holes | None,  # None compiles without the code for them
    sums: tuple[Array, ...],
    outputs: tuple[Array, ...],
) -> None:
    means, whiten, constants, noise, offsets = parameters
    log_likelihood, counts, first, second = sums
    density, best, posterior, shifts = outputs
    starts, components, d = means.shape
    diagonal, fitting = whiten.shape[2] == 1, counts.size > 0
    tile, shares = scratch(d, _TILE_ROWS, means), scratch(1, _TILE_ROWS, means)[0]
    centred, weighted = scratch(d, _TILE_ROWS, means), scratch(d, _TILE_ROWS, means)
    scores = scratch(constants.shape[1], _TILE_ROWS, constants)
    spare, ones = scratch(3, _TILE_ROWS, constants), scratch(1, d, means)
    row_weights, row_density, noise_density = spare[0], spare[1], spare[2]
    for j in range(d):
        ones[0, j] = 1
    index = np.empty(_TILE_ROWS, np.intp)
    # Gathering a row costs about as much as its moments do in a few columns.
    worth_compacting = 0.2 / step(tile, 1) if diagonal else min(0.75, d / step(tile, 32))
    cut = (_FITTING_CUT if means.itemsize == 8 else _COARSE_CUT) if fitting else _PREDICTING_CUT

    start = 0
    while start < X.rows:
        size = min(_TILE_ROWS, X.rows - start)
        load_tile(X, start, size, tile)
        if holes is not None:
            room, holed_rows = missing.find(tile, size, holes)
            if room < size:
                size = room
                load_tile(X, start, size, tile)
        width = padded(size, step(tile, WIDE))
        load_weights(weights, start, size, row_weights)
        if noise.size:
            _uniform_density(tile, width, noise, noise_density)
        if holes is not None:
            cells = missing.condition(tile, holed_rows, holes)

        for s in range(starts):
            lane = s * components
            if fitting and given.size:
                _load_shares(given[s], start, size, width, row_weights[: weights.size], scores)
            else:
                if offsets.size:
                    full_density(tile, width, means[s, 0], whiten[s, 0], 0.0, scores[0], centred)
                for k in range(components):
                    mean, factor, constant = means[s, k], whiten[s, k], constants[s, k]
                    if holes is not None:
                        missing.complete(tile, cells, lane + k, holes)
                    if offsets.size:
                        mean = offsets[s, k]
                        diagonal_density(centred, width, mean, ones, constant, has_holes, scores[k])
                    elif diagonal:
                        diagonal_density(tile, width, mean, factor, constant, has_holes, scores[k])
                    else:
                        full_density(tile, width, mean, factor, constant, scores[k], centred[:0])
                if holes is not None:
                    missing.marginalise(scores, components, holed_rows, lane, holes)
                for i in range(0, width if noise.size else 0, WIDE):
                    joint = load_wide(noise_density, (i,)) + constants[s, components]
                    store(scores, (components, i), joint)
                if labels.size:
                    forbid_others(labels, start, size, scores)
                if best.size:
                    write_best(scores, size, row_density, best[start:])
                if fitting or density.size or posterior.size:
                    log_likelihood[s] += softmax(scores, width, row_weights, cut, row_density)

            if not fitting:
                if given.size:
                    copy_columns(scores, 0, size, given[s], start)
                _write_rows(row_density, scores, size, density[start:], posterior[start:])
                if holes is not None:  # noqa: SIM102 (Numba prunes only the plain test)
                    if shifts.size:
                        missing.write_shifts(scores, components, cells, holes, shifts[start:])
                continue

            for k in range(len(scores)):
                count, used = count_rows(scores[k], width, shares)
                counts[s, k] += count
                if used == 0 or k == components:
                    continue
                if holes is not None:
                    missing.complete(tile, cells, lane + k, holes)
                rows, span, mean = tile, width, means[s, k]
                if used < worth_compacting * size:
                    rows, span = centred, compact(tile, size, shares, index, centred)
                if diagonal:
                    add_diagonal_moments(
                        rows, span, shares, mean, whiten[s, k], has_holes, first[s, k], second[s, k]
                    )
                else:
                    centre_rows(rows, span, shares, mean, centred, weighted, first[s, k])
                    add_scatter(weighted, centred, span, second[s, k], True)
            if holes is not None:
                missing.add_shares(scores, components, holed_rows, lane, holes)
        start += size
    if holes is not None:  # noqa: SIM102
        if fitting:
            missing.flush(holes)
    _mirror(second)


@part
def _uniform_density(tile: Array, width: int, noise: Array, out: Array) -> None:
    for i in range(0, width, WIDE):
        density = fill_wide(0.0)
        for j in range(noise.size):
            x = load_doubles(tile, (j, i))
            density += select(x == x, item(noise, (j,)), 0.0)
        store(out, (i,), density)


@part
def _load_shares(
    given: Array, start: int, size: int, width: int, weights: Array, scores: Array
) -> None:
    for k in range(len(scores)):
        for i in range(size // WIDE * WIDE, width, WIDE):
            store(scores, (k, i), fill_wide(0.0))
    copy_columns(given, start, size, scores, 0)
    for k in range(len(scores) if weights.size else 0):
        for i in range(0, size, WIDE):
            store(scores, (k, i), load_wide(scores, (k, i)) * load_wide(weights, (i,)))


@part
def _write_rows(
    row_density: Array, scores: Array, size: int, density: Array, posterior: Array
) -> None:
    for i in range(size if density.size else 0):
        store(density, (i,), item(row_density, (i,)))
    for k in range(posterior.shape[1]):
        for i in range(size):
            store(posterior, (i, k), item(scores, (k, i)))


@part
def _mirror(second: Array) -> None:
    starts, components, rows, _ = second.shape
    for s in range(starts):
        for k in range(components):
            for a in range(rows):
                for b in range(a):
                    store(second, (s, k, a, b), item(second, (s, k, b, a)))
