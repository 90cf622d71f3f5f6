"""Take the level, the slope and the season out of a series, and put them back.

Each is removed by a difference with a *memory*. At memory 0 that is the plain difference. At
memory 1 it subtracts the mean of all earlier values, which suits a level, a slope or a season
that never changes. Between them it subtracts an exponentially weighted mean. Together they are
the filter ``a(B) y = b(B) w`` in the lag ``B``, where ``a`` holds the differences and ``b`` the
memories. The remainder ``w`` comes from the banded Cholesky factor of that moving average, so
it needs no starting values, and what is still unknown of a fixed slope or season widens the
paths that are built from it.

References
----------
Ansley, C. F. (1979). An algorithm for the exact likelihood of a mixed autoregressive-moving
average process. Biometrika, 66, 59-65.
"""

from functools import reduce
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from .._solver.batch import Array

# Two memories of 1 make the covariance singular in floating point, after thousands of values.
JITTER = 1e-12


class Differences(NamedTuple):
    """The memories of the differences to take. None leaves that part in the series."""

    level: float | None = None
    slope: float | None = None
    seasonal: float | None = None
    season: int = 1
    persistence: float = 0.0  # the share of each difference that the next one repeats
    log: bool = False

    @classmethod
    def plain(cls, count: int, season: int) -> Differences:
        """So many differences without memory, and a seasonal one, which holds another."""
        count += season > 1
        level, slope, seasonal = (
            0.0 if taken else None for taken in (count, count > 1, season > 1)
        )
        return cls(level, slope, seasonal, season)

    @property
    def order(self) -> int:
        """How many values at the start have no remainder."""
        of_trend = (self.level is not None) + (self.slope is not None) + (self.persistence != 0)
        return of_trend + (self.season - 1) * (self.seasonal is not None)

    @property
    def names(self) -> tuple[str, ...]:
        memories = {"level": self.level, "slope": self.slope, "season": self.seasonal}
        return ("log",) * self.log + tuple(name for name in memories if memories[name] is not None)

    def differences(self) -> Array:
        """The coefficients of ``a``."""
        factors = [[1.0, -1.0] for memory in (self.level, self.slope) if memory is not None]
        factors += [[1.0] * self.season] * (self.seasonal is not None)
        factors += [[1.0, -self.persistence]] * (self.persistence != 0)
        return reduce(np.convolve, factors, np.ones(1))

    def factor(self, length: int) -> Array:
        """The Cholesky factor for so many remainders. Row ``j`` is its ``j``-th subdiagonal."""
        factors = [[1.0, -memory] for memory in (self.level, self.slope) if memory]
        if self.seasonal:
            factors.append(list(self.seasonal ** (np.arange(self.season) / self.season)))
        memories = reduce(np.convolve, factors, np.ones(1))
        covariances = np.correlate(memories, memories, "full")[len(memories) - 1 :]
        covariances[0] *= 1 + JITTER * bool(factors)
        return lapack.dpbtrf(np.repeat(covariances[:, None], length, axis=1), lower=1)[0]

    def scaled(self, series: Array) -> Array:
        return np.log(series) if self.log else series

    def remainder(self, table: Array) -> Array:
        """Of each column of an ``(n, k)`` table that is scaled already: ``(n - order, k)``."""
        differenced = difference(table, self.differences())
        return whiten(differenced, self.factor(len(differenced)))

    def restore(self, series: Array, remainders: Array) -> Array:
        """The values that follow a series, for ``(steps, n_paths)`` future remainders."""
        scaled, differences = self.scaled(series), self.differences()
        n_known, order = len(series) - self.order, self.order
        factor = self.factor(n_known + len(remainders))
        known = whiten(difference(scaled[:, None], differences), factor[:, :n_known])
        band = min(len(factor) - 1, n_known + len(remainders) - 1)
        padded = np.vstack([np.zeros((band, 1)), known])[n_known:]
        recent = np.vstack([np.repeat(padded, remainders.shape[1], axis=1), remainders])
        values = np.zeros((order + len(remainders), remainders.shape[1]))
        values[:order] = scaled[n_known:, None]
        times = n_known + np.arange(len(remainders))
        for lag in range(band + 1):
            values[order:] += factor[lag, times - lag, None] * recent[band - lag :][: len(times)]
        for step in range(len(remainders)):
            values[order + step] -= differences[:0:-1] @ values[step : order + step]
        return _exponential(values[order:], scaled) if self.log else values[order:]


def _exponential(logs: Array, known: Array) -> Array:
    """Growth compounds for as far again as the known values span, and then goes on in a line.

    Otherwise the few wildest paths would make up the whole mean of a far forecast.
    """
    top = known.max() + np.ptp(known) + 1
    return np.exp(np.minimum(logs, top)) * (1 + np.maximum(logs - top, 0))


def difference(table: Array, coefficients: Array) -> Array:
    """Apply a polynomial in the lag to each column."""
    return np.column_stack([np.convolve(column, coefficients, "valid") for column in table.T])


def whiten(differenced: Array, factor: Array) -> Array:
    return lapack.dtbtrs(factor, differenced, uplo="L")[0]


def lagged(values: Array, lags: Array) -> Array:
    """``(..., n)`` series as ``(..., n_lags, n)``, with zeros for the times before the first."""
    result = np.zeros((*values.shape[:-1], len(lags), values.shape[-1]))
    for row, lag in enumerate(lags):
        result[..., row, lag:] = values[..., :-lag]
    return result
