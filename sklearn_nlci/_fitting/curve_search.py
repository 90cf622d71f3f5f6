"""Search many starts at once for a curve's least sum of squares.

The parameters that enter linearly are found by probing, and always solved for. Each round
guesses the others many times over, keeps the best of each handful, and descends from those
in one batch, dropping the laggards on the way. After the first round, half the guesses are
variations of the leaders, which finds a sum of components one at a time. The search ends
when rounds stop improving on a leader that several starts have reached.
"""

from dataclasses import replace
from typing import NamedTuple, cast

import numpy as np

from .._models.curve import Curve
from .._models.separable import Separable, linear_parameters
from .._solver.batch import BLOCK, Array, blocks, dot, spread_rows
from .._solver.marquardt import COLD_DAMPING, Solution, solve
from .._solver.problem import Problem
from .curve_guesses import Guesser
from .curve_quality import is_poor, looks_wrong
from .curve_symmetries import (
    NYQUIST_ROUGHNESS,
    mirror_images,
    roughness,
    swings_between_rows,
    tamest,
    unfolded,
    wildness,
)

# Starts in a round, and guesses screened for each.
N_STARTS, MIN_STARTS, HANDFUL = 96, 12, 16
# Python calls that one evaluation of all of a round's starts may take; see `Metered`.
ROUND_WORK = 4000
# A call may take this multiple of the work that the leader takes.
SEARCH_MARGIN = 3
# Each heat's steps, and the share of its starts that goes on to the next.
HEATS = ((8, 1 / 3), (16, 1 / 3), (40, 1.0))
# A survey's handful, and its steps.
FEW, SURVEY_STEPS = 4, 30
N_LEADERS = 6
# A rival's cost differs from the fit's by between these many noise variances.
RIVAL_EXCESS = 0.1, 20.0
# How many mirror images of the best minimum are offered as other solutions.
N_IMAGES = 3
# Points at which a parameter must prove linear.
N_PROBES = 8
# Starts that must reach the leader before it is believed.
N_WITNESSES = 3
# The share of all starts that leaves little room for a better minimum.
CONSENSUS = 0.3
# Rounds without progress after which even a leader that looks wrong is accepted.
PATIENCE = 4
MAX_ROUNDS = 12
# Starts descend on this many rows, and are judged on more.
SEARCH_ROWS, JUDGING_ROWS = 256, 5000
# Costs within this share of each other are those of one minimum, or of its mirror images.
SAME_COST = 1e-5
# A cost counts only if it survives a change of this share in the nonlinear parameters. A
# wave of frequency 1e20 can fit by the luck of its rounding.
NUDGE = 1e-14
# A change of this share moves any curve that has more than a few digits.
SLIGHT = 1e-6
# A leader is far out if one of these factors on a parameter makes it this much smaller, for free.
RETREATS, FAR_OUT = 10 ** np.linspace(-12, 12, 49), 1e3


class Found(NamedTuple):
    """End points in the user's parameters, best first."""

    params: Array
    cost: Array


