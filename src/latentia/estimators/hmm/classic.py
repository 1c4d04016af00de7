"""hmmlearn's interface: parameters are attributes that users may assign, and letters name them."""

from abc import abstractmethod
from collections import deque
from numbers import Integral, Real
from typing import Any, ClassVar, NamedTuple

import numpy as np
from sklearn.exceptions import NotFittedError
from sklearn.utils._param_validation import Interval, StrOptions

from latentia.data.columns import Columns
from latentia.data.redundancy import Redundancy
from latentia.engine import Array
from latentia.estimators.cells import Cells
from latentia.estimators.encoding import Encoding
from latentia.estimators.hmm.base import CHAIN_CONSTRAINTS
from latentia.estimators.hmm.methods import SequenceMethods
from latentia.estimators.hmm.setup import read_probabilities
from latentia.families.base import Parametric
from latentia.families.family import Block
from latentia.families.product import Product
from latentia.models.hmm import HMM, HMMParams

CLASSIC_CONSTRAINTS: dict[str, Any] = CHAIN_CONSTRAINTS | {
    "n_iter": [Interval(Integral, 0, None, closed="left")],
    "tol": [Real, None],
    "verbose": ["verbose"],
    "params": [str, list, tuple, set],
    "init_params": [str, list, tuple, set],
    "implementation": [StrOptions({"log", "scaling"})],
}
_TOL_PER_ROW = 1e-9
_CHAIN = {"startprob_", "transmat_"}


class Monitor(NamedTuple):
    """How the winning start went. `history` has its objective after each iteration."""

    tol: float | None
    n_iter: int
    iter: int
    history: deque[float]
    converged: bool


class ClassicHMM(SequenceMethods):
    """One family over all columns. A subclass translates between it and the attributes."""

    covariance_type = "diag"
    verbose_interval = 1
    _limit_name = "n_iter"
    _letters: ClassVar[dict[str, str]] = {"startprob_": "s", "transmat_": "t"}
    _sized_by: ClassVar[str]  # the attribute whose last axis runs over the columns

    @abstractmethod
    def _read_emission(self, name: str, values: Any, d: int) -> Array:
        """An attribute's checked values, in the family's shape."""

    @abstractmethod
    def _family(self, given: dict[str, Array], fixed: set[str], d: int) -> Parametric:
        """The family that starts from the `given` attributes, and keeps the `fixed` ones."""

    @abstractmethod
    def _emissions(self, params: Any, redundancy: Redundancy) -> dict[str, Array]:
        """The attributes for the family's parameters."""

    @property
    def n_features(self) -> Any:
        """The number of columns."""
        return self._assigned_width()

    @n_features.setter
    def n_features(self, _: int) -> None:
        """Scripts for hmmlearn set it, but the parameters' shapes say it all."""

    @property
    def monitor_(self) -> Monitor:
        history = deque(self.history_.tolist())
        return Monitor(self.tol, self.n_iter, self.n_iter_, history, self.converged_)

    def _given(self) -> dict[str, Array]:
        return self._assigned(self._kept() & _CHAIN, 0)

    def _kept(self) -> set[str]:
        """The attributes that a fit starts from."""
        letters = self._letters.items()
        return {n for n, letter in letters if letter not in self.init_params and hasattr(self, n)}

    def _fixed(self) -> set[str]:
        return {name for name, letter in self._letters.items() if letter not in self.params}

    def _limits(self, total_weight: float) -> tuple[float, int]:
        return _TOL_PER_ROW if self.tol is None else max(self.tol, 0) / total_weight, self.n_iter

    def _assigned(self, names: set[str], d: int) -> dict[str, Array]:
        k = self.n_components
        shapes = {"startprob_": (k,), "transmat_": (k, k)}
        return {
            name: read_probabilities(getattr(self, name), shapes[name], name)
            if name in shapes
            else self._read_emission(name, getattr(self, name), d)
            for name in names
        }

    def _assigned_width(self) -> int:
        shape = np.shape(getattr(self, self._sized_by))
        if len(shape) < 2:
            raise ValueError(f"{self._sized_by} must have one row for each state.")
        return shape[-1]

    def _plan(self, table: Cells, sample_weight: Any) -> Encoding:
        names, kept = list(table.columns), self._kept()
        if lacking := sorted(self._fixed() - kept - _CHAIN):
            letter = self._letters[lacking[0]]
            raise ValueError(
                f"params lacks {letter!r}, so {lacking[0]} is never fitted. Assign it, and take "
                f"{letter!r} out of init_params."
            )
        family = self._family(self._assigned(kept, len(names)), self._fixed(), len(names))
        return Encoding([(family, names)], {}, {}, names, table.library)

    def _show(self, model: Any, params: Any) -> None:
        super()._show(model, params)
        for name, values in self._emissions(params.components[0], self._redundancy).items():
            setattr(self, name, values.copy())
        self._published = [np.array(getattr(self, name)) for name in self._letters]

    def _fitted(self) -> tuple[HMM, HMMParams]:
        """The model behind the attributes, which users may have assigned or edited."""
        if lacking := [name for name in self._letters if not hasattr(self, name)]:
            raise NotFittedError(
                f"This {type(self).__name__} is not fitted yet. Call fit, or assign "
                f"{', '.join(lacking)}."
            )
        current = [getattr(self, name) for name in self._letters]
        if not (hasattr(self, "_published") and all(map(np.array_equal, current, self._published))):
            self._rebuild()
            self._published = list(map(np.array, current))
        return self._model, self._params

    def _rebuild(self) -> None:
        self._validate_params()
        k, d = self.n_components, self._assigned_width()
        given = self._assigned(set(self._letters), d)
        same = getattr(self, "n_features_in_", None) == d
        names = self._encoding.all_names if same else list(range(d))
        redundancy = self._redundancy if same else Redundancy(d)
        kept = [names[j] for j in redundancy.kept]
        unmeasured = Columns(*np.array([[0.0], [1], [0], [0]]).repeat(len(kept), axis=1))
        block = Block(kept, unmeasured, np.zeros((0, len(kept))), [0] * len(kept))
        family = self._family(self._narrowed(given, redundancy), self._fixed(), len(kept))
        bound = family.bind(self._model.family.families[0].block if same else block)
        model = self._assemble(Product((bound,), k), *self._chain(given), np.inf)
        shares = self._params.weights if same and self._model.k == k else np.full(k, 1 / k)
        params = HMMParams(shares, (bound.from_given(k),), given["startprob_"], given["transmat_"])
        library = self._encoding.library if same else None
        self._keep(model, params, Encoding([(family, names)], {}, {}, names, library), redundancy)

    def _narrowed(self, given: dict[str, Array], redundancy: Redundancy) -> dict[str, Array]:
        """The attributes without the columns that the fit left out."""
        return given

    def _table(self, X: Array, decode: bool = True) -> Array:
        return X


def split_values(given: dict[str, Array], fixed: set[str], names: dict[str, str]) -> dict[str, Any]:
    """A family's `init` and `fixed`. `names` maps attributes to the family's parameters."""
    return {
        "init": {own: given[name] for name, own in names.items() if name in given.keys() - fixed},
        "fixed": {own: given[name] for name, own in names.items() if name in given.keys() & fixed},
    }
