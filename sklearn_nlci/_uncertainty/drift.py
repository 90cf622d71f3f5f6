"""Doubt about a network outside the region that its data fill.

The weights' covariance already widens in gaps, but it misses two things. Past the range of an
input, units level off where the truth need not. The doubt there is the network's departure from
its own tangent at the edge, and a change of slope: one too slight for the data to show, or one
that carries on a steepening towards that edge. And where inputs move together, the data say
nothing of the bends across them. So outside the range along each principal axis, the slopes may
differ as much as they do within the data. So may a cycle's pattern, past the range of its feature.
All are zero at every training row, and bounded.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from .._data.lazy_inputs import MANY_ROWS
from .._models.members import STEP, Members
from .._solver.batch import Array, blocks
from .mean_fit import MeanFit

# Deviations past an edge, for each unit of slope by which the network departs from its tangent.
# Units already level off at the edge, and so understate it.
PER_DEPARTURE = 3.5
# A change of slope this many times the error of the overall mean is lost in the noise.
PER_MEAN_ERROR = 10.0
# The slope's variance, over its size times its excess over a chord's.
PER_STEEPENING = 1.7
# An input spans about this many standard deviations. A chord reaches back across half of that,
# and a change that the data would not show does not go on for more.
SPAN = 4.0
# Past this many standard deviations of an input, the edge says no more: the other parts level off.
HORIZON = 1.0
# The steep edge of a wave says little, so the deviation stays within so many ranges of y.
MOST_RANGES = 1.0
# The deviation off the principal axes, over what a sudden change of slope would give.
PER_BEND = 0.8
# A pattern that changes along its feature changes fastest at the ends, where units understate it.
PER_CHANGE_OF_PATTERN = 2.0


@dataclass(frozen=True)
class Drift:
    members: Members
    limits: Array  # (2, n_inputs, 1) the least and the greatest of each input
    axes: Array  # (n_inputs, n_inputs) principal axes, as columns
    axis_limits: Array  # (2, n_inputs, 1)
    slope_variance: Array  # (n_outputs, n_inputs) over the training rows, in `_slope_units`
    repeating: Array  # (n_inputs, 1) flags for the features that have a cycle
    ceiling: Array  # (n_outputs, 1) on the variance
    mean_error: Array  # (n_outputs, 1) the standard error of the overall mean

    @classmethod
    def around(cls, fit: MeanFit, variance: Array) -> Drift:
        """``variance`` is that of each output's noise."""
        members, X, scaled = fit.members, fit.sample.X, fit.scaling.inputs
        tables = [X[part] for part in blocks(len(X), MANY_ROWS)]
        products = [inputs[0] @ inputs[0].T for inputs in map(scaled, tables)]
        axes = np.linalg.eigh(np.sum(products, axis=0))[1]
        units = _slope_units(members, fit.typical_inputs())
        slope_variance = (fit.typical_slopes() / units).var(axis=2).T
        ceiling = (MOST_RANGES * np.ptp(fit.sample.Y, axis=0) / fit.scaling.y_scale)[:, None] ** 2
        mean_error = np.sqrt(variance / fit.sample.n_rows)[:, None]
        limits = _limits(scaled(table)[0] for table in tables)
        axis_limits = _limits(axes.T @ scaled(table)[0] for table in tables)
        repeating = np.isin(range(len(axes)), [cycle.feature for cycle in fit.scaling.cycles])
        return cls(
            members,
            limits,
            axes,
            axis_limits,
            slope_variance,
            repeating[:, None],
            ceiling,
            mean_error,
        )

    def variance(self, inputs: Array, noisiness: Callable[[Array], Array]) -> Array:
        """``(n_outputs, n)``, at ``(1, n_inputs, n)`` inputs.

        ``noisiness`` gives the noise's variance at some inputs, over the typical one.
        """
        within = np.clip(inputs[0], *self.limits)
        along_axes = self.axes.T @ within
        across = self.axes @ (along_axes - np.clip(along_axes, *self.axis_limits))
        onset = _onset(np.linalg.norm(across, axis=0))
        onwards = PER_CHANGE_OF_PATTERN * np.where(self.repeating, inputs[0] - within, 0)
        variance = self.slope_variance @ ((PER_BEND * onset * across) ** 2 + onwards**2)
        variance *= _slope_units(self.members, within[None]) ** 2
        if (outside := (within != inputs[0]).any(axis=0)).any():
            edge = within[:, outside]
            mean_error = self.mean_error * np.sqrt(noisiness(edge[None]))
            variance[:, outside] += self._past_the_edge(inputs[0][:, outside], edge, mean_error)
        return variance * self.ceiling / (np.hypot(variance, self.ceiling) + np.finfo(float).tiny)

    def _past_the_edge(self, inputs: Array, edge: Array, mean_error: Array) -> Array:
        distance = np.hypot.reduce(inputs - edge, axis=0, initial=0.0)
        outwards, at_edge = (inputs - edge) / distance, self.members.mean(edge[None])
        tangent, onwards, chord = (
            (self.members.mean((edge + reach * outwards)[None]) - at_edge) / reach
            for reach in (STEP, distance, -SPAN / 2)
        )
        onset = _onset(distance)
        steepening = onset**2 * np.clip(np.sign(tangent) * (tangent - chord), 0, np.abs(tangent))
        unseen = PER_MEAN_ERROR * mean_error / np.hypot(1, distance / SPAN)
        # A steep trend has more room to change than a level one. Far out, the long trend counts.
        trend = np.maximum(np.abs(tangent), np.abs(chord) * _onset(distance / SPAN))
        of_slope = unseen**2 + trend * (unseen + PER_STEEPENING * steepening)
        # At any distance, two deviations reach the tangent.
        lever = np.hypot(PER_DEPARTURE * HORIZON * onset, distance / 2)
        return (lever * (tangent - onwards)) ** 2 + distance**2 * of_slope


def _slope_units(members: Members, inputs: Array) -> Array | float:
    """Where effects multiply, slopes are in proportion to the mean."""
    return members.mean(inputs) + np.finfo(float).tiny if members.model.multiplicative else 1.0


def _onset(distance: Array) -> Array:
    """From zero to one. A smooth truth leaves the fit by the square of a short distance."""
    return distance / np.hypot(HORIZON, distance)


def _limits(parts: Iterable[Array]) -> Array:
    ends = np.array([[rows.min(axis=1), rows.max(axis=1)] for rows in parts])
    return np.array([ends[:, 0].min(axis=0), ends[:, 1].max(axis=0)])[..., None]
