"""The shape of the errors' distribution, for prediction intervals.

Quantiles of the standardised residuals are noisy in the tails, so they are shrunk
towards Student's t, and the more so the more normal the residuals look.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr, ndtri, stdtrit

from .._solver.batch import Array

N_KNOTS = 101


@dataclass(frozen=True)
class Tails:
    """An increasing map from t scores to standardised errors, for each output."""

    scores: Array  # (N_KNOTS,)
    errors: Array  # (n_outputs, N_KNOTS)

    def __call__(self, scores: Array) -> Array:
        """Map ``(n_outputs, ...)`` scores. Past the knots the slope is one."""
        return np.array(
            [
                row + np.interp(row, self.scores, errors - self.scores)
                for row, errors in zip(scores, self.errors)
            ]
        )


def fit_tails(errors: Array, counts: Array, dof: float) -> Tails:
    """Fit to ``(n_outputs, n)`` errors whose variance is near one."""
    n = counts.sum()
    normal = np.linspace(-1, 1, N_KNOTS) * ndtri(1 - 1 / (n + 1))
    levels = ndtr(normal)
    scores = stdtrit(dof, levels)
    return Tails(scores, np.array([_quantiles(row, counts, levels, scores) for row in errors]))


def _quantiles(errors: Array, counts: Array, levels: Array, scores: Array) -> Array:
    n, order = counts.sum(), np.argsort(errors, kind="stable")
    ranks = (np.cumsum(counts[order]) - (counts[order] - 1) / 2) / (n + 1)
    empirical = np.interp(levels, ranks, errors[order])
    # A t of the width of the central 80%, which an outlier cannot inflate.
    low, high = np.interp([0.1, 0.9], ranks, errors[order])
    central = (low + high) / 2 + scores * (high - low) / (2 * ndtri(0.9))
    flexible = central + n / (n + 30) * (empirical - central)

    centred = errors - np.average(errors, weights=counts)
    second, third, fourth = (np.average(centred**k, weights=counts) for k in (2, 3, 4))
    if second < 1e-12:
        return scores
    jarque_bera = n / 6 * (third**2 / second**3 + (fourth / second**2 - 3) ** 2 / 4)
    trust = max(n / (n + 300), 1 - 6 / max(jarque_bera, 6))  # 6 is its 5% point
    return scores + trust * (flexible - scores)
