"""The work of `latentia fit`."""

import csv
import json
import re
import sys
import warnings
from contextvars import copy_context
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from latentia import families
from latentia.cli import tables
from latentia.estimators import inputs, planning
from latentia.estimators.cells import cells
from latentia.estimators.gaussian_mixture import GaussianMixture
from latentia.estimators.mixture import Mixture
from latentia.estimators.selection import select
from latentia.estimators.summary import printable
from latentia.families.structures import ALIASES, CODES
from latentia.kernels.compiler import on_first_compile

_COMPILING = "Compiling the kernels for this machine. It takes some seconds, and only once."
# The library's messages name its arguments; here they are options.
_OPTIONS = {
    "n_components=": "-k ",
    "n_components": "-k",
    "sample_weight": "--weights",
    "noise=True": "--noise",
}
_FAMILIES: dict[str, Any] = {
    "gaussian": families.Gaussian,
    "student_t": families.StudentT,
    "categorical": families.Categorical,
    "bernoulli": families.Bernoulli,
    "poisson": families.Poisson,
    "multinomial": families.Multinomial,
    "exponential": families.Exponential,
    "gamma": families.Gamma,
}


class Choice(NamedTuple):
    columns: str
    ignore: str
    labels: str
    weights: str


class Model(NamedTuple):
    components: str
    covariance: str
    family: str
    noise: bool
    seed: int


def run(path: Path, choice: Choice, model: Model, *, as_json: bool) -> None:
    try:
        copy_context().run(_run, path, choice, model, as_json)  # it renames the rows
    except ValueError as error:
        raise ValueError(_as_options(str(error))) from None


def _run(path: Path, choice: Choice, model: Model, as_json: bool) -> None:
    counts, covariance = _counts(model.components), _covariance(model.covariance)
    if model.seed < 0 or model.seed >= 2**32:
        raise ValueError(f"--seed must be from 0 to {2**32 - 1}, not {model.seed}.")
    table = tables.read(path)
    inputs.row_name.set(table.line)
    X, left_out = _features(table, choice)
    labels = table.labels(choice.labels) if choice.labels else None
    weights = table.numbers(choice.weights).to_numpy() if choice.weights else None
    fitted, X, unused = _estimator(X, weights, model)
    left_out = {name: why for name in table.cells.columns if (why := (left_out | unused).get(name))}
    notes = [f"Left out: {', '.join(f'{n} ({why})' for n, why in left_out.items())}"] * bool(
        left_out
    )
    if labels is not None:
        codes, classes = inputs.read_labels(labels, len(X), "labels")
        notes.append(f"Labels: {len(classes)} classes; {np.sum(codes < 0)} rows are unlabelled.")
        counts = counts or range(len(classes), len(classes) + bool(len(classes)))
    counts = counts or range(1, 10)
    covariance = covariance or ("full" if len(counts) == 1 else "all")

    with (
        warnings.catch_warnings(record=True) as caught,
        on_first_compile(lambda: _say(_COMPILING)),
    ):
        warnings.simplefilter("always")
        if len(counts) == 1 and covariance != "all":
            fitted.set_params(n_components=counts[0], covariance_type=covariance)
            fitted.fit(X, sample_weight=weights, labels=labels)
        else:
            fitted = select(fitted, X, counts, covariance, sample_weight=weights, labels=labels)
    messages = [_as_options(str(warning.message)) for warning in caught]
    for line in notes + [f"Warning: {message}" for message in messages]:
        _say(line)
    if as_json:
        bic = fitted.bic(X, weights, labels=labels)
        print(json.dumps(_result(fitted, bic, left_out, messages), indent=2))
    else:
        print(fitted.summary(notes=False))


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


