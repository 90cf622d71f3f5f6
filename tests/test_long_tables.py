"""Tables so long that their inputs are scaled a block at a time."""

import pickle
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose

from sklearn_nlci import CurveRegressor, NetworkRegressor
from sklearn_nlci._data.lazy_inputs import MANY_ROWS, LazyInputs
from sklearn_nlci._data.scaling import Scaling
from sklearn_nlci._data.warps import Warp

N_ROWS = MANY_ROWS + 5000


def step(x, a, b, c, d):
    return a + b * np.tanh(c * x + d)


def table(n_rows, n_features):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, n_features))
    return X, rng.normal(np.tanh(X[:, 0]), 0.2), rng


def test_lazy_inputs_read_as_the_scaled_array():
    X, _, rng = table(N_ROWS + 1000, 2)
    scaling = Scaling(*rng.uniform(1, 2, (2, 3)), *np.ones((2, 1)), warps=(Warp(1, 0.5, 2.0),))
    lazy, whole = LazyInputs(scaling, X), scaling.inputs(X)
    for n_kept in (N_ROWS, N_ROWS - 1000, 100):
        rows = rng.permutation(whole.shape[2])[:n_kept]
        lazy, whole = lazy.take(rows, axis=2), whole.take(rows, axis=2)
        assert lazy.shape == whole.shape
        assert (lazy.astype(np.float32)[..., 5:50] == whole[..., 5:50].astype(np.float32)).all()


@pytest.mark.parametrize(
    "model",
    [
        NetworkRegressor((1,), n_init=2, random_state=0),
        NetworkRegressor((1,), alpha=0, n_init=2, random_state=0),
        NetworkRegressor((1,), alpha=0.1, n_init=2, random_state=0),
        CurveRegressor(step, [0, 1, 1, 0]),
    ],
    ids=["default", "textbook", "fixed decay", "curve"],
)
def test_a_long_table_gives_the_known_noise_however_it_is_split(model):
    X, _, rng = table(N_ROWS, 1)
    sigma = rng.uniform(1, 3, N_ROWS)
    model.fit(X, rng.normal(np.tanh(X[:, 0]), 0.1 * sigma), sigma=sigma)
    limits = model.predict_interval(X, kind="prediction", sigma=sigma)
    expected = np.tanh(X) + 0.196 * sigma[:, None] * [-1, 1]
    assert np.abs(limits - expected).mean() < 0.01
    loaded = pickle.loads(pickle.dumps(model))
    assert_allclose(
        loaded.predict_interval(X[-9:], kind="prediction", sigma=sigma[-9:]), limits[-9:]
    )


def test_memory_grows_by_under_three_times_the_data():
    peaks, sizes = [], []
    for n_rows in (3 * MANY_ROWS, 6 * MANY_ROWS):
        X, y, _ = table(n_rows, 8)
        tracemalloc.start()
        NetworkRegressor((1,), n_init=1, random_state=0).fit(X, y).predict_interval(X)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
        sizes.append(X.nbytes + y.nbytes)
    assert np.diff(peaks) < 3 * np.diff(sizes)
