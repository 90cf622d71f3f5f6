"""Tell copies of a row from replicates that happen to tie.

Replicates tie by chance only where y is coarse: rounded, a count, or often exactly zero. Then
other replicates just miss a tie: they differ by one step of y, or have a value that recurs
elsewhere. Ties that far outnumber those near misses are copies.
"""

import numpy as np

from .._solver.batch import Array

# Chance seldom gives more ties than this for each near miss, unless one value of y prevails.
TIES_PER_NEAR_MISS = 10
# If so many distinct rows all come in multiples of a number, the whole table was repeated. By
# chance that happens less than once in a thousand times.
ROWS_TO_SHOW_A_FACTOR = 10


def originals(X: Array, Y: Array) -> Array:
    """For sorted rows, whether each is more than a copy of the one before it."""
    new_x = np.r_[True, (X[1:] != X[:-1]).any(axis=1)]
    distinct = new_x | np.r_[True, (Y[1:] != Y[:-1]).any(axis=1)]
    if distinct.all():
        return distinct
    counts = np.diff(np.flatnonzero(distinct), append=len(X))
    factor = np.gcd.reduce(counts) if len(counts) >= ROWS_TO_SHOW_A_FACTOR else 1
    if _ties_are_chance(Y[distinct], ~new_x[distinct], counts):
        return np.arange(len(X)) % factor == 0
    return distinct


def _ties_are_chance(Y: Array, replicate: Array, counts: Array) -> bool:
    """For distinct rows, each of which may be a ``replicate`` of the one before it."""
    if not replicate.any():
        # A few settings, each run many times with one result, are a design and not a slip.
        return bool(len(counts) < min(ROWS_TO_SHOW_A_FACTOR, 2 * counts.mean()))
    values, label, rows_with = np.unique(Y, axis=0, return_inverse=True, return_counts=True)
    label = label.ravel()
    gaps = np.abs(np.diff(Y, axis=0)).max(axis=1)
    one_step = gaps < 2 * np.abs(np.diff(values, axis=0)).max(axis=1).min()
    recurs = rows_with[label] > 1
    near_misses = np.count_nonzero(replicate[1:] & (one_step | recurs[1:] | recurs[:-1]))
    chance_to_differ = 1 - np.sum((np.bincount(label, counts) / counts.sum()) ** 2)
    return bool(np.count_nonzero(counts > 1) * chance_to_differ <= TIES_PER_NEAR_MISS * near_misses)