class StartSearch:
    """A search on one problem. ``hint`` is the user's start, with NaN where there is none."""

    def __init__(self, problem: Problem, hint: Array) -> None:
        self.problem = problem.thinned(JUDGING_ROWS)
        self.curve = cast(Curve, problem.model)
        self.hint = hint
        self.inputs, self.y = self.problem.inputs, self.problem.targets[0, 0]
        weights = self.problem.weights
        self.weights = np.ones_like(self.y) if weights is None else weights[0, 0]
        spread = self.y - self.y.mean()
        self.misfit = self.weights * spread
        # What an exact fit leaves, given how far descents go.
        self.floor = float(np.sum(self.weights**2 * (1e-18 * spread**2 + 1e-28 * self.y**2)))
        self.guesser = Guesser(self.inputs[0], self.y)
        self.found = Found(np.empty((0, len(hint))), np.empty(0))
        self.ends = [np.empty(0)]  # the costs at which descents ended
        self.minima = [np.empty((0, len(hint)))]  # the ends of those that converged
        self.cut_short = False
        self.linear = np.zeros(len(hint), dtype=bool)
        self.round_size = N_STARTS if self.curve.broadcasts else MIN_STARTS
        self._get_acquainted()

    @property
    def n_starts(self) -> int:
        return sum(map(len, self.ends))

    @property
    def has_leader(self) -> bool:
        return bool(len(self.found.cost))

    @property
    def confirmed(self) -> bool:
        """Whether several starts reached the leader, or there is no other minimum."""
        if not self.has_leader or self.cut_short:
            return False
        return bool(self.linear.all() or self._witnesses().sum() >= N_WITNESSES)

    def run(self, *, keep_hint: bool = False) -> None:
        """Go on until the leader is believed. With ``keep_hint``, all start at the hint."""
        idle, self.cut_short = 0, False
        for _ in range(MAX_ROUNDS):
            before = self.found.cost[:1].min(initial=np.inf)
            self.round(self.round_size, keep_hint=keep_hint)
            if not self.has_leader:
                continue
            if self.linear.all():
                return
            if self._is_alias():
                slower = unfolded(self.best()[~self.linear], self.inputs)
                self._record(slower)
                self._race(self._separable(self._search_rows()), slower)
            if self.found.cost[0] <= self.floor:
                return
            improved = self.found.cost[0] < before * (1 - 0.1 / len(self.y))
            idle = 0 if improved else idle + 1
            if self._is_settled(idle):
                return
        self.cut_short = not idle

    def round(self, n_starts: int, *, keep_hint: bool = False) -> None:
        if self.has_leader and not self.curve.broadcasts:
            self._allow_work(self.found.params[0], more=self._leader_is_poor())
        problem = self._separable(self._search_rows())
        if self.linear.all():
            return self.descend_from(np.zeros((1, len(self.hint))))
        guesses = self._fresh(n_starts * HANDFUL)
        if self.has_leader and guesses.shape[1] > 1:
            leaders = self.distinct(N_LEADERS)[:, ~self.linear]
            # The best leader has as many children as the next two.
            ranks = self.guesser.rng.geometric(0.4, n_starts // 2) - 1
            parents = np.repeat(leaders[ranks % len(leaders)], HANDFUL, axis=0)
            guesses[: len(parents)] = self.guesser.varied(parents, guesses[: len(parents)])
        if keep_hint:
            hint = self.hint[~self.linear]
            guesses = np.where(np.isnan(hint), guesses, hint)
            if not np.isnan(hint).any():
                return self._race(problem, hint[None])
        self._race(problem, self._screened(problem, guesses, HANDFUL))

    def survey(self) -> None:
        """Look for every minimum beside the hint: screen lightly, and drop no start."""
        self._record(self.hint[None, ~self.linear])
        if self.linear.all():
            return
        problem = self._separable(self._search_rows())
        starts = self._screened(problem, self._fresh(self.round_size * FEW), FEW)
        if len(starts):
            self._record(self._descended(problem, starts, SURVEY_STEPS).theta)

    def descend_from(self, params: Array) -> None:
        self._race(self._separable(self._search_rows()), params[:, ~self.linear])

    def best(self) -> Array:
        """The tamest of the equally good leaders and their mirror images."""
        if not self.linear.all():
            self._record(mirror_images(self._tamest()[~self.linear]))
        return self._retreated(self._tamest())

    def distinct(self, at_most: int) -> Array:
        """The end point nearest the hint for each of the lowest costs, and a few mirror images."""
        params, cost = self.found
        level = np.cumsum(np.append(0, cost[1:] > cost[:-1] * (1 + 100 * SAME_COST) + self.floor))
        remoteness = wildness(params, self.hint, self.linear)
        order = np.lexsort([remoteness, level])
        nearest = order[np.unique(level[order], return_index=True)[1]]
        least = np.flatnonzero(level == 0)
        images = least[np.unique(remoteness[least].round(1), return_index=True)[1][1:N_IMAGES]]
        return params[np.r_[nearest[:at_most], images]]

    def rivals(self, chosen: Array) -> Array:
        """A few other minima than the ``chosen`` one, if a confidence region could reach them."""
        minima = np.concatenate(self.minima)
        if not len(minima):
            return minima
        judge = self._separable(slice(None))
        params, cost = _assessed(judge, np.vstack([chosen, minima])[:, ~self.linear])
        excess = (cost - cost[0]) / (cost[0] + self.floor) * max(len(self.y) - len(chosen), 1)
        near = np.flatnonzero((np.abs(excess) > RIVAL_EXCESS[0]) & (excess < RIVAL_EXCESS[1]))
        return params[near[np.unique(excess[near].round(1), return_index=True)[1][:N_LEADERS]]]

    def _is_settled(self, idle: int) -> bool:
        """Whether to stop, after ``idle`` rounds without progress."""
        if not idle or not self.confirmed:
            return idle >= PATIENCE
        # Where most starts agree, what is left in the residuals is not for want of starts.
        if self._witnesses().mean() >= CONSENSUS and not self._leader_is_poor():
            return True
        return idle >= PATIENCE or not self._leader_looks_wrong()

    def _get_acquainted(self) -> None:
        """Find the linear parameters, and how large a round the function's speed allows."""
        if not self.curve.broadcasts:
            # No parameters count as tuned, and so as safe.
            known = self.curve.tuned_at
            self.curve = replace(self.curve, work_limit=ROUND_WORK, tuned_at=0 * known)
            self._allow_work(known)
        guesses, defined = self.guesser.lively(self.curve, self.hint, 4 * self.round_size)
        points = guesses[defined][:N_PROBES]
        if not len(points):
            return
        self.linear = linear_parameters(self.curve, points, self.curve.probe[None])
        if not self.curve.broadcasts:
            self.guesser.learn_domain(guesses[:, ~self.linear], defined)
            work = np.median([self.curve.work_at(point) for point in points])
            work += self.curve.probe.shape[1]  # a loop over the rows may make no Python calls
            self.round_size = int(np.clip(ROUND_WORK / work, MIN_STARTS, N_STARTS / 2))

    def _allow_work(self, params: Array, more: bool = False) -> None:
        """Keep from where an integrator crawls, unless nothing else fits."""
        wanted = max(
            self.curve.allowance * SEARCH_MARGIN**more, SEARCH_MARGIN * self.curve.work_at(params)
        )
        limit = min(wanted, cast(Curve, self.problem.model).allowance)
        if limit > self.curve.allowance:
            self.curve = replace(self.curve, work_limit=limit)
            self.guesser.forget_domain()

    def _fresh(self, count: int) -> Array:
        shape = (count, int(np.sum(~self.linear)))
        guesses = self.guesser.fresh(shape, self.misfit, has_linear=bool(self.linear.any()))
        if self.curve.bounds is None:
            return guesses
        return self.guesser.within(guesses, *self.curve.bounds[:, ~self.linear])

    def _screened(self, problem: Problem, guesses: Array, handful: int) -> Array:
        """The best of each handful. The best of all would crowd into one basin."""
        cost = _assessed(problem, guesses).cost
        if not self.curve.broadcasts:
            self.guesser.learn_domain(guesses, np.isfinite(cost))
        winners = np.arange(0, len(cost), handful) + cost.reshape(-1, handful).argmin(axis=1)
        return guesses[winners[np.isfinite(cost[winners])]]

    def _search_rows(self) -> Array:
        """Rows from all over, and those fitted worst, which may hold a narrow feature."""
        if len(self.y) <= SEARCH_ROWS:
            return np.arange(len(self.y))
        worst = np.argsort(-np.abs(self.misfit), kind="stable")[: SEARCH_ROWS // 8]
        return np.union1d(spread_rows(len(self.y), SEARCH_ROWS - len(worst)), worst)

    def _separable(self, rows: Array | slice) -> Problem:
        targets = (self.y * self.weights)[rows]
        spread = np.sum((targets - targets.mean()) ** 2, keepdims=True)
        model = Separable(self.curve, self.linear, targets[None], self.weights[None, rows], spread)
        return model.problem(self.inputs[..., rows])

    def _race(self, problem: Problem, theta: Array) -> None:
        if self.linear.all() or not len(theta):
            self.ends.append(self._record(theta))
            return
        for steps, share in HEATS:
            solution = self._descended(problem, theta, steps)
            theta, (params, cost) = solution.theta, _assessed(problem, solution.theta)
            self.minima.append(params[solution.converged])
            order = np.argsort(cost, kind="stable")
            n_kept = max(int(share * len(theta)), N_WITNESSES + 1)
            self.ends.append(self._record(theta[order[n_kept:]]))
            theta = theta[order[:n_kept]]
        if problem.n_cells < len(self.y):
            theta = self._descended(self._separable(slice(None)), theta, HEATS[0][0]).theta
        self.ends.append(self._record(theta))

    def _descended(self, problem: Problem, theta: Array, steps: int) -> Solution:
        tol = SAME_COST / 100
        return solve(problem, theta, tol=tol, max_iter=steps, damping=COLD_DAMPING)

    def _record(self, theta: Array) -> Array:
        """Add to the end points, and return the new ones' costs on the judging rows."""
        if not len(theta):
            return np.empty(0)
        new = _assessed(self._separable(slice(None)), theta)
        # The curve itself has the last word, in case it is not linear everywhere.
        nudged = new.params * np.where(self.linear, 1, 1 + NUDGE)
        errors = (self.y - self.curve.call(nudged, self.inputs)) * self.weights
        params = np.concatenate([self.found.params, new.params])
        cost = np.concatenate([self.found.cost, dot(errors, errors)])
        order = np.argsort(cost, kind="stable")[: np.isfinite(cost).sum()]
        if len(order) and order[0] >= len(self.found.cost):
            self.misfit = errors[order[0] - len(self.found.cost)]
        self.found = Found(params[order], cost[order])
        return cost[-len(theta) :]

    def _as_good(self, cost: Array, noise_share: float) -> Array:
        """Flags for costs as low as the leader's, within a share of one row's."""
        return cost <= self.found.cost[0] * (1 + SAME_COST + noise_share / len(self.y)) + self.floor

    def _witnesses(self) -> Array:
        """Flags for the descents that reached the leader."""
        return self._as_good(np.concatenate(self.ends), 0.01)

    def _leader_looks_wrong(self) -> bool:
        return looks_wrong(self.inputs[0], self.y, self.weights, self.misfit) or self._is_alias()

    def _leader_is_poor(self) -> bool:
        return is_poor(self.inputs[0], self.y, self.weights, self.misfit) or self._is_alias()

    def _retreated(self, params: Array) -> Array:
        """Come back along a valley that runs to infinity, for as far as that costs nothing.

        Far out, huge terms cancel, and their rounding can even pass for a better fit.
        """
        theta = params[~self.linear]
        if not len(theta) or not self.linear.any():
            return params
        trials = theta * RETREATS[:, None, None] ** np.eye(len(theta))
        found = _assessed(self._separable(slice(None)), trials.reshape(-1, len(theta)))
        size = np.abs(found.params).max(axis=1)
        tamer = size < np.abs(params).max() / FAR_OUT
        # On a staircase of rounding errors, luck can gain as much as the best of many minima.
        luck = 2 * np.log(len(self.y)) * len(self.y) / max(len(self.y) - len(params), 1)
        tamer &= self._as_good(found.cost, luck if self._is_staircase(params) else 0.1)
        if not tamer.any():
            return params
        tamer &= found.cost <= np.median(found.cost[tamer]) * (1 + SAME_COST)
        return found.params[np.where(tamer, size, np.inf).argmin()]

    def _is_staircase(self, params: Array) -> bool:
        """Whether the curve is so coarsely rounded that no slight change of shape can move it."""
        points = np.array([params, params * np.where(self.linear, 1, 1 + SLIGHT)])
        is_height = self.linear[np.abs(params).argmax()]  # a true step is huge in its steepness
        return bool(is_height and np.array_equal(*self.curve.call(points, self.inputs)))

    def _is_alias(self) -> bool:
        """Whether the leader swings between the rows, as the alias of a slower wave does."""
        return bool(roughness(self.curve, self._tamest()[None], self.inputs)[0] > NYQUIST_ROUGHNESS)

    def _tamest(self) -> Array:
        ties = self.found.params[self._as_good(self.found.cost, 0)]
        # Among countless aliases some fit best by luck, so a slow wave need only fit about as well.
        if swings_between_rows(self.curve, ties, self.inputs).all():
            near = self._as_good(self.found.cost, max(4, 2 * np.log(len(self.y))))
            slow = ~swings_between_rows(self.curve, self.found.params[near], self.inputs)
            if slow.any():
                cost = np.where(slow, self.found.cost[near], np.inf)
                ties = self.found.params[near][cost <= cost.min() * (1 + SAME_COST)]
        return tamest(self.curve, ties, self.inputs, self.hint, self.linear)


def _assessed(problem: Problem, theta: Array) -> Found:
    """Whole parameter vectors and their costs, in the order given."""
    model = cast(Separable, problem.model)
    params, cost = np.empty((len(theta), len(model.linear))), np.empty(len(theta))
    for part in blocks(len(theta), BLOCK // (8 * problem.n_cells)):
        projection = model.evaluate(theta[part], problem.inputs)
        params[part], cost[part] = projection.params, dot(projection.errors, projection.errors)
    return Found(params, np.where(np.isnan(cost), np.inf, cost))
