"""The columns that say where a model puts each row."""

from typing import Any

import numpy as np
import polars as pl
from sklearn.base import is_classifier

from latentia.cli.tables import writing
from latentia.cli.tables.table import Table
from latentia.engine import Array


def is_hmm(model: Any) -> bool:
    return hasattr(model, "transmat_")


def group_name(model: Any) -> str:
    if hasattr(model, "cluster_centers_"):
        return "cluster"
    return "state" if is_hmm(model) else "component"


def assigned(
    table: Table, used: Table, model: Any, X: Any, every: bool = False, **arguments: Any
) -> Table:
    """`table` with each row's group and its probability. `X` has the rows of `used`."""
    columns = _columns(model, X, every, arguments)
    if len(used.cells) < len(table.cells):
        positions = pl.Series(np.cumsum(~table.blank) - 1).set(pl.Series(table.blank), None)
        columns = [column.gather(positions) for column in columns]
    return writing.extended(table, columns)


def class_column(model: Any, groups: Array) -> list[pl.Series]:
    """The class of each component; one beyond the classes, or noise, has none."""
    if not len(classes := getattr(model, "classes_", ())):
        return []
    positions = pl.Series(groups).set(pl.Series((groups < 0) | (groups >= len(classes))), None)
    return [pl.Series("class", np.asarray(classes).tolist()).gather(positions)]


def _columns(model: Any, X: Any, every: bool, arguments: dict[str, Any]) -> list[pl.Series]:
    groups = model.predict(X, **arguments)
    if not hasattr(model, "predict_proba"):
        if every:
            raise ValueError("--probabilities: k-means has none.")
        return [pl.Series(group_name(model), groups)]
    shares = model.predict_proba(X, **arguments)
    names = [str(k) for k in range(shares.shape[1])]
    if is_classifier(model):
        columns = [pl.Series("class", groups.tolist())]
        names, best = list(map(str, model.classes_)), shares.max(axis=1)
    else:
        columns = [pl.Series(group_name(model), groups), *class_column(model, groups)]
        best = shares[np.arange(len(groups)), groups]  # noise is -1, and comes last
        if getattr(model, "noise", False):
            names[-1] = "noise"
    columns.append(pl.Series("probability", best.round(6)))
    if every:
        pairs = zip(names, shares.round(6).T, strict=True)
        columns += [pl.Series(f"probability_{name}", share) for name, share in pairs]
    return columns
