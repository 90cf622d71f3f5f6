"""The confidence region of a least-squares fit as a whole.

Limits ask these questions of the fit and not of each other, so that none depends on its company.
"""

from typing import cast

import numpy as np

from ..._fitting.record import Fit
from ..._models.quantity import ParameterValues
from ..._solver.batch import Array
from ..bands import critical_values
from .branches import quick_limits
from .challenge import CHALLENGE_STEPS, is_mirrored
from .pinned import Limits
from .tasks import Task, Walked, make_task, walk_own_branch

# A region is tangled if, at this level, a parameter's limit is this factor from the linearised one.
LEVEL, TANGLED = 0.95, 3.0
# A profile is picked up again, on the other side of infinity, at this factor from the estimate.
RETURN = 30.0
# Walking the profiles of more parameters than this would keep the user waiting.
MAX_PROFILED = 12
# A point under this share of the threshold is not just a limit's own end.
WELL_INSIDE = 0.95


def has_tangled_region(fit: Fit) -> bool:
    """Whether even a limit that looks regular could be outdone by another branch.

    It is so if the fit has a rival, or if some parameter's profile is far from a parabola.
    """
    rivals, theta = fit.members.rivals, fit.members.theta
    if fit.covariance.null_space.size or (rivals is not None and len(rivals)):
        return True
    task = fit.remembered(_parameter_task)
    # Refits are needless if the cost rises as it should along the axes of the linearised region.
    threshold = task.limits.threshold.max()
    axes = task.root[0].T * np.sqrt(threshold)
    rises = fit.problem.sum_of_squares(np.vstack([theta + axes, theta - axes])) - task.limits.cost
    if near_one(rises / threshold):
        return False
    distance = quick_limits(task.limits, task.root, task.guess, task.size, TANGLED)[0]
    return not near_one(distance / task.guess)


def landmarks(fit: Fit) -> Array:
    """Starts for challenges: other solutions, and the ends of the parameters' own profiles."""
    others = fit.other_solutions
    if fit.model.n_params > MAX_PROFILED:
        return others
    task = fit.remembered(_parameter_task)
    distance, ends, *_ = fit.remembered(_parameter_walk)
    found = [others, ends.theta]
    if len(open_ends := np.flatnonzero(np.isinf(distance))):
        found.append(through_infinity(task.limits.select(open_ends), ends.theta[open_ends]))
    theta = np.vstack(found)
    return theta[np.isfinite(theta).all(axis=1)]


def shared_walk(fit: Fit, task: Task) -> Walked:
    """`walk_own_branch`, done only once if `landmarks` needs the very same limits."""
    asked = task.limits
    if isinstance(asked.quantity, ParameterValues):
        own = fit.remembered(_parameter_task).limits
        same = np.array_equal(asked.quantity.slopes, cast(ParameterValues, own.quantity).slopes)
        if same and np.array_equal(asked.signs * asked.threshold, own.signs * own.threshold):
            walked = fit.remembered(_parameter_walk)
            return walked._replace(distance=walked.distance.copy())
    return walk_own_branch(False, task)


def through_infinity(limits: Limits, ends: Array) -> Array:
    """Where each open profile may come back: with what ran to zero or infinity reversed."""
    factors = np.log(np.abs(ends / limits.theta))
    ran_off = np.abs(factors) > np.log(TANGLED)
    # Far out, huge terms cancel, and no refit could come back from there.
    furthest = np.max(np.abs(factors), axis=1, keepdims=True, where=np.isfinite(factors), initial=0)
    excess = np.nan_to_num(factors) * np.maximum(1 - np.log(RETURN) / furthest, 0)
    starts = np.where(ran_off, -ends * np.exp(-excess), ends)
    distance = limits.distances(starts)
    return limits.refit(starts, distance, np.abs(distance), 0 * distance, CHALLENGE_STEPS).theta


def regions_apart(fit: Fit, limits: Array, level: float) -> list[str]:
    """The parameters whose region has a second part, outside their ``(p, 2)`` profile limits.

    The usual cause is a profile that runs to infinity, and comes back from the other side.
    """
    one_sided = np.isinf(limits[:, 0]) != np.isinf(limits[:, 1])
    if not one_sided.any() or not len(others := fit.remembered(landmarks)):
        return []
    batch, costs = _parameter_task(fit, level).limits, fit.problem.sum_of_squares(others)
    columns = np.flatnonzero(fit.parameters.matrix.any(axis=1))
    values, names = fit.parameters.user_values(others), []
    for k, j in enumerate(columns):
        outside = (values[:, j] < limits[j, 0]) | (values[:, j] > limits[j, 1])
        found = np.flatnonzero(
            outside & (costs < batch.cost + WELL_INSIDE * batch.threshold[2 * k])
        )
        if j in np.flatnonzero(one_sided) and len(found):
            own = batch.select(np.full(len(found), 2 * k))
            reach = np.abs(limits[j] - own.centre[0]).min()
            if not is_mirrored(own, others[found], reach).all():
                names.append(fit.parameters.names[j])
    return names


def _parameter_walk(fit: Fit) -> Walked:
    return walk_own_branch(False, fit.remembered(_parameter_task))


def _parameter_task(fit: Fit, level: float = LEVEL) -> Task:
    """The lower and the upper limit of each parameter that is not fixed."""
    estimate = fit.uncertainty.estimate(fit.parameter_values)
    scores = critical_values(fit, estimate, level)[..., None] * [-1, 1]
    cells = np.nonzero(scores * np.any(fit.parameters.matrix, axis=1, keepdims=True))
    return make_task(fit, estimate, scores, 0, cells)


def near_one(ratios: Array) -> Array:
    """Whether all along the last axis are."""
    return np.asarray((np.abs(np.log(ratios)) < np.log(TANGLED)).all(axis=-1))
