"""Structure in residuals that takes several features at once to see.

Among idle features, a row's nearest neighbours are not near in the few that matter. So small sets
of features are tried in turn, as many as are cheap beside the training. Their rows are put in a
grid of cells. Residuals that agree within cells show structure of any form, and the grid's
Fourier transform shows a plane wave that is too fine for that.

References
----------
Zheng, J. X. (1996). A consistent test of functional form via nonparametric estimation
techniques. Journal of Econometrics, 75, 263-289.
"""

from itertools import combinations
from math import comb
from typing import NamedTuple

import numpy as np
from scipy.fft import fftfreq, next_fast_len, rfftn
from scipy.special import chdtrc, chdtri

from .._solver.batch import Array

# Cells are tested in up to so many features, and with at least so many rows to a cell.
MOST_FOR_CELLS, ROWS_PER_CELL = 3, 2
# A wave's grid has so many bins along a feature. A cycle needs three of them.
FEWEST_BINS, MOST_BINS = 5, 40
# That grid is padded, to find the peaks between whole cycles.
PADDING = 1.5
# Peaks are sought in this many rows, and the best one is then judged in all.
PEAK_ROWS = 10_000
# The steps from a peak to the wave of least squares.
POLISHING_STEPS = 2


class Cells(NamedTuple):
    """The grid within whose cells the residuals agree most clearly."""

    features: Array
    agreement: Array  # (k,) a sum of products, which is like chi-squared less its mean
    dof: Array  # (k,)
    weight: float  # what the agreement would be if all of the residuals were structure
    n_looks: int

    def chance(self) -> Array:
        return chdtrc(self.dof, np.maximum(self.dof + self.agreement, 0)) * self.n_looks

    def shares(self, chance: float) -> Array:
        """Of the residuals' variance, beyond what some grid would show with this chance."""
        return (self.agreement + self.dof - chdtri(self.dof, chance / self.n_looks)) / self.weight


class Wave(NamedTuple):
    frequencies: Array  # (n_inputs,) radians for each unit of an input
    energies: Array  # (k,) the sum of squares that it explains
    n_looks: int


def clearest_cells(places: Array, residuals: Array, n_judged: int, budget: float) -> Cells | None:
    """For ``(n, n_features)`` ranks and ``(k, n)`` residuals, of which the first few choose."""
    (n_rows, n_features), found = places.shape, []
    for size in range(2, 1 + min(MOST_FOR_CELLS, n_features)):
        if comb(n_features, size) * n_rows * n_judged > budget:
            break
        subsets, n_bins = np.array([*combinations(range(n_features), size)]), 2
        while ROWS_PER_CELL * (n_bins := 2 * n_bins) ** size <= n_rows:
            cells = _cells((n_bins * places.T / (n_rows + 1)).astype(int), subsets, n_bins)
            agreement, dof, _ = _agreement(cells, n_bins**size, residuals[:n_judged])
            scores = (agreement / np.sqrt(dof)).max(axis=0)
            best = scores.argmax()
            chosen = _agreement(cells[best, None] % n_bins**size, n_bins**size, residuals)
            agreement, dof, weight = (part[..., 0] for part in chosen)
            found.append(Cells(subsets[best], agreement, dof, float(weight), scores.size))
    if not found:
        return None
    clearest = min(found, key=lambda cells: cells.chance()[:n_judged].min())
    return clearest._replace(n_looks=n_judged * sum(cells.n_looks for cells in found))


