"""Levenberg-Marquardt on a batch of problems, retiring each as it finishes.

With ``b = J'e - L theta``, a step solves ``(J'J + L + mu D) step = b``. The damping
``mu`` follows the ratio of the gain in ``F`` to the gain that the linearisation
predicted. ``D`` is nearly zero for linear parameters, which each trial point solves for exactly.

A search that goes on for long is in a curved valley, where straight steps must be tiny. Each is
then bent by a second step from its end, to the same purpose as a geodesic acceleration.

References
----------
Nielsen, H. B. (1999). Damping parameter in Marquardt's method. Report IMM-REP-1999-05.
Golub, G. H. and Pereyra, V. (1973). SIAM Journal on Numerical Analysis, 10, 413-432.
"""

from typing import NamedTuple

import numpy as np

from .batch import Array, dot, order_for, take
from .bounds import bounded_step
from .normal_equations import factorise, gram_diagonal
from .problem import Linearisation, Problem
from .second_order import Expansion
from .stopping import CRAWL_STEPS, StoppingRules

# Starts far from a minimum need caution; refits start where Gauss-Newton works.
COLD_DAMPING = 1e-2
WARM_DAMPING = 1e-7
# Bounds that keep the damping a positive, finite number.
MIN_DAMPING, MAX_DAMPING = 1e-17, 1e30
# The most by which one good step lowers the damping.
FASTEST_FALL = 0.2
# Linear parameters need only enough damping to keep the system definite.
LINEAR_DAMPING = 1e-8
# The step back to a valley's floor has this many times the damping, so that it goes no further on.
RETURN_DAMPING = 30.0


class Solution(NamedTuple):
    theta: Array
    cost: Array
    converged: Array
    n_iter: Array
    damping: Array


class Search:
    """The unfinished problems of a batch. Call it with floating-point errors ignored."""

    def __init__(
        self, problem: Problem, start: Array, damping: Array | float, system: Array | None = None
    ) -> None:
        n_problems, n_params = max(problem.n_problems, len(start)), start.shape[1]
        self.order = order_for(n_problems, n_params)
        self.problem = problem
        # From one start, problems that differ only in their targets share a Jacobian.
        if not problem.differs_only_in_targets:
            start = self._spread(start, n_problems)
        known = None if system is None else system.astype(problem.targets.dtype, copy=False)
        first = problem.linearise(problem.model.confined(start), system=known)
        self.point = Linearisation(*(self._spread(part, n_problems) for part in first))
        self.cost = problem.cost(self.point.theta, self.point.rss)
        self.damping = np.full(n_problems, damping)
        self.n_failures = np.zeros(n_problems, dtype=int)  # in a row
        self.scale = self._damping_scale()
        if (sizes := problem.model.natural_sizes(first.theta)) is not None:
            # Else a parameter with almost no effect would take huge steps, and block the others.
            self.scale = np.fmax(self.scale, self.cost[:, None] / sizes**2, order=self.order)

    def propose(self) -> tuple[Array, Array]:
        """The next step, and the gain in cost that it predicts."""
        return self._step_from(self.point, self.damping)

    def attempt(
        self, step: Array, gain: Array, reuse_system: bool = False, bend: bool = False
    ) -> Array:
        """Take each step that lowers its cost, and return the ratios to ``gain``.

        With ``bend``, each is followed by one that goes back down to the floor of its valley.
        """
        system = self.point.system if reuse_system else None
        theta = self.problem.model.confined(self.point.theta + step)
        # A narrow valley is followed under slight damping. Heavy damping has other causes.
        if bend and (narrow := self.damping < COLD_DAMPING).any():
            middle = self.problem.linearise(theta, self.cost + np.inf)
            back = self._step_from(middle, RETURN_DAMPING * self.damping)[0]
            theta = self.problem.model.confined(
                middle.theta + np.nan_to_num(back) * narrow[:, None]
            )
        trial = self.problem.linearise(theta, self.cost, system)
        cost = self.problem.cost(trial.theta, trial.rss)
        ratio = (self.cost - cost) / gain
        accepted = (cost < self.cost) & np.isfinite(dot(trial.gradient, trial.gradient))
        if not accepted.all():
            rejected = np.flatnonzero(~accepted)
            for new, old in zip((*trial, cost), (*self.point, self.cost)):
                new[rejected] = old[rejected]
        self.point, self.cost = trial, cost
        self._adapt_damping(step, gain, ratio, accepted)
        self.n_failures = np.where(accepted, 0, self.n_failures + 1)
        if not self.problem.model.standardised:
            # Never shrinking keeps a parameter from running off where it has no effect.
            self.scale = np.maximum(self.scale, self._damping_scale())
        return np.where(accepted, ratio, 0)

    def end_with(self, step: Array, index: Array) -> None:
        """Take some problems' steps if they lower the cost, and leave their derivatives behind."""
        problem = self.problem.select(index)
        theta = problem.model.confined(self.point.theta[index] + step[index])
        trial = problem.linearise(theta, ceiling=np.zeros(len(index)))
        cost = problem.cost(trial.theta, trial.rss)
        lower = cost < self.cost[index]
        self.point.theta[index[lower]], self.cost[index[lower]] = trial.theta[lower], cost[lower]

    def keep(self, index: Array) -> None:
        self.order = order_for(len(index), self.point.theta.shape[1])
        self.problem = self.problem.select(index, self.order)
        self.point = Linearisation(*(take(part, index, self.order) for part in self.point))
        self.scale = take(self.scale, index, self.order)
        self.cost, self.damping = self.cost[index], self.damping[index]
        self.n_failures = self.n_failures[index]

    def switch_to(self, problem: Problem) -> None:
        """Carry on with the same data, under another penalty or precision."""
        self.problem = problem
        self.cost = self.problem.cost(self.point.theta, self.point.rss)

    def _step_from(self, point: Linearisation, damping: Array) -> tuple[Array, Array]:
        penalty = self.problem.penalty
        slope = point.gradient - penalty * point.theta
        ridge = damping[:, None] * self.scale
        if (bounds := self.problem.model.bounds) is not None:
            return bounded_step(point.system, ridge + penalty, slope, point.theta, bounds)
        step = factorise(point.system, ridge + penalty).solve(slope)
        return step, dot(step, slope + ridge * step)

    def _adapt_damping(self, step: Array, gain: Array, ratio: Array, accepted: Array) -> None:
        """Nielsen's rule: fall smoothly with the ratio, and rise ever faster on failure."""
        centred = 2 * ratio - 1
        fall = np.maximum(FASTEST_FALL, 1 - centred * centred * centred)
        scaled = self.damping * np.where(accepted, fall, np.ldexp(4.0, self.n_failures))
        # A poor step shows how much curvature was missing along it: add that at once.
        missing = np.minimum(1 - ratio, 1) * gain / dot(step, self.scale * step)
        missing = np.where((ratio < 0.5) & (missing < MAX_DAMPING), missing, 0)
        self.damping = np.fmax(np.maximum(scaled, MIN_DAMPING), missing)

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
        scale[:, n_nonlinear:] *= LINEAR_DAMPING
        return scale


