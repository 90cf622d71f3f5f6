"""The BCa method's adjusted levels: the thesis's equations (3.14) to (3.17)."""

from dataclasses import replace

import numpy as np
from scipy.special import ndtr, ndtri

from .._fitting.record import Fit
from .._solver.batch import BLOCK, Array, blocks
from .._solver.marquardt import solve
from .query import Query, gradient
from .resampling import residual_pool

# With more rows, one step of each jackknife refit is as good as the whole.
MAX_JACKKNIFE_ROWS = 200


@np.errstate(all="ignore")
def adjusted_levels(fit: Fit, scheme: str, query: Query, errors: Array, tail: float) -> Array:
    """Levels ``(n_outputs, m, 2)``, from replicates less the estimate."""
    n_resamples = errors.shape[2]
    below = (np.count_nonzero(errors < 0, axis=2) + np.count_nonzero(errors <= 0, axis=2)) / 2
    bias = ndtri(np.clip(below, 0.5, n_resamples - 0.5) / n_resamples)
    # Both terms describe the estimate, which is only part of a new observation's error.
    share = np.nan_to_num(np.sqrt(query.mean_variance) / query.deviation)
    bias, skew = (bias * share, np.nan_to_num(_acceleration(fit, scheme, query)) * share**3)
    shifted = bias[..., None] + ndtri([tail, 1 - tail])
    return ndtr(bias[..., None] + shifted / np.maximum(1 - skew[..., None] * shifted, 1e-3))


def _acceleration(fit: Fit, scheme: str, query: Query) -> Array:
    counts, cells = fit.sample.counts, query.noise.shape
    if scheme == "pairs" and len(counts) <= MAX_JACKKNIFE_ROWS and not fit.decayed:
        return _jackknife_acceleration(fit, query)

    # `effects` holds the change in each estimate per unit of each standardised error.
    root, theta = fit.covariance.root[0], fit.members.theta[0]
    directions = root @ (root.T @ gradient(query.model, theta, query.inputs))
    pool = residual_pool(fit)
    sums = np.zeros((3, directions.shape[1]))
    inputs = fit.scaling.inputs(fit.sample.X)
    for rows in blocks(len(counts), BLOCK // (max(directions.shape) * len(pool))):
        jacobian = gradient(fit.model, theta, inputs[..., rows])
        effects = (jacobian * np.sqrt(fit.precision[:, rows]).ravel()).T @ directions
        if scheme != "residuals":
            spare = fit.unexplained_share[:, rows]
            effects *= (pool[:, rows] / np.sqrt(spare)).reshape(-1, 1)
        repeats, squares = np.tile(counts[rows], len(pool)), effects * effects
        sums += [repeats @ effects, repeats @ squares, repeats @ (squares * effects)]
    total, norm, cubes = sums[0], np.sqrt(sums[1]), sums[2]
    if scheme != "residuals":
        return (cubes / (6 * norm**3)).reshape(cells)
    # The case jackknife describes pairs; with fixed x it would make the tails worse.
    second, third = (np.average(pool**k, axis=1, weights=counts) for k in (2, 3))
    shape = total / (2 * counts.sum() * norm) - cubes / (3 * norm**3)
    return (third / second**1.5)[:, None] * shape.reshape(cells)


def _jackknife_acceleration(fit: Fit, query: Query) -> Array:
    counts = fit.sample.counts
    weights = np.sqrt((counts - np.eye(len(counts)))[:, None] * fit.precision)
    problem = replace(fit.problem, model=fit.model.for_refits(), weights=weights)
    refits = solve(
        problem, fit.members.theta, tol=fit.recipe.tol / 100, max_iter=fit.recipe.max_iter
    )
    values = replace(fit.members, model=query.model, theta=refits.theta).values(query.inputs)
    influence = np.average(values, axis=0, weights=counts) - values
    second, third = (np.tensordot(counts, influence**k, axes=1) for k in (2, 3))
    return third / (6 * second**1.5)
