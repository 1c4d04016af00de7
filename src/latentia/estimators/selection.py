"""Choosing the number of components and the covariance structure."""

import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from copy import copy
from dataclasses import replace
from functools import partial
from itertools import count, islice
from numbers import Integral
from typing import Any, TypeVar

import numpy as np
import polars as pl
from sklearn.base import clone

from latentia.data.checkpoint import keeping
from latentia.data.rows import passes
from latentia.data.threads import serial_blas
from latentia.engine import Fit, Status
from latentia.estimators import diagnosis
from latentia.estimators.latent_methods import LatentMethods
from latentia.estimators.prepared_data import Training
from latentia.estimators.setup import Setup
from latentia.families.structures import CODES, Structure
from latentia.models import criteria
from latentia.models.selection import Candidate, Grid
from latentia.models.sequence_search import starts_for

CRITERIA = ("bic", "aic", "icl", "cv")
_SCOUTS = ("VVI", "EEE", "VVV")
_MOST_SIZES = 2000

Key = tuple[int, str]
E = TypeVar("E", bound=LatentMethods)


def select(
    estimator: E,
    X: Any,
    n_components: int | Iterable[int] = range(1, 10),
    covariance_type: str | Iterable[str] | None = None,
    *,
    criterion: str = "bic",
    cv: int = 5,
    sample_weight: Any = None,
    labels: Any = None,
    lengths: Any = None,
    sequence: Any = None,
    progress: bool | None = None,
    checkpoint: Any = None,
) -> E:
    """Fit every combination of size and structure, and return the best as a fitted estimator.

    Every candidate gets a quick fit, and the leaders get the search. A degenerate fit wins
    only if nothing else is left.

    Parameters
    ----------
    estimator : GaussianMixture, Mixture or an HMM
        Supplies the other arguments. It is not changed.
    X, sample_weight, labels, checkpoint
        As for `GaussianMixture.fit`.
    lengths, sequence
        For an HMM, as for its `fit`. Its folds are whole sequences, or periods if those are few.
    n_components : int or iterable of int
        The sizes to try.
    covariance_type : str or iterable of str, optional
        The structures to try; "all" is the 14. By default, the estimator's own.
    criterion : "bic", "aic", "icl" or "cv"
        "cv" is minus twice the log-likelihood of held-out rows, over `cv` folds.
    progress : bool, optional
        Show a progress bar on standard error. By default, only in a terminal.

    Returns
    -------
    estimator
        Its ``selection_`` is a polars data frame of the candidates, best first. If the model has no
        covariance to structure, it has a row for each size, and its `covariance_type` is null.
    """
    if not isinstance(estimator, LatentMethods):
        raise TypeError(f"select compares likelihoods, which {type(estimator).__name__} lacks.")
    if estimator._is_variational():
        raise TypeError(
            f"{type(estimator).__name__} chooses its own size: give it enough components, and fit."
        )
    if criterion not in CRITERIA:
        raise ValueError(f"criterion must be one of {', '.join(CRITERIA)}; not {criterion!r}.")
    layout = {n: v for n, v in (("lengths", lengths), ("sequence", sequence)) if v is not None}
    if layout and not hasattr(estimator, "transmat_prior"):
        raise ValueError(f"{min(layout)} is for HMMs; {type(estimator).__name__} has no sequences.")
    roles = {"sample_weight": sample_weight, "labels": labels, **layout}
    best = choose(
        estimator, X, n_components, covariance_type, roles, criterion, cv, progress, checkpoint
    )
    best._notes += _edge(best.selection_, best.n_components)
    diagnosis.warn(best._notes, best.message_)
    return best


def choose(
    estimator: E,
    X: Any,
    n_components: Any,
    covariance_type: Any,
    roles: dict[str, Any],
    criterion: str = "bic",
    cv: int = 5,
    progress: bool | None = None,
    checkpoint: Any = None,
) -> E:
    """The work of `select`, which leaves the winner's warnings to the caller."""
    variants = _variants(estimator, n_components, covariance_type)
    sums = any(not Structure.named(kind).diagonal for _, kind in variants)
    with serial_blas(), keeping(checkpoint) as journal:
        training = next(iter(variants.values()))._train(X, sums, journal, **roles)[0]
        if len(variants) > 1:
            training.require_clear_weights("which model is chosen")
        rng = training.generator(estimator.random_state)
        field = _Field(variants, training, rng)
        folds = training.folds(cv, rng) if criterion == "cv" else []
        with _progress(progress, len(field.distinct) * (1 + len(folds))) as tick:
            held_out = _cross_validate(field, folds, rng, tick)

            def score(candidate: Candidate) -> float:
                if criterion == "cv":
                    return held_out[field.key(candidate)]
                return field.information(criterion, candidate)

            grid = Grid(field.distinct, training.batch, score, estimator.n_threads, tick)
            grid.survey()
            key = field.key(winner := grid.decide())
        best, setup = variants[key], field.setups[key]
        assert winner.outcome is not None
        best._record(winner.result.model, setup.sorted(winner.outcome), training)
        best.selection_ = field.table(criterion)
    return best


