"""The patch of each built-in family, from its estimate and the statistics there."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import digamma

from latentia.engine import Array, trees
from latentia.families.binomial import Bernoulli, Binomial
from latentia.families.categorical import Categorical
from latentia.families.exponential import Exponential, least_mean
from latentia.families.fused import FusedGaussian, GaussianParams
from latentia.families.gamma import MOST_SHAPE, Gamma
from latentia.families.gaussian import Gaussian
from latentia.families.gmm_emission import Nested
from latentia.families.local_coordinates import patch
from latentia.families.local_coordinates.gaussian import gaussian
from latentia.families.local_coordinates.patch import Patch, join
from latentia.families.multinomial import Multinomial
from latentia.families.poisson import Poisson
from latentia.families.regression import Regression
from latentia.families.student import MOST_DF, StudentT
from latentia.families.symbols import Symbols

_NEAR = 1.001  # a limit, as a factor


def _gaussian(family: Any, params: Any, stats: Any, worth: float) -> Patch:
    inner = gaussian(getattr(family, "core", family), params)
    return join([inner], lambda moved: moved, lambda moments: [(moments, moments.counts)])


def _student(family: StudentT, params: Any, stats: Any, worth: float) -> Patch:
    def slope(df: Array, stats: Any) -> Array:
        _, counts, gaps = stats
        return df / 2 * (counts[:, None] * (np.log(df / 2) - digamma(df / 2)) - gaps[:, None])

    tails = patch.positive(params.df, slope, params.df * _NEAR > MOST_DF)
    tails = patch.fixed(params.df) if family.df else _unless_fixed(family, params, "df", tails)
    return join(
        [gaussian(family.core, GaussianParams(*params[:4])), tails],
        lambda normal, df: params._make([*normal, df]),
        lambda stats: [stats[:2], stats],
    )


def _nested(family: Nested, params: Any, stats: Any, worth: float) -> Patch:
    states, normal = range(len(params.weights)), GaussianParams(*params[:4])

    def core(state: int) -> FusedGaussian:
        if family.prior is None:
            return family.core
        return replace(family.core, prior=trees.take(family.prior, state))

    parts = [_gaussian(core(state), trees.take(normal, state), None, worth) for state in states]
    return join(
        [patch.chances(family.mixing, params.weights, stats.counts, worth), *parts],
        lambda weights, *each: params._make([*map(np.stack, zip(*each, strict=True)), weights]),
        lambda stats: [stats.counts, *(trees.take(stats, state) for state in states)],
    )


def _binomial(family: Binomial, params: Any, stats: Any, worth: float) -> Patch:
    def outcomes(stats: Any) -> Array:
        successes, trials = _with_prior(family, stats)
        return np.stack([successes, trials - successes], axis=-1)

    both = np.stack([params.probabilities, 1 - params.probabilities], axis=-1)
    inner = patch.simplex(both, outcomes(stats), worth)
    own = join([inner], lambda both: both[..., 0], lambda stats: [outcomes(stats)])
    return _whole(params, _unless_fixed(family, params, "probabilities", own))


def _shares(family: Any, params: Any, stats: Any, worth: float) -> Patch:
    real: Array | bool = True
    if isinstance(family, Categorical):
        real = np.arange(stats.shape[-1]) < np.array(family.block.levels)[:, None]
    inner = patch.simplex(params.probabilities, _with_prior(family, stats), worth, real)
    own = join([inner], lambda moved: moved, lambda stats: [_with_prior(family, stats)])
    return _whole(params, _unless_fixed(family, params, "probabilities", own))


def _symbols(family: Symbols, params: Any, stats: Any, worth: float) -> Patch:
    own = patch.chances(
        family.rule(stats[:, 0] > 0), params.probabilities[:, 0], stats[:, 0], worth
    )
    return join([own], lambda moved: params._make([moved[:, None]]), lambda stats: [stats[:, 0]])


def _poisson(family: Poisson, params: Any, stats: Any, worth: float) -> Patch:
    def slope(rates: Array, stats: Any) -> Array:
        events, exposure = _with_prior(family, stats)
        return events - exposure * rates

    events, exposure = _with_prior(family, stats)
    own = patch.positive(
        params.rates, slope, patch.vanishing(params.rates, events, exposure, worth)
    )
    return _whole(params, _unless_fixed(family, params, "rates", own))


def _exponential(family: Exponential, params: Any, stats: Any, worth: float) -> Patch:
    floored = params.rates * least_mean(family.block.columns) * _NEAR > 1

    def slope(rates: Array, stats: Any) -> Array:
        times, events = _with_prior(family, stats)
        return events - times * rates

    own = patch.positive(params.rates, slope, floored)
    return _whole(params, _unless_fixed(family, params, "rates", own))


def _gamma(family: Gamma, params: Any, stats: Any, worth: float) -> Patch:
    """A step in the shape keeps the mean, or the two would be all but collinear."""
    free_shapes, free_rates = (name not in (family.fixed or ()) for name in params._fields)
    floored = params.shapes / params.rates**2 < _NEAR * family.block.columns.floor
    capped = ((params.shapes * _NEAR > MOST_SHAPE) | floored) & free_shapes
    free = np.stack([~capped & free_shapes, np.full(capped.shape, free_rates)])

    def move(offset: Array) -> Any:
        logs = np.zeros(free.shape)
        logs[free] = offset
        logs[1] += free_rates * logs[0]
        return params._make(np.stack(params) * np.exp(logs))

    def score(offset: Array, stats: Any) -> Array:
        (shapes, rates), (counts, sums, logs) = move(offset), _with_prior(family, stats)
        by_shape = shapes * (counts * (np.log(rates) - digamma(shapes)) + logs)
        by_rate = counts * shapes - rates * sums
        return np.stack([by_shape + free_rates * by_rate, by_rate])[free]

    released = patch.release(params.shapes, capped), patch.release(params.rates, capped & free[1])
    return Patch(int(free.sum()), move, score, params._make(released))


def _regression(family: Regression, params: Any, stats: Any, worth: float) -> Patch:
    """The coefficients move along the principal axes of each component's predictors."""
    spreads, axes = np.linalg.eigh(stats[0] + 1e-100 * np.eye(stats[0].shape[-1]))
    spreads = np.maximum(spreads / spreads[:, -1:], 1e-10)
    basis = axes * (params.sigmas / np.sqrt(spreads))[:, None]
    standard = family._standard(params.coefficients)

    def move(offset: Array) -> Array:
        return family._original(standard + (basis @ offset.reshape(len(basis), -1, 1))[..., 0])

    def score(offset: Array, pull: Array) -> Array:
        return (pull[:, None] @ basis).ravel()

    def slope(sigmas: Array, stats: Any) -> Array:
        gram, _, squares = stats
        return squares / sigmas**2 - gram[:, 0, :1]

    lines = Patch(standard.size, move, score, params.coefficients)
    lines = _unless_fixed(family, params, "coefficients", lines)
    floored = params.sigmas**2 < _NEAR * family.block.columns.floor[family.target]
    noise = _unless_fixed(family, params, "sigmas", patch.positive(params.sigmas, slope, floored))
    both = join([lines, noise], type(params), lambda stats: stats)

    def whole_score(offset: Array, stats: Any) -> Array:
        return both.score(offset, [stats[1] / noise.move(offset[lines.size :]) ** 2, stats])

    return both._replace(score=whole_score)


def _with_prior(family: Any, stats: Any) -> Any:
    return stats if family.pseudo_stats is None else trees.add(stats, family.pseudo_stats)


def _unless_fixed(family: Any, params: Any, name: str, own: Patch) -> Patch:
    return patch.fixed(getattr(params, name)) if name in (family.fixed or ()) else own


def _whole(params: Any, only: Patch) -> Patch:
    """For a family that has one parameter."""
    return join([only], type(params), lambda stats: [stats])


PATCHES: dict[type, Callable[[Any, Any, Any, float], Patch]] = {
    Bernoulli: _binomial,
    Binomial: _binomial,
    Categorical: _shares,
    Exponential: _exponential,
    FusedGaussian: _gaussian,
    Gamma: _gamma,
    Gaussian: _gaussian,
    Multinomial: _shares,
    Nested: _nested,
    Poisson: _poisson,
    Regression: _regression,
    StudentT: _student,
    Symbols: _symbols,
}
