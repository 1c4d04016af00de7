"""Nothing hidden: a defect rate by Bernoulli maximum likelihood.

Of 200 parts, 14 are defective. With no hidden variable the E-step only counts, and the first M-step
is the answer: the observed share.
"""

import numpy as np

from latentia import engine


class Bernoulli:
    def e_step(self, rate: float, defective: np.ndarray) -> tuple[tuple[int, int], float]:
        bad, parts = defective.sum(), len(defective)
        return (bad, parts), bad * np.log(rate) + (parts - bad) * np.log(1 - rate)

    def m_step(self, stats: tuple[int, int], rate: float) -> float:
        bad, parts = stats
        return bad / parts


defective = np.arange(200) < 14
fit = engine.fit(Bernoulli(), defective, 0.5)
result = engine.uncertainty(Bernoulli(), defective, fit.params)
print(f"Defect rate {fit.params:.4f}, standard error {result.standard_errors:.4f}")
print("95% interval {:.4f} to {:.4f}".format(*result.intervals()))
print(f"Fraction of missing information {result.rate:.4f}")
