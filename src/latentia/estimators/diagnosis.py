"""What went wrong in a fit, or is odd about its data, in words that help."""

import warnings
from functools import partial
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from latentia.data.batch import Batch
from latentia.data.rows import offsets, passes
from latentia.engine import Array, Status
from latentia.estimators.inputs import DataWarning, column_name, listing
from latentia.estimators.prepared_data import Training
from latentia.families.gmm_emission import Nested
from latentia.models.latent import Latent
from latentia.models.single_run import Result

_FAR = 1e4  # scales from the median; heavy tails such as incomes stay well inside


def warn(about_data: list[str], about_fit: str) -> None:
    for message in about_data:
        warnings.warn(message, DataWarning, stacklevel=4)
    if about_fit:
        warnings.warn(about_fit, ConvergenceWarning, stacklevel=4)


def columns(model: Latent, params: Any, training: Training) -> list[str]:
    """Notes on columns that are redundant, or of which a component knows nothing."""
    notes = _redundant(training)
    rows = training.sample.batch if training.sequences is None else training.batch
    blind = np.argwhere(model.unobserved(params, rows)).tolist() if rows.has_holes else []
    if pairs := [f"component {k} in column {training.column_name(j)}" for k, j in blind]:
        notes.append(
            f"Next to no values are observed for {listing(pairs)}; do not rely on it there."
        )
    return notes


def unseen_correlations(training: Training) -> list[str]:
    """A note for a fit that a prior carries through with too few rows."""
    n, d = training.sample.table_rows, training.batch.shape[1]
    if n > d:
        return []
    names = listing([training.column_name(j) for j in range(d)], most=4)
    return [
        f"{n:.0f} rows cannot show the correlations of columns {names}, so those come mostly from "
        "the prior. Try covariance_type='diag'."
    ]


def lone_rows(
    model: Latent, result: Result, training: Training, assigned: Array | None
) -> list[str]:
    """A note on components of one row, whose covariance the shrinkage lends them."""
    if (
        model.rows_needed == model.fewest_rows
        or not result.is_sound
        or training.classes is not None
    ):
        return []
    sizes, lone = result.fit.params.weights[: model.k] * training.sample.table_rows, []
    for k in np.flatnonzero(sizes < 1.5).tolist():
        rows: Any = [] if assigned is None else np.flatnonzero(assigned == k)
        row = training.row_name(int(rows[0])) if len(rows) == 1 else "one row"
        lone.append(f"component {k} holds only {row}")
    advice = "One row is an outlier, and no group. Correct it, or try fewer components"
    return [f"{listing(lone).capitalize()}. {advice}."] if lone else []


def _redundant(training: Training) -> list[str]:
    reasons = []
    for column, parents, *_ in training.redundancy.relations:
        sources = listing([column_name(training.names, parent) for parent in parents])
        reason = f"is a linear function of {sources}" if sources else "is constant"
        reasons.append(f"column {column_name(training.names, column)} {reason}")
    return [f"Left out of the fit, as they add nothing: {listing(reasons)}."] if reasons else []


def far_values(training: Training, advice: str) -> list[str]:
    data, reach = passes(training.batch), _FAR * training.columns.scale
    find = partial(_far, training.columns.centre - reach, training.columns.centre + reach)
    found = [far for far in data.collect(find, offsets(data)) if far]
    if not found:
        return []
    count, (_, row, column, value) = sum(far[0] for far in found), found[0]
    others = f" ({count} rows have such values)" if count > 1 else ""
    return [
        f"Column {training.column_name(column)} has {value:g} in "
        f"{training.row_name(row)}, very far from its other values{others}. {advice}"
    ]


def _far(low: Array, high: Array, chunk: Batch, offset: int) -> tuple[int, int, int, float] | None:
    """How many rows have a value out of bounds; and the first one's row, column and value."""
    X = chunk.X
    if low.max() < np.fmin.reduce(X, axis=None) and np.fmax.reduce(X, axis=None) < high.min():
        return None
    far = (high < X) | (low > X)
    rows = np.flatnonzero((far @ np.ones(len(low), bool)) & (chunk.row_weights() > 0))
    if not len(rows):
        return None
    column = int(far[rows[0]].argmax())
    return len(rows), offset + int(rows[0]), column, float(X[rows[0], column])


def stopping(status: Status, max_iter: int, argument: str = "max_iter") -> str:
    if status is Status.MAX_ITER and max_iter > 0:
        return f"The fit did not converge in {max_iter} iterations. Raise {argument}."
    if status is Status.DECREASED:
        return (
            "The objective fell during the fit, so it is not at a maximum. "
            "Columns on very different scales can cause this; rescale them."
        )
    return ""


def degeneracy(model: Latent, result: Result, training: Training, assigned: Array | None) -> str:
    """Name each component that has too few rows. `assigned` is each row's component, if known."""
    if not np.isfinite(result.fit.objective):
        return "The fit is degenerate: its likelihood is not a finite number."
    family, params = model.family, result.fit.params
    reasons, classes = [], [] if training.classes is None else training.classes.tolist()
    for k in np.flatnonzero(result.degenerate).tolist():
        size, part = params.weights[k] * training.sample.table_rows, ""
        rows: Any = [] if assigned is None else np.flatnonzero(assigned == k)
        if (share := _inner_share(model, params, k)) is not None:
            size, part, rows = size * share, "a Gaussian of ", []
        if 0 < len(rows) <= 5:
            holds = "only " + listing([training.row_name(int(row)) for row in rows])
        else:
            holds = f"{size:.0f} row{'s' * (round(size) != 1)}"
        if size < family.fewest_rows - 0.5:
            names = listing([training.column_name(j) for j in range(family.d)], most=4)
            cause = f"but needs {family.fewest_rows} or more for columns {names}"
        else:
            cause = "which is too few to be more than chance"
        named = f" (class {classes[k]!r})" if k < len(classes) and model.owners is None else ""
        reasons.append(f"{part}component {k}{named} holds {holds} {cause}")
    fewer = model.k > max(len(classes), 1)
    return (
        f"The fit is degenerate: {'; '.join(reasons[:3])}{'; and more' * (len(reasons) > 3)}. "
        f"Try {'fewer components, ' * fewer}fewer columns or a simpler covariance structure."
    )


def _inner_share(model: Latent, params: Any, k: int) -> float | None:
    """If component `k` is itself a mixture, the share of it that its smallest Gaussian has."""
    family = getattr(model.family, "families", [None])[0]
    if not isinstance(family, Nested) or family.per_component == 1:
        return None
    (own,) = params.components
    return own.weights[k].min()
