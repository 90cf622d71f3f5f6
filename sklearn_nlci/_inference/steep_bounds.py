"""Find out whether a fit is near a bound at which the model's slope is infinite.

A model in ``sqrt(D)`` has one at ``D = 0``. Linearised there, the parameter seems to be known
exactly, and so do the refits that end on the bound. A profile is the same in any parameters.
"""

from collections.abc import Callable

import numpy as np

from .._fitting.record import Fit
from .._models.derived import FunctionValues
from .._solver.batch import Array
from .._solver.problem import Problem

# A bound matters within so many standard errors. For a square root, those are four of the root's.
REACH = 2.0
# Slopes are compared at these shares of a standard error from the bound.
NEAR, NEARER = 1e-2, 1e-4
# A smooth model has the same slope at both. That of a square root grows tenfold.
STEEPENING = 2.0


def near_steep_bound(fit: Fit) -> bool:
    if fit.model.bounds is None:
        return False
    theta, rounding = fit.members.theta[:1], np.array([fit.rounding])
    return bool(near_steep_bounds(fit.problem, theta, _standard_errors(fit), rounding)[0])


def function_is_steep(fit: Fit, function: FunctionValues) -> bool:
    """Whether a user's function has such a slope there, even if the model has not."""
    if fit.model.bounds is None:
        return False
    theta, errors = fit.members.theta[:1], _standard_errors(fit)
    return bool(functions_are_steep(function, fit.model.bounds, theta, errors)[0])


def near_steep_bounds(problem: Problem, theta: Array, errors: Array, rounding: Array) -> Array:
    """A flag for each problem, given its ``(batch, p)`` solution and standard errors."""

    def residuals(index: Array, points: Array) -> Array:
        return problem.select(index).residuals(points)

    return _steepens(residuals, problem.model.bounds, theta, errors, rounding)


def functions_are_steep(
    function: FunctionValues, bounds: Array | None, theta: Array, errors: Array
) -> Array:
    """`function_is_steep`, for each problem."""

    def values(index: Array, points: Array) -> Array:
        return function.of_problems(index).values(points)

    rounding = np.finfo(float).eps * np.abs(function.values(theta)).max(axis=(1, 2))
    return _steepens(values, bounds, theta, errors, rounding)


def _standard_errors(fit: Fit) -> Array:
    return np.linalg.norm(fit.uncertainty.roots()[:1], axis=2) * np.sqrt(fit.variance.mean())


def _steepens(
    values: Callable[[Array, Array], Array],
    bounds: Array | None,
    theta: Array,
    errors: Array,
    rounding: Array,
) -> Array:
    """``values(index, points)`` gives a table for each of some problems."""
    flags = np.zeros(len(theta), dtype=bool)
    if bounds is None:
        return flags
    close = np.isfinite(bounds) & (np.abs(bounds - theta[:, None]) <= REACH * errors[:, None])
    for side, j in zip(*np.nonzero(close.any(axis=0))):
        index = np.flatnonzero(close[:, side, j])
        length = np.minimum(errors[index, j], np.ptp(bounds[:, j]))
        inwards = (1 - 2 * side) * length
        points, changes = theta[index], []
        for share in (NEAR, NEARER):
            points[:, j] = bounds[side, j] + inwards * share
            first = values(index, points)
            points[:, j] += inwards * share
            changes.append(np.abs(values(index, points) - first).max(axis=(1, 2)))
        near, nearer = np.array(changes) - 100 * rounding[index]
        flags[index] |= (near > 0) & (nearer / NEARER > STEEPENING * near / NEAR)
    return flags
