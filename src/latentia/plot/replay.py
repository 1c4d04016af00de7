"""Textbook EM, run again to be watched.

A fit keeps none of its iterates, and its search and acceleration would make a poor picture of EM.
So a replay starts from a blurred copy of the fitted components, which keep their numbers.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from latentia import engine
from latentia.data.batch import Batch
from latentia.data.memory import InMemory
from latentia.engine import Array, Step
from latentia.estimators import inputs
from latentia.plot.rows import Rows
from latentia.plot.view import View

_OWN_SHARE = 0.3  # of each row, which its own component gets at the start
_TOL = 1e-5  # gain per row, past which there is nothing more to see


class Replay(NamedTuple):
    model: Any
    batch: Batch
    shown: Array  # the table's row for each of the batch's
    steps: list[Step]  # the start, and each iterate

    def assigned(self, iteration: int) -> Array:
        states = self.model.classify(self.steps[iteration].params, self.batch)
        return np.where(states < self.model.k, states, -1)


def replay(view: View, rows: Rows, iterations: int, most_rows: int) -> Replay:
    iterations = inputs.read_count(iterations, "iterations")
    if view.variational and view.kind == "hmm":
        raise ValueError("A variational HMM keeps only its predictive model, so it has no replay.")
    shown, batch = rows.for_model(most_rows)
    own = rows.assigned[shown] == np.arange(view.k)[:, None]
    shares = _OWN_SHARE * own + (1 - _OWN_SHARE) * view.weights[:, None]
    data = InMemory(view.model.with_memo(batch), 0, n_threads=1)  # one chunk, as `shares` is
    with np.errstate(all="ignore"):  # a numerical failure shows in the objective
        start = view.model.estimate(data, lambda _: shares)
        steps = engine.EM()(view.model, data, start)
        tol = 0 if view.kind == "kmeans" else _TOL * batch.total_weight
        return Replay(view.model, batch, shown, list(_until_flat(steps, iterations, tol)))


def _until_flat(steps: Iterator[Step], iterations: int, tol: float) -> Iterator[Step]:
    """The climb from a blurred start may begin slowly, so a small gain must also be shrinking."""
    last = next(steps)
    yield last
    last_gain = 0.0
    for _, step in zip(range(iterations), steps, strict=False):
        gain = abs(step.objective - last.objective)
        if not np.isfinite(gain):
            return
        yield step
        if gain <= min(tol, last_gain):
            return
        last, last_gain = step, gain
