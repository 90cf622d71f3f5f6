"""Where bounds, levels, groups and a known noise meet the other features."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy import stats
from scipy.optimize import minimize

from sklearn_nlci import CurveRegressor, EffectDisplay, compare_curves

X = np.linspace(0, 5, 20)[:, None]


def line(x, a, b):
    return a + b * x


def diffusion(x, a, D):
    return a + np.sqrt(D) * x


def decay(x, top, rate, floor=0.0):
    return floor + top * np.exp(-rate * x)


def two_levels():
    table = pd.DataFrame({"drug": np.repeat(["p", "q"], 20), "x": np.tile(X[:, 0], 2)})
    mean = decay(table["x"], 3, np.repeat([0.4, 1.5], 20))
    return table, mean + np.random.default_rng(0).normal(0, 0.05, 40)


@pytest.mark.parametrize("method", ["delta", "bootstrap", "basic", "bca"])
@pytest.mark.parametrize("seed", [0, 3])  # on the bound, and just off it
def test_limits_stay_open_at_a_bound_of_infinite_slope(method, seed):
    y = np.random.default_rng(seed).normal(1, 0.3, 20)
    model = CurveRegressor(diffusion, [1, 0.1], bounds={"D": (0, None)}, random_state=0).fit(X, y)
    plain = CurveRegressor(line, [1, 0.1], bounds={"b": (0, None)}).fit(X, y)
    lower, upper = model.parameter_interval(method)[1]
    assert lower == 0
    assert np.sqrt(upper) > 0.99 * plain.parameter_interval("profile")[1, 1]


@pytest.mark.parametrize("least_slope", [-1.0, -0.02, 0.0, 0.01, 0.03])
def test_a_profile_under_groups_keeps_to_the_other_parameters_bounds(least_slope):
    rng, groups = np.random.default_rng(1), np.repeat(np.arange(12), 20)
    rows = np.tile(X, (12, 1))
    effects = rng.normal(size=(2, 12)) * [[0.3], [0.05]]
    effects -= effects.mean(axis=1, keepdims=True)
    y = line(rows[:, 0], *effects[:, groups]) + 0.02 * rows[:, 0] + rng.normal(0, 0.1, 240)
    model = CurveRegressor(line, [0, 1], bounds={"b": (least_slope, None)}, noise="constant")
    limits = model.fit(rows, y, groups=groups).predict_interval([[0], [9]], "profile")

    centre, precision = np.polyfit(rows[:, 0], y, 1)[::-1], np.linalg.inv(model.covariance_)
    box = {"bounds": [(None, None), (least_slope, None)], "method": "SLSQP", "tol": 1e-12}

    def cost(theta):
        return (theta - centre) @ precision @ (theta - centre)

    best = minimize(cost, centre, **box)
    most = best.fun + stats.t.ppf(0.975, 11) ** 2
    inside = {"type": "ineq", "fun": lambda theta: most - cost(theta)}

    def extreme(x, sign):
        return sign * minimize(lambda p: sign * line(x, *p), best.x, constraints=inside, **box).fun

    expected = [[extreme(x, sign) for sign in (1, -1)] for x in (0, 9)]
    assert_allclose(limits, expected, atol=2e-3)


@pytest.mark.parametrize("n_init", [1, "auto"])
@pytest.mark.parametrize("options", [{}, {"shared": "top"}, {"fixed": {"top": 3.0}}])
def test_the_estimates_by_level_serve_as_a_start(options, n_init):
    table, y = two_levels()
    model = CurveRegressor(decay, by="drug", **options).fit(table, y)
    again = CurveRegressor(decay, model.params_, by="drug", n_init=n_init, **options)
    assert_allclose(again.fit(table, y).params_, model.params_, atol=1e-6)
    with pytest.raises(ValueError, match="p0 has 9 values"):
        again.set_params(p0=np.ones(9)).fit(table, y)


def test_each_level_has_its_own_effect():
    table, y = two_levels()
    model = CurveRegressor(decay, [3, 1], by="drug", shared="top").fit(table, y)
    for effect in ("partial_dependence", "slope"):
        shown = EffectDisplay.from_estimator(model, table, effect=effect, ax=Figure().subplots())
        assert shown.ax_.get_legend().get_title().get_text() == "drug"
        for own, rate in zip(shown.levels.values(), model.params_[1:], strict=True):
            expected = decay(own.grid, model.params_[0], rate) * (-rate if effect == "slope" else 1)
            assert_allclose(own.estimate, expected, rtol=1e-3)
    across = EffectDisplay.from_estimator(model, table, "drug", ax=Figure().subplots())
    assert across.categories == ["p", "q"]


def test_a_known_noise_gives_the_chi_square_test():
    y, sigma = np.random.default_rng(0).normal(0.1 * X[:, 0], 0.5), np.linspace(0.2, 0.4, 20)
    small, large = (
        CurveRegressor(line, [0, 0], fixed=fixed, absolute_sigma=True).fit(X, y, sigma=sigma)
        for fixed in ({"b": 0}, None)
    )
    (slope, _), covariance = np.polyfit(X[:, 0], y, 1, w=1 / sigma, cov="unscaled")
    statistic, test = slope**2 / covariance[0, 0], compare_curves(small, large)
    assert_allclose(tuple(test), [statistic, stats.chi2.sf(statistic, 1)], rtol=1e-6)
    assert test.dof == (1,)
    with pytest.raises(ValueError, match="same sigma"):
        compare_curves(small, large.fit(X, y, sigma=2 * sigma))
    with pytest.raises(ValueError, match="same absolute_sigma"):
        compare_curves(small, large.set_params(absolute_sigma=False).fit(X, y, sigma=sigma))


@pytest.mark.parametrize("method", ["delta", "profile", "bootstrap"])
@pytest.mark.parametrize("func", [line, diffusion])
def test_a_root_of_a_parameter_on_its_bound_has_the_root_of_its_limits(func, method):
    y = np.random.default_rng(0).normal(1, 0.3, 20)
    model = CurveRegressor(func, [1, 0.1], bounds=([-np.inf, 0], np.inf), random_state=0).fit(X, y)
    assert model.params_[1] == 0
    plain = CurveRegressor(line, [1, 0.1], bounds={"b": (0, None)}).fit(X, y)
    slope = plain.parameter_interval("profile")[1]
    limits = model.function_interval(lambda *params: np.sqrt(params[1]), method=method)[1:]
    assert_allclose(limits, np.sqrt(slope) if func is line else slope, rtol=0.01)
