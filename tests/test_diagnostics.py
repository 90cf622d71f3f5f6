"""Parameters, profiles, inverse prediction and the summary."""

import numpy as np
import pytest
from cases import BOOTSTRAPS, ESTIMATORS, line, s_curve, width
from numpy.testing import assert_allclose
from scipy import stats
from scipy.differentiate import hessian
from scipy.special import expit

from sklearn_nlci import CurveRegressor
from sklearn_nlci.datasets import load_bean_root


def test_bonferroni_and_scheffe_scale_the_standard_errors(bean):
    errors = width(bean.parameter_interval()) / (2 * stats.t.ppf(0.975, 12))
    criticals = {
        "bonferroni": stats.t.isf(0.05 / 6, 12),
        "scheffe": np.sqrt(3 * stats.f.ppf(0.95, 3, 12)),
    }
    for name, critical in criticals.items():
        assert_allclose(width(bean.parameter_interval(simultaneous=name)), 2 * critical * errors)


@pytest.mark.parametrize("method", BOOTSTRAPS)
def test_bootstrap_limits_for_parameters_are_near_the_profiles(bean, method):
    profile = bean.parameter_interval("profile")
    assert (0.17 * width(profile) > np.abs(bean.parameter_interval(method) - profile).T).all()


def test_the_three_covariance_forms(bean):
    X, y = load_bean_root()

    def half_sum_of_squares(p):
        return (
            np.sum(
                (p[2, ..., None] * expit(p[0, ..., None] + p[1, ..., None] * X[:, 0]) - y) ** 2,
                axis=-1,
            )
            / 2
        )

    observed = np.linalg.inv(hessian(half_sum_of_squares, bean.params_, initial_step=0.01).ddf)
    unit = expit(bean.params_[0] + bean.params_[1] * X[:, 0])
    slope = bean.params_[2] * unit * (1 - unit)
    jacobian = np.array([slope, slope * X[:, 0], unit])
    forms = {"observed": observed, "hessian_sandwich": observed @ jacobian @ jacobian.T @ observed}
    for form, matrix in forms.items():
        expected = 2 * stats.t.ppf(0.975, 12) * bean.noise_std_ * np.sqrt(np.diag(matrix))
        assert_allclose(width(bean.parameter_interval(covariance=form)), expected, rtol=1e-4)


@pytest.mark.parametrize("method", ["delta", "profile", "percentile"])
def test_only_what_the_data_determine_is_finite(method):
    model = CurveRegressor(lambda x, a, b, c: a + b * c * x, [0, 1, 2], random_state=0).fit(
        *s_curve()
    )
    assert np.isinf(model.parameter_interval(method)).all(axis=1).tolist() == [False, True, True]
    expected = CurveRegressor(line, [0, 1]).fit(*s_curve()).predict_interval([[1.0]])
    assert_allclose(model.predict_interval([[1.0]], method), expected, atol=0.02)


@pytest.mark.parametrize("call", ["parameter_interval", "curvature"])
def test_weight_decay_has_no_parameter_inference(call):
    with pytest.raises(ValueError, match="alpha=0"):
        getattr(ESTIMATORS["default"]().fit(*s_curve()), call)()


def test_a_trace_ends_at_the_profile_limits(bean):
    trace = bean.profile(5.0, confidence_level=0.95)
    assert_allclose(trace.values[[0, -1]], bean.predict_interval([[5.0]], "profile")[0], rtol=1e-5)
    assert trace.sum_of_squares.min() == pytest.approx(6.21024327)
    trace = bean.profile(parameter="coefs_[1][0, 0]", confidence_level=0.95)
    assert_allclose(trace.values[[0, -1]], [20.647585, 22.461760], rtol=1e-5)


def test_a_linear_models_profile_is_straight():
    trace = CurveRegressor(line, [0, 1]).fit(*s_curve()).profile(parameter="b")
    assert_allclose((trace.values - trace.estimate) / trace.standard_error, trace.tau, atol=1e-6)


@pytest.mark.parametrize("method", ["delta", "profile"])
@pytest.mark.parametrize("name", ["default", "textbook", "curve"])
@pytest.mark.parametrize("sign", [1, -1])
def test_inverse_limits_are_where_the_band_crosses(name, method, sign):
    X, y = s_curve()
    model = ESTIMATORS[name]().fit(X, sign * y)
    estimate, lower, upper = model.inverse_interval(0.2, method)
    assert model.predict([[estimate]]) == pytest.approx(0.2)
    band = model.predict_interval([[lower], [upper]], method)[:, ::sign]
    assert_allclose([band[0, 1], band[1, 0]], 0.2, atol=1e-3)


def test_inverse_limits_near_a_plateau_and_refusals(bean, two):
    result = bean.inverse_interval([10, 21.3])
    assert np.isfinite(result.lower).all() and np.isposinf(result.upper).tolist() == [False, True]
    with pytest.warns(UserWarning, match="never reaches y=30"):
        assert np.isnan(bean.inverse_interval(30)).all()
    with pytest.raises(ValueError, match="monotone"):
        two.inverse_interval(1.5)


def test_summary_reports_the_fit_and_judges_linearisation(bean, two):
    for expected in ("21.5089", "0.415361", "6.21024", "converged", "trust it for predictions"):
        assert expected in bean.summary()
    assert "doubtful" in two.summary()
    straight = CurveRegressor(line, [0, 1])
    assert "can be trusted" in straight.fit(*s_curve(noise=2)).summary()
    assert "can be trusted" not in straight.fit(*s_curve(noise=0.1)).summary()
    assert "Networks averaged" in repr(ESTIMATORS["default"]().fit(*s_curve()).summary())
