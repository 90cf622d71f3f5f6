"""Find the inputs that are earlier responses, and simulate series that feed back through them.

Persistence is what makes a stable series look broken, and a linear model holds it, beyond the data
too. Its estimate is too low, as in every autoregression, so it is corrected by the bias seen in a
first round of simulations.

References
----------
Kilian, L. (1998). Small-sample confidence intervals for impulse response functions. Review of
Economics and Statistics, 80, 218-230.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from .._fitting.record import Fit
from .._solver.batch import Array

# A lag must hold at this share of the rows, so that a few may be missing.
LEAST_AGREEMENT = 0.75
# Lags up to a year of days are looked for, and screened on so many changes of the series.
LONGEST_LAG, SCREENED_CHANGES = 400, 64
# A linear fit says little of persistence with fewer rows than this for each input.
ROWS_PER_INPUT = 4
# Simulated series by which the bias of an estimate is measured.
N_FOR_BIAS = 200
# The bias grows with persistence, so at the estimate it is less than at the truth.
BIAS_MARGIN = 2.0


class Lag(NamedTuple):
    column: int
    output: int
    steps: int
    summed: bool = False  # the column's changes are the earlier responses, as a level's are


def has_rows_for_lines(X: Array) -> bool:
    return len(X) >= ROWS_PER_INPUT * (X.shape[1] + 1)


def find_lags(table: Array, series: Array) -> list[Lag]:
    """The columns of a table that repeat a column of ``series`` later, in any units."""
    lags = []
    for column, changes in enumerate(np.diff(table, axis=0).T):
        for output, earlier in enumerate(np.diff(series, axis=0).T):
            if steps := _delay(changes, earlier):
                lags.append(Lag(column, output, steps))
                break
    return lags


def find_sums(table: Array, series: Array) -> list[Lag]:
    """The columns of a table that add up the earlier values of a column of ``series``."""
    return [lag._replace(summed=True) for lag in find_lags(np.diff(table, axis=0), series[1:])]


def _delay(changes: Array, earlier: Array) -> int:
    """After how many steps the changes are a fixed multiple of the earlier ones, or zero."""
    longest = min(len(changes) - 4, LONGEST_LAG)
    moving = np.flatnonzero(earlier)[:SCREENED_CHANGES]
    if longest < 1 or len(moving) < 4 or np.allclose(earlier, earlier[0], rtol=1e-6, atol=0):
        return 0
    later = sliding_window_view(np.r_[changes, np.full(longest, np.nan)], longest + 1)[moving, 1:]
    ratios = later / earlier[moving, None]
    # Each ratio is compared with the last, which a missing row upsets only once.
    same = np.abs(np.diff(ratios, axis=0)) < 1e-4 * np.abs(ratios[1:])
    compared = np.isfinite(ratios[1:]).sum(axis=0)
    agreement = np.where(compared >= 3, same.sum(axis=0) / (compared + 1), 0)
    return int(agreement.argmax()) + 1 if agreement.max() >= LEAST_AGREEMENT else 0


@dataclass(frozen=True)
class Feedback:
    """A stable linear process like the series. Rows are in time order, and in the core's units."""

    X: Array  # (n, d)
    Y: Array  # (n, n_outputs)
    lags: list[Lag]
    gains: Array  # (n_lags,) each lagged input's change for a unit change in its response
    slopes: Array  # (d, n_outputs)
    errors: Array  # (n, n_outputs), like those that are drawn

    @classmethod
    def of(cls, fit: Fit, lags: list[Lag], rng: np.random.Generator) -> Self:
        rows = fit.sample.source_row
        X, Y = fit.sample.X[rows], fit.sample.Y[rows]
        # With few rows, least squares would follow the noise.
        targets = Y if has_rows_for_lines(X) else fit.predict(X)
        gains = np.empty(len(lags))
        for place, (j, q, k, summed) in enumerate(lags):
            column = np.diff(X[k - 1 :, j]) if summed else X[k:, j]
            gains[place] = _slopes(Y[:-k, [q]], column[:, None])[0, 0]
            if not summed:
                # Where y was transformed and its lags were not, they are put on its scale.
                X[k:, j] = column.mean() + gains[place] * (Y[:-k, q] - Y[:-k, q].mean())
        slopes = _slopes(X, targets)
        # The errors also stand for what a line leaves out, so that the series keep their spread.
        errors = (fit.standardised_residuals / np.sqrt(fit.precision))[:, rows].T
        errors *= (Y - X @ slopes).std(axis=0) / (errors.std(axis=0) + fit.rounding)
        plain = cls(X, Y, lags, gains, slopes, errors)
        if not has_rows_for_lines(X):
            return plain
        signs = rng.choice([-1.0, 1.0], (N_FOR_BIAS, len(X), 1))
        bias = _slopes(plain.inputs(signs * errors), signs * errors).mean(axis=0)
        # As much of the correction is made as does not let the series explode.
        limit, shares = max(plain._growth(), 1) + 1e-9, np.linspace(BIAS_MARGIN, 0, 21)
        options = (replace(plain, slopes=slopes - share * bias) for share in shares)
        return next(option for option in options if option._growth() <= limit)

    def inputs(self, errors: Array) -> Array:
        """The ``(B, n, d)`` inputs of series with these ``(B, n, n_outputs)`` errors."""
        X, Y = self.X, self.Y
        columns, outputs, steps, summed = np.array(self.lags).T
        constant = np.mean(Y - X @ self.slopes, axis=0)
        inputs = np.repeat(X[:, None], len(errors), axis=1)
        departures = np.zeros((len(X) + steps.max(), len(errors), Y.shape[1]))
        moves = np.zeros((len(errors), len(columns)))
        for time, rows in enumerate(inputs):
            # Times before the first row index the zeros at the end.
            moves = summed * moves + self.gains * departures[time - steps, :, outputs].T
            rows[:, columns] += moves
            responses = constant + rows @ self.slopes + errors[:, time]
            departures[time] = responses - Y[time]
        return inputs.swapaxes(0, 1)

    def _growth(self) -> float:
        """The factor by which its largest mode grows at each step."""
        n_outputs, slopes = self.Y.shape[1], self.slopes
        # The state is the last responses, and then the last value of each sum.
        place = n_outputs * max(lag.steps for lag in self.lags)
        companion = np.pad(np.eye(place, k=-n_outputs), (0, sum(lag.summed for lag in self.lags)))
        for (column, output, steps, summed), gain in zip(self.lags, self.gains):
            source = (steps - 1) * n_outputs + output
            companion[:n_outputs, source] += gain * slopes[column]
            if summed:
                companion[place, [source, place]] = gain, 1
                companion[:n_outputs, place] = slopes[column]
                place += 1
        return float(np.abs(np.linalg.eigvals(companion)).max())


def _slopes(X: Array, Y: Array) -> Array:
    """Of least squares with a constant, for tables or batches of them."""
    centred = X - X.mean(axis=-2, keepdims=True)
    sizes = np.where(
        np.ptp(X, axis=-2, keepdims=True) > 0, centred.std(axis=-2, keepdims=True), np.inf
    )
    return np.linalg.pinv(centred / sizes, 1e-8) @ Y / sizes.swapaxes(-1, -2)
