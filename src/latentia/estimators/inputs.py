"""Users' tables, weights and labels, checked and turned into batches."""

import numbers
import warnings
from collections import Counter
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from typing import Any

import narwhals as nw
import numpy as np
from sklearn.utils import check_array, check_random_state

from latentia.data.batch import UNKNOWN, Batch
from latentia.engine import Array

LARGEST = 1e100  # squares of values, and their sums, must stay far from overflow

# How messages refer to a row. The command line names lines of the file instead.
row_name: ContextVar[Callable[[int], str]] = ContextVar("row_name", default="row {}".format)

Names = list[Any] | None


def column_name(names: Names, index: int) -> str:
    return str(index) if names is None else repr(names[index])


def listing(items: Sequence[str], most: int = 8) -> str:
    extra = f" and {len(items) - most} more" if len(items) > most else ""
    return ", ".join(items[:most]) + extra


def read(X: Any, wanted: Names = None) -> tuple[Batch, Names]:
    """Read an array or a data frame. A frame gives the `wanted` columns, by name."""
    names = None
    if type(X) is not np.ndarray and nw.dependencies.is_into_dataframe(X):
        X, names = _from_frame(X, wanted)
    elif isinstance(X, np.ma.MaskedArray):
        X = np.ma.filled(X.astype(float), np.nan)
    ready = type(X) is np.ndarray and X.ndim == 2 and X.dtype in (np.float64, np.float32)
    if getattr(X, "shape", (1,))[:1] == (0,):
        raise ValueError("X has no rows (0 samples).")
    if not (ready and X.size):
        X = check_array(X, dtype=(np.float64, np.float32), ensure_all_finite=False, input_name="X")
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
    return Batch(X, has_holes), names


def read_like(X: Any, names: Names, width: int, owner: str) -> Batch:
    """Read rows for a model that was fitted to `width` columns with these `names`."""
    batch, found = read(X, names)
    if batch.X.shape[1] != width:
        raise ValueError(
            f"X has {batch.X.shape[1]} features, "
            f"but {owner} is expecting {width} features as input."
        )
    if any(isinstance(name, str) for name in names or found or ()) and None in (names, found):
        lacking = "X has no" if found is None else f"{owner} was fitted without"
        warnings.warn(f"{lacking} column names, so columns are matched by position.", stacklevel=4)
    return batch


def _from_frame(native: Any, wanted: Names) -> tuple[Array, Names]:
    frame = nw.from_native(native, eager_only=True)
    if wanted is not None and frame.columns != wanted:
        if absent := [repr(name) for name in wanted if name not in frame.columns]:
            raise ValueError(f"X lacks columns that the model was fitted to: {listing(absent)}.")
        frame = frame[:, [frame.columns.index(name) for name in wanted]]
    schema = frame.schema
    odd = [name for name, kind in schema.items() if not (kind.is_numeric() or kind == nw.Boolean)]
    # A column of nothing but missing cells has no telling type.
    if text := [repr(name) for name in odd if frame.get_column(name).null_count() < len(frame)]:
        raise ValueError(f"These columns are not numeric: {listing(text)}. Drop or convert them.")
    X = frame.to_numpy() if not odd and len(frame) and len(schema) else None
    if X is None or X.dtype not in (np.float64, np.float32):
        X = np.full((len(schema), len(frame)), np.nan).T
        for j, name in enumerate(schema):
            if name not in odd:
                X[:, j] = frame.get_column(name).cast(nw.Float64).to_numpy()
    return X, frame.columns


def like(original: Any, filled: Array, batch: Batch, names: Names) -> Any:
    """`filled` in the form of `original`, from which `batch` was read."""
    if not nw.dependencies.is_into_dataframe(original):
        return filled
    frame = nw.from_native(original, eager_only=True).clone()
    backend = nw.get_native_namespace(frame)
    changed = [
        nw.new_series(name, filled[:, j], backend=backend)
        for j, name in enumerate(names or frame.columns)
        if np.isnan(batch.X[:, j]).any()
    ]
    return (frame.with_columns(changed) if changed else frame).to_native()


def require_values(batch: Batch, names: Names) -> None:
    """Refuse a table in which some column has nothing to learn from."""
    if not batch.has_holes:
        return
    used = True if batch.weights is None else batch.weights[:, None] > 0
    empty = np.isnan(np.fmax.reduce(batch.X, axis=0, where=used, initial=np.nan))
    if empty.any():
        columns = listing([column_name(names, j) for j in np.flatnonzero(empty).tolist()])
        raise ValueError(f"Every value is missing in column {columns}. Drop it.")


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
    if not weights.any():
        raise ValueError("sample_weight is zero for all rows; some weights must be positive.")
    return weights


def read_labels(
    labels: Any, n: int, argument: str, classes: Array | None = None
) -> tuple[Array, Array]:
    """Each row's position among the sorted classes, or UNKNOWN; and those classes."""
    values = _vector(labels, n, argument)
    if values.dtype.kind in "iuf":
        levels, codes = np.unique(values, return_inverse=True)
        found = levels.tolist()
    else:
        positions: dict[Any, int] = {}
        codes = np.array([positions.setdefault(value, len(positions)) for value in values.tolist()])
        found = list(positions)
    known = [label for label in found if not _is_unknown(label)]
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


def _is_unknown(label: Any) -> bool:
    # NumPy turns -1 and NaN into text when they share an array with text.
    return label is None or str(label) in ("-1", "-1.0", "nan", "<NA>", "NaT", "")


def _vector(values: Any, n: int, argument: str) -> Array:
    vector = np.asarray(values)
    if vector.shape != (n,):
        raise ValueError(
            f"{argument} must have one value per row, shape ({n},), not {vector.shape}."
        )
    return vector


def read_array(values: Any, shape: tuple[int, ...], argument: str) -> Array:
    array = np.array(values, dtype=float)
    if array.shape != shape:
        raise ValueError(f"{argument} must have shape {shape}, not {array.shape}.")
    if not np.isfinite(array).all():
        raise ValueError(f"{argument} must be finite.")
    return array


def generator(random_state: Any) -> np.random.Generator:
    if isinstance(random_state, numbers.Integral | np.random.Generator):
        return np.random.default_rng(random_state)  # type: ignore[arg-type]
    return np.random.default_rng(check_random_state(random_state).randint(2**31, size=4))
