"""The arguments of k-means, turned into a model and its starts."""

from collections.abc import Callable
from typing import Any

import numpy as np

from latentia import engine
from latentia.data import sampling
from latentia.data.batch import Batch
from latentia.data.rows import held, passes
from latentia.engine import Array, Step
from latentia.estimators import inputs
from latentia.estimators.training import Training
from latentia.models import breathing, fitting, kmeans, partitions
from latentia.models.climbing import Settings
from latentia.models.search import Search
from latentia.models.starts import MANY, Starts

_SEEDING_ROWS = 100_000  # at least, where seeds come from a sample
_MOST_STARTS, _WORK = 10, 4e7  # for "auto"; and operations in a pass of all that are refined


class KMeansSetup:
    def __init__(self, estimator: Any, training: Training) -> None:
        training.require_room(estimator.n_clusters, "n_clusters")
        least_move = estimator.tol and estimator.tol * _mean_variance(training)
        self.model = kmeans.KMeans(estimator.n_clusters, training.columns, least_move)
        self.estimator, self.training = estimator, training

    def run(self) -> fitting.Outcome:
        own, model, training = self.estimator, self.model, self.training
        # The centres settle by themselves, so the loop only has to notice that they have.
        tol, callback = 1e-200, self._report if own.verbose else None
        settings = Settings(
            engine.EM(), tol, own.max_iter, own.n_threads, callback, training.journal
        )
        rng, n_rows = training.generator(own.random_state), training.sample.table_rows
        if isinstance(own.init, str) and own.n_init == "auto" and model.k < MANY:
            starts = Starts(training.sample_for(model.k, model.rows_needed), model)
            search = Search(model, starts, settings, rng)
            search.run("k-means++" if own.init == "k-means++" else "random_from_data")
            return fitting.from_search(search, training.batch)
        shape = (model.k, training.redundancy.n_columns)
        count = inputs.read_count(self._count(), "n_init", 3 * model.k * shape[1])
        draw = self._drawer(rng)
        points = np.stack([inputs.read_array(draw(), shape, "init") for _ in range(count)])
        return fitting.from_starts(model, training.batch, n_rows, model.start(points), settings)

    def _count(self) -> int:
        own, work = self.estimator, self.model.row_cost * self.training.sample.table_rows
        if not (isinstance(own.init, str) or callable(own.init)):
            return 1
        if own.n_init != "auto":
            return own.n_init
        return _MOST_STARTS if callable(own.init) else int(np.clip(_WORK / work, 1, _MOST_STARTS))

    def _drawer(self, rng: np.random.Generator) -> Callable[[], Any]:
        """A function that gives one start's centres."""
        init, model, training = self.estimator.init, self.model, self.training
        if not (isinstance(init, str) or callable(init)):
            return lambda: init
        refined = isinstance(init, str) and self.estimator.n_init == "auto"
        whole = None if refined else held(training.batch)
        rows = whole or sampling.draw(training.batch, max(_SEEDING_ROWS, 30 * model.k)).batch
        if callable(init):
            state = np.random.RandomState(rng.integers(2**32))
            return lambda: init(rows.X, model.k, random_state=state)
        # With no search to follow, a small distant cluster has to be found by the seeding.
        rows = training.sample.batch if training.sample.whole else rows
        points = partitions.Points(model.embed(rows.X), rows.row_weights())
        spread = np.array([init == "k-means++"])

        def seeded() -> Array:
            chosen = rows.X[points.seed(model.k, spread, rng, greedy=True)[1][0]]
            if not refined:
                return np.where(np.isnan(chosen), training.columns.centre, chosen)
            found = breathing.improve(points.coordinates, points.weights, model.embed(chosen), rng)
            return training.columns.centre + found * training.columns.scale.max()

        return seeded

    def _report(self, iteration: int, step: Step) -> None:
        print(f"Iteration {iteration}, inertia {-step.objective * self.model.unit:.8g}")


def _mean_variance(training: Training) -> float:
    """The inertia about one centre, per cell."""
    model = kmeans.KMeans(1, training.columns)
    data = passes(training.batch, model.row_cost)

    def sums(batch: Batch) -> tuple[kmeans.Assignment, Any]:
        return model.e_step(model.start(training.columns.centre[None]), batch)

    (counts, first, _), objective = data.sum(sums)
    return float((-objective * model.unit - (first**2 / counts).sum()) / counts.sum())
