"""Find each limit of a batch: quickly where the profile is near a parabola, else with care.

Most profiles end near the linearised limit, and Newton's method finds them in a few refits.
The others are walked from the estimate in short strides, so that none leaps a ridge. Then each
doubtful limit is challenged: the model is refitted from other solutions with the quantity
pinned just beyond it, and if one of them is inside the threshold, the walk goes on from there.
"""

import numpy as np

from ..._solver.batch import Array, dot
from ..._solver.marquardt import COLD_DAMPING, solve
from ..._solver.normal_equations import gram_diagonal
from .pinned import Limits, Point
from .walk import MAX_ROUNDS, walk

QUICK_ROUNDS = 6
# A limit within this factor of the linearised one belongs to a regular profile.
REGULAR = 1.5
# Trial lengths for the first careful stride, as shares of a straight line's.
PROBES = 4.0 ** np.arange(-24, 1)
# A parameter on its way to zero loses at most this share of its value in one stride.
TOWARDS_ZERO = 0.7
# A challenge pins the quantity where the limit's own branch has this much more t.
MARGIN = 0.01
MAX_CHALLENGES, CHALLENGE_STEPS = 4, 60


def quick_limits(
    limits: Limits, root: Array, guess: Array, size: Array, persist: bool
) -> tuple[Array, Point, Array]:
    """Newton's method from the linearised limits: distances, end points, and which are regular."""
    minimum = limits.at_minimum()
    whitened = limits.outward_gradients(minimum.theta) @ root
    variance = dot(whitened, whitened) + limits.noise
    start = limits.theta + whitened @ root.T * (guess / variance)[:, None]
    rounds = MAX_ROUNDS if persist else QUICK_ROUNDS
    distance, point = walk(
        limits, minimum, guess, np.fmax(size, guess), first_start=start, max_rounds=rounds
    )
    return distance, point, np.abs(np.log(distance / guess)) < np.log(REGULAR)


def careful_limits(limits: Limits, size: Array) -> tuple[Array, Point, Array]:
    """Walk from the estimate: distances, end points, and the sizes by which they were judged."""
    stride = _safe_stride(limits, size)
    size = np.fmax(size, stride)
    return *_walk_with_care(limits, limits.at_minimum(), stride, size), size


def challenge(limits: Limits, distance: Array, point: Point, size: Array, others: Array) -> Array:
    """The distances, each carried on along any branch that ``others`` lead to."""
    distance, doubted = distance.copy(), np.flatnonzero(np.isfinite(distance))
    for _ in range(MAX_CHALLENGES * bool(len(others))):
        if not len(doubted):
            break
        span = np.fmin(distance, np.where(point.slope > 0, 1 / point.slope, np.inf))[doubted]
        ends = point.select(doubted)
        best = _best_beyond(limits.select(doubted), distance[doubted], span, at_wall(ends), others)
        won = best.ratio < 1
        if not won.any():
            break
        doubted, best, stride = doubted[won], best.select(won), 10 * MARGIN * span[won]
        distance[doubted], ends = _walk_with_care(
            limits.select(doubted), best, stride, size[doubted]
        )
        point.store(doubted, ends)
        doubted = doubted[np.isfinite(distance[doubted])]
    return distance


def at_wall(ends: Point) -> Array:
    """Which walks stopped short of the threshold."""
    return ends.ratio < 1 - 5 * MARGIN


def _best_beyond(
    limits: Limits, distance: Array, span: Array, walled: Array, others: Array
) -> Point:
    """For each limit, the lowest point past it that a refit from one of ``others`` finds."""
    owner = np.repeat(np.arange(len(limits)), len(others))
    starts, pairs = np.tile(others, (len(limits), 1)), limits.select(owner)
    aim = (distance + MARGIN * span)[owner]
    if limits.quantity.same_at_every_minimum:
        # Then a part of the region that lies apart counts too.
        cost = np.tile(
            limits.problem.cost(others, limits.problem.sum_of_squares(others)), len(limits)
        )
        aim = np.where(pairs.ratios(cost) < 1, np.fmax(aim, pairs.distances(starts)), aim)
    steps = min(CHALLENGE_STEPS, limits.max_iter)
    found = pairs.refit(starts, aim, span[owner], 1 / span[owner], steps, COLD_DAMPING)
    ratio = np.where(found.distance > (distance + MARGIN * span / 2)[owner], found.ratio, np.inf)
    ratio = np.nan_to_num(ratio, nan=np.inf)
    if not limits.quantity.same_at_every_minimum:
        suspects = np.flatnonzero((ratio < 1) & ~walled[owner])
        if len(suspects):
            twins = _is_twin(pairs.select(suspects), found.theta[suspects], span[owner[suspects]])
            ratio[suspects[twins]] = np.inf
    best = np.argmin(ratio.reshape(len(limits), -1), axis=1) + len(others) * np.arange(len(limits))
    return found._replace(ratio=ratio).select(best)


def _is_twin(limits: Limits, theta: Array, span: Array) -> Array:
    """Whether each point slopes down to the fit itself, with its terms in another order."""
    free = solve(limits.problem, theta, tol=1e-8, max_iter=min(CHALLENGE_STEPS, limits.max_iter))
    same_cost = np.abs(free.cost - limits.cost) < limits.accuracy * limits.threshold
    return same_cost & (np.abs(limits.distances(free.theta)) > MARGIN * span)


def _walk_with_care(
    limits: Limits, inside: Point, stride: Array, size: Array
) -> tuple[Array, Point]:
    if limits.quantity.same_at_every_minimum:
        return walk(limits, inside, stride, size)
    return walk(
        limits, inside, np.fmin(stride, _short_of_zero(limits, inside)), size, cap=_short_of_zero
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
    theta = (limits.theta + move[:, None] * PROBES[:, None]).reshape(len(trials), -1)
    cost = limits.problem.cost(theta, limits.problem.sum_of_squares(theta))
    inside = np.logical_and.accumulate((trials.ratios(cost) < 1).reshape(len(limits), -1), axis=1)
    stride = np.fmax.reduce(
        trials.distances(theta).reshape(inside.shape), axis=1, where=inside, initial=0
    )
    stride += np.sqrt(limits.threshold * limits.noise) / 2
    return np.where(stride > 0, stride, 1e-6 * size)
