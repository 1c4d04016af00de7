"""Linear regressions, one to a component (de Veaux, 1989)."""

from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from latentia.engine import Array
from latentia.families import base
from latentia.families.family import HANDFUL, Block
from latentia.families.gaussian import Gaussian
from latentia.kernels.gaussian_tiles import HALF_LOG_TAU


class RegressionParams(NamedTuple):
    coefficients: Array  # (K, 1 + predictors): the intercept, then the other columns in order
    sigmas: Array  # (K, 1): the standard deviation of the residuals


class Regression(base.Parametric):
    """The column `response`, given the family's other columns.

    The predictors have no model, so a row that lacks any of these columns says nothing here.
    Where predictors have to be made up, they are Gaussian with the data's mean and covariance.
    """

    links: ClassVar = {"coefficients": base.FREE, "sigmas": base.LOG}

    def __init__(self, response: Any, **values: Any) -> None:
        super().__init__(**values)
        self.response = response

    def bind(self, block: Block) -> Self:
        if self.response not in block.names:
            raise ValueError(f"The response {self.response!r} is not among {block.names}.")
        if np.isnan(block.rows).any(axis=1).all():
            raise ValueError(f"Regression needs rows that have all of {block.names}.")
        return super().bind(block)

    @property
    def rows_needed(self) -> int:  # type: ignore[override]
        return len(self.block.names) + 1

    @property
    def target(self) -> int:
        return self.block.names.index(self.response)

    def log_prob(self, params: RegressionParams, X: Array) -> Array:
        design, response = self._design(X)
        errors = (response - self._standard(params.coefficients) @ design.T) / params.sigmas
        return (-0.5 * errors**2 - (np.log(params.sigmas) + HALF_LOG_TAU) * design[:, 0]).mT

    def stats(self, params: RegressionParams | None, X: Array, resp: Array) -> tuple[Array, ...]:
        """Cross-products of the design and the current residuals, so that nothing cancels."""
        (design, response), shares = self._design(X), resp.mT
        errors = response - (
            0 if params is None else self._standard(params.coefficients) @ design.T
        )
        weighted = shares * errors
        gram = (shares[..., None, :] * design.T) @ design
        return gram, weighted @ design, np.vecdot(weighted, errors)[..., None]

    def m_step(self, stats: tuple[Array, ...], params: RegressionParams | None) -> RegressionParams:
        gram, pull, squares = stats
        old = np.zeros_like(pull) if params is None else self._standard(params.coefficients)
        # The ridge only shortens the step where the rows do not determine it.
        ridge = np.eye(gram.shape[-1]) * (1e-12 * gram + 1e-300)
        step = np.linalg.solve(np.nan_to_num(gram) + np.nan_to_num(ridge), pull[..., None])[..., 0]
        coefficients = self.keep("coefficients", self._original(old + step))
        squares = _shifted(stats, self._standard(coefficients) - old)[2]
        columns = self.block.columns
        variances = base.ratio(squares, gram[..., 0, :1], columns.scale[self.target] ** 2)
        sigmas = np.sqrt(np.maximum(variances, columns.floor[self.target]))
        return RegressionParams(coefficients, self.keep("sigmas", sigmas))

    def recentre(self, stats: Any, old: RegressionParams, new: RegressionParams) -> Any:
        return _shifted(stats, self._standard(new.coefficients) - self._standard(old.coefficients))

    def q(self, params: Any, stats: Any, at: Any) -> Array:
        squares, sigmas = self.recentre(stats, at, params)[2][:, 0], params.sigmas[:, 0]
        return -squares / (2 * sigmas**2) - stats[0][:, 0, 0] * (np.log(sigmas) + HALF_LOG_TAU)

    def sample(self, params: RegressionParams, states: Array, rng: np.random.Generator) -> Array:
        blank = np.full((len(states), len(self.block.names)), np.nan)
        return self.complete(params, blank, states, rng)

    def complete(
        self, params: RegressionParams, X: Array, states: Array, rng: np.random.Generator
    ) -> Array:
        gaussian, joint = self._joint(params)
        return gaussian.complete(joint, X, states, rng)

    def conditional(self, params: RegressionParams, X: Array) -> tuple[Array, Array]:
        gaussian, joint = self._joint(params)
        return gaussian.conditional(joint, X)

    def to_vector(self, params: RegressionParams, shape: tuple[int, ...]) -> Array:
        unit = self.block.columns.scale[self.target]
        return np.concatenate(
            [self._standard(params.coefficients) / unit, np.log(params.sigmas)], -1
        )

    def from_vector(self, vector: Array, like: RegressionParams) -> RegressionParams:
        unit = self.block.columns.scale[self.target]
        return RegressionParams(self._original(vector[..., :-1] * unit), np.exp(vector[..., -1:]))

    def bounded(self, params: RegressionParams) -> RegressionParams:
        least = np.sqrt(self.block.columns.bounded().floor[self.target])
        sigmas = self.keep("sigmas", np.maximum(params.sigmas, least))
        return params if np.array_equal(sigmas, params.sigmas) else params._replace(sigmas=sigmas)

    def degenerate(self, params: RegressionParams, rows: Array) -> Array:
        """Some line passes through any handful of rows."""
        return rows < (HANDFUL * self.rows_needed if rows.shape[-1] > 1 else self.rows_needed - 0.5)

    def pack(self, X: Array) -> Array:
        """A 1, the standardised predictors and the centred response; all 0 in rows with holes."""
        if X.shape[1] > len(self.block.names):
            return X
        (level, centre, scale), columns = self._yardsticks(), np.ascontiguousarray(X.T)
        predictors = (np.delete(columns, self.target, axis=0) - centre[:, None]) / scale[:, None]
        packed = np.vstack([np.ones(len(X)), predictors, columns[self.target] - level])
        packed[:, np.isnan(packed.sum(axis=0))] = 0
        return packed.T

    def _design(self, X: Array) -> tuple[Array, Array]:
        packed = self.pack(X)
        return packed[:, :-1], packed[:, -1]

    def _yardsticks(self) -> tuple[float, Array, Array]:
        (centre, scale), target = self.block.columns[:2], self.target
        others = np.arange(len(centre)) != target
        return centre[target], centre[others], scale[others]

    def _standard(self, coefficients: Array) -> Array:
        (level, centre, scale), slopes = self._yardsticks(), coefficients[..., 1:]
        height = coefficients[..., 0] + slopes @ centre - level
        return np.concatenate([height[..., None], slopes * scale], axis=-1)

    def _original(self, standard: Array) -> Array:
        level, centre, scale = self._yardsticks()
        slopes = standard[..., 1:] / scale
        return np.concatenate([(standard[..., 0] + level - slopes @ centre)[..., None], slopes], -1)

    def stand_in_rows(self) -> Array:
        return np.insert(rows_with_moments(*self.predictor_moments()), self.target, 0.0, axis=1)

    def predictor_moments(self) -> tuple[Array, Array]:
        """The predictors' means and covariance matrix."""
        rows = self.block.rows
        predictors = np.delete(rows[~np.isnan(rows).any(axis=1)], self.target, axis=1)
        offsets = predictors - predictors.mean(axis=0)
        return predictors.mean(axis=0), offsets.T @ offsets / len(offsets)

    def _joint(self, params: RegressionParams) -> tuple[Gaussian, Any]:
        """Each component as a Gaussian over all the columns, if the predictors were one."""
        rows = self.block.rows[~np.isnan(self.block.rows).any(axis=1)]
        (k, d), target = params.coefficients.shape, self.target
        maps = np.tile(np.eye(d), (k, 1, 1))
        maps[:, target] = np.insert(params.coefficients[:, 1:], target, 0, axis=1)
        means = maps @ rows.mean(axis=0)
        covariances = maps @ np.atleast_2d(np.cov(rows.T, bias=True)) @ maps.mT
        means[:, target] += params.coefficients[:, 0]
        covariances[:, target, target] += params.sigmas[:, 0] ** 2
        gaussian = Gaussian().bind(self.block)
        return gaussian, gaussian.core.params(means, covariances)


def rows_with_moments(means: Array, covariance: Array) -> Array:
    """A pair of points on each principal axis has any given mean and covariance."""
    if not len(means):
        return np.zeros((1, 0))
    scales = np.sqrt(np.abs(covariance.diagonal()))
    scales[scales == 0] = 1
    variances, axes = np.linalg.eigh(covariance / scales / scales[:, None])
    if not variances.min() > -1e-8:
        raise ValueError("A covariance must be positive semi-definite.")
    steps = (axes * np.sqrt(len(means) * np.maximum(variances, 0))).T * scales
    return means + np.vstack([steps, -steps])


def _shifted(stats: tuple[Array, ...], step: Array) -> tuple[Array, ...]:
    """The statistics of the residuals that are left after a step in the coefficients."""
    gram, pull, squares = stats
    rest = pull - (gram @ step[..., None])[..., 0]
    return gram, rest, squares - np.vecdot(step, pull + rest)[..., None]
