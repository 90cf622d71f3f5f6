"""Find the least sum of squares of each of many curves, by the rules of a single fit.

A descent from the user's start stands if it is sound, and otherwise unless a search clearly
beats it. What the batch cannot settle is left open, for the single fit's whole care.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple, cast

import numpy as np

from ..._data.curves import Curves, Padded
from ..._data.sample import Sample
from ..._data.scaling import Scaling
from ..._models.calls import trials
from ..._models.curve import Curve
from ..._models.separable import linear_parameters
from ..._models.stacked import Stacked
from ..._solver.batch import BLOCK, Array, blocks
from ..._solver.workers import SERIAL
from ..._uncertainty.mean_fit import training_problem
from ..curve import Calling, CurveRecipe
from ..curve_checks import broadcasts, check_jacobian, find_anchors, probe_of
from ..curve_descent import at_minimum, off_plateau
from ..curve_guesses import Guesser
from ..curve_minimum import SearchReport, beats, stays_near
from ..curve_quality import LOOSE_SHARE, POOR, is_doubtful, is_poor
from ..curve_search import HANDFUL, MIN_STARTS, N_PROBES, N_WITNESSES, SAME_COST, SEARCH_ROWS
from ..curve_symmetries import may_be_alias, with_signs_of
from ..differences import tuned
from ..record import TOL_OBSERVATIONS, Fit
from .descent import Ends, descend, descend_quickly
from .search import ROUNDS, Searcher, Standings


class Minimum(NamedTuple):
    """Each curve's solution, and how it was found."""

    params: Array  # (n_curves, p) the free ones; NaN if the batch did not settle the curve
    rss: Array
    n_iter: Array
    n_starts: Array
    replaced_rss: Array  # NaN if the user's start was kept
    rival: Array  # (n_curves, p) another minimum of nearly the same cost, or NaN

    @classmethod
    def none(cls, n_curves: int, n_params: int) -> Minimum:
        params, rival = np.full((2, n_curves, n_params), np.nan)
        rss, replaced_rss = np.full((2, n_curves), np.nan)
        n_iter, n_starts = np.zeros((2, n_curves), dtype=int)
        return cls(params, rss, n_iter, n_starts, replaced_rss, rival)

    def select(self, index: Array | int) -> Minimum:
        return Minimum(*(part[index] for part in self))

    def store(self, index: Array, found: Minimum) -> None:
        for part, new in zip(self, found):
            part[index] = new


@trials()
def working_start(recipe: CurveRecipe, sample: Sample) -> Array:
    """It raises if the function fails at this curve's rows."""
    return recipe.working_start(sample, sample.X[sample.source_row].T, probe_of(sample.X.T))


def with_usable_start(recipe: CurveRecipe, sample: Sample) -> CurveRecipe:
    """One start cannot suit every curve. A curve at whose rows it fails does without."""
    if not np.isnan(recipe.p0).any():
        try:
            working_start(recipe, sample)
        except ValueError:
            return replace(recipe, p0=np.full(len(recipe.p0), np.nan))
    return recipe


