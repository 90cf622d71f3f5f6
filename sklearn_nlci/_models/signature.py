"""Match the user's ``p0`` to the parameters of their function."""

from annotationlib import Format
from collections.abc import Mapping
from inspect import Parameter, signature
from itertools import takewhile
from numbers import Real

import numpy as np
from numpy.typing import ArrayLike

from .._solver.batch import Array
from .calls import Function

type Start = ArrayLike | Mapping[str, float] | None


def named_start(func: Function, p0: Start) -> tuple[tuple[str, ...], Array]:
    """The parameters' names, and their starts, which are NaN where ``p0`` gives none."""
    if p0 is None or isinstance(p0, Mapping):
        return _by_name(func, p0 or {})
    values = _numbers(p0)
    return parameter_names(func, len(values)), values


def parameter_names(func: Function, n_params: int) -> tuple[str, ...]:
    """The function's own names for its first parameters, as far as it has any."""
    names = [a.name for a in _arguments(func) if a.kind <= Parameter.POSITIONAL_OR_KEYWORD]
    return tuple(names[j] if j < len(names) else f"p{j}" for j in range(n_params))


def fewer_arguments(func: Function, n_values: int) -> range:
    """If the function cannot take so many parameters, the numbers that it can."""
    arguments = [a for a in _arguments(func) if a.kind <= Parameter.VAR_POSITIONAL]
    if len(arguments) >= n_values or any(a.kind == Parameter.VAR_POSITIONAL for a in arguments):
        return range(0)
    return range(max(sum(a.default is Parameter.empty for a in arguments), 1), len(arguments) + 1)


def _by_name(func: Function, p0: Mapping[str, float]) -> tuple[tuple[str, ...], Array]:
    arguments = _arguments(func)
    names = tuple(argument.name for argument in takewhile(_is_parameter, arguments))
    if not names or any(argument.kind == Parameter.VAR_POSITIONAL for argument in arguments):
        raise ValueError(
            "The signature of func does not say how many parameters it has. Write it as "
            "func(x, a, b, ...), or give p0 as a list with a start for each parameter."
        )
    if unknown := [name for name in p0 if name not in names]:
        raise ValueError(
            f"p0 names {', '.join(map(repr, unknown))}, but the parameters of func are "
            f"{', '.join(names)}."
        )
    start = np.full(len(names), np.nan)
    if p0:
        start[[names.index(name) for name in p0]] = _numbers(list(p0.values()))
    return names, start


def all_arguments(func: Function) -> list[Parameter]:
    try:
        # Annotations may name types that only a type checker imports.
        return list(signature(func, annotation_format=Format.STRING).parameters.values())
    except ValueError:  # compiled functions may have no signature
        return []


def _arguments(func: Function) -> list[Parameter]:
    """Those after x."""
    arguments = all_arguments(func)
    return (
        arguments if arguments and arguments[0].kind == Parameter.VAR_POSITIONAL else arguments[1:]
    )


def _is_parameter(argument: Parameter) -> bool:
    """As in `curve_fit`, a default does not fix a parameter. But a switch or a table is none."""
    default = argument.default
    numeric = isinstance(default, Real) and not isinstance(default, bool)
    return argument.kind <= Parameter.POSITIONAL_OR_KEYWORD and (
        numeric or default is Parameter.empty
    )


def _numbers(p0: ArrayLike) -> Array:
    try:
        values = np.array(p0, dtype=float, ndmin=1)
    except TypeError, ValueError:
        values = np.empty(0)
    if values.ndim > 1 or not values.size or not np.isfinite(values).all():
        raise ValueError(
            f"p0 must hold one finite number for each parameter that it starts; got {p0!r}. To "
            "start only some, name them in a dict."
        )
    return values
