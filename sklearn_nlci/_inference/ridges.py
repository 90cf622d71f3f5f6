"""Find quantities that change along a ridge of equally good fits, though their gradient is blind.

If only ``a * b`` is determined, the gradient shows that ``a + b`` is not, except where ``a = b``.
A symmetric start ends exactly there. So the fit is also moved a finite way along the ridge.
"""

import numpy as np

from .._fitting.record import Fit
from .._solver.batch import Array
from .._solver.marquardt import solve
from .._uncertainty.estimate import Estimate

# The move, as a share of the size of the parameters that take part in it.
MOVE = 0.3
# Fits whose costs differ by this share are the same. What the data determine then differs by far
# less than this share of its deviation, or for exact data of its size.
SAME_COST, SAME_VALUE, SAME_SIZE = 1e-11, 1e-2, 1e-7


def varies_along_a_ridge(fit: Fit, estimate: Estimate) -> Array:
    """For each cell, whether some other fit of the same cost gives it another value."""
    ridges, theta = fit.covariance.null_space.T, fit.members.theta[:1]
    if not len(ridges):
        return np.zeros(estimate.quantity.shape, dtype=bool)
    scale = fit.covariance.column_scale[0]  # in which each ridge's direction has length one
    lengths = MOVE * np.linalg.norm(ridges * scale * theta * scale, axis=1, keepdims=True)
    starts = np.vstack([theta, theta + lengths * ridges])
    ends, costs, *_ = solve(fit.problem, starts, tol=SAME_COST / 100, max_iter=fit.recipe.max_iter)
    level = np.abs(costs - costs[0]) <= SAME_COST * costs[0] + fit.sample.n_rows * fit.rounding**2
    values = estimate.quantity.values(ends[level])
    slack = SAME_VALUE * estimate.deviation + SAME_SIZE * np.abs(estimate.centre)
    return np.fmax.reduce(np.abs(values - values[0])) > slack
