"""A fit as text or as JSON."""

import json
import math
from typing import Any

import numpy as np

from latentia.cli.gathering import Rows
from latentia.estimators import summary

_ATTRIBUTES = (
    *("log_likelihood", "prior", "status", "n_parameters", "n_iter", "n_starts", "n_best_starts"),
    *("classes", "weights", "noise_weight", "means", "covariances"),
    *("startprob", "transmat", "cluster_centers", "inertia"),
)


def as_json(fitted: Any, kind: str, rows: Rows, warnings: list[str], more: dict[str, Any]) -> str:
    chosen = rows.chosen
    result = {
        "model": kind,
        "n_rows": rows.n_rows,
        "n_components": fitted.n_clusters if kind == "kmeans" else fitted.n_components,
        "covariance_type": _covariance_type(fitted),
        "log_likelihood": None,
        "bic": None if kind == "kmeans" else fitted.bic(rows.X, **rows.roles),
        "columns": getattr(fitted, "families_", dict.fromkeys(chosen.X.columns, "gaussian")),
        "left_out": chosen.left_out,
        "warnings": warnings,
    }
    for name in _ATTRIBUTES:
        if hasattr(fitted, f"{name}_"):
            result[name] = np.asarray(getattr(fitted, f"{name}_")).tolist()
    if hasattr(fitted, "blocks_"):
        result["categories"] = fitted.categories_
        result["blocks"] = [
            {"family": family.name, "columns": names}
            | {name: getattr(params, name).tolist() for name in getattr(family, "links", ())}
            for names, family, params in fitted.blocks_
        ]
    if hasattr(fitted, "selection_"):
        result["selection"] = fitted.selection_.to_dicts()
    return json.dumps(_finite(result | more), indent=2)


def as_text(fitted: Any, kind: str, data: Rows) -> str:
    if kind != "kmeans":
        return fitted.summary(notes=False)
    k, d = fitted.cluster_centers_.shape
    unit = "rows" if data.chosen.weights is None else "weight"
    rows = [["cluster", *map(str, range(k))], [unit, *(f"{size:,.12g}" for size in fitted.counts_)]]
    for name, centres in zip(data.chosen.X.columns, fitted.cluster_centers_.T, strict=True):
        rows.append([summary.printable(name), *(f"{centre:.6g}" for centre in centres)])
    lines = [
        f"k-means: {k} cluster{'s' * (k > 1)}, {d} column{'s' * (d > 1)}",
        f"Rows: {data.n_rows:,}   Inertia: {fitted.inertia_:.8g}   Status: {fitted.status_}",
    ]
    return "\n".join([*lines, "", *summary.table(rows), "", "Cells are the clusters' centres."])


def _covariance_type(fitted: Any) -> str | None:
    """None for a model that has no covariances."""
    owners = [family for _, family, _ in getattr(fitted, "blocks_", ())] or [fitted]
    return next((own.covariance_type for own in owners if hasattr(own, "covariance_type")), None)


def _finite(value: Any) -> Any:
    """JSON has no NaN or infinity."""
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_finite, value))
    return None if isinstance(value, float) and not math.isfinite(value) else value
