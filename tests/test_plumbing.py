"""Containers, limits of size, threads and introspection."""

import inspect
import os
import time

import numpy as np
import pandas as pd
import polars as pl
import pytest
from cases import line, s_curve
from joblib import parallel_config
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.compose import make_column_transformer
from sklearn.model_selection import cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from threadpoolctl import threadpool_info, threadpool_limits

import sklearn_nlci
from sklearn_nlci import CurveRegressor, LogisticSumRegressor, predict_interval
from sklearn_nlci.timeseries import Forecaster

DAYS = pd.date_range("2020-01-01", periods=40)


@pytest.mark.parametrize(
    "X",
    [
        pd.DataFrame({"day": DAYS}),
        pd.DataFrame({"day": DAYS.tz_localize("UTC"), "x": 1.0}),
        pd.DataFrame({"age": DAYS - DAYS[0]}),
        pl.DataFrame({"day": DAYS.to_numpy(), "x": np.ones(40)}),
        DAYS.to_numpy()[:, None],
        list(DAYS.to_numpy()[:, None]),
    ],
    ids=["pandas", "time zone", "durations", "polars", "array", "list"],
)
def test_times_are_refused_with_the_remedy(X):
    model = LogisticSumRegressor(1, alpha=0)
    with pytest.raises(ValueError, match=r"dates or times.*one origin and unit"):
        model.fit(X, s_curve()[1])
    with pytest.raises(ValueError, match="dates or times"):
        model.fit(*s_curve()).predict(X)


def test_sparse_one_hot_columns_give_the_limits_of_dense_ones():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"level": rng.choice(list("abcdefghijkl"), 80), "x": rng.normal(size=80)})
    y, limits = rng.normal(X["x"], 0.1), []
    for threshold in (0, 1):
        encoder = make_column_transformer(
            (OneHotEncoder(), ["level"]), remainder="passthrough", sparse_threshold=threshold
        )
        pipeline = make_pipeline(encoder, LogisticSumRegressor(2, random_state=0)).fit(X, y)
        limits.append(predict_interval(pipeline, X))
    assert encoder.sparse_output_
    assert_array_equal(*limits)


def test_input_past_a_limit_is_refused_before_any_work(bean):
    with pytest.raises(ValueError, match="limit of 250,000,000"):
        bean.bootstrap(10**12)
    with pytest.raises(ValueError, match="limit"):
        bean.predict_interval([[1.0]], "bca", n_resamples=10**12)
    with pytest.raises(ValueError, match="limit is 5,000"):
        LogisticSumRegressor().fit(sparse.eye(10**6, format="csr"), np.zeros(10**6))


def test_overlapping_threads_leave_the_blas_limit_as_it_was():
    def slow_line(x, a, b):
        time.sleep(1e-4)  # hands over to the other thread
        return line(x, a, b)

    with threadpool_limits(2), parallel_config(backend="threading"):
        before = threadpool_info()
        cross_validate(CurveRegressor(slow_line, [0, 1]), *s_curve(), cv=10, n_jobs=2)
        assert threadpool_info() == before


def test_one_job_stays_one_under_a_configuration_of_two():
    parent = os.getpid()

    def line_here(x, a, b):
        assert os.getpid() == parent
        return line(x, a, b)

    model = CurveRegressor(line_here, [0, 1], n_jobs=1, random_state=0).fit(*s_curve())
    expected = model.predict_interval([[0.0]], "conformal", kind="prediction")
    with parallel_config(n_jobs=2):
        assert_array_equal(
            model.predict_interval([[0.0]], "conformal", kind="prediction"), expected
        )


def test_every_public_class_shows_its_source():
    classes = [*filter(inspect.isclass, vars(sklearn_nlci).values()), Forecaster]
    for cls in classes:
        assert f"class {cls.__name__}" in inspect.getsource(cls)


def test_numpy_integers_pick_an_output_or_a_parameter(bean):
    assert_array_equal(bean.profile(5.0, output=np.int64(0)).values, bean.profile(5.0).values)
    assert bean.profile(parameter=np.int64(1)).name == "coefs_[0][0, 0]"


@pytest.mark.parametrize("kind", ["confidence", "prediction"])
def test_a_vanishing_decay_gives_the_intervals_of_none(bean, kind):
    slight = LogisticSumRegressor(1, alpha=1e-12, fit_intercept=False, random_state=0)
    slight.fit(*sklearn_nlci.datasets.load_bean_root())
    rows = [[7.5], [20.0]]
    expected = bean.predict_interval(rows, kind=kind)
    # Under decay, new observations get the tails of the residuals.
    tolerance = 1e-3 if kind == "confidence" else 0.05 * np.diff(expected).min()
    assert_allclose(slight.predict_interval(rows, kind=kind), expected, atol=tolerance)
