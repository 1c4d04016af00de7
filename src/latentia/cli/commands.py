"""Each command's options. Its work is imported only when it runs, so that help is quick."""

from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

from latentia.cli.options import Choice, Reading

_EVERY_COLUMN, _AS_FOUND = Choice(), Reading()


def fit(
    file: Path,
    /,
    *,
    components: Annotated[str, Parameter(name=("--components", "-k"))] = "",
    model: Literal["mixture", "hmm", "kmeans"] = "mixture",
    covariance: str = "",
    labels: str = "",
    sequence: str = "",
    noise: bool = False,
    prior: str = "",
    seed: int = 0,
    out: Path | None = None,
    json: bool = False,
    errors: bool = False,
    checkpoint: Path | None = None,
    scheduler: str = "",
    choice: Choice = _EVERY_COLUMN,
    reading: Reading = _AS_FOUND,
) -> None:
    """Fit a mixture, a hidden Markov model or k-means to a table.

    ```
    latentia fit penguins.csv -k 3 --ignore year --out results
    latentia fit survey.xlsx -k 2:6 --weights count --json
    latentia fit visits.csv --model hmm --sequence patient
    ```

    Parameters
    ----------
    file
        CSV, a workbook, JSON records, Parquet, Feather, Stata, SPSS, SAS or .npy; - is standard
        input. Cells may be missing. A large file is read in parts.
    components
        A number, such as 3, or a range to choose from by BIC, such as 1:9. The default is 1:9
        for a mixture and 1:6 for an HMM, or the number of classes with --labels.
    model
        The default is mixture. For hmm, the rows are steps in time.
    covariance
        full, tied, diag, spherical, a structure from EII to VVV, or all to choose by BIC.
        The default is all for a range of mixtures, and otherwise full.
    labels
        A column of known classes, empty where the class is unknown.
    sequence
        For an HMM, a column that says which sequence each row is in.
    noise
        Add a uniform component that takes the outliers. For Gaussian mixtures only.
    prior
        The default, auto, shrinks the parameters where rows are few. 0 is maximum likelihood,
        and any other number the rows that a conjugate prior is worth to each component.
    seed
        Seeds the starts. The default is 0.
    out
        A folder for model.json, assignments.csv and report.html.
    json
        Print one JSON object instead of the summary.
    errors
        Add the standard error of each parameter.
    checkpoint
        A file that keeps the fit's progress. After a crash, the same command resumes from it.
    scheduler
        The address of a Dask scheduler, such as tcp://127.0.0.1:8786, whose workers do the fit.
    """
    for option, given, kinds in (
        ("--sequence", sequence, ["hmm"]),
        ("--noise", noise, ["mixture"]),
        ("--labels", labels, ["mixture", "hmm"]),
        ("--covariance", covariance, ["mixture", "hmm"]),
        ("--prior", prior, ["mixture", "hmm"]),
        ("--errors", errors, ["mixture", "hmm"]),
        ("--family", choice.family, ["mixture", "hmm"]),
    ):
        if given and model not in kinds:
            raise ValueError(f"{option} needs --model {' or '.join(kinds)}.")

    from latentia.cli import estimating, fitting

    asked = estimating.model(model, components, covariance, noise, prior, seed)
    fitting.run(
        file,
        reading,
        choice,
        asked,
        labels=labels,
        sequence=sequence,
        out=out,
        as_json=json,
        errors=errors,
        checkpoint=checkpoint,
        scheduler=scheduler,
    )


def predict(
    model: Path,
    file: Path,
    /,
    *,
    sequence: str = "",
    probabilities: bool = False,
    out: Path | None = None,
    reading: Reading = _AS_FOUND,
) -> None:
    """Add each row's component, state or cluster to a table.

    ```
    latentia predict results/model.json new.csv > assigned.csv
    latentia predict results new.xlsx --probabilities --out assigned.xlsx
    ```

    Parameters
    ----------
    model
        A saved model, or the folder that `fit --out` wrote.
    file
        A table with the model's columns, in any order; - is standard input.
    sequence
        For an HMM, the column of sequences, if its name is not the one in the fit.
    probabilities
        Add the probability of every component, not only of the row's own.
    out
        A .csv, .tsv, .xlsx, .parquet or .npy file. The default is standard output.
    """
    from latentia.cli import applying

    applying.predict(_saved(model), file, reading, sequence, probabilities, out)


def impute(
    file: Path,
    /,
    *,
    components: Annotated[int | None, Parameter(name=("--components", "-k"))] = None,
    model: Path | None = None,
    sequence: str = "",
    seed: int = 0,
    out: Path | None = None,
    choice: Choice = _EVERY_COLUMN,
    reading: Reading = _AS_FOUND,
) -> None:
    """Fill a table's missing cells, and leave the others as they are.

    ```
    latentia impute penguins.csv > filled.csv
    latentia impute new.xlsx --model results --out filled.xlsx
    ```

    Parameters
    ----------
    file
        A table in any format that `fit` reads; - is standard input.
    components
        The size of the mixture that is fitted. By default, BIC chooses from 1 to 8.
    model
        Use this saved model, or folder from `fit --out`, instead of fitting one.
    sequence
        For a saved HMM, the column of sequences, if its name is not the one in the fit.
    seed
        Seeds the starts. The default is 0.
    out
        A .csv, .tsv, .xlsx, .parquet or .npy file. The default is standard output.
    """
    from latentia.cli import filling

    filling.run(
        file,
        reading,
        choice,
        source=model and _saved(model),
        components=components,
        seed=seed,
        sequence=sequence,
        out=out,
    )


def sample(
    model: Path,
    /,
    *,
    rows: Annotated[int, Parameter(name=("--rows", "-n"))] = 100,
    seed: int = 0,
    out: Path | None = None,
) -> None:
    """Draw new rows from a saved model.

    ```
    latentia sample results/model.json -n 1000 --out synthetic.csv
    ```

    Parameters
    ----------
    model
        A saved model, or the folder that `fit --out` wrote.
    rows
        How many rows. The default is 100.
    seed
        Another seed gives other rows. The default is 0.
    out
        A .csv, .tsv, .xlsx, .parquet or .npy file. The default is standard output.
    """
    from latentia.cli import drawing

    drawing.run(_saved(model), rows, seed, out)


def _saved(model: Path) -> Path:
    return model / "model.json" if model.is_dir() else model
