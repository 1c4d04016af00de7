"""What is drawn is what was fitted. The artists are read back and checked against SciPy."""

import io

import matplotlib
import numpy as np
import pandas as pd
import polars as pl
import pytest
from conftest import DATA
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from PIL import Image
from scipy import stats
from sklearn.exceptions import NotFittedError

import latentia as lt
from latentia import plot
from latentia.families import Categorical, Gamma, Poisson, Regression, StudentT
from latentia.families.structures import ALIASES, CODES

QUICK = {"random_state": 0, "n_init": 2}


def new_axes():
    return Figure().add_subplot()


@pytest.fixture
def ax():
    return new_axes()


def dots(ax):
    return np.asarray(ax.collections[0].get_offsets())


def squared_distances(outline, mean, covariance):
    offsets = outline.get_xy() - mean
    return np.vecdot(offsets @ np.linalg.inv(covariance), offsets)


def full(model):
    covariances = model.covariances_
    if model.covariance_type in ("spherical", "diag"):
        return covariances.reshape(3, -1, 1) * np.eye(4)
    return np.broadcast_to(covariances, (3, 4, 4))


def svg_text(ax):
    image = io.StringIO()
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        ax.figure.savefig(image, format="svg")
    return image.getvalue()


@pytest.mark.parametrize("kind", [*ALIASES, *CODES])
def test_ellipses_are_the_contours_of_every_structure(iris, species, kind, ax):
    model = lt.GaussianMixture(3, covariance_type=kind).fit(iris, init_labels=species)
    assert plot.ellipses(model, iris, [3, 1], level=0.8, ax=ax) is ax
    assert len(ax.patches) == 3
    for k, outline in enumerate(ax.patches):
        covariance = full(model)[k][np.ix_([3, 1], [3, 1])]
        found = squared_distances(outline, model.means_[k, [3, 1]], covariance)
        assert found == pytest.approx(stats.chi2.ppf(0.8, 2))
        assert to_hex(outline.get_edgecolor()) == plot.colour(k)
    colours = map(to_hex, ax.collections[0].get_facecolors())
    expected = zip(iris[:, 3], iris[:, 1], map(plot.colour, model.labels_), strict=True)
    assert sorted(zip(*dots(ax).T, colours, strict=True)) == sorted(expected)


def test_a_t_ellipse_holds_its_share(rng, ax):
    X = stats.multivariate_t([0, 5], [[1, 0.8], [0.8, 2]], df=3).rvs(4000, random_state=rng)
    plot.ellipses(lt.Mixture(1, StudentT()).fit(X), level=0.9, ax=ax)
    assert ax.patches[0].get_path().contains_points(X).mean() == pytest.approx(0.9, abs=0.015)


def test_ellipses_are_exact_at_any_scales(ax):
    covariance = np.array([[1e-12, 0.9], [0.9, 1e12]])
    plot.ellipses(lt.GaussianMixture.from_parameters([1], [[0, 0]], [covariance]), ax=ax)
    u, v = (ax.patches[0].get_xy() * [1e6, 1e-6]).T
    assert (u * u - 1.8 * u * v + v * v) / 0.19 == pytest.approx(stats.chi2.ppf(0.95, 2))


def test_each_gaussian_of_a_state_gets_an_ellipse(ax):
    model = lt.GMMHMM(2, n_mix=2)
    model.startprob_, model.transmat_ = [0.5, 0.5], [[0.9, 0.1], [0.1, 0.9]]
    model.weights_, model.covars_ = np.full((2, 2), 0.5), np.ones((2, 2, 2))
    model.means_ = np.arange(8.0).reshape(2, 2, 2)
    plot.ellipses(model, ax=ax)
    centres = [outline.get_xy()[:-1].mean(axis=0) for outline in ax.patches]
    np.testing.assert_allclose(centres, model.means_.reshape(4, 2), atol=1e-12)
    assert [to_hex(p.get_edgecolor()) for p in ax.patches] == [*map(plot.colour, (0, 0, 1, 1))]


def test_the_default_pair_separates_the_components(rng, ax):
    X = rng.normal(size=(300, 12))
    X[:100, 7] += 9
    X[200:, 4] += 9
    plot.ellipses(lt.GaussianMixture(3, covariance_type="diag", **QUICK).fit(X), X, ax=ax)
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("column 4", "column 7")


