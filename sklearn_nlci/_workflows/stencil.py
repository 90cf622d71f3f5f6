"""Pairs of rows whose difference is the slope along one feature of the user's table.

No fit can bend much between neighbouring training values, so a step is a small share of the gap
between those near the row. That suits doses by decades and dates alike. Behind a pipeline the
training values are in other units than the feature, so the step is found by trying it.

A transformer that bins a feature, or ranks it, has a slope of its own that is zero or follows the
chance gaps between training values. No step gives limits that cover then, so it is refused.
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
# A transformer is tried on this many stretches around each row, each so many steps long: a fifth
# of the local gap, or of the value.
N_STRETCHES, STRETCH = 8, 200
# On such a stretch a smooth one's chord is within this share of its tangent. A corner or two, as
# of a clip or a linear spline, spoil no more than the second share of the stretches.
SMOOTH, FEW_CORNERS = 0.05, 0.25
# A transformer that is flat at a row is tried these multiples of the value away.
FAR = np.outer([-1, 1], [0.1, 1, 1e3]).ravel()


def slope_stencil(fitted: Unwrapped, along: Feature) -> tuple[Array, Array]:
    """The innermost estimator's ``(n, 2, n_features)`` rows, and their ``(n, 2)`` weights."""
    x = along.numbers
    if not np.isfinite(x).all() or (np.ptp(x) > 0 and along.is_categorical(fitted)):
        raise ValueError(
            f"A slope needs a number in every row, but {along.name} is categorical or has missing "
            "values. For the differences between categories, use function_interval."
        )
    rows = fitted.checked_rows(along.rows_with(x))
    allowed = STEP * _local_gaps(fitted.analysis.training_rows, rows)
    step = 1e-6 * np.where(x == 0, 1, np.abs(x))
    for _ in range(2):  # the second corrects for a transformer's bend, or for rounding
        moved = fitted.checked_rows(along.rows_with(x + step))
        excess = np.max(np.abs(moved - rows) / allowed, axis=1)
        step = np.where(excess > 0, step / np.where(excess > 0, excess, 1), step * 1e3)
    step = np.clip(STEP * np.abs(x), step / SHORTENING, step)
    step = np.maximum(step, 1e3 * np.spacing(np.abs(x)))
    if fitted.row_transformers:
        _check_transformers(fitted, along, step, allowed)

    ends = np.array([x - step, x + step])
    outside = np.array([_is_outside(fitted, along, end) for end in ends])
    shortened = x + (ends - x) / SHORTENING
    ends = np.where(outside, x, np.where(outside[::-1], shortened, ends))
    no_room = outside.all(axis=0)  # the slope is then NaN
    ends[1] = np.where(no_room, x + step, ends[1])
    pairs = np.stack([fitted.checked_rows(along.rows_with(end)) for end in ends], axis=1)
    return pairs, np.array([-1, 1]) / (ends[1] - ends[0])[:, None]


def _check_transformers(fitted: Unwrapped, along: Feature, step: Array, units: Array) -> None:
    """Refuse those that are flat at a row, or whose slope depends on the length of the step."""
    x = along.numbers

    def at(offset: Array) -> Array:
        return _transformed(fitted, along, x + offset) / units

    here = at(0 * x)
    flat = (at(-step) == here).all(axis=1) & (at(step) == here).all(axis=1)
    # A feature that the transformers drop is flat everywhere, and its slope is truly zero.
    size = np.where(x == 0, 1, np.abs(x))
    binned = flat.any() and any((np.abs(at(far * size) - here)[flat] > 0).any() for far in FAR)

    edges = STRETCH * (np.arange(N_STRETCHES + 1) - N_STRETCHES / 2)
    chords = np.diff([at(edge * step) for edge in edges], axis=0) / STRETCH
    middles = edges[1:] - STRETCH / 2
    tangents = np.array([at((m + 0.5) * step) - at((m - 0.5) * step) for m in middles])
    rough = np.linalg.norm(chords - tangents, axis=2) > SMOOTH * np.linalg.norm(chords, axis=2)
    if binned or rough.mean() > FEW_CORNERS:
        raise ValueError(
            f"A transformer is {'flat' if binned else 'jagged'} along {along.name} at these rows, "
            "as KBinsDiscretizer, QuantileTransformer or a clip can be, so the fit's slope there "
            "says little of the true one. Use a smooth transformer such as PowerTransformer, or "
            "function_interval for the difference between two rows that are well apart."
        )


def _transformed(fitted: Unwrapped, along: Feature, values: Array) -> Array:
    """The innermost estimator's rows, or NaN if a transformer refuses these values."""
    with trials(), np.errstate(all="ignore"):
        try:
            return fitted.checked_rows(along.rows_with(values))
        except ValueError:
            return np.full((len(values), 1), np.nan)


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
