"""Simulated campaigns of many curves, each with its own parameters, length and x."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np


def logistic(x, bottom, top, ec50, hill):
    return bottom + (top - bottom) / (1 + (x / ec50) ** hill)


def decay(x, height, rate, floor):
    return floor + height * np.exp(-rate * x)


def michaelis_menten(x, vmax, km):
    return vmax * x / (km + x)


def peak(x, height, centre, width, floor):
    return floor + height * np.exp(-0.5 * ((x - centre) / width) ** 2)


class Campaign(NamedTuple):
    func: Callable
    p0: list
    ranges: list  # of the true parameters
    place: Callable  # x, from shares of its range
    noise: float


CAMPAIGNS = {
    "logistic": Campaign(
        logistic,
        [0, 100, 1, 1],
        [(-5, 10), (80, 120), (0.3, 3), (0.7, 2)],
        lambda u: 10 ** (4 * u - 2),
        4.0,
    ),
    "decay": Campaign(decay, [5, 0.5, 1], [(3, 10), (0.3, 1.2), (0, 2)], lambda u: 10 * u, 0.15),
    "Michaelis-Menten": Campaign(
        michaelis_menten, [10, 2], [(5, 20), (0.5, 5)], lambda u: 0.2 * 100**u, 0.3
    ),
    "peak": Campaign(
        peak, [5, 5, 1, 0.5], [(3, 10), (4, 6), (0.8, 1.6), (0, 1)], lambda u: 10 * u, 0.2
    ),
}
# The start suits few of these curves, and many do not determine their parameters.
HARD_CAMPAIGNS = {
    "logistic, partial": CAMPAIGNS["logistic"]._replace(
        ranges=[(-5, 10), (60, 120), (0.02, 60), (0.5, 3)], noise=8.0
    ),
    "logistic, flat": CAMPAIGNS["logistic"]._replace(
        ranges=[(100, 100), (100, 100), (1, 1), (1, 1)]
    ),
    "peak, anywhere": CAMPAIGNS["peak"]._replace(ranges=[(2, 10), (1, 9), (0.3, 1), (0, 1)]),
}


def simulate(campaign, n_curves, seed=0):
    """Rows X, y and their labels, for curves of 10 to 50 points; and the true parameters."""
    rng = np.random.default_rng(seed)
    truth = rng.uniform(*np.transpose(campaign.ranges), (n_curves, len(campaign.ranges)))
    lengths = rng.integers(10, 51, n_curves)
    by, ends = np.repeat(np.arange(n_curves), lengths), np.cumsum(lengths)
    x, y = np.empty((2, len(by)))
    for first in range(0, len(by), 10**6):  # in parts, to leave the memory to the fit
        rows = np.arange(first, min(first + 10**6, len(by)))
        own = by[rows]
        x[rows] = campaign.place((ends[own] - rows - rng.random(len(rows))) / lengths[own])
        y[rows] = rng.normal(campaign.func(x[rows], *truth[own].T), campaign.noise)
    return x[:, None], y, by, truth
