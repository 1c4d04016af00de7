"""What a patch is, how patches join, and those for probabilities and positive numbers."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from latentia.engine import Array
from latentia.families.simplex import Chances

_NO_ROWS = 1e-3  # an expected count that is zero to the precision of a fit
_SHRINKING = 0.99  # of itself, after an EM step: a small count that is on its way to zero


class Patch(NamedTuple):
    """`move(offset)` takes `size` numbers to nearby parameters, and zeros to the estimate.

    `score(offset, stats)` is the gradient of Q and any log-prior, given the statistics there.
    `released` is the estimate with other values in just those entries that are on the boundary.
    """

    size: int
    move: Callable[[Array], Any]
    score: Callable[[Array, Any], Array]
    released: Any


def join(
    parts: Sequence[Patch], assemble: Callable[..., Any], share: Callable[[Any], Sequence[Any]]
) -> Patch:
    """`assemble` takes the parts' parameters, and `share` gives each part its statistics."""
    edges = np.cumsum([0, *(part.size for part in parts)]).tolist()
    spans = list(map(slice, edges, edges[1:]))

    def move(offset: Array) -> Any:
        return assemble(*(part.move(offset[span]) for part, span in zip(parts, spans, strict=True)))

    def score(offset: Array, stats: Any) -> Array:
        each = zip(parts, spans, share(stats), strict=True)
        return np.concatenate([part.score(offset[span], own) for part, span, own in each])

    return Patch(edges[-1], move, score, assemble(*(part.released for part in parts)))


def fixed(values: Any) -> Patch:
    return Patch(0, lambda offset: values, lambda offset, stats: np.zeros(0), values)


def release(values: Array, on_boundary: Array | bool) -> Array:
    return np.where(on_boundary, 2 * np.abs(values) + 1, values)


def positive(
    values: Array, slope: Callable[[Array, Any], Array], on_boundary: Array | bool = False
) -> Patch:
    """Logarithms. `slope(values, stats)` is the gradient of Q in those."""
    free = ~np.broadcast_to(on_boundary, values.shape)

    def move(offset: Array) -> Array:
        moved = values.copy()
        moved[free] *= np.exp(offset)
        return moved

    def score(offset: Array, stats: Any) -> Array:
        return slope(move(offset), stats)[free]

    return Patch(int(free.sum()), move, score, release(values, on_boundary))


def vanishing(values: Array, counts: Array, exposure: Array, worth: float) -> Array:
    """Which probabilities or rates are zero, or would be if EM went on for ever?

    An M-step sets them to `counts / exposure`. A unit of weight is `worth` that many rows.
    Without any exposure a value is undetermined, which is another matter.
    """
    expected = values * exposure
    shrinking = (expected * worth < 0.5) & (counts < _SHRINKING * expected)
    return ((expected * worth < _NO_ROWS) | shrinking) & (exposure * worth > 10 * _NO_ROWS)


def simplex(values: Array, counts: Array, worth: float, allowed: Array | bool = True) -> Patch:
    """Probabilities that sum to 1 along the last axis, as log-odds against the largest."""
    allowed = np.broadcast_to(allowed, values.shape)
    largest = np.arange(values.shape[-1]) == values.argmax(axis=-1)[..., None]
    zero = allowed & ~largest & vanishing(values, counts, _sums(counts * allowed), worth)
    inside = allowed & ~zero
    free, mass = inside & ~largest, _sums(values * inside)
    one = largest & (_sums(free) == 0) & (_sums(zero) > 0)

    def move(offset: Array) -> Array:
        odds = values * inside
        odds[free] *= np.exp(offset)
        return np.where(inside, odds * (mass / _sums(odds)), values)

    def score(offset: Array, counts: Array) -> Array:
        return (counts - move(offset) / mass * _sums(counts * inside))[free]

    return Patch(int(free.sum()), move, score, release(values, zero | one))


def chances(rule: Chances, values: Array, counts: Array, worth: float) -> Patch:
    """A simplex that may be fixed, have structural zeros, or have a prior."""
    if rule.fixed:
        return fixed(values)
    prior = 0.0 if rule.pseudo_counts is None else rule.pseudo_counts
    allowed = True if rule.given is None else rule.given > 0
    inner = simplex(values, np.maximum(counts + prior, 0), worth, allowed)
    return join([inner], lambda moved: moved, lambda counts: [counts + prior])


def _sums(values: Array) -> Array:
    return np.add.reduce(values, -1, keepdims=True)
