"""Limits for a reading that is the mean of several new observations."""

from dataclasses import replace

import numpy as np

from .._fitting.record import Fit
from .._noise.shapes import Textbook
from .._solver.batch import Array
from .._solver.workers import Workers
from .._uncertainty.estimate import Estimate
from .._uncertainty.grouped import Grouped
from .bands import critical_values
from .delta import error_shape
from .intervals import Request, interval_limits

# No profile resolves this share of a limit's distance from its estimate.
UNRESOLVED = 1e-7


def estimate_readings(fit: Fit, rows: Array, sigma: Array | None, n_replicates: Array) -> Estimate:
    """Without ``sigma``, the mean response."""
    estimate = fit.estimate_response(rows, sigma)
    return replace(estimate, noise=estimate.noise / np.sqrt(_worth(fit, n_replicates)))


def reading_limits(
    fit: Fit,
    estimate: Estimate,
    n_replicates: Array,
    extremes: Array,
    request: Request,
    workers: Workers,
) -> Array:
    """``(n, 2)``, for one output.

    ``extremes`` are the lowest and the highest reading to be compared with each pair. A limit is
    exact only if it is near them: profiles that go much further are the slow ones.
    """
    centre = estimate.quantity.in_user_units(estimate.centre[..., None])[0]
    if request.method == "profile":
        gaps = (extremes - centre) * [-1, 1] / fit.scaling.y_scale
        request = replace(request, reach=gaps * _stretch(fit, estimate, request.level))

    def limits_of(estimate: Estimate) -> Array:
        limits = interval_limits(fit, estimate, request, None, workers)
        if request.method == "profile":  # far from the data, a limit is a difference of giants
            limits += np.nan_to_num(UNRESOLVED * np.abs(limits - centre), posinf=0) * [-1, 1]
        return fit.confined(limits, estimate, rounded=False)[0]  # a step has no single crossing

    shaped = limits_of(estimate)
    if (n_replicates == 1).all() or isinstance(fit.remembered(error_shape), Textbook):
        return shaped
    # A mean is nearer to normal than its terms: its skewness falls as the root of their number.
    normal = limits_of(replace(estimate, predictive=False))
    blend = normal + (shaped - normal) / np.sqrt(_worth(fit, n_replicates))[:, None]
    return np.where(np.isfinite(blend), blend, shaped)


def _stretch(fit: Fit, estimate: Estimate, level: float) -> Array:
    """How many times further a profile must go than its limit, which a short tail draws in."""
    scores = critical_values(fit, estimate, level)[..., None] * [-1, 1]
    errors = scores
    if estimate.predictive:
        errors = fit.remembered(error_shape).in_doubt(scores, estimate.dof[..., None])
    return 1 / np.clip(errors / scores, 0, 1)


def _worth(fit: Fit, n_replicates: Array) -> Array:
    """In independent observations. Replicates in one new group share that group's error."""
    grouped = fit.uncertainty
    correlation = grouped.levelled.correlation if isinstance(grouped, Grouped) else 0
    return n_replicates / (1 + (n_replicates - 1) * correlation)
