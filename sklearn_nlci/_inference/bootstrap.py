"""Bootstrap intervals: studentised, percentile, BCa and basic.

References
----------
Davison, A. C. and Hinkley, D. V. (1997). Bootstrap Methods and Their Application. Cambridge.
Sections 5.2, 5.3 and 6.3.3.
"""

from functools import partial
from math import ceil

import numpy as np

from .._solver.batch import BLOCK, Array, blocks
from .._solver.workers import Workers
from .._uncertainty.estimate import Estimate
from .bca import adjusted_levels
from .replicates import Replicates, Stream

METHODS = ("bootstrap", "percentile", "bca", "basic")


def resamples_needed(tail: float) -> int:
    """The fewest replicates among which rank ``(B + 1) * tail`` exists."""
    return ceil(1 / tail - 1 - 1e-9)


def bootstrap_limits(
    replicates: Replicates,
    estimate: Estimate,
    method: str,
    tail: float,
    max_t: bool,
    workers: Workers,
) -> Array:
    """Limits of shape ``(*quantity.shape, 2)``, missing a share ``tail`` on each side."""
    n_outputs, n_rows = estimate.noise.shape
    parts = blocks(n_rows, 8 * BLOCK // (len(replicates.theta) * n_outputs))
    if method == "bootstrap" and len(parts) > 1:
        replicates = replicates.with_systems()
    tasks = [(part.start, estimate.select(part)) for part in parts]
    summarise = partial(_summarise, replicates, method, tail, max_t)
    limits, scales, largest = zip(*workers.map(summarise, tasks, "intervals"))
    pointwise = np.concatenate(limits, axis=1)
    if not max_t:
        return pointwise
    critical = _order_statistics(np.fmax.reduce(largest), np.array([1 - 2 * tail]))
    reach = critical * np.concatenate(scales, axis=1)
    lower = np.minimum(pointwise[..., 0], estimate.centre - reach)
    upper = np.maximum(pointwise[..., 1], estimate.centre + reach)
    return np.stack([lower, upper], axis=-1)


def _summarise(
    replicates: Replicates, method: str, tail: float, max_t: bool, task: tuple[int, Estimate]
) -> tuple[Array, Array, Array]:
    """Pointwise limits; and for a band, each cell's scale and each replicate's largest t."""
    first_row, estimate = task
    fit, errors = replicates.fit, replicates.errors(estimate)
    levels = np.array([tail, 1 - tail])
    if method == "bca":
        levels = adjusted_levels(fit, replicates.resampler.scheme, estimate, errors, tail)
    # Percentile methods add to the estimate what pivotal ones take away.
    sign = -1 if method in ("bootstrap", "basic") else 1
    if sign < 0 and replicates.withheld is not None:
        errors += replicates.withheld_errors(estimate.quantity)
    noise = sign * estimate.noise[..., None]
    scale, divisor = np.ones_like(estimate.noise), None
    if method == "bootstrap":
        variances = replicates.unit_variances(estimate.quantity)
        _linearise_where_flat(replicates, estimate, errors, variances)
        scale, divisor = estimate.deviation, _standard_errors(replicates, estimate, variances)

    band_scale, largest = scale, np.zeros(0)
    if max_t:
        joint = errors.copy()
        if estimate.predictive:
            rng = replicates.rng(Stream.BAND, first_row)
            draws = np.broadcast_to(replicates.new_errors(rng)[:, None], errors.shape)
            joint += noise * rng.permuted(draws, axis=2)
        if divisor is None:
            band_scale = joint.std(axis=2) + 1e-3 * fit.rounding * estimate.quantity.gain + 1e-300
        joint = np.abs(joint) / (band_scale[..., None] if divisor is None else divisor)
        joint[~np.isfinite(estimate.deviation)] = 0
        largest = np.fmax.reduce(joint, axis=(0, 1), initial=0)

    if estimate.predictive:
        # Rows share their draws, so that a row's limits do not depend on its company.
        errors += noise * replicates.new_errors(replicates.rng(Stream.NEW_ERRORS))[:, None]
    if divisor is not None:
        errors /= divisor
    offsets = sign * scale[..., None] * _order_statistics(errors, levels)[..., ::sign]
    return estimate.centre[..., None] + offsets, band_scale, largest


def _linearise_where_flat(
    replicates: Replicates, estimate: Estimate, errors: Array, variances: Array
) -> None:
    """Where a function is flat, as ``max(b, 0)`` can be, a replicate has no t of its own.

    It gets the error and the unit variance of the function's tangent at the fit, in place.
    """
    flat = (variances == 0) & np.isfinite(errors)
    if not flat.any():
        return
    for member, theta in enumerate(replicates.fit.members.theta):
        own = flat & (replicates.members == member)
        linear = estimate.quantity.gradient(theta).T @ (replicates.theta - theta).T
        np.copyto(errors, linear.reshape(errors.shape), where=own)
        np.copyto(variances, estimate.unit_variance[member, ..., None], where=own)


def _standard_errors(replicates: Replicates, estimate: Estimate, variances: Array) -> Array:
    """Each replicate's own standard error, made in place of its ``(*shape, B)`` unit variance."""
    quantity = estimate.quantity
    variances *= estimate.scale[..., None]
    variances *= quantity.by_row(replicates.variance_ratio)[:, None]
    noise = (
        estimate.noise[..., None] ** 2 * replicates.noise_ratio[:, None]
        if estimate.predictive
        else 0
    )
    variances = estimate.total_variance(variances, noise + 1e-300)
    return np.sqrt(variances, out=variances)


def _order_statistics(samples: Array, levels: Array) -> Array:
    """Ranks ``(B + 1) * level`` along the last axis, which is reordered in place."""
    size = samples.shape[-1]
    ranks = np.clip((size + 1) * levels - 1, 0, size - 1)
    ranks = np.broadcast_to(ranks, (*samples.shape[:-1], levels.shape[-1]))
    floor = np.nan_to_num(ranks).astype(int)
    _sort_tails(samples, floor)
    below = np.take_along_axis(samples, floor, axis=-1)
    above = np.take_along_axis(samples, np.minimum(floor + 1, size - 1), axis=-1)
    values = np.where(above == below, below, below + (ranks - floor) * (above - below))
    # NaN sorts last, and means that some replicate is undefined at this cell.
    return np.where(np.isnan(samples[..., -1:]), np.nan, values)


def _sort_tails(samples: Array, places: Array) -> None:
    """Sort each end of the last axis, as far in as any of the places or their successors."""
    size = samples.shape[-1]
    low = places[places < size // 2].max(initial=0) + 2
    high = places[places >= size // 2].min(initial=size - 1)
    if low >= high:
        samples.sort(axis=-1)
        return
    samples.partition(low, axis=-1)
    samples[..., low:].partition(high - low, axis=-1)
    samples[..., :low].sort(axis=-1)
    samples[..., high:].sort(axis=-1)
