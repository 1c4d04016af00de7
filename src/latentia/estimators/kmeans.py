"""The k-means estimator."""

from dataclasses import replace
from functools import partial
from numbers import Integral, Real
from typing import Any, ClassVar, Literal, Self

import numpy as np
from sklearn.base import (
    ClassNamePrefixFeaturesOutMixin,
    ClusterMixin,
    TransformerMixin,
)
from sklearn.utils.validation import check_is_fitted

from latentia.data import memory_limits
from latentia.data.batch import Batch
from latentia.data.checkpoint import keeping
from latentia.data.columns import Columns
from latentia.data.memory import InMemory
from latentia.data.rows import Passes, passes
from latentia.data.threads import serial_blas
from latentia.engine import Array, Status
from latentia.estimators import diagnosis, inputs, loading
from latentia.estimators.base import Estimator, Interval, StrOptions
from latentia.estimators.kmeans_setup import KMeansSetup
from latentia.estimators.online import Kept, Online
from latentia.estimators.prepared_data import Training, measure, record_columns
from latentia.estimators.sources import Source, by_parts, deferred_labels, on_part, open_table
from latentia.models import kmeans
from latentia.models.single_run import Result


class KMeans(ClassNamePrefixFeaturesOutMixin, TransformerMixin, ClusterMixin, Online, Estimator):
    """k-means clustering of dense data. Distances skip missing cells.

    Parameters
    ----------
    n_clusters : int
        The number of clusters.
    init : "k-means++", "random", array-like of shape (K, d), or callable
        How to choose the first centres. With an array there is one start, and the clusters keep
        its order. A callable gets ``(X, n_clusters, random_state)``.
    n_init : "auto" or int
        "auto" searches for the best clustering or, from 12 clusters, refines up to 10 starts.
        A number runs that many starts to their end.
    max_iter : int
        The most iterations for one start.
    tol : float
        Stop when the centres' squared moves sum to this, times the mean variance of the columns.
        With 0, stop when no row changes its cluster.
    verbose : int
        Print the inertia after each iteration.
    random_state : int, Generator or RandomState, optional
        Seeds the starts.
    copy_x, algorithm
        Accepted for scripts written for scikit-learn. `X` is never changed, and there is one
        algorithm, which gives Lloyd's result.
    n_threads : int, optional
        By default ``OMP_NUM_THREADS``, or else the CPUs that the process may use.

    Attributes
    ----------
    cluster_centers_, labels_ : ndarray
        Shapes (K, d) and (n,).
    counts_ : ndarray
        The total weight of each cluster's rows.
    inertia_ : float
        The weighted sum of squared distances to the nearest centre.
    history_ : ndarray
        Minus the inertia, after each iteration of the winning start.
    status_, converged_, message_, n_iter_, n_starts_, n_best_starts_
        As for `GaussianMixture`.

    Examples
    --------
    >>> KMeans(2, random_state=0).fit([[0, 0], [0, 2], [9, 0], [9, 2]]).cluster_centers_
    array([[0., 1.],
           [9., 1.]])
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        "n_clusters": [Interval(Integral, 1, None, closed="left")],
        "init": [StrOptions({"k-means++", "random"}), callable, "array-like"],
        "n_init": [Interval(Integral, 1, None, closed="left"), StrOptions({"auto"})],
        "max_iter": [Interval(Integral, 1, None, closed="left")],
        "tol": [Interval(Real, 0, None, closed="left")],
        "verbose": ["verbose"],
        "random_state": ["random_state", np.random.Generator],
        "copy_x": ["boolean"],
        "algorithm": [StrOptions({"lloyd", "elkan"})],
        "n_threads": [Interval(Integral, 1, None, closed="left"), None],
    }

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        init: Any = "k-means++",
        n_init: int | Literal["auto"] = "auto",
        max_iter: int = 10_000,
        tol: float = 0.0,
        verbose: int = 0,
        random_state: Any = None,
        copy_x: bool = True,
        algorithm: str = "lloyd",
        n_threads: int | None = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.init = init
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.verbose = verbose
        self.random_state = random_state
        self.copy_x = copy_x
        self.algorithm = algorithm
        self.n_threads = n_threads

    def fit(
        self, X: Any, y: Any = None, sample_weight: Any = None, *, checkpoint: Any = None
    ) -> Self:
        """Find the centres. `y` is ignored; the others are as for `GaussianMixture.fit`."""
        self._check_arguments()
        with serial_blas(), keeping(checkpoint) as journal:
            X, roles = open_table(X, take=True, sample_weight=sample_weight)
            table, names = loading.numbers(X)
            size = None if isinstance(self.init, str) else 128 + 2 * self.n_clusters
            training = measure(table, names, roles["sample_weight"], None, False, False, size=size)
            setup = KMeansSetup(self, replace(training, journal=journal))
            model, outcome = setup.model, setup.run()
            fit, order = outcome.result.fit, np.arange(model.k)
            if isinstance(self.init, str):
                order = model.order(fit.params)
            record_columns(self, training.redundancy.n_columns, training.names)
            self.cluster_centers_ = fit.params.points[order]
            self._assign(model, outcome.result, training, order)
        self.inertia_, self.history_ = abs(fit.objective) * model.unit, fit.history * model.unit
        self.status_, self.converged_ = fit.status, fit.status is Status.CONVERGED
        self.n_iter_ = len(fit.history)
        self.n_starts_, self.n_best_starts_ = outcome.n_starts, outcome.n_best
        self.message_ = diagnosis.stopping(fit.status, self.max_iter)
        diagnosis.warn(diagnosis.far_values(training, "Correct or remove it."), self.message_)
        return self

    def fit_predict(self, X: Any, y: Any = None, sample_weight: Any = None, **rest: Any) -> Array:
        """Fit, and return each row's cluster."""
        return np.asarray(self.fit(X, y, sample_weight, **rest).labels_)

    def fit_transform(self, X: Any, y: Any = None, sample_weight: Any = None, **rest: Any) -> Array:
        """Fit, and return the distance from each row to each centre."""
        return self.fit(X, y, sample_weight, **rest).transform(X)

    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Learn from one more batch; see `GaussianMixture.partial_fit`."""
        return self._partial_fit(X, sample_weight=sample_weight)

    @by_parts
    def predict(self, X: Any) -> Array:
        """Each row's nearest centre."""
        model, centres, data = self._ready(X)
        return data.map(partial(model.classify, centres))

    @by_parts
    def transform(self, X: Any) -> Array:
        """The distance from each row to each centre."""
        model, centres, data = self._ready(X)
        memory_limits.require_table(data.batch.shape[0], model.k)
        return data.map(partial(model.distances, centres))

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Minus the inertia of `X`."""
        X, roles = open_table(X, sample_weight=sample_weight)
        if isinstance(X, Source):
            return sum(X.survey(on_part(self, "score", X)))
        model, centres, data = self._ready(X, **roles)
        return float(data.sum(lambda batch: model.e_step(centres, batch)[1]) * model.unit)

    def _assign(
        self, model: kmeans.KMeans, result: Result, training: Training, order: Array
    ) -> None:
        """Set `labels_` and `counts_`; `order` sorts the result's clusters."""
        centres, rows = result.fit.params, training.batch
        data = passes(rows, model.row_cost, self.n_threads)
        if training.unread is not None:
            self.labels_: Any = deferred_labels(self, training.unread.source, rows.shape[0])
            self.counts_ = data.sum(partial(model.count, centres))[order]
        else:
            assert isinstance(rows, Batch)
            if result.memo is None:
                assigned = data.map(partial(model.classify, centres))
            else:
                assigned = model.assigned(rows._replace(memo=result.memo))
            self.labels_ = order.argsort()[assigned]
            self.counts_ = 1.0 * np.bincount(self.labels_, rows.weights, model.k)
        self._keep_memory(None, None, rows.total_weight)

    def _new_rows(self, kept: Kept) -> Batch:
        return self._ready(kept.X, kept.sample_weight)[2].batch

    def _recalled(self, model: Any, params: Any, like: Batch) -> Any:
        """Each centre is the mean of its rows."""
        counts = getattr(self, "counts_", np.ones(model.k))
        return model.resting(params, counts / counts.sum())

    def _stepped(self, model: Any, params: Any, data: Passes) -> None:
        self.cluster_centers_ = params.points.copy()
        self.counts_ = self._memory.stats.counts.max(axis=-1)
        self.labels_ = data.map(partial(model.classify, params))
        self.inertia_ = float(abs(data.sum(partial(model.e_step, params))[1]) * model.unit)
        self.history_ = np.array([-self.inertia_])

    def _ready(
        self, X: Any, sample_weight: Any = None
    ) -> tuple[kmeans.KMeans, kmeans.Centres, InMemory]:
        (model, centres), names = self._fitted(), getattr(self, "_names", None)
        batch = inputs.read_like(X, names, centres.points.shape[1], type(self).__name__)
        batch = batch._replace(weights=inputs.read_weights(sample_weight, len(batch.X)))
        return model, centres, InMemory(batch, model.row_cost, self.n_threads)

    def _fitted(self) -> tuple[kmeans.KMeans, kmeans.Centres]:
        check_is_fitted(self, "cluster_centers_")
        points = np.asarray(self.cluster_centers_, dtype=float)
        k = len(points)
        middle = np.sort(points, axis=0)[k // 2]
        scale = np.sort(np.abs(points - middle).max(axis=1))[k // 2] or 1.0
        model = kmeans.KMeans(k, Columns.plain(middle, max(scale, 1e-100)))
        return model, model.start(points)

    @property
    def _n_features_out(self) -> int:
        return len(self.cluster_centers_)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
