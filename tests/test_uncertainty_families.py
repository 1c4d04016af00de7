"""Standard errors for each family, in mixtures and in hidden Markov models."""

import numpy as np
import pytest
from hessians import agree, chained, densities, errors_of, independent, mixed, normal, sticky
from scipy import stats
from scipy.special import logsumexp

import latentia as lt
from latentia import families
from latentia.engine import trees

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def multinomial(X, chances):
    seen = chances * ~np.isnan(X)[:, None]
    shares = chances / np.maximum(seen.sum(axis=-1, keepdims=True), 1e-300)
    return (np.nan_to_num(X)[:, None] * np.log(shares)).sum(axis=-1)


def regression(X, lines, sigmas):
    scores = stats.norm.logpdf(X[:, 1:], lines[:, 0] + X[:, :1] * lines[:, 1], sigmas[:, 0])
    return np.nan_to_num(scores)


# The family, how to draw rows given their states, the log-densities, and the parameters' kinds.
FAMILIES = {
    "poisson": (
        families.Poisson(),
        lambda rng, z: rng.poisson([2, 3] + 5 * z),
        lambda X, rates: independent(X, lambda x: stats.poisson.logpmf(x, rates)),
        "p",
    ),
    "binomial": (
        families.Binomial(8),
        lambda rng, z: rng.binomial(8, [0.2, 0.3] + 0.4 * z),
        lambda X, p: independent(X, lambda x: stats.binom.logpmf(x, 8, p)),
        "c",
    ),
    "bernoulli": (
        families.Bernoulli(),
        lambda rng, z: rng.binomial(1, [0.2] * 5 + 0.6 * z),
        lambda X, p: independent(X, lambda x: stats.bernoulli.logpmf(x, p)),
        "c",
    ),
    "categorical": (
        families.Categorical(),
        lambda rng, z: rng.binomial(2, [0.25] * 4 + 0.5 * z),
        lambda X, p: independent(X, lambda x: ((x[..., None] == range(3)) * np.log(p)).sum(-1)),
        "s",
    ),
    "exponential": (
        families.Exponential(),
        lambda rng, z: rng.exponential([1, 2] + 12 * z),
        lambda X, rates: independent(X, lambda x: stats.expon.logpdf(x, scale=1 / rates)),
        "p",
    ),
    "gamma": (
        families.Gamma(),
        lambda rng, z: rng.gamma([2, 3] + 8 * z),
        lambda X, a, b: independent(X, lambda x: stats.gamma.logpdf(x, a, scale=1 / b)),
        "pp",
    ),
    "multinomial": (
        families.Multinomial(),
        lambda rng, z: rng.multinomial(15, np.where(z, [0.6, 0.3, 0.1], [0.2, 0.3, 0.5])),
        multinomial,
        "s",
    ),
    "regression": (
        families.Regression(1),
        lambda rng, z: rng.normal(size=(len(z), 2)) @ [[1, 1], [0, 1]] + [2, 4] * z,
        regression,
        "fp",
    ),
    "student": (
        families.StudentT(),
        lambda rng, z: rng.normal(size=(len(z), 2)) / rng.gamma(2, 0.5, z.shape) ** 0.5 + 5 * z,
        lambda X, *own: densities(X, stats.multivariate_t, *own),
        "fmp",
    ),
}


def stated(params):
    return [own for name, own in params._asdict().items() if name not in ("whiten", "log_peak")]


@pytest.mark.parametrize("name", FAMILIES)
def test_families_with_holes(rng, name):
    family, draw, scores, kinds = FAMILIES[name]
    X = 1.0 * draw(rng, 1 * (rng.random((400, 1)) < 0.4))
    X[rng.random(X.shape) < 0.05] = np.nan
    model = lt.Mixture(2, family, n_init=2, random_state=0).fit(X)
    fitted = model.weights_, *stated(model.params_)
    expected = errors_of(lambda w, *own: mixed(scores(X, *own), w), fitted, "s" + kinds)
    errors = model.standard_errors(X)
    agree([errors.weights_, stated(errors.params_)], expected, 5e-3)


class Counts:
    """A user's family, whose parameters are a dict and include some that sum to 1."""

    def log_prob(self, params, X):
        coins = np.log(params["sides"]).T[X[:, 1].astype(int)]
        return stats.poisson.logpmf(X[:, :1], params["rates"]) + coins

    def stats(self, params, X, resp):
        return resp.T @ X[:, 0], resp.T @ (X[:, 1:] == [0, 1])

    def m_step(self, sums, params):
        rows = sums[1].sum(axis=1)
        return {"rates": sums[0] / rows, "sides": sums[1] / rows[:, None]}

    def sample(self, params, states, rng):
        coins = rng.random(len(states)) < params["sides"][states, 1]
        return 1.0 * np.column_stack([rng.poisson(params["rates"][states]), coins])


class CountsWithQ(Counts, families.Family):
    def q(self, params, sums, at):
        counting = sums[0] @ np.log(params["rates"]) - sums[1].sum(axis=1) @ params["rates"]
        return counting + np.sum(sums[1] * np.log(params["sides"]))


