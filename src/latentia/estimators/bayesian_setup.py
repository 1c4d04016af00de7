"""A variational mixture's arguments, turned into priors, a model and its starts."""

from dataclasses import replace
from typing import Any

from latentia.estimators import covariances, inputs
from latentia.estimators.conjugate import GivenPrior, complete_prior, require_dof
from latentia.estimators.prepared_data import Training
from latentia.estimators.setup import Setup
from latentia.families.dirichlet import FiniteWeights, StickWeights
from latentia.families.structures import Structure
from latentia.families.variational import VariationalGaussian
from latentia.models import fitting
from latentia.models.pruning import PruningSearch
from latentia.models.search import Search
from latentia.models.starts import Starts
from latentia.models.variational import VariationalMixture


class PruningSetup(Setup):
    def search(self, starts: Starts | None = None, seed: Any = None) -> Search:
        plain = super().search(starts, seed)
        if self.estimator.n_init != "auto":
            return plain
        return PruningSearch(plain.model, plain.starts, plain.settings, plain.rng, plain.override)


class BayesianSetup(PruningSetup):
    model: VariationalMixture
    ordered = False

    def __init__(self, estimator: Any, training: Training) -> None:
        super().__init__(estimator, training)
        k, kind = estimator.n_components, estimator.covariance_type
        d = training.redundancy.n_columns
        structure = Structure.named(kind)
        training.require_room(k, "n_components")
        self.require_memory(covariances.size(structure, len(training.redundancy.kept)))
        prior = complete_prior(training, structure, k, _given_prior(estimator, d))
        family = VariationalGaussian(
            structure,
            self.columns(k),
            conjugate=prior,
            ridge=estimator.reg_covar,
        )
        concentration = estimator.weight_concentration_prior or 1 / k
        mixing: FiniteWeights | StickWeights = FiniteWeights(concentration)
        if estimator.weight_concentration_prior_type == "dirichlet_process":
            mixing = StickWeights(
                concentration, 0 if training.classes is None else len(training.classes)
            )
        self.model = VariationalMixture(family, k, most_rows=training.most_rows, mixing=mixing)
        self.structure = structure.code

    def override(self, stack: Any) -> Any:
        return stack

    def only_start(self) -> None:
        return None

    def run(self, init_labels: Any, previous: Any) -> fitting.Outcome:
        model = self.model
        if isinstance(model.mixing, StickWeights) and (init_labels is not None or previous):
            # Components that the user has placed keep their sticks.
            self.model = replace(model, mixing=replace(model.mixing, pinned=model.k))
        if previous is not None:
            previous = self.model.params(previous.counts, previous.components)
        return super().run(init_labels, previous)


def _given_prior(estimator: Any, d: int) -> GivenPrior:
    kind = estimator.covariance_type
    means, scatter = estimator.mean_prior, estimator.covariance_prior
    if means is not None:
        means = inputs.read_array(means, (d,), "mean_prior")
    if scatter is not None:
        shape = {"spherical": (), "diag": (d,)}.get(kind, (d, d))
        scatter = inputs.read_array(scatter, shape, "covariance_prior")
        scatter = scatter.reshape(covariances.shape(kind, 1, d))
        scatter = covariances.from_public(scatter, kind, 1, d, "covariance_prior")
    if (dof := estimator.degrees_of_freedom_prior) is not None:
        require_dof(dof, kind, d, "degrees_of_freedom_prior")
    return GivenPrior(means, estimator.mean_precision_prior, dof, scatter)
