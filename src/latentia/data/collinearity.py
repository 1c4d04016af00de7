"""Columns that carry no information: constants, and exact linear functions of other columns.

A model is fitted to the other columns alone, so that these decide nothing.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from latentia.data.batch import Batch
from latentia.data.columns import Columns
from latentia.data.rows import Rows, passes
from latentia.engine import Array

_SPARE_ROWS = 8  # distinct rows, beyond those that a relation can fit by construction
_SKETCH = 6  # sums of rows; so many are next to never proportional by chance
_SUSPECT = 1e-4  # relative residual at which a relation is worth testing on every row
_SLIGHT = 0.01  # of a column's scale


class Relation(NamedTuple):
    """``X[:, column] == offset + X[:, parents] @ slopes``; a constant has no parents."""

    column: int
    parents: Array
    slopes: Array
    offset: float
    tolerance: float = 0.0  # of the residual: no training row has a larger one

    def residual(self, X: Array) -> Array:
        return X[:, self.column] - X[:, self.parents] @ self.slopes - np.float64(self.offset)


class Redundancy(NamedTuple):
    n_columns: int
    relations: tuple[Relation, ...] = ()
    slack: Array = np.zeros(0)  # the variance reported for each relation's residual

    @property
    def kept(self) -> Array:
        return np.delete(np.arange(self.n_columns), [r.column for r in self.relations])

    def reduce(self, batch: Batch) -> Batch:
        """Keep the informative columns, first filling any hole that a relation determines."""
        if not self.relations:
            return batch
        X = batch.X.copy() if batch.has_holes else batch.X
        for relation in self.relations if batch.has_holes else ():
            holes = np.isnan(X[:, relation.parents])
            rows = np.flatnonzero(holes.sum(axis=1) == 1)
            which = holes[rows].nonzero()[1]
            X[rows, relation.parents[which]] = 0
            X[rows, relation.parents[which]] = relation.residual(X[rows]) / relation.slopes[which]
        return batch._replace(X=X[:, self.kept])

    def breaches(self, X: Array) -> Array:
        """(n,): 0 where a row keeps every relation; otherwise 1 or more, by how far it is off."""
        return sum(
            (breach(relation.residual(X), relation.tolerance) for relation in self.relations),
            np.zeros(len(X)),
        )

    def affine(self) -> tuple[Array, Array]:
        """The matrix and offset that rebuild all columns from the kept ones."""
        matrix, offset = np.eye(self.n_columns), np.zeros(self.n_columns)
        for relation in self.relations:
            matrix[:, relation.column] = matrix[:, relation.parents] @ relation.slopes
            offset[relation.column] = offset[relation.parents] @ relation.slopes + relation.offset
        return matrix[self.kept], offset

    def expand(self, X: Array) -> Array:
        if not self.relations:
            return X
        matrix, offset = self.affine()
        return X @ matrix + offset

    def expand_spread(self, deviations: Array) -> Array:
        """Standard deviations for all columns: exact for a multiple; for a sum, an upper bound."""
        return deviations @ np.abs(self.affine()[0]) if self.relations else deviations


def breach(residuals: Array, tolerance: float) -> Array:
    """0 within the tolerance; beyond it, a logarithm, so that no wild value swamps a total."""
    sizes = np.abs(residuals)
    beyond = sizes > tolerance
    return beyond * (1 + np.log(np.where(beyond, sizes, tolerance)) - np.log(tolerance))


def constant_tolerance(value: float) -> float:
    """How far a constant may move when it is stored as a float32."""
    return max(1e-7 * abs(value), 1e-30)


def find(sample: Batch, table: Rows, columns: Columns, among: Array, sums: bool) -> Redundancy:
    """Find constants and multiples `among` these columns and, if `sums`, their combinations."""
    d = len(columns.centre)
    varying = np.flatnonzero(among & (columns.grid > 0))
    if not len(varying):
        return Redundancy(d)
    relations = [
        Relation(j, np.zeros(0, np.intp), np.zeros(0), value, constant_tolerance(value))
        for j, value in enumerate(columns.centre)
        if among[j] and columns.grid[j] == 0
    ]
    Z = (sample.X - columns.centre) / columns.scale
    for propose in (_multiples, _combinations)[: 1 + sums]:
        active = varying[~np.isin(varying, [relation.column for relation in relations])]
        for column, parents in propose(Z if len(active) == d else Z[:, active]):
            gone = [relation.column for relation in relations]
            if active[column] not in gone:
                free = np.setdiff1d(active[parents], gone)
                relation = _regress(Z, int(active[column]), free, columns)
                if relation is not None and holds(relation, table, columns.floor):
                    relations.append(_with_tolerance(relation, table, columns))
    # A parent always precedes its column, so in this order each relation builds on finished ones.
    relations.sort(key=lambda relation: relation.column)
    return Redundancy(d, tuple(relations), columns.floor[[r.column for r in relations]])


def _multiples(Z: Array) -> list[tuple[int, Array]]:
    """Pairs that are perfectly correlated on the rows that have both."""
    if np.isnan(Z.min(initial=0)):
        seen = 1.0 - np.isnan(Z)
        Z = np.where(seen, Z, 0.0)
        rows, sums = seen.T @ seen, Z.T @ seen
        squares = rows * ((Z * Z).T @ seen) - sums * sums
        products = rows * (Z.T @ Z) - sums * sums.T
    else:  # multiples stay multiples in a few irregular sums of the rows
        rows = np.array(len(Z))
        mixing = np.sin(np.arange(1, _SKETCH + 1)[:, None] * np.sqrt(np.arange(len(Z))))
        sketch = (mixing - mixing.mean(axis=1, keepdims=True)) @ Z
        products = sketch.T @ sketch
        squares = products.diagonal()[:, None]
    perfect = (products**2 > (1 - _SUSPECT**2) * squares * squares.T) & (rows >= 2 + _SPARE_ROWS)
    return [(j, np.array([i])) for j, i in np.argwhere(perfect) if i < j]


def _combinations(Z: Array) -> list[tuple[int, Array]]:
    """Columns that add no rank to those before them, on the complete rows."""
    design = _design(Z)
    if len(design) < design.shape[1] + _SPARE_ROWS:
        return []
    rest = np.abs(np.diagonal(np.linalg.qr(design, mode="r"))) / np.sqrt(len(design))
    return [(j, np.arange(j)) for j in np.flatnonzero(rest[1:] < _SUSPECT).tolist()]


def _design(Z: Array) -> Array:
    """An intercept and the complete rows, each shrunk so that no outlier dominates."""
    Z = Z[~np.isnan(Z).any(axis=1)]
    design = np.column_stack([np.ones(len(Z)), Z])
    return design / np.abs(design).max(axis=1, keepdims=True)


def _regress(Z: Array, column: int, parents: Array, columns: Columns) -> Relation | None:
    design = _design(Z[:, [*parents, column]])
    solution = np.linalg.lstsq(design[:, :-1], design[:, -1])[0]
    needed = np.abs(solution[1:]) > 1e-6
    if not needed.any():
        return None
    if not needed.all():
        return _regress(Z, column, parents[needed], columns)
    slopes = solution[1:] * columns.scale[column] / columns.scale[parents]
    offset = columns.centre[column] + solution[0] * columns.scale[column]
    return Relation(column, parents, slopes, offset - columns.centre[parents] @ slopes)


def holds(relation: Relation, table: Rows, floor: Array) -> bool:
    """Is every residual within the rounding of the input, or too small for a component to see?"""
    return not passes(table).sum(partial(_count_broken, relation, floor))


def _with_tolerance(relation: Relation, table: Rows, columns: Columns) -> Relation:
    """The relation with a tolerance for the last digit, unless that is much of the spread."""
    steps = columns.grid[[relation.column, *relation.parents]] @ np.abs([1, *relation.slopes])
    rounding = min(steps / 2, _SLIGHT * columns.scale[relation.column])
    largest = max(passes(table).collect(partial(_largest_residual, relation)))
    tolerance = max(_too_small_to_see(relation, columns.floor), 2 * largest) + rounding
    return relation._replace(tolerance=tolerance)


def _largest_residual(relation: Relation, chunk: Batch) -> float:
    residuals = np.abs(relation.residual(chunk.X))[chunk.row_weights() > 0]
    return float(np.fmax.reduce(residuals, initial=0))


def _too_small_to_see(relation: Relation, floor: Array) -> float:
    return 4 * np.sqrt(floor[[relation.column, *relation.parents]]) @ np.abs([1, *relation.slopes])


def _count_broken(relation: Relation, floor: Array, chunk: Batch) -> int:
    involved, sizes = [relation.column, *relation.parents], np.abs([1, *relation.slopes])
    rounding = 4 * np.finfo(chunk.X.dtype).eps * np.abs(chunk.X[:, involved]) @ sizes
    broken = np.abs(relation.residual(chunk.X)) > _too_small_to_see(relation, floor) + rounding
    return int(np.count_nonzero(broken & (chunk.row_weights() > 0)))
