"""Levenberg-Marquardt on a batch of problems, retiring each as it finishes.

With ``b = J'e - L theta``, a step solves ``(J'J + L + mu D) step = b``. The damping
``mu`` follows the ratio of the gain in ``F`` to the gain that the linearisation
predicted. ``D`` is nearly zero for linear parameters, which each trial point solves for exactly.
"""

from typing import NamedTuple

import numpy as np

from .batch import Array, dot, order_for, take
from .normal_equations import factorise, gram_diagonal
from .problem import Linearisation, Problem

# Starts far from a minimum need caution; refits start where Gauss-Newton works.
COLD_DAMPING = 1e-2
WARM_DAMPING = 1e-7
CRAWL_STEPS = 25


class Solution(NamedTuple):
    theta: Array
    cost: Array
    converged: Array
    n_iter: Array
    damping: Array


class Search:
    """The unfinished problems of a batch. Call it with floating-point errors ignored."""

    def __init__(self, problem: Problem, start: Array, damping: Array | float) -> None:
        n_problems, n_params = max(problem.n_problems, len(start)), start.shape[1]
        self.order = order_for(n_problems, n_params)
        self.problem = problem
        # From one start, problems that differ only in their targets share a Jacobian.
        shared = len(problem.inputs) == 1 and (problem.weights is None or len(problem.weights) == 1)
        if not shared:
            start = self._spread(start, n_problems)
        first = problem.linearise(start)
        self.point = Linearisation(*(self._spread(part, n_problems) for part in first))
        self.cost = problem.cost(self.point.theta, self.point.rss)
        self.damping = np.full(n_problems, damping)
        self.growth = np.full(n_problems, 4.0)
        self.scale = self._damping_scale()

    def propose(self) -> tuple[Array, Array]:
        """The next step, and the gain in cost that it predicts."""
        point, penalty = self.point, self.problem.penalty
        slope = point.gradient - penalty * point.theta
        ridge = self.damping[:, None] * self.scale
        step = factorise(point.system, ridge + penalty).solve(slope)
        return step, dot(step, slope + ridge * step)

    def attempt(self, step: Array, gain: Array, reuse_system: bool = False) -> Array:
        """Take each step that lowers its cost, and return the ratios to ``gain``."""
        system = self.point.system if reuse_system else None
        trial = self.problem.linearise(self.point.theta + step, self.cost, system)
        cost = self.problem.cost(trial.theta, trial.rss)
        ratio = (self.cost - cost) / gain
        accepted = (cost < self.cost) & np.isfinite(dot(trial.gradient, trial.gradient))
        if not accepted.all():
            rejected = np.flatnonzero(~accepted)
            for new, old in zip((*trial, cost), (*self.point, self.cost)):
                new[rejected] = old[rejected]
        self.point, self.cost = trial, cost
        centred = 2 * ratio - 1
        shrink = np.maximum(0.2, 1 - centred * centred * centred)
        scaled = self.damping * np.where(accepted, shrink, self.growth)
        # A poor step shows how much curvature was missing along it: add that at once.
        missing = np.minimum(1 - ratio, 1) * gain / dot(step, self.scale * step)
        missing = np.where(ratio < 0.5, missing, 0)
        self.damping = np.fmax(np.maximum(scaled, 1e-17), np.where(missing < 1e30, missing, 0))
        self.growth = np.where(accepted, 4.0, 2 * self.growth)
        if not self.problem.model.standardised:
            # Never shrinking keeps a parameter from running off where it has no effect.
            self.scale = np.maximum(self.scale, self._damping_scale())
        return np.where(accepted, ratio, 0)

    def keep(self, index: Array) -> None:
        self.order = order_for(len(index), self.point.theta.shape[1])
        self.problem = self.problem.select(index, self.order)
        self.point = Linearisation(*(take(part, index, self.order) for part in self.point))
        self.scale = take(self.scale, index, self.order)
        self.cost, self.damping = self.cost[index], self.damping[index]
        self.growth = self.growth[index]

    def switch_to(self, problem: Problem) -> None:
        """Carry on with the same data, under another penalty or precision."""
        self.problem = problem
        self.cost = self.problem.cost(self.point.theta, self.point.rss)

    def _spread(self, array: Array, n_problems: int) -> Array:
        spread = np.empty((n_problems, *array.shape[1:]), array.dtype, self.order)
        spread[...] = array
        return spread

    def _damping_scale(self) -> Array:
        model = self.problem.model
        scale = gram_diagonal(self.point.system).astype(float)
        n_nonlinear = model.n_params - model.n_linear
        if model.standardised:
            scale[...] = scale[:, :n_nonlinear].mean(axis=1, keepdims=True)
        scale[:, n_nonlinear:] *= 1e-8
        return scale


