"""Ways to divide weighted points into groups, many at a time. They know nothing of models."""

import numpy as np

from latentia.data.batch import UNKNOWN
from latentia.engine import Array


def pick(odds: Array, rng: np.random.Generator, count: int = 1) -> Array:
    """For each row of `odds`, `count` indices drawn in proportion to it."""
    mass = odds.cumsum(axis=-1)
    marks = rng.random((*mass.shape[:-1], count)) * mass[..., -1:]
    return (mass[..., None, :] > marks[..., None]).argmax(axis=-1)


class Points:
    def __init__(self, coordinates: Array, weights: Array) -> None:
        self.coordinates, self.weights = coordinates, weights
        # With these extra rows, one matrix product gives squared distances.
        squares = np.vecdot(coordinates, coordinates)
        self.expanded = np.vstack([-2 * coordinates.T, np.ones(len(weights)), squares])

    def distances(self, centres: Array) -> Array:
        """Squared distances (..., n) from centres (..., d)."""
        flat = centres.reshape(-1, centres.shape[-1])
        flat = np.column_stack([flat, np.vecdot(flat, flat), np.ones(len(flat))])
        squares = (flat @ self.expanded).reshape(*centres.shape[:-1], -1)
        return np.abs(squares, out=squares)

    def means(self, labels: Array, k: int) -> Array:
        shares = (labels[..., None, :] == np.arange(k)[:, None]) * self.weights
        return shares @ self.coordinates / np.maximum(shares.sum(axis=-1, keepdims=True), 1e-300)

    def seed(
        self,
        k: int,
        count: int,
        rng: np.random.Generator,
        anchors: Array | tuple[()] = (),
        spread: bool = True,
    ) -> tuple[Array, Array]:
        """Choose k centres for each of `count` starts: the `anchors`, then points drawn at random.

        With `spread`, each is the best of a few draws that favour far points: greedy k-means++
        (Arthur and Vassilvitskii, 2007). Returns each point's nearest centre, and the indices of
        the drawn points.
        """
        starts, shape = np.arange(count), (count, len(self.weights))
        labels, nearest = np.zeros(shape, np.intp), np.full(shape, np.inf)
        chosen = np.zeros((count, k), np.intp)
        for j in range(k):
            if j < len(anchors):
                squares = self.distances(anchors[j])
            else:
                odds = (nearest if spread else nearest > 1e-12) if j else np.ones(shape)
                tries = 2 + int(np.log(k)) if spread and j else 1
                drawn = pick(odds * self.weights, rng, tries)
                options = np.minimum(self.distances(self.coordinates[drawn]), nearest[:, None])
                best = (options @ self.weights).argmin(axis=1)
                chosen[:, j], squares = drawn[starts, best], options[starts, best]
            labels[squares < nearest] = j
            nearest = np.minimum(nearest, squares)
        return labels, chosen


def one_hot(labels: Array, k: int) -> Array:
    """Responsibilities (..., k, n). An unknown label is spread evenly."""
    labels = labels[..., None, :]
    return (labels == np.arange(k)[:, None]) + (labels == UNKNOWN) / k


def axes(matrix: Array) -> tuple[Array, Array]:
    """Eigenvalues, largest first, and eigenvectors whose signs do not hang on rounding."""
    values, vectors = np.linalg.eigh(matrix)
    signs = np.where(np.sqrt(np.arange(2, len(matrix) + 2)) @ vectors < 0, -1, 1)
    return values[::-1], (vectors * signs)[:, ::-1]


def whiten(points: Array, weights: Array) -> Array:
    """The points along their principal axes, widest first, at unit variance."""
    shares = weights / weights.sum()
    centred = points - shares @ points
    variances, directions = axes(centred.T * shares @ centred)
    return centred @ (directions / np.sqrt(np.maximum(variances, 1e-12 * variances[0] + 1e-60)))


def longest(centred: Array, weights: Array) -> Array:
    """The points along their widest axis, roughly and at any scale, by power iteration."""
    along = centred[:, 0]
    for _ in range(4):
        along = centred @ ((along * weights) @ centred)
        along /= np.abs(along).max() + 1e-300
    return along


def flattest(whitened: Array, weights: Array) -> Array:
    """The points along their direction of least kurtosis."""
    fourth = whitened.T * (weights * np.vecdot(whitened, whitened)) @ whitened
    return whitened @ axes(fourth)[1][:, -1]


def two_modes(points: Array, weights: Array, can_whiten: bool) -> tuple[float, Array]:
    """The evidence that the points have two modes, and which are in the upper one.

    Equal modes make a flat distribution, and unequal ones a skewed one. The evidence is the
    Jarque-Bera statistic of the best among a few directions, without the part for heavy tails.
    """
    shares = weights / weights.sum()
    if can_whiten:
        frame = whiten(points, weights)
        most_skewed = frame @ ((shares * np.vecdot(frame, frame)) @ frame)
        views = np.column_stack([frame[:, 0], flattest(frame, weights), most_skewed])
    else:
        views = longest(points - shares @ points, weights)[:, None]
    views = views / np.sqrt(shares @ views**2 + 1e-300)
    skewness, squares = shares @ (views * views * views), views * views
    # Kurtosis less squared skewness is 3 for a Gaussian, and 1 for any two values.
    flatness = np.clip(3 + skewness**2 - shares @ (squares * squares), 0, 2) * views.any(axis=0)
    evidence = weights.sum() * (flatness**2 / 24 + np.minimum(skewness**2, 1) / 6)
    best = evidence.argmax()
    cut = np.sign(skewness[best]) * np.abs(skewness[best]) ** 0.5  # between any two exact values
    return float(evidence[best]), views[:, best] > cut
