"""Four covariance types on the iris data, each judged on flowers that it has not seen.

The fits never see the species, except that each starts from the three species' means.

Usage: python examples/iris_covariances.py [OUTPUT.png]
"""

import sys
import warnings

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_iris
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import StratifiedKFold

import latentia as lt


def main(output: str = "iris_covariances.png") -> None:
    iris = load_iris()
    X, y = iris.data, iris.target
    train, test = next(StratifiedKFold(n_splits=4).split(X, y))
    figure, panels = plt.subplots(
        2, 2, figsize=(9, 6.8), sharex=True, sharey=True, layout="constrained"
    )

    for ax, kind in zip(panels.flat, ["spherical", "diag", "tied", "full"], strict=True):
        model = lt.GaussianMixture(3, covariance_type=kind, max_iter=20, random_state=0)
        model.means_init = np.array([X[train][y[train] == k].mean(axis=0) for k in range(3)])
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            model.fit(X[train])  # the status is printed below
        seen, unseen = (100 * np.mean(model.predict(X[rows]) == y[rows]) for rows in (train, test))
        print(
            f"{kind}: training accuracy {seen:.1f}%, test accuracy {unseen:.1f}%, {model.status_}"
        )

        lt.plot.ellipses(model, columns=[0, 1], ax=ax).get_legend().remove()
        for k, name in enumerate(iris.target_names):
            colour = lt.plot.colour(k)  # by true species, so that mistakes show
            ax.scatter(*X[train][y[train] == k, :2].T, s=6, color=colour, label=name)
            ax.scatter(
                *X[test][y[test] == k, :2].T, marker="x", color=colour, label=f"{name}, test"
            )
        ax.set_title(f"{kind}: training {seen:.1f}%, test {unseen:.1f}%")
        ax.set(xlabel=iris.feature_names[0], ylabel=iris.feature_names[1], aspect="equal")
        ax.set(xlim=(3.6, 8.4), ylim=(1.6, 4.6))
        ax.label_outer()

    figure.legend(*ax.get_legend_handles_labels(), loc="outside lower center", ncols=3)
    figure.savefig(output, dpi=110)
    print(f"Wrote {output}")


if __name__ == "__main__":
    main(*sys.argv[1:])
