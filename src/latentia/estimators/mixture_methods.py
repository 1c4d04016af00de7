"""What a mixture estimator does, whatever its family."""

from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.base import DensityMixin

from latentia.data import memory_limits
from latentia.data.memory import InMemory
from latentia.data.rows import Passes
from latentia.engine import Array
from latentia.estimators import inputs
from latentia.estimators.latent_methods import LatentMethods
from latentia.estimators.sources import Source, by_parts
from latentia.models import criteria, imputation


class MixtureMethods(DensityMixin, LatentMethods):
    """Each method takes rows with missing cells, and matches a data frame's columns by name.

    Where a method takes `labels`, a labelled row is certain to be in its class's component.
    """

    _coarse = False  # may large float32 tables be predicted in float32?

    def fit(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        *,
        labels: Any = None,
        init_labels: Any = None,
        checkpoint: Any = None,
    ) -> Self:
        """Find the parameters.

        Parameters
        ----------
        X : array-like, data frame, path, or Dask collection
            NaN and null are missing cells. A mapped array, a Parquet file or folder, a lazy
            polars frame and a Dask array or data frame are read in parts. For a frame, the
            other arguments may name its columns.
        y : ignored
            Pipelines pass it. Known classes go in `labels`.
        sample_weight : array-like of shape (n,), optional
            How many times each row counts.
        labels : array-like of shape (n,), optional
            Known classes; None, NaN or -1 where unknown. Component k is the k-th class in
            sorted order, and any further components take unlabelled rows only.
        init_labels : array-like of shape (n,), optional
            A partition to start from, with an M-step. An unknown row is shared evenly.
        checkpoint : path, optional
            A file in which progress is kept. If the fit is stopped, the same call resumes it and
            gives the same answer. The file is removed when the fit ends.
        """
        return self._fit(X, sample_weight, labels, init_labels, checkpoint)

    def partial_fit(
        self, X: Any, y: Any = None, sample_weight: Any = None, *, labels: Any = None
    ) -> Self:
        """Learn from one more batch, by stepwise EM. Batches should come in random order.

        The first 30,000 rows are kept and searched, as in `fit`; after that none are. `labels_`
        and `log_likelihood_` then describe the latest batch.
        """
        return self._partial_fit(X, sample_weight=sample_weight, labels=labels)

    def fit_predict(
        self, X: Any, y: Any = None, sample_weight: Any = None, **fit_arguments: Any
    ) -> Array:
        """Fit, and return each row's component."""
        return np.asarray(self.fit(X, y, sample_weight, **fit_arguments).labels_)

    @by_parts
    def predict(self, X: Any, *, labels: Any = None) -> Array:
        """Each row's most probable component; -1 is noise."""
        model, params = self._fitted()
        return self._classify(model, params, self._data(X, labels=labels, coarse=self._coarse))

    @by_parts
    def predict_proba(self, X: Any, *, labels: Any = None) -> Array:
        """Each row's probability for each component; a noise component comes last."""
        model, params = self._fitted()
        data = self._data(X, labels=labels, coarse=self._coarse)
        memory_limits.require_table(data.batch.shape[0], model.n_states)
        return data.map(partial(model.posterior, params))

    @by_parts
    def score_samples(self, X: Any, *, labels: Any = None) -> Array:
        """The log-density of each row's observed cells.

        A row that breaks a constant or an exact relation of the training data scores below every
        training row.
        """
        model, params = self._fitted()
        data = self._data(X, labels=labels, coarse=self._coarse)
        return data.map(partial(criteria.log_densities, model, params))

    def score(
        self, X: Any, y: Any = None, sample_weight: Any = None, *, labels: Any = None
    ) -> float:
        """The mean log-likelihood per row. `y` is ignored."""
        model, params = self._fitted()
        data = self._data(X, sample_weight, labels, self._coarse)
        return criteria.log_likelihood(model, params, data) / data.batch.total_weight

    def aic(self, X: Any, sample_weight: Any = None, *, labels: Any = None) -> float:
        """Akaike's information criterion; smaller is better."""
        return self._criterion("aic", self._data(X, sample_weight, labels))

    def bic(self, X: Any, sample_weight: Any = None, *, labels: Any = None) -> float:
        """The Bayesian information criterion; smaller is better."""
        return self._criterion("bic", self._data(X, sample_weight, labels))

    def icl(self, X: Any, sample_weight: Any = None, *, labels: Any = None) -> float:
        """BIC, less twice the log-probability of each row's best component; smaller is better."""
        return self._criterion("icl", self._data(X, sample_weight, labels))

    @by_parts
    def impute(self, X: Any, *, labels: Any = None) -> Any:
        """A copy of `X` with each missing cell at its mean given the rest of its row.

        A data frame comes back as one of the same kind, with its other columns as they were.
        """
        model, params = self._fitted()
        batch = self._batch(X, None, labels)
        data = InMemory(self._redundancy.reduce(batch), model.row_cost, self.n_threads)
        filled = self._completed(batch, data.map(partial(imputation.filled, model, params)))
        return self._filled(X, batch, filled)

    def sample(self, n_samples: int = 1, random_state: Any = None) -> tuple[Any, Array]:
        """Draw rows, in random order, and the component of each."""
        model, params = self._fitted()
        rng = self._generator(random_state)
        count = inputs.read_count(n_samples, "n_samples", 2 * self.n_features_in_ + 2)
        X, states = model.sample(params, count, rng)
        return self._table(self._redundancy.expand(X)), self._with_noise_marked(model, states)

    def _data(
        self, X: Any, sample_weight: Any = None, labels: Any = None, coarse: bool = False
    ) -> Passes:
        row_cost = self._fitted()[0].row_cost
        X, roles = self._open(X, sample_weight=sample_weight, labels=labels)
        if isinstance(X, Source):
            return self._passes(X)
        batch = self._reduced(X, self._batch(X, **roles))
        return InMemory(batch.coarsened() if coarse else batch, row_cost, self.n_threads)
