"""Search for the least sum of squares of each of many curves.

The guesses, the projection and the tests are those of a single curve's search. But there each
round is large, since Python and not arithmetic sets its time. Here the curves fill the batch,
so rounds start small, and grow only for the curves that are still in doubt.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple, cast

import numpy as np

from ..._data.curves import Padded
from ..._models.curve import Curve
from ..._models.separable import Separable
from ..._solver.batch import BLOCK, Array, blocks, dot, order_for
from ..._solver.marquardt import COLD_DAMPING, solve
from ..._solver.problem import Problem
from ..curve_guesses import Guesser
from ..curve_quality import is_doubtful
from ..curve_search import (
    CONSENSUS,
    HANDFUL,
    N_STARTS,
    N_WITNESSES,
    NUDGE,
    RIVAL_EXCESS,
    SAME_COST,
)
from ..curve_symmetries import mirror_images, wildness
from .descent import Ends, structure_of

# The starts of each round. A curve that is in doubt after the last is searched by itself.
ROUNDS = (N_WITNESSES, 8, 32, N_STARTS, N_STARTS)
# A small round's guesses cover the space of so many nonlinear parameters, but not of more.
FEW_NONLINEAR = 2
# The steps that all starts get, and the further steps of the best third.
FIRST_HEAT, SECOND_HEAT = 8, 32


class Minima(NamedTuple):
    """``k`` end points for each curve."""

    params: Array  # (batch, k, p)
    cost: Array  # (batch, k)
    converged: Array


@dataclass(frozen=True)
class Searcher:
    curve: Curve
    linear: Array  # (p,) flags, whatever the bounds
    hint: Array  # (p,) NaN where the user gave no start

    def guesses(
        self,
        rows: Padded,
        n_starts: int,
        seed: int,
        *,
        leaders: Array | None = None,
        keep_hint: bool = False,
        handful: int = HANDFUL,
    ) -> Array:
        """``(batch, n_starts, q)`` nonlinear parameters, each the best of a handful."""
        hint = self.hint[~self.linear]
        if not len(hint) or (keep_hint and not np.isnan(hint).any()):
            return np.tile(hint, (len(rows), 1, 1))
        misfit = rows.deviations if leaders is None else self.residuals(rows, leaders)
        guesser = Guesser(rows.inputs, rows.y, rows.n_rows, seed)
        shape = n_starts * handful, len(hint)
        theta = guesser.fresh(shape, misfit, has_linear=bool(self.linear.any()))
        if leaders is not None and len(hint) > 1:
            half = theta[:, : n_starts // 2 * handful]
            half[...] = guesser.varied(leaders[:, None, ~self.linear] + np.zeros_like(half), half)
        if self.curve.bounds is not None:
            theta = guesser.within(theta, *self.curve.bounds[:, ~self.linear])
        if keep_hint:
            theta = np.where(np.isnan(hint), theta, hint)
        best = self.assessed(rows, theta)[1].reshape(len(rows), -1, handful).argmin(axis=2)
        return _picked(theta, best + np.arange(0, shape[0], handful))

    def race(self, rows: Padded, theta: Array) -> Minima:
        """Descend from ``(batch, k, q)`` starts. The first is never dropped."""
        n_curves, count, _ = theta.shape
        owners, problem = np.repeat(np.arange(n_curves), count), self._separable(rows)
        theta = theta.reshape(len(owners), -1)
        converged = np.ones(len(owners), dtype=bool)
        if theta.size:
            theta, cost, converged = _descended(problem, owners, theta, FIRST_HEAT)
            ranks = np.argsort(np.argsort(cost.reshape(n_curves, count), kind="stable"))
            ranks[:, 0] = 0
            kept = (ranks.ravel() <= max(count // 3, N_WITNESSES)) & np.isfinite(cost)
            if len(on := np.flatnonzero(kept & ~converged)):
                theta[on], _, converged[on] = _descended(
                    problem, owners[on], theta[on], SECOND_HEAT
                )
        free = self.assessed(rows, theta.reshape(n_curves, count, -1))[0].reshape(len(owners), -1)
        params, whole = self.curve.confined(free), rows.problem(self.curve)
        if len(on := np.flatnonzero(((params < free) | (params > free)).any(axis=1))):
            params[on], _, converged[on] = _descended(whole, owners[on], params[on], SECOND_HEAT)
        params = params.reshape(n_curves, count, -1)
        return Minima(params, self.costs(rows, params), converged.reshape(n_curves, count))

    def assessed(self, rows: Padded, theta: Array) -> tuple[Array, Array]:
        """Whole parameters, and their costs, for ``(batch, k, q)`` nonlinear ones."""
        problem, count = self._separable(rows), theta.shape[1]
        params, cost = np.empty((len(rows), count, len(self.linear))), np.empty(theta.shape[:2])
        for part, own in _copies(problem, count):
            flat = theta[part].reshape(cost[part].size, -1)
            projection = cast(Separable, own.model).evaluate(flat, own.inputs)
            params[part] = projection.params.reshape(-1, count, len(self.linear))
            cost[part] = dot(projection.errors, projection.errors).reshape(-1, count)
        return params, np.where(np.isnan(cost), np.inf, cost)

    def costs(self, rows: Padded, params: Array) -> Array:
        """The function's own word on ``(batch, k, p)`` parameters. See `NUDGE`."""
        nudged, cost = params * np.where(self.linear, 1, 1 + NUDGE), np.empty(params.shape[:2])
        for part, own in _copies(rows.problem(self.curve), params.shape[1]):
            flat = self.curve.confined(nudged[part].reshape(-1, params.shape[2]))
            cost[part] = own.sum_of_squares(flat).reshape(-1, params.shape[1])
        return np.where(np.isnan(cost), np.inf, cost)

    def residuals(self, rows: Padded, params: Array) -> Array:
        return np.nan_to_num((rows.y - self.curve.call(params, rows.inputs)) * rows.weights)

    def tamest(self, rows: Padded, params: Array, cost: Array) -> tuple[Array, Array]:
        """Of each curve's equally good points, the one nearest to the hint; and its cost."""
        ties = cost <= (cost.min(axis=1) * (1 + SAME_COST) + rows.rounding)[:, None]
        remoteness = np.nan_to_num(wildness(params, self.hint, self.linear), nan=1e300)
        best = np.where(ties, remoteness, np.inf).argmin(axis=1)[:, None]
        return _picked(params, best)[:, 0], _picked(cost, best)[:, 0]

    def unmirrored(self, rows: Padded, params: Array) -> Array:
        """The tamest of each of ``(batch, p)`` minima and its mirror images."""
        if self.linear.all():
            return params
        images = self.assessed(rows, mirror_images(params[:, ~self.linear]))[0]
        images = np.concatenate([params[:, None], self.curve.confined(images)], axis=1)
        return self.tamest(rows, images, self.costs(rows, images))[0]

    def _separable(self, rows: Padded) -> Problem:
        model = Separable(
            self.curve, self.linear, rows.y * rows.weights, rows.weights, rows.variation
        )
        return model.problem(rows.inputs, rows.rounding, rows.n_rows)


