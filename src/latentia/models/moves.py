"""Ways out of a local maximum, as new responsibilities, so that they suit any model.

The main one is split-and-merge (Ueda, Nakano, Ghahramani and Hinton, 2000): a component is
dissolved into its neighbours, and a new one is grown somewhere else.
"""

from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np

from latentia.engine import Array
from latentia.models import partitions
from latentia.models.starts import Starts

# Given a component to take from, the share of each row that the new one gets.
Growth = Callable[[Array, int], Array]


class Moves:
    """Proposals around one fit, from its posteriors (k, rows) and log-densities on the sample."""

    def __init__(
        self, starts: Starts, posterior: Array, log_density: Array, rng: np.random.Generator
    ) -> None:
        self.starts, self.rng = starts, rng
        self.log_density, self.worst_first = log_density, log_density.argsort()
        self.posterior = posterior + 1e-300
        self.masses = self.posterior * starts.weights
        self.frames: dict[int, Array] = {}
        self.splits = [self._by_length, self._by_gap, self._by_slant, self._by_column]
        small = [
            self._by_density,
            self._by_density,
            self._anywhere,
            self._anywhere,
            self._at_outlier,
        ]
        self.growths = self.splits + small

    def relocate(self, count: int) -> Array:
        """Responsibilities (count, k, rows), each with one component moved."""
        return self._grow(*self._dissolve(count), self.growths)

    def resplit(self, count: int) -> Array:
        """The same, always to take half of another component."""
        return self._grow(*self._dissolve(count), self.splits[:2] + self.splits)

    def mend(self, count: int) -> Array:
        """The same, from a component that is little needed to one that shows two modes."""
        return self._grow(*self._dissolve(count, bias=1.5), [self._between_modes])

    def rescue(self, count: int) -> Array:
        """The same, always to the rows that are explained worst."""
        return self._grow(*self._dissolve(count), [self._beyond_outlier, self._at_outlier])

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
        part = self.rng.uniform(0.3, 0.9, (count, 1, 1))
        return self.posterior * (self.rng.random((count, 1, len(self.worst_first))) < part)

    def without_weakest(self, count: int) -> Array:
        """Responsibilities in which one of the `count` least needed components is empty."""
        return self._without(self._weakest_first()[:count])

    def _weakest_first(self) -> Array:
        """The unlabelled components, by what their rows would lose in the others."""
        first = self.starts.n_classes
        losses = -np.log1p(-np.minimum(self.posterior[first:], 1 - 1e-4)) @ self.starts.weights
        return first + losses.argsort()

    def _dissolve(self, count: int, bias: float = 1) -> tuple[Array, Array]:
        order = self._weakest_first()
        gone = order[partitions.pick(1 / np.arange(1, len(order) + 1) ** bias, self.rng, count)]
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

    def _by_length(self, proposal: Array, donor: int) -> Array:
        frame = self._frame(donor)
        along = (
            frame[:, 0] if self.starts.can_whiten else partitions.longest(frame, self.masses[donor])
        )
        return self._take(proposal, donor, along > 0)

    def _between_modes(self, proposal: Array, donor: int) -> Array:
        evidence, upper = self._modes
        donor = partitions.pick((evidence**2 + 1e-9) * proposal.any(axis=1), self.rng)[0]
        return self._take(proposal, donor, upper == donor)

    @cached_property
    def _modes(self) -> tuple[Array, Array]:
        """Each component's evidence of two modes, and whose upper mode each row is in, or -1."""
        points, nearest = self.starts.points, self.posterior.argmax(axis=0)
        evidence, upper = np.zeros(len(self.posterior)), np.full(len(nearest), -1)
        for component in range(len(evidence)):
            if len(rows := np.flatnonzero((nearest == component) & (points.weights > 0))) > 3:
                own = points.coordinates[rows], points.weights[rows], self.starts.can_whiten
                evidence[component], above = partitions.two_modes(*own)
                upper[rows[above]] = component
        return evidence, upper

    def _by_slant(self, proposal: Array, donor: int) -> Array:
        frame = self._frame(donor)
        return self._take(proposal, donor, frame @ self.rng.standard_normal(frame.shape[1]) > 0)

    def _by_column(self, proposal: Array, donor: int) -> Array:
        points = self.starts.points.coordinates
        column = points[:, self.rng.integers(points.shape[1])]
        cut = column[partitions.pick(self.masses[donor], self.rng)]
        return self._take(proposal, donor, column > cut)

    def _by_density(self, proposal: Array, donor: int) -> Array:
        """Into a core, which the donor explains best, and a shell."""
        order = (np.log(self.posterior[donor]) + self.log_density).argsort()
        mass, shell = self.masses[donor][order].cumsum(), np.empty(len(order), bool)
        shell[order] = mass < self.rng.uniform(0.2, 0.8) * mass[-1]
        return self._take(proposal, donor, shell)

    def _by_gap(self, proposal: Array, donor: int) -> Array:
        """Across the direction of least kurtosis, which is where two modes would show."""
        if not self.starts.can_whiten:
            return self._by_length(proposal, donor)
        frame = self._frame(donor)
        return self._take(proposal, donor, partitions.flattest(frame, self.masses[donor]) > 0)

    def _anywhere(self, proposal: Array, donor: int) -> Array:
        return self._around(proposal, partitions.pick(self.starts.weights, self.rng)[0])

    def _at_outlier(self, proposal: Array, donor: int) -> Array:
        return self._around(proposal, self._outlier())

    def _beyond_outlier(self, proposal: Array, donor: int) -> Array:
        """Take the rows that are nearer to an outlier than to its component's centre."""
        row = self._outlier()
        frame = self._frame(int(self.posterior[:, row].argmax()))
        taken = 1.0 * (2 * frame @ frame[row] > frame[row] @ frame[row])
        proposal *= 1 - taken
        return taken

    def _outlier(self) -> int:
        return self.worst_first[int(len(self.worst_first) ** (0.7 * self.rng.random() ** 2)) - 1]

    def _around(self, proposal: Array, row: int) -> Array:
        """Take this row's neighbours, few or many, from all components."""
        k, n = self.posterior.shape
        frame = self._frame(int(self.posterior[:, row].argmax()))
        least = min(frame.shape[1] + 2, max(n // (2 * k), 1))
        size = int(least * max(n / (2 * k * least), 1) ** self.rng.random())
        offsets, taken = frame - frame[row], np.zeros(n)
        taken[np.vecdot(offsets, offsets).argpartition(size - 1)[:size]] = 1
        proposal *= 1 - taken
        return taken