class _Field:
    """The candidates for one table. Structures that coincide there share a candidate."""

    def __init__(
        self, variants: dict[Key, Any], training: Training, rng: np.random.Generator
    ) -> None:
        self.variants, self.training = variants, training
        self.setups: dict[Key, Setup] = {}
        self.refused: dict[Key, str] = {}
        for key, variant in variants.items():
            try:
                self.setups[key] = variant._setup(training)
            except ValueError as error:
                self.refused[key] = str(error)
        if not self.setups:
            raise ValueError(next(iter(self.refused.values())))
        models = [setup.model for setup in self.setups.values()]
        sample = training.sample_for(max(m.k for m in models), max(m.rows_needed for m in models))
        starts = starts_for(sample, models[-1])
        shared: dict[tuple[int, str | None], Candidate] = {}
        self.candidates: dict[Key, Candidate] = {}
        self.structured = any(setup.structure for setup in self.setups.values())
        for ((k, kind), setup), seed in zip(
            self.setups.items(), rng.spawn(len(models)), strict=True
        ):
            same = (k, setup.structure)
            if same not in shared:
                search = setup.search(starts, seed)
                settings = replace(search.settings, n_threads=1, callback=None)
                shared[same] = Candidate(replace(search, settings=settings), same[1] in _SCOUTS)
            self.candidates[k, kind] = shared[same]
        self.distinct = list(shared.values())

    def key(self, candidate: Candidate) -> Key:
        return next(key for key, other in self.candidates.items() if other is candidate)

    def information(self, name: str, candidate: Candidate) -> float:
        model, fit = candidate.result.model, candidate.result.fit
        if not np.isfinite(fit.objective):
            return np.inf
        data = passes(self.training.batch, model.row_cost, n_threads=1)
        return criteria.information(name, model, fit.params, data, _log_likelihood(model, fit))

    def table(self, criterion: str) -> pl.DataFrame:
        rows: list[tuple[Any, ...]] = []
        for key, candidate in sorted(self.candidates.items(), key=lambda item: item[1].rank):
            model, result = candidate.result.model, candidate.result
            message = diagnosis.stopping(result.fit.status, len(result.fit.history))
            if result.fit.status is Status.DEGENERATE:
                message = diagnosis.degeneracy(model, result, self.training, None)
            figures = (candidate.score, _log_likelihood(model, result.fit))
            shown = [float(figure) if np.isfinite(figure) else None for figure in figures]
            status = str(result.fit.status)
            size = model.n_parameters(result.fit.params)
            rows.append((*key, *shown, size, status, candidate.effort > 0, message))
        rows += [
            (*key, None, None, None, "refused", False, why) for key, why in self.refused.items()
        ]
        schema = {"n_components": int, "covariance_type": str, criterion: float}
        schema |= {"log_likelihood": float, "n_parameters": int, "status": str}
        table = pl.DataFrame(rows, schema | {"searched": bool, "message": str}, orient="row")
        if self.structured:
            return table
        sizes = table.unique("n_components", keep="first", maintain_order=True)
        return sizes.with_columns(covariance_type=pl.lit(None, pl.String))


def _log_likelihood(model: Any, fit: Fit[Any]) -> float:
    return fit.objective - float(model.log_prior(fit.params))


def _cross_validate(
    field: _Field,
    folds: list[tuple[Training, Any]],
    rng: np.random.Generator,
    tick: Callable[[], object],
) -> dict[Key, float]:
    """Each fold is fitted from nothing, so that no held-out row has a hand in its own score."""
    totals = dict.fromkeys(field.candidates, 0.0)
    for training, held_out in folds:
        fold = _Field(field.variants, training, rng)
        threads = next(iter(field.variants.values())).n_threads
        Grid(
            fold.distinct, training.batch, partial(fold.information, "aic"), threads, tick
        ).survey()
        for key in totals:
            candidate = fold.candidates.get(key)
            if candidate is None or candidate.result.rank[0]:
                totals[key] = np.inf
                continue
            model, params = candidate.result.model, candidate.result.fit.params
            data = passes(held_out, model.row_cost, threads)
            totals[key] -= 2 * criteria.log_likelihood(model, model.bounded(params), data)
    return totals


def _variants(estimator: LatentMethods, sizes: Any, kinds: Any) -> dict[Key, Any]:
    sizes = [sizes] if isinstance(sizes, Integral) else list(islice(sizes, _MOST_SIZES + 1))
    kinds = estimator.covariance_type if kinds is None else kinds
    kinds = (CODES if kinds == "all" else [kinds]) if isinstance(kinds, str) else list(kinds)
    if not sizes or not kinds or len(sizes) > _MOST_SIZES:
        raise ValueError(
            f"select needs a covariance_type, and from 1 to {_MOST_SIZES} values of n_components."
        )
    template = clone(estimator)
    template._check_arguments()
    for size in sizes:
        template.set_params(n_components=size)._check_arguments()
    for kind in (kind for kind in kinds if kind != estimator.covariance_type):
        template.set_params(covariance_type=kind)._check_arguments()
    variants = {(int(k), kind): copy(template) for k in sorted(sizes) for kind in kinds}
    for key, variant in variants.items():
        variant.n_components, variant.covariance_type = key
    return variants


def _edge(table: pl.DataFrame, k: int) -> list[str]:
    """A note if the winner is at an end of the range, and there is room beyond it."""
    tried = table["n_components"].to_list()
    possible = {
        size for size, status in zip(tried, table["status"], strict=True) if status != "refused"
    }
    if len(possible) < 2 or k not in (min(tried), max(tried)) or k == 1:
        return []
    end, advice = ("largest", "more") if k == max(tried) else ("smallest", "fewer")
    return [f"The best number of components, {k}, is the {end} that was tried. Try {advice}."]


@contextmanager
def _progress(shown: bool | None, total: int) -> Iterator[Callable[[], object]]:
    if not (sys.stderr is not None and sys.stderr.isatty() if shown is None else shown):
        yield lambda: None
        return
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=shown is None) as bar:
        task, done = bar.add_task("Fitting candidates", total=total + 1), count(1)
        # The last step stands for the leaders' searches, whose number is not known.
        yield lambda: bar.update(task, completed=min(next(done), total))
        bar.update(task, completed=total + 1)
