"""What every estimator shares, and the one place that uses scikit-learn's private names."""

from copy import deepcopy
from typing import Any, Generic, TypeVar

import numpy as np
from sklearn import get_config
from sklearn.base import BaseEstimator
from sklearn.utils._param_validation import Interval, Options, StrOptions

__all__ = ["Estimator", "Interval", "Options", "StrOptions", "TrainingRows"]

T = TypeVar("T")


class Estimator(BaseEstimator):
    def __setattr__(self, name: str, value: Any) -> None:
        """A NumPy integer is stored as Python's, which cannot overflow in the sizes of arrays."""
        super().__setattr__(name, int(value) if isinstance(value, np.integer) else value)

    def _check_arguments(self) -> None:
        """Raise if an argument breaks the class's `_parameter_constraints`."""
        self._validate_params()

    def _has_set_output(self) -> bool:
        """Will scikit-learn put the fit's column names on what `transform` returns?"""
        own = getattr(self, "_sklearn_output_config", {})
        return own.get("transform", get_config()["transform_output"]) != "default"


class TrainingRows(Generic[T]):
    """Holds training rows. A copy has them too, but a pickle has None."""

    def __init__(self, rows: T | None = None) -> None:
        self.rows = rows

    def __reduce__(self) -> tuple[Any, ...]:
        return TrainingRows, ()

    def __deepcopy__(self, memo: dict[int, Any]) -> "TrainingRows[T]":
        return TrainingRows(deepcopy(self.rows, memo))
