"""Find out whether a fit is near a bound at which the model's slope is infinite.

A model in ``sqrt(D)`` has one at ``D = 0``. Linearised there, the parameter seems to be known
exactly, and so do the refits that end on the bound. A profile is the same in any parameters.
"""

import numpy as np

from .._fitting.record import Fit

# A bound matters within so many standard errors. For a square root, those are four of the root's.
REACH = 2.0
# Slopes are compared at these shares of a standard error from the bound.
NEAR, NEARER = 1e-2, 1e-4
# A smooth model has the same slope at both. That of a square root grows tenfold.
STEEPENING = 2.0


def near_steep_bound(fit: Fit) -> bool:
    theta, bounds, problem = fit.members.theta[0], fit.model.bounds, fit.problem
    if bounds is None:
        return False
    errors = np.linalg.norm(fit.uncertainty.roots()[0], axis=1) * np.sqrt(fit.variance.mean())
    for side, j in zip(*np.nonzero(np.abs(bounds - theta) <= REACH * errors)):
        inwards = (1 - 2 * side) * min(errors[j], np.ptp(bounds[:, j]))
        points = np.tile(theta, (4, 1))
        points[:, j] = bounds[side, j] + inwards * np.outer([NEAR, NEARER], [1, 2]).ravel()
        residuals = problem.residuals(points).reshape(4, -1)
        near, nearer = np.abs(residuals[::2] - residuals[1::2]).max(axis=1) - 100 * fit.rounding
        if nearer / NEARER > STEEPENING * near / NEAR > 0:
            return True
    return False
