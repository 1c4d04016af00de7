"""A generative classifier that also learns from unlabelled rows (Nigam et al., 2000)."""

import warnings
from collections.abc import Mapping
from numbers import Real
from typing import Any, ClassVar, Literal, Self

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.exceptions import DataConversionWarning
from sklearn.utils.validation import check_is_fitted

from latentia.data.batch import UNKNOWN
from latentia.data.threads import serial_blas
from latentia.engine import Array
from latentia.estimators import diagnosis, inputs
from latentia.estimators.base import Estimator, Interval, Options, StrOptions
from latentia.estimators.latent_methods import SHARED_CONSTRAINTS
from latentia.estimators.mixture import Mixture
from latentia.estimators.prepared_data import record_columns
from latentia.estimators.product_setup import ProductSetup
from latentia.estimators.sources import by_parts
from latentia.families.structures import Structure

_PASSED_ON = (
    "covariance_type",
    "prior",
    "tol",
    "max_iter",
    "n_init",
    "random_state",
    "n_threads",
    "weight_type",
)


class MixtureClassifier(ClassifierMixin, Estimator):
    """Models each class as one or more components of a `Mixture`.

    In `y`, None and NaN mark an unlabelled row, and so by default does -1.

    Parameters
    ----------
    n_components : int or dict
        The components of each class, or a dict from class to number.
    family : family or dict, optional
        As for `Mixture`.
    unlabelled : "auto", -1 or None
        What else marks an unlabelled row. With None, -1 is a class like any other. "auto" is -1,
        unless 1 is the only other class.
    unlabelled_weight : float
        How much an unlabelled row counts, against 1 for a labelled one.
    covariance_type, prior, tol, max_iter, n_init, random_state, n_threads, weight_type
        As for `Mixture`.

    Attributes
    ----------
    classes_ : ndarray
        The classes, sorted.
    mixture_ : Mixture
        The fitted model; `component_classes_` has the class of each of its components.
    transduction_ : ndarray
        The class of each training row.
    n_iter_, status_
        The mixture's.

    Examples
    --------
    >>> X = [[0.1], [-0.3], [0.4], [0.2], [5.1], [4.6], [5.3], [4.9]]
    >>> y = ["low", None, None, None, "high", None, None, None]
    >>> MixtureClassifier(random_state=0).fit(X, y).predict([[1.0], [4.0]]).tolist()
    ['low', 'high']
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        "n_components": [*SHARED_CONSTRAINTS["n_components"], Mapping],
        "family": "no_validation",
        "unlabelled": [StrOptions({"auto"}), Options(Real, {-1}), None],
        "unlabelled_weight": [Interval(Real, 0, None, closed="left")],
    } | {name: SHARED_CONSTRAINTS[name] for name in _PASSED_ON}

    def __init__(
        self,
        n_components: int | Mapping[Any, int] = 1,
        family: Any = None,
        *,
        unlabelled: Literal["auto", -1] | None = "auto",
        unlabelled_weight: float = 1.0,
        covariance_type: str = "full",
        prior: float | Literal["auto"] = "auto",
        tol: float = 1e-9,
        max_iter: int = 10_000,
        n_init: int | Literal["auto"] = "auto",
        random_state: Any = None,
        n_threads: int | None = None,
        weight_type: str | None = None,
    ) -> None:
        self.n_components = n_components
        self.family = family
        self.unlabelled = unlabelled
        self.unlabelled_weight = unlabelled_weight
        self.covariance_type = covariance_type
        self.prior = prior
        self.tol = tol
        self.max_iter = max_iter
        self.n_init = n_init
        self.random_state = random_state
        self.n_threads = n_threads
        self.weight_type = weight_type

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to the labelled and the unlabelled rows together."""
        self._check_arguments()
        codes, classes = _read_target(y, self.unlabelled)
        weights = inputs.read_weights(sample_weight, len(codes))
        if self.unlabelled_weight != 1:
            shares = np.where(codes == UNKNOWN, float(self.unlabelled_weight), 1.0)
            weights = shares if weights is None else shares * weights
        sizes = self._sizes(classes)
        if (total := sum(map(int, sizes))) > len(codes):
            raise ValueError(
                f"n_components comes to {total:,} over all classes, which is more than the rows "
                f"(n_samples={len(codes)})."
            )
        owners = np.repeat(np.arange(len(classes)), sizes)
        arguments = {name: getattr(self, name) for name in _PASSED_ON}
        mixture = Mixture(len(owners), self.family, **arguments)
        with serial_blas():
            sums = not Structure.named(self.covariance_type).diagonal
            training = mixture._train(X, sums, None, sample_weight=weights, labels=codes)[0]
            setup = ProductSetup(mixture, training, owners if max(sizes) > 1 else None)
            outcome = setup.run(None, None)
            mixture._record(outcome.result.model, outcome, training)
        mixture.classes_ = self.component_classes_ = classes[owners]
        self.mixture_, self.classes_, self._owners = mixture, classes, owners
        self.transduction_ = self.component_classes_[np.asarray(mixture.labels_)]
        self.n_iter_, self.status_ = mixture.n_iter_, mixture.status_
        record_columns(self, mixture.n_features_in_, mixture._names)
        diagnosis.warn(mixture._notes, mixture.message_)
        return self

    @by_parts
    def predict_proba(self, X: Any) -> Array:
        """Each row's probability for each class."""
        check_is_fitted(self)
        return self.mixture_.predict_proba(X) @ self._members()

    @by_parts
    def predict(self, X: Any) -> Array:
        """Each row's most probable class."""
        check_is_fitted(self)
        (model, params), members = self.mixture_._fitted(), self._members()
        data = self.mixture_._data(X)
        return self.classes_[data.map(lambda b: (model.posterior(params, b) @ members).argmax(1))]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy on the labelled rows."""
        predicted = np.asarray(self.predict(X))
        codes, classes = _read_target(y, self.unlabelled, self.classes_)
        if (
            self.unlabelled == "auto"
            and (_read_target(y, None)[0] != UNKNOWN)[codes == UNKNOWN].any()
        ):
            warnings.warn(
                "The score leaves out the rows whose y is -1. Set unlabelled=None if -1 is a "
                "class, or unlabelled=-1 if it marks an unlabelled row.",
                inputs.DataWarning,
                stacklevel=2,
            )
        weights, known = inputs.read_weights(sample_weight, len(codes)), codes != UNKNOWN
        right = classes[codes[known]] == predicted[known]
        if weights is not None and not weights[known].any():
            raise ValueError("sample_weight is zero for all labelled rows.")
        return float(np.average(right, weights=None if weights is None else weights[known]))

    def _members(self) -> Array:
        """(components, classes): 1 where a component belongs to a class."""
        return np.eye(len(self.classes_))[self._owners]

    def _sizes(self, classes: Array) -> list[int]:
        if not isinstance(self.n_components, Mapping):
            return [self.n_components] * len(classes)
        if strangers := [repr(name) for name in self.n_components if name not in classes.tolist()]:
            raise ValueError(
                f"n_components names classes that y lacks: {inputs.listing(strangers)}."
            )
        sizes = [self.n_components.get(name, 1) for name in classes.tolist()]
        return [inputs.read_count(size, "n_components") for size in sizes]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


def _read_target(y: Any, unlabelled: Any, fitted: Array | None = None) -> tuple[Array, Array]:
    if y is None:
        raise ValueError("MixtureClassifier requires y to be passed, but the target y is None.")
    if isinstance(y, str):
        raise ValueError(f"y must be the classes themselves, not the name of a column: {y!r}.")
    values = inputs.as_labels(y)
    if values.shape[:1] == (0,):
        raise ValueError("y has no rows (0 samples).")
    if values.ndim == 2 and values.shape[1] == 1:
        message = "A column-vector y was passed when a 1d array was expected."
        warnings.warn(message, DataConversionWarning, stacklevel=3)
        values = values[:, 0]
    if values.dtype.kind == "c":
        raise ValueError("Complex data not supported in y.")
    if values.dtype.kind == "f" and (np.isinf(values).any() or (values % 1 > 0).any()):
        raise ValueError("Unknown label type: y is continuous or infinite, and not classes.")
    if unlabelled == "auto":
        known = {label for label in inputs.factorise(values)[1] if not inputs.is_missing(label)}
        two_sided = (known if fitted is None else set(fitted.tolist())) == {-1, 1} >= known
        unlabelled = None if two_sided else -1
    codes, classes = inputs.read_labels(
        values, len(values), "y", minus_one_is_class=unlabelled is None
    )
    if not len(classes):
        raise ValueError("y has no labelled rows.")
    return codes, classes
