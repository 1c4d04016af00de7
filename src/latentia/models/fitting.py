"""From a table to its best fit: search on the sample, then finish on every row."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from latentia.data import sampling
from latentia.data.batch import Batch
from latentia.data.memory import InMemory
from latentia.engine import trees
from latentia.models.climbing import Entrant, Result, Settings, climb
from latentia.models.protocols import Searchable
from latentia.models.search import Search
from latentia.models.starts import Starts

_CLOSE = 3.0  # standard errors; a maximum this close to the sample's best may win on all rows
_TAIL = 256  # worst-explained rows that join the sample when looking for a missed cluster


class Outcome(NamedTuple):
    result: Result
    n_starts: int = 1
    n_best: int = 1


def from_starts(
    model: Searchable, table: Batch, n_rows: float, stack: Any, settings: Settings
) -> Outcome:
    """Run each start to its end on every row, and keep the best."""
    results = (
        climb(model, table, n_rows, Entrant(trees.take(stack, index)), settings)
        for index in range(len(stack[0]))
    )
    best = next(results)
    endings = [best.fit.objective]
    for result in results:
        endings.append(result.fit.objective)
        best = min(best, result, key=lambda result: result.rank)
    top = best.fit.objective
    return Outcome(best, len(endings), sum(abs(end - top) <= model.margin(top) for end in endings))


def from_search(search: Search, table: Batch) -> Outcome:
    """The best of a finished search, on every row."""
    best = search.best
    if not search.starts.sample.whole:
        best = _finish(search, table)
        for _ in range(search.model.k - 1):
            challenger = _challenge(search, table, best)
            if challenger is None or not challenger.beats(best, search.margin(best.fit.objective)):
                break
            best = challenger
    return Outcome(best, len(search.endings), search.n_best)


def _climb(search: Search, table: Batch, params: Any, iterations: int | None = None) -> Result:
    settings = search.settings
    if iterations is not None:
        settings = replace(settings, max_iter=min(iterations, settings.max_iter), callback=None)
    return climb(search.model, table, search.starts.sample.table_rows, Entrant(params), settings)


def _finish(search: Search, table: Batch) -> Result:
    """Let all rows choose among the maxima that the sample cannot tell apart."""
    model, best, rows = search.model, search.best, search.batch
    densities = model.log_density(best.fit.params, rows)
    contenders = [best]
    for other in search.results[1:4]:
        gaps = (densities - model.log_density(other.fit.params, rows)) * rows.row_weights()
        if other.rank[:2] == best.rank[:2] and gaps.sum() < _CLOSE * np.sqrt(gaps @ gaps):
            contenders.append(other)
    if len(contenders) > 1:
        trials = [_climb(search, table, result.fit.params, 4) for result in contenders]
        best = min(trials, key=lambda result: result.rank)
    return _climb(search, table, best.fit.params)


def _challenge(search: Search, table: Batch, best: Result) -> Result | None:
    """Look for a component that the sample missed, among the rows that `best` explains worst."""
    if not search.can_move(best):
        return None
    model, params, sample = search.model, best.fit.params, search.starts.sample

    def worst(chunk: Batch) -> tuple[Any, ...]:
        densities = model.log_density(params, chunk)
        if chunk.weights is not None:
            densities[chunk.weights == 0] = np.inf
        rows = densities.argpartition(min(_TAIL, len(densities) - 1))[:_TAIL]
        return ([chunk.rows(rows)],)  # lists add by joining

    pool = sampling.concatenate(
        InMemory(table, model.row_cost, search.settings.n_threads).sum(worst)[0]
    )
    pool = pool.rows(pool.row_weights() > 0)
    densities = model.log_density(params, pool)
    tail = densities.argsort()[:_TAIL]
    rest = sample.batch.rows(model.log_density(params, sample.batch) > densities[tail[-1]])
    rows = sampling.distinct(sampling.concatenate([rest, pool.rows(tail)]))
    # Sizes are judged as on the whole table, or a small cluster would look like a few rows.
    enriched = sample._replace(batch=rows, n_rows=sample.table_rows)
    retry = Search(model, Starts(enriched, model), search.settings, search.rng, search.override)
    retry.finish(Entrant(params))
    incumbent = retry.best
    retry.race(retry.build(retry.moves(incumbent).rescue, 8), finalists=1)
    return None if retry.best is incumbent else _climb(search, table, retry.best.fit.params)
