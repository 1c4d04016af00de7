"""The pictures in the manual.

Usage: python docs/images/gallery.py [FOLDER]
"""

import sys
from pathlib import Path

import matplotlib.pyplot as plt
import polars as pl
from matplotlib.figure import Figure

import latentia as lt

ROOT = Path(__file__).parents[2]


def save(figure: Figure, path: Path) -> None:
    figure.savefig(path, dpi=100)
    plt.close(figure)
    print(f"Wrote {path}")


def main(folder: str | Path = ROOT / "docs/images") -> None:
    folder = Path(folder)
    X = pl.read_csv(ROOT / "examples/data/penguins.csv", null_values="NA")[:, 2:6]
    model = lt.GaussianMixture(3, random_state=0).fit(X)

    figure, (left, right) = plt.subplots(1, 2, figsize=(9.5, 3.8), layout="constrained")
    lt.plot.ellipses(model, X, ["bill_length_mm", "flipper_length_mm"], ax=left)
    left.get_legend().remove()
    lt.plot.density(model, X, "flipper_length_mm", ax=right)
    save(figure, folder / "penguins.png")

    best = lt.select(lt.GaussianMixture(random_state=0), X, range(1, 8), "all")
    quakes = pl.read_csv(ROOT / "tests/data/earthquakes.csv")
    hmm = lt.PoissonHMM(3, random_state=0).fit(quakes[:, 1:])
    figure, axes = plt.subplots(2, 2, figsize=(10, 6.6), layout="constrained")
    lt.plot.profiles(model, ax=axes[0, 0]).set_title("profiles", loc="left")
    lt.plot.regimes(hmm, quakes, time="year", ax=axes[0, 1]).set_title("regimes", loc="left")
    lt.plot.selection(best, ax=axes[1, 0]).set_title("selection", loc="left")
    lt.plot.convergence(model, X, ax=axes[1, 1]).set_title("convergence", loc="left")
    save(figure, folder / "gallery.png")


if __name__ == "__main__":
    main(*sys.argv[1:])
