"""scikit-learn's contract, the fitted attributes, and errors for bad arguments."""

import numpy as np
import pytest
from cases import ESTIMATORS, line, s_curve
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import curve_fit
from scipy.special import expit
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.utils.estimator_checks import (
    check_dataframe_column_names_consistency,
    parametrize_with_checks,
)

from sklearn_nlci import CurveRegressor, LogisticSumRegressor, NetworkRegressor
from sklearn_nlci.datasets import (
    load_bean_root,
    load_two_logistics,
    make_symmetry,
    make_two_logistics,
)


class FirstFeatureLine:
    def __call__(self, x, a, b):
        return a + b * (x if x.ndim == 1 else x[0])

    def __repr__(self):
        return "line"  # a function's address would give each process other test ids


CHECKED = [
    LogisticSumRegressor(),
    LogisticSumRegressor(alpha=0),
    NetworkRegressor(),
    CurveRegressor(FirstFeatureLine(), (0, 1)),
]


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@parametrize_with_checks(CHECKED)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("estimator", CHECKED, ids=repr)
def test_column_names(estimator):
    check_dataframe_column_names_consistency(type(estimator).__name__, estimator)


def test_bean_root_gives_the_printed_estimates(bean):
    assert_allclose(bean.params_, [-3.957, 0.622, 21.509], atol=5e-4)
    assert bean.noise_std_**2 == pytest.approx(0.5175, abs=5e-5)
    assert bean.curvature().max_parameter_effects == pytest.approx(0.372, abs=5e-4)
    assert bean.curvature().max_intrinsic == pytest.approx(0.107, abs=5e-4)


def test_two_logistics_reach_the_least_sum_of_squares_from_any_seed():
    X, y = load_two_logistics()
    for seed in range(50):
        model = LogisticSumRegressor(2, alpha=0, random_state=seed).fit(X, y)
        assert np.sum((y - model.predict(X)) ** 2) == pytest.approx(0.00203466, abs=5e-9)


def test_automatic_size_without_decay_finds_two_units():
    model = LogisticSumRegressor(alpha=0, random_state=0)
    assert model.fit(*make_two_logistics(100, random_state=0)).n_units_ == 2


def forward(model, X, activation):
    for weights, biases in zip(model.coefs_[:-1], model.intercepts_):
        X = activation(X @ weights + biases)
    return X @ model.coefs_[-1] + model.intercepts_[-1]


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize(
    ("model", "activation"),
    [
        (LogisticSumRegressor(), expit),
        (NetworkRegressor((4, 3), "tanh", n_init=1), np.tanh),
        (NetworkRegressor((4, 3), "logistic", n_init=1), expit),
    ],
)
def test_weights_reproduce_predictions_in_the_users_units(model, activation, fit_intercept):
    rng = np.random.default_rng(0)
    X = rng.normal([5, -300], [2, 40], (60, 2))
    Y = np.column_stack([50 + np.sin(X[:, 0]), X[:, 1] ** 2]) + rng.normal(0, 0.1, (60, 2))
    model.set_params(fit_intercept=fit_intercept, random_state=0).fit(X, Y)
    assert_allclose(forward(model, X, activation), model.predict(X), rtol=1e-8)
    assert fit_intercept or not model.intercepts_[-1].any()


@pytest.mark.parametrize("alpha", ["auto", 0])
def test_each_output_has_its_own_noise(alpha):
    X, y = s_curve(300, noise=0)
    Y = y[:, None] + np.random.default_rng(0).normal(0, [0.02, 0.5], (300, 2))
    model = LogisticSumRegressor(1, alpha=alpha, random_state=0).fit(X, Y)
    assert_allclose(model.noise_std_, [0.02, 0.5], rtol=0.12)
    assert_allclose(model.predict(X, return_std=True)[1].mean(axis=0), [0.02, 0.5], rtol=0.12)


def test_irrelevant_inputs_have_little_effect():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 4))
    model = LogisticSumRegressor(random_state=0).fit(X, rng.normal(np.sin(2 * X[:, 0]), 0.1))
    assert np.std(model.predict(X) - model.predict(X * [1, 0, 0, 0])) < 0.05


