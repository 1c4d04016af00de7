"""Each built-in family's term of Q: its expected complete-data log-density, from its statistics."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.special import gammaln

from latentia.engine import trees
from latentia.families.base import TINY
from latentia.families.binomial import Bernoulli, Binomial
from latentia.families.categorical import Categorical
from latentia.families.exponential import Exponential
from latentia.families.gamma import Gamma
from latentia.families.gaussian import Gaussian
from latentia.families.multinomial import Multinomial
from latentia.families.nested import Nested
from latentia.families.poisson import Poisson
from latentia.families.regression import Regression
from latentia.families.student import StudentT
from latentia.families.symbols import Symbols
from latentia.kernels.gaussian import Moments
from latentia.kernels.gaussian_tiles import HALF_LOG_TAU


def has_q(family: Any) -> bool:
    return hasattr(family, "q") or type(family) in _TERMS


def family_q(family: Any, params: Any, stats: Any, at: Any) -> float:
    """Q of `params`, less `log_base`, given the statistics that were computed at `at`.

    A family of one's own takes part by having a method ``q(params, stats, at)``.
    """
    if hasattr(family, "q"):
        return float(family.q(params, stats, at))
    return float(np.sum(_TERMS[type(family)](family, params, stats, at)))


def gaussian_q(params: Any, moments: Moments, at: Any) -> float:
    counts = moments.counts[: len(params.means)]
    return counts @ params.log_peak - _squared_distances(params, moments, at) / 2


def _squared_distances(params: Any, moments: Moments, at: Any) -> float:
    """Their weighted sum. The moments are about the means of `at`."""
    counts, shift = moments.counts[: len(params.means), None], params.means - at.means
    pull = 2 * moments.first - counts * shift
    if params.whiten.ndim == 2:
        return np.sum(params.whiten**2 * (moments.second - shift * pull))
    scatter = moments.second - shift[:, :, None] * pull[:, None, :]
    return np.sum(params.whiten @ scatter * params.whiten)


def _student(family: StudentT, params: Any, stats: Any, at: Any) -> Any:
    moments, counts, gaps = stats
    half, logs = params.df[:, 0] / 2, moments.counts - gaps - counts
    normal = counts @ params.log_peak - _squared_distances(params, moments, at) / 2
    gamma = counts * (half * np.log(half) - gammaln(half)) - half * (gaps + counts)
    return normal + np.sum(gamma + (family.core.d / 2 - 1) * logs)


def _nested(family: Nested, params: Any, stats: Any, at: Any) -> Any:
    each = (trees.take((params, stats, at), state) for state in range(len(params.weights)))
    mixing = _times_log(stats.counts, _within(params.weights, np.inf))
    return mixing.sum() + sum(gaussian_q(*own) for own in each)


def _regression(family: Regression, params: Any, stats: Any, at: Any) -> Any:
    gram, pull, squares = stats
    step = family._standard(params.coefficients) - family._standard(at.coefficients)
    squares = squares[:, 0] + np.vecdot(step, (gram @ step[..., None])[..., 0] - 2 * pull)
    sigmas = params.sigmas[:, 0]
    return -squares / (2 * sigmas**2) - gram[:, 0, 0] * (np.log(sigmas) + HALF_LOG_TAU)


def _binomial(family: Binomial, params: Any, stats: Any, at: Any) -> Any:
    (successes, trials), chances = stats, _within(params.probabilities, 1)
    return _times_log(successes, chances) + _times_log(trials - successes, 1 - chances)


def _poisson(family: Poisson, params: Any, stats: Any, at: Any) -> Any:
    return _times_log(stats[0], _within(params.rates, np.inf)) - stats[1] * params.rates


def _shares(family: Any, params: Any, stats: Any, at: Any) -> Any:
    return _times_log(stats, _within(params.probabilities, np.inf))


def _exponential(family: Exponential, params: Any, stats: Any, at: Any) -> Any:
    return stats[1] * np.log(params.rates) - stats[0] * params.rates


def _gamma(family: Gamma, params: Any, stats: Any, at: Any) -> Any:
    (counts, sums, logs), (shapes, rates) = stats, params
    constants = shapes * np.log(rates) - gammaln(_within(shapes, np.inf))
    return counts * constants + (shapes - 1) * logs - rates * sums


def _within(values: Any, most: float) -> Any:
    """NaN outside the parameter space, which tells a numerical step to turn back."""
    return np.where((values >= 0) & (values <= most), values, np.nan)


def _times_log(counts: Any, values: Any) -> Any:
    """With the same least value as the families' own densities."""
    return counts * np.log(np.maximum(values, TINY))


_TERMS: dict[type, Callable[[Any, Any, Any, Any], Any]] = {
    Bernoulli: _binomial,
    Binomial: _binomial,
    Categorical: _shares,
    Exponential: _exponential,
    Gamma: _gamma,
    Gaussian: lambda family, params, stats, at: gaussian_q(params, stats, at),
    Multinomial: _shares,
    Nested: _nested,
    Poisson: _poisson,
    Regression: _regression,
    StudentT: _student,
    Symbols: _shares,
}
