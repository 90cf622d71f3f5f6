"""The BCa method's adjusted levels.

References
----------
Brittain, S. (2000). Nonlinear Models for Neural Networks. MSc thesis, University of Natal.
Equations (3.14) to (3.17).
"""

from dataclasses import replace

import numpy as np
from scipy.special import ndtr, ndtri

from .._fitting.record import Fit
from .._solver.batch import BLOCK, Array, blocks
from .._solver.marquardt import solve
from .._uncertainty.estimate import Estimate


def adjusted_levels(fit: Fit, scheme: str, estimate: Estimate, errors: Array, tail: float) -> Array:
    """Levels ``(n_outputs, m, 2)``, from replicates less the estimate."""
    n_resamples = errors.shape[2]
    below = (np.count_nonzero(errors < 0, axis=2) + np.count_nonzero(errors <= 0, axis=2)) / 2
    bias = ndtri(np.clip(below, 0.5, n_resamples - 0.5) / n_resamples)
    # Both terms describe the estimate, which is only part of a new observation's error.
    share = np.nan_to_num(np.sqrt(1 - (estimate.noise / estimate.deviation) ** 2))
    bias, skew = (bias * share, np.nan_to_num(_acceleration(fit, scheme, estimate)) * share**3)
    shifted = bias[..., None] + ndtri([tail, 1 - tail])
    return ndtr(bias[..., None] + shifted / np.maximum(1 - skew[..., None] * shifted, 1e-3))


def _acceleration(fit: Fit, scheme: str, estimate: Estimate) -> Array:
    quantity, n_rows = estimate.quantity, fit.sample.n_rows
    if scheme == "parametric":  # normal errors have no skew
        return np.zeros(quantity.shape)
    if scheme == "pairs" and n_rows <= fit.uncertainty.max_jackknife_rows:
        return _jackknife_acceleration(fit, estimate)

    # `effects` holds the change in each estimate per unit of each standardised error.
    root, theta = fit.covariance.root[0], fit.members.theta[0]
    directions = root @ (root.T @ quantity.gradient(theta))
    pool, response = fit.uncertainty.residual_pool(), fit.response(fit.sample.X)
    weights = fit.precision / fit.uncertainty.error_weights()
    if scheme != "residuals":
        weights = weights * pool / np.sqrt(fit.unexplained_share)
    sums = np.zeros((3, directions.shape[1]))
    for rows in blocks(n_rows, BLOCK // (max(directions.shape) * len(pool))):
        effects = (response.select(rows).gradient(theta) * weights[:, rows].ravel()).T @ directions
        squares = effects * effects
        sums += [effects.sum(axis=0), squares.sum(axis=0), (squares * effects).sum(axis=0)]
    total, norm, cubes = sums[0], np.sqrt(sums[1]), sums[2]
    if scheme != "residuals":
        return (cubes / (6 * norm**3)).reshape(quantity.shape)
    # The case jackknife describes pairs; with fixed x it would make the tails worse.
    skewness = np.mean(pool**3, axis=1) / np.mean(pool**2, axis=1) ** 1.5
    shape = total / (2 * n_rows * norm) - cubes / (3 * norm**3)
    return quantity.by_row(skewness)[:, None] * shape.reshape(quantity.shape)


def _jackknife_acceleration(fit: Fit, estimate: Estimate) -> Array:
    weights = np.sqrt((1 - np.eye(fit.sample.n_rows))[:, None] * fit.precision)
    problem = replace(fit.refit_problem, weights=weights)
    refits = solve(
        problem, fit.members.theta, tol=fit.recipe.tol / 100, max_iter=fit.recipe.max_iter
    )
    values = estimate.quantity.values(refits.theta)
    influence = values.mean(axis=0) - values
    return np.sum(influence**3, axis=0) / (6 * np.sum(influence**2, axis=0) ** 1.5)
