"""Check a curve's ``p0``, ``bounds``, ``fixed`` and ``shared`` against its parameters."""

from collections.abc import Iterable, Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np

from .._models.calls import Function
from .._models.layout import Layout
from .._models.signature import Start, fewer_arguments, named_start
from .._solver.batch import Array

type Bounds = Mapping[str, tuple[float | None, float | None]] | Sequence[Any] | None


def checked_layout(
    func: Function,
    p0: Start,
    bounds: Bounds,
    fixed: Mapping[str, float] | None,
    shared: str | Iterable[str],
    column: int | None,
    levels: tuple[Any, ...],
) -> tuple[Layout, Array]:
    """The layout, and the starts of its free parameters: NaN where there is none."""
    shared = [shared] if isinstance(shared, str) else list(shared or ())
    if shared and column is None:
        raise ValueError("shared does not apply without by. Leave it out.")

    def layout_of(names: tuple[str, ...]) -> Layout:
        values, limits = _fixed_values(names, fixed), _limits(names, bounds)
        by_level = np.isnan(values) & (column is not None)
        by_level[_positions("shared", shared, names)] = False
        _check_within("fixed", names, values, limits)
        return Layout(names, values, limits, by_level, column, levels)

    names, start = named_start(func, p0)
    if levels and (counts := fewer_arguments(func, len(start))):
        layout = layout_of(_spelled_out_names(names, counts, {*shared, *(fixed or ())}, levels))
    else:
        layout = layout_of(names)
        start = start[layout.argument_of]
    given = np.where(np.isnan(layout.fixed[layout.argument_of]), start, np.nan)
    arguments = tuple(layout.arguments[j] for j in layout.argument_of)
    _check_within("p0", arguments, given, layout.bounds[:, layout.argument_of])
    return layout, start[layout.free]


def _spelled_out_names(
    names: tuple[str, ...], counts: range, common: set[str], levels: tuple[Any, ...]
) -> tuple[str, ...]:
    """The arguments, if ``p0`` has as many values as ``names`` because it lists every level's."""
    totals = np.cumsum([1 if name in common else len(levels) for name in names])
    for count in counts:
        if totals[count - 1] == len(names):
            return names[:count]
    raise ValueError(
        f"p0 has {len(names)} values. With by, give one for each of "
        f"{', '.join(names[: counts[-1]])}; or, as in params_, {totals[counts[-1] - 1]} in all "
        f"for these {len(levels)} levels."
    )


def _check_within(option: str, names: tuple[str, ...], values: Array, limits: Array) -> None:
    if (outside := (values < limits[0]) | (values > limits[1])).any():
        j = outside.argmax()
        raise ValueError(
            f"{option} puts {names[j]} at {values[j]:g}, outside its bounds "
            f"[{limits[0, j]:g}, {limits[1, j]:g}]."
        )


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
    except TypeError, ValueError:
        raise ValueError(
            f"bounds must be (lower, upper), each one number or one for each of "
            f"{', '.join(names)}; or a dict from names to (lower, upper). Got {bounds!r}."
        ) from None
    limits = np.where(np.isnan(limits), [[-np.inf], [np.inf]], limits)
    if (crossed := limits[0] >= limits[1]).any():
        j = crossed.argmax()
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
