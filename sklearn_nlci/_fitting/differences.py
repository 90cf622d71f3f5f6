"""Choose finite-difference steps by their effect on the curve.

A step in proportion to its parameter fails when that is zero, tiny, or a large offset.
Instead each step balances rounding, ``noise / |first difference|``, against truncation,
``(|second difference| / |first difference|)^2``.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import cache

import numpy as np

from .._models.curve import EPSILON, RELATIVE_STEP, Curve
from .._solver.batch import Array

MAX_TUNINGS = 12
# A derivative with this relative error needs no better step.
PRECISE = 1e-10
# The whole curve is rounded, and one parameter accounts for only a part of it. So the best step
# is usually some times longer than for a function of that parameter alone.
FIRST_STEP = 3 * RELATIVE_STEP


def plain_steps(params: Array) -> Array:
    """Steps that go by the parameters' sizes alone."""
    return FIRST_STEP * np.where(params == 0, 1, np.maximum(np.abs(params), 1e-290))


def tuned(
    curve: Curve, params: Array, spread: float, first: Array | None = None
) -> tuple[Curve, Array]:
    """The curve with steps that suit ``(p,)`` params, and each derivative's relative error.

    ``spread`` is the standard deviation of the responses. The ``first`` steps to try default to
    the curve's own.
    """
    first = curve.steps_at(params) if first is None else first
    curve = replace(curve, tuned_at=params)

    def around(_: Array, steps: Array) -> Array:
        return _around(curve, params, steps[0])[None]

    scale = np.array([spread * np.sqrt(curve.probe.shape[1])])
    (best,), (errors,) = tuned_steps(around, params[None], first[None], scale)
    worst = errors[errors < 1].max(initial=1e-13)
    return replace(curve, steps=best, derivative_error=float(min(worst, 1e-6))), errors


@np.errstate(all="ignore")
def tuned_steps(
    around: Callable[[Array, Array], Array], params: Array, steps: Array, spread: Array
) -> tuple[Array, Array]:
    """Steps for ``(batch, p)`` params, from a first try; and the derivatives' relative errors.

    ``around(problems, steps)`` gives ``(len(problems), 1 + 2 p, n)`` values at `points_around`.
    ``spread`` is the length of each problem's centred responses.
    """
    best, least_error = plain_steps(params), np.ones(params.shape)
    going, steps, n_params = np.arange(len(params)), np.maximum(steps, 1e-300), params.shape[1]
    for _ in range(MAX_TUNINGS):
        values = around(going, steps)
        centre, above, below = values[:, :1], values[:, 1 : n_params + 1], values[:, n_params + 1 :]
        size, scale = _norms(centre), spread[going, None]
        if not scale.all():
            scale = np.where(scale != 0, scale, np.where(size != 0, size, 1))
        # At the edge of the domain, mirror the side that exists.
        one_sided = ~np.isfinite(above + below).all(axis=2)
        if one_sided.any():
            above = np.where(np.isfinite(above), above, 2 * centre - below)
            below = np.where(np.isfinite(below), below, 2 * centre - above)
        first, second = _norms(np.array([(above - below) / 2, above + below - 2 * centre]))
        # Terms that cancel leave more rounding than the size of their sum suggests.
        terms = np.abs(params[going]) * first / steps
        terms = terms.sum(axis=1, keepdims=True, where=terms < np.inf)
        noise = EPSILON * (size + terms + 1e-6 * scale)
        rounding = noise / first
        truncation = np.maximum(second / first, 1e-3 * first / scale) ** 2
        truncation = np.where(one_sided, first / scale, truncation)
        error = rounding + truncation
        better = error < np.minimum(least_error[going], 1e-2)
        best[going] = np.where(better, steps, best[going])
        least_error[going] = np.where(better, error, least_error[going])
        if (error < PRECISE).all():
            break
        factor = np.where(first + second == 0, 1e3, np.fmax(np.cbrt(rounding / truncation), 0))
        factor = np.where(second < 8 * noise, np.fmax(factor, 1e-6 * scale / first), factor)
        factor = factor.clip(1e-3, 1e3)
        done = ((error < PRECISE) | ((factor > 0.3) & (factor < 3))).all(axis=1)
        if done.all():
            break
        going, steps = going[~done], (steps * factor)[~done]
    return best, least_error


@np.errstate(all="ignore")
def with_long_steps(curve: Curve, errors: Array) -> tuple[Curve, Array]:
    """The tuned curve with steps as large as the parameters in which it is linear.

    Their derivatives then keep every digit, which nearly collinear terms need.
    """
    params, long = curve.tuned_at, np.maximum(np.abs(curve.tuned_at), curve.steps)
    sides = [1, 1 + len(params)]
    centre, above, below = np.split(_around(curve, params, long), sides)
    short = np.subtract(*np.split(_around(curve, params, curve.steps), sides)[1:])
    short *= (long / curve.steps)[:, None]
    first = _norms(above - below)
    noise = 8 * EPSILON * (_norms(centre) + first + np.sum(_norms(short)))
    # An odd function has no second difference either, but another slope.
    linear = (_norms(above + below - 2 * centre) <= noise) & (noise < errors * first)
    linear &= _norms(above - below - short) <= 10 * errors * first
    steps = np.where(linear, long, curve.steps)
    return replace(curve, steps=steps), np.where(linear, noise / first / 8, errors)


def points_around(params: Array, steps: Array) -> Array:
    """``(..., 1 + 2 p, p)``: the parameters; with each in turn a step up; and a step down."""
    return params[..., None, :] + _signs(steps.shape[-1]) * steps[..., None, :]


@cache
def _signs(n_params: int) -> Array:
    return np.vstack([np.zeros(n_params), np.eye(n_params), -np.eye(n_params)])


def _around(curve: Curve, params: Array, steps: Array) -> Array:
    return curve.call(points_around(params, steps), curve.probe[None])


def _norms(values: Array) -> Array:
    norms = np.sqrt(np.einsum("...n,...n->...", values, values))
    if (extreme := ~(np.abs(np.log10(norms)) < 140)).any():  # where squares lose the value
        norms[extreme] = np.hypot.reduce(values[extreme], axis=-1, initial=0.0)
    return norms
