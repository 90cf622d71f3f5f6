"""Workers never change a result."""

import numpy as np
import pytest
from cases import METHODS, limits_by, s_curve
from distributed import Client, LocalCluster, get_task_stream
from joblib import parallel_config
from numpy.testing import assert_array_equal
from threadpoolctl import threadpool_info

from sklearn_nlci import CurveRegressor, LogisticSumRegressor, simulate_coverage
from sklearn_nlci._solver.workers import Workers

ROWS = np.linspace(-3, 3, 1100)[:, None]


def everything(**given):
    """Results from jobs that are each large enough to be shared out."""
    X, y = s_curve()
    model = CurveRegressor(lambda x, a, b: a * np.tanh(b * x), [1, 1], random_state=0, **given).fit(
        X, y
    )
    options = {"bootstrap": {"n_resamples": 30_000}}
    study = simulate_coverage(
        model, X, X, methods=["delta"], n_simulations=20, random_state=0, **given
    )
    return np.vstack(
        [
            study.width.reshape(-1, 2),
            *(limits_by(model, ROWS, m, **options.get(m, {})) for m in METHODS),
        ]
    )


@pytest.fixture(scope="module")
def serial():
    return everything()


@pytest.mark.parametrize("backend", ["loky", "threading"])
def test_local_backends(serial, backend):
    with parallel_config(backend=backend):
        assert_array_equal(everything(n_jobs=2), serial)


def test_members_fitted_by_two_workers():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1500, 6))
    y = rng.normal(np.sin(X[:, 0]), 0.1)
    one, two = (
        LogisticSumRegressor(n_jobs=k, random_state=0).fit(X, y).predict_interval(X) for k in (1, 2)
    )
    assert_array_equal(one, two)


# Dask's own warnings, such as of a slow shutdown, are not this test's business.
@pytest.mark.filterwarnings("ignore:::distributed", "ignore:::dask", "ignore::ResourceWarning")
def test_two_dask_workers_share_the_work(serial):
    options = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": None,
    }
    with (
        LocalCluster(**options) as cluster,
        Client(cluster) as client,
        parallel_config(backend="dask"),
    ):
        assert_array_equal(everything(), serial)
        with get_task_stream(client) as stream:
            LogisticSumRegressor(1, alpha=0).fit(*s_curve()).bootstrap(200_000)
    assert len({task["worker"] for task in stream.data}) == 2


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_progress_bars_appear_only_when_asked_for(serial, capsys, n_jobs):
    assert not capsys.readouterr().err
    assert_array_equal(everything(n_jobs=n_jobs, verbose=True), serial)
    shown = capsys.readouterr().err
    for label in ("simulations", "profile", "bootstrap", "folds"):
        assert f"{label}: 100%" in shown


def test_each_worker_uses_one_blas_thread():
    def threads(_):
        return max(pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas")

    assert Workers(2).map(threads, [0, 1], "") == [1, 1]
