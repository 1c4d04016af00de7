"""Ways out of a local maximum: dissolve one component, and grow a new one somewhere else.

This is split-and-merge (Ueda, Nakano, Ghahramani and Hinton, 2000) on the responsibilities, so
it suits any model. The rows of the dissolved component go to their next best one.
"""

import numpy as np

from latentia.engine import Array
from latentia.models import partitions
from latentia.models.starts import Starts

KINDS = [[0, 1, 2, 3, 4, 5, 5, 6]]


class Moves:
    """Proposals around one fit, from its posteriors (k, rows) and log-densities on the sample."""

    def __init__(self, starts: Starts, posterior: Array, log_density: Array) -> None:
        self.starts, self.log_density = starts, log_density
        self.posterior = posterior + 1e-300
        self.masses = self.posterior * starts.weights
        self.frames: dict[int, Array] = {}

    def relocate(self, count: int, rng: np.random.Generator, to_outliers: bool = False) -> Array:
        """Responsibilities (count, k, rows), each with one component moved."""
        first, k = self.starts.n_classes, len(self.posterior)
        # Dissolving a component costs each of its rows the log of what the others explain.
        costs = -np.log1p(-np.minimum(self.posterior, 1 - 1e-4)) @ self.starts.weights
        odds = 1 / (1 + costs[first:].argsort().argsort())
        gone = first + partitions.pick(np.broadcast_to(odds, (count, k - first)), rng)[:, 0]
        shares = np.repeat(self.posterior[None], count, axis=0)
        shares[np.arange(count), gone] = 0
        shares /= shares.sum(axis=1, keepdims=True)
        return self._grow(shares, gone, [6] if to_outliers else KINDS[0], rng)

    def extend(self, count: int, rng: np.random.Generator) -> Array:
        """Responsibilities (count, k + 1, rows), each with a component added."""
        k, n = self.posterior.shape
        shares = np.zeros((count, k + 1, n))
        shares[:, :k] = self.posterior
        return self._grow(shares, np.full(count, k), KINDS[0], rng)

    def _grow(
        self, shares: Array, empty: Array, kinds: list[int], rng: np.random.Generator
    ) -> Array:
        count, k = len(shares), len(self.posterior)
        odds = np.sqrt(self.masses.sum(axis=1)) * (np.arange(k) != empty[:, None])
        donors = partitions.pick(odds, rng)[:, 0]
        kinds = rng.permutation(np.resize(kinds, max(count, len(kinds))))
        for start, new, donor, kind in zip(shares, empty, donors, kinds, strict=False):
            if kind < 5:
                start[new] = start[donor] * self._half(donor, kind, rng)
                start[donor] -= start[new]
            else:
                rows = self._neighbourhood(kind, rng)
                start[:, rows] = 0
                start[new, rows] = 1
        return self.starts.keep_labels(shares)

    def _frame(self, component: int) -> Array:
        """The points as the component sees them: centred and whitened."""
        if component not in self.frames:
            points, mass = self.starts.points.coordinates, self.masses[component]
            if self.starts.can_whiten:
                self.frames[component] = partitions.whiten(points, mass)
            else:
                self.frames[component] = points - mass @ points / mass.sum()
        return self.frames[component]

    def _half(self, component: int, kind: int, rng: np.random.Generator) -> Array:
        frame, mass = self._frame(component), self.masses[component]
        if kind == 0:
            return frame[:, 0] > 0
        if kind == 1:
            return frame @ rng.standard_normal(frame.shape[1]) > 0
        if kind == 2:
            column = self.starts.points.coordinates[:, rng.integers(frame.shape[1])]
            return column > column[partitions.pick(mass, rng)]
        radii = np.vecdot(frame, frame)
        if kind == 3:
            return radii > mass @ radii / mass.sum()
        return frame @ np.linalg.eigh(frame.T * (mass * radii) @ frame)[1][:, 0] > 0

    def _neighbourhood(self, kind: int, rng: np.random.Generator) -> Array:
        weights = self.starts.weights
        if kind == 5:
            row = partitions.pick(weights, rng)[0]
        else:
            row = self.log_density.argsort()[int(len(weights) ** (0.7 * rng.random())) - 1]
        frame = self._frame(self.posterior[:, row].argmax())
        least = min(frame.shape[1] + 2, len(weights) // len(self.posterior))
        most = max(len(weights) / len(self.posterior) / 2, least)
        size = int(least * (most / least) ** rng.random())
        offsets = frame - frame[row]
        return np.vecdot(offsets, offsets).argpartition(size - 1)[:size]
