"""Many curves at once, against SciPy, lmfit and one fit at a time."""

import math
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import curve_fit
from scipy.stats import binom, norm, t
from sklearn.exceptions import ConvergenceWarning

from sklearn_nlci import CurveRegressor, LogisticSumRegressor, fit_curves
from sklearn_nlci._noise.law import Rows
from sklearn_nlci._noise.powers import PowerOfMean, PowerOfSigma
from sklearn_nlci._noise.smooth import SmoothLaw, fit_smooth_law


def logistic(x, bottom, top, ec50, hill):
    return bottom + (top - bottom) / (1 + (x / ec50) ** hill)


def decay(x, height, rate, floor):
    return floor + height * np.exp(-rate * x)


def saturation(x, vmax, km):
    return vmax * x / (km + x)


def peak(x, height, centre, width):
    return height * np.exp(-0.5 * ((x - centre) / width) ** 2)


# The ranges of the true parameters, x from shares of its range, and the noise.
DESIGNS = {
    logistic: ([(-5, 10), (80, 120), (0.3, 3), (0.7, 2)], lambda u: 10 ** (4 * u - 2), 4.0),
    decay: ([(3, 10), (0.3, 1.2), (0, 2)], lambda u: 10 * u, 0.15),
    saturation: ([(5, 20), (0.5, 5)], lambda u: 0.2 * 100**u, 0.3),
    peak: ([(3, 10), (1.5, 8.5), (0.6, 1.2)], lambda u: 10 * u, 0.2),
}


def campaign(func, n_curves, noise=lambda mean: 1):
    """Shuffled rows of curves that differ in length and in x, and the true parameters."""
    (ranges, place, level), rng = DESIGNS[func], np.random.default_rng(0)
    truth = rng.uniform(*np.transpose(ranges), (n_curves, len(ranges)))
    lengths = rng.integers(12, 41, n_curves)
    by = np.repeat(np.arange(n_curves), lengths)
    x = place(np.concatenate([(np.arange(n) + rng.random(n)) / n for n in lengths]))
    mean, order = func(x, *truth[by].T), rng.permutation(len(by))
    return x[order, None], rng.normal(mean, level * noise(mean))[order], by[order], truth


def assert_same_limits(limits, expected, share):
    """To within a share of each interval's width."""
    finite = np.isfinite(expected)
    assert_array_equal(limits[~finite], expected[~finite])
    width = np.ptp(np.where(finite, expected, 0), axis=-1, keepdims=True)
    gaps = np.abs(np.where(finite, limits, 0) - np.where(finite, expected, 0))
    assert (gaps <= share * width).all()


@pytest.mark.parametrize("func", DESIGNS)
@pytest.mark.parametrize("start", ["given", "partial", "none"])
def test_every_curve_reaches_what_curve_fit_does_from_the_truth(func, start):
    X, y, by, truth = campaign(func, 80)
    middle = truth.mean(axis=0)
    p0 = {"given": middle, "partial": {func.__code__.co_varnames[2]: middle[1]}, "none": None}
    result = fit_curves(CurveRegressor(func, p0[start], noise="constant"), X, y, by)
    assert result.converged.all()
    for k, label in enumerate(result.labels):
        params, covariance = curve_fit(func, X[by == label, 0], y[by == label], truth[k])
        assert (np.abs(result.params[k] - params) < 0.01 * np.sqrt(covariance.diagonal())).all()


@pytest.mark.parametrize("func", DESIGNS)
@pytest.mark.parametrize("method", ["delta", "profile"])
def test_limits_are_those_of_single_fits(func, method):
    X, y, by, truth = campaign(func, 12)
    model = CurveRegressor(func, truth.mean(axis=0))
    result = fit_curves(model, X, y, by)
    assert not hasattr(model, "params_")
    limits = result.parameter_interval(method, confidence_level=0.9)
    for k in result:
        assert_allclose(result[k].params_, result.params[k], rtol=1e-14)
        for single in (result[k], model.fit(X[by == k], y[by == k])):
            expected = single.parameter_interval(method, confidence_level=0.9)
            assert_same_limits(limits[k], expected, 1e-3)
            assert_allclose(result.noise_std[k], single.noise_std_, rtol=1e-4)


