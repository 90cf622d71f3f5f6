"""Forecasts of series that trend, wander and repeat; outside regressors; paths; saving."""

import io
import pickle
from copy import deepcopy

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from cases import line, width
from numpy.testing import assert_allclose, assert_array_equal
from saved_models import FOLDER
from scipy import stats
from scipy.signal import lfilter
from sklearn.base import clone
from sklearn.compose import TransformedTargetRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from statsmodels.tsa.arima.model import ARIMA

from sklearn_nlci import CurveRegressor, LogisticSumRegressor
from sklearn_nlci._inference.differencing import Differences
from sklearn_nlci.timeseries import Forecaster

LINE = CurveRegressor(line, [0, 0], random_state=0)
DEFAULT = LogisticSumRegressor(random_state=0)
NOISE, OUTSIDE = np.random.default_rng(0).normal(size=(2, 120))
WALK, TIME = NOISE.cumsum(), np.arange(144)
PATTERN = 3 * np.sin(np.pi * TIME / 6)
MONTHS = pd.period_range("2000-01", periods=144, freq="M")


@pytest.mark.parametrize(
    ("coefficient", "mean"),
    [(1, 0 * TIME), (1, 0.5 * TIME), (0.95, 0 * TIME), (0, 0.2 * TIME), (0.3, PATTERN)],
    ids=["walk", "drift", "persistent", "trend", "season"],
)
def test_intervals_cover_at_near_and_far_steps(coefficient, mean):
    rates, powers = [], coefficient ** np.arange(21.0)
    for seed in range(30):
        noise = lfilter([1], [1, -coefficient], np.random.default_rng(seed).normal(size=100))
        lower, upper = Forecaster(DEFAULT, 1).fit(mean[:100] + noise).predict_interval(20).T
        future = stats.norm(
            mean[100:120] + noise[-1] * powers[1:], np.cumsum(powers[:20] ** 2) ** 0.5
        )
        rates.append((future.cdf(upper) - future.cdf(lower))[[0, 9, 19]])
    assert_allclose(np.mean(rates, axis=0), 0.95, atol=0.03)


@pytest.mark.filterwarnings("ignore::DeprecationWarning:statsmodels")
def test_differences_with_memory_are_statsmodels_airline_model():
    series = (WALK + PATTERN[:120]).cumsum()
    differences = Differences(level=0.4, slope=0.6 ** (1 / 12), seasonal=0.6, season=12)
    model = ARIMA(series, order=(0, 1, 1), seasonal_order=(0, 1, 1, 12))
    expected = model.filter([-0.4, -0.6, 1]).get_forecast(15)
    mean = differences.restore(series, np.zeros((15, 1)))
    assert_allclose(mean[:, 0], expected.predicted_mean, atol=1e-2)
    responses = differences.restore(series, np.eye(15)) - mean
    assert_allclose(np.sum(responses**2, axis=1), expected.var_pred_mean, rtol=1e-4)


def test_a_growing_season_is_forecast_in_logarithms():
    truth = np.exp(0.02 * TIME + 0.1 * PATTERN)
    series = pd.Series(truth[:120] * np.exp(0.02 * NOISE), MONTHS[:120])
    forecaster = Forecaster(DEFAULT, [12, 1]).fit(series)
    assert forecaster.season_ == 12 and {"log", "season"} <= set(forecaster.transforms_)
    assert_allclose(forecaster.predict(24), truth[120:], rtol=0.03)


@pytest.mark.parametrize(
    ("step", "season"),
    [("h", 24), ("D", 7), ("B", 5), ("W", 52), ("MS", 12), ("QS", 4), ("YS", None), ("2D", None)],
)
def test_the_season_comes_from_the_index(step, season):
    series = pd.Series(NOISE, pd.date_range("2020", periods=120, freq=step))
    assert Forecaster(LINE, 1).fit(series).season_ == season


def test_without_dates_the_season_comes_from_the_values():
    assert Forecaster(LINE, 1).fit(WALK + PATTERN[:120]).season_ == 12
    assert Forecaster(LINE, 1).fit(WALK).season_ is None


@pytest.mark.parametrize("series", [0.0 * TIME, 1.0 * TIME, 1.05**TIME, 1.0 + TIME % 4])
def test_an_exact_series_is_continued(series):
    limits = Forecaster(DEFAULT, 2).fit(series[:40]).predict_interval(8)
    assert_allclose(limits, np.c_[series[40:48], series[40:48]], rtol=1e-4, atol=1e-9)


def test_a_nonlinear_series_is_left_to_the_estimator():
    series = [0.0]
    for shock in 0.3 * NOISE:
        series.append(2 * np.cos(1.5 * series[-1]) + shock)
    forecaster = Forecaster(DEFAULT, 1).fit(series)
    assert (forecaster.estimator_share_, forecaster.transforms_) == (1, ())
    assert forecaster.predict(1)[0] == pytest.approx(2 * np.cos(1.5 * series[-1]), abs=0.2)


