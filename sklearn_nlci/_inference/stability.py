"""Look for a change over time in a fit whose rows came in order.

The statistic is the largest standardised sum of scores ``z_t e_t``, over stretches of
time and a few directions ``z``. Each sum is divided by its deviation *after* the fit,
``|(I - H) z|``, which restores the part of a break that a flexible model absorbs. The null
distribution comes from ``(I - H)(r * v)`` with random signs ``v``, so it survives a
change in the noise.
"""

import numpy as np
from scipy.linalg import orth

from .._fitting.record import Fit
from .._models.quantity import MeanResponse
from .._solver.batch import BLOCK, Array, blocks

# Splits this near either end are left out: a few rows would decide them.
TRIM = 0.15
# A change of level is the usual kind. The inputs' directions must be this much stronger.
INPUT_HANDICAP = 1.15


def score_test(
    fit: Fit, window: int | None, n_resamples: int, rng: np.random.Generator
) -> tuple[Array, Array, Array]:
    """Row positions, the statistic's path over them, and null draws of its maximum."""
    rows = fit.sample.source_row
    response, weights = fit.response(fit.sample.X[rows]), np.sqrt(fit.precision[0, rows])
    inputs = response.inputs
    varying = inputs[0, np.ptp(inputs[0], axis=1) > 0]
    directions = (
        np.vstack([np.ones(len(rows)), varying - varying.mean(axis=1, keepdims=True)]) * weights
    )
    basis = _fitted_space(fit, response, weights, directions)
    if window is None:
        margin = max(int(TRIM * len(rows)), 2)
        positions = stops = np.arange(margin, len(rows) - margin + 1)
        starts = np.zeros_like(stops)
    else:
        positions = starts = np.arange(len(rows) - window + 1)
        stops = starts + window

    def sums(terms: Array) -> Array:
        totals = np.cumsum(np.insert(terms, 0, 0, axis=-1), axis=-1)
        return totals[..., stops] - totals[..., starts]

    scales, dof = [], max(len(rows) - len(basis), 1)
    for k, z in enumerate(directions):
        absorbed = np.sum(sums(z * basis) ** 2, axis=0)
        variance = np.maximum(sums(z * z) - absorbed, 1e-6 * np.sum(z * z))
        scales.append(np.sqrt(variance) * (INPUT_HANDICAP if k else 1))

    def path(errors: Array) -> Array:
        errors = errors - (errors @ basis.T) @ basis
        size = np.sqrt(np.sum(errors**2, axis=1, keepdims=True) / dof) + fit.rounding
        largest = np.zeros((len(errors), len(positions)))
        for z, scale in zip(directions, scales):
            largest = np.maximum(largest, np.abs(sums(z * errors)) / scale)
        return largest / size

    pool = fit.standardised_residuals[0, rows]
    null = [
        path(pool * rng.choice([-1.0, 1.0], (part.stop - part.start, len(rows)))).max(axis=1)
        for part in blocks(n_resamples, BLOCK // len(rows))
    ]
    # Lagged inputs bias a fit by a share of order k / n, and random signs cannot show it.
    observed = path((weights * fit.residuals[0, rows])[None])[0] * np.sqrt(dof / len(rows))
    return positions, observed, np.concatenate(null)


def _fitted_space(fit: Fit, response: MeanResponse, weights: Array, linear: Array) -> Array:
    """Orthonormal rows that span what the fit could follow.

    Residuals are projected off all of it. What weight decay leaves behind would look like
    autocorrelation, and so like a break.
    """
    factor = np.vstack(
        [
            root.T @ (response.gradient(theta) * weights)
            for theta, root in zip(fit.members.theta, fit.covariance.root)
        ]
    )
    _, singular, basis = np.linalg.svd(factor, full_matrices=False)
    basis = basis[singular**2 > 0.3 * len(fit.members.theta)]
    if not fit.members.penalty.any():
        return basis
    linear = linear[: 1 if 4 * len(linear) > len(weights) else None]
    return orth(np.vstack([linear, basis[: len(weights) // 2]]).T).T
