"""CV+ prediction intervals on locally scaled residuals.

Folds hold whole groups. The rank is raised for the new row by one independent row's worth, which
under dependence is more than one score. The guarantee is then approximate.

References
----------
Barber, R. F., Candes, E. J., Ramdas, A. and Tibshirani, R. J. (2021). Annals of Statistics, 49,
486-507.
"""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from .._data.sample import Sample
from .._fitting.record import Fit, Recipe
from .._solver.batch import BLOCK, Array, blocks
from .._solver.threads import numerical_work
from .._solver.workers import SERIAL, Workers

# Roughly the steps of all the folds' fits, which decide whether workers are worth starting.
TOTAL_STEPS = 2000


class _Fold(NamedTuple):
    fit: Fit
    scores: Array  # (n_outputs, held-out rows), the greatest first


class _LastFolds:
    """The folds of the last seed that a fit was asked about. They stay out of every pickle."""

    def __init__(self, _: Fit | None = None) -> None:
        self.of_seed: dict[int, list[_Fold]] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), ()


@numerical_work()
def conformal_limits(
    fit: Fit, X: Array, sigma: Array | float, miss: float, seed: int, workers: Workers
) -> tuple[Array, Array]:
    """Limits ``(m, n_outputs, 2)`` in the user's units, and which folds' fits failed."""
    sample = fit.sample
    new_row = sample.n_rows / fit.uncertainty.independent_rows
    rank = int(np.ceil((1 - miss) * (sample.n_rows + new_row) - 1e-9))
    limits = np.tile([-np.inf, np.inf], (len(X), sample.Y.shape[1], 1))
    if rank > sample.n_rows or len(sample.groups or sample.X) < 3:
        return _confined(fit, X, limits), np.zeros(0, dtype=bool)
    last = fit.remembered(_LastFolds)
    folds = last.of_seed.get(seed) or _fit_folds(fit, seed, workers)
    last.of_seed = {seed: folds}
    from_top, signs = sample.n_rows - rank + 1, np.array([[-1], [1]])
    for rows in blocks(len(X), BLOCK // (len(folds) * sample.Y.shape[1])):
        levels = sigma[rows] if isinstance(sigma, np.ndarray) else sigma
        means, scales = np.stack([_mean_and_scale(f.fit, X[rows], levels) for f in folds], axis=-1)
        for output in range(sample.Y.shape[1]):
            scores = [fold.scores[output] for fold in folds]
            ends = _largest(
                signs * means[:, output, None], scales[:, output, None], scores, from_top
            )
            limits[rows, output] = signs.T * ends
    return _confined(fit, X, limits), np.array([not f.fit.members.converged for f in folds])


def _confined(fit: Fit, X: Array, limits: Array) -> Array:
    ends = fit.noise.support.confine(np.moveaxis(limits, -1, 0), fit.predict(X), observed=True)
    return np.moveaxis(ends, 0, -1)


def _largest(means: Array, scales: Array, scores: list[Array], rank: int) -> Array:
    """The ``rank``-th largest of ``mean + scale * score``, over the folds on the last axis.

    Each fold's values are in order. So look as far down each as is safe, and strike off those of
    the fold that is then highest. The time goes by the logarithm of the number of scores.
    """
    n_folds, sizes = len(scores), np.array([len(own) for own in scores])
    pooled, ends = np.concatenate(scores), np.cumsum(sizes)
    places = np.broadcast_to(ends - sizes, means.shape).copy()

    def values(ahead: int) -> Array:
        found = means + scales * pooled.take(places + ahead, mode="clip")
        return np.where(places + ahead < ends, found, -np.inf)

    undefined = np.isnan(values(0)).any(axis=-1)
    while rank > 1:
        step = (rank - 2) // n_folds + 1
        places += step * (values(step - 1).argmax(axis=-1, keepdims=True) == np.arange(n_folds))
        rank -= step
    return np.where(undefined, np.nan, values(0).max(axis=-1))


def _fit_folds(fit: Fit, seed: int, workers: Workers) -> list[_Fold]:
    units, (n_folds, recipe) = fit.sample.units, fit.recipe.for_folds()
    order = np.random.default_rng(seed).permutation(len(units))
    fold_of_row = np.argsort(order)[units.of_row] % n_folds
    held_out = [fold_of_row == fold for fold in np.unique(fold_of_row)]
    workers = workers.for_work(TOTAL_STEPS * fit.step_work)
    return workers.map(partial(_fit_fold, recipe, fit.sample), held_out, "folds")


def _fit_fold(recipe: Recipe, sample: Sample, rows: Array) -> _Fold:
    # From scratch, since any start taken from the whole fit has seen the held-out rows.
    fit = recipe.fit(sample.subset(~rows), SERIAL)
    mean, scale = _mean_and_scale(fit, sample.X[rows], sample.sigma[rows])
    scores = np.abs(sample.Y[rows] - mean) / scale
    return _Fold(fit, np.sort(scores.T)[:, ::-1])


def _mean_and_scale(fit: Fit, X: Array, sigma: Array | float) -> tuple[Array, Array]:
    mean = fit.predict(X)
    if fit.dof <= 0:
        return mean, np.ones_like(mean) * np.reshape(sigma, (-1, 1))
    deviation = fit.uncertainty.conformal_scale(fit.estimate_response(X, sigma))
    return mean, deviation.T * fit.scaling.y_scale
