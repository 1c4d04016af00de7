"""Checks that any family can be run through: the built-in ones, and your own."""

import warnings
from typing import Any

import numpy as np
from numpy.testing import assert_allclose

from latentia import engine
from latentia.data.batch import Batch
from latentia.engine import trees
from latentia.estimators.mixture import Mixture

_DRAWS = 20_000


def check_family(family: Any, X: Any, n_components: int = 2, random_state: int = 0) -> None:
    """Raise an AssertionError that names the first property that `family` breaks.

    `X` is a few hundred complete rows from about `n_components` distinct components. If the family
    is to take missing cells, give `X` some.

    - chunks: the statistics of two halves add up to those of the whole;
    - weights: a weight of 2 equals a repeated row;
    - monotone: plain EM never lowers the likelihood;
    - normalised: under a component, the mean ratio of another's density to its own is 1;
    - recovery: a fit to rows that `sample` drew finds the distribution that they came from.
    """
    fitted = Mixture(n_components, family, n_init=1, max_iter=0, random_state=random_state)
    with warnings.catch_warnings(action="ignore"):
        model, start = fitted.fit(X)._fitted()
    batch, rng = fitted._read_reduced(X), np.random.default_rng(random_state)

    def statistics(rows: Batch) -> Any:
        return trees.flatten(model.e_step(start, rows))

    def same(found: Any, expected: Any, message: str) -> None:
        assert_allclose(
            found, expected, rtol=1e-8, atol=1e-9 * abs(expected).max(), err_msg=message
        )

    halves = statistics(batch.rows(slice(None, None, 2))) + statistics(
        batch.rows(slice(1, None, 2))
    )
    same(halves, statistics(batch), "chunks: the statistics of batches do not add up")
    repeats = rng.integers(3, size=len(batch.X))
    repeated = statistics(batch.rows(np.arange(len(batch.X)).repeat(repeats)))
    same(
        statistics(batch._replace(weights=repeats * 1.0)), repeated, "weights: not equal to repeats"
    )

    fit = engine.fit(model, batch, start, method=engine.EM(), tol=1e-6, max_iter=200)
    if fit.status in ("decreased", "degenerate"):
        raise AssertionError(f"monotone: EM ended as {fit.status}; check m_step against log_prob")

    drawn = Batch(model.sample(fit.params, _DRAWS, rng)[0])
    own = model.log_density(fit.params, drawn)
    # A neighbour in the same family, from a fit to half of the rows.
    few = batch.rows(slice(None, None, 2))
    other = engine.fit(model, few, fit.params, method=engine.EM(), tol=0, max_iter=1).params
    ratios = np.exp(model.log_density(other, drawn) - own)
    if not abs(ratios.mean() - 1) < 5 * ratios.std() / _DRAWS**0.5 + 1e-9:
        raise AssertionError("normalised: log_prob is not the log-density of what sample draws")

    gain = engine.fit(model, drawn, fit.params, tol=1e-2, max_iter=200).objective - own.sum()
    # Twice the gain is about chi-squared, with a degree of freedom for each parameter.
    if not gain < model.n_parameters(fit.params) + 15:
        raise AssertionError(f"recovery: a fit to sampled rows moves away, gaining {gain:.0f} nats")
