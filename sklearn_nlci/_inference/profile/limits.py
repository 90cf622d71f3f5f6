"""Profile-likelihood limits, for any quantity of any model.

A limit is the extreme of ``psi(theta)`` subject to ``F(theta) <= F_min + s^2 t^2``. For a new
observation, the squared error of that observation counts in ``F``. Each member has its own
limits, and they combine as the members' variances do in the delta method.

References
----------
Brittain, S. (2000). Nonlinear Models for Neural Networks. MSc thesis, University of Natal.
Equation (3.8).

Bates, D. M. and Watts, D. G. (1988). Nonlinear Regression Analysis and Its Applications. Wiley.
Section 6.1.
"""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ..._fitting.record import Fit
from ..._solver.batch import Array, blocks
from ..._solver.workers import Workers
from ..._uncertainty.estimate import Estimate
from ..bands import critical_values
from ..delta import limits_from_deviations
from .branches import careful_limits, quick_limits
from .challenge import at_wall, challenge
from .pinned import Limits, Point

# The work of one step of a task, the most limits in one, and the steps that a limit takes.
TASK_WORK, MAX_TASK, TYPICAL_STEPS = 3e8, 2000, 20
# Noise under this many roundings, or a threshold under this share of the cost, is too slight
# for refits to resolve. The profile is then its linearisation.
LEAST_NOISE, LEAST_THRESHOLD = 1e5, 1e-9
# A region is tangled if, at this level, a parameter's limit is this factor from the linearised one.
PROBE_LEVEL, TANGLED = 0.95, 3.0


class _Task(NamedTuple):
    limits: Limits
    root: Array
    size: Array  # what counts as a long way for each quantity
    guess: Array  # each limit's distance by linearisation


def profile_limits(fit: Fit, estimate: Estimate, critical: Array, workers: Workers) -> Array:
    """Limits of shape ``(*quantity.shape, 2)``, in the model's units."""
    deviations = profile_deviations(fit, estimate, critical[..., None] * [-1, 1], workers)
    return limits_from_deviations(fit, estimate, critical, deviations)


def profile_deviations(fit: Fit, estimate: Estimate, scores: Array, workers: Workers) -> Array:
    """The distance at which the profile t equals each of ``(*shape, k)`` scores, over it."""
    variances = estimate.scale * estimate.unit_variance + estimate.noise**2
    variances = np.repeat(variances[..., None], scores.shape[-1], axis=-1)
    thresholds = estimate.scale[..., None] * scores**2
    problem = fit.problem
    theta = fit.uncertainty.minima(fit.recipe.tolerance(fit.sample), fit.recipe.max_iter)
    costs = problem.cost(theta, problem.sum_of_squares(theta))
    resolved = np.sqrt(estimate.scale[..., None]) > LEAST_NOISE * fit.rounding
    resolved = resolved & (thresholds > LEAST_THRESHOLD * costs.max())

    tasks: list[_Task] = []
    places: list[tuple[Any, ...]] = []
    task_size = int(np.clip(TASK_WORK / problem.step_work, 2, MAX_TASK))
    for member, cost in enumerate(costs):
        defined = np.isfinite(estimate.values[member, ..., None]) & (variances[member] > 0)
        if estimate.quantity.same_at_every_minimum:
            defined &= np.isfinite(variances[member])  # a row outside the span of the data
        wanted = np.nonzero(resolved & defined)
        for part in blocks(len(wanted[0]), task_size):
            cells = tuple(index[part] for index in wanted)
            places.append((member, *cells))
            tasks.append(_task(fit, estimate, scores, member, theta[member], cost, cells))
    workers = workers.for_work(TYPICAL_STEPS * variances.size * problem.step_work)
    for place, distances in zip(places, _find_all(fit, tasks, workers)):
        variances[place] = (distances / scores[place[1:]]) ** 2
    return np.sqrt(estimate.total_variance(variances.mean(axis=0), 0))


