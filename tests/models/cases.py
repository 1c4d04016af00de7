"""The models in this folder, and what each must answer.

`python tests/models/cases.py` writes those that are missing. It never rewrites one: the files stand
for models that users have saved, so every later release has to read them as they are.
"""

import json
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

import latentia as lt
from latentia import families

FOLDER = Path(__file__).parent
METHODS = ("predict", "predict_proba", "score_samples", "score", "bic", "transform", "impute")


def make_table(n=120, seed=0):
    """Two groups in runs, with a column for each family."""
    rng = np.random.default_rng(seed)
    group = np.arange(n) // 10 % 2
    x = rng.normal(6 * group, 1)
    table = pd.DataFrame(
        {
            "x": x,
            "y": 0.5 * x + rng.normal(0, 1, n),
            "heavy": 9 * group + rng.standard_t(4, n),
            "visits": rng.poisson(2 + 9 * group),
            "hits": rng.binomial(10, 0.2 + 0.6 * group),
            "member": rng.random(n) < 0.2 + 0.6 * group,
            "colour": np.where(rng.random(n) < 0.1 + 0.7 * group, "red", "grün"),
            "grade": rng.integers(1, 3, n) + group,
            "wait": rng.exponential(1 + 8 * group),
            "cost": rng.gamma(3 + 20 * group),
            "cats": rng.binomial(20, 0.3 + 0.4 * group),
            "dose": rng.normal(0, 1, n),
            "kind": np.array(["low", "high"])[group],
        }
    )
    table["dogs"] = 20 - table["cats"]
    table["effect"] = (4 * group - 2) * table["dose"] + rng.normal(0, 0.5, n)
    table = table.round(3)
    table["twice"], table["one"] = 2 * table["x"] + 1, 1.0
    table.loc[3::17, "y"] = np.nan
    table.loc[5::19, "colour"] = None
    table["unit"] = np.where(np.arange(n) < n // 2, "first", "second")
    return table


EVERY_FAMILY = {
    ("x", "y", "twice"): families.Gaussian(),
    "heavy": families.StudentT(),
    "visits": families.Poisson(fixed={"rates": [2, 11]}),
    "hits": families.Binomial(10),
    "member": families.Bernoulli(),
    ("colour", "grade"): families.Categorical(),
    "wait": families.Exponential(),
    "cost": families.Gamma(),
    ("cats", "dogs"): families.Multinomial(),
    ("dose", "effect"): families.Regression("effect"),
    "kind": None,
}
QUICK = {"n_init": 1, "random_state": 0}
NUMBERS, MIXED = ["x", "y"], ["x", "y", "colour", "member", "grade"]


def fitted(estimator):
    return lambda X, table: estimator.fit(X)


# By name: the columns, and a function from them and the whole table to a fitted model.
CASES = {
    "GaussianMixture": (
        ["x", "y", "twice", "one"],
        fitted(lt.GaussianMixture(2, noise=True, **QUICK)),
    ),
    "GaussianMixture-selected": (
        NUMBERS,
        lambda X, table: lt.select(lt.GaussianMixture(**QUICK), X, [1, 2, 3], ["tied", "diag"]),
    ),
    "GaussianMixture-by-hand": (
        NUMBERS,
        lambda X, table: lt.GaussianMixture.from_parameters(
            [0.25, 0.75], [[0, 0], [6, 3]], [1.0, 2.0], "spherical", columns=NUMBERS
        ),
    ),
    "BayesianGaussianMixture": (
        ["x", "y", "twice"],
        fitted(lt.BayesianGaussianMixture(3, **QUICK)),
    ),
    "KMeans": (NUMBERS, fitted(lt.KMeans(2, **QUICK))),
    "Mixture": (
        list(make_table().drop(columns="unit")),
        fitted(lt.Mixture(2, EVERY_FAMILY, **QUICK)),
    ),
    "MixtureClassifier": (
        MIXED,
        lambda X, table: lt.MixtureClassifier({"low": 2}, **QUICK).fit(X, table["kind"]),
    ),
    "EMImputer": (MIXED, fitted(lt.EMImputer(2, covariance_type="full", random_state=0))),
    "HMM": (
        [*MIXED, "visits", "unit"],
        lambda X, table: lt.HMM(2, {"visits": families.Poisson()}, **QUICK).fit(X, sequence="unit"),
    ),
    "GaussianHMM": (["x", "y", "twice"], fitted(lt.GaussianHMM(2, "full", **QUICK))),
    "GMMHMM": (NUMBERS, fitted(lt.GMMHMM(2, 2, covariance_type="tied", tol=0.1, **QUICK))),
    "CategoricalHMM": (["grade"], fitted(lt.CategoricalHMM(2, transmat_prior=2.0, **QUICK))),
    "PoissonHMM": (["visits", "hits"], fitted(lt.PoissonHMM(2, **QUICK))),
    "MultinomialHMM": (["cats", "dogs"], fitted(lt.MultinomialHMM(2, **QUICK))),
    "VariationalGaussianHMM": (
        ["x", "y", "twice"],
        fitted(lt.VariationalGaussianHMM(3, random_state=0)),
    ),
    "VariationalCategoricalHMM": (["grade"], fitted(lt.VariationalCategoricalHMM(2, **QUICK))),
}


def fit(name):
    (columns, build), table = CASES[name], make_table()
    with warnings.catch_warnings(action="ignore", category=lt.DataWarning):
        return build(table[columns], table), table[columns]


def answers(model, X):
    """What each method that needs only `X` returns, as a data frame."""
    names = [name for name in METHODS if hasattr(model, name)]
    if isinstance(model, lt.MixtureClassifier):
        names.remove("score")
    if hasattr(model, "transmat_"):
        names[names.index("score_samples")] = "filter"
    found = {name: getattr(model, name)(X) for name in names}
    return {name: pd.DataFrame([own] if np.ndim(own) == 0 else own) for name, own in found.items()}


def plain(frame):
    return frame.astype(object).where(frame.notna(), None).to_numpy().tolist()


if __name__ == "__main__":
    for name, (columns, _) in CASES.items():
        if not (path := FOLDER / f"{name}.json").exists():
            model, X = fit(name)[0], make_table(20, seed=1)[columns].iloc[3::2]
            lt.save(model, path)
            expected = {"columns": columns, "rows": plain(X)}
            expected |= {method: plain(own) for method, own in answers(model, X).items()}
            lines = [f"  {json.dumps(key)}: {json.dumps(own)}" for key, own in expected.items()]
            path.with_suffix(".expected").write_text("{\n" + ",\n".join(lines) + "\n}\n")
