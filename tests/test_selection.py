import numpy as np
import oracles
import polars as pl
import pytest
from numpy.testing import assert_array_equal
from sklearn.exceptions import ConvergenceWarning

import latentia as lt


def template(**arguments):
    return lt.GaussianMixture(random_state=0, **arguments)


@pytest.mark.parametrize("criterion", ["bic", "aic", "icl"])
def test_the_table_describes_the_winner(iris, criterion):
    estimator = template()
    best = lt.select(estimator, iris[50:], range(1, 10), ["tied", "EII"], criterion=criterion)
    first = best.selection_.row(0, named=True)
    assert not hasattr(estimator, "means_")
    assert len(best.selection_) == 18
    assert (first["n_components"], first["covariance_type"]) == (
        best.n_components,
        best.covariance_type,
    )
    assert first[criterion] == pytest.approx(getattr(best, criterion)(iris[50:]))
    assert best.selection_.filter(status="converged")[criterion].is_sorted()
    assert_array_equal(best.labels_, best.predict(iris[50:]))


def test_iris_is_no_worse_than_mclust(iris):
    best = lt.select(template(), iris, range(1, 10), "all")
    assert (best.n_components, best.covariance_type) == (2, "VEV")
    assert best.bic(iris) < 561.7285
    assert "2 x VEV" in best.summary()


@pytest.mark.parametrize("criterion", ["bic", "icl", "cv"])
@pytest.mark.parametrize("n", [600, 20_000])
def test_the_true_model_is_found(rng, criterion, n):
    states = rng.integers(3, size=n)
    X = (rng.normal(size=(n, 2)) + 7 * np.eye(3, 2)[states]) @ [[1, 0.8], [0, 1]]
    best = lt.select(
        template(),
        oracles.punch(rng, X, 0.02),
        [1, 2, 3, 12],
        ["diag", "tied"],
        criterion=criterion,
    )
    assert (best.n_components, best.covariance_type) == (3, "tied")


def test_cross_validation_scores_held_out_rows(rng):
    X = rng.normal(size=(30, 2))
    best = lt.select(template(), X, 1, criterion="cv", cv=30)
    rests = [np.delete(X, i, axis=0) for i in range(30)]
    scores = [
        oracles.log_joint(X[[i]], [1], [rest.mean(axis=0)], [np.cov(rest.T, bias=True)])
        for i, rest in enumerate(rests)
    ]
    assert best.selection_["cv"][0] == pytest.approx(-2 * np.sum(scores))


def test_weights_equal_repeated_rows(iris, rng):
    weights = rng.integers(1, 3, size=150)
    one = lt.select(template(), iris, range(1, 9), "tied", sample_weight=weights, criterion="icl")
    other = lt.select(
        template(), np.repeat(iris, weights, axis=0), range(1, 9), "tied", criterion="icl"
    )
    assert np.allclose(one.selection_["icl"], other.selection_["icl"])


def test_failures_are_listed_with_reasons(iris, species):
    labels = np.where(np.arange(150) % 10 == 0, species, -1)
    table = lt.select(template(), iris, [2, 3, 40, 200], labels=labels).selection_
    assert table["n_components"].to_list() == [3, 40, 2, 200]
    assert table["status"].to_list() == ["converged", "degenerate", "refused", "refused"]
    for word, message in zip(
        ["", "component", "classes", "distinct"], table["message"], strict=True
    ):
        assert word in message


def test_a_degenerate_fit_wins_only_alone(iris):
    with pytest.warns(ConvergenceWarning, match="degenerate"):
        assert lt.select(template(), iris, 40).status_ == "degenerate"


@pytest.mark.parametrize(("sizes", "word"), [([1, 2], "largest"), ([5, 6], "smallest")])
def test_a_winner_at_the_edge_is_flagged(rng, sizes, word):
    with pytest.warns(UserWarning, match=f"is the {word} that was tried"):
        lt.select(template(), oracles.blobs(rng, 900, 2, 3)[0], sizes)


def test_threads_do_not_change_the_table(rng):
    X = oracles.blobs(rng, 5000, 4, 2)[0]
    one, two = (lt.select(template(n_threads=t), X, range(1, 5), oracles.TYPES) for t in (1, 3))
    assert isinstance(one.selection_, pl.DataFrame)
    assert one.selection_.equals(two.selection_)


def test_progress_goes_to_standard_error(iris, capsys):
    lt.select(template(), iris, range(1, 4), progress=True)
    out, err = capsys.readouterr()
    assert not out
    assert "100%" in err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"criterion": "dic"}, "criterion must be"),
        ({"criterion": "cv", "cv": 1}, "cv must be"),
        ({"n_components": []}, "select needs"),
        ({"n_components": range(1, 10**9)}, "select needs"),
        ({"n_components": [0, 1]}, "n_components"),
        ({"n_components": [500]}, "distinct rows"),
        ({"covariance_type": ["full", "round"]}, "covariance_type"),
    ],
)
def test_bad_arguments(iris, arguments, message):
    with pytest.raises(ValueError, match=message):
        lt.select(template(), iris, **arguments)


@pytest.mark.filterwarnings("ignore")
def test_structures_that_coincide_in_one_column_share_their_diagnosis():
    best = lt.select(lt.GaussianMixture(random_state=0), [[1.0], [2], [3]], range(1, 5), "all")
    assert best.n_components == 1
    with pytest.raises(TypeError, match="chooses its own size"):
        lt.select(lt.BayesianGaussianMixture(), [[1.0], [2], [3]])


@pytest.mark.parametrize("estimator", [lt.Mixture(1, lt.families.Poisson()), lt.PoissonHMM()])
def test_a_model_without_covariances_is_fitted_once_and_named_so(estimator, rng):
    X = rng.poisson(np.repeat([2, 15], 100))[:, None]
    kinds = "all" if isinstance(estimator, lt.Mixture) else None
    best = lt.select(estimator.set_params(random_state=0), X, range(1, 5), kinds)
    assert sorted(best.selection_["n_components"]) == [1, 2, 3, 4]
    assert best.selection_["covariance_type"].null_count() == 4
    assert " x " not in best.summary()
