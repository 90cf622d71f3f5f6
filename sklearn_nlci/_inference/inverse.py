"""The x at which a monotone curve reaches a given y, and limits for it."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.optimize.elementwise import find_root

from .._fitting.record import Fit
from .._solver.batch import Array, blocks
from .bands import critical_values

N_INSIDE = 101
# Distances searched beyond the data, in ranges of x.
BEYOND = np.geomspace(0.01, 1000, 26)


class InverseResult(NamedTuple):
    """The inputs at which a curve reaches given responses.

    Attributes
    ----------
    estimate, lower, upper : ndarray
        Each has the shape of the responses that were asked for.
    """

    estimate: Array
    lower: Array
    upper: Array


def invert_curve(fit: Fit, y: Array) -> tuple[Array, Array, float]:
    """The estimates; the grid on which the curve is monotone; and its direction."""
    low, high = fit.sample.X.min(), fit.sample.X.max()
    outside = (high - low) * BEYOND
    # Zero is the usual edge of a curve's domain, so approach it closely.
    outside = np.unique(
        [*(low - outside), *(high + outside), *np.outer([low, high], 0.3 ** np.arange(1, 20)).flat]
    )
    left, right = outside[outside < low], outside[outside > high]
    grid = np.concatenate([left, np.linspace(low, high, N_INSIDE), right])
    curve = fit.predict(grid[:, None])[:, 0]
    inside = curve[len(left) : -len(right)]
    direction = float(np.sign(inside[-1] - inside[0]))
    rising = np.diff(direction * curve) >= -1e-12 * np.ptp(inside)
    # A flexible curve may waver on a plateau, by less than its noise.
    setback = np.max(np.maximum.accumulate(direction * inside) - direction * inside)
    allowed = np.sqrt(fit.variance[0]) * fit.scaling.y_scale[0] + 1e-9 * np.ptp(inside)
    if not direction or not setback <= allowed:
        raise ValueError(
            "inverse_interval needs a curve that is monotone over the range of the data, "
            "and this one is not."
        )
    first = len(left) - int(np.cumprod(rising[: len(left)][::-1]).sum())
    last = len(grid) - len(right) + int(np.cumprod(rising[-len(right) :]).sum())
    grid, envelope = (grid[first:last], np.maximum.accumulate(direction * curve[first:last]))
    unreached = (direction * y <= envelope[0]) | (direction * y >= envelope[-1])
    if unreached.any():
        ends = sorted(direction * envelope[[0, -1]])
        raise ValueError(
            f"The curve never reaches y={y[unreached][0]:g}: its values lie between "
            f"{ends[0]:g} and {ends[1]:g}."
        )
    above = np.searchsorted(envelope, direction * y)
    estimate = _crossing(lambda x: fit.predict(x[:, None])[:, 0], y, grid[above - 1], grid[above])
    return estimate, grid, direction


def invert_band(fit: Fit, y: Array, band: Callable[[Array], Array]) -> InverseResult:
    """The stretch of x, around the estimate, over which ``band(x)`` contains y."""
    estimate, grid, direction = invert_curve(fit, y)
    limits = [_leaving(band, y, estimate, grid, outward, direction) for outward in (-1, 1)]
    return InverseResult(estimate, *limits)


def _leaving(
    band: Callable[[Array], Array],
    y: Array,
    estimate: Array,
    grid: Array,
    outward: int,
    direction: float,
) -> Array:
    """Walk out from each estimate to where the band first leaves y."""
    side = int(outward * direction < 0)
    away = grid[::outward]
    away = away[outward * away > np.min(outward * estimate)]
    exits = np.full(len(y), -1)
    # A few points at a time, since a profile far from the data is slow and seldom needed.
    for part in blocks(len(away), 8):
        edge = band(away[part])[:, side]
        # NaN counts as a crossing, so that the search for it fails and says so.
        excluded = ~((edge >= y[:, None]) if side else (edge <= y[:, None]))
        excluded &= outward * (away[part] - estimate[:, None]) > 0
        exits = np.where(
            (exits < 0) & excluded.any(axis=1), part.start + excluded.argmax(axis=1), exits
        )
        if (exits >= 0).all():
            break
    limit, found = np.full(len(y), outward * np.inf), exits >= 0
    if found.any():
        before = np.r_[-outward * np.inf, away][exits[found]]
        near = outward * np.maximum(outward * before, outward * estimate[found])
        limit[found] = _crossing(lambda x: band(x)[:, side], y[found], near, away[exits[found]])
    return limit


def wald_inverse(fit: Fit, y: Array, level: float, sigma: Array | float | None) -> InverseResult:
    """Symmetric limits, from the band's half-width over the curve's slope."""
    estimate = invert_curve(fit, y)[0]
    step = 1e-6 * np.ptp(fit.sample.X)
    above, below = (fit.predict(estimate[:, None] + move)[:, 0] for move in (step, -step))
    response = fit.estimate_response(estimate[:, None], sigma)
    half_width = (critical_values(fit, response, level) * response.deviation)[0]
    reach = half_width * fit.scaling.y_scale * 2 * step / np.abs(above - below)
    return InverseResult(estimate, estimate - reach, estimate + reach)


def _crossing(function: Callable[..., Array], y: Array, one: Array, other: Array) -> Array:
    bracket = np.minimum(one, other), np.maximum(one, other)
    result = find_root(
        lambda x, target: function(x) - target,
        bracket,
        args=(y,),
        tolerances={"xatol": 1e-10 * np.min(bracket[1] - bracket[0])},
    )
    return result.x
