"""Find the period of a pattern that repeats along a feature.

Units follow a cycle one turn at a time, and a year of weeks is beyond any number of them. Given
the phase, a few units follow every turn. Dependent errors and chirps spread their energy over a
band of frequencies, so only a line that stands clear of its surroundings counts.
"""

from functools import partial

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import fdtrc

from .._data.neighbours import normal_scores
from .._data.warps import Cycle
from .._solver.batch import Array, spread_rows
from .._uncertainty.mean_fit import MeanFit
from .periodogram import MOST_CYCLES, PADDING, ROWS_PER_CYCLE, periodogram

# Fewer turns do not show that a pattern repeats.
FEWEST_CYCLES = 3.5
# Enough for each of the most cycles that are sought.
MOST_ROWS = 30_000
# A line is this many cycles wide on each side. Its surroundings reach a third of its frequency
# further, and at least so many cycles.
LINE_WIDTH, LEAST_REACH = 1.5, 5.0
# How often a band may pass for a line.
FALSE_ALARMS = 1e-3


def find_cycle(fit: MeanFit, feature: int) -> Cycle | None:
    rows = spread_rows(fit.sample.n_rows, MOST_ROWS)
    x, scores = fit.sample.X[rows, feature], normal_scores(fit.standardised_residuals[:, rows])
    # Faster than this, a wave is an alias of a slower one.
    most = min(MOST_CYCLES, len(np.unique(x)) / 2)
    if min(most, len(x) / ROWS_PER_CYCLE) < FEWEST_CYCLES + LINE_WIDTH:
        return None
    cycles, energies = periodogram(x[None], scores, most)
    output, _, peak = np.unravel_index(energies.argmax(), energies.shape)
    if cycles[peak] < FEWEST_CYCLES:
        return None
    left_by = partial(_left_by_wave, (x - x.min()) / np.ptp(x), scores[output])
    best = minimize_scalar(
        lambda tried: np.sum(left_by(tried) ** 2),
        bounds=cycles[peak] + np.array([-1, 1]) / PADDING,
        options={"xatol": 1e-4},
    ).x
    # The wave itself would leak into its surroundings.
    background = periodogram(x[None], left_by(best)[None], most)[1][0, 0]
    if not _stands_clear(energies.max(), best, cycles, background):
        return None
    return Cycle(feature, float(np.ptp(x) / best))


def _left_by_wave(places: Array, scores: Array, n_cycles: float) -> Array:
    angles = 2 * np.pi * n_cycles * places
    design = np.column_stack([np.ones_like(angles), places, np.cos(angles), np.sin(angles)])
    return scores - design @ np.linalg.lstsq(design, scores)[0]


def _stands_clear(energy: float, n_cycles: float, cycles: Array, background: Array) -> bool:
    """An F test against its louder side, since the fit may have emptied the slower one."""
    distances = np.abs(cycles - n_cycles) - LINE_WIDTH
    near = (distances > 0) & (distances < max(n_cycles / 3, LEAST_REACH))
    sides = background[near & (cycles < n_cycles)], background[near & (cycles > n_cycles)]
    level = max(side.mean() for side in sides if len(side))
    return bool(n_cycles * fdtrc(2, near.sum() / PADDING, energy / level) < FALSE_ALARMS)
