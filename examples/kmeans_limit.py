"""k-means is EM for equal, round Gaussians whose variance goes to zero.

As the variance shrinks, the responsibilities harden to 0 and 1, and EM's means become the centres.
"""

import numpy as np
from scipy.special import logsumexp
from sklearn.datasets import load_iris

import latentia as lt


class RoundGaussians:
    def __init__(self, variance: float) -> None:
        self.variance = variance

    def e_step(self, means: np.ndarray, X: np.ndarray) -> tuple[tuple[np.ndarray, ...], float]:
        scores = -((X[:, None] - means) ** 2).sum(axis=2) / (2 * self.variance)
        densities = logsumexp(scores, axis=1, keepdims=True)  # up to a constant
        responsibilities = np.exp(scores - densities)
        return (responsibilities.sum(axis=0), responsibilities.T @ X), densities.sum()

    def m_step(self, stats: tuple[np.ndarray, ...], means: np.ndarray) -> np.ndarray:
        sizes, sums = stats
        return sums / sizes[:, None]


X = load_iris().data
start = X[[0, 50, 100]]
centres = lt.KMeans(3, init=start).fit(X).cluster_centers_
for variance in (1, 0.1, 0.01, 0.001):
    fit = lt.engine.fit(RoundGaussians(variance), X, start, method=lt.engine.EM())
    distance = abs(fit.params - centres).max()
    print(f"Variance {variance}: the means are within {distance:.4f} of k-means")
