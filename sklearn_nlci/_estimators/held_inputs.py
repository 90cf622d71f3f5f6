"""Read ``at``: which input is sought, and where each reading holds the others."""

from collections.abc import Iterator
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from .._solver.batch import Array


class Setting(NamedTuple):
    """One value for each input but the sought one."""

    sought: int
    held: dict[int, Any]  # by position


def per_reading(name: str, values: Any, shape: tuple[int, ...]) -> Array:
    """A flat array with an entry for each reading."""
    try:
        return np.broadcast_to(values, shape).ravel()
    except ValueError:
        raise ValueError(
            f"{name} must be one value, or one for each reading in y, of shape {shape}; got "
            f"shape {np.shape(values)}."
        ) from None


def settings_of(
    at: Any, estimator: Any, by: int | None, shape: tuple[int, ...]
) -> Iterator[tuple[Setting, Array]]:
    """Each distinct setting, with the numbers of its readings."""
    positions = range(estimator.n_features_in_)
    names = list(getattr(estimator, "feature_names_in_", positions))
    if at is None or hasattr(at, "keys"):
        held = {
            _position(key, names): value for key, value in dict({} if at is None else at).items()
        }
    else:
        others = [k for k in positions if k != int(by == 0)]
        values = [at] if np.isscalar(at) else list(at)
        held = dict(zip(others, values)) if len(values) == len(others) else {}
        if not held:
            raise ValueError(
                f"at must be a dict, or a value for each of {[names[k] for k in others]}; "
                f"got {at!r}."
            )
    free = [k for k in positions if k not in held]
    if len(free) != 1:
        raise ValueError(
            f"at must hold every input but the one that is sought. Of {names}, it leaves "
            f"{[names[k] for k in free] or 'none'}. Give a dict of values, by name or position."
        )
    if free == [by]:
        raise ValueError(f"The input {names[free[0]]!r} holds the levels of by. Give one in at.")
    columns = [per_reading(f"at[{names[k]!r}]", held[k], shape).tolist() for k in held]
    readings: dict[tuple[Any, ...], list[int]] = {}
    for reading, *values in zip(range(int(np.prod(shape))), *columns):
        readings.setdefault(tuple(values), []).append(reading)
    for setting, numbers in readings.items():
        yield Setting(free[0], dict(zip(held, setting))), np.array(numbers)


def _position(key: Any, names: list[Any]) -> int:
    if isinstance(key, Integral) and 0 <= int(key) < len(names):
        return int(key)
    if key not in names:
        raise ValueError(f"at names {key!r}, which is not an input. The inputs are {names}.")
    return names.index(key)
