"""How many rows there are, and how much they weigh."""

from typing import NamedTuple

import numpy as np

from latentia.data.batch import Batch
from latentia.engine import Array


class Census(NamedTuple):
    """By group: first the rows without a label, then each class. Censuses of chunks add up."""

    weights: Array
    rows: Array  # that have any weight
    relative: Array  # chunks whose weights are not repeats

    @classmethod
    def of(cls, batch: Batch, groups: int = 0) -> "Census":
        """With no number of `groups`, all rows are one."""
        weights, n = batch.weights, len(batch.X)
        present = None if weights is None else weights > 0
        relative = np.array(int(not batch.has_repeats()))
        if not groups or batch.labels is None:
            count = n if present is None else np.count_nonzero(present)
            return cls(np.array([batch.total_weight]), np.array([count]), relative)
        sums = (np.bincount(batch.labels + 1, values, groups) for values in (weights, present))
        return cls(1.0 * next(sums), next(sums), relative)

    @property
    def worth(self) -> Array:
        """Weights that are not repeats only say how the rows count against each other."""
        return 1.0 * self.rows if self.relative else self.weights
