"""Find a curve's least sum of squares: from the user's start if it will do, or by a search."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from .._solver.batch import Array
from .._solver.problem import Problem
from .curve_descent import Descent, descend, weights_of
from .curve_quality import CLEAR_STRUCTURE, Many, is_poor, looks_wrong
from .curve_search import N_LEADERS, N_STARTS, StartSearch
from .curve_symmetries import with_signs_of
from .structure import leftover_structure

# A descent that takes longer than this has stalled, and the search takes over.
STALLED_STEPS = 100
# A start was a good one if each estimate is within this factor of it.
NEAR = 4.0


class SearchReport(NamedTuple):
    n_starts: int = 0  # none, if the descent from the user's start was enough
    replaced_rss: float | None = None  # where that descent ended, if it was not kept
    poor: bool = False


def find_minimum(
    problem: Problem, hint: Array, n_init: int | None, *, tol: float, max_iter: int
) -> tuple[Descent, SearchReport]:
    """``hint`` is NaN where the user gave no start, and ``n_init`` is None for "auto"."""
    run = partial(descend, problem, tol=tol, max_iter=max_iter)
    search, own = None, None
    if not np.isnan(hint).any():
        own = run(hint) if n_init == 1 else run(hint, max_iter=min(max_iter, STALLED_STEPS))
    elif not np.isnan(hint).all():
        search = StartSearch(problem, hint)
        search.run(keep_hint=True)
        own = run(search.best()) if search.has_leader else None
    if own and n_init is None:
        signed = with_signs_of(hint, own.params[None], problem)[0]
        own = run(signed) if (signed * own.params < 0).any() else own
    if own and n_init is None and _is_sound(own, hint, problem):
        return own, SearchReport(search.n_starts if search else 0)
    if own and (n_init == 1 or own.members.n_iter >= max_iter):
        return own, SearchReport(poor=_is_poor(own, problem, confirmed=False))

    search = search or StartSearch(problem, hint)
    if own:
        search.descend_from(np.array([np.where(np.isnan(hint), own.params, hint), own.params]))
    if n_init is None:
        _seed_without_bounds(search, problem, hint)
        search.run()
    else:
        for first in range(search.n_starts, n_init, N_STARTS):
            search.round(min(N_STARTS, n_init - first))
    best, replaced = _chosen(run(search.best()) if search.has_leader else None, own, run)
    # A linear function has no other minimum, so its start is never at fault.
    poor = _is_poor(best, problem, search.confirmed) and not search.linear.all()
    if n_init is None and not search.confirmed:
        poor |= leftover_structure(problem.inputs[0], best.residuals) > CLEAR_STRUCTURE
    rivals = best.curve.parameters.solver_values(search.rivals(best.params))
    best = best._replace(members=replace(best.members, rivals=rivals if len(rivals) else None))
    return best, SearchReport(search.n_starts, replaced, poor)


def _seed_without_bounds(search: StartSearch, problem: Problem, hint: Array) -> None:
    """Bounds forbid solving for linear parameters, which finds narrow minima far more surely."""
    if problem.model.bounds is None:
        return
    free = StartSearch(replace(problem, model=replace(search.curve, bounds=None)), hint)
    if (free.linear != search.linear).any():
        free.run()
        if free.has_leader:
            search.descend_from(np.vstack([free.best(), free.distinct(N_LEADERS)]))


def _chosen(
    found: Descent | None, own: Descent | None, run: Callable[[Array], Descent]
) -> tuple[Descent, float | None]:
    """The solution to keep, and the sum of squares of the user's own if that is replaced."""
    if own is None:
        if found is None:
            raise ValueError(
                "func is not finite at every row for any of the starts that were tried. Give a "
                "p0 at which it is, and check the rows of x against its domain."
            )
        return found, None
    if found and beats(found.rss, own.rss, len(own.residuals), len(own.params)):
        return found, own.rss
    if not own.members.converged:
        # With no sign changed, the search has most likely just reached the valley's end first.
        if found and found.rss <= own.rss and (found.params * own.params >= 0).all():
            return found, None
        first, own = own.members.n_iter, run(own.params)
        own = own._replace(members=replace(own.members, n_iter=first + own.members.n_iter))
    if found and not own.members.converged and found.rss <= own.rss:
        return found, own.rss
    return own, None


def _is_poor(descent: Descent, problem: Problem, confirmed: bool) -> bool:
    y, weights = problem.targets[0, 0], weights_of(problem)
    return is_poor(problem.inputs[0], y, weights, descent.residuals, confirmed=confirmed)


def stays_near(params: Array, hint: Array) -> Array:
    """Whether the start was a good one, for each of ``(..., p)`` estimates."""
    ratios = params / hint
    return np.asarray((((ratios > 1 / NEAR) & (ratios < NEAR)) | ~np.isfinite(ratios)).all(axis=-1))


def _is_sound(descent: Descent, hint: Array, problem: Problem) -> bool:
    stayed = bool(stays_near(descent.params, hint))
    y, weights = problem.targets[0, 0], weights_of(problem)
    return (
        descent.members.converged
        and descent.determined
        and not looks_wrong(problem.inputs[0], y, weights, descent.residuals, trusted=stayed)
    )


def beats(found: Many, own: Many, n_rows: Many, n_params: int) -> Array:
    """Whether the gain is more than the best of many minima could owe to the noise."""
    variance = found / np.maximum(n_rows - n_params, 1)
    return own - found > np.maximum(4, 2 * np.log(n_rows)) * variance
