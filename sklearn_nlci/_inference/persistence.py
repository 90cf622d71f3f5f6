"""Weigh the ways in which a series may wander, trend and repeat.

A hundred values cannot tell a random walk from a slow return to the mean, and a test that picks
one would forget that doubt. So every candidate `Differences`, with a linear autoregression for
its remainder, is weighed by its marginal likelihood for the same values, and each simulated path
follows one candidate with coefficients drawn from their posterior. The noise's variance is a
discounted mean of the squared errors, and the discount is weighed in the same way.

References
----------
Hoeting, J. A., Madigan, D., Raftery, A. E. and Volinsky, C. T. (1999). Bayesian model averaging:
a tutorial. Statistical Science, 14, 382-417.

West, M. and Harrison, J. (1997). Bayesian Forecasting and Dynamic Models. Springer. Section 10.8.
"""

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import cast

import numpy as np
from scipy.special import logsumexp

from .._solver.batch import BLOCK, Array, blocks, diagonal
from .differencing import Differences, difference, lagged, whiten

# Prior probabilities of the level's (memory, persistence), on grids that crowd towards 1, where
# a small change matters most to a far forecast.
LEVELS = {
    # It returns to a mean.
    (1.0, 0.0): 0.26,
    **{(1.0, persistence): 0.11 for persistence in (0.6, 0.8, 0.9, 0.95)},
    # It wanders.
    (0.0, 0.0): 0.1,
    **{(memory, 0.0): 0.03 for memory in (0.3, 0.55, 0.75, 0.9)},
    # It has trends that die out.
    **dict.fromkeys([(0.0, 0.8), (0.5, 0.8), (0.5, 0.95), (0.8, 0.95)], 0.02),
}
SLOPES = {None: 0.58, 1.0: 0.26, 0.95: 0.08, 0.85: 0.08}
SEASONALS = {None: 0.4, 1.0: 0.2, 0.8: 0.1, 0.6: 0.1, 0.35: 0.1, 0.0: 0.1}
# A typical slope takes this many steps to move a series by one deviation of its noise.
STEPS_PER_DEVIATION = 10
# The differences may use up this share of a short series.
MOST_USED_UP = 0.6
# Waiting for the lags may use up one part in so many.
WARM_UP_PARTS = 5
# The prior deviation of the k-th lag's coefficient is this over the root of k.
LAG_DEVIATION = 0.6
# That of a regressor's effect, in deviations of the remainder.
EXOG_DEVIATION = 2.0
# Changes below this share of a regressor's size are rounding errors.
ROUNDING = 1e-12
# The priors are in units of the noise, which each pass estimates for the next.
N_PASSES = 3


@dataclass(frozen=True)
class Evidence:
    """Every candidate's regressions, on the regressors and then on none, one, ... of the lags."""

    candidates: list[Differences]
    priors: Array  # (n_candidates,)
    roots: Array  # (n_candidates, p + 1, p + 1) Cholesky factors of [X y]'[X y] with the prior
    by_order: Array  # (n_candidates, n_lags + 1) log of the likelihood times the order's prior
    n_rows: int  # how many of the last values the likelihoods are for

    def log_likelihood(self, candidate: Differences) -> float:
        if candidate not in self.candidates:
            return -np.inf
        return float(np.logaddexp.reduce(self.by_order[self.candidates.index(candidate)]))

    def log_probability(self, candidate: Differences) -> float:
        if candidate not in self.candidates:
            return -np.inf
        prior = self.priors[self.candidates.index(candidate)]
        return self.log_likelihood(candidate) + np.log(prior) - self.log_total

    @cached_property
    def log_total(self) -> float:
        return float(logsumexp(self.by_order, b=self.priors[:, None]))

    @property
    def probabilities(self) -> Array:
        """``(n_candidates, n_lags + 1)``."""
        return self.priors[:, None] * np.exp(self.by_order - self.log_total)


