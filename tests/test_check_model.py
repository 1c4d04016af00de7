"""Each bug is planted in a right model, with and without a `q`."""

import numpy as np
import pytest
from own_models import (
    COUNTS,
    DAYS,
    GROUPS,
    POISSON_START,
    ABOWithQ,
    Alleles,
    LinkageWithQ,
    NormalMixtureWithQ,
    Normals,
    SharesWithQ,
    TwoPoissonsWithQ,
    only,
)
from scipy.stats import norm

from latentia.testing import check_model

X = np.random.default_rng(0).normal(np.repeat([0, 4], [70, 30]))
PROBLEMS = {
    LinkageWithQ: (COUNTS, 0.5),
    ABOWithQ: (GROUPS, Alleles(0.3, 0.2, 0.5)),
    TwoPoissonsWithQ: (DAYS, POISSON_START),
    NormalMixtureWithQ: (X, Normals(np.array([0.4, 0.6]), np.array([-1, 3.0]), np.array([1, 2.0]))),
    SharesWithQ: (norm.pdf(X[:, None], [0, 4, -3]), np.full(3, 1 / 3)),  # on the boundary
}


class WrongShare(LinkageWithQ):
    fault = "e_step"

    def e_step(self, theta, counts):
        stats, log_likelihood = super().e_step(theta, counts)
        return (counts[0] * theta / (1 + theta) + counts[3], stats[1]), log_likelihood


class WrongLikelihood(LinkageWithQ):
    fault = "e_step"

    def e_step(self, theta, counts):
        stats, log_likelihood = super().e_step(theta, counts)
        return stats, log_likelihood - counts[3] * np.log(theta)


class WrongRatio(LinkageWithQ):
    fault = "m_step"

    def m_step(self, stats, theta):
        return stats[0] / (stats[0] + 2 * stats[1])


class ForgetsHomozygotes(ABOWithQ):
    fault = "e_step"

    def e_step(self, p, n):
        a, b, genes = n["A"] + n["AB"], n["B"] + n["AB"], 2 * sum(n.values())
        return [a, b, genes - a - b, genes], super().e_step(p, n)[1]


class CountsPeople(ABOWithQ):
    fault = "m_step"

    def m_step(self, stats, p):
        return Alleles(*(2 * count / stats[3] for count in stats[:3]))


class PoolsTheDays(TwoPoissonsWithQ):
    fault = "m_step"

    def m_step(self, stats, params):
        return super().m_step(stats, params) | {"rates": stats[1] / stats[0].sum()}


class ForgetsTheWeights(NormalMixtureWithQ):
    fault = "e_step"

    def e_step(self, params, x):
        even = params._replace(weights=np.full(2, 0.5))
        return super().e_step(even, x)[0], super().e_step(params, x)[1]


class Unbiased(NormalMixtureWithQ):
    fault = "m_step"

    def m_step(self, stats, params):
        new, sizes = super().m_step(stats, params), stats[0].sum(axis=0)
        return new._replace(sds=new.sds * np.sqrt(sizes / (sizes - 1)))


class InPlace(SharesWithQ):
    fault = "m_step"

    def m_step(self, counts, weights):
        weights[:] = counts / counts.sum()
        return weights


class PerRow(SharesWithQ):
    fault = "e_step"

    def e_step(self, weights, densities):
        return super().e_step(weights, densities)[0], np.log(densities @ weights)


@pytest.mark.parametrize("kind", PROBLEMS)
def test_right_models_pass(kind):
    assert check_model(kind(), *PROBLEMS[kind]) is None
    assert check_model(only(kind(), "e_step", "m_step"), *PROBLEMS[kind]) is None


@pytest.mark.parametrize("with_q", [True, False])
@pytest.mark.parametrize(
    "kind",
    [
        WrongShare,
        WrongLikelihood,
        WrongRatio,
        ForgetsHomozygotes,
        CountsPeople,
        PoolsTheDays,
        ForgetsTheWeights,
        Unbiased,
        InPlace,
        PerRow,
    ],
)
def test_the_faulty_step_is_named(kind, with_q):
    model = kind() if with_q else only(kind(), "e_step", "m_step")
    with pytest.raises(AssertionError, match=f"^{kind.fault} (?!or)"):
        check_model(model, *PROBLEMS[kind.__base__])


def test_both_are_named_when_the_data_cannot_be_varied():
    class Hidden:
        m_step = WrongRatio.m_step

        def e_step(self, theta, _):
            return LinkageWithQ().e_step(theta, COUNTS)

    with pytest.raises(AssertionError, match=r"^e_step or m_step .* a q method"):
        check_model(Hidden(), None, 0.5)


def test_a_wrong_q_or_entropy_is_named():
    class WrongQ(LinkageWithQ):
        def q(self, theta, stats):
            return stats[0] * np.log(theta)

    class InBits(NormalMixtureWithQ):
        def entropy(self, params, x):
            return super().entropy(params, x) / np.log(2)

    for kind, name in [(WrongQ, "q"), (InBits, "entropy")]:
        with pytest.raises(AssertionError, match=f"^{name} is wrong"):
            check_model(kind(), *PROBLEMS[kind.__base__])


def test_a_partial_m_step_passes():
    class Halfway(LinkageWithQ):
        def m_step(self, stats, theta):
            return (theta + super().m_step(stats, theta)) / 2

    assert check_model(Halfway(), COUNTS, 0.5) is None
