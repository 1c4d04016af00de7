"""The estimators' methods for standard errors."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from latentia.data.batch import Batch
from latentia.data.memory import InMemory
from latentia.data.rows import count_rows
from latentia.data.threads import serial_blas
from latentia.engine import Array, trees
from latentia.estimators import inputs
from latentia.estimators.uncertainty import attributes
from latentia.estimators.uncertainty.resampled import Bootstrap
from latentia.estimators.uncertainty.results import StandardErrors
from latentia.models import observed_information, resampling
from latentia.models.bootstrap import Refitter

_ENOUGH_SEQUENCES = 20  # to resample them whole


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
        data = self._counted(self._data(X, *args, **kwargs), "the standard errors")
        worth = count_rows(data.batch) / data.batch.total_weight
        if isinstance(data, InMemory) and not data.batch.mapped:
            data = InMemory(model.with_memo(data.batch), model.row_cost, self.n_threads)
        with serial_blas(), self._at_a_maximum():
            spread = observed_information.measure(model, params, data, worth, self._reporter(model))
        estimates, leaves = self._estimates()
        return self._remember(StandardErrors(estimates, leaves, spread))

    def bootstrap(
        self: Any,
        X: Any,
        *args: Any,
        n_resamples: int = 200,
        parametric: bool | None = None,
        random_state: Any = None,
        **kwargs: Any,
    ) -> Bootstrap:
        """Standard errors and percentile intervals, from fits to resampled data.

        Each fit starts from this one, and its components are matched to this one's.

        Parameters
        ----------
        X, *args, **kwargs
            As for `standard_errors`.
        n_resamples : int
            The data sets to fit.
        parametric : bool, optional
            Draw them from the model, and not from the rows or the whole sequences. By default,
            only for an HMM that has fewer than 20 sequences.
        random_state : int, Generator or RandomState, optional
            By default, the estimator's.
        """
        model, params = self._maximum()
        if (count := inputs.read_count(n_resamples, "n_resamples")) < 2:
            raise ValueError("n_resamples must be 2 or more.")
        data = self._counted(self._data(X, *args, **kwargs), "the standard errors")
        report = self._reporter(model)
        if not isinstance(data, InMemory) or data.batch.mapped:
            raise TypeError("bootstrap needs the rows in memory. Use standard_errors.")
        batch, rng = data.batch, self._generator(random_state)
        refitter = Refitter(model, params, batch, self.n_threads)
        with serial_blas(), self._at_a_maximum():
            fits = refitter.fits(count, _is_parametric(parametric, batch), rng)
            draws = np.array([report(fit) for fit in fits])
            worth = count_rows(batch) / batch.total_weight
            boundary = observed_information.on_the_boundary(model, params, data, worth, report)
        if len(draws) < max(count / 2, 2):
            raise ValueError(
                f"Only {len(draws)} of {count} resamples had a sound fit, so the others' spread "
                "would mislead. The data are too few for this model."
            )
        estimates, leaves = self._estimates()
        return self._remember(Bootstrap(estimates, leaves, draws, boundary, count - len(draws)))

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
        if self._is_variational():
            raise TypeError(
                f"{type(self).__name__} fits a posterior, not a maximum of the likelihood, so it "
                "has no standard errors. Its attributes hold that posterior."
            )
        return model, params

    def _is_variational(self) -> bool:
        return hasattr(self, "weight_concentration_prior") or hasattr(self, "_beliefs")

    @contextmanager
    def _at_a_maximum(self) -> Iterator[None]:
        try:
            yield
        except observed_information.NotAMaximumError as error:
            wanted = "a fit that ran to convergence and was not edited"
            if getattr(self, "reg_covar", 0):
                wanted += ", with a reg_covar too small to move it"
            raise ValueError(
                f"{error}. Errors need the rows, weights and labels of the fit, and {wanted}."
            ) from None

    def _reporter(self, model: Any) -> observed_information.Report:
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


def _is_parametric(asked: bool | None, batch: Batch) -> bool:
    if batch.firsts is None:
        return bool(asked)
    sequences = np.count_nonzero(resampling.units(batch)[1])
    if asked is not None and not asked and sequences < 2:
        raise ValueError("One sequence cannot be resampled whole. Use parametric=True.")
    return bool(sequences < _ENOUGH_SEQUENCES if asked is None else asked)
