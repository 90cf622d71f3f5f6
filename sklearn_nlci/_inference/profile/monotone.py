"""Carry a parameter's profile limits through a function of that parameter alone.

A profile does not depend on the scale that it is drawn on, so the limits of a monotone function
are its values at the parameter's limits. That is exact and needs no refit, even where a limit is
zero or infinite, which a walk along the function's own profile could only creep towards.
"""

from collections.abc import Callable

import numpy as np

from ..._solver.batch import Array

# The way to a limit is checked at these shares of it, at these multiples of the estimate, and at
# zero, which is the usual place of a pole.
SHARES = np.linspace(0, 1, 9)
MULTIPLES = np.r_[0, 10.0 ** np.array([-100, -10, -3, -1, 1, 3, 10, 100]), -1]


@np.errstate(all="ignore")
def mapped_limits(
    func: Callable[[Array], Array], centre: Array, limits: Array, sign: float
) -> Array:
    """``(n, k, 2)`` limits, for ``(n,)`` estimates with ``(n, 2)`` limits.

    They are NaN for a result that is not monotone, or not defined, on the way. What lies past a
    pole is another part of the region. It is left out only for estimates with the ``sign`` of
    the user's start. Without one, that is taken as positive, as rates and scales are.
    """
    start, ends = centre[:, None, None], limits[..., None]
    evenly = np.where(np.isinf(ends), start, start + SHARES * (ends - start))
    way = np.concatenate([evenly, np.repeat(start * MULTIPLES, 2, axis=1), ends], axis=2)
    way = np.sort(np.clip(way, np.minimum(start, ends), np.maximum(start, ends)))
    way[:, 0] = way[:, 0, ::-1]
    values = np.moveaxis(func(way.reshape(-1, 1)).reshape(*way.shape, -1), -1, 1)
    past_a_pole = np.isinf(values).any(axis=3) & np.isfinite(values[..., -1])
    first_pole = np.take_along_axis(values, np.isinf(values).argmax(axis=3)[..., None], axis=3)
    values = np.where(np.logical_or.accumulate(np.isinf(values), axis=3), first_pole, values)
    path = np.concatenate([values[:, :, 0, ::-1], values[:, :, 1]], axis=2)
    before, after = path[..., :-1], path[..., 1:]
    monotone = (before <= after).all(axis=2) | (before >= after).all(axis=2)
    mapped = np.where(np.expand_dims(monotone, -1), np.sort(values[..., -1]), np.nan)
    mapped[past_a_pole.any(axis=2) & (np.nan_to_num(sign, nan=1) * centre < 0)[:, None]] = (
        -np.inf,
        np.inf,
    )
    return mapped