@np.errstate(all="ignore")
def solve(
    problem: Problem,
    start: Array,
    *,
    tol: Array | float,
    max_iter: int,
    damping: Array | float = WARM_DAMPING,
    negligible: float = 0.0,
    rough: float = 0.0,
    reuse_gram: bool = False,
    ends: Linearisation | None = None,
    expansion: Expansion | None = None,
    system: Array | None = None,
) -> Solution:
    """Minimise each cost until a step would gain less than ``tol`` of it, plus ``negligible``.

    A ``rough`` search may leave about that share of its gain. ``system`` is ``J'J`` at the start.
    With ``reuse_gram`` the search keeps ``J'J`` over every other step while nearly all steps are
    short and go as predicted. Its solutions then depend, within ``tol``, on the batch.
    ``ends`` is filled with each problem's last linearisation. An ``expansion`` about the start
    gives the first step.
    """
    search = Search(problem, start, damping, system)
    n_problems = len(search.cost)
    solution = Solution(
        np.empty_like(search.point.theta),
        np.empty(n_problems),
        np.zeros(n_problems, dtype=bool),
        np.zeros(n_problems, dtype=int),
        np.empty(n_problems),
    )
    active = np.arange(n_problems)
    rules = StoppingRules(problem, search.cost, tol, negligible, rough)
    ratio = np.zeros(n_problems)
    for iteration in range(max_iter + 1):
        if expansion is None or iteration:
            step, gain = search.propose()
        else:
            step, gain = expansion.step(problem.targets)
        converged, stuck = rules.judge(iteration, search.cost, gain, search.n_failures)
        if rough and len(
            last := np.flatnonzero(rules.is_last(search.cost, gain, search.n_failures))
        ):
            search.end_with(step, last)
            converged[last] = True
        finished = converged | stuck | (iteration == max_iter)
        if finished.any():
            done, rest = np.flatnonzero(finished), np.flatnonzero(~finished)
            results = (search.point.theta, search.cost, converged, None, search.damping)
            for stored, result in zip(solution, results):
                stored[active[done]] = iteration if result is None else result[done]
            for stored, result in zip(ends or (), search.point):
                stored[active[done]] = result[done]
            if not len(rest):
                break
            search.keep(rest)
            rules.keep(rest)
            active, step = active[rest], take(step, rest, search.order)
            gain, ratio = gain[rest], ratio[rest]
        reuse = reuse_gram and iteration % 2 == 1 and _mostly_steady(gain, search.cost, ratio)
        bend = iteration >= CRAWL_STEPS and not problem.penalty.any()
        ratio = search.attempt(step, gain, reuse and not bend, bend)
        rules.observe(ratio, search.damping > WARM_DAMPING)
    return solution


def _mostly_steady(gain: Array, cost: Array, last_ratio: Array) -> bool:
    """Whether nine in ten problems gain under 3% a step, within a quarter of the forecast."""
    return bool(np.mean((gain < 0.03 * cost) & (np.abs(last_ratio - 1) < 0.25)) > 0.9)
