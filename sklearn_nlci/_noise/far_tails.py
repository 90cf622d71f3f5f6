"""Tails that reach further than the residuals do.

A hundred residuals say little of the error that comes once in a thousand, and a normal law
understates it badly if the truth is heavier. So each side of zero is given a Student's t law of
unknown scale and tail, and its quantiles are those of the average law under the posterior. The
two sides pool their evidence as far as they look alike. The likelihood is that of a histogram
with one wide bin in the middle, where ties would otherwise mislead. At each level the residuals'
own quantile then counts by the number of rows that lie beyond it.

References
----------
Lange, K. L., Little, R. J. A. and Taylor, J. M. G. (1989). Journal of the American Statistical
Association, 84, 881-896.
"""

from collections.abc import Iterable
from functools import cache

import numpy as np
from scipy.special import logsumexp, ndtr, softmax, stdtr, stdtrit

from .._solver.batch import Array
from .shapes import Tails, abnormality, fit_tails

# A normal tail, the heaviest whole one with a variance, and the next. Laws between them would
# explain a heavy-tailed sample that has had no large error yet, and too short a tail costs most.
FREEDOMS = np.array([np.inf, 3, 2])
# The prior leans to the normal law, or small samples of it would get far too wide limits.
PRIOR = np.array([0.6, 0.2, 0.2])
# Both are over the errors' root mean square. The scales are 4% apart: finer than 300 rows tell.
SCALES = np.geomspace(0.1, 3, 86)
EDGES = np.geomspace(0.25, 1e4, 120)
# The normal scores of the levels that are tabulated. The last is a chance of one in a billion.
KNOTS = np.linspace(-6, 6, 241)
# The average law is trusted as much as a quantile with this many rows beyond it.
ROWS_OF_TRUST = 1.0
# A small sample's quantiles are already shrunk towards Student's, and count as so many rows'.
LEAST_ROWS = 100
# A smooth law can fall just short of a cluster of outliers, and so miss them all. The share of the
# errors beyond a quantile may exceed its level by only so many standard errors.
SLACK = 0.5


def fit_far_tails(errors: Iterable[Array], dof: float) -> Tails:
    """`fit_tails` for each output's errors, and the tails beyond them."""
    chances = ndtr(-np.abs(KNOTS))
    scores, table = -np.sign(KNOTS) * stdtrit(dof, chances), []
    for own in errors:
        table.append(quantiles := fit_tails(own[None], dof).from_scores(scores[None])[0])
        if own.min() < 0 < own.max():
            weights = ROWS_OF_TRUST / (ROWS_OF_TRUST + max(len(own), LEAST_ROWS) * chances)
            below, above = (_sizes_at(chances, side) for side in _chances_beyond(own, dof))
            quantiles += weights * (np.where(KNOTS < 0, -below, above) - quantiles)
            quantiles += abnormality(own) * _shortfall(quantiles, own, chances)
    return Tails(scores, np.maximum.accumulate(table, axis=1), dof)


def _shortfall(quantiles: Array, errors: Array, chances: Array) -> Array:
    """How far each must move out, so that not clearly too many of the errors lie beyond it."""
    n, outward = len(errors), np.sign(KNOTS)
    most = np.minimum(chances + SLACK * np.sqrt(chances * (1 - chances) / n), 0.5)
    levels, ranks = np.where(KNOTS < 0, most, 1 - most), np.arange(1, n + 1) / (n + 1)
    return outward * np.maximum(
        outward * (np.interp(levels, ranks, np.sort(errors)) - quantiles), 0
    )


@cache
def _laws() -> tuple[Array, Array]:
    """For each tail and scale: the chance of passing each edge, and the log of each bin's."""
    tiny = np.finfo(float).tiny
    beyond = 2 * stdtr(FREEDOMS[:, None, None], -EDGES / SCALES[:, None]) + tiny
    return beyond, np.log(tiny - np.diff(beyond, prepend=1, append=0))


def _chances_beyond(errors: Array, dof: float) -> Array:
    """``(2, n_edges)``: of passing each edge, for a negative error and for a positive one."""
    beyond, log_bins = _laws()
    sides = -errors[errors < 0], errors[errors >= 0]
    counts = np.array([np.bincount(EDGES.searchsorted(s), minlength=len(EDGES) + 1) for s in sides])
    likelihood = np.tensordot(counts * min(1, dof / len(errors)), log_bins, (1, 2))
    log_prior = np.log(PRIOR / len(SCALES))[:, None]
    alone = logsumexp(likelihood + log_prior, axis=(1, 2), keepdims=True)
    # At even odds, the other side has the same law or one of its own.
    posterior = log_prior + likelihood + np.logaddexp(likelihood, alone)[::-1]
    return np.tensordot(softmax(posterior, axis=(1, 2)), beyond)


def _sizes_at(chances: Array, beyond: Array) -> Array:
    """The errors that are passed with these chances, on a side that has half of all errors."""
    return np.interp(-np.log(2 * chances), np.r_[0, -np.log(beyond)], np.r_[0, EDGES])
