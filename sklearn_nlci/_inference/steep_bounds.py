"""Find out whether a fit is near a bound at which the model's slope is infinite.

A model in ``sqrt(D)`` has one at ``D = 0``. Linearised there, the parameter seems to be known
exactly, and so do the refits that end on the bound. A profile is the same in any parameters.
"""

import numpy as np

from .._fitting.record import Fit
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
    errors = np.linalg.norm(fit.uncertainty.roots()[0], axis=1) * np.sqrt(fit.variance.mean())
    rounding = np.array([fit.rounding])
    return bool(near_steep_bounds(fit.problem, fit.members.theta[:1], errors[None], rounding)[0])


def near_steep_bounds(problem: Problem, theta: Array, errors: Array, rounding: Array) -> Array:
    """A flag for each problem, given its ``(batch, p)`` solution and standard errors."""
    bounds, flags = problem.model.bounds, np.zeros(len(theta), dtype=bool)
    if bounds is None:
        return flags
    close = np.isfinite(bounds) & (np.abs(bounds - theta[:, None]) <= REACH * errors[:, None])
    for side, j in zip(*np.nonzero(close.any(axis=0))):
        index = np.flatnonzero(close[:, side, j])
        inwards = (1 - 2 * side) * np.minimum(errors[index, j], np.ptp(bounds[:, j]))
        part, points, changes = problem.select(index), theta[index], []
        for share in (NEAR, NEARER):
            points[:, j] = bounds[side, j] + inwards * share
            first = part.residuals(points)
            points[:, j] += inwards * share
            changes.append(np.abs(part.residuals(points) - first).max(axis=(1, 2)))
        near, nearer = np.array(changes) - 100 * rounding[index]
        flags[index] |= (near > 0) & (nearer / NEARER > STEEPENING * near / NEAR)
    return flags
