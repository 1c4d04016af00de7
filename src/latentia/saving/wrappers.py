"""The descriptions of the estimators that hold a `Mixture`: the classifier and the imputer."""

from typing import Any

import numpy as np

from latentia.estimators.base import TrainingRows
from latentia.estimators.mixture import Mixture
from latentia.estimators.prepared_data import record_columns
from latentia.estimators.sources import Deferred
from latentia.saving import arguments, mixtures
from latentia.saving.fields import Field
from latentia.saving.values import Values


def write_classifier(estimator: Any, values: Values) -> dict[str, Any]:
    mixture = estimator.mixture_
    own = {"mixture_arguments": arguments.write(mixture, values)}
    return own | mixtures.write_mixture(mixture, values)


def read_classifier(estimator: Any, saved: Field, values: Values) -> None:
    mixture = _read_mixture(estimator, saved, values)
    classes = saved["parameters"]["classes"]
    if len(classes.entries()) != len(mixture.weights_):
        classes.refuse("have an entry for each component")
    estimator.component_classes_ = mixture.classes_
    estimator.classes_, estimator._owners = np.unique(mixture.classes_, return_inverse=True)
    estimator.transduction_ = Deferred(len(mixture.labels_))
    estimator.n_iter_, estimator.status_ = mixture.n_iter_, mixture.status_


def write_imputer(estimator: Any, values: Values) -> dict[str, Any]:
    written = write_classifier(estimator, values)
    written["fit"]["missing_shares"] = estimator._missing_shares
    return written


def read_imputer(estimator: Any, saved: Field, values: Values) -> None:
    mixture = _read_mixture(estimator, saved, values)
    shape = (mixture._fitted()[0].family.d,)
    estimator._missing_shares = saved["fit"]["missing_shares"].array(shape, 0, 1)
    estimator._kept = TrainingRows()


def _read_mixture(estimator: Any, saved: Field, values: Values) -> Any:
    saved["fit"].of(dict)
    estimator.mixture_ = mixture = arguments.read(Mixture, saved["mixture_arguments"], values)
    mixtures.read_mixture(mixture, saved, values)
    record_columns(estimator, mixture.n_features_in_, mixture._names)
    return mixture
