"""Ways out of a local maximum, as new responsibilities, so that they suit any model.

The main one is split-and-merge (Ueda, Nakano, Ghahramani and Hinton, 2000): a component is
dissolved into its neighbours, and a new one is grown somewhere else.
"""

from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np

from latentia.engine import Array
from latentia.models import partitions, policy
from latentia.models.starts import Starts

# Given a component to take from, the share of each row that the new one gets.
Growth = Callable[[Array, int], Array]
_NEGLIGIBLE = 1e-3  # responsibility


class Moves:
    """Proposals around one fit, from its posteriors (k, rows) and log-densities on the sample."""

    def __init__(
        self, starts: Starts, posterior: Array, log_density: Array, rng: np.random.Generator
    ) -> None:
        self.starts, self.rng = starts, rng
        self.worst_first = log_density.argsort()
        self.posterior = posterior + 1e-300
        self.masses = self.posterior * starts.weights
        self.frames: dict[int, Array] = {}
        self.splits: list[Growth] = [self._between_modes, self._between_components]
        self.growths: list[Growth] = [*self.splits, self._at_random, self._near_a_row]

    def relocate(self, count: int) -> Array:
        """Responsibilities (count, k, rows), each with one component moved."""
        return self._grow(*self._dissolve(count), self.growths)

    def resplit(self, count: int) -> Array:
        """The same, always to where the rows show a sign of another component."""
        return self._grow(*self._dissolve(count), self.splits)

    def rescue(self, count: int) -> Array:
        """The same, always to the rows that are explained worst."""
        return self._grow(*self._dissolve(count), [self._beyond_outlier])

    def extend(self, count: int) -> Array:
        """Responsibilities (count, k + 1, rows), each with a component added."""
        k, n = self.posterior.shape
        shares = np.zeros((count, k + 1, n))
        shares[:, :k] = self.posterior
        return self._grow(shares, np.full(count, k), self.growths)

    def shake(self, count: int) -> Array:
        """The same components, each time from a random part of the rows.

        With few rows per parameter, a row holds its component's estimate towards itself. A row
        that is left out is free to go where it fits best.
        """
        part = self.rng.uniform(*policy.SHAKEN_ROWS, (count, 1, 1))
        return self.posterior * (self.rng.random((count, 1, len(self.worst_first))) < part)

    def without_weakest(self, count: int) -> Array:
        """Responsibilities in which one of the `count` least needed components is empty."""
        return self._without(self._weakest_first()[:count])

    def _weakest_first(self) -> Array:
        """The unlabelled components, by what their rows would lose in the others.

        The total loss is least for a tiny component, and the loss per row for half of a cluster.
        """
        first = self.starts.n_classes
        losses = -np.log1p(-np.minimum(self.posterior[first:], 1 - 1e-4)) @ self.starts.weights
        ranks = np.argsort([losses, losses / self.masses[first:].sum(axis=1)]).argsort()
        return first + ranks.min(axis=0).argsort(kind="stable")

    def _dissolve(self, count: int) -> tuple[Array, Array]:
        order = self._weakest_first()
        gone = order[partitions.pick(1 / np.arange(1, len(order) + 1), self.rng, count)]
        return self._without(gone), gone

    def _without(self, gone: Array) -> Array:
        shares = np.repeat(self.posterior[None], len(gone), axis=0)
        shares[np.arange(len(gone)), gone] = 0
        return shares / shares.sum(axis=1, keepdims=True) * self.posterior.sum(axis=0)

    def _grow(self, shares: Array, empty: Array, growths: Sequence[Growth]) -> Array:
        others = np.arange(len(self.posterior)) != empty[:, None]
        donors = partitions.pick(np.sqrt(self.masses.sum(axis=1)) * others, self.rng)[:, 0]
        turns = self.rng.permutation(max(len(shares), len(growths))) % len(growths)
        for proposal, new, donor, turn in zip(shares, empty, donors, turns, strict=False):
            proposal[new] = growths[turn](proposal, donor)
        return self.starts.keep_labels(shares)

    def _frame(self, component: int) -> Array:
        """The points as the component sees them: centred, and whitened if that is affordable."""
        if component not in self.frames:
            points, mass = self.starts.points.coordinates, self.masses[component]
            if self.starts.can_whiten:
                self.frames[component] = partitions.whiten(points, mass)
            else:
                self.frames[component] = points - mass @ points / mass.sum()
        return self.frames[component]

    @staticmethod
    def _take(proposal: Array, donor: int, rows: Array) -> Array:
        taken = proposal[donor] * rows
        proposal[donor] -= taken
        return taken

    def _between_modes(self, proposal: Array, donor: int) -> Array:
        """Split a component whose rows are far from Gaussian, whichever `donor` was drawn."""
        evidence, upper = self._modes
        remaining = proposal[: len(evidence)].any(axis=1)
        donor = partitions.pick((evidence**2 + 1e-9) * remaining, self.rng)[0]
        proposal *= self.starts.complete
        return self._take(proposal, donor, upper[donor])

    @cached_property
    def _modes(self) -> tuple[Array, Array]:
        """Each component's evidence of two modes, and which rows (k, n) are in its upper one."""
        coordinates = self.starts.points.coordinates
        masses = self.posterior * self.starts.points.weights * self.starts.complete
        evidence, upper = np.zeros(len(masses)), np.zeros(masses.shape, bool)
        for component, mass in enumerate(masses):
            rows = np.flatnonzero(mass > _NEGLIGIBLE * self.starts.weights)
            if len(rows) > 3:
                own = coordinates[rows], mass[rows], self.starts.can_whiten
                evidence[component], upper[component, rows] = partitions.two_modes(*own)
        return evidence, upper

    def _between_components(self, proposal: Array, donor: int) -> Array:
        """Take the rows whose component is least certain: a small cluster may lie among others."""
        entropies = -(self.posterior * np.log(self.posterior)).sum(axis=0)
        taken = 1.0 * (entropies >= np.quantile(entropies, 1 - 1 / (3 * len(proposal))))
        proposal *= 1 - taken
        return taken

    def _at_random(self, proposal: Array, donor: int) -> Array:
        """Split in halves, across a random direction."""
        frame = self._frame(donor)
        return self._take(proposal, donor, frame @ self.rng.standard_normal(frame.shape[1]) > 0)

    def _near_a_row(self, proposal: Array, donor: int) -> Array:
        """Take a random row's neighbours, few or many, from all components."""
        k, n = self.posterior.shape
        offsets = self._frame_of(row := partitions.pick(self.starts.weights, self.rng)[0])
        offsets = offsets - offsets[row]
        least = min(offsets.shape[1] + 2, max(n // (2 * k), 1))
        size, taken = int(least * max(n / (2 * k * least), 1) ** self.rng.random()), np.zeros(n)
        taken[np.vecdot(offsets, offsets).argpartition(size - 1)[:size]] = 1
        proposal *= 1 - taken
        return taken

    def _beyond_outlier(self, proposal: Array, donor: int) -> Array:
        """Take the rows that are nearer to an outlier than to its component's centre."""
        tail = min(policy.TAIL, len(self.worst_first))
        row = self.worst_first[int(tail ** (self.rng.random() ** 2)) - 1]  # mostly the very worst
        frame = self._frame_of(row)
        taken = 1.0 * (2 * frame @ frame[row] > frame[row] @ frame[row])
        proposal *= 1 - taken
        return taken

    def _frame_of(self, row: int) -> Array:
        return self._frame(int(self.posterior[:, row].argmax()))
