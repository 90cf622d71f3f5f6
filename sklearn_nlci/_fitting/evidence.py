"""Weight decay chosen by MacKay's evidence, while the weights are being fitted.

Each group of weights has a prior variance ``tau``, and the decay ``s^2 / tau``. MacKay's
update is ``tau = |theta|^2 / gamma``, where ``gamma`` counts the group's weights that the
data determine. The constants here were chosen by factorial experiments on simulated and
real data, as one rule for all; ``docs/mathematics.rst`` gives the reasons.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from .._models.network import Network
from .._solver.batch import Array, blocks
from .._solver.marquardt import COLD_DAMPING, Search
from .._solver.normal_equations import factorise, gram_diagonal
from .._solver.parallel import Workers
from .._solver.problem import Problem, single_precision_suffices
from .minimise import BATCH_WORK
from .record import Members
from .tuning import K


@dataclass(frozen=True)
class Trainer:
    """Fits the weights and the decay of a network's members together."""

    network: Network
    counts: Array
    max_iter: int
    workers: Workers

    def explore(self, problem: Problem, starts: Array) -> Members:
        """From random starts to a rough fit, on ever more of the rows."""
        penalty = np.tile(
            K["lam0"] * (self.network.decay_groups() >= 0), (len(starts), 1)
        )
        members = Members(self.network, starts, penalty, 0, True)
        stride = -(-len(self.counts) // K["rows"])
        members = self._run(problem, members, stride, K["warm"], K["minit"], 0)
        while stride > 8:
            stride //= 8
            members = self._run(problem, members, stride, 0, K["minit2"], 0)
        return members

    def refine(self, problem: Problem, members: Members) -> Members:
        """Carry on with all rows, and end at a minimum for the last decay."""
        return self._run(problem, members, 1, 0, K["minit2"], K["fin"])

    def _run(
        self,
        problem: Problem,
        members: Members,
        stride: int,
        warm_up: int,
        min_steps: int,
        settle: int,
    ) -> Members:
        problem = replace(
            problem.thinned(stride) if stride > 1 else problem, penalty=members.penalty
        )
        affordable = int(
            np.clip(K["budget"] / 4 / problem.step_work, 3 + 8 * warm_up, K["maxit"])
        )
        schedule = _Schedule(
            n_observations=self.counts[::stride].sum() * self.network.n_outputs,
            warm_up=warm_up,
            min_steps=min_steps,
            max_steps=min(affordable, self.max_iter),
            settle=min(settle, affordable // 2, self.max_iter),
        )
        tasks = [
            (problem.select(part), members.theta[part])
            for part in blocks(len(members.theta), int(BATCH_WORK // problem.step_work))
        ]
        train = partial(_train, self.network, schedule)
        theta, penalty, steps = zip(*self.workers.map(train, tasks, "starts"))
        cut_short = self.max_iter < affordable and max(steps) >= self.max_iter
        return Members(
            self.network,
            np.vstack(theta),
            np.vstack(penalty),
            members.n_iter + max(steps),
            not cut_short,
        )


@dataclass(frozen=True)
class _Schedule:
    n_observations: float
    warm_up: int  # steps before the decay first changes
    min_steps: int
    max_steps: int
    settle: int  # steps after it last changes


@np.errstate(all="ignore")
def _train(
    network: Network, schedule: _Schedule, task: tuple[Problem, Array]
) -> tuple[Array, Array, int]:
    labels = network.decay_groups()
    membership = (labels[:, None] == np.arange(labels.max() + 1)).astype(float)
    problem, start = task
    single = problem.in_single_precision()
    search = Search(
        single if schedule.warm_up and problem.step_work > 2e6 else problem,
        start,
        COLD_DAMPING if schedule.warm_up else K.get("damp", 1e-4),
    )
    history: list[float] = []
    while len(history) < schedule.max_steps:
        search.attempt(*search.propose())
        history.append(np.log(search.point.rss + 1e-20).mean())
        if (
            len(history) > schedule.warm_up
            and (len(history) - schedule.warm_up - 1) % K["every"] == 0
        ):
            decay = _updated_decay(
                search, membership, network.sizes[0], schedule.n_observations
            )
            search.switch_to(
                replace(single if _is_coarse(search, decay) else problem, penalty=decay)
            )
        progress = abs(history[-K["win"] - 1 :][0] - history[-1])
        if len(history) >= schedule.min_steps and progress < K["slow"]:
            break
    n_steps = len(history)
    for _ in range(schedule.settle):
        step, gain = search.propose()
        if (gain < 1e-4 * search.cost).all():
            break
        search.attempt(step, gain)
        n_steps += 1
    return search.point.theta, search.problem.penalty, n_steps


def _is_coarse(search: Search, decay: Array) -> bool:
    """Whether the next steps are large enough to gain from single precision, and bear it."""
    if search.problem.step_work < 2e6:
        return False
    least = np.min(
        decay / gram_diagonal(search.point.system), where=decay > 0, initial=1
    )
    return single_precision_suffices(
        least, np.sqrt(search.point.rss.min() / search.problem.n_cells)
    )


def _updated_decay(search: Search, membership: Array, d: int, n: float) -> Array:
    penalty, point = search.problem.penalty, search.point
    determined = np.clip(
        1 - penalty * factorise(point.system, penalty).inverse_diagonal(), 0, 1
    )
    spare = np.maximum(n - (1 + K["gpow"]) * determined.sum(axis=1), 0.1 * n)
    variance = np.maximum(point.rss / spare, 1e-12)[:, None]
    counts, squares = determined @ membership, point.theta**2 @ membership
    counts[:, -1] += K["ka"] * counts[:, :-1].sum(axis=1)
    pooled = (squares[:, :d].sum(axis=1) + K["aw"] * K["tw"] / d) / (
        counts[:, :d].sum(axis=1) + K["aw"]
    )
    prior = (squares + K["av"] * K["tv"]) / (counts + K["av"])
    prior[:, :d] = (
        (squares[:, :d] + K["a"] * pooled[:, None]) / (counts[:, :d] + K["a"]) / K["kw"]
    )
    prior[:, d] /= K["kb"]
    updated = np.clip(
        (variance / prior) @ membership.T, penalty / K["cap"], penalty * K["cap"]
    )
    return np.where(np.isfinite(updated), updated, penalty)