def weigh(series: Array, exog: Array, lags: Array, season: int, may_log: bool) -> Evidence:
    """``exog`` is ``(n, k)``, and ``lags`` rise."""
    series = series / unit_of(series)
    candidates = _candidates(len(series), season, may_log and bool(series.min() > 0))
    # Rows whose lags are not known yet would count against every autoregression.
    start = max(min(lags[-1] + 1, len(series) // WARM_UP_PARTS), *(c.order for c in candidates))
    n_rows = len(series) - start
    parts = blocks(len(candidates), 4 * BLOCK // (len(series) * (len(lags) + exog.shape[1] + 1)))
    results = [_regress(candidates[part], series, exog, lags, n_rows) for part in parts]
    roots, by_order = (np.concatenate(arrays) for arrays in zip(*results))
    weights = np.array([_prior(candidate, start) for candidate in candidates])
    return Evidence(candidates, weights / weights.sum(), roots, by_order, n_rows)


def unit_of(series: Array) -> float:
    """The linear models work in this unit, so that no square overflows."""
    return float(np.abs(series).max()) or 1.0


def _candidates(length: int, season: int, may_log: bool) -> list[Differences]:
    seasonals, logs = list(SEASONALS) if season > 1 else [None], (False, True)[: 1 + may_log]
    candidates = (
        Differences(level, slope, seasonal, season, persistence, log)
        for seasonal, slope, (level, persistence), log in product(seasonals, SLOPES, LEVELS, logs)
    )
    return [candidate for candidate in candidates if candidate.order <= MOST_USED_UP * length]


def _prior(candidate: Differences, start: int) -> float:
    level = LEVELS[cast(float, candidate.level), candidate.persistence]
    prior = level * SLOPES[candidate.slope] * SEASONALS[candidate.seasonal]
    if candidate.slope != 1:
        return prior
    # A fixed slope is first learned from the values before the start, as if it could be far steeper
    # than is typical. It gets back what that costs it, which is less if the level wanders.
    vagueness = max(STEPS_PER_DEVIATION / max(start - 2, 1), 1)
    return prior * vagueness ** (1 if candidate.level == 1 else 0.5)


def _regress(
    candidates: list[Differences], series: Array, exog: Array, lags: Array, n_rows: int
) -> tuple[Array, Array]:
    remainders, log_jacobians = _remainders(candidates, series, exog, n_rows)
    targets, n_exog = remainders[:, :1], exog.shape[1]
    columns = [remainders[:, 1:], lagged(targets[:, 0], lags), targets]
    table = np.concatenate([part[..., -n_rows:] for part in columns], axis=1)
    gram = table @ table.swapaxes(1, 2)
    # An exact series still has its rounding errors.
    diagonal(gram)[:, -1] += n_rows * 1e-26
    squares = diagonal(gram).copy()
    precisions = np.zeros_like(squares)
    # Of a regressor that the differences remove, only its size says how far it may move.
    sizes = np.array([unit_of(column) for column in exog.T]) ** 2
    removed = squares[:, :n_exog] <= n_rows * sizes * ROUNDING**2
    moves = np.where(removed, sizes, squares[:, :n_exog] / EXOG_DEVIATION**2)
    precisions[:, :n_exog] = moves / squares[:, -1:]
    precisions[:, n_exog:-1] = np.arange(1, len(lags) + 1) / LAG_DEVIATION**2
    variances = squares[:, -1:] / n_rows
    for _ in range(N_PASSES):
        ridge = precisions * variances + 1e-12 * squares
        diagonal(gram)[...] = squares + ridge
        roots = np.linalg.cholesky(gram)
        variances = roots[:, -1:, -1] ** 2 / n_rows
    occam = np.log(diagonal(roots)[:, :-1]) - np.log(ridge[:, :-1]) / 2
    occam = np.cumsum(np.insert(occam, 0, 0, axis=1), axis=1)[:, n_exog:]
    unexplained = np.cumsum(roots[:, -1, ::-1] ** 2, axis=1)[:, ::-1][:, n_exog:]
    order_priors = 1 / np.arange(1, len(lags) + 2)
    by_order = np.log(order_priors / order_priors.sum()) - occam - n_rows / 2 * np.log(unexplained)
    return roots, by_order + log_jacobians[:, None]


def _remainders(
    candidates: list[Differences], series: Array, exog: Array, n_rows: int
) -> tuple[Array, Array]:
    """Those of the series and the regressors, ``(n_candidates, 1 + k, n)`` with leading zeros,
    and the logarithm of what the change of variable does to the density of the last rows."""
    remainders = np.zeros((len(candidates), 1 + exog.shape[1], len(series)))
    log_jacobians = np.empty(len(candidates))
    # Candidates with the same memories share a factor, and those with the same differences those.
    sharing, differenced = defaultdict(list), {}
    for k, candidate in enumerate(candidates):
        sharing[candidate[:3]].append(k)
    for places in sharing.values():
        factor = candidates[places[0]].factor(len(series))
        for k in places:
            own = candidates[k]
            key = (own.slope is None, own.seasonal is None, own.persistence, own.log)
            if key not in differenced:
                scaled = own.scaled(series)
                table = difference(np.column_stack([scaled, exog]), own.differences())
                differenced[key] = table, scaled[-n_rows:].sum() * own.log
            table, log_scale = differenced[key]
            remainders[k, :, -len(table) :] = whiten(table, factor[:, : len(table)]).T
            log_jacobians[k] = (
                -np.log(factor[0, len(table) - n_rows : len(table)]).sum() - log_scale
            )
    return remainders, log_jacobians