def test_profile_limits_are_lmfits():
    lmfit = pytest.importorskip("lmfit")
    X, y, by, _ = campaign(saturation, 4)
    result = fit_curves(CurveRegressor(saturation, noise="constant"), X, y, by)
    for k, limits in enumerate(result.parameter_interval("profile")):
        theirs = lmfit.Model(saturation).fit(y[by == k], x=X[by == k, 0], vmax=10, km=2)
        ends = [[own[0][1], own[2][1]] for own in theirs.conf_interval(sigmas=[0.95]).values()]
        assert_same_limits(limits, np.array(ends), 2e-3)


@pytest.mark.parametrize("growth", [0.0, 0.3, 1.0])
@pytest.mark.parametrize("weighted", [False, True])
def test_default_limits_follow_the_noise_wherever_a_single_fit_does(growth, weighted):
    X, y, by, _ = campaign(decay, 60, noise=lambda mean: np.abs(mean) ** growth)
    sigma = 1 + X[:, 0] / 5 if weighted else None
    result = fit_curves(CurveRegressor(decay, [5, 0.5, 1]), X, y, by, sigma)
    singles = [result[k] for k in result]
    assert_array_equal(result.noise_varies, [single.noise_varies_ for single in singles])
    assert result.noise_varies.mean() > 0.5 or growth < 1
    assert_allclose(result.noise_std, [single.noise_std_ for single in singles])
    expected = np.array([single.parameter_interval() for single in singles])
    assert_same_limits(result.parameter_interval("delta"), expected, 1e-6)
    expected = np.array([single.parameter_interval("profile") for single in singles[:8]])
    assert_same_limits(result.parameter_interval("profile")[:8], expected, 1e-3)


@pytest.mark.parametrize("kind", ["counts", "smooth", "wrong sigma", "two powers"])
def test_every_kind_of_noise_law_gives_the_single_fits_limits(kind):
    X, y, by, truth = campaign(decay, 25)
    rng, x = np.random.default_rng(1), X[:, 0]
    mean, sigma = decay(x, *truth[by].T), np.exp(rng.normal(size=len(y)))
    y, sigma, law = {
        "counts": (rng.poisson(10 * mean), None, PowerOfMean),
        "smooth": (rng.normal(mean, 0.02 + np.exp(-((x - 7) ** 2))), None, SmoothLaw),
        "wrong sigma": (y, sigma, PowerOfSigma),
        "two powers": (rng.normal(mean, 0.03 * mean), sigma, PowerOfMean),
    }[kind]
    result = fit_curves(CurveRegressor(decay, [5, 0.5, 1]), X, y, by, sigma)
    singles = [result[k] for k in result]
    assert any(isinstance(own, law) for single in singles for own in single._fit.noise.laws[0])
    assert_array_equal(result.noise_varies, [single.noise_varies_ for single in singles])
    assert_allclose(result.noise_std, [single.noise_std_ for single in singles], rtol=1e-6)
    expected = np.array([single.parameter_interval() for single in singles])
    assert_same_limits(result.parameter_interval("delta"), expected, 1e-6)


def test_each_profile_limit_is_at_the_threshold():
    X, y, by, _ = campaign(saturation, 40)
    result = fit_curves(CurveRegressor(saturation, [10, 2], noise="constant"), X, y, by)
    for k, limits in enumerate(result.parameter_interval()[:, 1]):
        x, own, dof = X[by == k], y[by == k], result.n_rows[k] - 2
        least, *rss = (
            np.linalg.lstsq(saturation(x, 1, km), own)[1][0]
            for km in (result.params[k, 1], *limits)
        )
        assert_allclose(np.sqrt((rss / least - 1) * dof), t.ppf(0.975, dof), rtol=1e-4)


@pytest.mark.parametrize("absolute_sigma", [False, True])
def test_sigma_means_what_it_does_in_curve_fit(absolute_sigma):
    X, y, by, _ = campaign(decay, 6)
    sigma = (1 + by) * (0.1 + X[:, 0] / 50)
    model = CurveRegressor(decay, absolute_sigma=absolute_sigma, noise="constant")
    result = fit_curves(model, X, y, by, sigma=sigma)
    for k, limits in enumerate(result.parameter_interval("delta")):
        rows = by == k
        params, covariance = curve_fit(
            decay, X[rows, 0], y[rows], [5, 0.5, 1], sigma[rows], absolute_sigma
        )
        reach = (norm if absolute_sigma else t(rows.sum() - 3)).ppf([0.025, 0.975])
        expected = params[:, None] + np.sqrt(covariance.diagonal())[:, None] * reach
        assert_same_limits(limits, expected, 1e-3)


