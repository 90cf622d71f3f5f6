"""CV+ prediction intervals on locally scaled residuals (Barber et al., 2021)."""

from functools import partial

import numpy as np

from .._fitting.record import Fit
from .._solver.batch import BLOCK, Array, blocks
from .._solver.parallel import SERIAL, Workers
from .query import response_query

N_FOLDS = 10


def conformal_limits(
    fit: Fit, X: Array, sigma: Array | float, miss: float, seed: int, workers: Workers
) -> Array:
    """Limits ``(m, n_outputs, 2)`` in the user's units, missing a share ``miss``."""
    sample = fit.sample
    n_scores = int(sample.copies.sum())
    rank = int(np.ceil((1 - miss) * (n_scores + 1) - 1e-9)) - 1
    limits = np.tile([-np.inf, np.inf], (len(X), sample.Y.shape[1], 1))
    if rank >= n_scores or len(sample.X) < 3:
        return limits
    folds = np.random.default_rng(seed).permutation(len(sample.X)) % N_FOLDS
    held_out = [folds == fold for fold in np.unique(folds)]
    workers = workers.for_work(2000 * fit.problem.step_work)
    results = workers.map(partial(_fold, fit, X, sigma), held_out, "folds")
    for rows in blocks(len(X), 4 * BLOCK // (n_scores * sample.Y.shape[1])):
        for side, sign in enumerate((-1, 1)):
            ends = np.concatenate(
                [
                    sign * mean[rows, :, None] + scale[rows, :, None] * scores.T
                    for scores, mean, scale in results
                ],
                axis=2,
            )
            ends.partition(rank, axis=2)
            limits[rows, :, side] = sign * ends[..., rank]
    return limits


def _fold(fit: Fit, X: Array, sigma: Array | float, held_out: Array) -> tuple[Array, Array, Array]:
    """Scores of the held-out rows, and the mean and scale at the new ones."""
    sample = fit.sample
    # From scratch, since any start taken from the whole fit has seen the held-out rows.
    fold = fit.recipe.fit(sample.subset(~held_out), SERIAL)
    mean, scale = _mean_and_scale(fold, sample.X[held_out], sample.sigma[held_out])
    scores = np.abs(sample.Y[held_out] - mean) / scale
    return np.repeat(scores, sample.copies[held_out], axis=0), *_mean_and_scale(fold, X, sigma)


def _mean_and_scale(fit: Fit, X: Array, sigma: Array | float) -> tuple[Array, Array]:
    mean = fit.predict(X)
    if fit.dof <= 0:
        return mean, np.ones_like(mean) * np.reshape(sigma, (-1, 1))
    query = response_query(fit, X, sigma)
    # Without decay the linearised variance can be infinite, which would hide a bad score.
    deviation = query.deviation if fit.decayed else query.noise
    return mean, deviation.T * fit.scaling.y_scale
