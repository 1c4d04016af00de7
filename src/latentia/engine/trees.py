"""Arithmetic on parameters and statistics.

They are trees: numbers or arrays, nested in tuples, lists, dicts and dataclasses.
"""

import dataclasses
import operator
from collections.abc import Callable, Iterator
from copy import copy
from typing import Any, TypeVar

import numpy as np

from latentia.engine.protocols import Array

T = TypeVar("T")


def apply(fn: Callable[..., Any], tree: Any, *others: Any) -> Any:
    """Call `fn` on the matching leaves of trees of one shape, and keep the shape."""
    if type(tree) is np.ndarray:
        return fn(tree, *others)
    if isinstance(tree, tuple):
        parts = [apply(fn, *branches) for branches in zip(tree, *others, strict=True)]
        return type(tree)(*parts) if hasattr(tree, "_fields") else tuple(parts)
    if isinstance(tree, dict):
        return {key: apply(fn, tree[key], *(other[key] for other in others)) for key in tree}
    if isinstance(tree, list):
        return [apply(fn, *branches) for branches in zip(tree, *others, strict=True)]
    if hasattr(type(tree), "__dataclass_fields__"):
        return dataclasses.replace(tree, **apply(fn, _fields(tree), *map(_fields, others)))
    return None if tree is None else fn(tree, *others)


def add(left: T, right: T) -> T:
    return apply(operator.add, left, right)


def take(stack: T, index: Any) -> T:
    """Index the first axis of every leaf."""
    return apply(lambda leaf: leaf[index], stack)


def join(stacks: list[T]) -> T:
    """Concatenate stacks along the first axis."""
    return stacks[0] if len(stacks) == 1 else apply(lambda *leaves: np.concatenate(leaves), *stacks)


def where(condition: Array, yes: T, no: T) -> T:
    """Choose between two stacks, entry by entry along the first axis."""
    if condition.all():
        return yes
    return apply(lambda a, b: np.where(condition.reshape(-1, *[1] * (a.ndim - 1)), a, b), yes, no)


def aligned(tree: T, like: Any) -> T:
    """`tree` with its dicts in the order of those of `like`, so that the two flatten alike."""
    if isinstance(tree, dict) and isinstance(like, dict) and tree.keys() == like.keys():
        return {key: aligned(tree[key], like[key]) for key in like}  # type: ignore[return-value]
    return tree


def leaves(tree: Any, name: str = "") -> Iterator[tuple[str, Array]]:
    """The numeric leaves in order, each with the expression that reaches it from `name`."""
    if hasattr(type(tree), "__dataclass_fields__") or hasattr(tree, "_fields"):
        fields = tree._asdict() if hasattr(tree, "_fields") else _fields(tree)
        for field, branch in fields.items():
            yield from leaves(branch, f"{name}.{field}")
    elif isinstance(tree, tuple | list | dict):
        for key, branch in tree.items() if isinstance(tree, dict) else enumerate(tree):
            yield from leaves(branch, f"{name}[{key!r}]")
    elif _is_numeric(tree):
        yield name, np.asarray(tree)


def names(tree: Any, name: str) -> list[str]:
    """An expression for each entry of `flatten(tree)`."""
    return [
        f"{path}{list(index) or ''}"
        for path, leaf in leaves(tree, name)
        for index in np.ndindex(leaf.shape)
    ]


def flatten(tree: Any) -> Array:
    """The numbers as one vector. Other leaves, such as text, are left out."""
    return np.concatenate([np.zeros(0), *(leaf.ravel() for _, leaf in leaves(tree))], dtype=float)


def unflatten(vector: Array, like: T) -> T:
    """The inverse of `flatten`. A dataclass is constructed, so its own checks run."""
    next_part = _cutter(vector)

    def refill(leaf: Any) -> Any:
        if not _is_numeric(leaf):
            return leaf
        part, kind = next_part(leaf), np.asarray(leaf).dtype.kind
        if kind != "f" and np.array_equal(part, leaf):
            return leaf  # a whole number that did not move may be a size or an index
        if isinstance(leaf, np.ndarray | np.generic | float | int):
            return part
        return leaf * 0 + part  # a labelled array keeps its labels

    return apply(refill, like)


def arrange(vector: Array, like: Any) -> Any:
    """Put facts about the entries of `like`, such as errors, in its shape. No checks run."""
    next_part = _cutter(vector)

    def visit(tree: Any) -> Any:
        if isinstance(tree, dict):
            return {key: visit(branch) for key, branch in tree.items()}
        if isinstance(tree, tuple | list):
            return getattr(tree, "_make", type(tree))([visit(branch) for branch in tree])
        if hasattr(type(tree), "__dataclass_fields__"):
            bare = copy(tree)
            for field, branch in _fields(tree).items():
                object.__setattr__(bare, field, visit(branch))
            return bare
        return next_part(tree) if _is_numeric(tree) else tree

    return visit(like)


def _cutter(vector: Array) -> Callable[[Any], Any]:
    """A function that returns the next entries of `vector`, in the shape of its argument."""
    used = 0

    def next_part(leaf: Any) -> Any:
        nonlocal used
        used += np.size(leaf)
        return vector[used - np.size(leaf) : used].reshape(np.shape(leaf))[()]

    return next_part


def _fields(tree: Any) -> dict[str, Any]:
    return {f.name: getattr(tree, f.name) for f in dataclasses.fields(tree) if f.init}


def _is_numeric(leaf: Any) -> bool:
    return np.asarray(leaf).dtype.kind in "biuf"
