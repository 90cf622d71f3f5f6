"""Noise that is a power of the mean, or another power of the stated level than the first.

Each law has a grid of candidates, which are compared by their restricted likelihood in the
linearised model. The law is their average under that likelihood, and their spread is its doubt.

References
----------
Carroll, R. J. and Ruppert, D. (1988). Transformation and Weighting in Regression. Chapman and
Hall. Chapter 3.

Cook, R. D. and Weisberg, S. (1983). Biometrika, 70, 1-10.
"""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from scipy.special import chdtr, softmax

from .._solver.batch import Array, diagonal
from .._solver.normal_equations import cholesky_pivots
from .law import Law, Rows

# Counts have the power 0.5 and proportional noise has 1.
MEAN_POWERS = np.arange(1, 17) / 10
# The means below which the noise levels off, as shares of the greatest mean.
FLOORS = np.array([1e-4, 0.003, 0.01, 0.03, 0.1, 0.3])
# A flexible fit can stray onto a bound, so its noise levels off sooner: at these shares of the
# average distance from the bound. The greatest distance would be one row's, if y is skewed.
ROOM_FLOORS = np.array([1 / 3, 1])
# One that cannot stray has so many floors, from this share of its least distance, where a floor
# changes the noise by only 5%, up to the average.
N_LINKED_FLOORS, LEAST_LINKED_FLOOR = 4, 1 / 3
# Weights that say nothing about the noise have the power 0; variances passed as sigma have 0.5,
# and 1 / sigma passed as weights has 2.
SIGMA_POWERS = np.arange(-5, 26) / 10
# The gains in log-likelihood that reject the stated levels. Where those are right, about 1.2%
# of data sets reach the first, and 0.2% the second.
MEAN_MARGIN, SIGMA_MARGIN = 2.9, 4.8
# Whole numbers whose variance is their mean are very likely counts, so less evidence will do.
COUNT_MARGIN = 0.3
# Beside a bound some power is to be expected, so it need only pay Akaike's price.
ROOM_MARGIN = 1.0
# Nearly all data sets that reach a margin have a score statistic above this, which is cheaper.
LEAST_SCORE = 1.0
# Each tail of Pearson's test, which so rejects 1% of true counts.
POISSON_TAIL = 0.005
# Levels that are known apart from y hardly rise in its very order for this many steps.
ECHOING_STEPS = 10
# A term that varies less than this is constant but for rounding.
CONSTANT_TERM = 1e-9
# A column that keeps less of its square than this has lost too many digits to normal equations.
LEAST_PIVOT = 1e-5
# Its square is still finite.
LARGEST_ROOT = 1e150
# A law has a doubt for its level, and one for each term: in that of sigma, and in both laws.
N_SIGMA_DOUBTS = 2
N_DOUBTS = N_SIGMA_DOUBTS + 1 + len(FLOORS)


class Residuals(NamedTuple):
    """A fit's residuals, over the noise levels that are assumed so far."""

    values: Array  # (n,)
    # (n, rank) the directions that the fit has taken out of them. Most fits never need them.
    design: Callable[[], Array]


class _Contest(NamedTuple):
    """The levels so far, and then the candidates: each term in turn, at each of some powers."""

    likelihood: Array  # (..., 1 + count) the logarithm of the restricted one
    log_level: Array  # the best for each

    @classmethod
    def of(cls, residuals: Residuals, terms: Array, powers: Array) -> _Contest:
        """For ``(..., n_terms, n)`` terms, and evenly spaced powers."""
        design, batch, n_rows = residuals.design(), terms.shape[:-2], terms.shape[-1]
        weights = np.ones((*batch, 1 + terms.shape[-2] * len(powers), n_rows))
        by_power = weights[..., 1:, :].reshape(*terms.shape[:-1], len(powers), n_rows, copy=False)
        # A product takes a tenth of the time of an exponential.
        by_power[..., 0, :] = np.exp(-powers[0] * terms)
        ratio = np.exp((powers[0] - powers[:2][-1]) * terms)
        for k in range(1, len(powers)):
            np.multiply(by_power[..., k - 1, :], ratio, out=by_power[..., k, :])
        table = np.concatenate([design, residuals.values[..., None]], axis=-1)
        log_pivots, dof = _log_pivots(table, weights), n_rows - design.shape[-1]
        log_level = log_pivots[..., -1] - np.log(dof) / 2
        likelihood = -np.einsum("...k->...", log_pivots[..., :-1]) - dof * log_level
        likelihood[..., 1:] -= (terms.sum(axis=-1, keepdims=True) * powers).reshape(*batch, -1)
        return cls(likelihood, log_level)

    def is_won(self, margin: Array | float) -> Array:
        return self.likelihood[..., 1:].max(axis=-1) > self.likelihood[..., 0] + margin


