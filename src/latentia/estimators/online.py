"""Learning from a stream: search the first rows as a fit does, and then go on by stepwise EM."""

import warnings
from abc import ABC, abstractmethod
from contextlib import suppress
from typing import Any, NamedTuple, Self

import narwhals.stable.v2 as nw
import numpy as np
from sklearn.exceptions import NotFittedError

from latentia.data.batch import Batch
from latentia.data.rows import Passes, passes
from latentia.data.threads import serial_blas
from latentia.engine import Array, Status, trees
from latentia.estimators import frames, inputs, unseen
from latentia.estimators.base import TrainingRows
from latentia.estimators.sources import Source, open_table
from latentia.estimators.sources.source import join
from latentia.models import stepwise
from latentia.models.stepwise import Memory

_FIRST_ROWS = 30_000  # are kept, since stepwise EM never leaves the maximum that it starts near
_GROWTH = 4  # from one search of them to the next
_SHIFT = 0.1  # in the components' shares, beyond chance, that calls for a search at once
_SIMULATED_ROWS = 100_000


class Kept(NamedTuple):
    """A batch, as a copy that can be joined to others."""

    X: Any
    sample_weight: Array | None
    labels: Array | None = None
    lengths: Array | None = None

    def ordered(self, order: Array | None) -> "Kept":
        if order is None:
            return self
        frame = nw.from_native(self.X, eager_only=True, pass_through=True)
        X = nw.to_native(frame[order], pass_through=True)
        return Kept(X, *trees.take((self.sample_weight, self.labels), order))


class Online(ABC):
    """`_memory` has the statistics of the rows so far, and `_first` the rows that are kept."""

    n_threads: int | None
    fit: Any
    labels_: Any
    _first: TrainingRows[list[Kept]] = TrainingRows()
    _searched: Array  # how many rows of the last search each component took
    _since: Array  # and how many of those that came after

    @abstractmethod
    def _fitted(self) -> tuple[Any, Any]: ...

    @abstractmethod
    def _new_rows(self, kept: Kept) -> Batch:
        """The batch, as the fitted model takes it."""

    @abstractmethod
    def _stepped(self, model: Any, params: Any, data: Passes) -> None:
        """Set the attributes after a step on these rows."""

    def _partial_fit(self, X: Any, **roles: Any) -> Self:
        X, roles = getattr(self, "_open", open_table)(X, take=True, **roles)
        if isinstance(X, Source):
            raise ValueError("partial_fit takes a batch in memory. fit takes this table whole.")
        kept = self._plain(X, **roles)
        first = self._first.rows or []
        if not hasattr(self, "n_features_in_") and not self._is_built():
            return self._begin([*first, kept])
        if not first:
            return self._step(self._new_rows(kept))
        try:
            with unseen.refusing():
                batch = self._new_rows(kept)
        except unseen.UnseenError:  # a new category is still welcome
            return self._search([*first, kept])
        except ValueError as error:
            if _columns(kept.X) == _columns(first[0].X):
                with suppress(ValueError):  # and so is a class, or a column that starts to vary
                    return self._search([*first, kept])
            raise error
        searched = self._searched.sum()
        if searched + self._since.sum() + len(batch.X) >= min(_GROWTH * searched, _FIRST_ROWS):
            return self._search([*first, kept])
        self._step(batch)
        first = [*first, kept]
        self._first, self._since = TrainingRows(first), self._since + self._census()
        return self._search(first) if _has_shifted(self._searched, self._since) else self

    def _begin(self, first: list[Kept]) -> Self:
        """Fit the first rows, or wait for more."""
        if (columns := _columns(first[-1].X)) != _columns(first[0].X):
            raise ValueError(f"This batch has other columns than the first: {columns}.")
        try:
            return self._search(first)
        except inputs.TooFewRowsError as error:
            if sum(len(kept.X) for kept in first) >= _FIRST_ROWS:
                raise
            if len(first) == 1:
                message = f"These rows are kept, but nothing is fitted until more come. {error}"
                warnings.warn(message, inputs.DataWarning, stacklevel=4)
        self._first = TrainingRows(first)
        return self

    def _census(self) -> Array:
        """Noise comes first."""
        return np.bincount(self.labels_ + 1, minlength=1 + self._fitted()[0].k)

    def _plain(self, X: Any, **roles: Any) -> Kept:
        if (frame := frames.as_frame(X := frames.unmasked(X))) is not None:
            X = frame.clone().to_native()
        elif not hasattr(X, "toarray"):  # a sparse matrix is refused where all are
            X = np.array(X, dtype=object if np.asarray(X).dtype.kind in "US" else None)
        n, labels = np.shape(X)[0] if np.ndim(X) else 0, roles.get("labels")
        weights = inputs.read_weights(roles["sample_weight"], n)
        return Kept(X, weights, None if labels is None else np.array(labels, dtype=object))

    def _search(self, first: list[Kept]) -> Self:
        X, roles = _joined(first)
        self.fit(X, **roles)
        self._searched = self._census()
        self._since = 0 * self._searched
        self._first = TrainingRows(first if len(X) < _FIRST_ROWS else None)
        return self

    def _step(self, batch: Batch) -> Self:
        model, params = self._fitted()
        memory = getattr(self, "_memory", None)
        with serial_blas(), np.errstate(all="ignore"):
            if memory is None or not memory.is_about(params):
                seen = getattr(self, "n_samples_seen_", batch.total_weight)
                stats = stepwise.scaled(self._recalled(model, params, batch), seen)
                memory = Memory(params, stats, seen)
            data = passes(batch, model.row_cost, self.n_threads)
            memory = stepwise.step(model, data, batch.total_weight, memory._replace(params=params))
            self._memory, self.n_samples_seen_ = memory, memory.seen
            self._stepped(model, memory.params, data)
        self._memory = memory._replace(params=self._fitted()[1])
        self.status_, self.converged_, self.message_ = Status.MAX_ITER, False, ""
        self.n_iter_, self.n_starts_, self.n_best_starts_ = getattr(self, "n_iter_", 0) + 1, 1, 1
        return self

    def _keep_memory(self, params: Any, stats: Any, seen: float) -> None:
        """What a fit leaves for `partial_fit` to go on from."""
        self._memory, self.n_samples_seen_ = Memory(params, stats, seen), seen
        self._first = TrainingRows()

    def _recalled(self, model: Any, params: Any, like: Batch) -> Any:
        """Statistics for one row's weight, for a model that was loaded, built or edited."""
        drawn = self._simulated(model, params, like, _SIMULATED_ROWS)
        return stepwise.scaled(model.e_step(params, drawn)[0], 1 / len(drawn.X))

    def _simulated(self, model: Any, params: Any, like: Batch, size: int) -> Batch:
        return Batch(model.sample(params, size, np.random.default_rng(0))[0])

    def _is_built(self) -> bool:
        """Has the user assigned all of the parameters?"""
        try:
            self._fitted()
        except NotFittedError:
            return False
        return True


