"""Intervals by linearisation: the thesis's equation (3.5)."""

import numpy as np

from .._fitting.record import Fit
from .._solver.batch import Array
from .query import Query


def delta_limits(fit: Fit, query: Query, critical: float) -> Array:
    """Limits of shape ``(n_outputs, m, 2)``."""
    return limits_from_deviations(fit, query, critical, query.deviation[..., None])


def limits_from_deviations(fit: Fit, query: Query, critical: float, deviations: Array) -> Array:
    """Step out ``critical`` deviations on each side, or as the errors' tails require."""
    scores = np.tile([-critical, critical], (len(query.noise), 1))
    if query.predictive and fit.noise.tails is not None:
        scores = fit.noise.tails(scores)
    return query.centre[..., None] + scores[:, None] * deviations
