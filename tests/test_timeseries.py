"""Windows, forecasts and the stability test."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from cases import assert_rate, line, width
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.signal import lfilter
from sklearn.base import clone
from sklearn.compose import TransformedTargetRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from statsmodels.datasets import nile

from sklearn_nlci import CurveRegressor, LogisticSumRegressor
from sklearn_nlci._inference.feedback import Lag, find_lags
from sklearn_nlci.timeseries import Forecaster, make_windows, stability_test

LINE = CurveRegressor(line, [0, 0], random_state=0)
DEFAULT = LogisticSumRegressor(random_state=0)
INDEXES = {
    "days": pd.date_range("2020-01-01", periods=43, tz="Europe/Paris"),
    "business days": pd.bdate_range("2020-01-01", periods=43),
    "months": pd.DatetimeIndex(pd.date_range("2020-01-01", periods=43, freq="MS").to_numpy()),
    "mid-months": pd.date_range("2020-01-01", periods=43, freq="MS") + pd.Timedelta(days=14),
    "quarters": pd.period_range("2020Q1", periods=43, freq="Q"),
    "years": pd.Index(np.arange(1900, 1943)),
    "durations": pd.timedelta_range(0, periods=43, freq="h"),
}


def autoregression(n, seed=0, shocks=1.0, shift=0.0, coefficient=0.6):
    return lfilter([1], [1, -coefficient], np.random.default_rng(seed).normal(shift, shocks, n))


def test_windows_are_exact_and_never_see_the_future():
    series = np.arange(30.0)
    X, y = make_windows(series, 4)
    assert_array_equal(X, np.arange(26)[:, None] + np.arange(4))
    assert_array_equal(y, np.arange(4, 30))
    series[20:] = -1
    assert_array_equal(make_windows(series, 4)[0][:17], X[:17])
    X, Y = make_windows(pl.Series(np.arange(84)), 40, horizon=40)
    assert (X.shape, Y.shape, X[4, -1], Y[4, 0], Y[4, -1]) == ((5, 40), (5, 40), 43, 44, 83)


@pytest.mark.parametrize("index", INDEXES.values(), ids=INDEXES)
def test_an_index_is_continued_and_a_gap_in_it_refused(index):
    series = pd.Series(autoregression(40), index[:40], name="load")
    forecaster = Forecaster(LINE, 1).fit(series)
    assert forecaster.predict(3).index.tolist() == index[40:].tolist()
    assert forecaster.predict_interval(3).columns.tolist() == ["lower", "upper"]
    for broken in (series.drop(index[20]), series[::-1]):
        with pytest.raises(ValueError, match="gap"):
            make_windows(broken, 2)


def test_dates_written_as_text_are_checked_too():
    with pytest.raises(ValueError, match=r"2020-01-02.* to 2020-01-04"):
        make_windows(pd.Series([1, 2, 3], ["2020-01-01", "2020-01-02", "2020-01-04"]), 1)


@pytest.mark.parametrize(
    ("text", "step"),
    [
        *((text, "D") for text in ("%m/%d/%Y", "%d/%m/%Y", "%d.%m.%y", "%b %d, %Y", "%d-%b-%y")),
        *((text, "D") for text in ("%d%b%Y", "%a, %d %b %Y", "%d %b")),
        *((text, "M") for text in ("%m/%d/%Y", "%d/%m/%Y", "%b-%y", "%B %Y", "%m/%Y", "%Y%m")),
        *((text, "h") for text in ("%m/%d/%Y %H:%M", "%d/%m/%Y %I:%M:%S %p")),
        *((text, "Q") for text in ("%YQ%q", "Q%q %Y")),
    ],
)
def test_a_gap_is_found_in_dates_as_spreadsheets_write_them(text, step):
    labels = pd.period_range("2021-01-01", periods=40, freq=step).strftime(text)
    series = pd.Series(np.arange(40.0), labels)
    assert len(make_windows(series, 2)[1]) == 38
    with pytest.raises(ValueError, match="gap"):
        make_windows(series.drop(labels[20]), 2)


def test_labels_that_are_not_dates_are_left_alone():
    assert len(make_windows(pd.Series([1, 2, 3], ["run 1", "run 2", "run 7"]), 1)[1]) == 2


@pytest.mark.parametrize("index", INDEXES.values(), ids=INDEXES)
def test_the_stability_test_needs_no_even_steps(index):
    X, y = make_windows(autoregression(44), 1)
    kept = np.arange(43) != 20
    found, expected = (
        stability_test(LINE, X[kept], responses[kept], n_resamples=99, random_state=0)
        for responses in (pd.Series(y, index), y)
    )
    assert_array_equal(found.path, expected.path)


def test_the_stability_test_refuses_dates_out_of_order():
    X, y = make_windows(autoregression(44), 1)
    with pytest.raises(ValueError, match="time order"):
        stability_test(LINE, X, pd.Series(y, INDEXES["quarters"][::-1]))
    with pytest.raises(ValueError, match="time order"):
        stability_test(LINE, pd.DataFrame(X, INDEXES["days"][::-1]), y)


@pytest.mark.parametrize(
    ("series", "message"), [([1, np.nan, 2, 3, 4, 5], "NaN.*position 1"), ([1, 2], "too short")]
)
def test_bad_series(series, message):
    for call in (
        lambda: make_windows(series, 2),
        lambda: Forecaster(LINE, 1).fit(series),
        lambda: stability_test(LINE, np.ones((len(series), 1)), series),
    ):
        with pytest.raises(ValueError, match=message):
            call()


def test_a_long_linear_autoregression_gives_the_textbook_forecasts():
    series, powers = autoregression(3000), 0.6 ** np.arange(6)
    forecaster = clone(Forecaster(LINE, 1)).fit(series)
    assert_allclose(forecaster.predict(5), series[-1] * powers[1:], atol=0.1)
    expected = 2 * stats.norm.ppf(0.95) * np.sqrt(np.cumsum(powers[:5] ** 2))
    assert_allclose(
        width(forecaster.predict_interval(5, confidence_level=0.9)), expected, rtol=0.05
    )


def test_the_forecast_is_the_mean_of_paths_and_not_the_iterated_mean():
    rng, series = np.random.default_rng(0), [0.0]
    for shock in rng.normal(size=3000):
        series.append(2 * np.cos(series[-1]) + shock)
    model = CurveRegressor(lambda x, a: a * np.cos(x), [1], random_state=0)
    first, second = Forecaster(model, 1).fit([*series, np.pi / 2]).predict(2)
    assert (first, second) == pytest.approx((0, 2 * np.exp(-0.5)), abs=0.06)


def test_default_forecast_intervals_cover_at_each_horizon():
    rates = []
    for seed in range(25):
        series = autoregression(100, seed)
        lower, upper = (
            Forecaster(DEFAULT, 1)
            .fit(series)
            .predict_interval(6, confidence_level=0.9, n_resamples=39)
            .T
        )
        powers = 0.6 ** np.arange(7)
        future = stats.norm(series[-1] * powers[1:], np.sqrt(np.cumsum(powers[:6] ** 2)))
        rates.append(future.cdf(upper) - future.cdf(lower))
    assert_allclose(np.mean(rates, axis=0), 0.9, atol=0.03)


def test_forecasts_go_through_wrappers():
    series = np.exp(autoregression(200) / 4)
    model = TransformedTargetRegressor(
        make_pipeline(StandardScaler(), DEFAULT), func=np.log, inverse_func=np.exp
    )
    forecaster = Forecaster(model, 2).fit(series)
    lower, upper = forecaster.predict_interval(8, n_resamples=39).T
    assert (lower > 0).all() and (
        upper - forecaster.predict(8) > forecaster.predict(8) - lower
    ).all()


def rejection_rate(n_series, coefficient, shocks=1.0, shift=0.0):
    late, pvalues = np.arange(100) >= 50, []
    for seed in range(n_series):
        series = autoregression(100, seed, np.where(late, shocks, 1), shift * late, coefficient)
        result = stability_test(
            DEFAULT, *make_windows(series, 1), n_resamples=99, random_state=seed
        )
        pvalues.append(result.pvalue)
    return np.mean(np.less_equal(pvalues, 0.05))


@pytest.mark.parametrize(("coefficient", "shocks"), [(0.95, 1), (0.6, 2)])
@pytest.mark.filterwarnings("ignore:.*serially correlated")  # as a few false alarms look
def test_size_of_the_stability_test(coefficient, shocks):
    assert_rate(rejection_rate(120, coefficient, shocks), 0.05, 120)


def outside_input(seed, coefficient=0.5, shift=0):
    x = autoregression(100, seed + 1000, coefficient=0.9)
    return x[:, None], x + autoregression(100, seed, coefficient=coefficient) + shift


def later_step(seed):
    X, Y = make_windows(autoregression(100, seed), 1, 4)
    return X, Y[:, 3]


def change_on_level(seed):
    series = autoregression(100, seed, coefficient=0.95)
    return series[:-1, None], np.diff(series)


def rejects(X, y):
    return stability_test(LINE, X, y, n_resamples=99, random_state=0).pvalue <= 0.05


@pytest.mark.filterwarnings("ignore:.*serially correlated")
@pytest.mark.parametrize("rows", [outside_input, later_step, change_on_level])
def test_size_without_the_last_response_among_the_inputs(rows):
    assert_rate(np.mean([rejects(*rows(seed)) for seed in range(80)]), 0.05, 80)


@pytest.mark.filterwarnings("ignore:.*serially correlated")
@pytest.mark.parametrize("end", [100, 67])
def test_a_change_does_not_pass_for_correlation(end):
    shift = 2.0 * np.isin(np.arange(100), range(33, end))
    assert np.mean([rejects(*outside_input(seed, 0, shift)) for seed in range(20)]) >= 0.75


def test_errors_that_wander_are_warned_of():
    with pytest.warns(UserWarning, match="serially correlated"):
        for seed in range(20):
            rejects(*outside_input(seed, coefficient=1))


@pytest.mark.parametrize(("shift", "n_series"), [(1.5, 120), (3, 25)])
def test_power_holds_even_for_a_shift_that_a_network_can_follow(shift, n_series):
    assert rejection_rate(n_series, 0.6, shift=shift) >= 0.8


def test_lags_are_found_in_any_units_and_past_a_missing_row():
    X, y = make_windows(autoregression(60), 3)
    table = np.c_[5 - 2 * X[:, 0], np.arange(57), X[:, 2], X[:, 1] + autoregression(57, 1) / 100]
    kept = np.arange(57) != 20
    assert find_lags(table[kept], y[kept, None]) == [Lag(0, 0, 3), Lag(2, 0, 1)]


def test_a_persistent_series_needs_a_larger_statistic_through_any_wrapper():
    logs = TransformedTargetRegressor(DEFAULT, func=np.log, inverse_func=np.exp)
    scaled, found = make_pipeline(StandardScaler(), DEFAULT), []
    for seed in range(4):
        X, y = make_windows(np.exp(autoregression(100, seed, coefficient=1) / 20), 1)
        # With a little noise added, the inputs are no longer lags.
        blurred = X * (1 + 1e-3 * autoregression(99, 9)[:, None])
        cases = ((DEFAULT, blurred), (DEFAULT, X), (scaled, X), (logs, X))
        found.append([stability_test(*case, y, random_state=0).critical_value for case in cases])
    fixed, *lagged = np.mean(found, axis=0)
    assert min(lagged) > 1.05 * fixed


def test_a_change_in_any_of_several_outputs_is_found():
    stable, changed = (
        autoregression(120, 1, shift=shift * (np.arange(120) >= 70)) for shift in (0, 2)
    )
    for second, found in ((stable, False), (changed, True)):
        table = np.c_[autoregression(120), second]
        result = stability_test(DEFAULT, table[:-1], table[1:], n_resamples=99, random_state=0)
        assert (result.pvalue <= 0.05) == found
    assert abs(result.location + 1 - 70) <= 3


def test_outputs_that_are_steps_ahead_overlap_without_false_alarms():
    pvalues = [
        stability_test(
            DEFAULT, *make_windows(autoregression(80, seed), 1, 4), n_resamples=59, random_state=0
        ).pvalue
        for seed in range(30)
    ]
    assert_rate(np.mean(np.less_equal(pvalues, 0.05)), 0.05, 30)


@pytest.mark.parametrize(
    ("horizon", "columns"), [(1, ...), (3, ...), (3, np.s_[:, 2]), (3, np.s_[:, ::-1])]
)
@pytest.mark.filterwarnings("ignore:.*serially correlated")  # the shift is too late to be fitted
def test_rolling_fits_see_no_later_value(horizon, columns):
    series, model = autoregression(32), make_pipeline(StandardScaler(), DEFAULT)
    forecasts = []
    for values in (series, series + 9 * (np.arange(32) >= 26)):
        X, y = make_windows(values, 1, horizon)
        y = y[columns]
        result = stability_test(model, X, y, window=20, n_resamples=39, random_state=0)
        forecasts.append(y[19 + horizon :] - result.rolling_errors)
    known = 26 - (19 + horizon)  # the forecasts made before time 26
    assert_allclose(forecasts[0][:known], forecasts[1][:known], atol=1e-12)
    assert not np.allclose(forecasts[0][known], forecasts[1][known])


def test_the_niles_change_is_found():
    data = nile.load_pandas().data
    result = stability_test(DEFAULT, *make_windows(data["volume"], 1), random_state=0)
    assert result.pvalue < 0.01 and abs(data["year"][result.location + 1] - 1898) <= 3
    assert result.statistic == result.to_frame()["statistic"].max() > result.critical_value


def test_rolling_errors_are_those_of_separate_refits():
    X, y = make_windows(autoregression(60), 1)
    result = stability_test(LINE, X, y, window=24, random_state=0)
    expected = [
        y[t] - np.polyval(np.polyfit(X[t - 24 : t, 0], y[t - 24 : t], 1), X[t, 0])
        for t in range(24, 59)
    ]
    assert_allclose(result.rolling_errors, expected, atol=1e-3)
    assert result.rolling_interval[0] < result.rolling_statistic < result.rolling_interval[1]
    assert "largest rolling error" in repr(result)
