"""hmmlearn's interface: parameters are attributes that users may assign, and letters name them."""

import warnings
from abc import abstractmethod
from collections import deque
from dataclasses import replace
from numbers import Integral, Real
from typing import Any, ClassVar, NamedTuple

import numpy as np
from sklearn.exceptions import NotFittedError

from latentia.data.collinearity import Redundancy
from latentia.data.columns import Columns
from latentia.engine import Array
from latentia.estimators import inputs
from latentia.estimators.base import Interval, Options, StrOptions
from latentia.estimators.cells import Cells
from latentia.estimators.encoding import Encoding
from latentia.estimators.hmm.base import CHAIN_CONSTRAINTS
from latentia.estimators.hmm.methods import SequenceMethods
from latentia.estimators.hmm.setup import HMMSetup, read_probabilities
from latentia.estimators.prepared_data import Training
from latentia.families import Gaussian
from latentia.families.base import Parametric
from latentia.families.family import Block
from latentia.families.product import Product
from latentia.families.structures import Structure
from latentia.models.hmm import HMM, HMMParams

CLASSIC_CONSTRAINTS: dict[str, Any] = CHAIN_CONSTRAINTS | {
    "n_iter": [Interval(Integral, 0, None, closed="left")],
    "tol": [Real, None],
    "prior": [StrOptions({"auto"}), Options(Real, {0})],
    "verbose": ["verbose"],
    "params": [str, list, tuple, set],
    "init_params": [str, list, tuple, set],
    "implementation": [StrOptions({"log", "scaling"})],
}
_TOL_PER_ROW = 1e-9
_CHAIN = {"startprob_", "transmat_"}
_UNIFORM = _CHAIN | {"weights_"}  # if they are neither fitted nor assigned


class Monitor(NamedTuple):
    """How the winning start went. `history` has its objective after each iteration."""

    tol: float | None
    n_iter: int
    verbose: bool
    iter: int
    history: deque[float]
    converged: bool


class ClassicHMM(SequenceMethods):
    """One family over all columns. A subclass translates between it and the attributes."""

    covariance_type = "diag"
    verbose_interval = 1
    _limit_name = "n_iter"
    _letters: ClassVar[dict[str, str]] = {"startprob_": "s", "transmat_": "t"}
    _setup_kind: ClassVar[type[HMMSetup]] = HMMSetup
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
        history, converged = getattr(self, "history_", ()), getattr(self, "converged_", False)
        steps = deque(map(float, history))
        return Monitor(self.tol, self.n_iter, self.verbose, len(steps), steps, converged)

    @monitor_.setter
    def monitor_(self, _: Any) -> None:
        raise AttributeError("monitor_ only records a fit. Steer it with tol and n_iter.")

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
        """The family has no starting values yet, so that redundant columns can be left out."""
        names, kept = list(table.columns), self._kept()
        if lacking := sorted(self._fixed() - kept - _UNIFORM):
            letter = self._letters[lacking[0]]
            raise ValueError(
                f"params lacks {letter!r}, so {lacking[0]} is never fitted. Assign it, and take "
                f"{letter!r} out of init_params."
            )
        self._warn_of_overwriting(kept)
        before = getattr(self, "_names", None) or []
        if kept - _CHAIN and table.library is not None and set(before) & set(names):
            inputs.require_columns(before, names)
            names = before
        # Fixed values stay as they are, unless they come from a fit that left columns out.
        whole = (
            self._fixed() - _UNIFORM and not getattr(self, "_redundancy", Redundancy(0)).relations
        )
        given = self._assigned(kept, len(names)) if whole else {}
        family = self._family(given, self._fixed(), len(names))
        return Encoding([(family, names)], {}, {}, names, table.library)

    def _warn_of_overwriting(self, kept: set[str]) -> None:
        lost = [name for name in self._letters if name not in kept and not hasattr(self, "status_")]
        if lost := [name for name in lost if hasattr(self, name)]:
            letters = "".join(dict.fromkeys(map(self._letters.__getitem__, lost)))
            message = f"The fit overwrites {', '.join(lost)}, as init_params has {letters!r}."
            warnings.warn(message, stacklevel=2)

    def _setup(self, training: Training) -> HMMSetup:
        """Each candidate of a selection has a family of its own."""
        assert training.encoding is not None
        ((planned, names),) = training.encoding.blocks
        family = self._started(planned, training)
        encoding = replace(training.encoding, blocks=[(family, names)])
        setup = self._setup_kind(self, replace(training, encoding=encoding))
        if isinstance(family, Gaussian):
            sizes = self.n_components * family.per_component, training.batch.shape[1]
            setup.structure = Structure.named(self.covariance_type).simplest(*sizes)
        return setup

    def _started(self, planned: Any, training: Training) -> Parametric:
        """The family with the assigned values, over the columns that are fitted."""
        redundancy = training.redundancy
        given = self._narrowed(self._assigned(self._kept(), redundancy.n_columns), redundancy)
        return self._family(given, self._fixed(), len(redundancy.kept))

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
        self._check_arguments()
        k, d = self.n_components, self._assigned_width()
        given = self._assigned(set(self._letters), d)
        same = getattr(self, "n_features_in_", None) == d
        names = self._encoding.all_names if same else list(range(d))
        redundancy = self._redundancy if same else Redundancy(d)
        kept = [names[j] for j in redundancy.kept]
        block = Block(kept, Columns.unknown(len(kept)), np.zeros((0, len(kept))), [0] * len(kept))
        family = self._family(self._narrowed(given, redundancy), self._fixed(), len(kept))
        bound = family.bind(self._model.family.families[0].block if same else block)
        model = self._assemble(Product((bound,), k), *self._chain(given), np.inf)
        shares = self._params.weights if same and self._model.k == k else np.full(k, 1 / k)
        components = (family.bind(block).from_given(k),)  # assigned values have no floor
        params = HMMParams(shares, components, given["startprob_"], given["transmat_"])
        library = self._encoding.library if same else None
        self._lowest_score = self._lowest_score if same else None
        self._keep(model, params, Encoding([(family, names)], {}, {}, names, library), redundancy)

    def _narrowed(self, given: dict[str, Array], redundancy: Redundancy) -> dict[str, Array]:
        """The attributes without the columns that the fit left out."""
        narrowed = dict(given)
        for name in given.keys() & {"means_", "means_posterior_"}:
            narrowed[name] = given[name][..., redundancy.kept]
        for name in given.keys() & {"covars_", "scale_posterior_"}:
            spreads = given[name][..., redundancy.kept]
            diagonal = Structure.named(self.covariance_type).diagonal
            narrowed[name] = spreads if diagonal else spreads[..., redundancy.kept, :]
        return narrowed

    def _table(self, X: Array, decode: bool = True) -> Array:
        return X


def split_values(given: dict[str, Array], fixed: set[str], names: dict[str, str]) -> dict[str, Any]:
    """A family's `init` and `fixed`. `names` maps attributes to the family's parameters."""
    return {
        "init": {own: given[name] for name, own in names.items() if name in given.keys() - fixed},
        "fixed": {own: given[name] for name, own in names.items() if name in given.keys() & fixed},
    }
