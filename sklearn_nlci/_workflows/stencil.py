"""Pairs of rows whose difference is the slope along one feature of the user's table.

No fit can bend much between neighbouring training values, so a step is a small share of the gap
between those near the row. That suits doses by decades and dates alike. Behind a pipeline the
training values are in other units than the feature, so the step is found by trying it.
"""

import numpy as np

from .._models.calls import trials
from .._solver.batch import Array
from .feature import Feature
from .wrappers import Unwrapped

# A step, as a share of the local gap. A central difference errs by about its square.
STEP = 1e-3
# Gaps are measured between this many quantiles, so that they do not vanish as rows are added.
N_KNOTS = 21
# A step stays within STEP of the value, as zero is the usual edge of a domain, unless that
# shortens it by more than this. A one-sided difference takes a step that is this much shorter.
SHORTENING = 100


def slope_stencil(fitted: Unwrapped, along: Feature) -> tuple[Array, Array]:
    """The innermost estimator's ``(n, 2, n_features)`` rows, and their ``(n, 2)`` weights."""
    x = along.numbers
    if not np.isfinite(x).all() or (np.ptp(x) > 0 and along.is_categorical(fitted)):
        raise ValueError(
            f"A slope needs a number in every row, but {along.name} is categorical or has missing "
            "values. For the differences between categories, use function_interval."
        )
    rows = fitted.checked_rows(along.rows_with(x))
    allowed = STEP * _local_gaps(fitted.analysis.training_sigma[0], rows)
    step = 1e-6 * np.where(x == 0, 1, np.abs(x))
    for _ in range(2):  # the second corrects for a transformer's bend, or for rounding
        moved = fitted.checked_rows(along.rows_with(x + step))
        excess = np.max(np.abs(moved - rows) / allowed, axis=1)
        step = np.where(excess > 0, step / np.where(excess > 0, excess, 1), step * 1e3)
    step = np.clip(STEP * np.abs(x), step / SHORTENING, step)
    step = np.maximum(step, 1e3 * np.spacing(np.abs(x)))

    ends = np.array([x - step, x + step])
    outside = np.array([_is_outside(fitted, along, end) for end in ends])
    shortened = x + (ends - x) / SHORTENING
    ends = np.where(outside, x, np.where(outside[::-1], shortened, ends))
    ends[1] = np.where(outside.all(axis=0), x + step, ends[1])  # the slope is then NaN
    pairs = np.stack([fitted.checked_rows(along.rows_with(end)) for end in ends], axis=1)
    return pairs, np.array([-1, 1]) / (ends[1] - ends[0])[:, None]


def _local_gaps(training: Array, rows: Array) -> Array:
    """For each entry of the rows, the distance between the training values around it."""
    gaps = np.ones_like(rows)
    for j, column in enumerate(training.T):
        distinct = np.unique(column)
        knots = np.unique(np.quantile(distinct, np.linspace(0, 1, N_KNOTS), method="nearest"))
        if len(knots) > 1:
            gaps[:, j] = np.diff(knots)[np.searchsorted(knots[1:-1], rows[:, j])]
    return gaps


def _is_outside(fitted: Unwrapped, along: Feature, values: Array) -> Array:
    """Which rows leave the model's domain when the feature takes these values."""
    with trials(), np.errstate(all="ignore"):
        try:
            rows = fitted.checked_rows(along.rows_with(values))
        except ValueError:  # a transformer refuses them all, for those that have crossed zero
            return np.sign(values) != np.sign(along.numbers)
        return ~np.isfinite(fitted.analysis.fit.predict(rows).sum(axis=1))
