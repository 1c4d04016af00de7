"""The description of the variational HMMs: their priors and posteriors, and the means of those.

The means follow from the posteriors, but only up to rounding, so predictions use the saved ones.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from latentia.engine import Array
from latentia.families import Gaussian
from latentia.saving import gaussians, hmms
from latentia.saving.fields import Field
from latentia.saving.values import Values


def write(estimator: Any, values: Values) -> dict[str, Any]:
    model, params = estimator._fitted()
    family, own = model.family.families[0], params.components[0]
    names = [f"{part}_{stage}_" for stage in ("posterior", "prior") for part in _parts(estimator)]
    attributes: dict[str, Any] = {
        name: np.asarray(getattr(estimator, name), float)
        for name in names
        if hasattr(estimator, name)
    }
    if isinstance(family, Gaussian):
        moments = gaussians.write(
            family.core, own, estimator._redundancy, estimator.covariance_type
        )
        attributes["covars_"] = moments["covariances"]
    attributes["n_parameters_"] = int(model.n_parameters(params))
    written = hmms.write_attributes(estimator, attributes, values)
    if written["fit"]:
        written["fit"]["empty_states"] = estimator._empty
    return written


def read(estimator: Any, saved: Field, values: Values) -> None:
    parameters = saved["parameters"]
    chain, beliefs = hmms.read_chain(estimator, parameters), _read_beliefs(estimator, parameters)
    vars(estimator).update(beliefs)
    variational: Any
    variational, training = hmms.from_attributes(estimator, saved, values)
    family, k = variational.family.families[0], variational.k
    own = family.from_given(k)
    if isinstance(family, Gaussian):
        covars, kind = parameters["covars"], estimator.covariance_type
        spreads = gaussians.read_kept(family.core, covars, k, training.redundancy, kind)
        _require_same(covars, spreads, family.given["covariances"], own.covariances)
        factored = gaussians.factored(family.core, own.means, spreads, parameters)
        core: Any = family.core
        own = core.posterior(factored, own.mean_precision, own.dof)
    posterior = chain._replace(
        components=(own,), start=variational.start.given, transitions=variational.transitions.given
    )
    model, means = variational.predictive(posterior)
    _require_same(parameters["startprob"], chain.start, means.start)
    _require_same(parameters["transmat"], chain.transitions, means.transitions)
    model = replace(model, size=parameters["n_parameters"].count())
    hmms.adopt(
        estimator, model, chain._replace(components=means.components), training, saved, values
    )
    vars(estimator).update(beliefs)  # assigning their means has moved them by a rounding
    estimator._published = [np.array(getattr(estimator, name)) for name in estimator._letters]
    if fit := saved["fit"]:
        empty = {state.count(0, k - 1) for state in fit["empty_states"].entries()}
        estimator._empty, estimator.n_active_components_ = sorted(empty), k - len(empty)
        estimator.lower_bounds_ = list(estimator.history_)


def _parts(estimator: Any) -> list[str]:
    return [name.removesuffix("posterior_").removesuffix("_") for name in estimator._letters]


def _read_beliefs(estimator: Any, parameters: Field) -> dict[str, Any]:
    """A model that was built by hand may lack the priors."""
    beliefs = {}
    for part in _parts(estimator):
        for name in (f"{part}_posterior", f"{part}_prior"):
            if (field := parameters[name]) or name.endswith("posterior"):
                many = isinstance(field.value, list) or f"{part}_" in estimator._letters
                beliefs[f"{name}_"] = field.array(None if many else (), -1e220, 1e220)[()]
    return beliefs


def _require_same(field: Field, found: Array, *expected: Array) -> None:
    if not any(np.allclose(found, own, rtol=1e-6, atol=0) for own in expected):
        field.refuse("be the mean of its posterior")
