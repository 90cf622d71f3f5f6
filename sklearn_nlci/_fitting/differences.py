"""Choose finite-difference steps by their effect on the curve.

A step in proportion to its parameter fails when that is zero, tiny, or a large offset.
Instead each step balances rounding, ``noise / |first difference|``, against truncation,
``(|second difference| / |first difference|)^2``.
"""

from dataclasses import replace

import numpy as np

from .._models.curve import Curve
from .._solver.batch import Array
from .._solver.problem import Problem
from .curve_checks import PROBE_ROWS

EPSILON = np.finfo(float).eps


@np.errstate(all="ignore")
def with_tuned_steps(curve: Curve, theta: Array, problem: Problem) -> Curve:
    """The curve with steps that suit the parameters ``theta``, of shape ``(1, p)``."""
    rows = problem.thinned(PROBE_ROWS)
    centre = curve.call(theta, rows.inputs)
    size = np.linalg.norm(centre)
    spread = np.linalg.norm(rows.targets - rows.targets.mean()) or size or 1.0
    steps = np.where(theta[0] == 0, 1e-6, 1e-6 * np.abs(theta[0]))
    steps = np.maximum(steps, 1e-30)
    best, least_error = steps.copy(), np.full(len(steps), np.inf)
    for _ in range(12):
        values = curve.call(
            np.vstack([theta + np.diag(steps), theta - np.diag(steps)]), rows.inputs
        )
        above, below = np.split(values, 2)
        # At the edge of the domain, mirror the side that exists.
        above = np.where(np.isfinite(above), above, 2 * centre - below)
        one_sided = ~np.isfinite(values).reshape(2, len(steps), -1).all(axis=(0, 2))
        below = np.where(np.isfinite(below), below, 2 * centre - above)
        first = np.linalg.norm(above - below, axis=1) / 2
        second = np.linalg.norm(above + below - 2 * centre, axis=1)
        # Terms that cancel leave more rounding than the size of their sum suggests.
        terms = np.nansum(np.abs(theta[0]) * first / steps)
        noise = EPSILON * (size + terms + 1e-6 * spread)
        rounding = noise / first
        truncation = np.maximum(second / first, 1e-3 * first / spread) ** 2
        truncation = np.where(one_sided, first / spread, truncation)
        error = rounding + truncation
        better = error < least_error
        best[better], least_error[better] = steps[better], error[better]
        factor = np.where(first == 0, 1e3, np.nan_to_num(np.cbrt(rounding / truncation)))
        factor = np.where(
            second < 8 * noise, np.maximum(factor, np.minimum(1e3, 1e-6 * spread / first)), factor
        )
        factor = np.clip(factor, 1e-3, 1e3)
        if ((factor > 0.3) & (factor < 3)).all():
            break
        steps = steps * factor
    usable = least_error < 1e-2
    best = np.where(usable, best, np.where(theta[0] == 0, 1e-6, 1e-6 * np.abs(theta[0])))
    worst = least_error[usable].max(initial=1e-13)
    return replace(curve, steps=best, derivative_error=float(min(worst, 1e-6)))
