"""Try out a user's function before relying on it.

Intervals call it on any rows, in any order. A function that computes each row by itself
allows that. One that reads an origin or a span from x, as an integrator does, allows it once
some training rows anchor every call. Any other is refused.
"""

from dataclasses import replace

import numpy as np
from scipy.integrate import ODEintWarning

from .._models.calls import Anchors, Function, Rows, as_argument, attempt, call_in_batch
from .._models.curve import Curve
from .._solver.batch import Array, spread_rows

PROBE_ROWS = 200
# Differences below this share of the curve's range are rounding.
EXACT = 1e-10
# An adaptive integrator's values shift with its output times by less than this share of
# their range, and with the end of its span by less than the second.
INTEGRATOR_SHIFT, LAST_STEP_SHIFT = 1e-5, 2e-2
# A shift below this share of the noise cannot matter.
NOISE_SHARE = 0.05


def probe_of(inputs: Array) -> Array:
    """Some of the sorted ``(n_features, n)`` rows, with the first and the last."""
    n_rows = inputs.shape[1]
    if n_rows <= PROBE_ROWS:
        return inputs.copy()
    return inputs[:, np.union1d(spread_rows(n_rows, PROBE_ROWS), [0, n_rows - 1])]


def check_start(func: Function, params: Array, given: Array, place: str) -> bool:
    """Whether it works once x is in order. If not, say why, unless it only diverges."""
    x = np.unique(given)[None] if len(given) == 1 else given
    return _checked_call(func, "func", params, x, (x.shape[1],), place)


def check_jacobian(curve: Curve) -> None:
    """At the parameters for which the curve's steps are tuned."""
    if curve.jac is None:
        return
    params, x = curve.tuned_at, Rows(curve.probe, curve.anchors).groups[0][1]
    _checked_call(curve.jac, "jac", params, x, (x.shape[1], len(params)), "the start")
    given, numerical = (
        replace(curve, jac=jac).evaluate(params[None], curve.probe[None]).jacobian()[0, :, 0]
        for jac in (curve.jac, None)
    )
    size = np.linalg.norm(numerical, axis=1)
    wrong = (np.linalg.norm(given - numerical, axis=1) > 0.1 * size) & (size > 0)
    if wrong.any() and curve.derivative_error < 1e-7:
        raise ValueError(
            f"jac ({_name(curve.jac)}) is not the derivative of func at the start, in column "
            f"{wrong.argmax()}. Correct it, or leave it out: it is not needed for accuracy."
        )


def broadcasts(func: Function, params: Array, probe: Array) -> bool:
    """Whether one call with arrays of parameters gives what separate calls do."""
    # The batch must not be as long as x, or the two could be mixed up unnoticed.
    n_points = 3 if probe.shape[1] == 2 else 2
    jitter = 1e-3 * np.sin(np.arange(1, 1 + n_points * len(params))).reshape(n_points, -1) ** 2
    points = np.where(params == 0, jitter, params * (1 + jitter))
    shuffled = np.array([probe[:, :: (-1) ** k] for k in range(n_points)])
    for x in (shuffled, probe[None]):
        separate = [attempt(func, x[k % len(x)], point) for k, point in enumerate(points)]
        if any(values is None for values in separate):
            return False
        expected = np.array(separate, dtype=float)
        for order in "CF":
            try:
                values = call_in_batch(func, points, x, order)
            except Exception:  # whatever it raises, it takes one set at a time
                return False
            if values.shape != expected.shape or not _gap(values, expected) <= EXACT:
                return False
    return True


def find_anchors(
    func: Function, params: Array, given: Array, probe: Array, noise: float = np.inf
) -> Anchors | None:
    """What the function needs beside a row to give it its value in ``given``, if anything.

    ``given`` are the training rows in the user's order. A small ``noise`` makes the test strict.
    """
    whole = attempt(func, given, params)
    if whole is None and len(given) == 1:  # an integrator, given its times out of order
        given = np.unique(given)[None]
        whole = attempt(func, given, params)
    if whole is None or not np.isfinite(whole).all():
        return None
    rows = spread_rows(given.shape[1], PROBE_ROWS)
    x, expected = given[:, rows], whole[rows].astype(float)
    allowed = NOISE_SHARE * noise / (expected.max() - expected.min())
    allowed = min(max(INTEGRATOR_SHIFT, allowed), LAST_STEP_SHIFT)
    alone = _shift(func, params, x, expected, None)
    if alone <= (EXACT if len(x) == 1 else allowed):
        return None
    if len(x) == 1:
        times = np.unique(probe)
        for first in (float(given[0, 0]), None):
            anchors = Anchors(times, first, -np.inf)
            if _shift(func, params, x, expected, anchors) <= allowed and (
                extended := _extended(func, params, anchors)
            ):
                return extended
    if alone <= allowed:
        return None
    raise ValueError(
        f"func ({_name(func)}) gives a row a value that depends on the other rows of x, so it "
        "cannot predict at new rows. Replace x.mean(), x.max() and the like by constants, and a "
        "sum or a filter along x by a function of x itself, such as scipy.integrate.odeint. "
        "With one feature, func may take its origin from x[0]."
    )


