"""What was fitted and why, in plain words."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from latentia.estimators import summary
from latentia.families.structures import Structure
from latentia.plot.marginals import column_label
from latentia.plot.rows import Rows
from latentia.plot.view import View

_FAMILIES = {
    "gaussian": "Measurements (Gaussian)",
    "student_t": "Measurements with heavy tails (Student's t)",
    "gaussian_mixture": "Measurements (several Gaussians in each state)",
    "categorical": "Categories",
    "bernoulli": "Yes or no (Bernoulli)",
    "binomial": "Successes in trials (binomial)",
    "poisson": "Counts (Poisson)",
    "multinomial": "Counts that share a total (multinomial)",
    "exponential": "Waiting times (exponential)",
    "gamma": "Positive amounts (gamma)",
    "regression": "Linear regression",
    "k-means": "Measurements (k-means)",
}
_STATUSES = {"max_iter": "stopped early", "decreased": "failed"}
_CRITERIA = {
    "bic": "BIC, which rewards fit and charges for each parameter",
    "aic": "AIC, which rewards fit and charges lightly for each parameter",
    "icl": "ICL, which rewards fit and charges for each parameter and for overlap",
    "cv": "cross-validation, which scores each on rows that it has not seen",
}
_CLOSE = 6  # below this, a difference in BIC is not strong evidence (Kass and Raftery, 1995)
_MOST_CANDIDATES = 6
_MOST_WARNINGS = 30


def count(number: float, noun: str) -> str:
    return f"{number:,.0f} {noun}{'' if number == 1 else 's'}"


def percent(share: float) -> str:
    """Never 0% or 100% for a share that is not."""
    if 0 < share < 0.0005:
        return "<0.1%"
    return ">99.9%" if 0.9995 <= share < 1 - 1e-12 else f"{share:.1%}"


def number(value: float, unit: float) -> str:
    """A value to the place of the second digit of `unit`."""
    if not (math.isfinite(value) and 0 < unit < math.inf):
        return f"{value:.6g}"
    places = 1 - math.floor(math.log10(unit))
    if places > 7 or abs(value) >= 1e13:
        digits = math.floor(math.log10(max(abs(value), unit))) + places
        return f"{value:.{min(digits, 15)}e}"
    return f"{value:z,.{max(places, 0)}f}"


def headline(view: View, rows: Rows) -> str:
    model = {"mixture": "A mixture model", "kmeans": "k-means", "hmm": "A hidden Markov model"}
    return (
        f"{model[view.kind]} with {count(len(view.in_use), view.noun)} describes "
        f"{count(len(rows), 'row')} by {count(len(view.columns), 'column')}."
    )


def facts(view: View, rows: Rows) -> dict[str, str]:
    fitted = view.estimator
    found = {f"{view.noun}s".capitalize(): f"{len(view.in_use):,}", "Rows": f"{len(rows):,}"}
    if hasattr(fitted, "inertia_"):
        found["Inertia"] = number(fitted.inertia_, fitted.inertia_ / 1e4)
    if hasattr(fitted, "log_likelihood_"):
        found["Log-likelihood"] = f"{fitted.log_likelihood_:,.1f}"
        if view.variational:
            found["Evidence bound"] = f"{fitted.lower_bound_:,.1f}"
        else:
            bic = fitted._training_criterion("bic")
            found |= {"Parameters": f"{fitted.n_parameters_:,}", "BIC": f"{bic:,.1f}"}
    if hasattr(fitted, "status_"):
        found["Fit"] = _STATUSES.get(fitted.status_, str(fitted.status_))
    return found


def warnings(view: View, notes: Iterable[str]) -> list[str]:
    """A caller may pass the estimator's own warnings back, with the advice reworded."""
    own = [*getattr(view.estimator, "_notes", ()), getattr(view.estimator, "message_", "")]
    given = list(dict.fromkeys(map(str, notes)))
    known = {note.partition(". ")[0] for note in given}
    found = [note for note in own if note and note.partition(". ")[0] not in known] + given
    if len(found) > _MOST_WARNINGS:
        return [*found[:_MOST_WARNINGS], f"And {len(found) - _MOST_WARNINGS:,} more."]
    return found


def method(view: View, rows: Rows) -> list[str]:
    """Paragraphs on the model, its size, and the fit."""
    paragraphs = [_model(view) + _structure(view), _choice(view), _fit(view, rows)]
    return [" ".join(sentences) for sentences in paragraphs if sentences]


def candidates(view: View) -> dict[str, Any] | None:
    if (table := getattr(view.estimator, "selection_", None)) is None:
        return None
    usable = summary.distinct_candidates(table).filter(status="converged")[:, :3]
    return {
        "criterion": usable.columns[2].upper(),
        "structured": not table["covariance_type"].has_nulls(),
        "rows": usable[:_MOST_CANDIDATES].rows(),
    }


def families(view: View) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    for column in view.columns.values():
        found.setdefault(_FAMILIES.get(column.family, column.family), []).append(column.label)
    return found