@pytest.mark.parametrize("p0", [None, [3, 95, 1, 1]])
def test_bounds_and_fixed_parameters_hold(p0):
    X, y, by, _ = campaign(logistic, 15)
    bounds = {"bottom": (0, None), "top": (50, 100), "ec50": (0, None)}
    result = fit_curves(CurveRegressor(logistic, p0, bounds=bounds, fixed={"hill": 1.2}), X, y, by)
    limits = result.parameter_interval("profile")
    assert (result.params[:, 1] == 100).any() and (limits[:, 3] == 1.2).all()
    assert limits[:, 0].min() == 0 and limits[:, 1].max() == 100
    for k in result:
        params = curve_fit(
            lambda x, a, b, c: logistic(x, a, b, c, 1.2),
            X[by == k, 0],
            y[by == k],
            [3, 95, 1],
            bounds=([0, 50, 0], [np.inf, 100, np.inf]),
        )[0]
        assert_allclose(result.params[k, :3], params, rtol=1e-3, atol=1e-3)
        assert_same_limits(limits[k], result[k].parameter_interval("profile"), 2e-3)


@pytest.mark.parametrize("method", ["delta", "profile"])
@pytest.mark.parametrize(
    "func", [lambda rate: math.log(2) / rate, lambda floor, height: [height + floor, 2 * height]]
)
def test_functions_of_the_parameters_are_those_of_single_fits(method, func):
    X, y, by, _ = campaign(decay, 9, noise=np.abs)
    result = fit_curves(CurveRegressor(decay), X, y, by)
    ours = result.function_interval(func, method=method)
    singles = np.array([result[k].function_interval(func, method=method) for k in result])
    assert_allclose(ours.estimate, singles[:, 0])
    assert_same_limits(np.stack(ours[1:], axis=-1), np.moveaxis(singles[:, 1:], 1, -1), 1e-3)


def test_a_function_without_a_value_at_some_curves_is_nan_there():
    X, y, by, _ = campaign(decay, 20)
    result = fit_curves(CurveRegressor(decay), X, y, by)
    with pytest.warns(ConvergenceWarning, match="NaN"):
        estimate, lower, _ = result.function_interval(lambda rate: math.log(rate - 0.8), "delta")
    assert_array_equal(np.isnan(estimate), result.params[:, 1] < 0.8)
    assert_array_equal(np.isnan(lower), np.isnan(estimate))
    with pytest.raises(ValueError, match="the model's parameters are"):
        result.function_interval(lambda speed: speed)


@pytest.mark.parametrize("p0", [None, [0, 100, 1, 1]])
def test_flagged_curves_change_no_other(p0):
    X, y, by, _ = campaign(logistic, 70)
    model, x = CurveRegressor(logistic, p0), np.geomspace(0.01, 100, 120)
    extra = {
        -4: (x[:4], x[:4]),
        -3: (x, np.r_[np.nan, x[1:]]),
        -2: (x, 50 * np.sin(3 * np.log(x))),
        -1: (x, 1e14 * (logistic(x, 0, 100, 1, 1) + np.cos(np.arange(120) ** 2))),
    }
    rows = [(label, *row) for label, own in extra.items() for row in zip(*own)]
    more_by, more_x, more_y = np.transpose(rows)
    with pytest.warns(ConvergenceWarning, match="3 of 74 curves") as caught:
        mixed = fit_curves(
            model, np.c_[np.r_[more_x, X[:, 0]]], np.r_[more_y, y], np.r_[more_by, by]
        )
    assert len(caught) == 1
    assert list(mixed.status[:4]) == ["too few rows", "missing values", "poor fit", "ok"]
    assert np.isnan(mixed.params[:2]).all() and not mixed.converged[:2].any()
    assert np.isnan(mixed.parameter_interval()[:2]).all()
    with pytest.raises(ValueError, match="too few rows"):
        mixed[-4]
    assert_allclose(mixed.params[4:], fit_curves(model, X, y, by).params, rtol=1e-7, atol=1e-7)
    alone = fit_curves(model, X[by == 7], y[by == 7], by[by == 7])
    assert_allclose(mixed.params[[11]], alone.params, rtol=1e-7, atol=1e-7)


