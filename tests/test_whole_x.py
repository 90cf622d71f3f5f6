"""Functions that need all of x, such as integrators, and functions with a bounded domain."""

import math
import pickle

import numpy as np
import pytest
from cases import METHODS, limits_by
from numpy.testing import assert_allclose
from scipy.integrate import odeint, solve_ivp
from scipy.optimize import curve_fit
from sklearn.exceptions import ConvergenceWarning

from sklearn_nlci import CurveRegressor

t = np.linspace(0.5, 5, 12)
T, ERRORS = t[:, None], np.random.default_rng(0).normal(size=12)
Y = 2 * np.exp(-t / 2) + 0.05 * ERRORS
# Unsorted, repeated, and beyond the last time.
QUERY = np.array([[4.0], [1.1], [4.0], [7.0]])


def by_odeint(t, start, rate):
    return odeint(lambda u, _: -rate * u, start, t)[:, 0]


def by_solve_ivp(span, rtol=1e-6):
    def integrated(t, start, rate):
        return solve_ivp(lambda _, u: -rate * u, span(t), [start], t_eval=t, rtol=rtol).y[0]

    return integrated


def decay_from(origin):
    return lambda t, start, rate: start * np.exp(-rate * (t - origin))


def from_first_row(t, start, rate):
    return start * np.exp(-rate * (t - t[0]))


# Each with the time at which it starts.
FUNCTIONS = {
    "odeint": (by_odeint, 0.5),
    "from zero": (by_solve_ivp(lambda t: (0, t[-1])), 0),
    "from the first": (by_solve_ivp(lambda t: (t[0], t[-1])), 0.5),
    "to the largest": (by_solve_ivp(lambda t: (0, t.max())), 0),
    "x[0]": (from_first_row, 0.5),
    "x.min()": (lambda t, start, rate: start * np.exp(-rate * (t - t.min())), 0.5),
}


def with_closed_form(name):
    func, origin = FUNCTIONS[name]
    return [CurveRegressor(f, [1, 1], random_state=0).fit(T, Y) for f in (func, decay_from(origin))]


@pytest.mark.parametrize("name", FUNCTIONS)
def test_fits_and_predictions_equal_the_closed_form(name):
    model, exact = with_closed_form(name)
    assert_allclose(model.params_, curve_fit(model.func, t, Y, [1, 1])[0], rtol=1e-4)
    assert_allclose(model.predict_interval(QUERY), exact.predict_interval(QUERY), atol=1e-4)
    saved = pickle.loads(pickle.dumps(model)) if name in ("odeint", "x[0]") else model
    alone = [saved.predict(row[None])[0] for row in QUERY]
    assert_allclose(alone, model.predict(QUERY), atol=1e-7)


@pytest.mark.parametrize("method", METHODS)
def test_every_method_keeps_the_first_time(method):
    found, expected = (limits_by(model, QUERY, method) for model in with_closed_form("x[0]"))
    assert_allclose(found, expected, atol=1e-6)


@pytest.mark.parametrize("name", ["odeint", "from the first"])
def test_folds_pairs_and_profiles_of_an_integrator(name):
    def limits(model):
        return [
            model.predict_interval(QUERY, "conformal", kind="prediction", confidence_level=0.8),
            model.predict_interval(QUERY, "profile"),
            model.bootstrap(20, "pairs").standard_error(QUERY),
        ]

    for found, expected in zip(*map(limits, with_closed_form(name))):
        assert_allclose(found, expected, atol=1e-3)


@pytest.mark.parametrize("name", ["odeint", "from the first", "x.min()"])
def test_a_row_before_the_first_time_is_nan_and_moves_no_other(name):
    model, exact = with_closed_form(name)
    with pytest.warns(ConvergenceWarning, match="1 of 2"):
        found = model.predict([[0.2], [3]])
    assert_allclose(found, [np.nan, exact.predict([[3]])[0]], atol=1e-4)


