"""Delta and profile limits for each of many curves.

Each limit's problem holds its own curve's rows, so the walk and the challenge of a single fit's
profile serve them all in one batch.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from .._data.curves import Curves, Padded
from .._fitting.curve_search import FEW, MIN_STARTS, SAME_COST
from .._fitting.many.minimum import Minimum, Plan
from .._fitting.many.noise import Laws, learn_laws
from .._fitting.many.spread import Spread
from .._fitting.record import Fit
from .._models.calls import trials
from .._models.derived import FunctionValues
from .._models.parameters import Parameters
from .._models.quantity import ParameterValues, Quantity
from .._models.user_function import UserFunction
from .._solver.batch import Array, dot, order_for
from .._uncertainty.base import Uncertainty
from .._uncertainty.learned_noise import effective_dof
from .profile.branches import is_regular, linearised_ends, quick_limits
from .profile.challenge import challenge
from .profile.direct import direct_limits
from .profile.jumps import jumps_at, was_stopped
from .profile.limits import is_resolved, without_rounding
from .profile.pinned import Limits, at_wall
from .profile.region import TANGLED, near_one, through_infinity
from .profile.tasks import Task, walk_own_branch
from .profile.walk import FIRST_STEPS
from .steep_bounds import functions_are_steep, near_steep_bound, near_steep_bounds


class Question(NamedTuple):
    """Limits for the user's parameters or, with a ``function``, for that of some of them."""

    method: str
    level: float
    function: UserFunction | None = None
    positions: Array | None = None
    thorough: bool = False  # if not, a curve with an irregular profile is left unanswered


class Answers(NamedTuple):
    limits: Array  # (n_curves, m, 2)
    answered: Array  # the other curves need more care
    noise_std: Array
    noise_varies: Array


class _Cells(NamedTuple):
    """An `Estimate` for each curve. Arrays are ``(n_curves, m)``."""

    quantity: Quantity
    centre: Array
    unit_variance: Array
    scale: Array
    critical: Array


@trials()
def answer(
    plan: Plan, curves: Curves, found: Minimum, question: Question, noise_varies: Array | None
) -> Answers:
    """``noise_varies`` is an earlier answer's, which spares the tests."""
    rows, recipe = curves.padded(np.arange(len(curves))), plan.recipe
    spread = Spread.at(plan.curve, rows, found.params, recipe.absolute_sigma)
    if noise_varies is None:
        noise_varies = np.full(len(rows), recipe.noise == "auto" and not recipe.absolute_sigma)
    laws = learn_laws(spread, rows, noise_varies, curves.sigma is not None)
    suspects = np.r_[laws.apart, np.flatnonzero(~spread.determined & question.thorough)]
    fits = {k: plan.fit_at(curves.sample(k), found.select(k)) for k in suspects.tolist()}
    spread = spread.with_roots_of(fits)
    fits = {k: fit for k, fit in fits.items() if spread.usable[k]}
    noise_std, noise_varies = spread.noise_std(rows), np.zeros(len(rows), dtype=bool)
    noise_std[laws.curves], noise_varies[np.r_[laws.curves, laws.apart]] = laws.noise_std, True
    for k, fit in fits.items():
        noise_std[k], noise_varies[k] = fit.typical_noise()[0], fit.noise.varies
    batch = _Batch(plan, rows, found, spread, laws, fits, question.level)

    parameters = ParameterValues.of(recipe.layout.parameters(Parameters(recipe.names)), plan.curve)
    wanted = of_parameters = batch.cells(parameters)
    if question.function is not None and question.positions is not None:
        errors = np.sqrt(wanted.scale * wanted.unit_variance)[:, question.positions]
        inner, chosen = (
            parameters.select(question.positions),
            np.arange(len(question.function.size)),
        )
        bounds = -np.inf, np.inf
        wanted = batch.cells(
            FunctionValues(inner, found.params, bounds, question.function, errors, chosen[None])
        )
    distances = wanted.critical * np.sqrt(wanted.scale * wanted.unit_variance)
    distances = np.repeat(distances[..., None], 2, axis=2)
    answered = spread.usable
    if question.method == "profile" and question.thorough:
        batch.profile(wanted, of_parameters, distances)
    elif question.method == "profile":
        answered = answered & batch.profile_quickly(wanted, of_parameters, distances)
    else:
        answered = answered & ~batch.near_steep_bound(wanted.quantity)
    limits = without_rounding(wanted.centre[..., None] + distances * [-1, 1], wanted.centre)
    limits = wanted.quantity.confined(limits)
    if question.function is not None:  # one that is flat here may move in steps
        answered = answered & (wanted.unit_variance != 0).all(axis=1)
    return Answers(limits, answered, noise_std, noise_varies)


