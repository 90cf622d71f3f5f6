"""Challenge doubtful limits from other solutions, in case another branch reaches further.

The model is refitted from each with the quantity pinned just beyond the limit. If one of them
is inside the threshold, the walk goes on from there.

A prediction's interval spans every part of the confidence region that is found. A parameter's
is the unbroken stretch around its estimate, and leaves out the fit's mirror images, in which
terms have swapped roles, unless the walk itself ends where those terms merge.
"""

import numpy as np

from ..._solver.batch import Array, diagonal, take
from ..._solver.marquardt import COLD_DAMPING, solve
from ..._solver.normal_equations import gram_diagonal
from .branches import walk_with_care
from .pinned import Limits, Point, at_wall

# A challenge pins the quantity where the limit's own branch has this much more t.
MARGIN = 0.01
MAX_CHALLENGES, CHALLENGE_STEPS = 4, 60
# The fit itself is a start too, under dampings so slight that it leaps to other valleys.
LEAPS = np.array([1e-12, 1e-9, 1e-6, 1e-4])
# Terms have merged where the parameters' correlations have an eigenvalue below this.
MERGED = 1e-8
# A mirror image has the fit's cost, to within this share of the threshold.
SAME_COST = 1e-5
# Terms this many times the size of the data only cancel each other, on their way to infinity.
CANCELLING = 1e3


def challenge(limits: Limits, distance: Array, ends: Point, size: Array, others: Array) -> Array:
    """The distances, each carried on along any branch that ``others`` lead to.

    Those are ``(batch or 1, k, p)``, with NaN where a limit has fewer than ``k``.
    """
    result, doubted = distance.copy(), np.arange(len(limits))
    for _ in range(MAX_CHALLENGES * bool(others.size)):
        span = np.fmin(distance, np.where(ends.slope > 0, 1 / ends.slope, np.inf))
        span = np.where(span > 0, span, MARGIN * size[doubted])  # an estimate on its bound
        best = _best_beyond(limits, distance, ends, span, take(others, doubted))
        if not len(won := np.flatnonzero(best.ratio < 1)):
            break
        # A leap can show that the quantity has a far larger scale than its estimate.
        limits, doubted, leap = limits.select(won), doubted[won], (best.distance - distance)[won]
        stride, scale = 10 * MARGIN * np.fmax(span[won], leap), np.fmax(size[doubted], leap)
        distance, ends = walk_with_care(limits, best.select(won), stride, scale)
        distance[function_gives_up(limits, distance, ends)] = np.nan
        result[doubted] = distance
        if not len(finite := np.flatnonzero(np.isfinite(distance))):
            break
        limits, doubted = limits.select(finite), doubted[finite]
        distance, ends = distance[finite], ends.select(finite)
    return result


def function_gives_up(limits: Limits, distance: Array, ends: Point) -> Array:
    """Which walks stopped only where a user's function fails, as at a root finder's bracket.

    A parameter's bound and the edge of the model's domain are true walls.
    """
    stopped = (ends.ratio < 1 - 3 * limits.accuracy) & np.isfinite(distance)
    if not len(index := np.flatnonzero(stopped)):
        return stopped
    limits, theta = limits.select(index), ends.theta[index]
    problem, gradient = limits.problem, limits.outward_gradients(theta)
    direction = gradient / (gram_diagonal(problem.linearise(theta).system) + 1e-300)
    length = MARGIN * distance[index] / np.sum(gradient * direction, axis=1)
    beyond = problem.model.confined(theta + np.nan_to_num(length[:, None] * direction))
    fails = limits.quantity.fails_at(beyond)[np.arange(len(index)), limits.rows, 0]
    stopped[index] = fails & np.isfinite(problem.sum_of_squares(beyond))
    return stopped


def _best_beyond(limits: Limits, distance: Array, ends: Point, span: Array, others: Array) -> Point:
    """For each limit, the lowest point past it that a refit from one of ``others`` finds."""
    table = np.empty((len(limits), len(LEAPS) + others.shape[1], others.shape[2]))
    table[:, : len(LEAPS)], table[:, len(LEAPS) :] = limits.theta[:, None], others
    owner, place = np.nonzero(~np.isnan(table[..., 0]))
    damping = np.r_[LEAPS, np.full(others.shape[1], COLD_DAMPING)][place]
    starts, pairs = table[owner, place], limits.select(owner)
    distance, span = distance[owner], span[owner]
    aim, spans_gaps = distance + MARGIN * span, limits.quantity.same_at_every_minimum
    system = limits.problem.linearise(ends.theta).system
    if (leaps := spans_gaps | _stalled_at_zero(limits, ends, system)[owner]).any():
        inside = pairs.ratios(pairs.problem.cost(starts, pairs.problem.sum_of_squares(starts))) < 1
        leaps &= inside & (pairs.distances(starts) > aim)
        aim = np.where(leaps, pairs.distances(starts), aim)
    steps = min(CHALLENGE_STEPS, limits.max_iter)
    found = pairs.refit(starts, aim, span, 1 / span, steps, damping)
    wins = (found.ratio < 1) & (found.distance > distance + MARGIN * span / 2)
    if not spans_gaps:
        wins &= found.distance < aim + 10 * MARGIN * span
        if len(suspects := np.flatnonzero(wins & (leaps | ~_touches_mirror(ends, system)[owner]))):
            wins[suspects] = ~is_mirrored(
                pairs.select(suspects), found.theta[suspects], distance[suspects]
            )
    ratio = np.where(wins, found.ratio, np.inf)
    best = np.lexsort([ratio, owner])[place == 0]
    return found._replace(ratio=ratio).select(best)


def _stalled_at_zero(limits: Limits, ends: Point, system: Array) -> Array:
    """As a rate passes zero, its height passes infinity. The profile goes on, but no walk can."""
    left = np.abs(limits.centre + limits.signs * ends.distance)
    problem, weights = limits.problem, limits.problem.weights
    terms = ends.theta**2 * gram_diagonal(system)
    data = np.sum((problem.targets if weights is None else problem.targets * weights) ** 2, (1, 2))
    return (terms.max(axis=1) > CANCELLING**2 * data) & (left < MARGIN * np.abs(limits.centre))


def _touches_mirror(ends: Point, system: Array) -> Array:
    gram = np.nan_to_num(system, posinf=0, neginf=0)
    if gram.shape[2] < gram.shape[1]:  # more parameters than rows: some can always merge
        return np.ones(len(gram), dtype=bool)
    scale = np.sqrt(diagonal(gram)) + 1e-150
    least = np.linalg.eigvalsh(gram / scale[:, None] / scale[:, :, None])[:, 0]
    return at_wall(ends) | (least < MERGED)


def is_mirrored(limits: Limits, theta: Array, distance: Array | float) -> Array:
    """Whether each point slopes down to the fit's cost, at quite another value."""
    free = solve(limits.problem, theta, tol=1e-8, max_iter=min(CHALLENGE_STEPS, limits.max_iter))
    same_cost = np.abs(free.cost - limits.cost) < SAME_COST * limits.threshold
    return same_cost & (np.abs(limits.distances(free.theta)) > distance / 4)
