"""Python values as JSON, with their types: arguments, names, categories and families."""

import inspect
import math
from collections import namedtuple
from collections.abc import Iterable, Mapping, Set
from contextlib import suppress
from typing import Any

import numpy as np

from latentia import families
from latentia.families import Family
from latentia.families.family import Adapted
from latentia.families.priors import GaussianPrior
from latentia.saving.fields import Field

BUILT_IN = {name: getattr(families, name) for name in families.__all__ if name != "Family"}
_RECORDS: dict[tuple[str, ...], Any] = {GaussianPrior._fields: GaussianPrior}


class Values:
    """Writes and reads values. `own` holds the user's families: those given, and those met."""

    def __init__(self, own: Iterable[Any] = ()) -> None:
        self.own = list(own)

    def write(self, value: Any, what: str) -> Any:
        """`what` names the value, should it be of a type that the format lacks."""
        if isinstance(value, np.number | np.bool_ | np.str_):
            value = value.item()
        if isinstance(value, float) and not math.isfinite(value):
            return {"number": str(value)}
        if value is None or isinstance(value, int | float | str):
            return value
        if isinstance(value, Mapping):
            return {"dict": [self.write(list(pair), what) for pair in value.items()]}
        if isinstance(value, tuple) and hasattr(value, "_fields"):
            pairs = zip(value._fields, value, strict=True)
            return {"record": {name: self.write(own, what) for name, own in pairs}}
        if isinstance(value, list | tuple | range | Set):
            ordered = sorted(value) if isinstance(value, Set) else value
            entries = [self.write(own, what) for own in ordered]
            return {"tuple": entries} if isinstance(value, tuple) else entries
        if all(hasattr(value, name) for name in Family.__abstractmethods__):
            return self.write_family(value)
        if hasattr(value, "__array__") and np.asarray(value).dtype.kind in "biuf":
            return {"array": self.write(np.asarray(value).tolist(), what)}
        raise ValueError(
            f"{what} holds a value of type {type(value).__name__}, which a model file cannot. "
            "Convert it to text or numbers, and fit again."
        )

    def read(self, field: Field) -> Any:
        if isinstance(field.value, list):
            return [self.read(own) for own in field.entries()]
        if not isinstance(field.value, dict):
            return field.value
        if field["number"]:
            return float(field["number"].choice(("inf", "-inf", "nan")))
        if field["tuple"]:
            return tuple(map(self.read, field["tuple"].entries()))
        if field["dict"]:
            pairs = [pair.entries(least=2) for pair in field["dict"].entries()]
            keys = self.read_labels([pair[0] for pair in pairs])
            return {key: self.read(pair[1]) for key, pair in zip(keys, pairs, strict=True)}
        if field["record"]:
            members = field["record"].members()
            kind = _RECORDS.get(tuple(members)) or namedtuple("Parameters", list(members))
            return kind(*map(self.read, members.values()))
        if field["array"]:
            cells = np.array(self.read(field["array"]), dtype=object)
            if not set(map(type, cells.flat)) <= {bool, int, float}:
                field["array"].refuse("be an array of numbers")
            return np.array(cells.tolist())
        return self.read_family(field)

    def read_labels(self, fields: list[Field]) -> list[Any]:
        """Distinct names of columns, categories or classes."""
        labels: dict[Any, None] = {}
        for field in fields:
            label = self.read(field)
            if label is None or not _is_label(label):
                field.refuse("be text, a number, true or false")
            if label in labels:
                field.refuse(f"not repeat {label!r}")
            labels[label] = None
        return list(labels)

    def write_family(self, family: Any) -> dict[str, Any]:
        """A family's arguments are its attributes that have the names of its constructor's."""
        family = family.inner if isinstance(family, Adapted) else family
        kind, arguments = type(family), {}
        taken = _keywords(kind)
        for name, value in getattr(family, "__dict__", {}).items():
            if name in taken:
                with suppress(ValueError):
                    arguments[name] = self.write(value, name)
        unsaved = [name for name in _parameters(kind) if name not in arguments]
        if is_built_in(family):
            given = {name: value for name, value in arguments.items() if value is not None}
            return {"family": kind.__name__, "arguments": given}
        if not any(family is known for known in self.own):
            self.own.append(family)
        return {"own_family": kind.__name__, "arguments": arguments, "unsaved": unsaved}

    def read_family(self, field: Field) -> Any:
        if not field["own_family"]:
            return self._build(BUILT_IN[field["family"].choice(BUILT_IN)], field)
        name = field["own_family"].of(str)
        for family in [family for family in self.own if not isinstance(family, type)]:
            if Values().write_family(family).items() <= field.value.items():
                return family
        kinds = (family if isinstance(family, type) else type(family) for family in self.own)
        kind = next((kind for kind in kinds if kind.__name__ == name), None)
        if kind is None or field["unsaved"].of(list):
            needed = f"{name}(...)" if field["unsaved"].of(list) else name
            raise ValueError(
                f"it uses the family {name!r}, which is not part of Latentia. Pass that family, "
                f"as it was in the fit: load(path, families=[{needed}])."
            )
        return self._build(kind, field)

    def _build(self, kind: type, field: Field) -> Any:
        arguments = {name: self.read(own) for name, own in field["arguments"].members().items()}
        try:
            return kind(**arguments)
        except (TypeError, ValueError) as error:
            field["arguments"].refuse(f"suit {kind.__name__} ({error})")


def is_built_in(family: Any) -> bool:
    return type(family) in BUILT_IN.values()


def _is_label(value: Any) -> bool:
    if isinstance(value, tuple):
        return all(map(_is_label, value))
    return value is None or (isinstance(value, int | float | str) and value == value)


def _keywords(kind: Any) -> list[str]:
    """The constructor's parameters, and its parents' for as long as keywords are passed on."""
    names = []
    for parent in kind.__mro__:
        names += _parameters(parent)
        if inspect.getfullargspec(parent.__init__).varkw is None:
            break
    return names


def _parameters(kind: Any) -> list[str]:
    found = list(inspect.signature(kind.__init__).parameters.values())[1:]
    return [own.name for own in found if own.kind not in (own.VAR_KEYWORD, own.VAR_POSITIONAL)]
