"""Minimise a given cost thoroughly: race the starts, then polish the winners."""

from dataclasses import replace
from functools import partial

import numpy as np

from .._solver.batch import Array, blocks
from .._solver.marquardt import COLD_DAMPING, Solution, solve
from .._solver.parallel import Workers
from .._solver.problem import Problem
from .covariance import factor_covariance
from .record import Members

# Starts are solved in one batch until a step of that batch costs this much.
BATCH_WORK = 3e7
HEAT_STEPS = 30
# Starts whose cost is within this many noise variances of the best are averaged.
GOOD_MARGIN = 10.0


def race(
    problem: Problem, starts: Array, workers: Workers, *, tol: float, max_iter: int
) -> Members:
    """The best of the starts or, under weight decay, all those nearly as good."""
    heat = _solve_all(problem, starts, workers, tol, min(HEAT_STEPS, max_iter))
    finalists = np.sort(np.argsort(heat.cost)[: max(4, len(starts) // 4)])
    final = _solve_all(
        problem, heat.theta[finalists], workers, tol / 10, max(max_iter - HEAT_STEPS, 0)
    )
    cost = np.where(np.isfinite(final.cost), final.cost, np.inf)
    if problem.penalty.any():
        chosen = np.flatnonzero(
            cost <= cost.min() * (1 + GOOD_MARGIN / problem.n_cells)
        )
    else:
        chosen = cost.argmin(keepdims=True)
    members = Members(
        problem.model,
        final.theta[chosen],
        np.tile(problem.penalty, (len(chosen), 1)),
        int((heat.n_iter[finalists] + final.n_iter)[chosen].max()),
        bool((heat.converged[finalists] | final.converged)[chosen].all()),
    )
    return polish(problem, members) if members.converged else members


def converge(
    problem: Problem, members: Members, *, tol: float, max_iter: int
) -> Members:
    """Carry members on to the minimum of a problem that differs a little from theirs."""
    solution = solve(problem, members.theta, tol=tol / 10, max_iter=max_iter)
    members = replace(
        members, theta=solution.theta, converged=bool(solution.converged.all())
    )
    return polish(problem, members) if members.converged else members


def polish(problem: Problem, members: Members) -> Members:
    """Without decay, take a converged solution on to the limits of the arithmetic."""
    if problem.penalty.any():
        return members
    steps = int(np.clip(1e10 / problem.step_work, 2, 100))
    theta = solve(problem, members.theta, tol=1e-14, max_iter=steps).theta
    # The cost now hides the last digits, but the gradient and a stable factor do not.
    root = factor_covariance(problem, theta).root[0]
    with np.errstate(all="ignore"):
        point = problem.linearise(theta)
        for _ in range(min(steps, 20)):
            whitened = point.gradient @ root
            trial = problem.linearise(point.theta + whitened @ root.T)
            nearer = np.linalg.norm(trial.gradient @ root) < 0.95 * np.linalg.norm(
                whitened
            )
            if not (nearer and trial.rss[0] <= point.rss[0] * (1 + 1e-9)):
                break
            point = trial
    return replace(members, theta=point.theta)


def _solve_all(
    problem: Problem, starts: Array, workers: Workers, tol: float, max_iter: int
) -> Solution:
    batches = [
        starts[part]
        for part in blocks(len(starts), int(BATCH_WORK // problem.step_work))
    ]
    run = partial(solve, problem, tol=tol, max_iter=max_iter, damping=COLD_DAMPING)
    solutions = workers.map(run, batches, "starts")
    return Solution(*(np.concatenate(parts) for parts in zip(*solutions)))
