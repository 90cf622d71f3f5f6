"""The strongest single wave in residuals, along each input.

Its energy is the sum of squares that a sine and a cosine of one frequency explain. For independent
residuals of variance one, that is chi-squared with two degrees of freedom, however the rows are
spaced. Rows are put in narrow bins, so that one transform serves all the frequencies.

References
----------
Lomb, N. R. (1976). Astrophysics and Space Science, 39, 447-462.
"""

import numpy as np
from scipy.fft import rfft

from .._solver.batch import Array

# Waves are sought up to this many cycles, each with at least so many rows.
MOST_CYCLES, ROWS_PER_CYCLE = 30, 3
# Eight to the shortest cycle. Padding to thrice as many finds the peaks between whole cycles.
N_BINS, PADDING = 256, 3
# Where the rows meet a wave at only two opposite phases, its sine and cosine are one term.
LEAST_DETERMINANT = 0.01


def strongest_waves(inputs: Array, residuals: Array) -> tuple[Array, float]:
    """``(k, n_features)`` energies, for ``(n_features, n)`` inputs and ``(k, n)`` residuals.

    Also how many independent looks the search along one feature amounts to.
    """
    n_features, n = inputs.shape
    places = inputs - inputs.min(axis=1, keepdims=True)
    places /= np.maximum(places.max(axis=1, keepdims=True), np.finfo(float).tiny)
    bins = ((N_BINS - 1) * places).astype(int) + N_BINS * np.arange(n_features)[:, None]
    weights = np.vstack([np.ones(n), residuals - residuals.mean(axis=1, keepdims=True)])
    sums = [np.bincount(bins.ravel(), np.tile(w, n_features), N_BINS * n_features) for w in weights]
    spectra = rfft(np.reshape(sums, (len(weights), n_features, N_BINS)), PADDING * N_BINS) / n
    cycles = min(MOST_CYCLES, n / ROWS_PER_CYCLE)
    tried = np.arange(1, int(PADDING * cycles) + 1)
    waves, window = spectra[1:, :, tried], spectra[0][:, 2 * tried]
    explained = np.abs(waves) ** 2 - np.real(waves**2 * window.conj())
    energies = 2 * n * explained / np.maximum(1 - np.abs(window) ** 2, LEAST_DETERMINANT)
    return energies.max(axis=2), len(tried)
