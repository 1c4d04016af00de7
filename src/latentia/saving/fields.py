"""Checked access to a parsed file. Each error names the place."""

import reprlib
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np

from latentia.engine import Array
from latentia.estimators.summary import printable

_KINDS = {dict: "an object", list: "a list", str: "text", int: "an integer", bool: "true or false"}
_LARGEST = 1e250  # above any variance of the values that a fit accepts, and clear of overflow


@dataclass(frozen=True)
class Field:
    """A value in the file, and its path. An absent field is null."""

    value: Any
    path: str = ""

    def __getitem__(self, key: str) -> "Field":
        return Field(self.of(dict).get(key), f"{self.path}.{key}".lstrip("."))

    def __bool__(self) -> bool:
        return self.value is not None

    def refuse(self, need: str) -> NoReturn:
        raise ValueError(f"{self.path} must {need}.")

    def of(self, kind: type) -> Any:
        if type(self.value) is not kind:
            self._mismatch(_KINDS[kind])
        return self.value

    def entries(self, least: int = 0) -> list["Field"]:
        if len(self.of(list)) < least:
            self.refuse(f"have {least} or more entries")
        return [Field(own, f"{self.path}[{at}]") for at, own in enumerate(self.value)]

    def members(self) -> dict[str, "Field"]:
        return {key: self[key] for key in self.of(dict)}

    def text(self) -> str:
        """Words that are printed as they are, so they must not steer a terminal."""
        return printable(self.of(str))

    def choice(self, options: Collection[str]) -> str:
        if self.of(str) not in options:
            self._mismatch(f"one of {', '.join(options)}")
        return self.value

    def count(self, least: int = 0, most: int = 2**53) -> int:
        if not least <= self.of(int) <= most:
            self._mismatch(f"from {least} to {most}")
        return self.value

    def number(self, least: float = -_LARGEST, most: float = _LARGEST) -> float:
        return float(self.array((), least, most))

    def array(
        self, shape: tuple[int | None, ...] | None, least: float = -_LARGEST, most: float = _LARGEST
    ) -> Array:
        """Floats of this shape. None is any shape, or any length."""
        cells = np.array(self.value, dtype=object)
        shape = (None,) * max(cells.ndim, 1) if shape is None else shape
        if cells.ndim != len(shape) or any(
            wanted not in (None, found) for wanted, found in zip(shape, cells.shape, strict=True)
        ):
            sizes = " x ".join("n" if size is None else str(size) for size in shape)
            self._mismatch(f"an array of {sizes} numbers" if shape else "a number")
        if not set(map(type, cells.flat)) <= {int, float}:
            self._mismatch("numbers" if shape else "a number")
        least, most = max(least, -_LARGEST), min(most, _LARGEST)
        if not np.all((least <= cells) & (cells <= most)):
            self._mismatch(f"from {least:g} to {most:g}")
        return cells.astype(float)

    def shares(self, shape: tuple[int | None, ...], rest: float = 0.0) -> Array:
        """Probabilities that sum to 1, less `rest`, along the last axis."""
        shares = self.array(shape, 0, 1 + 1e-9)
        if not (np.abs(shares.sum(axis=-1) + rest - 1) < 1e-8).all():
            self.refuse(f"sum to {1 - rest:g}" + " in each row" * (len(shape) > 1))
        return shares

    def _mismatch(self, wanted: str) -> NoReturn:
        found = "is missing" if self.value is None else f"is {reprlib.repr(self.value)}"
        self.refuse(f"be {wanted}, but {found}")