def test_a_curve_or_a_pipeline_of_the_users_sees_the_series_itself():
    series = np.exp(WALK / 10)
    found = Forecaster(LINE, 1).fit(series).estimator_.predict([[0], [1]])
    assert_allclose(found, np.polyval(np.polyfit(series[:-1], series[1:], 1), [0, 1]), atol=1e-5)
    pipeline = make_pipeline(FunctionTransformer(np.log), DEFAULT)
    assert Forecaster(pipeline, 1).fit(series).transforms_ == ()


def test_a_frozen_estimator_forecasts_alone():
    fitted = clone(LINE).fit(OUTSIDE[:50, None], 0.5 * OUTSIDE[:50] + NOISE[:50])
    forecaster = Forecaster(FrozenEstimator(fitted), 1).fit(WALK)
    assert_allclose(forecaster.predict(1), fitted.predict([WALK[-1:]]))


def test_a_series_that_rests_on_zero_has_no_negative_paths():
    counts = np.random.default_rng(0).poisson(1 + PATTERN / 3)
    assert Forecaster(DEFAULT, 1, season=12).fit(counts).sample_paths(12).min() == 0


def test_stated_differences_lags_and_regressors_are_least_squares_on_those():
    model = CurveRegressor(lambda x, a, b, c: a * x[0] + b * x[1] + c * x[2], [0, 0, 0])
    forecaster = Forecaster(model, [1, 5], difference=0).fit(WALK, OUTSIDE)
    weights = np.linalg.lstsq(np.c_[WALK[:-5], WALK[4:-1], OUTSIDE[5:]], WALK[5:])[0]
    assert forecaster.predict(1, [2.0])[0] == pytest.approx(weights @ [WALK[-5], WALK[-1], 2])
    changes = WALK[12:] - WALK[:-12]
    expected = WALK[-12] + np.polyval(np.polyfit(changes[:-1], changes[1:], 1), changes[-1])
    forecaster = Forecaster(LINE, 1, season=12, difference=0).fit(WALK)
    assert forecaster.predict(1)[0] == pytest.approx(expected)


@pytest.mark.parametrize(("effect", "rest"), [(lambda x: 3 * x, WALK), (lambda x: 2 * x**2, NOISE)])
def test_outside_regressors_act_at_their_own_times(effect, rest):
    forecaster = Forecaster(DEFAULT, 1).fit(effect(OUTSIDE) + 0.2 * rest, OUTSIDE)
    future = np.array([1.5, -1.0, 0.0])
    expected = effect(future) + 0.2 * rest[-1] * (rest is WALK)
    assert_allclose(forecaster.predict(3, future), expected, atol=0.3)
    assert (width(forecaster.predict_interval(3, future)) < 2).all()


def test_a_curve_gets_one_column_for_each_regressor_after_differences():
    model = CurveRegressor(lambda x, a, b: a * x[0] + b * x[1], [0, 0])
    series = 3 * OUTSIDE + 0.1 * WALK
    forecaster = deepcopy(Forecaster(model, 1, difference=1).fit(series, OUTSIDE))
    assert forecaster.estimator_.n_features_in_ == 2
    assert_allclose(forecaster.predict(2, [2, -1]), np.array([6, -3]) + 0.1 * WALK[-1], atol=0.1)


@pytest.mark.parametrize("price", [0.1, 4.99, 1e9 / 7])
def test_a_regressor_that_never_varied_has_no_known_effect(price):
    forecaster = Forecaster(DEFAULT, 2).fit(WALK, np.full(120, price))
    before = forecaster.predict_interval(2, [price] * 2)
    with pytest.warns(UserWarning, match="constant in fit"):
        assert_allclose(forecaster.predict_interval(2, [1.05 * price] * 2), before, atol=1)


def test_regressors_count_against_a_short_series():
    with pytest.raises(ValueError, match=r"too short.*6 columns of exog, need at least 23"):
        Forecaster(DEFAULT, 2).fit(WALK[:20], OUTSIDE.reshape(20, 6))


def test_a_logarithm_of_differences_is_refused():
    model = TransformedTargetRegressor(DEFAULT, func=np.log, inverse_func=np.exp)
    with pytest.raises(ValueError, match="fails on the series' differences"):
        Forecaster(model, 1, difference=1).fit(np.exp(NOISE))


def test_no_few_paths_decide_the_mean():
    forecaster = Forecaster(DEFAULT, 2).fit(np.random.default_rng(3).lognormal(size=30))
    assert_allclose(np.log(forecaster.predict(12)), 0.5, atol=1)


