"""Damaged model files, and saves that fail."""

import json
import os
import stat
from copy import deepcopy
from functools import reduce
from operator import getitem

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from models import cases
from saved_models import every_model, fit, stored, stored_rows

import latentia as lt
from latentia.saving.files import replacing

GONE = object()


def edited(document, place, value):
    parent = reduce(getitem, place[:-1], document)
    if value is GONE:
        del parent[place[-1]]
    else:
        parent[place[-1]] = value
    return json.dumps(document)


@pytest.mark.parametrize(
    ("name", "place", "value", "message"),
    [
        ("KMeans", "version", 2, "version 2 of the model format.*Upgrade"),
        ("KMeans", "format", "other", "not a Latentia model"),
        ("KMeans", "estimator", "os.system", "estimator must be one of"),
        ("KMeans", "arguments colour", 1, "KMeans, which has no 'colour'"),
        ("KMeans", "arguments n_threads", -1, "n_threads"),
        ("KMeans", "columns 1 name", "x", "must not repeat 'x'"),
        ("KMeans", "parameters cluster_centers 0 0", np.nan, "holds NaN"),
        ("KMeans", "parameters cluster_centers 0 0", "1.5", "cluster_centers must be numbers"),
        ("KMeans", "parameters cluster_centers 0 0", 10**400, "cluster_centers must be from"),
        ("KMeans", "parameters cluster_centers 0 0", GONE, "an array of n x 2 numbers"),
        ("KMeans", "parameters", GONE, "parameters must be an object, but is missing"),
        ("GaussianMixture", "parameters weights 0", 0.1, "weights must sum to"),
        ("GaussianMixture", "parameters means 1", GONE, "means must be an array of 2 x 4"),
        ("GaussianMixture", "parameters covariances 0 1 1", -1, "positive definite"),
        ("GaussianMixture", "parameters covariances 0 0 1", 0.01, "symmetric"),
        ("GaussianMixture", "parameters noise bounds 0 0", 99, "lower bound below"),
        ("GaussianMixture", "columns 2 equals columns 0", "one", "earlier columns"),
        ("GaussianMixture-selected", "fit selection rows 0 2", None, "every entry"),
        ("Mixture", "parameters blocks 0 family", "Popen", "family must be one of"),
        ("Mixture", "parameters blocks 2 columns 0", "hits", "each be in one block"),
        ("Mixture", "parameters blocks 2 family", "Categorical", "have categories if"),
        ("Mixture", "parameters blocks 3 parameters probabilities 0 0", 1.1, "from 0 to 1"),
        ("Mixture", "parameters blocks 5 parameters probabilities 0 0", [0, 0, 1], "0 beyond"),
        ("Mixture", "parameters blocks 6 parameters rates 0 0", 0, "rates must be above 0"),
        ("Mixture", "parameters blocks 7 parameters rates 0 0", 1e-200, "rates must be from"),
        ("GaussianMixture", "columns 3 equals variance", 0, "variance must be from"),
        ("Mixture", "parameters blocks 5 data rows", 10**12, "rows must be from 0 to"),
        ("Mixture", "columns 7 categories", [1, 2, 3, 4], "an array of 2 x 2 x 4"),
        ("Mixture", "columns 7 categories", list(range(70_000)), "10,000 or fewer"),
        ("HMM", "parameters transmat 0 0", 0.5, "transmat must sum to 1 in each row"),
        ("HMM", "arguments n_components", 3, "startprob must be an array of 3"),
        ("GaussianHMM", "parameters covars 0 0 0", -1, "positive definite"),
        ("GMMHMM", "arguments n_mix", 10**9, "must have shape"),
        ("VariationalGaussianHMM", "parameters dof_posterior 0", 99, "mean of its posterior"),
        ("PoissonHMM", "parameters lambdas", [[1], [2]], "columns must be 1"),
        ("MixtureClassifier", "parameters classes 2", GONE, "an entry for each component"),
    ],
    ids=lambda value: value[:40] if isinstance(value, str) else "",
)
def test_an_edit_is_named(name, place, value, message, path):
    steps = [int(step) if step.isdigit() else step for step in place.split()]
    path.write_text(edited(stored(name), steps, value))
    with pytest.raises(ValueError, match=f"Cannot load .*model.json: .*{message}"):
        lt.load(path)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "not JSON"),
        (b"x,y\n1,2\n", "not JSON"),
        (b"\x80\x04\x95 a pickle", "not JSON"),
        ((cases.FOLDER / "Mixture.json").read_bytes()[:-3], "cut short"),
        (b"[1, 2]", "not a Latentia model"),
        (b"[" * 200_000, "nested too deeply"),
        (b'{"format": 1, "format": 2}', "appears twice"),
    ],
    ids=range(7),
)
def test_other_content_is_refused(content, message, path):
    path.write_bytes(content)
    with pytest.raises(ValueError, match=message):
        lt.load(path)


