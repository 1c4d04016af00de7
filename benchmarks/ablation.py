"""What each rule of the search is worth: the same fits with that one rule taken out.

Usage: python benchmarks/ablation.py [SECTION ...]

"Agreement" is the adjusted Rand index with the true groups. "Hits" is the share of fits that end
within `NEAR` nats of the best that any variant and seed reached. Time is a geometric mean over the
problems, as a multiple of the whole search's.
"""

import time
import warnings
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from typing import Any
from unittest.mock import patch

import numpy as np
import sequence_quality
from joblib import Parallel, delayed
from labelled_tables import CLASSIC, TUNING
from problems import clusters, labelled, problems
from quality import LARGE
from real_tables import split
from sklearn.metrics import adjusted_rand_score
from timing import Rows, main

import latentia as lt
from latentia.estimators.hmm import setup
from latentia.models import fitting, policy, symbol_embedding
from latentia.models.pruning import PruningSearch
from latentia.models.search import Search
from latentia.models.sequence_search import SequenceMoves, SequenceStarts
from latentia.models.split_merge import Moves
from latentia.models.starts import Starts

NEAR = 0.5
Change = tuple[Any, str, Any]  # an object, its attribute, and what stands in for that
Fit = Callable[[int], float]  # from a seed to its figure

NO_MOVES = Search, "_patience", lambda *_: 0
NO_AGREEMENT = policy, "AGREEMENT", np.inf


def measure(fit: Fit, seed: int, changes: list[Change]) -> tuple[float, float]:
    warnings.simplefilter("ignore")
    with ExitStack() as stack:
        for change in changes:
            stack.enter_context(patch.object(*change))
        began = time.process_time()
        return fit(seed), time.process_time() - began


def compare(fits: list[Fit], seeds: int, figure: str, rules: dict[str, list[Change]]) -> Rows:
    yield "Without", figure, "Time"
    rules = {"Nothing": [], **rules}
    with Parallel(n_jobs=-1, batch_size=1) as parallel:
        parallel(delayed(measure)(fit, 0, []) for fit in fits[:3] * 2)  # loads the kernels
        found = parallel(  # the variants take turns, so that a busy spell slows them alike
            delayed(measure)(fit, seed, changes)
            for fit in fits
            for seed in range(seeds)
            for changes in rules.values()
        )
    values, seconds = np.reshape(found, (len(fits), seeds, len(rules), 2)).transpose(3, 2, 0, 1)
    if figure == "Hits":
        values = values > values.max(axis=(0, 2), keepdims=True) - NEAR
    times = np.exp(np.log(seconds.mean(axis=2) / seconds[0].mean(axis=1)).mean(axis=1))
    for name, own, cost in zip(rules, values, times, strict=True):
        yield name, f"{own.mean():{'.0%' if figure == 'Hits' else '.3f'}}", f"{cost:.2f}x"


def unseen_agreement(table: Any, seed: int) -> float:
    rows = split(table, seed)
    model = lt.GaussianMixture(rows.k, n_threads=1, random_state=seed).fit(rows.train)
    return adjusted_rand_score(rows.classes, model.predict(rows.test))


def objective(make: Callable[..., Any], data: tuple[Any, ...], seed: int) -> float:
    model = make(n_threads=1, random_state=seed).fit(*data)
    return -np.inf if model.status_ == "degenerate" else model.history_[-1]


def agreement(make: Callable[..., Any], data: tuple[Any, ...], groups: Any, seed: int) -> float:
    return adjusted_rand_score(groups, make(n_threads=1, random_state=seed).fit(*data).labels_)


def real() -> Rows:
    fits = [partial(unseen_agreement, load()) for load in (CLASSIC | TUNING).values()]
    one_start = [(policy, "QUICK_ENTRANTS", 1), (policy, "FEWEST_ENTRANTS", 1), NO_MOVES]
    rules = {
        "The race: one start": one_start,
        "Starts on whitened columns": [(Starts, "views", lambda self, n: [(self.ranged, n)])],
        "Scaling by the range, in place of the standard deviation": [
            (Starts, "ranged", property(lambda self: self.points))
        ],
        "Lloyd's iterations in a start": [(Starts, "_clustered", Starts._seed)],
        "Stopping when starts agree": [NO_AGREEMENT],
        "Making no moves with more parameters than rows": [
            (Search, "is_overparameterised", lambda _: False)
        ],
        "Stopping at gains that new rows would not show": [(Search, "exhaustive", True)],
    }
    return compare(fits, 6, "Agreement", rules)


def large() -> Rows:
    fits = [
        partial(objective, partial(lt.GaussianMixture, shape[2]), labelled(*shape, seed=11)[:1])
        for shape in LARGE
    ]
    rules = {
        "Moves": [NO_MOVES],
        "Splitting between two modes": [(Moves, "_between_modes", Moves._at_random)],
        "Growing between components": [(Moves, "_between_components", Moves._at_random)],
        "Larger samples": [(fitting, "_needs_more_rows", lambda *_: False)],
    }
    return compare(fits, 4, "Hits", rules)


