"""Curves that find their optimum from a poor start, or from none."""

import warnings
from functools import partial

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import curve_fit
from sklearn.exceptions import ConvergenceWarning

from sklearn_nlci import CurveRegressor


def errors(n, size, seed=0):
    return np.random.default_rng(seed).normal(0, size, n)


def gaussian(x, height, middle, width):
    return height * np.exp(-0.5 * ((x - middle) / width) ** 2)


def peak(x, height, middle, width, base):
    return base + gaussian(x, height, middle, width)


def growth(x, a, k):
    return a * np.exp(k * x)


def ll4(x, b, c, d, e):
    return c + (d - c) / (1 + (x / e) ** b)


def wave(x, size, frequency, phase):
    return size * np.sin(frequency * x + phase)


def fitted(func, x, y, p0=None, **options):
    return CurveRegressor(func, p0, **options).fit(x[:, None], y)


def rss(model, x, y):
    return np.sum((y - model.predict(x[:, None])) ** 2)


LINE_X = np.linspace(500, 520, 30)
LINE = LINE_X, gaussian(LINE_X, 5, 510, 2) + errors(30, 0.2)
DECAY = (
    62.5 + 25 * np.arange(10),
    np.array([211.94, 139.3, 80.09, 48.29, 26.94, 12.12, 3.99, 1.02, 0.09, 0.02]),
)


@pytest.mark.parametrize("p0", [[1, 1, 1], None, {"middle": 508}])
def test_a_peak_is_found_from_where_the_curve_is_flat(p0):
    model = fitted(gaussian, *LINE, p0)
    params, covariance = curve_fit(gaussian, *LINE, [5, 510, 2])
    assert_allclose(model.params_, params, rtol=1e-5)
    assert_allclose(np.diag(model.covariance_), np.diag(covariance), rtol=1e-4)


@pytest.mark.parametrize("unit", [1, 10])
def test_a_start_that_overflows_is_left_behind(unit):
    x, y = unit * DECAY[0], DECAY[1]
    assert rss(fitted(growth, x, y, [1, 1]), x, y) == pytest.approx(216.7, abs=0.05)


def test_an_exponent_crosses_zero():
    t = np.r_[np.arange(0.015, 0.1, 0.01), 0.125, 0.175, 0.225, 0.275]
    y = [5.62837, 4.62408, 3.73666, 3.06682, 2.57519, 2.08151, 1.71527, 1.46862, 1.25019]
    y += [0.80178, 0.43372, 0.26012, 0.19396]
    model = fitted(lambda t, c, a, p: c + a * t**p, t, y, [1, 1, 1])
    assert_allclose([model.params_[2], rss(model, t, y)], [-0.348, 0.449], atol=5e-4)


def test_a_start_beside_the_peak_is_replaced_and_the_summary_says_so():
    x = np.linspace(0, 100, 200)
    y = peak(x, 10, 66, 2, 1) + errors(200, 0.3)
    far, near = (fitted(peak, x, y, [10, middle, 2, 1]) for middle in (55, 65))
    assert_allclose(far.params_, curve_fit(peak, x, y, [10, 66, 2, 1])[0], rtol=1e-5)
    assert "p0 replaced" in far.summary() and "replaced" not in near.summary()


@pytest.mark.parametrize("p0", [[1, 1, 1, 1], [0, 0, 0, 0], None])
def test_a_cubic_in_calendar_years_equals_ols_on_centred_years(p0):
    years = np.arange(1990.0, 2021)
    y = np.polyval([0.002, -0.01, 0.2, 3], years - 2005) + errors(31, 0.5)
    model = fitted(lambda x, a, b, c, d: a + b * x + c * x**2 + d * x**3, years, y, p0)
    ols = sm.OLS(y, np.vander(years - 2005, 4)).fit()
    for method in ("delta", "profile"):
        limits = model.predict_interval(years[:, None], method)
        assert_allclose(limits, ols.get_prediction().conf_int(), atol=1e-4)
        assert_allclose(model.parameter_interval(method)[3], ols.conf_int()[0], rtol=1e-4)
    assert model.n_iter_ < 100


@pytest.mark.parametrize(("x_unit", "y_unit"), [(1e-9, 1e12), (1, 1), (1e7, 1e-15)])
def test_the_units_do_not_matter(x_unit, y_unit):
    x = np.geomspace(0.01, 100, 12)
    y = ll4(x, 1.5, 10, 90, 2) + errors(12, 2)
    expected = curve_fit(ll4, x, y, [1.5, 10, 90, 2])[0] * [1, y_unit, y_unit, x_unit]
    assert_allclose(fitted(ll4, x * x_unit, y * y_unit).params_, expected, rtol=1e-4)


