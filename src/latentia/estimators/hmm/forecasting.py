"""Looking ahead from the last step, and following a sequence as it arrives."""

from copy import copy
from typing import TYPE_CHECKING, Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np
from scipy.special import logsumexp

from latentia.data.batch import BEGINS, Batch
from latentia.engine import Array
from latentia.estimators import inputs
from latentia.families import Categorical
from latentia.models import imputation, markov

if TYPE_CHECKING:
    from latentia.estimators.hmm.methods import SequenceMethods


class Forecast(NamedTuple):
    """A row for each step ahead; with several sequences, all of one's before the next one's."""

    states: Array  # each state's probability
    expected: Any  # a table: each column's mean, or its likeliest category
    uncertainty: Any  # a table: the standard deviation, or the chance of another category
    categories: dict[Any, Array]  # by categorical column: each category's probability


def forecast(estimator: "SequenceMethods", first: Array, steps: int) -> Forecast:
    """`first` (sequences, K) has the probabilities at the first step ahead."""
    model, params = estimator._fitted()
    count = inputs.read_count(steps, "steps", first.size + 4 * len(first) * model.family.d)
    states = markov.ahead(first, params.transitions, count)
    states = states.reshape(-1, model.k)
    blank = Batch(np.full((len(states), model.family.d), np.nan), has_holes=True)
    values, doubts = imputation.expected(model, params, blank, states)
    redundancy = estimator._redundancy
    categories = {
        name: states @ own.probabilities[:, j, :levels]
        for family, own in zip(model.family.families, params.components, strict=True)
        if isinstance(family, Categorical)
        for j, (name, levels) in enumerate(
            zip(family.block.names, family.block.levels, strict=True)
        )
    }
    return Forecast(
        states,
        estimator._table(redundancy.expand(values), decode=True),
        estimator._table(redundancy.expand_spread(doubts), decode=False),
        categories,
    )


class Tracker:
    """Filters one sequence as its steps arrive, at a fixed cost for each.

    Attributes
    ----------
    probabilities : ndarray
        Each state's, at the latest step; before any, those of the first.
    log_likelihood : float
        Of the steps so far.
    n_steps : int
        How many there were.
    """

    def __init__(self, estimator: "SequenceMethods") -> None:
        self._model, self._params = estimator._fitted()
        self._estimator = copy(estimator)  # which may be fitted again meanwhile
        self._estimator.__dict__.pop("labels_", None)
        with np.errstate(divide="ignore"):  # logarithms, so that no state is ever lost
            self._next, self._moves = np.log(self._params.start), np.log(self._params.transitions)
        self.probabilities, self.log_likelihood, self.n_steps = self._params.start.copy(), 0.0, 0

    def update(self, step: Any = None) -> Array:
        """Take in one step, and return each state's probability at it.

        A step is a number, a row, or a dict by column; None is a gap. A table holds several
        steps, and gets a row for each. After an error the tracker is as it was.
        """
        several = np.ndim(step) == 2 or nw.dependencies.is_into_dataframe(step)
        estimator = self._estimator
        batch = estimator._read(step) if several else estimator._read_row(step)
        firsts = np.zeros(len(batch.X), np.int8)
        firsts[0] = BEGINS
        batch = estimator._redundancy.reduce(batch)._replace(firsts=firsts)
        logs, log_likelihood = self._model.log_filtered(self._params, batch, self._next)
        if not np.isfinite(log_likelihood):
            raise ValueError("The model gives this step no probability after the steps before it.")
        self._next = logsumexp(logs[-1][:, None] + self._moves, axis=0)
        self.probabilities = np.exp(logs[-1])
        self.log_likelihood += log_likelihood
        self.n_steps += len(logs)
        return np.exp(logs if several else logs[0])

    def forecast(self, steps: int = 1) -> Forecast:
        """The states and values of the `steps` that come next."""
        return forecast(self._estimator, np.exp(self._next)[None], steps)
