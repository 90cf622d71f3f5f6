"""The solver's shortcuts, each against the plain arithmetic."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import curve_fit

from sklearn_nlci import CurveRegressor
from sklearn_nlci._inference.bootstrap import _order_statistics
from sklearn_nlci._models.network import Network
from sklearn_nlci._models.separable import Separable
from sklearn_nlci._solver.marquardt import solve
from sklearn_nlci._solver.problem import Problem
from sklearn_nlci._solver.second_order import Expansion


@pytest.mark.parametrize("sizes", [(1, 3, 1), (3, 2, 1)])
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("n_weights", [1, 70])
def test_shared_products_give_the_jacobians_own(sizes, intercept, n_weights):
    rng, network = np.random.default_rng(0), Network(sizes, True, intercept)
    theta, weights = rng.normal(size=(70, network.n_params)), rng.random((n_weights, 1, 20))
    inputs, targets = rng.normal(size=(1, sizes[0], 20)), rng.normal(size=(70, 1, 20))
    problem = Problem(network, inputs, targets, weights, np.zeros((1, network.n_params)))
    point, jacobian = problem.linearise(theta), next(problem.weighted_jacobians(theta))[1][:, :, 0]
    assert_allclose(np.tril(point.system), np.tril(jacobian @ jacobian.swapaxes(1, 2)))
    assert_allclose(point.gradient, np.sum(jacobian * problem.residuals(theta), axis=2))


def test_the_first_step_errs_by_the_cube_of_the_noise():
    def decay(x, height, rate):
        return height * np.exp(-rate * x)

    x, sigma = np.linspace(0, 4, 12), np.linspace(1, 2, 12)
    noise = np.random.default_rng(0).normal(0, 0.1, (2, 12))
    model = CurveRegressor(decay, [3, 1], noise="constant")
    fit = model.fit(x[:, None], decay(x, 3, 1) + noise[0], sigma=sigma)._fit
    expansion = Expansion.at(fit.problem, fit.members.theta, fit.covariance.root[0], 0.1)
    errors = []
    for size in (1, 0.25):
        y = decay(x, *model.params_) + size * noise[1]
        exact = curve_fit(decay, x, y, model.params_, sigma, ftol=1e-15, xtol=1e-15)[0]
        errors.append(np.abs(model.params_ + expansion.step(y[None, None])[0] - exact).max())
    assert 45 < errors[0] / errors[1] < 90


@pytest.mark.parametrize("size", [2, 3, 5, 39, 400])
@pytest.mark.parametrize("levels", [[0.025, 0.975], [0.49, 0.51], [0.95], [0.1, 0.3]])
def test_order_statistics_are_numpys_quantiles(size, levels):
    samples = np.random.default_rng(0).normal(size=(1, 6, size))
    samples[0, 0, 1] = np.nan
    expected = np.quantile(samples, levels, axis=2, method="weibull").transpose(1, 2, 0)
    assert_allclose(_order_statistics(samples, np.array(levels)), expected)


def test_a_narrow_curved_valley_is_followed_in_long_steps():
    def valley(x, a, b):
        return (1 - x) * a + x * 1e4 * (b - np.exp(a))

    x = np.array([0.0, 0, 1, 1])
    fit = CurveRegressor(valley, [0.1, 1]).fit(x[:, None], [-0.1, 0.1, -0.1, 0.1])._fit
    problem = replace(fit.problem, targets=5 * (1 - x)[None, None])
    solution = solve(problem, fit.members.theta, tol=1e-10, max_iter=1000)
    assert_allclose(solution.theta[0], [5, np.exp(5)], rtol=1e-6)
    assert solution.n_iter[0] < 300  # straight steps take over a thousand


@pytest.mark.parametrize("offset", [0.0, 1e6])
def test_one_stacked_call_finds_the_linear_parameters(offset):
    def decay(x, height, floor, rate):
        return height * np.exp(-rate * x) + floor + offset

    x, rates = np.linspace(0, 4, 12), np.array([[0.5], [2.0]])
    y = np.random.default_rng(0).normal(decay(x, 3, 1, 1), 0.1)
    curve = CurveRegressor(decay, [3, 1, 1]).fit(x[:, None], y)._fit.model
    linear, inputs = np.array([True, True, False]), np.tile(x, (2, 1, 1))
    model = Separable(replace(curve, stacked=(0, 1)), linear, y[None], np.ones((1, 12)), np.ones(1))
    expected = [np.polyfit(np.exp(-rate * x), y - offset, 1) for rate in rates]
    assert_allclose(model.evaluate(rates, inputs).params[:, :2], expected)