def test_sizes_out_of_all_proportion_are_refused(path):
    with path.open("wb") as file:
        file.truncate(2**30 + 1)
    with pytest.raises(ValueError, match="limit of 1 GiB"):
        lt.load(path)
    document, names = stored("Mixture"), list(range(3000))
    document["columns"] = [document["columns"][3] | {"name": name} for name in names]
    block = {"family": "Poisson", "arguments": {}, "columns": names, "data": {"rows": 9}}
    block["parameters"] = {"rates": [[1]]}
    document["parameters"] |= {"weights": [1e-5] * 100_000, "blocks": [block]}
    path.write_text(json.dumps(document))
    with pytest.raises(ValueError, match="for every component, column and category"):
        lt.load(path)
    deep = reduce(lambda inner, _: [inner], range(600), 1)
    for place in (["arguments", "init"], ["parameters", "cluster_centers"]):
        path.write_text(edited(stored("KMeans"), place, deep))
        with pytest.raises(ValueError, match="Cannot load"):
            lt.load(path)


def test_messages_in_a_file_cannot_steer_a_terminal(path):
    path.write_text(edited(stored("Mixture"), ["fit", "message"], "\x1b[2J"))
    assert lt.load(path).summary().endswith(r"\x1b[2J")


def places(value, place=()):
    keys = (
        range(len(value)) if isinstance(value, list) else value if isinstance(value, dict) else ()
    )
    for key in keys:
        yield (*place, key)
        yield from places(value[key], (*place, key)) if key != "history" else ()


NONSENSE = [GONE, None, 0, -1, 2, 0.5, 1e-40, 1e300, 10**30, "", "x", True, [], {}, [[1.0]]]


def mutated(document, draw):
    """With a value replaced by nonsense, by a multiple or by another value; or with a bad byte."""
    anywhere = st.sampled_from(list(places(document)))
    place, how = draw(anywhere), draw(st.sampled_from(["nonsense", "multiple", "other", "byte"]))
    if how == "byte":
        content = bytearray(json.dumps(document).encode())
        content[draw(st.integers(0, len(content) - 1))] = draw(st.sampled_from(b'09-e.,"[}\\\xff'))
        return content
    value = reduce(getitem, place, document)
    if how == "other":
        value = deepcopy(reduce(getitem, draw(anywhere), document))
    elif how == "multiple" and isinstance(value, int | float | list):
        factors = [0, 2] if isinstance(value, list) else [-1, 1.01, 1e-200, 1e-20, 1e20, 1e90]
        value = value * draw(st.sampled_from(factors))
    else:
        value = draw(st.sampled_from(NONSENSE))
    return edited(document, place, value).encode()


@every_model
@settings(max_examples=25)
@given(data=st.data())
@pytest.mark.filterwarnings("ignore::latentia.DataWarning")
def test_a_mutated_file_is_refused_or_works(name, data, tmp_path_factory):
    document, path = stored(name), tmp_path_factory.getbasetemp() / "mutated.json"
    path.write_bytes(mutated(document, data.draw))
    try:
        model = lt.load(path)
    except ValueError as error:
        message = str(error)
    else:
        X = stored_rows(name)
        if len(names := getattr(model, "_names", None) or ()) == X.shape[1]:
            X = X.set_axis(names, axis=1)
        for method, answer in cases.answers(model, X).items():
            assert answer.notna().all(axis=None), method
        if hasattr(model, "sample"):
            assert pd.DataFrame(model.sample(5, random_state=0)[0]).notna().all(axis=None)
        lt.save(model, path)
        message = model.summary() if hasattr(model, "summary") else repr(model)
    assert message


# Replacing a file


def test_a_failure_leaves_the_old_file_and_no_other(path):
    def fail():
        with replacing(path) as temporary:
            assert (temporary.parent, temporary.suffix) == (path.parent, ".json")
            temporary.write_text("half")
            raise KeyboardInterrupt

    path.write_text("before")
    with pytest.raises(KeyboardInterrupt):
        fail()
    assert [file.read_text() for file in path.parent.iterdir()] == ["before"]
    with pytest.raises(FileNotFoundError, match=r"absent.model\.json"):
        lt.save(fit("KMeans")[0], path.parent / "absent" / "model.json")


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions and links")
def test_permissions_are_ordinary_or_kept_and_links_are_followed(path):
    ordinary, link = path.with_name("ordinary"), path.with_name("link.json")
    ordinary.touch()
    lt.save(fit("KMeans")[0], path)
    assert path.stat().st_mode == ordinary.stat().st_mode
    path.chmod(0o600)
    link.symlink_to(path)
    lt.save(fit("EMImputer")[0], link)
    assert link.is_symlink()
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    assert isinstance(lt.load(path), lt.EMImputer)
