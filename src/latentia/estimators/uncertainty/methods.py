"""The estimators' methods for standard errors."""

from typing import Any, NamedTuple

import numpy as np

from latentia.data.memory import InMemory
from latentia.data.sampling import count_rows
from latentia.data.threads import serial_blas
from latentia.engine import Array, trees
from latentia.estimators.uncertainty import attributes
from latentia.estimators.uncertainty.results import StandardErrors
from latentia.models import curvature
from latentia.models.variational import VariationalMixture


class _Remembered(NamedTuple):
    """Errors, with what tells whether they still belong to the estimator."""

    errors: StandardErrors
    history: Any  # each fit makes a new one
    values: Array


class Uncertainty:
    """Methods for every estimator that has a likelihood."""

    def standard_errors(self: Any, X: Any, *args: Any, **kwargs: Any) -> StandardErrors:
        """Standard errors and intervals, from the observed information.

        Give the data of the fit, with the arguments that `bic` takes. With p parameters, this
        makes about 2p passes over them. Estimates on the boundary are held there.

        Returns
        -------
        StandardErrors
            With an array for each fitted attribute, such as ``errors.means_``; and
            ``intervals()``, ``table()`` and the names on the ``boundary``.

        Raises
        ------
        ValueError
            If the parameters are not a maximum for these data.
        """
        model, params = self._maximum()
        data = self._data(X, *args, **kwargs)
        worth = count_rows(data.batch) / data.batch.total_weight
        if type(data) is InMemory:
            data = InMemory(model.with_memo(data.batch), model.row_cost, self.n_threads)
        try:
            with serial_blas():
                spread = curvature.measure(model, params, data, worth, self._reporter(model))
        except curvature.NotAMaximumError as error:
            raise ValueError(f"{error}. {self._why_no_maximum()}") from None
        estimates, leaves = self._estimates()
        return self._remember(StandardErrors(estimates, leaves, spread))

    def summary(self: Any, X: Any = None, *args: Any, notes: bool = True, **kwargs: Any) -> str:
        """The fit as text: its quality, each component and, if `notes`, any warnings.

        Standard errors follow if they have been computed for this fit. Given `X`, and any other
        arguments of `standard_errors`, they are computed first.
        """
        if X is not None:
            self.standard_errors(X, *args, **kwargs)
        elif args or kwargs:
            raise TypeError("The other arguments of summary describe X, which is not given.")
        text, errors = self._describe(notes=notes), self._known_errors()
        return text if errors is None else f"{text}\n\n{errors}"

    def _maximum(self: Any) -> tuple[Any, Any]:
        model, params = self._fitted()
        if isinstance(model, VariationalMixture) or hasattr(self, "_beliefs"):
            raise TypeError(
                f"{type(self).__name__} fits a posterior, not a maximum of the likelihood, so it "
                "has no standard errors. Its attributes hold that posterior."
            )
        return model, params

    def _why_no_maximum(self: Any) -> str:
        advice = "Standard errors need the rows, weights and labels of the fit"
        if getattr(self, "reg_covar", 0):
            return f"{advice}, and a reg_covar too small to move it off the maximum."
        return f"{advice}, and a fit that ran to convergence and was not edited."

    def _reporter(self, model: Any) -> curvature.Report:
        return lambda params: trees.flatten(attributes.values(self, model, params))

    def _estimates(self: Any) -> tuple[dict[str, Any], list[attributes.Leaf]]:
        estimates = attributes.values(self, *self._fitted())
        return estimates, list(attributes.leaves(self, estimates))

    def _remember(self, errors: Any) -> Any:
        self._errors = _Remembered(errors, getattr(self, "history_", None), self._current(errors))
        return errors

    def _known_errors(self) -> StandardErrors | None:
        """The last errors, unless the estimator has since been fitted again or edited."""
        known = getattr(self, "_errors", None)
        if known is None or known.history is not getattr(self, "history_", None):
            return None
        return known.errors if np.array_equal(known.values, self._current(known.errors)) else None

    def _current(self, errors: StandardErrors) -> Array:
        return trees.flatten([getattr(self, f"{name}_") for name in errors])
