"""Walk outward along one branch of each profile, until it meets the threshold.

The walk always stands on a point inside the threshold, and tries a stride from there. Newton's
method on the ratio sets the stride, within bounds: it may grow only so fast, and it shrinks
after each setback. A point outside never bars the way for good, since a refit that had to jump
far can miss the profile. The walk ends in one of three ways:

- at the threshold, which a converged refit confirms;
- at a wall, such as an asymptote or the edge of the model's domain, that no stride passes. One on
  a parameter's way to zero or infinity is no true wall: see `run_offs`;
- nowhere, if the profile levels off under the threshold, or rises only because a parameter has
  reached the end of the floats. The limit is then infinite.
"""

from collections.abc import Callable

import numpy as np

from ..._solver.batch import Array
from ..._solver.marquardt import WARM_DAMPING
from .pinned import Limits, Point, at_wall
from .run_offs import at_end_of_floats, at_end_of_run_off, held_by_arithmetic

MAX_ROUNDS, FIRST_STEPS = 120, 6
# Up to this ratio, a refit that ended outside is a nearer start than the inside point.
JUST_OUTSIDE = 1.2
TRUSTED_STEP = 0.05
# A stride grows by at most this factor, and a setback shrinks it by this one.
GROWTH, SHRINKAGE = 3.0, 4.0
# A wall is where setbacks, less half the advances since, reach this number. An overshoot that
# Newton's method can correct counts a quarter.
WALL_SETBACKS = 8
# So is where strides have shrunk to this share of the quantity's value.
LEAST_STRIDE = 1e-7
# A refit has advanced if it made good this share of its stride.
LEAST_ADVANCE = 0.01
# One that slid past this many times the cap on strides may have leapt a ridge.
MAX_OVERRUN = 1.3
# The pin is never softer than suits a profile this many strides long.
MAX_SPAN = 100
# Beyond this many of the quantity's sizes a level profile is open, and beyond the second any is.
FAR, HORIZON = 30, 1e6
# A profile is level if this many more strides like the last would stay inside.
LEVEL_STRIDES = 10

type StrideCap = Callable[[Limits, Point], Array]


def walk(
    limits: Limits,
    inside: Point,
    stride: Array,
    size: Array,
    *,
    first_start: Array | None = None,
    cap: StrideCap | None = None,
    max_rounds: int = MAX_ROUNDS,
    damping: float = WARM_DAMPING,
    furthest: Array | None = None,
) -> tuple[Array, Point]:
    """Each limit's distance, NaN if the walk did not end; and the last point that it reached.

    ``size`` is what counts as a long way for each quantity. ``cap`` may shorten the strides. A walk
    that passes ``furthest`` is given up.
    """
    result, reached = np.full(len(limits), np.nan), inside.select(np.arange(len(limits)))
    state = _Walk(limits, reached, stride, size, first_start)
    for attempt in range(max_rounds):
        # A first stride is only a guess, so slow refits need not finish at it.
        point, span = state.try_stride(
            limits.max_iter if attempt else min(limits.max_iter, FIRST_STEPS), damping
        )
        if (confirmed := _at_threshold(limits, point)).any():
            result[state.index[confirmed]] = _corrected(limits, point, span)[confirmed]
            reached.store(state.index[confirmed], point.select(confirmed))
            if confirmed.all():
                break
            point = point.select(state.keep(~confirmed))
        spent = state.is_out_of_range(point)
        is_open = state.learn_from(point) | (spent & state.has_no_end_in_sight())
        reached.store(state.index, state.inside)
        ended = is_open | spent | state.at_wall()
        result[state.index[ended]] = np.where(is_open, np.inf, state.inside.distance)[ended]
        if furthest is not None:
            ended |= state.inside.distance > furthest[state.index]
        if ended.any():
            if ended.all():
                break
            state.keep(~ended)
        if cap is not None:
            state.longest = cap(state.limits, state.inside)
            state.stride = np.fmin(state.stride, state.longest)
    else:
        if max_rounds == MAX_ROUNDS:
            result[state.index[state.has_no_end_in_sight()]] = np.inf
    if len(far := np.flatnonzero((reached.distance > size) & np.isfinite(result))):
        result[far[held_by_arithmetic(limits, far, reached.theta[far])]] = np.inf
    if len(short := np.flatnonzero(at_wall(reached) & np.isfinite(result))):
        beyond = at_end_of_run_off(limits.select(short), reached.theta[short])
        result[short] = np.fmax(result[short], beyond)
    return result, reached


