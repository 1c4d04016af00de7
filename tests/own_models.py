"""Models as a statistician would write them, for the engine's tests."""

from dataclasses import dataclass
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np
from scipy.special import entr, gammaln, xlogy
from scipy.stats import poisson

COUNTS = np.array([125, 18, 20, 34])  # Rao (1965), as used by Dempster, Laird and Rubin (1977)
DAYS = np.array([162, 267, 271, 185, 111, 61, 27, 8, 3, 1])  # Hasselblad (1969)
GROUPS = {"A": 186, "B": 38, "AB": 13, "O": 284}  # Clarke et al. (1959)
POISSON_START = {"share": 0.3, "rates": np.array([1.0, 5.0])}


class Linkage:
    def e_step(self, theta, counts):
        cells = np.array([2 + theta, 1 - theta, 1 - theta, theta]) / 4
        hidden = counts[0] * theta / (2 + theta)
        return (hidden + counts[3], counts[1] + counts[2]), xlogy(counts, cells).sum()

    def m_step(self, stats, theta):
        return stats[0] / (stats[0] + stats[1])


class LinkageWithQ(Linkage):
    def q(self, theta, stats):
        return xlogy(stats[0], theta) + xlogy(stats[1], 1 - theta)


@dataclass(frozen=True)
class Alleles:
    a: float
    b: float
    o: float


class ABO:
    """The M-step divides by a known total, so only real statistics keep the sum at one."""

    def e_step(self, p, n):
        cells = [p.a**2 + 2 * p.a * p.o, p.b**2 + 2 * p.b * p.o, 2 * p.a * p.b, p.o**2]
        aa, bb = n["A"] * p.a**2 / cells[0], n["B"] * p.b**2 / cells[1]
        a, b, genes = n["A"] + aa + n["AB"], n["B"] + bb + n["AB"], 2 * sum(n.values())
        return [a, b, genes - a - b, genes], np.log(cells) @ list(n.values())

    def m_step(self, stats, p):
        return Alleles(*(count / stats[3] for count in stats[:3]))


class ABOWithQ(ABO):
    def q(self, p, stats):
        return np.log([p.a, p.b, p.o]) @ stats[:3]


class TwoPoissons:
    def joint(self, params, days):
        weights = np.array([[params["share"]], [1 - params["share"]]])
        return weights * poisson.pmf(np.arange(len(days)), params["rates"][:, None])

    def e_step(self, params, days):
        joint = self.joint(params, days)
        shares = joint / joint.sum(axis=0) * days
        return (shares.sum(axis=1), shares @ np.arange(len(days))), days @ np.log(joint.sum(axis=0))

    def m_step(self, stats, params):
        return {"rates": stats[1] / stats[0], "share": stats[0][0] / stats[0].sum()}


class TwoPoissonsWithQ(TwoPoissons):
    def q(self, params, stats):
        weights, rates = [params["share"], 1 - params["share"]], params["rates"]
        return stats[0] @ (np.log(weights) - rates) + stats[1] @ np.log(rates)

    def q_constant(self, days):
        return -days @ gammaln(np.arange(len(days)) + 1)

    def entropy(self, params, days):
        joint = self.joint(params, days)
        return entr(joint / joint.sum(axis=0)).sum(axis=0) @ days


class Normals(NamedTuple):
    weights: np.ndarray
    means: np.ndarray
    sds: np.ndarray


class NormalMixture:
    """Its statistics are the responsibilities and the data themselves."""

    def log_joint(self, params, x):
        z = (x[:, None] - params.means) / params.sds
        return np.log(params.weights / params.sds) - z**2 / 2 - np.log(2 * np.pi) / 2

    def e_step(self, params, x):
        joint = np.exp(self.log_joint(params, x))
        return (joint / joint.sum(axis=1, keepdims=True), x), np.log(joint.sum(axis=1)).sum()

    def m_step(self, stats, params):
        shares, x = stats
        means = x @ shares / shares.sum(axis=0)
        variances = (shares * (x[:, None] - means) ** 2).sum(axis=0) / shares.sum(axis=0)
        return Normals(shares.mean(axis=0), means, np.sqrt(variances))


class NormalMixtureWithQ(NormalMixture):
    def q(self, params, stats):
        return (stats[0] * self.log_joint(params, stats[1])).sum()

    def entropy(self, params, x):
        return entr(self.e_step(params, x)[0][0]).sum()

    @property
    def conditional_steps(self):
        def spreads(stats, params):
            shares, x = stats
            squares = (shares * (x[:, None] - params.means) ** 2).sum(axis=0)
            return params._replace(sds=np.sqrt(squares / shares.sum(axis=0)))

        return spreads, lambda stats, old: self.m_step(stats, old)._replace(sds=old.sds)

    def c_step(self, params, x):
        return self.assigned(params, x, self.log_joint(params, x))

    def s_step(self, params, x, rng):
        scores = self.log_joint(params, x)
        return self.assigned(params, x, scores + rng.gumbel(size=scores.shape))

    def assigned(self, params, x, scores):
        stats = np.eye(scores.shape[1])[scores.argmax(axis=1)], x
        return stats, self.q(params, stats), self.e_step(params, x)[1]


class Shares:
    """The weights of known densities, which are the columns of the data."""

    def e_step(self, weights, densities):
        mixed = densities @ weights
        return weights * (densities / mixed[:, None]).sum(axis=0), np.log(mixed).sum()

    def m_step(self, counts, weights):
        return counts / counts.sum()


class SharesWithQ(Shares):
    def q(self, weights, counts):
        return xlogy(counts, weights).sum()


def only(model, *names):
    """The model with no methods but these."""
    return SimpleNamespace(**{name: getattr(model, name) for name in names})
