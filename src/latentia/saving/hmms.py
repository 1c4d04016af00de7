"""The descriptions of `HMM`, and of the classes with hmmlearn's interface."""

from dataclasses import replace
from typing import Any

import numpy as np

from latentia.engine import Array
from latentia.estimators.hmm.gaussian import GaussianHMM
from latentia.estimators.hmm.sequences import Sequences
from latentia.estimators.training import Training
from latentia.families import Family, Gaussian
from latentia.families.family import Block
from latentia.families.product import Product
from latentia.models.hmm import HMMParams
from latentia.saving import blocks, columns, gaussians, record, stand_ins
from latentia.saving.fields import Field
from latentia.saving.values import Values


def write_general(estimator: Any, values: Values) -> dict[str, Any]:
    model, params = estimator._fitted()
    table, described = blocks.write(
        estimator._encoding, estimator._redundancy, model.family.families, params.components, values
    )
    return table | _write_chain(estimator, {"blocks": described}, values)


def read_general(estimator: Any, saved: Field, values: Values) -> None:
    chain = _read_chain(estimator, saved["parameters"])
    families, components, training = blocks.read(saved, estimator.n_components, values)
    _adopt(estimator, families, components, chain, estimator._given(), training, saved, values)


def write_classic(estimator: Any, values: Values) -> dict[str, Any]:
    (model, params), redundancy = estimator._fitted(), estimator._redundancy
    family, own = model.family.families[0], params.components[0]
    emissions = estimator._emissions(own, redundancy)
    if isinstance(estimator, GaussianHMM):  # its attribute has whole matrices, whatever the type
        compact = gaussians.write(family.core, own, redundancy, estimator.covariance_type)
        emissions["covars_"] = compact["covariances"]
    parameters = {name.removesuffix("_"): array for name, array in emissions.items()}
    table = columns.write_encoded(estimator._encoding, redundancy, family.block.columns, values)
    if hasattr(estimator, "status_"):
        parameters["data"] = stand_ins.summarise(family)
    return table | _write_chain(estimator, parameters, values)


def read_classic(estimator: Any, saved: Field, values: Values) -> None:
    parameters, table = saved["parameters"], columns.Table(saved, values)
    chain = _read_chain(estimator, parameters)
    names, redundancy, measured = table.numbers()
    for name in estimator._letters:
        setattr(estimator, name, parameters[name.removesuffix("_")].array(None))
    if estimator._assigned_width() != len(names):
        saved["columns"].refuse(f"be {estimator._assigned_width()}, as in the parameters")
    given: dict[str, Array] = {}
    for name in estimator._letters:  # in turn: the means bound the size of the covariances
        given |= estimator._assigned({name}, len(names))
    kept = [names[j] for j in redundancy.kept]
    family = estimator._family(
        estimator._narrowed(given, redundancy), estimator._fixed(), len(kept)
    )
    if redundancy.relations and not isinstance(family, Gaussian):
        saved["columns"].refuse("not equal other columns, as the states are not Gaussian")
    rows = np.zeros((0, len(kept)))  # a model that was built by hand has seen none
    if saved["fit"]:
        rows = stand_ins.rows(family, kept, parameters["data"])
    bound = family.bind(Block(kept, measured, rows, [0] * len(kept)))
    # The values go in again, as the family would renormalise them, or apply its floor.
    own = bound.from_given(estimator.n_components)
    own = own._replace(**{n: v.reshape(getattr(own, n).shape) for n, v in bound.given.items()})
    if isinstance(bound, Gaussian):
        factored = gaussians.factored(bound.core, own.means, own.covariances, parameters)
        own = own._replace(**factored._asdict())
    encoding = table.encoding([(family, names)])
    training = blocks.stand_in_training(measured, redundancy, names, encoding)
    _adopt(estimator, (bound,), (own,), chain, given, training, saved, values)


def _write_chain(estimator: Any, emissions: dict[str, Any], values: Values) -> dict[str, Any]:
    params, column = estimator._fitted()[1], getattr(estimator, "_sequence", None)
    chain = {"startprob": params.start, "transmat": params.transitions, "occupancy": params.weights}
    sequence = {"sequence": values.write(column, "The name of the sequence column")}
    return sequence | record.write(estimator, chain | emissions, values)


def _read_chain(estimator: Any, parameters: Field) -> HMMParams:
    k = estimator.n_components
    start, transitions = parameters["startprob"].shares((k,)), parameters["transmat"].shares((k, k))
    return HMMParams(parameters["occupancy"].shares((k,)), None, start, transitions)


def _adopt(
    estimator: Any,
    families: tuple[Family, ...],
    components: tuple[Any, ...],
    chain: HMMParams,
    given: dict[str, Array],
    training: Training,
    saved: Field,
    values: Values,
) -> None:
    k, sequence = estimator.n_components, saved["sequence"]
    model = estimator._assemble(Product(families, k), *estimator._chain(given), np.inf)
    column = values.read_labels([sequence])[0] if sequence else None
    training = replace(training, sequences=Sequences(None, np.ones(1, int), column=column))
    estimator._adopt(model, chain._replace(components=components), training)
    record.read(estimator, saved, k, values)
