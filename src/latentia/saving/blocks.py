"""Families over groups of columns, with their parameters.

No family needs an entry here. One that has `links` is saved under those names, and one M-step on
a made-up row tells their shapes. Any other is saved as the tree of arrays that it returned.
"""

from typing import Any, NamedTuple

import numpy as np

from latentia.data.batch import Batch
from latentia.data.collinearity import Redundancy
from latentia.data.columns import Columns
from latentia.data.sampling import Sample
from latentia.engine import Array, trees
from latentia.estimators.encoding import Encoding
from latentia.estimators.prepared_data import Training
from latentia.families import Categorical, Family, Gaussian, Multinomial
from latentia.families.base import LOG, Parametric
from latentia.families.family import Block, adapt
from latentia.saving import columns, gaussians, stand_ins
from latentia.saving.fields import Field
from latentia.saving.values import Values, is_built_in

_FEW_NUMBERS = 2**20


class Blocks(NamedTuple):
    """Bound families and their parameters, and a description of the columns with no real row."""

    families: tuple[Family, ...]
    params: tuple[Any, ...]
    training: Training


def write(
    encoding: Encoding,
    redundancy: Redundancy,
    families: tuple[Family, ...],
    params: tuple[Any, ...],
    values: Values,
) -> tuple[dict[str, Any], list[dict[str, Any]]]:
    """The table with its columns, and the blocks."""
    pairs = list(zip(families, params, strict=True))
    fitted = {name: pair for pair in pairs for name in pair[0].block.names}
    blocks = []
    for planned, names in encoding.blocks:
        family, own = next((fitted[name] for name in names if name in fitted), (planned, None))
        block = values.write_family(family) | {"columns": values.write(names, "A column's name")}
        blocks.append(block if own is None else block | _write_fitted(family, own, values))
    measured = trees.join([family.block.columns for family in families])
    return columns.write_encoded(encoding, redundancy, measured, values), blocks


def _write_fitted(family: Family, params: Any, values: Values) -> dict[str, Any]:
    if isinstance(family, Parametric):
        parameters = {name: getattr(params, name) for name in family.links}
    else:
        parameters = values.write(params, f"The parameters of the {family.name} family")
    written = {"parameters": parameters, "data": stand_ins.summarise(family)}
    if not is_built_in(family):
        written["check"] = values.write(_at_centre(family, params), "log_prob")
    return written


def read(model: Field, k: int, values: Values) -> Blocks:
    table, entries = columns.Table(model, values), model["parameters"]["blocks"].entries(least=1)
    planned = [
        (adapt(values.read_family(entry)), values.read_labels(entry["columns"].entries(least=1)))
        for entry in entries
    ]
    encoding = table.encoding(planned)
    modelled = encoding.names
    redundancy = table.redundancy(modelled)
    kept = {modelled[j] for j in redundancy.kept}
    families, params = [], []
    for entry, (family, group) in zip(entries, planned, strict=True):
        if any((name in encoding.categories) != isinstance(family, Categorical) for name in group):
            entry["columns"].refuse("have categories if, and only if, the family is Categorical")
        names = [name for name in group if name in kept]
        if names != group and not isinstance(family, Gaussian):
            entry["columns"].refuse("not equal other columns, as the family is not Gaussian")
        if names:
            levels = [len(encoding.categories.get(name, ())) for name in names]
            rows = stand_ins.rows(family, names, entry["data"])
            families.append(family.bind(Block(names, table.measured(names), rows, levels)))
            params.append(_read_fitted(families[-1], k, entry, values))
    measured = trees.join([family.block.columns for family in families])
    training = stand_in_training(measured, redundancy, modelled, encoding)
    return Blocks(tuple(families), tuple(params), training)


def stand_in_training(
    measured: Columns, redundancy: Redundancy, names: Any, encoding: Encoding | None = None
) -> Training:
    """What an estimator takes its columns from after a fit, with their centre as the one row."""
    row = Batch(measured.centre[None])
    return Training(row, Sample(row, True, 1, 1), measured, redundancy, names, None, encoding)


def _read_fitted(family: Family, k: int, block: Field, values: Values) -> Any:
    if isinstance(family, Parametric):
        params = read_named(family, k, block["parameters"])
    else:
        params = values.read(block["parameters"])
    found = _at_centre(family, params)
    if is_built_in(family):
        if not np.isfinite(found).all():
            block["parameters"].refuse("give the centre of the columns a finite density")
    elif found.shape != (k,) or not np.allclose(found, values.read(block["check"]), equal_nan=True):
        raise ValueError(
            f"the {family.name} family does not give the densities that it gave in the fit. Its "
            "code, arguments or parameters differ, or it needs block.rows, which are not saved."
        )
    return params


def read_named(family: Parametric, k: int, field: Field) -> Any:
    """The family's named tuple of parameters, with every shape and range checked."""
    d, levels, found = len(family.block.names), family.block.levels, {}
    if isinstance(family, Gaussian):
        kind = gaussians.own_kind(family.core)
        found = gaussians.read(family.core, field, k, Redundancy(d), kind)._asdict()
    # A short file must not make the M-step below ask for much memory.
    elif (size := k * d * max(*levels, 1)) > _FEW_NUMBERS and size > sum(
        np.array(field[name].value, dtype=object).size for name in family.links
    ):
        field.refuse("have values for every component, column and category")
    stats = family.stats(None, family.block.columns.centre[None], np.ones((1, k)))
    like = family.m_step(stats, None)
    for name in [name for name in family.links if name not in found]:
        link, shape = family.links[name], getattr(like, name).shape
        if isinstance(family, Categorical | Multinomial):
            found[name] = field[name].shares(shape)
        else:
            found[name] = field[name].array(shape, link.least, link.most)
        if not (np.abs(link.forward(found[name])) < np.inf).all():
            field[name].refuse("be above 0")
        if link is LOG:  # a moment may divide by its square
            field[name].array(shape, 1e-130, 1e130)
    if isinstance(family, Categorical):
        padding = np.arange(max(levels)) >= np.array(levels)[:, None]
        if found["probabilities"][:, padding].any():
            field["probabilities"].refuse("be 0 beyond each column's own categories")
    return like._replace(**found)


def _at_centre(family: Family, params: Any) -> Array:
    """Each component's log-density at the centre of the columns."""
    row = family.block.columns.centre[None]
    return np.ravel(family.log_prob(params, row) + np.reshape(family.log_base(row), (-1, 1)))
