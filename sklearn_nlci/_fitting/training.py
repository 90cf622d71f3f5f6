"""Fit a network's weights and its weight decay together.

Training stops when the residuals stop shrinking, or at a budget that falls with the cost
of a step. The decay is still moving then, so that stop is part of the estimator.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import cast

import numpy as np

from .._data.lazy_inputs import MANY_ROWS
from .._data.neighbours import MAX_ROWS
from .._models.members import Members
from .._models.network import Network
from .._solver.batch import BATCH_WORK, Array, blocks
from .._solver.marquardt import COLD_DAMPING, Search
from .._solver.normal_equations import gram_diagonal
from .._solver.problem import Problem, single_precision_suffices
from .._solver.workers import Workers
from .evidence import independent_inputs, leanings, prior_scales, updated_decay
from .structure import N_NEIGHBOURS, SUSPECT, structure_scores

# The decay until the evidence is heard, for so many steps: random weights tell it nothing.
FIRST_DECAY, WARM_UP_STEPS = 0.05, 5
# The shape of the curve is found on this many rows, and then on so many times more in turn.
FIRST_ROWS, ROW_GROWTH = 2000, 8
# A stage ends when the last WINDOW steps have changed the residual sum by under SLOW.
WINDOW, SLOW = 8, 0.1
# Or it ends after this many multiply-adds, within these limits on its steps. The first stage
# needs more, as it starts from random weights.
STAGE_WORK = 2.5e9
FEWEST_STEPS, FEWEST_FIRST_STEPS, MAX_STEPS = 3, 40, 120
# Later stages start near a minimum, but for other rows or weights.
RESUMED_DAMPING = 1e-4
# After the last change of decay, so many steps lead to its minimum, or to within this share.
SETTLING_STEPS, SETTLED = 4, 1e-4
# A start has failed if its residual sum is so many times the second least, or the least. The
# least alone is no standard, since it may be an overfit.
FAILED_BY_SECOND, FAILED_BY_FIRST = 4, 100
# Priors alone put a residual sum this share behind the least. Further behind, a start has also
# failed if its residuals show structure that the leader's do not.
BEHIND = 0.15
# Mean squares below this are exact fits, and are not told apart.
EXACT = 1e-9


@dataclass(frozen=True)
class Trainer:
    network: Network
    max_iter: int
    workers: Workers
    stretches: Array  # (n_inputs,) by how much units are expected to be steep along each
    design_effect: float = 1.0  # how many rows say as much as one independent row
    unlucky_squares: float = 0.0  # added to the residuals' own
    stiffness: float = 1.0  # the most that multiplies the first decay of the inputs' weights

    def explore(self, problem: Problem, starts: Array) -> Members:
        """From random starts to a rough fit, on ever more of the rows."""
        leaning = leanings(len(starts))
        scales = prior_scales(self.network, leaning, self.stretches)
        penalty = FIRST_DECAY * (self.network.decay_groups >= 0) / scales**2
        # The sharpest member is not held back, so that it finds what the others would smooth away.
        of_inputs = self.network.decay_groups < self.network.sizes[0]
        penalty *= self.stiffness ** np.outer(np.sqrt((1 - leaning) / 2), of_inputs)
        starts = starts * np.minimum(prior_scales(self.network, leaning, self.stretches**0), 1)
        members = Members(problem.model, starts, penalty, 0, True, leanings=leaning)
        n_rows = FIRST_ROWS
        members = self._run(problem, members, n_rows, first=True)
        while (n_rows := ROW_GROWTH * n_rows) < problem.inputs.shape[2]:
            members = self._run(problem, members, n_rows)
        return replace(members, model=self.network)

    def refine(self, problem: Problem, members: Members) -> Members:
        """Carry on with all rows, and end near a minimum for the last decay."""
        members = self._run(problem, members, problem.inputs.shape[2], last=True)
        return members.subset(_successes(problem, members))

    def _run(
        self,
        problem: Problem,
        members: Members,
        n_rows: int,
        first: bool = False,
        last: bool = False,
    ) -> Members:
        n_cells, problem = problem.n_cells, problem.thinned(n_rows)
        problem = replace(problem, penalty=members.penalty)
        # Thinning leaves each row fewer others to depend on.
        design_effect = 1 + (self.design_effect - 1) * problem.n_cells / n_cells
        fewest = FEWEST_FIRST_STEPS if first else FEWEST_STEPS
        budget = int(np.clip(STAGE_WORK / problem.step_work, fewest, MAX_STEPS))
        stage = _Stage(
            n_independent=independent_inputs(problem.thinned(MANY_ROWS).inputs[0]),
            n_observations=problem.n_cells / design_effect,
            unlucky_squares=self.unlucky_squares,
            stretches=self.stretches,
            first=first,
            max_steps=min(budget, self.max_iter),
            settling_steps=last * min(SETTLING_STEPS, budget // 2, self.max_iter),
        )
        tasks = [
            (problem.select(part), members.subset(part))
            for part in blocks(len(members.theta), int(BATCH_WORK // problem.step_work))
        ]
        train = partial(_train, stage)
        theta, penalty, steps = zip(*self.workers.for_large_arrays().map(train, tasks, "starts"))
        cut_short = self.max_iter < budget and max(steps) >= self.max_iter
        n_iter = members.n_iter + max(steps)
        return replace(
            members,
            theta=np.vstack(theta),
            penalty=np.vstack(penalty),
            n_iter=n_iter,
            converged=not cut_short,
        )


def _successes(problem: Problem, members: Members) -> Array:
    """Which members to average: not those that failed, or missed a part that another found."""
    rss = np.hstack([problem.sum_of_squares(theta[None]) for theta in members.theta])
    ranked = np.sort(rss)
    failed = min(FAILED_BY_SECOND * ranked[:2][-1], FAILED_BY_FIRST * ranked[0])
    good = rss <= failed + EXACT * problem.n_cells
    behind = rss > ranked[0] * (1 + BEHIND) + EXACT * problem.n_cells
    if (good & behind).any() and problem.inputs.shape[2] > N_NEIGHBOURS + 1:
        rows = problem.thinned(MAX_ROWS)
        residuals = rows.targets - members.values(rows.inputs)
        residuals *= 1 if rows.weights is None else rows.weights
        scores = structure_scores(rows.inputs[0], residuals.reshape(-1, residuals.shape[2]))
        scores = scores.reshape(len(rss), -1).max(axis=1)
        good &= ~behind | (scores < SUSPECT + 2 * scores[rss.argmin()])
    return good


@dataclass(frozen=True)
class _Stage:
    n_observations: float
    n_independent: float  # inputs
    unlucky_squares: float
    stretches: Array
    first: bool
    max_steps: int
    settling_steps: int  # after the decay last changes


@np.errstate(all="ignore")
def _train(stage: _Stage, task: tuple[Problem, Members]) -> tuple[Array, Array, int]:
    exact, members = task
    network, start = cast(Network, members.model), members.theta
    quick = exact.in_single_precision() if exact.is_large else exact
    search = (
        Search(quick, start, COLD_DAMPING) if stage.first else Search(exact, start, RESUMED_DAMPING)
    )
    warm_up = WARM_UP_STEPS * stage.first
    leaning = cast(Array, members.leanings)
    scales = prior_scales(network, leaning, stage.stretches)
    history: list[float] = []
    for step in range(stage.max_steps):
        search.attempt(*search.propose())
        history.append(np.log(search.point.rss + 1e-20).mean())
        # An update costs as much as a step, and the weights need two to follow it.
        if step >= warm_up and (step - warm_up) % 2 == 0:
            decay = updated_decay(
                search.point,
                search.point.rss + stage.unlucky_squares,
                search.problem.penalty,
                network,
                stage.n_observations,
                stage.n_independent,
                leaning,
                scales,
            )
            coarse = exact.is_large and _bears_single_precision(search, decay)
            search.switch_to(replace(quick if coarse else exact, penalty=decay))
        recent = history[-WINDOW - 1 :]
        if len(history) >= WINDOW * (1 + stage.first) and abs(recent[0] - recent[-1]) < SLOW:
            break
    n_steps = len(history)
    for _ in range(stage.settling_steps):
        move, gain = search.propose()
        if (gain < SETTLED * search.cost).all():
            break
        search.attempt(move, gain)
        n_steps += 1
    return search.point.theta, search.problem.penalty, n_steps


def _bears_single_precision(search: Search, decay: Array) -> bool:
    least = np.min(decay / gram_diagonal(search.point.system), where=decay > 0, initial=1)
    noise = np.sqrt(search.point.rss.min() / search.problem.n_cells)
    return single_precision_suffices(least, noise)