@pytest.mark.parametrize("library", [pd, pl])
def test_half_missing_rows_are_ticks(iris, library, ax):
    iris[:7, 0], iris[5:9, 2] = np.nan, np.nan
    X = library.DataFrame(dict(zip("abcd", iris.T, strict=True)))
    plot.ellipses(lt.GaussianMixture(2, **QUICK).fit(X), X[list("dcba")], ["a", "c"], ax=ax)
    whole, only_a, only_c = (np.asarray(found.get_offsets()) for found in ax.collections)
    assert len(whole) == 141
    assert sorted(only_a[:, 0]) == sorted(iris[7:9, 0])
    assert sorted(only_c[:, 1]) == sorted(iris[:5, 2])


def test_thinning_keeps_a_tiny_cluster_and_obeys_weights(rng, ax):
    X = rng.normal(size=(60_000, 2))
    X[:5] += 50
    weights = np.where(X[:, 0] < 0, 0, np.where(X[:, 1] < 0, 1, 9))
    model = lt.GaussianMixture.from_parameters(
        [0.9999, 1e-4], [[0, 0], [50, 50]], [1, 1], "spherical"
    )
    plot.ellipses(model, X, max_points=1000, sample_weight=weights, ax=ax)
    assert 1000 <= len(dots(ax)) <= 1005
    assert (dots(ax)[:, 0] > 40).sum() == 5
    assert dots(ax)[:, 0].min() >= 0
    assert (dots(ax)[:, 1] > 0).mean() == pytest.approx(0.9, abs=0.03)
    assert ax.get_xlim()[1] > 50


def test_a_wild_value_does_not_flatten_the_plot(iris, ax):
    model = lt.GaussianMixture(2, **QUICK).fit(iris)
    iris[0, 0] = 1e8
    plot.ellipses(model, iris, [0, 1], ax=ax)
    assert ax.get_xlim()[1] < 10
    assert ax.get_title("right") == "1 far outside"


def test_regressions_are_lines(ax):
    X = pd.read_csv(DATA / "tonedata.csv")[["tuned", "stretchratio"]]
    model = lt.Mixture(2, Regression("tuned"), **QUICK).fit(X)
    plot.ellipses(model, X, ax=ax)
    assert ax.get_ylabel() == "tuned"
    found = [np.polyfit(*line.get_data(), 1)[::-1] for line in ax.lines]
    np.testing.assert_allclose(found, model.params_.coefficients)


@pytest.mark.parametrize(
    ("family", "oracle"),
    [
        (None, lambda p, x: stats.norm.pdf(x, p.means[:, 1], p.covariances[:, 1, 1] ** 0.5)),
        (Poisson(), lambda p, x: stats.poisson.pmf(x, p.rates[:, 1])),
        (Gamma(), lambda p, x: stats.gamma.pdf(x, p.shapes[:, 1], scale=1 / p.rates[:, 1])),
    ],
)
def test_densities(rng, family, oracle, ax):
    X = 1.0 + rng.poisson(np.repeat([[20, 3], [50, 30]], [300, 100], axis=0))
    X[:9, 1] = np.nan
    model = lt.Mixture(2, family, **QUICK).fit(X)
    plot.density(model, X, 1, ax=ax)
    points = ax.lines[0].get_xdata()
    expected = model.weights_ * oracle(model.params_, points[:, None])
    found = np.array([line.get_ydata() for line in ax.lines]).T
    np.testing.assert_allclose(found, np.column_stack([expected, expected.sum(axis=1)]), atol=1e-12)
    heights, edges, _ = ax.patches[0].get_data()
    np.testing.assert_allclose(heights, np.histogram(X[9:, 1], edges, density=True)[0])
    np.testing.assert_allclose(edges % 1, 0.5)  # no bar catches more whole numbers than another


def test_categories_are_bars_and_profiles_are_probabilities(penguins, ax):
    X = penguins[["species", "island", "sex"]]
    model = lt.Mixture(2, Categorical(), **QUICK).fit(X)
    shares = model.params_.probabilities
    plot.density(model, X, "island", ax=ax)
    widths = np.reshape([bar.get_width() for bar in ax.patches], (2, 3))
    np.testing.assert_allclose(widths, shares[:, 1] * model.weights_[:, None], atol=1e-12)
    np.testing.assert_allclose(ax.lines[0].get_xdata(), np.array([168, 124, 52]) / 344)

    ax = plot.profiles(model, columns=["island", "sex"], ax=new_axes())
    assert ax.get_yticklabels()[-1].get_text() == "sex = male"
    np.testing.assert_allclose(ax.lines[1].get_xdata(), [*shares[1, 1], shares[1, 2, 1]])


