"""Several starts, of which the best wins."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from latentia.engine.loop import Fit, Status, fit
from latentia.engine.protocols import Model, P


def restart(
    model: Model[P, Any],
    data: Any,
    starts: Iterable[P] | Callable[[np.random.Generator], P],
    *,
    n_starts: int = 10,
    random_state: int | np.random.Generator | None = 0,
    **options: Any,
) -> list[Fit[P]]:
    """Fit from each start, and return the fits with the best first.

    `starts` lists them, or is a function that draws one, which is called `n_starts` times.
    `options` go to `fit`. A start that fails numerically comes last as ``degenerate``, and the
    others go on. Any other error is raised.
    """
    if callable(starts):
        rng = np.random.default_rng(random_state)
        starts = [starts(rng) for _ in range(n_starts)]
    fits = []
    for start in starts:
        try:
            with np.errstate(all="ignore"):  # a numerical failure shows in the objective
                fits.append(fit(model, data, start, **options))
        except (ArithmeticError, np.linalg.LinAlgError):
            fits.append(Fit(start, np.nan, np.zeros(0), Status.DEGENERATE, 0))
    if not fits:
        raise ValueError("restart needs at least one start.")
    return sorted(fits, key=_rank)


def _rank(result: Fit[Any]) -> tuple[int, float]:
    if result.status is Status.DEGENERATE:
        return 2, 0.0
    return int(result.status is Status.DECREASED), -result.objective
