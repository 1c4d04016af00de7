"""A request that memory cannot hold is refused, before anything is allocated for it."""

import sys
import tracemalloc
from contextlib import contextmanager

import numpy as np
import psutil
import pytest
from shell import latentia
from subjects import ALL, COUNTING, GAUSSIAN, MIXTURES, SYMBOLIC, each, fit, table

import latentia as lt
from latentia.cli.options import Choice, Reading
from latentia.cli.tables import blocks, parts
from latentia.data import memory_limits

MEMORY = 2**27


@pytest.fixture
def small_machine(monkeypatch):
    monkeypatch.setattr(memory_limits, "memory", lambda: MEMORY)


@contextmanager
def refused(cause):
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match=cause):
            yield
        assert tracemalloc.get_traced_memory()[1] < MEMORY
    finally:
        tracemalloc.stop()


@each(ALL)
def test_absurd_sizes_on_this_machine(subject):
    X, size = table(subject), "n_clusters" if subject == "KMeans" else "n_components"
    model = fit(subject, X).model
    if subject != "select":
        with refused("n_components|n_clusters|GiB of memory"):
            fit(subject, X, arguments={size: 10**12})
    if subject not in ("EMImputer", "select"):
        with refused("n_init=1000000000000,? would take"):
            fit(subject, X, arguments={"n_init": 10**12})
    if hasattr(model, "sample"):
        with refused("n_samples=10000000000000 would take"):
            model.sample(10**13)


def test_absurd_counts_of_other_things():
    X = table("HMM")
    chain, imputer = fit("HMM", X).model, lt.EMImputer(1).fit(X)
    for request in (
        lambda count: chain.sample_paths(X, n_paths=count),
        lambda count: chain.forecast(X, steps=count),
        lambda count: chain.bootstrap(X, n_resamples=count),
        lambda count: imputer.draw(X, count),
        lambda count: imputer.mixture_.conditional({0: 1.0}).sample(count),
    ):
        for count in (10**13, np.int64(2**62)):
            with refused("GiB of memory"):
                request(count)
    with refused("GiB of memory"):
        lt.GMMHMM(2, 10**13).fit(X)


@pytest.mark.parametrize(
    ("d", "cause"), [(3000, "Comparing 3,000 columns|covars_prior"), (1200, "Fitting")]
)
@each(f"{name}-full" for name in GAUSSIAN)
def test_covariance_matrices(subject, d, cause, rng, small_machine):
    with refused(cause):
        fit(subject, rng.normal(size=(12, d)))


@each(["HMM-Poisson", "PoissonHMM", "MultinomialHMM", *SYMBOLIC])
def test_transitions_and_long_sequences(subject, small_machine):
    for k, n in [(1000, 1200), (100, 170_000)]:
        with refused(f"Fitting {k:,} components"):
            fit(subject, table(subject, np.arange(n) % 2), arguments={"n_components": k})


@each(["Mixture-Categorical", "HMM-Categorical", *SYMBOLIC])
def test_categories(subject, small_machine):
    with refused("Fitting 50 components of 9,0.. numbers each"):
        fit(subject, np.arange(9000)[:, None], arguments={"n_components": 50})


@each([*MIXTURES, COUNTING[0]])
def test_starts_for_thousands_of_components(subject, rng, small_machine):
    with refused("The starts for 2,00. components"):
        fit(subject, rng.poisson(1e4, (4000, 2)), 2000)


@each([*MIXTURES, "MixtureClassifier", "KMeans"])
def test_a_table_of_rows_by_components(subject, small_machine):
    estimator = fit(subject, table(subject)).estimator
    with refused("A table of 9,000,000 rows by . components"):
        method = estimator.transform if subject == "KMeans" else estimator.predict_proba
        method(np.broadcast_to(1.0, (9_000_000, 2)))


def test_select_passes_over_what_cannot_be_held(rng, small_machine):
    best = lt.select(lt.GaussianMixture(), rng.normal(size=(30, 700)), 1, ["diag", "full"])
    assert best.selection_["status"].to_list() == ["converged", "refused"]


@pytest.fixture
def container(tmp_path, monkeypatch):
    def enter(membership, limits):
        for name, content in {"membership": membership, **limits}.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{content}\n")
        memory_limits._physical.cache_clear()

    monkeypatch.setattr(memory_limits, "_MEMBERSHIP", tmp_path / "membership")
    monkeypatch.setattr(memory_limits, "_GROUPS", tmp_path)
    yield enter
    memory_limits._physical.cache_clear()


@pytest.mark.parametrize(
    ("membership", "limits"),
    [
        ("0::/", {"memory.max": MEMORY}),
        ("0::/job/step", {"job/memory.max": MEMORY, "job/step/memory.max": "max"}),
        ("4:memory:/docker/1f\n1:cpu:/", {"memory/memory.limit_in_bytes": MEMORY}),
        (
            "4:memory:/job\n0::/",
            {"memory/job/memory.limit_in_bytes": MEMORY, "memory/memory.limit_in_bytes": 2**63},
        ),
    ],
)
def test_the_limit_of_a_container(membership, limits, container):
    container("0::/", {})
    assert memory_limits.memory() == psutil.virtual_memory().total
    container(membership, limits)
    assert memory_limits.memory() == MEMORY


@pytest.fixture(params=["container", "process"])
def limited(request, container):
    if request.param == "container":
        container("0::/", {"memory.max": 2**30})
        yield
        return
    if sys.platform != "linux":
        pytest.skip("Only Linux enforces a limit on addresses.")
    process = psutil.Process()
    old = process.rlimit(psutil.RLIMIT_AS)
    process.rlimit(psutil.RLIMIT_AS, (process.memory_info().vms + 2**31, old[1]))
    yield
    process.rlimit(psutil.RLIMIT_AS, old)


@each(f"{name}-full" for name in GAUSSIAN)
def test_a_fit_beyond_the_limit(subject, rng, limited):
    with pytest.raises(ValueError, match=r"this process is limited to [012]\.\d\d\. "):
        fit(subject, rng.normal(size=(12, 7000)))


def test_a_command_beyond_the_limit(rng, tmp_path, limited):
    np.save(tmp_path / "rows.npy", rng.normal(size=(6000, 1)))
    result = latentia("fit", tmp_path / "rows.npy", "--model", "hmm", "-k", 3000)
    assert "this process is limited to" in result.refusal()


def test_a_file_is_read_in_parts_or_refused_where_memory_is_short(rng, tmp_path, monkeypatch):
    np.save(path := tmp_path / "rows.npy", rng.normal(size=(10_000, 2)))
    monkeypatch.setattr(memory_limits, "memory", lambda: 2**20)
    for command in ("fit", "impute"):
        assert "reading it would take about 0.25 GiB" in latentia(command, path).refusal()
    monkeypatch.setattr(blocks, "PART_BYTES", 2**14)
    with parts.opened(path, Reading(), Choice()) as file:
        assert (file.is_large, file.n_rows) == (True, 10_000)
