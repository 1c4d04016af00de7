"""The descriptions of `GaussianMixture`, `Mixture` and `KMeans`."""

from copy import copy
from typing import Any

import numpy as np

from latentia.data.redundancy import Redundancy
from latentia.engine import Array
from latentia.estimators import covariances
from latentia.estimators.gaussian_setup import FIXABLE
from latentia.estimators.inputs import LARGEST
from latentia.estimators.training import record_columns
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
    if family.structure != Structure.named(estimator.covariance_type):
        raise ValueError("covariance_type has changed since the fit. Set it back, or fit again.")
    current = copy(estimator)  # the user may have assigned to the attributes
    current._publish(model, params, redundancy)
    held = (model.fixed_weights, family.fixed_means, family.fixed_covariances)
    parameters = {
        "weights": current.weights_,
        "means": current.means_,
        "covariances": current.covariances_,
        "fixed": [name for name, own in zip(FIXABLE, held, strict=True) if own is not None],
    }
    if family.noise is not None:
        parameters["noise"] = {"weight": current.noise_weight_, "bounds": family.noise}
    table = columns.write_numbers(estimator._names, redundancy, family.columns, values)
    return table | _with_record(estimator, parameters, values)


def read_gaussian(estimator: Any, saved: Field, values: Values) -> None:
    table, parameters = columns.Table(saved, values), saved["parameters"]
    table.require_numbers()
    redundancy, kind = table.redundancy(table.all_names), estimator.covariance_type
    measured = table.measured([table.all_names[j] for j in redundancy.kept])
    noise, bounds = parameters["noise"], None
    rest = [noise["weight"].number(0, 1)] if noise else []
    weights = np.append(parameters["weights"].shares((None,), sum(rest)), rest)
    k, d = len(parameters["weights"].entries(least=1)), redundancy.n_columns
    if noise:
        bounds = noise["bounds"].array((2, len(redundancy.kept)), -2 * LARGEST, 2 * LARGEST)
        if not (bounds[0] < bounds[1]).all():
            noise["bounds"].refuse("have each lower bound below its upper one")
    means = gaussians.read_means(parameters["means"], k, d)[:, redundancy.kept]
    spreads = gaussians.read_covariances(parameters["covariances"], kind, k, d)
    spreads = covariances.narrow(spreads, redundancy)
    fixed = [name.choice(FIXABLE) for name in parameters["fixed"].entries()]
    family = FusedGaussian(
        Structure.named(kind),
        measured,
        estimator.reg_covar,
        bounds,
        means if "means" in fixed else None,
        spreads if "covariances" in fixed else None,
    )
    params = MixtureParams(weights, gaussians.factored(family, means, spreads, parameters))
    record_columns(estimator, d, table.names)
    with np.errstate(all="ignore"):
        model = Mixture(family, k, weights if "weights" in fixed else None)
        estimator._publish(model, params, redundancy)
    if not all(np.isfinite(attribute).all() for attribute in estimator._attributes()):
        saved["columns"].refuse("have relations that keep the means and covariances finite")
    _read_record(estimator, saved, k, values)


def write_mixture(estimator: Any, values: Values) -> dict[str, Any]:
    model, params = estimator._fitted()
    table, described = blocks.write(
        estimator._encoding, estimator._redundancy, model.family.families, params.components, values
    )
    fixed = [] if model.fixed_weights is None else ["weights"]
    parameters = {"weights": params.weights, "fixed": fixed, "blocks": described}
    return table | _with_record(estimator, parameters, values)


def read_mixture(estimator: Any, saved: Field, values: Values) -> None:
    parameters = saved["parameters"]
    weights = parameters["weights"].shares((None,))
    k = len(weights)
    fixed = [name.choice(("weights",)) for name in parameters["fixed"].entries()]
    families, components, training = blocks.read(saved, k, values)
    _read_record(estimator, saved, k, values)
    product = Product(families, k, _owners(getattr(estimator, "classes_", np.zeros(0)), k))
    model = Mixture(product, k, weights if fixed else None)
    estimator._adopt(model, MixtureParams(weights, components), training)


def _owners(classes: Array, k: int) -> Array | None:
    """Each component's class, by its position, if some class has several components."""
    distinct, owners = np.unique(classes, return_inverse=True)
    return owners if len(distinct) < len(classes) == k else None


def _with_record(estimator: Any, parameters: dict[str, Any], values: Values) -> dict[str, Any]:
    if hasattr(estimator, "classes_"):
        parameters["classes"] = values.write(estimator.classes_.tolist(), "classes_")
    return {"parameters": parameters, "fit": record.write(estimator, values)}


def _read_record(estimator: Any, saved: Field, k: int, values: Values) -> None:
    record.read(estimator, saved["fit"], values)
    if classes := saved["parameters"]["classes"]:
        estimator.classes_ = read_classes(classes, k, values)


def read_classes(field: Field, k: int, values: Values) -> Array:
    """The class of each of the first components."""
    labels = [values.read_labels([entry])[0] for entry in field.entries(least=1)]
    texts = {isinstance(label, str) for label in labels}
    if len(labels) > k or len(texts) > 1 or np.ndim(labels) != 1 or labels != sorted(labels):
        field.refuse(f"be at most {k} labels of one type, in sorted order")
    return np.array(labels)


def write_kmeans(estimator: Any, values: Values) -> dict[str, Any]:
    centres = np.asarray(estimator.cluster_centers_, dtype=float)
    names = getattr(estimator, "_names", None)
    table = columns.write_numbers(names, Redundancy(centres.shape[1]), None, values)
    fit = None
    if hasattr(estimator, "status_"):
        fit = {"inertia": float(estimator.inertia_)} | record.write_run(estimator, values)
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
