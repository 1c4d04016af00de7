"""Users' tables, weights and labels, checked and turned into batches."""

import math
import numbers
import re
import warnings
from collections import Counter
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from decimal import Decimal
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from sklearn.utils import check_array, check_random_state

from latentia.data import memory_limits
from latentia.data.batch import UNKNOWN, Batch
from latentia.engine import Array
from latentia.estimators import frames

LARGEST = 1e100  # squares of values, and their sums, must stay far from overflow

# How messages refer to a row. The command line names lines of the file instead.
row_name: ContextVar[Callable[[int], str]] = ContextVar("row_name", default="row {}".format)

# A number in anyone's notation: 1,234.5, 1.234,5, (12), 3 %.
LOOKS_NUMERIC = re.compile(
    r"[-+\u2212(]?[$€£]?\s?(\d{1,3}([.,'\s]\d{3})+|\d*)([.,]?\d+)([eE][-+]?\d+)?\s?[%$€£]?\)?"
)

Names = list[Any] | None


class DataWarning(UserWarning):
    """Something in the data affected the fit, and you may want to correct it."""


class TooFewRowsError(ValueError):
    """The rows cannot be fitted, but might be together with more."""


def column_name(names: Names, index: int) -> str:
    return str(index) if names is None else repr(names[index])


def listing(items: Sequence[str], most: int = 8) -> str:
    extra = f" and {len(items) - most} more" if len(items) > most else ""
    return ", ".join(items[:most]) + extra


def read(X: Any, wanted: Names = None) -> tuple[Batch, Names]:
    """Read an array or a data frame. A frame gives the `wanted` columns, by name."""
    names = None
    if (frame := frames.as_frame(X)) is not None:
        X, names = from_frame(frame, wanted)
    elif getattr(X := frames.unmasked(X), "dtype", np.dtype(float)).kind in "mM":
        raise ValueError(
            "X holds dates or durations. Convert them to numbers, in a unit of your choice."
        )
    ready = type(X) is np.ndarray and X.ndim == 2 and X.dtype in (np.float64, np.float32)
    if getattr(X, "shape", (1,))[:1] == (0,):
        raise ValueError("X has no rows (0 samples).")
    if not (ready and X.size):
        X = check_array(X, dtype=(np.float64, np.float32), ensure_all_finite=False, input_name="X")
    return checked(X, names), names


def checked(X: Array, names: Names) -> Batch:
    highest = float(X.max())
    has_holes = highest != highest
    if has_holes:
        highest = float(np.fmax.reduce(X, axis=None))
    if highest > LARGEST or float(np.fmin.reduce(X, axis=None)) < -LARGEST:
        row, column = np.argwhere(np.abs(X, dtype=float) > LARGEST)[0]
        what = "infinity" if np.isinf(X[row, column]) else f"a value beyond {LARGEST:g}"
        raise ValueError(
            f"Column {column_name(names, column)} has {what} in {row_name.get()(row)}. "
            "Correct it, or mark it as missing."
        )
    return Batch(X, has_holes)


def read_like(X: Any, names: Names, width: int, owner: str) -> Batch:
    """Read rows for a model that was fitted to `width` columns with these `names`."""
    batch, found = read(X, names)
    match_by_position(names, width, found, batch.X.shape[1], owner)
    return batch


def match_by_position(names: Names, width: int, found: Names, found_width: int, owner: str) -> None:
    if found_width != width:
        raise ValueError(
            f"X has {found_width} features, but {owner} is expecting {width} features as input."
        )
    if any(isinstance(name, str) for name in names or found or ()) and None in (names, found):
        lacking = "X has no" if found is None else f"{owner} was fitted without"
        warnings.warn(f"{lacking} column names, so columns are matched by position.", stacklevel=5)


def require_columns(wanted: list[Any], present: list[Any]) -> None:
    known = set(present)
    if absent := [repr(name) for name in wanted if name not in known]:
        raise ValueError(f"X lacks columns that the model was fitted to: {listing(absent)}.")


