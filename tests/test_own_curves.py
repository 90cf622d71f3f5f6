"""Curves as users write them: peaks, steep growth, integrators and bounded domains."""

import numpy as np
import pytest
from cases import METHODS, limits_by, width
from numpy.testing import assert_allclose
from scipy.integrate import solve_ivp
from scipy.optimize import curve_fit

from sklearn_nlci import CurveRegressor

x = np.linspace(0.5, 5, 20)
X, ERRORS = x[:, None], np.random.default_rng(0).normal(size=20)


def test_a_row_far_out_in_a_tail_does_not_disturb_the_others_profiles():
    def peak(x, height, middle, spread):
        return height * np.exp(-(((x - middle) / spread) ** 2))

    model = CurveRegressor(peak, [1, 3, 0.5]).fit(X, peak(x, 2, 3, 0.4) + 0.05 * ERRORS)
    together = model.predict_interval([[0], [3]], "profile")[1:]
    assert_allclose(together, model.predict_interval([[3]], "profile"))
    assert_allclose(width(together), width(model.predict_interval([[3]])), rtol=0.05)


def test_far_from_the_data_a_prediction_profile_still_holds_the_means():
    model = CurveRegressor(lambda x, a, b: a * np.exp(b * x), [1, 1]).fit(
        X, np.exp(0.8 * x) + 0.5 * ERRORS
    )
    rows = np.linspace(5, 25, 21)[:, None]
    mean, new = (
        model.predict_interval(rows, "profile", kind=kind) for kind in ("confidence", "prediction")
    )
    assert (width(new) >= 0.9999 * width(mean)).all()
    assert_allclose(new[-1], mean[-1], rtol=1e-4)


@pytest.mark.parametrize("method", METHODS)
def test_an_integrator_gets_its_times_in_order(method):
    def integrated(t, start, rate):
        return solve_ivp(lambda _, u: -rate * u, (0, 6), [start], t_eval=t, rtol=1e-8).y[0]

    curves = integrated, lambda t, start, rate: start * np.exp(-rate * t)
    models = [
        CurveRegressor(f, [1, 1], random_state=0).fit(X, 2 * np.exp(-x / 2) + 0.05 * ERRORS)
        for f in curves
    ]
    assert_allclose(*(limits_by(model, [[4], [1], [4]], method) for model in models), atol=1e-3)


@pytest.mark.parametrize(
    "func", [lambda x, a, b: a * (x / x.max()) ** b, lambda x, a, b: a + b * (x - x.mean())]
)
def test_dependence_on_other_rows_is_found_wherever_it_hides(func):
    with pytest.raises(ValueError, match="other rows"):
        CurveRegressor(func, [1, 0]).fit(X, x)


def test_inverse_prediction_reaches_the_edge_of_the_domain():
    model = CurveRegressor(lambda x, a, b: a + b * np.log(x), [0, 1]).fit(
        X, np.log(x) + 0.01 * ERRORS
    )
    estimate, lower, upper = model.inverse_interval(-8)
    assert lower < np.exp(-8) < upper and lower < estimate < upper < 2 * lower


def test_a_constant_is_a_curve():
    assert_allclose(CurveRegressor(lambda x, a: a, [0]).fit(X, ERRORS).predict(X), ERRORS.mean())


def test_annotations_may_name_types_that_are_not_imported():
    def line(x: Dose, a: Level, b: Slope) -> Level:  # noqa: F821
        return a + b * x

    model, slope = CurveRegressor(line).fit(X, x + ERRORS), np.polyfit(x, x + ERRORS, 1)[0]

    def doubled(b: Slope):  # noqa: F821
        return 2 * b

    assert_allclose(model.function_interval(doubled).estimate, 2 * slope, rtol=1e-6)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("n_marked", [1, 4000])
def test_a_long_curve_ends_at_the_minimum_of_all_its_rows(n_marked, weighted):
    def shifted(x, height, rate, shift):
        return height * np.exp(-rate * x[0]) + shift * x[1]

    rng = np.random.default_rng(0)
    table = np.c_[rng.uniform(0, 5, 9000), np.arange(9000) < n_marked]
    sigma = 0.1 + table[:, 0] / 10 if weighted else None
    y = rng.normal(shifted(table.T, 3, 0.7, 2), 0.1)
    model = CurveRegressor(shifted, [1, 1, 1], noise="constant").fit(table, y, sigma=sigma)
    params, covariance = curve_fit(shifted, table.T, y, [1, 1, 1], sigma, ftol=1e-14, xtol=1e-14)
    assert (np.abs(model.params_ - params) < 1e-4 * np.sqrt(covariance.diagonal())).all()
    assert_allclose(model.covariance_, covariance, rtol=1e-4)
