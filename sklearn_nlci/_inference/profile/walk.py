"""Walk outward along one branch of each profile, until it meets the threshold.

The walk always stands on a point inside the threshold, and tries a stride from there. Newton's
method on the ratio sets the stride, within bounds: it may grow only so fast, and it shrinks
after each setback. A point outside never bars the way for good, since a refit that had to jump
far can miss the profile. The walk ends in one of three ways:

- at the threshold, which a converged refit confirms;
- at a wall, such as an asymptote or the edge of the model's domain, that no stride passes;
- nowhere, if the profile levels off under the threshold. The limit is then infinite.
"""

from collections.abc import Callable

import numpy as np

from ..._solver.batch import Array
from .pinned import Limits, Point

MAX_ROUNDS = 120
# A stride grows by at most this factor, and a setback shrinks it by this one.
GROWTH, SHRINKAGE = 3.0, 4.0
# A wall is where setbacks, less half the advances since, reach this number.
WALL_SETBACKS = 8
# So is where strides have shrunk to this share of the quantity's value.
LEAST_STRIDE = 1e-7
# A refit has advanced if it made good this share of its stride.
LEAST_ADVANCE = 0.01
# The pin is never softer than suits a profile this many strides long.
MAX_SPAN = 100
# Beyond this many of the quantity's sizes a level profile is open, and beyond the second any is.
FAR, HORIZON = 30, 1e6
# A profile is level if this many more strides like the last would stay inside.
LEVEL_STRIDES = 10

StrideCap = Callable[[Limits, Point], Array]


def walk(
    limits: Limits,
    inside: Point,
    stride: Array,
    size: Array,
    *,
    first_start: Array | None = None,
    cap: StrideCap | None = None,
    max_rounds: int = MAX_ROUNDS,
) -> tuple[Array, Point]:
    """Each limit's distance, NaN if the walk did not end; and the last point that it reached.

    ``size`` is what counts as a long way for each quantity. ``cap`` may shorten the strides.
    """
    result, reached = np.full(len(limits), np.nan), inside.select(np.arange(len(limits)))
    active, inside = np.arange(len(limits)), inside.select(np.arange(len(limits)))
    start = inside.theta if first_start is None else first_start
    move, slope = stride, 1 / (inside.distance + stride)
    setbacks, last_rise = np.zeros(len(limits)), np.full(len(limits), np.inf)
    for attempt in range(max_rounds):
        wanted = inside.distance + stride
        span = np.fmin(wanted, np.clip(1 / np.abs(slope), move, MAX_SPAN * move))
        # A first stride is only a guess, so slow refits need not finish at it.
        max_iter = limits.max_iter if attempt else min(limits.max_iter, 6)
        point = limits.refit(start, wanted, span, slope, max_iter)

        advanced = (point.ratio < 1) & (point.distance > inside.distance + LEAST_ADVANCE * stride)
        newton = point.distance + (1 - point.ratio) / point.slope
        rise = point.ratio**2 - inside.ratio**2
        inside.store(advanced, point.select(advanced))
        guided = _newton_helps(point, inside, newton, advanced, stride)
        setbacks = np.maximum(setbacks + np.where(advanced, -0.5, np.where(guided, 0.25, 1)), 0)

        confirmed = _at_threshold(limits, point, inside)
        distance = np.select(
            [
                confirmed,
                _at_wall(limits, inside, setbacks, stride),
                advanced & _is_open(limits, inside, rise, last_rise, size),
            ],
            [
                np.where(np.abs(newton - point.distance) < 0.05 * span, newton, point.distance),
                inside.distance,
                np.inf,
            ],
            np.nan,
        )
        ended = ~np.isnan(distance)
        result[active] = distance
        reached.store(active, inside)
        reached.store(active[confirmed], point.select(confirmed))
        if ended.all():
            break

        longest = np.where(advanced, GROWTH * stride, stride / SHRINKAGE)
        stride = np.where(guided, np.minimum(newton - inside.distance, GROWTH * stride), longest)
        if cap is not None:
            stride = np.fmin(stride, cap(limits, inside))
        # Just outside the threshold, the refit's own end is the nearer start.
        from_point = guided & (point.ratio < 1.2)
        start = np.where(from_point[:, None], point.theta, inside.theta)
        origin = np.where(from_point, point.distance, inside.distance)
        move = np.abs(inside.distance + stride - origin)
        slope = np.where(guided, point.slope, np.nan_to_num(inside.slope * inside.ratio))
        last_rise = np.where(advanced, rise, last_rise)

        going = np.flatnonzero(~ended)
        limits, inside = limits.select(going), inside.select(going)
        active, start, stride, move = active[going], start[going], stride[going], move[going]
        slope, setbacks, last_rise, size = (
            slope[going],
            setbacks[going],
            last_rise[going],
            size[going],
        )
    return result, reached


def _newton_helps(
    point: Point, inside: Point, newton: Array, advanced: Array, stride: Array
) -> Array:
    """Whether Newton's target is beyond the inside point, and not a retreat nearly to it."""
    ahead = newton - inside.distance
    crossed = (point.ratio >= 1) & (ahead > stride / SHRINKAGE**2)
    return (point.slope > 0) & (ahead > 0) & (advanced | crossed)


def _at_threshold(limits: Limits, point: Point, inside: Point) -> Array:
    close = np.abs(point.ratio - 1) < 3 * limits.accuracy
    return close & point.converged & (point.distance > 0) & (point.slope > 0)


def _at_wall(limits: Limits, inside: Point, setbacks: Array, stride: Array) -> Array:
    value = np.abs(limits.centre + limits.signs * inside.distance)
    stalled = (setbacks >= WALL_SETBACKS) | (
        stride < LEAST_STRIDE * np.fmin(value, inside.distance)
    )
    return stalled & inside.converged & (inside.distance > 0)


def _is_open(limits: Limits, inside: Point, rise: Array, last_rise: Array, size: Array) -> Array:
    """``rise`` is what the last stride added to the squared ratio."""
    slowing = rise <= last_rise + limits.accuracy / 10
    level = slowing & (inside.ratio**2 + LEVEL_STRIDES * rise < 1)
    return inside.distance > size * np.where(level, FAR, HORIZON)