def test_a_curve_outside_the_functions_domain_fails_alone():
    x = np.r_[-np.arange(1.0, 9), np.arange(1.0, 9)]
    model = CurveRegressor(lambda x, a, b: a + b * np.log(x), [1, 1])
    with pytest.warns(ConvergenceWarning, match="1 'failed'"):
        result = fit_curves(model, x[:, None], 2 + 3 * np.log(np.abs(x)), x > 0)
    assert_allclose(result.params, [[np.nan, np.nan], [2, 3]])
    with pytest.raises(ValueError, match="NaN"):
        result[False]


def test_what_the_data_leave_open_has_no_plausible_limits():
    x = np.tile(np.repeat([0.01, 0.1, 1, 10], 3), 30)
    by, y = (
        np.repeat(np.arange(30), 12),
        np.random.default_rng(0).normal(saturation(x, 1e3, 1e3), 0.5),
    )
    result = fit_curves(CurveRegressor(saturation, [10, 2], noise="constant"), x[:, None], y, by)
    assert np.isinf(result.parameter_interval("profile")).any(axis=2).mean() > 0.85
    product = CurveRegressor(lambda x, a, b, c: a * b * x + c, [1, 1, 1])
    limits = fit_curves(product, x[:36, None], y[:36], by[:36]).parameter_interval("delta")
    assert np.isinf(limits[:, :2]).all() and np.isfinite(limits[:, 2]).all()


@pytest.mark.parametrize(("x_unit", "x_origin", "y_unit"), [(1e-9, 0, 1e-12), (60, 1.7e9, 1e9)])
def test_units_do_not_matter(x_unit, x_origin, y_unit):
    X, y, by, _ = campaign(peak, 20)
    plain = fit_curves(CurveRegressor(peak), X, y, by).parameter_interval("delta")
    units, origin = np.array([y_unit, x_unit, x_unit]), np.array([0, x_origin, 0])
    for p0 in (None, origin + units * [5, 5, 1]):
        result = fit_curves(CurveRegressor(peak, p0), x_origin + X * x_unit, y * y_unit, by)
        limits = (result.parameter_interval("delta") - origin[:, None]) / units[:, None]
        assert_same_limits(limits, plain, 1e-3)


def test_a_cubic_in_calendar_years_keeps_its_rank():
    years, rng = np.tile(np.arange(1990.0, 2021), 2), np.random.default_rng(0)
    y, by = rng.normal(((years - 2005) / 8) ** 3), np.repeat([0, 1], 31)
    model = CurveRegressor(lambda x, a, b, c, d: a + b * x + c * x**2 + d * x**3, noise="constant")
    for k, limits in enumerate(
        fit_curves(model, years[:, None], y, by).parameter_interval("delta")
    ):
        params, covariance = np.polyfit(years[:31] - 2005, y[by == k], 3, cov=True)
        expected = params[0] + np.sqrt(covariance[0, 0]) * t(27).ppf([0.025, 0.975])
        assert_same_limits(limits[3], expected, 1e-3)


def weibull(x, shape, bottom, top, middle):
    return bottom + (top - bottom) * np.exp(-((x / middle) ** shape))


def two_peaks(x, a, b, c, d, e, f, height, rate):
    return peak(x, a, b, c) + peak(x, d, e, f) + decay(x, height, rate, 0)


@pytest.mark.parametrize(
    ("func", "truth", "x"),
    [
        (weibull, [-2, 8, 0, 2.5], np.repeat(np.geomspace(0.5, 30, 8), 3)),
        (two_peaks, [100, 112, 16, 74, 148, 14, 99, 0.011], np.arange(1.0, 250, 2)),
    ],
)
def test_the_search_finds_a_second_branch_and_overlapping_terms(func, truth, x):
    mean = func(x, *truth)
    Y = np.random.default_rng(0).normal(mean, 0.02 * mean.max(), (4, len(x)))
    by = np.repeat(np.arange(4), len(x))
    result = fit_curves(CurveRegressor(func), np.tile(x, 4)[:, None], Y.ravel(), by)
    for k, y in enumerate(Y):
        least = np.sum((y - func(x, *curve_fit(func, x, y, truth)[0])) ** 2)
        assert result[k].rss_ <= least * (1 + 1e-6)


