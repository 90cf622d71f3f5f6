"""The solver's shortcuts, each against the plain arithmetic."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import curve_fit

from sklearn_nlci import CurveRegressor
from sklearn_nlci._data.sample import Sample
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


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_many_units_have_tanhs_values_however_large_their_sums(dtype):
    x = np.geomspace(1e-8, 1e8, 5000)
    x = np.r_[-np.inf, -x, 0, x, np.inf, np.nan].astype(dtype)
    with np.errstate(all="raise", invalid="ignore"):
        unit = Network((1, 1, 1), False, False).evaluate(np.array([[0.0, 1, 1]]), x[None, None])
    assert_allclose(unit.values()[0, 0], np.tanh(x), rtol=0, atol=4 * np.finfo(dtype).eps)


def wave(x, height, floor, rate):
    return floor + height * np.sin(rate * x)


def wave_curve():
    x = np.linspace(0, 4, 12)
    y = np.random.default_rng(0).normal(wave(x, 3, 1, 1), 0.1)
    return CurveRegressor(wave, [3, 1, 1]).fit(x[:, None], y)._fit.model


@pytest.mark.parametrize("central", [True, False])
@pytest.mark.parametrize("n_problems", [1, 70])
def test_stacking_changes_no_value_or_derivative(central, n_problems):
    rng, curve = np.random.default_rng(0), replace(wave_curve(), central=central)
    theta, inputs = rng.uniform(1, 2, (n_problems, 3)), rng.random((n_problems, 1, 9))
    theta[0, 1] = 1e-12  # its first difference is lost in rounding
    plain, stacked = (replace(curve, stacked=own).evaluate(theta, inputs) for own in ((), (0, 1)))
    assert_allclose(stacked.values(), plain.values(), rtol=1e-14)
    assert_allclose(stacked.jacobian(), plain.jacobian(), atol=1e-7)
    assert_allclose(stacked.jacobian()[:, 1], 1, rtol=1e-4)


def test_dropping_the_padding_changes_no_linearisation():
    rng, n_rows = np.random.default_rng(0), np.repeat(np.arange(4, 44), 60)
    inputs, targets = rng.random((2, len(n_rows), 1, 43))
    weights, theta = 1.0 * (np.arange(43) < n_rows[:, None, None]), rng.random((len(n_rows), 3))
    padded = Problem(wave_curve(), inputs, targets, weights, np.zeros((1, 3)))
    trimmed = replace(padded, n_rows=n_rows)
    assert trimmed.select(np.arange(100)).n_cells == 5
    assert_allclose(trimmed.residuals(theta), padded.residuals(theta), atol=1e-14)
    ours, expected = trimmed.linearise(theta), padded.linearise(theta)
    assert_allclose(ours.gradient, expected.gradient, atol=1e-8)
    assert_allclose(np.tril(ours.system), np.tril(expected.system), atol=1e-8)


@pytest.mark.parametrize("n_levels", [1, 2, 30, 10**9])
def test_rows_are_sorted_as_by_lexsort(n_levels):
    rng = np.random.default_rng(0)
    a, b, y, sigma, labels = rng.integers(n_levels, size=(5, 300)) + 1.0
    sample = Sample.from_rows(np.c_[a, b], y, sigma, (), labels.astype(int))
    assert_array_equal(sample.source_index, np.lexsort([labels, sigma, y, b, a]))
