"""The 14 covariance structures of Celeux and Govaert (1995), as M-step rules.

A covariance is a volume, a shape and an orientation. A structure's three letters say whether each
is Equal across components, Varying, or the Identity. Where no closed form exists, a rule takes
conditional steps from the previous covariances, so it never lowers Q.

Arrays have the component on the axis before the columns, and may have any axes before that.
"""

from typing import NamedTuple

import numpy as np

from latentia.engine import Array
from latentia.families import floors
from latentia.kernels.matrices import factor, rotate

CODES = (
    *("EII", "VII", "EEI", "VEI", "EVI", "VVI"),
    *("EEE", "VEE", "EVE", "VVE", "EEV", "VEV", "EVV", "VVV"),
)
ALIASES = {"spherical": "VII", "diag": "VVI", "tied": "EEE", "full": "VVV"}
_KEPT_BY_CLIPPING = ("EII", "VII", "EEI", "VVI", "EEE", "VVV")
_MULTIPLIER_STEPS = 4


class Structure(NamedTuple):
    volume: str
    shape: str
    orientation: str

    @classmethod
    def named(cls, name: str) -> "Structure":
        return cls(*ALIASES.get(name, name))

    @property
    def code(self) -> str:
        return "".join(self)

    @property
    def diagonal(self) -> bool:
        return self.orientation == "I"

    def simplest(self, k: int, d: int) -> str:
        """One code for all the structures that are the same model at this size."""
        code = self.volume + "II" if d == 1 else self.code
        return code.replace("V", "E") if k == 1 else code

    def n_parameters(self, k: int, d: int) -> int:
        copies = {"I": 0, "E": 1, "V": k}
        sizes = (1, d - 1, d * (d - 1) // 2)
        return sum(copies[letter] * size for letter, size in zip(self, sizes, strict=True))

    def rows_needed(self, d: int) -> int:
        """The fewest rows that determine what one component has of its own."""
        if not self.diagonal and "V" in (self.shape, self.orientation) and d > 1:
            return d + 1  # or an axis, even a common one, can turn to where they have no spread
        return 2 if self.volume == "V" or (self.shape == "V" and d > 1) else 1

    def m_step(self, scatter: Array, counts: Array, previous: Array, floor: Array) -> Array:
        """Covariances from each component's scatter about its mean: (..., K, d[, d]).

        The caller clips them at the floor. Where that would break the structure, they are clear
        of it already.
        """
        covariances = self._unbounded(scatter, counts, previous, floor)
        if self.code in _KEPT_BY_CLIPPING or self._clipped(covariances, floor) is covariances:
            return covariances
        # The floor's Lagrange multipliers add to the scatter. A few steps come close to them.
        padded, rows = scatter, counts.reshape(counts.shape + (1,) * (2 - self.diagonal))
        for _ in range(_MULTIPLIER_STEPS):
            padded = padded + rows * (self._clipped(covariances, floor) - covariances)
            covariances = self._unbounded(padded, counts, previous, floor)
        # That is not exact, so it has to beat the previous ones. A leap's lack the structure.
        earlier = self._unbounded(rows * previous, counts, previous, 1e-6 * floor)
        options = [self._grown(own, floor) for own in (covariances, earlier)]
        new, old = (self._q(own, scatter, counts) for own in options)
        return np.where((old > new).reshape(old.shape + (1,) * (3 - self.diagonal)), *options[::-1])

    def _clipped(self, covariances: Array, floor: Array) -> Array:
        if not self.diagonal:
            return floors.clip(covariances, floor)
        return np.maximum(covariances, floor) if (covariances < floor).any() else covariances

    def _grown(self, covariances: Array, floor: Array) -> Array:
        """With volumes that are just large enough for the floor."""
        if self.diagonal:
            factors = np.maximum((floor / covariances).max(axis=-1), 1)
        else:
            factors = floors.shortfall(covariances, floor)
        factors = factors if self.volume == "V" else factors.max(axis=-1, keepdims=True)
        return covariances * factors.reshape(factors.shape + (1,) * (2 - self.diagonal))

    def _q(self, covariances: Array, scatter: Array, counts: Array) -> Array:
        """The covariances' term of Q, less a constant, summed over the components."""
        if self.diagonal:
            terms = counts[..., None] * np.log(covariances) + scatter / covariances
            return -terms.sum(axis=(-2, -1)) / 2
        whiten, log_peak, _ = factor(covariances, np.zeros(scatter.shape[-1]))
        squares = (whiten @ scatter * whiten).sum(axis=(-2, -1))
        return (counts * log_peak - squares / 2).sum(axis=-1)

    def _unbounded(self, scatter: Array, counts: Array, previous: Array, floor: Array) -> Array:
        """The rule without the floor, of which a trace keeps the scatter invertible."""
        counts, floor = counts[..., None], 1e-6 * floor
        if self.diagonal:
            if self.code in ("VEI", "EVI"):  # these divide by the scatter
                scatter = scatter + counts * floor
            return self._variances(scatter, counts, previous)
        if self.code == "VVV":
            return scatter / counts[..., None]
        if self.code == "EEE":
            return _pool(scatter, -3) / _pool(counts, -2)[..., None] + np.zeros_like(scatter)
        # The other rules need determinants and inverses, which a singular scatter lacks.
        scatter = scatter + (counts[..., None] * floor + 1e-13 * scatter) * np.eye(len(floor))
        if self.code == "VEE":
            return _proportional(scatter, counts, previous, floor)
        if self.code == "EVV":
            volumes = _volumes(scatter, floor)
            return scatter * (_pool(volumes, -2) / _pool(counts, -2) / volumes)[..., None]
        if self.orientation == "V":
            values, axes = _eigh(scatter, floor)
            earlier = _volumes(previous, floor) if self.volume == "V" else values
            variances = self._variances(np.maximum(values, counts * floor.min()), counts, earlier)
        else:
            variances, axes = self._common_axes(scatter, counts, previous, floor)
        covariances = (axes * variances[..., None, :]) @ axes.mT
        return (covariances + covariances.mT) / 2

    def _variances(self, scatter: Array, counts: Array, previous: Array) -> Array:
        """The rule for volume and shape, along axes that are already chosen."""
        if self.shape == "I":
            scatter = _mean(scatter) + np.zeros_like(scatter)
        elif self.volume == "V" and self.shape == "E":
            shape = _pool(scatter / _geometric_mean(previous), -2)
            return _mean(scatter / shape) / counts * shape
        elif self.volume == "E" and self.shape == "V":
            volumes = _geometric_mean(scatter)
            return scatter * (_pool(volumes, -2) / _pool(counts, -2) / volumes)
        if self.volume == "V":
            return scatter / counts
        return _pool(scatter, -2) / _pool(counts, -2) + np.zeros_like(scatter)

    def _common_axes(
        self, scatter: Array, counts: Array, previous: Array, floor: Array
    ) -> tuple[Array, Array]:
        k, d = scatter.shape[-3:-1]
        # Matrices with the same axes share them with any blend; an uneven one avoids ties.
        blend = np.sqrt(np.arange(2, k + 2))[:, None] * previous.reshape(*counts.shape[:-1], d * d)
        axes = _eigh(_pool(blend, -2).reshape(*counts.shape[:-2], 1, d, d), floor)[1]
        turned, least = axes.mT @ scatter @ axes, counts * floor.min()
        diagonal = turned.diagonal(axis1=-2, axis2=-1)  # a view: it follows the rotations
        variances = self._variances(np.maximum(diagonal, least), counts, previous)
        for _ in range(2):
            precisions = (1 / variances).reshape(-1, k, d)
            rotate(turned.reshape(-1, k, d, d), precisions, axes.reshape(-1, d, d))
            variances = self._variances(np.maximum(diagonal, least), counts, previous)
        return variances, axes


def _proportional(scatter: Array, counts: Array, previous: Array, floor: Array) -> Array:
    common = _pool(scatter / _volumes(previous, floor)[..., None], -3)
    whiten = factor(common, floor)[0]
    traces = (whiten.mT @ whiten * scatter).sum(axis=(-2, -1), keepdims=True)
    return traces / (len(floor) * counts[..., None]) * common


def _volumes(matrices: Array, floor: Array) -> Array:
    """Each determinant to the power 1 / d, up to a common factor: (..., K, 1)."""
    return np.exp(factor(matrices, floor)[1] * (-2 / len(floor)))[..., None]


def _eigh(matrices: Array, floor: Array) -> tuple[Array, Array]:
    # One start's NaN must not raise for the others; its own objective shows the failure.
    matrices = np.where(np.isfinite(matrices), matrices, 0.0)
    if floor.max() < 1e6 * floor.min():
        return np.linalg.eigh(matrices)
    # LAPACK keeps the small eigenvalues only if the large columns come first.
    order = np.argsort(-floor)
    values, axes = np.linalg.eigh(matrices[..., order[:, None], order])
    return values, np.ascontiguousarray(axes[..., order.argsort(), :])


def _pool(values: Array, axis: int) -> Array:
    return np.add.reduce(values, axis, keepdims=True)


def _mean(values: Array) -> Array:
    return _pool(values, -1) / values.shape[-1]


def _geometric_mean(values: Array) -> Array:
    return np.exp(_mean(np.log(values)))
