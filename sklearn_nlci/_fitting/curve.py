"""Fit a user's curve: learn how it may be called, find its minimum, and check it there."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple, cast

import numpy as np

from .._data.sample import Sample
from .._data.scaling import Scaling
from .._models.calls import Anchors, Function, attempt, trials
from .._models.curve import Curve
from .._models.layout import Layout
from .._models.members import Members
from .._models.parameters import Parameters
from .._solver.batch import Array
from .._solver.problem import Problem
from .._solver.workers import Workers
from .._uncertainty.covariance import Covariance
from .._uncertainty.mean_fit import MeanFit, training_problem
from .assemble import assemble
from .curve_checks import broadcasts, check_jacobian, check_start, find_anchors, probe_of
from .curve_descent import Descent
from .curve_guesses import Guesser
from .curve_minimum import SearchReport, find_minimum
from .curve_quality import is_poor
from .curve_search import MIN_STARTS, StartSearch
from .differences import plain_steps, tuned, with_long_steps
from .minimise import converge
from .record import Fit, Recipe

N_OTHER_SOLUTIONS = 32
# A solution this many times larger than the fit and the data owes its cost to rounding.
WILD = 1e8


class Calling(NamedTuple):
    """How a function may be called. See `Curve`."""

    probe: Array
    broadcasts: bool = False
    anchors: Anchors | None = None


@dataclass(frozen=True, kw_only=True)
class CurveRecipe(Recipe):
    user_func: Function
    user_jac: Function | None
    layout: Layout
    p0: Array  # of the free parameters; NaN where there is no start
    n_init: int | None  # None: as many as it takes
    # A fit's own recipe has these too, so a refit to some of its rows keeps their origin.
    calling: Calling | None = None
    report: SearchReport = field(default_factory=SearchReport)
    level_anchors: tuple[Anchors | None, ...] | None = None  # see `ByLevel`

    @cached_property
    def func(self) -> Function:
        return self.layout.arrange(self.user_func, self.level_anchors)

    @property
    def jac(self) -> Function | None:
        return self.layout.arrange_jacobian(self.user_jac)

    @property
    def names(self) -> tuple[str, ...]:
        """Those of the free parameters."""
        return tuple(self.layout.names[j] for j in self.layout.free.tolist())

    @trials()
    def fit(self, sample: Sample, workers: Workers) -> Fit:
        if self.calling is None:
            calling, descent, report = self.examine_and_minimise(sample)
        else:
            calling = self.calling
            descent, report = self._minimise(self.curve_from(calling, self.p0), sample)
        recipe = replace(self, calling=calling, report=report)
        if report.n_starts and not calling.broadcasts:
            # A search for each of ten folds, one call at a time, would be too slow.
            recipe = replace(recipe, p0=descent.params, n_init=1)
        return recipe.completed(sample, descent.members, workers, descent.linearisation)

    def completed(
        self,
        sample: Sample,
        minimum: Members,
        workers: Workers,
        linearisation: tuple[Covariance, Array] | None = None,
    ) -> Fit:
        """The fit, from the minimum under the user's weights."""

        def prepared(members: Members) -> Members:
            parameters = cast(Curve, minimum.model).parameters
            return replace(members, model=self.curve_at(parameters, members.theta, sample))

        def refine(problem: Problem, members: Members) -> Members:
            tol = self.tolerance(sample)
            return prepared(converge(problem, members, tol=tol, max_iter=self.max_iter))

        members, scaling = minimum if linearisation else prepared(minimum), Scaling.identity(sample)
        return assemble(self, sample, scaling, members, refine, workers, known=linearisation)

    def parameters(self, fit: MeanFit) -> Parameters:
        return self.layout.parameters(cast(Curve, fit.model).parameters)

    def start_signs(self, names: Iterable[str]) -> Array:
        starts = dict(zip(self.names, self.p0))
        return np.sign([starts.get(name, np.nan) for name in names])

    def remarks(self) -> dict[str, str]:
        n_starts, replaced_rss, poor = self.report
        remarks = {"Starts": f"{n_starts} tried" if n_starts else ""}
        if replaced_rss is not None:
            remarks["Starts"] += (
                f"; p0 replaced, as it led to a sum of squares of {replaced_rss:.6g}"
            )
        return remarks | {"Fit": "POOR: the start or the function may be at fault" * poor}

    def curve_at(self, parameters: Parameters, theta: Array, sample: Sample) -> Curve:
        """The model for work near a solution. A fit and its saved copy both get theirs here."""
        values = parameters.user_values(theta)[0]
        curve = self.curve_from(cast(Calling, self.calling), values)
        curve, errors = tuned(curve, values, float(sample.Y.std()))
        if parameters.axes is not None:
            curve = with_long_steps(curve, errors)[0]
        return replace(curve, parameters=parameters)

    @trials()
    @np.errstate(all="ignore")
    def other_solutions(self, fit: Fit) -> Array:
        parameters = cast(Curve, fit.model).parameters
        params = parameters.user_values(fit.members.theta)[0]
        search = StartSearch(fit.problem, params)
        search.survey()
        found = search.distinct(N_OTHER_SOLUTIONS)
        size = max(np.abs(values).max() for values in (params, fit.sample.X, fit.sample.Y))
        return parameters.solver_values(found[np.abs(found).max(axis=1) < WILD * size])

    def curve_from(self, calling: Calling, start: Array) -> Curve:
        """With no start, NaN, no parameters count as safe."""
        known = np.where(np.isnan(start), 0, start)
        parameters, steps = Parameters(self.names), plain_steps(known)
        curve = Curve(
            self.func, self.jac, parameters, known, steps, *calling, self.layout.free_bounds
        )
        return curve if np.isnan(start).any() else curve.with_work_limit(start)

    def _minimise(self, curve: Curve, sample: Sample) -> tuple[Descent, SearchReport]:
        penalty, tol = np.zeros((1, len(self.p0))), self.tolerance(sample)
        problem = training_problem(
            curve, sample, Scaling.identity(sample), sample.precision, penalty
        )
        descent, report = find_minimum(
            problem, self.p0, self.n_init, tol=tol, max_iter=self.max_iter
        )
        if report.poor and sample.groups is not None:
            # A group's rows agree without any pattern, so one row from each must show it too.
            rows, weights = sample.groups.one_row_each(), np.sqrt(sample.precision)
            cells = sample.X.T, sample.Y[:, 0], weights, descent.residuals
            report = report._replace(poor=is_poor(*(part[..., rows] for part in cells)))
        return descent, report

    def examine_and_minimise(self, sample: Sample) -> tuple[Calling, Descent, SearchReport]:
        given, probe = sample.X[sample.source_row[sample.source_row >= 0]].T, probe_of(sample.X.T)
        start = self.working_start(sample, given, probe)
        calling = Calling(probe, broadcasts(self.func, start, probe))
        if not calling.broadcasts:
            calling = calling._replace(anchors=find_anchors(self.func, start, given, probe))
        curve = self.curve_from(calling, start)
        if self.jac is not None:
            check_jacobian(tuned(curve, start, float(sample.Y.std()))[0])
        descent, report = self._minimise(curve, sample)

        # A start of zero, or far from the data, can hide what the function does with x.
        noise = float(np.sqrt(descent.rss / sample.n_rows))
        anchors = find_anchors(self.func, descent.params, given, probe, noise)
        in_batch = calling.broadcasts and anchors is None
        if in_batch and report.n_starts:
            in_batch = broadcasts(self.func, descent.params, probe)
        if in_batch != calling.broadcasts or (anchors and not anchors.same_as(calling.anchors)):
            calling = Calling(probe, in_batch, anchors)
            descent, report = self._minimise(self.curve_from(calling, start), sample)
        return calling, descent, report

    def working_start(self, sample: Sample, given: Array, probe: Array) -> Array:
        """Parameters at which the function can be examined: the user's, or else a guess."""
        if not np.isnan(self.p0).any():
            values = attempt(self.func, given, self.p0)
            if values is not None and np.isfinite(values).all():
                return self.p0
            if check_start(self.func, self.p0, given, "p0"):
                return self.p0
        curve = self.curve_from(Calling(probe), np.full(len(self.p0), np.nan))
        guesses, defined = Guesser(sample.X.T, sample.Y[:, 0]).lively(curve, self.p0, MIN_STARTS)
        if defined[0]:
            # The work that it takes sets the search's first limit.
            return min(guesses[defined][: MIN_STARTS // 4], key=curve.work_at)
        start = np.nan_to_num(self.p0, nan=1.0)
        check_start(self.func, start, given, "every start tried, such as this")
        return start
