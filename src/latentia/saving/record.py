"""How the fit went."""

from collections.abc import Callable
from typing import Any

import numpy as np
import polars as pl

from latentia.engine import Array, Status
from latentia.estimators.selection import CRITERIA
from latentia.estimators.sources import Deferred
from latentia.saving.fields import Field
from latentia.saving.values import Values

_READERS: dict[type, Callable[[Field], Any]] = {
    int: Field.count,
    float: Field.number,
    str: Field.text,
    bool: lambda field: field.of(bool),
}


def write_run(estimator: Any, values: Values) -> dict[str, Any]:
    """What every fit records."""
    return {
        "n_rows": len(estimator.labels_),
        "weight_seen": float(estimator.n_samples_seen_),
        "status": str(estimator.status_),
        "message": estimator.message_,
        "n_starts": int(estimator.n_starts_),
        "n_best_starts": int(estimator.n_best_starts_),
        "history": values.write(estimator.history_.tolist(), "history_"),
    }


def read_run(estimator: Any, fit: Field, values: Values) -> None:
    estimator.labels_ = Deferred(fit["n_rows"].count(least=1))
    estimator.n_samples_seen_ = fit["weight_seen"].number(least=1e-250)
    estimator.status_ = Status(fit["status"].choice(list(Status)))
    estimator.converged_ = estimator.status_ is Status.CONVERGED
    estimator.message_ = fit["message"].text()
    estimator.n_starts_ = fit["n_starts"].count()
    estimator.n_best_starts_ = fit["n_best_starts"].count()
    steps = fit["history"].entries()
    history = [values.read(step) if isinstance(step.value, dict) else step.value for step in steps]
    if not set(map(type, history)) <= {int, float}:
        fit["history"].refuse("be numbers")
    estimator.history_, estimator.n_iter_ = np.array(history, dtype=float), len(history)


def write(estimator: Any, parameters: dict[str, Any], values: Values) -> dict[str, Any]:
    """The `parameters` with any classes, and the `fit`, of a model that has a likelihood."""
    if hasattr(estimator, "classes_"):
        parameters["classes"] = values.write(estimator.classes_.tolist(), "classes_")
    if not hasattr(estimator, "status_"):  # built by hand
        return {"parameters": parameters, "fit": None}
    effective_rows, total_weight = estimator._sizes
    fit = {
        "log_likelihood": float(estimator.log_likelihood_),
        "lower_bound": float(estimator.lower_bound_),
        "effective_rows": float(effective_rows),
        "total_weight": float(total_weight),
        "notes": list(estimator._notes),
    } | write_run(estimator, values)
    if estimator._bounded_log_likelihood != estimator.log_likelihood_:
        fit["bounded_log_likelihood"] = float(estimator._bounded_log_likelihood)
    if estimator._lowest_score is not None:
        fit["lowest_score"] = float(estimator._lowest_score)
    if (model := estimator._fitted()[0]).plain:
        fit["shrinkage"] = {"row_weight": float(model.row_weight)}
    if hasattr(estimator, "selection_"):
        fit["selection"] = _write_selection(estimator.selection_)
    return {"parameters": parameters, "fit": fit}


def read(estimator: Any, saved: Field, k: int, values: Values) -> None:
    if classes := saved["parameters"]["classes"]:
        estimator.classes_ = _read_classes(classes, k, values)
    if not (fit := saved["fit"]):
        return
    read_run(estimator, fit, values)
    total = fit["total_weight"].number(least=1e-250)
    estimator._sizes = fit["effective_rows"].number(least=1), total
    estimator._notes = [note.text() for note in fit["notes"].entries()]
    estimator.log_likelihood_ = fit["log_likelihood"].number()
    estimator._bounded_log_likelihood = (
        fit["bounded_log_likelihood"] or fit["log_likelihood"]
    ).number()
    estimator.lower_bound_ = fit["lower_bound"].number()
    if fit["lowest_score"]:
        estimator._lowest_score = fit["lowest_score"].number()
    elif any(column["equals"] for column in saved["columns"].entries()):
        # A training row's squared Mahalanobis distance is less than the number of rows.
        estimator._lowest_score = estimator.log_likelihood_ / total - estimator._sizes[0]
    estimator.lower_bounds_ = list(estimator.history_ / total)
    if fit["selection"]:
        estimator.selection_ = _read_selection(fit["selection"])


def with_prior(model: Any, estimator: Any, saved: Field) -> Any:
    """The model, with the prior that its fit had."""
    if saved["fit"] and (shrinkage := saved["fit"]["shrinkage"]):
        return model.shrunk(shrinkage["row_weight"].number(1e-250, 1e250))
    return model.with_prior(getattr(estimator, "prior", 0))


def _read_classes(field: Field, k: int, values: Values) -> Array:
    """The class of each of the first components."""
    labels = [values.read_labels([entry])[0] for entry in field.entries(least=1)]
    texts = {isinstance(label, str) for label in labels}
    if len(labels) > k or len(texts) > 1 or np.ndim(labels) != 1 or labels != sorted(labels):
        field.refuse(f"be at most {k} labels of one type, in sorted order")
    return np.array(labels)


def _write_selection(selection: pl.DataFrame) -> dict[str, Any]:
    rows = [list(row) for row in selection.rows()]
    return {"columns": selection.columns, "rows": rows}


def _read_selection(field: Field) -> pl.DataFrame:
    names = field["columns"].entries(least=3)
    schema: dict[str, Any] = {"n_components": int, "covariance_type": str}
    schema |= {names[2].choice(CRITERIA): float, "log_likelihood": float, "n_parameters": int}
    schema |= {"status": str, "searched": bool, "message": str}
    if field["columns"].value != list(schema):
        field["columns"].refuse(f"be {list(schema)}")
    rows = []
    for row in field["rows"].entries(least=1):
        if len(cells := row.entries()) != len(schema):
            row.refuse(f"have {len(schema)} entries")
        pairs = zip(cells, schema.values(), strict=True)
        rows.append([_READERS[kind](cell) if cell else None for cell, kind in pairs])
        if rows[-1][5] == Status.CONVERGED and None in [rows[-1][0], *rows[-1][2:]]:
            row.refuse("have every entry, as the candidate converged")
    return pl.DataFrame(rows, schema, orient="row")
