"""Walks on which a parameter runs off to zero or infinity, and the arithmetic gives out first."""

import numpy as np

from ..._solver.batch import Array, take
from .pinned import Limits

# A parameter that has moved this far has a derivative whose square is about to leave the floats.
MAX_DECADES = 140
# One that has moved this far has outrun the differences that were tuned at its estimate.
OUTRUN_DECADES = 3
# A factor that takes it as good as all the way.
PUSH = 1e30


def at_end_of_floats(theta: Array, minimum: Array) -> Array:
    return np.abs(_decades(theta, minimum)) > MAX_DECADES


def held_by_arithmetic(limits: Limits, index: Array, theta: Array) -> Array:
    """Which of these walks lean on a parameter that can go no further, and not on the data.

    One that has run off onto a plateau holds nothing: it can come half way back at no cost.
    A prediction settles as a parameter runs off, so its limit stands.
    """
    minimum = take(limits.theta, index)
    ran_off = at_end_of_floats(theta, minimum)
    if limits.quantity.same_at_every_minimum or not ran_off.any():
        return np.zeros(len(index), dtype=bool)
    back = np.where(ran_off, theta * np.sqrt(np.abs(minimum / theta)), theta)
    cost = limits.problem.select(index).sum_of_squares
    return np.abs(cost(back) - cost(theta)) > limits.accuracy * limits.threshold[index]


def at_end_of_run_off(limits: Limits, theta: Array) -> Array:
    """For walks that stalled at ``theta``, the distance once their parameters have run all the way.

    It is NaN where the model does not exist there, since the wall is then a true one.
    """
    if limits.quantity.same_at_every_minimum:
        return np.full(len(limits), np.nan)
    decades = _decades(theta, limits.theta)
    # An estimate that had run off itself can come back as far, to a true wall at one of the rows.
    sizes = np.abs(limits.problem.inputs).reshape(len(limits.problem.inputs), -1)
    least = sizes.min(axis=1, keepdims=True, where=sizes > 0, initial=np.inf)
    among_rows = (np.abs(theta) > least / 2) & (
        np.abs(theta) < 2 * sizes.max(axis=1, keepdims=True)
    )
    factors = PUSH ** (np.sign(decades) * ((np.abs(decades) > OUTRUN_DECADES) & ~among_rows))
    near, far = (limits.problem.model.confined(theta * factors**k) for k in (1, 2))
    distance = limits.distances(near)
    distance[limits.distances(far) > distance + limits.accuracy * np.abs(distance)] = np.inf
    return np.where(np.isnan(limits.problem.sum_of_squares(near)), np.nan, distance)


def _decades(theta: Array, minimum: Array) -> Array:
    return np.nan_to_num(np.log10(np.abs(theta / minimum)), posinf=0, neginf=0)
