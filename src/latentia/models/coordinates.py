"""One patch of coordinates for all the parameters of a mixture or a hidden Markov model."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from latentia.engine import Array, Data, trees
from latentia.engine.information import Information
from latentia.families.expected import family_q
from latentia.families.local_coordinates import patch
from latentia.families.local_coordinates.built_in import PATCHES
from latentia.families.local_coordinates.patch import Patch, join
from latentia.families.product import Product
from latentia.models.hmm import HMM, HMMParams

FIRST_STEP = 1e-3  # a coordinate's unit is about one row's standard deviation


def whole_patch(model: Any, params: Any, data: Data, worth: float) -> Patch:
    """A unit of weight is `worth` that many rows."""
    stats = data.sum(partial(model.e_step, params))[0]
    components = _components(model, params, _family_stats(model, stats), data, worth)
    if isinstance(model, HMM):
        start = patch.chances(model.start, params.start, stats.start, worth)
        moves = patch.chances(model.transitions, params.transitions, stats.transitions, worth)
        return join(
            [components, start, moves],
            partial(HMMParams, params.weights),
            lambda stats: [stats.components, stats.start, stats.transitions],
        )
    weights = patch.fixed(params.weights)
    if model.fixed_weights is None:
        weights = patch.simplex(params.weights, stats.counts, worth)
    return join(
        [weights, components],
        type(params),
        lambda stats: [stats.counts, _family_stats(model, stats)],
    )


def _family_stats(model: Any, stats: Any) -> Any:
    return stats.components if isinstance(model, HMM) else getattr(stats, "blocks", stats)


def _components(model: Any, params: Any, stats: Any, data: Data, worth: float) -> Patch:
    if not isinstance(model.family, Product):
        return PATCHES[type(model.family)](model.family, params.components, stats, worth)
    parts = [
        PATCHES[type(family)](family, params.components[block], stats[block], worth)
        if type(family) in PATCHES
        else _discovered(_OneBlock(model, params, block, worth), data)
        for block, family in enumerate(model.family.families)
    ]
    return join(parts, lambda *blocks: blocks, lambda stats: stats)


@dataclass(frozen=True)
class _OneBlock:
    """The model as a function of one family's parameters, with the rest at their estimates."""

    model: Any
    params: Any
    block: int
    worth: float

    @property
    def family(self) -> Any:
        return self.model.family.families[self.block]

    def e_step(self, own: Any, batch: Any) -> tuple[Any, float]:
        blocks = list(self.params.components)
        blocks[self.block] = own
        stats, value = self.model.e_step(self.params._replace(components=tuple(blocks)), batch)
        return _family_stats(self.model, stats)[self.block], value * self.worth

    def m_step(self, stats: Any, own: Any) -> Any:
        return Product((self.family,), self.model.k).update((stats,), (own,), ())[0]

    def log_prior(self, own: Any) -> float:
        return self.family.log_prior(own) * self.worth


def _discovered(alone: _OneBlock, data: Data) -> Patch:
    """A user's family declares no constraints, so the engine reads them off its M-step."""
    family, estimate = alone.family, alone.params.components[alone.block]
    found = Information(alone, data, estimate)

    def move(offset: Array) -> Any:
        return found.chart.move(offset @ found.steps / FIRST_STEP)

    def score(offset: Array, stats: Any) -> Array:
        at = move(offset)

        def q(other: Array) -> float:
            return family_q(family, moved := move(other), stats, at) + family.log_prior(moved)

        steps = FIRST_STEP * np.eye(len(offset))
        return np.array([q(offset + step) - q(offset - step) for step in steps]) / (2 * FIRST_STEP)

    origin = trees.flatten(found.origin)

    def changed(offsets: Array) -> Array:
        moved = [trees.flatten(found.chart.move(offset)) for offset in offsets]
        return (abs(np.reshape(moved, (-1, len(origin))) - origin) > 1e-15 * abs(origin)).any(
            axis=0
        )

    held = (changed(found.blocked) & ~changed(found.steps)) | found.chart.clipped
    values = trees.flatten(trees.aligned(estimate, found.origin))
    released = trees.arrange(patch.release(values, held), found.origin)
    return Patch(len(found.steps), move, score, released)
