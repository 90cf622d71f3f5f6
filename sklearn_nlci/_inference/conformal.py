"""CV+ prediction intervals on locally scaled residuals.

Folds hold whole groups. The rank is raised for the new row by one independent row's worth, which
under dependence is more than one score. The guarantee is then approximate.

References
----------
Barber, R. F., Candes, E. J., Ramdas, A. and Tibshirani, R. J. (2021). Annals of Statistics, 49,
486-507.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from .._fitting.record import Fit
from .._solver.batch import BLOCK, Array, blocks
from .._solver.workers import SERIAL, Workers

N_FOLDS = 10
# Roughly the steps of all the folds' fits, which decide whether workers are worth starting.
TOTAL_STEPS = 2000


class _Fold(NamedTuple):
    scores: Array  # (held-out rows, n_outputs)
    mean: Array  # (m, n_outputs) at the new rows
    scale: Array
    converged: bool


def conformal_limits(
    fit: Fit, X: Array, sigma: Array | float, miss: float, seed: int, workers: Workers
) -> tuple[Array, Array]:
    """Limits ``(m, n_outputs, 2)`` in the user's units, and which folds' fits failed."""
    sample, units = fit.sample, fit.sample.units
    new_row = sample.n_rows / fit.uncertainty.independent_rows
    rank = int(np.ceil((1 - miss) * (sample.n_rows + new_row) - 1e-9))
    limits = np.tile([-np.inf, np.inf], (len(X), sample.Y.shape[1], 1))
    if rank > sample.n_rows or len(units) < 3:
        return _confined(fit, X, limits), np.zeros(0, dtype=bool)
    order = np.random.default_rng(seed).permutation(len(units))
    fold_of_row = np.argsort(order)[units.of_row] % N_FOLDS
    held_out = [fold_of_row == fold for fold in np.unique(fold_of_row)]
    workers = workers.for_work(TOTAL_STEPS * fit.problem.step_work)
    folds = workers.map(partial(_fit_fold, fit, X, sigma), held_out, "folds")
    for rows in blocks(len(X), 4 * BLOCK // sample.Y.size):
        for side, sign in enumerate((-1, 1)):
            ends = [
                sign * f.mean[rows, :, None] + f.scale[rows, :, None] * f.scores.T for f in folds
            ]
            limits[rows, :, side] = sign * _ranked(np.concatenate(ends, axis=2), rank)
    return _confined(fit, X, limits), np.array([not fold.converged for fold in folds])


def _confined(fit: Fit, X: Array, limits: Array) -> Array:
    ends = fit.noise.support.confine(np.moveaxis(limits, -1, 0), fit.predict(X), observed=True)
    return np.moveaxis(ends, 0, -1)


def _ranked(values: Array, rank: int) -> Array:
    """The ``rank``-th smallest along the last axis."""
    found = np.partition(values, rank - 1)[..., rank - 1]
    return np.where(np.isnan(values).any(axis=-1), np.nan, found)


def _fit_fold(fit: Fit, X: Array, sigma: Array | float, rows: Array) -> _Fold:
    sample = fit.sample
    # From scratch, since any start taken from the whole fit has seen the held-out rows.
    fold = fit.recipe.fit(sample.subset(~rows), SERIAL)
    mean, scale = _mean_and_scale(fold, sample.X[rows], sample.sigma[rows])
    scores = np.abs(sample.Y[rows] - mean) / scale
    return _Fold(scores, *_mean_and_scale(fold, X, sigma), fold.members.converged)


def _mean_and_scale(fit: Fit, X: Array, sigma: Array | float) -> tuple[Array, Array]:
    mean = fit.predict(X)
    if fit.dof <= 0:
        return mean, np.ones_like(mean) * np.reshape(sigma, (-1, 1))
    deviation = fit.uncertainty.conformal_scale(fit.estimate_response(X, sigma))
    return mean, deviation.T * fit.scaling.y_scale
