"""Noise that varies with the inputs.

``log sigma`` is a sum of smooth terms, one for each input and one for the fitted mean.
They are fitted to absolute residuals by a penalised gamma quasi-likelihood, which heavy
tails disturb far less than they do a fit to squares. Each term is a cosine series in its
variable's rank, so it stays level beyond the data, and the evidence sets its smoothness.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .._solver.batch import Array
from .tuning import K

N_KNOTS = 17
MAX_ROWS = 20_000
# Leave-one-out log-likelihood that varying noise must gain over constant noise.
MIN_GAIN = 3.0
# A residual counts as at most this many times the local mean, to resist outliers.
MAX_RATIO = 6.0


@dataclass(frozen=True)
class NoiseCurve:
    knots: Array  # (n_variables, N_KNOTS) quantiles
    coefficients: Array  # (n_variables, n_terms)
    offset: float
    bounds: Array  # of log sigma over the training rows

    def scale(self, variables: Sequence[Array]) -> Array:
        """The relative noise level at ``(n_variables, n)`` values."""
        log_scale = np.full(len(variables[0]), self.offset)
        for values, knots, coefficients in zip(
            variables, self.knots, self.coefficients
        ):
            log_scale += coefficients @ _cosines(values, knots, len(coefficients))
        return np.exp(np.clip(log_scale, *self.bounds))


class NoiseFit(NamedTuple):
    curve: NoiseCurve
    gain: float
    held_out_ratio: Array  # each row's level without that row, over its level with it


def fit_noise(variables: Sequence[Array], residuals: Array, counts: Array) -> NoiseFit:
    """Fit to ``(n_variables, n)`` values and residuals corrected for leverage."""
    held_out_ratio = np.ones(len(counts))
    rows = slice(None, None, -(-len(counts) // MAX_ROWS))
    variables = [values[rows] for values in variables]
    size, counts = np.abs(residuals[rows]) ** K["pw"], counts[rows]
    size = size / (np.average(size, weights=counts) or 1) + 1e-6
    n_variables = len(variables)
    n_terms = int(np.clip(K["terms"] // n_variables, K["tmin"], 12))
    knots = np.quantile(variables, np.linspace(0, 1, N_KNOTS), axis=1).T
    basis = np.vstack([_cosines(*pair, n_terms) for pair in zip(variables, knots)])
    centre = basis @ counts / counts.sum()
    basis -= centre[:, None]
    gram = (basis * counts) @ basis.T

    coefficients = np.zeros(len(basis))
    prior = np.full(n_variables, K["tau"] * K["pw"] ** 2)
    log_scale = np.zeros(len(size))
    for _ in range(8):
        ratio = size / np.exp(log_scale)
        excess = np.minimum(ratio, MAX_RATIO ** K["pw"]) - 1
        excess -= np.average(excess, weights=counts)
        dispersion = max(np.average(excess**2, weights=counts), 0.5)
        ridge = np.repeat(dispersion / prior, n_terms)
        inverse = np.linalg.inv(gram + np.diag(ridge))
        coefficients += inverse @ (basis @ (counts * excess) - ridge * coefficients)
        log_scale = coefficients @ basis
        offset = np.log(np.average(size / np.exp(log_scale), weights=counts))
        log_scale += offset
        determined = (
            (1 - ridge * inverse.diagonal()).reshape(n_variables, -1).sum(axis=1)
        )
        energy = (coefficients**2).reshape(n_variables, -1).sum(axis=1)
        prior = (energy + K["na"] * K["tau"] * K["pw"] ** 2 / n_variables) / (
            determined + K["na"]
        )

    leverage = np.minimum(np.einsum("kn,kn->n", inverse @ basis, basis), 0.9)
    ratio = size / np.exp(log_scale)
    shift = -leverage / (1 - leverage) * (np.minimum(ratio, MAX_RATIO ** K["pw"]) - 1)
    loss = log_scale + shift + ratio * np.exp(-shift)
    gain = float(
        counts @ (1 - loss) / max(np.average((ratio - 1) ** 2, weights=counts), 0.5)
    )
    held_out_ratio[rows] = np.exp(shift / K["pw"])
    curve = NoiseCurve(
        knots,
        coefficients.reshape(n_variables, -1) / K["pw"],
        float(offset - coefficients @ centre) / K["pw"],
        np.array([log_scale.min(), log_scale.max()]) / K["pw"],
    )
    return NoiseFit(curve, gain, held_out_ratio)


def _cosines(values: Array, knots: Array, n_terms: int) -> Array:
    distinct, place = np.unique(knots, return_inverse=True)
    ranks = np.bincount(place, np.linspace(0, np.pi, len(knots))) / np.bincount(place)
    frequency = np.arange(1, n_terms + 1)[:, None]
    return (
        np.cos(frequency * np.interp(values, distinct, ranks)) / frequency ** K["decay"]
    )