def left_out(view: View, rows: Rows, given: Mapping[Any, str]) -> list[str]:
    redundant = {name: "adds nothing" for name in rows.names if name not in view.columns}
    reasons = {**redundant, **getattr(view.estimator, "left_out_", {}), **given}
    return [f"{column_label(name)} ({why})" for name, why in reasons.items()]


def _model(view: View) -> list[str]:
    if view.kind == "kmeans":
        return [
            "Each row belongs to the cluster with the nearest centre.",
            "Distances are in the columns' own units, so columns with large numbers count most.",
        ]
    if view.kind == "hmm":
        return [
            "The rows are steps in time, and each comes from a state that is not observed.",
            "The state at one step depends only on the state at the step before.",
        ]
    sentences = [
        "Each row is taken to come from one hidden group, called a component.",
        "The fit finds each component's size and typical values, and how likely each row is to "
        "belong to it.",
    ]
    if view.noise:
        sentences.append(f"A further {percent(view.noise)} of rows are noise, which fits no group.")
    return sentences


def _structure(view: View) -> list[str]:
    blocks = [block[1] for block in getattr(view.estimator, "blocks_", ())] or [view.estimator]
    kinds = {getattr(block, "covariance_type", None) for block in blocks} - {None}
    measured = sum(column.bells is not None for column in view.columns.values())
    if len(kinds) != 1 or not measured or view.k == 1:
        return []
    kind = str(kinds.pop())
    volume, shape, orientation = Structure.named(Structure.named(kind).simplest(view.k, measured))
    aspects = {"spread": volume, "shape": shape, "orientation": orientation}
    parts = [
        f"{verb} {' and '.join(names)}".replace(" and ", ", ", len(names) - 2)
        for letter, verb in (("E", "share their"), ("V", "differ in"))
        if (names := [name for name, own in aspects.items() if own == letter])
    ]
    sentences = [f"In the measurements, the {view.noun}s {', and '.join(parts)} ({kind})."]
    if orientation == "I" and measured > 1:
        sentences.append(f"Within a {view.noun}, the measurements are taken to be uncorrelated.")
    return sentences


def _choice(view: View) -> list[str]:
    table = getattr(view.estimator, "selection_", None)
    if table is None:
        if view.variational:
            return [
                f"Up to {count(view.k, view.noun)} were allowed. The fit empties those that the "
                f"data do not need, and uses {len(view.in_use)}."
            ]
        return [
            f"The number of {view.noun}s, {view.k}, was set in advance, not chosen by the data."
        ]
    table = summary.distinct_candidates(table)
    criterion, sizes = table.columns[2], table["n_components"]
    tried = count(sizes.max(), view.noun)
    tried = tried if sizes.min() == sizes.max() else f"{sizes.min()} to {tried}"
    sentences = [
        f"It is the best of {count(len(table), 'candidate')} with {tried}, "
        f"by {_CRITERIA.get(criterion, criterion)}."
    ]
    usable = table.filter(status="converged")
    rivals = usable.filter(usable["n_components"] != view.k)
    if len(rivals) and table["status"][0] == "converged":
        gap = rivals[criterion][0] - table[criterion][0]
        verdict = ", so the choice is close" if gap < _CLOSE else ""
        sentences.append(
            f"The best of another size has {count(rivals['n_components'][0], view.noun)} "
            f"and scores {gap:,.1f} worse{verdict}."
        )
    if failed := len(table) - len(usable):
        sentences.append(f"{count(failed, 'candidate')} could not be fitted soundly.")
    return sentences


def _fit(view: View, rows: Rows) -> list[str]:
    fitted, sentences = view.estimator, []
    if getattr(fitted, "n_starts_", 1) > 1:
        sentences.append(
            f"The fit was tried from {fitted.n_starts_:,} starting points, and this best result "
            f"was reached from {fitted.n_best_starts_:,} of them."
        )
        if fitted.n_best_starts_ == 1:
            sentences.append("So a better one may exist, which another seed could find.")
    if getattr(fitted, "converged_", False):
        sentences.append(f"It converged after {count(fitted.n_iter_, 'iteration')}.")
    if view.kind != "kmeans" and not view.variational and hasattr(fitted, "status_"):
        sentences.append(f"The estimate is the {summary.estimate(fitted)}.")
    if rows.sequences is not None:
        sentences.append(f"The rows form {count(len(rows.sequences.lengths), 'sequence')}.")
    if rows.batch.labels is not None:
        known = int(np.count_nonzero(rows.batch.labels >= 0))
        sentences.append(f"The class of {count(known, 'row')} was known, and guided the fit.")
    if rows.batch.weights is not None:
        sentences.append(f"Rows count by their weights, {rows.batch.total_weight:,.6g} in all.")
    if (trained := len(getattr(fitted, "labels_", rows))) != len(rows):
        sentences.append(
            f"The model and its scores come from another table, of {count(trained, 'row')}."
        )
    return sentences
