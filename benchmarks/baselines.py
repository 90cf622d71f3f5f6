"""Tuned SciPy and JAX code for the jobs that the package does."""

import numpy as np
from scipy.optimize import brentq, curve_fit, leastsq
from scipy.special import expit
from scipy.stats import t as student

# The estimators' default: a refit ends when a step gains less than this share of its cost.
TOL = 1e-5


class LogisticSum:
    """Values and analytic Jacobians, with parameters in the order of ``params_``."""

    def __init__(self, X, n_units):
        self.design = np.vstack([np.ones(len(X)), X.T])
        self.n_units, self.split = n_units, n_units * len(self.design)

    def units(self, params):
        return expit(params[: self.split].reshape(self.n_units, -1) @ self.design)

    def values(self, params):
        return params[self.split] + params[self.split + 1 :] @ self.units(params)

    def residuals(self, params, y):
        return self.values(params) - y

    def jacobian(self, params, y=None):
        units = self.units(params)
        slopes = units * (1 - units) * params[self.split + 1 :, None]
        hidden = (slopes[:, None] * self.design).reshape(self.split, -1)
        return np.concatenate([hidden, self.design[:1], units])


class DecayedTanhSum:
    """The same model with weight decay, in the package's internal coordinates."""

    def __init__(self, X, n_units, alpha):
        self.design = np.vstack([np.ones(len(X)), X.T])
        self.split = n_units * len(self.design)
        self.decay = np.sqrt(alpha) * (np.arange(self.split + 1 + n_units) != self.split)

    def units(self, theta):
        return np.tanh(theta[: self.split].reshape(len(self.design), -1).T @ self.design)

    def residuals(self, theta, y):
        values = theta[self.split] + theta[self.split + 1 :] @ self.units(theta)
        return np.concatenate([values - y, self.decay * theta])

    def jacobian(self, theta, y):
        units = self.units(theta)
        slopes = (1 - units**2) * theta[self.split + 1 :, None]
        hidden = (self.design[:, None] * slopes).reshape(self.split, -1)
        return np.hstack([np.vstack([hidden, self.design[:1], units]), np.diag(self.decay)])

    def cost(self, theta, y):
        return np.sum(self.residuals(theta, y) ** 2)

    def refit(self, start, y):
        return leastsq(
            self.residuals, start, (y,), self.jacobian, col_deriv=True, ftol=TOL, maxfev=1000
        )[0]


def leastsq_refits(X, samples, start, n_units):
    """The baseline: MINPACK in a loop, warm-started, with an analytic Jacobian."""
    model = LogisticSum(X, n_units)
    options = {"Dfun": model.jacobian, "col_deriv": True, "ftol": TOL}
    return np.array([leastsq(model.residuals, start, (y,), **options)[0] for y in samples])


def percentile_limits(predict, refits):
    values = np.array([predict(params) for params in refits])
    return np.quantile(values, [0.025, 0.975], axis=0, method="weibull").T


def curve_fit_refits(func, x, samples, start):
    return np.array([curve_fit(func, x, y, start, ftol=TOL, maxfev=100_000)[0] for y in samples])


def brentq_profile(X, y, start, n_units, X_new):
    """The thesis's method: make the prediction a parameter, and find where S crosses."""
    model = LogisticSum(X, n_units)
    least = np.sum(model.residuals(start, y) ** 2)
    dof = len(y) - len(start)
    rise = least / dof * student.ppf(0.975, dof) ** 2
    inverse = np.linalg.inv(model.jacobian(start) @ model.jacobian(start).T)
    free = np.arange(len(start)) != model.split

    def limit(row, sign):
        joint, params = LogisticSum(np.vstack([X, row]), n_units), start.copy()
        warm = start[free]

        def residuals(rest, eta):
            params[free] = rest
            values = joint.values(params)
            return eta + values[:-1] - values[-1] - y

        def jacobian(rest, eta):
            params[free] = rest
            rows = joint.jacobian(params)[free]
            return rows[:, :-1] - rows[:, -1:]

        def excess(eta):
            nonlocal warm
            warm = leastsq(residuals, warm, (eta,), jacobian, col_deriv=True)[0]
            return np.sqrt(max(np.sum(residuals(warm, eta) ** 2) - least, 0) / rise) - 1

        centre, gradient = joint.values(start)[-1], joint.jacobian(start)[:, -1]
        reach = sign * np.sqrt(rise * gradient @ inverse @ gradient)
        return brentq(excess, centre + 0.5 * reach, centre + 2 * reach, xtol=1e-4 * abs(reach))

    return np.array([[limit(row, -1), limit(row, 1)] for row in X_new])


def compiled_jax_refits(X, samples, start, n_units):
    """``jit(vmap)`` of optimistix's Levenberg-Marquardt, compiled and ready to call."""
    import jax
    import optimistix

    jax.config.update("jax_enable_x64", True)
    design, split = LogisticSum(X, n_units).design, n_units * (X.shape[1] + 1)
    solver = optimistix.LevenbergMarquardt(rtol=1e-4, atol=1e-6)

    def residuals(params, y):
        units = jax.nn.sigmoid(params[:split].reshape(n_units, -1) @ design)
        return params[split] + params[split + 1 :] @ units - y

    def refit(y):
        return optimistix.least_squares(
            residuals, solver, jax.numpy.array(start), y, max_steps=100, throw=False
        ).value

    compiled = jax.jit(jax.vmap(refit)).lower(samples).compile()
    return lambda: np.asarray(compiled(samples))
