"""Is there clear evidence against a model's form?

Three tests look for it, since each is blind to some misfit: replicates against the curve, smooth
waves along each input added to the linearised model, and agreement among neighbouring residuals.
All weight the rows by the learned noise, because uneven noise alone would set them off.
"""

import numpy as np
from scipy.special import ndtr
from scipy.stats import rankdata

from .._data.sample import replicate_sets
from .._fitting.record import Fit
from .._fitting.structure import leftover_structure
from .._solver.batch import Array, spread_rows
from .f_tests import f_test, least_squares_dof, least_variance, pure_error

# Each test's level. A right model then stands accused a few times in a thousand.
CLEAR = 1e-3
# A curve's own parameters absorb about one wave each. Most misfit lies in the next few.
EXTRA_WAVES = 2
# The waves are fitted to at most this many rows.
MAX_ROWS = 2000


def clear_misfit(fit: Fit, by: int | None) -> str | None:
    """The evidence, for a least-squares fit of one output. ``by`` is the column of levels."""
    X, dof = fit.sample.X, least_squares_dof(fit)
    if dof < 2 or np.mean((fit.residuals * fit.scaling.y_scale) ** 2) <= least_variance(fit):
        return None
    mean = fit.reweighted(fit.training_noise() ** -2) if fit.noise.varies else fit
    residuals, precision = mean.residuals[0], mean.precision[0]
    weighted, sets = residuals * np.sqrt(precision), replicate_sets(X)
    pure, pure_dof = pure_error(residuals, precision, sets), len(X) - int(sets[-1]) - 1
    rss = weighted @ weighted
    if 0 < pure_dof < dof and pure > 1e-12 * rss:
        if f_test(rss, dof, pure, pure_dof).pvalue < CLEAR:
            return "the replicates agree with each other far better than with the curve"
    elif pure_dof:
        return None  # rows are copies, or the curve passes through every set's mean
    rows = spread_rows(len(X), MAX_ROWS)
    jacobian = np.hstack([part[:, 0] for _, part in mean.whitened_jacobians()])[:, rows].T
    levels = np.zeros(len(X)) if by is None else X[:, by]
    inputs = X if by is None else np.delete(X, by, axis=1)
    chances = [
        _chance_of_waves(jacobian, weighted[rows], precision[rows], x, levels[rows])
        for x in inputs[rows].T
    ]
    if min(chances) * len(chances) < CLEAR or ndtr(-leftover_structure(X.T, weighted)) < CLEAR:
        return "the residuals follow a pattern"
    return None


def _chance_of_waves(
    jacobian: Array, weighted: Array, precision: Array, x: Array, levels: Array
) -> float:
    """The p-value for adding cosines in the rank of x, to each level."""
    members = levels[:, None] == np.unique(levels)
    n_waves = -(-jacobian.shape[1] // members.shape[1]) + EXTRA_WAVES
    waves = np.cos(np.pi * np.outer((rankdata(x) - 0.5) / len(x), np.arange(n_waves)))
    added = (waves[:, None] * members[..., None]).reshape(len(x), -1) * np.sqrt(precision)[:, None]
    simple = _leftover(jacobian, weighted)
    full = _leftover(np.hstack([jacobian, added / np.linalg.norm(added, axis=0).max()]), weighted)
    return f_test(*simple, *full).pvalue if 0 < full[1] < simple[1] else 1.0


def _leftover(design: Array, y: Array) -> tuple[float, int]:
    coefficients, _, rank, _ = np.linalg.lstsq(design, y, rcond=1e-9)
    return float(np.sum((y - design @ coefficients) ** 2)), len(y) - int(rank)
