"""The `fit` command's options. Its work is imported only when it runs, so that help is quick."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter


def fit(
    file: Path,
    /,
    *,
    components: Annotated[str, Parameter(name=("--components", "-k"))] = "",
    covariance: str = "",
    family: str = "",
    columns: str = "",
    ignore: str = "",
    labels: str = "",
    weights: str = "",
    noise: bool = False,
    seed: int = 0,
    json: bool = False,
) -> None:
    """Fit a mixture to a CSV file: measurements, categories and missing cells.

    Example: `latentia fit penguins.csv -k 3 --ignore year`

    Parameters
    ----------
    file
        A UTF-8 CSV file with column names in its first line. Empty cells and NA are missing.
    components
        A number, such as 3, or a range to choose from by BIC, such as 1:9. The default is 1:9,
        or the number of classes with --labels.
    covariance
        full, tied, diag, spherical, a structure from EII to VVV, or all to choose by BIC.
        The default is full for one number of components, and all for a range.
    family
        Overrides the family that a column's values suggest, as in visits=poisson,year=gaussian.
        A bare name applies to all numeric columns, and leaves text out. The families are
        gaussian, student_t, categorical, bernoulli, poisson, multinomial, exponential and gamma.
    columns
        Fit only these columns, separated by commas.
    ignore
        Leave out these columns, separated by commas.
    labels
        A column of known classes, empty where the class is unknown.
    weights
        A column that says how many times each row counts.
    noise
        Add a uniform component that takes the outliers. For Gaussian columns only.
    seed
        Seeds the starts. The default is 0.
    json
        Print one JSON object instead of the summary.
    """
    from latentia.cli import fitting

    choice = fitting.Choice(columns, ignore, labels, weights)
    model = fitting.Model(components, covariance, family, noise, seed)
    fitting.run(file, choice, model, as_json=json)