class _Walk:
    """The walks that have not ended."""

    def __init__(
        self, limits: Limits, inside: Point, stride: Array, size: Array, start: Array | None
    ) -> None:
        self.limits, self.index = limits, np.arange(len(limits))
        self.inside, self.stride, self.size = inside.select(self.index), stride, size
        self.first_stride, self.longest = stride, np.full(len(limits), np.inf)
        # Where the next refit starts, its distance, and the slope to expect.
        self.start = inside.theta if start is None else start
        self.origin, self.slope = self.inside.distance, 1 / (inside.distance + stride)
        self.setbacks = np.zeros(len(limits))
        self.last_rise = np.full(len(limits), np.inf)  # of the squared ratio, in the last advance
        self.settled = inside.converged  # whether the last refit, or the inside point, converged

    def try_stride(self, max_iter: int, damping: float) -> tuple[Point, Array]:
        wanted = self.inside.distance + self.stride
        move = np.abs(wanted - self.origin)
        span = np.clip(1 / np.abs(self.slope), move, MAX_SPAN * move)
        # Shorter strides must pull more gently, or a refit could wreck the fit to satisfy the pin.
        span = np.fmin(span, np.maximum(wanted, self.first_stride))
        return self.limits.refit(self.start, wanted, span, self.slope, max_iter, damping), span

    def learn_from(self, point: Point) -> Array:
        """Step to each point that has advanced, plan the next strides, and say which are open."""
        inside, stride = self.inside, self.stride
        gained = point.distance - inside.distance
        advanced = (point.ratio < 1) & (gained > LEAST_ADVANCE * stride)
        advanced &= ~(gained > MAX_OVERRUN * self.longest)
        rise = point.ratio**2 - inside.ratio**2
        inside.store(advanced, point.select(advanced))
        slowing = rise <= self.last_rise + self.limits.accuracy / 10
        self.last_rise = np.where(advanced, rise, self.last_rise)
        horizon = self.size * np.where(slowing & self.is_level(), FAR, HORIZON)
        is_open = advanced & (inside.distance > np.fmin(horizon, self.limits.enough))
        self.settled = point.converged | inside.converged

        # Newton's target helps if it is beyond the inside point, and not a retreat nearly to it.
        ahead = point.distance + (1 - point.ratio) / point.slope - inside.distance
        overshot = (point.ratio >= 1) & (ahead > stride / SHRINKAGE**2)
        guided = (point.slope > 0) & (ahead > 0) & (advanced | overshot)
        blind = np.where(advanced, GROWTH * stride, stride / SHRINKAGE)
        self.stride = np.where(guided, np.minimum(ahead, GROWTH * stride), blind)
        self.slope = np.where(guided, point.slope, np.where(inside.ratio > 0, inside.slope, 0))
        change = np.where(advanced, -0.5, np.where(guided, 0.25, 1))
        self.setbacks = np.maximum(self.setbacks + change, 0)

        nearer = guided & (point.ratio < JUST_OUTSIDE)
        self.start = np.where(nearer[:, None], point.theta, inside.theta)
        self.origin = np.where(nearer, point.distance, inside.distance)
        return is_open

    def is_level(self) -> Array:
        """Whether many more strides like the last would stay inside."""
        return self.inside.ratio**2 + LEVEL_STRIDES * self.last_rise < 1

    def has_no_end_in_sight(self) -> Array:
        """For a valley that cannot be followed further: whether it is level, and far out."""
        return self.is_level() & (self.inside.distance > self.size)

    def is_out_of_range(self, point: Point) -> Array:
        """Whether a stride fell short where a parameter has run to the end of the arithmetic."""
        ran_off = at_end_of_floats(self.inside.theta, self.limits.theta).any(axis=1)
        return ran_off & (point.distance - self.inside.distance < self.stride / 2)

    def at_wall(self) -> Array:
        distance = self.inside.distance
        value = np.abs(self.limits.centre + self.limits.signs * distance)
        vanished = self.stride < LEAST_STRIDE * np.fmin(value, distance)
        # Only a bound can stop a walk before its first step.
        moved = (distance > 0) | (self.limits.problem.model.bounds is not None)
        return ((self.setbacks >= WALL_SETBACKS) | vanished) & self.settled & moved

    def keep(self, going: Array) -> Array:
        index = np.flatnonzero(going)
        for name, value in vars(self).items():
            setattr(
                self, name, value[index] if isinstance(value, np.ndarray) else value.select(index)
            )
        return index


def _at_threshold(limits: Limits, point: Point) -> Array:
    close = np.abs(point.ratio - 1) < 3 * limits.accuracy
    return close & point.converged & (point.distance > 0) & (point.slope > 0)


def _corrected(limits: Limits, point: Point, span: Array) -> Array:
    """The distance after one last step of Newton's, if that is short enough to take on trust."""
    step = (1 - point.ratio) / point.slope
    trusted = max(TRUSTED_STEP, 5 * limits.accuracy)
    return point.distance + np.where(np.abs(step) < trusted * span, step, 0)
