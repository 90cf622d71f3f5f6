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
from typing import Any

import numpy as np

from ..._fitting.record import Fit
from ..._solver.batch import Array, blocks
from ..._solver.workers import Workers
from ..._uncertainty.estimate import Estimate
from ..delta import limits_from_deviations
from .challenge import challenge
from .jumps import on_a_jump, was_stopped
from .pinned import Limits, Point
from .region import has_tangled_region, landmarks, shared_walk
from .tasks import Minima, Task, make_task, walk_own_branch

# The work of one step of a task, the most limits in one, and the steps that a limit takes.
TASK_WORK, MAX_TASK, TYPICAL_STEPS = 3e8, 2000, 20
# Noise under this many roundings, or a threshold under this share of the cost, is too slight
# for refits to resolve. The profile is then its linearisation.
LEAST_NOISE, LEAST_THRESHOLD = 1e5, 1e-9
LAST_DIGITS = 1e-14


def profile_limits(
    fit: Fit, estimate: Estimate, critical: Array, workers: Workers, reach: Array | None = None
) -> Array:
    """Limits of shape ``(*quantity.shape, 2)``, in the model's units."""
    deviations = profile_deviations(fit, estimate, critical[..., None] * [-1, 1], workers, reach)
    limits = limits_from_deviations(fit, estimate, critical, deviations)
    return without_rounding(limits, estimate.centre)


def without_rounding(limits: Array, centre: Array) -> Array:
    """A walk from a huge estimate towards zero ends in its last digits, which say nothing."""
    return np.where(np.abs(limits) < LAST_DIGITS * np.abs(centre[..., None]), 0, limits)


def profile_deviations(
    fit: Fit, estimate: Estimate, scores: Array, workers: Workers, reach: Array | None = None
) -> Array:
    """The distance at which the profile t equals each of ``(*shape, k)`` scores, over it.

    A distance well past its ``reach`` is cut short. Where that is negative, none is sought.
    """
    estimate = fit.uncertainty.for_profile(estimate)
    variances = estimate.scale * estimate.unit_variance + estimate.noise**2
    variances = np.repeat(variances[..., None], scores.shape[-1], axis=-1)
    sought = fit.uncertainty.profile_scores(estimate, scores)
    thresholds = estimate.scale[..., None] * sought**2
    costs = fit.remembered(Minima.of).cost
    resolved = is_resolved(estimate.scale[..., None], thresholds, costs.max(), fit.rounding)
    # One member that is cut short must still take the members' mean past the reach.
    reach = np.full(scores.shape, np.inf) if reach is None else reach * np.sqrt(len(costs))

    tasks: list[Task] = []
    places: list[tuple[Any, ...]] = []
    task_size = int(np.clip(TASK_WORK / fit.step_work, 2, MAX_TASK))
    for member in range(len(costs)):
        defined = np.isfinite(estimate.values[member, ..., None]) & (variances[member] > 0)
        if estimate.quantity.same_at_every_minimum:
            defined &= np.isfinite(variances[member])  # a row outside the span of the data
        wanted = np.nonzero(resolved & defined & ~(reach < 0))
        for part in blocks(len(wanted[0]), task_size):
            cells = tuple(index[part] for index in wanted)
            places.append((member, *cells))
            tasks.append(make_task(fit, estimate, sought, member, cells).up_to(reach[cells]))
    workers = workers.for_work(TYPICAL_STEPS * variances.size * fit.step_work)
    for place, task, distances in zip(places, tasks, _find_all(fit, tasks, workers)):
        variances[place] = (np.minimum(distances, task.limits.enough) / scores[place[1:]]) ** 2
    return np.sqrt(estimate.total_variance(variances.mean(axis=0), 0))


def is_resolved(scale: Array, threshold: Array, cost: Array, rounding: Array | float) -> Array:
    """Whether refits can tell a profile from its linearisation."""
    return (np.sqrt(scale) > LEAST_NOISE * rounding) & (threshold > LEAST_THRESHOLD * cost)


def _find_all(fit: Fit, tasks: list[Task], workers: Workers) -> list[Array]:
    """Each task's distances. Other solutions are sought only if some limit is in doubt."""
    counted = fit.uncertainty.counts_other_minima
    alone = len(tasks) == 1 and not counted
    walk = partial(shared_walk, fit) if alone else partial(walk_own_branch, counted)
    walks = workers.map(walk, tasks, "profile")
    distances = [distance for distance, *_ in walks]
    for task, (distance, point, *_) in zip(tasks, walks):
        stopped = was_stopped(distance, point)
        of_parameters = not task.limits.quantity.same_at_every_minimum
        if of_parameters and stopped.any() and fit.remembered(on_a_jump):
            distance[stopped] = np.inf
    tangled = not counted and fit.remembered(has_tangled_region)
    doubts, places = [], []
    for k, (distance, point, size, regular) in enumerate(walks):
        doubted = np.flatnonzero((distance < tasks[k].limits.enough) & (tangled | ~regular))
        if counted or not len(doubted):
            continue
        for part in blocks(len(doubted), MAX_TASK // max(len(fit.remembered(landmarks)), 1)):
            own = doubted[part]
            places.append((k, own))
            doubts.append(
                (tasks[k].limits.select(own), distance[own], point.select(own), size[own])
            )
    if doubts:
        results = workers.map(
            partial(_challenge, fit.remembered(landmarks)), doubts, "other branches"
        )
        for (k, own), result in zip(places, results):
            distances[k][own] = result
    return distances


def _challenge(others: Array, doubt: tuple[Limits, Array, Point, Array]) -> Array:
    return challenge(*doubt, others[None])