def _columns(X: Any) -> Any:
    return sorted(map(str, X.columns)) if hasattr(X, "columns") else np.shape(X)[1:]


def _has_shifted(before: Array, since: Array) -> bool:
    """Do the new rows fall so differently that they may hold a cluster which the others lack?"""
    moved = np.abs(since / since.sum() - before / before.sum()).sum() / 2
    return since.sum() >= before.sum() / 4 and moved > _SHIFT + np.sqrt(len(since) / since.sum())


def _like(X: Any, first: Any) -> Any:
    """A table in the library of the `first`, if that is a data frame."""
    if type(X) is type(first) or not nw.dependencies.is_into_dataframe(first):
        return X
    frame, own = (nw.from_native(T, eager_only=True, pass_through=True) for T in (first, X))
    columns = [own[name].to_list() for name in frame.columns] if own is not X else X.T.tolist()
    named = dict(zip(frame.columns, columns, strict=True))
    return nw.from_dict(named, backend=frame.implementation).to_native()


def _joined(batches: list[Kept]) -> tuple[Any, dict[str, Any]]:
    tables, roles = [_like(batch.X, batches[0].X) for batch in batches], {}
    for role, otherwise in (("sample_weight", 1.0), ("labels", None), ("lengths", None)):
        if any(getattr(batch, role) is not None for batch in batches):
            pieces = ((getattr(batch, role), len(batch.X)) for batch in batches)
            roles[role] = np.concatenate(
                [np.full(n, otherwise) if values is None else values for values, n in pieces]
            )
    return join(tables), roles
