"""A family's term of Q: its expected complete-data log-density, from its statistics."""

from typing import Any

import numpy as np


def has_q(family: Any) -> bool:
    """A `q` that a subclass inherits is not its own if it has changed the density."""
    if hasattr(family, "inner"):
        return hasattr(family.inner, "q")
    for kind in type(family).__mro__:
        if {"q", "log_prob"} & vars(kind).keys():
            return vars(kind).get("q") is not None
    return False


def family_q(family: Any, params: Any, stats: Any, at: Any) -> float:
    """Q of `params`, less `log_base`, given the statistics that were computed at `at`.

    A family takes part by having a method ``q(params, stats, at)``, whose result is added up.
    """
    return float(np.sum(getattr(family, "inner", family).q(params, stats, at)))
