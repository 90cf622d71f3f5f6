"""Take each of many curves from its own start to the nearest minimum.

A quick pass takes one-sided differences, with steps in proportion to the parameters. A curve
that does not end cleanly goes on in legs, as a single fit does, with steps tuned to it.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..._data.curves import Padded
from ..._models.curve import Curve
from ..._models.stacked import Stacked
from ..._solver.batch import Array, diagonal, dot, order_for
from ..._solver.bounds import bounded_step
from ..._solver.marquardt import COLD_DAMPING, solve
from ..._solver.normal_equations import factorise
from ..._solver.problem import Linearisation, Problem
from ..curve_descent import LEG, MAX_CONDITION, RUN_OFF
from ..curve_minimum import STALLED_STEPS
from ..curve_quality import serial_structure
from ..differences import plain_steps, tuned_steps
from ..structure import leftover_structure

# A step suits if its effect is above the first share of the responses' size, and below
# the second of their spread unless it is linear. Its difference then has four digits or more.
LEAST_EFFECT, MOST_EFFECT = 1e-12, 1e-4
# The share of `tol` at which a descent takes its last step; and that if it may be running off.
FINE, COARSE = 0.01, 0.1


class Ends(NamedTuple):
    """Where each curve's descent ended."""

    params: Array
    rss: Array
    n_iter: Array
    converged: Array
    determined: Array  # whether the derivatives are accurate, and far from collinear
    structure: Array  # left in the residuals: a standard normal score, or less

    @classmethod
    def none(cls, n_curves: int, n_params: int) -> Ends:
        params, zeros = np.full((n_curves, n_params), np.nan), np.zeros(n_curves)
        return cls(params, zeros + np.inf, zeros.astype(int), zeros > 0, zeros > 0, zeros)

    @property
    def clean(self) -> Array:
        return self.converged & self.determined

    def select(self, index: Array) -> Ends:
        return Ends(*(part[index] for part in self))

    def store(self, index: Array, ends: Ends) -> None:
        for part, new in zip(self, ends):
            part[index] = new


def descend_quickly(model: Stacked, rows: Padded, start: Array, tol: Array, max_iter: int) -> Ends:
    """From ``(p,)`` or ``(batch, p)`` starts."""
    start = np.atleast_2d(start)
    model = replace(model, sizes=np.where(start == 0, 1, np.abs(start)))
    ends, sizes = _leg(rows.problem(model), rows, start, tol * FINE, min(max_iter, LEG))
    effects = sizes * model.steps_at(ends.params) ** 2
    suits = (effects > LEAST_EFFECT**2 * rows.energy[:, None]).all(axis=1)
    suits &= (model.linear | (effects < MOST_EFFECT**2 * rows.variation[:, None])).all(axis=1)
    return ends._replace(determined=ends.determined & suits)


def descend(stacked: Stacked, rows: Padded, start: Array, tol: Array, max_iter: int) -> Ends:
    """From ``(batch, p)`` starts that are at or near their minima."""
    ends = descend_quickly(stacked, rows, start, tol, min(max_iter, LEG // 5))
    going = np.flatnonzero(~ends.clean & np.isfinite(ends.rss))
    for done in range(0, min(max_iter, STALLED_STEPS), LEG):
        if not len(going):
            break
        part, last = rows.select(going), ends.select(going)
        model, errors = tuned_to_each(stacked.curve, part, last.params)
        # A minimum at infinity is only crept towards, and far along the way no digits are left.
        leg_tol = tol[going] * np.where(last.determined, FINE, COARSE)
        leg = _leg(part.problem(model), part, last.params, leg_tol, min(max_iter - done, LEG))[0]
        determined = leg.determined & (errors < 1).all(axis=1)
        converged = leg.converged | (leg.n_iter == LEG) & (
            last.rss - leg.rss < RUN_OFF * tol[going] * leg.rss
        )
        n_iter = last.n_iter + leg.n_iter
        ends.store(going, leg._replace(n_iter=n_iter, converged=converged, determined=determined))
        going = going[~converged | (determined & ~last.determined)]
    return ends


def tuned_to_each(curve: Curve, rows: Padded, params: Array) -> tuple[Curve, Array]:
    """The function with each curve's own steps, and the derivatives' relative errors."""

    def around(index: Array, steps: Array) -> Array:
        part = rows if len(index) == len(rows) else rows.select(index)
        centre, moved = curve.call_around(params[index], np.array([steps, -steps]), part.inputs)
        above, below = zip(*moved)
        values = np.array([own.T for own in (centre, *above, *below)]).transpose(2, 0, 1)
        return values * (part.weights > 0)[:, None]

    steps, errors = tuned_steps(around, params, plain_steps(params), np.sqrt(rows.variation))
    return replace(curve, tuned_at=params, steps=steps), errors


def structure_of(rows: Padded, residuals: Array) -> Array:
    if rows.inputs.shape[1] == 1:
        return serial_structure(residuals, rows.n_rows)
    each = zip(rows.inputs, np.nan_to_num(residuals), rows.n_rows)
    return np.array([leftover_structure(inputs[:, :n], own[:n]) for inputs, own, n in each])


def _leg(
    problem: Problem, rows: Padded, start: Array, tol: Array, max_iter: int
) -> tuple[Ends, Array]:
    """The ends, and the diagonal of ``J'J`` there."""
    shape = len(rows), start.shape[1]
    order = order_for(*shape)
    point = Linearisation(
        np.empty(shape, order=order),
        np.empty(len(rows)),
        np.empty(shape, order=order),
        np.empty((*shape, shape[1]), order=order),
    )
    solution = solve(problem, start, tol=tol, max_iter=max_iter, damping=COLD_DAMPING, ends=point)
    factor, sizes = factorise(point.system, np.zeros((1, shape[1]))), diagonal(point.system)
    determined = dot(factor.inverse_diagonal(), sizes) < MAX_CONDITION**2
    # The residuals are needed anyway, so they may as well be those of one more step.
    if (bounds := problem.model.bounds) is None:
        step = factor.solve(point.gradient)
    else:
        step = bounded_step(point.system, 0 * sizes, point.gradient, point.theta, bounds)[0]
    step[~(determined & solution.converged)] = 0
    params = problem.model.confined(point.theta + step)
    if isinstance(problem.model, Stacked):  # which would work out differences too
        problem = replace(problem, model=problem.model.curve)
    residuals = problem.residuals(params)[:, 0]
    rss = dot(residuals, residuals)
    if len(worse := np.flatnonzero(~(rss <= point.rss * (1 + 1e-12)))):
        params[worse], rss[worse] = point.theta[worse], point.rss[worse]
        own = problem.select(worse)
        residuals[worse, : own.n_cells] = own.residuals(params[worse])[:, 0]
    # Where a curve is astronomically far from the data, steps fail for lack of digits.
    converged = solution.converged & (rss <= 1e6 * rows.energy + 1e-300)
    structure = structure_of(rows, residuals)
    rss[np.isnan(rss)] = np.inf
    return Ends(params, rss, solution.n_iter, converged, determined, structure), sizes
