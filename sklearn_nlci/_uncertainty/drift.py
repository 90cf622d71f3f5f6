"""Doubt about a network outside the region that its data fill.

The weights' covariance already widens in gaps, but it misses two things. Past the range of an
input, units level off where the truth need not: so the doubt there is the network's distance
from its own tangent at the edge, and a share of that tangent's rise. And where inputs move
together, the data say nothing of the bends across them: so outside the range along each
principal axis, the slopes may differ as much as they do within the data. Both are zero at
every training row, and both are bounded.
"""

from dataclasses import dataclass

import numpy as np

from .._models.members import Members
from .._solver.batch import Array, spread_rows

# Deviations past an edge. The truth is as likely to bend away from the tangent as units are to
# bend back, and the slope at an edge is itself shrunk.
PER_DEPARTURE, PER_RISE = 3.0, 0.7
# Past this many standard deviations of an input, the edge says no more, and doubt stops growing.
HORIZON = 1.0
# The steep edge of a wave says little, so the deviation stays within so many ranges of y.
MOST_RANGES = 1.5
# The deviation off the principal axes. A bend takes half of what a sudden change of slope would.
PER_BEND = 0.55
# Slopes are differences over this step, and their spread is measured on this many rows.
STEP, SLOPE_ROWS = 0.01, 256


@dataclass(frozen=True)
class Drift:
    members: Members
    limits: Array  # (2, n_inputs, 1) the least and the greatest of each input
    axes: Array  # (n_inputs, n_inputs) principal axes, as columns
    axis_limits: Array  # (2, n_inputs, 1)
    slope_variance: Array  # (n_outputs, n_inputs) over the training rows
    ceiling: Array  # (n_outputs, 1) on the variance

    @classmethod
    def around(cls, members: Members, inputs: Array, targets: Array) -> "Drift":
        """For the training rows' ``(n_inputs, n)`` inputs and ``(n_outputs, n)`` targets."""
        axes = np.linalg.eigh(inputs @ inputs.T)[1]
        rows = inputs[None, :, spread_rows(inputs.shape[1], SLOPE_ROWS)]
        base, moves = members.mean(rows), STEP * np.eye(len(inputs))[..., None]
        slope_variance = np.array([np.var(members.mean(rows + m) - base, axis=1) for m in moves])
        ceiling = (MOST_RANGES * np.ptp(targets, axis=1, keepdims=True)) ** 2
        limits, axis_limits = _limits(inputs), _limits(axes.T @ inputs)
        return cls(members, limits, axes, axis_limits, slope_variance.T / STEP**2, ceiling)

    def variance(self, inputs: Array) -> Array:
        """``(n_outputs, n)``, at ``(1, n_inputs, n)`` inputs."""
        within = np.clip(inputs[0], *self.limits)
        along_axes = self.axes.T @ within
        across = self.axes @ (along_axes - np.clip(along_axes, *self.axis_limits))
        variance = PER_BEND**2 * self.slope_variance @ across**2
        if (outside := (within != inputs[0]).any(axis=0)).any():
            variance[:, outside] += self._past_the_edge(inputs[0][:, outside], within[:, outside])
        return variance * self.ceiling / (variance + self.ceiling + np.finfo(float).tiny)

    def _past_the_edge(self, inputs: Array, edge: Array) -> Array:
        distance = np.hypot.reduce(inputs - edge, axis=0, initial=0.0)
        nearby = edge + STEP * (inputs - edge) / distance
        at_edge, at_nearby, there = (self.members.mean(x[None]) for x in (edge, nearby, inputs))
        damping = HORIZON / np.hypot(HORIZON, distance)
        rise = (at_nearby - at_edge) / STEP * (distance * damping)
        departure = rise - (there - at_edge) * damping
        return (PER_DEPARTURE * departure) ** 2 + (PER_RISE * rise) ** 2


def _limits(rows: Array) -> Array:
    return np.array([rows.min(axis=1), rows.max(axis=1)])[..., None]
