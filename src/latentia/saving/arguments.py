"""An estimator's constructor arguments."""

import inspect
import warnings
from typing import Any

import numpy as np

from latentia.estimators.inputs import listing
from latentia.saving.fields import Field
from latentia.saving.values import Values


def write(estimator: Any, values: Values) -> dict[str, Any]:
    arguments = estimator.get_params(deep=False)
    if isinstance(arguments.get("random_state"), np.random.Generator | np.random.RandomState):
        arguments["random_state"] = None
    if callable(arguments.get("init")):
        message = (
            "init is a function, which is not saved. A refit of the loaded model has the default."
        )
        warnings.warn(message, stacklevel=4)
        del arguments["init"]
    order = [name for name in inspect.signature(type(estimator)).parameters if name in arguments]
    return {name: values.write(arguments[name], f"The argument {name}") for name in order}


def read(kind: Any, field: Field, values: Values) -> Any:
    """An unfitted estimator. An argument that the file lacks has its default."""
    given, known = field.members(), inspect.signature(kind).parameters
    if strangers := [repr(name) for name in given if name not in known]:
        field.refuse(f"be those of {kind.__name__}, which has no {listing(strangers)}")
    estimator = kind(**{name: values.read(own) for name, own in given.items()})
    try:
        estimator._check_arguments()
    except ValueError as error:  # scikit-learn's is a TypeError too, which would read as nonsense
        raise ValueError(str(error)) from None
    return estimator
