"""The strongest single wave in residuals, along each input.

Its energy is the sum of squares that a sine and a cosine of one frequency explain. For independent
residuals of variance one, that is chi-squared with two degrees of freedom, however the rows are
spaced. Rows are put in narrow bins, so that one transform serves all the frequencies.

References
----------
Lomb, N. R. (1976). Astrophysics and Space Science, 39, 447-462.
"""

import numpy as np
from scipy.fft import next_fast_len, rfft

from .._solver.batch import Array

# Waves are sought up to this many cycles, as in ten years of hours, each with so many rows.
MOST_CYCLES, ROWS_PER_CYCLE = 4000, 2
# Past this many cycles each octave is as likely as the last, so that fast waves, which are many,
# hide no slow one.
SLOW_CYCLES = 30
# Bins in the shortest cycle. Padding to thrice as many finds the peaks between whole cycles.
BINS_PER_CYCLE, PADDING = 8, 3
# Where the rows meet a wave at only two opposite phases, its sine and cosine are one term.
LEAST_DETERMINANT = 0.01


def periodogram(inputs: Array, residuals: Array, most_cycles: float) -> tuple[Array, Array]:
    """The ``(m,)`` numbers of cycles over an input's range, and ``(k, n_features, m)`` energies.

    From ``(n_features, n)`` inputs and ``(k, n)`` residuals.
    """
    n_features, n = inputs.shape
    n_bins = next_fast_len(int(BINS_PER_CYCLE * max(most_cycles, SLOW_CYCLES)), real=True)
    places = inputs - inputs.min(axis=1, keepdims=True)
    places /= np.maximum(places.max(axis=1, keepdims=True), np.finfo(float).tiny)
    bins = np.rint((n_bins - 1) * places).astype(int) + n_bins * np.arange(n_features)[:, None]
    weights = np.vstack([np.ones(n), residuals - residuals.mean(axis=1, keepdims=True)])
    sums = [np.bincount(bins.ravel(), np.tile(w, n_features), n_bins * n_features) for w in weights]
    spectra = rfft(np.reshape(sums, (len(weights), n_features, n_bins)), PADDING * n_bins)
    tried = np.arange(1, int(PADDING * most_cycles) + 1)
    waves, window = spectra[1:, :, tried] / n, spectra[0][:, 2 * tried] / n
    explained = np.abs(waves) ** 2 - np.real(waves**2 * window.conj())
    energies = 2 * n * explained / np.maximum(1 - np.abs(window) ** 2, LEAST_DETERMINANT)
    return tried * (n_bins - 1) / (PADDING * n_bins), energies


def strongest_waves(inputs: Array, residuals: Array) -> tuple[Array, float]:
    """``(k, n_features)`` energies, less the price of being fast.

    Also how many independent looks the search along one feature amounts to.
    """
    cycles, energies = periodogram(
        inputs, residuals, min(MOST_CYCLES, inputs.shape[1] / ROWS_PER_CYCLE)
    )
    weights = np.minimum(SLOW_CYCLES / cycles, 1)
    return np.max(energies + 2 * np.log(weights), axis=2), float(weights.sum())
