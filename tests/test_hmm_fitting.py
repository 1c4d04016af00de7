"""Default fits of sequences: their forms, the hard cases, and the choice of a model."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import ConvergenceWarning
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import latentia as lt
from latentia import families

STATES = np.repeat([0, 1, 0, 1, 0, 1], [60, 40, 30, 70, 55, 45])
Y = np.random.default_rng(3).normal(6.0 * STATES)[:, None]
GAUSSIANS = [lt.GaussianHMM, lt.HMM, lt.GMMHMM]


def fit(X, *arguments, kind=lt.GaussianHMM, k=2, **keywords):
    return kind(k, random_state=0).fit(X, *arguments, **keywords)


@pytest.mark.parametrize("kind", GAUSSIANS)
@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (1e-6, 0), (1e6, 0), (1, 1.7e9)])
def test_units_do_not_matter(kind, scale, offset):
    X = Y * scale + offset
    model = fit(X, kind=kind)
    assert_array_equal(model.labels_, STATES)
    assert_array_equal(model.predict(X), STATES)
    variances = [Y[state == STATES].var() * scale**2 for state in (0, 1)]
    assert_allclose(model.params_.covariances.ravel(), variances, rtol=0.02)
    assert_allclose(model.log_likelihood_, model.score(X), rtol=1e-12)


def test_returns_as_fractions_or_percent(rng):
    returns = rng.normal(0, np.where(STATES, 0.03, 0.008))[:, None]
    fractions, percent = fit(returns), fit(100 * returns)
    assert_array_equal(fractions.labels_, percent.labels_)
    assert np.mean((fractions.labels_ == fractions.covars_.argmax()) == STATES) > 0.95


def test_every_form_of_sequences_gives_one_fit(rng):
    lengths = [100, 1, 199]
    parts, names = np.split(Y, [100, 101]), np.repeat(["b", "c", "a"], lengths)
    mixed = np.concatenate([np.arange(n) for n in lengths]).argsort(kind="stable")  # by time
    frame = pd.DataFrame({"who": names, "y": Y[:, 0]}).iloc[mixed]
    expected = fit(Y, lengths)
    for model in (fit(parts), fit([p[:, 0] for p in parts]), fit(Y, sequence=names)):
        assert model.log_likelihood_ == expected.log_likelihood_
    assert fit([pl.DataFrame(p, ["y"]) for p in parts]).log_likelihood_ == expected.log_likelihood_
    for table in (frame, pl.DataFrame(frame.to_dict("list"))):
        model = fit(table, sequence="who")
        assert_array_equal(model.labels_, STATES[mixed])
        assert_allclose(model.filter(table), expected.filter(parts)[mixed])
        assert_allclose(model.decode(table, algorithm="map")[0], expected.decode(parts)[0])
    stacked = Y.reshape(3, 100, 1)
    assert fit(stacked).log_likelihood_ == fit(Y, [100] * 3).log_likelihood_
    pipeline = make_pipeline(StandardScaler(), lt.GaussianHMM(2, random_state=0))
    target = np.resize([0, 1, 2], 300)  # which adds up to the rows, as lengths do
    assert_allclose(pipeline.fit(Y, target)[-1].transmat_, fit(Y).transmat_, atol=1e-6)


def test_weights_and_labels_by_sequence():
    parts = np.split(Y, 3)
    frame = pd.DataFrame({"who": np.repeat(["b", "c", "a"], 100), "y": Y[:, 0]})
    expected = fit(parts, sample_weight=[1, 2, 5]).log_likelihood_
    for weights in ({"a": 5, "b": 1, "c": 2}, pd.Series([5, 1, 2], ["a", "b", "c"])):
        assert fit(frame, sequence="who", sample_weight=weights).log_likelihood_ == expected
    known = np.where(np.arange(300) < 100, 1 - STATES, -1)
    frames = [
        pl.DataFrame({"y": y[:, 0], "z": z}) for y, z in zip(parts, np.split(known, 3), strict=True)
    ]
    frames[1] = frames[1].cast({"z": float})
    for model in (
        fit(parts, labels=[known[:100], None, None]),
        fit(Y.reshape(3, 100, 1), labels=known.reshape(3, 100)),
        fit(frames, labels="z"),
    ):
        assert model.log_likelihood_ == fit(parts, labels=known).log_likelihood_


def test_a_column_that_counts_the_time_is_left_out(rng):
    mixed = np.arange(300).reshape(10, 30).T.ravel()
    frame = pd.DataFrame({"who": np.arange(300) // 30, "y": rng.normal(2 * STATES)})
    frame["day"] = rng.integers(1, 9, (10, 30)).cumsum(axis=1).ravel()
    frame["hour"] = np.arange(300) % 30 / 6
    model = fit(frame.iloc[mixed], sequence="who", kind=lt.HMM)
    assert model.left_out_ == {"day": "time", "hour": "time"}
    assert np.mean(model.labels_ == STATES[mixed]) > 0.9
    frame["grown"] = rng.random((10, 30)).cumsum(axis=1).ravel()
    asked = lt.HMM(1, {"day": families.Poisson()}).fit(frame, sequence="who")
    assert list(asked.families_) == ["y", "day", "grown"]


@pytest.mark.parametrize(
    ("X", "arguments", "message"),
    [
        (Y, {"lengths": [100, 100]}, "add up to the 300 rows of X. They add up to 200"),
        (Y, {"lengths": [301, -1]}, "lengths must be whole"),
        (Y, {"sequence": "who"}, "X has no 'who'"),
        (Y, {"sequence": [None] + [1] * 299}, "missing in row 0"),
        (Y, {"sample_weight": np.arange(300)}, "changes within one, in row 1"),
        (Y, {"lengths": [150, 150], "sample_weight": [1, -1]}, "sample_weight must be"),
        ([Y, np.hstack([Y, Y])], {}, "Sequence 1 has"),
        ([Y, Y[:0]], {}, "Sequence 1 has no rows"),
        (Y, {"lengths": [200, 0, 100]}, "Sequence 1 has no rows"),
        (Y, {"lengths": "who"}, "pass sequence='who'"),
        ({"a": Y}, {}, "not a dict"),
        ([Y, Y], {"labels": [STATES, STATES[1:]]}, "Sequence 1 has 300 steps"),
        (Y, {"sequence": STATES, "sample_weight": {0: 1}}, "lacks the sequences 1"),
        (list(Y.reshape(3, 100)), {}, "may be rows or sequences"),
        (np.vstack([Y, [[np.inf]]]), {}, "infinity in row 300"),
        (np.hstack([Y, Y * np.nan]), {}, "Every value is missing in column 1"),
        (Y[:0], {}, "no rows"),
        (Y[:1].repeat(9, axis=0), {}, "number of distinct rows"),
    ],
)
def test_bad_input_is_named(X, arguments, message):
    with pytest.raises(ValueError, match=message):
        fit(X, **arguments)


def test_weights_equal_repeated_sequences():
    parts = np.split(Y, 3)
    weighted, repeated = fit(parts, sample_weight=[2, 0, 3]), fit(parts[:1] * 2 + parts[2:] * 3)
    assert_allclose(weighted.transmat_, repeated.transmat_, atol=1e-6)
    assert_allclose(weighted.means_, repeated.means_, atol=1e-6)
    assert_allclose(
        weighted.bic(parts, None, [2, 0, 3]), repeated.bic(parts[:1] * 2 + parts[2:] * 3)
    )


def test_sequences_of_one_step_are_a_mixture():
    with pytest.warns(lt.DataWarning, match="No step follows one in state 0, 1"):
        model = fit(Y, [1] * 300)
    mixture = lt.GaussianMixture(2, random_state=0).fit(Y)
    assert_allclose(model.log_likelihood_, mixture.log_likelihood_)
    assert_allclose(model.startprob_, mixture.weights_, atol=1e-6)
    assert_allclose(model.transmat_.sum(axis=1), 1)


def test_unvisited_states_are_named():
    model = lt.GaussianHMM(3, init_params="st")
    model.means_, model.covars_ = [[0], [6], [500]], np.ones((3, 1))
    with pytest.warns(Warning, match="component 2 holds 0 rows|in state 2") as caught:
        model.fit(Y)
    assert len(caught) == 2
    assert_allclose(model.transmat_.sum(axis=1), 1)
    assert np.isfinite(model.covars_).all()
    with pytest.warns(lt.DataWarning, match="No step follows one in state 1"):
        last = fit([[1], [0], [2], [1], [1], [90]], kind=lt.PoissonHMM)
    assert_allclose(last.transmat_.sum(axis=1), 1)


def test_unseen_and_negative_symbols():
    model = fit(2 * STATES[:, None], kind=lt.CategoricalHMM)
    for symbol in (1, 7, 1e30):
        with pytest.warns(lt.DataWarning, match="count as gaps"):
            found = model.predict_proba([[0], [symbol], [2]])
        assert_allclose(found, model.predict_proba([[0], [np.nan], [2]]))
    for symbol in (-1, 0.5):
        for method in (model.predict, model.fit):
            with pytest.raises(ValueError, match="in row 1, but the categorical family"):
                method([[0], [symbol], [2]])


def test_symbols_may_be_booleans_or_declared_categories():
    expected = fit(STATES[:, None], kind=lt.CategoricalHMM).emissionprob_
    for X in (STATES[:, None] > 0, pd.DataFrame({"a": pd.Categorical(STATES)})):
        assert_array_equal(fit(X, kind=lt.CategoricalHMM).emissionprob_, expected)


def test_occupancy_is_that_of_the_returned_parameters():
    model = lt.GaussianHMM(2, init_params="", n_iter=0)
    model.startprob_, model.transmat_ = [0.5, 0.5], [[0.9, 0.1], [0.2, 0.8]]
    model.means_, model.covars_ = [[0], [14]], [[1], [1]]
    assert_allclose(model.fit(Y).occupancy_, model.predict_proba(Y).mean(axis=0))


def test_a_tracker_outlives_a_refit():
    model = fit(Y)
    tracker = model.tracker()
    tracker.update(Y[:70])
    expected = model.forecast(Y[:70]).expected
    model.fit(Y + 100)
    assert_allclose(tracker.forecast().expected, expected)


def test_time_advances_through_gaps():
    X = Y.copy()
    X[50:70] = np.nan
    model = fit(X)
    inside = model.predict_proba(X)[50:70, 1]
    assert (np.diff(inside) > 0).all()
    assert inside[0] < 0.1 < 0.9 < inside[-1]
    filled = model.impute(np.split(X, [200]))
    assert_allclose(filled[0][50:70, 0], inside * model.means_[1] + (1 - inside) * model.means_[0])


def test_left_to_right_with_fixed_start(rng):
    runs = [np.repeat([4.0, 0, 4, 2], rng.integers(8, 25, 4)) for _ in range(12)]
    parts = [rng.normal(run, 0.5)[:, None] for run in runs]
    allowed = (np.eye(4) + np.eye(4, k=1)) / [[2], [2], [2], [1]]
    model = lt.HMM(4, startprob_init=np.eye(4)[0], transmat_init=allowed, random_state=0).fit(parts)
    assert_allclose(model.params_.means[:, 0], [4, 0, 4, 2], atol=0.15)
    assert_array_equal(model.transmat_ > 0, allowed > 0)
    assert (model.n_parameters_, model.dwell_times()[3]) == (3 + 8, np.inf)
    model.set_params(fixed="transmat").fit(parts)
    assert_array_equal(model.transmat_, allowed)
    assert model.n_parameters_ == 8


def test_long_stages_come_in_their_order():
    rng = np.random.default_rng(1)
    means = rng.normal(0, 2, (4, 1))
    stages = [np.repeat(range(4), rng.integers(200, 2000, 4)) for _ in range(10)]
    allowed = (np.eye(4) + np.eye(4, k=1)) / [[2], [2], [2], [1]]
    model = lt.HMM(4, startprob_init=np.eye(4)[0], transmat_init=allowed, random_state=1)
    model.fit([rng.normal(means[own]) for own in stages])
    assert_allclose(model.params_.means, means, atol=0.05)


def test_known_states(rng):
    few = np.where(np.arange(300) % 37 == 0, np.array(["wet", "dry"], object)[STATES], None)
    model = fit(Y, labels=few)
    assert model.classes_.tolist() == ["dry", "wet"]
    assert_array_equal(model.labels_, 1 - STATES)
    noisy = rng.normal(STATES)[:, None]
    counted = pd.crosstab(STATES[:-1], STATES[1:], normalize="index")
    assert_allclose(fit(noisy, labels=STATES).transmat_, counted)
    assert fit(Y, init_labels=1 - STATES).means_.argmax() == 0


def test_a_mixed_table_with_holes(rng):
    mood = np.where(rng.random(300) < np.where(STATES, 0.9, 0.1), "up", "down").astype(object)
    table = pd.DataFrame(
        {"y": rng.normal(STATES), "mood": mood, "n": rng.poisson(1 + 2.0 * STATES)}
    )
    table.loc[20:22, ["y", "mood"]] = None
    model = lt.HMM(2, {"n": families.Poisson()}, random_state=0).fit(table)
    assert np.mean(model.labels_ == STATES) > 0.98
    assert model.impute(table)["mood"][20:23].tolist() == ["down"] * 3
    assert_array_equal(model.predict(table[["n", "mood", "y"]]), model.labels_)
    ahead = model.forecast(table, steps=3)
    assert ahead.expected["mood"].tolist() == ["up"] * 3
    assert_allclose(ahead.categories["mood"][:, 0], ahead.uncertainty["mood"])
    tracker = model.tracker()
    live = [tracker.update(row) for row in table[:25].to_dict("records")]
    assert_allclose(live, model.filter(table[:25]), atol=1e-12)
    assert list(model.sample(5)[0].columns) == ["y", "mood", "n"]


@pytest.mark.parametrize(
    "family",
    [
        families.StudentT(),
        families.Gamma(),
        families.Exponential(),
        families.Binomial(400),
        families.Regression(1),
    ],
    ids=repr,
)
def test_any_family(family, rng):
    X = np.ceil(rng.gamma(8, np.where(STATES[:, None], [2, 12], [2, 1])))
    model = lt.HMM(2, family, random_state=0).fit(X)
    assert model.converged_
    assert abs(np.corrcoef(model.labels_, STATES)[0, 1]) > 0.95


@pytest.mark.parametrize("kind", GAUSSIANS)
def test_redundant_columns_and_outliers(kind):
    X = np.hstack([Y, -2 * Y, np.full((300, 1), 1e9)])
    with pytest.warns(lt.DataWarning, match="column 1 is a linear"):
        model = fit(X, kind=kind)
    assert_allclose(model.log_likelihood_, fit(Y).log_likelihood_)
    model.transmat_ = model.transmat_ * (1 + 1e-9)
    assert_allclose(model.score(X), model.log_likelihood_)
    with pytest.warns((lt.DataWarning, ConvergenceWarning)) as caught:
        fit(np.vstack([Y[:7], [[1e8]], Y]), kind=kind)
    assert "row 7" in str(caught[0].message)


@pytest.mark.filterwarnings("ignore:Left out of the fit")
@pytest.mark.parametrize("kind", [lt.GaussianHMM, lt.GMMHMM, lt.VariationalGaussianHMM])
@pytest.mark.parametrize("letters", ["stmcw", "st"])
def test_a_refit_leaves_redundant_columns_out_again(kind, letters):
    X = np.hstack([Y, -2 * Y, np.ones((300, 1))])
    model = kind(2, covariance_type="full", random_state=0).fit(X)
    before = model.log_likelihood_
    assert model.set_params(init_params="", params=letters).fit(X).converged_
    assert_allclose(model.log_likelihood_, before, atol=1e-4)


def test_a_flaw_inside_a_state_is_put_down_to_its_gaussian():
    model = lt.GMMHMM(1, 2, init_params="stcw", prior=0, random_state=0)
    model.means_ = [[[3.0], [100.0]]]
    with pytest.warns(
        ConvergenceWarning, match="a Gaussian of component 0 holds 1 row but needs 2"
    ):
        model.fit(np.vstack([Y, [[100.0]]]))


def test_nested_states_interleave(rng):
    X = rng.normal(5 * STATES + rng.choice([0, 10], 300), 0.7)[:, None]
    model = lt.GMMHMM(2, 2, random_state=0).fit(X)
    assert_array_equal(model.labels_, STATES)
    assert_allclose(np.sort(model.means_[..., 0]), [[0, 10], [5, 15]], atol=0.3)
    assert model.n_parameters_ == 1 + 2 + 2 + 8
    drawn, states = model.sample(20_000)
    assert_allclose(
        drawn[states == 1].mean(), (model.weights_ * model.means_[..., 0])[1].sum(), atol=0.2
    )


@pytest.mark.parametrize("criterion", ["bic", "icl", "cv"])
def test_select(criterion, rng):
    X = rng.normal(6.0 * (np.cumsum(rng.random(300) < 0.05) % 2))[:, None]
    best = lt.select(
        lt.GaussianHMM(random_state=0), X, range(1, 5), lengths=[200, 100], criterion=criterion
    )
    assert best.n_components == 2
    scores = dict(best.selection_.select("n_components", criterion).rows())
    assert scores[2] < scores[1] - 300
    if criterion != "cv":
        assert_allclose(scores[2], getattr(best, criterion)(X, [200, 100]))


def test_select_without_covariances(reference):
    X = reference("earthquakes_poisson_hmm_k2")[2]
    assert (
        lt.select(lt.PoissonHMM(random_state=0), X, range(1, 5), criterion="aic").n_components == 3
    )


@pytest.mark.filterwarnings("ignore:The best number")
@pytest.mark.parametrize("kind", [lt.GaussianHMM, lt.GMMHMM, lt.CategoricalHMM])
def test_each_candidate_is_the_model_that_it_names(kind, rng):
    X, kinds = np.hstack([Y, Y + rng.normal(size=(300, 1))]), ["diag", "full"]
    if kind is lt.CategoricalHMM:
        X, kinds = rng.binomial(3, 0.1 + 0.8 * STATES)[:, None], [None]
    best = lt.select(kind(random_state=0), X, [1, 2], kinds if kinds[0] else None)
    assert len(best.selection_) == 2 * len(kinds)
    for k, structure, bic in best.selection_.select(
        "n_components", "covariance_type", "bic"
    ).rows():
        alone = kind(k, random_state=0, **({"covariance_type": structure} if kinds[0] else {}))
        assert_allclose(bic, alone.fit(X).bic(X), atol=0.01)


def test_a_long_sequence_keeps_a_rare_state_whatever_the_threads(rng):
    states = rng.integers(2, size=3000).repeat(20)
    states[31_000:31_030] = 2
    X = rng.normal(np.array([0, 3, 40])[states])[:, None]
    one, two = (lt.GaussianHMM(3, random_state=0, n_threads=n).fit(X, [6000] * 10) for n in (1, 2))
    assert_allclose(one.means_[:, 0], [0, 3, 40], atol=0.5)
    assert_array_equal(one.transmat_, two.transmat_)
