"""Find each limit of a batch: quickly where the profile is near a parabola, else with care.

Most profiles end near the linearised limit, and Newton's method finds them in a few refits.
The others are walked from the estimate in short strides, so that none leaps a ridge.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from ..._solver.batch import Array, apply, dot
from ..._solver.normal_equations import gram_diagonal
from .pinned import Limits, Point
from .walk import walk

QUICK_ROUNDS = 6
# A limit within this factor of the linearised one belongs to a regular profile.
REGULAR = 1.5
# Trial lengths for the first careful stride, as shares of a straight line's.
PROBES = 4.0 ** np.arange(-24, 1)
# A parameter on its way to zero loses at most this share of its value in one stride.
TOWARDS_ZERO = 0.7
# In a very narrow valley the usual damping would hide the way on, and refits would stop short.
SLIGHT_DAMPING = 1e-14
# A refit that crawls holds up its whole batch, and the next stride goes on from where it stopped.
STRIDE_STEPS = 150


def quick_limits(
    limits: Limits, root: Array, guess: Array, size: Array, factor: float | None
) -> tuple[Array, Point, Array]:
    """Newton's method from the linearised limits: distances, end points, and which are regular.

    A limit is given up after a few rounds, or beyond ``factor`` times its guess. With None, never.
    """
    minimum, start = limits.at_minimum(), linearised_ends(limits, root, guess)
    run = partial(walk, limits, minimum, guess, np.fmax(size, guess), first_start=start)
    distance, point = run(max_rounds=QUICK_ROUNDS, furthest=factor * guess) if factor else run()
    return distance, point, is_regular(distance, guess)


def linearised_ends(limits: Limits, root: Array, guess: Array) -> Array:
    """The parameters at each limit, if the model were linear."""
    whitened = apply(root.swapaxes(1, 2), limits.outward_gradients(limits.at_minimum().theta), "C")
    variance = dot(whitened, whitened) + limits.noise
    return limits.theta + apply(root, whitened, "C") * (guess / variance)[:, None]


def is_regular(distance: Array, guess: Array) -> Array:
    return np.abs(np.log(distance / guess)) < np.log(REGULAR)


def careful_limits(limits: Limits, size: Array) -> tuple[Array, Point, Array]:
    """Walk from the estimate: distances, end points, and the sizes by which they were judged."""
    stride = _safe_stride(limits, size)
    size = np.fmax(size, stride)
    return *walk_with_care(limits, limits.at_minimum(), stride, size), size


def walk_with_care(
    limits: Limits, inside: Point, stride: Array, size: Array
) -> tuple[Array, Point]:
    limits = replace(limits, max_iter=min(limits.max_iter, STRIDE_STEPS))
    if limits.quantity.same_at_every_minimum:
        return walk(limits, inside, stride, size, damping=SLIGHT_DAMPING)
    return walk(
        limits,
        inside,
        np.fmin(stride, _short_of_zero(limits, inside)),
        size,
        cap=_short_of_zero,
        damping=SLIGHT_DAMPING,
    )


def _short_of_zero(limits: Limits, point: Point) -> Array:
    """The longest stride for a parameter. Zero is the usual place of a pole or an edge.

    So it is neared by steps, and crossed only when the fit hardly feels the difference.
    """
    to_zero = -(limits.signs * limits.centre + point.distance)
    reach = _straight_move(limits, point.theta)[1]
    return np.where(to_zero > 0, np.fmax(TOWARDS_ZERO * to_zero, reach), np.inf)


def _straight_move(limits: Limits, theta: Array) -> tuple[Array, Array]:
    """The move that would reach the threshold if no parameter made up for another; its length."""
    information = gram_diagonal(limits.problem.linearise(theta).system) + 1e-100
    gradient = limits.outward_gradients(theta)
    variance = dot(gradient, gradient / information)
    reach = np.sqrt(limits.threshold * variance)
    return gradient / information * (reach / variance)[:, None], reach


def _safe_stride(limits: Limits, size: Array) -> Array:
    """How far each quantity can go inside the threshold, in a straight line and with no refit."""
    move, reach = _straight_move(limits, limits.at_minimum().theta)
    # A parameter that has no effect here has no length of its own.
    move *= np.fmin(1, 1e12 * size / reach)[:, None]
    trials = limits.select(np.repeat(np.arange(len(limits)), len(PROBES)))
    theta = (limits.theta[:, None] + move[:, None] * PROBES[:, None]).reshape(len(trials), -1)
    theta = limits.problem.model.confined(theta)
    cost = trials.problem.cost(theta, trials.problem.sum_of_squares(theta))
    inside = np.logical_and.accumulate((trials.ratios(cost) < 1).reshape(len(limits), -1), axis=1)
    stride = np.fmax.reduce(
        trials.distances(theta).reshape(inside.shape), axis=1, where=inside, initial=0
    )
    stride += np.sqrt(limits.threshold * limits.noise) / 2
    return np.where(stride > 0, stride, 1e-6 * size)
