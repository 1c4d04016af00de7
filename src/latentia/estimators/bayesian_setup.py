"""A variational mixture's arguments, turned into priors, a model and its starts."""

from dataclasses import replace
from typing import Any

import numpy as np

from latentia.data.memory import InMemory
from latentia.engine import Array
from latentia.estimators import covariances, inputs
from latentia.estimators.setup import Setup
from latentia.estimators.training import Training
from latentia.families.dirichlet import FiniteWeights, StickWeights
from latentia.families.structures import Structure
from latentia.families.variational import NormalWishart, VariationalGaussian
from latentia.models import fitting, pilot
from latentia.models.pruning import PruningSearch
from latentia.models.search import Search
from latentia.models.starts import Starts
from latentia.models.variational import VariationalMixture


class BayesianSetup(Setup):
    model: VariationalMixture
    ordered = False

    def __init__(self, estimator: Any, training: Training) -> None:
        super().__init__(estimator, training)
        k, d, kind = (
            estimator.n_components,
            training.redundancy.n_columns,
            estimator.covariance_type,
        )
        structure = Structure.named(kind)
        training.require_room(k, "n_components")
        if len(training.batch.X) == 1:
            raise ValueError("A Gaussian cannot be fitted to 1 sample: X needs 2 rows or more.")
        means = scatter = None
        if estimator.mean_prior is not None:
            means = inputs.read_array(estimator.mean_prior, (d,), "mean_prior")
        if estimator.covariance_prior is not None:
            given = estimator.covariance_prior
            if kind == "full":
                given = inputs.read_array(given, (d, d), "covariance_prior")
            elif kind != "tied":
                given = inputs.read_array(given, (d,) * (kind == "diag"), "covariance_prior")[None]
            shared = "tied" if kind == "full" else kind
            scatter = covariances.from_public(given, shared, 1, d, "covariance_prior")
        dof = estimator.degrees_of_freedom_prior
        if dof is not None and not structure.diagonal and dof <= d - 1:
            raise ValueError(f"degrees_of_freedom_prior must be above {d - 1}, not {dof}.")
        prior = complete_prior(
            training, structure, k, means, estimator.mean_precision_prior, dof, scatter
        )
        family = VariationalGaussian(
            structure, training.columns, conjugate=prior, ridge=estimator.reg_covar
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

    def search(self, starts: Starts | None = None, seed: Any = None) -> Search:
        plain = super().search(starts, seed)
        return PruningSearch(plain.model, plain.starts, plain.settings, plain.rng)

    def run(self, init_labels: Any, previous: Any) -> fitting.Outcome:
        model = self.model
        if isinstance(model.mixing, StickWeights) and (init_labels is not None or previous):
            # Components that the user has placed keep their sticks.
            self.model = replace(model, mixing=replace(model.mixing, pinned=model.k))
        if previous is not None:
            previous = self.model.params(previous.counts, previous.components)
        return super().run(init_labels, previous)


def complete_prior(
    training: Training,
    structure: Structure,
    k: int,
    means: Array | None,
    mean_precision: Array | float | None,
    dof: Array | float | None,
    scatter: Array | None,
) -> NormalWishart:
    """The user's values, one for all components or one for each, and defaults for the rest."""
    kept = training.redundancy.kept
    d = len(kept)
    if scatter is None:
        sample = training.sample_for(k, 1)
        centre, within, between = pilot.measure(sample, training.columns, structure, k)
        if dof is None:
            dof = 1 if structure.diagonal else d
        rows = np.zeros(k) + dof
        scatter = np.multiply.outer(rows, within)
        default_precision = 1 / max(between, 1)
    else:
        centre, default_precision = _column_means(training), 1.0
        rows = np.zeros(k) + (d if dof is None else dof)
        scatter = covariances.narrow(scatter, training.redundancy)
    return NormalWishart(
        np.zeros((k, d)) + (centre if means is None else means[..., kept]),
        np.zeros(k) + (default_precision if mean_precision is None else mean_precision),
        rows,
        np.zeros((k, *scatter.shape[1:])) + scatter,
    )


def _column_means(training: Training) -> Array:
    centre = training.columns.centre

    def sums(batch: Any) -> tuple[Array, Array]:
        weights = batch.row_weights()
        return weights @ np.nan_to_num(batch.X - centre), weights @ ~np.isnan(batch.X)

    totals, counts = InMemory(training.batch, 20 * len(centre), n_threads=1).sum(sums)
    return centre + totals / counts
