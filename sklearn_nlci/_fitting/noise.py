"""Noise that varies with the inputs.

``log sigma`` is a sum of smooth terms, one for each input and one for the fitted mean,
fitted by a penalised gamma quasi-likelihood. Each term is a cosine series in its
variable's rank, so it stays level beyond the data, and the evidence sets its size.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .._solver.batch import Array, spread_rows

N_KNOTS = 17
MAX_ROWS = 20_000
# The fit is to |residual|^POWER: nearly as efficient as squares, and steadier.
POWER = 1.5
# A residual counts as at most six times the local size, to resist outliers.
MAX_RATIO = 6**POWER
# The variance of a term's first coefficient, before the evidence is heard.
PRIOR = 0.04 * POWER**2


@dataclass(frozen=True)
class NoiseCurve:
    knots: Array  # (n_variables, N_KNOTS) quantiles
    coefficients: Array  # (n_variables, n_terms)
    offset: float
    bounds: Array  # of log sigma over the training rows

    def scale(self, variables: Sequence[Array]) -> Array:
        """The relative noise level at the values of the inputs and of the mean."""
        log_scale = np.full(len(variables[0]), self.offset)
        for values, knots, coefficients in zip(variables, self.knots, self.coefficients):
            log_scale += coefficients @ _cosines(values, knots, len(coefficients))
        return np.exp(np.clip(log_scale, *self.bounds))


class NoiseFit(NamedTuple):
    curve: NoiseCurve
    supported: bool  # whether it clearly beats constant noise, leaving each row out
    held_out_ratio: Array  # each row's level without that row, over its level with it


def fit_noise(variables: Sequence[Array], residuals: Array, counts: Array) -> NoiseFit:
    """Fit to residuals that have been corrected for leverage."""
    held_out_ratio = np.ones(len(counts))
    rows = spread_rows(len(counts), MAX_ROWS)
    variables = [values[rows] for values in variables]
    size, counts = np.abs(residuals[rows]) ** POWER, counts[rows]
    shares = counts / counts.sum()
    size = size / (size @ shares or 1) + 1e-9
    n_variables = len(variables)
    n_terms = int(np.clip(30 // n_variables, 4, 12))
    knots = np.quantile(variables, np.linspace(0, 1, N_KNOTS), axis=1).T
    basis = np.vstack([_cosines(*pair, n_terms) for pair in zip(variables, knots)])
    centre = basis @ shares
    basis -= centre[:, None]
    gram = (basis * counts) @ basis.T

    coefficients, prior = np.zeros(len(basis)), np.full(n_variables, PRIOR)
    log_size = np.zeros(len(size))
    for _ in range(8):
        excess = np.minimum(size / np.exp(log_size), MAX_RATIO)
        excess -= excess @ shares
        ridge = np.repeat(max(excess**2 @ shares, 0.5) / prior, n_terms)
        inverse = np.linalg.inv(gram + np.diag(ridge))
        step = inverse @ (basis @ (counts * excess) - ridge * coefficients)
        coefficients += step / max(1, np.abs(step @ basis).max() / 2)
        log_size = coefficients @ basis
        offset = np.log(size / np.exp(log_size) @ shares)
        log_size += offset
        determined = (1 - ridge * inverse.diagonal()).reshape(n_variables, -1).sum(axis=1)
        energy = (coefficients**2).reshape(n_variables, -1).sum(axis=1)
        prior = (energy + PRIOR / n_variables) / (determined + 1)

    leverage = np.minimum(np.einsum("kn,kn->n", inverse @ basis, basis), 0.9)
    ratio = size / np.exp(log_size)
    shift = -leverage / (1 - leverage) * (np.minimum(ratio, MAX_RATIO) - 1)
    loss = log_size + shift + ratio * np.exp(np.minimum(-shift, 20))
    gain = counts @ (1 - loss) / max((ratio - 1) ** 2 @ shares, 0.5)
    held_out_ratio[rows] = np.exp(np.maximum(shift, -20) / POWER)
    curve = NoiseCurve(
        knots,
        coefficients.reshape(n_variables, -1) / POWER,
        float(offset - coefficients @ centre) / POWER,
        np.array([log_size.min(), log_size.max()]) / POWER,
    )
    # The margin, in log-likelihood, pays for having tuned each term's size on these rows.
    return NoiseFit(curve, bool(gain > 5 + 0.2 * n_variables), held_out_ratio)


def _cosines(values: Array, knots: Array, n_terms: int) -> Array:
    distinct, place = np.unique(knots, return_inverse=True)
    ranks = np.bincount(place, np.linspace(0, np.pi, len(knots))) / np.bincount(place)
    first = np.cos(np.interp(values, distinct, ranks))
    cosines = np.polynomial.chebyshev.chebvander(first, n_terms).T[1:]
    return cosines / np.arange(1, n_terms + 1)[:, None] ** 1.2
