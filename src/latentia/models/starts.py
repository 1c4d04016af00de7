"""Where fits begin: varied, unit-free guesses at the responsibilities of a sample's rows."""

from functools import cached_property

import numpy as np

from latentia import engine
from latentia.data.batch import UNKNOWN, Batch
from latentia.data.columns import Columns
from latentia.data.sampling import Sample
from latentia.engine import Array
from latentia.models import breathing, partitions, policy
from latentia.models.kmeans import KMeans
from latentia.models.partitions import Points
from latentia.models.protocols import Searchable

RECIPES = ("auto", "kmeans", "k-means++", "random", "random_from_data")
_MOST_DISTANCES = 1 << 22
_FAR = 8  # scales from the median


class Starts:
    """Draws responsibilities of shape (starts, k, rows) for the sample."""

    def __init__(self, sample: Sample, model: Searchable) -> None:
        self.sample, self.embed, self.owners = sample, model.embed, model.owners
        self.has_background = model.n_states > model.k
        self.weights = sample.batch.row_weights()
        self.labels = sample.batch.row_labels()
        self.n_classes = int(self.labels.max()) + 1

    @cached_property
    def points(self) -> Points:
        """With a background component, far rows weigh nothing here, and start in it."""
        coordinates = self.embed(self.sample.batch.X)
        near = (np.abs(coordinates) < _FAR).all(axis=1) if self.has_background else 1
        return Points(coordinates, self.weights * near)

    @cached_property
    def can_whiten(self) -> bool:
        n, d = self.points.coordinates.shape
        return 1 < d <= policy.WIDEST_TO_WHITEN and n > 2 * d

    @cached_property
    def complete(self) -> Array:
        """Which rows have no hole, if enough have none; otherwise all rows.

        A first M-step puts holes at the centre, which hides how thin a cluster is.
        """
        complete = ~np.isnan(self.sample.batch.X).any(axis=1)
        share = self.weights @ complete / self.weights.sum()
        return complete | (share < policy.FEWEST_COMPLETE)

    @cached_property
    def whitened(self) -> Points:
        """Long, thin, parallel clusters are round here."""
        if not self.can_whiten:
            return self.points
        weights = self.points.weights * self.complete
        return Points(partitions.whiten(self.points.coordinates, weights), weights)

    @cached_property
    def ranged(self) -> Points:
        """Each column spans 1, so one that is nearly constant stays small."""
        coordinates, weights = self.points.coordinates, self.points.weights
        spans = np.ptp(coordinates[weights > 0] if weights.any() else coordinates, axis=0)
        return Points(coordinates / np.where(spans > 0, spans, 1), weights)

    @cached_property
    def raw(self) -> Points:
        """The columns in their own units, as scikit-learn measures distances."""
        X, weights = self.sample.batch.X, self.points.weights
        centred = np.nan_to_num(X - np.nanmedian(X, axis=0))
        return Points(centred / (np.abs(centred).max() or 1), weights)

    @cached_property
    def flattest(self) -> Points:
        """The direction in which modes are likeliest to show, however many others hide it."""
        coordinates, weights = self.whitened.coordinates, self.whitened.weights
        return Points(partitions.flattest(coordinates, weights)[:, None], weights)

    def views(self, count: int) -> list[tuple[Points, int]]:
        """Unit-free coordinates, of which each shows some clusters best, and their starts."""
        flat = int(count >= policy.FEWEST_ENTRANTS and self.can_whiten)  # more would be alike
        whitened = (count - flat) // 2
        views = [(self.ranged, count - flat - whitened), (self.whitened, whitened)]
        return [*views, (self.flattest, 1)] if flat else views

    def draw(self, k: int, count: int, rng: np.random.Generator, recipe: str = "auto") -> Array:
        if recipe == "random":
            shares = rng.random((count, k, len(self.weights)))
            return self._fresh(shares / shares.sum(axis=1, keepdims=True))
        if recipe == "auto":
            groups = [
                partitions.one_hot(self._clustered(view, k, size, rng), k) * (view.weights > 0)
                for view, size in self.views(count)
                if size
            ]
            return self._fresh(np.concatenate(groups))
        labels = self._seed(self.raw, k, count, rng, spread=recipe != "random_from_data")
        if recipe == "kmeans" and not self.n_classes:
            labels = np.stack([self._lloyd(start, k) for start in labels])
        return self._fresh(partitions.one_hot(labels, k))

    def refined(self, k: int, rng: np.random.Generator) -> Array:
        """One start, from the best k-means partition that is quick to find."""
        labels = self.breathed(self.seeds(k, rng), rng)[1]
        return self._fresh(partitions.one_hot(labels[None], k))

    def seeds(self, k: int, rng: np.random.Generator, spread: bool = True) -> Array:
        chosen = self.points.seed(k, 1, rng, spread=spread)[1][0]
        return self.points.coordinates[chosen]

    def breathed(self, centres: Array, rng: np.random.Generator) -> tuple[Array, Array]:
        """Better k-means centres among the points, and each point's."""
        points, X = self.points.coordinates, self.sample.batch.X
        if X.shape == points.shape:  # holes at the centre would pull distant clusters apart
            points = np.where(np.isnan(X), np.nan, points)
        return breathing.improve(points, self.points.weights, centres, rng)

    def from_labels(self, k: int) -> Array:
        """The labelled rows alone; then with the other rows spread evenly over the classes."""
        spread = partitions.one_hot(self.labels, k)
        return np.stack([spread * (self.labels != UNKNOWN), spread])

    def near(self, means: Array) -> Array:
        """Each row goes to the nearest of `means`."""
        _, first, groups = np.unique(means, axis=0, return_index=True, return_inverse=True)
        squares = self.points.distances(self.embed(means[first]))
        nearest, labels = squares.argmin(axis=0), np.zeros(len(self.weights), np.intp)
        for group in range(len(first)):  # equal means share their rows out in rings
            rows, members = (
                np.flatnonzero(nearest == group),
                np.flatnonzero(groups.ravel() == group),
            )
            rings = np.array_split(rows[squares[group, rows].argsort()], len(members))
            for member, ring in zip(members, rings, strict=True):
                labels[ring] = member
        return self._fresh(partitions.one_hot(labels[None], len(means)))

    def keep_labels(self, shares: Array) -> Array:
        if not self.n_classes or self.owners is not None:  # then `_seed` has seen to it
            return shares
        own = partitions.one_hot(self.labels, shares.shape[-2])
        return np.where(self.labels == UNKNOWN, shares, own)

    def pad(self, shares: Array, rows_needed: int) -> Array:
        """Lend a little of every row to a group that is too small to be estimated."""
        n_rows = self.sample.n_rows
        rows = shares @ (self.weights * (n_rows / self.weights.sum()))
        lacking = np.maximum(rows_needed - rows, 0)
        return shares + lacking[..., None] / n_rows if lacking.any() else shares

    def _fresh(self, shares: Array) -> Array:
        return self.keep_labels(shares * (self.points.weights > 0))

    def _clustered(self, points: Points, k: int, count: int, rng: np.random.Generator) -> Array:
        """Labels from k-means++ and a few of Lloyd's iterations, which would forget known ones."""
        labels = self._seed(points, k, count, rng)
        for _ in range(0 if self.n_classes else policy.LLOYD_ITERATIONS):
            labels = points.distances(points.means(labels, k)).argmin(axis=1)
        return labels

    def _seed(
        self, points: Points, k: int, count: int, rng: np.random.Generator, spread: bool = True
    ) -> Array:
        anchors = points.means(self.labels, self.n_classes) if self.n_classes else ()
        if self.owners is None:
            return points.seed(k, count, rng, anchors, spread)[0]
        nearest = points.distances(np.asarray(anchors)).argmin(axis=0)
        if points is self.ranged:  # a class of several components may have no rows at its mean
            known = np.flatnonzero(self.labels != UNKNOWN)
            known = rng.permutation(known)[: _MOST_DISTANCES // len(self.labels) + 1]
            nearest = self.labels[known[points.distances(points.coordinates[known]).argmin(axis=0)]]
        classes = np.where(self.labels == UNKNOWN, nearest, self.labels)
        labels = np.zeros((count, len(classes)), np.intp)
        for label in np.unique(classes):
            rows, own = classes == label, np.flatnonzero(self.owners == label)
            members = Points(points.coordinates[rows], points.weights[rows])
            labels[:, rows] = own[members.seed(len(own), count, rng, spread=spread)[0]]
        return labels

    def _lloyd(self, labels: Array, k: int) -> Array:
        points = self.raw
        model = KMeans(k, Columns.plain(np.zeros(points.coordinates.shape[1]), 1.0))
        batch = model.with_memo(Batch(points.coordinates, weights=points.weights))
        engine.fit(model, batch, model.start(points.means(labels, k)), method=engine.EM())
        return model.assigned(batch)
