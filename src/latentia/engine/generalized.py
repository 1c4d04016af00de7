"""Methods that only have to raise a function which lies below the objective and touches it."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

from latentia.engine.calls import Passes, require
from latentia.engine.methods import EM
from latentia.engine.protocols import Method, Step


@dataclass(frozen=True)
class GeneralizedEM:
    """EM whose M-step is a cycle of steps that each raise Q (Meng and Rubin, 1993).

    Parameters
    ----------
    steps : sequence of ``step(stats, params) -> params``, optional
        By default the model's `conditional_steps`, or else its `m_step`.
    multicycle : bool
        Make an E-step before every step, and not only before the first.
    """

    steps: Sequence[Callable[[Any, Any], Any]] | None = None
    multicycle: bool = False

    def __call__(self, model: Any, data: Any, params: Any) -> Iterator[Step]:
        steps = self.steps or getattr(model, "conditional_steps", None)
        require(model, ("e_step",) if steps else ("e_step", "m_step"), "generalized EM")
        passes = Passes(model, data)
        while True:
            stats, objective = passes.expect(params)
            yield Step(params, objective, passes.count)
            for index, step in enumerate(steps or [model.m_step]):
                if self.multicycle and index > 0:
                    stats = passes.expect(params)[0]
                params = step(stats, params)


@dataclass(frozen=True)
class MM:
    """Minorize-maximize (Hunter and Lange, 2004), of which EM is one case.

    ``minorize(params, batch)`` returns the coefficients of a surrogate that touches the objective
    at `params` and is nowhere above it, and that objective. ``maximize(coefficients, params)``
    returns the surrogate's top. With ``surrogate(params, coefficients)``, its value, `method` may
    be one that needs no `maximize`. An EM model is taken as it is.
    """

    method: Method = EM()  # noqa: RUF009 (immutable)

    def __call__(self, model: Any, data: Any, params: Any) -> Iterator[Step]:
        if hasattr(model, "minorize") or not hasattr(model, "e_step"):
            climbs = "surrogate" if _needs_only_q(self.method) else "maximize"
            require(model, ("minorize", climbs), "MM")
            model = as_em(model)
        return self.method(model, data, params)


def as_em(model: Any) -> Any:
    """An MM model under EM's names, which the rest of the engine can then work on."""
    renamed = {"minorize": "e_step", "maximize": "m_step", "surrogate": "q"}
    kept = ("log_prior", "coordinates", "to_vector", "from_vector", "metric", "conditional_steps")
    names = {name: name for name in kept} | renamed
    return SimpleNamespace(
        **{new: getattr(model, old) for old, new in names.items() if hasattr(model, old)}
    )


def _needs_only_q(method: Method) -> bool:
    return getattr(method, "climbs_q", False)