class Standings:
    """What the rounds have found for each curve."""

    def __init__(self, searcher: Searcher, rows: Padded) -> None:
        self.searcher, self.rows = searcher, rows
        self.leader = np.full((len(rows), len(searcher.hint)), np.nan)
        self.rival = self.leader.copy()  # the best other minimum
        self.cost, self.rival_cost = np.full((2, len(rows)), np.inf)
        self.n_starts, self.n_witnesses = np.zeros((2, len(rows)), dtype=int)
        self.settled = np.zeros(len(rows), dtype=bool)

    def run(self, own: Ends | None, n_init: int | None) -> Minima:
        """Search, and return where the curves' ``own`` end points lead if they are not clean."""
        searcher, rows = self.searcher, self.rows
        ends = own or Ends.none(len(rows), len(searcher.hint))
        continued = Minima(ends.params.copy(), ends.rss.copy(), ends.converged.copy())
        sizes = ROUNDS if n_init is None else [p.stop - p.start for p in blocks(n_init, N_STARTS)]
        # The smallest round could not clear these, so their own descent stands in for it.
        late = ends.clean & (n_init is None)
        if len(index := np.flatnonzero(late)):
            self._enter(
                index, rows.select(index), Minima(*(part[index, None] for part in continued))
            )
        for turn, size in enumerate(sizes):
            going = np.flatnonzero(~self.settled if turn else ~late)
            for index in (going[part] for part in blocks(len(going), BLOCK // (HANDFUL * size))):
                rows, leaders = self.rows.select(index), self.leader[index] if turn else None
                joined = own is not None and not turn
                theta = searcher.guesses(rows, max(size - joined, 1), turn, leaders=leaders)
                if joined:
                    theta = np.hstack([ends.params[index][:, None, ~searcher.linear], theta])
                found = searcher.race(rows, theta)
                if joined:
                    for stored, new in zip(continued, found):
                        stored[index] = new[:, 0]
                idle = self._enter(index, rows, found) & bool(turn)
                if n_init is None:
                    self.settled[index] = self._is_settled(index, rows, idle, size)
        self.settled |= n_init is not None
        return continued

    def try_other_signs(self, index: Array) -> None:
        """An asymmetric curve has a second branch, where a shape's sign is reversed."""
        theta = self.leader[index][:, None, ~self.searcher.linear]
        if theta.size:
            rows, signs = self.rows.select(index), 1 - 2 * np.eye(theta.shape[2])
            self._enter(index, rows, self.searcher.race(rows, theta * signs))

    def rivals_of(self, rss: Array) -> Array:
        """For each curve, another minimum than the one of this cost that a region could reach."""
        points = np.stack([self.leader, self.rival], axis=1)
        excess = self._excess(np.c_[self.cost, self.rival_cost], rss, self.rows)
        near = (np.abs(excess) > RIVAL_EXCESS[0]) & (excess < RIVAL_EXCESS[1])
        chosen = _picked(points, near.argmax(axis=1)[:, None])[:, 0]
        return np.where(near.any(axis=1, keepdims=True), chosen, np.nan)

    def _enter(self, index: Array, rows: Padded, found: Minima) -> Array:
        """Add a round's end points, and say where it made no progress."""
        before = self.cost[index]
        params = np.concatenate(
            [self.leader[index, None], self.rival[index, None], found.params], 1
        )
        cost = np.c_[before, self.rival_cost[index], found.cost]
        self.leader[index], least = self.searcher.tamest(rows, params, cost)
        as_good = least * (1 + SAME_COST + 0.01 / rows.n_rows) + rows.rounding
        self.n_witnesses[index] *= before <= as_good
        self.n_witnesses[index] += np.sum(found.cost <= as_good[:, None], axis=1)
        self.n_starts[index] += found.cost.shape[1]
        self.cost[index] = least

        cost[:, 2:][~found.converged] = np.inf
        cost[~(self._excess(cost, least, rows) > RIVAL_EXCESS[0])] = np.inf
        second = cost.argmin(axis=1)[:, None]
        self.rival[index], self.rival_cost[index] = _picked(params, second)[:, 0], cost.min(axis=1)
        return least >= before * (1 - 0.1 / rows.n_rows)

    def _is_settled(self, index: Array, rows: Padded, idle: Array, size: int) -> Array:
        """The worse a leader looks, the more starts must have reached it."""
        cost, n_witnesses = self.cost[index], self.n_witnesses[index]
        if self.searcher.linear.all():
            return np.isfinite(cost)
        residuals = self.searcher.residuals(rows, self.leader[index])
        figures = cost, rows.variation, rows.n_rows, structure_of(rows, residuals)
        # The first round proves so little that a hint of misfit outweighs it.
        doubtful = is_doubtful(*figures, trusted=size != ROUNDS[0])
        confirmed = n_witnesses >= N_WITNESSES
        if np.count_nonzero(~self.searcher.linear) > FEW_NONLINEAR:
            # Most starts can agree on a wrong sum of components, so a doubt is never overruled.
            settled = ~doubtful & confirmed & (size > ROUNDS[1])
        else:
            consensus = idle & (n_witnesses >= CONSENSUS * self.n_starts[index])
            settled = confirmed & (~doubtful | consensus)
            settled |= idle & (size == N_STARTS) & (confirmed | ~doubtful)
        return (settled | (cost <= rows.rounding)) & np.isfinite(cost)

    def _excess(self, cost: Array, least: Array, rows: Padded) -> Array:
        """``(batch, k)`` costs above the least, in noise variances."""
        dof = np.maximum(rows.n_rows - len(self.searcher.hint), 1)
        return (cost - least[:, None]) * (dof / (least + rows.rounding))[:, None]


def _descended(
    problem: Problem, owners: Array, theta: Array, steps: int
) -> tuple[Array, Array, Array]:
    """The end points, costs and verdicts of starts that each belong to one of the problems."""
    if isinstance(problem.model, Curve):
        problem = replace(problem, model=problem.model.for_refits())
    ends = []
    for part in blocks(len(owners), BLOCK // problem.n_cells):
        own = problem.select(owners[part], order_for(*theta[part].shape))
        ends.append(
            solve(own, theta[part], tol=SAME_COST / 100, max_iter=steps, damping=COLD_DAMPING)
        )
    theta, cost, converged, *_ = map(np.concatenate, zip(*ends))
    return theta, np.where(np.isnan(cost), np.inf, cost), converged


def _copies(problem: Problem, count: int) -> Iterator[tuple[slice, Problem]]:
    """Blocks of problems that suit the cache, with each problem ``count`` times over."""
    for part in blocks(problem.n_problems, BLOCK // (16 * count * problem.n_cells)):
        owners = np.repeat(np.arange(part.start, part.stop), count)
        yield part, problem.select(owners, order_for(len(owners), 1))


def _picked(table: Array, places: Array) -> Array:
    """From each curve's ``k`` entries, those at ``(batch, j)`` places."""
    return table[np.arange(len(table))[:, None], places]
