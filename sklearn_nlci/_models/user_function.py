"""Call a user's function of some fitted values, and differentiate it.

The function is written for one set of values, but refits come by the thousand. So it is tried
on a whole batch, laid out in each of two ways. A layout is used only if it reproduces separate
calls: at the start, and again on a few points of every batch, since a branch or a reduction may
mix the points only once some of them are unusual.

Derivatives are central differences. A value's step follows its size, within bounds set by its
standard error, which is the distance over which the function's shape matters.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from inspect import Parameter
from typing import Any, Protocol, Self

import numpy as np

from .._solver.batch import Array
from .calls import Function, trials
from .signature import all_arguments

# A step as a share of the value, near the cube root of the rounding error.
RELATIVE_STEP = 1e-5
# Its bounds, in standard errors.
SHORTEST_STEP, LONGEST_STEP = 1e-7, 1e-3
# A value that is nearly exact still steps by this share of itself, which leaves four digits.
LEAST_RELATIVE_STEP = 1e-12
# A batch of up to this many points is not worth checking, and is called point by point.
FEW_POINTS = 6
# A batch may differ from separate calls by this share of the function's size: sums reorder.
AGREEMENT = 1e-11


class Arguments(Protocol):
    """How a vector of values is handed to a function."""

    def call(self, func: Function, values: Array) -> Any:
        """For ``(n,)`` values, or ``(n, batch)`` with the batch on the last axis."""

    def call_batch_first(self, func: Function, values: Array, result_ndim: int) -> Any:
        """For ``(batch, n)`` values, so that the result has the batch on its first axis."""


@dataclass(frozen=True)
class AsTable:
    """One argument, shaped like the result of ``predict``."""

    shape: tuple[int, ...]

    def call(self, func: Function, values: Array) -> Any:
        return func(values.reshape(*self.shape, *values.shape[1:]))

    def call_batch_first(self, func: Function, values: Array, result_ndim: int) -> Any:
        return func(values.reshape(-1, *self.shape))


@dataclass(frozen=True)
class ByName:
    """An argument for each parameter that the function names."""

    names: tuple[str, ...]
    n_positional: int
    levels: tuple[tuple[Any, ...] | None, ...] = ()  # of each that arrives as a dict by level

    @classmethod
    def of(cls, func: Function, known: Sequence[str]) -> Self:
        """``*args`` takes all the parameters in order, and ``**kwargs`` all those not named."""
        arguments = all_arguments(func)
        kinds = [argument.kind for argument in arguments]
        if kinds[:1] == [Parameter.VAR_POSITIONAL]:
            return cls(tuple(known), len(known))
        plain = [a for a in arguments if a.kind not in (a.VAR_POSITIONAL, a.VAR_KEYWORD)]
        wanted = [a for a in plain if a.name in known or a.default is a.empty]
        names = [argument.name for argument in wanted]
        if Parameter.VAR_KEYWORD in kinds:
            names += [name for name in known if name not in names]
        if (unknown := [name for name in names if name not in known]) or not names:
            raise ValueError(
                f"{describe(func)} takes {', '.join(map(repr, unknown)) or 'no parameter'}, but "
                f"the model's parameters are {', '.join(known)}. Name some of those, or take "
                "them all as *params. For a function of the mean response, pass X."
            )
        return cls(tuple(names), sum(a.kind == a.POSITIONAL_ONLY for a in wanted))

    def call(self, func: Function, values: Array) -> Any:
        split, rest = self.n_positional, iter(values)
        given = [
            next(rest) if levels is None else {level: next(rest) for level in levels}
            for levels in self.levels or [None] * len(self.names)
        ]
        return func(*given[:split], **dict(zip(self.names[split:], given[split:])))

    def call_batch_first(self, func: Function, values: Array, result_ndim: int) -> Any:
        return self.call(func, values.T.reshape(*values.T.shape, *[1] * result_ndim))


@dataclass(frozen=True)
class UserFunction:
    """A map from ``(batch, n)`` points to ``(batch, k)`` results, NaN where it fails."""

    func: Function
    arguments: Arguments
    shape: tuple[int, ...]  # of one result
    size: Array  # (k,) of each result, near the estimate
    batch_axis: int | None = None  # 0 or -1, if it takes batches

    @classmethod
    def checked(cls, func: Function, arguments: Arguments, centre: Array, nearby: Array) -> Self:
        """``centre`` holds the estimates, and ``nearby`` some points within their doubt."""
        result = np.asarray(given := arguments.call(func, centre.copy()))
        if result.dtype.kind not in "fiub" or not result.size:
            raise ValueError(
                f"{describe(func)} must return a real number, or an array of them; got {given!r}."
            )
        if not np.isfinite(result).all():
            raise ValueError(
                f"{describe(func)} returns {'NaN' if np.isnan(result).any() else 'infinity'} at "
                f"the fitted values, in {np.sum(~np.isfinite(result))} of {result.size} results. "
                "Check that it is defined there."
            )
        single = cls(func, arguments, result.shape, np.abs(result.astype(float)).ravel())
        expected = single(nearby)
        sizes = np.abs(np.nan_to_num(expected, posinf=0, neginf=0))
        single = replace(single, size=np.maximum(single.size, np.median(sizes, axis=0)))
        for axis in (-1, 0):
            batched = replace(single, batch_axis=axis)
            if batched._agree(batched._together(nearby), expected):
                return batched
        return single

    def __call__(self, points: Array) -> Array:
        if self.batch_axis is not None and len(points) > FEW_POINTS:
            results = self._together(points)
            if results is not None:
                level = np.nan_to_num(results[:, 0])
                spots = np.array([0, len(points) - 1, level.argmin(), level.argmax()])
                if self._agree(results[spots], self._one_by_one(points[spots])):
                    return results
        return self._one_by_one(points)

    @np.errstate(all="ignore")
    def _together(self, points: Array) -> Array | None:
        with trials(), suppress(Exception):  # it may refuse a batch for the sake of one point
            if self.batch_axis == 0:
                results = self.arguments.call_batch_first(self.func, points.copy(), len(self.shape))
            else:
                results = np.moveaxis(self.arguments.call(self.func, points.T.copy()), -1, 0)
            if np.shape(results) == (len(points), *self.shape) and np.isrealobj(results):
                return np.array(results, dtype=float).reshape(len(points), -1)
        return None

    @np.errstate(all="ignore")
    def _one_by_one(self, points: Array) -> Array:
        results = np.full((len(points), *self.shape), np.nan)
        with trials():
            for b, point in enumerate(points.copy()):
                try:
                    result = np.asarray(self.arguments.call(self.func, point))
                except Exception:  # `math` and root finders raise where NumPy gives NaN
                    continue
                if result.shape != self.shape:
                    raise ValueError(
                        f"{describe(self.func)} returns shape {self.shape} at the fitted values, "
                        f"and {result.shape} at others. It must always return the same shape."
                    )
                if result.dtype.kind in "fiub":
                    results[b] = result
        return results.reshape(len(points), -1)

    def _agree(self, results: Array | None, expected: Array) -> bool:
        if results is None:
            return False
        slack = AGREEMENT * (self.size + np.abs(expected))
        same = (np.abs(results - expected) <= slack) | (results == expected)
        return bool(np.all(same | (np.isnan(results) & np.isnan(expected))))


def describe(func: Function) -> str:
    """The function, as an error names it."""
    return f"The function {getattr(func, '__name__', None) or repr(func)}"


@np.errstate(all="ignore")
def derivatives(
    func: Callable[[Array], Array], points: Array, directions: Array, errors: Array
) -> Array:
    """``(batch, d, k)`` derivatives at ``(batch, n)`` points along ``(batch, d, n)`` directions.

    ``errors`` are the standard errors of the ``n`` values.
    """
    size = np.abs(points)
    errors = np.where(np.isfinite(errors) & (errors > 0), errors, np.where(size > 0, size, 1))
    steps = np.clip(RELATIVE_STEP * size, SHORTEST_STEP * errors, LONGEST_STEP * errors)
    steps = (size + np.maximum(steps, LEAST_RELATIVE_STEP * size)) - size  # as rounding leaves them
    if points.shape[1] <= directions.shape[1]:  # then each value in turn takes fewer calls
        moves = steps[:, None] * np.eye(points.shape[1])
        return directions @ (_half_differences(func, points, moves) / steps[..., None])
    n_steps = np.fmax.reduce(np.abs(directions) / steps[:, None], axis=2, keepdims=True)
    return _half_differences(func, points, directions / np.where(n_steps > 0, n_steps, 1)) * n_steps


def _half_differences(func: Callable[[Array], Array], points: Array, moves: Array) -> Array:
    above, below = (
        func((points[:, None] + side).reshape(-1, points.shape[1])).reshape(*moves.shape[:2], -1)
        for side in (moves, -moves)
    )
    change = (above - below) / 2
    if not np.isfinite(change).all():
        # At the edge of the function's domain only one side exists.
        centre = func(points)[:, None]
        for one_sided in (above - centre, centre - below):
            np.copyto(change, one_sided, where=~np.isfinite(change))
    return change
