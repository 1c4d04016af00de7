"""Fitting a grid of candidates: a quick fit for each, then the search for the contenders.

Candidates share work. At each number of components a few scouts race fresh starts and splits of
the level below, and every other candidate starts from where the scouts ended.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby

import numpy as np

from latentia.data import threads
from latentia.data.rows import Rows
from latentia.engine import Array, Status
from latentia.models import fitting, policy
from latentia.models.search import Search
from latentia.models.single_run import Entrant, Result, conclude

_WORK_FOR_THREADS = 1e6  # operations per pass; below this the GIL leaves nothing to share


@dataclass(eq=False)
class Candidate:
    search: Search
    scout: bool
    outcome: fitting.Outcome | None = None
    score: float = np.inf
    effort: float = 0.0  # of its longest search

    @property
    def result(self) -> Result:
        assert self.outcome is not None
        return self.outcome.result

    @property
    def rank(self) -> tuple[bool, bool, int, float]:
        failed, degenerate, _ = self.result.rank
        return failed, self.result.fit.status is Status.DECREASED, degenerate, self.score


@dataclass(frozen=True)
class Grid:
    """`score` rates a candidate's result, smaller being better. `tick` marks each one done."""

    candidates: Sequence[Candidate]
    table: Rows
    score: Callable[[Candidate], float]
    n_threads: int | None
    tick: Callable[[], object]

    def survey(self) -> None:
        """Give every candidate a quick fit."""
        parent = None
        for k, group in groupby(sorted(self.candidates, key=_size), key=_size):
            level = list(group)
            scouts = [candidate for candidate in level if candidate.scout] or level[:1]
            self._each(
                partial(self._scout, parent if parent and _size(parent) == k - 1 else None), scouts
            )
            others = [candidate for candidate in level if candidate not in scouts]
            self._each(partial(self._follow, _posteriors(scouts)), others)
            parent = min(level, key=lambda candidate: candidate.rank)

    def decide(self) -> Candidate:
        """Search until the leader has had a long search, and its closest rivals a short one."""
        while True:
            ranking = sorted(self.candidates, key=lambda candidate: candidate.rank)
            efforts = zip(ranking, policy.EFFORTS, strict=False)
            due = {candidate: effort for candidate, effort in efforts if candidate.effort < effort}
            if not due:
                return ranking[0]
            plans = {
                c: (
                    effort,
                    _posteriors([other for other in ranking if _size(other) == _size(c)][:6]),
                )
                for c, effort in due.items()
            }
            self._each(partial(self._search, plans), list(due))

    def _each(self, work: Callable[[Candidate], None], candidates: list[Candidate]) -> None:
        rows = self.table.shape[0]
        heavy = any(rows * c.search.model.row_cost > _WORK_FOR_THREADS for c in candidates)
        threads.run(work, candidates, self.n_threads if heavy else 1, lambda _: self.tick())

    def _scout(self, parent: Candidate | None, candidate: Candidate) -> None:
        search = candidate.search
        stacks = [search.draw(policy.FEWEST_ENTRANTS if search.model.n_states > 1 else 1)]
        if parent is not None:
            moves = replace(parent.search, rng=search.rng).moves(parent.result)
            stacks.append(search.build(moves.extend, policy.FEWEST_ENTRANTS))
        self._quick(candidate, *stacks)

    def _follow(self, shares: Array, candidate: Candidate) -> None:
        self._quick(candidate, candidate.search.estimate(shares))

    def _quick(self, candidate: Candidate, *stacks: object) -> None:
        own = candidate.search
        tol = max(
            own.settings.tol, policy.QUICK_TOL, policy.QUICK_GAIN / own.starts.sample.table_rows
        )
        search = replace(own, settings=replace(own.settings, tol=tol))
        search.endings += search.race(*stacks, iterations=1, finalists=1)
        # Scores are compared, so each comes from all rows, with shrinkage only if it is needed.
        result, sample = search.best, search.starts.sample
        model, params = search.model, result.fit.params
        if not sample.whole or (model.plain and model.is_determined(params, sample.n_rows)):
            rows, start = sample.batch if sample.whole else self.table, Entrant(params)
            result = conclude(model, rows, sample.table_rows, start, search.settings)
        candidate.outcome = fitting.Outcome(result, len(search.endings), search.n_best)
        candidate.score = self.score(candidate)

    def _search(self, plans: dict[Candidate, tuple[float, Array]], candidate: Candidate) -> None:
        search, (candidate.effort, hints) = candidate.search, plans[candidate]
        search.endings.append(search.finish(Entrant(candidate.result.fit.params)))
        search.run(hints=search.estimate(hints), effort=candidate.effort)
        candidate.outcome = fitting.from_search(search, self.table)
        candidate.score = self.score(candidate)


def _size(candidate: Candidate) -> int:
    return candidate.search.model.k


def _posteriors(candidates: list[Candidate]) -> Array:
    return np.stack([c.search.posterior(c.result) for c in candidates])
