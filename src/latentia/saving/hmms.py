"""The descriptions of `HMM`, and of the classes with hmmlearn's interface."""

from dataclasses import replace
from typing import Any

import numpy as np

from latentia.engine import Array
from latentia.estimators.hmm.gaussian import GaussianHMM
from latentia.estimators.hmm.sequences import Sequences
from latentia.estimators.prepared_data import Training
from latentia.families import Gaussian
from latentia.families.family import Block
from latentia.families.product import Product
from latentia.models.hmm import HMM, HMMParams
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
    chain = read_chain(estimator, saved["parameters"])
    families, components, training = blocks.read(saved, estimator.n_components, values)
    product = Product(families, estimator.n_components)
    model = estimator._assemble(product, *estimator._chain(estimator._given()), np.inf)
    adopt(estimator, model, chain._replace(components=components), training, saved, values)


def write_classic(estimator: Any, values: Values) -> dict[str, Any]:
    (model, params), redundancy = estimator._fitted(), estimator._redundancy
    family, own = model.family.families[0], params.components[0]
    attributes = estimator._emissions(own, redundancy)
    if isinstance(estimator, GaussianHMM):  # its attribute has whole matrices, whatever the type
        compact = gaussians.write(family.core, own, redundancy, estimator.covariance_type)
        attributes["covars_"] = compact["covariances"]
    return write_attributes(estimator, attributes, values)


def read_classic(estimator: Any, saved: Field, values: Values) -> None:
    parameters = saved["parameters"]
    chain = read_chain(estimator, parameters)
    for name in estimator._letters:
        setattr(estimator, name, parameters[name.removesuffix("_")].array(None))
    model, training = from_attributes(estimator, saved, values)
    family: Any = model.family.families[0]
    # The values go in again, as the family would renormalise them, or apply its floor.
    own = family.from_given(model.k)
    for name, given in family.given.items():
        own = own._replace(**{name: given.reshape(getattr(own, name).shape)})
    if isinstance(family, Gaussian):
        factored = gaussians.factored(family.core, own.means, own.covariances, parameters)
        own = own._replace(**factored._asdict())
    adopt(estimator, model, chain._replace(components=(own,)), training, saved, values)


def write_attributes(estimator: Any, attributes: dict[str, Any], values: Values) -> dict[str, Any]:
    """A model with one family, whose parameters are these attributes."""
    family, redundancy = estimator._fitted()[0].family.families[0], estimator._redundancy
    parameters = {name.removesuffix("_"): own for name, own in attributes.items()}
    if hasattr(estimator, "status_"):
        parameters["data"] = stand_ins.summarise(family)
    table = columns.write_encoded(estimator._encoding, redundancy, family.block.columns, values)
    return table | _write_chain(estimator, parameters, values)


def from_attributes(estimator: Any, saved: Field, values: Values) -> tuple[HMM, Training]:
    """The model that starts from the assigned attributes, which the estimator checks."""
    table = columns.Table(saved, values)
    names, redundancy, measured = table.numbers()
    if estimator._assigned_width() != len(names):
        saved["columns"].refuse(f"be {estimator._assigned_width()}, as in the parameters")
    estimator._redundancy = redundancy
    given: dict[str, Array] = {}
    for name in estimator._letters:  # in turn: the means bound the size of the covariances
        given |= estimator._assigned({name}, len(names))
    kept = [names[j] for j in redundancy.kept]
    narrowed = estimator._narrowed(given, redundancy)
    family = estimator._family(narrowed, estimator._fixed(), len(kept))
    if redundancy.relations and not isinstance(family, Gaussian):
        saved["columns"].refuse("not equal other columns, as the states are not Gaussian")
    rows = np.zeros((0, len(kept)))  # a model that was built by hand has seen none
    if saved["fit"]:
        rows = stand_ins.rows(family, kept, saved["parameters"]["data"])
    bound = family.bind(Block(kept, measured, rows, [0] * len(kept)))
    product = Product((bound,), estimator.n_components)
    model = estimator._assemble(product, *estimator._chain(given), np.inf)
    encoding = table.encoding([(family, names)])
    return model, blocks.stand_in_training(measured, redundancy, names, encoding)


def _write_chain(estimator: Any, emissions: dict[str, Any], values: Values) -> dict[str, Any]:
    params, column = estimator._fitted()[1], getattr(estimator, "_sequence", None)
    chain = {"startprob": params.start, "transmat": params.transitions, "occupancy": params.weights}
    sequence = {"sequence": values.write(column, "The name of the sequence column")}
    return sequence | record.write(estimator, chain | emissions, values)


def read_chain(estimator: Any, parameters: Field) -> HMMParams:
    k = estimator.n_components
    start, transitions = parameters["startprob"].shares((k,)), parameters["transmat"].shares((k, k))
    return HMMParams(parameters["occupancy"].shares((k,)), None, start, transitions)


def adopt(
    estimator: Any, model: HMM, params: HMMParams, training: Training, saved: Field, values: Values
) -> None:
    column = values.read_labels([saved["sequence"]])[0] if saved["sequence"] else None
    training = replace(training, sequences=Sequences(None, np.ones(1, int), column=column))
    estimator._adopt(record.with_prior(model, estimator, saved), params, training)
    record.read(estimator, saved, model.k, values)
