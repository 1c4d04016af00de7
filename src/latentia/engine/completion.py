"""Methods that fill in the hidden variables, where EM would average over them."""

import math
import zlib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import count, islice
from typing import Any

import numpy as np

from latentia.engine import trees
from latentia.engine.calls import INVALID, Passes, quietly, require, total, with_prior
from latentia.engine.protocols import Array, Method, Step

_MOST_REDRAWS = 20


@dataclass(frozen=True)
class ClassificationEM:
    """Hard EM (Celeux and Govaert, 1992): each row takes its likeliest hidden value.

    The objective is the likelihood of the data so completed, whose maximum is not the
    maximum-likelihood estimate.
    """

    def __call__(self, model: Any, data: Any, params: Any) -> Iterator[Step]:
        require(model, ("c_step", "m_step"), "classification EM")
        for passes in count(1):
            stats, completed, _ = total(data, partial(model.c_step, params))
            yield Step(params, with_prior(model, params, completed), passes)
            params = model.m_step(stats, params)


@dataclass(frozen=True)
class StochasticEM:
    """Stochastic EM (Celeux and Diebolt, 1985): hidden values are drawn from their posterior.

    The iterates wander around a maximum, and can leave a saddle or a shallow one. After
    `iterations` of them, the last step is to the mean of their second half, or to the likeliest if
    that is better. `then` is a method that climbs on from there; without one, the fit ends as
    ``max_iter``.
    """

    iterations: int = 200
    then: Method | None = None
    random_state: int | None = 0

    def __call__(self, model: Any, data: Any, params: Any) -> Iterator[Step]:
        require(model, ("s_step", "e_step", "m_step"), "stochastic EM")
        if self.iterations < 1:
            raise ValueError(f"iterations must be at least 1, not {self.iterations!r}.")
        passes, late = Passes(model, data), []
        if self.then is not None:  # it too has to fail now if the model does not suit it
            passes.count = next(self.then(model, data, params)).passes
        chain = _chain(passes, params, np.random.default_rng(self.random_state))
        best = next(chain)
        yield best
        for number, step in enumerate(islice(chain, self.iterations), 1):
            yield step
            best = step if step.objective > best.objective else best
            if number > self.iterations // 2:
                late.append(step.params)
        try:
            with quietly():
                mean = _mean(passes, late)
                objective = passes.objective(mean)
        except INVALID:
            objective = math.nan
        if objective > best.objective:
            best = best._replace(params=mean, objective=objective)
        yield best._replace(passes=passes.count)
        for step in islice(self.then(model, data, best.params), 1, None) if self.then else ():
            yield step._replace(passes=passes.count + step.passes)


def _chain(passes: Passes, params: Any, rng: np.random.Generator) -> Iterator[Step]:
    """A draw that leaves no valid estimate, as when a component gets no rows, is made again."""
    model = passes.model

    def draw(params: Any) -> tuple[Any, float]:
        seed = int(rng.integers(2**63))
        passes.count += 1
        stats, _, observed = total(
            passes.data, lambda batch: model.s_step(params, batch, _generator(seed, batch))
        )
        return stats, float(with_prior(model, params, observed))

    stats, objective = draw(params)
    while True:
        yield Step(params, objective, passes.count, math.inf)
        for _ in range(_MOST_REDRAWS):
            with suppress(*INVALID), quietly():
                moved = model.m_step(stats, params)
                next_stats, next_objective = draw(moved)
                if math.isfinite(next_objective):
                    params, stats, objective = moved, next_stats, next_objective
                    break
            stats = draw(params)[0]
        else:
            objective = math.nan


def _generator(seed: int, batch: Any) -> np.random.Generator:
    """Each batch's own stream, whichever thread reaches it first."""
    heads = (leaf.flat[:256].tobytes() for _, leaf in islice(trees.leaves(batch), 4))
    return np.random.default_rng([seed, *map(zlib.crc32, heads)])


def _mean(passes: Passes, iterates: list[Any]) -> Any:
    """One EM step follows the average, and restores the model's constraints."""
    model = passes.model
    vector: Array = np.mean([getattr(model, "to_vector", trees.flatten)(p) for p in iterates], 0)
    mean = getattr(model, "from_vector", trees.unflatten)(vector, iterates[-1])
    return model.m_step(passes.expect(mean)[0], mean)
