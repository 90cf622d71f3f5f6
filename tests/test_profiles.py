"""Profile limits, and the summary's verdict, where the data determine little."""

import runpy
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.optimize import leastsq, minimize_scalar
from scipy.special import expit

from sklearn_nlci import CurveRegressor, LogisticSumRegressor
from sklearn_nlci.datasets import make_two_logistics

QUERY = np.array([[-2.0], [0.3], [1.5]])
DOSES = np.repeat([0, 0.1, 0.3, 1, 3, 10], 3)


def ll4(x, b, c, d, e):
    return c + (d - c) / (1 + (x / e) ** b)


def incomplete_dose_response(seed):
    y = np.random.default_rng(seed).normal(ll4(DOSES, 1, 0, 100, 12), 5)
    return CurveRegressor(ll4, [1, 0, 100, 12], noise="constant").fit(DOSES[:, None], y), y


def threshold(model):
    return model.noise_std_**2 * (model.dof_ + stats.t.ppf(0.975, model.dof_) ** 2)


def least_over_one(basis_at, rest, grid):
    """The least sum of squares over one nonlinear parameter, and the linear ones."""

    def rss(value):
        basis = np.column_stack(basis_at(value))
        return np.sum((rest(value) - basis @ np.linalg.lstsq(basis, rest(value))[0]) ** 2)

    best = np.clip(np.argmin([rss(value) for value in grid]), 1, len(grid) - 2)
    return minimize_scalar(rss, bounds=(grid[best - 1], grid[best + 1])).fun


@pytest.mark.parametrize("seed", [1, 6, 12, 21])
def test_a_minimum_at_infinity_gives_an_open_interval_from_the_threshold(seed):
    model, y = incomplete_dose_response(seed)
    limits = model.parameter_interval("profile")
    assert np.isneginf(limits[1, 0]) and np.isposinf(limits[3, 1])
    least = least_over_one(
        lambda b: [ll4(DOSES, b, *unit, limits[3, 0]) for unit in np.eye(2)],
        lambda b: y,
        np.geomspace(0.1, 50, 100),
    )
    assert least == pytest.approx(threshold(model), rel=0.005)


def test_the_summary_names_what_the_data_do_not_determine():
    model = incomplete_dose_response(9)[0]
    lower, upper = model.parameter_interval("profile")[3]
    assert lower < 12 and np.isposinf(upper)
    summary = model.summary()
    assert "do not determine b, c and e" in summary
    assert "nan" not in summary and "can be trusted" not in summary


def test_a_profile_does_not_leap_a_pole():
    s = np.array([0.5, 1, 2, 3, 4, 5, 6, 8])
    y = np.random.default_rng(3).normal(10 * s / (25 + s), 0.15)
    model = CurveRegressor(lambda s, V, K: V * s / (K + s), [10, 25]).fit(s[:, None], y)
    assert_allclose(model.parameter_interval("profile")[1], [5.08, np.inf], atol=0.005)
    trace = model.profile(parameter="K")
    assert (np.diff(trace.values) > 0).all() and (np.diff(trace.tau) > 0).all()


def test_a_profile_passes_the_point_where_two_exponentials_merge():
    t = np.linspace(0.3, 10, 100)
    y = np.random.default_rng(3).normal(3 * np.exp(-t / 2) - 5 * np.exp(-t / 10), 0.2)
    model = CurveRegressor(
        lambda t, a, b, s, u: a * np.exp(-t / s) + b * np.exp(-t / u), [5, -5, 2, 5]
    ).fit(t[:, None], y)
    times = model.parameter_interval("profile")[2:]
    assert np.isfinite(times).all()
    for limit in times.ravel():
        least = least_over_one(
            lambda other, limit=limit: [np.exp(-t / limit), np.exp(-t / other)],
            lambda other: y,
            np.geomspace(0.1, 1000, 200),
        )
        assert least == pytest.approx(4.690, abs=0.002)


def test_the_middle_of_a_step_lies_between_its_two_rows():
    x = np.arange(12.0)
    y = (x > 5) + np.resize([0.05, -0.05, -0.02, 0.02], 12)
    model = CurveRegressor(lambda x, a, b, k, m: a + b * expit(k * (x - m)), [0, 1, 9, 5.5])
    limits = model.fit(x[:, None], y).parameter_interval("profile")
    assert_allclose(limits[3], [5, 6], atol=0.01)
    assert np.isposinf(limits[2, 1])


def test_profile_limits_on_scarce_noisy_data_are_verified_or_infinite():
    def excess(params, x, y, row, limit):
        """The rise in S, in SciPy's hands, when the curve is pinned to the limit."""

        def residuals(p):
            curve = p[4] * expit(p[0] + p[1] * np.append(x, row)) + p[5] * expit(
                p[2] + p[3] * np.append(x, row)
            )
            return limit + curve[:-1] - curve[-1] - y

        return np.sum(leastsq(residuals, np.delete(params, 4), full_output=True)[2]["fvec"] ** 2)

    shortfalls = []
    for seed in range(50):
        X, y = make_two_logistics(12, noise=0.2, random_state=seed)
        model = LogisticSumRegressor(2, alpha=0, random_state=0).fit(X, y)
        limits = model.predict_interval(QUERY, "profile")
        assert (limits[:, 0] < model.predict(QUERY)).all() and (
            model.predict(QUERY) < limits[:, 1]
        ).all()
        threshold = model.noise_std_**2 * (model.dof_ + stats.t.ppf(0.975, model.dof_) ** 2)
        shortfalls += [
            excess(model.params_, X[:, 0], y, row, limit) < 0.98 * threshold
            for row, pair in zip(QUERY[:, 0], limits)
            for limit in pair[np.isfinite(pair)]
        ]
    assert len(shortfalls) > 100 and np.mean(shortfalls) <= 0.02


