"""The x at which a curve reaches a given y, and limits for it.

The curve is traced once, on a grid that is fine on both a linear and a logarithmic axis, and
followed beyond the data for as long as it is monotone. That brackets every reading's x. From there
each reading walks outwards until the band no longer holds it (Fieller's inversion). All readings
share each call of the model, and each root is found to a share of its own cell of the grid, so
the smallest dose is as accurate as the largest.

References
----------
Fieller, E. C. (1954). Some problems in interval estimation. Journal of the Royal Statistical
Society B, 16, 175-185.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.optimize.elementwise import find_root

from .._solver.batch import Array

#: ``(k, 2)`` limits at ``k`` values of x, each for the reading with that number.
type Band = Callable[[Array, Array], Array]

N_EVEN, N_KNOTS = 101, 65
# Distances searched beyond the data, in ranges of x.
BEYOND = np.geomspace(0.01, 1000, 26)
# Zero is the usual edge of a curve's domain, so the grid goes this many decades nearer to it
# than the data do.
DECADES_TO_ZERO, POINTS_PER_DECADE = 12, 3
# Of a cell of the grid.
FULL_ACCURACY = 1e-13
# Wald's slope is taken over this share of the band's half-width.
SLOPE_STEP = 1e-4


class InverseResult(NamedTuple):
    """The inputs at which a curve reaches given responses.

    Attributes
    ----------
    estimate, lower, upper : ndarray
        Each has the shape of the responses that were asked for.
    """

    estimate: Array
    lower: Array
    upper: Array


def knots_of(values: Array) -> Array:
    """A few of the distinct values, with both ends and those next to them."""
    values = np.unique(values)
    ranks = np.linspace(0, len(values) - 1, N_KNOTS).round().astype(int)
    return np.unique(np.r_[values[:2], values[ranks], values[-2:]])


@dataclass(frozen=True)
class Branch:
    """A stretch over which a curve is monotone."""

    curve: Callable[[Array], Array]
    grid: Array
    direction: float
    envelope: Array  # the highest that ``direction * curve`` has been, at each point

    @classmethod
    def through(cls, curve: Callable[[Array], Array], knots: Array, noise: float) -> Branch | None:
        """The one that spans the knots, if there is one. It may waver by ``noise`` among them."""
        grid = _grid_around(knots)
        heights = curve(grid)
        spanned = (knots[0] <= grid) & (grid <= knots[-1])
        kept = np.isfinite(heights) | ~spanned
        grid, heights, inside = grid[kept], heights[kept], np.flatnonzero(spanned[kept])
        if len(inside) < 2:
            return None
        direction = float(np.sign(heights[inside[-1]] - heights[inside[0]]))
        heights = direction * heights
        span = np.ptp(heights[inside])
        setback = np.max(np.maximum.accumulate(heights[inside]) - heights[inside])
        if not direction or setback > noise + 1e-9 * span:
            return None
        steps = np.diff(heights)
        rising = (steps >= -1e-12 * span) & np.isfinite(steps)
        first = inside[0] - np.cumprod(rising[: inside[0]][::-1]).sum()
        last = inside[-1] + np.cumprod(rising[inside[-1] :]).sum()
        stretch = slice(first, last + 1)
        return cls(curve, grid[stretch], direction, np.maximum.accumulate(heights[stretch]))

    def solve(self, y: Array) -> Array:
        """The x of each y, or NaN if the branch never gets there."""
        heights, x = self.direction * y, np.full(len(y), np.nan)
        reached = (self.envelope[0] < heights) & (heights < self.envelope[-1])
        above = np.searchsorted(self.envelope, heights[reached])
        cells = self.grid[above - 1], self.grid[above]
        x[reached] = _crossing(lambda x, _: self.curve(x), y[reached], *cells, FULL_ACCURACY)
        return x

    def limits(self, band: Band, y: Array, x: Array, accuracy: float) -> Array:
        """``(2, k)``: walk both ways from each estimate ``x``, until the band leaves its y."""
        grid, last = self.grid, len(self.grid) - 1
        start = np.r_[grid.searchsorted(x) - 1, grid.searchsorted(x, side="right")]
        outward, readings = np.repeat([-1, 1], len(y)), np.tile(np.arange(len(y)), 2)

        def margins(at: Array, walks: Array) -> Array:
            """How far each walk's y is inside the edge of the band that it nears."""
            lower, upper = band(at, readings[walks]).T - y[readings[walks]]
            return np.where(outward[walks] * self.direction < 0, upper, -lower)

        exits, done = np.full(len(start), -1), 0
        walking = np.flatnonzero((start >= 0) & (start <= last))
        # In growing strides, since a profile far from the data is slow and seldom needed.
        while len(walking):
            steps = np.arange(done, 2 * done + 1)
            places = np.clip(start[walking, None] + outward[walking, None] * steps, 0, last)
            inside = margins(grid[places.ravel()], walking.repeat(len(steps))) >= 0
            # NaN counts as a crossing, so that the search for it fails and says so.
            excluded = ~inside.reshape(places.shape)
            left = excluded.any(axis=1)
            exits[walking[left]] = places[left, excluded[left].argmax(axis=1)]
            ended = places[:, -1] == np.where(outward[walking] < 0, 0, last)
            walking, done = walking[~left & ~ended], 2 * done + 1
        limits, found = outward * np.inf, np.flatnonzero(exits >= 0)
        near = np.where(exits == start, x[readings], grid.take(exits - outward, mode="clip"))[found]
        limits[found] = _crossing(
            lambda at, k: margins(at, found[k]), 0 * near, near, grid[exits[found]], accuracy
        )
        return limits.reshape(2, -1)

    def reach(self, y: Array, x: Array, half_width: Array) -> Array:
        """Wald's half-width in x: that in y, over the curve's slope."""
        moves = np.abs([self.solve(y + side * SLOPE_STEP * half_width) - x for side in (-1, 1)])
        # If even so small a step leaves the curve's range, the curve is as good as flat.
        flat = np.isnan(moves).any(axis=0) & ~np.isnan(half_width)
        return np.where(flat, np.inf, moves.mean(axis=0) / SLOPE_STEP)


def _grid_around(knots: Array) -> Array:
    low, high = knots[[0, -1]]
    parts = [knots, np.linspace(low, high, N_EVEN)]
    parts += [low - (high - low) * BEYOND, high + (high - low) * BEYOND]
    if low >= 0 or high <= 0:
        powers = np.log10(np.abs(knots[knots != 0]))
        ladder = np.arange(powers.max(), powers.min() - DECADES_TO_ZERO, -1 / POINTS_PER_DECADE)
        parts.append(np.sign(low + high) * 10 ** ladder[1:])
    return np.unique(np.concatenate(parts))


def _crossing(
    function: Callable[[Array, Array], Array], y: Array, one: Array, other: Array, accuracy: float
) -> Array:
    """Where ``function(x, k)`` is ``y[k]``, between ``one[k]`` and ``other[k]``."""
    if not len(y):
        return y

    def between(share: Array, k: Array | slice) -> Array:
        return (1 - share) * one[k] + share * other[k]

    def miss(share: Array, k: Array) -> Array:
        k = k.astype(int)
        return function(between(share, k), k) - y[k]

    result = find_root(miss, (0.0, 1.0), args=(np.arange(len(y)),), tolerances={"xatol": accuracy})
    # A root on a point of the grid can round to either side of it.
    misses = np.abs(result.f_bracket)
    on_an_end = (result.status == -1) & (misses.min(axis=0) <= 1e-9 * misses.max(axis=0))
    return between(np.where(on_an_end, misses.argmin(axis=0), result.x), slice(None))