def test_a_narrow_peak_among_many_rows_on_a_clocks_scale():
    x = 1.7e9 + np.arange(50_000.0)
    model = fitted(peak, x, peak(x, 8, 1.7e9 + 31_000, 40, 100) + errors(len(x), 1))
    assert_allclose(model.params_ - [0, 1.7e9 + 31_000, 0, 0], [8, 0, 40, 100], atol=2.5)


@pytest.mark.parametrize(("n_rows", "frequency"), [(40, 1.3), (2000, 0.755)])
def test_of_equal_optima_the_tame_one_is_chosen(n_rows, frequency):
    x = np.arange(float(n_rows))
    model = fitted(wave, x, wave(x, 2, frequency, 0.5) + errors(n_rows, 0.1))
    assert_allclose(model.params_, [2, frequency, 0.5], atol=0.1)


@pytest.mark.parametrize("middles", [(25, 70), (70, 25)])
def test_named_starts_say_which_component_is_which(middles):
    def two_peaks(x, a, first, w, b, second, v):
        return gaussian(x, a, first, w) + gaussian(x, b, second, v)

    x = np.linspace(0, 100, 100)
    y = two_peaks(x, 3, 30, 4, 5, 65, 6) + errors(100, 0.1)
    model = fitted(two_peaks, x, y, dict(zip(["first", "second"], middles)))
    assert_allclose(model.params_[[1, 4]], np.where(np.less(middles, 50), 30, 65), atol=0.5)


@pytest.mark.parametrize(
    ("func", "truth"),
    [
        (lambda x, knot, a, b: a + b * np.maximum(x - knot, 0), [1978, 3, 0.2]),
        (lambda x, knot, a: a + np.abs(x - knot), [1990, -5]),
        (lambda x, top, b, a: np.minimum(a + b * (x - 1950), top), [40, 1, 2]),
    ],
)
def test_a_kink_is_not_taken_for_a_linear_parameter(func, truth):
    x = np.arange(1950.0, 2020)
    y = func(x, *truth) + errors(70, 0.2)
    assert_allclose(fitted(func, x, y).params_, curve_fit(func, x, y, truth)[0], rtol=1e-3)


def test_the_search_ignores_random_state():
    assert_array_equal(*(fitted(gaussian, *LINE, random_state=k).params_ for k in (0, None)))


def test_a_weak_peak_at_the_users_start_is_not_traded_for_noise():
    x = np.linspace(0, 100, 200)
    y = peak(x, 0.9, 30, 3, 0) + errors(200, 1, seed=5)
    alone, searched = (fitted(peak, x, y, [1, 30, 3, 0], n_init=n) for n in (1, 500))
    assert_array_equal(searched.params_, alone.params_)


def test_one_start_alone_warns_of_a_poor_fit_and_an_overflow_has_not_converged():
    with pytest.warns(ConvergenceWarning, match="poor.*start"):
        fitted(gaussian, *LINE, [1, 1, 1], n_init=1)
    with pytest.warns(ConvergenceWarning, match="poor.*start"):
        assert not fitted(growth, *DECAY, [1, 1], n_init=1).converged_
    assert rss(fitted(growth, *DECAY, [1, 1], n_init=20), *DECAY) < 217


def test_a_model_that_no_start_can_fit_warns():
    with pytest.warns(ConvergenceWarning, match="poor.*start"):
        fitted(growth, *LINE)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("given", [True, False])
def test_good_fits_of_awkward_kinds_do_not_warn(seed, given):
    doses, x = np.repeat([0, 0.1, 0.3, 1, 3, 10], 3), np.linspace(0, 10, 100)
    dependent = np.convolve(errors(119, 0.2, seed), 0.7 ** np.arange(20), "valid")
    cases = [
        (ll4, doses, [1, 0, 100, 12], errors(18, 5, 8 + seed)),  # the minimum may be at infinity
        (lambda x, a, b, c: a + b * c * x, x, [1, 2, 3], errors(100, 1, seed)),
        (growth, x, [3, -0.3], dependent),
        (growth, x, [0, 0], errors(100, 1, seed)),
    ]
    for func, inputs, truth, noise in cases:
        y = func(inputs, *truth) + noise
        model = fitted(func, inputs, y, truth if given else None)
        assert model.converged_ and rss(model, inputs, y) < noise @ noise


