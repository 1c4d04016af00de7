"""The descriptions of `GaussianMixture`, `Mixture` and `KMeans`."""

from dataclasses import replace
from typing import Any

import numpy as np

from latentia.data.collinearity import Redundancy
from latentia.engine import Array
from latentia.estimators.gaussian_setup import FIXABLE
from latentia.estimators.inputs import LARGEST
from latentia.estimators.prepared_data import record_columns
from latentia.families.fused import FusedGaussian
from latentia.families.product import Product
from latentia.families.structures import Structure
from latentia.models.mixture import Mixture, MixtureParams
from latentia.saving import blocks, columns, gaussians, record
from latentia.saving.fields import Field
from latentia.saving.values import Values


def write_gaussian(estimator: Any, values: Values) -> dict[str, Any]:
    model, params = estimator._fitted()
    family, redundancy = model.family, estimator._redundancy
    held = (model.fixed_weights, family.fixed_means, family.fixed_covariances)
    parameters = {
        "weights": params.weights[: model.k],
        **gaussians.write(family, params.components, redundancy, estimator.covariance_type),
        "fixed": [name for name, own in zip(FIXABLE, held, strict=True) if own is not None],
    }
    if family.noise is not None:
        parameters["noise"] = {"weight": float(params.weights[-1]), "bounds": family.noise}
    table = columns.write_numbers(estimator._names, redundancy, family.columns, values)
    return table | record.write(estimator, parameters, values)


def read_gaussian(estimator: Any, saved: Field, values: Values) -> None:
    table = columns.Table(saved, values)
    _, redundancy, measured = table.numbers()
    parameters, kind = saved["parameters"], estimator.covariance_type
    noise, bounds = parameters["noise"], None
    rest = [noise["weight"].number(0, 1)] if noise else []
    weights = np.append(parameters["weights"].shares((None,), sum(rest)), rest)
    k = len(parameters["weights"].entries(least=1))
    if noise:
        bounds = noise["bounds"].array((2, len(redundancy.kept)), -2 * LARGEST, 2 * LARGEST)
        if not (bounds[0] < bounds[1]).all():
            noise["bounds"].refuse("have each lower bound below its upper one")
    family = FusedGaussian(Structure.named(kind), measured, estimator.reg_covar, bounds)
    components = gaussians.read(family, parameters, k, redundancy, kind)
    fixed = [name.choice(FIXABLE) for name in parameters["fixed"].entries()]
    family = replace(
        family,
        fixed_means=components.means if "means" in fixed else None,
        fixed_covariances=components.covariances if "covariances" in fixed else None,
    )
    model = Mixture(family, k, weights if "weights" in fixed else None)
    model = record.with_prior(model, estimator, saved)
    record_columns(estimator, redundancy.n_columns, table.names)
    estimator._publish(model, MixtureParams(weights, components), redundancy)
    record.read(estimator, saved, k, values)


def write_mixture(estimator: Any, values: Values) -> dict[str, Any]:
    model, params = estimator._fitted()
    table, described = blocks.write(
        estimator._encoding, estimator._redundancy, model.family.families, params.components, values
    )
    fixed = [] if model.fixed_weights is None else ["weights"]
    parameters = {"weights": params.weights, "fixed": fixed, "blocks": described}
    return table | record.write(estimator, parameters, values)


def read_mixture(estimator: Any, saved: Field, values: Values) -> None:
    parameters = saved["parameters"]
    weights = parameters["weights"].shares((None,))
    k = len(weights)
    fixed = [name.choice(("weights",)) for name in parameters["fixed"].entries()]
    families, components, training = blocks.read(saved, k, values)
    record.read(estimator, saved, k, values)
    product = Product(families, k, _owners(getattr(estimator, "classes_", np.zeros(0)), k))
    model = Mixture(product, k, weights if fixed else None)
    model = record.with_prior(model, estimator, saved)
    estimator._adopt(model, MixtureParams(weights, components), training)


def _owners(classes: Array, k: int) -> Array | None:
    """Each component's class, by its position, if some class has several components."""
    distinct, owners = np.unique(classes, return_inverse=True)
    return owners if len(distinct) < len(classes) == k else None


def write_kmeans(estimator: Any, values: Values) -> dict[str, Any]:
    centres = np.asarray(estimator.cluster_centers_, dtype=float)
    names = getattr(estimator, "_names", None)
    table = columns.write_numbers(names, Redundancy(centres.shape[1]), None, values)
    fit = None
    if hasattr(estimator, "status_"):
        fit = {
            "inertia": float(estimator.inertia_),
            "counts": estimator.counts_,
        } | record.write_run(estimator, values)
    return table | {"parameters": {"cluster_centers": centres}, "fit": fit}


def read_kmeans(estimator: Any, saved: Field, values: Values) -> None:
    table = columns.Table(saved, values)
    table.require_numbers()
    d = len(table.all_names)
    record_columns(estimator, d, table.names)
    centres = saved["parameters"]["cluster_centers"]
    estimator.cluster_centers_ = gaussians.read_means(centres, None, d)
    if fit := saved["fit"]:
        record.read_run(estimator, fit, values)
        estimator.inertia_ = fit["inertia"].number(least=0)
        estimator.counts_ = fit["counts"].array((len(estimator.cluster_centers_),), 0, 1e300)
        if not estimator.counts_.any():
            fit["counts"].refuse("give some cluster a weight")
