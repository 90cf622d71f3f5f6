"""How much each input matters to a fitted function.

An input is shuffled among the training rows. Half the mean square by which the predictions then
move is its total effect: the variance that it makes, alone and in interactions.

References
----------
Jansen, M. J. W. (1999). Analysis of variance designs for model output. Computer Physics
Communications, 117, 35-43.
"""

import numpy as np

from .._solver.batch import Array
from .._uncertainty.mean_fit import MeanFit

# Enough for about two digits.
N_PAIRS = 4000


def total_effects(fit: MeanFit) -> Array:
    """``(n_features, n_outputs)`` shares of the variance of y."""
    X, Y = fit.sample.X, fit.sample.Y
    rng = np.random.default_rng(0)
    rows, donors = (X[rng.permutation(max(N_PAIRS, len(X)))[:N_PAIRS] % len(X)] for _ in range(2))
    base, columns = fit.predict(rows), np.eye(X.shape[1], dtype=bool)
    squares = [
        np.mean((fit.predict(np.where(k, donors, rows)) - base) ** 2, axis=0) for k in columns
    ]
    return np.array(squares) / (2 * np.where(np.ptp(Y, axis=0) > 0, Y.var(axis=0), np.inf))
