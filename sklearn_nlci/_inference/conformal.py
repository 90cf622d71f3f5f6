"""CV+ prediction intervals on locally scaled residuals (Barber et al., 2021)."""

from functools import partial
from typing import NamedTuple

import numpy as np

from .._fitting.record import Fit
from .._solver.batch import BLOCK, Array, blocks
from .._solver.parallel import SERIAL, Workers
from .query import response_query

N_FOLDS = 10


class _Fold(NamedTuple):
    scores: Array  # (held-out rows, n_outputs)
    mean: Array  # (m, n_outputs) at the new rows
    scale: Array
    converged: bool


def conformal_limits(
    fit: Fit, X: Array, sigma: Array | float, miss: float, seed: int, workers: Workers
) -> tuple[Array, Array]:
    """Limits ``(m, n_outputs, 2)`` in the user's units, and which folds' fits failed."""
    sample = fit.sample
    rank = int(np.ceil((1 - miss) * (sample.n_observations + 1) - 1e-9))
    limits = np.tile([-np.inf, np.inf], (len(X), sample.Y.shape[1], 1))
    if rank > sample.n_observations or sample.n_observations < 3:
        return limits, np.zeros(0, dtype=bool)
    held_out = _deal(sample.counts, np.random.default_rng(seed))
    workers = workers.for_work(2000 * fit.problem.step_work)
    folds = workers.map(partial(_fit_fold, fit, X, sigma), list(held_out), "folds")
    counts = held_out[held_out > 0]
    for rows in blocks(len(X), 4 * BLOCK // (len(counts) * sample.Y.shape[1])):
        for side, sign in enumerate((-1, 1)):
            ends = [
                sign * f.mean[rows, :, None] + f.scale[rows, :, None] * f.scores.T for f in folds
            ]
            limits[rows, :, side] = sign * _ranked(np.concatenate(ends, axis=2), counts, rank)
    return limits, np.array([not fold.converged for fold in folds])


def _deal(counts: Array, rng: np.random.Generator) -> Array:
    """Deal the observations to the folds like cards: ``(folds, n)`` counts."""
    order = rng.permutation(len(counts))
    first = np.empty(len(counts))
    first[order] = np.cumsum(counts[order]) - counts[order]
    turn = (np.arange(N_FOLDS)[:, None] - first) % N_FOLDS
    dealt = counts // N_FOLDS + (turn < counts % N_FOLDS)
    return dealt[dealt.any(axis=1)]


def _ranked(values: Array, counts: Array, rank: int) -> Array:
    """The ``rank``-th smallest along the last axis, each value counted ``counts`` times."""
    if (counts == 1).all():
        found = np.partition(values, rank - 1)[..., rank - 1]
    else:
        found = np.quantile(
            values, (rank - 0.5) / counts.sum(), axis=-1, weights=counts, method="inverted_cdf"
        )
    return np.where(np.isnan(values).any(axis=-1), np.nan, found)


def _fit_fold(fit: Fit, X: Array, sigma: Array | float, held_out: Array) -> _Fold:
    sample, rows = fit.sample, held_out > 0
    # From scratch, since any start taken from the whole fit has seen the held-out rows.
    fold = fit.recipe.fit(sample.with_counts(sample.counts - held_out), SERIAL)
    mean, scale = _mean_and_scale(fold, sample.X[rows], sample.sigma[rows])
    scores = np.abs(sample.Y[rows] - mean) / scale
    return _Fold(scores, *_mean_and_scale(fold, X, sigma), fold.members.converged)


def _mean_and_scale(fit: Fit, X: Array, sigma: Array | float) -> tuple[Array, Array]:
    mean = fit.predict(X)
    if fit.dof <= 0:
        return mean, np.ones_like(mean) * np.reshape(sigma, (-1, 1))
    query = response_query(fit, X, sigma)
    # Without decay the linearised variance can be infinite, which would hide a bad score.
    deviation = query.deviation if fit.decayed else query.noise
    return mean, deviation.T * fit.scaling.y_scale