@dataclass(frozen=True)
class Plan:
    """The settings of the fits, for a function that takes many curves in one call."""

    recipe: CurveRecipe
    searcher: Searcher
    stacked: Stacked

    @classmethod
    @trials()
    def of(cls, recipe: CurveRecipe, sample: Sample) -> Plan | None:
        """Try the function on one curve's rows. None, if each curve needs calls of its own."""
        given, probe = sample.X[sample.source_row].T, probe_of(sample.X.T)
        own = with_usable_start(recipe, sample)
        start = working_start(own, sample)
        if not broadcasts(recipe.func, start, probe):
            find_anchors(recipe.func, start, given, probe)  # it refuses what no curve could use
            return None
        curve = recipe.curve_from(Calling(probe, True), start)
        if recipe.jac is not None:
            check_jacobian(tuned(curve, start, float(sample.Y.std()))[0])
        guesser = Guesser(sample.X.T, sample.Y[:, 0])
        guesses, defined = guesser.lively(curve, own.p0, 4 * MIN_STARTS)
        points = guesses[defined][:N_PROBES] if defined.any() else start[None]
        # A start of zero, or far from the data, can hide what the function does with x.
        if find_anchors(recipe.func, points[0], given, probe) or not broadcasts(
            recipe.func, points[0], probe
        ):
            return None
        linear = linear_parameters(replace(curve, bounds=None), points, probe[None])
        curve = recipe.curve_from(Calling(probe, True), np.nan_to_num(recipe.p0))
        curve = replace(curve, jac=None)
        stacked = Stacked.checked(curve, linear, points, probe)
        curve = replace(curve, stacked=tuple(np.flatnonzero(stacked.linear).tolist()))
        return cls(recipe, Searcher(curve, linear, recipe.p0), stacked)

    @property
    def curve(self) -> Curve:
        return self.searcher.curve

    @trials()
    def minimise(self, curves: Curves) -> Minimum:
        hint, n_init = self.recipe.p0, self.recipe.n_init
        own, sound = Ends.none(len(curves), len(hint)), np.zeros(len(curves), dtype=bool)
        if not np.isnan(hint).all():
            rows = curves.padded(np.arange(len(curves)), either_way=not np.isnan(hint).any())
            sound = self._is_sound(rows, own := self._descended(rows))
        found = Minimum.none(len(curves), len(hint))
        found.params[sound], found.rss[:], found.n_iter[:] = own.params[sound], own.rss, own.n_iter
        # A single fit searches a long curve on some of its rows, and then is as fast.
        if n_init != 1 and len(index := np.flatnonzero(~sound & (curves.n_rows <= SEARCH_ROWS))):
            found.store(index, self._searched(curves.padded(index), own.select(index)))
        return found

    @trials()
    def fit_at(self, sample: Sample, found: Minimum) -> Fit:
        """One curve's whole fit, at the solution that the batch gave it."""
        replaced = None if np.isnan(found.replaced_rss) else float(found.replaced_rss)
        calling = Calling(probe_of(sample.X.T), True)
        report = SearchReport(int(found.n_starts), replaced)
        recipe = replace(self.recipe, calling=calling, report=report)
        curve, penalty = recipe.curve_from(calling, found.params), np.zeros((1, len(found.params)))
        problem = training_problem(
            curve, sample, Scaling.identity(sample), sample.precision, penalty
        )
        tol = recipe.tolerance(sample)
        members, linearisation = at_minimum(problem, found.params, int(found.n_iter), tol=tol)
        if not np.isnan(found.rival[0]):
            rivals = cast(Curve, members.model).parameters.solver_values(found.rival[None])
            members = replace(members, rivals=rivals)
        return recipe.completed(sample, members, SERIAL, linearisation)

    def _tolerance(self, rows: Padded) -> Array:
        return self.recipe.tol * np.minimum(1, TOL_OBSERVATIONS / rows.n_rows)

    def _starts(self, rows: Padded) -> Array:
        if not np.isnan(self.recipe.p0).any():
            return self.recipe.p0
        searcher, starts = self.searcher, []
        for part in blocks(len(rows), BLOCK // (HANDFUL * ROUNDS[1])):
            own = rows.select(np.arange(part.start, part.stop))
            found = searcher.race(own, searcher.guesses(own, ROUNDS[1], 0, keep_hint=True))
            starts.append(
                searcher.unmirrored(own, searcher.tamest(own, found.params, found.cost)[0])
            )
        return np.vstack(starts)

    def _descended(self, rows: Padded) -> Ends:
        start, tol = self._starts(rows), self._tolerance(rows)
        ends = descend_quickly(self.stacked, rows, start, tol, self.recipe.max_iter)
        if self.recipe.n_init is None:
            ends.params[...] = with_signs_of(self.recipe.p0, ends.params, rows.problem(self.curve))
        return ends

    def _is_sound(self, rows: Padded, ends: Ends) -> Array:
        if self.recipe.n_init == 1:
            return ends.clean & ~self._is_poor(rows, ends, np.zeros(len(rows), dtype=bool))
        if self.recipe.n_init:
            return np.zeros(len(rows), dtype=bool)
        # Linear parameters make no minima, so a close fit need not owe them to the start.
        linear = self.searcher.linear & (ends.rss < LOOSE_SHARE * rows.variation)[:, None]
        trusted = stays_near(np.where(linear, self.recipe.p0, ends.params), self.recipe.p0)
        return ends.clean & ~is_doubtful(
            ends.rss, rows.variation, rows.n_rows, ends.structure, trusted
        )

    def _searched(self, rows: Padded, own: Ends) -> Minimum:
        standings, hinted = Standings(self.searcher, rows), not np.isnan(self.recipe.p0).all()
        start, rss, replaced = own.params.copy(), own.rss.copy(), np.ones(len(rows), dtype=bool)
        continued = standings.run(own if hinted else None, self.recipe.n_init)
        if hinted:
            moved = ~own.clean & (continued.cost <= rss)
            start[moved], rss[moved] = continued.params[moved], continued.cost[moved]
            replaced = beats(standings.cost, rss, rows.n_rows, start.shape[1])
            # A start has no claim if it led to no clean minimum, or to one that explains nothing.
            invisible = is_doubtful(rss, rows.variation, rows.n_rows, 0.0, True)
            replaced |= (~own.clean | invisible) & (standings.cost < rss * (1 - 10 * SAME_COST))
        if len(index := np.flatnonzero(replaced)):
            standings.try_other_signs(index)
            start[index] = self.searcher.unmirrored(rows.select(index), standings.leader[index])
        settled = standings.settled
        if len(index := np.flatnonzero((replaced | ~own.clean) & settled)):
            part = rows.select(index)
            ends = descend(
                self.stacked, part, start[index], self._tolerance(part), self.recipe.max_iter
            )
            ends.params[...] = with_signs_of(self.recipe.p0, ends.params, part.problem(self.curve))
            own.store(index, ends._replace(n_iter=ends.n_iter + own.n_iter[index]))
            settled[index] = ends.converged & ~may_be_alias(self.curve, ends.params, part.inputs)
        loose = np.flatnonzero(settled & ~own.determined)
        for index in (loose[part] for part in blocks(len(loose), SEARCH_ROWS)):
            problem = rows.select(index).problem(self.curve)
            own.params[index] = off_plateau(problem, own.params[index], own.rss[index])
        settled &= ~self._is_poor(rows, own, standings.n_witnesses >= N_WITNESSES)
        return Minimum(
            np.where(settled[:, None], own.params, np.nan),
            own.rss,
            own.n_iter,
            standings.n_starts,
            np.where(replaced & hinted, rss, np.nan),
            standings.rivals_of(own.rss),
        )

    def _is_poor(self, rows: Padded, ends: Ends, confirmed: Array) -> Array:
        poor = ends.converged & (ends.rss > POOR[1] * rows.variation)
        if len(index := np.flatnonzero(poor)):
            residuals = self.searcher.residuals(rows.select(index), ends.params[index])
            for k, errors in zip(index, residuals):
                tables = rows.inputs[k], rows.y[k], rows.weights[k], errors
                own = (table[..., : rows.n_rows[k]] for table in tables)
                poor[k] = is_poor(*own, confirmed=confirmed[k])
        return poor
