"""Where fits begin: varied, unit-free guesses at the responsibilities of a sample's rows."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from latentia.data.batch import UNKNOWN
from latentia.data.sampling import Sample
from latentia.engine import Array
from latentia.models import partitions
from latentia.models.partitions import Points

RECIPES = ("auto", "kmeans", "k-means++", "random", "random_from_data")
_WIDEST_TO_WHITEN = 64


class Starts:
    """Draws responsibilities of shape (starts, k, rows) for the sample."""

    def __init__(self, sample: Sample, embed: Callable[[Array], Array]) -> None:
        self.sample, self.embed = sample, embed
        self.weights = sample.batch.row_weights()
        labels = sample.batch.labels
        self.labels = np.full(len(self.weights), UNKNOWN) if labels is None else labels
        self.n_classes = int(self.labels.max()) + 1

    @cached_property
    def points(self) -> Points:
        return Points(self.embed(self.sample.batch.X), self.weights)

    @cached_property
    def can_whiten(self) -> bool:
        n, d = self.points.coordinates.shape
        return 1 < d <= _WIDEST_TO_WHITEN and n > 2 * d

    @cached_property
    def whitened(self) -> Points:
        """Long, thin, parallel clusters are round here."""
        if not self.can_whiten:
            return self.points
        return Points(partitions.whiten(self.points.coordinates, self.weights), self.weights)

    def draw(self, k: int, count: int, rng: np.random.Generator, recipe: str = "auto") -> Array:
        if recipe == "random":
            shares = rng.random((count, k, len(self.weights)))
            return self.keep_labels(shares / shares.sum(axis=1, keepdims=True))
        turn = np.arange(count)
        if recipe == "auto":
            white, spread, refined = turn % 2 == 1, turn % 8 < 6, turn % 8 < LLOYD[0]
        else:
            white, spread = turn < 0, np.full(count, recipe != "random_from_data")
            refined = np.full(count, recipe == "kmeans")
        labels = np.empty((count, len(self.weights)), np.intp)
        for chosen in (~white, white)[: 1 + white.any()]:
            points = self.whitened if chosen is white else self.points
            anchors = points.means(self.labels, self.n_classes)
            found = points.seed(k, spread[chosen], rng, anchors, greedy=recipe != "auto")[0]
            if refined.any() and not self.n_classes:
                again = refined[chosen]
                found[again] = points.lloyd(found[again], k, LLOYD[1])
            labels[chosen] = found
        return self.keep_labels(partitions.one_hot(labels, k))

    def from_labels(self, k: int) -> Array:
        """The labelled rows alone; then with the other rows spread evenly over the classes."""
        spread = partitions.one_hot(self.labels, k)
        return np.stack([spread * (self.labels != UNKNOWN), spread])

    def near(self, means: Array) -> Array:
        """Each row goes to the nearest of `means`."""
        labels = self.points.distances(self.embed(means)).argmin(axis=0)
        return self.keep_labels(partitions.one_hot(labels[None], len(means)))

    def keep_labels(self, shares: Array) -> Array:
        if not self.n_classes:
            return shares
        own = partitions.one_hot(self.labels, shares.shape[-2])
        return np.where(self.labels == UNKNOWN, shares, own)

    def pad(self, shares: Array, rows_needed: int) -> Array:
        """Lend a little of every row to a group that is too small to be estimated."""
        n_rows = self.sample.n_rows
        rows = shares @ (self.weights * (n_rows / self.weights.sum()))
        lacking = np.maximum(rows_needed - rows, 0)
        return shares + lacking[..., None] / n_rows if lacking.any() else shares


LLOYD = [4, 5]
