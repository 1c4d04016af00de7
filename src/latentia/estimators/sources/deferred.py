"""A result for each row of a source, which is computed only if someone looks at it."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from latentia.engine import Array


class Deferred(NDArrayOperatorsMixin, Sequence[Any]):
    """It acts as the array of `n` values that `compute` returns. Without it, only `n` is known."""

    def __init__(self, n: int, compute: Callable[[], Any] | None = None) -> None:
        self._n, self._compute = n, compute

    @cached_property
    def values(self) -> Array:
        if self._compute is None:
            raise ValueError("A saved or copied model has no access to its rows. Use predict.")
        return np.asarray(self._compute())

    def __len__(self) -> int:
        return self._n

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self.values, dtype, copy=copy)

    def __array_ufunc__(self, ufunc: Any, method: Any, *inputs: Any, **named: Any) -> Any:
        return getattr(ufunc, method)(*map(np.asarray, inputs), **named)

    def __getitem__(self, index: Any) -> Any:
        return self.values[index]

    def __iter__(self) -> Iterator[Any]:
        return iter(self.values)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(np.ndarray, name):
            raise AttributeError(name)
        return getattr(self.values, name)

    def __reduce__(self) -> tuple[Any, ...]:
        return Deferred, (self._n,)

    def __repr__(self) -> str:
        return f"<{self._n:,} values, computed on first use>"
