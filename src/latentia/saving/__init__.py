"""Fitted models as JSON files. The format is described in docs/model-format.md."""

import os
from collections.abc import Iterable
from typing import Any

from latentia.data import paths
from latentia.saving import document, text
from latentia.saving.files import replacing
from latentia.saving.values import Values

__all__ = ["load", "save"]

_MOST_BYTES = 2**30
# A family's own code meets the file's values, and may answer nonsense with any of these.
_FROM_NONSENSE = (
    ArithmeticError,
    AttributeError,
    LookupError,
    MemoryError,
    RecursionError,
    TypeError,
)


def save(estimator: Any, path: str | os.PathLike[str]) -> None:
    """Write a fitted estimator to a JSON file, without its training rows.

    The text is read back before it replaces any file at `path`, so what is saved can be loaded.
    """
    values = Values()
    described = document.write(estimator, values)
    try:
        # The handler turns half of a surrogate pair into its JSON escape.
        content = (text.render(described) + "\n").encode(errors="backslashreplace")
        _restore(content, values)
    except ValueError as error:
        raise ValueError(f"This {type(estimator).__name__} cannot be saved: {error}") from None
    with replacing(path) as temporary:
        temporary.write_bytes(content)


def load(path: str | os.PathLike[str], *, families: Iterable[Any] = ()) -> Any:
    """Read an estimator that `save` wrote. Nothing in the file is run or imported.

    Parameters
    ----------
    path : path
        A damaged file, or one in a newer format, raises a ValueError that names the cause.
    families : list, optional
        The classes or instances of any families of your own that the model uses.
    """
    values = Values(families)
    with open(paths.local(path), "rb") as file:
        try:
            _require_size(os.fstat(file.fileno()).st_size)
            return _restore(file.read(_MOST_BYTES + 1), values)
        except ValueError as error:
            raise ValueError(f"Cannot load {path}: {error}") from error.__cause__


def _restore(content: bytes, values: Values) -> Any:
    _require_size(len(content))
    try:
        return document.read(text.parse(content), values)
    except _FROM_NONSENSE as error:
        raise ValueError(f"its parts do not make a model ({error!r}).") from error


def _require_size(size: int) -> None:
    if size > _MOST_BYTES:
        raise ValueError("it is larger than the limit of 1 GiB for a model file.")
