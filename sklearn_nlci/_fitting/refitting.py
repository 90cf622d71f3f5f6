"""Take a batch of resampled problems to their minima."""

from dataclasses import replace
from functools import partial

import numpy as np

from .._solver.batch import Array, dot
from .._solver.marquardt import COLD_DAMPING, WARM_DAMPING, solve
from .._solver.problem import Problem, single_precision_suffices
from .._solver.second_order import Expansion
from .record import Fit

# Without decay, a refit that needs more steps has left the well-conditioned region.
SINGLE_PRECISION_STEPS = 8
# Decay bounds the condition, and makes every refit slow.
SINGLE_PRECISION_STEPS_UNDER_DECAY = 80
# A first step fails about half the time without this many times the least decay as its damping.
DAMPING_PER_DECAY = 4.0
# A refit is tried from elsewhere if that looks within this many s^2 of doing better.
RIVAL_MARGIN = 0.25
# A valley is straight if its ends are within this many s of the linearisation.
STRAIGHT = 10


def refit_all(
    fit: Fit, problem: Problem, start: Array, rough: float = 0.0, system: Array | None = None
) -> tuple[Array, Array, Array]:
    """Solutions, their costs, and whether they converged. Failures are retried.

    ``rough`` and ``system`` are as in `solve`, for refits that start at the fit.
    """
    max_iter = fit.recipe.max_iter
    tol = fit.recipe.tolerance(fit.sample)
    # A sample with few distinct rows can be fitted exactly, and its cost sets no scale.
    negligible = 0.1 * tol * fit.variance.min() * fit.residual_dof
    run = partial(
        solve, tol=tol, max_iter=max_iter, negligible=negligible, rough=rough, reuse_gram=not rough
    )
    first = partial(run, damping=damping_like_decay(fit), system=system) if rough else run
    if _is_worth_expanding(fit, problem) and np.array_equal(start, fit.members.theta):
        first = partial(first, expansion=fit.remembered(_expansion))
    if bears_single_precision(fit):
        budget = (
            SINGLE_PRECISION_STEPS_UNDER_DECAY if problem.penalty.any() else SINGLE_PRECISION_STEPS
        )
        steps = min(budget, max_iter)
        theta, cost, converged, *_ = first(problem.in_single_precision(), start, max_iter=steps)
    else:
        theta, cost, converged, *_ = first(problem, start)
    for damping in (WARM_DAMPING, COLD_DAMPING):
        if len(again := np.flatnonzero(~converged)):
            retry = run(problem.select(again), theta[again], damping=damping)
            theta[again], cost[again], converged[again] = retry[:3]
    return theta, cost, converged


def member_systems(fit: Fit) -> Array:
    """Each member's ``J'J``, with which all its refits to other targets start."""
    return fit.refit_problem.linearise(fit.members.theta).system


def _is_worth_expanding(fit: Fit, problem: Problem) -> bool:
    """Whether the batch shares second derivatives, which cost less than a step of its own."""
    if problem.penalty.any() or fit.covariance.null_space.size or fit.model.bounds is not None:
        return False
    return problem.differs_only_in_targets and problem.n_problems > 4 * fit.model.n_params**2


def _expansion(fit: Fit) -> Expansion | None:
    variance, root = float(fit.variance.mean()), fit.covariance.root[0]
    negligible = fit.recipe.tolerance(fit.sample) * variance * fit.residual_dof
    return Expansion.at(fit.refit_problem, fit.members.theta, root, variance**0.5, negligible)


def damping_like_decay(fit: Fit) -> float:
    """One that keeps a first step within the part of the prior that linearisation can span."""
    penalty = fit.members.penalty
    information = np.maximum(fit.covariance.column_scale**2 - penalty, 0).mean()
    return float(DAMPING_PER_DECAY * penalty[penalty > 0].min() / (information + 1e-12))


def bears_single_precision(fit: Fit) -> bool:
    noise = np.sqrt(fit.variance.min() / fit.precision.max())
    least_eigenvalue = fit.covariance.least_eigenvalue
    return fit.model.standardised and single_precision_suffices(least_eigenvalue, noise)


def seek_better_minima(
    fit: Fit, problem: Problem, theta: Array, cost: Array, converged: Array
) -> None:
    """Improve, in place, the refits that stopped at the wrong end of a flat valley.

    A sample can have a second minimum along the worst-determined direction. The refits
    at the two ends of that direction serve as probes: linearising there estimates every
    sample's cost at that end, and the few promising ones are refitted from it.
    """
    scale = fit.covariance.column_scale[0]
    if len(theta) < 100 or fit.covariance.null_space.size or len(scale) == 1:
        return
    if problem.penalty.any() or not problem.differs_only_in_targets:
        return  # decay leaves no flat valley, and the probes need one design for all
    valley = fit.covariance.root[0, :, -1] * scale**2
    along = np.argsort(theta @ valley)
    ends = theta[along[[len(theta) // 100, -1 - len(theta) // 100]]]
    weights = 1.0 if problem.weights is None else problem.weights
    here = weights * fit.members.mean(problem.inputs)
    candidates = []
    for end, ranked in zip(ends, (along, along[::-1])):
        jacobian = np.nan_to_num(problem.whole_jacobian(end[None]))
        there = weights * replace(fit.members, theta=end[None]).mean(problem.inputs)
        bend = (there - here).ravel() - (end - fit.members.theta[0]) @ jacobian
        if not bend @ bend > STRAIGHT**2 * fit.variance.mean():
            candidates.append(np.empty(0, dtype=int))  # a straight valley has one minimum
            continue
        across = np.linalg.svd(jacobian / scale[:, None], full_matrices=False)[2][:-1]
        errors = (weights * problem.targets - there).reshape(len(theta), -1)
        explained = errors @ across.T
        estimate = dot(errors, errors) - dot(explained, explained)
        far = ranked[len(theta) // 8 :]
        candidates.append(
            far[estimate[far] < cost[far] * (1 + RIVAL_MARGIN / max(fit.residual_dof, 1))]
        )
    chosen = np.concatenate(candidates)
    if not len(chosen):
        return
    starts = np.repeat(ends, [len(rows) for rows in candidates], axis=0)
    rivals, rival_cost, settled = refit_all(fit, problem.select(chosen), starts)
    for k in np.flatnonzero(settled & (rival_cost < cost[chosen] * (1 - 3 * fit.recipe.tol))):
        row = chosen[k]
        if rival_cost[k] < cost[row]:
            theta[row], cost[row], converged[row] = rivals[k], rival_cost[k], True