@pytest.mark.parametrize("model", [lt.GaussianMixture(3, **QUICK), lt.KMeans(3, **QUICK)])
def test_profiles_of_measurements_are_standard_scores(iris, model, ax):
    plot.profiles(model.fit(iris), iris, ax=ax)
    means = model.means_ if hasattr(model, "means_") else model.cluster_centers_
    found = [line.get_xdata() for line in ax.lines[:3]]
    np.testing.assert_allclose(found, (means - iris.mean(axis=0)) / iris.std(axis=0), atol=1e-6)


def test_many_components_make_a_heat_map(rng, ax):
    plot.profiles(lt.KMeans(15, **QUICK).fit(rng.normal(size=(200, 40))), ax=ax)
    assert ax.images[0].get_array().shape == (24, 15)


def test_pairs(iris):
    model, axes = lt.KMeans(3, **QUICK).fit(iris), Figure().subplots(3, 3)
    assert plot.pairs(model, iris, [2, 0, 1], axes=axes) is axes
    assert sorted(map(tuple, dots(axes[2, 0]))) == sorted(map(tuple, iris[:, [2, 1]]))
    assert axes[1, 1].get_xlim() == axes[2, 1].get_xlim() == axes[1, 0].get_ylim()


def test_selection(iris, ax):
    best = lt.select(lt.GaussianMixture(random_state=0), iris, [1, 2, 3], ["diag", "full"])
    plot.selection(best, ax=ax)
    lines = {line.get_label(): line for line in ax.lines}
    for size, kind, bic in best.selection_[:, :3].rows():
        assert lines[kind].get_ydata()[size - 1] == bic
    np.testing.assert_allclose(dots(ax), [[2, best.bic(iris)]])


def test_convergence_without_rows_is_the_history(iris, ax):
    model = lt.GaussianMixture(3, **QUICK).fit(iris)
    np.testing.assert_array_equal(
        plot.convergence(model, ax=ax).lines[0].get_ydata(), model.history_
    )


def test_the_last_digits_of_a_finished_fit_are_not_magnified(iris, ax):
    model = lt.GaussianMixture(3, warm_start=True, **QUICK).fit(iris).fit(iris)
    assert np.ptp(model.history_) < 1e-3
    assert np.ptp(plot.convergence(model, ax=ax).get_ylim()) == pytest.approx(0.1)


@pytest.mark.parametrize(
    "model", [lt.GaussianMixture(2, **QUICK), lt.Mixture(2, **QUICK), lt.HMM(2, **QUICK)]
)
def test_the_bound_lies_between_successive_likelihoods(penguins, model, ax):
    X = penguins.iloc[:, 2:6] if isinstance(model, lt.GaussianMixture) else penguins
    plot.convergence(model.fit(X), X, ax=ax)
    likelihoods, corners = (line.get_ydata() for line in ax.lines)
    raised = corners[1::2]
    assert (likelihoods[:-1] < raised + 1e-8).all()
    assert (raised < likelihoods[1:] + 1e-8).all()
    assert (likelihoods[1:] - raised).max() > 0.1
    assert likelihoods[-1] == pytest.approx(model.history_[-1], abs=0.01)


@pytest.mark.parametrize(
    ("model", "columns"),
    [
        (lt.GaussianMixture(2, **QUICK), [0, 2]),
        (lt.BayesianGaussianMixture(n_components=2, **QUICK), [2]),
        (lt.KMeans(2, **QUICK), None),
        (lt.GaussianHMM(2, **QUICK), None),
    ],
)
def test_animation(iris, model, columns, tmp_path):
    before, ax = model.fit(iris).predict(iris), Figure((3, 2), dpi=40).add_subplot()
    plot.animation(model, iris, columns, iterations=2, ax=ax).save(tmp_path / "em.gif", "pillow")
    with Image.open(tmp_path / "em.gif") as movie:
        assert movie.n_frames == 3
    assert ax.get_title("left").startswith("Iteration 2")
    np.testing.assert_array_equal(model.predict(iris), before)


