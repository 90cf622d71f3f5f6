"""Noise that varies with the inputs.

``log sigma`` is a sum of smooth terms, one for each input and one for the fitted mean,
fitted by a penalised gamma quasi-likelihood. Each term is a cosine series in its
variable's rank, so it stays level beyond the data, and the evidence sets its size.

A sum spreads a loud corner's noise along both of its inputs, and blurs a loud edge. It is still
highest there, so a parabola in the sum, fitted to left-out rows, puts the noise back in its place.
"""

from dataclasses import dataclass, replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.polynomial.chebyshev import chebval, chebvander
from numpy.polynomial.polynomial import polyval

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
# The prior deviation of the parabola's two terms, over that of the sum. Its level is all but free.
BEND_PRIOR = np.array([1e3, 0.2, 0.2])
# It is kept if it pays Akaike's price for those two.
BEND_MARGIN = 2.0
# A law that gains so much has a score above this on one of the first few cosines.
LEAST_SCORE, SCORED_TERMS = 2.5, 4


@dataclass(frozen=True)
class SmoothLaw(Law):
    knots: Array  # (n_variables, N_KNOTS) quantiles
    coefficients: Array  # (n_variables, n_terms)
    offset: float
    bounds: Array  # of the sum over the training rows
    bend: tuple[float, ...] = (0.0, 1.0)  # log sigma, as a polynomial in the sum

    def log_factor(self, rows: Rows) -> Array:
        variables, log_scale = [*rows.inputs, rows.mean], np.full(len(rows.mean), self.offset)
        series = np.pad(
            self.coefficients / _shrinkage(self.coefficients.shape[1]), [(0, 0), (1, 0)]
        )
        for values, knots, angles, own in zip(variables, self.knots, _angles(self.knots), series):
            log_scale += chebval(np.cos(np.interp(values, knots, angles)), own)
        return polyval(np.clip(log_scale, *self.bounds), self.bend)


class SmoothFit(NamedTuple):
    law: SmoothLaw
    surplus: Array  # its gain over constant noise with each row left out, less the margin
    held_out_ratio: Array  # each row's level without that row, over its level with it


def may_vary_smoothly(rows: Rows, residuals: Array) -> Array:
    """A quick look at whether `fit_smooth_law` could show a surplus, for one fit or many."""
    used = spread_rows(residuals.shape[-1], MAX_ROWS)
    variables = _variables(rows, used).reshape(-1, len(used))
    ranks = np.array([*map(np.ndarray.searchsorted, np.sort(variables), variables)])
    waves = _waves(len(used))
    cosines = waves.take(ranks, axis=1).swapaxes(0, 1).reshape(*residuals.shape[:-1], -1, len(used))
    return np.abs(score_statistics(cosines, residuals[..., used])).max(axis=-1) > LEAST_SCORE


@lru_cache(maxsize=16)
def _waves(n_rows: int) -> Array:
    return np.cos(np.pi / n_rows * np.arange(n_rows) * np.arange(1, SCORED_TERMS + 1)[:, None])


