"""The columns of a model: names, types, categories, yardsticks and exact relations."""

from importlib.util import find_spec
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np

from latentia.data.collinearity import Redundancy, Relation
from latentia.data.columns import Columns
from latentia.estimators.column_types import MOST_CATEGORIES
from latentia.estimators.encoding import Encoding
from latentia.estimators.inputs import LARGEST, Names
from latentia.families import Family
from latentia.saving.fields import Field
from latentia.saving.values import Values

_LIBRARIES = ("pandas", "polars", "pyarrow")
_YARDSTICKS = ("centre", "scale", "least_variance", "resolution")


class Layout(NamedTuple):
    """`names` are the modelled columns, in the model's order. `measured` has the kept ones."""

    names: list[Any]
    redundancy: Redundancy
    measured: Columns | None = None


def write_numbers(
    names: Names, redundancy: Redundancy, measured: Columns | None, values: Values
) -> dict[str, Any]:
    """For an estimator that takes only numbers."""
    layout = Layout(names or list(range(redundancy.n_columns)), redundancy, measured)
    table = "array" if names is None else "frame"
    return {"table": table, "columns": list(_describe(layout, values).values())}


def write_encoded(
    encoding: Encoding, redundancy: Redundancy, measured: Columns, values: Values
) -> dict[str, Any]:
    """For an estimator that takes any table."""
    described = _describe(Layout(encoding.names, redundancy, measured), values)
    for name, categories in encoding.categories.items():
        listed = values.write(categories, f"Column {name!r}")
        described[name] = {"name": _name(name, values), "type": "category", "categories": listed}
        if name in encoding.ordered:
            described[name]["ordered"] = True
    for name, reason in encoding.left_out.items():
        described[name] = {"name": _name(name, values), "type": "left_out", "reason": reason}
        if isinstance(value := encoding.constants.get(name), str | int | float):
            described[name]["value"] = values.write(value, f"Column {name!r}")
    library = "array" if encoding.library is None else encoding.library.value
    table = library if library in ("array", *_LIBRARIES) else "frame"
    return {"table": table, "columns": [described[name] for name in encoding.all_names]}


def _name(name: Any, values: Values) -> Any:
    return values.write(name, f"The name of column {name!r}")


def _describe(layout: Layout, values: Values) -> dict[Any, dict[str, Any]]:
    names, redundancy, measured = layout
    described = {name: {"name": _name(name, values), "type": "number"} for name in names}
    if measured is not None:
        for j, figures in zip(redundancy.kept, np.transpose(measured).tolist(), strict=True):
            described[names[j]] |= dict(zip(_YARDSTICKS, figures, strict=True))
    for relation, slack in zip(redundancy.relations, redundancy.slack, strict=True):
        described[names[relation.column]]["equals"] = {
            "offset": float(relation.offset),
            "columns": [_name(names[parent], values) for parent in relation.parents],
            "slopes": relation.slopes,
            "variance": float(slack),
            "tolerance": float(relation.tolerance),
        }
    return described


class Table:
    """The `table` and `columns` of a file."""

    def __init__(self, model: Field, values: Values) -> None:
        self.values, self.field = values, model["columns"]
        self.kind = model["table"].choice(("array", "frame", *_LIBRARIES))
        entries = self.field.entries(least=1)
        self.all_names = values.read_labels([entry["name"] for entry in entries])
        if self.kind == "array" and self.all_names != list(range(len(entries))):
            self.field.refuse("be numbered from 0, as the table is an array")
        self.entries = dict(zip(self.all_names, entries, strict=True))
        kinds = ("number", "category", "left_out")
        self.types = {name: own["type"].choice(kinds) for name, own in self.entries.items()}

    @property
    def names(self) -> Names:
        return None if self.kind == "array" else self.all_names

    def require_numbers(self) -> None:
        for entry in self.entries.values():
            entry["type"].choice(("number",))

    def numbers(self) -> tuple[list[Any], Redundancy, Columns]:
        """For a model of numbers alone: their names, relations and yardsticks."""
        self.require_numbers()
        redundancy = self.redundancy(self.all_names)
        return (
            self.all_names,
            redundancy,
            self.measured([self.all_names[j] for j in redundancy.kept]),
        )

    def redundancy(self, names: list[Any]) -> Redundancy:
        """The relations among `names`, the modelled columns in the model's order."""
        relations, slack = [], []
        earlier: dict[Any, int] = {}
        for j, name in enumerate(names):
            if self.types[name] != "number":
                continue
            if equals := self.entries[name]["equals"]:
                sources = self.values.read_labels(equals["columns"].entries())
                if not all(source in earlier for source in sources):
                    equals["columns"].refuse("be earlier columns of numbers")
                slopes = equals["slopes"].array((len(sources),))
                if not slopes.all():
                    equals["slopes"].refuse("not be 0")
                parents = np.array([earlier[source] for source in sources], np.intp)
                slack.append(equals["variance"].number(least=1e-250))
                tolerance = 4 * slack[-1] ** 0.5 * (1 + len(sources))
                if equals["tolerance"]:
                    tolerance = equals["tolerance"].number(least=1e-250)
                relations.append(Relation(j, parents, slopes, equals["offset"].number(), tolerance))
            earlier[name] = j
        if len(relations) == len(names):
            self.field.refuse("have a column to model")
        return Redundancy(len(names), tuple(relations), np.array(slack))

    def measured(self, names: list[Any]) -> Columns:
        return Columns(*np.array([self._yardsticks(name) for name in names]).T.copy())

    def encoding(self, blocks: list[tuple[Family, list[Any]]]) -> Encoding:
        categories, left_out, constants = {}, {}, {}
        for name, entry in self.entries.items():
            if self.types[name] == "left_out":
                left_out[name] = entry["reason"].text()
                if entry["value"]:
                    (constants[name],) = self.values.read_labels([entry["value"]])
            elif self.types[name] == "category":
                categories[name] = self.values.read_labels(entry["categories"].entries(least=1))
                if len(categories[name]) > MOST_CATEGORIES:
                    entry["categories"].refuse(f"be {MOST_CATEGORIES:,} or fewer")
        placed = [*left_out, *(name for _, names in blocks for name in names)]
        if len(placed) != len(self.entries) or set(placed) != set(self.entries):
            self.field.refuse("each be in one block, or be left out")
        ordered = frozenset(name for name in categories if self.entries[name]["ordered"])
        return Encoding(
            blocks, categories, left_out, self.all_names, self._library(), constants, ordered
        )

    def _yardsticks(self, name: Any) -> list[float]:
        if self.types[name] == "category":
            return [0.0, 1.0, 0.0, 1.0]
        centre, scale, floor, grid = (self.entries[name][key] for key in _YARDSTICKS)
        return [
            centre.number(-LARGEST, LARGEST),
            scale.number(1 / LARGEST, 10 * LARGEST),
            floor.number(least=0),
            grid.number(0, 10 * LARGEST),
        ]

    def _library(self) -> Any:
        """The library of the tables that the model makes. Polars stands in for an absent one."""
        texts = all(isinstance(name, str) for name in self.all_names)
        if self.kind in _LIBRARIES and find_spec(self.kind) and (texts or self.kind == "pandas"):
            return nw.Implementation(self.kind)
        return nw.Implementation.POLARS if texts else None
