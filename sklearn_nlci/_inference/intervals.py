"""Choose among the interval methods, for any quantity."""

from dataclasses import dataclass
from typing import cast

import numpy as np

from .._fitting.record import Fit
from .._models.derived import FunctionValues
from .._solver.batch import Array
from .._solver.workers import Workers
from .._uncertainty.estimate import Estimate
from .bands import critical_values
from .bootstrap import bootstrap_limits
from .delta import delta_limits
from .profile.limits import profile_limits
from .replicates import Replicates
from .steep_bounds import function_is_steep, near_steep_bound

# Limits closer than this share of their deviation are one and the same replicate.
TIED = 1e-9


@dataclass(frozen=True)
class Request:
    method: str
    level: float
    simultaneous: bool | str
    n_cells: int  # how many intervals a simultaneous statement is about
    reach: Array | None = None  # see `profile_deviations`

    @property
    def tail(self) -> float:
        """The share of misses allowed on each side of each interval."""
        return (1 - self.level) / (2 * self.n_cells if self.simultaneous == "bonferroni" else 2)


def interval_limits(
    fit: Fit, estimate: Estimate, request: Request, replicates: Replicates | None, workers: Workers
) -> Array:
    """Limits of shape ``(*quantity.shape, 2)``, in the user's units."""
    if request.simultaneous and request.n_cells > 1:
        estimate = fit.uncertainty.at_worst(estimate)
    misled = _misled_by_a_bound(fit, estimate, request.method)
    if replicates is not None and not misled:
        limits = _resampled_limits(estimate, request, replicates, workers)
    else:
        critical = critical_values(fit, estimate, request.level, request.simultaneous)
        if request.method == "delta" and not misled:
            limits = delta_limits(fit, estimate, critical)
        else:
            limits = profile_limits(fit, estimate, critical, workers, request.reach)
    # Where a unit saturates, nothing but the rounding of y is left.
    limits += estimate.quantity.gain[..., None] * [-fit.rounding, fit.rounding]
    # An overflow leaves infinity less infinity.
    overflowed = np.isinf(estimate.centre)
    limits[overflowed] = -np.inf, np.inf
    return estimate.quantity.in_user_units(estimate.quantity.confined(limits))


def _misled_by_a_bound(fit: Fit, estimate: Estimate, method: str) -> bool:
    """Whether an infinite slope at a nearby bound calls for the profile in place of ``method``.

    A prediction's delta limits stand, because the size of that slope cancels in them.
    """
    quantity = estimate.quantity
    if method == "profile" or (method == "delta" and quantity.same_at_every_minimum):
        return False
    linearises = method in ("delta", "bootstrap") and isinstance(quantity, FunctionValues)
    return fit.remembered(near_steep_bound) or (
        linearises and function_is_steep(fit, cast(FunctionValues, quantity))
    )


def _resampled_limits(
    estimate: Estimate, request: Request, replicates: Replicates, workers: Workers
) -> Array:
    max_t = request.simultaneous is True and request.n_cells > 1
    limits = bootstrap_limits(replicates, estimate, request.method, request.tail, max_t, workers)
    # So few rows can give so few distinct resamples that both limits are the same one.
    scale = np.minimum(estimate.deviation, np.sqrt(estimate.scale))
    tied = limits[..., 1] - limits[..., 0] < TIED * scale
    limits[tied & (TIED * scale > replicates.fit.rounding)] = np.nan
    if replicates.spoiled(request.tail):
        limits[...] = np.nan
    # Refits never move along a direction that the data leave free.
    limits[np.isinf(estimate.deviation)] = -np.inf, np.inf
    return limits
