"""Carry limits and distributions back through a transform of the target."""

import warnings
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from .._models.derived import InverseTransform
from .._solver.batch import Array

N_PROBES = 33
# Transformers refuse infinity. If these two give one value, that is an asymptote.
FAR, FARTHER = 1e100, 1e200
# The end of a monotone stretch is sought on a ladder out to FAR, and then in ever finer probes.
N_RUNGS, N_ZOOMS = 4000, 10
# An inverse that has reached this size at the end of the ladder has no asymptote.
ENDLESS = 1e20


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
    _check_separate(partial(inverse_values, transformer), span)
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


def _check_separate(inverse: InverseTransform, span: Array) -> None:
    base = inverse(span[..., 0])
    for output in range(span.shape[1] * (span.shape[1] > 1)):
        moved = np.where(np.arange(span.shape[1]) == output, span[..., 1], span[..., 0])
        same = np.isclose(inverse(moved), base, 1e-12, 0, equal_nan=True)
        if not np.delete(same, output, axis=1).all():
            raise ValueError(
                "The target transform mixes the outputs, so limits cannot be carried back "
                "through it. Use one that transforms each output by itself."
            )


@dataclass(frozen=True)
class MonotoneInverse:
    """The inverse of the target transforms, for a whole distribution.

    Its tails always leave the stretch on which the inverse is defined and monotone, as they
    leave the positive numbers under a square root. What lies past an end falls on that end.
    """

    inverse: InverseTransform
    ends: Array  # (2, n_outputs) of that stretch
    undefined: Array  # (2, n_outputs) whether the inverse has no value past each end
    signs: Array  # (n_outputs,)

    @classmethod
    @np.errstate(all="ignore")
    def around(cls, inverse: InverseTransform, responses: Array) -> MonotoneInverse:
        """From the ``(n, n_outputs)`` transformed responses of the training rows."""
        low, centre, high = np.quantile(responses, [0, 0.5, 1], axis=0)
        span = np.where(high > low, high - low, 1)
        _check_separate(inverse, np.stack([centre, centre + span / 4], axis=-1)[None])
        signs = np.where(np.diff(inverse(np.array([low, high])), axis=0)[0] < 0, -1, 1)
        ladder = np.sinh(np.linspace(0, np.arcsinh(FAR), N_RUNGS))[:, None] * span
        found = [_end_of_rise(inverse, centre + side * ladder, side * signs) for side in (-1, 1)]
        ends, undefined = (np.array(part) for part in zip(*found))
        ends[np.abs(ends) < 1e-12 * span] = 0  # the usual end, at which an atom must be exact
        return cls(inverse, ends, undefined, signs)

    def __call__(self, values: Array, open_ends: bool = False) -> Array:
        """Of ``(n_outputs, ...)`` values. ``open_ends`` are infinite where `inverse_limits` are."""
        table = values.reshape(len(values), -1).T
        result = self.inverse(np.clip(table, *self.ends))
        for side, end, undefined in zip((-1, 1), self.ends, self.undefined):
            endless = np.isinf(table) & (np.abs(result) > ENDLESS)
            beyond = (side * (table - end) > 0) & (endless | (undefined & open_ends))
            result = np.where(beyond, side * self.signs * np.inf, result)
        return result.T.reshape(values.shape)


def _end_of_rise(inverse: InverseTransform, probes: Array, signs: Array) -> tuple[Array, Array]:
    """The last point up to which ``signs * inverse`` rises, and whether it is NaN after that."""
    outputs = np.arange(probes.shape[1])
    for _ in range(N_ZOOMS):
        path = signs * inverse(probes)
        rising = np.diff(path, axis=0) >= -1e-12 * np.abs(path[1:])
        last = np.logical_and.accumulate(rising & np.isfinite(path[1:])).sum(axis=0)
        end, after = probes[last, outputs], np.minimum(last + 1, len(probes) - 1)
        undefined = np.isnan(path[after, outputs])
        # A turn may lie on either side of the last probe that rose.
        probes = np.linspace(
            probes[np.maximum(last - 1, 0), outputs], probes[after, outputs], N_PROBES
        )
    return end, undefined
