"""Draw the figures of how-em-works.md.

Usage: python docs/images/how_em_works.py [FOLDER]
"""

import sys
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.stats import cauchy, poisson

from latentia import engine

BLUE, ORANGE, GREEN, GREY = "#0072b2", "#d55e00", "#009e73", "#444444"
VALUES = np.array([-4.4, -4.0, -3.7, 0.6, 1.6, 2.0, 2.3, 3.1])
DAYS = np.array([162, 267, 271, 185, 111, 61, 27, 8, 3, 1])  # Hasselblad (1969)


class CauchyCentre:
    """Each value is normal about the centre, with a hidden precision."""

    def e_step(self, centre: float, x: np.ndarray) -> tuple[np.ndarray, float]:
        precisions = 2 / (1 + (x - centre) ** 2)
        return np.array([precisions.sum(), precisions @ x]), cauchy.logpdf(x, centre).sum()

    def m_step(self, stats: np.ndarray, centre: float) -> float:
        return stats[1] / stats[0]

    def q(self, centre: float, stats: np.ndarray) -> float:
        return centre * stats[1] - centre**2 * stats[0] / 2


class TwoPoissons:
    """The parameters are the first component's share, and the two rates."""

    def e_step(self, params: np.ndarray, days: np.ndarray) -> tuple[np.ndarray, float]:
        deaths = np.arange(len(days))
        joint = [[params[0]], [1 - params[0]]] * poisson.pmf(deaths, params[1:, None])
        shares = joint / joint.sum(axis=0) * days
        return np.array([shares.sum(axis=1), shares @ deaths]), days @ np.log(joint.sum(axis=0))

    def m_step(self, stats: np.ndarray, params: np.ndarray) -> np.ndarray:
        return np.array([stats[0, 0] / stats[0].sum(), *stats[1] / stats[0]])

    def q(self, params: np.ndarray, stats: np.ndarray) -> float:
        weights, rates = [params[0], 1 - params[0]], params[1:]
        return stats[0] @ (np.log(weights) - rates) + stats[1] @ np.log(rates)


def draw_likelihood(ax: Axes, centres: np.ndarray) -> None:
    heights = [CauchyCentre().e_step(centre, VALUES)[1] for centre in centres]
    ax.plot(centres, heights, color=GREY, linewidth=2, label="log-likelihood")
    ax.set(xlabel="θ", ylabel="nats", ylim=(min(heights) - 0.3, max(heights) + 0.5))


def bounds(ax: Axes) -> None:
    centres = np.linspace(-1.3, 2.6, 200)
    trace = engine.trace(CauchyCentre(), VALUES, -0.9, tol=0, max_iter=3)
    draw_likelihood(ax, centres)
    for i, colour in enumerate([BLUE, ORANGE, GREEN]):
        old, new = trace.params[i : i + 2]
        bound = engine.LowerBound(CauchyCentre(), VALUES, old)
        ax.plot(centres, [bound(c) for c in centres], color=colour, label=f"bound {i + 1}")
        ax.plot(old, trace.bound[i], "o", color=colour, zorder=3)
        ax.plot(new, trace.raised_bound[i], "s", color=colour)
        ax.vlines(new, trace.raised_bound[i], trace.fit.history[i], colour, "dotted")
    ax.plot([], "o", color=GREY, label="E-step: the bound touches")
    ax.plot([], "s", color=GREY, label="M-step: its top")
    ax.plot([], ":", color=GREY, label="KL gap")


def maxima(ax: Axes) -> None:
    draw_likelihood(ax, np.linspace(-5.5, 4.5, 300))
    for start, colour in [(-2.4, ORANGE), (-1.2, BLUE)]:
        trace = engine.trace(CauchyCentre(), VALUES, start, tol=1e-3)
        ax.plot(trace.params[:-1], trace.log_likelihood, "o", color=colour, label=f"from {start}")


def rates(ax: Axes) -> None:
    start = np.array([0.3, 1, 5])
    best = engine.fit(TwoPoissons(), DAYS, start, tol=1e-12)
    rate = engine.convergence_rate(TwoPoissons(), DAYS, best.params)
    methods = {
        f"EM, rate {rate:.4f}": engine.EM(),
        "SQUAREM": engine.SQUAREM(),
        "Newton": engine.Newton(),
    }
    for (name, method), colour in zip(methods.items(), [BLUE, ORANGE, GREEN], strict=True):
        points = []
        for step in method(TwoPoissons(), DAYS, start):
            points.append((step.passes, max(best.objective - step.objective, 1e-10)))
            if points[-1][1] < 1e-8:
                break
        ax.loglog(*np.transpose(points), color=colour, label=name)
    ax.set(xlabel="passes over the data", ylabel="nats short of the maximum", ylim=(1e-8, 1e3))


def main(folder: str | Path = Path(__file__).parent) -> None:
    for draw in (bounds, maxima, rates):
        figure = Figure(figsize=(7, 3.8), layout="constrained")
        ax = figure.add_subplot()
        draw(ax)
        ax.spines[["top", "right"]].set_visible(False)
        ax.legend(frameon=False)
        figure.savefig(Path(folder) / f"em-{draw.__name__}.png", dpi=110)


if __name__ == "__main__":
    main(*sys.argv[1:])
