"""Minimise a given cost thoroughly: race the starts, then polish the winners."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from .._models.members import Members
from .._solver.batch import BATCH_WORK, Array, blocks
from .._solver.marquardt import COLD_DAMPING, Solution, solve
from .._solver.problem import Problem
from .._solver.workers import Workers
from .._uncertainty.covariance import factor_covariance

HEAT_STEPS = 30
MAX_REMATCHES = 4
MAX_RIVALS = 3
# Starts whose cost is within this many noise variances of the best are averaged.
GOOD_MARGIN = 10.0


def race(
    problem: Problem,
    starts: Array,
    workers: Workers,
    *,
    tol: float,
    max_iter: int,
    variations: Callable[[Array], Array] | None = None,
) -> Members:
    """The best of the starts or, under weight decay, all those nearly as good.

    ``variations`` makes new starts from the leader, to race for as long as they beat it.
    """
    field = _finalists(problem, starts, workers, tol, max_iter)
    for _ in range(MAX_REMATCHES):
        if variations is None:
            break
        least = field.cost.min()
        challengers = variations(field.theta[field.cost.argmin()])
        field = _joined([field, _finalists(problem, challengers, workers, tol, max_iter)])
        if field.cost.min() > least * (1 - 10 * tol):
            break
    good = np.flatnonzero(field.cost <= field.cost.min() * (1 + GOOD_MARGIN / problem.n_cells))
    chosen = good if problem.penalty.any() else np.array([field.cost.argmin()])
    members = Members(
        problem.model,
        field.theta[chosen],
        np.tile(problem.penalty, (len(chosen), 1)),
        int(field.n_iter[chosen].max()),
        bool(field.converged[chosen].all()),
        None if problem.penalty.any() else _rivals(problem, field),
    )
    return polish(problem, members) if members.converged else members


def converge(problem: Problem, members: Members, *, tol: float, max_iter: int) -> Members:
    """Carry members on to the minimum of a problem that differs a little from theirs."""
    solution = solve(problem, members.theta, tol=tol, max_iter=max_iter)
    members = replace(
        members, theta=solution.theta, converged=bool(solution.converged.all()), rivals=None
    )
    return polish(problem, members) if members.converged else members


def polish(problem: Problem, members: Members) -> Members:
    """Without decay, take a converged solution on to the limits of the arithmetic."""
    if problem.penalty.any():
        return members
    steps = int(np.clip(1e10 / problem.step_work, 2, 100))
    theta = solve(problem, members.theta, tol=1e-14, max_iter=steps).theta
    root = factor_covariance(problem, theta).root[0]
    return replace(members, theta=gauss_newton(problem, theta, root, min(steps, 20), 0.95)[0])


@np.errstate(all="ignore")
def gauss_newton(
    problem: Problem, theta: Array, root: Array, max_iter: int, rate: float, near: float = 0.0
) -> tuple[Array, bool]:
    """Step while each step leaves under ``rate`` of the way; and say whether that ended ``near``.

    That is in standard errors from the minimum. The cost hides the last digits, but the gradient
    and a stable ``root`` of the covariance do not.
    """
    point = problem.linearise(theta)
    for _ in range(max_iter):
        whitened = point.gradient @ root
        if np.sum(whitened**2) <= near**2 * point.rss[0] / problem.n_cells:
            return point.theta, True
        trial = problem.linearise(problem.model.confined(point.theta + whitened @ root.T))
        nearer = np.linalg.norm(trial.gradient @ root) < rate * np.linalg.norm(whitened)
        if not (nearer and trial.rss[0] <= point.rss[0] * (1 + 1e-9)):
            break
        point = trial
    return point.theta, False


def distinct_ends(problem: Problem, starts: Array, at_most: int) -> Array:
    """Where the starts stand after a few steps: the best that differ in their cost."""
    heat = solve(problem, starts, tol=1e-4, max_iter=HEAT_STEPS, damping=COLD_DAMPING)
    first = np.unique(np.log(heat.cost).round(3), return_index=True)[1]
    return heat.theta[first[np.isfinite(heat.cost[first])][:at_most]]


def _finalists(
    problem: Problem, starts: Array, workers: Workers, tol: float, max_iter: int
) -> Solution:
    """Give all the starts a few steps, and take the best of them to the end."""
    heat = _solve_all(problem, starts, workers, tol, min(HEAT_STEPS, max_iter))
    ahead = np.sort(np.argsort(heat.cost)[: max(4, len(starts) // 4)])
    final = _solve_all(problem, heat.theta[ahead], workers, tol, max(max_iter - HEAT_STEPS, 0))
    return final._replace(
        cost=np.nan_to_num(final.cost, nan=np.inf),
        converged=final.converged | heat.converged[ahead],
        n_iter=final.n_iter + heat.n_iter[ahead],
    )


def _rivals(problem: Problem, field: Solution) -> Array:
    """The next few distinct minima, if a confidence region could reach them."""
    order = np.argsort(field.cost)
    cost = field.cost[order]
    dof = max(problem.n_cells - problem.model.n_params, 1)
    distinct = cost[1:] > cost[:-1] * (1 + 0.1 / dof)
    return field.theta[order[1:][distinct & (cost[1:] < cost[0] * (1 + 20 / dof))][:MAX_RIVALS]]


def _joined(solutions: list[Solution]) -> Solution:
    return Solution(*(np.concatenate(parts) for parts in zip(*solutions)))


def _solve_all(
    problem: Problem, starts: Array, workers: Workers, tol: float, max_iter: int
) -> Solution:
    batches = [starts[part] for part in blocks(len(starts), int(BATCH_WORK // problem.step_work))]
    run = partial(solve, problem, tol=tol, max_iter=max_iter, damping=COLD_DAMPING)
    return _joined(workers.map(run, batches, "starts"))