def many() -> Rows:
    fits = []
    for n, d, k in (4000, 2, 40), (20_000, 6, 60), (20_000, 12, 120):
        X = clusters(n, d, k, 5 * k ** (1 / d))[0]
        fits.append(
            partial(objective, partial(lt.GaussianMixture, k, covariance_type="diag"), (X,))
        )
    plain = Starts, "refined", lambda starts, k, rng: starts.draw(k, 1, rng)
    return compare(fits, 4, "Hits", {"The start from breathing k-means": [plain]})


def far() -> Rows:
    fits = []
    for size, d in (5, 3), (12, 2), (30, 8):
        rng = np.random.default_rng(size)
        groups = rng.permutation(np.repeat([0, 1, 2], [600_000, size, size]))
        X = rng.normal(size=(len(groups), d)) + 2000 * np.eye(3, d, -1)[groups]
        for kind in lt.GaussianMixture, lt.KMeans:
            fits.append(partial(agreement, partial(kind, 3), (X,), groups))
    rules = {
        "Offering a component to the worst rows": [(fitting, "with_outliers", lambda *_: None)]
    }
    return compare(fits, 2, "Agreement", rules)


def layers() -> Rows:
    fits = []
    for d, k, holes in (6, 3, 0), (6, 3, 0.05), (4, 4, 0.05), (4, 2, 0.2):
        rng = np.random.default_rng([d, k])
        groups, X = rng.integers(k, size=600), rng.normal(0, 10, (600, d))
        X[:, 0] = rng.normal(groups, 0.1)
        X = X @ np.linalg.qr(rng.normal(size=(d, d)))[0]
        X[rng.random(X.shape) < holes] = np.nan
        fits.append(partial(agreement, partial(lt.GaussianMixture, k), (X,), groups))
    rules = {
        "The start along the least kurtosis": [
            (Starts, "flattest", property(lambda s: s.whitened))
        ],
        "Whitening the complete rows alone": [(policy, "FEWEST_COMPLETE", np.inf)],
    }
    return compare(fits, 8, "Agreement", rules)


def exhaustive() -> Rows:
    fits = [
        partial(objective, partial(lt.GaussianMixture, k, prior=0), (X,)) for _, X, k in problems()
    ]
    rules = {
        "Moves": [NO_MOVES],
        "Random splits and growing near a row": [(Moves, "relocate", Moves.resplit)],
        "Estimating from part of the rows": [(Moves, "shake", Moves.relocate)],
        "Longer rounds for moves": [(policy, "LONG_ROUND", policy.SHORT_ROUND)],
        "Stopping sooner when starts agree": [NO_AGREEMENT],
    }
    return compare(fits, 4, "Hits", rules)


def series(**arguments: Any) -> list[Fit]:
    return [
        partial(objective, partial(getattr(lt, kind), k, **own, **arguments), (X, lengths))
        for _, kind, X, k, lengths, own in sequence_quality.problems()
    ]


def sequence_starts() -> Rows:
    rules = {"Starts that use the order of the steps": [(SequenceStarts, "draw", Starts.draw)]}
    return compare(series(), 10, "Hits", rules)


def sequence_moves() -> Rows:
    rules = {"Growing on one period": [(SequenceMoves, "_by_stretch", Moves._at_random)]}
    return compare(series(prior=0), 6, "Hits", rules)


def alphabets() -> Rows:
    fits = []
    for symbols, k in (100, 4), (400, 2):
        rng = np.random.default_rng(symbols)
        states = rng.integers(k, size=200).repeat(20)
        X = (rng.integers(symbols, size=len(states)) + symbols * states)[:, None]
        for kind in lt.CategoricalHMM, lt.VariationalCategoricalHMM:
            fits.append(partial(agreement, partial(kind, k), (X,), states))
    none = symbol_embedding, "coordinates", lambda symbols, _: np.zeros((len(symbols), 0))
    return compare(fits, 3, "Agreement", {"Coordinates from neighbouring symbols": [none]})


def stages() -> Rows:
    fits = []
    for k, count in (6, 10), (8, 5), (5, 30):
        rng = np.random.default_rng(k)
        paths = [np.arange(k).repeat(rng.integers(500, 3000, k)) for _ in range(count)]
        states, allowed = np.concatenate(paths), np.eye(k) + np.eye(k, k=1)
        data = rng.normal(rng.normal(0, 1.5, (k, 2))[states]), list(map(len, paths))
        chain = {"startprob_init": np.eye(k)[0], "transmat_init": allowed / allowed.sum(1)[:, None]}
        fits.append(partial(agreement, partial(lt.HMM, k, **chain), data, states))
    rules = {"Searching every m-th step of a one-way chain": [(setup, "sketch", lambda *_: None)]}
    return compare(fits, 4, "Agreement", rules)


def variational() -> Rows:
    fits = [
        partial(objective, partial(lt.BayesianGaussianMixture, 2 * k), (X,))
        for _, X, k in problems()[:24:2]
    ]
    rules = {
        "Starts of varied sizes": [(PruningSearch, "draw", Search.draw)],
        "Removing, adding and moving components": [NO_MOVES],
    }
    return compare(fits, 3, "Hits", rules)


if __name__ == "__main__":
    main(
        [
            real,
            large,
            many,
            far,
            layers,
            exhaustive,
            sequence_starts,
            sequence_moves,
            alphabets,
            stages,
            variational,
        ]
    )
