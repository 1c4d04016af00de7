"""Standard errors of the figures in the tables, within a fixed budget of work.

They take two passes over the rows for each parameter. So a large table is replaced by a weighted
sample, and a very large model goes without.
"""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from latentia import engine
from latentia.data.batch import Batch
from latentia.data.memory import InMemory
from latentia.data.rows import count_rows
from latentia.data.threads import serial_blas
from latentia.engine import Array, Status, trees
from latentia.estimators import weighting
from latentia.families import Categorical, Regression
from latentia.families.local_coordinates.built_in import PATCHES
from latentia.families.product import Product
from latentia.models import observed_information
from latentia.plot.rows import Rows
from latentia.plot.view import View

_BUDGET = 3e10  # in the units of a model's `row_cost`: about three seconds
_BLOCK_COST, _PARAMETER_COST = 4e6, 4e4  # in each pass, however few its rows
_LEAST_ROWS, _AMPLE_ROWS = 200, 4000  # of each component, in a sample
_AMPLE_STEPS = 30_000  # of each state: moves between states are rarer than rows
_STRETCHES = 20  # of steps, in a sample of sequences
_MOST_ITERATIONS = 100


@dataclass(frozen=True)
class Errors:
    """`note` says where the errors come from, or why there are none."""

    note: str
    weights: Array | None = None  # (K,)
    transitions: Array | None = None  # (K, K)
    columns: dict[Any, Array] = field(default_factory=dict)  # (K,), or (K, categories)
    coefficients: dict[Any, Array] = field(default_factory=dict)  # by response: (K, terms + 1)


def measure(view: View, rows: Rows) -> Errors:
    if reason := _obstacle(view):
        return Errors(f"There are no standard errors: {reason}.")
    model, params = view.estimator._fitted()
    table = rows.redundancy.reduce(rows.batch)
    table = table if rows.sequences is None else rows.sequences.arrange(table)
    size, room = model.n_parameters(params), _affordable_rows(model, params, table)
    sample = table if room >= len(table.X) else _sample(view, rows, table, room)
    if sample is None:
        return Errors(
            f"Standard errors are left out, as they would take too long for {size:,} parameters "
            "on these rows. In Python, the model's standard_errors or bootstrap gives them."
        )
    data = InMemory(model.with_memo(sample), model.row_cost, view.estimator.n_threads)
    counted = weighting.read_as(table, view.estimator.weight_type)[0]
    worth = count_rows(counted) / sample.total_weight
    try:
        with serial_blas(), np.errstate(all="ignore"):
            if sample is not table:  # the curvature has to be taken at the sample's own maximum
                tol = 1e-3 / worth
                params = engine.fit(model, data, params, tol=tol, max_iter=_MOST_ITERATIONS).params
            found = observed_information.measure(
                model, params, data, worth, lambda own: trees.flatten(_figures(model, own))
            )
    except observed_information.NotAMaximumError:
        where = "these rows" if sample is table else "the sample of rows that time allows"
        return Errors(f"There are no standard errors: the fit is at no clear maximum for {where}.")
    note = "After ± comes the standard error, which assumes that the model is right."
    if sample is not table:
        note += f" It is estimated from {len(sample.X):,} rows, and scaled to all {len(rows):,}."
    if np.isnan(found.errors).any():
        note += " A value at the edge of its range, such as 0%, has none."
    if np.isinf(found.errors).any():
        note += " ± ? marks a value that the data do not determine."
    return _by_column(view, note, trees.arrange(found.errors, _figures(model, params)))


def _obstacle(view: View) -> str:
    if view.kind == "kmeans":
        return "k-means has no likelihood to base them on"
    if view.variational:
        return "a Bayesian fit holds its uncertainty in its posterior"
    if getattr(view.estimator, "status_", None) != Status.CONVERGED:
        return "they need a fit that converged"
    if not all(type(family) in PATCHES for family in _families(view.model)):
        return "for a family of your own, call the model's standard_errors"
    return ""


def _families(model: Any) -> tuple[Any, ...]:
    return model.family.families if isinstance(model.family, Product) else ()


def _affordable_rows(model: Any, params: Any, table: Batch) -> int:
    size, blocks = model.n_parameters(params), max(len(_families(model)), 1)
    passes, overhead = 2 * size + 20, blocks * _BLOCK_COST + size * _PARAMETER_COST
    row_cost = model.row_cost * (3 if table.has_holes else 1)
    return int((_BUDGET / passes - overhead) / row_cost)


def _sample(view: View, rows: Rows, table: Batch, room: int) -> Batch | None:
    """Up to about `room` rows that stand for the table, if so few can."""
    if room < view.k * max(_LEAST_ROWS, 10 * view.model.rows_needed):
        return None
    room = min(room, view.k * (_AMPLE_ROWS if rows.sequences is None else _AMPLE_STEPS))
    weights = table.row_weights()
    if rows.sequences is None:
        # Each component gets the same room, so that a rare one is not lost.
        groups = rows.assigned + 1
        totals = np.maximum(np.bincount(groups, weights), 1e-300)
        chances = np.minimum(room / view.model.n_states * weights / totals[groups], 1)
        drawn = np.flatnonzero(np.random.default_rng(0).random(len(chances)) < chances)
        return table.rows(drawn)._replace(weights=weights[drawn] / chances[drawn])
    length = room // _STRETCHES
    firsts = np.linspace(0, len(rows) - length, _STRETCHES).astype(np.intp)
    drawn = (firsts[:, None] + np.arange(length)).ravel()
    seen = np.bincount(rows.assigned[rows.in_time[drawn]], weights[drawn], view.k)
    typical = np.abs(seen - view.weights * seen.sum()) < view.weights * seen.sum() / 2
    return table.rows(drawn) if typical.all() else None


def _figures(model: Any, params: Any) -> dict[str, Any]:
    """The numbers that the tables show, as a function of the parameters."""
    if families := _families(model):
        pairs = zip(families, params.components, strict=True)
        blocks = [_typical(family, own, model.k) for family, own in pairs]
    else:
        blocks = [params.components.means]
    return {"chances": getattr(params, "transitions", params.weights), "blocks": tuple(blocks)}


def _typical(family: Any, params: Any, k: int) -> Array:
    if isinstance(family, Categorical):
        return params.probabilities
    if isinstance(family, Regression):
        return np.column_stack(params)
    if np.ndim(getattr(params, "means", ())) == 2:
        return params.means
    blank = np.full((1, len(family.block.names)), np.nan)
    return family.conditional(params, blank)[0].reshape(k, -1)


def _by_column(view: View, note: str, errors: dict[str, Any]) -> Errors:
    columns: dict[Any, Array] = {}
    coefficients = {}
    for family, own in zip(_families(view.model) or [None], errors["blocks"], strict=True):
        if isinstance(family, Regression):
            coefficients[family.response] = own
        else:
            names = view.columns if family is None else family.block.names
            columns |= dict(zip(names, own.swapaxes(0, 1), strict=True))
    if view.kind == "hmm":
        return Errors(note, None, errors["chances"], columns, coefficients)
    return Errors(note, errors["chances"], None, columns, coefficients)