def test_missing_or_misaligned_regressors_are_refused():
    series = pd.Series(WALK, MONTHS[:120])
    table = pd.DataFrame({"price": np.resize(OUTSIDE, 144)}, MONTHS)
    for exog, message in [
        (table, "one row for each value"),
        (table[1:121], "not aligned.*2000-02 where 2000-01"),
        (table[:120].shift(), "NaN.*position 0"),
    ]:
        with pytest.raises(ValueError, match=message):
            Forecaster(DEFAULT, 1).fit(series, exog)
    forecaster, future = Forecaster(DEFAULT, 1).fit(series, table[:120]), table[120:123]
    assert forecaster.predict(3, future).equals(forecaster.predict(3, future.to_numpy()))
    for exog, message in [
        (None, "needs exog"),
        (future[:2], "one row for each step"),
        (table[119:122], "not aligned"),
        (future.rename(columns={"price": "cost"}), "columns"),
        (future["price"].rename("cost"), "columns"),
        (np.ones((3, 2)), "1 columns"),
    ]:
        with pytest.raises(ValueError, match=message):
            forecaster.predict_interval(3, exog)
    with pytest.raises(ValueError, match="does not apply"):
        Forecaster(DEFAULT, 1).fit(series).predict(3, future)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_lags": [1, 18]}, "too short.*at least 21"),
        ({"n_lags": 1, "season": 12}, "too short.*at least 24"),
        ({"n_lags": [1, 1]}, "twice"),
        ({"n_lags": [0]}, "at least 1"),
        ({"n_lags": 1, "season": "monthly"}, "season must be"),
        ({"n_lags": 1, "difference": 3}, "difference must be"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(ValueError, match=message):
        Forecaster(DEFAULT, **options).fit(WALK[:20])


@pytest.mark.parametrize("estimator", [DEFAULT, LINE])
@pytest.mark.parametrize("difference", ["auto", 1])
def test_paths_means_and_limits_are_one_distribution(estimator, difference):
    forecaster = Forecaster(estimator, 1, difference=difference).fit(WALK)
    paths = forecaster.sample_paths(8)
    assert_array_equal(forecaster.sample_paths(3, n_paths=50), paths[:50, :3])
    limits = np.quantile(paths, [0.025, 0.975], axis=0, method="weibull").T
    assert_allclose(forecaster.predict_interval(8), limits)
    assert_allclose(forecaster.predict(8), paths.mean(axis=0), atol=0.05 * paths[:, -1].std())
    assert np.corrcoef(paths[:, -2:].T)[0, 1] > 0.9
    assert not np.array_equal(forecaster.sample_paths(8, random_state=1), paths)


def test_a_saved_forecaster_is_the_same_and_names_no_private_class():
    class PublicOnly(pickle.Unpickler):
        def find_class(self, module, name):
            assert not module.startswith("sklearn_nlci._")
            return super().find_class(module, name)

    forecaster = Forecaster(DEFAULT, 2).fit(pd.Series(WALK, MONTHS[:120]), OUTSIDE)
    loaded = PublicOnly(io.BytesIO(pickle.dumps(forecaster))).load()
    assert loaded.estimator_share_ < 1
    assert loaded.sample_paths(2, [0, 1]).equals(forecaster.sample_paths(2, [0, 1]))


def test_a_forecaster_of_format_1_keeps_its_forecasts_and_gets_the_new_options():
    forecaster, _ = pickle.loads((FOLDER / "format1-forecaster.pickle").read_bytes())
    assert (forecaster.season, forecaster.difference) == ("auto", "auto")
    assert (forecaster.transforms_, forecaster.estimator_share_) == ((), 1)
    # As version 0.1.0 gives them.
    assert_allclose(
        pickle.loads(pickle.dumps(forecaster)).predict(4),
        [0.969643653, 0.942785334, 0.935766639, 0.934025791],
        atol=1e-8,
    )


def test_many_regressors_leave_the_limits_as_wide_as_those_of_least_squares():
    rng = np.random.default_rng(0)
    exog = rng.normal(size=(130, 22))
    series = rng.normal(exog @ rng.normal(0, 2, 22))[:100]
    forecaster = Forecaster(LogisticSumRegressor(random_state=0), 1).fit(series, exog[:100])
    design = sm.add_constant(exog)
    expected = sm.OLS(series, design[:100]).fit().get_prediction(design[100:]).conf_int(obs=True)
    found = forecaster.predict_interval(30, exog[100:])
    assert 0.97 < np.diff(found).mean() / np.diff(expected).mean() < 1.15


def test_masked_regressors_count_as_missing():
    series, exog = np.random.default_rng(0).normal(size=(2, 40))
    with pytest.raises(ValueError, match="exog has NaN"):
        Forecaster(LogisticSumRegressor(), 1).fit(series, np.ma.masked_greater(exog, 1))
