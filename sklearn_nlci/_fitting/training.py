"""Fit a network's weights and its weight decay together.

Training stops when the residuals stop shrinking, or at a budget that falls with the cost
of a step. The decay is still moving then, so that stop is part of the estimator.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from .._models.members import Members
from .._models.network import Network
from .._solver.batch import BATCH_WORK, Array, blocks
from .._solver.marquardt import COLD_DAMPING, Search
from .._solver.normal_equations import gram_diagonal
from .._solver.problem import Problem, single_precision_suffices
from .._solver.workers import Workers
from .evidence import updated_decay

FIRST_DECAY = 0.05
# The shape of the curve is found on this many rows, and then on eight times as many.
FIRST_ROWS = 2000
WARM_UP_STEPS = 5
SETTLING_STEPS = 4
# A stage ends when the last WINDOW steps have changed the residual sum by under SLOW.
WINDOW, SLOW = 8, 0.1
MAX_STEPS = 120
STAGE_WORK = 2.5e9


@dataclass(frozen=True)
class Trainer:
    network: Network
    max_iter: int
    workers: Workers

    def explore(self, problem: Problem, starts: Array, stretches: Array) -> Members:
        """From random starts to a rough fit, on ever more of the rows.

        ``stretches`` are those of the starts, which the first decay must not undo.
        """
        penalty = np.tile(FIRST_DECAY * (self.network.decay_groups() >= 0), (len(starts), 1))
        self.network.layers(penalty)[0][...] /= np.r_[stretches.max(), stretches][:, None] ** 2
        members = Members(self.network, starts, penalty, 0, True)
        n_rows = FIRST_ROWS
        members = self._run(problem, members, n_rows, first=True)
        while (n_rows := 8 * n_rows) < problem.inputs.shape[2]:
            members = self._run(problem, members, n_rows)
        return members

    def refine(self, problem: Problem, members: Members) -> Members:
        """Carry on with all rows, and end near a minimum for the last decay."""
        members = self._run(problem, members, problem.inputs.shape[2], last=True)
        # Drop only starts that clearly failed: the least residual sum may be an overfit.
        rss = problem.sum_of_squares(members.theta)
        ranked = np.sort(rss)
        good = rss <= min(4 * ranked[:2][-1], 100 * ranked[0]) + 1e-9 * problem.n_cells
        return replace(members, theta=members.theta[good], penalty=members.penalty[good])

    def _run(
        self,
        problem: Problem,
        members: Members,
        n_rows: int,
        first: bool = False,
        last: bool = False,
    ) -> Members:
        problem = replace(problem.thinned(n_rows), penalty=members.penalty)
        budget = int(np.clip(STAGE_WORK / problem.step_work, 40 if first else 3, MAX_STEPS))
        stage = _Stage(
            n_observations=problem.n_cells,
            first=first,
            max_steps=min(budget, self.max_iter),
            settling_steps=last * min(SETTLING_STEPS, budget // 2, self.max_iter),
        )
        tasks = [
            (problem.select(part), members.theta[part])
            for part in blocks(len(members.theta), int(BATCH_WORK // problem.step_work))
        ]
        train = partial(_train, self.network, stage)
        theta, penalty, steps = zip(*self.workers.map(train, tasks, "starts"))
        cut_short = self.max_iter < budget and max(steps) >= self.max_iter
        n_iter = members.n_iter + max(steps)
        return Members(self.network, np.vstack(theta), np.vstack(penalty), n_iter, not cut_short)


@dataclass(frozen=True)
class _Stage:
    n_observations: float
    first: bool
    max_steps: int
    settling_steps: int  # after the decay last changes


@np.errstate(all="ignore")
def _train(
    network: Network, stage: _Stage, task: tuple[Problem, Array]
) -> tuple[Array, Array, int]:
    exact, start = task
    quick = exact.in_single_precision() if exact.is_large else exact
    search = Search(quick, start, COLD_DAMPING) if stage.first else Search(exact, start, 1e-4)
    labels, warm_up = network.decay_groups(), WARM_UP_STEPS * stage.first
    history: list[float] = []
    for step in range(stage.max_steps):
        search.attempt(*search.propose())
        history.append(np.log(search.point.rss + 1e-20).mean())
        if step >= warm_up and (step - warm_up) % 2 == 0:
            decay = updated_decay(
                search.point, search.problem.penalty, labels, network.sizes[0], stage.n_observations
            )
            coarse = exact.is_large and _bears_single_precision(search, decay)
            search.switch_to(replace(quick if coarse else exact, penalty=decay))
        recent = history[-WINDOW - 1 :]
        if len(history) >= WINDOW * (1 + stage.first) and abs(recent[0] - recent[-1]) < SLOW:
            break
    n_steps = len(history)
    for _ in range(stage.settling_steps):
        move, gain = search.propose()
        if (gain < 1e-4 * search.cost).all():
            break
        search.attempt(move, gain)
        n_steps += 1
    return search.point.theta, search.problem.penalty, n_steps


def _bears_single_precision(search: Search, decay: Array) -> bool:
    least = np.min(decay / gram_diagonal(search.point.system), where=decay > 0, initial=1)
    noise = np.sqrt(search.point.rss.min() / search.problem.n_cells)
    return single_precision_suffices(least, noise)
