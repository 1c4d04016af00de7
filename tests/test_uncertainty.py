"""Standard errors, against published values and numerical Hessians of SciPy's likelihoods."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.linalg import expm
from scipy.special import logsumexp

import latentia as lt
from latentia import families
from latentia.engine import trees
from latentia.families.structures import CODES

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def numerical(log_likelihood, build, size, step=1e-3):
    """Errors of `build(offset)`, a tuple of arrays, by second differences and the delta method."""
    steps, hessian = step * np.eye(size), np.zeros((size, size))

    def bend(offset):
        return 2 * top - log_likelihood(*build(offset)) - log_likelihood(*build(-offset))

    top = log_likelihood(*build(np.zeros(size)))
    own = [bend(offset) for offset in steps]
    for i, j in zip(*np.triu_indices(size, 1), strict=True):
        hessian[i, j] = (bend(steps[i] + steps[j]) - own[i] - own[j]) / 2
    covariance = np.linalg.inv(hessian + hessian.T + np.diag(own))
    slopes = np.array([trees.flatten(build(s)) - trees.flatten(build(-s)) for s in steps]) / 2
    return np.sqrt(np.abs(np.einsum("ia,ij,ja->a", slopes, covariance, slopes)))


def errors_of(log_likelihood, estimates, kinds):
    """`kinds` has a letter for each array: free, positive, chance, simplex, matrix or held."""

    def moved(values, kind, take):
        if kind == "s":
            odds = values.copy()
            odds[..., 1:] *= np.exp(take(values[..., 1:].shape))
            return odds / odds.sum(axis=-1, keepdims=True)
        if kind == "m":
            lower, where = np.linalg.cholesky(values), np.tril_indices(values.shape[-1])
            lower[..., *where] += take(lower[..., *where].shape) * 0.3
            return lower @ lower.mT
        if kind == "h":
            return values
        return values + take(values.shape) * {"f": 1, "p": values, "c": values * (1 - values)}[kind]

    def build(offset):
        numbers = iter(offset)

        def take(shape):
            return np.reshape([next(numbers) for _ in range(np.prod(shape))], shape)

        built = tuple(moved(v, kind, take) for v, kind in zip(estimates, kinds, strict=True))
        build.size = len(offset) - len(list(numbers))
        return built

    build(np.zeros(999))
    return numerical(log_likelihood, build, build.size)


def agree(found, expected, rtol=3e-3):
    assert_allclose(trees.flatten(found), expected, rtol=rtol, atol=1e-7)


def densities(X, law, *parameters):
    """(n, K) for the observed cells. The first two parameters are locations and matrices."""
    scores, seen = np.zeros((len(X), len(parameters[0]))), ~np.isnan(X)
    for code in np.unique(codes := seen @ 2 ** np.arange(X.shape[1])):
        rows = codes == code
        if (kept := seen[rows][0]).any():
            for k, (mean, matrix, *rest) in enumerate(zip(*parameters, strict=True)):
                own = mean[kept], matrix[np.ix_(kept, kept)], *map(float, np.ravel(rest))
                scores[rows, k] = law.logpdf(X[rows][:, kept], *own)
    return scores


def normal(X, means, covariances):
    return densities(X, stats.multivariate_normal, means, covariances)


def mixed(scores, weights):
    return np.logaddexp.reduce(scores + np.log(weights), axis=1).sum()


def chained(scores, start, transitions, length):
    """The forward algorithm, on sequences of one length."""
    steps, total = np.exp(scores).reshape(-1, length, len(start)).swapaxes(0, 1), 0.0
    for step in steps:
        joint = start * step
        total += np.log(joint.sum(axis=1)).sum()
        start = joint / joint.sum(axis=1, keepdims=True) @ transitions
    return total


def blobs(rng, n=240, d=2, holes=0.0):
    states = rng.random(n) < 0.4
    maps = rng.normal(0, 0.4, (2, d, d)) + np.diag(np.linspace(0.7, 1.5, d))
    X = (rng.normal(size=(n, 1, d)) @ maps[1 * states])[:, 0] + 3.5 * states[:, None]
    return np.where(rng.random(X.shape) < holes, np.nan, X), 1 * states


def sticky(rng, sequences=30, length=12):
    switches = rng.random((sequences, length)) < np.r_[0.5, np.full(length - 1, 0.2)]
    return (switches.cumsum(axis=1) % 2).ravel(), [length] * sequences


@pytest.fixture
def faithful(reference):
    X = reference("faithful_waiting_k2")[2]
    return lt.GaussianMixture(2, random_state=0).fit(X), X


def test_faithful(reference, faithful):
    expected = reference("faithful_waiting_k2")[0]["standard_errors"]
    errors = faithful[0].standard_errors(faithful[1])
    agree([errors.weights_[0], errors.means], expected["observed_information"][:3], 1e-3)
    agree(errors["covariances"], expected["observed_information_of_variances"], 1e-3)
    published = np.array(expected["covariance_matrix"])[:3, :3]
    assert_allclose(errors.covariance[np.ix_([0, 2, 3], [0, 2, 3])], published, rtol=2e-3)
    assert errors["means_"] is errors.means_
    assert list(errors) == ["weights", "means", "covariances"]
    assert errors.passes <= 2 * 5 + 4


def test_death_notices_by_weight_and_by_row(reference):
    case, table, X = reference("death_notices_poisson_k2")
    days = table.iloc[:, 1].to_numpy()
    model = lt.Mixture(2, families.Poisson(), random_state=0).fit(X, sample_weight=days)
    errors = model.standard_errors(X, days)
    agree([errors.weights_[0], errors.params_.rates], case["standard_errors"])
    repeated = model.standard_errors(X.loc[X.index.repeat(days)])
    agree(dict(repeated), trees.flatten(dict(errors)), 1e-4)


@pytest.mark.parametrize("code", CODES)
def test_structures(rng, code):
    X = blobs(rng, 150, d=3)[0]
    model = lt.GaussianMixture(2, covariance_type=code, n_init=2, random_state=0).fit(X)
    values, axes = np.linalg.eigh(model.covariances_)
    if code[2] != "V":
        axes = np.array([axes[0] if code[2] == "E" else np.eye(3)] * 2)
        values = (axes.mT @ model.covariances_ @ axes).diagonal(axis1=1, axis2=2)

    def build(offset):
        numbers = iter(offset)

        def take(letter, size):
            copies = [[next(numbers) for _ in range(size)] for _ in range("IEV".index(letter))]
            return np.zeros((2, size)) + (copies or 0)

        volume, shape, angles = map(take, code, (1, 2, 3))
        variances = values * np.exp(volume + np.column_stack([shape, -shape.sum(axis=1)]))
        turned = axes @ [expm(np.cross(np.eye(3), angle)) for angle in angles]
        weights = model.weights_ + np.array([0.2, -0.2]) * next(numbers)
        return weights, model.means_ + take("V", 3), turned * variances[:, None] @ turned.mT

    expected = numerical(lambda w, *own: mixed(normal(X, *own), w), build, model.n_parameters_)
    agree(dict(model.standard_errors(X)), expected, 5e-3)


@pytest.mark.parametrize("kind", ["spherical", "diag", "tied"])
def test_shapes_are_those_of_the_attributes(iris, kind):
    model = lt.GaussianMixture(3, covariance_type=kind, n_init=2, random_state=0).fit(iris)
    errors = model.standard_errors(iris)
    assert errors.covariances_.shape == model.covariances_.shape
    assert len(errors.table()) == model.n_parameters_ + 1


def test_holes_labels_and_noise_together(rng):
    X, states = blobs(rng, holes=0.1)
    X[:25], labels = rng.uniform(-12, 15, (25, 2)), np.where(np.arange(240) > 200, states, -1)
    model = lt.GaussianMixture(2, noise=True, random_state=0).fit(X, labels=labels)
    flat = ~np.isnan(X) @ -np.log(np.nanmax(X, axis=0) - np.nanmin(X, axis=0))
    forbidden = (labels[:, None] >= 0) & (labels[:, None] != np.arange(3))

    def log_likelihood(weights, *own):
        return mixed(np.where(forbidden, -np.inf, np.c_[normal(X, *own), flat]), weights)

    fitted = np.append(model.weights_, model.noise_weight_), model.means_, model.covariances_
    agree(dict(model.standard_errors(X, labels=labels)), errors_of(log_likelihood, fitted, "sfm"))


@pytest.mark.parametrize(
    ("name", "kinds"), [("weights", "hfm"), ("means", "shm"), ("covariances", "sfh")]
)
def test_fixed_parameters(rng, name, kinds):
    X, given = blobs(rng)[0], {"weights_init": [0.5, 0.5], "means_init": [[0, 0], [3, 3]]}
    model = lt.GaussianMixture(2, fixed=name, precisions_init=[np.eye(2)] * 2, **given).fit(X)
    fitted = model.weights_, model.means_, model.covariances_
    errors = model.standard_errors(X)
    agree(dict(errors), errors_of(lambda w, *own: mixed(normal(X, *own), w), fitted, kinds))
    assert not errors[name].any()
    assert not errors.boundary
    assert_allclose(errors.intervals()[0][name], errors.estimates[name])


def test_redundant_columns_follow_the_others(rng):
    X = blobs(rng)[0]
    wide = np.column_stack([X, 3 * X[:, 0] + 1, np.ones(len(X))])
    with pytest.warns(UserWarning, match="Left out"):
        errors = lt.GaussianMixture(2, random_state=0).fit(wide).standard_errors(wide)
    plain = lt.GaussianMixture(2, random_state=0).fit(X).standard_errors(X)
    agree(errors.means_, np.column_stack([plain.means_, 3 * plain.means_[:, 0], [0, 0]]).ravel())
    agree(errors.covariances_[:, 2, 2], 9 * plain.covariances_[:, 0, 0])


@pytest.mark.parametrize("kind", ["full", "diag", "VEE"])
def test_units_and_origin_do_not_matter(rng, kind):
    X, units = blobs(rng)[0], np.array([1e-7, 1e6])
    plain, scaled = (
        lt.GaussianMixture(2, covariance_type=kind, random_state=0).fit(Y).standard_errors(Y)
        for Y in (X, (X + 1e7) * units)
    )
    agree([scaled.weights_, scaled.means_ / units], trees.flatten([plain.weights_, plain.means_]))


def test_fractional_weights_only_say_how_rows_compare(rng):
    X, weights = blobs(rng)[0], rng.uniform(0.5, 2, 240)
    model = lt.GaussianMixture(2, random_state=0).fit(X, sample_weight=weights)
    errors = [model.standard_errors(X, weights * factor) for factor in (1e-6, 1e6 + 0.1)]
    agree(dict(errors[0]), trees.flatten(dict(errors[1])))
    even = lt.GaussianMixture(2, random_state=0).fit(X)
    agree(
        dict(even.standard_errors(X, np.full(240, 0.01))),
        trees.flatten(dict(even.standard_errors(X))),
    )


def independent(X, law):
    return np.nansum(
        np.where(np.isnan(X)[:, None], np.nan, law(np.nan_to_num(X, nan=1)[:, None])), -1
    )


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
    model = lt.Mixture(2, {(0, 1): family}, n_init=2, random_state=0).fit(X)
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


def test_probabilities_of_zero_are_named_and_held(reference):
    X = reference("carcinoma_lca_k2")[2]
    model = lt.Mixture(2, random_state=0).fit(X)
    errors, chances = model.standard_errors(X), model.params_.probabilities[..., 1]
    inside = (chances > 1e-6) & (chances < 1 - 1e-6)
    assert np.array_equal(np.isfinite(errors.params_.probabilities[..., 1]), inside)
    assert len(errors.boundary) == 10
    assert "probabilities[0, C, 1]" in errors.boundary

    def log_likelihood(weights, free):
        own = chances.round()
        own[inside] = free
        return mixed(stats.bernoulli.logpmf(X.to_numpy()[:, None], own).sum(axis=-1), weights)

    expected = errors_of(log_likelihood, (model.weights_, chances[inside]), "sc")
    agree([errors.weights_, errors.params_.probabilities[..., 1][inside]], expected)
    lower, upper = (own.params_.probabilities[..., 1][inside] for own in errors.intervals(0.999))
    assert ((lower > 0) & (lower < chances[inside]) & (chances[inside] < upper) & (upper < 1)).all()


@pytest.mark.parametrize("kind", ["diag", "full"])
def test_a_variance_on_its_floor(rng, kind):
    X, labels = blobs(rng)
    X[labels == 1, 1] = 2.0
    model = lt.GaussianMixture(2, covariance_type=kind).fit(X, labels=labels)
    errors, n = model.standard_errors(X, labels=labels), np.bincount(labels)
    variances = errors.covariances_ if kind == "diag" else errors.covariances_.diagonal(0, 1, 2)
    assert np.isnan(variances[1, 1])
    assert np.isfinite(variances[1, 0]) == (kind == "diag")
    agree(variances[0], X[labels == 0].var(axis=0) * np.sqrt(2 / n[0]))
    agree(errors.means_[1, 0], X[labels == 1, 0].std() / np.sqrt(n[1]))


def test_a_rate_of_zero_and_a_capped_df(rng):
    z = np.arange(300) % 2
    X = pd.DataFrame({"n": z * rng.poisson(4, 300), "x": rng.uniform(size=300) + 3 * z})
    family = {"n": families.Poisson(), "x": families.StudentT()}
    errors = lt.Mixture(2, family, n_init=1, random_state=0).fit(X).standard_errors(X)
    assert errors.boundary == ["rates[0, n]", "df[0, x]", "df[1, x]"]
    agree(errors.params[("n",)].rates[1], np.sqrt(X.n[z == 1].mean() / 150))


def test_what_the_data_do_not_determine(rng):
    X = rng.binomial(1, [0.25, 0.3] + 0.4 * (rng.random((500, 1)) < 0.5))
    errors = lt.Mixture(2, families.Bernoulli(), n_init=1, random_state=0).fit(X).standard_errors(X)
    assert np.isinf(errors.weights_).all()
    assert "weights[0]" in errors.undetermined


def test_an_empty_component(rng):
    X = rng.normal(size=(200, 1))
    model = lt.GaussianMixture.from_parameters([1, 0], [X.mean(0), [50]], [[[X.var()]], [[1]]])
    errors = model.standard_errors(X)
    assert errors.boundary == ["weights[0]", "weights[1]"]
    assert np.isinf(errors.means_[1, 0])
    agree(errors.means_[0], X.std() / np.sqrt(200))


def test_refusals(faithful, rng):
    model, X = faithful
    for rows in (X + 3, X[:100]):
        with pytest.raises(ValueError, match=r"not a maximum.*rows, weights and labels of the fit"):
            model.standard_errors(rows)
    with pytest.raises(ValueError, match="level must be"):
        model.standard_errors(X).intervals(95)
    for variational in (lt.BayesianGaussianMixture(2), lt.VariationalGaussianHMM(2)):
        with pytest.raises(TypeError, match="fits a posterior"):
            variational.set_params(n_init=1).fit(X).standard_errors(X)
    wide = rng.normal(size=(200, 70))
    with pytest.raises(ValueError, match="2,555 parameters"):
        lt.GaussianMixture().fit(wide).standard_errors(wide)


def test_summary_shows_errors_but_never_stale_ones(faithful):
    model, X = faithful
    assert "Standard errors" not in model.summary()
    assert "0.700" in model.summary(X)
    assert pickle.loads(pickle.dumps(model)).summary() == model.summary(X)
    assert "Standard errors" not in model.fit(X).summary()
    model.standard_errors(X)
    model.means_[0] += 1
    assert "Standard errors" not in model.summary()


def test_no_rows_are_kept(faithful):
    model, X = faithful
    before = len(pickle.dumps(model))
    model.standard_errors(pd.concat([X] * 50))
    assert len(pickle.dumps(model)) < before + 3000


def test_a_loaded_model_has_the_same_errors(penguins, tmp_path):
    model = lt.Mixture(2, n_init=1, random_state=0).fit(penguins)
    expected = model.standard_errors(penguins).table()
    lt.save(model, tmp_path / "model.json")
    found = lt.load(tmp_path / "model.json").standard_errors(penguins).table()
    assert_allclose(found["standard_error"], expected["standard_error"], rtol=1e-4)
