"""What weights, unseen categories and the label -1 mean."""

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from shell import latentia, saved
from subjects import ALL, STATES, SYMBOLIC, VARIATIONAL, each, fit, table

import latentia as lt
from latentia.estimators.sources import local

WEIGHED = [name for name in ALL if name != "KMeans"]
ASKS = "weight_type='frequency'.*weight_type='sampling'"


def survey(subject):
    """Rows, and whole weights that are equal within each of six sequences."""
    weights = np.random.default_rng(1).integers(500, 3000, 6).repeat(50)
    layout = {"lengths": [50] * 6} if "HMM" in subject else {}
    return table(subject), {"sample_weight": weights, **layout}


@each(WEIGHED)
def test_sampling_weights_mean_the_same_at_any_scale(subject):
    X, roles = survey(subject)
    fractions = roles | {"sample_weight": roles["sample_weight"] / 1234.5}
    whole = fit(subject, X, arguments={"weight_type": "sampling"}, **roles).model
    scaled = fit(subject, X, **fractions).model
    assert whole.bic(X, **roles) == pytest.approx(scaled.bic(X, **fractions), rel=1e-5)


@each(WEIGHED, but=[*VARIATIONAL, "select", "EMImputer"])
def test_unclear_weights_stop_whatever_needs_the_sample_size(subject):
    X, roles = survey(subject)
    model = fit(subject, X, arguments={"prior": 0}, **roles).model
    for method in (model.bic, model.aic, model.standard_errors, model.bootstrap):
        with pytest.raises(ValueError, match=ASKS):
            method(X, **roles)
    assert "sampling weights" in model.summary()


@each([*VARIATIONAL, "select", "EMImputer"])
def test_unclear_weights_stop_a_choice_of_size(subject):
    X, roles = survey(subject)
    with pytest.raises(ValueError, match=ASKS):
        fit(subject, X, **roles)


def test_unclear_weights_stop_a_fit_only_if_they_decide_its_shrinkage():
    X, roles = survey("GaussianMixture")
    assert lt.GaussianMixture(2, random_state=0).fit(X, **roles).prior_ == 0
    with pytest.raises(ValueError, match=ASKS):
        lt.GaussianMixture(2, random_state=0).fit(X[::9], sample_weight=roles["sample_weight"][::9])
    with pytest.raises(ValueError, match=ASKS):
        lt.likelihood_ratio_test(lt.GaussianMixture(1), X, **roles)


@pytest.mark.parametrize("kind", ["frequency", "sampling"])
def test_half_a_unit_of_weight_changes_nothing(kind):
    X, roles = survey("GaussianMixture")
    model, weights = lt.GaussianMixture(2, weight_type=kind, random_state=0), roles["sample_weight"]
    errors = [
        model.fit(X, sample_weight=own).standard_errors(X, own).means_
        for own in (weights, weights + 0.5 * (np.arange(300) == 0))
    ]
    assert_allclose(*errors, rtol=1e-3)
    rows = weights.sum() if kind == "frequency" else 300
    assert_allclose(errors[0], np.sqrt(1 / model.weights_[:, None] / rows) * [1, 1], rtol=0.25)


def test_a_histogram_of_large_counts_needs_no_word():
    values = np.arange(-3.0, 10)[:, None]
    counts = np.round(1e4 * (np.exp(-(values**2) / 2) + np.exp(-((values - 6) ** 2) / 2)))[:, 0]
    model = lt.GaussianMixture(2, random_state=0).fit(values, sample_weight=counts)
    rows = values.repeat(counts.astype(int), axis=0)
    assert counts.min() > 100
    assert model.bic(values, counts) == pytest.approx(model.bic(rows))


@pytest.mark.filterwarnings("ignore::latentia.DataWarning")
@pytest.mark.parametrize("prior", ["auto", 0])
@each(["Mixture", "HMM", "EMImputer"])
def test_an_unseen_category_is_no_likelier_than_any_known_one(subject, prior, reloaded):
    countries = np.where(np.arange(300) % 100 == 0, "FR", np.take(["DE", "PL"], STATES))
    frame = pd.DataFrame({"x": table(subject)[:, 0], "country": countries})
    model = fit(subject, frame, arguments={"prior": prior}).model
    for own in (model, reloaded(model)):
        for x in (0.0, 6.0):
            rows = [
                pd.DataFrame({"x": [x], "country": [c]}) for c in ["KP", "FR", "DE", "PL", None]
            ]
            unseen, *known, missing = map(own.score, rows)
            assert unseen <= min(known) + 1e-9 < missing
            assert_allclose(own.predict_proba(rows[0]), own.predict_proba(rows[-1]))