def fit_smooth_law(rows: Rows, residuals: Array) -> SmoothFit:
    """Fit to residuals that have been corrected for leverage, and for the earlier laws.

    No row's mean may betray its own residual. With many fits on a first axis, each array of the
    result has that axis too.
    """
    held_out_ratio, batch = np.ones(residuals.shape), residuals.shape[:-1]
    used = spread_rows(residuals.shape[-1], MAX_ROWS)
    variables = _variables(rows, used)
    size = _sizes(residuals[..., used])
    n_variables = variables.shape[-2]
    n_terms = int(np.clip(N_TERMS // n_variables, *TERM_RANGE))
    knots = _knots(variables)
    basis = _cosines(variables, knots, n_terms).reshape(*batch, -1, len(used))
    centre = _mean(basis)
    basis -= centre
    columns = basis.swapaxes(-1, -2)
    gram, by_variable = basis @ columns, (*batch, n_variables, n_terms)

    coefficients, prior = np.zeros(basis.shape[:-1]), np.full(by_variable[:-1], PRIOR)
    log_size = np.zeros(size.shape)
    for _ in range(N_ITERATIONS):
        excess = np.minimum(size / np.exp(log_size), MAX_RATIO)
        excess -= _mean(excess)
        ridge = (np.maximum(_mean(excess**2), LEAST_DISPERSION) / prior).repeat(n_terms, axis=-1)
        inverse = np.linalg.inv(gram + ridge[..., None] * np.eye(ridge.shape[-1]))
        step = _times(inverse, _times(basis, excess) - ridge * coefficients)
        longest = np.abs(_times(columns, step)).max(axis=-1, keepdims=True)
        coefficients += step / np.maximum(1, longest / MAX_STEP)
        log_size = _times(columns, coefficients)
        offset = np.log(_mean(size / np.exp(log_size)))
        log_size += offset
        determined = (1 - ridge * inverse.diagonal(0, -2, -1)).reshape(by_variable).sum(axis=-1)
        energy = (coefficients**2).reshape(by_variable).sum(axis=-1)
        prior = (energy + PRIOR / n_variables) / (determined + 1)

    leverage = np.minimum(np.einsum("...kn,...kn->...n", inverse @ basis, basis), MAX_LEVERAGE)
    ratio = size / np.exp(log_size)
    shift = -leverage / (1 - leverage) * (np.minimum(ratio, MAX_RATIO) - 1)
    loss = log_size + shift + ratio * np.exp(np.minimum(-shift, MAX_SHIFT))
    gain = np.sum(1 - loss, axis=-1) / np.maximum(np.mean((ratio - 1) ** 2, -1), LEAST_DISPERSION)
    held_out_ratio[..., used] = np.exp(np.maximum(shift, -MAX_SHIFT) / POWER)
    law = SmoothLaw(
        knots,
        coefficients.reshape(by_variable) / POWER,
        (offset[..., 0] - np.vecdot(coefficients, centre[..., 0])) / POWER,
        np.stack([log_size.min(axis=-1), log_size.max(axis=-1)], axis=-1) / POWER,
    )
    return SmoothFit(law, gain - MARGIN - MARGIN_PER_VARIABLE * n_variables, held_out_ratio)


def with_bend(smooth: SmoothFit, rows: Rows, residuals: Array) -> SmoothFit:
    """Add the parabola if it gains enough, on the same residuals as one fit's law."""
    used, law = spread_rows(len(residuals), MAX_ROWS), smooth.law
    sums, size = law.log_factor(rows), _sizes(residuals[used])
    seen = np.clip(sums + np.log(smooth.held_out_ratio), *law.bounds)
    mean, spread = seen[used].mean(), seen[used].std() + LEAST_SIZE
    # Hermite's polynomials of the standardised sum, so that neither term moves the level.
    terms = np.array([[spread, 0, 0], [-mean, 1, 0], [mean**2 - spread**2, -2 * mean, 1]])
    terms[2] /= spread
    basis, weights = POWER * polyval(seen[used], terms.T), np.zeros(3)
    for _ in range(N_ITERATIONS):
        excess = np.minimum(size / np.exp(POWER * seen[used] + weights @ basis), MAX_RATIO) - 1
        ridge = max(np.mean(excess**2), LEAST_DISPERSION) / BEND_PRIOR**2
        step = np.linalg.solve(basis @ basis.T + np.diag(ridge), basis @ excess - ridge * weights)
        weights += step / max(1, np.abs(step @ basis).max() / MAX_STEP)
    before, shift = size / np.exp(POWER * seen[used]), weights @ basis
    gain = len(size) * np.log(before.mean() / np.mean(before / np.exp(shift))) - shift.sum()
    if gain < BEND_MARGIN * max(np.mean(excess**2), LEAST_DISPERSION):
        return smooth
    change = weights @ terms
    ratio = smooth.held_out_ratio * np.exp(polyval(seen, change) - polyval(sums, change))
    bend = tuple((change + np.array([0, 1, 0])).tolist())
    return SmoothFit(replace(law, bend=bend), smooth.surplus, ratio)


def _sizes(residuals: Array) -> Array:
    size = np.abs(residuals) ** POWER
    return size / np.where(size.any(axis=-1, keepdims=True), _mean(size), 1) + LEAST_SIZE


def _variables(rows: Rows, used: Array) -> Array:
    return np.concatenate([rows.inputs[..., used], rows.mean[..., None, used]], axis=-2)


def _knots(values: Array) -> Array:
    return np.moveaxis(np.quantile(values, np.linspace(0, 1, N_KNOTS), axis=-1), 0, -1)


def _cosines(values: Array, knots: Array, n_terms: int) -> Array:
    """``(..., n_terms, n)``, for ``(..., n)`` values."""
    each = (part.reshape(-1, part.shape[-1]) for part in (values, knots, _angles(knots)))
    first = np.cos([*map(np.interp, *each)]).reshape(values.shape)
    return chebvander(first, n_terms).swapaxes(-1, -2)[..., 1:, :] / _shrinkage(n_terms)[:, None]


def _angles(knots: Array) -> Array:
    """Their ranks, from zero to pi. Equal knots share their mean rank."""
    tied = knots[..., None] == knots[..., None, :]
    return tied @ np.linspace(0, np.pi, knots.shape[-1]) / tied.sum(axis=-1)


def _shrinkage(n_terms: int) -> Array:
    return np.arange(1, n_terms + 1) ** SMOOTHNESS


def _mean(values: Array) -> Array:
    return values.sum(axis=-1, keepdims=True) / values.shape[-1]


def _times(matrices: Array, vectors: Array) -> Array:
    return (matrices @ vectors[..., None])[..., 0]
