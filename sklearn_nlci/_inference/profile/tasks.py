"""A batch of one member's limits, and the walk along their own branches."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..._fitting.record import Fit
from ..._fitting.refitting import damping_like_decay
from ..._solver.batch import Array, take
from ..._uncertainty.covariance import factor_covariance
from ..._uncertainty.estimate import Estimate
from .branches import REGULAR, careful_limits, quick_limits
from .challenge import CHALLENGE_STEPS, function_gives_up
from .pinned import Limits, Point, at_wall

NEARLY = 0.98


class Task(NamedTuple):
    limits: Limits
    root: Array  # (batch or 1, p, rank) of the parameters' covariance
    size: Array  # what counts as a long way for each quantity
    guess: Array  # each limit's distance by linearisation
    room: Array  # its distance to the quantity's bound

    def up_to(self, reach: Array) -> Task:
        """For limits that matter only if they are about this near, or nearer."""
        enough = 2 * reach + np.fmin(self.guess, self.size)
        return self._replace(limits=replace(self.limits, enough=enough))


class Walked(NamedTuple):
    distance: Array
    ends: Point
    size: Array  # by which each was judged
    regular: Array


class Minima(NamedTuple):
    """Of each member."""

    theta: Array
    cost: Array
    root: Array

    @classmethod
    def of(cls, fit: Fit) -> Minima:
        problem, root, rough = fit.problem, fit.covariance.root, fit.roughness
        # No closer than the refits that are compared with it. The cost is about s^2 for each cell.
        tol = max(fit.recipe.tolerance(fit.sample), rough / problem.n_cells)
        theta = fit.uncertainty.minima(tol, fit.recipe.max_iter)
        if rough:  # training stopped some way off
            root = factor_covariance(problem, theta).root
        return cls(theta, problem.cost(theta, problem.sum_of_squares(theta)), root)


def make_task(
    fit: Fit, estimate: Estimate, scores: Array, member: int, cells: tuple[Array, ...]
) -> Task:
    theta, cost, root = (part[member] for part in fit.remembered(Minima.of))
    rows, columns, _ = cells
    quantity, scale = estimate.quantity.for_refits(), estimate.scale[rows, columns]
    centre = quantity.select(columns).values(theta[None])[0, rows, np.arange(len(rows))]
    problem = fit.refit_problem.select(slice(member, member + 1))
    limits = Limits(
        problem=problem,
        theta=theta[None],
        cost=np.array([cost]),
        quantity=quantity.one_per_problem(columns),
        rows=rows,
        signs=np.sign(scores[cells]),
        centre=centre,
        threshold=scale * scores[cells] ** 2,
        noise=estimate.noise[rows, columns] ** 2 / scale,
        enough=np.full(len(rows), np.inf),
        accuracy=fit.uncertainty.profile_accuracy,
        max_iter=fit.recipe.max_iter,
    )
    if rough := fit.roughness:
        # A walk ends within three accuracies, and its last correction removes most of that.
        accuracy = max(limits.accuracy, rough / 2)
        limits = replace(
            limits,
            accuracy=accuracy,
            refit_error=max(limits.refit_error, rough / 2 / accuracy),
            least_damping=damping_like_decay(fit),
        )
    size = np.maximum(
        np.abs(centre), estimate.quantity.gain[rows, columns] * np.ptp(problem.targets)
    )
    guess = np.sqrt(
        limits.threshold * (estimate.unit_variance[member, rows, columns] + limits.noise)
    )
    ends = quantity.confined(np.copysign(np.inf, scores))[cells]
    room = np.abs(ends - centre)
    return Task(limits, root[None], np.where(size > 0, size, 1), guess, room)


def walk_own_branch(trust_quick: bool, task: Task) -> Walked:
    limits, size = task.limits, task.size.copy()
    # A refit that crawls for longer belongs to no regular profile.
    brief = (
        limits if trust_quick else replace(limits, max_iter=min(limits.max_iter, CHALLENGE_STEPS))
    )
    distance, point, regular = quick_limits(
        brief, task.root, task.guess, size, None if trust_quick else REGULAR
    )
    settled = regular | (point.distance > limits.enough)
    if not trust_quick and len(again := np.flatnonzero(~settled)):
        distance[again], ends, size[again] = careful_limits(limits.select(again), size[again])
        point.store(again, ends)
        # Short strides can stall where a slope is infinite, as a root's is at zero. Long ones pass.
        if len(lost := again[np.isnan(distance[again])]):
            far = limits.select(lost), take(task.root, lost), task.guess[lost], size[lost]
            distance[lost], ends, _ = quick_limits(*far, None)
            point.store(lost, ends)
    # A parameter that the data leave free, as either factor of a product, is not held by zero.
    at_zero = np.abs(limits.centre + limits.signs * distance) < limits.accuracy * size
    distance[np.isinf(task.guess) & ((at_wall(point) & at_zero) | np.isnan(distance))] = np.inf
    # A model can be singular on its bound, which a walk then nears and never reaches.
    distance[at_wall(point) & (point.distance > NEARLY * task.room)] = np.inf
    distance[function_gives_up(limits, distance, point)] = np.nan
    return Walked(distance, point, size, regular)