def test_curve_agrees_with_curve_fit_with_sigma_and_jac():
    def decay(x, a, b):
        return a * np.exp(-b * x)

    def jac(x, a, b):
        return np.column_stack([np.exp(-b * x), -a * x * np.exp(-b * x)])

    x, sigma = np.linspace(0, 4, 30), np.linspace(0.1, 1, 30)
    y = np.random.default_rng(0).normal(decay(x, 3, 1), 0.1 * sigma)
    params, covariance = curve_fit(decay, x, y, [1, 1], sigma, jac=jac, xtol=1e-14, ftol=1e-14)
    for given in (jac, None):
        model = CurveRegressor(decay, [1, 1], jac=given).fit(x[:, None], y, sigma=sigma)
        assert_allclose(model.params_, params, rtol=1e-7)
        assert_allclose(model.covariance_, covariance, rtol=1e-6)
    with pytest.raises(ValueError, match="not the derivative"):
        CurveRegressor(decay, [1, 1], jac=lambda *given: -jac(*given)).fit(x[:, None], y)


@pytest.mark.parametrize("start", [0, 1e-25, 1e-3, 50])
def test_derivatives_are_accurate_for_zero_and_tiny_parameters(start):
    x = np.linspace(-1, 1, 21)
    y = 2 + np.cos(40 * x) / 10  # symmetric, so the rate's estimate is zero
    model = CurveRegressor(lambda x, a, b: a * np.exp(b * x / 100), [1, start]).fit(x[:, None], y)
    expected = model.noise_std_**2 / np.array([21, np.sum((y.mean() * x / 100) ** 2)])
    assert_allclose(np.diag(model.covariance_), expected, rtol=1e-7)


@pytest.mark.parametrize("name", ESTIMATORS)
def test_a_fit_that_is_cut_short_warns(name):
    with pytest.warns(ConvergenceWarning, match="max_iter=1"):
        assert not ESTIMATORS[name](max_iter=1).fit(*s_curve()).converged_


def test_a_failed_fit_leaves_the_earlier_one_whole():
    X, y = s_curve()
    model = CurveRegressor(line, [0, 1]).fit(X, y)
    before = model.predict_interval(X)
    with pytest.raises(ValueError, match="line"):
        model.fit(np.hstack([X, X]), y)
    assert_array_equal(model.predict_interval(X), before)


@pytest.mark.parametrize(
    "params",
    [
        {"n_units": 0},
        {"n_units": True},
        {"alpha": -1},
        {"alpha": np.nan},
        {"alpha": "big"},
        {"noise": "some"},
        {"fit_intercept": "yes"},
        {"n_init": 1.5},
        {"max_iter": 0},
        {"tol": -1},
    ],
    ids=str,
)
def test_bad_parameters_are_named(params):
    with pytest.raises(ValueError, match=next(iter(params))):
        LogisticSumRegressor(**params).fit(*s_curve())


@pytest.mark.parametrize(
    "given",
    [
        {"sigma": np.zeros(40)},
        {"sigma": np.ones(3)},
        {"sample_weight": -np.ones(40)},
        {"sample_weight": np.full(40, np.nan)},
    ],
)
def test_bad_weights_are_named(given):
    with pytest.raises(ValueError, match=next(iter(given))):
        LogisticSumRegressor().fit(*s_curve(), **given)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "wald"}, "'delta', 'profile', 'bootstrap'"),
        ({"kind": "mean"}, "'confidence', 'prediction'"),
        ({"simultaneous": 1}, "simultaneous must be one of"),
        ({"n_resamples": 500}, "n_resamples does not apply"),
        ({"method": "profile", "random_state": 0}, "random_state does not apply"),
        ({"method": "conformal", "resampling": "pairs"}, "resampling does not apply"),
        ({"method": "bca", "resampling": "cases"}, "'residuals', 'pairs'"),
        ({"sigma": 1.0}, "sigma does not apply"),
        ({"sigma": 1.0, "kind": "prediction"}, "fit without sigma"),
    ],
    ids=str,
)
def test_options_that_do_not_apply_are_refused(bean, options, message):
    with pytest.raises(ValueError, match=message):
        bean.predict_interval([[1.0]], **options)


@pytest.mark.parametrize("call", ["bootstrap", "parameter_interval", "curvature", "summary"])
def test_unfitted(call):
    with pytest.raises(NotFittedError):
        getattr(LogisticSumRegressor(), call)()


def test_datasets_match_the_published_tables(read_table):
    for load, name in (
        (load_bean_root, "bean_root.csv"),
        (load_two_logistics, "two_logistics.csv"),
    ):
        for ours, published in zip(load(), read_table(name)):
            assert_array_equal(ours, published)


def test_generated_datasets():
    X, y = make_symmetry()
    assert (len(np.unique(X, axis=0)), y.sum()) == (256, 16)
    assert_allclose(make_two_logistics(noise=0)[1], load_two_logistics()[1], atol=0.04)