def as_list(columns: Any) -> list[Any]:
    return [columns] if isinstance(columns, str | numbers.Integral) else list(columns)


def other_columns(names: list[Any], given: list[Any], chosen: list[Any] | None) -> list[Any]:
    """The `chosen` columns of a model, or by default all that are not `given`."""
    if strangers := [repr(name) for name in [*given, *(chosen or ())] if name not in names]:
        known = listing(list(map(repr, names)))
        raise ValueError(f"The model has no column {listing(strangers)}. It has {known}.")
    chosen = [name for name in names if name not in given] if chosen is None else chosen
    if not chosen or len(set(chosen)) < len(chosen):
        raise ValueError("The distribution needs one column or more, each named once.")
    return chosen


def with_index(table: Any, original: Any) -> Any:
    """`table`, with the index of `original` if both are pandas objects."""
    is_frame, is_series = (
        nw.dependencies.is_pandas_like_dataframe,
        nw.dependencies.is_pandas_like_series,
    )
    is_indexed = is_frame(original) or is_series(original)
    return table.set_axis(original.index) if is_frame(table) and is_indexed else table


def from_frame(frame: Any, wanted: Names) -> tuple[Array, Names]:
    if wanted is not None and frame.columns != wanted:
        require_columns(wanted, frame.columns)
        frame = frame[:, [frame.columns.index(name) for name in wanted]]
    schema = frame.schema
    odd = [name for name, kind in schema.items() if not (kind.is_numeric() or kind == nw.Boolean)]
    others = {name: _numbers(frame.get_column(name).to_list()) for name in odd}
    if text := [repr(name) for name in odd if others[name] is None]:
        raise ValueError(
            f"These columns are not numeric: {listing(text)}. Drop them, or use Mixture."
        )
    X = frame.to_numpy() if not odd and len(frame) and len(schema) else None
    if X is None or X.dtype not in (np.float64, np.float32):
        X = np.full((len(schema), len(frame)), np.nan).T
        for j, name in enumerate(schema):
            X[:, j] = others[name] if name in odd else frames.floats(frame.get_column(name))
    return X, frame.columns


def _numbers(values: list[Any]) -> list[Any] | None:
    """A column of Python objects, such as decimals, if each is a number or is missing."""
    values = [np.nan if is_missing(value) else value for value in values]
    return values if all(isinstance(value, numbers.Real | Decimal) for value in values) else None


def like(original: Any, filled: Array, batch: Batch, names: Names) -> Any:
    """`filled` in the form of `original`, from which `batch` was read."""
    if (frame := frames.as_frame(original)) is None:
        whole = isinstance(original, np.ndarray) and original.dtype.kind in "iu"
        if whole and not batch.has_holes and np.abs(filled).max() > frames.LARGEST_EXACT:
            return original.copy()
        return filled
    patched = {}
    for j, name in enumerate(names or frame.columns):
        if len(rows := np.flatnonzero(np.isnan(batch.X[:, j]))):
            series = frame.get_column(name)
            # Floats can hold the means, so a column becomes one unless that would change a value.
            is_exact = (
                series.dtype != nw.Decimal and np.abs(filled[:, j]).max() < frames.LARGEST_EXACT
            )
            if is_exact and not series.dtype.is_float():
                patched[name] = nw.new_series(name, filled[:, j], backend=frame.implementation)
            else:
                patched[name] = frames.patch(series, rows, filled[rows, j])
    return frames.with_columns(original, patched)


def read_weights(sample_weight: Any, n: int) -> Array | None:
    if sample_weight is None:
        return None
    if isinstance(sample_weight, numbers.Real):
        sample_weight = np.full(n, sample_weight)
    weights = np.array(_vector(sample_weight, n, "sample_weight"), dtype=float)
    if (bad := ~(np.isfinite(weights) & (weights >= 0))).any():
        row = int(bad.argmax())
        raise ValueError(
            f"sample_weight must be finite and not negative, but is {weights[row]} "
            f"in {row_name.get()(row)}."
        )
    return weights


