"""Does a fit leave structure in its residuals?

Where a fit misses the truth, residuals at nearby inputs agree. The statistic sums the
products of each residual's normal score with those of its nearest neighbours, in the ranks
of the inputs, and divides by that sum's deviation under independence. A good fit makes
neighbours disagree a little, so its statistic is at or below a standard normal one.
Dependent errors raise it too, so a fit that it prompts must still win on its merits.

References
----------
Cliff, A. D. and Ord, J. K. (1981). Spatial Processes: Models and Applications. Pion.
"""

import numpy as np
from scipy.spatial import KDTree
from scipy.special import ndtri

from .._solver.batch import Array, spread_rows

N_NEIGHBOURS = 3
# The search for neighbours is quadratic when there are many inputs.
MAX_ROWS = 2000


def leftover_structure(inputs: Array, residuals: Array) -> float:
    """The statistic, for ``(n_features, n)`` inputs and ``(n,)`` weighted residuals."""
    rng = np.random.default_rng(0)
    # Tied rows are stored in the order of y, which must not decide who their neighbours are.
    rows = rng.permutation(spread_rows(len(residuals), MAX_ROWS))
    n_rows = len(rows)
    if n_rows <= N_NEIGHBOURS + 1:
        return 0.0
    places = np.column_stack([_midranks(column) for column in inputs[:, rows]])
    places += 1e-3 * rng.random(places.shape)
    neighbours = KDTree(places).query(places, N_NEIGHBOURS + 1)[1][:, 1:]
    scores = ndtri(_midranks(residuals[rows]) / (n_rows + 1))
    # Two rows that choose each other give the same product twice.
    n_mutual = np.count_nonzero(neighbours[neighbours] == np.arange(n_rows)[:, None, None])
    deviation = np.mean(scores**2) * np.sqrt(neighbours.size + n_mutual)
    return float(scores @ scores[neighbours].sum(axis=1) / (deviation or 1))


def _midranks(values: Array) -> Array:
    ordered = np.sort(values)
    return (ordered.searchsorted(values, "left") + ordered.searchsorted(values, "right") + 1) / 2
