"""Joint regions, the replicates that a bootstrap hands out, and their displays."""

import matplotlib.pyplot as plt
import numpy as np
import pytest
import statsmodels.api as sm
from cases import ESTIMATORS, assert_rate, line, s_curve
from numpy.testing import assert_allclose
from scipy import stats
from scipy.optimize import minimize_scalar

from sklearn_nlci import (
    CurveRegressor,
    EffectDisplay,
    ProfileDisplay,
    RegionDisplay,
    partial_dependence_interval,
    slope_interval,
)
from sklearn_nlci.datasets import load_bean_root

plt.switch_backend("agg")


def growth(x, top, middle, scale):
    return top / (1 + np.exp((middle - x) / scale))


@pytest.fixture(scope="module")
def root():
    return CurveRegressor(growth, [21, 6, 1.5], noise="constant").fit(*load_bean_root())


@pytest.fixture
def ax():
    yield plt.subplots()[1]
    plt.close("all")


@pytest.mark.parametrize("method", ["delta", "profile"])
def test_a_linear_models_region_is_the_f_test(method):
    X, y = s_curve()
    model = CurveRegressor(lambda x, a, b, c: a + b * x + c * x**3, noise="constant").fit(X, y)
    ols = sm.OLS(y, np.c_[X**0, X, X**3]).fit()
    points = ols.params[[2, 1]] + np.random.default_rng(0).normal(size=(5, 2)) * ols.bse[[2, 1]] / 2
    expected = [ols.f_test((np.eye(3)[[2, 1]], point)).pvalue for point in points]
    assert_allclose(model.joint_region(("c", 1), method).pvalue(points), expected, rtol=1e-3)


def test_the_likelihood_region_refits_the_other_parameters(root):
    X, y = load_bean_root()
    region, least = root.joint_region(("top", "scale")), np.sum((y - root.predict(X)) ** 2)
    for top, scale in [(22.5, 1.9), (20.5, 1.5), (21.5, 1.2)]:
        best = minimize_scalar(
            lambda m, t=top, s=scale: np.sum((y - growth(X[:, 0], t, m, s)) ** 2), (6, 7)
        )
        expected = stats.f.sf((best.fun / least - 1) * 12 / 2, 2, 12)
        assert_allclose(region.pvalue([top, scale]), expected, rtol=1e-3)
        assert region.contains([top, scale]) == (expected > 0.05)


def test_regions_follow_noise_that_varies():
    x, hits = np.linspace(0, 1, 80), []
    for seed in range(150):
        y = np.random.default_rng(seed).normal(1 + 20 * x, 0.1 * (1 + 20 * x))
        hits.append(
            CurveRegressor(line, [1, 20]).fit(x[:, None], y).joint_region().contains([1, 20])
        )
    assert_rate(np.mean(hits), 0.95, len(hits))


@pytest.mark.parametrize("method", ["delta", "profile"])
def test_a_region_ends_at_a_bound(method):
    model = CurveRegressor(growth, bounds={"top": (0, 21.6)}).fit(*load_bean_root())
    assert list(model.joint_region(method=method).contains([[21.6, 6.4], [21.601, 6.4]])) == [1, 0]


def test_regions_refuse_what_they_cannot_do(root):
    for parameters in ("top", ("top", 0), (0, 1, 2)):
        with pytest.raises(ValueError, match="two different parameters"):
            root.joint_region(parameters)
    with pytest.raises(ValueError, match="top and middle"):
        root.joint_region().contains([1, 2, 3])
    with pytest.raises(ValueError, match="needs identified parameters"):
        ESTIMATORS["default"]().fit(*s_curve()).joint_region()


def test_the_drawn_contours_are_the_regions_edges(root, ax):
    RegionDisplay.from_estimator(root, ("middle", "scale"), confidence_level=0.9, ax=ax)
    for method, contour in zip(("profile", "delta"), ax.collections, strict=True):
        edge = contour.get_paths()[0].vertices
        assert_allclose(edge[0], edge[-1])
        assert_allclose(root.joint_region((1, 2), method).pvalue(edge), 0.1, rtol=0.02)


def test_the_profile_plot_marks_confidence_levels(root, ax):
    axis = ProfileDisplay.from_estimator(root, parameter="top", ax=ax).level_axis_
    levels = [float(label.get_text()[:-1]) / 100 for label in axis.get_yticklabels()]
    assert_allclose(1 - 2 * stats.t.sf(np.abs(axis.get_yticks()), 12), levels)


def test_effects_are_drawn_with_their_bands(root, ax):
    X = load_bean_root()[0]
    shown = EffectDisplay.from_estimator(root, X, effect="slope", confidence_level=0.8, ax=ax)
    expected = slope_interval(root, shown.grid[:, None], confidence_level=0.8)
    assert_allclose(shown.limits["80% confidence, delta"].T, expected[1:])
    assert ax.get_ylabel() == "slope"
    shown = EffectDisplay.from_estimator(root, X, ax=ax)
    assert_allclose(shown.estimate, partial_dependence_interval(root, X, 0, grid=shown.grid)[1])


def test_parametric_replicates_of_a_line_are_normal_with_the_textbook_covariance():
    x = np.linspace(0, 1, 8)
    y = x + np.r_[3, np.zeros(7)]  # resampled residuals would be very skewed
    model = CurveRegressor(line, noise="constant").fit(x[:, None], y)
    result, ols = model.bootstrap(19999, "parametric"), sm.OLS(y, sm.add_constant(x)).fit()
    assert_allclose(np.cov(result.params.T), ols.cov_params(), rtol=0.04)
    assert np.abs(stats.skew(result.params)).max() < 0.06
    limits = model.parameter_interval("bootstrap", resampling="parametric", n_resamples=19999)
    assert_allclose(limits, ols.conf_int(), atol=0.03 * np.ptp(ols.conf_int()[1]))
    expected = ols.get_prediction([1, 0.5]).conf_int(obs=True)
    assert_allclose(result.predict_interval([[0.5]], kind="prediction"), expected, rtol=0.04)


def test_a_networks_parameter_replicates_are_in_the_users_units(bean):
    params = bean.bootstrap(999).params
    ends = np.sort(params, axis=0)[[24, 974]].T
    assert_allclose(ends, bean.parameter_interval("percentile", n_resamples=999))


def test_replicates_under_weight_decay_have_the_spread_of_the_intervals():
    X, y = s_curve(noise=0.3)
    model, rows = ESTIMATORS["default"]().fit(X, y), [[-2.0], [0.0], [2.9], [5.0]]
    result = model.bootstrap(399)
    limits = result.predict_interval(rows, "percentile")
    assert_allclose(np.sort(result.predictions(rows), axis=0)[[9, 389]].T, limits)
    assert_allclose(2 * 1.96 * result.standard_error(rows), np.diff(limits)[:, 0], rtol=0.15)
    with pytest.raises(ValueError, match="needs identified parameters"):
        _ = result.params
