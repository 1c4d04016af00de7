"""What the variational HMMs share: priors and posteriors are attributes, and means follow them."""

from abc import abstractmethod
from dataclasses import replace
from typing import Any

import numpy as np

from latentia.data.collinearity import Redundancy
from latentia.data.rows import passes
from latentia.engine import Array
from latentia.estimators import inputs
from latentia.estimators.bayesian_setup import PruningSetup
from latentia.estimators.conjugate import weighed
from latentia.estimators.hmm.hmmlearn import ClassicHMM
from latentia.estimators.hmm.setup import HMMSetup, read_weight
from latentia.estimators.prepared_data import Training
from latentia.families import dirichlet
from latentia.families.product import Product
from latentia.families.simplex import Chances
from latentia.models import criteria
from latentia.models.fitting import Outcome
from latentia.models.variational_hmm import VariationalHMM

_CERTAIN = 1e9  # observations behind probabilities that are assigned without a posterior


class PosteriorMean:
    """The mean of a Dirichlet posterior. Assigning it moves the posterior, and keeps its weight."""

    def __set_name__(self, owner: type, name: str) -> None:
        self.posterior = f"{name}posterior_"

    def __get__(self, estimator: Any, owner: type | None = None) -> Any:
        if estimator is None:
            return self
        return derived(dirichlet.mean(np.asarray(getattr(estimator, self.posterior), float)))

    def __set__(self, estimator: Any, values: Any) -> None:
        values = np.asarray(values, float)
        if np.abs(values.sum(axis=-1) - 1).max() > 1e-5:
            raise ValueError(f"Probabilities must sum to 1. Counts go in {self.posterior}.")
        old = np.asarray(getattr(estimator, self.posterior, ()))
        totals = old.sum(axis=-1, keepdims=True) if old.shape == values.shape else _CERTAIN
        setattr(estimator, self.posterior, values * totals)


def derived(values: Array) -> Array:
    """Read-only, as an edit in place would not reach the posterior."""
    values.flags.writeable = False
    return values


class VariationalSetup(PruningSetup, HMMSetup):
    def __init__(self, estimator: Any, training: Training) -> None:
        super().__init__(estimator, training)
        model: Any = self.model
        self.model = replace(model, n_rows=training.sample.table_rows)

    @property
    def is_automatic(self) -> bool:
        return False  # each parameter has its own prior

    def _bounded(self) -> None:
        """The evidence bound is finite under any prior."""


class PosteriorMethods(ClassicHMM):
    """The fit has a `VariationalHMM`, and all other methods have its predictive model."""

    _setup_kind = VariationalSetup
    startprob_: Any = PosteriorMean()
    transmat_: Any = PosteriorMean()

    @property
    def partial_fit(self) -> Any:
        raise AttributeError("A variational HMM has no partial_fit.")

    @abstractmethod
    def _beliefs(self, family: Any, params: Any, redundancy: Redundancy) -> dict[str, Any]:
        """The attributes for the family's prior and posterior."""

    def _describe(self, notes: bool) -> str:
        lines = [super()._describe(notes)]
        if hasattr(self, "lower_bound_"):
            lines.append(f"Evidence lower bound: {self.lower_bound_:.3f}")
            if self._empty:
                lines.append(f"Empty states: {inputs.listing(list(map(str, self._empty)))}")
        return "\n".join(lines)

    def _prepare(
        self, X: Any, sample_weight: Any, labels: Any, sums: bool, **layout: Any
    ) -> Training:
        return weighed(super()._prepare(X, sample_weight, labels, sums, **layout))

    def _prior_of(self, name: str, kept: bool) -> Any:
        """The argument; but where a fit starts from the attributes, the attribute."""
        argument = getattr(self, f"{name}_prior")
        return getattr(self, f"{name}_prior_", argument) if kept else argument

    def _dirichlet(self, name: str, shape: tuple[int, ...], kept: bool) -> Chances:
        prior, fixed = self._prior_of(name, kept), f"{name}_" in self._fixed()
        prior = read_weight(1 / shape[-1] if prior is None else prior, shape, f"{name}_prior")
        given = prior if fixed else None
        if kept:
            given = read_weight(getattr(self, f"{name}_posterior_"), shape, f"{name}_posterior_")
            prior, given = prior * (given > 0), given * (prior > 0)
        if not prior.any(axis=-1).all():
            raise ValueError(f"{name}_prior and {name}_posterior_ must allow some outcome.")
        return dirichlet.DirichletChances(shape, given, fixed, pseudo_counts=prior)

    def _chain(self, given: dict[str, Array]) -> tuple[Chances, Chances]:
        k = self.n_components
        return (
            self._dirichlet("startprob", (k,), "startprob_" in given),
            self._dirichlet("transmat", (k, k), "transmat_" in given),
        )

    def _assemble(
        self, family: Product, start: Chances, transitions: Chances, most_rows: float
    ) -> VariationalHMM:
        return VariationalHMM(family, self.n_components, start, transitions, most_rows)

    def _record(self, model: Any, outcome: Outcome, training: Training) -> None:
        fit, params = outcome.result.fit, outcome.result.fit.params
        if not np.isfinite(fit.objective):
            return super()._record(model, outcome, training)  # which explains, and raises
        beliefs = self._beliefs(model.family.families[0], params.components[0], training.redundancy)
        beliefs |= {
            "startprob_prior_": model.start.pseudo_counts,
            "startprob_posterior_": params.start,
            "transmat_prior_": model.transitions.pseudo_counts,
            "transmat_posterior_": params.transitions,
        }
        for name, values in beliefs.items():
            setattr(self, name, values.copy())
        predictive, means = model.predictive(params)
        result = replace(outcome.result, fit=replace(fit, params=means))
        super()._record(predictive, outcome._replace(result=result), training)
        data = passes(training.batch, model.row_cost, self.n_threads)
        self.log_likelihood_ = criteria.log_likelihood(predictive, means, data)
        self._record_criterion(predictive, means, data)
        self.lower_bound_, self.lower_bounds_ = fit.objective, list(fit.history)
        self._empty = np.flatnonzero(~model.in_use(params)).tolist()
        self.n_active_components_ = model.k - len(self._empty)
        return None

    def _emissions(self, params: Any, redundancy: Redundancy) -> dict[str, Array]:
        return {}  # they follow from the posterior

    def _rebuild(self) -> None:
        super()._rebuild()
        variational: Any = self._model
        model, params = variational.predictive(self._params)
        self._keep(model, params, self._encoding, self._redundancy)
