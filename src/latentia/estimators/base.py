"""What every estimator shares."""

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator


class Estimator(BaseEstimator):
    def __setattr__(self, name: str, value: Any) -> None:
        """A NumPy integer is stored as Python's, which cannot overflow in the sizes of arrays."""
        super().__setattr__(name, int(value) if isinstance(value, np.integer) else value)