def read_labels(
    labels: Any,
    n: int,
    argument: str,
    classes: Array | None = None,
    minus_one_is_class: bool = False,
) -> tuple[Array, Array]:
    """Each row's position among the sorted classes, or UNKNOWN; and those classes."""
    codes, found = factorise(_vector(as_labels(labels), n, argument))
    is_unknown = is_missing if minus_one_is_class else _is_unknown
    known = [label for label in found if not is_unknown(label)]
    if classes is None:
        try:
            classes = np.array(sorted(known))
        except TypeError:
            kinds = listing(list(Counter(type(label).__name__ for label in known)))
            raise ValueError(f"{argument} mixes types that cannot be sorted: {kinds}.") from None
    position = {label: index for index, label in enumerate(classes.tolist())}
    if unseen := [repr(label) for label in known if label not in position]:
        raise ValueError(f"{argument} has classes that were not in the fit: {listing(unseen)}.")
    return np.array([position.get(label, UNKNOWN) for label in found], np.intp)[codes], classes


def factorise(values: Array) -> tuple[Array, list[Any]]:
    """Each value's position among the distinct values, and those."""
    if values.dtype.kind in "iuf":
        levels = np.unique(values)
        return levels.searchsorted(values), levels.tolist()
    items = [None if item.__class__ is float and item != item else item for item in values.tolist()]
    positions = {item: at for at, item in enumerate(dict.fromkeys(items))}
    return np.fromiter(map(positions.__getitem__, items), np.intp, len(items)), list(positions)


def is_missing(value: Any) -> bool:
    return value is None or str(value) in ("nan", "<NA>", "NaT", "")


def _is_unknown(label: Any) -> bool:
    # NumPy turns -1 and NaN into text when they share an array with text.
    return is_missing(label) or str(label) in ("-1", "-1.0")


def as_labels(labels: Any) -> Array:
    """NumPy would make floats of a column of integers that has nulls, and round large ones."""
    values = np.asarray(labels)
    if values.dtype.kind != "f":
        return values
    if nw.dependencies.is_into_series(labels):
        series = nw.from_native(labels, series_only=True)
        return values if series.dtype.is_float() else np.array(series.to_list(), object)
    own = getattr(labels, "dtype", values.dtype)  # a pandas array is no series
    return values if getattr(own, "kind", "f") == "f" else np.array(list(labels), object)


def _vector(values: Any, n: int, argument: str) -> Array:
    vector = np.asarray(values)
    if vector.shape != (n,):
        raise ValueError(
            f"{argument} must have one value per row, shape ({n},), not {vector.shape}."
        )
    return vector


def read_count(value: Any, argument: str, each: int = 1) -> int:
    """A number of things, which take `each` numbers apiece in memory."""
    if not isinstance(value, numbers.Integral) or int(value) < 1:
        raise ValueError(f"{argument} must be a whole number from 1, not {value!r}.")
    memory_limits.require(int(value) * each, f"{argument}={value}", "Ask for fewer at a time.")
    return int(value)


def read_array(values: Any, shape: tuple[int, ...], argument: str) -> Array:
    array = np.asarray(values, dtype=float)
    if array.shape != shape:
        raise ValueError(f"{argument} must have shape {shape}, not {array.shape}.")
    # It may be one number, spread over the shape of a model that is far too large.
    request = f"A model whose {argument} has the shape {shape}"
    memory_limits.require(4 * math.prod(map(int, shape)), request, "Use a smaller one.")
    if not np.isfinite(array := array.copy()).all():
        raise ValueError(f"{argument} must be finite.")
    return array


def generator(random_state: Any, otherwise: Any = None) -> np.random.Generator:
    random_state = otherwise if random_state is None else random_state
    if isinstance(random_state, numbers.Integral | np.random.Generator):
        return np.random.default_rng(random_state)  # type: ignore[arg-type]
    return np.random.default_rng(check_random_state(random_state).randint(2**31, size=4))