def exponential(x, size, rate, level):
    return level + size * np.exp(-rate * x)


@pytest.mark.parametrize("p0", [None, [10, 600, 1]])
def test_a_decay_that_ends_between_two_rows_leaves_that_gap_in_doubt(p0):
    x = np.repeat([0, 1, 2, 4, 8, 24.0], 2)
    y = np.random.default_rng(1).normal(exponential(x, 10, 6, 1), 0.3)
    model = CurveRegressor(exponential, p0, noise="constant").fit(x[:, None], y)
    slowest = model.parameter_interval("profile")[1, 0]
    edge = CurveRegressor(exponential, fixed={"rate": slowest}).fit(x[:, None], y).predict([[0.1]])
    assert model.predict_interval([[0.1]], "profile")[0, 1] == pytest.approx(edge[0], rel=0.03)
    assert model.predict_interval([[0.1]])[0, 1] > edge


def test_a_region_in_two_parts_is_reported_unless_the_start_chose_one():
    x = np.linspace(0, 10, 12)
    y = np.random.default_rng(3).normal(exponential(x, -50, 0.02, 51), 0.2)
    model = CurveRegressor(exponential, noise="constant").fit(x[:, None], y)
    with pytest.warns(UserWarning, match="size, level has two parts") as caught:
        assert model.parameter_interval("profile")[2, 1] < 0
    assert caught[0].filename == __file__
    bounded = CurveRegressor(exponential, bounds={"rate": (0, None)}, noise="constant")
    lower, upper = bounded.fit(x[:, None], y).parameter_interval("profile")[2]
    assert 0 < lower < 51 < upper


def test_the_end_of_the_floats_is_no_limit():
    # As the bottom grows, ec50 vanishes, and the curve tends to a line in log x that fits well.
    campaigns = runpy.run_path(Path(__file__).parents[1] / "benchmarks" / "campaigns.py")
    campaign = campaigns["HARD_CAMPAIGNS"]["logistic, flat"]
    X, y, by, _ = campaigns["simulate"](campaign, 200, seed=1)
    X, y = X[by == 6], y[by == 6]
    model = CurveRegressor(campaign.func, campaign.p0).fit(X, y)
    assert np.polyfit(np.log(X[:, 0]), y, 1, full=True)[1] < threshold(model)
    assert np.isposinf(model.parameter_interval("profile")[:2, 1]).all()


def inactive(seed):
    rng = np.random.default_rng(seed)
    x = np.sort(10 ** rng.uniform(-2, 2, 20))
    y = rng.normal(100, 4, 20)
    return CurveRegressor(ll4, [1, 0, 100, 1], noise="constant").fit(x[:, None], y), x, y


def test_a_steep_fit_to_an_inactive_curve_allows_gentler_ones():
    model, x, y = inactive(75)
    slope, *_, middle = model.params_
    share = 1 / (1 + (x / middle) ** (slope / 3))
    rss = np.linalg.lstsq(np.c_[share, 1 - share], y)[1][0]
    lower, upper = model.parameter_interval("profile")[0]
    assert rss < threshold(model)
    assert lower < slope / 3 < upper


@pytest.mark.parametrize("seed", [1, 9])
def test_a_monotone_function_has_the_limits_of_its_parameter(seed):
    model, _ = incomplete_dose_response(seed)
    lower, upper = model.parameter_interval("profile")[3]
    result = model.function_interval(lambda e: [-np.log10(e), 1 / e, 2 * e], method="profile")
    assert_allclose(result.lower, [-np.log10(upper), 1 / upper, 2 * lower], rtol=1e-3)
    assert_allclose(result.upper, [-np.log10(lower), 1 / lower, 2 * upper], rtol=1e-3)


def test_a_function_that_turns_or_has_a_pole_is_not_read_off_the_ends():
    x = np.linspace(-1, 1, 9)
    model = CurveRegressor(lambda x, a, b: a + b * x).fit(x[:, None], 0.1 * x + np.cos(9 * x))
    lower, upper = model.parameter_interval("profile")[1]
    assert lower < 0 < model.params_[1]
    square = model.function_interval(lambda b: b**2, method="profile")
    assert_allclose(square[1:], [0, upper**2], rtol=1e-2, atol=1e-4)
    assert_allclose(
        model.function_interval(lambda b: 1 / b, method="profile")[1:], [1 / upper, np.inf]
    )


def test_an_open_profile_is_open_for_a_function_of_two_parameters_too():
    model, _ = incomplete_dose_response(9)
    assert np.isinf(model.parameter_interval("profile")[3, 1])
    assert np.isinf(model.function_interval(lambda b, e: np.log(e) + 0 * b, method="profile").upper)


def test_a_fit_to_rounding_errors_gives_way_to_the_curve_that_it_stands_for():
    def rise(x, height, rate):
        return height * (1 - np.exp(-rate * x))

    def exact_rise(x, height, rate):
        return -height * np.expm1(-rate * x)

    x = np.linspace(1, 10, 12)
    y = np.random.default_rng(0).normal(rise(x, 20, 0.02), 0.25, (10, 12))[9]
    rounded, exact = (
        CurveRegressor(func, [20, 0.02]).fit(x[:, None], y).parameter_interval("profile")
        for func in (rise, exact_rise)
    )
    assert_allclose(rounded, exact, rtol=1e-2)