def by_row(x, height, rate, floor):
    return [floor + height * math.exp(-rate * value) for value in x]


def from_first(x, height, rate, floor):
    return decay(x - x.min(), height, rate, floor)


@pytest.mark.parametrize(
    ("func", "options"),
    [
        (by_row, {}),
        (from_first, {}),
        (decay, {"noise": "varying"}),
        (decay, {"n_init": 1}),
        (decay, {"n_init": 20}),
    ],
)
def test_every_kind_of_function_and_option_gives_the_single_fit(func, options):
    X, y, by, _ = campaign(decay, 3)
    model = CurveRegressor(func, [5, 0.5, 1], **options)
    expected = np.array([model.fit(X[by == k], y[by == k]).parameter_interval() for k in range(3)])
    assert_same_limits(fit_curves(model, X, y, by).parameter_interval("delta"), expected, 1e-3)


@pytest.mark.parametrize("label", [-1, 99])
def test_a_control_at_one_x_hides_nothing_about_the_function(label):
    X, y, by, _ = campaign(decay, 3)
    more = np.r_[np.ones((50, 1)), X], np.r_[np.cos(np.arange(50)), y], np.r_[[label] * 50, by]
    for func in (lambda x, a, b: a + b * (x - x.mean()), lambda x, a, b: a * b ** (x / x.max())):
        with pytest.raises(ValueError, match="other rows"):
            fit_curves(CurveRegressor(func, [1, 1]), *more)
    model = CurveRegressor(from_first, [5, 0.5, 1])
    result = fit_curves(model, *more)
    assert_allclose(result.params[result.labels != label], fit_curves(model, X, y, by).params)


@pytest.mark.parametrize("log", [np.log, np.vectorize(math.log)])
def test_a_curve_at_which_the_start_is_undefined_is_searched_alone_or_not(log):
    x, by = np.r_[np.linspace(-3, 7, 10), np.linspace(1, 11, 10)], np.repeat([0, 1], 10)
    y = np.random.default_rng(0).normal(2 * np.log(x + 3.5), 0.05)
    model = CurveRegressor(lambda x, a, b: a * log(x - b), [1, 0])
    expected = curve_fit(model.func, x[:10], y[:10], [2, -3.5])[0]
    for n in (10, 20):
        assert_allclose(fit_curves(model, x[:n, None], y[:n], by[:n]).params[0], expected, 1e-4)


def test_delta_limits_near_a_steep_bound_are_those_of_single_fits():
    x, by = np.tile(np.arange(1.0, 11), 20), np.repeat(np.arange(20), 10)
    y = np.random.default_rng(0).normal(1 + np.sqrt(0.05 * x), 0.5)
    model = CurveRegressor(lambda x, c, D: c + np.sqrt(D * x), [1, 1], bounds={"D": (0, None)})
    result = fit_curves(model, x[:, None], y, by)
    expected = np.array([result[k].parameter_interval("delta") for k in result])
    assert_same_limits(result.parameter_interval("delta"), expected, 1e-3)


def test_default_limits_give_a_flat_curve_no_potency():
    x, by = np.tile(np.r_[0, np.geomspace(0.01, 30, 9)], 8), np.repeat(np.arange(8), 10)
    y = np.random.default_rng(0).normal(100, 5, 80)
    result = fit_curves(CurveRegressor(logistic, [0, 100, 1, 1]), x[:, None], y, by)
    limits = result.parameter_interval()[:, 2]
    assert np.isinf(limits).any(axis=1).sum() >= 7
    assert_array_equal(result.to_frame()[["ec50_lower", "ec50_upper"]], limits)
    assert np.isinf(result.function_interval(lambda ec50: ec50).upper).sum() >= 7


def test_a_jump_at_a_zero_dose_is_no_limit():
    x = np.r_[0, 30 / 3.0 ** np.arange(9)]
    y = np.array([90.5, 104.9, 96.4, 91.6, 100.9, 98.1, 103.5, 107.3, 108.8, 103.5])
    result = fit_curves(CurveRegressor(logistic, [0, 100, 1, 1]), x[:, None], y, np.zeros(10))
    assert abs(result.params[0, 3]) < 1e-4
    # A constant is inside the threshold, and with a vast ec50 it suits any bottom and hill.
    assert 10 * y.var() < result[0].rss_ * (1 + t(6).ppf(0.975) ** 2 / 6)
    assert np.isinf(result.parameter_interval()[0, [0, 3]]).all()


