"""Choose among parameters that fit the rows equally well.

Many curves have mirror images: a width that enters squared, a phase, components that can
trade places, or a wave's aliases on evenly spaced rows. The tame one does not swing between
the rows, and is nearest to the user's start or, failing that, small and positive.
"""

from itertools import product

import numpy as np

from .._models.curve import Curve
from .._solver.batch import Array
from .._solver.problem import Problem

# The roughness of the fastest wave that evenly spaced rows can show.
NYQUIST_ROUGHNESS = np.pi / 2
# Consecutive rows on which roughness is measured, and the step there, as a share of a gap.
ROUGHNESS_ROWS, SLOPE_STEP = 256, 1e-4
# What a negative sign counts, in e-folds of size. A height is more often negative than a rate.
NEGATIVE_HEIGHT, NEGATIVE_RATE = 2.0, 3.0


def tamest(curve: Curve, ties: Array, inputs: Array, hint: Array, linear: Array) -> Array:
    """One of the ``(k, p)`` ties. ``hint`` is NaN where the user gave no start."""
    rough = roughness(curve, ties, inputs)
    ties = ties[rough <= max(1.05 * rough.min(), NYQUIST_ROUGHNESS)]
    return ties[wildness(ties, hint, linear).argmin()]


def with_signs_of(hint: Array, params: Array, problem: Problem) -> Array:
    """``(batch, p)`` minima with the start's sign wherever that is free, as a width's is."""
    for j in np.flatnonzero((params * hint < 0).any(axis=0)):
        index = np.flatnonzero(params[:, j] * hint[j] < 0)
        own, flipped = problem.select(index), params[index]
        cost = own.sum_of_squares(flipped)
        flipped[:, j] *= -1
        free = own.sum_of_squares(own.model.confined(flipped)) == cost
        params = params.copy()
        params[index[free]] = flipped[free]
    return params


def roughness(curve: Curve, params: Array, inputs: Array) -> Array:
    """How far each curve travels, going by its slopes, over how far the rows show it to."""
    travel, values = _travel(curve, params, inputs)
    ratio = travel.sum(axis=1) / np.abs(np.diff(values)).sum(axis=1)
    return np.where(np.isnan(ratio), 1, ratio)


def swings_between_rows(curve: Curve, params: Array, inputs: Array) -> Array:
    """Whether each curve crosses its whole range several times in most gaps. A step does not."""
    travel, values = _travel(curve, params, inputs)
    gaps = np.diff(inputs[0, :, :ROUGHNESS_ROWS]).any(axis=0)
    swings = travel > NYQUIST_ROUGHNESS * np.ptp(values, axis=1, keepdims=True)
    return 2 * swings.sum(axis=1) > np.count_nonzero(gaps)


def may_be_alias(curve: Curve, params: Array, inputs: Array) -> Array:
    """Whether each curve is rough in more gaps than a step or a narrow peak can be."""
    travel, values = _travel(curve, params, inputs)
    rough = travel > NYQUIST_ROUGHNESS * np.abs(np.diff(values))
    rough &= travel > SLOPE_STEP * np.ptp(values, axis=1, keepdims=True)  # and not by rounding
    return rough.sum(axis=1) > 2


def _travel(curve: Curve, params: Array, inputs: Array) -> tuple[Array, Array]:
    """The distance in each gap between rows at its middle's slope; and the values at the rows."""
    x = inputs[..., :ROUGHNESS_ROWS]
    middle, step = (x[..., 1:] + x[..., :-1]) / 2, SLOPE_STEP * np.diff(x)
    travel = (curve.call(params, middle + step) - curve.call(params, middle)) / SLOPE_STEP
    return np.abs(travel), curve.call(params, x)


def wildness(params: Array, hint: Array, linear: Array) -> Array:
    """Distance from the hint and, to break ties, from small positive values."""
    negative = np.where(linear, NEGATIVE_HEIGHT, NEGATIVE_RATE) * (params < 0)
    gap = np.abs(params - hint) / (np.abs(params) + np.abs(hint))
    hinted = np.isfinite(hint) & (hint != 0)
    return np.where(hinted, gap**2, 1e-6 * (np.log1p(np.abs(params)) + negative)).sum(axis=-1)


def mirror_images(theta: Array) -> Array:
    """Nonlinear parameters with signs changed, or a phase moved. Most are simply worse."""
    theta = theta[..., None, :]
    images = [np.abs(theta), -theta, _each_in_turn(theta, -theta)]
    for point, half_turn in product((theta, np.abs(theta), -theta), (0, np.pi)):
        images.append(_each_in_turn(point, point % np.pi + half_turn))
    return np.concatenate(images, axis=-2)


def unfolded(theta: Array, inputs: Array) -> Array:
    """Each nonlinear parameter in turn, read as the alias of a frequency or of a period."""
    gaps = np.diff(np.sort(inputs[0]), axis=1)
    images = []
    for rate in 1 / np.where(gaps > 0, gaps, np.inf).min(axis=1):
        for cycle, power in product((rate, 2 * np.pi * rate), (1, -1)):
            slowest = ((theta**power + cycle / 2) % cycle - cycle / 2) ** power
            images.append(_each_in_turn(theta, slowest)[~np.isclose(slowest, theta, 0.01, 0)])
    return np.vstack(images)


def _each_in_turn(theta: Array, changed: Array) -> Array:
    return np.where(np.eye(theta.shape[-1], dtype=bool), changed, theta)
