"""From a table to its best fit: search on the sample, then finish on every row."""

from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from latentia.data import sampling
from latentia.data.batch import Batch
from latentia.data.rows import Rows, passes
from latentia.data.sampling import Sample
from latentia.engine import Status, trees
from latentia.models import policy
from latentia.models.protocols import Searchable
from latentia.models.search import Search
from latentia.models.sequence_search import starts_for
from latentia.models.single_run import Entrant, Result, Settings, climb, conclude

_MOST_SHARES = 1 << 22  # responsibilities, for one start on the largest sample


class Outcome(NamedTuple):
    result: Result
    n_starts: int = 1
    n_best: int = 1


def from_starts(
    model: Searchable, table: Rows, n_rows: float, stack: Any, settings: Settings
) -> Outcome:
    """Run each start to its end on every row, and keep the best."""
    entrants = [Entrant(trees.take(stack, index)) for index in range(len(stack[0]))]
    if len(entrants) == 1:
        return Outcome(conclude(model, table, n_rows, entrants[0], settings))
    model = model.for_rows(n_rows, table.total_weight)
    results = (climb(model, table, n_rows, entrant, settings) for entrant in entrants)
    best = next(results)
    endings = [best.fit.objective]
    for result in results:
        endings.append(result.fit.objective)
        best = min(best, result, key=lambda result: result.rank)
    top = best.fit.objective
    if model.plain and best.fit.status is Status.CONVERGED:
        best = conclude(model, table, n_rows, Entrant(best.fit.params, best.fit.history), settings)
    return Outcome(best, len(endings), sum(abs(end - top) <= model.margin(top) for end in endings))


def from_search(search: Search, table: Rows) -> Outcome:
    """The best of a finished search, on every row."""
    is_sampled, settled = not search.starts.sample.whole, not _needs_more_rows(search)
    while not settled:
        search, settled = _on_more_rows(search, table)
    best, sample = search.best, search.starts.sample
    if not sample.whole or (search.settings.exhaustive and not search.exhaustive):
        best = _climb(search, table, search.model.loosen(best.fit.params))
    elif not search.exhaustive:
        entrant = Entrant(best.fit.params, best.fit.history)
        best = conclude(search.model, sample.batch, sample.n_rows, entrant, search.settings)
        best = replace(best, memo=None)  # it is of the sample's rows
    if is_sampled:
        best = _with_missed_clusters(search, table, best)
    return Outcome(best, len(search.endings), search.n_best)


def _on_more_rows(search: Search, table: Rows) -> tuple[Search, bool]:
    """The search carried to a larger sample, and whether that is large enough."""
    model = search.model
    hints = [trees.take(model.loosen(result.fit.params), None) for result in search.results[:2]]
    sample = sampling.draw(table, int(policy.GROWTH * search.starts.sample.n_rows))
    larger, doubted = replace(search, starts=starts_for(sample, model)), None
    if not larger.exhaustive:  # the best fit may have been right, and only short of evidence
        larger.race(hints.pop(0))
        doubted = larger.best
        if larger.can_move(doubted) and doubted.is_sound and larger.is_conclusive():
            larger.endings = [
                end + doubted.fit.objective - search.best.fit.objective for end in search.endings
            ]
            return larger, True
    larger.run(hints=trees.join(hints) if hints else None)
    return larger, not _needs_more_rows(larger, doubted)


def _climb(search: Search, table: Rows, params: Any, iterations: int | None = None) -> Result:
    settings = search.settings
    if iterations is not None:
        settings = replace(settings, max_iter=min(iterations, settings.max_iter), callback=None)
    n_rows = search.starts.sample.table_rows
    return conclude(search.model, table, n_rows, Entrant(params), settings)


def _needs_more_rows(search: Search, doubted: Result | None = None) -> bool:
    sample = search.starts.sample
    size = min(policy.GROWTH * sample.n_rows, sample.table_rows)
    affordable = size * max(search.model.k, 16) <= _MOST_SHARES
    if sample.whole or not affordable or not search.can_move(search.best):
        return False
    return search.best is doubted or not search.is_conclusive()


def _with_missed_clusters(search: Search, table: Rows, best: Result) -> Result:
    """Offer components to the rows that are explained worst, while that gives a much better fit."""
    model, sample = search.model, search.starts.sample
    for _ in range(model.k - 1):
        params, n_threads = best.fit.params, search.settings.n_threads
        rows = search.can_move(best) and with_outliers(model, params, sample, table, n_threads)
        if not rows:
            break
        # The sample keeps these rows, or a component that has just found some would seem empty.
        # Sizes are judged as on the whole table, or a small cluster would look like a few rows.
        sample = sample._replace(batch=rows, n_rows=sample.table_rows)
        retry = replace(search, starts=starts_for(sample, model))
        retry.race(retry.build(retry.moves(best).rescue, policy.QUICK_ENTRANTS), finalists=1)
        trial = _climb(search, table, model.loosen(retry.best.fit.params), policy.SHORT_ROUND)
        if not trial.beats(best, model.chance(params, best.fit.objective)):
            break
        best = _climb(search, table, trial.fit.params)
    return best


def with_outliers(
    model: Searchable, params: Any, sample: Sample, table: Rows, n_threads: int | None
) -> Batch | None:
    """The sample with the table's worst rows at their own weights, if those are out of line."""
    data = passes(table, model.row_cost, n_threads)
    tail = sampling.concatenate(data.collect(partial(_worst, model, params)))
    tail = tail.rows(tail.row_weights() > 0)
    tail = tail.rows(np.sort(model.log_density(params, tail).argsort()[: policy.TAIL]))
    lows, usual = model.log_density(params, tail), model.log_density(params, sample.batch)
    # Under the model, the worst of n rows is about log(n) / log(100) as far down as the worst 1%.
    rare, median = np.quantile(usual, [0.01, 0.5])
    predicted = (median - rare) * np.log(sample.table_rows) / np.log(100)
    if median - lows.min() < policy.OUT_OF_LINE * predicted:
        return None
    return sampling.distinct(sampling.concatenate([sample.batch.rows(usual > lows.max()), tail]))


def _worst(model: Searchable, params: Any, chunk: Batch) -> Batch:
    densities = model.log_density(params, chunk)
    if chunk.weights is not None:
        densities[chunk.weights == 0] = np.inf
    return chunk.rows(
        np.sort(densities.argpartition(min(policy.TAIL, len(densities) - 1))[: policy.TAIL])
    )
