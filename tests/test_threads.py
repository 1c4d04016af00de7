import multiprocessing
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import oracles
import pytest
from threadpoolctl import threadpool_info

import latentia as lt
from latentia.data import threads


def fit(_=None):
    X = oracles.blobs(np.random.default_rng(0), 100_000, 8, 3)[0]
    return lt.GaussianMixture(3, n_threads=2, random_state=0).fit(X).log_likelihood_


def test_concurrent_fits_agree_and_leave_blas_as_it_was():
    expected, before = fit(), threadpool_info()
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(fit, range(4))) == [expected] * 4
    assert threadpool_info() == before


@pytest.mark.skipif(sys.platform != "linux", reason="needs fork")
@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::RuntimeWarning")
def test_a_fit_after_a_fork():
    expected = fit()
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(fit).get(timeout=120) == expected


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
