"""Other data sets that might have been seen: drawn from the rows, or from a fitted model."""

from typing import Any

import numpy as np

from latentia.data.batch import BEGINS, FOLLOWS, UNKNOWN, Batch
from latentia.engine import Array
from latentia.families import Multinomial, Regression
from latentia.families.base import TINY
from latentia.families.product import Product
from latentia.kernels import draws
from latentia.models import markov

MOST_CELLS = 500_000_000  # once whole weights are written out as rows


def resample(batch: Batch, rng: np.random.Generator) -> Batch:
    """Rows, or whole sequences, with replacement. Weights that are repeats are drawn separately."""
    lengths, weights = units(batch)
    if batch.has_repeats():
        drawn = 1.0 * rng.multinomial(round(weights.sum()), weights / weights.sum())
    else:
        used = weights > 0
        drawn = weights * rng.multinomial(used.sum(), used / used.sum())
    drawn = drawn.repeat(lengths)
    return batch._replace(weights=drawn).rows(drawn > 0)


def simulate(model: Any, params: Any, batch: Batch, rng: np.random.Generator) -> Batch:
    """New values under the same design: sequences, holes, labelled rows, predictors and totals."""
    batch = _written_out(batch)
    if batch.firsts is None:
        states = draws.choose(params.weights, len(batch.X), rng)
    else:
        begins = batch.beginnings().tolist()
        firsts = draws.choose(params.start, len(begins), rng).tolist()
        states = markov.walks(params.transitions, firsts, begins, len(batch.X), rng)
    if isinstance(model.family, Product):
        each = model.family.families, params.components, model.family.blocks(batch.X)
        X = np.hstack([_draw(*block, states, rng) for block in zip(*each, strict=True)])
    else:
        X = model.family.sample(params.components, states, rng)
    X = np.where(np.isnan(batch.X), np.nan, X)
    if batch.labels is None:
        return batch._replace(X=X)
    known = (batch.labels != UNKNOWN) & (states <= batch.labels.max())
    return batch._replace(X=X, labels=np.where(known, states, UNKNOWN).astype(np.intp))


def units(batch: Batch) -> tuple[Array, Array]:
    """The length and the weight of each independent unit: a row, or a sequence."""
    firsts = np.arange(len(batch.X)) if batch.firsts is None else batch.beginnings()
    return np.diff(firsts, append=len(batch.X)), batch.row_weights()[firsts]


def _written_out(batch: Batch) -> Batch:
    """Each repeat as a unit of its own."""
    if batch.weights is None or not batch.has_repeats():
        return batch
    if batch.total_weight * batch.X.shape[1] > MOST_CELLS:
        raise ValueError(
            f"The weights stand for {batch.total_weight:,.0f} rows, which is past the limit of "
            f"{MOST_CELLS:,} cells for simulated data."
        )
    lengths, weights = units(batch)
    copies = np.arange(len(lengths)).repeat(weights.round().astype(np.intp))
    sources, lengths = (lengths.cumsum() - lengths)[copies], lengths[copies]
    steps = np.arange(lengths.sum()) - (lengths.cumsum() - lengths).repeat(lengths)
    rows = batch._replace(weights=None, firsts=None).rows(sources.repeat(lengths) + steps)
    if batch.firsts is None:
        return rows
    return rows._replace(firsts=np.where(steps == 0, BEGINS, FOLLOWS).astype(np.int8))


def _draw(family: Any, params: Any, X: Array, states: Array, rng: np.random.Generator) -> Array:
    """What a family's likelihood takes as given stays as it is."""
    if isinstance(family, Regression):
        is_response = np.arange(X.shape[1]) == family.target
        return family.complete(params, np.where(is_response, np.nan, X), states, rng)
    if isinstance(family, Multinomial):
        odds = np.maximum(params.probabilities[states], TINY) * ~np.isnan(X) + 1e-300
        totals = np.nansum(X, axis=1).astype(np.int64)
        return rng.multinomial(totals, odds / odds.sum(axis=1, keepdims=True))
    return family.sample(params, states, rng).reshape(X.shape)
