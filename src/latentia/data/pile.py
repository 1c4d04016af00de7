"""A statistic that adds by joining."""

from typing import Any

import numpy as np

from latentia.engine import Array


class Pile:
    """Arrays, joined along their first axis. Unlike a list, it is a leaf of a tree."""

    def __init__(self, *arrays: Array) -> None:
        self.arrays = arrays

    def __add__(self, other: "Pile") -> "Pile":
        return Pile(*self.arrays, *other.arrays)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return self.arrays[0] if len(self.arrays) == 1 else np.concatenate(self.arrays)
