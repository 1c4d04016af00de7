"""Arithmetic on parameters and statistics: numbers or arrays nested in tuples and dicts."""

import operator
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from latentia.engine.protocols import Array

T = TypeVar("T")


def apply(fn: Callable[..., Any], tree: Any, *others: Any) -> Any:
    """Call `fn` on the matching leaves of trees of one shape, and keep the shape."""
    if isinstance(tree, tuple):
        parts = [apply(fn, *branches) for branches in zip(tree, *others, strict=True)]
        return type(tree)(*parts) if hasattr(tree, "_fields") else tuple(parts)
    if isinstance(tree, dict):
        return {key: apply(fn, tree[key], *(other[key] for other in others)) for key in tree}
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


def flatten(tree: Any) -> Array:
    leaves: list[Array] = []
    apply(lambda leaf: leaves.append(np.ravel(leaf)), tree)
    return np.concatenate(leaves, dtype=float)


def unflatten(vector: Array, like: T) -> T:
    used = 0

    def refill(leaf: Any) -> Any:
        nonlocal used
        used += np.size(leaf)
        return vector[used - np.size(leaf) : used].reshape(np.shape(leaf))[()]

    return apply(refill, like)
