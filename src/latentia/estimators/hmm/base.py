"""What all HMM estimators do behind their methods: read sequences, and keep the chain."""

import math
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, Self

import narwhals.stable.v2 as nw
import numpy as np

from latentia.data import memory_limits
from latentia.data.batch import Batch
from latentia.data.memory import InMemory
from latentia.data.rows import Passes
from latentia.engine import Array, Data
from latentia.estimators import inputs, loading
from latentia.estimators.base import StrOptions
from latentia.estimators.cells import Cells
from latentia.estimators.hmm import sequences
from latentia.estimators.hmm.sequences import Sequences
from latentia.estimators.hmm.setup import HMMSetup, read_chances, read_probabilities
from latentia.estimators.inputs import row_name
from latentia.estimators.latent_methods import SHARED_CONSTRAINTS
from latentia.estimators.online import Kept
from latentia.estimators.prepared_data import Training
from latentia.estimators.sources import Part, Source
from latentia.estimators.table_methods import TableMethods
from latentia.families.product import Product
from latentia.families.simplex import Chances
from latentia.models.fitting import Outcome
from latentia.models.hmm import HMM, HMMParams

DECODERS = ("viterbi", "map")
CHAIN_CONSTRAINTS: dict[str, Any] = {
    name: SHARED_CONSTRAINTS[name]
    for name in ("n_components", "n_init", "accelerate", "random_state", "n_threads", "weight_type")
} | {
    "startprob_prior": "no_validation",
    "transmat_prior": "no_validation",
    "algorithm": [StrOptions(set(DECODERS))],
}


class Steps(NamedTuple):
    """A call's rows, ready for the model."""

    model: HMM
    params: HMMParams
    sequences: Sequences
    data: InMemory

    def each(self, fn: Callable[[HMMParams, Batch], tuple[Array, float]]) -> tuple[Array, float]:
        """Join the values that `fn` gives for each step, and add up its log-probabilities."""
        memory_limits.require_table(int(self.sequences.lengths.max()), self.model.k)
        parts, logs = zip(*self.data.collect(partial(fn, self.params)), strict=True)
        if not np.isfinite(total := sum(logs)):
            self.refuse_impossible()
        return self.sequences.restore(parts[0] if len(parts) == 1 else np.concatenate(parts)), total

    def refuse_impossible(self) -> None:
        filtered = self.data.map(lambda batch: self.model.log_filtered(self.params, batch)[0][:, 0])
        step = int(np.isnan(filtered).argmax())
        raise ValueError(
            f"The model gives {row_name.get()(self.sequences.row(step))} no probability after the "
            "steps before it: zeros among its probabilities, or labels, rule out every state."
        )


