"""Marginal and conditional distributions of a fitted mixture.

Both are the model itself with missing cells: a column that is marginalised out is always missing,
and one that is given always has its value.
"""

from typing import TYPE_CHECKING, Any

import numpy as np

from latentia.data.batch import Batch
from latentia.engine import Array
from latentia.estimators import inputs
from latentia.estimators.cells import Cells
from latentia.families import Regression
from latentia.models import imputation

if TYPE_CHECKING:
    from latentia.estimators.mixture import Mixture


class Distribution:
    """A mixture over `columns`, given the values in `given`.

    Attributes
    ----------
    weights_ : ndarray
        Each component's probability, given those values.
    """

    def __init__(
        self, fitted: "Mixture", given: dict[Any, Any], columns: list[Any] | None = None
    ) -> None:
        self._encoding, self.given = fitted._encoding, given
        self._model, self._params = fitted._fitted()
        self._redundancy, self._seed = fitted._redundancy, fitted.random_state
        self.columns = inputs.other_columns(list(fitted.families_), list(given), columns)
        for names, family, _ in fitted.blocks_:
            if isinstance(family, Regression) and family.response in (*given, *self.columns):
                covered = given if family.response in given else [*given, *self.columns]
                if lacking := [repr(name) for name in names if name not in covered]:
                    raise ValueError(
                        f"Regression does not model its predictors, so {family.response!r} "
                        f"cannot be used without {inputs.listing(lacking)}."
                    )
        self._row = np.full((1, len(self._encoding.names)), np.nan)
        if given:
            values = {name: np.array([value], dtype=object) for name, value in given.items()}
            self._row = self._encoding.encode(Cells(dict(values), None)).X
        self._evidence = self._model.log_density(self._params, self._batch(self._row))[0]
        self.weights_ = self._model.posterior(self._params, self._batch(self._row))[0]

    def score_samples(self, X: Any) -> Array:
        """The log-density of each row of a table with these `columns`."""
        return self._model.log_density(self._params, self._read(X)) - self._evidence

    def predict_proba(self, X: Any) -> Array:
        """Each row's probability for each component."""
        return self._model.posterior(self._params, self._read(X))

    def expected(self) -> dict[Any, Any]:
        """Each column's mean, or its most probable category."""
        row = imputation.expected(self._model, self._params, self._batch(self._row))[0]
        columns = zip(self._encoding.names, self._redundancy.expand(row).T, strict=True)
        found = {name: self._encoding.values(name, cell).tolist()[0] for name, cell in columns}
        return {name: found[name] for name in self.columns}

    def sample(self, n_samples: int = 1, random_state: Any = None) -> tuple[Any, Array]:
        """Draw rows, and the component of each."""
        rng = inputs.generator(random_state, self._seed)
        count = inputs.read_count(n_samples, "n_samples", 2 * self._row.size + self._model.k)
        rows = self._batch(self._row.repeat(count, axis=0))
        X, states = imputation.drawn(self._model, self._params, rows, rng)
        return self._encoding.table(self._redundancy.expand(X), self.columns), states

    def _read(self, X: Any) -> Batch:
        rows = self._encoding.read(X, "the distribution", self.columns).X
        return self._batch(np.where(np.isnan(self._row), rows, self._row))

    def _batch(self, X: Array) -> Batch:
        return self._redundancy.reduce(Batch(X, has_holes=True))
