"""The bootstrap likelihood-ratio test for the number of components (McLachlan, 1987)."""

from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from sklearn.base import clone

from latentia.data import sampling
from latentia.data.rows import passes
from latentia.data.threads import serial_blas
from latentia.engine import Array, Status
from latentia.estimators import inputs
from latentia.estimators.prepared_data import SAMPLE_ROWS, Training
from latentia.estimators.uncertainty.methods import Uncertainty
from latentia.families.structures import Structure
from latentia.models import criteria, resampling
from latentia.models.single_run import Result


@dataclass(frozen=True)
class RatioTest:
    """A small `p_value` says that `null` components are too few.

    Attributes
    ----------
    null, alternative : int
        The two numbers of components.
    statistic : float
        Twice the gain in log-likelihood from the one to the other.
    p_value : float
        The share of all the statistics, this one included, that are at least as large.
    statistics : ndarray
        Those of the data sets that were drawn from the smaller model.
    """

    null: int
    alternative: int
    statistic: float
    p_value: float
    statistics: Array = field(repr=False)


def likelihood_ratio_test(
    estimator: Any,
    X: Any,
    *,
    alternative: int | None = None,
    n_resamples: int = 99,
    sample_weight: Any = None,
    labels: Any = None,
    lengths: Any = None,
    sequence: Any = None,
    random_state: Any = None,
) -> RatioTest:
    """Test the estimator's `n_components` against more, by a parametric bootstrap.

    The ratio has no chi-squared law here, so both models are fitted afresh to data sets that are
    drawn from the smaller. A larger fit that is degenerate counts as no gain.

    Parameters
    ----------
    estimator : GaussianMixture, Mixture or an HMM
        The smaller model. It need not be fitted, and is not changed.
    X, sample_weight, labels, lengths, sequence
        As for its `fit`.
    alternative : int, optional
        The larger number of components; by default, one more.
    n_resamples : int
        The data sets to draw. The least possible p-value is 1 / (n_resamples + 1).
    random_state : int, Generator or RandomState, optional
        By default, the estimator's.
    """
    if not isinstance(estimator, Uncertainty) or estimator._is_variational():
        raise TypeError(f"The test compares maximum likelihoods, which {estimator!r} does not fit.")
    small: Any = clone(estimator)
    small._check_arguments()
    null, count = small.n_components, inputs.read_count(n_resamples, "n_resamples")
    alternative = null + 1 if alternative is None else inputs.read_count(alternative, "alternative")
    if alternative <= null:
        raise ValueError(f"alternative must be more than the estimator's {null} components.")
    layout = {n: v for n, v in (("lengths", lengths), ("sequence", sequence)) if v is not None}
    if layout and not hasattr(small, "transmat_prior"):
        raise ValueError(f"{min(layout)} is for HMMs; {type(small).__name__} has no sequences.")
    rng = small._generator(random_state)
    pair = [clone(small).set_params(n_components=k, random_state=rng) for k in (null, alternative)]
    sums = not Structure.named(small.covariance_type).diagonal
    with serial_blas():
        tables = [own._prepare(X, sample_weight, labels, sums, **layout) for own in pair]
        observed, model, fit = _compare(pair, tables)
        if fit.status is not Status.CONVERGED:
            raise ValueError(
                f"The fit with n_components={null} has the status {fit.status.value!r}, so there "
                "is no sound model to draw data from."
            )
        found = []
        for _ in range(count):
            rows = resampling.simulate(model, fit.params, tables[0].batch, rng)
            sample = sampling.draw(rows._replace(firsts=None), SAMPLE_ROWS)
            gain = 0.0
            with suppress(_NoRoomError):
                gain = _compare(pair, [replace(t, batch=rows, sample=sample) for t in tables])[0]
            found.append(gain)
    statistics = np.array(found)
    as_large = int(np.count_nonzero(statistics >= observed - 2 * model.margin(fit.objective)))
    return RatioTest(null, alternative, observed, (1 + as_large) / (1 + count), statistics)


class _NoRoomError(ValueError):
    """The rows cannot hold the model, as when too few of them differ."""


def _compare(pair: list[Any], tables: list[Training]) -> tuple[float, Any, Any]:
    """The statistic, and the smaller model with its fit."""
    tables[0].require_clear_weights("the test")
    try:
        setups = [own._setup(table) for own, table in zip(pair, tables, strict=True)]
    except ValueError as error:
        raise _NoRoomError(*error.args) from None
    small, large = (setup.run(None, None).result for setup in setups)
    worth = tables[0].sample.table_rows / tables[0].batch.total_weight
    gain = 2 * worth * (_log_likelihood(large, tables[1]) - _log_likelihood(small, tables[0]))
    return float(gain) if gain > 0 and large.is_sound else 0.0, small.model, small.fit


def _log_likelihood(result: Result, table: Training) -> float:
    """Without any prior, which one fit may have and the other not; and with the same floor."""
    model, fit = result.model, result.fit
    own = fit.objective - float(model.log_prior(fit.params))
    return criteria.bounded_log_likelihood(model, fit.params, passes(table.batch), own)
