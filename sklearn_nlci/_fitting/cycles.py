"""Find the period of a pattern that repeats along a feature.

Units follow a cycle one turn at a time, and a year of weeks is beyond any number of them. Given
the phase, a few units follow every turn. There are two kinds of candidate. On a grid, such as days
or months, the residuals are folded at each short period, which shows a pattern of any shape.
Elsewhere it is the strongest wave. Dependent errors spread their energy over a band of
frequencies, so a candidate counts only if its lines stand clear of their surroundings.
"""

from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import chdtrc, fdtrc

from .._data.neighbours import of_size_one, steady_scores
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
# The longer cycle must also have a stretch without rows, of at least this many of the shorter.
LEAST_UNSEEN = 0.75


class _Candidate(NamedTuple):
    surprise: float  # about the negative logarithm of its chance
    output: int
    lines: Array  # the numbers of cycles of its harmonics


def find_cycle(fit: MeanFit, outputs: Array, wavy: Array) -> Cycle | None:
    """In some ``outputs``. Along the ``wavy`` features, the residuals clearly have structure."""
    rows = spread_rows(fit.sample.n_rows, MOST_ROWS)
    residuals = fit.standardised_residuals[np.ix_(outputs, rows)]
    # Scores resist outliers, but a spike in every turn looks like those.
    scores = steady_scores(residuals, fit.sample.response_ties[0][outputs])
    scores = np.vstack([scores, of_size_one(residuals)])
    for feature, column in enumerate(fit.sample.X.T):
        if period := _period(np.sort(column), column[rows], scores, feature in wavy):
            return Cycle(feature, period)
    return None


def _period(ordered: Array, x: Array, scores: Array, wavy: bool) -> float | None:
    """The grid is that of all the ``ordered`` values, since a sample of them skips some steps."""
    low, *_, high = bulk_of(ordered)
    # A far row would crowd all the turns into a sliver of the range.
    ordered = ordered[(ordered >= low - (bulk := high - low)) & (ordered <= high + bulk)]
    near, gaps = (x >= ordered[0]) & (x <= ordered[-1]), np.diff(ordered)
    gaps, span, scores = gaps[gaps > 0], ordered[-1] - ordered[0], scores[:, near]
    if len(gaps) < 2 * FEWEST_CYCLES:
        return None
    places, n_steps = (x[near] - ordered[0]) / span, _steps_of_grid(gaps)
    candidates = _best_fold(places, n_steps, scores)
    # Faster than this, a wave is an alias of a slower one.
    most = min(max(n_steps, span / np.median(gaps)) / 2, MOST_CYCLES)
    if wavy or candidates:
        candidates.append(_strongest_wave(places, scores, most))
    for _, output, lines in sorted(candidates, key=lambda candidate: -candidate.surprise):
        repeats = lines[0] > FEWEST_CYCLES and lines[0] * bulk / span > FEWEST_IN_BULK
        # No errors stay in step for so many turns.
        if repeats and (
            lines[0] > MOST_CYCLES or _stand_clear(lines, places, scores[output], most)
        ):
            return float(span / lines[0] * _unrefuted_multiple(places, lines[0]))
    return None


def _steps_of_grid(gaps: Array) -> int:
    """Zero if there is no grid on which most values are neighbours.

    Any rounded measurement lies on a finer one, whose periods mean nothing.
    """
    steps = gaps / np.median(gaps)
    on_grid = np.abs(steps - steps.round()) < OFF_GRID * np.sqrt(steps)
    return int(steps.round().sum()) if steps.max() < MOST_ROWS and on_grid.all() else 0