class SequenceEstimator(TableMethods):
    startprob_: Array
    transmat_: Array
    _model: HMM
    _params: HMMParams
    _sequence: Any = None  # the column that named the sequences in the fit

    @abstractmethod
    def _given(self) -> dict[str, Array]:
        """The checked values from which a fit starts, by the attribute's name."""

    @abstractmethod
    def _fixed(self) -> set[str]:
        """The attributes that a fit does not change."""

    @abstractmethod
    def _limits(self, total_weight: float) -> tuple[float, int]:
        """The tolerance per row, and the most iterations."""

    def _open(
        self, X: Any, *, take: bool = False, lengths: Any = None, sequence: Any = None, **roles: Any
    ) -> tuple[Any, dict[str, Any]]:
        X, roles = sequences.take_columns(X, roles, take)
        X, roles = super()._open(X, take=take, needed=sequence, **roles)
        if not isinstance(X, Source):
            return X, roles | {"lengths": lengths, "sequence": sequence}
        if X.lengths is None:
            if not take and lengths is None and sequence is None and self._sequence is not None:
                sequence = self._sequence if self._sequence in X.first(_columns) else None
            X = sequences.divide(X, lengths, sequence, take)
        return X, roles

    def _prepare(
        self, X: Any, sample_weight: Any, labels: Any, sums: bool, **layout: Any
    ) -> Training:
        if isinstance(X, Source):
            given = Sequences(None, np.asarray(X.lengths), column=X.sequence)
            training = self._measure(X, self._cells(X, given), None, None, sums)
            return replace(training, sequences=given)
        given = sequences.read(X, layout.get("lengths"), layout.get("sequence"), self._width())
        weights, labels = given.weights(sample_weight), given.labels(labels)
        training = self._measure(X := given.cells, self._cells(X, given), weights, labels, sums)
        assert isinstance(training.batch, Batch)
        batch = given.arrange(training.batch)
        return replace(training, batch=batch, sequences=given._replace(table=None))

    def _cells(self, X: Any, given: Sequences) -> Cells:
        return self._preview(X)

    def _setup(self, training: Training) -> HMMSetup:
        return HMMSetup(self, training)

    def _chain(self, given: dict[str, Array]) -> tuple[Chances, Chances]:
        """How the start and the transitions are estimated."""

        def chances(name: str, *shape: int) -> Chances:
            fixed, prior = f"{name}_" in self._fixed(), getattr(self, f"{name}_prior")
            return read_chances(shape, name, given.get(f"{name}_"), fixed, prior)

        k = self.n_components
        return chances("startprob", k), chances("transmat", k, k)

    def _assemble(
        self, family: Product, start: Chances, transitions: Chances, most_rows: float
    ) -> HMM:
        return HMM(family, self.n_components, start, transitions, most_rows)

    def _width(self) -> int | None:
        """The number of columns, if the kind of model decides it."""
        return None

    def _adopt(self, model: Any, params: Any, training: Training) -> list[str]:
        self._sequence = training.sequences.column
        return super()._adopt(model, params, training)

    def _show(self, model: Any, params: Any) -> None:
        self.startprob_, self.transmat_ = params.start.copy(), params.transitions.copy()
        self.occupancy_ = params.weights.copy()
        super()._show(model, params)

    def _record(self, model: Any, outcome: Outcome, training: Training) -> None:
        super()._record(model, outcome, training)
        self.labels_ = training.sequences.restore(self.labels_)
        # The last M-step's shares belong to the parameters before it.
        visits = self._memory.stats.counts
        self._params = self._params._replace(weights=visits / visits.sum())
        self._memory = self._memory._replace(params=self._params)
        self.occupancy_ = self._params.weights.copy()
        scale = training.sample.table_rows / training.batch.total_weight
        leaving = self._memory.stats.transitions.sum(axis=1) * scale
        stuck = [str(state) for state in np.flatnonzero(leaving < 0.5)]
        if stuck and model.transitions.n_parameters and self.n_iter_:
            self._notes.append(
                f"No step follows one in state {inputs.listing(stuck)}, so the data do not "
                "show the transitions from there."
            )

    def _classify(self, model: Any, params: Any, data: Data) -> Array:
        if self.algorithm == "map":
            return data.map(lambda batch: model.posterior(params, batch).argmax(axis=1))
        return data.map(partial(model.classify, params))

    def _fitted(self) -> tuple[HMM, HMMParams]:
        """Users may have edited the chain."""
        self._require("transmat_", "_model")
        start, transitions = self._read_chain()
        return self._model, self._params._replace(start=start, transitions=transitions)

    def _read_chain(self) -> tuple[Array, Array]:
        self._require("transmat_")
        k = len(self._params.start) if hasattr(self, "_params") else self.n_components
        start = getattr(self, "startprob_", np.full(k, 1 / k))
        return (
            read_probabilities(start, (k,), "startprob_"),
            read_probabilities(self.transmat_, (k, k), "transmat_"),
        )

    def _sequences(self, X: Any, lengths: Any, sequence: Any) -> Sequences:
        self._fitted()
        return self._as_before(X, lengths, sequence, self.n_features_in_)

    def _as_before(self, X: Any, lengths: Any, sequence: Any, width: int | None) -> Sequences:
        """By default, the column that named the sequences in the fit does so again."""
        if lengths is None and sequence is None and self._sequence is not None:
            sequence = self._sequence if self._sequence in _columns(Part(X, {})) else None
        return sequences.read(X, lengths, sequence, width)

    def _steps(
        self, X: Any, lengths: Any, sequence: Any, labels: Any = None, sample_weight: Any = None
    ) -> Steps:
        given = self._sequences(X, lengths, sequence)
        batch = self._batch(given.cells, given.weights(sample_weight), given.labels(labels))
        return self._arranged(given, batch)

    def _arranged(self, given: Sequences, batch: Batch) -> Steps:
        model, params = self._fitted()
        batch = given.arrange(self._reduced(given.cells, batch))
        return Steps(model, params, given, InMemory(batch, model.row_cost, self.n_threads))

    def _data(
        self,
        X: Any,
        lengths: Any = None,
        sample_weight: Any = None,
        *,
        sequence: Any = None,
        labels: Any = None,
    ) -> Passes:
        layout = {"lengths": lengths, "sequence": sequence}
        X, roles = self._open(X, sample_weight=sample_weight, labels=labels, **layout)
        return self._passes(X) if isinstance(X, Source) else self._steps(X, **roles).data

    def _partial_fit(self, X: Any, **roles: Any) -> Self:
        sequence = roles["sequence"]
        column = self._sequence if sequence is None or np.ndim(sequence) else sequence
        super()._partial_fit(X, **roles)
        self._sequence = column  # a search of the first rows knows only their lengths
        return self

    def _plain(self, X: Any, **roles: Any) -> Kept:
        width = getattr(self, "n_features_in_", None) if self._is_built() else self._width()
        given = self._as_before(X, roles["lengths"], roles["sequence"], width)
        weights, labels = given.weights(roles["sample_weight"]), given.labels(roles["labels"])
        kept = super()._plain(given.cells, sample_weight=weights, labels=labels)
        return kept.ordered(given.order)._replace(lengths=given.lengths)

    def _simulated(self, model: Any, params: Any, like: Batch, size: int) -> Batch:
        """Sequences about as long as these, since a chain may never come back to its start."""
        lengths = np.diff(like.beginnings(), append=len(like.X))
        lengths = np.resize(lengths, min(math.ceil(size / lengths.mean()), size // 20))
        rng = np.random.default_rng(0)
        drawn = Batch(np.vstack([model.sample(params, n, rng)[0] for n in lengths]))
        return loading.in_sequences(drawn, lengths)


def _columns(part: Part) -> list[Any]:
    return list(getattr(nw.from_native(part.X, eager_only=True, pass_through=True), "columns", ()))