@pytest.mark.filterwarnings("ignore::latentia.DataWarning")
@each(SYMBOLIC)
def test_an_unseen_symbol_is_no_likelier_than_any_known_one(subject):
    model = fit(subject, table(subject)).model
    *known, unseen = (model.score([[0], [symbol], [1]]) for symbol in range(7))
    assert unseen <= min(known)


def test_minus_one_can_be_a_class(rng, reloaded):
    y = np.arange(300) % 3 - 1
    X = rng.normal(8 * y)[:, None]
    classifier = lt.MixtureClassifier(unlabelled=None).fit(X, np.where(X[:, 0] > 9, np.nan, y))
    for own in (classifier, reloaded(classifier)):
        assert own.classes_.tolist() == [-1, 0, 1]
        assert own.score(X, y) == 1
        assert own.score(np.abs(X), y) == pytest.approx(2 / 3)


def test_a_score_says_when_it_takes_minus_one_for_no_label(rng):
    y = np.arange(300) % 3 - 1
    X = rng.normal(8 * y)[:, None]
    classifier = lt.MixtureClassifier(random_state=0).fit(X, y)
    with pytest.warns(lt.DataWarning, match="unlabelled=None if -1 is a class"):
        score = classifier.score(X, y)
    assert classifier.set_params(unlabelled=-1).score(X, y) == score


@pytest.mark.parametrize("command", ["fit", "impute"])
def test_the_commands_ask_what_survey_weights_mean(command, tmp_path):
    X, roles = survey("Mixture")
    frame = pd.DataFrame(X, columns=["a", "b"]).assign(w=roles["sample_weight"])
    frame.loc[4, "a"] = np.nan
    arguments = command, saved(tmp_path, frame.to_csv(index=False)), "--weights", "w"
    assert "--weight-type sampling if they are survey" in latentia(*arguments).err
    if command == "fit":
        answer = latentia(*arguments, "-k", "1:4", "--weight-type", "sampling", "--json").json()
        assert answer["n_components"] == 2
    else:
        assert abs(float(latentia(*arguments, "--weight-type", "sampling").text().a[4])) < 2


@pytest.mark.parametrize("form", ["%d-%b-%Y", "%B %d, %Y", "%Y.%m.%d", "%Y-%m", "%m/%d/%y"])
def test_text_that_spells_dates_is_left_out(form):
    days = pd.Timestamp("2023-01-05") + pd.to_timedelta(np.arange(300) % 9 * 17, "D")
    frame = pd.DataFrame({"x": table("Mixture")[:, 0], "day": days.strftime(form)})
    model = lt.Mixture(2, random_state=0).fit(frame.assign(month=days.strftime("%B")))
    assert model.left_out_ == {"day": "dates"}


@pytest.mark.parametrize("kind", ["frequency", "sampling"])
@pytest.mark.parametrize("source", ["mapped", "dask"])
def test_rows_in_parts_have_the_same_sample_size(kind, source, tmp_path, monkeypatch):
    X, roles = survey("GaussianMixture")
    X = np.column_stack([X, 2 * X[:, 0]])  # a redundant column, which makes the rows be copied
    monkeypatch.setattr(local, "PART_CELLS", 90)
    np.save(tmp_path / "X.npy", X)
    parts = tmp_path / "X.npy" if source == "mapped" else da.from_array(X, chunks=(70, 3))
    model = lt.GaussianMixture(2, weight_type=kind, random_state=0)
    with pytest.warns(lt.DataWarning, match="linear function"):
        expected = model.fit(X, **roles).bic(X, **roles)
    with pytest.warns(lt.DataWarning, match="linear function"):
        assert model.fit(parts, **roles).bic(parts, **roles) == pytest.approx(expected)
    assert f"BIC: {expected:.1f}"[:10] in model.summary()
    with pytest.raises(ValueError, match=ASKS):
        model.set_params(weight_type=None).bic(parts, **roles)
