"""The description of `BayesianGaussianMixture`."""

from typing import Any

import numpy as np

from latentia.data.collinearity import Redundancy
from latentia.data.columns import Columns
from latentia.engine import Array
from latentia.families.dirichlet import FiniteWeights, StickWeights
from latentia.families.fused import FusedGaussian
from latentia.families.structures import Structure
from latentia.families.variational import NormalWishart, PosteriorParams, VariationalGaussian
from latentia.models.variational import PosteriorMixture
from latentia.saving import blocks, columns, gaussians, record
from latentia.saving.fields import Field
from latentia.saving.values import Values

_LEAST, _MOST = 1e-100, 1e100  # rows that a belief may be worth


def _write_gaussians(
    family: VariationalGaussian, params: PosteriorParams, redundancy: Redundancy, kind: str
) -> dict[str, Any]:
    prior = family.conjugate
    return gaussians.write(family, params, redundancy, kind) | {
        "mean_precision": params.mean_precision,
        "degrees_of_freedom": params.dof,
        "prior": {
            "means": prior.means,
            "scatter": prior.scatter,
            "mean_precision": prior.mean_precision,
            "degrees_of_freedom": prior.dof,
        },
    }


def _read_gaussians(
    field: Field, k: int, measured: Columns, redundancy: Redundancy, kind: str, ridge: float
) -> tuple[VariationalGaussian, PosteriorParams]:
    plain, prior = FusedGaussian(Structure.named(kind), measured), field["prior"]
    conjugate = NormalWishart(
        gaussians.read_means(prior["means"], k, plain.d),
        *_read_worth(prior, k, plain),
        gaussians.read_covariances(prior["scatter"], gaussians.own_kind(plain), k, plain.d),
    )
    family = VariationalGaussian(plain.structure, measured, conjugate=conjugate, ridge=ridge)
    moments = gaussians.read(plain, field, k, redundancy, kind)
    return family, family.posterior(moments, *_read_worth(field, k, plain))


def _read_worth(field: Field, k: int, family: FusedGaussian) -> tuple[Array, Array]:
    """How many rows the mean is worth, and the covariance."""
    dof = field["degrees_of_freedom"].array((k,), _LEAST, _MOST)
    if not family.structure.diagonal and dof.min() <= family.d - 1:
        field["degrees_of_freedom"].refuse(f"be above {family.d - 1}")
    return field["mean_precision"].array((k,), _LEAST, _MOST), dof


def write_mixture(estimator: Any, values: Values) -> dict[str, Any]:
    (model, params), redundancy = estimator._fitted(), estimator._redundancy
    sticks = isinstance(model.mixing, StickWeights)
    parameters = {
        "weights": params.weights,
        "counts": params.counts,
        "weight_concentration_prior": float(model.mixing.concentration),
        "sticks_in_order": model.mixing.pinned if sticks else None,
    } | _write_gaussians(model.family, params.components, redundancy, estimator.covariance_type)
    table = columns.write_numbers(estimator._names, redundancy, model.family.columns, values)
    return table | record.write(estimator, parameters, values)


def read_mixture(estimator: Any, saved: Field, values: Values) -> None:
    table = columns.Table(saved, values)
    _, redundancy, measured = table.numbers()
    parameters = saved["parameters"]
    weights = parameters["weights"].shares((None,))
    k = len(weights)
    concentration = parameters["weight_concentration_prior"].number(_LEAST, _MOST)
    mixing: FiniteWeights | StickWeights = FiniteWeights(concentration)
    if pinned := parameters["sticks_in_order"]:
        mixing = StickWeights(concentration, pinned.count(0, k))
    family, components = _read_gaussians(
        parameters, k, measured, redundancy, estimator.covariance_type, estimator.reg_covar
    )
    model = PosteriorMixture(family, k, mixing=mixing)
    params = model.params(parameters["counts"].array((k,), 0, _MOST), components)
    if not np.allclose(params.weights, weights):
        parameters["weights"].refuse("be those that the counts and their prior give")
    saved["fit"].of(dict)
    estimator._adopt(model, params, blocks.stand_in_training(measured, redundancy, table.names))
    record.read(estimator, saved, k, values)
    estimator.lower_bounds_ = list(estimator.history_)
