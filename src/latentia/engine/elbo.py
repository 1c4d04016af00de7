"""The proof of EM, as numbers.

For any distribution r over the hidden variables, the log-likelihood is a lower bound plus a gap:

    log-likelihood(params) = Q(params | r) + entropy(r) + KL(r, posterior at params)

The E-step takes the posterior for r, which closes the gap. The M-step raises Q, and with it the
bound. The gap that opens is never negative, so the likelihood rises by at least as much.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from latentia.engine.calls import expect, q_function, require, total
from latentia.engine.loop import Fit, fit
from latentia.engine.methods import EM
from latentia.engine.protocols import Array, Method


class LowerBound:
    """The bound that the E-step builds at `at`, as a function of the parameters.

    A model's `log_prior` counts as part of both the log-likelihood and Q. The entropy is the
    model's own if it has an `entropy` method. If not, it is taken to be what makes the bound touch.
    """

    def __init__(self, model: Any, data: Any, at: Any) -> None:
        require(model, ("e_step", "q"), "the lower bound")
        stats, self.log_likelihood = expect(model, data, at)
        self._q: Callable[[Any], float] = q_function(model, stats, at)
        self._constant = total(data, model.q_constant) if hasattr(model, "q_constant") else 0.0
        if hasattr(model, "entropy"):
            self.entropy = float(total(data, partial(model.entropy, at)))
        else:
            self.entropy = float(self.log_likelihood - self.q(at))

    def q(self, params: Any) -> float:
        return self._q(params) + self._constant

    def __call__(self, params: Any) -> float:
        return self.q(params) + self.entropy


@dataclass(frozen=True)
class Trace:
    """A fit with an entry for each iteration, which goes from ``params[i]`` to ``params[i + 1]``.

    Attributes
    ----------
    log_likelihood, q, entropy, bound
        After the E-step at ``params[i]``. The bound is Q plus the entropy, and touches.
    raised_q, raised_bound, gap
        After the M-step. The raised bound plus the gap, a Kullback-Leibler divergence, is the next
        log-likelihood.
    """

    fit: Fit[Any]
    params: list[Any]
    log_likelihood: Array
    q: Array
    entropy: Array
    bound: Array
    raised_q: Array
    raised_bound: Array
    gap: Array

    def __str__(self) -> str:
        names = ("log_likelihood", "q", "entropy", "bound", "raised_bound", "gap")
        lines = ["iteration" + "".join(f"{name:>16}" for name in names)]
        for number, row in enumerate(zip(*(getattr(self, name) for name in names), strict=True)):
            lines.append(f"{number + 1:>9}" + "".join(f"{value:>16.9g}" for value in row))
        return "\n".join(lines)


def trace(model: Any, data: Any, start: Any, *, method: Method = EM(), **options: Any) -> Trace:  # noqa: B008
    """Run `fit` with these `options`, and report each iteration's bound. The model needs a `q`."""
    require(model, ("e_step", "q"), "a trace")
    iterates, callback = [start], options.pop("callback", None)

    def record(number: int, step: Any) -> None:
        iterates.append(step.params)
        if callback is not None:
            callback(number, step)

    result, rows = fit(model, data, start, method=method, callback=record, **options), []
    bounds = ((params, LowerBound(model, data, params)) for params in iterates)
    for (old, bound), (new, following) in pairwise(bounds):
        before = bound.log_likelihood, bound.q(old), bound.entropy, bound(old)
        rows.append((*before, bound.q(new), bound(new), following.log_likelihood - bound(new)))
    return Trace(result, iterates, *np.reshape(rows, (-1, 7)).T)
