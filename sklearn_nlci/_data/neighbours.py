"""Whether the residuals of nearby rows agree, as they do where a fit misses the truth.

References
----------
Cliff, A. D. and Ord, J. K. (1981). Spatial Processes: Models and Applications. Pion.
"""

from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree
from scipy.special import ndtri
from scipy.stats import rankdata

from .._solver.batch import Array

# The search for neighbours is quadratic when there are many inputs.
MAX_ROWS = 2000


class Neighbours(NamedTuple):
    rows: Array  # (n, k) each row's nearest others
    error: float  # of a correlation, if the rows are independent

    @classmethod
    def of(cls, places: Array, count: int) -> Neighbours:
        """Among ``(n, d)`` places, no two of which are the same."""
        rows = KDTree(places).query(places, count + 1)[1][:, 1:]
        # Two rows that choose each other give the same product twice.
        n_mutual = np.count_nonzero(rows[rows] == np.arange(len(places))[:, None, None])
        return cls(rows, np.sqrt(rows.size + n_mutual) / rows.size)

    def correlations(self, scores: Array) -> Array:
        """For each of ``(m, n)`` scores, the mean product of a row's with a neighbour's."""
        return np.sum([np.vecdot(scores, scores[:, k]) for k in self.rows.T], 0) / self.rows.size


def normal_scores(residuals: Array) -> Array:
    return of_size_one(ndtri(rankdata(residuals, axis=1) / (residuals.shape[1] + 1)))


def steady_scores(residuals: Array, tie_chances: Array) -> Array:
    """Normal scores, which give way to the residuals themselves as far as the responses tie.

    The residuals of tied responses, such as zeros, differ only as the fit does. Ranks would
    magnify those small, smooth differences into structure.
    """
    scores = normal_scores(residuals)
    return of_size_one(scores + tie_chances[:, None] * (of_size_one(residuals) - scores))


def of_size_one(rows: Array) -> Array:
    size = np.sqrt(np.mean(rows**2, axis=1, keepdims=True))
    return rows / np.where(size > 0, size, 1)
