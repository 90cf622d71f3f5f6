"""Check a curve's ``bounds``, ``fixed`` and ``shared`` against its parameters."""

from collections.abc import Iterable, Mapping, Sequence
from numbers import Real
from typing import Any, TypeAlias

import numpy as np

from .._models.layout import Layout
from .._solver.batch import Array

Bounds: TypeAlias = Mapping[str, tuple[float | None, float | None]] | Sequence[Any] | None


def checked_layout(
    names: tuple[str, ...],
    start: Array,
    bounds: Bounds,
    fixed: Mapping[str, float] | None,
    shared: str | Iterable[str],
    column: int | None,
    levels: tuple[Any, ...],
) -> Layout:
    shared = [shared] if isinstance(shared, str) else list(shared or ())
    if shared and column is None:
        raise ValueError("shared does not apply without by. Leave it out.")
    values, limits = _fixed_values(names, fixed), _limits(names, bounds)
    by_level = np.isnan(values) & (column is not None)
    by_level[_positions("shared", shared, names)] = False
    for what, given in (("p0", np.where(np.isnan(values), start, np.nan)), ("fixed", values)):
        if len(outside := np.flatnonzero((given < limits[0]) | (given > limits[1]))):
            j = outside[0]
            raise ValueError(
                f"{what} puts {names[j]} at {given[j]:g}, outside its bounds "
                f"[{limits[0, j]:g}, {limits[1, j]:g}]."
            )
    return Layout(names, values, limits, by_level, column, levels)


def _fixed_values(names: tuple[str, ...], fixed: Mapping[str, float] | None) -> Array:
    values = np.full(len(names), np.nan)
    if fixed is None:
        return values
    if not isinstance(fixed, Mapping) or not all(
        isinstance(value, Real) and np.isfinite(float(value)) for value in fixed.values()
    ):
        raise ValueError(f"fixed must be a dict from names to finite numbers; got {fixed!r}.")
    values[_positions("fixed", fixed, names)] = list(fixed.values())
    if not np.isnan(values).any():
        raise ValueError("fixed holds every parameter, which leaves nothing to fit.")
    return values


def _limits(names: tuple[str, ...], bounds: Bounds) -> Array:
    limits = np.full((2, len(names)), np.nan)
    positions = _positions("bounds", bounds, names) if isinstance(bounds, Mapping) else []
    try:
        if isinstance(bounds, Mapping):
            for position, (lower, upper) in zip(positions, bounds.values()):
                limits[:, position] = np.array([lower, upper], dtype=float)
        elif bounds is not None:
            lower, upper = (bounds.lb, bounds.ub) if hasattr(bounds, "lb") else bounds  # type: ignore[attr-defined]
            limits[0], limits[1] = np.array(lower, dtype=float), np.array(upper, dtype=float)
    except (TypeError, ValueError):
        raise ValueError(
            f"bounds must be (lower, upper), each one number or one for each of "
            f"{', '.join(names)}; or a dict from names to (lower, upper). Got {bounds!r}."
        ) from None
    limits = np.where(np.isnan(limits), [[-np.inf], [np.inf]], limits)
    if len(crossed := np.flatnonzero(limits[0] >= limits[1])):
        j = crossed[0]
        raise ValueError(
            f"The bounds of {names[j]} contradict each other: the lower one, {limits[0, j]:g}, "
            f"must be below the upper one, {limits[1, j]:g}. To hold a parameter, use fixed."
        )
    return limits


def _positions(option: str, given: Iterable[str], names: tuple[str, ...]) -> list[int]:
    if unknown := [name for name in given if name not in names]:
        raise ValueError(
            f"{option} names {', '.join(map(repr, unknown))}, but the parameters of func are "
            f"{', '.join(names)}."
        )
    return [names.index(name) for name in given]
