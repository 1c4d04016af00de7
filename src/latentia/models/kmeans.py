"""k-means: EM in which each row belongs wholly to its nearest centre (Lloyd, 1982)."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from latentia.data.batch import Batch
from latentia.data.columns import Columns
from latentia.data.pile import Pile
from latentia.engine import Array, Data
from latentia.kernels import kmeans


class Centres(NamedTuple):
    """Build these with `KMeans.start`."""

    points: Array  # (..., K, d)
    travel: Array  # (..., K): each centre's moves since the start, plus the longest at each step
    settled: Array  # (...): was the last move within the tolerance?


class Assignment(NamedTuple):
    counts: Array
    first: Array
    farthest: (
        Pile  # (K, ..., 1 + d) from each chunk: each cluster's farthest distance, and that row
    )


@dataclass(frozen=True, eq=False)
class KMeans:
    """The objective is minus the inertia, in multiples of `unit`.

    The centres stop once their squared moves sum to `least_move` or less.
    """

    k: int
    columns: Columns
    least_move: float = 0.0
    rows_needed, fewest_rows, owners, plain = 1, 1, None, None

    @property
    def n_states(self) -> int:
        return self.k

    @property
    def unit(self) -> float:
        floor = self.columns.floor
        return float(max(floor.min(), 1e-30 * floor.max()))  # or the widest column would overflow

    @property
    def row_cost(self) -> float:
        d = len(self.columns.centre)
        return 60 + d * (8 + self.k / 4)

    def margin(self, objective: float) -> float:
        return 1e-7 * abs(objective)

    def chance(self, params: Centres, objective: float) -> float:
        return 1e-2 * abs(objective) / (self.k * len(self.columns.centre))

    def start(self, points: Array) -> Centres:
        return Centres(points, np.zeros(points.shape[:-1]), np.zeros(points.shape[:-2], bool))

    def with_memo(self, batch: Batch) -> Batch:
        """Room for the bounds that let one run skip most distances."""
        return batch._replace(memo=np.zeros((len(batch.X), 2)))

    def loosen(self, params: Centres) -> Centres:
        """Centres that settled on a sample must move again on more rows."""
        return self.start(params.points)

    def e_step(self, params: Centres, batch: Batch) -> tuple[Assignment, Any]:
        sums = self._assign(params, batch, weights=batch.weights, memo=batch.memo)
        found = np.concatenate([sums.far_distances[..., None], batch.X[sums.far_rows]], axis=-1)
        farthest = Pile(found.swapaxes(0, -2))
        return Assignment(sums.counts, sums.first, farthest), -sums.inertia[()] / self.unit

    def m_step(self, stats: Assignment, params: Centres) -> Centres:
        seen = stats.counts > 0
        points = params.points + stats.first / np.where(seen, stats.counts, 1.0)
        empty = stats.counts.max(axis=-1) <= 0
        if empty.any():
            self._relocate(points, empty, stats)
        points = np.where(params.settled[..., None, None], params.points, points)
        moves = np.vecdot(points - params.points, points - params.points)
        travel = params.travel + np.sqrt(moves) + np.sqrt(moves.max(axis=-1, keepdims=True))
        # Another rounding-sized move would only jitter the objective.
        tiny = np.vecdot(np.spacing(points), np.spacing(points)) * 16 + 1e-16 * self.unit
        still = (moves <= tiny).all(axis=-1) | (moves.sum(axis=-1) <= self.least_move)
        return Centres(points, travel, np.asarray(still & ~empty.any(axis=-1) | params.settled))

    def estimate(
        self, data: Data, posterior: Callable[[Batch], Array], stack: tuple[int, ...] = ()
    ) -> Centres:
        def sums(batch: Batch) -> tuple[Array, Array]:
            shares, offsets = posterior(batch) * batch.row_weights(), batch.X - self.columns.centre
            return shares @ ~np.isnan(offsets), shares @ np.nan_to_num(offsets)

        counts, first = data.sum(sums)
        return self.start(self.columns.centre + first / np.maximum(counts, 1e-300))

    def resting(self, params: Centres, counts: Array) -> Assignment:
        """The statistics of clusters with these weights, whose means are the centres."""
        return Assignment(counts[:, None] + 0 * params.points, 0 * params.points, Pile())

    def recentre(self, stats: Assignment, old: Centres, new: Centres) -> Assignment:
        return Assignment(stats.counts, 0 * stats.first, Pile())

    def count(self, params: Centres, batch: Batch) -> Array:
        return 1.0 * np.bincount(self.classify(params, batch), batch.weights, self.k)

    def embed(self, X: Array) -> Array:
        return np.nan_to_num((X - self.columns.centre) / self.columns.scale.max(), copy=False)

    def n_parameters(self, params: Centres) -> int:
        return params.points.size

    def for_rows(self, n_rows: float, total_weight: float) -> "KMeans":
        return self

    def is_determined(self, params: Centres, n_rows: float) -> bool:
        return True

    def degenerate(self, params: Centres, n_rows: float) -> Array:
        """None: the inertia is bounded, and an empty cluster is moved."""
        return np.zeros(params.points.shape[:-1], bool)

    def order(self, params: Centres) -> Array:
        return np.lexsort(params.points.T[::-1])

    def permute(self, params: Centres, order: Array) -> Centres:
        return self.start(params.points[order])

    def squared_distances(self, params: Centres, batch: Batch) -> Array:
        return kmeans.squared_distances(batch.X, params.points)

    def distances(self, params: Centres, batch: Batch) -> Array:
        """(n, K), in the rows' own type."""
        squares = self.squared_distances(params, batch)
        return np.sqrt(squares, out=squares).astype(batch.X.dtype, copy=False)

    def classify(self, params: Centres, batch: Batch) -> Array:
        labels = np.empty(len(batch.X), np.intp)
        self._assign(params, batch, labels=labels)
        return labels

    @staticmethod
    def assigned(batch: Batch) -> Array:
        """The labels that the last E-step left in the batch's memo."""
        assert batch.memo is not None
        return batch.memo[:, 0].astype(np.intp)

    def leads(self, points: Array, batch: Batch) -> tuple[Array, Array, Array]:
        """Each row's nearest of `points` and its lead, roughly; and each point's farthest row."""
        batch = self.with_memo(batch)
        sums = self._assign(self.start(points), batch, weights=batch.weights, memo=batch.memo)
        return self.assigned(batch), batch.memo[:, 1], sums.far_rows

    def log_density(self, params: Centres, batch: Batch) -> Array:
        offsets = np.nan_to_num(batch.X - params.points[self.classify(params, batch)], copy=False)
        return -np.vecdot(offsets, offsets) / self.unit

    def posterior(self, params: Centres, batch: Batch) -> Array:
        """Softened just enough to show each row's next best centre."""
        squares = self.squared_distances(params, batch)
        least = squares.min(axis=1, keepdims=True)
        variance = max(least.mean() / batch.X.shape[1], self.unit)
        shares = (1 + (squares - least) / (4 * variance)) ** -8
        return shares / shares.sum(axis=1, keepdims=True)

    def _assign(self, params: Centres, batch: Batch, **rest: Any) -> kmeans.Sums:
        frame = self.columns.centre, self.columns.scale.max()
        return kmeans.assign(batch.X, batch.has_holes, params.points, *frame, params.travel, **rest)

    def _relocate(self, points: Array, empty: Array, stats: Assignment) -> None:
        """Move empty clusters, in place, onto the rows farthest from their centres."""
        found = np.asarray(stats.farthest).swapaxes(0, -2)
        distances, rows = found[..., 0], found[..., 1:]
        for start in np.ndindex(empty.shape[:-1]):
            order = np.argsort(-distances[start])[: np.count_nonzero(distances[start])]
            for k, row in zip(np.flatnonzero(empty[start]), rows[start][order], strict=False):
                points[start][k] = np.where(np.isnan(row), points[start][k], row)