def _task(
    fit: Fit,
    estimate: Estimate,
    scores: Array,
    member: int,
    theta: Array,
    cost: float,
    cells: tuple[Array, ...],
) -> _Task:
    rows, columns, _ = cells
    quantity, scale = estimate.quantity.for_refits(), estimate.scale[rows, columns]
    centre = quantity.select(columns).values(theta[None])[0, rows, np.arange(len(rows))]
    problem = fit.refit_problem.select(slice(member, member + 1))
    limits = Limits(
        problem=problem,
        theta=theta,
        cost=cost,
        quantity=quantity.one_per_problem(columns),
        rows=rows,
        signs=np.sign(scores[cells]),
        centre=centre,
        threshold=scale * scores[cells] ** 2,
        noise=estimate.noise[rows, columns] ** 2 / scale,
        accuracy=fit.uncertainty.profile_accuracy,
        max_iter=fit.recipe.max_iter,
    )
    size = np.maximum(
        np.abs(centre), estimate.quantity.gain[rows, columns] * np.ptp(problem.targets)
    )
    guess = np.sqrt(
        limits.threshold * (estimate.unit_variance[member, rows, columns] + limits.noise)
    )
    return _Task(limits, fit.covariance.root[member], np.where(size > 0, size, 1), guess)


def _find_all(fit: Fit, tasks: list[_Task], workers: Workers) -> list[Array]:
    """Each task's distances. Other solutions are sought only if some limit is in doubt."""
    counted = fit.uncertainty.counts_other_minima
    walks = workers.map(partial(_walk_own_branch, counted), tasks, "profile")
    distances = [distance for distance, *_ in walks]
    tangled = not counted and fit.remembered(has_tangled_region)
    doubts, places = [], []
    for k, (distance, point, size, regular) in enumerate(walks):
        doubted = np.flatnonzero(np.isfinite(distance) & (tangled | ~regular))
        if counted or not len(doubted):
            continue
        for part in blocks(len(doubted), MAX_TASK // max(len(fit.other_solutions), 1)):
            own = doubted[part]
            places.append((k, own))
            doubts.append(
                (tasks[k].limits.select(own), distance[own], point.select(own), size[own])
            )
    if doubts:
        results = workers.map(partial(_challenge, fit.other_solutions), doubts, "other branches")
        for (k, own), result in zip(places, results):
            distances[k][own] = result
    return distances


def has_tangled_region(fit: Fit) -> bool:
    """Whether even a limit that looks regular could be outdone by another branch.

    It is so if the fit has a rival, or if some parameter's profile is far from a parabola.
    """
    if fit.covariance.null_space.size or (
        fit.members.rivals is not None and len(fit.members.rivals)
    ):
        return True
    estimate, theta, problem = (
        fit.uncertainty.estimate(fit.parameter_values),
        fit.members.theta,
        fit.problem,
    )
    critical = critical_values(fit, estimate, PROBE_LEVEL)
    # Refits are needless if the cost rises as it should along the axes of the linearised region.
    axes = fit.covariance.root[0].T * np.sqrt(fit.variance.mean()) * critical.max()
    costs = problem.sum_of_squares(np.vstack([theta, theta + axes, theta - axes]))
    ratios = (costs[1:] - costs[0]) / (fit.variance.mean() * critical.max() ** 2)
    if (np.abs(np.log(ratios)) < np.log(TANGLED)).all():
        return False
    scores = critical[..., None] * [-1, 1]
    cells = np.nonzero(scores * estimate.unit_variance[0, ..., None])
    task = _task(fit, estimate, scores, 0, theta[0], costs[0], cells)
    distance = quick_limits(task.limits, task.root, task.guess, task.size, persist=False)[0]
    return not (np.abs(np.log(distance / task.guess)) < np.log(TANGLED)).all()


def _walk_own_branch(trust_quick: bool, task: _Task) -> tuple[Array, Point, Array, Array]:
    limits, size = task.limits, task.size.copy()
    distance, point, regular = quick_limits(
        limits, task.root, task.guess, size, persist=trust_quick
    )
    if not trust_quick and len(again := np.flatnonzero(~regular)):
        distance[again], ends, size[again] = careful_limits(limits.select(again), size[again])
        point.store(again, ends)
    # A parameter that the data leave free, as either factor of a product, is not held by zero.
    at_zero = np.abs(limits.centre + limits.signs * distance) < limits.accuracy * size
    distance[np.isinf(task.guess) & ((at_wall(point) & at_zero) | np.isnan(distance))] = np.inf
    return distance, point, size, regular


def _challenge(others: Array, doubt: tuple[Limits, Array, Point, Array]) -> Array:
    return challenge(*doubt, others)
