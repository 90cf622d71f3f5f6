"""Sums of squares under the weights that the user stated, and the F tests between them.

A smaller model is nested in a larger one if the larger can make the same predictions. No
inspection of two functions can show that, so the larger is refitted to the smaller's fitted values.

References
----------
Bates, D. M. and Watts, D. G. (1988). Nonlinear Regression Analysis and Its Applications. Wiley.
Section 3.10.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import chdtrc, fdtrc

from .._fitting.minimise import converge
from .._fitting.record import Fit
from .._solver.batch import Array
from .._solver.workers import SERIAL
from .._uncertainty.mean_fit import MeanFit, training_problem

# Predictions are the same if their squared differences add up to less than this many noise
# variances. That is about an eightieth of the gain that is significant at 5%.
SAME_PREDICTIONS = 0.05


@dataclass(frozen=True)
class FTest:
    """The result of an F or a chi-square test. It unpacks as ``statistic, pvalue``.

    Attributes
    ----------
    statistic : float
        The ratio of the two mean squares or, if the noise is known, the fall in chi-square.
    pvalue : float
        The chance of a larger one, if the simpler model is right.
    dof : tuple of int
        The degrees of freedom of the numerator and the denominator. A chi-square has only one.
    """

    statistic: float
    pvalue: float
    dof: tuple[int, ...]

    def __iter__(self) -> Iterator[float]:
        return iter((self.statistic, self.pvalue))

    def __getitem__(self, index: int) -> float:
        return (self.statistic, self.pvalue)[index]


def f_test(simple: float, simple_dof: int, full: float, full_dof: int) -> FTest:
    """From two models' residual sums of squares."""
    dof = simple_dof - full_dof, full_dof
    statistic = float(np.divide(max(simple - full, 0) / dof[0], full / dof[1]))
    return FTest(statistic, float(fdtrc(*dof, statistic)), dof)


def chi_square_test(fall: float, dof: int) -> FTest:
    statistic = float(max(fall, 0))
    return FTest(statistic, float(chdtrc(dof, statistic)), (dof,))


def stated_rss(fit: MeanFit) -> Array:
    """Each output's sum of squared residuals over ``sigma``, in the user's units."""
    return np.sum((fit.residuals * fit.scaling.y_scale[:, None] / fit.sample.sigma) ** 2, axis=1)


def akaike(fit: Fit) -> float:
    """With the normal likelihood's constants, and a parameter for each estimated noise level."""
    n_outputs, n_rows = fit.residuals.shape
    rss, constant = stated_rss(fit), np.sum(np.log(2 * np.pi) + 2 * np.log(fit.sample.sigma))
    deviance = rss if fit.recipe.absolute_sigma else n_rows * (np.log(rss / n_rows) + 1) + 2
    return float(deviance.sum() + n_outputs * constant + 2 * fit.model.n_params)


def least_squares_dof(fit: MeanFit) -> int:
    return fit.sample.n_rows - fit.covariance.rank


def least_squares_residuals(fit: Fit) -> Array:
    """One output's ``(n,)`` residuals at the minimum under the stated weights, in user units."""
    if (fit.precision == fit.sample.precision).all():
        return fit.residuals[0] * fit.scaling.y_scale
    return _residuals_of_descent(fit, fit.sample.Y)


def least_variance(fit: MeanFit) -> float:
    """A residual mean square below this is the solver's rounding."""
    return float((1e3 * fit.rounding * fit.scaling.y_scale[0]) ** 2)


def pure_error(residuals: Array, precision: Array, sets: Array) -> float:
    means = np.bincount(sets, precision * residuals) / np.bincount(sets, precision)
    return float(precision @ (residuals - means[sets]) ** 2)


def can_reproduce(fit: Fit, values: Array, variance: float) -> bool:
    """Whether the model can predict these ``(n,)`` values, given the noise's ``variance``."""
    precision, allowed = fit.sample.precision, SAME_PREDICTIONS * variance
    if precision @ _residuals_of_descent(fit, values[:, None]) ** 2 <= allowed:
        return True
    # The descent may have stopped short, so do all that a fit would.
    sample = replace(fit.sample, Y=values[:, None])
    refit = replace(fit.recipe, noise="constant").fit(sample, SERIAL)
    return bool(precision @ (values - refit.predict(sample.X)[:, 0]) ** 2 <= allowed)


def _residuals_of_descent(fit: Fit, Y: Array) -> Array:
    sample, recipe = replace(fit.sample, Y=Y), fit.recipe
    problem = training_problem(
        fit.model, sample, fit.scaling, sample.precision, fit.members.penalty
    )
    members = converge(problem, fit.members, tol=recipe.tolerance(sample), max_iter=recipe.max_iter)
    return (problem.targets[0] - members.mean(problem.inputs))[0] * fit.scaling.y_scale