def _by_newton(task: Task) -> tuple[Array, Array]:
    """Each distance, or NaN if a few steps do not find it; and which ended at a wall."""
    limits = replace(task.limits, max_iter=min(task.limits.max_iter, FIRST_STEPS))
    distance = direct_limits(limits, linearised_ends(limits, task.root, task.guess))
    walled = np.zeros(len(limits), dtype=bool)
    if len(left := np.flatnonzero(np.isnan(distance))):
        rest = limits.select(left), task.root[left], task.guess[left], task.size[left]
        distance[left], ends, _ = quick_limits(*rest, TANGLED)
        walled[left] = at_wall(ends)
    return distance, walled


@dataclass(frozen=True)
class _Batch:
    plan: Plan
    rows: Padded
    found: Minimum
    spread: Spread
    laws: Laws
    fits: dict[int, Fit]  # of the curves that are undetermined, or that the laws leave apart
    level: float

    def cells(self, quantity: Quantity) -> _Cells:
        evaluation, spread = quantity.evaluate(self.found.params), self.spread
        centre = evaluation.values()[:, 0]
        whitened = spread.root.swapaxes(1, 2) @ evaluation.jacobian()[:, :, 0]
        unit_variance = np.einsum("bpm,bpm->bm", whitened, whitened)
        distinct, place = np.unique(spread.dof, return_inverse=True)
        tail, ones = (1 - self.level) / 2, np.ones_like(centre)
        scale, critical = (
            spread.variance[:, None] * ones,
            -stdtrit(distinct, tail)[place, None] * ones,
        )
        curves, variances = self.laws.curves, self.laws.variances(whitened)
        ratio = variances[:, 0] / unit_variance[curves]
        scale[curves] *= np.where(ratio > 0, ratio, 1)
        dof = effective_dof(spread.dof[curves, None, None], variances[:, 1:] / variances[:, :1])
        critical[curves] = -stdtrit(dof[:, 0], tail)
        for k, fit in self.fits.items():
            own = quantity.of_problems(np.array([k]))
            if isinstance(own, FunctionValues):
                own = replace(own, members=fit.members.theta)
            estimate = fit.uncertainty.estimate(own)
            scale[k], critical[k] = estimate.scale[0], -stdtrit(estimate.dof[0], tail)
            unit_variance[k, np.isinf(estimate.unit_variance[0, 0])] = np.inf
        return _Cells(quantity, centre, unit_variance, scale, critical)

    def near_steep_bound(self, quantity: Quantity) -> Array:
        """The curves whose own fits would not trust a linearisation."""
        spread = self.spread
        variances = np.sum(spread.root**2, axis=2)
        variances[self.laws.curves] = self.laws.variances(spread.root.swapaxes(1, 2))[:, 0]
        errors = np.sqrt(variances * spread.variance[:, None])
        problem = self.rows.problem(self.plan.curve)
        flags = near_steep_bounds(problem, self.found.params, errors, spread.rounding)
        for k, fit in self.fits.items():
            flags[k] = near_steep_bound(fit)
        if isinstance(quantity, FunctionValues) and (bounds := problem.model.bounds) is not None:
            flags |= functions_are_steep(quantity, bounds, self.found.params, errors)
        return flags

    def profile_quickly(self, wanted: _Cells, parameters: _Cells, distances: Array) -> Array:
        """`profile` by Newton's method alone, and for which curves that is enough."""
        enough = np.isnan(self.found.rival[:, 0])
        for cells in (wanted,) if wanted is parameters else (parameters, wanted):
            task, places = self._task(cells)
            if not len(places[0]):
                continue
            distance, walled = _by_newton(task)
            if cells is wanted:
                distances[places], regular = distance, is_regular(distance, task.guess) & ~walled
            else:
                regular = near_one((distance / task.guess)[:, None])
            enough[places[0][~regular]] = False
        return enough

    def profile(self, wanted: _Cells, parameters: _Cells, distances: Array) -> None:
        """Replace the ``(n_curves, m, 2)`` linearised distances by the profiles' own."""
        task, places = self._task(parameters)
        if not len(places[0]):
            return
        distance, ends, size, regular = walk_own_branch(False, task)
        ratios = np.ones((*parameters.centre.shape, 2))
        ratios[places] = distance / task.guess
        tangled = ~near_one(ratios.reshape(len(ratios), -1)) | ~np.isnan(self.found.rival[:, 0])
        marks = np.full((2, *ratios.shape, ends.theta.shape[1]), np.nan)
        marks[0][places] = ends.theta
        if len(index := np.flatnonzero(np.isinf(distance))):
            beyond = through_infinity(task.limits.select(index), ends.theta[index])
            marks[1][tuple(part[index] for part in places)] = beyond
        returns = marks[1][places]
        if wanted is not parameters:
            task, places = self._task(wanted)
            if not len(places[0]):
                return
            distance, ends, size, regular = walk_own_branch(False, task)
        for k in np.unique(places[0][stopped := was_stopped(distance, ends)]).tolist():
            inputs, rounding = self.rows.inputs[k], self.spread.rounding[k]
            if jumps_at(self.plan.curve, self.found.params[k], inputs, rounding):
                distance[stopped & (places[0] == k)] = np.inf
        if len(index := np.flatnonzero(np.isfinite(distance) & (tangled[places[0]] | ~regular))):
            curves, owners = np.unique(places[0][index], return_inverse=True)
            marks = marks.swapaxes(0, 1)[curves].reshape(len(curves), -1, marks.shape[-1])
            others = np.concatenate([self._other_solutions(curves), marks], axis=1)
            others[~np.isfinite(others).all(axis=2)] = np.nan
            doubt = task.limits.select(index), distance[index], ends.select(index), size[index]
            distance[index] = challenge(*doubt, others[owners])
        distances[places] = distance
        if wanted is parameters:
            distances[self._returned(task.limits, places, returns, distances)] = np.inf

    def _returned(
        self, limits: Limits, places: tuple[Array, ...], beyond: Array, distances: Array
    ) -> Array:
        """``(n_curves, m)``: parameters whose limits must span both parts of their region.

        Their profiles come back from the other side of infinity, ``beyond``, with the start's sign
        or a positive one, which the estimate lacks. A single fit warns of that instead.
        """
        recipe, columns = self.plan.recipe, places[1]
        values = limits.centre + limits.signs * limits.distances(beyond)
        back = limits.ratios(limits.problem.sum_of_squares(beyond)) < 1
        past_the_other = np.abs(values - limits.centre) > distances[*places[:2], 1 - places[2]]
        back &= past_the_other & (values * limits.centre < 0)
        expected = np.nan_to_num(recipe.start_signs(recipe.layout.names), nan=1)[columns]
        crossed = np.isin(places[0], places[0][back & (expected * values > 0)])
        flags = np.zeros((len(self.rows), len(recipe.layout.names)), dtype=bool)
        flags[places[0][back & crossed], columns[back & crossed]] = True
        return flags

    def _task(self, cells: _Cells) -> tuple[Task, tuple[Array, ...]]:
        """The limits that refits can find, and each one's curve, column and side."""
        spread, threshold = self.spread, cells.scale * cells.critical**2
        cost = dot(spread.residuals, spread.residuals)
        wanted = is_resolved(cells.scale, threshold, cost[:, None], spread.rounding[:, None])
        wanted &= spread.usable[:, None] & np.isfinite(cells.centre) & (cells.unit_variance > 0)
        curves, columns, sides = places = np.nonzero(np.repeat(wanted[..., None], 2, axis=2))
        problem, order = self.rows.problem(spread.curve.for_refits()), order_for(len(curves), 1)
        centre, threshold = cells.centre[curves, columns], threshold[curves, columns]
        limits = Limits(
            problem=problem.select(curves, order),
            theta=self.found.params[curves],
            cost=cost[curves],
            quantity=cells.quantity.of_problems(curves).one_per_problem(columns),
            rows=np.zeros_like(curves),
            signs=2.0 * sides - 1,
            centre=centre,
            threshold=threshold,
            noise=np.zeros(len(curves)),
            enough=np.full(len(curves), np.inf),
            accuracy=Uncertainty.profile_accuracy,
            max_iter=self.plan.recipe.max_iter,
        )
        bounds = cells.quantity.confined(np.tile([-np.inf, np.inf], (*cells.quantity.shape, 1)))
        guess = np.sqrt(threshold * cells.unit_variance[curves, columns])
        size, room = (
            np.where(centre != 0, np.abs(centre), 1),
            np.abs(bounds[0, columns, sides] - centre),
        )
        return Task(limits, spread.root[curves], size, guess, room), places

    def _other_solutions(self, curves: Array) -> Array:
        """``(len(curves), k, p)`` ends of a survey, one for each cost beside the fit's own."""
        searcher, rows = self.plan.searcher, self.rows.select(curves)
        params, cost, _ = searcher.race(rows, searcher.guesses(rows, MIN_STARTS, 0, handful=FEW))
        earlier = np.c_[self.found.rss[curves], cost]
        own = cost[:, :, None]
        gaps: Array = own - earlier[:, None]
        same = np.abs(gaps) <= 100 * SAME_COST * own
        params[np.tril(same).any(axis=2)] = np.nan
        return np.concatenate([self.found.rival[curves, None], params], axis=1)
