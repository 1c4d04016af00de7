"""From a table, its weights and its labels to rows that passes can be made over."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from latentia.data.batch import BEGINS, FOLLOWS, Batch
from latentia.data.rows import Rows
from latentia.engine import Array
from latentia.estimators import inputs
from latentia.estimators.cells import Cells, cells
from latentia.estimators.inputs import Names, row_name
from latentia.estimators.sources import Part, Source

_PILOT_ROWS = 20_000


class Unread(NamedTuple):
    """A source, and the way to read the table of each of its parts."""

    source: Source
    read: Callable[[Any], Batch]


def numbers(X: Any, wanted: Names = None) -> tuple[Batch | Unread, Names]:
    """As `inputs.read`, for a source too."""
    if not isinstance(X, Source):
        return inputs.read(X, wanted)
    (names,) = X.first(partial(_names, wanted))
    return Unread(X, partial(_numbers, names)), names


def attach(
    table: Batch | Unread,
    sample_weight: Any,
    labels: Any,
    classes: Array | None = None,
    argument: str = "labels",
) -> tuple[Rows, Array | None]:
    """The rows with their weights and labels, and the classes; a source has its own roles."""
    if isinstance(table, Batch):
        rows, classes = _attach(table, sample_weight, labels, classes, argument)
    else:
        source = table.source
        if classes is None and "labels" in source.roles:
            classes = source.classes("labels", argument)
        rows = source.load(partial(_read_part, table.read, classes, argument))  # type: ignore[assignment]
    if not rows.total_weight:
        raise ValueError("sample_weight is zero for all rows; some weights must be positive.")
    return rows, classes if classes is not None and len(classes) else None


def in_sequences(batch: Batch, lengths: Array, row: Callable[[int], int] = int) -> Batch:
    """The rows as steps in time. `row` gives the user's number for a step."""
    firsts = np.full(len(batch.X), FOLLOWS, np.int8)
    firsts[lengths.cumsum() - lengths] = BEGINS
    if batch.weights is not None:
        changes = np.flatnonzero((np.diff(batch.weights) != 0) & (firsts[1:] == FOLLOWS))
        if len(changes):
            raise ValueError(
                "sample_weight says how many times a whole sequence counts, but it changes "
                f"within one, in {row_name.get()(row(changes[0] + 1))}."
            )
    return batch._replace(firsts=firsts)


def pilot(source: Source, most: int) -> Cells:
    """Rows from all over the table, with every value of each column that has at `most` so many."""
    counted = source.survey(partial(_pilot_rows, max(_PILOT_ROWS // source.n_parts, 16), most))
    if not counted:
        raise ValueError("X has no rows (0 samples).")
    sizes, parts = zip(*counted, strict=True)
    firsts = np.cumsum([0, *sizes[:-1]])
    columns: dict[Any, Array | None] = {}
    for name in parts[0].columns:
        pieces = [part.columns[name] for part in parts]
        columns[name] = None if any(p is None for p in pieces) else np.concatenate(pieces)
    positions = np.concatenate(
        [first + p.positions for first, p in zip(firsts, parts, strict=True)]
    )
    return parts[0]._replace(columns=columns, positions=positions)


def _pilot_rows(size: int, most: int, part: Part) -> tuple[int, Cells]:
    table, n = cells(part.X), len(part.X)
    weights = inputs.read_weights(part.roles.get("sample_weight"), n)
    used = np.arange(n) if weights is None else np.flatnonzero(weights)
    chosen = [used[:: 1 + len(used) // size]]
    for values in table.columns.values():
        if values is not None and len(inputs.factorise(values[used[: 8 * most]])[1]) <= most:
            firsts = np.unique(inputs.factorise(values[used])[0], return_index=True)[1]
            chosen.append(used[firsts[: most + 1]])
    rows = np.unique(np.concatenate(chosen))
    columns = {name: None if c is None else c[rows] for name, c in table.columns.items()}
    return n, table._replace(columns=columns, matrix=None, positions=rows)


def _attach(
    batch: Batch, sample_weight: Any, labels: Any, classes: Array | None, argument: str
) -> tuple[Batch, Array | None]:
    n, codes = len(batch.X), None
    if labels is not None:
        codes, classes = inputs.read_labels(labels, n, argument, classes)
    weights = inputs.read_weights(sample_weight, n)
    known = classes is not None and len(classes) > 0
    return batch._replace(weights=weights, labels=codes if known else None), classes


def _read_part(
    read: Callable[[Any], Batch], classes: Array | None, argument: str, part: Part
) -> Batch:
    weights, labels, lengths = map(part.roles.get, ("sample_weight", "labels", "lengths"))
    batch = _attach(read(part.X), weights, labels, classes, argument)[0]
    return batch if lengths is None else in_sequences(batch, lengths)


def _names(wanted: Names, part: Part) -> tuple[Names]:
    return (inputs.read(part.X, wanted)[1],)


def _numbers(names: Names, X: Any) -> Batch:
    return inputs.read(X, names)[0]
