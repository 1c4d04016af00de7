"""Fits side by side: on threads, after a fork, under joblib, and on one cache."""

import multiprocessing
import os
import shutil
import subprocess
import sys
import time
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import joblib
import numpy as np
import oracles
import pytest
import subjects
from threadpoolctl import threadpool_info

import latentia as lt
from latentia.data import threads


def fit(_=None):
    X = oracles.blobs(np.random.default_rng(0), 100_000, 8, 3)[0]
    return lt.GaussianMixture(3, n_threads=2, random_state=0).fit(X).log_likelihood_


def objective(subject, X=None):
    X = subjects.table(subject) if X is None else X
    estimator = subjects.train(subject, subjects.make(subject, n_threads=2), X)
    return getattr(estimator, "mixture_", estimator).history_[-1]


@pytest.fixture(scope="module")
def objectives():
    return list(map(objective, subjects.ALL))


def test_concurrent_fits_agree_and_leave_blas_as_it_was():
    expected, before = fit(), threadpool_info()
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(fit, range(4))) == [expected] * 4
    assert threadpool_info() == before


def test_every_estimator_fits_beside_the_others(objectives):
    filters = list(warnings.filters)
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(objective, np.repeat(subjects.ALL, 2).tolist()))
    assert found[::2] == found[1::2] == objectives
    assert warnings.filters == filters


@subjects.each(subjects.ALL, but=["EMImputer", "select"])
def test_threads_may_share_a_fitted_model(subject):
    X = subjects.table(subject)
    model, parts = subjects.fit(subject, X).estimator, np.array_split(X, 12)
    with ThreadPoolExecutor(4) as pool:
        found = np.concatenate(list(pool.map(model.predict, parts)))
    assert found.tolist() == np.concatenate(list(map(model.predict, parts))).tolist()


@pytest.mark.skipif(sys.platform != "linux", reason="needs fork")
@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::RuntimeWarning")
def test_fits_after_a_fork(objectives):
    expected = fit()
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(fit).get(timeout=120) == expected
        assert pool.map_async(objective, subjects.ALL).get(timeout=120) == objectives


def test_fits_under_joblib_from_its_read_only_maps(objectives):
    jobs = (joblib.delayed(objective)(name, subjects.table(name)) for name in subjects.ALL)
    assert joblib.Parallel(2, max_nbytes=0)(jobs) == objectives


# Prints a result of the smallest kernel, and whether its code came from the cache.
SCRIPT = """
import numpy as np
from latentia.kernels import matrices
whiten = matrices.factor(np.array([[[16.0]]]), np.zeros(1))[0]
print(whiten.item(), bool(matrices._factor.stats.cache_hits), matrices.__file__)
"""


def start(**variables):
    inherited = {name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"}
    environment = inherited | {name: str(value) for name, value in variables.items()}
    command = [sys.executable, "-W", "error", "-c", SCRIPT]
    return subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True)


def output(process):
    return process.communicate(timeout=300)[0].strip().split(maxsplit=2)


def test_processes_share_one_cold_cache(tmp_path):
    racers = [start(NUMBA_CACHE_DIR=tmp_path) for _ in range(2)]
    assert [output(racer)[0] for racer in racers] == ["0.25"] * 2
    assert output(start(NUMBA_CACHE_DIR=tmp_path))[:2] == ["0.25", "True"]


def test_an_install_with_nowhere_to_write(tmp_path):
    """Files stand where the caches' folders would be, since root ignores permissions."""
    package, home = tmp_path / "latentia", tmp_path / "home"
    shutil.copytree(Path(lt.__file__).parent, package, ignore=shutil.ignore_patterns("__pycache__"))
    for blocked in (home, *(file.with_name("__pycache__") for file in package.rglob("*.py"))):
        blocked.touch()
    before = set(tmp_path.rglob("*"))
    found = output(start(PYTHONPATH=tmp_path, HOME=home, XDG_CACHE_HOME=home))
    assert found == ["0.25", "False", str(package / "kernels" / "matrices.py")]
    assert set(tmp_path.rglob("*")) == before


def test_results_are_collected_in_order():
    def slow_first(item):
        time.sleep(0.02 * (item == 0))
        return item

    collected = []
    threads.run(slow_first, range(30), 4, collected.append)
    assert collected == list(range(30))


@pytest.mark.parametrize("bad", range(4))
def test_an_error_on_any_thread_reaches_the_caller(bad):
    with pytest.raises(ZeroDivisionError):
        threads.run(lambda item: time.sleep(0.002) or 1 / (item - bad), range(20), 3)


def test_omp_num_threads_is_honoured(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "7")
    assert (threads.count(None), threads.count(3)) == (7, 3)
