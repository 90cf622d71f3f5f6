"""Widen a fit whose inputs were picked from many, by how well they matched y.

The best of many useless inputs explain some of the noise by luck. The residuals are then too
small by that share, and the fit is wrong by as much. So the share is estimated from the number of
candidates, and added to both. Inputs that are too strong to be luck cost nothing. A
component that pools many inputs pools their luck too, so its strength proves nothing.

References
----------
Foster, D. P. and George, E. I. (1994). The risk inflation criterion for multiple regression.
Annals of Statistics, 22, 1947-1975.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from .._fitting.record import Fit
from .._solver.batch import Array
from .._solver.threads import numerical_work


class Selection(NamedTuple):
    n_given: int
    n_kept: int
    weighs_all: bool  # whether it builds components of all the inputs, as PLS does
    pooled_later: bool  # whether a later step does, as PCA does


@numerical_work()
def after_selection(fit: Fit, selection: Selection) -> Fit:
    """What the residuals lack of the noise is in the fitted values, and so is error there too."""
    ratios = _noise_inflation(fit, selection)
    leverage = np.maximum(fit.leverage.mean(axis=1), 1 / fit.sample.n_rows)
    known = fit.recipe.absolute_sigma
    noise = fit.noise if known else replace(fit.noise, levels=fit.noise.levels * np.sqrt(ratios))
    inflation = fit.uncertainty.inflation * float(np.mean(ratios + (ratios - 1) / leverage))
    return Fit.of(fit.recipe, noise, replace(fit.uncertainty, inflation=inflation))


def _noise_inflation(fit: Fit, selection: Selection) -> Array:
    """For each output, the noise's variance over that of the residuals."""
    n_given, n_kept, weighs_all, pooled_later = selection
    n_rows, ratios = fit.sample.n_rows, []
    inputs = fit.scaling.inputs(fit.sample.X)[0, : fit.sample.X.shape[1]]
    design = np.vstack([np.ones(n_rows), inputs]).T
    for y, residuals, weights, spent in zip(
        fit.scaling.targets(fit.sample.Y)[0], fit.residuals, fit.precision**0.5, fit.leverage.sum(1)
    ):
        X, y, dof = design * weights[:, None], y * weights, max(n_rows - spent, 1)
        variance = np.sum((residuals * weights) ** 2) / dof + fit.rounding**2
        strong, gains = np.arange(X.shape[1]) == 0, _gains(X, y)
        # First as if every input were luck, and then without those that stand out even so.
        while True:
            n_strong = min(int(strong.sum()) - 1, n_kept)
            luck = _lucky_gain(n_given - n_strong, n_kept - n_strong)
            luck = n_given - n_kept if weighs_all else luck
            most = max(_residual_variance(X[:, strong], y) / variance, 1)
            ratio = np.exp(min(luck / fit.uncertainty.independent_rows, np.log(most)))
            found = ~strong & (gains > 2 * np.log(n_given) * ratio * variance)
            if weighs_all or pooled_later or not found.any():
                break
            strong |= found
        ratios.append(ratio)
    return np.array(ratios)


def _lucky_gain(n_given: int, n_kept: int) -> float:
    """How far the sum of the largest of so many chi-squares exceeds that of as many at random."""
    if not n_kept:
        return 0.0
    cut = -ndtri(n_kept / n_given / 2)
    return float(n_given * cut * np.exp(-(cut**2) / 2) * np.sqrt(2 / np.pi))


def _gains(X: Array, y: Array) -> Array:
    """The rise in a linear fit's sum of squares if each column is left out."""
    inverse = np.linalg.pinv(X / (np.linalg.norm(X, axis=0) + np.finfo(float).tiny))
    return (inverse @ y) ** 2 / (np.sum(inverse**2, axis=1) + np.finfo(float).tiny)


def _residual_variance(X: Array, y: Array) -> float:
    residuals = y - X @ np.linalg.lstsq(X, y)[0]
    return float(residuals @ residuals / max(len(y) - X.shape[1], 1))
