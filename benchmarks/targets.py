"""Each target beside the tables that the other benchmarks wrote, as a table and a chart.

Usage: python benchmarks/targets.py --write
"""

import re
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure
from timing import PAGE, Rows, main

MET, MISSED = "#0072b2", "#d55e00"


class Target(NamedTuple):
    work: str
    table: str
    rows: str  # a pattern for the first cell
    column: str
    ratio: float
    is_cost: bool = False  # is smaller better?

    def measured(self) -> np.ndarray:
        text = PAGE.read_text(encoding="utf-8").partition(f"<!-- {self.table} -->\n\n")[2]
        head, _, *body = (line[2:-2].split(" | ") for line in text.partition("\n\n")[0].split("\n"))
        cells = [row[head.index(self.column)] for row in body if re.search(self.rows, row[0])]
        return np.array([float(cell.strip("*x")) for cell in cells])

    def margins(self) -> np.ndarray:
        """1 or more where the target is met."""
        return (self.measured() / self.ratio) ** (-1 if self.is_cost else 1)


UP, EACH, MEAN = "Speed-up", "^(?!Geometric)", "^Geometric"
TARGETS = [
    Target("Gaussian iteration, over oneDAL", "speed.iteration", EACH, UP, 2),
    Target("Its geometric mean", "speed.iteration", MEAN, UP, 3),
    Target("Two threads, over one", "speed.iteration", EACH, "From a second thread", 1.8),
    Target("float32, over float64", "kernels.float32", "", UP, 1.5),
    Target("Cost of 20% missing, d = 10", "speed.missing", "d = 10", "Cost", 3, True),
    Target("Cost of 10% missing, d = 32", "speed.missing", "d = 32", "Cost", 4, True),
    Target("Default fit, 200,000 x 8, over scikit-learn", "speed.default", "^200", UP, 3),
    Target("Default fit, iris, over scikit-learn", "speed.default", "^iris", UP, 2),
    Target("Selection, 5,000 x 6, over mclust", "speed.selection", "^5", UP, 3),
    Target("Selection, iris, over mclust", "speed.selection", "^iris", UP, 1),
    Target("k-means, over scikit-learn", "speed.kmeans", EACH, UP, 1),
    Target("Its geometric mean", "speed.kmeans", MEAN, UP, 2),
    Target("Latent class iteration, over StepMix", "speed.latent", "", UP, 10),
    Target("Prediction, over scikit-learn", "speed.prediction", "rows", UP, 5),
    Target("The same, one row", "speed.prediction", "one row", UP, 2),
    Target("HMM iteration, over the fastest peer", "sequences.iteration", "", UP, 5),
    Target("Viterbi and posteriors, over hmmlearn", "sequences.decoding", "", UP, 3),
    Target("Variational iteration, over scikit-learn", "variational.iteration", EACH, UP, 5),
    Target("Median passes saved on slow fits", "acceleration.passes", "Median", "Ratio", 5),
    Target("Extra memory, over the data's size", "speed.memory", "", "Latentia", 0.25, True),
    Target(
        "Cost of a new process, beside scikit-learn", "speed.startup", "cached", "Cost", 1.6, True
    ),
    Target("Cost of the command line, beside polars", "command_line.fits", "", "Ratio", 2, True),
    Target("Cost of a pass on Dask", "large.cluster", "^20,000,000", "Cost", 1.3, True),
]


def summary() -> Rows:
    yield "Work", "Target", "Measured", "Cases that meet it"
    for target in TARGETS:
        ratios, met = target.measured(), target.margins() >= 1
        span = " to ".join(f"{ratio:.3g}x" for ratio in sorted({ratios.min(), ratios.max()}))
        count = f"{met.sum()} of {len(met)}"
        bound = f"{'at most ' * target.is_cost}{target.ratio:g}x"
        yield target.work, bound, span, count if met.all() else f"**{count}**"
    draw()


def draw() -> None:
    figure = Figure(figsize=(8, 6.5), layout="constrained")
    ax = figure.subplots()
    for row, target in enumerate(TARGETS):
        margins = target.margins()
        colours = np.where(margins >= 1, MET, MISSED)
        ax.scatter(margins, np.full(len(margins), row), c=colours, alpha=0.75, lw=0, zorder=2)
    ax.axvline(1, color="0.3", lw=1)
    ax.set_xscale("log", base=2)
    ax.xaxis.set_major_formatter("{x:g}")
    ax.set_yticks(range(len(TARGETS)), [target.work for target in TARGETS])
    ax.set(ylim=(len(TARGETS) - 0.5, -0.5), xlabel="Times better than the target; a dot is a case")
    ax.grid(axis="y", color="0.92")
    ax.spines[["top", "right"]].set_visible(False)
    figure.savefig(PAGE.parent / "images/targets.png", dpi=110)


if __name__ == "__main__":
    main([summary])