@pytest.fixture(scope="module")
def sticky():
    states = np.repeat([0, 1, 0, 1], [30, 20, 25, 25])
    y = np.random.default_rng(0).normal(8 * states)
    X = pd.DataFrame({"y": y, "day": pd.date_range("2020-01-01", periods=100)})
    return lt.HMM(2, **QUICK).fit(X), X, states


def banded(ax, places):
    """The state whose band covers each of these places."""
    points = np.column_stack([places, np.full(len(places), 0.5)])
    return np.argmax(
        [band.get_paths()[0].contains_points(points) for band in ax.collections[:2]], 0
    )


def test_regimes_follow_the_dates(sticky, ax):
    model, X, states = sticky
    plot.regimes(model, X, time="day", steps=slice(10, None), ax=ax)
    np.testing.assert_array_equal(banded(ax, ax.convert_xunits(X.day[10:].to_numpy())), states[10:])
    assert ">Feb<" in svg_text(ax)


def test_regimes_bring_each_sequence_together(sticky, ax):
    model, X, states = sticky
    order = np.arange(100).reshape(2, 50).T.ravel()
    plot.regimes(model, X.iloc[order], sequence=order // 50, ax=ax)
    np.testing.assert_array_equal(banded(ax, np.arange(100)), states)
    np.testing.assert_array_equal(ax.lines[0].get_ydata(), np.insert(X.y, 50, np.nan))
    with pytest.raises(ValueError, match="one sequence"):
        plot.regimes(model, X, time=np.arange(100) % 50, lengths=[50, 50], ax=ax)


def test_a_long_series_is_pooled_without_losing_a_spike(sticky, ax):
    model, X, states = sticky
    long = X.loc[X.index.repeat(200)].reset_index(drop=True)
    long.loc[777, "y"] = -6
    plot.regimes(model, long, ax=ax)
    np.testing.assert_array_equal(banded(ax, 200 * np.arange(100) + 90), states)
    lows, highs = (line.get_ydata() for line in ax.lines)
    assert (len(lows), lows.min(), highs.max()) == (300, -6, X.y.max())


def test_users_text_is_not_mathematics(iris, species):
    names = ["$a$ and $b", r"$\oops$", r"\$5 $x^$", "_hidden"]
    X, labels = pd.DataFrame(iris, columns=names), np.array(["$1-$2", "_b", "c"])[species]
    model = lt.GaussianMixture(3).fit(X, labels=labels)
    for draw, columns in ((plot.profiles, names), (plot.ellipses, names[1:3])):
        text = svg_text(draw(model, X, columns, ax=new_axes()))
        assert all(f">{name}<" in text for name in [*columns, "0: $1-$2", "1: _b"])


def test_global_state_is_left_alone(iris):
    matplotlib.use("agg")
    from matplotlib import pyplot

    model = lt.GaussianMixture(2, **QUICK).fit(iris[:, :2])
    before = dict(matplotlib.rcParams), pyplot.get_fignums()
    plot.ellipses(model, iris[:, :2], ax=new_axes())
    lt.report.html(model, iris[:, :2])
    assert (dict(matplotlib.rcParams), pyplot.get_fignums()) == before
    figure = plot.density(model).figure  # without axes, one that pyplot.show() finds
    assert figure is pyplot.gcf()
    pyplot.close(figure)


def test_errors_name_their_cause(penguins, ax):
    model = lt.Mixture(2, **QUICK).fit(penguins)
    with pytest.raises(NotFittedError):
        plot.ellipses(lt.GaussianMixture(), ax=ax)
    for call, error, message in [
        (lambda: plot.ellipses(model, penguins, ["sex", "body_mass_g"]), ValueError, "'sex' holds"),
        (lambda: plot.ellipses(model, penguins, ["body_mass_g"]), ValueError, "2 numeric columns"),
        (lambda: plot.ellipses(model, level=95), ValueError, "level must be"),
        (lambda: plot.ellipses(model, penguins, lengths=[344]), ValueError, "are for HMMs"),
        (lambda: plot.density(model, penguins, "beak"), ValueError, "no column 'beak'"),
        (lambda: plot.pairs(model, axes=Figure().subplots(2, 3)), ValueError, "must have shape"),
        (lambda: plot.selection(model), ValueError, "latentia.select"),
        (lambda: plot.regimes(model, penguins), TypeError, "takes an HMM"),
        (lambda: plot.profiles(penguins), TypeError, "not DataFrame"),
    ]:
        with pytest.raises(error, match=message):
            call()
