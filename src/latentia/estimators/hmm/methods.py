"""What an HMM estimator does, whatever its family."""

from functools import partial
from numbers import Integral
from typing import Any, Self

import numpy as np

from latentia.data import memory_limits
from latentia.data.batch import Batch
from latentia.data.memory import InMemory
from latentia.engine import Array
from latentia.estimators import inputs, summary
from latentia.estimators.hmm.base import DECODERS, SequenceEstimator
from latentia.estimators.hmm.forecasting import Forecast, Tracker, forecast
from latentia.estimators.sources import Source, by_parts, on_part
from latentia.models import criteria, imputation, markov
from latentia.models.hmm import HMM, HMMParams


class SequenceMethods(SequenceEstimator):
    """`X` is one sequence, or a list of them. Several in one table need `lengths`, or else
    `sequence`: the column of a data frame that names each row's, or those names.

    A row with no values is a gap, through which time advances. `labels` are known states, and
    `sample_weight` says how many times each sequence counts. Results have a row for each of `X`.
    """

    def fit(
        self,
        X: Any,
        lengths: Any = None,
        sample_weight: Any = None,
        *,
        sequence: Any = None,
        labels: Any = None,
        init_labels: Any = None,
        checkpoint: Any = None,
    ) -> Self:
        """Find the parameters.

        Parameters
        ----------
        X : array-like, data frame, or a list of them
            Steps in time order. NaN and null are missing cells.
        lengths : array-like, optional
            The lengths of the sequences, which follow each other in `X`. A value for each row,
            such as the target that a pipeline passes here, is ignored.
        sample_weight : array-like, optional
            How many times each sequence counts: a value for each sequence, or for each row.
            With `sequence`, it may also be a dict or a pandas series by the sequences' names.
        sequence : column name or array-like of shape (n,), optional
            Says which sequence each row is in. A sequence's rows need not be adjacent. The other
            methods use the same column when their data frame has it.
        labels : array-like of shape (n,), optional
            Known states; None, NaN or -1 where unknown. State k is the k-th in sorted order.
        init_labels : array-like of shape (n,), optional
            A path to start from, with an M-step.
        checkpoint : path, optional
            As for `GaussianMixture.fit`.
        """
        return self._fit(
            X, sample_weight, labels, init_labels, checkpoint, lengths=lengths, sequence=sequence
        )

    def partial_fit(
        self,
        X: Any,
        lengths: Any = None,
        sample_weight: Any = None,
        *,
        sequence: Any = None,
        labels: Any = None,
    ) -> Self:
        """Learn from one more batch of whole sequences; see `GaussianMixture.partial_fit`."""
        layout = {"lengths": lengths, "sequence": sequence}
        return self._partial_fit(X, sample_weight=sample_weight, labels=labels, **layout)

    def score(
        self,
        X: Any,
        lengths: Any = None,
        sample_weight: Any = None,
        *,
        sequence: Any = None,
        labels: Any = None,
    ) -> float:
        """The total log-likelihood."""
        data = self._data(X, lengths, sample_weight, sequence=sequence, labels=labels)
        return criteria.log_likelihood(*self._fitted(), data)

    def aic(self, X: Any, lengths: Any = None, sample_weight: Any = None, **rest: Any) -> float:
        """Akaike's information criterion; smaller is better. The arguments are `score`'s."""
        return self._criterion("aic", self._data(X, lengths, sample_weight, **rest))

    def bic(self, X: Any, lengths: Any = None, sample_weight: Any = None, **rest: Any) -> float:
        """The Bayesian information criterion, with the steps as its sample size."""
        return self._criterion("bic", self._data(X, lengths, sample_weight, **rest))

    def icl(self, X: Any, lengths: Any = None, sample_weight: Any = None, **rest: Any) -> float:
        """BIC, with the joint probability of the best path in place of the likelihood."""
        return self._criterion("icl", self._data(X, lengths, sample_weight, **rest))

    def score_samples(
        self, X: Any, lengths: Any = None, *, sequence: Any = None, labels: Any = None
    ) -> tuple[float, Array]:
        """The total log-likelihood, and `predict_proba`."""
        X, roles = self._open(X, lengths=lengths, sequence=sequence, labels=labels)
        if isinstance(X, Source):
            return self.score(X), self.predict_proba(X)
        steps = self._steps(X, **roles)
        memory_limits.require_table(len(steps.data.batch.X), steps.model.k)
        posteriors, log_likelihood = steps.each(steps.model.smoothed)
        return log_likelihood - steps.data.batch.total_penalty(), posteriors

    @by_parts
    def predict_proba(
        self, X: Any, lengths: Any = None, *, sequence: Any = None, labels: Any = None
    ) -> Array:
        """Each step's probability for each state, given its whole sequence."""
        return self.score_samples(X, lengths, sequence=sequence, labels=labels)[1]

    @by_parts
    def filter(
        self, X: Any, lengths: Any = None, *, sequence: Any = None, labels: Any = None
    ) -> Array:
        """Each step's probability for each state, given only the steps up to it."""
        steps = self._steps(X, lengths, sequence, labels)
        memory_limits.require_table(len(steps.data.batch.X), steps.model.k)
        return steps.each(steps.model.filtered)[0]

    def decode(
        self,
        X: Any,
        lengths: Any = None,
        algorithm: str | None = None,
        *,
        sequence: Any = None,
        labels: Any = None,
    ) -> tuple[float, Array]:
        """A path's joint log-probability with `X`, and the path.

        "viterbi" finds the likeliest path. "map" takes each step's likeliest state, which may
        make a path that is impossible. By default, the estimator's `algorithm` decides.
        """
        if (algorithm := algorithm or self.algorithm) not in DECODERS:
            raise ValueError(f"algorithm must be 'viterbi' or 'map', not {algorithm!r}.")
        X, roles = self._open(X, lengths=lengths, sequence=sequence, labels=labels)
        if isinstance(X, Source):
            joint, path = (on_part(self, "_decoded", X, algorithm=algorithm, at=i) for i in (0, 1))
            return sum(X.survey(joint)), X.apply(path)
        steps = self._steps(X, **roles)
        if algorithm == "viterbi":
            return steps.each(steps.model.decode)[::-1]
        path = steps.each(steps.model.smoothed)[0].argmax(axis=1)
        order = steps.sequences.order
        fixed = steps.data.batch._replace(labels=path if order is None else path[order])
        return steps.model.classified_log_likelihood(steps.params, fixed), path

    @by_parts
    def predict(
        self, X: Any, lengths: Any = None, *, sequence: Any = None, labels: Any = None
    ) -> Array:
        """Each step's state, by `decode`."""
        return self.decode(X, lengths, sequence=sequence, labels=labels)[1]

    def sample_paths(
        self,
        X: Any,
        lengths: Any = None,
        *,
        n_paths: int = 1,
        sequence: Any = None,
        labels: Any = None,
        random_state: Any = None,
    ) -> Array:
        """Paths (n_paths, n) drawn from their distribution given `X`."""
        X, roles = self._open(X, lengths=lengths, sequence=sequence, labels=labels)
        if isinstance(X, Source):
            raise ValueError("sample_paths needs its rows in memory. Give it fewer sequences.")
        steps = self._steps(X, **roles)
        count = inputs.read_count(n_paths, "n_paths", 2 * len(steps.data.batch.X))
        rng = self._generator(random_state)
        steps = steps._replace(data=InMemory(steps.data.batch, 0))  # one stream of random numbers
        return steps.each(partial(steps.model.draw_paths, count=count, rng=rng))[0].T

    @by_parts
    def impute(
        self, X: Any, lengths: Any = None, *, sequence: Any = None, labels: Any = None
    ) -> Any:
        """A copy of `X` with each missing cell at its mean, or likeliest category, given its
        whole sequence.
        """
        given = self._sequences(X, lengths, sequence)
        batch = self._batch(given.cells, None, given.labels(labels))
        steps = self._arranged(given, batch)
        filled = self._completed(batch, steps.each(partial(_completed, steps.model))[0])
        return given.split(self._filled(given.table, batch, filled))

    def forecast(
        self,
        X: Any,
        lengths: Any = None,
        *,
        steps: int = 1,
        sequence: Any = None,
        labels: Any = None,
    ) -> Forecast:
        """The states and values of the `steps` that follow each sequence, in the order in which
        the sequences first appear.
        """
        X, roles = self._open(X, lengths=lengths, sequence=sequence, labels=labels)
        if isinstance(X, Source):
            return forecast(self, np.vstack(X.survey(on_part(self, "_next", X))), steps)
        return forecast(self, self._next(X, **roles), steps)

    def tracker(self) -> Tracker:
        """A filter for live data, which takes one step at a time."""
        return Tracker(self)

    def sample(
        self, n_samples: int = 1, random_state: Any = None, currstate: int | None = None
    ) -> tuple[Any, Array]:
        """Simulate one sequence, and its states. It begins in `currstate`, if that is given."""
        model, params = self._fitted()
        if currstate is not None and not (
            isinstance(currstate, Integral) and 0 <= currstate < model.k
        ):
            raise ValueError(f"currstate must be a state from 0 to {model.k - 1}: {currstate!r}.")
        count = inputs.read_count(n_samples, "n_samples", 2 * self.n_features_in_ + 2)
        rng = self._generator(random_state)
        X, states = model.sample(params, count, rng, currstate)
        return self._table(self._redundancy.expand(X)), states

    def get_stationary_distribution(self) -> Array:
        """The long-run share of time in each state, for a chain that begins as the model does."""
        return markov.stationary(*self._read_chain())

    def dwell_times(self) -> Array:
        """The mean number of steps in a stay in each state; infinite if it is never left."""
        return markov.dwell_times(self._read_chain()[1])

    def _decoded(self, X: Any, at: int, **arguments: Any) -> Any:
        return self.decode(X, **arguments)[at]

    def _next(self, X: Any, lengths: Any, sequence: Any = None, labels: Any = None) -> Array:
        """The states' probabilities at the step after each sequence."""
        steps = self._steps(X, lengths, sequence, labels)
        ends = [steps.sequences.row(end - 1) for end in steps.sequences.lengths.cumsum()]
        return steps.each(steps.model.filtered)[0][ends] @ steps.params.transitions

    def _describe(self, notes: bool) -> str:
        params = self._fitted()[1]
        rows = [["start", *summary.cells(params.start, ".3f")]]
        rows += [
            [f"to state {state}", *summary.cells(column, ".3f")]
            for state, column in enumerate(params.transitions.T)
        ]
        rows.append(["mean stay", *(summary.stay(steps, ".3g") for steps in self.dwell_times())])
        return self._summary("Hidden Markov model", "state", rows, notes)


def _completed(model: HMM, params: HMMParams, batch: Batch) -> tuple[Array, float]:
    posterior, log_likelihood = model.smoothed(params, batch)
    return imputation.expected(model, params, batch, posterior)[0], log_likelihood
