"""Coordinates for Gaussians that keep any of the 14 covariance structures.

A covariance is ``F @ F.T``, with ``F = axes @ turn @ diag(deviations)``. Volume and shape move the
deviations. Orientation moves the turn: a rotation, or a shear where shape and orientation are
shared alike, since the structure then holds under any linear map.
"""

import numpy as np
from scipy.linalg import helmert, null_space

from latentia.engine import Array
from latentia.families import floors
from latentia.families.fused import FusedGaussian, GaussianParams
from latentia.families.local_coordinates.patch import Patch, release
from latentia.families.structures import Structure
from latentia.kernels.gaussian import Moments


def gaussian(family: FusedGaussian, params: GaussianParams) -> Patch:
    """Its statistics are the moments, and the counts that divide their scatter."""
    chart = _Diagonal(family, params) if family.structure.diagonal else _Full(family, params)
    floored = chart.floored if family.structure.diagonal else chart.floored[..., None]
    released = GaussianParams(
        params.means,
        release(params.covariances, floored),
        release(params.whiten, floored),
        release(params.log_peak, chart.floored.max(axis=1)),
    )
    return Patch(chart.size, chart.move, chart.score, released)


class _Diagonal:
    """An offset has the means in standard deviations, and then the steps along `scalings`."""

    def __init__(self, family: FusedGaussian, params: GaussianParams) -> None:
        self.family, self.params = family, params
        self.k, self.d = params.means.shape
        self.n_means = params.means.size if family.fixed_means is None else 0
        is_fixed = family.fixed_covariances is not None
        self.floored = self._on_the_floor() & (not is_fixed)
        self.held = self.floored | is_fixed
        self.scalings = _scalings(family.structure, self.held)
        self.size = self.n_scaled = self.n_means + len(self.scalings)

    def move(self, offset: Array) -> GaussianParams:
        means = self.params.means + self._shifts(offset) / self.params.whiten
        return self.family.params(means, self.params.covariances * self._stretch(offset))

    def score(self, offset: Array, stats: tuple[Moments, Array]) -> Array:
        moments, divisors = self._with_prior(offset, *stats)
        precisions = 1 / (self.params.covariances * self._stretch(offset))
        pulls = moments.first * precisions / self.params.whiten
        return self._gather(pulls, moments.second * precisions - divisors[:, None])

    def _on_the_floor(self) -> Array:
        floor = self.family.columns.floor
        least = floors.spherical(floor) if self.family.structure.shape == "I" else floor
        return self.params.covariances < 1.01 * (least + self.family.reg_covar)

    def _shifts(self, offset: Array) -> Array:
        shape = self.k, self.d
        return offset[: self.n_means].reshape(shape) if self.n_means else np.zeros(shape)

    def _stretch(self, offset: Array) -> Array:
        """(K, d): what multiplies the variance along each axis."""
        return np.exp(offset[self.n_means : self.n_scaled] @ self.scalings).reshape(self.k, self.d)

    def _gather(self, pulls: Array, excess: Array) -> Array:
        """`excess` is the whitened scatter along each axis, less what is expected of it."""
        return np.concatenate([pulls.ravel()[: self.n_means], self.scalings @ excess.ravel() / 2])

    def _with_prior(
        self, offset: Array, moments: Moments, divisors: Array
    ) -> tuple[Moments, Array]:
        prior, divisors = self.family.prior, divisors[: self.k]
        if (shrinkage := self.family.shrinkage) is not None:
            second = moments.second + shrinkage.scatter(self.move(offset))
            return moments._replace(second=second), divisors + shrinkage.rows
        if prior is None:
            return moments, divisors
        return prior.update(moments, self.move(offset).means), divisors + prior.rows