@pytest.mark.parametrize("family", [Counts(), CountsWithQ()])
def test_a_family_of_ones_own_beside_another(rng, family):
    z = 1 * (rng.random(300) < 0.4)
    X = np.column_stack([rng.poisson(2 + 5 * z), rng.random(300) < 0.3 + z / 3, rng.normal(2 * z)])
    model = lt.Mixture(2, {(0, 1): family}, random_state=0).fit(X)
    own, gaussian = model.params_.values()

    def log_likelihood(weights, rates, sides, *rest):
        scores = family.log_prob({"rates": rates, "sides": sides}, X)
        return mixed(scores + normal(X[:, 2:], *rest), weights)

    expected = errors_of(log_likelihood, [model.weights_, *own.values(), *gaussian[:2]], "spsfm")
    errors = model.standard_errors(X)
    agree([errors.weights, errors.params[0, 1], errors.params[(2,)][:2]], expected)


def test_gaussian_hmm_with_gaps_and_priors(rng):
    states, lengths = sticky(rng)
    X = rng.normal(size=(len(states), 2)) + 2.5 * states[:, None]
    X[rng.random(X.shape) < 0.05] = np.nan
    priors = {"transmat_prior": 6.0, "means_prior": 1.0, "means_weight": 10.0}
    model = lt.GaussianHMM(2, "full", n_init=2, random_state=0, **priors).fit(X, lengths)

    def log_posterior(start, moves, means, matrices):
        pulls = np.vecdot(means - 1, np.linalg.solve(matrices, means[..., None] - 1)[..., 0])
        prior = 5 * np.log(moves).sum() - 5 * pulls.sum()
        return chained(normal(X, means, matrices), start, moves, 12) + prior

    fitted = model.startprob_, model.transmat_, model.means_, model.covars_
    agree(dict(model.standard_errors(X, lengths)), errors_of(log_posterior, fitted, "ssfm"))


@pytest.mark.parametrize("name", ["categorical", "multinomial", "general"])
def test_hmms_of_counts_and_symbols(rng, name):
    states, lengths = sticky(rng, 60)
    chances = np.array([[0.75, 0.15, 0.1], [0.1, 0.15, 0.75]])[states]
    counts = rng.multinomial(1 if name == "categorical" else 3, chances)
    X = counts.argmax(axis=1)[:, None] if name == "categorical" else counts
    model = {
        "categorical": lt.CategoricalHMM(2),
        "multinomial": lt.MultinomialHMM(2),
        "general": lt.HMM(2, families.Multinomial()),
    }[name]
    errors = model.set_params(n_init=3, random_state=0).fit(X, lengths).standard_errors(X, lengths)
    emitted = model.params_.probabilities.reshape(2, 3)
    expected = errors_of(
        lambda start, moves, p: chained(counts @ np.log(p).T, start, moves, 12),
        (model.startprob_, model.transmat_, emitted),
        "sss",
    )
    agree(dict(errors), expected, 5e-3)


def test_hmm_of_gaussian_mixtures(rng):
    states, lengths = sticky(rng)
    X = rng.normal(12 * states + 4 * (rng.random(len(states)) < 0.4))[:, None]
    model = lt.GMMHMM(2, 2, random_state=0).fit(X, lengths)

    def log_likelihood(start, moves, weights, means, variances):
        scores = stats.norm.logpdf(X[..., None], means[..., 0], np.sqrt(variances[..., 0]))
        return chained(logsumexp(scores, -1, weights), start, moves, 12)

    fitted = model.startprob_, model.transmat_, model.weights_, model.means_, model.covars_
    agree(dict(model.standard_errors(X, lengths)), errors_of(log_likelihood, fitted, "sssfp"))


def test_one_sequence_puts_the_start_on_the_boundary(reference):
    X = reference("earthquakes_poisson_hmm_k2")[2].to_numpy()
    model = lt.PoissonHMM(2, random_state=0).fit(X)
    errors = model.standard_errors(X)
    assert errors.boundary == ["startprob[0]", "startprob[1]"]
    assert np.isnan(errors.startprob_).all()
    assert np.isnan(errors.intervals()[1].startprob_).all()

    def log_likelihood(moves, rates):
        return chained(stats.poisson.logpmf(X, rates[:, 0]), model.startprob_, moves, len(X))

    expected = errors_of(log_likelihood, (model.transmat_, model.lambdas_), "sp")
    agree([errors.transmat_, errors.lambdas_], expected)


def test_structural_zeros_are_fixed_and_weights_repeat_sequences(rng):
    states = (np.arange(10) > rng.integers(-2, 9, (30, 1))).ravel()
    X, weights = rng.normal(3 * states)[:, None], rng.integers(1, 4, 30)
    model = lt.HMM(2, transmat_init=[[0.5, 0.5], [0, 1]], random_state=0).fit(X, [10] * 30, weights)
    errors = model.standard_errors(X, [10] * 30, weights)
    assert not errors.transmat_[1].any()
    assert errors.transmat_[0].all()
    assert not errors.boundary
    repeated = model.standard_errors(X.reshape(30, 10, 1).repeat(weights, axis=0))
    agree(dict(repeated), trees.flatten(dict(errors)))
