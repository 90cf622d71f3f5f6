"""Find the period of a pattern that repeats along a feature.

Units follow a cycle one turn at a time, and a year of weeks is beyond any number of them. Given
the phase, a few units follow every turn. There are two kinds of candidate. On a grid, such as days
or months, the residuals are folded at each short period, which shows a pattern of any shape.
Elsewhere it is the strongest wave. Dependent errors spread their energy over a band of
frequencies, so a candidate counts only if its lines stand clear of their surroundings.
"""

from collections.abc import Iterator

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import chdtrc, fdtrc

from .._data.neighbours import normal_scores
from .._data.warps import Cycle, bulk_of
from .._solver.batch import Array, spread_rows
from .._uncertainty.mean_fit import MeanFit
from .periodogram import MOST_CYCLES, PADDING, periodogram

# Fewer turns do not show that a pattern repeats: in the range of all the rows, and of their bulk.
FEWEST_CYCLES, FEWEST_IN_BULK = 3.5, 3.0
# Enough for each of the most cycles that are sought.
MOST_ROWS = 30_000
# Folds are up to this many steps long, as a day's half hours or a year's weeks are.
LONGEST_FOLD = 52
# Values are on a grid if they are all within this share of a step from it, as months in days are.
OFF_GRID = 0.15
# A line is this many cycles wide on each side. Its surroundings reach a third of the fundamental
# frequency further, and at least so many cycles.
LINE_WIDTH, LEAST_REACH = 1.5, 5.0
# How often chance may pass each test.
FALSE_ALARMS = 1e-3
# Rows that span fewer periods than this within a longer cycle do not show that the shorter repeats.
UNREPEATED, MOST_MULTIPLE = 1.5, 12


def find_cycle(fit: MeanFit, wavy: Array) -> Cycle | None:
    """``wavy`` are the features along which the residuals clearly have some structure."""
    rows = spread_rows(fit.sample.n_rows, MOST_ROWS)
    X, scores = fit.sample.X[rows], normal_scores(fit.standardised_residuals[:, rows])
    for feature, x in enumerate(X.T):
        gaps = np.diff(values := np.unique(x))
        if len(gaps) < 2 * FEWEST_CYCLES:
            continue
        places, n_steps = (x - values[0]) / np.ptp(values), np.ptp(values) / np.median(gaps)
        # Faster than this, a wave is an alias of a slower one.
        most = min(n_steps / 2, MOST_CYCLES)
        candidates = [*_best_fold(places, gaps, scores)]
        if feature in wavy:
            candidates += _strongest_wave(places, scores, most)
        for output, lines in candidates:
            # Far rows add turns that few rows see.
            repeats = lines[0] * np.ptp(bulk_of(np.sort(places))) > FEWEST_IN_BULK
            if repeats and _stand_clear(lines, places, scores[output], most):
                n_cycles = lines[0] / _unrefuted_multiple(places, lines[0])
                return Cycle(feature, float(np.ptp(values) / n_cycles))
    return None


def _best_fold(places: Array, gaps: Array, scores: Array) -> Iterator[tuple[int, Array]]:
    """If one is clear: its output, and the numbers of cycles of all its harmonics."""
    steps = gaps / np.median(gaps)
    if (np.abs(steps - steps.round()) > OFF_GRID * np.sqrt(steps)).any():
        return
    n_steps = steps.round().sum()
    periods = np.arange(2, min(LONGEST_FOLD, int(n_steps / FEWEST_CYCLES)) + 1)
    if not len(periods) or n_steps > LONGEST_FOLD * MOST_CYCLES:
        return
    index, chances = np.rint(places * n_steps).astype(int), np.ones((len(periods), len(scores)))
    for chance, period in zip(chances, periods):
        counts = np.bincount(phases := index % period)
        sums = np.array([np.bincount(phases, row) for row in scores])
        between = np.sum(sums**2 / np.maximum(counts, 1), axis=1)
        chance[:] = chdtrc(max(np.count_nonzero(counts) - 1, 1), between)
    best, output = np.unravel_index(chances.argmin(), chances.shape)
    if chances.min() * chances.size < FALSE_ALARMS:
        yield int(output), n_steps / periods[best] * np.arange(1, periods[best] // 2 + 1)


def _strongest_wave(places: Array, scores: Array, most: float) -> Iterator[tuple[int, Array]]:
    cycles, energies = periodogram(places[None], scores, most)
    output, _, peak = np.unravel_index(energies.argmax(), energies.shape)
    if cycles[peak] >= FEWEST_CYCLES:
        best = minimize_scalar(
            lambda tried: np.sum(_left_by(np.array([tried]), places, scores[output]) ** 2),
            bounds=cycles[peak] + np.array([-1, 1]) / PADDING,
            options={"xatol": 1e-4},
        )
        yield int(output), np.array([best.x])


def _left_by(lines: Array, places: Array, scores: Array) -> Array:
    """The residuals from a trend and waves with these numbers of cycles."""
    angles = 2 * np.pi * np.outer(places, lines)
    design = np.column_stack([np.ones_like(places), places, np.cos(angles), np.sin(angles)])
    return scores - design @ np.linalg.lstsq(design, scores, rcond=1e-6)[0]


def _stand_clear(lines: Array, places: Array, scores: Array, most: float) -> bool:
    """An F test of each line against its louder side: the fit may have emptied the slower one."""
    # The lines themselves would leak into their surroundings.
    cycles, background = periodogram(places[None], _left_by(lines, places, scores)[None], most)
    total, ratios, dof = np.sum(_left_by(lines[:0], places, scores) ** 2), [], 0.0
    for line in lines[lines < most + LINE_WIDTH]:
        distances = np.abs(cycles - line) - LINE_WIDTH
        near = (distances > 0) & (distances < max(lines[0] / 3, LEAST_REACH))
        sides = [background[0, 0, near & side] for side in (cycles < line, cycles > line)]
        level = max((side.mean() for side in sides if len(side)), default=np.inf)
        ratios.append((total - np.sum(_left_by(line[None], places, scores) ** 2)) / level)
        dof += near.sum() / PADDING
    return bool(ratios and lines[0] * fdtrc(2 * len(ratios), dof, np.mean(ratios)) < FALSE_ALARMS)


def _unrefuted_multiple(places: Array, n_cycles: float) -> int:
    """Rows from office hours alone fit half a day as well as a day, but say nothing of nights."""
    for multiple in range(min(MOST_MULTIPLE, int(n_cycles / FEWEST_CYCLES)), 1, -1):
        phases = np.sort(places * n_cycles % multiple)
        seen = multiple - np.diff(phases, append=phases[0] + multiple).max()
        if seen < min(UNREPEATED, multiple - 0.75):
            return multiple
    return 1
