"""Genetic linkage, the first example of Dempster, Laird and Rubin (1977); counts from Rao (1965).

197 animals fall into four classes, with probabilities 1/2 + θ/4, (1 - θ)/4, (1 - θ)/4 and θ/4. The
hidden variable is how many of the first class belong to its θ/4 part.
"""

import numpy as np

from latentia import engine


class Linkage:
    def e_step(self, theta: float, counts: np.ndarray) -> tuple[tuple[float, float], float]:
        hidden = counts[0] * theta / (2 + theta)
        cells = np.array([2 + theta, 1 - theta, 1 - theta, theta]) / 4
        return (hidden + counts[3], counts[1] + counts[2]), counts @ np.log(cells)

    def m_step(self, stats: tuple[float, float], theta: float) -> float:
        return stats[0] / (stats[0] + stats[1])


def show(iteration: int, step: engine.Step) -> None:
    print(f"{iteration:2}  {step.params:.9f}")


counts = np.array([125, 18, 20, 34])
fit = engine.fit(Linkage(), counts, 0.5, method=engine.EM(), tol=1e-12, callback=show)
result = engine.uncertainty(Linkage(), counts, fit.params)
print(f"Estimate {fit.params:.7f}, standard error {result.standard_errors:.5f}")
print(f"Rate of convergence {result.rate:.4f}")
