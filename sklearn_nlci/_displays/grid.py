"""Choose a few points at which to draw a curve.

An interval may cost a profile or a bootstrap at each point, and a prediction costs next to
nothing. So the curve is first predicted at thousands of candidates. Half the grid is evenly
spaced, which serves the bands. Each further point is the candidate that lies farthest from
the line drawn so far (as in Douglas and Peucker, 1973), on a linear or a logarithmic axis,
since the user may switch between them.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from .._solver.batch import Array

# Candidates for each point of the grid. By default they are then closer than pixels.
OVERSAMPLING = 20
# A linear axis is of no use if half the values crowd into this share of it, next to zero.
CROWDED = 0.05
# A dilution series has at least so many steps, each by a factor between these.
MIN_DILUTIONS, DILUTION = 4, (1.7, 11)


@dataclass(frozen=True)
class Axis:
    """The distinct values of a numerical feature, in rising order. There are at least two."""

    values: Array

    @classmethod
    def of(cls, numbers: Array) -> Axis:
        return cls(np.unique(numbers[np.isfinite(numbers)]))

    @property
    def smallest(self) -> float:
        """The smallest size other than zero."""
        return float(np.abs(self.values[self.values != 0]).min())

    @property
    def is_logarithmic(self) -> bool:
        positive = self.values[self.values > 0]
        factors = positive[1:] / positive[:-1]
        diluted = len(factors) >= MIN_DILUTIONS and (factors.clip(*DILUTION) == factors).all()
        crowded = np.median(self.values) < CROWDED * self.values[-1]
        return bool(self.values[0] >= 0 and (crowded or diluted))

    @property
    def log_from(self) -> float | None:
        """Where a logarithmic axis begins, if one suits the values."""
        return self.smallest if self.is_logarithmic else None

    def position(self, x: Array) -> Array:
        return self._log(x) if self.is_logarithmic else x

    def grid(self, curve: Callable[[Array], Array], n_points: int) -> Array:
        """``n_points`` rising values, through which straight lines follow ``curve``."""
        even = self._spaced(max(n_points // 2, 2), self.is_logarithmic)
        n_fine = OVERSAMPLING * n_points
        # A peak that is narrow on both axes is where the measurements are dense.
        by_rank = np.quantile(self.values, np.linspace(0, 1, n_fine))
        x = np.unique(np.r_[even, self._spaced(n_fine, False), self._spaced(n_fine, True), by_rank])
        y, chosen, axes = curve(x), np.isin(x, even), (x, self._log(x))
        for _ in range(n_points - chosen.sum()):
            with np.errstate(all="ignore"):
                errors = [np.abs(y - np.interp(at, at[chosen], y[chosen])) for at in axes]
            chosen[np.argmax(np.where(chosen, -1, np.nan_to_num(np.maximum(*errors))))] = True
        return x[chosen]

    def local_rms(self, x: Array, levels: Array, grid: Array) -> Array:
        """The root mean square of the rows' ``levels`` near each point of ``grid``."""
        at, points = self.position(x), self.position(grid)
        nearest = np.searchsorted((points[1:] + points[:-1]) / 2, at)
        _, cell, counts = np.unique(nearest, return_inverse=True, return_counts=True)
        centres, rms = np.bincount(cell, at) / counts, group_rms(levels, cell)
        # On either axis this is exact for noise in proportion to x.
        if self.is_logarithmic:
            return np.exp(np.interp(points, centres, np.log(rms)))
        return np.interp(points, centres, rms)

    def _log(self, x: Array) -> Array:
        """A logarithm that passes through zero, about a decade below the smallest value."""
        return np.arcsinh(5 * x / self.smallest)

    def _spaced(self, n_points: int, logarithmic: bool) -> Array:
        ends = self.values[[0, -1]]
        x = np.linspace(ends[0], ends[1], n_points)
        if logarithmic:
            first, last = self._log(ends)
            x[1:-1] = np.sinh(np.linspace(first, last, n_points)[1:-1]) * self.smallest / 5
        return np.clip(x, ends[0], ends[1])


def group_rms(levels: Array, group: Array) -> Array:
    """The root mean square of ``levels`` in each of the groups 0, 1, 2 and so on."""
    return np.sqrt(np.bincount(group, levels**2) / np.bincount(group))
