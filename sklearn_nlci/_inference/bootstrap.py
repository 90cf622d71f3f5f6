"""Bootstrap intervals: studentised, percentile, BCa and basic."""

from functools import partial
from math import ceil

import numpy as np

from .._solver.batch import BLOCK, Array, blocks
from .._solver.parallel import Workers
from .bca import adjusted_levels
from .query import Query, gradients
from .replicates import Replicates, shrinkage_draws

METHODS = ("bootstrap", "percentile", "bca", "basic")


def resamples_needed(tail: float) -> int:
    """The fewest replicates among which rank ``(B + 1) * tail`` exists."""
    return ceil(1 / tail - 1 - 1e-9)


def bootstrap_limits(
    replicates: Replicates, query: Query, method: str, tail: float, max_t: bool, workers: Workers
) -> Array:
    """Limits of shape ``(n_outputs, m, 2)``, missing a share ``tail`` on each side."""
    n_outputs, n_rows = query.noise.shape
    parts = blocks(n_rows, 8 * BLOCK // (len(replicates.theta) * n_outputs))
    if method == "bootstrap" and len(parts) > 1:
        replicates = replicates.with_systems()
    tasks = [(part.start, query.select(part)) for part in parts]
    summarise = partial(_summarise, replicates, method, tail, max_t)
    limits, scales, largest = zip(*workers.map(summarise, tasks, "intervals"))
    pointwise = np.concatenate(limits, axis=1)
    if not max_t:
        return pointwise
    critical = _order_statistics(np.fmax.reduce(largest), np.array([1 - 2 * tail]))
    reach = critical * np.concatenate(scales, axis=1)
    lower = np.minimum(pointwise[..., 0], query.centre - reach)
    return np.stack([lower, np.maximum(pointwise[..., 1], query.centre + reach)], axis=-1)


@np.errstate(all="ignore")
def _summarise(
    replicates: Replicates, method: str, tail: float, max_t: bool, task: tuple[int, Query]
) -> tuple[Array, Array, Array]:
    """Pointwise limits; and for a band, each cell's scale and each replicate's largest t."""
    first_row, query = task
    errors = _estimation_errors(replicates, query)
    levels = np.array([tail, 1 - tail])
    if method == "bca":
        levels = adjusted_levels(replicates.fit, replicates.resampler.scheme, query, errors, tail)
    # Percentile methods add to the estimate what pivotal ones take away.
    sign = -1 if method in ("bootstrap", "basic") else 1
    noise = sign * query.noise[..., None]
    scale, divisor = np.ones_like(query.noise), None
    if method == "bootstrap":
        scale, divisor = query.deviation, _standard_errors(replicates, query)

    band_scale, largest = scale, np.zeros(0)
    if max_t:
        joint = errors.copy()
        if query.predictive:
            rng = replicates.rng(3, first_row)
            draws = np.broadcast_to(replicates.noise(rng)[:, None], errors.shape)
            joint += noise * rng.permuted(draws, axis=2)
        if divisor is None:
            band_scale = joint.std(axis=2) + 1e-3 * replicates.fit.rounding
        joint = np.abs(joint) / (band_scale[..., None] if divisor is None else divisor)
        joint[~np.isfinite(query.deviation)] = 0
        largest = np.fmax.reduce(joint, axis=(0, 1), initial=0)

    if query.predictive:
        # Rows share their draws, so that a row's limits do not depend on its company.
        errors += noise * replicates.noise(replicates.rng(0))[:, None]
    if divisor is not None:
        errors /= divisor
    offsets = sign * scale[..., None] * _order_statistics(errors, levels)[..., ::sign]
    return query.centre[..., None] + offsets, band_scale, largest


def _estimation_errors(replicates: Replicates, query: Query) -> Array:
    """Replicates less the estimate, ``(n_outputs, m, B)``."""
    fit = replicates.fit
    errors = replicates.values(query.model, query.inputs)
    errors -= query.centre[..., None]
    if not fit.decayed:
        return errors
    # The draws below stand for the shrinkage. Its estimate would count it a second time.
    errors -= errors.mean(axis=2, keepdims=True)
    draws, drift = shrinkage_draws(replicates)
    for k, theta in enumerate(fit.members.theta):
        own = slice(k, None, len(fit.members.theta))
        for rows, columns in gradients(query.model, theta, query.inputs):
            cells = errors[:, rows, own]
            effects = (columns.T @ draws[:, own]).reshape(cells.shape)
            cells += np.sqrt(query.variance)[..., None] * effects
    errors += np.sqrt(query.edge_variance)[..., None] * drift
    return errors


def _standard_errors(replicates: Replicates, query: Query) -> Array:
    variances = replicates.unit_variances(query)
    variances *= (query.variance * replicates.variance_ratio.T)[:, None]
    if query.predictive:
        variances += query.noise[..., None] ** 2 * replicates.noise_ratio.T[:, None]
    variances += query.model_variance[..., None] + 1e-300
    return np.sqrt(variances, out=variances)


def _order_statistics(samples: Array, levels: Array) -> Array:
    """Ranks ``(B + 1) * level`` along the last axis, which is sorted in place."""
    samples.sort(axis=-1)
    size = samples.shape[-1]
    ranks = np.clip((size + 1) * levels - 1, 0, size - 1)
    ranks = np.broadcast_to(ranks, (*samples.shape[:-1], levels.shape[-1]))
    floor = np.nan_to_num(ranks).astype(int)
    below = np.take_along_axis(samples, floor, axis=-1)
    above = np.take_along_axis(samples, np.minimum(floor + 1, size - 1), axis=-1)
    values = np.where(above == below, below, below + (ranks - floor) * (above - below))
    # NaN sorts last, and means that some replicate is undefined at this cell.
    return np.where(np.isnan(samples[..., -1:]), np.nan, values)
