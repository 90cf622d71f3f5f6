"""Measure the serial correlation of errors in time order, and draw errors that share it.

The errors are taken for a first-order autoregression. Its innovations get random signs, so that a
draw keeps any change in the noise. Time is the last axis throughout.

References
----------
Buhlmann, P. (1997). Sieve bootstrap for time series. Bernoulli, 3, 123-148.
"""

import numpy as np

from .._solver.batch import Array

# Nearer to 1, the variance of a sum has no useful estimate.
MOST_CORRELATION = 0.97
# Correlation that is left over is looked for in the sum over so many lags.
CHECKED_LAGS = 4


def correlation(values: Array) -> Array:
    """Of neighbours: about zero, and not about their mean."""
    products = np.sum(values[..., 1:] * values[..., :-1], axis=-1)
    return products / (np.sum(values**2, axis=-1) + np.finfo(float).tiny)


def innovations(errors: Array, coefficients: Array) -> Array:
    return errors - coefficients[..., None] * np.insert(errors[..., :-1], 0, 0, axis=-1)


def signed_errors(errors: Array, signs: Array, coefficients: Array) -> Array:
    """``(B, n_outputs, n)``, from ``(B, 1, n)`` signs and a coefficient for each output."""
    draws = signs * innovations(errors, coefficients)
    if coefficients.any():
        for time in range(1, draws.shape[-1]):
            carried: Array = coefficients * draws[..., time - 1]
            draws[..., time] += carried
    return draws


def recent_sums(errors: Array) -> Array:
    """At each time, the sum of the few errors before it."""
    return filtered([0.0] + [1.0] * CHECKED_LAGS, [1], errors)


def filtered(
    numerator: list[float], denominator: list[float], values: Array, axis: int = -1
) -> Array:
    from scipy.signal import lfilter  # slow to import

    return lfilter(numerator, denominator, values, axis)
