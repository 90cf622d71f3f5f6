"""Keep the limits of a linear function within what a bounded response lets it reach.

A linear function is at its extremes where each mean is on a bound, so one call for each mean
finds them. Other functions may peak anywhere, and are left alone.
"""

from collections.abc import Callable

import numpy as np

from .._noise.support import Support
from .._solver.batch import BLOCK, Array, blocks

# A function is linear if it is so at this many points all over the bounds, to this share.
N_TRIALS, LINEAR = 13, 1e-9


def within_reach(
    limits: list[Array], func: Callable[[Array], Array], centre: Array, support: Support
) -> list[Array]:
    """``(k,)`` limits of a function of the flattened means, whose estimates are ``centre``."""
    if not support.bounded.any():
        return limits
    low, high = np.tile(support.ends, len(centre) // len(support.low))
    try:
        least, most, is_average = _reach(func, centre, low, high)
    except ValueError:  # it changes shape on a bound, so it is not linear
        return limits
    # Sums of one sign lean away from a bound as each of their terms does.
    leaning = Support(least, most, np.zeros(len(least), dtype=bool))
    estimate = func(centre[None])[0]
    return [
        np.where(is_average, leaning.confine(end, estimate, observed=False), leaning.means(end))
        for end in limits
    ]


def _reach(
    func: Callable[[Array], Array], centre: Array, low: Array, high: Array
) -> tuple[Array, Array, Array]:
    """Each result's least and greatest value, and whether it is linear and only rises."""
    base = np.where(np.isfinite(low), low, centre)
    span = np.where(np.isfinite(high - low), high - low, 2 * (np.abs(centre).max() or 1))
    shares = np.random.default_rng(0).random((N_TRIALS, len(centre)))
    shares[0] = (centre - base) / span
    at_base = func(base[None])[0]
    misfit = func(base + shares * span) - at_base
    least, most, size = at_base.copy(), at_base.copy(), np.abs(at_base)
    rises = np.ones(len(at_base), dtype=bool)
    down, up = (low - base) / span, (high - base) / span
    for part in blocks(len(centre), BLOCK // max(len(centre), len(at_base))):
        moved = np.arange(len(centre))[part, None] == np.arange(len(centre))
        weights = func(base + moved * span) - at_base
        ends = np.where(weights == 0, 0, weights * np.array([down, up])[:, part, None])
        least += ends.min(axis=0).sum(axis=0)
        most += ends.max(axis=0).sum(axis=0)
        misfit -= shares[:, part] @ weights
        size += np.abs(weights).sum(axis=0)
        rises &= (weights >= 0).all(axis=0)
    linear = (np.abs(misfit) <= LINEAR * size).all(axis=0) & np.isfinite(size)
    return np.where(linear, least, -np.inf), np.where(linear, most, np.inf), linear & rises