def strongest_plane_wave(
    inputs: Array, used: Array, residuals: Array, n_judged: int, budget: float
) -> Wave | None:
    """Across two or more of the ``used`` inputs, ``(n_inputs, n)`` in a random order of rows."""
    few, judged = inputs[:, :PEAK_ROWS], residuals[:n_judged, :PEAK_ROWS]
    n_values = 1 + np.count_nonzero(np.diff(np.sort(few[used])), axis=1)
    used, peaks = used[n_values >= FEWEST_BINS], []
    for size in range(2, 1 + len(used)):
        n_cells = budget / n_judged / comb(len(used), size)
        if (n_bins := int(min(MOST_BINS, n_cells ** (1 / size) / PADDING))) >= FEWEST_BINS:
            subsets = np.array([*combinations(used, size)])
            peaks.append(_peak(few, subsets, judged, n_bins))
    if not peaks:
        return None
    rough = max(peaks, key=lambda peak: peak.energies.max() - 2 * np.log(peak.n_looks))
    frequencies, chosen = rough.frequencies, np.flatnonzero(rough.frequencies)
    frequencies[chosen] = _polished(
        frequencies[chosen], inputs[chosen], residuals[rough.energies.argmax()]
    )
    terms = _sine_and_cosine(frequencies @ inputs)
    explained = terms @ np.linalg.lstsq(terms, residuals.T)[0]
    return Wave(frequencies, np.sum(explained**2, axis=0), rough.n_looks * len(peaks))


def _cells(bins: Array, subsets: Array, n_bins: int) -> Array:
    """``(n_subsets, n)``: each row's cell, in the subsets' grids laid end to end."""
    cells = np.arange(len(subsets))[:, None]
    for features in subsets.T:
        cells = n_bins * cells + bins[features]
    return cells


def _sums(cells: Array, n_cells: int, values: Array) -> Array:
    """``(k, n_subsets, n_cells)``, for ``(k, n)`` values."""
    flat, n_subsets = cells.ravel(), len(cells)
    sums = [np.bincount(flat, np.tile(row, n_subsets), n_subsets * n_cells) for row in values]
    return np.reshape(sums, (len(values), n_subsets, n_cells))


def _agreement(cells: Array, n_cells: int, residuals: Array) -> tuple[Array, Array, Array]:
    squares = residuals**2
    table = _sums(cells, n_cells, np.vstack([squares[:1] ** 0, residuals, squares, squares**2]))
    counts, (sums, of_squares, of_fourths) = np.maximum(table[0], 1), np.split(table[1:], 3)
    # The variance comes from the residuals' own sizes, so uneven noise is no structure.
    dof = np.sum((of_squares**2 - of_fourths) / counts**2, axis=2).clip(1)
    return np.sum((sums**2 - of_squares) / counts, axis=2), dof, (counts - 1).sum(axis=1).clip(1)


def _peak(inputs: Array, subsets: Array, residuals: Array, n_bins: int) -> Wave:
    size, side = subsets.shape[1], next_fast_len(int(PADDING * n_bins), real=True)
    widths = np.maximum(np.ptp(inputs, axis=1), np.finfo(float).tiny) / (n_bins - 0.5)
    bins = ((inputs - inputs.min(axis=1, keepdims=True)) / widths[:, None]).astype(int)
    grids = _sums(_cells(bins, subsets, n_bins), n_bins**size, residuals)
    grids = grids.astype(np.float32).reshape(-1, len(subsets), *[n_bins] * size)
    amplitudes = np.abs(rfftn(grids, [side] * size))
    _, subset, *peak = np.unravel_index(amplitudes.argmax(), amplitudes.shape)
    frequencies, chosen = np.zeros(len(inputs)), subsets[subset]
    frequencies[chosen] = 2 * np.pi * fftfreq(side)[peak] / widths[chosen]
    energies = 2 * np.abs(residuals @ np.exp(1j * (frequencies @ inputs))) ** 2 / inputs.shape[1]
    # Polishing tries the frequencies between those of the grid too.
    return Wave(frequencies, energies, size * amplitudes.size)


def _polished(frequencies: Array, inputs: Array, residuals: Array) -> Array:
    for _ in range(POLISHING_STEPS):
        terms = _sine_and_cosine(frequencies @ inputs)
        of_sine, of_cosine = np.linalg.lstsq(terms, residuals)[0]
        jacobian = np.hstack([(inputs * (terms @ [-of_cosine, of_sine])).T, terms])
        frequencies = frequencies + np.linalg.lstsq(jacobian, residuals)[0][: len(inputs)]
    return frequencies


def _sine_and_cosine(phases: Array) -> Array:
    return np.column_stack([np.sin(phases), np.cos(phases)])
