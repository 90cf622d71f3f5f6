"""Displays draw the numbers that the estimators give."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import polars as pl
import pytest
from cases import ESTIMATORS, line, s_curve, width
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from sklearn_nlci import (
    CoverageDisplay,
    CurveRegressor,
    IntervalDisplay,
    ProfileDisplay,
    ResidualDisplay,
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
    assert_array_equal(points.get_offsets(), np.column_stack([X, y]))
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


def saturation(x, top, half):
    return top * x / (x + 1e-8 * half)


def peak(x, height, centre, spread):
    return height * np.exp(-(((x - centre) / spread) ** 2) / 2)


@pytest.mark.parametrize(
    ("func", "params", "x", "scale"),
    [
        (saturation, [100, 1], np.logspace(-10, -4, 19), "log"),
        (saturation, [100, 1], np.r_[0, np.logspace(-10, -4, 19)], "symlog"),
        (peak, [320, 403.5, 0.4], np.r_[0:1000:30j, 402:405:15j], "linear"),
        (peak, [320, -0.35, 1e-5], np.r_[-1:1:30j, -0.35003:-0.34997:15j], "linear"),
    ],
)
def test_the_data_are_where_they_are_and_the_grid_resolves_the_curve(func, params, x, scale):
    y = func(x, *params) + np.random.default_rng(0).normal(0, 2, len(x))
    model = CurveRegressor(func, params).fit(x[:, None], y)
    display = IntervalDisplay.from_estimator(model, x[:, None], y)
    assert_array_equal(display.ax_.collections[-1].get_offsets(), np.column_stack([x, y]))
    assert display.ax_.get_xscale() == scale and len(display.grid) == 100
    fine = np.quantile(x, np.linspace(0, 1, 5000))
    on_axis = display.ax_.xaxis.get_transform().transform
    drawn = np.interp(on_axis(fine), on_axis(display.grid), display.prediction)
    assert_allclose(drawn, model.predict(fine[:, None]), atol=0.01 * params[0])


def test_a_display_can_be_made_from_numbers_alone():
    grid, limits = np.array([0.0, 2.0]), {"band": np.array([[-1.0, 1.0], [3.0, 5.0]])}
    display = IntervalDisplay(grid, 2 * grid, limits, ([1.0], [0.5]), "dose").plot()
    assert_array_equal(display.ax_.collections[-1].get_offsets(), [[1, 2.5]])


@pytest.mark.parametrize("centered", [False, True])
def test_an_infinite_band_reaches_the_edges_of_a_view_that_the_data_set(bean, centered):
    display = IntervalDisplay.from_estimator(bean, X, y, method="conformal", centered=centered)
    assert np.isinf(display.limits["95% prediction, conformal"]).all()
    low, high = display.ax_.get_ylim()
    band, points = display.ax_.collections
    assert band.get_paths()[0].contains_points([[7, low], [7, high]]).all()
    assert high - low < 1.2 * np.ptp(points.get_offsets()[:, 1])


DOSES = np.array(["low", "mid", "high"])


@pytest.mark.parametrize(
    ("frame", "column", "names"),
    [
        (pd.DataFrame, lambda k: pd.Categorical(DOSES[k], DOSES), ["low", "mid", "high"]),
        (pl.DataFrame, lambda k: pl.Series(DOSES[k], dtype=pl.Enum(DOSES)), ["low", "mid", "high"]),
        (pd.DataFrame, lambda k: np.array(list("abc"))[k], ["a", "b", "c"]),
        (pl.DataFrame, lambda k: np.array(list("abc"))[k], ["a", "b", "c"]),
        (pd.DataFrame, lambda k: 5 * k, ["0", "5", "10"]),
    ],
)
@pytest.mark.parametrize("unknown", ["error", "ignore"])
def test_a_categorical_feature_is_drawn_as_points_with_bars(frame, column, names, unknown):
    codes = np.arange(30) % 3
    data, y = frame({"dose": column(codes)}), codes + s_curve(30)[1]
    encode = OneHotEncoder(sparse_output=False, handle_unknown=unknown)
    model = make_pipeline(encode, ESTIMATORS["fixed decay"]()).fit(data, y)
    ax = IntervalDisplay.from_estimator(model, data, y, kind="confidence").ax_
    bars, points = ax.collections
    assert [label.get_text() for label in ax.get_xticklabels()] == names
    assert_allclose(np.array(bars.get_segments())[..., 1], predict_interval(model, data[:3]))
    assert_allclose(ax.lines[0].get_ydata(), model.predict(data[:3]))
    assert_allclose(points.get_offsets(), np.column_stack([codes, y]))


def test_rows_that_lack_the_feature_are_not_drawn():
    x, y = s_curve()
    x[3] = np.nan
    model = make_pipeline(SimpleImputer(), CurveRegressor(line, [0, 1])).fit(x, y)
    points = IntervalDisplay.from_estimator(model, x, y).ax_.collections[-1]
    assert_allclose(points.get_offsets(), np.delete(np.column_stack([x, y]), 3, axis=0))


def test_the_prediction_band_follows_sigma():
    x = np.linspace(1, 10, 30)[:, None]
    y = np.random.default_rng(0).normal(x[:, 0], 0.1 * x[:, 0])
    model = CurveRegressor(line, [0, 1]).fit(x, y, sigma=x[:, 0])
    display = IntervalDisplay.from_estimator(model, x, y, sigma=x[:, 0])
    expected = model.predict_interval(display.grid[:, None], kind="prediction", sigma=display.grid)
    assert_allclose(width(display.limits["95% prediction, delta"]), width(expected), rtol=0.01)
    with pytest.raises(ValueError, match="sigma does not apply"):
        IntervalDisplay.from_estimator(model, x, kind="confidence", sigma=1.0)


@pytest.mark.parametrize("name", ["sigma", "sample_weight"])
@pytest.mark.parametrize("shown", [slice(None), slice(None, 4, -2)])
def test_by_default_the_band_follows_the_fits_own_sigma(name, shown):
    x = np.random.default_rng(0).permutation(np.linspace(1, 10, 30))
    y = np.random.default_rng(1).normal(x, 0.1 * x)
    given = {f"curveregressor__{name}": x if name == "sigma" else x**-2}
    model = make_pipeline(StandardScaler(), CurveRegressor(line, [0, 1]))
    display = IntervalDisplay.from_estimator(model.fit(x[:, None], y, **given), x[shown, None])
    expected = predict_interval(model, display.grid[:, None], kind="prediction", sigma=display.grid)
    assert_allclose(width(display.limits["95% prediction, delta"]), width(expected), rtol=0.01)


def test_a_profile_crosses_its_threshold_at_the_limit(bean):
    curve, _, threshold = ProfileDisplay.from_estimator(bean, 5.0, scale="sum_of_squares").ax_.lines
    upper = np.interp(threshold.get_ydata()[0], curve.get_ydata()[20:], curve.get_xdata()[20:])
    assert upper == pytest.approx(bean.predict_interval([[5.0]], "profile")[0, 1], abs=1e-3)


def test_a_profile_reads_a_row_by_name_and_admits_to_a_transform():
    data = pd.DataFrame({"day": X[:, 0], "batch": np.arange(15) % 2})
    select = make_column_transformer(("passthrough", ["day"]))
    model = TransformedTargetRegressor(
        make_pipeline(select, CurveRegressor(line, [0, 1])), func=np.log, inverse_func=np.exp
    ).fit(data, y)
    display = ProfileDisplay.from_estimator(model, data.iloc[3])
    assert display.trace.estimate == pytest.approx(np.log(model.predict(data)[3]))
    assert display.ax_.get_xlabel().startswith("transformed")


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


@pytest.mark.parametrize("container", [pd.PeriodIndex, pd.Series, list])
def test_periods_are_drawn_at_their_starts(bean, container):
    periods = pd.period_range("2020Q1", periods=15, freq="Q")
    display = StabilityDisplay.from_estimator(bean, X, y, times=container(periods), n_resamples=39)
    display.figure_.canvas.draw()
    assert display.ax_.lines[-1].get_xdata()[0] == periods[display.result.location].start_time


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_each_level_has_its_colour_curve_and_residuals(frame):
    dose = np.tile([0.0, 1, 2, 4, 8, 16], 2)
    data = frame({"plate": np.repeat([7, 9], 6), "dose": dose})
    y = pd.Series(dose * np.repeat([1, 2], 6) + s_curve(12)[1], name="signal")
    model = CurveRegressor(line, [0, 1], by="plate").fit(data, y)
    display = IntervalDisplay.from_estimator(model, data, y, yscale="log")
    ax = display.ax_
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("dose", "signal")
    assert (ax.get_xscale(), ax.get_yscale()) == ("symlog", "log")
    assert [(c.get_label(), c.get_color()) for c in ax.lines[:2]] == [("7", "C0"), ("9", "C1")]
    assert ax.lines[0].get_zorder() > max(drawn.get_zorder() for drawn in ax.collections)
    band = display.levels["9"].limits["95% confidence, delta"]
    assert_allclose(band[-1:], model.predict_interval(data[-1:]))
    assert IntervalDisplay.from_estimator(model, data, feature="plate").categories == ["7", "9"]
    points = ResidualDisplay.from_estimator(model, data, y, feature="dose").ax_.collections[1]
    expected = np.column_stack([dose, (y - model.predict(data)) / model.noise_std_])
    assert_allclose(points.get_offsets(), expected[6:])


def test_residuals_are_over_each_rows_own_noise():
    model = CurveRegressor(line, [0, 1], noise="constant").fit(X, y, sigma=X[:, 0])
    weighted = (y - model.predict(X)) / X[:, 0]
    display = ResidualDisplay.from_estimator(model, X, y)
    assert_allclose(display.residuals, weighted / np.sqrt(weighted @ weighted / 13))
    assert_allclose(display.positions, model.predict(X))