def test_the_results_arrays_are_read_only():
    result = fit_curves(CurveRegressor(decay), *campaign(decay, 2)[:3])
    for own in (result, pickle.loads(pickle.dumps(result))):
        with pytest.raises(ValueError, match="read-only"):
            own.params[:, 1] *= 1000


@pytest.mark.parametrize("name", ["X", "y", "sigma"])
def test_masked_values_are_missing(name):
    X, y, by, _ = campaign(decay, 2)
    given, model = {"X": X, "y": y, "sigma": np.ones(len(y))}, CurveRegressor(decay)
    given[name] = np.ma.array(given[name])
    given[name][by.argmin()] = np.ma.masked
    with pytest.warns(ConvergenceWarning, match="missing values"):
        assert list(fit_curves(model, by=by, **given).status) == ["missing values", "ok"]
    with pytest.raises(ValueError, match=f"{name} contains NaN"):
        model.fit(**given)


def test_labels_may_be_tuples():
    X, y, by, _ = campaign(decay, 3)
    model = CurveRegressor(decay, [5, 0.5, 1])
    result = fit_curves(model, X, y, [("plate", k) for k in by.tolist()])
    assert_allclose(result["plate", 2].params_, fit_curves(model, X, y, by).params[2])
    assert list(result.to_frame().index) == [("plate", k) for k in range(3)]


def test_tables_keep_their_names_and_several_features_work():
    rng, names = np.random.default_rng(0), np.repeat(["b", "a", "c"], 25)
    table = pd.DataFrame(rng.uniform(0, 10, (75, 2)), columns=["substrate", "inhibitor"])

    def inhibited(x, vmax, km, ki):
        return saturation(x[0], vmax, km * (1 + x[1] / ki))

    y = rng.normal(inhibited(table.to_numpy().T, 10, 1, 3), 0.1)
    result = fit_curves(CurveRegressor(inhibited), table, y, pd.Series(names))
    frame = result.to_frame()
    assert list(frame.index) == ["a", "b", "c"] and frame.converged.all()
    params = curve_fit(inhibited, table[:25].to_numpy().T, y[:25], [10, 1, 3])[0]
    assert_allclose(frame.loc["b", ["vmax", "km", "ki"]].astype(float), params, rtol=1e-4)
    assert_allclose(
        frame.loc["b", "km_upper"], result["b"].parameter_interval("profile")[1, 1], 1e-4
    )
    restored = pickle.loads(
        pickle.dumps(fit_curves(CurveRegressor(decay), *campaign(decay, 2)[:3]))
    )
    assert restored[1].converged_
    assert_allclose(result["b"].predict(table[:3]), y[:3], atol=0.4)
    with pytest.raises(KeyError):
        result["d"]


