"""Standard errors and intervals, in the shapes and under the names of the fitted attributes."""

from collections.abc import Iterator, Mapping
from copy import deepcopy
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.special import expit, logit, ndtri

from latentia.engine import Array, trees
from latentia.engine.errors import check_level, lacking_errors
from latentia.estimators import summary
from latentia.estimators.inputs import listing
from latentia.estimators.uncertainty.attributes import POSITIVE, PROBABILITY, Leaf
from latentia.models.observed_information import Spread

if TYPE_CHECKING:
    import polars as pl

BOUNDARY, UNDETERMINED, FIXED = "on the boundary", "not determined", "fixed"
_MOST_LINES = 200


class ByAttribute(Mapping[str, Any]):
    """Values that are reached as ``.means_``, ``.means``, ``["means_"]`` or ``["means"]``."""

    def __init__(self, values: dict[str, Any]) -> None:
        self._values = values

    def __getitem__(self, name: str) -> Any:
        return self._values[str(name).removesuffix("_")]

    def __getattr__(self, name: str) -> Any:
        known = vars(self).get("_values", {})
        if name.removesuffix("_") not in known:
            raise AttributeError(f"There is no {name!r} here, only {', '.join(known)}.")
        return self[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    def __repr__(self) -> str:
        return repr(self._values)


class StandardErrors(ByAttribute):
    """An error is 0 for a fixed value, NaN on the boundary, and infinite if undetermined.

    Attributes
    ----------
    estimates
        The fitted values, reached in the same ways as their errors.
    names : list of str
        The distinct parameters, in the order of `table` and `covariance`.
    boundary, undetermined : list of str
        Those that have no standard error, for either reason.
    passes : int
        The passes over the data that the observed information took.
    """

    source = "the observed information"

    def __init__(self, estimates: dict[str, Any], leaves: list[Leaf], spread: Spread) -> None:
        self._like, self._spread, self.passes = deepcopy(estimates), spread, spread.passes
        self._centre, errors = trees.flatten(estimates), spread.errors
        super().__init__(trees.arrange(errors.copy(), self._like))
        self.estimates = self._arranged(self._centre.copy())
        self._kinds = np.concatenate([leaf.kinds() for leaf in leaves])
        structural = (self._centre == 0) & (errors == 0)
        self._rows = np.flatnonzero(np.concatenate([leaf.shown() for leaf in leaves]) & ~structural)
        firsts = np.cumsum([0, *(np.prod(leaf.shape, dtype=int) for leaf in leaves)])
        owners = firsts.searchsorted(self._rows, side="right") - 1
        pairs = zip(owners, self._rows, strict=True)
        self.names = [leaves[owner].label(row - firsts[owner]) for owner, row in pairs]
        own = errors[self._rows]
        reasons = [np.isnan(own), np.isinf(own), own == 0]
        self._remarks = np.select(reasons, [BOUNDARY, UNDETERMINED, FIXED], "").tolist()
        self.boundary, self.undetermined = self._with(BOUNDARY), self._with(UNDETERMINED)

    @property
    def covariance(self) -> Array:
        """Of the parameters in `names`; NaN for those that have no standard error."""
        errors, varying, root, _ = self._spread
        own, moves = np.zeros((len(self._rows), root.shape[1])), np.isin(self._rows, varying)
        own[moves] = root[varying.searchsorted(self._rows[moves])]
        lacking, covariance = ~np.isfinite(errors[self._rows]), own @ own.T
        covariance[lacking] = covariance[:, lacking] = np.nan
        return covariance

    @property
    def notes(self) -> list[str]:
        """A sentence for each kind of estimate that has no standard error."""
        kinds = self.boundary, self.undetermined
        return lacking_errors(*(summary.printable(listing(names)) for names in kinds))

    def intervals(self, level: float = 0.95) -> tuple[ByAttribute, ByAttribute]:
        """Lower and upper limits, which stay within each parameter's range."""
        lower, upper = self._checked_limits(level)
        return self._arranged(lower), self._arranged(upper)

    def table(self, level: float = 0.95) -> "pl.DataFrame":
        """A row for each parameter: its estimate, error, interval, and why it may have none."""
        import polars as pl

        headings = ("estimate", "standard_error", "lower", "upper")
        figures = dict(zip(headings, self._figures(level), strict=True))
        return pl.DataFrame({"parameter": self.names, **figures, "note": self._remarks})

    def __repr__(self) -> str:
        rows = [["parameter", "estimate", "error", "95% from", "to"]]
        figures, kinds = self._figures(0.95).T, self._kinds[self._rows]
        for at, name in enumerate(self.names[:_MOST_LINES]):
            if remark := self._remarks[at]:
                value = figures[at, 0].round(6) if kinds[at] == PROBABILITY else figures[at, 0]
                cells = [f"{value:.4g}", remark, "", ""]
            else:
                cells = _to_one_place(*figures[at])
            rows.append([summary.printable(name), *cells])
        lines = [f"Standard errors, from {self.source}:", *summary.table(rows)]
        if (more := len(self.names) - _MOST_LINES) > 0:
            lines.append(f"... and {more:,} more, which table() has.")
        return "\n".join(lines + self.notes)

    def _with(self, remark: str) -> list[str]:
        return [name for name, own in zip(self.names, self._remarks, strict=True) if own == remark]

    def _arranged(self, vector: Array) -> ByAttribute:
        return ByAttribute(trees.arrange(vector, self._like))

    def _figures(self, level: float) -> Array:
        columns = [self._centre, self._spread.errors, *self._checked_limits(level)]
        return np.array(columns)[:, self._rows]

    def _checked_limits(self, level: float) -> Array:
        check_level(level)
        return np.where(self._spread.errors == 0, self._centre, self._limits(level))

    def _limits(self, level: float) -> Array:
        """Wald limits: for the logarithm of what is positive, and the log-odds of a probability."""
        centre, reach = (
            self._centre,
            ndtri((1 + level) / 2) * np.outer([-1, 1], self._spread.errors),
        )
        with np.errstate(all="ignore"):
            by_log = centre * np.exp(reach / centre)
            by_odds = expit(logit(centre) + reach / (centre * (1 - centre)))
        ranges = [self._kinds == POSITIVE, self._kinds == PROBABILITY]
        return np.select(ranges, [by_log, by_odds], centre + reach)


def _to_one_place(estimate: float, error: float, lower: float, upper: float) -> list[str]:
    """Three digits of the error, and the others to the same place."""
    form = f".{summary.places(error)}f" if 1e-6 < error < 1e9 else ".6g"
    return [format(x, form if abs(x) < 1e12 else ".6g") for x in (estimate, error, lower, upper)]
