"""Signs that a curve has stopped in a poor minimum.

All take ``(n_features, n)`` inputs in sorted order, and ``(n,)`` responses, weights and
weighted residuals. A false `looks_wrong` costs only a search, but a false `is_poor` costs
the user's trust, so the first is eager and the second is not.

References
----------
von Neumann, J. (1941). Distribution of the ratio of the mean square successive difference
to the variance. Ann. Math. Statist. 12, 367-395.
"""

from typing import TypeAlias

import numpy as np

from .._solver.batch import Array
from .structure import leftover_structure

Many: TypeAlias = Array | float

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
    return wrong & np.logical_not(rss <= 1e-20 * total)


def is_poor(
    inputs: Array, y: Array, weights: Array, residuals: Array, *, confirmed: bool = False
) -> bool:
    """Whether the curve misses much of what neighbouring rows agree on."""
    ratio, share = POOR_IF_CONFIRMED if confirmed else POOR
    rss = residuals @ residuals
    total = variation(y, weights)
    if rss <= max(share * total, 1e-20 * np.sum((weights * y) ** 2)):
        return False
    # Tied rows are stored in the order of y, which would make them seem to agree.
    order = np.lexsort([np.random.default_rng(0).random(len(y)), *inputs[::-1]])
    y, weights, residuals = y[order], weights[order], residuals[order]
    # Differences between neighbours hold the noise, and little of any smooth signal.
    jumps = np.diff(y) ** 2 / (weights[1:] ** -2.0 + weights[:-1] ** -2.0)
    noise = min(np.sum(np.diff(residuals) ** 2) / 2, jumps.sum()) * len(y) / max(len(y) - 1, 1)
    return not rss <= max(ratio * noise, noise + share * total)


def variation(y: Array, weights: Array) -> float:
    """The sum of squares that a constant leaves."""
    precision = weights**2
    return float(precision @ (y - precision @ y / precision.sum()) ** 2)
