"""Solve for limits directly, where the model is nearly linear and the fit is well determined.

Each step linearises the model, and goes to where the quantity is greatest on the ellipsoid in which
that linearisation meets the threshold. So it refits and moves outward at once, where a walk takes
turns. It has no damping, and what it does not settle is left to the walk.

References
----------
Venzon, D. J. and Moolgavkar, S. H. (1988). Applied Statistics, 37, 87-94.
"""

import numpy as np

from ..._solver.batch import Array, dot, order_for, take
from ..._solver.normal_equations import factorise
from .pinned import Limits

# By then, steps that shrink as they must have met the accuracy.
MAX_STEPS = 10
# A step's square must be under this share of the last one's, so that little is left after it.
CONTRACTION = 0.3


def direct_limits(limits: Limits, start: Array) -> Array:
    """Each distance, from a ``start`` at the linearised limit. There may be no penalty or noise.

    It is NaN where the steps shrink too slowly, or cross a bound.
    """
    result, going = np.full(len(limits), np.nan), np.arange(len(limits))
    model, longest = limits.problem.model, limits.threshold
    theta = np.asarray(start, order=order_for(*start.shape))
    for _ in range(MAX_STEPS):
        point = limits.problem.linearise(model.confined(theta))
        factor = factorise(point.system, limits.problem.penalty)
        gradient = limits.outward_gradients(point.theta)
        downhill, outward = factor.solve(point.gradient), factor.solve(gradient)
        room = limits.cost + limits.threshold - point.rss + dot(downhill, point.gradient)
        pull = np.sqrt(room / dot(outward, gradient))[:, None]
        step = downhill + pull * outward
        length, theta = dot(step, point.gradient + pull * gradient), point.theta + step
        sound = (length < longest) & (model.confined(theta) == theta).all(axis=1)
        done = sound & (length < limits.refit_error * limits.accuracy * limits.threshold)
        result[going[done]] = (limits.distances(point.theta) + dot(step, gradient))[done]
        if not len(rest := np.flatnonzero(sound & ~done)):
            break
        limits, going, longest = limits.select(rest), going[rest], CONTRACTION * length[rest]
        theta = take(theta, rest, order_for(len(rest), theta.shape[1]))
    return result