@dataclass(frozen=True)
class _PowerLaw(Law):
    """Its logarithm is linear in a constant and some terms. Many fits' laws share a first axis."""

    coefficients: Array  # (1 + n_terms,)
    spread: Array  # (k, 1 + n_terms): a factor of their covariance

    @abstractmethod
    def terms(self, rows: Rows) -> Array:
        """Shape ``(n_terms, n)``."""

    def log_factor(self, rows: Rows) -> Array:
        return self.coefficients[..., :1] + np.vecmat(self.coefficients[..., 1:], self.terms(rows))

    def doubt(self, rows: Rows) -> Array:
        return self.spread[..., :1] + self.spread[..., 1:] @ self.terms(rows)

    def fitted(self, rows: Rows, residuals: Residuals, powers: Array, margin: float) -> Self | None:
        """The average of the candidates, if one wins clearly."""
        contest = _Contest.of(residuals, self.terms(rows), powers)
        return self.averaged(contest, powers) if contest.is_won(margin) else None

    def averaged(self, contest: _Contest, powers: Array) -> Self:
        chances, log_level = softmax(contest.likelihood[..., 1:], axis=-1), contest.log_level
        slopes = np.kron(np.eye(chances.shape[-1] // len(powers)), powers[:, None])
        candidates = np.empty((*chances.shape, 1 + slopes.shape[1]))
        candidates[..., 0], candidates[..., 1:] = log_level[..., 1:], slopes
        mean = np.vecmat(chances, candidates)
        deviations = np.sqrt(chances)[..., None] * (candidates - mean[..., None, :])
        mean[..., 0] -= log_level[..., 0]
        return replace(self, coefficients=mean, spread=np.linalg.qr(deviations, mode="r"))


@dataclass(frozen=True)
class PowerOfMean(_PowerLaw):
    floors: Array
    least_mean: Array | float  # in size, over the training rows. The noise falls no further.

    def size(self, mean: Array) -> Array:
        return np.abs(mean)

    def terms(self, rows: Rows) -> Array:
        size = np.maximum(self.size(rows.mean), self.least_mean)
        unit = self.floors[..., -1:]
        # `np.hypot` would take twice as long as the logarithm.
        squares = np.minimum(size / unit, LARGEST_ROOT) ** 2
        return np.log(squares[..., None, :] + (self.floors / unit)[..., None] ** 2) / 2


@dataclass(frozen=True)
class PowerOfRoom(PowerOfMean):
    """The mean's size is its distance from a bound, or the product of those from two."""

    bounds: Array  # the lower and the upper, in the model's units

    def size(self, mean: Array) -> Array:
        distances = np.abs(np.clip(mean, *self.bounds)[..., None] - self.bounds)
        return distances[..., np.isfinite(self.bounds)].prod(axis=-1)


@dataclass(frozen=True)
class PowerOfSigma(_PowerLaw):
    def terms(self, rows: Rows) -> Array:
        return np.log(rows.sigma)[..., None, :]


def fit_power_of_mean(rows: Rows, residuals: Residuals, counts: bool) -> PowerOfMean | None:
    size = np.abs(rows.mean)
    if not size.any():
        return None
    blank = PowerOfMean(np.empty(0), np.empty(0), FLOORS * size.max(), float(size.min()))
    if not (counts or score_statistics(blank.terms(rows), residuals.values).max() > LEAST_SCORE):
        return None
    return blank.fitted(rows, residuals, MEAN_POWERS, COUNT_MARGIN if counts else MEAN_MARGIN)


def fit_power_of_room(
    rows: Rows, residuals: Residuals, bounds: Array, strays: bool
) -> PowerOfRoom | None:
    """If the fit never ``strays`` onto a bound, the power may hold down to its least mean."""
    blank = PowerOfRoom(np.empty(0), np.empty(0), np.empty(0), 0.0, bounds)
    size = blank.size(rows.mean)
    if not size.any():
        return None
    if strays:
        floors = ROOM_FLOORS * size.mean()
    else:
        floors = np.geomspace(LEAST_LINKED_FLOOR * size.min(), size.mean(), N_LINKED_FLOORS)
    blank = replace(blank, floors=floors, least_mean=float(size.min()))
    return blank.fitted(rows, residuals, MEAN_POWERS, ROOM_MARGIN)


def fit_power_of_sigma(rows: Rows, residuals: Residuals) -> PowerOfSigma | None:
    blank = PowerOfSigma(np.empty(0), np.empty(0))
    if (rows.sigma == rows.sigma[0]).all():
        return None
    if not abs(score_statistics(blank.terms(rows), residuals.values)[0]) > LEAST_SCORE:
        return None
    return blank.fitted(rows, residuals, SIGMA_POWERS - 1, SIGMA_MARGIN)


class ManyPowers:
    """The powers of many fits of one length, which are on a first axis. Each tries what is left."""

    def __init__(self, rows: Rows, residuals: Residuals) -> None:
        self.rows, self.residuals = rows, residuals
        n_fits, n_rows = rows.mean.shape
        self.found, self.log_factor = np.zeros(n_fits, dtype=bool), np.zeros((n_fits, n_rows))
        self.doubt = np.zeros((n_fits, N_DOUBTS, n_rows))

    def try_sigma(self) -> None:
        """As `fit_power_of_sigma`."""
        blank = PowerOfSigma(np.empty(0), np.empty(0))
        terms = blank.terms(self.rows)
        likely = np.abs(self._scores(terms)[:, 0]) > LEAST_SCORE
        margins = np.full(len(terms), SIGMA_MARGIN)
        if won := self._winners(terms, likely, SIGMA_POWERS - 1, margins):
            self._add(blank.averaged(won[1], SIGMA_POWERS - 1), won[0], slice(N_SIGMA_DOUBTS))

    def try_mean(self, counts: Array) -> None:
        """As `fit_power_of_mean`."""

        def blank(size: Array) -> PowerOfMean:
            floors, least = FLOORS * size.max(axis=1)[:, None], size.min(axis=1)[:, None]
            return PowerOfMean(np.empty(0), np.empty(0), floors, least)

        size = np.abs(self.rows.mean)
        terms = blank(size).terms(self.rows)
        likely = counts | (self._scores(terms).max(axis=1) > LEAST_SCORE)
        margins = np.where(counts, COUNT_MARGIN, MEAN_MARGIN)
        if won := self._winners(terms, likely, MEAN_POWERS, margins):
            law = blank(size[won[0]]).averaged(won[1], MEAN_POWERS)
            self._add(law, won[0], slice(N_SIGMA_DOUBTS, None))

    def _scores(self, terms: Array) -> Array:
        return score_statistics(terms, self.residuals.values)

    def _winners(
        self, terms: Array, likely: Array, powers: Array, margins: Array
    ) -> tuple[Array, _Contest] | None:
        if not len(index := np.flatnonzero(likely)):
            return None
        own = Residuals(self.residuals.values[index], lambda: self.residuals.design()[index])
        contest = _Contest.of(own, terms[index], powers)
        won = contest.is_won(margins[index])
        return (index[won], _Contest(*(part[won] for part in contest))) if won.any() else None

    def _add(self, law: _PowerLaw, index: Array, doubts: slice) -> None:
        rows, (values, design) = Rows(*(part[index] for part in self.rows)), self.residuals
        log_factor, scale = law.log_factor(rows), np.ones(values.shape)
        self.found[index], self.doubt[index, doubts] = True, law.doubt(rows)
        self.log_factor[index] += log_factor
        scale[index] = np.exp(log_factor)
        self.residuals = Residuals(values / scale, lambda: design() / scale[..., None])


def fit_copies_or_power(rows: Rows, residuals: Residuals) -> PowerOfSigma | None:
    """Whole weights may count copies, which are no more precise than one row: the power 0."""
    counts = (rows.sigma.max() / rows.sigma) ** 2
    whole = np.ptp(counts.round()) > 0 and np.allclose(counts, counts.round())
    copies = ignoring_sigma(rows, residuals, margin=0.0) if whole else None
    return copies or fit_power_of_sigma(rows, residuals)


def echo_the_response(sigma: Array, y: Array) -> bool:
    """Whether the stated levels were worked out from y, as by ``0.1 * y`` or ``sqrt(y)``."""
    steps = np.diff(sigma[np.lexsort((sigma, y))])
    return bool((steps >= 0).all() and np.count_nonzero(steps) >= ECHOING_STEPS)


def ignoring_sigma(
    rows: Rows, residuals: Residuals, margin: float = -np.inf
) -> PowerOfSigma | None:
    """The power 0, if it beats the stated levels by the ``margin``."""
    blank = PowerOfSigma(np.empty(0), np.empty(0))
    return blank.fitted(rows, residuals, -np.ones(1), margin)


def look_like_counts(y: Array, mean: Array, dof: float) -> bool:
    """Whether they are whole numbers that pass Pearson's test of Poisson scatter."""
    if (y < 0).any() or (y % 1).any():
        return False
    level = chdtr(dof, np.sum((y - mean) ** 2 / np.maximum(mean, 1)))
    return bool(POISSON_TAIL < level < 1 - POISSON_TAIL)


def score_statistics(terms: Array, residuals: Array) -> Array:
    """For each of ``(k, n)`` terms, a standard normal score of its link to the residuals' size."""
    n_rows = residuals.shape[-1]
    table = np.concatenate([terms, np.abs(residuals)[..., None, :]], axis=-2)
    means = table.sum(axis=-1, keepdims=True) / n_rows
    table -= means
    squares = np.einsum("...n,...n->...", table, table)
    lengths = np.sqrt(squares[..., :-1] * squares[..., -1:] / n_rows)
    lengths[~(lengths > CONSTANT_TERM * means[..., -1, :])] = np.inf
    return (table[..., :-1, :] @ table[..., -1, :, None])[..., 0] / lengths


def _log_pivots(table: Array, weights: Array) -> Array:
    """Of the QR factors of an ``(n, k)`` table, under each of ``(count, n)`` weights for its rows.

    One product gives every candidate's normal equations. They lose digits under extreme weights.
    """
    size, columns = table.shape[-1], table.swapaxes(-1, -2)
    pivots, squares = np.zeros((2, *weights.shape[:-1], size))
    if size**2 <= weights.shape[-2]:  # or the products would take more room than they save
        products = np.einsum("...in,...jn->...nij", columns, columns).reshape(*table.shape[:-1], -1)
        grams = (weights**2 @ products).reshape(-1, size, size)
        pivots = cholesky_pivots(grams).reshape(pivots.shape)
        squares = diagonal(grams).reshape(pivots.shape)
    if (doubted := np.any(~(pivots**2 > LEAST_PIVOT * squares), axis=-1)).any():
        weighted = weights[doubted][:, None] * columns[np.nonzero(doubted)[:-1]]
        factors = np.linalg.qr(weighted.swapaxes(-1, -2), mode="raw")[0]
        pivots[doubted] = np.abs(np.diagonal(factors, axis1=-2, axis2=-1))
    return np.log(pivots)
