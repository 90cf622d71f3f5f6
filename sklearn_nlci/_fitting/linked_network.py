"""Decide whether the network should model the logarithm of a mean of one sign.

Where the noise grows with the mean over a wide range, the signal usually does too. A plain sum
of units has one prior for the whole range: it flattens the top, where rows weigh least, and is
far too unsure at the bottom. So such a fit is made again through a `Link`.
"""

from dataclasses import replace
from typing import cast

import numpy as np

from .._data.lazy_inputs import MANY_ROWS
from .._data.scaling import Scaling
from .._models.link import Link
from .._models.network import Network
from .._solver.batch import Array, spread_rows
from .._solver.problem import Problem
from .noise import LEAST_DOF, held_out_means
from .record import Fit

# A plain fit is off once the noise of its top fifth is about so many times that of its bottom one.
NOISE_RANGE = 3.0
# More rows on the bound nearer zero are a stretch where the mean is on it, unlike a link's.
MOST_ON_THE_BOUND = 0.1
# What the link must lose in the log-likelihood of left-out rows to be refuted.
REFUTED = 4.0
# Where effects add and only the noise multiplies, the link leaves large means much less certain
# than the plain fit does. It may have this many times the standard error.
MOST_DOUBT = 1.15


def with_link(plain: Fit) -> tuple[Scaling, Network] | None:
    """The units and the network for a second fit, if that is worth trying."""
    network, Y, support = cast(Network, plain.model), plain.sample.Y, plain.noise.support
    if network.link is not None or not network.intercept:
        return None
    inner = np.where(support.low >= 0, support.low, support.high)
    one_sign = (support.low >= 0) | (support.high <= 0)
    if not one_sign.all() or (np.mean(inner == Y, axis=0) > MOST_ON_THE_BOUND).any():
        return None
    if plain.dof < LEAST_DOF or not (_noise_range(plain) > NOISE_RANGE).all():
        return None
    # Without a shift, the least responses keep their digits.
    scaling = replace(plain.scaling, y_shift=np.zeros_like(plain.scaling.y_shift))
    return scaling, replace(network, link=Link.standardising(scaling.targets(Y)[0]))


def on_link_scale(problem: Problem) -> Problem:
    """A nearly linear stand-in for a linked problem, in which the curve's shape is found."""
    network = cast(Network, problem.model)
    sums, weights = cast(Link, network.link).sums_of_targets(problem.targets), problem.weights
    if weights is not None:
        # Stated levels that follow the response are even on this scale.
        logs, centred = np.log(weights), sums - sums.mean(axis=2, keepdims=True)
        logs -= centred * (np.vecdot(logs, centred) / np.vecdot(centred, centred))[..., None]
        weights = np.exp(logs - logs.mean())
    return replace(problem, model=replace(network, link=None), targets=sums, weights=weights)


def link_wins(linked: Fit, plain: Fit) -> bool:
    """The noise gives it the benefit of the doubt, since few rows tell the two fits apart."""
    gain = _laplace_likelihood(linked) - _laplace_likelihood(plain)
    refuted = plain.uncertainty.independent_rows * gain < -REFUTED
    return not refuted and all(_mean_doubt(linked) < MOST_DOUBT * _mean_doubt(plain))


def _noise_range(fit: Fit) -> Array:
    """For each output: the noise in the fifth of largest means, over that in the smallest."""
    rows = spread_rows(fit.sample.n_rows, MANY_ROWS)
    inputs, means = fit.scaling.inputs(fit.sample.X[rows]), fit.fitted_values[:, rows]
    logs = np.log(fit.noise_at(inputs, means, fit.sample.sigma[rows]))
    order = np.abs(fit.scaling.responses(means.T)).T.argsort()
    bottom, *_, top = np.array_split(np.take_along_axis(logs, order, axis=1), 5, axis=1)
    return np.exp(top.mean(axis=1) - bottom.mean(axis=1))


def _laplace_likelihood(fit: Fit) -> float:
    """The logarithm for each left-out row. A long tail sways Laplace's law little."""
    errors = np.abs(fit.uncertainty.held_out_residuals()) + fit.rounding
    noise = fit.training_noise(held_out_means(fit))
    return float(-np.log(noise).mean(axis=1).sum() - np.log(np.mean(errors / noise, axis=1)).sum())


def _mean_doubt(fit: Fit) -> Array:
    """For each output, the average standard error of a left-out row's mean."""
    variances = fit.variance[:, None] * fit.leverage / (fit.precision * fit.unexplained_share)
    return np.sqrt(variances).mean(axis=1)