def test_a_functions_complaints_about_wild_starts_are_hidden():
    def fussy(x, a, k):
        if np.any(k > 0):
            warnings.warn("a decay cannot grow", stacklevel=1)
        return growth(x, a, k)

    with warnings.catch_warnings(record=True, action="always") as shown:
        model = fitted(fussy, *DECAY)
        warnings.warn("but this is not", stacklevel=1)
    assert len(shown) == 1 and rss(model, *DECAY) < 217


def with_options(x, a, k=1.0, log=False, *, shift=0.0):
    return growth(x - shift, a, k)


@pytest.mark.parametrize(
    ("func", "p0", "names"),
    [
        (with_options, None, ["a", "k"]),
        (partial(with_options, shift=60), {"k": -0.01}, ["a", "k"]),
        (partial(with_options, k=-0.02), None, ["a"]),
        (lambda x, a, k=-0.02: growth(x, a, k), [1], ["a"]),
        (lambda x, a, *more: growth(x, a, *more), [1, 0], ["a", "p1"]),
    ],
)
def test_the_parameters_names(func, p0, names):
    model = fitted(func, *DECAY, p0)
    assert list(model.param_names_) == names and rss(model, *DECAY) < 225


@pytest.mark.parametrize(
    ("func", "options", "cause"),
    [
        (growth, {"p0": {"rate": 1}}, "'rate'.*a, k"),
        (growth, {"p0": {"k": "fast"}}, "finite number"),
        (growth, {"p0": [1, np.nan]}, "finite number"),
        (growth, {"p0": {"k": 0}, "n_init": 1}, "n_init=1.*a"),
        (growth, {"n_init": 0}, "n_init"),
        (growth, {"n_init": "many"}, "n_init"),
        (lambda x, *params: params[0] * x, {}, "how many parameters"),
        (lambda x, a: a * np.log(-x), {}, "NaN at every start"),
        (lambda x, a: a * x.values, {}, "AttributeError"),
    ],
)
def test_a_bad_start_or_function_is_named(func, options, cause):
    with pytest.raises(ValueError, match=cause):
        fitted(func, *DECAY, **options)


def test_derivatives_stay_accurate_far_from_where_their_steps_were_tuned():
    x = np.geomspace(0.1, 10, 18)
    model = fitted(ll4, x, ll4(x, 1, -1e6, 100, 1e6) + errors(18, 1e-3), [1, -1e6, 100, 1e6])
    curve, inputs = model._fit.model, x[None, None]
    points = np.array([[1, 1e-14, 100, 5], [2, 0, 90, 0.3], [1, -1e9, 100, 1e8]])
    exact = [[ll4(x, *(p + 1e-50j * unit)).imag * 1e50 for unit in np.eye(4)] for p in points]
    # At the last point, terms of 1e9 cancel and take seven digits with them.
    for own, tolerances in ((curve, [1e-8, 1e-8, 1e-3]), (curve.for_refits(), [1e-4, 1e-4, 0.1])):
        found = own.evaluate(points, inputs).jacobian()[:, :, 0]
        error = np.linalg.norm(found - exact, axis=2) / np.linalg.norm(exact, axis=2)
        assert (error.max(axis=1) < tolerances).all()


def test_other_solutions_begin_with_the_fit_and_include_its_rival():
    x = np.linspace(0, 100, 100)
    fit = fitted(gaussian, x, gaussian(x, 5, 30, 4) + gaussian(x, 3, 70, 4))._fit
    others = fit.recipe.other_solutions(fit)
    assert_allclose(others[0], [5, 30, 4], rtol=1e-3)
    assert np.abs(np.abs(others) - [3, 70, 4]).max(axis=1).min() < 0.01


def test_a_slow_wave_is_preferred_to_a_lucky_alias():
    def wave(t, size, period, phase, level):
        return level + size * np.sin(2 * np.pi * (t - 1.7e9) / period + phase)

    t = 1.7e9 + np.linspace(0, 7 * 86400, 150)
    y = np.random.default_rng(0).normal(wave(t, 3, 86400, 1, 20), 0.3)
    assert CurveRegressor(wave).fit(t[:, None], y).params_[1] == pytest.approx(86400, rel=0.01)