class _Full(_Diagonal):
    """The offset goes on with an entry of the turn for each pair of axes."""

    def __init__(self, family: FusedGaussian, params: GaussianParams) -> None:
        super().__init__(family, params)
        structure, moving = family.structure, ~self.held.any(axis=1)
        self.roots = params.covariances @ params.whiten.mT
        self.rotates = structure.shape != structure.orientation and moving.any()
        self.axes, self.to_axes = self.roots, params.whiten
        self.deviations = np.ones((self.k, self.d))
        if self.rotates:
            self.axes = _principal_axes(params.covariances, structure.orientation == "E")
            self.to_axes = self.axes.mT
            self.deviations = np.linalg.norm(self.to_axes @ self.roots, axis=-1)
        owners = _copies(structure.orientation, self.k)
        self.owners, self.pairs = owners[owners @ ~moving == 0], np.tril_indices(self.d, -1)
        self.size += len(self.owners) * len(self.pairs[0])

    def move(self, offset: Array) -> GaussianParams:
        means = self.params.means + (self.roots @ self._shifts(offset)[..., None])[..., 0]
        roots = self.axes @ self._turn(offset) * self._deviations(offset)[:, None]
        spreads = np.where(self.held[..., None], self.params.covariances, roots @ roots.mT)
        return self.family.params(means, spreads)

    def score(self, offset: Array, stats: tuple[Moments, Array]) -> Array:
        moments, divisors = self._with_prior(offset, *stats)
        turn, deviations = self._turn(offset), self._deviations(offset)[..., None]
        unturn, identity = np.linalg.inv(turn), np.eye(self.d)
        whiten = unturn @ self.to_axes / deviations
        pulls = (whiten @ self.roots).mT @ (whiten @ moments.first[..., None])
        excess = whiten @ moments.second @ whiten.mT - divisors[:, None, None] * identity
        slopes = unturn.mT @ (excess / deviations * deviations.mT)
        if self.rotates:
            half = (turn.mT + identity) / 2
            slopes = 2 * half @ slopes @ half
            slopes = slopes - slopes.mT
        turning = self.owners @ slopes[:, *self.pairs]
        return np.append(self._gather(pulls, excess.diagonal(axis1=1, axis2=2)), turning)

    def _on_the_floor(self) -> Array:
        """A matrix that touches the floor in any direction is held as a whole."""
        least = np.sqrt(self.family.columns.floor + self.family.reg_covar)
        touches = np.linalg.norm(self.params.whiten * least, 2, axis=(1, 2)) ** 2 > 1 / 1.01
        return np.repeat(touches[:, None], self.d, axis=1)

    def _deviations(self, offset: Array) -> Array:
        return self.deviations * np.sqrt(self._stretch(offset))

    def _turn(self, offset: Array) -> Array:
        entries = offset[self.n_scaled :].reshape(len(self.owners), len(self.pairs[0]))
        lower, identity = np.zeros((self.k, self.d, self.d)), np.eye(self.d)
        lower[:, *self.pairs] = self.owners.T @ entries
        if self.rotates:  # Cayley's transform
            return 2 * np.linalg.inv(identity - lower + lower.mT) - identity
        return identity + lower


def _copies(letter: str, k: int) -> Array:
    """A row for each copy of a volume, shape or orientation, marking the components that use it."""
    return {"I": np.zeros((0, k)), "E": np.ones((1, k)), "V": np.eye(k)}[letter]


def _scalings(structure: Structure, held: Array) -> Array:
    """Rows of K x d changes to the log-variances, which leave the `held` ones as they are."""
    k, d = held.shape
    volumes = np.kron(_copies(structure.volume, k), np.ones((1, d)))
    rows = np.vstack([volumes, np.kron(_copies(structure.shape, k), helmert(d))])
    if not held.any():
        return rows
    return null_space(rows[:, held.ravel()].T).T @ rows * ~held.ravel()


def _principal_axes(covariances: Array, shared: bool) -> Array:
    if shared:  # an uneven blend has the same axes, and no ties
        blend = np.tensordot(np.sqrt(2 + np.arange(len(covariances))), covariances, 1)
        covariances = np.broadcast_to(blend, covariances.shape)
    return np.linalg.svd(np.linalg.cholesky(covariances))[0]
