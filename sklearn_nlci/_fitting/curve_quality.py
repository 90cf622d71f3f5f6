"""Signs that a curve has stopped in a poor minimum.

All take ``(n_features, n)`` inputs in sorted order, and ``(n,)`` responses, weights and
weighted residuals. A false `looks_wrong` costs only a search, but a false `is_poor` costs
the user's trust, so the first is eager and the second is not.

References
----------
von Neumann, J. (1941). Distribution of the ratio of the mean square successive difference
to the variance. Ann. Math. Statist. 12, 367-395.
"""

from functools import lru_cache

import numpy as np
from scipy.special import ndtri

from .._solver.batch import Array, dot
from .structure import leftover_structure

type Many = Array | float

# Of a standard normal statistic: good fits pass it less than once in a hundred.
CLEAR_STRUCTURE = 2.3
# A missed signal shows as structure only if its sum of squares is over this many noise
# variances times the root of the number of rows. A curve that explains less proves nothing.
VISIBLE_SIGNAL = 4.0
# With few rows structure is hard to prove, so after a poor start a hint of it is enough, as is
# a loose fit, which leaves this share of the variation.
FEW_ROWS, HINT_OF_STRUCTURE, LOOSE_SHARE = 30, 0.5, 0.05
# A poor fit leaves this many times what the noise would, and this share of the variation.
POOR = 4.0, 0.2
# Where many starts agree, dependent errors are the likelier cause, and it takes more.
POOR_IF_CONFIRMED = 10.0, 0.5


def looks_wrong(
    inputs: Array, y: Array, weights: Array, residuals: Array, *, trusted: bool = False
) -> bool:
    """Whether a better minimum is worth a search. One near its start is ``trusted``."""
    if len(inputs) == 1:
        scores = np.empty(len(y))
        scores[residuals.argsort()] = ndtri(np.arange(1, len(y) + 1) / (len(y) + 1))
        structure = serial_structure(scores[None, _with_ties_shuffled(inputs)], len(y))[0]
    else:
        structure = leftover_structure(inputs, residuals)
    return bool(
        is_doubtful(residuals @ residuals, variation(y, weights), len(y), structure, trusted)
    )


def is_doubtful(rss: Many, total: Many, n_rows: Many, structure: Many, trusted: Many) -> Array:
    """`looks_wrong`, from the figures of any number of curves."""
    invisible = np.logical_not(total - rss > VISIBLE_SIGNAL * rss / np.sqrt(n_rows))
    hinted = (rss > LOOSE_SHARE * total) | (structure > HINT_OF_STRUCTURE)
    eager = np.logical_not(trusted) & (n_rows <= FEW_ROWS)
    wrong = invisible | (structure > CLEAR_STRUCTURE) | (eager & hinted)
    return np.asarray(wrong & np.logical_not(rss <= 1e-20 * total))


def serial_structure(residuals: Array, n_rows: Many) -> Array:
    """A quick `leftover_structure`, for ``(batch, n)`` residuals in the order of one feature.

    Of a row's three nearest neighbours, two are beside it and one is two places off.
    """
    near, next_near = (dot(residuals[:, lag:], residuals[:, :-lag]) for lag in (1, 2))
    score = (2 * near + next_near) / dot(residuals, residuals) * np.sqrt(n_rows / 5)
    return np.where(np.isnan(score), 0, score)


def is_poor(
    inputs: Array, y: Array, weights: Array, residuals: Array, *, confirmed: bool = False
) -> bool:
    """Whether the curve misses much of what neighbouring rows agree on."""
    ratio, share = POOR_IF_CONFIRMED if confirmed else POOR
    rss = residuals @ residuals
    total = variation(y, weights)
    if rss <= max(share * total, 1e-20 * np.sum((weights * y) ** 2)):
        return False
    order = _with_ties_shuffled(inputs)
    y, weights, residuals = y[order], weights[order], residuals[order]
    # Differences between neighbours hold the noise, and little of any smooth signal.
    jumps = np.diff(y) ** 2 / (weights[1:] ** -2.0 + weights[:-1] ** -2.0)
    noise = min(np.sum(np.diff(residuals) ** 2) / 2, jumps.sum()) * len(y) / max(len(y) - 1, 1)
    return not rss <= max(ratio * noise, noise + share * total)


def _with_ties_shuffled(inputs: Array) -> Array | slice:
    """Tied rows are stored in the order of y, which would make them seem to agree."""
    differs = (inputs[:, 1:] != inputs[:, :-1]).any(axis=0)
    if differs.all():
        return slice(None)
    keys = _lots(inputs.shape[1]).copy()
    keys[1:] += differs.cumsum()
    return keys.argsort(kind="stable")  # the fastest where little is out of order


@lru_cache(maxsize=1)
def _lots(n_rows: int) -> Array:
    return np.random.default_rng(0).random(n_rows)


def variation(y: Array, weights: Array) -> float:
    """The sum of squares that a constant leaves."""
    precision = weights**2
    return float(precision @ (y - precision @ y / precision.sum()) ** 2)