def test_workers_change_nothing_and_the_bar_shows(capsys, monkeypatch):
    for module in ("many_curves", "curve_fits"):
        monkeypatch.setattr(f"sklearn_nlci._estimators.{module}.TASK_ROWS", 500)
    X, y, by, _ = campaign(logistic, 50)
    serial = fit_curves(CurveRegressor(logistic), X, y, by)
    shared = fit_curves(CurveRegressor(logistic, n_jobs=2, verbose=True), X, y, by)
    X[:], y[:] = 0, 0  # the results keep their own copies
    assert "100%" in capsys.readouterr().err
    assert_array_equal(shared.params, serial.params)
    assert_array_equal(shared.parameter_interval("profile"), serial.parameter_interval("profile"))
    assert np.isfinite(serial.parameter_interval()).all()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"estimator": LogisticSumRegressor()}, "needs a CurveRegressor"),
        ({"estimator": CurveRegressor(decay, by=0)}, "by does not apply"),
        ({"estimator": CurveRegressor(lambda x, a: a * x.no_such)}, "no_such"),
        ({"estimator": CurveRegressor(lambda x, a, b: a + b * (x - x.mean()))}, "other rows"),
        ({"by": "well"}, "each row's label"),
        ({"by": [1, 2]}, "by must have shape"),
        ({"by": np.r_[np.nan, np.ones(9)]}, "missing labels"),
        ({"by": [None, *"aaaaaaaaa"]}, "missing labels"),
        ({"by": np.ma.masked_equal(np.arange(10) // 5, 1)}, "missing labels"),
        ({"y": np.ones((10, 2))}, "y must have shape"),
        ({"sigma": np.zeros(10)}, "sigma must be positive"),
    ],
)
def test_bad_input_is_refused(changes, message):
    x = np.arange(10.0)
    given = {"estimator": CurveRegressor(decay), "X": x[:, None], "y": x**2, "by": np.ones(10)}
    with pytest.raises(ValueError, match=message):
        fit_curves(**given | changes)


def test_smooth_laws_fitted_together_are_those_fitted_alone():
    rng = np.random.default_rng(0)
    x = np.sort(rng.integers(8, size=(4, 1, 40))).astype(float)
    rows = Rows(x, np.sin(x[:, 0]), np.ones((4, 40)))
    errors = rng.normal(0, np.exp(x[:, 0] * np.arange(4)[:, None] / 4))
    together = fit_smooth_law(rows, errors).surplus
    alone = [fit_smooth_law(Rows(*own), e).surplus for *own, e in zip(*rows, errors, strict=True)]
    np.testing.assert_allclose(together, alone)
    assert together[0] < 0 < together[3]


def test_a_function_of_one_parameter_has_its_limits_on_inactive_curves_too():
    X, y, by, _ = campaign(logistic, 8)
    y = np.where(by < 3, np.random.default_rng(0).normal(100, 4, len(y)), y)
    bounds = {"ec50": (0, None), "hill": (0.3, 5)}
    result = fit_curves(CurveRegressor(logistic, [0, 100, 1, 1], bounds=bounds), X, y, by)
    with np.errstate(divide="ignore"):
        expected = -np.log10(result.parameter_interval()[:, 2, ::-1])
    assert np.isinf(expected[:3]).any() and np.isfinite(expected[3:]).all()
    assert_allclose(
        np.transpose(result.function_interval(lambda ec50: -np.log10(ec50))[1:]), expected
    )


SLOW_TIMES = np.array([0, 5, 15, 30, 45, 60.0])


@pytest.mark.parametrize(
    "y", [[103.5, 99, 93.5, 87.2, 87.1, 68.8], [99.5, 98.6, 93.1, 79.3, 65.1, 54.4]]
)
def test_a_slow_decays_rate_passes_through_zero(y):
    def least_squares(rate):
        return np.linalg.lstsq(np.c_[np.exp(-rate * SLOW_TIMES), np.ones(6)], y)[1][0]

    model = CurveRegressor(decay, [100, 0.03, 0])
    result = fit_curves(model, SLOW_TIMES[:, None], y, by=np.zeros(6))
    height, (lower, upper), floor = result.parameter_interval()[0]
    assert np.isinf([height, floor]).all()
    assert lower < result.params[0, 1] < 0 < upper
    threshold = least_squares(result.params[0, 1]) * (1 + t.ppf(0.975, 3) ** 2 / 3)
    assert_allclose(least_squares(upper), threshold, rtol=1e-3)
    # The estimate is on the side of the pole that the start was not, so neither part is left out.
    half_life = result.function_interval(lambda rate: np.log(2) / rate)
    assert (half_life.lower, half_life.upper) == (-np.inf, np.inf)
    lower, upper = model.fit(SLOW_TIMES[:, None], y).parameter_interval("profile")[1]
    assert lower < 0 < upper


@pytest.mark.parametrize("p0", [None, [10, 5]])
def test_limits_cover_where_many_estimates_have_crossed_infinity(p0):
    x, by = np.tile(np.linspace(1, 10, 12), 150), np.repeat(np.arange(150), 12)
    y = np.random.default_rng(0).normal(saturation(x, 50, 120), 0.25)
    result = fit_curves(CurveRegressor(saturation, p0), x[:, None], y, by)
    assert np.mean(result.params[:, 1] < 0) > 0.1
    lower, upper = result.parameter_interval()[:, 1].T
    assert np.sum((lower < 120) & (upper > 120)) >= binom.ppf(0.001, 150, 0.95)
