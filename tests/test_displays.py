"""Displays draw the numbers that the estimators give."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import polars as pl
import pytest
from cases import ESTIMATORS, s_curve
from numpy.testing import assert_allclose
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from sklearn_nlci import (
    CoverageDisplay,
    IntervalDisplay,
    ProfileDisplay,
    StabilityDisplay,
    predict_interval,
)
from sklearn_nlci.datasets import load_bean_root

plt.switch_backend("agg")
X, y = load_bean_root()


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def test_bands_and_data(bean):
    display = IntervalDisplay.from_estimator(bean, X, y)
    outer, _, points = display.ax_.collections
    assert_allclose(points.get_offsets(), np.column_stack([X, y]), atol=0.01)
    expected = bean.predict_interval(display.grid[:, None], kind="prediction")
    assert_allclose(outer.get_paths()[0].vertices[:, 1].max(), expected.max())


def test_methods_centred_on_the_fit(bean):
    display = IntervalDisplay.from_estimator(
        bean, X, method=["profile", "bca"], centered=True, n_resamples=99
    )
    grid = display.grid[:, None]
    assert_allclose(
        display.ax_.lines[1].get_ydata(),
        bean.predict_interval(grid, "profile")[:, 1] - bean.predict(grid),
    )
    assert list(display.limits) == ["95% confidence, profile", "95% confidence, bca"]


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_one_feature_of_many(frame):
    x, y = s_curve(41)
    data = frame(
        {"site": ["a", "b", "b"] * 13 + ["b", "b"], "dose": x[:, 0], "day": np.arange(41) % 5}
    )
    encode = make_column_transformer(
        (OneHotEncoder(sparse_output=False), ["site"]), remainder="passthrough"
    )
    model = make_pipeline(encode, ESTIMATORS["default"]()).fit(data, y)
    display = IntervalDisplay.from_estimator(model, data, y, feature="dose", kind="confidence")
    expected = predict_interval(model, frame({"site": ["b"], "dose": [3.0], "day": [2]}))
    assert_allclose(display.limits["95% confidence, delta"][-1:], expected)
    assert display.ax_.get_xlabel() == "dose"


def test_a_profile_crosses_its_threshold_at_the_limit(bean):
    curve, _, threshold = ProfileDisplay.from_estimator(bean, 5.0, scale="sum_of_squares").ax_.lines
    upper = np.interp(threshold.get_ydata()[0], curve.get_ydata()[20:], curve.get_xdata()[20:])
    assert upper == pytest.approx(bean.predict_interval([[5.0]], "profile")[0, 1], abs=1e-3)


def test_study_displays(bean):
    display = CoverageDisplay.from_estimator(
        bean, X, X, methods=["delta"], n_simulations=10, random_state=0
    )
    assert_allclose(
        display.ax_.lines[-1].get_xydata(), np.column_stack([X, display.result.coverage[0]])
    )
    ax = plt.subplots()[1]
    display = StabilityDisplay.from_estimator(bean, X, y, times=2000 + np.arange(15), ax=ax)
    assert_allclose(
        ax.lines[-1].get_xydata(), [[2000 + display.result.location, display.result.statistic]]
    )