@np.errstate(all="ignore")
def solve(
    problem: Problem,
    start: Array,
    *,
    tol: float,
    max_iter: int,
    damping: Array | float = WARM_DAMPING,
    negligible: float = 0.0,
    thrifty: bool = False,
) -> Solution:
    """Minimise each cost until a step would gain less than ``tol`` of it, plus ``negligible``.

    A ``thrifty`` search keeps ``J'J`` over every other step while nearly all steps are
    short and go as predicted. Its solutions then depend, within ``tol``, on the batch.
    """
    search = Search(problem, start, damping)
    n_problems = len(search.cost)
    solution = Solution(
        np.empty_like(search.point.theta),
        np.empty(n_problems),
        np.zeros(n_problems, dtype=bool),
        np.zeros(n_problems, dtype=int),
        np.empty(n_problems),
    )
    active = np.arange(n_problems)
    rounding = _rounding(problem)
    negligible += rounding
    # A small gain means little while the damping is still falling fast.
    patience = np.full(n_problems, 1e-3)
    milestone, ratio = search.cost.copy(), np.zeros(n_problems)
    for iteration in range(max_iter + 1):
        step, gain = search.propose()
        converged = np.abs(gain) <= (tol * search.cost + negligible) * patience
        # If ever shorter steps all fail, the cost is as low as the arithmetic allows.
        stuck = search.growth > 2**12
        converged |= stuck & np.isfinite(gain)
        if iteration % CRAWL_STEPS == 0:
            # A minimum at infinity is never reached, only crept towards; nor is a
            # network's exact fit.
            gained = milestone[active] - search.cost
            converged |= (iteration > CRAWL_STEPS) & (
                gained
                < CRAWL_STEPS * (tol * search.cost + 1e9 * rounding * problem.model.standardised)
            )
            milestone[active] = search.cost
        converged &= np.isfinite(search.cost)
        finished = converged | stuck | (iteration == max_iter)
        if finished.any():
            done, rest = np.flatnonzero(finished), np.flatnonzero(~finished)
            results = (search.point.theta, search.cost, converged, None, search.damping)
            for stored, result in zip(solution, results):
                stored[active[done]] = iteration if result is None else result[done]
            if not len(rest):
                break
            search.keep(rest)
            active, step = active[rest], take(step, rest, search.order)
            gain, ratio = gain[rest], ratio[rest]
        reuse = thrifty and iteration % 2 == 1 and _mostly_steady(gain, search.cost, ratio)
        ratio = search.attempt(step, gain, reuse)
        # A ratio near 2 means a valley much flatter than the linearisation believes.
        patience = np.clip(2 - ratio, 0.02, 1)
        patience[(ratio > 0.75) & (search.damping > WARM_DAMPING)] *= 0.1
    return solution


def _mostly_steady(gain: Array, cost: Array, last_ratio: Array) -> bool:
    return bool(np.mean((gain < 0.03 * cost) & (np.abs(last_ratio - 1) < 0.25)) > 0.9)


def _rounding(problem: Problem) -> float:
    """The cost that rounding alone leaves in an exact fit.

    It goes by a typical row, since a pseudo-observation's weight and target can be huge.
    """
    weights = 1 if problem.weights is None else problem.weights[0].astype(float)
    targets = problem.targets[0].astype(float)
    spread = targets if problem.model.standardised else targets - np.median(targets)
    terms = np.ravel(weights**2 * (1e-28 * targets**2 + 1e-19 * spread**2))
    typical = 3 * (len(terms) - 1) // 4
    return float(len(terms) * np.partition(terms, typical)[typical])