@pytest.mark.parametrize("name", ["from zero", "x[0]"])
def test_an_earlier_row_is_predicted_where_the_function_allows(name):
    assert_allclose(*(model.predict([[0], [0.2]]) for model in with_closed_form(name)), atol=1e-4)


def test_the_default_tolerance_of_solve_ivp_is_enough():
    func = by_solve_ivp(lambda t: (0, t[-1]), rtol=1e-3)
    model = CurveRegressor(func, [1, 1]).fit(T, Y)
    assert_allclose(model.predict(T), func(t, *curve_fit(func, t, Y, [1, 1])[0]), atol=1e-4)


def test_an_integrator_takes_repeated_times_in_any_order():
    X, y = np.vstack([T[::-1], T]), np.r_[Y[::-1], Y + 0.01]
    found, expected = (CurveRegressor(f, [1, 1]).fit(X, y) for f in (by_odeint, decay_from(0.5)))
    assert_allclose(found.params_, expected.params_, rtol=1e-5)


@pytest.mark.parametrize("order", [np.arange(12), np.arange(12)[::-1], np.roll(np.arange(12), 5)])
def test_the_first_row_is_the_users_first_whatever_the_offset(order):
    def pressure(x, a, b, k):
        return a + b * np.exp(-k * (x - x[0]))

    x, y = t[order], (1013 + 0.9 * np.exp(-t) + 0.005 * ERRORS)[order]
    model = CurveRegressor(pressure, [1013, 0.9, 1]).fit(x[:, None], y)
    params = curve_fit(pressure, x, y, [1013, 0.9, 1])[0]
    assert_allclose(model.params_, params, rtol=1e-4)
    assert_allclose(model.predict(x[5:7, None]), pressure(x, *params)[5:7], atol=1e-5, rtol=0)


def test_an_integrator_that_would_hang_at_a_wild_start_needs_no_start():
    # The rate is 1e-4, and a guess of one would take a million steps.
    model = CurveRegressor(by_solve_ivp(lambda t: (0, t[-1]), rtol=1e-3)).fit(1e4 * T, Y)
    assert_allclose(model.params_, curve_fit(decay_from(0), t, Y)[0] * [1, 1e-4], rtol=0.01)


def test_an_integration_that_fails_at_the_start_is_left_behind_quietly():
    def explosive(t, start, rate):
        return odeint(lambda u, _: rate * u**2, start, t)[:, 0]

    def closed_form(t, start, rate):
        return start / (1 - rate * start * (t - 0.5))

    model = CurveRegressor(explosive, [1, 1]).fit(T, Y)
    assert_allclose(model.params_, curve_fit(closed_form, t, Y, [1, -0.5])[0], rtol=1e-4)


@pytest.mark.parametrize("offset", [0, 1e4, 1e10])
@pytest.mark.parametrize(
    "func",
    [
        lambda x, a, b: a + b * (x - x.mean()),
        lambda x, a, b: a + b * np.cumsum(x),
        lambda x, a, b: a + b * (x - x[-1]),
        lambda x, a, b: a + b * (x + 0.01 * x.std()),
    ],
)
def test_what_cannot_be_made_right_is_refused(func, offset):
    with pytest.raises(ValueError, match=r"other rows.*constants"):
        CurveRegressor(func, [offset, 0]).fit(T, offset + func(t, 0, 1) + 1e-3 * ERRORS)


def test_a_row_outside_the_domain_is_the_only_nan():
    def logarithm(x, a, b):
        return [a + b * math.log(value) for value in x]

    model = CurveRegressor(logarithm, [0, 1]).fit(T, np.log(t) + 0.01 * ERRORS)
    for ask in (model.predict, model.predict_interval):
        with pytest.warns(ConvergenceWarning, match="NaN"):
            found = ask([[2], [-1], [3]])
        assert np.isnan(found[1]).all()
        assert_allclose(found[::2], ask([[2], [3]]))
