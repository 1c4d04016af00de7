"""From the options and the chosen columns to a fitted estimator."""

import re
from pathlib import Path
from typing import Any, Literal, NamedTuple

from latentia.cli import console
from latentia.cli.choosing import Chosen
from latentia.cli.gathering import Rows
from latentia.estimators.gaussian_mixture import GaussianMixture
from latentia.estimators.hmm.general import HMM
from latentia.estimators.kmeans import KMeans
from latentia.estimators.mixture import Mixture
from latentia.estimators.selection import select
from latentia.families.structures import ALIASES, CODES

_SIZES = {"mixture": range(1, 10), "hmm": range(1, 7)}


class Model(NamedTuple):
    kind: str
    counts: range | None
    covariance: str
    noise: bool
    prior: float | Literal["auto"]
    seed: int


def model(kind: str, components: str, covariance: str, noise: bool, prior: str, seed: int) -> Model:
    """The options for the model, checked before any file is read."""
    asked = Model(
        kind, _counts(components), _covariance(covariance), noise, _prior(prior), checked_seed(seed)
    )
    if kind == "kmeans" and len(asked.counts or ()) != 1:
        raise ValueError("k-means has no BIC to choose by, so it needs one number, such as -k 3.")
    return asked


def checked_seed(seed: int) -> int:
    if not 0 <= seed < 2**32:
        raise ValueError(f"--seed must be from 0 to {2**32 - 1}, not {seed}.")
    return seed


def fit(asked: Model, rows: Rows, checkpoint: Path | None) -> Any:
    counts = asked.counts or _usual_counts(asked.kind, rows.n_classes)
    arguments: dict[str, Any] = rows.roles | {"checkpoint": checkpoint}
    if asked.kind == "kmeans":
        with console.progress("Fitting"):
            return KMeans(counts[0], random_state=asked.seed).fit(rows.X, **arguments)
    estimator = _estimator(asked, rows.chosen).set_params(weight_type=rows.chosen.weight_type)
    choose = len(counts) > 1 and asked.kind == "mixture"
    covariance = asked.covariance or ("all" if choose else "full")
    if len(counts) > 1 or covariance == "all":
        return select(estimator, rows.X, counts, covariance, **arguments)  # has its own bar
    estimator.set_params(n_components=counts[0], covariance_type=covariance)
    with console.progress("Fitting"):
        return estimator.fit(rows.X, **arguments)


def _usual_counts(kind: str, classes: int) -> range:
    return range(classes, classes + 1) if classes else _SIZES[kind]


def _estimator(asked: Model, chosen: Chosen) -> Any:
    if asked.kind == "hmm":
        return HMM(1, chosen.family, prior=asked.prior, random_state=asked.seed)
    if chosen.all_gaussian:
        return GaussianMixture(noise=asked.noise, prior=asked.prior, random_state=asked.seed)
    if asked.noise:
        raise ValueError("--noise needs all columns to be Gaussian. Add --family gaussian.")
    return Mixture(1, chosen.family, prior=asked.prior, random_state=asked.seed)


def _counts(text: str) -> range | None:
    if not text:
        return None
    match = re.fullmatch(r"(\d{1,6})(?::(\d{1,6}))?", text.strip())
    if not match or not 0 < int(match[1]) <= int(match[2] or match[1]):
        raise ValueError(
            f"-k takes a number from 1, such as 3, or a range such as 1:9, not {text!r}."
        )
    return range(int(match[1]), int(match[2] or match[1]) + 1)


def _covariance(text: str) -> str:
    spellings = {name.lower(): name for name in (*ALIASES, *CODES, "all")}
    if text and text.lower() not in spellings:
        raise ValueError(f"--covariance takes {', '.join(spellings.values())}; not {text!r}.")
    return spellings.get(text.lower(), "")


def _prior(text: str) -> float | Literal["auto"]:
    if text.strip().lower() in ("", "auto"):
        return "auto"
    if not re.fullmatch(r"\d{1,9}(\.\d*)?|\.\d+", text.strip()):
        raise ValueError(f"--prior takes auto or a number from 0, not {text!r}.")
    return float(text)
