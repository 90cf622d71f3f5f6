"""Choose finite-difference steps by their effect on the curve.

A step in proportion to its parameter fails when that is zero, tiny, or a large offset.
Instead each step balances rounding, ``noise / |first difference|``, against truncation,
``(|second difference| / |first difference|)^2``.
"""

from dataclasses import replace

import numpy as np

from .._models.curve import EPSILON, RELATIVE_STEP, Curve
from .._solver.batch import Array

MAX_TUNINGS = 12


def plain_steps(params: Array) -> Array:
    """Steps that go by the parameters' sizes alone."""
    return RELATIVE_STEP * np.where(params == 0, 1, np.maximum(np.abs(params), 1e-290))


@np.errstate(all="ignore")
def tuned(curve: Curve, params: Array, spread: float) -> tuple[Curve, Array]:
    """The curve with steps that suit ``(p,)`` params, and each derivative's relative error.

    ``spread`` is the standard deviation of the responses.
    """
    steps = np.maximum(curve.steps_at(params), 1e-300)
    curve = replace(curve, tuned_at=params)
    best, least_error = plain_steps(params), np.ones(len(steps))
    for _ in range(MAX_TUNINGS):
        centre, above, below = _around(curve, params, steps)
        size = _norms(centre)
        scale = spread * np.sqrt(centre.size) or size or 1.0
        # At the edge of the domain, mirror the side that exists.
        one_sided = ~np.isfinite(above + below).all(axis=1)
        if one_sided.any():
            above = np.where(np.isfinite(above), above, 2 * centre - below)
            below = np.where(np.isfinite(below), below, 2 * centre - above)
        first, second = _norms(above - below) / 2, _norms(above + below - 2 * centre)
        # Terms that cancel leave more rounding than the size of their sum suggests.
        terms = np.abs(params) * first / steps
        noise = EPSILON * (size + terms[terms < np.inf].sum() + 1e-6 * scale)
        rounding = noise / first
        truncation = np.maximum(second / first, 1e-3 * first / scale) ** 2
        truncation = np.where(one_sided, first / scale, truncation)
        error = rounding + truncation
        better = error < np.minimum(least_error, 1e-2)
        best[better], least_error[better] = steps[better], error[better]
        factor = np.where(first + second == 0, 1e3, np.fmax(np.cbrt(rounding / truncation), 0))
        factor = np.where(second < 8 * noise, np.fmax(factor, 1e-6 * scale / first), factor)
        factor = factor.clip(1e-3, 1e3)
        if ((error < 1e-10) | ((factor > 0.3) & (factor < 3))).all():
            break
        steps = steps * factor
    worst = least_error[least_error < 1].max(initial=1e-13)
    return replace(curve, steps=best, derivative_error=float(min(worst, 1e-6))), least_error


@np.errstate(all="ignore")
def with_long_steps(curve: Curve, errors: Array) -> tuple[Curve, Array]:
    """The tuned curve with steps as large as the parameters in which it is linear.

    Their derivatives then keep every digit, which nearly collinear terms need.
    """
    params, long = curve.tuned_at, np.maximum(np.abs(curve.tuned_at), curve.steps)
    centre, above, below = _around(curve, params, long)
    short = np.subtract(*_around(curve, params, curve.steps)[1:]) * (long / curve.steps)[:, None]
    first = _norms(above - below)
    noise = 8 * EPSILON * (_norms(centre) + first + np.sum(_norms(short)))
    # An odd function has no second difference either, but another slope.
    linear = (_norms(above + below - 2 * centre) <= noise) & (noise < errors * first)
    linear &= _norms(above - below - short) <= 10 * errors * first
    steps = np.where(linear, long, curve.steps)
    return replace(curve, steps=steps), np.where(linear, noise / first / 8, errors)


def _around(curve: Curve, params: Array, steps: Array) -> tuple[Array, Array, Array]:
    """Values on the probe: at ``params``, and with each in turn a step up and a step down."""
    moves = np.diag(steps)
    points = params + np.concatenate([0 * moves[:1], moves, -moves])
    values = curve.call(points, curve.probe[None])
    return values[0], values[1 : len(steps) + 1], values[len(steps) + 1 :]


def _norms(values: Array) -> Array:
    return np.hypot.reduce(values, axis=-1, initial=0.0)
