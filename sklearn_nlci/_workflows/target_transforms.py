"""Carry limits back through a transform of the target."""

import warnings
from typing import Any

import numpy as np

from .._solver.batch import Array

N_PROBES = 33
# Transformers refuse infinity. If these two give one value, that is an asymptote.
FAR, FARTHER = 1e100, 1e200


@np.errstate(all="ignore")
def inverse_values(transformer: Any, values: Array) -> Array:
    """Undo the transform of ``(n, n_outputs)`` values, on a copy in case it works in place."""
    restored = transformer.inverse_transform(values.copy())
    return np.asarray(restored, dtype=float).reshape(values.shape)


def inverse_limits(transformer: Any, limits: Array) -> Array:
    """Undo the transform of ``(n, n_outputs, 2)`` limits, keeping the lower one first."""
    # Probes leave the transform's range on purpose, which PowerTransformer would report.
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        return _probed_limits(transformer, limits)


def _probed_limits(transformer: Any, limits: Array) -> Array:
    missing, infinite = np.isnan(limits), np.isinf(limits)
    ends = np.clip(np.nan_to_num(limits), -FAR, FAR)
    # Probe up to each finite limit, and about a unit towards each infinite one.
    known = ~(missing | infinite)
    anchor = np.where(known[..., ::-1], ends[..., ::-1], 1.0)
    reach = np.array([-0.5, 0.5]) * np.maximum(np.abs(anchor), 1e-3)
    span = np.where(known, ends, anchor + reach)
    _check_separate(transformer, span)
    probes = np.linspace(span[..., 0], span[..., 1], N_PROBES)
    path = inverse_values(transformer, probes.reshape(-1, limits.shape[1])).reshape(probes.shape)
    steps = np.diff(path, axis=0)
    slack = 1e-12 * np.abs(path[1:])
    rises, falls = (steps > slack).any(axis=0), (steps < -slack).any(axis=0)
    if (rises & falls).any():
        row = np.argwhere(rises & falls)[0, 0]
        raise ValueError(
            f"The inverse of the target transform is not monotone over the interval of row "
            f"{row}, so its limits cannot be carried back. Use a transform that is monotone "
            "for all real values, such as log and exp."
        )

    sides = []
    for side, outward in enumerate((-1, 1)):
        value = inverse_values(transformer, ends[..., side])
        beyond = inverse_values(transformer, np.full_like(value, outward * FARTHER))
        unbounded = infinite[..., side] & ~np.isclose(value, beyond, rtol=1e-12, atol=1e-50)
        value = np.where(infinite[..., side], beyond, value)
        # Past the end of the transform's range, no value of y is large enough.
        value[unbounded | np.isnan(value)] = np.inf * outward
        value[falls & (unbounded | np.isinf(value))] = -np.inf * outward
        sides.append(np.where(missing[..., side], np.nan, value))
    result = np.stack(sides, axis=-1)
    return np.where(np.expand_dims(falls, -1), result[..., ::-1], result)


def _check_separate(transformer: Any, span: Array) -> None:
    base = inverse_values(transformer, span[..., 0])
    for output in range(span.shape[1] * (span.shape[1] > 1)):
        moved = np.where(np.arange(span.shape[1]) == output, span[..., 1], span[..., 0])
        same = np.isclose(inverse_values(transformer, moved), base, 1e-12, 0, equal_nan=True)
        if not np.delete(same, output, axis=1).all():
            raise ValueError(
                "The target transform mixes the outputs, so limits cannot be carried back "
                "through it. Use one that transforms each output by itself."
            )