def _best_fold(places: Array, n_steps: int, scores: Array) -> list[_Candidate]:
    """None, unless one is clear."""
    periods = range(2, min(LONGEST_FOLD, int(n_steps / FEWEST_CYCLES)) + 1)
    if not periods:
        return []
    # Rows at one value may share an error, so together they count as one.
    index, owners = np.unique(np.rint(places * n_steps).astype(int), return_inverse=True)
    means = np.array([np.bincount(owners, row) for row in scores]) / np.bincount(owners)
    scores = of_size_one(means - means.mean(axis=1, keepdims=True))
    between, dof = np.empty((len(periods), len(scores))), np.empty((len(periods), 1))
    for k, period in enumerate(periods):
        counts = np.bincount(phases := index % period)
        sums = np.array([np.bincount(phases, row) for row in scores])
        between[k] = np.sum(sums**2 / np.maximum(counts, 1), axis=1)
        dof[k] = max(int(np.count_nonzero(counts)) - 1, 1)
    if chdtrc(dof, between).min() * between.size > FALSE_ALARMS:
        return []
    surprises = _surprise(between, dof)
    best, output = divmod(int(surprises.argmax()), len(scores))
    lines = n_steps / periods[best] * np.arange(1, periods[best] // 2 + 1)
    return [_Candidate(surprises.max(), output, lines)]


def _strongest_wave(places: Array, scores: Array, most: float) -> _Candidate:
    cycles, energies = periodogram(places[None], scores, most)
    output, peak = divmod(int(energies.argmax()), len(cycles))
    best = minimize_scalar(
        lambda tried: _squares_left([tried], places, scores[output]),
        bounds=cycles[peak] + np.array([-1, 1]) / PADDING,
        options={"xatol": 1e-4},
    )
    energy = _squares_left([], places, scores[output]) - best.fun
    # It was the best of many, which a fold's few periods were not.
    surprise = _surprise(energy, np.array(2.0)) - np.log(len(cycles))
    return _Candidate(float(surprise), output, np.array([best.x]))


def _surprise(squares: Array, dof: Array) -> Array:
    """Chernoff's exponent for a chi-squared, whose chance itself could underflow."""
    ratio = np.maximum(squares / dof, 1)
    return dof * (ratio - 1 - np.log(ratio)) / 2


def _squares_left(lines: list[float], places: Array, scores: Array) -> float:
    return float(np.sum(_left_by(np.array(lines), places, scores) ** 2))


def _left_by(lines: Array, places: Array, scores: Array) -> Array:
    """The residuals from a trend and waves with these numbers of cycles."""
    angles = 2 * np.pi * np.outer(places, lines)
    design = np.column_stack([np.ones_like(places), places, np.cos(angles), np.sin(angles)])
    return scores - design @ np.linalg.lstsq(design, scores, rcond=1e-6)[0]


def _stand_clear(lines: Array, places: Array, scores: Array, most: float) -> bool:
    """An F test of each line against its louder side: the fit may have emptied the slower one."""
    # The lines themselves would leak into their surroundings.
    cycles, background = periodogram(places[None], _left_by(lines, places, scores)[None], most)
    ratios, dof, beside_trend = [], 0.0, _squares_left([], places, scores)
    for line in lines[lines < most + LINE_WIDTH]:
        distances = np.abs(cycles - line) - LINE_WIDTH
        near = (distances > 0) & (distances < max(lines[0] / 3, LEAST_REACH))
        sides = [background[0, 0, near & side] for side in (cycles < line, cycles > line)]
        level = max((side.mean() for side in sides if len(side)), default=np.inf)
        ratios.append((beside_trend - _squares_left([line], places, scores)) / level)
        dof += near.sum() / PADDING
    return bool(ratios and lines[0] * fdtrc(2 * len(ratios), dof, np.mean(ratios)) < FALSE_ALARMS)


def _unrefuted_multiple(places: Array, n_cycles: float) -> int:
    """Rows from office hours alone fit half a day as well as a day, but say nothing of nights."""
    for multiple in range(min(MOST_MULTIPLE, int(n_cycles / FEWEST_CYCLES)), 1, -1):
        phases = np.sort(places * n_cycles % multiple)
        seen = multiple - np.diff(phases, append=phases[0] + multiple).max()
        if seen < min(UNREPEATED, multiple - LEAST_UNSEEN):
            return multiple
    return 1
