"""Strict JSON, laid out for people."""

import json
from typing import Any, NoReturn

import numpy as np

_LINE = 100


def render(value: Any, indent: str = "") -> str:
    """Each row of numbers gets one line, and so does anything else that is short."""
    if isinstance(value, np.ndarray | np.number):
        value = value.tolist()
    inner = indent + "  "
    if isinstance(value, dict):
        parts = [f"{_dump(key)}: {render(own, inner)}" for key, own in value.items()]
        opening, closing = "{}"
    elif isinstance(value, list) and not {list, dict}.isdisjoint(map(type, value)):
        parts = [render(own, inner) for own in value]
        opening, closing = "[]"
    else:
        return _dump(value)
    if len(indent) + sum(len(part) + 2 for part in parts) < _LINE:
        return opening + ", ".join(parts) + closing
    return f"{opening}\n{inner}" + f",\n{inner}".join(parts) + f"\n{indent}{closing}"


def parse(content: bytes) -> Any:
    try:
        return json.loads(content, parse_constant=_refuse, object_pairs_hook=_unique)
    except (json.JSONDecodeError, UnicodeDecodeError) as error:
        raise ValueError(f"it is cut short, or is not JSON ({error}).") from None
    except RecursionError:
        raise ValueError("it is nested too deeply to be a model.") from None


def _dump(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, allow_nan=False)


def _refuse(constant: str) -> NoReturn:
    raise ValueError(f"it holds {constant}, which is not a number in JSON.")


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for key, value in pairs:
        if key in found:
            raise ValueError(f"the key {key!r} appears twice in one object.")
        found[key] = value
    return found
