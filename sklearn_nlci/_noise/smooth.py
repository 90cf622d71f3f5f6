"""Noise that varies with the inputs.

``log sigma`` is a sum of smooth terms, one for each input and one for the fitted mean,
fitted by a penalised gamma quasi-likelihood. Each term is a cosine series in its
variable's rank, so it stays level beyond the data, and the evidence sets its size.
"""

from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from .._solver.batch import Array, spread_rows
from .law import Law, Rows
from .powers import score_statistics

# Quantiles that stand for a variable's ranks: more than the highest cosine has turns.
N_KNOTS = 17
# This many rows settle a few dozen coefficients.
MAX_ROWS = 20_000
# The fit is to |residual|^POWER: nearly as efficient as squares, and steadier.
POWER = 1.5
# A residual counts as at most six times the local size, to resist outliers.
MAX_RATIO = 6**POWER
# The variance of a term's first coefficient, before the evidence is heard.
PRIOR = 0.04 * POWER**2
# Terms in all, and the fewest and most for one variable. Higher ones shrink by this power.
N_TERMS, TERM_RANGE, SMOOTHNESS = 30, (4, 12), 1.2
# Scoring has settled by then. It changes no log size by more than this in one step.
N_ITERATIONS, MAX_STEP = 8, 2.0
# Sizes are at least this share of their mean, so that exact zeros have a logarithm.
LEAST_SIZE = 1e-9
# The first-order effect of leaving a row out fails near a leverage of one. Within these
# limits it stays finite.
MAX_LEVERAGE, MAX_SHIFT = 0.9, 20.0
# The variance of size / mean size is about this for normal errors, and is never taken as less.
LEAST_DISPERSION = 0.5
# The gain in log-likelihood, overall and for each variable, that pays for having tuned each
# term's size on the same rows.
MARGIN, MARGIN_PER_VARIABLE = 5, 0.2
# A law that gains so much has a score above this on one of the first few cosines.
LEAST_SCORE, SCORED_TERMS = 2.5, 4


@dataclass(frozen=True)
class SmoothLaw(Law):
    knots: Array  # (n_variables, N_KNOTS) quantiles
    coefficients: Array  # (n_variables, n_terms)
    offset: float
    bounds: Array  # of log sigma over the training rows

    def log_factor(self, rows: Rows) -> Array:
        variables, log_scale = [*rows.inputs, rows.mean], np.full(len(rows.mean), self.offset)
        for values, knots, coefficients in zip(variables, self.knots, self.coefficients):
            log_scale += coefficients @ _cosines(values, knots, len(coefficients))
        return np.clip(log_scale, *self.bounds)


class SmoothFit(NamedTuple):
    law: SmoothLaw
    surplus: float  # its gain over constant noise with each row left out, less the margin
    held_out_ratio: Array  # each row's level without that row, over its level with it


def may_vary_smoothly(rows: Rows, residuals: Array) -> Array:
    """A quick look at whether `fit_smooth_law` could show a surplus, for one fit or many."""
    used = spread_rows(residuals.shape[-1], MAX_ROWS)
    variables = np.concatenate([rows.inputs[..., used], rows.mean[..., None, used]], axis=-2)
    variables = variables.reshape(-1, len(used))
    ranks = np.array([*map(np.ndarray.searchsorted, np.sort(variables), variables)])
    waves = _waves(len(used))
    cosines = waves.take(ranks, axis=1).swapaxes(0, 1).reshape(*residuals.shape[:-1], -1, len(used))
    return np.abs(score_statistics(cosines, residuals[..., used])).max(axis=-1) > LEAST_SCORE


@lru_cache(maxsize=16)
def _waves(n_rows: int) -> Array:
    return np.cos(np.pi / n_rows * np.arange(n_rows) * np.arange(1, SCORED_TERMS + 1)[:, None])


def fit_smooth_law(rows: Rows, residuals: Array, mean_errors: Array) -> SmoothFit:
    """Fit to residuals that have been corrected for leverage, and for the earlier laws.

    ``mean_errors`` are about as large as the errors in the rows' fitted means.
    """
    held_out_ratio = np.ones(len(residuals))
    used = spread_rows(len(residuals), MAX_ROWS)
    variables = [values[used] for values in (*rows.inputs, rows.mean)]
    size = np.abs(residuals[used]) ** POWER
    size = size / (size.mean() or 1) + LEAST_SIZE
    n_variables = len(variables)
    n_terms = int(np.clip(N_TERMS // n_variables, *TERM_RANGE))
    knots = np.quantile(variables, np.linspace(0, 1, N_KNOTS), axis=1).T
    # Among rows with one true mean, the fitted means differ only by their own residuals. Ranks
    # would magnify that into a law, so they are no finer than the means are known.
    blurred = variables[-1] + np.array([[-2], [2]]) * mean_errors[used]
    knots[-1] = np.quantile(blurred, np.linspace(0, 1, N_KNOTS))
    basis = np.vstack([_cosines(*pair, n_terms) for pair in zip(variables, knots)])
    centre = basis.mean(axis=1)
    basis -= centre[:, None]
    gram = basis @ basis.T

    coefficients, prior = np.zeros(len(basis)), np.full(n_variables, PRIOR)
    log_size = np.zeros(len(size))
    for _ in range(N_ITERATIONS):
        excess = np.minimum(size / np.exp(log_size), MAX_RATIO)
        excess -= excess.mean()
        ridge = np.repeat(max(np.mean(excess**2), LEAST_DISPERSION) / prior, n_terms)
        inverse = np.linalg.inv(gram + np.diag(ridge))
        step = inverse @ (basis @ excess - ridge * coefficients)
        coefficients += step / max(1, np.abs(step @ basis).max() / MAX_STEP)
        log_size = coefficients @ basis
        offset = np.log(np.mean(size / np.exp(log_size)))
        log_size += offset
        determined = (1 - ridge * inverse.diagonal()).reshape(n_variables, -1).sum(axis=1)
        energy = (coefficients**2).reshape(n_variables, -1).sum(axis=1)
        prior = (energy + PRIOR / n_variables) / (determined + 1)

    leverage = np.minimum(np.einsum("kn,kn->n", inverse @ basis, basis), MAX_LEVERAGE)
    ratio = size / np.exp(log_size)
    shift = -leverage / (1 - leverage) * (np.minimum(ratio, MAX_RATIO) - 1)
    loss = log_size + shift + ratio * np.exp(np.minimum(-shift, MAX_SHIFT))
    gain = np.sum(1 - loss) / max(np.mean((ratio - 1) ** 2), LEAST_DISPERSION)
    held_out_ratio[used] = np.exp(np.maximum(shift, -MAX_SHIFT) / POWER)
    law = SmoothLaw(
        knots,
        coefficients.reshape(n_variables, -1) / POWER,
        float(offset - coefficients @ centre) / POWER,
        np.array([log_size.min(), log_size.max()]) / POWER,
    )
    return SmoothFit(law, gain - MARGIN - MARGIN_PER_VARIABLE * n_variables, held_out_ratio)


def _cosines(values: Array, knots: Array, n_terms: int) -> Array:
    distinct, place = np.unique(knots, return_inverse=True)
    ranks = np.bincount(place, np.linspace(0, np.pi, len(knots))) / np.bincount(place)
    first = np.cos(np.interp(values, distinct, ranks))
    cosines = np.polynomial.chebyshev.chebvander(first, n_terms).T[1:]
    return cosines / np.arange(1, n_terms + 1)[:, None] ** SMOOTHNESS
