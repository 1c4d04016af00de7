"""What the two Gaussian mixture estimators share: tables of numbers, and editable attributes."""

from abc import abstractmethod
from typing import Any

import numpy as np

from latentia.data.batch import Batch
from latentia.data.collinearity import Redundancy
from latentia.engine import Array
from latentia.estimators import covariances, inputs, loading, summary
from latentia.estimators.mixture_methods import MixtureMethods
from latentia.estimators.prepared_data import Training
from latentia.families.fused import GaussianParams


class GaussianMethods(MixtureMethods):
    _model: Any
    _params: Any

    @abstractmethod
    def _attributes(self) -> tuple[Any, ...]:
        """Those from which the parameters are read again, if users edit them."""

    @abstractmethod
    def _read_attributes(self, model: Any, redundancy: Redundancy) -> Any: ...

    def _fitted(self) -> tuple[Any, Any]:
        """The model behind the attributes, which users may have edited."""
        self._require("_model")
        if all(map(np.array_equal, self._attributes(), self._published)):
            return self._model, self._params
        return self._model, self._read_attributes(self._model, self._redundancy)

    def _previous(self, model: Any, training: Training) -> Any:
        warm = self.warm_start and hasattr(self, "means_")
        if not warm:
            return None
        params = self._read_attributes(model, training.redundancy)
        return params._replace(components=model.family.raised(params.components))

    def _show(self, model: Any, params: Any) -> None:
        self._publish(model, params, self._redundancy)

    def _publish(self, model: Any, params: Any, redundancy: Redundancy) -> None:
        """A subclass sets its own attributes first."""
        components, kind = params.components, self.covariance_type
        spreads = covariances.widen(components.covariances, redundancy, model.family.structure)
        self.weights_ = params.weights[: model.k].copy()
        self.means_ = redundancy.expand(components.means).copy()
        self.covariances_, self.precisions_, self.precisions_cholesky_ = (
            covariances.to_public(values, kind)
            for values in (spreads, *covariances.invert(spreads))
        )
        self.n_parameters_ = model.n_parameters(params)
        self._model, self._params, self._redundancy = model, params, redundancy
        self._published = [np.copy(value) for value in self._attributes()]

    def _read_gaussians(self, model: Any, redundancy: Redundancy) -> GaussianParams:
        k, d, kind = model.k, redundancy.n_columns, self.covariance_type
        means = inputs.read_array(self.means_, (k, d), self._called("means_"))
        spreads = covariances.from_public(
            self.covariances_, kind, k, d, self._called("covariances_")
        )
        return model.family.as_given(
            means[:, redundancy.kept], covariances.narrow(spreads, redundancy)
        )

    def _called(self, attribute: str) -> str:
        """An attribute's name in an error."""
        return (
            "warm_start needs the same model and columns as before: " * self.warm_start + attribute
        )

    def _spreads(self) -> Array:
        """The covariances in the family's shape, over every column."""
        model, params = self._fitted()
        own = params.components.covariances
        return covariances.widen(own, self._redundancy, model.family.structure)

    def _moment_rows(self) -> list[list[str]]:
        spreads = self._spreads()
        variances = spreads if spreads.ndim == 2 else spreads.diagonal(axis1=1, axis2=2)
        names = self._names or list(range(self.n_features_in_))
        return summary.moment_rows(names, self.means_, variances)

    def _numbers(self, X: Any) -> tuple[Batch | loading.Unread, inputs.Names]:
        """The table for a fit. A warm start keeps its columns."""
        return loading.numbers(X, getattr(self, "_names", None) if self.warm_start else None)

    def _read(self, X: Any) -> Batch:
        return inputs.read_like(X, self._names, self.n_features_in_, type(self).__name__)

    def _filled(self, X: Any, batch: Batch, filled: Array) -> Any:
        return inputs.like(X, filled.astype(batch.X.dtype, copy=False), batch, self._names)

    def _table(self, X: Array) -> Array:
        return X
