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
from latentia.estimators.prepared_data import Training
from latentia.models import fitting, kmeans, partitions, policy
from latentia.models.search import Search
from latentia.models.single_run import Settings
from latentia.models.starts import Starts

_SEEDING_ROWS = 50_000  # at least, where seeds come from a sample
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
        auto = isinstance(own.init, str) and own.n_init == "auto"
        if auto and model.k < policy.MANY:
            starts = Starts(training.sample_for(model.k, model.rows_needed), model)
            search = Search(model, starts, settings, rng)
            search.run("k-means++" if own.init == "k-means++" else "random_from_data")
            return fitting.from_search(search, training.batch)
        points = self._refined(rng) if auto else self._drawn(rng)
        return fitting.from_starts(model, training.batch, n_rows, model.start(points), settings)

    def _refined(self, rng: np.random.Generator) -> Array:
        model, table, sample = self.model, self.training.batch, self._large_sample()
        count = int(np.clip(_WORK / (model.row_cost * sample.table_rows), 1, _MOST_STARTS))
        starts, spread, found = Starts(sample, model), self.estimator.init == "k-means++", []
        origin, scale = model.columns.centre, model.columns.scale.max()
        for _ in range(count):
            points = starts.breathed(starts.seeds(model.k, rng, spread), rng)[0]
            if not sample.whole:
                centres, n_threads = model.start(origin + points * scale), self.estimator.n_threads
                if rows := fitting.with_outliers(model, centres, sample, table, n_threads):
                    points = Starts(sample._replace(batch=rows), model).breathed(points, rng)[0]
            found.append(origin + points * scale)
        return np.stack(found)

    def _large_sample(self) -> sampling.Sample:
        if self.training.sample.whole:
            return self.training.sample
        return sampling.draw(self.training.batch, max(_SEEDING_ROWS, 100 * self.model.k))

    def _drawn(self, rng: np.random.Generator) -> Array:
        """The starts that `init` and `n_init` ask for."""
        init, n_init = self.estimator.init, self.estimator.n_init
        shape = (self.model.k, self.training.redundancy.n_columns)
        if not (isinstance(init, str) or callable(init)):
            return inputs.read_array(init, shape, "init")[None]
        count = _MOST_STARTS if n_init == "auto" else n_init
        count, draw = inputs.read_count(count, "n_init", 3 * shape[0] * shape[1]), self._drawer(rng)
        return np.stack([inputs.read_array(draw(), shape, "init") for _ in range(count)])

    def _drawer(self, rng: np.random.Generator) -> Callable[[], Any]:
        init, model, training = self.estimator.init, self.model, self.training
        rows = held(training.batch) or self._large_sample().batch
        if callable(init):
            state = np.random.RandomState(rng.integers(2**32))
            return lambda: init(rows.X, model.k, random_state=state)
        # With no search to follow, a small distant cluster has to be found by the seeding.
        rows = training.sample.batch if training.sample.whole else rows
        points = partitions.Points(model.embed(rows.X), rows.row_weights())
        spread = init == "k-means++"

        def seeded() -> Array:
            chosen = rows.X[points.seed(model.k, 1, rng, spread=spread)[1][0]]
            return np.where(np.isnan(chosen), training.columns.centre, chosen)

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