def _features(table: tables.Table, choice: Choice) -> tuple[pl.DataFrame, dict[str, str]]:
    """The columns to fit, and why each of the others is left out."""
    wanted, ignored = _names(choice.columns), _names(choice.ignore)
    roles = {name: role for role in ("labels", "weights") if (name := getattr(choice, role))}
    table.require(wanted, "--columns")
    table.require(ignored, "--ignore")
    for name, role in roles.items():
        table.require([name], f"--{role}")
        if name in wanted:
            raise ValueError(f"Column {name!r} is in both --columns and --{role}.")
    left_out = {}
    for name in table.cells.columns:
        if name in ignored:
            left_out[name] = "ignored"
        elif name not in roles and name not in wanted:
            useless = wanted or table.cells[name].null_count() == len(table.cells)
            left_out |= {name: "not in --columns" if wanted else "empty"} if useless else {}
    names = [name for name in wanted or table.cells.columns if name not in left_out | roles]
    if not names:
        found = inputs.listing([f"{name!r} ({why})" for name, why in left_out.items()])
        raise ValueError(f"There is no column to fit. Left out: {found or 'none'}.")
    return pl.DataFrame([table.typed(name) for name in names]), left_out


def _estimator(
    X: pl.DataFrame, weights: Any, model: Model
) -> tuple[Any, pl.DataFrame, dict[str, str]]:
    """The estimator that suits the columns, those that it fits, and why it leaves out the rest."""
    named = {
        name: kind.lower() for name, _, kind in (e.rpartition("=") for e in _names(model.family))
    }
    if strangers := set(named.values()) - set(_FAMILIES):
        raise ValueError(f"--family takes {', '.join(_FAMILIES)}; not {min(strangers)!r}.")
    if general := named.pop("", None):
        useless = planning.plan(cells(X), None, weights).left_out
        takes = {name: X[name].dtype.is_numeric() or general == "categorical" for name in X.columns}
        named = {n: general * takes[n] for n in X.columns if n not in useless} | named
    family: dict[Any, Any] = {}
    for kind in dict.fromkeys(named.values()):
        own = _FAMILIES[kind]() if kind else None
        family[tuple(name for name in named if named[name] == kind)] = own
    plan = planning.plan(cells(X), family, weights)
    unused = {name: "text" if why == "ignored" else why for name, why in plan.left_out.items()}
    X = X[[name for name in X.columns if name not in unused]]
    if all(own.name == "gaussian" for own, _ in plan.blocks):
        return GaussianMixture(noise=model.noise, random_state=model.seed), X, unused
    if model.noise:
        raise ValueError("--noise needs all columns to be Gaussian. Add --family gaussian.")
    family = {names: own for names, own in family.items() if own is not None}
    return Mixture(1, family, random_state=model.seed), X, unused


def _names(text: str) -> list[str]:
    cells = next(csv.reader([text], skipinitialspace=True))
    return list(dict.fromkeys(filter(None, map(str.strip, cells))))


def _result(
    fitted: Any, bic: float, left_out: dict[str, str], messages: list[str]
) -> dict[str, Any]:
    result = {
        "n_rows": len(fitted.labels_),
        "n_components": fitted.n_components,
        "covariance_type": fitted.covariance_type,
        "bic": bic,
        "columns": getattr(
            fitted, "families_", dict.fromkeys(fitted.feature_names_in_, "gaussian")
        ),
        "left_out": left_out,
        "warnings": messages,
    }
    for name in (
        *("log_likelihood", "status", "n_parameters", "n_iter", "n_starts", "n_best_starts"),
        *("classes", "weights", "noise_weight", "means", "covariances"),
    ):
        if hasattr(fitted, f"{name}_"):
            result[name] = np.asarray(getattr(fitted, f"{name}_")).tolist()
    if isinstance(fitted, Mixture):
        result["categories"] = fitted.categories_
        result["blocks"] = [
            {"family": family.name, "columns": names}
            | {name: getattr(params, name).tolist() for name in getattr(family, "links", ())}
            for names, family, params in fitted.blocks_
        ]
    if hasattr(fitted, "selection_"):
        result["selection"] = fitted.selection_.to_dicts()
    return result


def _as_options(message: str) -> str:
    for argument, option in _OPTIONS.items():
        message = re.sub(rf"(?<!')\b{argument}", option, message)
    return message


def _say(message: str) -> None:
    print(printable(message), file=sys.stderr)
