"""Find responses that look miscoded, such as a 999 for a missing value.

Least squares follows them, and the limits widen to match, so one can make a whole fit useless.
Only the user can tell them from rare, real values, which belong in the mean. So they are reported.
"""

import numpy as np

from .._solver.batch import Array
from .record import Fit

# They are this many times as far from the median as any other, as if a decimal point had slipped.
# Errors with a variance leave such a gap less than once in a hundred samples.
LEAST_GAP = 10.0
# They are at most this share of the rows, and leave so many other values to show what is usual.
MOST_SHARE, FEWEST_OTHERS = 0.1, 10
# If the other rows predict them, they hold less than this share of the squared errors.
LEAST_HARM = 0.5


def gross_errors(fit: Fit) -> tuple[int, Array] | None:
    """The first output that has any, and its rows."""
    for output, y in enumerate(fit.sample.Y.T):
        distances = np.abs(y - np.median(y))
        usual = np.quantile(distances, 1 - MOST_SHARE, method="lower")
        tail = np.unique(distances[distances >= usual])
        before_gaps = tail[:-1][tail[1:] / LEAST_GAP > tail[:-1]]
        for edge in before_gaps:
            errors = fit.uncertainty.held_out_residuals()[output]
            far, squares = distances > edge, fit.sample.precision[0] * errors**2
            rows = _among_the_others(fit.sample.X, far)
            harmful = squares[rows].sum() > LEAST_HARM * squares.sum()
            if harmful and len(np.unique(y[~far])) >= FEWEST_OTHERS:
                return output, np.flatnonzero(far)
    return None


def _among_the_others(X: Array, chosen: Array) -> Array:
    """The chosen rows that are within the others' ranges. Beyond those, y may well be far out."""
    low = X.min(axis=0, where=~chosen[:, None], initial=np.inf)
    high = X.max(axis=0, where=~chosen[:, None], initial=-np.inf)
    rows = np.flatnonzero(chosen)
    return rows[(X[rows] == X[rows].clip(low, high)).all(axis=1)]