def _shift(
    func: Function, params: Array, x: Array, expected: Array, anchors: Anchors | None
) -> float:
    """How far from ``expected`` the values get, when parts of ``x`` are asked for."""
    order = x[0].argsort(kind="stable")
    middle = (len(order) + 1) // 2
    parts = [order[:middle], order[middle:], order[1::3]]
    if anchors is not None:
        parts = [order]
    values = np.full((len(parts), len(order)), expected)
    for row, part in zip(values, parts):
        if len(part):
            row[part] = Rows(x[:, part], anchors).values(func, params)
    shift = _gap(values, expected)
    if anchors is None:
        return shift
    # New rows, all to one side, must leave the anchors' values alone.
    between = anchors.x[:-1] + np.diff(anchors.x) / 2
    return max(shift, _moved_by(func, params, anchors, between[: len(between) // 2 + 1]))


def _extended(func: Function, params: Array, anchors: Anchors) -> Anchors | None:
    """The anchors with the lowest x that they can serve, or None if they serve no later x."""
    low, high = anchors.x[[0, -1]]
    # A call that fails is no objection: that row alone will be NaN.
    if LAST_STEP_SHIFT < _moved_by(func, params, anchors, np.array([2 * high - low])) < np.inf:
        return None
    earlier = [low - (high - low) / 2, low - abs(low) / 2]
    shifts = [_moved_by(func, params, anchors, np.array([x])) for x in earlier if x < low]
    worked = [shift for shift in shifts if shift < np.inf]
    return anchors if worked and max(worked) <= INTEGRATOR_SHIFT else anchors._replace(lowest=low)


def _moved_by(func: Function, params: Array, anchors: Anchors, extra: Array) -> float:
    """How far the anchors' own values move when ``extra`` rows join them."""
    joined = anchors._replace(x=np.union1d(anchors.x, extra))
    before, after = (Rows(anchors.x[None], own).values(func, params) for own in (anchors, joined))
    return _gap(after, before)


def _gap(values: Array, expected: Array) -> float:
    """The largest difference beyond rounding, as a share of the range, whatever the offset."""
    if not np.count_nonzero(values != expected):
        return 0.0
    known = np.isfinite(expected)
    if not known.all():
        values, expected = values[..., known], expected[known]
    if not expected.size:
        return 0.0
    gap = (np.abs(values - expected) - 1e-14 * np.abs(expected)).max()
    if gap <= 0:
        return 0.0
    return float(min(gap / np.ptp(expected), 1e300)) if gap < np.inf else np.inf


def _checked_call(
    function: Function, role: str, params: Array, rows: Array, shape: tuple[int, ...], place: str
) -> bool:
    x, label = as_argument(rows), f"{role} ({_name(function)})"
    try:
        values = np.asarray(function(x, *params))
    except OverflowError, ODEintWarning:  # other parameters may do better
        return False
    except Exception as error:
        raise ValueError(
            f"{label} failed at {place}, called with x of shape {x.shape} and {len(params)} "
            f"parameters: {type(error).__name__}: {error}"
        ) from error
    if values.shape not in (shape, ()):
        raise ValueError(
            f"{label} returned the wrong shape at {place}: {values.shape}, not {shape}, "
            f"for x of shape {x.shape}."
        )
    if values.dtype.kind not in "fiub":
        raise ValueError(f"{label} must return real numbers, not {values.dtype}.")
    if np.isnan(values).any():
        raise ValueError(
            f"{label} returned NaN at {place}, {params.tolist()}, for "
            f"{np.sum(np.isnan(values))} of {values.size} values. It must be defined at every "
            "row. If it is for other parameters, give those as p0, or leave p0 out."
        )
    return bool(np.isfinite(values).all())


def _name(function: Function) -> str:
    return getattr(function, "__name__", repr(function))
