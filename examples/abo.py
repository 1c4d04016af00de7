"""Allele frequencies from the blood groups of 521 patients (Clarke et al., 1959).

Group A hides the genotypes AA and AO, and group B hides BB and BO. The E-step counts the expected
genes. The frequencies sum to 1, which the standard errors learn from the M-step.
"""

from dataclasses import dataclass

import numpy as np

from latentia import engine


@dataclass(frozen=True)
class Frequencies:
    a: float
    b: float
    o: float


class GeneCounting:
    def e_step(self, p: Frequencies, n: dict[str, int]) -> tuple[np.ndarray, float]:
        chances = {
            "A": p.a**2 + 2 * p.a * p.o,
            "B": p.b**2 + 2 * p.b * p.o,
            "AB": 2 * p.a * p.b,
            "O": p.o**2,
        }
        aa, bb = n["A"] * p.a**2 / chances["A"], n["B"] * p.b**2 / chances["B"]
        ao, bo = n["A"] - aa, n["B"] - bb
        genes = np.array([2 * aa + ao + n["AB"], 2 * bb + bo + n["AB"], ao + bo + 2 * n["O"]])
        return genes, sum(n[group] * np.log(chances[group]) for group in n)

    def m_step(self, genes: np.ndarray, p: Frequencies) -> Frequencies:
        return Frequencies(*genes / genes.sum())


groups = {"A": 186, "B": 38, "AB": 13, "O": 284}
fit = engine.fit(GeneCounting(), groups, Frequencies(0.3, 0.2, 0.5))
errors = engine.standard_errors(GeneCounting(), groups, fit.params)
for allele, estimate in vars(fit.params).items():
    print(f"{allele.upper()}  {estimate:.4f}, standard error {getattr(errors, allele):.5f}")
